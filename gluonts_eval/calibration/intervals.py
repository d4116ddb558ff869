"""The `coverage` verb."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gluonts_eval.engine.grouping import By, Grouping
from gluonts_eval.engine.losses import central
from gluonts_eval.engine.result import Result, stacked
from gluonts_eval.engine.streaming import Arrays, Cells, Plan, Sums, require_panel, run
from gluonts_eval.engine.tally import Tally
from gluonts_eval.engine.wording import (
    FAULT,
    Style,
    evidence_notes,
    exclusion_notes,
    level_name,
    percent,
    three_way,
)
from gluonts_eval.panel import Panel
from gluonts_eval.stats.arrays import Array, as_levels
from gluonts_eval.stats.inference import ALPHA

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LEVELS, TOLERANCE = (0.5, 0.8, 0.9, 0.95), 0.03
MILD_LEVEL = 0.8


@dataclass(frozen=True, repr=False, eq=False)
class Coverage(Result):
    overall: pd.DataFrame
    """The same columns as `table`, pooled over all cells."""
    over_time: pd.DataFrame
    """Coverage at each origin."""
    main_levels: dict[str, float]
    """For each model that has one, the level nearest 90% that it really forecasts."""
    notes: tuple[str, ...]
    """The sentences of `summary` that qualify every row."""
    title = "Coverage of central intervals"

    def plot(self, ax: "Axes | None" = None, *, level: float | None = None) -> "Figure":
        """Coverage with its interval, one panel a level. Given `ax`, the level nearest 90%."""
        from gluonts_eval.calibration import plots

        return plots.coverage(self, level, ax)

    def plot_width(self, ax: "Axes | None" = None, *, level: float | None = None) -> "Figure":
        """The interval's mean width, by horizon unless `by` said otherwise."""
        from gluonts_eval.calibration import plots

        return plots.width(self, level, ax)

    def plot_rolling(self, ax: "Axes | None" = None, *, level: float | None = None, window: int = 30) -> "Figure":
        """Coverage over the last `window` origins, through time."""
        from gluonts_eval.calibration import plots

        return plots.rolling(self, level, window, ax)


def coverage(
    panel: Panel,
    *,
    levels: Sequence[float] = LEVELS,
    by: By = "horizon",
    across: str = "origins",
    tolerance: float = TOLERANCE,
    executor: Executor | None = None,
) -> Coverage:
    """How often each central interval held the outcome, with a 95% interval that respects overlap.

    `tolerance` is the gap from the level that does no harm; it is cut to half the level's miss rate where
    that is less. `across="items"` takes the uncertainty from series, which must be unrelated.
    """
    require_panel(panel)
    return run(panel, plan_coverage(panel, levels, by, across, tolerance), executor)


def plan_coverage(
    panel: Panel,
    levels: Sequence[float] = LEVELS,
    by: By = "horizon",
    across: str = "origins",
    tolerance: float = TOLERANCE,
) -> Plan[Coverage]:
    grid = as_levels(levels)
    as_levels(tolerance, "tolerance")

    def finish(tallies: list[Tally]) -> Coverage:
        table, overall = (_table(panel, tally, grid, tolerance) for tally in tallies[:2])
        nearest = sorted(grid.tolist(), key=lambda level: -abs(level - 0.9))
        main = {m: level for m, form in panel.forms.items() for level in nearest if not form.lacks(*central(level))}
        notes = (*evidence_notes(panel, tallies[1]), *exclusion_notes(panel, tallies[1]))
        summary = (*_summary(table, overall, main), *notes)
        return Coverage(table, summary, Style.of(panel), overall, _over_time(panel, tallies[2], grid), main, notes)

    groupings = [Grouping(panel, by, across), Grouping(panel, None, across), Grouping(panel)]
    return Plan([Sums(partial(_measure, levels=grid), groupings)], finish)


def describe(row: Any) -> str:
    """One row of the table in words."""
    interval = f" (95% interval {percent(row.ci_low)} to {percent(row.ci_high)})" if np.isfinite(row.ci_low) else ""
    held = f"{level_name(row.level)} interval held {percent(row.coverage)} of outcomes"
    if abs(row.coverage - row.coverage_untied) >= 0.002:
        held += f", or {percent(row.coverage_untied)} once outcomes that tie with its ends are shared out"
    return held + interval


def _measure(cells: Cells, levels: Array) -> Arrays:
    arrays: Arrays = {}
    for model in cells.models:
        forecast = cells[model]
        for level in {*levels.tolist(), MILD_LEVEL}:
            lower, upper = np.moveaxis(forecast.quantile(central(level)), -1, 0)
            hit = forecast.inside(lower, upper)
            arrays[model, level] = np.stack([hit, upper - lower, np.isinf(upper - lower)], axis=-1)
            arrays[model, level, "least"], arrays[model, level, "most"] = forecast.misses(lower, upper, level)
    return arrays


def _misses(tally: Tally, model: str, level: float) -> Array:
    """Each tail shares out its own ties: one cannot make up for the other."""
    return tally.nearest(tally[model, level, "least"], tally[model, level, "most"], (1 - level) / 2).sum(axis=1)


def _table(panel: Panel, tally: Tally, levels: Array, tolerance: float) -> pd.DataFrame:
    frames = []
    for model, form in panel.forms.items():
        for level in levels.tolist():
            hits, widths, unbounded = tally[model, level].T
            mild = tally[model, MILD_LEVEL, "least"].sum(axis=1) if level > MILD_LEVEL else None
            misses = tally.rate(_misses(tally, model, level), mild)
            high, low = (1 - end for end in misses.interval())
            slack = min(tolerance, (1 - level) / 2)
            band, faults = (level - slack, level + slack), ("too narrow", "too wide")
            frame = tally.frame(
                {"model": model, "level": level},
                coverage=tally.mean(hits),
                gap=tally.mean(hits) - level,
                ci_low=low,
                ci_high=high,
                width=tally.mean(widths),
                n=tally.cells,
                verdict=three_way(1 - misses.estimate, low, high, level, band, faults),
                p_value=misses.p_value(1 - level),
                coverage_untied=1 - misses.estimate,
                n_unbounded=tally.total(unbounded).astype(int),
            )
            if lack := form.lacks(*central(level)):
                # GluonTS defines a quantile forecast between its levels, but the model made no such claim.
                frame[["ci_low", "ci_high", "p_value"]], frame["verdict"] = np.nan, f"not judged: {lack}"
                if form.kind == "samples" or len(form.levels) == 1:
                    frame[["coverage", "gap", "width", "coverage_untied"]] = np.nan
            frames.append(frame)
    return stacked(frames)


def _over_time(panel: Panel, tally: Tally, levels: Array) -> pd.DataFrame:
    seen = tally["cells"] > 0
    shared = {"origin": tally.units[seen], "n": tally["cells"][seen].astype(int)}
    frames = []
    for model, form in panel.forms.items():
        for level in levels.tolist():
            hits = (tally["cells"] - _misses(tally, model, level))[seen]
            share = hits / shared["n"] * (np.nan if form.lacks(*central(level)) else 1)
            frames.append(pd.DataFrame({"model": model, "level": level, **shared, "coverage": share}))
    return stacked(frames)


def _summary(table: pd.DataFrame, overall: pd.DataFrame, main: dict[str, float]) -> list[str]:
    sentences = []
    for model, rows in overall.groupby("model", sort=False):
        if model not in main:
            sentences.append(f"{model} is {rows['verdict'].iloc[0]}.")
            continue
        row = next(rows[rows["level"] == main[model]].itertuples())
        text = f"{model}: its {describe(row)}; {row.verdict}."
        own = table[(table["model"] == model) & table["p_value"].notna()]
        if len(table) > len(overall) and (flagged := own["verdict"].str.startswith(FAULT)).any():
            firm = (flagged & (own["p_value"] < ALPHA / len(own))).sum()
            text += f" {flagged.sum()} of its {len(own)} rows show a fault; {firm} once their number is allowed for."
        if row.n_unbounded:
            text += f" In {row.n_unbounded:,} of {row.n:,} cells the interval is unbounded."
        sentences.append(text)
    return sentences
