"""How figures and verdicts are put into words."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gluonts_eval.engine.tally import Tally
from gluonts_eval.panel import Panel
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.hac import FEWEST_TERMS, origins_needed

FAULT, WITHIN, INCONCLUSIVE = "fault", "within tolerance", "inconclusive"
# The share of the tolerance from which a gap matters: 2 points where 3 are tolerated.
MATTERS = 2 / 3


@dataclass(frozen=True)
class Style:
    """The display unit, and the order of models that fixes their colours. Tables stay in the target's units."""

    unit: str
    factor: float
    palette: tuple[str, ...]

    @classmethod
    def of(cls, panel: Panel) -> "Style":
        about = panel.about
        return cls("bps", 1e4, about.palette) if about.is_return else cls(about.unit, 1, about.palette)

    def number(self, value: float) -> str:
        return figure(value * self.factor)

    def gaps(self, *values: float, beside: float) -> list[str]:
        """Signed differences to one precision: that of the loss they stand `beside`, or finer if they need it."""
        largest = max((abs(value) for value in values if math.isfinite(value)), default=0)
        decimals = max(_decimals(beside * self.factor, 4), _decimals(largest * self.factor, 2))
        return [f"{value * self.factor:+,.{decimals}f}" if math.isfinite(value) else "n/a" for value in values]

    def amount(self, value: float, digits: int = 4) -> str:
        number = figure(value * self.factor, digits=digits)
        return f"{number} {self.unit}".strip() if math.isfinite(value) else number

    def axis(self, quantity: str) -> str:
        return f"{quantity} ({self.unit or 'units of the target'})"


def figure(value: float, *, digits: int = 4) -> str:
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else "unbounded"
    if value and not 1e-5 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{_decimals(value, digits)}f}"


def _decimals(value: float, digits: int) -> int:
    return max(0, digits - 1 - math.floor(math.log10(abs(value)))) if value and math.isfinite(value) else 0


def percent(share: float, decimals: int = 1) -> str:
    return f"{share:.{decimals}%}" if math.isfinite(share) else "n/a"


def level_name(level: float) -> str:
    return f"{100 * level:g}%"


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{3 if p_value < 0.1 else 2}f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' if count != 1 else ''}"


def listing(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def three_way(
    estimate: Array, low: Array, high: Array, target: float, band: tuple[float, float], faults: tuple[str, str]
) -> Array:
    """Within tolerance if the interval lies in `band`; else a fault if it misses the target by enough to matter."""
    under, over = (target + MATTERS * (end - target) for end in band)
    return np.select(
        [
            (low >= band[0]) & (high <= band[1]),
            (high < target) & (estimate < under),
            (low > target) & (estimate > over),
        ],
        [WITHIN, f"{FAULT}: {faults[0]}", f"{FAULT}: {faults[1]}"],
        INCONCLUSIVE,
    ).astype(object)


def evidence_notes(panel: Panel, overall: Tally) -> list[str]:
    """What a test on this panel assumes, or why there is none."""
    if overall.times is None:
        if not overall.terms[0]:
            return [f"No test is possible across items: it needs {FEWEST_TERMS + 1} series of similar length."]
        return [
            f"Tested across {overall.observed_units[0]:,} items, assuming that the series are unrelated. If they "
            "move together, as assets or one firm's products do, false alarms are far more frequent than stated."
        ]
    if overall.terms[0]:
        return []
    needed = origins_needed(max(1, round(panel.overlap * min(1, panel.windows / len(panel.origins)))))
    have = min(panel.windows, int(overall.observed_units[0]))
    cause = f"a test needs at least {needed}" if have < needed else "too few of them hold most of the outcomes"
    items = (
        ' If the series are unrelated, across="items" tests over them instead.'
        if len(panel.items) > FEWEST_TERMS
        else ""
    )
    return [
        f"With {plural(have, 'window')} per series, these figures describe this sample only and cannot show what "
        f"is chance: {cause}. There are no intervals or p-values.{items}"
    ]


def exclusion_notes(panel: Panel, overall: Tally, cause: str = "are missing") -> list[str]:
    notes = [f"{plural(count, 'window')} left out: {why}." for why, count in panel.about.excluded.items()]
    if missing := int(overall.missing.sum()):
        notes.append(f"{missing:,} of {missing + int(overall.cells.sum()):,} outcomes {cause} and were left out.")
    return notes
