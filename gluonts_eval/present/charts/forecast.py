"""Forecasts beside their series' past and what happened."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gluonts_eval.present import drawing
from gluonts_eval.present.charts import Window
from gluonts_eval.present.formats import Style, level_name, listing

BAND_ALPHA = 0.2


def by_model(window: Window, style: Style, ax: Axes | None) -> Figure:
    """Each model on its own axes, or all on `ax`."""
    models = list(window.quantiles)
    if ax is not None or len(models) == 1:
        return side_by_side([window], [window.title], style, ax)
    grid = drawing.panels(len(models), columns=1 + (len(models) > 3), height=2.1, sharex=True, sharey=True)
    for axes, model in zip(grid, models, strict=True):
        _draw(axes, window, [model], style)
        axes.set_title(drawing.plain(_caption(model, window.quantiles[model]), 48), fontsize=9)
    figure = drawing.label_panels(grid, "Time (grey is the past, black the outcome)", _quantity(window, style))
    figure.suptitle(drawing.plain(window.title), fontsize=10)
    return figure


def side_by_side(windows: Sequence[Window], titles: Sequence[str], style: Style, ax: Axes | None = None) -> Figure:
    """Each window on its own axes, with all its models."""
    grid, quantiles = drawing.panels(len(windows), ax, columns=2, height=2.1), windows[0].quantiles
    for axes, window, title in zip(grid, windows, titles, strict=True):
        _draw(axes, window, list(quantiles), style)
        axes.set_title("\n".join(drawing.plain(line, 48) for line in title.splitlines()), fontsize=9)
    handles = [Line2D([], [], color=ink) for ink in (*(drawing.colour(style, model) for model in quantiles), "black")]
    names = [drawing.plain(_caption(model, own), 70) for model, own in quantiles.items()] + ["outcome"]
    figure = drawing.label_panels(grid, "", _quantity(windows[0], style))
    if ax is None:
        figure.legend(handles, names, loc="outside upper left", frameon=False, fontsize=9)
    else:
        ax.legend(handles, names, frameon=False, fontsize=9)
    return figure


def _draw(ax: Axes, window: Window, models: Sequence[str], style: Style) -> None:
    x, outcome = drawing.positions(ax, window.outcome.index), window.outcome.to_numpy() * style.factor
    past = window.past.to_numpy() * style.factor
    if len(past):
        ax.plot(drawing.positions(ax, window.past.index), past, ".-", color="#888888", lw=1, markersize=1.5)
    quantiles = {model: window.quantiles[model].to_numpy(float).T * style.factor for model in models}
    everything = np.concatenate([past, outcome, *(values.ravel() for values in quantiles.values())])
    finite = everything[np.isfinite(everything)]
    # An unbounded band runs past all else in the picture.
    reach = (finite.min() - np.ptp(finite) / 4, finite.max() + np.ptp(finite) / 4) if len(finite) else (0, 0)
    for model in reversed(models):
        (centre, *ends), ink = np.clip(quantiles[model], *reach), drawing.colour(style, model)
        for low, high in zip(ends[::2], ends[1::2], strict=True):
            if len(x) > 1:
                ax.fill_between(x, low, high, color=ink, alpha=BAND_ALPHA, lw=0)
            else:
                ax.vlines(x, low, high, color=ink, alpha=1.5 * BAND_ALPHA, lw=9)
        ax.plot(x, centre, color=ink, lw=1.4, marker="_" if len(x) == 1 else "", markersize=12)
    ax.plot(x, outcome, "k.-", lw=0.9, markersize=2.5 if len(x) > 12 else 6)
    ax.tick_params(labelsize=8)
    ax.xaxis.get_offset_text().set_fontsize(8)


def _caption(model: str, quantiles: pd.DataFrame) -> str:
    centre, *ends = quantiles.columns
    parts = ["median" if centre == 0.5 else f"{level_name(centre)} quantile"]
    for low, high in zip(ends[::2], ends[1::2], strict=True):
        is_central = np.isclose(low + high, 1)
        parts.append(f"{level_name(high - low)} band" if is_central else f"{level_name(low)} to {level_name(high)}")
    unbounded = ", partly unbounded" if np.isinf(quantiles.to_numpy()).any() else ""
    return f"{model}: {listing(parts)}{unbounded}"


def _quantity(window: Window, style: Style) -> str:
    return drawing.plain(style.axis("Sum since the origin" if window.summed else "Value"), 34)
