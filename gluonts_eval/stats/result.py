"""The result of a test on arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from gluonts_eval.errors import require_choice
from gluonts_eval.stats.inference import ALPHA

ALTERNATIVES = ("two-sided", "less", "greater")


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

    Example:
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
