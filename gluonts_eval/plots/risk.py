"""The plot of outcomes against VaR."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gluonts_eval.engine.wording import Style, level_name
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.plots import style as drawing
from gluonts_eval.stats.arrays import Array


def outcomes_against_var(
    panel: Panel, limits: Mapping[Any, Array], upper: bool, item: object, level: float | None, ax: Axes | None
) -> Figure:
    style = Style.of(panel)
    levels = sorted({known for _, known in limits})
    if not levels:
        raise InputError("No model resolves these VaR levels. Draw more samples, or lower the levels.")
    item, level = panel.items[0] if item is None else str(item), levels[-1] if level is None else level
    require_choice("level", level, levels)
    panel.select(items=item)
    rows = np.flatnonzero(panel.column("item") == item)
    rows = rows[np.argsort(panel.column("origin").array.asi8[rows])]
    # Each time is drawn once: a window gives way where the next one starts.
    steps = np.array(panel.about.steps)
    times = panel.column("origin").array[np.repeat(rows, len(steps))] + np.tile(steps - 1, len(rows))
    kept = np.flatnonzero(times.asi8 < np.r_[np.minimum.accumulate(times.asi8[::-1])[::-1][1:], np.inf])
    times, outcomes = times[kept], panel.observed[rows].ravel()[kept] * style.factor

    models = [model for model, known in limits if known == level]
    grid = drawing.panels(len(models), ax, columns=1 + (len(models) > 4), height=1.9, sharex=True, sharey=True)
    for axes, model in zip(grid, models, strict=True):
        x, var = drawing.positions(axes, times), limits[model, level][rows].ravel()[kept] * style.factor
        breached = outcomes > var if upper else outcomes < var
        axes.plot(x, outcomes, ".", color="#999999", markersize=3, rasterized=len(x) > 1500)
        axes.plot(x, np.where(np.isfinite(var), var, np.nan), color=drawing.colour(style, model), lw=1)
        axes.plot(x[breached], outcomes[breached], "ko", mfc="none", markersize=6)
        axes.set_title(drawing.plain(f"{item} (dots) and the {level_name(level)} VaR of {model}", 48), fontsize=10)
    quantity = "Sum over the horizon" if panel.about.cumulative else "Outcome"
    return drawing.label_panels(grid, "Time (rings are breaches)", drawing.plain(style.axis(quantity), 34))
