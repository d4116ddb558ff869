"""Finding a forecast's window in its series, and refusing pairs that do not belong together."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.periods import grid_positions, label, without_zone
from gluonts_eval.stats.arrays import Array, as_floats


def series_of(actuals: Iterable[Any]) -> Iterator[Any]:
    """The series as given or, for a TestData, one frame of history and outcomes a window."""
    if not hasattr(actuals, "label") or not hasattr(actuals, "input"):
        if isinstance(actuals, pd.DataFrame | pd.Series):
            raise InputError("Expected one series for each forecast, got a single table. Wrap it in a list.")
        return iter(actuals)
    return (_joined(*pair) for pair in actuals)


def _joined(past: dict[str, Any], future: dict[str, Any]) -> pd.DataFrame:
    target = np.concatenate([past["target"], future["target"]], axis=-1)
    frame = pd.DataFrame(target.T, index=pd.period_range(past["start"], periods=target.shape[-1]))
    if past.get("item_id") is not None:
        frame.attrs["item_id"] = past["item_id"]
    return frame


def count_mismatch(series: int, forecasts: int, whose: str = "There are") -> InputError:
    return InputError(
        f"{whose} {forecasts} forecasts for {series} series. They pair by position, so give one forecast for "
        "each series. Iterators are used up once read, even by next(): keep them with list() to use them again."
    )


def locate(series: Any, forecast: Any, shape: tuple[int, ...], number: int) -> tuple[Array, int]:
    """The series as (time, dimension) on an unbroken grid, and the row at which the forecast starts.

    `shape` is that of the forecast's values; `number` names a series that has no id.
    """
    if not isinstance(series, pd.DataFrame | pd.Series):
        raise InputError(f"Expected a pandas Series or DataFrame of history and outcomes, got {type(series).__name__}.")
    start, index, values = forecast.start_date, series.index, series.values
    if type(values) is not np.ndarray or values.dtype.char not in "fd":
        values = as_floats(series.to_numpy(np.float64, na_value=np.nan), "A series")
    if values.ndim == 1:
        values = values[:, None]
    item, expected = forecast.item_id, series.attrs.get("item_id")
    name = number if item is None else item
    if item is not None and expected is not None and str(item) != str(expected):
        raise InputError(
            f'Forecast {number} is for "{item}", but series {number} is "{expected}". They pair by position: '
            "give both in the same order, with none skipped."
        )
    if values.shape[1] != shape[0] or not len(values):
        raise InputError(
            f"Series {name} has shape {values.shape}, but its forecast has {shape[0]} dimension(s). "
            "Give a row for each period and a column for each dimension."
        )
    freq = start.freq
    if type(index) is not pd.PeriodIndex or index.dtype._dtype_code != freq._period_dtype_code:
        index = _as_periods(index, start, shape[1], name)
    ordinals, step = index.asi8, freq.n
    first = int(ordinals[0])
    if ordinals.tobytes() != _unbroken(first, len(ordinals), step):
        positions, first = grid_positions(index, step, f"Series {name}"), int(ordinals.min())
        values, given = np.full((positions.max() + 1, values.shape[1]), np.nan), values
        values[positions] = given
    position, off_grid = divmod(start.ordinal - first, step)
    if off_grid or position < 0 or position + shape[1] > len(values):
        raise InputError(
            f"The forecast for series {name} covers {label(start)} to {label(start + (shape[1] - 1))}, but the "
            f"series runs from {label(index.min())} to {label(index.max())}. Give series that hold the "
            "forecast's periods, in the same order as the forecasts."
        )
    return values, position


@lru_cache(maxsize=4)
def _unbroken(first: int, length: int, step: int) -> bytes:
    """Comparing bytes is the quickest check of an index, and series often share their dates."""
    return np.arange(first, first + length * step, step, dtype=np.int64).tobytes()


def _as_periods(index: pd.Index, start: pd.Period, steps: int, name: object) -> pd.PeriodIndex:
    if not isinstance(index, pd.DatetimeIndex):
        raise InputError(
            f"Series {name} has an index of {index.dtype}, but its forecast is in steps of {start.freqstr}. "
            "Give it a DatetimeIndex, or a PeriodIndex of that frequency."
        )
    periods = without_zone(index).to_period(start.freq)
    last = start + (steps - 1)
    if index.tz is not None and periods.max() != last == index.max().tz_localize(None).to_period(start.freq):
        raise InputError(
            f"Series {name} is in {index.tz} and is read as UTC, but its forecast ends at {label(last)}, the "
            'local time of its last row. Convert the data with tz_convert("UTC") before forecasting.'
        )
    return periods
