"""Charts of coverage, the PIT and VaR."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.present.chart import Chart, Trace, lines_by_model
from gluonts_eval.present.charts.rows import ALONG
from gluonts_eval.present.formats import BLACK, GREY, Style, labels, level_name, percent, plural

PIT_AXIS, DENSITY = "PIT (0 = bottom, 1 = top)", "Density (1 = calibrated)"


def coverage(table: pd.DataFrame, level: float, style: Style, along: str = "horizon") -> Chart:
    rows = table[table["level"] == level]
    estimate, low, high = (100 * rows[column] for column in ("estimate", "ci_low", "ci_high"))
    traces = lines_by_model(rows, along, estimate, style, low, high)
    reading = "Below the dashes the interval is too narrow, and above them too wide. Bands are the margins of error."
    return Chart(
        f"Coverage of the {level_name(level)} interval", ALONG[along,], "Coverage (%)", traces, 100 * level, reading
    )


def coverage_over_time(over_time: pd.DataFrame, level: float, window: int, style: Style) -> Chart:
    rows = over_time[over_time["level"] == level]
    window = min(window, rows["origin"].nunique())
    sums = (
        pd.DataFrame({"inside": rows["coverage"] * rows["n"], "n": rows["n"]})
        .groupby(rows["model"])
        .rolling(window)
        .sum()
        .droplevel(0)
    )
    traces = lines_by_model(rows, "origin", 100 * sums["inside"] / sums["n"], style)
    title = f"Coverage of the {level_name(level)} interval over the last {plural(window, 'window')}"
    return Chart(
        title,
        ALONG["origin",],
        "Coverage (%)",
        traces,
        100 * level,
        "Dips are times when more outcomes came as a surprise.",
    )


def pit_histogram(bins: pd.DataFrame, title: str, style: Style) -> Chart:
    """`bins` are those of one model and group."""
    edges = np.r_[bins["left"], 1]
    tips = [f"{one.left:g} to {one.right:g}: {percent(one.share)} of outcomes" for one in bins.itertuples()]
    traces = [Trace("bars", edges, bins["density"], style.colour(bins["model"].iloc[0]), tips=tips)]
    if bins["band_high"].notna().all():
        low, high = (np.repeat(bins[end].to_numpy(), 2) for end in ("band_low", "band_high"))
        traces.append(Trace("band", np.repeat(edges, 2)[1:-1], low, BLACK, top=high))
    reading = "A calibrated model's bars stay near the grey band. A U means too narrow, and a hump too wide."
    return Chart(title, PIT_AXIS, DENSITY, traces, 1, reading)


def pit_maps(histogram: pd.DataFrame, ax: Any) -> Any:
    """For many steps: each one's histogram as a row of colours."""
    from gluonts_eval.present.drawing import label_panels, panels, plain

    models = histogram.groupby("model", sort=False)
    grid = panels(len(models), ax, height=3, sharex=True, sharey=True)
    for axes, (model, bins) in zip(grid, models, strict=True):
        density = bins.pivot_table(index="horizon", columns="left", values="density", dropna=False)
        steps = np.r_[density.index - 0.5, density.index[-1] + 0.5]
        mesh = axes.pcolormesh(np.r_[density.columns, 1], steps, density, cmap="PuOr_r", vmin=0, vmax=2)
        axes.set_title(plain(model, 30), fontsize=10)
    grid[0].figure.colorbar(mesh, ax=grid, label=DENSITY, extend="max")
    return label_panels(grid, PIT_AXIS, "Steps ahead")


def reliability(table: pd.DataFrame, style: Style) -> Chart:
    gap, low, high = (100 * (table[column] - table["level"]) for column in ("observed", "ci_low", "ci_high"))
    groups = [rows for _, rows in table.groupby(list(style.groups), sort=False)] if style.groups else [table]
    traces = [trace for rows in groups for trace in lines_by_model(rows, "level", gap, style, low, high)]
    return Chart("", "Quantile level", "Outcomes below it, less the level (points)", traces, 0)


def autocorrelation(table: pd.DataFrame, column: str, title: str, style: Style) -> Chart:
    """The table has a `lag`, and the `band` that chance allows."""
    first = table.drop_duplicates("lag")
    chance = Trace("band", first["lag"], -first["band"], GREY, "chance", first["band"])
    return Chart(
        title, "Windows apart", "Autocorrelation", [chance, *lines_by_model(table, "lag", table[column], style)], 0
    )


def breaches(rows: pd.DataFrame, title: str, quantity: str, style: Style, behind: Sequence[Trace]) -> Chart:
    """`rows` are the breaches to ring. The traces `behind` them show the calm times too."""
    tips = [
        f"{row.item}, {time}\nOutcome {style.amount(row.observed)}\nVaR {style.amount(row.var)}"
        for row, time in zip(rows.itertuples(), labels(rows["time"]), strict=True)
    ]
    cases = list(zip(rows["item"], labels(rows["origin"]), strict=True))
    rings = Trace("rings", rows["time"], rows["observed"] * style.factor, BLACK, "breach", tips=tips, cases=cases)
    return Chart(
        title,
        "Time of the outcome",
        style.axis(quantity),
        [*behind, rings],
        reading="Each ring is an outcome beyond the VaR.",
    )
