"""One table, which the terminal, a notebook, the report, LaTeX and Markdown each draw in their own way."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import pandas as pd

from gluonts_eval.present.formats import Style, labels

Mark = Literal["", "best", "tie", "behind"]
# How a status stands beside its figure, and what that means.
SIGNS = {"pass": "ok", "inconclusive": "?", "warning": "!", "fault": "X", "not judged": "-"}
MEANINGS = {
    "pass": "within tolerance",
    "inconclusive": "too little data",
    "warning": "warning",
    "fault": "fault",
    "not judged": "not judged",
}
MOST_ROWS = 24

SEED_SPREAD = "±: standard deviation between seeds."


class Cell(NamedTuple):
    text: str
    values: tuple[float, ...] = ()
    """What it is sorted by and saved as: one number, or the two ends of a range."""
    status: str = ""
    note: str = ""
    """A few words after the figure, such as the series that it is for."""
    mark: Mark = ""
    case: tuple[str, str] | None = None
    """The series and window that it opens in the report."""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.text, SIGNS.get(self.status), self.note]))


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Mapping[str, Sequence[Cell]]
    """By heading. A line break in a heading shows where it may wrap."""
    notes: Sequence[str] = ()
    folded: bool = False
    """Whether the report hides it until it is asked for."""

    @classmethod
    def of(
        cls, caption: str, columns: Mapping[str, Iterable[Cell | str]], notes: Iterable[str] = (), folded: bool = False
    ) -> "Table":
        cells = {
            heading: [cell if isinstance(cell, Cell) else Cell(str(cell)) for cell in column]
            for heading, column in columns.items()
        }
        return cls(caption, cells, [note for note in notes if note], folded)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold figures, and so are aligned to the right."""
        return [
            any(cell.values for cell in column) and not any(cell.status or cell.note for cell in column)
            for column in self.columns.values()
        ]

    @property
    def key(self) -> str:
        """The meaning of the signs that it uses."""
        used = {cell.status for column in self.columns.values() for cell in column}
        return "   ".join(f"{sign}: {MEANINGS[status]}" for status, sign in SIGNS.items() if status in used)

    def head(self, count: int = MOST_ROWS) -> "Table":
        if len(self) <= count:
            return self
        columns = {heading: column[:count] for heading, column in self.columns.items()}
        return replace(self, columns=columns, notes=[f"The first {count} of {len(self):,} rows.", *self.notes])


def numbers(values: Iterable[Any], show: Callable[[float], str], factor: float = 1) -> list[Cell]:
    """The cells keep the values times `factor`, as `show` writes them."""
    return [Cell("n/a") if pd.isna(value) else Cell(show(value), (float(value) * factor,)) for value in values]


def amounts(values: Iterable[float], style: Style) -> list[Cell]:
    return numbers(values, style.number, style.factor)


def counts(values: Iterable[float]) -> list[Cell]:
    return numbers(values, "{:,.0f}".format)


def ranges(
    lows: Iterable[float], highs: Iterable[float], show: Callable[[float], str], factor: float = 1
) -> list[Cell]:
    pairs = zip(lows, highs, strict=True)
    return [
        Cell("") if pd.isna(low) else Cell(f"{show(low)} to {show(high)}", (low * factor, high * factor))
        for low, high in pairs
    ]


def with_field(cells: Iterable[Cell], **columns: Iterable[Any]) -> list[Cell]:
    """The same cells, each with its own status, note, mark or case."""
    rows = zip(cells, *columns.values(), strict=True)
    return [cell._replace(**dict(zip(columns, values, strict=True))) for cell, *values in rows]


def keys_of(frame: pd.DataFrame, style: Style) -> dict[str, Any]:
    """The columns that name a result's rows: the model, and the groups that were asked for."""
    return {name: labels(frame[name]) if name == "origin" else frame[name] for name in ("model", *style.groups)}


def with_spread(cell: Cell, sd: float) -> Cell:
    """With the standard deviation between seeds, to the same decimals."""
    if not sd > 0:
        return cell
    decimals = len(cell.text.partition(".")[2])
    return cell._replace(text=f"{cell.text} ± {sd:.1e}" if "e" in cell.text else f"{cell.text} ± {sd:,.{decimals}f}")
