"""Turning what users pass into checked arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gluonts_eval.errors import InputError

Array = NDArray[Any]
INTERVAL_LEVELS = (0.5, 0.8, 0.9, 0.95)


def as_floats(values: ArrayLike, name: str) -> Array:
    """float32 stays as it is, all else becomes float64, and masked values become NaN."""
    try:
        array = np.asanyarray(values)
        if array.dtype != np.float32:
            array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers ({error}).") from error
    return np.asarray(np.ma.filled(array, np.nan))


def as_levels(levels: ArrayLike, name: str = "levels") -> Array:
    array = np.atleast_1d(as_floats(levels, name)).astype(np.float64)
    if array.ndim != 1 or not array.size or not np.all((array > 0) & (array < 1)):
        raise InputError(f"{name} must lie strictly between 0 and 1, such as 0.9 for 90%; got {levels!r}.")
    if len(np.unique(array)) < len(array):
        raise InputError(f"{name} holds a value twice: {levels!r}. Give each once.")
    return array


def central(level: float) -> Array:
    """The quantile levels that bound a central interval."""
    return np.array([(1 - level) / 2, (1 + level) / 2]).round(12)


def side_by_side(*arrays: Array) -> Array:
    """As `np.stack` on a last axis, but with each array in one piece. NumPy is slow along a short last axis."""
    return np.moveaxis(np.array(arrays), 0, -1)


def cells_and_members(observed: ArrayLike, members: ArrayLike, axis: int, name: str) -> tuple[Array, Array]:
    """Outcomes, and their samples or quantiles moved to the last axis. Shapes never broadcast."""
    outcomes, values = as_floats(observed, "observed"), as_floats(members, name)
    if not -values.ndim <= axis < values.ndim:
        raise InputError(f"{name} has shape {values.shape}, which has no axis {axis}.")
    moved = np.moveaxis(values, axis, -1)
    if moved.shape[:-1] != outcomes.shape or not moved.shape[-1]:
        raise InputError(
            f"observed has shape {outcomes.shape} and {name} has shape {values.shape}. {name} needs the "
            f"shape of observed plus one axis that is not empty; name it with axis= (now {axis})."
        )
    return outcomes.astype(np.float64), moved


def complete_rows(**series: ArrayLike) -> tuple[list[Array], int]:
    """Equally long series without the rows where any is NaN, and the count of those rows."""
    arrays = {name: as_floats(values, name).astype(np.float64) for name, values in series.items()}
    if len({array.shape for array in arrays.values()}) > 1 or any(a.ndim != 1 for a in arrays.values()):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(
            f"Expected one-dimensional series of one length; got {shapes}. For several series or steps, "
            "build a Panel and use compare()."
        )
    for name, array in arrays.items():
        if np.isinf(array).any():
            position = int(np.isinf(array).argmax())
            raise InputError(f"{name} is infinite at position {position}. Correct it, or mark it as NaN.")
    keep = ~np.isnan(list(arrays.values())).any(axis=0)
    if keep.sum() < 2:
        raise InputError(f"A test needs at least 2 complete rows; got {keep.sum()} of {keep.size}.")
    return [array[keep] for array in arrays.values()], int((~keep).sum())
