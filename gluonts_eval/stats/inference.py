"""Means and rates with standard errors that are clustered by origin, and the result of a test."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv, chdtri, ndtr, ndtri, stdtr, stdtrit

from gluonts_eval.errors import require_choice
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.hac import cosine_variance

ALPHA = 0.05
ALTERNATIVES = ("two-sided", "less", "greater")


def _t_quantile(df: Array, level: float) -> Array:
    """SciPy's is slow, and a large table has few distinct degrees of freedom."""
    distinct, places = np.unique(df, return_inverse=True)
    return stdtrit(distinct, level)[places].reshape(np.shape(df))


class Mean(NamedTuple):
    """Estimates with their standard errors and degrees of freedom, which are NaN where no test is possible."""

    estimate: Array
    error: Array
    df: Array
    across_series: Array | bool = False

    def margin(self, alpha: float = ALPHA) -> Array:
        return _t_quantile(self.df, 1 - alpha / 2) * self.error

    def statistic(self, null: float = 0.0) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return (self.estimate - null) / self.error

    def p_value(self, null: float = 0.0) -> Array:
        return 2 * stdtr(self.df, -np.abs(self.statistic(null)))

    def shrunk(self, down: Array, up: Array) -> "Mean":
        """The estimate moved towards zero by as much as its possible bias: `down` if it is positive, and else `up`."""
        return self._replace(estimate=np.clip(0, self.estimate - down, self.estimate + up))

    def with_seeds(self, *sources: tuple[Array, Array]) -> "Mean":
        """With the error that comes of training, as a variance and its degrees of freedom for each model.

        Two or three seeds often agree by chance, and Welch's rule would then forget how few they are. So the degrees
        of freedom are those that the upper 80% confidence limit of their variance would give.
        """
        added = sum(variance for variance, _ in sources)
        limits = [(self.error**2, self.df), *((variance * df / chdtri(df, 0.8), df) for variance, df in sources)]
        with np.errstate(divide="ignore", invalid="ignore"):
            joint = sum(limit for limit, _ in limits) ** 2 / sum(limit**2 / df for limit, df in limits)
        return self._replace(error=np.sqrt(self.error**2 + added), df=np.where(np.greater(added, 0), joint, self.df))

    def detectable(self, alpha: float = ALPHA) -> Array:
        """The true difference that a test at `alpha` would find in four runs out of five."""
        return self.margin(alpha) + _t_quantile(self.df, 0.8) * self.error


def clustered_mean(sums: Array, counts: Array, terms: int) -> Mean:
    """From each origin's sum and count of cells, along the last axis and in time order."""
    with np.errstate(divide="ignore", invalid="ignore"):
        estimate = sums.sum(axis=-1) / counts.sum(axis=-1)
        if not terms:
            return Mean(estimate, np.full(estimate.shape, np.nan), np.full(estimate.shape, np.nan))
        residuals = (sums - counts * estimate[..., None]) / counts.mean(axis=-1, keepdims=True)
        error = np.sqrt(cosine_variance(residuals, terms) / sums.shape[-1])
    return Mean(estimate, error, np.full(estimate.shape, float(terms)))


class Rate(NamedTuple):
    """The rate of a rare event, with a Clopper-Pearson interval on an effective sample size.

    A run with few events underestimates how they cluster, so the upper end has a size of its own. The lower end is
    never above that for independent `cells`, which needs no estimate and so no Student's tail.
    """

    estimate: Array
    size_for_low: Array
    size_for_high: Array
    cells: Array
    df: Array
    across_series: Array | bool = False

    def interval(self, alpha: float = ALPHA) -> tuple[Array, Array]:
        rate, n, m, cells, df, _ = self
        # The size is itself an estimate, so normal tail areas are replaced by Student's.
        tail = ndtr(_t_quantile(df, alpha / 2))
        lows = [betaincinv(rate * size, (1 - rate) * size + 1, area) for size, area in ((n, tail), (cells, alpha / 2))]
        low = np.where(rate > 0, np.minimum(*lows), 0 * tail)
        high = np.where(rate < 1, betaincinv(rate * m + 1, (1 - rate) * m, 1 - tail), 1 + 0 * tail)
        return low, high

    def p_value(self, null: Array | float) -> Array:
        rate, n, m, cells, df, _ = self

        def as_student(area: Array) -> Array:
            return stdtr(df, ndtri(np.clip(area, 1e-300, 0.5)))

        def too_many(size: Array) -> Array:
            return np.where(rate > 0, betainc(rate * size, (1 - rate) * size + 1, null), 1)

        too_few = np.where(rate < 1, betainc((1 - rate) * m, rate * m + 1, 1 - null), 1)
        return 2 * np.minimum(np.maximum(as_student(too_many(n)), too_many(cells)), as_student(too_few))


def clustered_rate(events: Mean, cells: Array, windows: Array, commoner: Mean | None = None) -> Rate:
    """Korn and Graubard's (1998) effective size, from the `cells` and the `windows` that do not overlap.

    `commoner` is the same kind of event at a milder threshold. It is seen often enough to show the
    clustering that a handful of rare events can hide.
    """
    size = _effective_size(events, windows)
    cautious = size if commoner is None else np.minimum(size, _effective_size(commoner, windows))
    return Rate(
        np.clip(events.estimate, 0, 1), size, np.minimum(cautious, cells), cells, events.df, events.across_series
    )


def _effective_size(events: Mean, windows: Array) -> Array:
    spread = events.estimate * (1 - events.estimate)
    with np.errstate(divide="ignore", invalid="ignore"):
        # SciPy's beta function fails on far larger ones.
        size = np.minimum(spread / events.error**2, 1e12)
    return np.where((spread > 1e-12) & (events.error > 1e-12), size, windows)


@dataclass(frozen=True, repr=False)
class TestResult:
    """What a test in `ge.stats` gives. Print it for a summary.

    Attributes:
        estimate: The quantity under test, such as the mean difference in loss.
        ci_low: The lower end of its 95% interval, which is one-sided when the alternative is; NaN if there is none.
        ci_high: The upper end.
        statistic: The test statistic.
        p_value: The chance of a statistic this extreme if the null hypothesis holds.
        method: The test's name.
        null: The null hypothesis, in words.
        n: How many rows were used.
        n_missing: How many rows were left out for a NaN.
        alternative: "two-sided", "less" or "greater".
        no_variance: Whether the data lack the variation that the test rests on. If so, draw no conclusion from it.
        details: Further figures, which each test lists.

    Examples:
        >>> result = ge.stats.diebold_mariano([2, 3, 4, 5], [1, 2, 3, 4])
        >>> result.estimate, result.no_variance
        (1.0, True)
    """

    __test__ = False  # not a pytest class

    estimate: float
    ci_low: float
    ci_high: float
    statistic: float
    p_value: float
    method: str
    null: str
    n: int
    n_missing: int = 0
    alternative: str = "two-sided"
    no_variance: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        missing = f", {self.n_missing} missing" if self.n_missing else ""
        lines = [f"{self.method} (n = {self.n}{missing})", f"Null hypothesis: {self.null}"]
        if self.no_variance:
            return "\n".join([*lines, f"Estimate {self.estimate:.4g}, with no variance: it cannot be tested."])
        interval = "" if np.isnan(self.ci_low) else f" (95% interval {self.ci_low:.4g} to {self.ci_high:.4g})"
        side = "" if self.alternative == "two-sided" else f", alternative {self.alternative}"
        figures = f"statistic {self.statistic:.4g}, p = {self.p_value:.4g}{side}"
        return "\n".join([*lines, f"Estimate {self.estimate:.4g}{interval}, {figures}"])


def studentized(estimate: float, error: float, df: float, alternative: str, **description: Any) -> TestResult:
    """A t test of zero; a z test at infinite `df`. With no variance, zero gives p = 1 and all else no p."""
    require_choice("alternative", alternative, ALTERNATIVES)
    estimate = float(estimate)
    if error == 0:
        statistic, p_value = (0.0, 1.0) if estimate == 0 else (np.nan, np.nan)
        description |= {"alternative": alternative, "no_variance": estimate != 0}
        return TestResult(estimate, estimate, estimate, statistic, p_value, **description)
    statistic = estimate / error
    margin = error * stdtrit(df, 1 - (ALPHA / 2 if alternative == "two-sided" else ALPHA))
    tails = {"less": stdtr(df, statistic), "greater": stdtr(df, -statistic)}
    return TestResult(
        estimate,
        -np.inf if alternative == "less" else float(estimate - margin),
        np.inf if alternative == "greater" else float(estimate + margin),
        float(statistic),
        float(tails.get(alternative, 2 * min(tails.values()))),
        alternative=alternative,
        **description,
    )
