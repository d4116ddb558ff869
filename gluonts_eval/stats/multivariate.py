"""Scores of joint forecasts: `observed` (..., D) and `samples` (..., S, D)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from gluonts_eval.errors import InputError
from gluonts_eval.stats.arrays import Array, cells_and_members

BLOCK_VALUES = 2**16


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

    Example:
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

    Example:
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
