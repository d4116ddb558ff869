"""Plots of interval coverage, the PIT and VaR."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gluonts_eval.checks.status import NOT_JUDGED
from gluonts_eval.errors import InputError, require_choice, require_count
from gluonts_eval.present import drawing
from gluonts_eval.present.formats import Style, level_name, some
from gluonts_eval.stats.arrays import Array

PIT_AXIS = "Where the outcome fell in the forecast (0 = below all of it, 1 = above)"
WORST_HISTOGRAMS = 12


def coverage(table: pd.DataFrame, style: Style, level: float | None, ax: Axes | None) -> Figure:
    if not drawing.is_line(style):
        level, rows = _at(table, level)
        held, low, high = rows["coverage_untied"], rows["ci_low"], rows["ci_high"]
        ax = drawing.dots(ax, rows, rows["model"], style, held, low, high, badness=abs(held - level))
        ax.axvline(level, color=drawing.GREY, ls="--", lw=1)
        ax.set_xlabel(f"Share of outcomes inside the {level_name(level)} interval")
        ax.xaxis.set_major_formatter(drawing.percentage)
        return drawing.figure_of(ax)
    levels = table["level"].unique() if level is None and ax is None else [level]
    grid = drawing.panels(len(levels), ax, columns=2, sharex=True)
    for axes, chosen in zip(grid, levels, strict=True):
        chosen, own = _at(table, chosen)
        for model, rows in own.groupby("model", sort=False):
            drawing.line(
                axes, rows[style.groups[0]], rows["coverage_untied"], style, model, rows["ci_low"], rows["ci_high"]
            )
        _mark_level(axes, chosen)
    drawing.legend(grid[min(1, len(grid) - 1)], style, table["model"].unique())
    return drawing.label_panels(grid, drawing.axis_name(style.groups[0]), "Share of outcomes inside")


def width(table: pd.DataFrame, style: Style, level: float | None, ax: Axes | None) -> Figure:
    level, table = _at(table, level)
    label = drawing.plain(style.axis(f"Width of the {level_name(level)} interval"), 34)
    return drawing.by_group(ax, table, table["width"] * style.factor, style, label)


def rolling(over_time: pd.DataFrame, style: Style, level: float | None, window: int, ax: Axes | None) -> Figure:
    require_count("window", window)
    (level, table), ax = _at(over_time, level), drawing.canvas(ax)
    window = min(window, table["origin"].nunique())
    for model, rows in table.groupby("model", sort=False):
        share = (rows["coverage"] * rows["n"]).rolling(window).sum() / rows["n"].rolling(window).sum()
        drawing.line(ax, rows["origin"], share, style, model)
    _mark_level(ax, level)
    drawing.legend(ax, style, table["model"].unique())
    return drawing.label_panels([ax], "Forecast origin", f"Share inside, last {window} origins")


def _at(table: pd.DataFrame, level: float | None) -> tuple[float, pd.DataFrame]:
    levels = table["level"].unique().tolist()
    level = min(levels, key=lambda known: abs(known - 0.9)) if level is None else level
    require_choice("level", level, levels)
    return level, table[table["level"] == level]


def _mark_level(ax: Axes, level: float) -> None:
    ax.axhline(level, color=drawing.GREY, ls="--", lw=1)
    ax.set_title(f"{level_name(level)} interval", fontsize=10)
    ax.yaxis.set_major_formatter(drawing.percentage)


def histograms(table: pd.DataFrame, histogram: pd.DataFrame, style: Style, ax: Axes | None) -> Figure:
    if style.groups == ("horizon",) and table["horizon"].nunique() > 6:
        return _maps(histogram, ax)
    most = WORST_HISTOGRAMS if style.groups and len(table) > drawing.MOST_PANELS else len(table)
    rows, unjudged = drawing.worst_rows(table, table["distance"], most), drawing.not_judged(table)
    grid = drawing.panels(len(rows), ax, sharex=True, sharey=True)
    names = drawing.row_names(table, table["model"], style)
    owners = histogram.groupby(["model", *style.groups], sort=False).ngroup()
    for axes, row in zip(grid, rows, strict=True):
        bins, diagnosis = histogram[owners == row], NOT_JUDGED if unjudged[row] else table["diagnosis"].iloc[row]
        edges, colour = np.r_[bins["left"], 1], drawing.colour(style, bins["model"].iloc[0])
        axes.stairs(bins["density"], edges, fill=True, color=colour, alpha=0.35 if unjudged[row] else 0.75)
        if bins["band_high"].notna().all():
            axes.stairs(
                bins["band_high"], edges, baseline=bins["band_low"].to_numpy(), fill=True, color="black", alpha=0.2
            )
        axes.axhline(1, color="black", ls="--", lw=1)
        axes.set_title(f"{drawing.plain(names[row], 30)}\n{diagnosis}", fontsize=10)
        axes.set_xlim(0, 1)
    if len(rows) < len(table):
        drawing.figure_of(grid[0]).suptitle(drawing.selection(len(rows), unjudged), fontsize=9)
    return drawing.label_panels(grid, PIT_AXIS, "Density (1 = calibrated)")


def _maps(histogram: pd.DataFrame, ax: Axes | None) -> Figure:
    models = histogram.groupby("model", sort=False)
    grid = drawing.panels(len(models), ax, height=3, sharex=True, sharey=True)
    for axes, (model, bins) in zip(grid, models, strict=True):
        density = bins.pivot_table(index="horizon", columns="left", values="density", dropna=False)
        steps = np.r_[density.index - 0.5, density.index[-1] + 0.5]
        mesh = axes.pcolormesh(np.r_[density.columns, 1], steps, density, cmap="PuOr_r", vmin=0, vmax=2)
        axes.set_title(drawing.plain(model, 30), fontsize=10)
    grid[0].figure.colorbar(mesh, ax=grid, label="Density (1 = calibrated)", extend="max")
    return drawing.label_panels(grid, PIT_AXIS, "Steps ahead")


def reliability(table: pd.DataFrame, style: Style, ax: Axes | None) -> Figure:
    ax = drawing.canvas(ax)
    for (model, *_), rows in table.groupby(["model", *style.groups], sort=False):
        gap, low, high = (100 * (rows[column] - rows["level"]) for column in ("observed", "ci_low", "ci_high"))
        drawing.line(ax, rows["level"], gap, style, model, low, high)
    ax.axhline(0, color=drawing.GREY, ls="--", lw=1)
    drawing.legend(ax, style, table["model"].unique())
    return drawing.label_panels([ax], "Quantile level", "Outcomes below it, less\nthe level (points)")


def autocorrelation(table: pd.DataFrame, style: Style) -> Figure:
    grid = drawing.panels(2, height=2.8, sharey=True)
    titles = {"pit": "PIT: does a bias persist?", "size": "|PIT - 0.5|: do surprises cluster?"}
    for axes, (column, title) in zip(grid, titles.items(), strict=True):
        for model, rows in table.groupby("model", sort=False):
            drawing.line(axes, rows["lag"], rows[column], style, model)
        if len(table):
            axes.axhspan(-table["band"].iloc[0], table["band"].iloc[0], color=drawing.BAND, zorder=0)
        axes.set_title(title, fontsize=10)
    drawing.legend(grid[1], style, table["model"].unique())
    return drawing.label_panels(grid, "Origins apart", "Autocorrelation, first step")


def outcomes_against_var(
    panel: Any, limits: Mapping[Any, Array], upper: bool, item: object, level: float | None, ax: Axes | None
) -> Figure:
    style = Style.of(panel)
    levels = sorted({known for _, known in limits})
    if not levels:
        raise InputError("No model resolves these VaR levels. Draw more samples, or lower the levels.")
    level = levels[-1] if level is None else level
    require_choice("level", level, levels)
    models, remarks = [model for model, known in limits if known == level], []
    if item is None:
        sign = 1 if upper else -1
        breaches = sum((sign * panel.observed > sign * limits[model, level]).sum(axis=1) for model in models)
        counts = pd.Series(breaches).groupby(panel.column("item"), sort=False).sum()
        item = counts.idxmax()
        if len(counts) > 1 and counts.any():
            remarks.append(f"The most breached of {len(counts):,} series.")
    if silent := [model for model in panel.models if model not in models]:
        remarks.append(f"Not judged, for lack of this quantile: {some(silent)}.")
    panel.select(items=item)
    rows = np.flatnonzero(panel.column("item") == str(item))
    rows = rows[np.argsort(panel.column("origin").array.asi8[rows])]
    # Each time is drawn once: a window gives way where the next one starts.
    steps = np.array(panel.about.steps)
    times = panel.column("origin").array[np.repeat(rows, len(steps))] + np.tile(steps - 1, len(rows))
    kept = np.flatnonzero(times.asi8 < np.r_[np.minimum.accumulate(times.asi8[::-1])[::-1][1:], np.inf])
    times, outcomes = times[kept], panel.observed[rows].ravel()[kept] * style.factor

    grid = drawing.panels(len(models), ax, columns=1 + (len(models) > 4), height=1.9, sharex=True, sharey=True)
    for axes, model in zip(grid, models, strict=True):
        x, var = drawing.positions(axes, times), limits[model, level][rows].ravel()[kept] * style.factor
        breached = outcomes > var if upper else outcomes < var
        axes.plot(x, outcomes, ".", color="#999999", markersize=3, rasterized=len(x) > 1500)
        axes.plot(x, np.where(np.isfinite(var), var, np.nan), color=drawing.colour(style, model), lw=1)
        axes.plot(x[breached], outcomes[breached], "ko", mfc="none", markersize=6)
        axes.set_title(drawing.plain(f"{item} (dots) and the {level_name(level)} VaR of {model}", 48), fontsize=10)
    if remarks and ax is None:
        drawing.figure_of(grid[0]).suptitle(drawing.plain(" ".join(remarks), 100), fontsize=9)
    quantity = "Sum over the horizon" if panel.about.cumulative else "Outcome"
    return drawing.label_panels(grid, "Time (rings are breaches)", drawing.plain(style.axis(quantity), 34))
