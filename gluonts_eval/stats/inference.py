"""The one rule of inference: a mean over cells, with its uncertainty taken from one number per origin."""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, ndtri, stdtr, stdtrit

from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.hac import cosine_variance

ALPHA = 0.05


class Mean(NamedTuple):
    """Estimates with their standard errors and degrees of freedom, which are NaN where no test is possible."""

    estimate: Array
    error: Array
    df: Array
    across_series: Array | bool = False

    def margin(self, alpha: float = ALPHA) -> Array:
        return stdtrit(self.df, 1 - alpha / 2) * self.error

    def statistic(self, null: float = 0.0) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return (self.estimate - null) / self.error

    def p_value(self, null: float = 0.0) -> Array:
        return 2 * stdtr(self.df, -np.abs(self.statistic(null)))

    def shrunk(self, down: Array, up: Array) -> "Mean":
        """The reading nearest zero, of an estimate that may be up to `down` too high or `up` too low."""
        return self._replace(estimate=np.clip(0, self.estimate - down, self.estimate + up))

    def widened(self, variance: Array, df: Array) -> "Mean":
        """With a further, independent source of error (Welch and Satterthwaite)."""
        total = self.error**2 + variance
        with np.errstate(divide="ignore", invalid="ignore"):
            joint = total**2 / (self.error**4 / self.df + variance**2 / df)
        return self._replace(error=np.sqrt(total), df=np.where(variance > 0, joint, self.df))

    def detectable(self, alpha: float = ALPHA) -> Array:
        """The true difference that a test at `alpha` would find in four runs out of five."""
        return self.margin(alpha) + stdtrit(self.df, 0.8) * self.error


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

    A run with few events underestimates how they cluster, so the upper end has a size of its own.
    """

    estimate: Array
    size_for_low: Array
    size_for_high: Array
    df: Array
    across_series: Array | bool = False

    def interval(self) -> tuple[Array, Array]:
        rate, n, m, df, _ = self
        # The size is itself an estimate, so normal tail areas are replaced by Student's.
        tail = ndtr(stdtrit(df, ALPHA / 2))
        low = np.where(rate > 0, betaincinv(rate * n, (1 - rate) * n + 1, tail), 0 * tail)
        high = np.where(rate < 1, betaincinv(rate * m + 1, (1 - rate) * m, 1 - tail), 1 + 0 * tail)
        return low, high

    def p_value(self, null: Array | float) -> Array:
        rate, n, m, df, _ = self
        too_many = np.where(rate > 0, betainc(rate * n, (1 - rate) * n + 1, null), 1)
        too_few = np.where(rate < 1, betainc((1 - rate) * m, rate * m + 1, 1 - null), 1)
        return np.minimum(2 * stdtr(df, ndtri(np.clip(np.minimum(too_many, too_few), 1e-300, 0.5))), 1)


def clustered_rate(events: Mean, cells: Array, windows: Array, commoner: Mean | None = None) -> Rate:
    """Korn and Graubard's (1998) effective size, from the `cells` and the `windows` that do not overlap.

    `commoner` is the same kind of event at a milder threshold. It is seen often enough to show the
    clustering that a handful of rare events can hide.
    """
    size = _effective_size(events, cells, windows)
    cautious = size if commoner is None else np.minimum(size, _effective_size(commoner, cells, windows))
    return Rate(np.clip(events.estimate, 0, 1), size, cautious, events.df, events.across_series)


def _effective_size(events: Mean, cells: Array, windows: Array) -> Array:
    spread = events.estimate * (1 - events.estimate)
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.minimum(spread / events.error**2, cells)
    return np.where((spread > 1e-12) & (events.error > 1e-12), size, windows)
