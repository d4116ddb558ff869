"""Scores of joint forecasts: `observed` (..., D) and `samples` (..., S, D)."""

import numpy as np
from numpy.typing import ArrayLike

from gluonts_eval.stats.arrays import Array, cells_and_members


def energy_score(observed: ArrayLike, samples: ArrayLike, *, fair: bool = False) -> Array:
    """CRPS with Euclidean distances: mean||x - y|| - mean||x - x'|| / 2 (Gneiting and Raftery, 2007).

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

    >>> print(variogram_score([0, 1], [[0, 3]], order=1))
    8.0
    """
    import scoringrules

    outcomes, values = cells_and_members(observed, samples, -2, "samples")
    scores = np.empty(outcomes.shape[:-1])
    for cell in np.ndindex(scores.shape):
        draws = values[cell].T.astype(np.float64)
        scores[cell] = scoringrules.vs_ensemble(outcomes[cell], draws, p=order, backend="numpy")
    return scores
