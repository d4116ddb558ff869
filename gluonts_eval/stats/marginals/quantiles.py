"""Forecasts given as quantiles, joined as GluonTS joins them: linear inside, exponential in the tails."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.marginals.base import Marginals, in_single_precision


class QuantileCurve(Marginals):
    """`values` (..., K) rise along the last axis, as `levels` do. One level is a point forecast."""

    def __init__(self, observed: Array, values: Array, levels: Array, mean: Array | None = None) -> None:
        rounded = in_single_precision(observed)
        super().__init__(np.where((values == rounded[..., None]).any(axis=-1), rounded, observed))
        self.values, self.levels, self._mean = values.astype(np.float64), levels, mean
        self.unbounded = np.isinf(self.values).any(axis=-1)

    @property
    def mean(self) -> Array:
        if self._mean is not None:
            return self._mean.astype(np.float64)
        return self.median if len(self.levels) == 1 else self.ensemble.mean(axis=-1)

    def quantile(self, levels: Array) -> Array:
        own = np.abs(levels[:, None] - self.levels) < 1e-9
        result = np.full((*self.observed.shape, len(levels)), np.nan)
        if len(self.levels) > 1 and not own.any(axis=1).all():
            result = self._between(levels)
        result[..., own.any(axis=1)] = self.values[..., own.argmax(axis=1)[own.any(axis=1)]]
        return result

    def crps_at(self, outcomes: Array) -> Array:
        if len(self.levels) == 1:
            return np.abs(outcomes - self.median)
        with np.errstate(all="ignore"):
            total = 2 * sum(loss for loss, _ in self._pieces(outcomes))
        return np.where(self.unbounded & ~np.isnan(outcomes), np.inf, total)

    def probability_above(self, threshold: Array) -> Array:
        if len(self.levels) == 1:
            return np.where(np.isnan(self.median), np.nan, self.median > threshold)
        just_above = threshold + 1e-12 * np.maximum(np.abs(threshold), 1e-100)
        with np.errstate(all="ignore"):
            return np.clip(1 - sum(share for _, share in self._pieces(just_above)), 0, 1)

    @cached_property
    def pit_range(self) -> tuple[Array, Array]:
        edges, outcomes = np.r_[0, self.levels, 1], self.observed[..., None]
        return edges[(self.values < outcomes).sum(axis=-1)], edges[(self.values <= outcomes).sum(axis=-1) + 1]

    @property
    def _tail_starts(self) -> tuple[float, float]:
        return float(np.clip(0.1, *self.levels[:2])), float(np.clip(0.9, *self.levels[-2:]))

    def _between(self, levels: Array) -> Array:
        left, right = self._tail_starts
        index = np.clip(np.searchsorted(self.levels, levels) - 1, 0, len(self.levels) - 2)
        a, b = self.levels[index], self.levels[index + 1]
        share = np.select(
            [levels <= left, levels >= right],
            [np.log(levels / a) / np.log(b / a), np.log((1 - levels) / (1 - a)) / np.log((1 - b) / (1 - a))],
            (levels - a) / (b - a),
        )
        low, high = self.values[..., index], self.values[..., index + 1]
        with np.errstate(invalid="ignore"):
            return np.where(np.isinf(low), low, np.where(np.isinf(high), high, low + share * (high - low)))

    def _pieces(self, outcomes: Array) -> Iterator[tuple[Array, Array]]:
        """For each piece of the curve: its integrated pinball loss, and its probability below the outcome."""
        left, right = self._tail_starts
        errors, levels = np.moveaxis(self.values, -1, 0) - outcomes, self.levels
        yield _tail(errors[0], errors[1], levels[0], levels[1], left)
        loss, above = _tail(-errors[-1], -errors[-2], 1 - levels[-1], 1 - levels[-2], 1 - right)
        yield loss, 1 - right - above
        for k in range(len(levels) - 1):
            start, stop = max(levels[k], left), min(levels[k + 1], right)
            if start < stop:
                slope = (errors[k + 1] - errors[k]) / (levels[k + 1] - levels[k])
                intercept = errors[k] - slope * levels[k]
                cross = np.clip(np.nan_to_num(levels[k] - errors[k] / slope), start, stop)
                loss = intercept * (stop - cross - (stop**2 - start**2) / 2)
                yield loss + slope * ((stop**2 - cross**2) / 2 - (stop**3 - start**3) / 3), cross - start


def _tail(outer: Array, inner: Array, outer_level: float, inner_level: float, stop: float) -> tuple[Array, Array]:
    """The same for a lower tail, on which the error is intercept + slope * log(level)."""
    slope = (inner - outer) / np.log(inner_level / outer_level)
    intercept = inner - slope * np.log(inner_level)
    cross = np.clip(np.nan_to_num(np.exp(-intercept / slope)), 0, stop)
    log_integral = xlogy(stop, stop) - stop - xlogy(cross, cross) + cross
    weighted_log_integral = stop**2 * (np.log(stop) / 2 - 1 / 4)
    return intercept * (stop - cross - stop**2 / 2) + slope * (log_integral - weighted_log_integral), cross
