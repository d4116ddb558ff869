"""The one rule that turns an interval and a tolerance into a status."""

from dataclasses import dataclass
from typing import Final, Literal

import numpy as np

from gluonts_eval.stats.arrays import Array

Status = Literal["pass", "warning", "fault", "inconclusive", "not judged"]
PASS: Final = "pass"
WARNING: Final = "warning"
FAULT: Final = "fault"
INCONCLUSIVE: Final = "inconclusive"
NOT_JUDGED: Final = "not judged"
# Of several checks, the one whose status comes first here decides.
GRAVITY = {status: rank for rank, status in enumerate([FAULT, WARNING, INCONCLUSIVE, NOT_JUDGED, PASS])}

TOO_NARROW, TOO_WIDE = "too narrow", "too wide"
TOO_HIGH, TOO_LOW, LOPSIDED = "too high", "too low", "lopsided"
THIN_TAILS, HEAVY_TAILS = "tails too thin", "tails too heavy"
TOO_MANY, TOO_FEW, TOO_DEEP = "too many breaches", "too few breaches", "breaches too deep"
# Faults that understate the risk cost money. Those that overstate it cost only opportunities.
UNDERSTATES_RISK = (TOO_NARROW, THIN_TAILS, LOPSIDED, TOO_MANY, TOO_DEEP)
OVERSTATES_RISK = (TOO_WIDE, HEAVY_TAILS, TOO_FEW)
TOO_LITTLE_DATA = "untested, with too few windows or series"


def status_of(estimate: Array, low: Array, high: Array, promised: float, tolerance: tuple[float, float]) -> Array:
    """For estimates whose intervals run from `low` to `high`."""
    lowest, highest = tolerance
    is_inside = (low >= lowest) & (high <= highest)
    is_outside = (high < lowest) | (low > highest)
    excludes_promise = (high < promised) | (low > promised)
    is_beyond = (estimate < lowest) | (estimate > highest)
    conditions = [np.isnan(low + high), is_inside, is_outside, excludes_promise & is_beyond]
    return np.select(conditions, [NOT_JUDGED, PASS, FAULT, WARNING], INCONCLUSIVE).astype(object)


def in_words(status: str, cause: str = "") -> str:
    if status == PASS:
        return "within tolerance"
    return f"{status}: {cause}" if cause else status


@dataclass(frozen=True)
class Verdict:
    """What a question concludes about one model, with the figures of the check that decided it.

    Args:
        status: "pass", "warning", "fault", "inconclusive" or "not judged".
        fault: For a fault or a warning, what is wrong, such as "too narrow".
        size: For those, the gap from what was promised; or for VaR and expected shortfall, the ratio to it.
        reason: Why it was not judged.
        check: What was measured, such as "90% coverage".
        estimate: Its value.
        ci_low: The lower end of its interval.
        ci_high: The upper end.
        promised: The value that a calibrated model has.
        tolerance_low: The lowest value that does no harm.
        tolerance_high: The highest.

    Examples:
        >>> str(ge.Verdict("fault", "too narrow", -0.08))
        'fault: too narrow'
    """

    status: Status
    fault: str = ""
    size: float | None = None
    reason: str = ""
    check: str = ""
    estimate: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    promised: float | None = None
    tolerance_low: float | None = None
    tolerance_high: float | None = None

    def __str__(self) -> str:
        return in_words(self.status, self.fault or self.reason)
