"""The `pit` verb: where outcomes fell within their forecasts (the probability integral transform)."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from gluonts_eval.checks import status as verdict
from gluonts_eval.checks.status import NOT_JUDGED, PASS, judge
from gluonts_eval.engine.grouping import Across, Arrays, By
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.streaming import Cells, PerCase, Plan, Sums, run
from gluonts_eval.engine.tally import Tally, require_own_names, tested_across
from gluonts_eval.errors import InputError, require_count
from gluonts_eval.panel import Panel
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.present.formats import Style, level_name, p_text, percent
from gluonts_eval.present.result import Figure, MaybeAxes, Result, stacked
from gluonts_eval.stats.arrays import Array, as_levels
from gluonts_eval.stats.hac import autocorrelation
from gluonts_eval.stats.inference import ALPHA, Mean
from gluonts_eval.stats.uniformity import WAVES, cosine_moments, moment_p_values, share_below

BINS, MOST_BINS, TOLERANCE, MOST_LAGS = 20, 200, 0.03, 20
# The distance and the diagnosis are read at these levels, so that they do not depend on `bins`.
READING_LEVELS = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99]
NO_FAULT = "no fault found"
WIDE_CENTRE = "wide in the centre"


@dataclass(frozen=True, repr=False, eq=False)
class Pit(Result):
    """The result of `pit`. docs/results.md describes the columns of its `table`."""

    histogram: pd.DataFrame
    """Each bin's share and density, and the band in which a calibrated density would lie."""
    reliability: pd.DataFrame
    """The share of outcomes below the quantile at each level."""
    autocorrelation: pd.DataFrame
    """Of the first step's PIT, and of its distance from one half, from one origin to later ones."""
    by_series: pd.DataFrame | None = None

    title = "PIT: where outcomes fell within the forecasts"

    def plot(self, ax: MaybeAxes = None) -> Figure:
        """A histogram for each row of the table, or one on `ax`; for more than six steps, a map for each model."""
        from gluonts_eval.present.charts import calibration

        return calibration.histograms(self.table, self.histogram, self.style, ax)

    def plot_reliability(self, ax: MaybeAxes = None) -> Figure:
        """How far the share below each quantile is from its level, on `ax` if given."""
        from gluonts_eval.present.charts import calibration

        return calibration.reliability(self.reliability, self.style, ax)

    def plot_autocorrelation(self) -> Figure:
        """Whether a bias persists, and whether surprises cluster."""
        from gluonts_eval.present.charts import calibration

        return calibration.autocorrelation(self.autocorrelation, self.style)


def pit(
    panel: Panel,
    *,
    bins: int = BINS,
    by: By = None,
    across: Across = "auto",
    tolerance: float = TOLERANCE,
    executor: Executor | None = None,
) -> Pit:
    """The PIT histogram, flat for a calibrated model, with a test and a diagnosis.

    Args:
        panel: The forecasts and their outcomes.
        bins: Of the histogram, up to 200. Quantile forecasts get bins at their own levels.
        by: "horizon", "item", "origin", "regime", a name from `with_labels`, or a list of these.
        across: Where uncertainty comes from, as in `coverage`.
        tolerance: The `distance` that does no harm: the largest gap between a level and the share below it.
        executor: Shares the work among its workers.

    Returns:
        A row and a verdict for each model and group, and the bins.

    Raises:
        InputError: For too many bins, or a name that is not known.

    Examples:
        >>> ge.pit(panel).table["diagnosis"].tolist()
        ['no fault found', 'too narrow']
    """
    return run(panel, plan_pit(Scope(panel, across), bins, by, tolerance), executor)


def plan_pit(
    scope: Scope, bins: int = BINS, by: By = None, tolerance: float = TOLERANCE, *, each_series: bool = False
) -> Plan[Pit]:
    require_count("bins", bins, 2)
    as_levels(tolerance, "tolerance")
    if bins > MOST_BINS:
        raise InputError(f"bins={bins} is over the limit of {MOST_BINS}. Use fewer.")
    panel, inner_edges = scope.panel, np.arange(1, bins) / bins
    edges = np.union1d(inner_edges, READING_LEVELS)
    groupings = [scope.grouping(by), scope.grouping(), *([scope.each_series] if each_series else [])]

    def finish(tallies: list[Tally], first_steps: Arrays) -> Pit:
        table = pit_table(panel, tallies[0], edges, tolerance)
        overall = pit_table(panel, tallies[1], edges, tolerance) if by else table
        by_series = [pit_table(panel, tally, edges, tolerance) for tally in tallies[2:]]
        shapes = [_shapes(tallies[0], models, form, edges, inner_edges) for form, models in _alike(panel)]
        histogram, reliability = map(stacked, zip(*shapes, strict=True))
        notes = scope.notes(tallies[1], overall["across"])
        summary = (*(f"{row.model}: {describe(row)}." for row in overall.itertuples()), *notes)
        style, memory = Style.of(panel, groupings[0].by), _memory(panel, first_steps)
        return Pit(table, summary, style, notes, histogram, reliability, memory, *by_series)

    return Plan([Sums(partial(_measure, edges=edges), groupings), PerCase(_first_step)], finish)


def describe(row: Any) -> str:
    """One row of the table in words."""
    if row.status == NOT_JUDGED:
        return row.verdict + (f"; {row.detail}" if row.detail else "")
    if row.fault:
        return f"{row.verdict}: {row.detail} ({figures(row)})"
    if row.diagnosis == WIDE_CENTRE:
        return f"{WIDE_CENTRE}, which understates no risk: {row.detail} ({figures(row)})"
    sure = "and within tolerance" if row.status == PASS else "though a small one cannot be ruled out"
    if row.status != PASS and row.distance_bound > 2 * TOLERANCE:
        sure = "but there is too little evidence to rule one out"
    return f"{NO_FAULT}, {sure} ({figures(row)})"


def figures(row: Any) -> str:
    return f"PIT distance {row.distance:.3f}, {p_text(row.p_value)}"


def _measure(cells: Cells, edges: Array) -> Arrays:
    def of_ranges(low: Array, high: Array) -> Array:
        return np.concatenate([share_below(low, high, edges), cosine_moments(low, high)], axis=-1)

    arrays: Arrays = {}
    for model, form in cells.forms.items():
        forecast = cells.as_observed(model)
        if form.kind == "quantiles":
            quantiles, outcomes = forecast.quantile(np.array(form.levels)), forecast.observed[..., None]
            arrays[model, "under"], arrays[model, "up to"] = outcomes < quantiles, outcomes <= quantiles
            continue
        # Samples allow few distinct ranges, so each is worked out once.
        low, high = forecast.pit_range
        codes, ranges = pd.factorize((low + 1j * high).ravel(), use_na_sentinel=False)
        arrays[model, "below"] = of_ranges(ranges.real, ranges.imag).take(codes.reshape(low.shape), axis=0)
    return arrays


def _first_step(cells: Cells) -> Arrays:
    seen = np.isfinite(cells.observed[:, 0])
    return {m: np.where(seen, np.add(*cells.as_observed(m).pit_range)[:, 0] / 2, np.nan) for m in cells.models}


def _alike(panel: Panel) -> list[tuple[Form, list[str]]]:
    """Neighbouring models of one form, which are worked out together."""
    forms = panel.forms
    return [(form, list(models)) for form, models in groupby(forms, forms.__getitem__)]


def _below(tally: Tally, models: list[str], form: Form, edges: Array) -> tuple[Array, Array, Array]:
    """The form's edges, and the sums (slot, model, ...) below each of them and of the moments."""
    if form.kind != "quantiles":
        sums = tally.stack([(model, "below") for model in models])
        return edges, sums[..., : -len(WAVES)], sums[..., -len(WAVES) :]
    edges = np.array(form.levels)
    under, up_to = (tally.stack([(model, reading) for model in models]) for reading in ("under", "up to"))
    below = np.maximum.accumulate(tally.nearest(under, up_to, edges), axis=-1)
    return edges, below, _bin_sums(tally, below) @ cosine_moments(np.r_[0, edges], np.r_[edges, 1])


def _shares(tally: Tally, models: list[str], sums: Array, expected: Array) -> Mean:
    """An empty bin has no variance of its own, so none is taken as surer than independent cells allow."""
    shares = tally.infer(sums, models)
    floor = np.sqrt(expected * (1 - expected) / np.maximum(tally.cells, 1)[:, None, None])
    return shares._replace(error=np.maximum(shares.error, floor))


def _bin_sums(tally: Tally, below: Array) -> Array:
    return np.diff(below, prepend=0, append=np.broadcast_to(tally["cells"][:, None, None], (*below.shape[:2], 1)))


def pit_table(panel: Panel, tally: Tally, edges: Array, tolerance: float) -> pd.DataFrame:
    return stacked(_table(tally, models, form, edges, tolerance) for form, models in _alike(panel))


def _table(tally: Tally, models: list[str], form: Form, edges: Array, tolerance: float) -> pd.DataFrame:
    tests = tally.infer_over_seeds(lambda own: _below(own, models, form, edges)[2], models)
    own_edges, below, _ = _below(tally, models, form, edges)
    levels = own_edges if form.kind == "quantiles" else READING_LEVELS
    shares = _shares(tally, models, below[..., np.isin(own_edges, levels)], levels)
    claimed, scored = np.array([not form.lacks(level) for level in levels]), tally.cells[:, None] > 0
    readable = np.where(scored & (claimed.sum() > 1), 1, np.nan)
    gaps, p_values = np.abs(shares.estimate - levels), moment_p_values(tests)
    distance, bound = gaps.max(axis=-1) * readable, (gaps + shares.margin()).max(axis=-1)
    p_value = p_values.min(axis=-1) * readable

    names, details, sizes = (np.full(distance.shape, blank, kind) for blank, kind in (("", "O"), ("", "O"), (0, "d")))
    for row in zip(*np.nonzero((p_value < 2 * ALPHA) | (np.isnan(p_value) & (distance > tolerance))), strict=True):
        observed, errors = shares.estimate[row][claimed], shares.error[row][claimed]
        shape = name_shape(levels[claimed], observed, errors, p_values[row] < ALPHA, tolerance)
        names[row], details[row], sizes[row] = shape
    reason = np.select([~scored, np.isnan(readable)], ["every outcome is missing", f"{form} show no shape"], "")
    within = (bound <= tolerance) & (sizes <= tolerance)
    verdicts = judge(np.where(sizes > tolerance, names, ""), p_value, within, reason)

    harmless = (names == WIDE_CENTRE) & (p_value < ALPHA) & (distance > tolerance)
    named, judged = (verdicts["fault"] != "") | harmless, verdicts["status"] != NOT_JUDGED
    at_face_value = np.where(~judged & (names != ""), "taken at face value, " + names + ": " + details, "")
    ratio = spread_ratio(levels[claimed], shares.estimate[..., claimed]) if claimed.sum() > 1 else np.nan
    return tally.frame(
        {"model": models},
        distance=distance,
        p_value=p_value,
        diagnosis=np.select([named, judged], [names, NO_FAULT], NOT_JUDGED),
        **verdicts,
        detail=np.where(named, details, at_face_value),
        spread_ratio=ratio * readable,
        distance_bound=bound,
        beyond_tolerance=sizes - (bound - distance) > tolerance,
        across=np.take_along_axis(tested_across(tests), p_values.argmin(axis=-1)[..., None], -1)[..., 0],
        n=tally.cells,
    )


def _shapes(tally: Tally, models: list[str], form: Form, edges: Array, bins: Array) -> tuple[pd.DataFrame, ...]:
    """The histogram, and the reliability curve."""
    edges, below, _ = _below(tally, models, form, edges)
    bins, levels = (edges, edges) if form.kind == "quantiles" else (bins, READING_LEVELS)
    left, right = np.r_[0, bins], np.r_[bins, 1]
    masses = _shares(tally, models, _bin_sums(tally, below[..., np.isin(edges, bins)]), right - left)
    density, band = masses.estimate / (right - left), masses.margin() / (right - left)
    histogram = {"left": left, "right": right, "share": masses.estimate, "density": density}
    histogram |= {"band_low": np.maximum(1 - band, 0), "band_high": 1 + band}
    shares = _shares(tally, models, below[..., np.isin(edges, levels)], levels)
    low, high = (np.clip(shares.estimate + sign * shares.margin(), 0, 1) for sign in (-1, 1))
    curve = {"level": levels, "observed": shares.estimate, "ci_low": low, "ci_high": high}
    return _long(tally, models, histogram), _long(tally, models, curve)


def _long(tally: Tally, models: list[str], columns: dict[str, Array]) -> pd.DataFrame:
    """One row for each model, group and place along the columns' last axis."""
    arrays, rows = np.broadcast_arrays(*columns.values()), tally.frame({"model": models})
    require_own_names(tally.groups, columns)
    table = rows.loc[rows.index.repeat(arrays[0].shape[-1])]
    return table.assign(**{name: array.swapaxes(0, 1).ravel() for name, array in zip(columns, arrays, strict=True)})


def _memory(panel: Panel, first_steps: Arrays) -> pd.DataFrame:
    items = pd.factorize(panel.column("item"))[0]
    places = pd.Series(panel.column("origin").array.asi8).groupby(items).rank().to_numpy(int) - 1
    lags, frames = min(MOST_LAGS, panel.windows // 4), []
    # Items may move as one, so the band counts windows, not cases.
    shared = {"lag": np.arange(lags) + 1, "band": 1.96 / np.sqrt(panel.windows)}
    for model, values in first_steps.items():
        rows = np.full((items.max() + 1, panel.windows), np.nan)
        rows[items, places] = values
        columns = {"pit": autocorrelation(rows, lags), "size": autocorrelation(np.abs(rows - 0.5), lags)}
        frames.append(pd.DataFrame({"model": model, **shared, **columns}))
    return stacked(frames)


class Shape(NamedTuple):
    name: str
    detail: str
    size: float
    """The gap that decides whether it matters."""


class _Range(NamedTuple):
    """How the outcomes fell about one central range of the forecast."""

    slope: Array
    effect: Array
    below: Array
    above: Array
    gap: Array
    ends: list[int]
    words: str


def _range(levels: Array, observed: Array, tail: float) -> _Range:
    """On a normal scale, the shares `observed` below each level fall on a line whose slope is the spread."""
    middle = int(np.abs(levels - 0.5).argmin())
    a, b = (int(np.abs(levels - end).argmin()) for end in (tail, 1 - tail))
    if a == b or middle in (a, b):
        a, b = max(min(a, middle - 1), 0), min(max(b, middle + 1), len(levels) - 1)
    low, high = ndtri(np.clip([observed[..., a], observed[..., b]], 1e-4, 1 - 1e-4))
    slope = np.maximum((high - low) / (ndtri(levels[b]) - ndtri(levels[a])), 1e-3)
    effect = np.abs(ndtr(slope * ndtri(levels[a])) - levels[a])
    gap = np.abs(observed[..., b] - observed[..., a] - (levels[b] - levels[a]))
    words = f"its {level_name(levels[a])} to {level_name(levels[b])} range"
    return _Range(slope, effect, observed[..., a], 1 - observed[..., b], gap, [a, b], words)


def spread_ratio(levels: Array, observed: Array) -> Array:
    """The forecast's spread over the spread that the outcomes needed."""
    return np.sqrt(_range(levels, observed, 0.25).slope * _range(levels, observed, 0.05).slope)


def name_shape(levels: Array, observed: Array, errors: Array, significant: Array, tolerance: float) -> Shape:
    """From the share `observed` below each level, its `errors`, and which PIT moments are `significant`."""
    centre, outer, extreme = (_range(levels, observed, tail) for tail in (0.25, 0.05, 0.01))
    middle, distance = int(np.abs(levels - 0.5).argmin()), float(np.abs(observed - levels).max())
    bias = observed[middle] - levels[middle]
    odd, even = significant[0] or significant[2], significant[1] or significant[3]
    if odd and not even and abs(bias) < distance / 2:
        sides = f"{outer.below:.1%} of outcomes fell below {outer.words} and {outer.above:.1%} above"
        return Shape(verdict.LOPSIDED, sides, distance)
    if abs(bias) > np.maximum(centre.effect, outer.effect) if odd == even else odd:
        point = "median" if levels[middle] == 0.5 else f"{level_name(levels[middle])} quantile"
        share = f"{percent(observed[middle])} of outcomes fell below its {point}"
        return Shape(verdict.TOO_HIGH if bias > 0 else verdict.TOO_LOW, share, distance)

    def excess(tails: _Range) -> float:
        """Of misses, if beyond chance. As in coverage, rare ones have a tolerance of half their own rate."""
        noise = np.nan_to_num(np.hypot(*errors[tails.ends]))
        shown = tails.slope < 1 and tails.gap > 2 * noise
        return float(tails.gap) * max(tolerance / levels[tails.ends[0]], 1) if shown else 0

    # The tails are at fault where the centre shows under half of their error, or errs the other way.
    for tails, explained in ((outer, 0.5), (extreme, 0)):
        if abs(np.log(tails.slope)) > 0.04 and np.log(centre.slope) / np.log(tails.slope) < explained:
            detail = (
                f"{tails.below + tails.above:.1%} of outcomes fell outside {tails.words}, "
                f"while {1 - centre.below - centre.above:.1%} fell inside {centre.words}"
            )
            if tails.slope > 1:
                return Shape(verdict.HEAVY_TAILS, detail, float(outer.gap))
            if excess(tails):
                return Shape(verdict.THIN_TAILS, detail, max(excess(outer), excess(extreme), distance / 2))
    ratio = np.sqrt(centre.slope * outer.slope)
    detail = f"its spread is about {ratio:.2f} times what the outcomes needed"
    if ratio < 1:
        return Shape(verdict.TOO_NARROW, detail, max(distance, excess(outer)))
    # Caution matters only where it shows in the interval that people use.
    if outer.slope > 1 and outer.gap > tolerance:
        return Shape(verdict.TOO_WIDE, detail, float(outer.gap))
    held = [f"{1 - each.below - each.above:.1%}" for each in (centre, outer)]
    return Shape(WIDE_CENTRE, f"{centre.words} held {held[0]} of outcomes, and {outer.words} {held[1]}", 0)
