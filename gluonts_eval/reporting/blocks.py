"""What a section of the report is made of, besides paragraphs and charts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.checks.status import FAULT, INCONCLUSIVE, NOT_JUDGED, PASS, WARNING, in_words
from gluonts_eval.present.formats import Style, percent

MOST_ROWS = 100
GRAVITY = {status: rank for rank, status in enumerate([FAULT, WARNING, INCONCLUSIVE, NOT_JUDGED, PASS])}


@dataclass(frozen=True)
class ByModel:
    """Evidence on each model, of which the reader sees one at a time."""

    panes: dict[str, list[Any]]


@dataclass(frozen=True)
class Findings:
    """A model's rows of the verdicts, under the scorecard's headings."""

    model: str
    verdicts: dict[str, Any]


@dataclass(frozen=True)
class Section:
    id: str
    name: str
    question: str
    blocks: list[Any]
    """Paragraphs, tables, lists of charts that stand side by side, and `ByModel`."""


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None
    """What the cell is sorted by and, unless it is a verdict, saved as."""
    status: str = ""
    note: str = ""
    case: tuple[str, str, str] | None = None
    """The series, model and window that it opens."""


@dataclass(frozen=True)
class Table:
    caption: str
    headings: list[str]
    rows: list[list[Cell]]
    folded: bool = False
    note: str = ""


Columns = dict[str, Callable[[Any], Cell | str]]


def table(
    caption: str, frame: pd.DataFrame, columns: Columns, folded: bool = False, most: int = MOST_ROWS, note: str = ""
) -> Table:
    cells = [[read(row) for read in columns.values()] for row in frame[:most].itertuples()]
    rows = [[cell if isinstance(cell, Cell) else Cell(cell) for cell in row] for row in cells]
    if len(frame) > most:
        note = f"The first {most} of {len(frame):,} rows. The files beside the page have all. {note}"
    return Table(caption, list(columns), rows, folded, note)


def number(value: float, text: str) -> Cell:
    return Cell("n/a") if pd.isna(value) else Cell(text, float(value) if np.isfinite(value) else None)


def amount(value: float, style: Style) -> Cell:
    return number(value * style.factor, style.number(value))


def share(value: float) -> Cell:
    return number(value, percent(value))


def count(value: float) -> Cell:
    return number(value, f"{value:,.0f}")


def badge(status: Any, note: str = "") -> Cell:
    return Cell("n/a") if pd.isna(status) else Cell(in_words(status), GRAVITY[status], status, note)
