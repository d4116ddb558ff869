"""The variance of a mean over time, when neighbouring values repeat the same news."""

import math

import numpy as np
from scipy.fft import dct

from gluonts_eval.constants import FEWEST_WINDOWS, LONG_RUN, SHORT_RUN_TERMS
from gluonts_eval.stats.arrays import Array


def origins_needed(overlap: int) -> int:
    """The fewest origins that allow a test, when each window overlaps `overlap` - 1 later ones."""
    return FEWEST_WINDOWS * overlap


def cosine_terms(origins: int, overlap: int) -> int:
    """How many cosines to average, which is also the degrees of freedom; 0 if the run is too short."""
    if origins < origins_needed(overlap):
        return 0
    terms: float = min(origins - 1, max(3, origins // 3))
    if origins >= LONG_RUN:
        # The published 0.4 T^(2/3) gives short runs so few degrees of freedom that they find almost nothing.
        terms = max(0.4 * origins ** (2 / 3), min(origins / 4, SHORT_RUN_TERMS))
    if overlap > 1:
        apart = origins / overlap
        terms = min(terms, max(apart / 3, min(apart / 2, 3)))
    return math.floor(terms + 1e-9)


def cosine_coefficients(series: Array, terms: int) -> Array:
    """The slowest orthonormal cosines along the last axis. Under the null they are independent draws."""
    return dct(series, type=2, norm="ortho", axis=-1)[..., 1 : terms + 1]


def cosine_variance(series: Array, terms: int) -> Array:
    """Equal-weighted cosine long-run variance (Lazarus, Lewis, Stock and Watson, 2018)."""
    return np.mean(cosine_coefficients(series, terms) ** 2, axis=-1)


def lagged_covariance(columns: Array, lags: int, *, bartlett: bool = True) -> Array:
    """Long-run covariance about zero of `columns` (time, variable), from autocovariances up to `lags`."""
    total = columns.T @ columns
    for lag in range(1, min(lags, len(columns) - 1) + 1):
        product = columns[lag:].T @ columns[:-lag]
        total = total + (1 - lag / (lags + 1) if bartlett else 1) * (product + product.T)
    return total / len(columns)


def lagged_variance(series: Array, lags: int, *, bartlett: bool = True) -> float:
    """Newey-West long-run variance; with `bartlett=False`, the rectangular one of Diebold and Mariano."""
    return float(lagged_covariance((series - series.mean())[:, None], lags, bartlett=bartlett)[0, 0])


def default_lags(length: int, horizon: int) -> int:
    """Newey and West's rule of thumb, and at least the overlap."""
    return max(horizon - 1, math.floor(4 * (length / 100) ** (2 / 9)))


def autocorrelation(rows: Array, lags: int) -> Array:
    """At lags 1 to `lags` along the last axis, pooled over rows. NaN is skipped."""
    present = np.isfinite(rows)
    centred = np.where(present, rows - rows[present].mean(), 0) if present.any() else np.zeros(rows.shape)
    products = np.array([(centred[..., lag:] * centred[..., :-lag]).sum() for lag in range(1, lags + 1)])
    return products / max((centred**2).sum(), 1e-300)
