"""Log returns."""

from typing import TypeVar

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.closures import closed_steps
from gluonts_eval.panel.periods import grid_positions, to_periods, without_zone
from gluonts_eval.stats.arrays import Array

Prices = TypeVar("Prices", pd.DataFrame, pd.Series)


def log_returns(prices: Prices) -> Prices:
    """log(price / previous price), stamped with the later bar.

    The return across a night, a weekend or a holiday is kept, on the first bar after it. Such closures are
    recognised in each asset's own data, and their steps stay NaN. The return across any other gap is NaN,
    and `.attrs["reading"]`, which a backtest's report shows, counts and dates those.

    Args:
        prices: Positive prices with a time index: a Series, or a DataFrame with a column for each asset.
            Rows may be absent or NaN, and in any order.

    Returns:
        Returns as fractions, of the same type, on an unbroken grid that starts at the second bar.

    Raises:
        InputError: If a price is not a positive number, or the times fit no regular grid.

    Examples:
        >>> times = pd.to_datetime(["2024-01-01 00:00", "2024-01-01 01:00", "2024-01-01 03:00"])
        >>> ge.log_returns(pd.Series([100.0, 110.0, 121.0], times)).round(4).tolist()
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
    index, changes = _whole_index(frame.index, periods, len(logs)), np.full_like(logs, np.nan)
    lines = [prices.attrs.get("reading", "")]
    for column, name in enumerate(frame.columns):
        own = logs[:, column]
        is_open = ~closed_steps(own, periods.min())
        changes[is_open, column] = np.diff(own[is_open], prepend=np.nan)
        if len(lost := np.flatnonzero(np.isnan(changes[:, column]) & ~np.isnan(own))[1:]):
            dates = name_some((periods.min() + int(at) for at in lost), 3)
            lines.append(f"{name}: {len(lost):,} return(s) across gaps in the data left out, at {dates}.")
    returns = pd.DataFrame(changes[1:], index[1:], frame.columns)
    result = returns if isinstance(prices, pd.DataFrame) else returns.iloc[:, 0].rename(prices.name)
    result.attrs = prices.attrs | {"reading": "\n".join(filter(None, lines))}
    return result


def _whole_index(index: pd.Index, periods: pd.PeriodIndex, length: int) -> pd.Index:
    """The index in order and without gaps; times with a zone come out in UTC."""
    grid = pd.period_range(periods.min(), periods=length, name=index.name)
    if isinstance(index, pd.PeriodIndex):
        return grid
    if len(index) == length and (index.tz is None or str(index.tz) == "UTC"):
        return index.sort_values()
    times = grid.to_timestamp()
    if isinstance(grid.freq, pd.offsets.Tick):
        times += without_zone(index).min() - times[0]  # Hourly bars may open at half past.
    return times if index.tz is None else times.tz_localize("UTC")


def _numbers(frame: pd.DataFrame) -> Array:
    if text := [name for name, kind in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]:
        raise InputError(f'Column "{text[0]}" does not hold numbers. Keep only price columns, with times as the index.')
    return frame.to_numpy(float, na_value=np.nan)
