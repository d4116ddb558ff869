"""The look that all plots share."""

import base64
import io
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.dates
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gluonts_eval.checks.status import FAULT, NOT_JUDGED
from gluonts_eval.errors import InputError
from gluonts_eval.present.formats import Style, shown
from gluonts_eval.stats.arrays import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart; markers tell them apart in print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vPX*"
GREY, BAND, WIDTH = "#555555", "#dddddd", 8.0
MOST_PANELS, MOST_ROWS = 36, 40


class Picture(Figure):
    """A Figure that shows in a notebook without pyplot, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=90)
        return buffer.getvalue()


def figure_of(ax: Axes) -> Figure:
    return ax.figure.figure


def as_image(figure: Any, description: str) -> str:
    return (
        f'<p><img alt="{description}" src="data:image/png;base64,{base64.b64encode(figure._repr_png_()).decode()}"></p>'
    )


def plain(text: object, width: int = 60) -> str:
    """Users' text, wrapped and kept from being read as mathematics."""
    return textwrap.fill(str(text), width).replace("$", r"\$")


def percentage(share: float, _: object) -> str:
    return f"{100 * share:g}%"


def colour(style: Style, model: str) -> str:
    return COLOURS[style.palette.index(model) % len(COLOURS)]


def marker(style: Style, model: str) -> str:
    return MARKERS[style.palette.index(model) % len(MARKERS)]


def canvas(ax: Axes | None, height: float = 3.4, width: float = WIDTH) -> Axes:
    return _tidy(Picture((width, height), layout="constrained").subplots() if ax is None else ax)


def panels(count: int, ax: Axes | None = None, columns: int = 3, height: float = 2.4, **shared: Any) -> list[Axes]:
    if ax is not None and count > 1:
        raise InputError(f"This plot needs {count} axes. Leave out ax=, or narrow it to one model or group.")
    if count > MOST_PANELS:
        raise InputError(f"This plot needs {count} axes, and {MOST_PANELS} fit. Narrow the panel with select().")
    if count == 1:
        return [canvas(ax)]
    columns = 2 if count == 4 and columns == 3 else min(columns, count)
    rows = -(-count // columns)
    grid = Picture((WIDTH, height * rows + 0.5), layout="constrained").subplots(rows, columns, **shared).ravel()
    for position in range(count, len(grid)):
        grid[position].remove()
        grid[position - columns].xaxis.set_tick_params(labelbottom=True)
    return [_tidy(axes) for axes in grid[:count]]


def label_panels(grid: Sequence[Axes], across: str, up: str) -> Figure:
    figure = figure_of(grid[0])
    if len(grid) == 1:
        grid[0].set(xlabel=across, ylabel=up)
    else:
        figure.supxlabel(across, fontsize="medium")
        figure.supylabel(up, fontsize="medium")
    return figure


def legend(ax: Axes, style: Style, models: Sequence[str]) -> None:
    handles = [Line2D([], [], color=colour(style, m), marker=marker(style, m), markersize=4) for m in models]
    ax.legend(
        handles, [plain(m, 22) for m in models], frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize=9
    )


def line(ax: Axes, x: Any, y: Any, style: Style, model: str, low: Any = None, high: Any = None) -> None:
    """A model's line over steps, lags or origins, with its interval as a band."""
    x = positions(ax, x)
    y = np.where(np.isfinite(y), y, np.nan)
    ax.plot(
        x,
        y,
        color=colour(style, model),
        marker=marker(style, model),
        markersize=3.5,
        markevery=max(1, len(x) // 24),
        lw=1.4,
    )
    if low is not None and len(x) > 1:
        ax.fill_between(x, low, high, color=colour(style, model), alpha=0.18, lw=0)
    elif low is not None:
        ax.vlines(x, low, high, color=colour(style, model))


def positions(ax: Axes, x: Any) -> Any:
    """`x` as matplotlib can place it, with ticks to match."""
    index = pd.Index(x)
    index = pd.Index(shown(index)) if isinstance(index, pd.PeriodIndex) else index
    if isinstance(index, pd.PeriodIndex):
        locator = matplotlib.dates.AutoDateLocator(minticks=3, maxticks=8)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))
        return _moments(index)
    if index.dtype.kind == "i":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    return index.to_numpy()


def _moments(periods: pd.PeriodIndex) -> Any:
    """Through seconds, because pandas' own time stamps end in 2262."""
    return periods.asfreq("s", how="start").asi8.astype("datetime64[s]")


def row_names(table: pd.DataFrame, names: pd.Series, style: Style) -> list[str]:
    for column in style.groups:
        names = names + (", step " if column == "horizon" else ", ") + table[column].astype(str)
    return list(names)


def not_judged(table: pd.DataFrame) -> Array:
    """Which rows have no verdict. A table of scores gives none, and so lacks none."""
    if "outcome" in table:
        return table["p_adjusted"].isna().to_numpy()
    return (table["status"] == NOT_JUDGED).to_numpy() if "status" in table else np.zeros(len(table), bool)


def worst_rows(table: pd.DataFrame, badness: Any, most: int) -> Array:
    """The positions of all rows if they fit; else of each model's worst, with proven faults first."""
    if len(table) <= most:
        return np.arange(len(table))
    proven = (table["status"] == FAULT).to_numpy() if "status" in table else np.zeros(len(table), bool)
    order = np.lexsort([-np.asarray(badness, float), ~proven])
    models = pd.factorize(table["model"])[0]
    # The models take turns, or a weak baseline would fill the plot.
    turns = pd.Series(order).groupby(models[order]).cumcount()
    chosen = order[np.argsort(turns.to_numpy(), kind="stable")[:most]]
    return chosen[np.argsort(models[chosen], kind="stable")]


def selection(count: int, unjudged: Array) -> str:
    """What a plot of `count` rows leaves out, and how many of all rows have no verdict."""
    parts = [f"The worst {count} of {len(unjudged):,} rows."] if count < len(unjudged) else []
    if unjudged.all():
        parts.append("No row is judged.")
    elif unjudged.any():
        parts.append(f"Not judged: {unjudged.sum():,}.")
    return " ".join(parts)


def dots(
    ax: Axes | None,
    table: pd.DataFrame,
    names: pd.Series,
    style: Style,
    value: Any,
    low: Any = None,
    high: Any = None,
    *,
    badness: Any = None,
) -> Axes:
    """One row a line of `table`, in its model's colour, and hollow if not judged.

    If not all fit, it shows those of the highest `badness`, which by default is the `value`.
    """
    value, labels = np.asarray(value, float), row_names(table, names, style)
    rows = worst_rows(table, value if badness is None else badness, MOST_ROWS)
    unjudged = not_judged(table) | np.isnan(value)
    ax = canvas(ax, 1.1 + min(0.32 * len(rows), 1 + 0.2 * len(rows)))
    for place, row in enumerate(rows):
        model = table["model"].iloc[row]
        ink = colour(style, model)
        if low is not None:
            ax.plot([np.asarray(low)[row], np.asarray(high)[row]], [place, place], color=ink, lw=2)
        ax.plot(value[row], place, color=ink, marker=marker(style, model), mfc="white" if unjudged[row] else ink)
        if unjudged[row] and not unjudged.all():
            labels[row] += f" ({NOT_JUDGED})"
    ax.set_yticks(range(len(rows)), [plain(labels[row], 44) for row in rows])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_title(selection(len(rows), unjudged), fontsize=9, loc="right")
    return ax


def is_line(style: Style) -> bool:
    """Whether the groups follow one another."""
    return style.groups in (("horizon",), ("origin",))


def axis_name(column: str) -> str:
    return {"horizon": "Steps ahead", "origin": "Forecast origin"}[column]


def _tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#eeeeee")
    ax.set_axisbelow(True)
    return ax


def by_group(ax: Axes | None, table: pd.DataFrame, values: pd.Series, style: Style, label: str) -> Figure:
    """A line a model over steps or origins; for other groupings, a row a group."""
    if not is_line(style):
        ax = dots(ax, table, table["model"], style, values, badness=-values if values.name == "skill" else values)
        ax.set_xlabel(label)
        return figure_of(ax)
    ax = canvas(ax)
    for model, rows in table.groupby("model", sort=False):
        line(ax, rows[style.groups[0]], values[rows.index], style, model)
    legend(ax, style, table["model"].unique())
    return label_panels([ax], axis_name(style.groups[0]), label)
