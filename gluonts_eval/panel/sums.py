"""Sums along the steps (axis 1) of outcomes and paths."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gluonts_eval.errors import InputError
from gluonts_eval.panel.cases import Contents
from gluonts_eval.panel.closures import marked_cells
from gluonts_eval.panel.forecasts import Derived
from gluonts_eval.stats.arrays import Array

MOST_DECIMALS = 6
GLANCE = slice(4)


def summed(contents: Contents, add: Callable[[Array], Array], steps: tuple[int, ...]) -> Contents:
    cases, observed, forecasts, about = contents
    if about.cumulative or about.steps[-1] != len(about.steps):
        raise InputError("These steps are already sums, or some were left out. Sum the original panel.")
    for name, model in forecasts.items():
        if not model.form.paths:
            raise InputError(
                f'Model "{name}" gives {model.form}, not paths, and the quantiles of a sum are not '
                "the sums of quantiles. Leave it out with select(models=...)."
            )
    closed, over_open_steps = marked_cells(cases, "closed", len(about.steps)), partial(_add_open, add)
    sums = {
        name: replace(model, source=Derived(model.source, over_open_steps, (closed,)))
        for name, model in forecasts.items()
    }
    outcomes = over_open_steps(observed, closed)
    outcomes[np.logical_and.accumulate(closed, axis=1)[:, np.array(steps) - 1]] = np.nan
    return Contents(cases, outcomes, sums, replace(about, cumulative=True, steps=steps))


def _add_open(add: Callable[[Array], Array], values: Array, closed: Array) -> Array:
    """Nothing happens while a market is closed, whatever a model drew for those steps."""
    if closed.any():
        values = values.copy()
        values[closed] = 0
    return add(values)


def running_sums(values: Array) -> Array:
    return _kept_on_grid(values.cumsum(axis=1, dtype=np.float64), values)


def total(values: Array) -> Array:
    return _kept_on_grid(values.sum(axis=1, dtype=np.float64, keepdims=True), values)


def _kept_on_grid(sums: Array, values: Array) -> Array:
    """Round the sums of whole cents to whole cents, and so on, in each case.

    Otherwise rounding errors part a path from the outcome that it equals, and a perfect model is called too narrow.
    """
    glance = values[(slice(None), *[GLANCE] * (values.ndim - 1))]
    pending = _on_grid(glance, MOST_DECIMALS)
    for decimals in range(MOST_DECIMALS + 1):
        if not pending.any():
            break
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
