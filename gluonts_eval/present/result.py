"""What every verb returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from gluonts_eval.present.formats import Style, plural
from gluonts_eval.present.html import as_html
from gluonts_eval.present.markup import as_latex, as_markdown
from gluonts_eval.present.table import Table
from gluonts_eval.present.terminal import as_text

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure

# matplotlib is slow to load, so it is imported when something is first drawn.
MaybeAxes: TypeAlias = "matplotlib.axes.Axes | None"
Figure: TypeAlias = "matplotlib.figure.Figure"


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Prints as one small table with its answer. The full `table` is in the target's own units."""

    table: pd.DataFrame
    headline: tuple[str, ...]
    """The answer, in a few sentences."""
    style: Style
    notes: tuple[str, ...]
    """What qualifies the answer, including `left_out`."""
    left_out: tuple[str, ...] = field(default=(), kw_only=True)
    """What the figures do not cover. This goes wherever they do."""

    @property
    def summary(self) -> tuple[str, ...]:
        """The headline, and then the notes."""
        return tuple(dict.fromkeys([*self.headline, *self.notes]))

    def brief(self) -> Table:
        """The few columns that are shown when it is printed."""
        raise NotImplementedError

    def to_latex(self) -> str:
        """The printed table as a LaTeX tabular, which needs no package."""
        return as_latex(self._complete(self.brief()))

    def to_markdown(self) -> str:
        """The printed table as Markdown."""
        return as_markdown(self._complete(self.brief()))

    def _complete(self, table: Table) -> Table:
        return replace(table, notes=[*table.notes, *self.left_out])

    def blocks(self, place_of_notes: str = ".notes") -> list[str | Table]:
        """What is printed: sentences and tables, in order."""
        others = len(set(self.notes) - set(self.left_out) - set(self.headline))
        more = [f"{plural(others, 'more note')} in {place_of_notes}."] if others else []
        table = self._complete(self.brief().head())
        return [*self.headline, "", replace(table, notes=[*table.notes, *more])]

    def __repr__(self) -> str:
        return as_text(*self.blocks())

    def _repr_html_(self) -> str:
        return as_html(*self.blocks())


def stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(list(frames), ignore_index=True)


def rows_with(table: pd.DataFrame, **values: object) -> pd.DataFrame:
    """The rows whose columns have these values."""
    return table[np.logical_and.reduce([table[name] == value for name, value in values.items()])]
