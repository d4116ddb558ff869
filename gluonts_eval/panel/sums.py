"""Sums along the steps (axis 1) of outcomes and paths."""

import numpy as np

from gluonts_eval.stats.arrays import Array

MOST_DECIMALS = 6
GLANCE = slice(4)


def running_sums(values: Array) -> Array:
    return _kept_on_grid(values.cumsum(axis=1, dtype=np.float64), values)


def total(values: Array) -> Array:
    return _kept_on_grid(values.sum(axis=1, dtype=np.float64, keepdims=True), values)


def _kept_on_grid(sums: Array, values: Array) -> Array:
    """Round the sums of whole cents to whole cents, and so on, in each case.

    Otherwise rounding errors part a path from the outcome that it equals, and a perfect model is called too narrow.
    """
    glance = values[(slice(None), *[GLANCE] * (values.ndim - 1))]
    pending = np.ones(len(values), bool)
    for decimals in range(MOST_DECIMALS + 1):
        rows = np.flatnonzero(pending & _on_grid(glance, decimals))
        rows = rows[_on_grid(values[rows], decimals)]
        sums[rows] = sums[rows].round(decimals)
        pending[rows] = False
    return sums.astype(values.dtype, copy=False)


def _on_grid(values: Array, decimals: int) -> Array:
    """By case. Missing values are passed over."""
    exact = values.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        off = np.abs(exact - exact.round(decimals)) > np.finfo(values.dtype).eps * np.abs(exact)
    return np.asarray(~off.any(axis=tuple(range(1, values.ndim))))
