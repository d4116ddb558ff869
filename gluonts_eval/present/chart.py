"""One chart as plain data. matplotlib draws it for Python and for print, and plotly.js in the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from gluonts_eval.present.formats import Style, shown
from gluonts_eval.stats.arrays import Array


@dataclass(frozen=True)
class Trace:
    kind: Literal["line", "band", "bars", "dots", "rings"]
    x: Any
    """Numbers or periods. Bars have one more, for their edges."""
    y: Any
    colour: str
    name: str = ""
    top: Any = None
    """A band reaches from `y` to here."""
    tips: Sequence[str] | None = None
    """What pointing shows, where that is more than x and y."""
    cases: Sequence[tuple[str, str]] | None = None
    """The series and window that each point opens."""


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    traces: Sequence[Trace]
    rule: float | None = None
    """The height of a dashed line."""
    reading: str = ""
    """How to read it, for the report."""
    log: bool = False


def places(values: Any) -> Array:
    """Numbers as they are, and periods as their first moments. These are in seconds, as pandas's stamps end in 2262."""
    index = pd.Index(values)
    index = pd.Index(shown(index)) if isinstance(index, pd.PeriodIndex) else index
    if isinstance(index, pd.PeriodIndex):
        return index.asfreq("s", how="start").asi8.astype("datetime64[s]")
    return index.to_numpy()


def lines_by_model(
    table: pd.DataFrame, x: str, y: pd.Series, style: Style, low: Any = None, high: Any = None
) -> list[Trace]:
    """A line for each model, with its interval as a band. The Series are indexed like the table."""
    traces = []
    for model, rows in table.groupby("model", sort=False):
        if low is not None and low[rows.index].notna().any():
            traces.append(Trace("band", rows[x], low[rows.index], style.colour(model), top=high[rows.index]))
        if y[rows.index].notna().any():
            traces.append(Trace("line", rows[x], y[rows.index], style.colour(model), model))
    return traces


def figure_from(charts: Sequence[Chart], ax: Any = None, **layout: Any) -> Any:
    """A matplotlib figure with an axes for each chart. See `drawing.draw`."""
    from gluonts_eval.present.drawing import draw

    return draw(charts, ax, **layout)
