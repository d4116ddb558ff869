"""The `pit` verb: where outcomes fell within their forecasts (the probability integral transform)."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gluonts_eval.checks.base import Check, measure_checks
from gluonts_eval.checks.findings import deciding_rows, estimate_cells, headline_of, range_cells, rows_of
from gluonts_eval.checks.intervals import likeliest_faults, main_coverage, shape_checks
from gluonts_eval.checks.status import HEAVY_TAILS, NOT_JUDGED, THIN_TAILS, TOO_WIDE
from gluonts_eval.constants import TOLERANCE
from gluonts_eval.engine.grouping import Across, Arrays, By
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.streaming import Cells, PerCase, Plan, Sums, run
from gluonts_eval.engine.tally import Tally, require_own_names
from gluonts_eval.errors import InputError, require_count
from gluonts_eval.panel import Panel
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.present.chart import Chart, figure_from
from gluonts_eval.present.charts import calibration
from gluonts_eval.present.charts.rows import not_judged, row_names, selection, worst_rows
from gluonts_eval.present.formats import Style, level_name, percent
from gluonts_eval.present.result import Figure, MaybeAxes, Result, rows_with, stacked
from gluonts_eval.present.table import Table, keys_of, numbers
from gluonts_eval.stats.arrays import Array, as_levels
from gluonts_eval.stats.hac import autocorrelation
from gluonts_eval.stats.inference import ALPHA, Mean
from gluonts_eval.stats.uniformity import WAVES, cosine_moments, moment_p_values, share_below

BINS, MOST_BINS, MOST_LAGS, WORST_HISTOGRAMS = 20, 200, 20, 12
# The distance is read at these levels, so that it does not depend on `bins`.
READING_LEVELS = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99]
NO_FAULT = "no fault found"
WIDE_CENTRE = "wide in the centre"


@dataclass(frozen=True, repr=False, eq=False)
class Pit(Result):
    """The result of `pit`. docs/calibration.md describes the columns of its `table`."""

    histogram: pd.DataFrame
    """Each bin's share and density, and the band in which a calibrated density would lie."""
    reliability: pd.DataFrame
    """The share of outcomes below the quantile at each level."""
    autocorrelation: pd.DataFrame
    """Of the first step's PIT, and of its distance from one half, from one origin to later ones."""

    def plot(self, ax: MaybeAxes = None) -> Figure:
        """A histogram for each row of the table, or one on `ax`; for more than six steps, a map for each model."""
        if self.style.groups == ("horizon",) and self.table["horizon"].nunique() > 6:
            return calibration.pit_maps(self.histogram, ax)
        is_many = self.style.groups and len(self.table) > 3 * WORST_HISTOGRAMS
        rows = worst_rows(self.table, self.table["distance"], WORST_HISTOGRAMS if is_many else len(self.table))
        note = selection(len(rows), not_judged(self.table)) if is_many else ""
        return figure_from([self.chart(row) for row in rows], ax, note=note)

    def chart(self, row: int) -> Chart:
        """The histogram of one `row` of the table, as `plot` and the report draw it."""
        own, keys = self.table.iloc[[row]], ["model", *self.style.groups]
        [name] = row_names(own, own["model"], self.style)
        bins = self.histogram.merge(own[keys], on=keys)
        return calibration.pit_histogram(bins, f"{name}\n{own['diagnosis'].item()}", self.style)

    def plot_reliability(self, ax: MaybeAxes = None) -> Figure:
        """How far the share below each quantile is from its level, on `ax` if given."""
        return figure_from([calibration.reliability(self.reliability, self.style)], ax)

    def plot_autocorrelation(self) -> Figure:
        """Whether a bias persists, and whether surprises cluster."""
        titles = {"pit": "PIT: does a bias persist?", "size": "|PIT - 0.5|: do surprises cluster?"}
        charts = [calibration.autocorrelation(self.autocorrelation, *each, self.style) for each in titles.items()]
        return figure_from(charts, height=2.8)

    def brief(self) -> Table:
        """The few columns that are shown when it is printed."""
        rows = self.table
        columns = keys_of(rows, self.style) | {"diagnosis": rows["diagnosis"], "decided by": rows["check"]}
        columns |= {
            "estimate": estimate_cells(rows),
            "range": range_cells(rows),
            "promised": numbers(rows["promised"], level_name),
        }
        return Table.of("PIT: where outcomes fell within the forecasts", columns)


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
        tolerance: The gap in coverage, or in the share of outcomes below a quantile, that does no harm.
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
    scope: Scope, bins: int = BINS, by: By = None, tolerance: float = TOLERANCE, alpha: float = ALPHA
) -> Plan[Pit]:
    require_count("bins", bins, 2)
    as_levels(tolerance, "tolerance")
    if bins > MOST_BINS:
        raise InputError(f"bins={bins} is over the limit of {MOST_BINS}. Use fewer.")
    panel, inner_edges = scope.panel, np.arange(1, bins) / bins
    edges = np.union1d(inner_edges, READING_LEVELS)
    groupings, shape = [scope.grouping(by), scope.grouping()], shape_checks(tolerance)
    main = partial(main_coverage, slack=tolerance)
    checks = [*dict.fromkeys(check for form in panel.forms.values() for check in main(form)), *shape]

    def tabulate(tally: Tally) -> pd.DataFrame:
        figures = stacked(_figures(tally, models, form, edges) for form, models in _alike(panel))
        return _diagnosed(rows_of(tally, panel.forms, main, shape, alpha), figures, list(tally.groups))

    def finish(tallies: list[Tally], first_steps: Arrays) -> Pit:
        table = tabulate(tallies[0])
        overall = tabulate(tallies[1]) if by else table
        shapes = [_shapes(tallies[0], models, form, edges, inner_edges) for form, models in _alike(panel)]
        histogram, reliability = map(stacked, zip(*shapes, strict=True))
        notes, style = scope.notes(tallies[1], overall["across"]), Style.of(panel, groupings[0].by)
        headline, memory = (headline_of(overall, "PIT", bool(by)), *notes.headline), _memory(panel, first_steps)
        return Pit(table, headline, style, notes.every, histogram, reliability, memory, left_out=notes.left_out)

    return Plan([Sums(partial(_measure, edges=edges, checks=checks), groupings), PerCase(_first_step)], finish)


def _measure(cells: Cells, edges: Array, checks: Sequence[Check]) -> Arrays:
    def of_ranges(low: Array, high: Array) -> Array:
        return np.concatenate([share_below(low, high, edges), cosine_moments(low, high)], axis=-1)

    arrays = measure_checks(cells, checks)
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


def _figures(tally: Tally, models: list[str], form: Form, edges: Array) -> pd.DataFrame:
    """How far the whole PIT is from uniform, and the test of that."""
    tests = tally.infer_over_seeds(lambda own: _below(own, models, form, edges)[2], models)
    own_edges, below, _ = _below(tally, models, form, edges)
    levels = np.array([level for level in (form.levels or READING_LEVELS) if not form.lacks(level)])
    if len(levels) < 2:
        return tally.frame({"model": models}, distance=np.nan, p_value=np.nan, spread_ratio=np.nan)
    shares = tally.mean(below[..., np.isin(own_edges, levels)])
    distance, p_value = np.abs(shares - levels).max(axis=-1), moment_p_values(tests).min(axis=-1)
    return tally.frame(
        {"model": models}, distance=distance, p_value=p_value, spread_ratio=_spread_ratio(levels, shares)
    )


def _diagnosed(rows: pd.DataFrame, figures: pd.DataFrame, groups: list[str]) -> pd.DataFrame:
    """The `figures`, with the status of the check that decides among the `rows`."""
    require_own_names(groups, ["diagnosis", "detail", "confidence", "likeliest", "is_main"])
    keys = ["model", *groups]
    rows = rows.assign(likeliest=likeliest_faults(rows, keys))
    table = figures.merge(deciding_rows(rows, keys).drop(columns="p_value"), on=keys)
    centre, tails = (
        table[keys].merge(rows_with(rows, check=check.name), "left", keys) for check in shape_checks()[1:3]
    )
    has_fault, is_wide = table["fault"] != "", centre["ci_low"] > 1 - centre["tolerance_low"]
    # The cause can be more exact than the check that shows it.
    is_exact = has_fault & table["is_main"] & table["likeliest"].isin([THIN_TAILS, HEAVY_TAILS])
    # Narrowing a forecast whose tails are already thin would be the wrong cure.
    is_thin = (table["fault"] == TOO_WIDE) & (tails["ci_high"] < tails["promised"])
    conditions = [is_thin, is_exact, has_fault, table["status"] == NOT_JUDGED, is_wide]
    names = [THIN_TAILS, table["likeliest"], table["fault"], NOT_JUDGED, WIDE_CENTRE]
    table["diagnosis"] = np.select(conditions, names, NO_FAULT)
    table["detail"] = ("its " + table["check"] + " was " + table["estimate"].map(percent)).where(has_fault, "")
    return table.drop(columns=["likeliest", "is_main", "coverage", "width", "n_unbounded"])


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


def _spread_ratio(levels: Array, shares: Array) -> Array:
    """The forecast's spread over that which the outcomes needed: the slope of their `shares` on a normal scale."""
    slopes = []
    for tail in (0.25, 0.05):
        low, high = (int(np.abs(levels - end).argmin()) for end in (tail, 1 - tail))
        low, high = (low, high) if low < high else (0, -1)
        rise = np.diff(ndtri(np.clip(shares[..., [low, high]], 1e-4, 1 - 1e-4)))[..., 0]
        slopes.append(np.maximum(rise / (ndtri(levels[high]) - ndtri(levels[low])), 1e-3))
    return np.sqrt(slopes[0] * slopes[1])
