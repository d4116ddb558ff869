"""Drawing with matplotlib, which importing this module loads."""

import base64
import io
import re
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gluonts_eval.errors import InputError
from gluonts_eval.present.chart import Chart, Trace, places
from gluonts_eval.present.formats import BLACK, COLOURS
from gluonts_eval.stats.arrays import Array

WIDTH, MOST_PANELS = 8.0, 36
# They tell the lines apart in print.
MARKERS = dict(zip(COLOURS, "osD^vPX", strict=True))
MOST_VECTOR_DOTS = 300


class Picture(Figure):
    """A Figure that shows in a notebook without pyplot, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=90)
        return buffer.getvalue()


def figure_of(ax: Axes) -> Figure:
    return ax.figure.figure


def plain(text: object, width: int = 60) -> str:
    """Users' text, wrapped and kept from being read as mathematics."""
    return textwrap.fill(str(text), width).replace("$", r"\$")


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


def _tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#eeeeee")
    ax.set_axisbelow(True)
    return ax


def draw(
    charts: Sequence[Chart],
    ax: Axes | None = None,
    *,
    columns: int = 3,
    height: float = 2.4,
    shared: bool = True,
    note: str = "",
) -> Figure:
    """Several charts stand in a grid with one legend, and with the same ranges if they are `shared`."""
    grid = panels(len(charts), ax, columns, height, sharex=shared, sharey=shared)
    for axes, chart in zip(grid, charts, strict=True):
        _draw_chart(axes, chart)
        width = 80 if len(charts) == 1 or columns == 1 else 90 // min(columns, len(charts))
        axes.set_title("\n".join(plain(line, width) for line in chart.title.splitlines()), fontsize=10)
    figure = label_panels(grid, plain(charts[0].x_label, 90), plain(charts[0].y_label, 36))
    if handles := _legend(charts):
        if ax is None:
            figure.legend(*handles, loc="outside right upper", frameon=False, fontsize=9)
        else:
            ax.legend(*handles, frameon=False, fontsize=9)
    if note and ax is None:
        figure.suptitle(plain(note, 100), fontsize=9)
    return figure


def as_image(figure: Any, description: str) -> str:
    return (
        f'<p><img alt="{description}" src="data:image/png;base64,{base64.b64encode(figure._repr_png_()).decode()}"></p>'
    )


def as_svg(chart: Chart) -> str:
    """At a size that fits a phone, and half a page. Text stays text, in the browser's fonts."""
    buffer = io.StringIO()
    settings = {"svg.fonttype": "none", "svg.hashsalt": chart.title, "font.size": 12}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        handles = _legend([chart])
        ax = canvas(None, 3.3 + 0.125 * len(handles and handles[0]), 4.9)
        _draw_chart(ax, chart)
        ax.set(xlabel=plain(chart.x_label, 46), ylabel=plain(chart.y_label, 26))
        if handles:
            figure_of(ax).legend(*handles, loc="outside upper center", ncols=2, frameon=False, handlelength=1)
        figure_of(ax).savefig(
            buffer, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    svg = buffer.getvalue()
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


def _draw_chart(ax: Axes, chart: Chart) -> None:
    for trace in chart.traces:
        x, y = places(trace.x), np.asarray(trace.y, float)
        _draw_trace(ax, trace, x, np.where(np.isfinite(y), y, np.nan))
        if x.dtype.kind == "M":
            locator = matplotlib.dates.AutoDateLocator(minticks=2, maxticks=6)
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))
        elif x.dtype.kind == "i":
            ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if chart.rule is not None:
        ax.axhline(chart.rule, color=BLACK, ls="--", lw=1)
    if chart.log:
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()


def _draw_trace(ax: Axes, trace: Trace, x: Array, y: Array) -> None:
    if trace.kind == "band" and len(x) == 1:
        ax.vlines(x, y, np.asarray(trace.top, float), color=trace.colour, alpha=0.3, lw=9)
    elif trace.kind == "band":
        ax.fill_between(x, y, np.asarray(trace.top, float), color=trace.colour, alpha=0.2, lw=0, zorder=1.5)
    elif trace.kind == "bars":
        ax.stairs(y, x, fill=True, color=trace.colour, alpha=0.75)
    elif trace.kind == "dots":
        is_dense = len(x) > MOST_VECTOR_DOTS
        ax.plot(x, y, "o", color=trace.colour, markersize=2 if is_dense else 3.5, rasterized=is_dense)
    elif trace.kind == "rings":
        ax.plot(x, y, "o", color=trace.colour, mfc="none", markersize=7, rasterized=len(x) > MOST_VECTOR_DOTS)
    else:
        marker = MARKERS.get(trace.colour, "")
        ax.plot(x, y, color=trace.colour, lw=1.4, marker=marker, markersize=3.5, markevery=max(1, len(x) // 16))


def _legend(charts: Sequence[Chart]) -> tuple[Any, ...]:
    named = {trace.name: trace for chart in charts for trace in chart.traces if trace.name}
    handles = []
    for trace in named.values():
        looks: dict[str, Any] = {
            "line": {"marker": MARKERS.get(trace.colour, ""), "markersize": 4},
            "dots": {"marker": "o", "ls": "", "markersize": 4},
            "rings": {"marker": "o", "ls": "", "mfc": "none"},
        }
        handles.append(Line2D([], [], color=trace.colour, **looks.get(trace.kind, {"lw": 8, "alpha": 0.3})))
    return (handles, [plain(name[:80], 22) for name in named]) if named else ()
