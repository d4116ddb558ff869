"""Plots of interval coverage."""

from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gluonts_eval.engine import plotting
from gluonts_eval.engine.wording import level_name
from gluonts_eval.errors import require_choice, require_count

if TYPE_CHECKING:
    from gluonts_eval.calibration.intervals import Coverage


def coverage(result: "Coverage", level: float | None, ax: Axes | None) -> Figure:
    groups, style = plotting.groups_of(result.table), result.style
    if groups not in (["horizon"], ["origin"]):
        level, rows = _at(result.table, level)
        ax = plotting.dots(ax, rows, rows["model"], style, rows["coverage_untied"], rows["ci_low"], rows["ci_high"])
        ax.axvline(level, color=plotting.GREY, ls="--", lw=1)
        ax.set_xlabel(f"Share of outcomes inside the {level_name(level)} interval")
        ax.xaxis.set_major_formatter(plotting.percentage)
        return plotting.figure_of(ax)
    levels = result.table["level"].unique() if level is None and ax is None else [level]
    grid = plotting.panels(len(levels), ax, columns=2, sharex=True)
    for axes, chosen in zip(grid, levels, strict=True):
        chosen, table = _at(result.table, chosen)
        for model, rows in table.groupby("model", sort=False):
            plotting.line(axes, rows[groups[0]], rows["coverage_untied"], style, model, rows["ci_low"], rows["ci_high"])
        _mark_level(axes, chosen)
    plotting.legend(grid[min(1, len(grid) - 1)], style, result.table["model"].unique())
    return plotting.label_panels(grid, plotting.axis_name(groups[0]), "Share of outcomes inside")


def width(result: "Coverage", level: float | None, ax: Axes | None) -> Figure:
    (level, table), style = _at(result.table, level), result.style
    label = plotting.plain(style.axis(f"Width of the {level_name(level)} interval"), 34)
    return plotting.by_group(ax, table, table["width"] * style.factor, style, label)


def rolling(result: "Coverage", level: float | None, window: int, ax: Axes | None) -> Figure:
    require_count("window", window)
    (level, table), ax = _at(result.over_time, level), plotting.canvas(ax)
    window = min(window, table["origin"].nunique())
    for model, rows in table.groupby("model", sort=False):
        share = (rows["coverage"] * rows["n"]).rolling(window).sum() / rows["n"].rolling(window).sum()
        plotting.line(ax, rows["origin"], share, result.style, model)
    _mark_level(ax, level)
    plotting.legend(ax, result.style, table["model"].unique())
    return plotting.label_panels([ax], "Forecast origin", f"Share inside, last {window} origins")


def _at(table: pd.DataFrame, level: float | None) -> tuple[float, pd.DataFrame]:
    levels = table["level"].unique().tolist()
    level = min(levels, key=lambda known: abs(known - 0.9)) if level is None else level
    require_choice("level", level, levels)
    return level, table[table["level"] == level]


def _mark_level(ax: Axes, level: float) -> None:
    ax.axhline(level, color=plotting.GREY, ls="--", lw=1)
    ax.set_title(f"{level_name(level)} interval", fontsize=10)
    ax.yaxis.set_major_formatter(plotting.percentage)
