"""A chart as inline SVG, for print and for browsers without JavaScript. Importing this module loads matplotlib."""

import io
import re
import warnings

import matplotlib
import matplotlib.dates
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gluonts_eval.present import drawing
from gluonts_eval.reporting.charts import Chart, Trace

# In points, which are the SVG's own units. At this width it fits a phone unscaled, and two fit across a page.
WIDTH, HEIGHT, TEXT = 350, 240, 12
MOST_VECTOR_DOTS = 300


def as_svg(chart: Chart) -> Markup:
    """Text stays text, in the browser's fonts."""
    buffer = io.StringIO()
    settings = {"svg.fonttype": "none", "svg.hashsalt": chart.title, "font.size": TEXT}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        named = [trace for trace in chart.traces if trace.name]
        ax = drawing.canvas(None, (HEIGHT + 9 * len(named)) / 72, WIDTH / 72)
        for trace in chart.traces:
            _draw(ax, trace)
        if chart.rule is not None:
            ax.axhline(chart.rule, color=drawing.GREY, ls="--", lw=1)
        ax.set(xlabel=drawing.plain(chart.across, 46), ylabel=drawing.plain(chart.up, 26))
        _ticks(ax, np.asarray(chart.traces[0].x))
        if named:
            handles = [Line2D([], [], color=trace.colour, lw=3) for trace in named]
            names = [drawing.plain(trace.name[:40], 20) for trace in named]
            ax.figure.legend(handles, names, loc="outside upper center", ncols=2, frameon=False, handlelength=1)
        unstamped = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        drawing.figure_of(ax).savefig(buffer, format="svg", dpi=150, metadata=unstamped)
    svg = buffer.getvalue()
    return Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :]))


def _draw(ax: Axes, trace: Trace) -> None:
    x, y = np.asarray(trace.x), np.asarray(trace.y, float)
    y = np.where(np.isfinite(y), y, np.nan)
    if trace.kind == "band":
        ax.fill_between(x, y, np.asarray(trace.top, float), color=trace.colour, alpha=0.22, lw=0, zorder=1.5)
    elif trace.kind == "bars":
        ax.stairs(y, x, fill=True, color=trace.colour, alpha=0.7)
    elif trace.kind == "dots":
        ax.plot(x, y, "o", color=trace.colour, markersize=4, rasterized=len(x) > MOST_VECTOR_DOTS)
    else:
        ax.plot(x, y, color=trace.colour, lw=1.5)
        ax.update_datalim(np.c_[ax.convert_xunits(x), np.zeros(len(x))], updatey=False)


def _ticks(ax: Axes, x: np.ndarray) -> None:
    if x.dtype.kind == "M":
        locator = matplotlib.dates.AutoDateLocator(minticks=2, maxticks=5)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
