"""What is concluded: a verdict as data, the one rule that reaches it, and its words."""

from dataclasses import dataclass
from typing import Final, Literal

import numpy as np
from numpy.typing import ArrayLike

from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.inference import ALPHA

Status = Literal["pass", "warning", "fault", "inconclusive", "not judged"]
PASS: Final = "pass"
WARNING: Final = "warning"
FAULT: Final = "fault"
INCONCLUSIVE: Final = "inconclusive"
NOT_JUDGED: Final = "not judged"

TOO_NARROW, TOO_WIDE = "too narrow", "too wide"
TOO_HIGH, TOO_LOW, LOPSIDED = "too high", "too low", "lopsided"
THIN_TAILS, HEAVY_TAILS = "tails too thin", "tails too heavy"
TOO_MANY, TOO_FEW, TOO_DEEP = "too many breaches", "too few breaches", "breaches too deep"
# Faults that understate the risk cost money. Those that overstate it cost only opportunities.
HARMFUL, CAUTIOUS = (TOO_NARROW, THIN_TAILS, TOO_MANY, TOO_DEEP), (TOO_WIDE, HEAVY_TAILS, TOO_FEW)
HARMFUL_WEIGHT, CAUTIOUS_WEIGHT = 1.6, 0.4
UNTESTED = "untested, with too few windows or series"


@dataclass(frozen=True)
class Verdict:
    """What a check, or a question of the headline, concludes about one model. `str()` gives it in words.

    Args:
        status: "pass", "warning", "fault", "inconclusive" or "not judged".
        fault: For a fault or a warning, what is wrong, such as "too narrow".
        size: For those, the gap in coverage, the PIT's distance, or the ratio of breaches or of their depth.
        reason: Why it was not judged.

    Examples:
        >>> str(ge.Verdict("fault", "too narrow", -0.08))
        'fault: too narrow'
    """

    status: Status
    fault: str = ""
    size: float | None = None
    reason: str = ""

    def __str__(self) -> str:
        return in_words(self.status, self.fault or self.reason)


def in_words(status: str, cause: str = "") -> str:
    if status == PASS:
        return "within tolerance"
    return f"{status}: {cause}" if cause else status


def weigh(p_value: ArrayLike, fault: ArrayLike, share: float = 1.0) -> Array:
    """The status of a gap that matters, for a check that has this `share` of the risk of a false fault."""
    harmful = np.isin(fault, HARMFUL)
    weight = np.select([harmful, np.isin(fault, CAUTIOUS)], [HARMFUL_WEIGHT, CAUTIOUS_WEIGHT], 1)
    proven = np.less(p_value, ALPHA * np.minimum(weight * share, 1))
    suspected = harmful & np.less(p_value, ALPHA * (1 + share))
    return np.select([proven, suspected], [FAULT, WARNING], INCONCLUSIVE)


def judge(fault: Array, p_value: Array, within: Array, reason: ArrayLike = "") -> dict[str, Array]:
    """The columns that hold the verdicts of a table's rows, each judged alone.

    `fault` names the gap where the estimate is outside the tolerance, and `within` marks where its whole interval is
    inside. A `reason` says why a row cannot be judged.
    """
    causes = np.array(np.broadcast_to(np.asarray(reason, object), p_value.shape))
    causes[(causes == "") & np.isnan(p_value)] = UNTESTED
    status = np.select([causes != "", within, fault != ""], [NOT_JUDGED, PASS, weigh(p_value, fault)], INCONCLUSIVE)
    named = np.where((status == FAULT) | (status == WARNING), fault, "").astype(object)
    words = np.frompyfunc(in_words, 2, 1)(status.astype(object), named + causes)
    return {"status": status.astype(object), "fault": named, "verdict": words, "reason": causes}


def judge_band(
    estimate: Array,
    interval: tuple[Array, Array],
    p_value: Array,
    band: tuple[ArrayLike, ArrayLike],
    faults: tuple[str, str],
    reason: ArrayLike = "",
) -> dict[str, Array]:
    """`judge` for an estimate that should lie in `band`. The `faults` are those below and above it."""
    fault = np.select([np.less(estimate, band[0]), np.greater(estimate, band[1])], faults, "")
    within = np.greater_equal(interval[0], band[0]) & np.less_equal(interval[1], band[1])
    beyond = np.less(interval[1], band[0]) | np.greater(interval[0], band[1])
    return judge(fault, p_value, within, reason) | {"beyond_tolerance": beyond}
