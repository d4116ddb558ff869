"""Proper scores of single cells and of joint forecasts. Lower is better."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gluonts_eval.errors import InputError
from gluonts_eval.stats.arrays import Array, as_floats, as_levels, cells_and_members
from gluonts_eval.stats.kernel import scan
from gluonts_eval.stats.marginals import QuantileCurve, SortedSamples
from gluonts_eval.stats.marginals.base import pinball

BLOCK_VALUES = 2**16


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

    Examples:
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

    Examples:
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

    Examples:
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

    Examples:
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

    Examples:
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

    Examples:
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


def energy_score(observed: ArrayLike, samples: ArrayLike, *, fair: bool = False) -> Array:
    """CRPS with Euclidean distances: mean||x - y|| - mean||x - x'|| / 2 (Gneiting and Raftery, 2007).

    Args:
        observed: Vectors of outcomes, shaped (..., dimension).
        samples: Joint draws, shaped (..., sample, dimension).
        fair: Leave out the pairs of a sample with itself, which removes the penalty for having few samples (Ferro,
            2014).

    Returns:
        One score a vector. Lower is better.

    Raises:
        InputError: If the shapes do not match.

    Examples:
        >>> print(energy_score([0, 0], [[3, 4], [3, 4]]))
        5.0
    """
    from scipy.spatial.distance import pdist

    outcomes, values = cells_and_members(observed, samples, -2, "samples")
    size = values.shape[-1]
    scores = np.empty(outcomes.shape[:-1])
    # Exact, one vector at a time: memory stays at one vector's pairs, and sample order cannot matter.
    for cell in np.ndindex(scores.shape):
        errors = values[cell].T - outcomes[cell]
        pairs = size * (max(size - 1, 1) if fair else size)
        scores[cell] = np.linalg.norm(errors, axis=1).mean() - pdist(errors).sum() / pairs
    return scores


def variogram_score(observed: ArrayLike, samples: ArrayLike, *, order: float = 0.5) -> Array:
    """Squared error of E|x_i - x_j|^order, summed over ordered pairs (Scheuerer and Hamill, 2015).

    It sees wrong correlations better than the energy score does. Its time grows with the square of the dimensions.

    Args:
        observed: Vectors of outcomes, shaped (..., dimension).
        samples: Joint draws, shaped (..., sample, dimension).
        order: The power of the differences.

    Returns:
        One score a vector. Lower is better.

    Raises:
        InputError: If the shapes do not match, or `order` is not above 0.

    Examples:
        >>> print(variogram_score([0, 1], [[0, 3]], order=1))
        8.0
    """
    outcomes, values = cells_and_members(observed, samples, -2, "samples")
    if not order > 0:
        raise InputError(f"order must be above 0, such as 0.5; got {order}.")
    dimensions, size = values.shape[-2:]
    shape, cells = outcomes.shape[:-1], math.prod(outcomes.shape[:-1])
    outcomes, values = outcomes.reshape(cells, dimensions), values.reshape(cells, dimensions, size)
    scores, block = np.zeros(cells), max(BLOCK_VALUES // max(dimensions * size, 1), 1)
    for start in range(0, cells, block):
        rows = slice(start, start + block)
        draws = np.ascontiguousarray(values[rows], np.float64)
        # One dimension against all earlier ones: every pair at once would take the square of the input's memory.
        for last in range(1, dimensions):
            gaps = draws[:, :last] - draws[:, last, None]
            np.abs(gaps, out=gaps)
            gaps **= order
            actual = np.abs(outcomes[rows, :last] - outcomes[rows, last, None]) ** order
            scores[rows] += 2 * ((actual - gaps.mean(axis=-1)) ** 2).sum(axis=-1)
    return scores.reshape(shape)
