"""How figures and times are shown, in words and in plots."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY, BLACK = "#777777", "#000000"


@dataclass(frozen=True)
class Style:
    """How a table is shown. The table itself stays in the target's units."""

    unit: str
    factor: float
    palette: tuple[str, ...]
    """The order of models that fixes their colours."""
    groups: tuple[str, ...] = ()
    """The columns that name its groups."""

    @classmethod
    def of(cls, panel: Any, groups: Iterable[str] = ()) -> "Style":
        """For anything whose `about` gives a unit, a palette and whether it holds returns."""
        about = panel.about
        if about.is_return:
            return cls("bps", 1e4 / whole_in(about.unit), about.palette, tuple(groups))
        return cls(about.unit, 1, about.palette, tuple(groups))

    def without_unit(self) -> "Style":
        return Style("", 1, self.palette, self.groups)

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
        return quantity + aside(self.unit)

    def colour(self, model: str) -> str:
        return COLOURS[self.palette.index(model) % len(COLOURS)]


def is_counted(freq: pd.DateOffset) -> bool:
    """Whether times only count steps."""
    return isinstance(freq, pd.offsets.Nano)


def shown(periods: Any) -> Any:
    """An array or index of periods as the user knows them: counted steps are whole numbers."""
    return periods.asi8 if is_counted(periods.freq) else periods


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


def p_number(p_value: float) -> str:
    return "" if math.isnan(p_value) else "< 0.001" if p_value < 0.001 else f"{p_value:.{3 if p_value < 0.1 else 2}f}"


def p_text(p_value: float) -> str:
    return f"p {'' if p_value < 0.001 else '= '}{p_number(p_value)}"


def plural(count: int, noun: str) -> str:
    if count == 1 or noun == "series":
        return f"{count:,} {noun}"
    return f"{count:,} {noun}{'es' if noun.endswith('ch') else 's'}"


def listing(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def some(names: Iterable[str], most: int = 4) -> str:
    """A listing that counts the names past the first few."""
    names = list(names)
    return listing(names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1:,} others"])


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def aside(text: str) -> str:
    """In brackets after a space, or nothing."""
    return f" ({text})" if text else ""


def shown_path(path: Path) -> str:
    """The whole path, with "~" for the home folder, which a shared report need not name."""
    path = path.absolute()
    return str("~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path)


def label(period: pd.Period) -> str:
    """A period as text; a week is named by its first day."""
    return str(period.ordinal) if is_counted(period.freq) else str(period).split("/")[0]


def labels(times: Any) -> list[str]:
    """`label`, for many at once. A missing time is empty."""
    places, distinct = pd.Index(times).factorize()
    texts = pd.Index(shown(distinct) if isinstance(distinct, pd.PeriodIndex) else distinct).astype(str)
    names = [*(text.split("/")[0] for text in texts), ""]
    return [names[place] for place in places.tolist()]


def whole_in(unit: str) -> int:
    """A return of 100%, in the `unit` of a panel of returns."""
    return 100 if unit == "%" else 1
