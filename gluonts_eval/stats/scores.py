"""Proper scores of single cells. Lower is better, and each is in the units of the outcome."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gluonts_eval.errors import InputError
from gluonts_eval.stats.arrays import Array, as_floats, as_levels, cells_and_members
from gluonts_eval.stats.kernel import scan
from gluonts_eval.stats.marginals import QuantileCurve, SortedSamples
from gluonts_eval.stats.marginals.base import pinball


class CrpsParts(NamedTuple):
    too_high: Array
    too_low: Array
    spread: Array


def crps_samples(observed: ArrayLike, samples: ArrayLike, *, fair: bool = False, axis: int = -1) -> Array:
    """CRPS of samples: mean|x - y| - mean|x - x'| / 2.

    Args:
        observed: The outcomes, of any shape.
        samples: The shape of `observed`, plus one axis of samples.
        fair: Leave out the pairs of a sample with itself, which removes the penalty for having few samples (Ferro,
            2014).
        axis: The axis of the samples.

    Returns:
        One score an outcome, in its units. Lower is better. A NaN in a cell makes its score NaN.

    Raises:
        InputError: If the shapes do not match.

    Example:
        >>> print(crps_samples(3, [1, 2, 3, 4, 5]).round(6), crps_samples(3, [1, 2, 3, 4, 5], fair=True).round(6))
        0.4 0.2
    """
    result = scan(*cells_and_members(observed, samples, axis, "samples"))
    return result.crps_fair if fair else result.crps


def crps_quantiles(observed: ArrayLike, quantiles: ArrayLike, levels: ArrayLike, *, axis: int = -1) -> Array:
    """CRPS of the curve through some quantiles: linear inside, with exponential tails. Crossed ones are sorted.

    Args:
        observed: The outcomes, of any shape.
        quantiles: The shape of `observed`, plus one axis of quantiles.
        levels: The level of each quantile, between 0 and 1.
        axis: The axis of the quantiles.

    Returns:
        One score an outcome, in its units. Lower is better.

    Raises:
        InputError: If the shapes or levels do not match, or a lone quantile is not the median.

    Example:
        >>> print(crps_quantiles(0, [-1.28, 0, 1.28], [0.1, 0.5, 0.9]).round(3))
        0.272
    """
    outcomes, values, grid = _with_levels(observed, quantiles, levels, axis)
    if len(grid) == 1 and grid[0] != 0.5:
        raise InputError(f"One quantile at {grid[0]} defines no distribution. Use pinball_loss().")
    return QuantileCurve(outcomes, np.sort(values, axis=-1), np.sort(grid)).crps


def crps_weighted(
    observed: ArrayLike,
    samples: ArrayLike,
    *,
    lower: float = -np.inf,
    upper: float = np.inf,
    fair: bool = False,
    axis: int = -1,
) -> Array:
    """Threshold-weighted CRPS, which judges only one range of outcomes (Gneiting and Ranjan, 2011).

    Args:
        observed: The outcomes, of any shape.
        samples: The shape of `observed`, plus one axis of samples.
        lower: The lowest threshold that counts.
        upper: The highest. Set only this one to judge the lower tail.
        fair: Leave out the pairs of a sample with itself, which removes the penalty for having few samples (Ferro,
            2014).
        axis: The axis of the samples.

    Returns:
        One score an outcome, in its units. Lower is better.

    Raises:
        InputError: If the shapes do not match, or `lower` is not below `upper`.

    Example:
        >>> print(crps_weighted(3, [1, 2, 3, 4, 5], upper=3).round(6))
        0.2
    """
    if not lower < upper:
        raise InputError(f"lower ({lower}) must be below upper ({upper}).")
    marginals = SortedSamples(*cells_and_members(observed, samples, axis, "samples"))
    return marginals.crps_weighted(lower, upper, fair=fair)


def crps_parts(observed: ArrayLike, samples: ArrayLike, *, axis: int = -1) -> CrpsParts:
    """CRPS split into the cost of being too high, of being too low, and of the forecast's own spread.

    Args:
        observed: The outcomes, of any shape.
        samples: The shape of `observed`, plus one axis of samples.
        axis: The axis of the samples.

    Returns:
        The arrays `too_high`, `too_low` and `spread`, which add up to the CRPS. The spread is what an outcome at the
        median would cost.

    Raises:
        InputError: If the shapes do not match.

    Example:
        >>> [float(part.round(6)) for part in crps_parts(0, [1, 2, 3, 4, 5])]
        [1.8, 0.0, 0.4]
    """
    return CrpsParts(*SortedSamples(*cells_and_members(observed, samples, axis, "samples")).crps_parts())


def pinball_loss(observed: ArrayLike, quantiles: ArrayLike, levels: ArrayLike, *, axis: int = -1) -> Array:
    """The loss of a quantile q: max(level * (y - q), (level - 1) * (y - q)), with no factor 2.

    Args:
        observed: The outcomes, of any shape.
        quantiles: The shape of `observed`, plus one axis of quantiles.
        levels: The level of each quantile, between 0 and 1.
        axis: The axis of the quantiles.

    Returns:
        One loss a quantile, in the shape of `quantiles`. Lower is better.

    Raises:
        InputError: If the shapes or levels do not match.

    Example:
        >>> pinball_loss(3, [1, 7], [0.25, 0.75])
        array([0.5, 1. ])
    """
    outcomes, values, grid = _with_levels(observed, quantiles, levels, axis)
    return np.moveaxis(pinball(outcomes[..., None], values, grid), -1, axis)


def interval_score(observed: ArrayLike, lower: ArrayLike, upper: ArrayLike, *, level: float) -> Array:
    """The width of a central interval, plus 2 / (1 - level) times any miss (Gneiting and Raftery, 2007).

    Args:
        observed: The outcomes, of any shape.
        lower: The lower ends, in the same shape.
        upper: The upper ends.
        level: The share of outcomes that the interval should hold, such as 0.8.

    Returns:
        One score an outcome, in its units. Lower is better.

    Raises:
        InputError: If the shapes do not match, a lower end is above its upper one, or the level is not between 0 and 1.

    Example:
        >>> print(interval_score(12, 0, 10, level=0.8).round(6))
        30.0
    """
    low, high, tail = as_floats(lower, "lower"), as_floats(upper, "upper"), (1 - as_levels(level, "level")[0]) / 2
    if low.shape != high.shape or np.any(low > high):
        raise InputError("lower and upper need one shape, and lower may not exceed upper. Are they swapped?")
    return pinball_loss(observed, np.stack([low, high], axis=-1), [tail, 1 - tail]).sum(axis=-1) / tail


def _with_levels(observed: ArrayLike, quantiles: ArrayLike, levels: ArrayLike, axis: int) -> tuple[Array, Array, Array]:
    outcomes, values = cells_and_members(observed, quantiles, axis, "quantiles")
    grid = as_levels(levels)
    if len(grid) != values.shape[-1]:
        raise InputError(f"{values.shape[-1]} quantiles on axis {axis}, but {len(grid)} levels. Give one each.")
    return outcomes, values, grid
