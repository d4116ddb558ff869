"""The report's own pictures, and any figure as inline SVG. Importing this module loads matplotlib."""

import io
import re
import warnings

import matplotlib
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from gluonts_eval.engine.wording import Style
from gluonts_eval.plots import style as drawing


def as_svg(figure: Figure, prefix: str) -> Markup:
    """Text stays text, in the browser's fonts. `prefix` keeps the ids of several figures apart."""
    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": prefix}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", dpi=130, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = buffer.getvalue()
    return Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :]))


def fan_chart(example: pd.DataFrame, style: Style) -> Figure:
    models = example.groupby("model", sort=False)
    grid = drawing.panels(len(models), sharex=True, sharey=True)
    for axes, (model, rows) in zip(grid, models, strict=True):
        values = rows.select_dtypes("float").replace([np.inf, -np.inf], np.nan) * style.factor
        steps, colour = drawing.positions(axes, rows["horizon"]), drawing.colour(style, model)
        for low, high in (("q0.05", "q0.95"), ("q0.25", "q0.75")):
            if len(steps) > 1:
                axes.fill_between(steps, values[low], values[high], color=colour, alpha=0.25, lw=0)
            else:
                axes.bar(steps, values[high] - values[low], 0.3, values[low], color=colour, alpha=0.25)
        axes.plot(steps, values["q0.5"], color=colour)
        axes.plot(steps, values["observed"], "k.-", lw=1, markersize=4)
        axes.set_title(drawing.plain(model, 30), fontsize=10)
    quantity = "Return since the origin" if example["summed"].iloc[0] else "Value"
    return drawing.label_panels(grid, "Steps ahead", drawing.plain(style.axis(quantity), 34))


def item_spread(items: pd.DataFrame, style: Style) -> Figure:
    ax = drawing.canvas(None)
    for model, rows in items.groupby("model", sort=False):
        ranked = np.sort(rows["coverage_untied"].dropna())
        drawing.line(ax, np.arange(len(ranked)) + 1, ranked, style, model)
    for level in items["level"].dropna().unique():
        ax.axhline(level, color=drawing.GREY, ls="--", lw=1)
    ax.yaxis.set_major_formatter(drawing.percentage)
    drawing.legend(ax, style, items["model"].unique())
    return drawing.label_panels([ax], "Series, from the least covered to the most", "Share of outcomes inside")
