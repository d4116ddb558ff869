"""How far PIT values are from uniform, when each is spread evenly over a range."""

import numpy as np

from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.inference import Mean

WAVES = np.arange(1, 5)


def share_below(low: Array, high: Array, edges: Array) -> Array:
    """How much of each range lies at or below each edge."""
    share = edges - low[..., None]
    share /= np.maximum(high - low, 1e-300)[..., None]
    return np.clip(share, 0, 1, out=share)


def cosine_moments(low: Array, high: Array) -> Array:
    """The mean of cos(j pi u) over each range, for j = 1 to 4: location, spread, asymmetry and tails.

    Each is zero on average for a calibrated forecast. Unlike Legendre's polynomials, each is also
    symmetric about zero, which keeps a t test accurate when few windows are independent.
    """
    middle, width = (low + high)[..., None] / 2, (high - low)[..., None]
    return np.cos(np.pi * WAVES * middle) * np.sinc(WAVES * width / 2)


def moment_p_values(moments: Mean) -> Array:
    """Bonferroni-adjusted, one a moment. A moment that the forecast's levels cannot move is no evidence."""
    p_values = np.where(np.abs(moments.estimate) < 1e-12, 1 + 0 * moments.df, moments.p_value())
    return np.minimum(len(WAVES) * p_values, 1)
