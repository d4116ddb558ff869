"""What every kind of forecast can say about its cells."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from gluonts_eval.errors import InputError
from gluonts_eval.stats.arrays import Array, side_by_side
from gluonts_eval.stats.kernel import scan

GRID_SIZE = 500


def pinball(observed: Array, quantiles: Array, levels: Array | float) -> Array:
    error = observed - quantiles
    return np.maximum(levels * error, (levels - 1) * error)


def in_single_precision(observed: Array) -> Array:
    """Outcomes as a model that saw them in float32 would repeat them: 0.1 comes back as 0.10000000149."""
    with np.errstate(over="ignore"):
        return observed.astype(np.float32).astype(np.float64)


class Marginals(ABC):
    """Forecasts of an array of cells, beside the outcomes. Levels add a last axis.

    An outcome that the forecast repeats up to float32 rounding is stored as rounded, so that the two tie.
    """

    draws: float = np.inf
    """How many random draws the forecast rests on: infinite when it is exact."""

    def __init__(self, observed: Array) -> None:
        self.observed = observed

    @abstractmethod
    def quantile(self, levels: Array) -> Array: ...

    @abstractmethod
    def probability_above(self, threshold: Array) -> Array: ...

    @property
    @abstractmethod
    def mean(self) -> Array: ...

    @property
    @abstractmethod
    def pit_range(self) -> tuple[Array, Array]:
        """The ends of the range over which each outcome's PIT is spread evenly."""

    def crps_at(self, outcomes: Array) -> Array:
        """The CRPS that other outcomes would have given."""
        return scan(outcomes, self.ensemble, presorted=True).crps

    @cached_property
    def crps(self) -> Array:
        return self.crps_at(self.observed)

    @cached_property
    def crps_at_median(self) -> Array:
        return self.crps_at(self.median)

    @property
    def crps_fair(self) -> Array:
        return self.crps

    @cached_property
    def median(self) -> Array:
        return self.quantile(np.array([0.5]))[..., 0]

    @cached_property
    def ensemble(self) -> Array:
        """Sorted values of equal weight that stand for the forecast where no closed form does."""
        return self.quantile((np.arange(GRID_SIZE) + 0.5) / GRID_SIZE)

    @property
    def variance(self) -> Array:
        return self.ensemble.var(axis=-1, dtype=np.float64)

    @property
    def log_density(self) -> Array:
        """At the outcome."""
        raise InputError('Only a distribution forecast has a density. Give the metric needs="density".')

    @property
    def variance_of_mean(self) -> Array | float:
        """The sampling noise in `mean`."""
        return self.variance / self.draws if np.isfinite(self.draws) else 0.0

    def pinball(self, levels: Array, *, fair: bool = False) -> Array:
        """Pinball loss. `fair` removes the penalty for estimating a quantile from few samples."""
        return pinball(self.observed[..., None], self.quantile(levels), levels)

    @property
    def pinball_noise(self) -> Array | float:
        """The share of a fair pinball loss that may still be sampling noise."""
        return 0.0

    def inside(self, lower: Array, upper: Array) -> Array:
        """Whether each outcome lies in the closed interval."""
        rounded = in_single_precision(self.observed)
        return (lower <= self.observed) & (self.observed <= upper) | (lower == rounded) | (upper == rounded)

    def misses(self, lower: Array, upper: Array, level: float) -> tuple[Array, Array]:
        """The least and the most that each tail (last axis) can have been missed, given ties with its end."""
        beyond = side_by_side(lower - self.observed, self.observed - upper)
        return beyond > 0, beyond >= 0

    def crps_weighted(self, lower: float, upper: float, *, fair: bool) -> Array:
        """CRPS with weight only on thresholds between `lower` and `upper`."""
        clipped = np.clip(self.ensemble, np.float64(lower), np.float64(upper))
        result = scan(np.clip(self.observed, lower, upper), clipped, presorted=True)
        return result.crps_fair if fair and np.isfinite(self.draws) else result.crps

    def crps_parts(self) -> tuple[Array, Array, Array]:
        """CRPS as (too high, too low, spread). The spread is what an outcome at the median would cost."""
        spread = self.crps_at_median
        with np.errstate(invalid="ignore"):
            miss = np.where(np.isinf(spread), 0, np.maximum(self.crps - spread, 0))
        return miss * (self.observed < self.median), miss * (self.observed > self.median), spread

    def shortfall(self, tail: float, *, upper: bool) -> Array:
        """The mean of the outermost share `tail` of the forecast."""
        # Squared nodes crowd towards the end, where the quantile function is steep.
        nodes, weights = np.polynomial.legendre.leggauss(24)
        root = (nodes + 1) / 2
        levels = tail * root**2
        with np.errstate(invalid="ignore"):
            return self.quantile(1 - levels if upper else levels) @ (weights * root)

    def depth_of_breach(self, var: Array, shortfall: Array, *, upper: bool) -> Array:
        """The mean outcome strictly beyond `var`. It is the `shortfall`, unless mass sits on `var` itself."""
        return shortfall

    def _mean_beyond(self, var: Array, shortfall: Array, upper: bool) -> Array:
        breached = self.observed > var if upper else self.observed < var
        values, limit, result = self.ensemble[breached], var[breached, None], shortfall.copy()
        beyond = values > limit if upper else values < limit
        strict = np.where(beyond, values, 0).sum(axis=-1, dtype=float) / beyond.sum(axis=-1)
        result[breached] = np.where((values == limit).sum(axis=-1) > 1, strict, shortfall[breached])
        return result

    def _misses_by_pit(self, tied: Array, lower: Array, upper: Array, level: float) -> tuple[Array, Array]:
        """Where the PIT range of a tie is known, its share in each tail is exact."""
        low, high = self.pit_range
        outside = side_by_side((1 - level) / 2 - low, high - (1 + level) / 2)
        shares = np.clip(outside / np.maximum(high - low, 1e-300)[..., None], 0, 1)
        exact = np.where(tied[..., None], shares, Marginals.misses(self, lower, upper, level)[0])
        return exact, exact
