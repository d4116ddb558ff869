"""What every verb returns."""

import html
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, TypeAlias

import pandas as pd

from gluonts_eval.present.formats import Style

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure

# matplotlib is slow to load, so the verbs import their plots on first use.
MaybeAxes: TypeAlias = "matplotlib.axes.Axes | None"
Figure: TypeAlias = "matplotlib.figure.Figure"
MOST_ROWS = 24


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """A flat `table` in the target's own units, and a `summary` in sentences."""

    table: pd.DataFrame
    summary: tuple[str, ...]
    style: Style
    notes: tuple[str, ...]
    """The sentences of `summary` that qualify every row."""
    left_out: tuple[str, ...] = field(default=(), kw_only=True)
    """Those of the notes that say what the figures do not cover. They go wherever the figures do."""
    title: ClassVar[str]

    def __repr__(self) -> str:
        table = self.table.to_string(index=False, max_rows=MOST_ROWS, float_format="{:.4g}".format, na_rep="-")
        return "\n".join([self.title, *self.summary, "", table])

    def _repr_html_(self) -> str:
        return f"<h4>{self.title}</h4>{paragraphs(self.summary)}{html_table(self.table)}"


def paragraphs(sentences: Iterable[str]) -> str:
    # The classes keep Jupyter from typesetting a name with dollar signs as mathematics.
    body = "".join(f"<p>{html.escape(sentence)}</p>" for sentence in sentences)
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def html_table(table: pd.DataFrame) -> str:
    classes = "tex2jax_ignore mathjax_ignore"
    return table.to_html(index=False, max_rows=MOST_ROWS, float_format="{:.4g}".format, na_rep="-", classes=classes)


def stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(list(frames), ignore_index=True)
