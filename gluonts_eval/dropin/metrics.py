"""Each item's metrics for a whole block: GluonTS's own, then the added ones."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from gluonts_eval.dropin.blocks import Block, Points
from gluonts_eval.errors import InputError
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


def levels_needed(options: Any) -> Array:
    """The median, the ends of the MSIS interval, then the requested levels."""
    return np.array([0.5, options.alpha / 2, 1.0 - options.alpha / 2, *(q.value for q in options.quantiles)])


def seasonal_error(past: Array, season: int, masking: bool) -> float:
    if len(past) < 2:
        return np.nan
    lag = season if season < len(past) else 1
    changes = np.subtract(past[lag:], past[:-lag], dtype=np.float64)
    total = np.add.reduce(np.abs(changes, out=changes))
    if total < np.inf or not masking:
        return total / len(changes)
    seen = np.isfinite(changes)
    return changes[seen].sum() / seen.sum()


def item_metrics(options: Any, block: Block) -> tuple[dict[str, Array], Points]:
    """One array a column. `options` is the Evaluator."""
    forecast, points = block.read(options.num_workers or 1)
    absent = np.isnan(points.quantiles[..., 3:]).any(axis=-1) | (np.isnan(points.mean) & points.has_mean[:, None])
    if absent.any() and not options.allow_nan_forecast:
        row, step = np.argwhere(absent)[0]
        raise InputError(
            f"Forecast contains NaN values: series {block.items[row].name}, step {step + 1}. Repair the model, ask "
            "only for quantiles that it gives, or pass allow_nan_forecast=True to count such values as infinite errors."
        )
    columns = _stock(options, block, block.observed[: len(block.items)], points) | _added(
        block, forecast, columns_taken=options.custom_eval_fn or {}
    )
    columns[UNFORECAST] = (absent & np.isfinite(forecast.observed)).sum(axis=1)
    return columns, points


def _stock(options: Any, block: Block, observed: Array, points: Points) -> dict[str, Array]:
    masking = options.ignore_invalid_values
    valid = np.isfinite(observed) | (not masking)
    count, size = valid.sum(axis=1), np.abs(observed)
    seasonal = np.array([item.seasonal_error for item in block.items])
    # A NaN forecast is infinitely wrong. Skipping it, as GluonTS does, would improve the score.
    mean_forecast, quantiles = (np.fmax(array, -np.inf) for array in (points.mean, _levels_first(points.quantiles)))
    (median, lower, upper), ones, complete = quantiles[:3], np.ones(observed.shape[1]), valid.all()

    def total(cells: Array) -> Array:
        return cells @ ones if complete else np.where(count > 0, np.where(valid, cells, 0) @ ones, np.nan)

    def mean_ratio(top: Array, bottom: Array) -> Array:
        kept = valid & ((bottom != 0) | (not masking))
        return np.where(kept, np.where(np.isinf(top) & np.isfinite(observed), np.inf, top / bottom), 0).sum(
            axis=1
        ) / kept.sum(axis=1)

    def symmetric(forecast: Array) -> Array:
        return 2 * mean_ratio(np.abs(observed - forecast), size + np.abs(forecast))

    error = np.abs(observed - median)
    columns = {
        "MSE": np.where(points.has_mean, total((observed - mean_forecast) ** 2) / count, np.nan),
        "abs_error": total(error),
        "abs_target_sum": total(size),
        "abs_target_mean": total(size) / count,
        "seasonal_error": seasonal,
        "MASE": total(error) / count / seasonal,
        "MAPE": mean_ratio(error, size),
        "sMAPE": symmetric(median),
        "num_masked_target_values": observed.shape[1] - count,
        "ND": total(error) / total(size),
    }
    for name, (function, _, point) in (options.custom_eval_fn or {}).items():
        chosen = np.where(points.has_mean[:, None] & (point == "mean"), points.mean, points.quantiles[..., 0])
        columns[name] = np.array(
            [_custom(name, function, masked(y, masking), f) for y, f in zip(observed, chosen, strict=True)]
        )
    miss = (lower - observed) * (observed < lower) + (observed - upper) * (observed > upper)
    columns["MSIS"] = (
        total(np.where(np.isinf(lower) & np.isinf(median), np.inf, upper - lower + 2.0 / options.alpha * miss))
        / count
        / seasonal
    )
    if options.calculate_owa:
        naive = np.array([item.naive for item in block.items])
        columns |= {"sMAPE_naive2": symmetric(naive), "MASE_naive2": total(np.abs(observed - naive)) / count / seasonal}
    for place, level in enumerate(options.quantiles, 3):
        gap = quantiles[place] - observed
        covered = observed <= quantiles[place]
        columns[f"QuantileLoss[{level}]"] = 2 * total(np.abs(gap * (covered - level.value)))
        columns[f"Coverage[{level}]"] = total(covered) / count
    return columns


def _added(block: Block, forecast: Marginals, columns_taken: Any) -> dict[str, Array]:
    """As `score` and `coverage` give them: over observed outcomes of series that had a history."""
    observed, form = forecast.observed, block.form
    scored = np.isfinite(observed) & ~np.array([item.blind for item in block.items])[:, None]
    unforecast = np.isnan(forecast.ensemble[..., -1] if form.kind == "samples" else block.values[: len(observed), :, 0])
    cells = [np.where(unforecast, np.inf, crps) for crps in (forecast.crps, forecast.crps_fair)]
    cells += interval_cells(forecast, form, INTERVAL_LEVELS)
    count = scored.sum(axis=1)
    means = {
        key: np.where(scored, values, 0).sum(axis=1) / count for key, values in zip(PER_CELL_KEYS, cells, strict=True)
    }
    return {key: values for key, values in means.items() if key not in columns_taken} | {SCORED: count}


def interval_cells(forecast: Marginals, form: Any, levels: Sequence[float]) -> list[Array]:
    """For each level, whether the central interval holds each outcome, then its width; NaN if unresolved."""
    ends = _levels_first(forecast.quantile(np.concatenate([central(level) for level in levels])))
    cells: list[Array] = []
    for level, lower, upper in zip(levels, ends[::2], ends[1::2], strict=True):
        unresolved = form.lacks(*central(level)) and (form.kind == "samples" or len(form.levels) == 1)
        cells += [np.full(lower.shape, np.nan)] * 2 if unresolved else [forecast.inside(lower, upper), upper - lower]
    return cells


def _levels_first(quantiles: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(quantiles, -1, 0))


def masked(values: Array, masking: bool) -> Array:
    return np.ma.masked_invalid(values) if masking else values.copy()


def _custom(name: str, function: Any, observed: Array, forecast: Array) -> float:
    try:
        value = function(observed, forecast)
    except Exception as error:
        logger.warning("Error occurred when evaluating %s: %r", name, error)
        return np.nan
    return np.nan if value is None or value is np.ma.masked else float(value)
