"""Forecasts given as samples."""

import math
from functools import cache, cached_property, lru_cache

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.kernel import scan
from gluonts_eval.stats.marginals.base import Marginals, in_single_precision, pinball

# On counts the penalty for S samples depends on where the levels fall. This over S is about its largest share.
PENALTY_ON_COUNTS = 1.5


def samples_needed(level: float) -> int:
    """The fewest samples whose range reaches the quantile at `level`."""
    return math.ceil(1 / min(level, 1 - level) - 1 - 1e-9)


class SortedSamples(Marginals):
    """Of `presorted` samples it keeps no copy, and gives only CRPS, the mean and quantiles."""

    def __init__(self, observed: Array, samples: Array, threads: int | None = None, *, presorted: bool = False) -> None:
        super().__init__(observed)
        result = scan(observed, samples, keep=True, ranks=not presorted, presorted=presorted, threads=threads)
        self.size = self.draws = samples.shape[-1]
        self.crps, self._fair, self._mean, self.ensemble = result.crps, result.crps_fair, result.mean, result.ordered
        if not presorted:
            self.below, self.crps_at_median = result.below, result.crps_at_median
            self._tie_rounded_outcomes(observed)

    def _tie_rounded_outcomes(self, observed: Array) -> None:
        rounded = in_single_precision(observed)
        nearest = np.clip(self.below - (rounded < observed), 0, self.size - 1)
        repeated = (np.take_along_axis(self.ensemble, nearest[..., None], -1)[..., 0] == rounded) & (
            rounded != observed
        )
        if repeated.any():
            self.observed = np.where(repeated, rounded, observed)
            self.below[repeated] = (self.ensemble[repeated] < rounded[repeated][:, None]).sum(axis=-1)

    @property
    def crps_fair(self) -> Array:
        return self._fair

    @property
    def mean(self) -> Array:
        return self._mean

    @property
    def variance(self) -> Array:
        return super().variance * self.size / max(self.size - 1, 1)

    @cached_property
    def ties(self) -> Array:
        """How many samples equal the outcome. Only cells that have one are searched."""
        following = np.take_along_axis(self.ensemble, np.minimum(self.below, self.size - 1)[..., None], -1)
        tied = following[..., 0] == self.observed
        counts = np.zeros_like(self.below)
        counts[tied] = (self.ensemble[tied] == self.observed[tied][:, None]).sum(axis=-1)
        return counts

    @cached_property
    def pit_range(self) -> tuple[Array, Array]:
        return self.below / (self.size + 1), (self.below + self.ties + 1) / (self.size + 1)

    def order_statistics(self, positions: Array) -> Array:
        # Unlike `take`, this lays them out position by position. NumPy is slow along a short last axis.
        return self.ensemble[..., positions].astype(np.float64)

    def quantile(self, levels: Array) -> Array:
        """At position level * (S + 1), where a calibrated forecast covers exactly its level."""
        positions, shares = _neighbours(self.size, tuple(levels.tolist()))
        ends = self.order_statistics(positions)
        low, high = ends[..., : len(levels)], ends[..., len(levels) :]
        with np.errstate(invalid="ignore"):
            found = high - low
            found *= shares
            found += low
        return found

    def probability_above(self, threshold: Array) -> Array:
        return (self.ensemble > threshold[..., None]).mean(axis=-1)

    def misses(self, lower: Array, upper: Array, level: float) -> tuple[Array, Array]:
        if self.ties.any():
            return self._misses_by_pit(self.ties > 0, lower, upper, level)
        return super().misses(lower, upper, level)

    def depth_of_breach(self, var: Array, shortfall: Array, *, upper: bool) -> Array:
        return self._mean_beyond(var, shortfall, upper)

    def pinball(self, levels: Array, *, fair: bool = False) -> Array:
        loss = super().pinball(levels)
        for column, level in enumerate(levels):
            if fair and self.size >= max(3, samples_needed(level)):
                positions, weights = _noise_free_weights(self.size, float(level))
                near = self.order_statistics(positions)
                # The weights assume a smooth distribution, and would overcorrect on counts.
                smooth = (np.diff(near, axis=-1) > 0).all(axis=-1)
                corrected = pinball(self.observed[..., None], near, level) @ weights
                loss[..., column] = np.where(smooth, corrected, loss[..., column])
        return loss

    @property
    def pinball_noise(self) -> Array:
        repeats = (self.ensemble[..., 1:] == self.ensemble[..., :-1]).sum(axis=-1)
        return (repeats > self.size / 20) * PENALTY_ON_COUNTS / self.size

    def shortfall(self, tail: float, *, upper: bool) -> Array:
        # Given the VaR, the samples beyond it and a breaching outcome are draws from the same tail.
        count = min(max(math.floor(tail * (self.size + 1)), 1), self.size)
        weights = np.clip(tail * (self.size + 1) - np.arange(1, count + 1), 1e-9, 1)
        outer = self.order_statistics(self.size - 1 - np.arange(count) if upper else np.arange(count))
        return outer @ weights / weights.sum()


@lru_cache(maxsize=256)
def _neighbours(size: int, levels: tuple[float, ...]) -> tuple[Array, Array]:
    """The order statistics below all levels and then those above, and how far each level is from one to the other."""
    position = np.clip(np.round(np.array(levels) * (size + 1), 9) - 1, 0, size - 1)
    return np.r_[np.floor(position), np.ceil(position)].astype(int), position % 1


@cache
def _noise_free_weights(size: int, level: float) -> tuple[Array, Array]:
    """Weights on neighbouring order statistics whose mixed pinball loss is that of the exact quantile.

    The i-th of S samples sits at a Beta(i, S + 1 - i) level, and that scatter adds about 1/S to the loss.
    The weights cancel it exactly for a Gaussian forecast, and to first order for any smooth one.
    """
    ranks = np.arange(1, size + 1)
    distance = (ranks / (size + 1) - level) / math.sqrt(level * (1 - level) / size)
    near = np.sort(np.argsort(np.abs(distance))[: max(4, int((np.abs(distance) < 2).sum()))])
    scattered = ndtri(betaincinv(ranks[near, None], size - near[:, None], (np.arange(400) + 0.5) / 400))

    def expected_loss(z: Array) -> Array:
        return z * (ndtr(z) - level) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)

    excess = expected_loss(scattered).mean(axis=1) - expected_loss(ndtri(level))
    conditions = np.stack([np.ones(len(near)), distance[near], excess])
    return near, np.linalg.lstsq(conditions, [1.0, 0.0, 0.0])[0]
