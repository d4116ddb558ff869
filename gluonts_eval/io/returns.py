"""Log returns."""

from typing import TypeVar

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.periods import grid_positions, to_periods
from gluonts_eval.stats.arrays import Array

Prices = TypeVar("Prices", pd.DataFrame, pd.Series)


def log_returns(prices: Prices) -> Prices:
    """log(price / previous price), stamped with the later bar. No return spans a gap: it is NaN instead.

    The result is marked as returns, so that `backtest` reports it in basis points and with VaR.

    >>> times = pd.to_datetime(["2024-01-01 00:00", "2024-01-01 01:00", "2024-01-01 03:00"])
    >>> log_returns(pd.Series([100.0, 110.0, 121.0], times)).round(4).tolist()
    [0.0953, nan, nan]
    """
    if not isinstance(prices, pd.DataFrame | pd.Series) or len(prices) < 2:
        raise InputError("Returns need a pandas DataFrame or Series of at least two prices, indexed by time.")
    frame = pd.DataFrame(prices)
    values, periods = _numbers(frame), to_periods(frame.index)
    if (wrong := (values <= 0) | np.isinf(values)).any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"{frame.columns[column]} is {values[row, column]:g} at {frame.index[row]}, and a log return needs "
            "positive prices. Correct it, or mark it as NaN."
        )
    positions = grid_positions(periods, periods.freq.n, "The price table", values.shape[1])
    logs = np.full((positions.max() + 1, values.shape[1]), np.nan)
    logs[positions] = np.log(values)
    returns = pd.DataFrame(np.diff(logs, axis=0), _whole_index(frame.index, periods, len(logs))[1:], frame.columns)
    result = returns if isinstance(prices, pd.DataFrame) else returns.iloc[:, 0].rename(prices.name)
    result.attrs = prices.attrs | {"is_return": True}
    return result


def _whole_index(index: pd.Index, periods: pd.PeriodIndex, length: int) -> pd.Index:
    """The index in order and without gaps; times with a zone come out in UTC."""
    grid = pd.period_range(periods.min(), periods=length, name=index.name)
    if isinstance(index, pd.PeriodIndex):
        return grid
    if index.tz is None or str(index.tz) == "UTC":
        return index.sort_values() if len(index) == length else grid.to_timestamp().tz_localize(index.tz)
    return grid.to_timestamp().tz_localize("UTC")


def _numbers(frame: pd.DataFrame) -> Array:
    if text := [name for name, kind in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]:
        raise InputError(f'Column "{text[0]}" does not hold numbers. Keep only price columns, with times as the index.')
    return frame.to_numpy(float, na_value=np.nan)
