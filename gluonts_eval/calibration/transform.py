"""The `pit` verb: where outcomes fell within their forecasts (the probability integral transform)."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gluonts_eval.calibration.diagnosis import name_shape
from gluonts_eval.engine.grouping import By, Grouping
from gluonts_eval.engine.result import Result, stacked
from gluonts_eval.engine.streaming import Arrays, Cells, PerCase, Plan, Sums, require_panel, run
from gluonts_eval.engine.tally import Tally
from gluonts_eval.engine.wording import (
    FAULT,
    INCONCLUSIVE,
    MATTERS,
    WITHIN,
    Style,
    evidence_notes,
    exclusion_notes,
    p_text,
)
from gluonts_eval.errors import InputError, require_count
from gluonts_eval.panel import Panel
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.stats.arrays import Array, as_levels
from gluonts_eval.stats.hac import autocorrelation
from gluonts_eval.stats.inference import ALPHA, Mean
from gluonts_eval.stats.uniformity import cosine_moments, moment_p_values, share_below

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BINS, MOST_BINS, TOLERANCE, MOST_LAGS = 20, 200, 0.03, 20
# The distance and the diagnosis are read at these levels, so that they do not depend on `bins`.
READING_LEVELS = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99]
NO_FAULT = "no fault found"


@dataclass(frozen=True, repr=False, eq=False)
class Pit(Result):
    histogram: pd.DataFrame
    """Each bin's share and density, and the band in which a calibrated density would lie."""
    reliability: pd.DataFrame
    """The share of outcomes below the quantile at each level."""
    autocorrelation: pd.DataFrame
    """Of the first step's PIT, and of its distance from one half, from one origin to later ones."""
    title = "PIT: where outcomes fell within the forecasts"

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """A histogram for each row of the table; for more than six steps, a map for each model."""
        from gluonts_eval.calibration import pit_plots

        return pit_plots.histograms(self, ax)

    def plot_reliability(self, ax: "Axes | None" = None) -> "Figure":
        from gluonts_eval.calibration import pit_plots

        return pit_plots.reliability(self, ax)

    def plot_autocorrelation(self) -> "Figure":
        from gluonts_eval.calibration import pit_plots

        return pit_plots.autocorrelation(self)


def pit(
    panel: Panel,
    *,
    bins: int = BINS,
    by: By = None,
    across: str = "origins",
    tolerance: float = TOLERANCE,
    executor: Executor | None = None,
) -> Pit:
    """The PIT histogram, flat for a calibrated model, with a test and a diagnosis in words.

    `distance` is the largest gap between a level and the share of outcomes below its quantile, and
    `tolerance` the gap that does no harm. Quantile forecasts get bins at their own levels.
    """
    require_panel(panel)
    return run(panel, plan_pit(panel, bins, by, across, tolerance), executor)


def plan_pit(
    panel: Panel, bins: int = BINS, by: By = None, across: str = "origins", tolerance: float = TOLERANCE
) -> Plan[Pit]:
    require_count("bins", bins, 2)
    as_levels(tolerance, "tolerance")
    if bins > MOST_BINS:
        raise InputError(f"bins={bins} is over the limit of {MOST_BINS}. Use fewer.")
    inner_edges = np.arange(1, bins) / bins
    edges = np.union1d(inner_edges, READING_LEVELS)

    def finish(tallies: list[Tally], first_steps: Arrays) -> Pit:
        grouped = [_tables(tallies[0], m, form, edges, inner_edges, tolerance) for m, form in panel.forms.items()]
        table, histogram, reliability = map(stacked, zip(*grouped, strict=True))
        pooled = (
            [_tables(tallies[1], m, form, edges, inner_edges, tolerance)[0] for m, form in panel.forms.items()]
            if by
            else [table]
        )
        summary = [f"{row.model}: {describe(row)}." for row in stacked(pooled).itertuples()]
        summary += evidence_notes(panel, tallies[1]) + exclusion_notes(panel, tallies[1])
        return Pit(table, tuple(summary), Style.of(panel), histogram, reliability, _memory(panel, first_steps))

    groupings = [Grouping(panel, by, across), Grouping(panel, None, across)]
    return Plan([Sums(partial(_measure, edges=edges), groupings), PerCase(_first_step)], finish)


def describe(row: Any) -> str:
    """One row of the table in words."""
    if np.isnan(row.p_value):
        return f"{row.diagnosis}; {row.detail}"
    if row.verdict.startswith(FAULT):
        return f"{row.diagnosis}: {row.detail} ({figures(row)})"
    sure = "and within tolerance" if row.verdict == WITHIN else "though a small one cannot be ruled out"
    if row.verdict != WITHIN and row.distance_bound > 2 * TOLERANCE:
        sure = "but there is too little evidence to rule one out"
    return f"{NO_FAULT}, {sure} ({figures(row)})"


def figures(row: Any) -> str:
    return f"PIT distance {row.distance:.3f}, {p_text(row.p_value)}"


def _measure(cells: Cells, edges: Array) -> Arrays:
    arrays: Arrays = {}
    for model, form in cells.panel.forms.items():
        if form.kind == "quantiles":
            quantiles, outcomes = cells[model].quantile(np.array(form.levels)), cells[model].observed[..., None]
            arrays[model, "under"], arrays[model, "up to"] = outcomes < quantiles, outcomes <= quantiles
        else:
            arrays[model, "below"] = share_below(*cells[model].pit_range, edges)
            arrays[model, "moments"] = cosine_moments(*cells[model].pit_range)
    return arrays


def _first_step(cells: Cells) -> Arrays:
    seen = np.isfinite(cells.observed[:, 0])
    return {m: np.where(seen, np.add(*cells[m].pit_range)[:, 0] / 2, np.nan) for m in cells.models}


def _tables(
    tally: Tally, model: str, form: Form, edges: Array, bin_edges: Array, tolerance: float
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    if form.kind == "quantiles":
        edges = bin_edges = levels = np.array(form.levels)
        below = np.maximum.accumulate(tally.nearest(tally[model, "under"], tally[model, "up to"], edges), axis=1)
        moments = _bin_sums(tally, below) @ cosine_moments(np.r_[0, edges], np.r_[edges, 1])
    else:
        levels, below, moments = READING_LEVELS, tally[model, "below"], tally[model, "moments"]
    shares = _with_floor(tally, tally.infer(below[:, np.isin(edges, levels)]), levels)
    table = _verdicts(tally, model, form, levels, shares, moment_p_values(tally.infer(moments)), tolerance)

    left, right = np.r_[0, bin_edges], np.r_[bin_edges, 1]
    masses = _with_floor(tally, tally.infer(_bin_sums(tally, below[:, np.isin(edges, bin_edges)])), right - left)
    band = masses.margin() / (right - left)
    histogram = _long(
        tally,
        model,
        left=left,
        right=right,
        share=masses.estimate,
        density=masses.estimate / (right - left),
        band_low=np.maximum(1 - band, 0),
        band_high=1 + band,
    )
    low, high = (np.clip(shares.estimate + sign * shares.margin(), 0, 1) for sign in (-1, 1))
    return table, histogram, _long(tally, model, level=levels, observed=shares.estimate, ci_low=low, ci_high=high)


def _verdicts(
    tally: Tally, model: str, form: Form, levels: Array, shares: Mean, p_values: Array, tolerance: float
) -> pd.DataFrame:
    gaps = np.abs(shares.estimate - levels)
    distance, bound, p_value = gaps.max(axis=1), (gaps + shares.margin()).max(axis=1), p_values.min(axis=1)
    claimed = np.array([not form.lacks(level) for level in levels])
    rows = []
    for group, observed in enumerate(shares.estimate):
        if claimed.sum() < 2 or not tally.cells[group]:
            why = f"{form} show no shape" if tally.cells[group] else "every outcome is missing"
            rows.append(("not judged", INCONCLUSIVE, why, np.nan))
            distance[group] = p_value[group] = np.nan
            continue
        name, detail, ratio = name_shape(levels[claimed], observed[claimed], p_values[group] < ALPHA)
        matters = distance[group] > MATTERS * tolerance
        if np.isnan(p_value[group]):
            looks = f"taken at face value, {name}: {detail}" if matters else "it looks flat"
            rows.append(("too little evidence to test", INCONCLUSIVE, looks, ratio))
        elif p_value[group] < ALPHA and matters and bound[group] > tolerance:
            rows.append((name, f"{FAULT}: {name}", detail, ratio))
        else:
            rows.append((NO_FAULT, WITHIN if bound[group] <= tolerance else INCONCLUSIVE, "", ratio))
    words = dict(zip(("diagnosis", "verdict", "detail", "spread_ratio"), zip(*rows, strict=True), strict=True))
    return tally.frame(
        {"model": model}, distance=distance, p_value=p_value, **words, distance_bound=bound, n=tally.cells
    )


def _bin_sums(tally: Tally, below: Array) -> Array:
    return np.diff(below, prepend=0, append=tally["cells"][:, None])


def _with_floor(tally: Tally, shares: Mean, expected: Array) -> Mean:
    """An empty bin has no variance of its own, so none is taken as surer than independent cells allow."""
    floor = np.sqrt(expected * (1 - expected) / np.maximum(tally.cells, 1)[:, None])
    return shares._replace(error=np.maximum(shares.error, floor))


def _long(tally: Tally, model: str, **columns: Array) -> pd.DataFrame:
    arrays = np.broadcast_arrays(*columns.values())
    groups = tally.frame({"model": model})
    repeated = groups.loc[groups.index.repeat(arrays[0].shape[1])]
    return repeated.assign(**{name: array.ravel() for name, array in zip(columns, arrays, strict=True)})


def _memory(panel: Panel, first_steps: Arrays) -> pd.DataFrame:
    items = pd.factorize(panel.column("item"))[0]
    places = panel.column("origin").array.asi8
    places = pd.Series(places).groupby(items).rank().to_numpy(int) - 1
    lags, frames = min(MOST_LAGS, panel.windows // 4), []
    for model, values in first_steps.items():
        rows = np.full((items.max() + 1, panel.windows), np.nan)
        rows[items, places] = values
        columns = {"pit": autocorrelation(rows, lags), "size": autocorrelation(np.abs(rows - 0.5), lags)}
        # Items may move as one, so the band counts windows, not cases.
        frames.append(
            pd.DataFrame({"model": model, "lag": np.arange(lags) + 1, **columns, "band": 1.96 / np.sqrt(panel.windows)})
        )
    return stacked(frames)
