"""Each item's metrics for a whole block: GluonTS's own, then the added ones."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gluonts_eval.dropin.blocks import Block
from gluonts_eval.dropin.histories import Histories, masked
from gluonts_eval.errors import InputError
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.stats.arrays import INTERVAL_LEVELS, Array, central
from gluonts_eval.stats.marginals import Marginals

SCORED, UNFORECAST = "num_scored_values", "num_nan_forecast_values"
PER_CELL_KEYS = (
    "CRPS",
    "CRPS_fair",
    *(f"Interval{what}[{level}]" for level in INTERVAL_LEVELS for what in ("Coverage", "Width")),
)
ADDED_KEYS = (*PER_CELL_KEYS, SCORED, UNFORECAST)
logger = logging.getLogger(__name__)


class Points(NamedTuple):
    """A block's forecasts as GluonTS's metrics see them."""

    mean: Array
    has_mean: Array
    quantiles: Array
    """(level, item, step)"""


def levels_needed(options: Any) -> Array:
    """The median, the ends of the MSIS interval, then the requested levels."""
    return np.array([0.5, options.alpha / 2, 1.0 - options.alpha / 2, *(q.value for q in options.quantiles)])


def name_of(row: int, ids: Sequence[object]) -> object:
    return row if ids[row] is None else ids[row]


def item_metrics(block: Block, histories: Histories, ids: Sequence[object]) -> tuple[dict[str, Array], Points]:
    """One array a column, from a sorted block. `histories` and `ids` are those of all rows so far."""
    options = histories.options
    points = Points(*block.means(), block.quantiles(levels_needed(options)))
    absent = np.isnan(points.quantiles[3:]).any(axis=0) | (np.isnan(points.mean) & points.has_mean[:, None])
    if absent.any() and not options.allow_nan_forecast:
        place, step = np.argwhere(absent)[0]
        name = name_of(block.rows[place], ids)
        raise InputError(
            f"Forecast contains NaN values: series {name}, step {step + 1}. Repair the model, ask "
            "only for quantiles that it gives, or pass allow_nan_forecast=True to count such values as infinite errors."
        )
    columns = _stock(options, block, histories, points)
    for key, values in _added(block, histories).items():
        # A custom metric of the same name stands.
        columns.setdefault(key, values)
    columns[UNFORECAST] = (absent & np.isfinite(block.observed)).sum(axis=1)
    return columns, points


class _Steps:
    """Sums and means over each item's `valid` steps; NaN for an item that has none."""

    def __init__(self, valid: Array) -> None:
        self.valid, self.count, self._complete = valid, valid.sum(axis=1), valid.all()
        self._ones = np.ones(valid.shape[1])

    def total(self, cells: Array) -> Array:
        if self._complete:
            return cells @ self._ones
        return np.where(self.count > 0, np.where(self.valid, cells, 0) @ self._ones, np.nan)

    def mean(self, cells: Array) -> Array:
        return self.total(cells) / self.count


def _stock(options: Any, block: Block, histories: Histories, points: Points) -> dict[str, Array]:
    observed, masking = block.observed, options.ignore_invalid_values
    steps, size = _Steps(np.isfinite(observed) | (not masking)), np.abs(observed)
    seasonal = histories.seasonal_errors.of(block.rows)
    # A NaN forecast is infinitely wrong. Skipping it, as GluonTS does, would improve the score.
    mean, quantiles = np.fmax(points.mean, -np.inf), np.fmax(points.quantiles, -np.inf)
    median, lower, upper = quantiles[:3]

    def mean_ratio(top: Array, bottom: Array) -> Array:
        ratios = top / bottom
        ratios[np.isinf(top) & np.isfinite(observed)] = np.inf
        return (_Steps(steps.valid & (bottom != 0)) if masking else steps).mean(ratios)

    def symmetric(forecast: Array) -> Array:
        return 2 * mean_ratio(np.abs(observed - forecast), size + np.abs(forecast))

    error = np.abs(observed - median)
    total_error, total_size = steps.total(error), steps.total(size)
    columns = {
        "MSE": np.where(points.has_mean, steps.mean((observed - mean) ** 2), np.nan),
        "abs_error": total_error,
        "abs_target_sum": total_size,
        "abs_target_mean": total_size / steps.count,
        "seasonal_error": seasonal,
        "MASE": total_error / steps.count / seasonal,
        "MAPE": mean_ratio(error, size),
        "sMAPE": symmetric(median),
        "num_masked_target_values": observed.shape[1] - steps.count,
        "ND": total_error / total_size,
    }
    for name, (function, _, point) in (options.custom_eval_fn or {}).items():
        chosen = np.where(points.has_mean[:, None] & (point == "mean"), points.mean, points.quantiles[0])
        pairs = zip(observed, chosen, strict=True)
        columns[name] = np.array([_custom(name, function, masked(y, masking), f) for y, f in pairs])
    miss = (lower - observed) * (observed < lower) + (observed - upper) * (observed > upper)
    interval_score = upper - lower + 2.0 / options.alpha * miss
    interval_score[np.isinf(lower) & np.isinf(median)] = np.inf
    columns["MSIS"] = steps.mean(interval_score) / seasonal
    if options.calculate_owa:
        naive = np.array([histories.naive.pop(row) for row in block.rows])
        columns["sMAPE_naive2"] = symmetric(naive)
        columns["MASE_naive2"] = steps.mean(np.abs(observed - naive)) / seasonal
    for level, quantile in zip(options.quantiles, quantiles[3:], strict=True):
        covered = (observed <= quantile).astype(float)
        columns[f"QuantileLoss[{level}]"] = 2 * steps.total(np.abs((quantile - observed) * (covered - level.value)))
        columns[f"Coverage[{level}]"] = steps.mean(covered)
    return columns


def _added(block: Block, histories: Histories) -> dict[str, Array]:
    """As `score` and `coverage` give them: over observed outcomes of series that had a history."""
    blind = np.array([row in histories.blind for row in block.rows])
    scored = _Steps(np.isfinite(block.observed) & ~blind[:, None])
    cells = [
        crps_cells(block, False),
        crps_cells(block, True),
        *interval_cells(block.marginals, block.form, INTERVAL_LEVELS),
    ]
    means = {key: scored.mean(values) for key, values in zip(PER_CELL_KEYS, cells, strict=True)}
    return means | {SCORED: scored.count}


def crps_cells(block: Block, fair: bool) -> Array:
    """A NaN forecast is infinitely wrong."""
    if not block.form.reaches(0.5):
        return np.full(block.observed.shape, np.nan)
    return np.where(block.absent, np.inf, block.marginals.crps_fair if fair else block.marginals.crps)


def interval_cells(forecast: Marginals, form: Form, levels: Sequence[float]) -> list[Array]:
    """For each level, whether the central interval holds each outcome, then its width; NaN if unresolved."""
    bounds = [central(level) for level in levels]
    ends = np.ascontiguousarray(np.moveaxis(forecast.quantile(np.concatenate(bounds)), -1, 0))
    lower, upper = ends[::2], ends[1::2]
    cells: list[Array] = []
    for pair, inside, width in zip(bounds, forecast.inside(lower, upper), upper - lower, strict=True):
        if not form.reaches(*pair) or (form.kind == "samples" and form.lacks(*pair)):
            cells += [np.full(width.shape, np.nan)] * 2
        else:
            cells += [inside, width]
    return cells


def _custom(name: str, function: Any, observed: Array, forecast: Array) -> float:
    try:
        value = function(observed, forecast)
    except Exception as error:
        logger.warning("Error occurred when evaluating %s: %r", name, error)
        return np.nan
    return np.nan if value is None or value is np.ma.masked else float(value)
