"""Plots of the PIT."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gluonts_eval.engine import plotting

if TYPE_CHECKING:
    from gluonts_eval.calibration.transform import Pit

PIT_AXIS = "Where the outcome fell in the forecast (0 = below all of it, 1 = above)"


def histograms(result: "Pit", ax: Axes | None) -> Figure:
    groups = plotting.groups_of(result.table)
    if groups == ["horizon"] and result.table["horizon"].nunique() > 6:
        return _maps(result, ax)
    grid = plotting.panels(len(result.table), ax, sharex=True, sharey=True)
    names = plotting.row_names(result.table, result.table["model"])
    parts = result.histogram.groupby(["model", *groups], sort=False)
    for axes, name, diagnosis, (_, bins) in zip(grid, names, result.table["diagnosis"], parts, strict=True):
        edges, colour = np.r_[bins["left"], 1], plotting.colour(result.style, bins["model"].iloc[0])
        axes.stairs(bins["density"], edges, fill=True, color=colour, alpha=0.75)
        if bins["band_high"].notna().all():
            axes.stairs(
                bins["band_high"], edges, baseline=bins["band_low"].to_numpy(), fill=True, color="black", alpha=0.2
            )
        axes.axhline(1, color="black", ls="--", lw=1)
        axes.set_title(f"{plotting.plain(name, 30)}\n{diagnosis}", fontsize=10)
        axes.set_xlim(0, 1)
    return plotting.label_panels(grid, PIT_AXIS, "Density (1 = calibrated)")


def _maps(result: "Pit", ax: Axes | None) -> Figure:
    models = result.histogram.groupby("model", sort=False)
    grid = plotting.panels(len(models), ax, height=3, sharex=True, sharey=True)
    for axes, (model, bins) in zip(grid, models, strict=True):
        density = bins.pivot_table(index="horizon", columns="left", values="density", dropna=False)
        steps = np.r_[density.index - 0.5, density.index[-1] + 0.5]
        mesh = axes.pcolormesh(np.r_[density.columns, 1], steps, density, cmap="PuOr_r", vmin=0, vmax=2)
        axes.set_title(plotting.plain(model, 30), fontsize=10)
    grid[0].figure.colorbar(mesh, ax=grid, label="Density (1 = calibrated)", extend="max")
    return plotting.label_panels(grid, PIT_AXIS, "Steps ahead")


def reliability(result: "Pit", ax: Axes | None) -> Figure:
    ax = plotting.canvas(ax)
    for (model, *_), rows in result.reliability.groupby(["model", *plotting.groups_of(result.table)], sort=False):
        gap, low, high = (100 * (rows[column] - rows["level"]) for column in ("observed", "ci_low", "ci_high"))
        plotting.line(ax, rows["level"], gap, result.style, model, low, high)
    ax.axhline(0, color=plotting.GREY, ls="--", lw=1)
    plotting.legend(ax, result.style, result.table["model"].unique())
    return plotting.label_panels([ax], "Quantile level", "Outcomes below it, less\nthe level (points)")


def autocorrelation(result: "Pit") -> Figure:
    grid, table = plotting.panels(2, height=2.8, sharey=True), result.autocorrelation
    titles = {"pit": "PIT: does a bias persist?", "size": "|PIT - 0.5|: do surprises cluster?"}
    for axes, (column, title) in zip(grid, titles.items(), strict=True):
        for model, rows in table.groupby("model", sort=False):
            plotting.line(axes, rows["lag"], rows[column], result.style, model)
        if len(table):
            axes.axhspan(-table["band"].iloc[0], table["band"].iloc[0], color=plotting.BAND, zorder=0)
        axes.set_title(title, fontsize=10)
    plotting.legend(grid[1], result.style, result.table["model"].unique())
    return plotting.label_panels(grid, "Origins apart", "Autocorrelation, first step")
