"""Which series a forecast belongs to and where its window lies; pairs that do not belong together are refused."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.periods import grid_positions, without_zone
from gluonts_eval.present.formats import label
from gluonts_eval.readers.gluonts.rolling import Copy, group_copies, whole_entry
from gluonts_eval.stats.arrays import Array, as_floats

SHORT_INDEX = 4096


class SplitWindow(NamedTuple):
    """One window of a TestData, as rows of its whole series, which all of that series' windows share."""

    series: Copy
    first: int
    """The row at which the history starts."""
    origin: int
    """The row at which the outcomes start."""
    stop: int


def merge_rolling(entries: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The whole series of a dataset that repeats each series for each window. Any other dataset stays as it is.

    A merged series has the id of its first copy. `rolling.group_copies` has the rule.
    """
    entries = list(entries)
    copies = [Copy.of(entry) for entry in entries]
    groups = [sorted(group, key=lambda number: copies[number].stop) for group in group_copies(copies)]
    links = [(copies[a], copies[b]) for group in groups for a, b in pairwise(group)]
    # An id may also be repeated by mistake, on series that have nothing in common.
    if not all(later.continues(earlier) for earlier, later in links):
        return entries
    return [whole_entry([entries[number] for number in group]) for group in groups]


def is_test_data(actuals: Any) -> bool:
    return hasattr(actuals, "input") and hasattr(actuals, "label")


def series_of(actuals: Iterable[Any]) -> Iterator[Any]:
    """The series as given or, for a TestData, one frame of history and outcomes a window."""
    if is_test_data(actuals):
        return (_frame(_joined(*pair)) for pair in actuals)
    if isinstance(actuals, (pd.DataFrame, pd.Series)):
        raise InputError("Expected one series for each forecast, got a single table. Wrap it in a list.")
    return iter(actuals)


def windows_of(actuals: Any) -> Iterator[Any]:
    """As `series_of`, but a TestData gives a `SplitWindow` for each window, without copying its history."""
    from gluonts.dataset.split import DateSplitter, OffsetSplitter, TestData

    if not is_test_data(actuals):
        return series_of(actuals)
    if type(actuals) is TestData and type(actuals.splitter) in (OffsetSplitter, DateSplitter):
        return (window for entry in actuals.dataset for window in _windows(actuals, entry))
    # Any other splitter may change the values as it cuts them.
    pairs = zip(actuals.input, actuals.label, strict=True)
    return (
        _window(Copy.of(_joined(past, future)), past, future, np.shape(past["target"])[-1]) for past, future in pairs
    )


def _windows(test_data: Any, entry: dict[str, Any]) -> Iterator[SplitWindow]:
    series = Copy.of(entry)
    pairs = test_data.splitter.generate_test_pairs(
        [entry], test_data.prediction_length, test_data.windows, test_data.distance, test_data.max_history
    )
    for past, future in pairs:
        yield _window(series, past, future, (future["start"].ordinal - series.first) // series.freq.n)


def _window(series: Copy, past: dict[str, Any], future: dict[str, Any], origin: int) -> SplitWindow:
    history, steps = np.shape(past["target"])[-1], np.shape(future["target"])[-1]
    return SplitWindow(series, origin - history, origin, origin + steps)


def _joined(past: dict[str, Any], future: dict[str, Any]) -> dict[str, Any]:
    return {**past, "target": np.concatenate([past["target"], future["target"]], axis=-1)}


def _frame(entry: dict[str, Any]) -> pd.DataFrame:
    target = entry["target"]
    frame = pd.DataFrame(target.T, index=pd.period_range(entry["start"], periods=target.shape[-1]))
    if entry.get("item_id") is not None:
        frame.attrs["item_id"] = entry["item_id"]
    return frame


def for_each_pair(series: Iterator[Any], forecasts: Iterable[Any], visit: Callable[[Any, Any], None]) -> int:
    """Visits series and forecasts side by side, refuses any that are left over, and returns their number."""
    remaining, done = iter(forecasts), object()
    series_read = forecasts_read = 0

    def require_equal_counts() -> None:
        all_series = series_read + sum(1 for _ in series)
        all_forecasts = forecasts_read + sum(1 for _ in remaining)
        if all_series != all_forecasts or not all_series:
            raise count_mismatch(all_series, all_forecasts)

    for given in series:
        series_read += 1
        if (forecast := next(remaining, done)) is done:
            break
        forecasts_read += 1
        try:
            visit(given, forecast)
        except InputError:
            # A pair that does not fit is most often the symptom of one that was skipped.
            require_equal_counts()
            raise
    require_equal_counts()
    return series_read


def count_mismatch(series: int, forecasts: int, whose: str = "There are") -> InputError:
    return InputError(
        f"{whose} {forecasts} forecasts for {series} series. They pair by position, so give one forecast for "
        "each series. Iterators are used up once read, even by next(): keep them with list() to use them again."
    )


def item_id_of(series: Any) -> Any:
    return series.series.item_id if type(series) is SplitWindow else series.attrs.get("item_id")


def shows_history(series: Any, position: int) -> bool:
    """A frame that holds only the outcomes says nothing of the history that the model had."""
    return position > 0 or type(series) is SplitWindow


def locate(series: Any, forecast: Any, shape: tuple[int, ...], number: int) -> tuple[Array, int]:
    """The series as (time, dimension) on an unbroken grid, and the row at which the forecast starts.

    `shape` is that of the forecast's values; `number` names a series that has no id.
    """
    start, item = forecast.start_date, forecast.item_id
    name, freq = number if item is None else item, start.freq
    if type(series) is SplitWindow:
        values, first = _read_window(series, start, name)
    elif isinstance(series, (pd.DataFrame, pd.Series)):
        values, first = _read_frame(series, start, shape[1], name)
    else:
        raise InputError(f"Expected a pandas Series or DataFrame of history and outcomes, got {type(series).__name__}.")
    expected = item_id_of(series)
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
    position, off_grid = divmod(start.ordinal - first, freq.n)
    if off_grid or position < 0 or position + shape[1] > len(values):
        begins = pd.Period(ordinal=first, freq=freq)
        raise InputError(
            f"The forecast for series {name} covers {label(start)} to {label(start + (shape[1] - 1))}, but the "
            f"series runs from {label(begins)} to {label(begins + (len(values) - 1))}. Give series that hold the "
            "forecast's periods, in the same order as the forecasts."
        )
    return values, position


def _read_window(window: SplitWindow, start: pd.Period, name: object) -> tuple[Array, int]:
    """The values, and the ordinal of their first period."""
    series = window.series
    if series.freq is not start.freq and series.freq != start.freq:
        raise InputError(
            f"Series {name} is in steps of {series.freq.freqstr}, but its forecast is in steps of {start.freqstr}. "
            "Give the test data that the forecasts were made from."
        )
    return series.values[window.first : window.stop], series.first + window.first * series.freq.n


def _read_frame(series: Any, start: pd.Period, steps: int, name: object) -> tuple[Array, int]:
    """The values, with NaN for absent rows, and the ordinal of their first period."""
    # The public accessors of the values and the ordinals are slow enough to show in the Evaluator's time.
    index, values, freq = series.index, series._values, start.freq
    if type(values) is not np.ndarray or values.dtype.char not in "fd":
        values = as_floats(series.to_numpy(np.float64, na_value=np.nan), "A series")
    if values.ndim == 1:
        values = values[:, None]
    if not len(values):
        return values, start.ordinal
    if type(index) is not pd.PeriodIndex or index.dtype._dtype_code != freq._period_dtype_code:
        index = _as_periods(index, start, steps, name)
    ordinals = index._data._ndarray
    first = ordinals.item(0)
    if _is_unbroken(ordinals, first, freq.n):
        return values, first
    positions = grid_positions(index, freq.n, f"Series {name}")
    filled = np.full((positions.max() + 1, values.shape[1]), np.nan)
    filled[positions] = values
    return filled, int(ordinals.min())


def _is_unbroken(ordinals: Array, first: int, step: int) -> bool:
    if len(ordinals) <= SHORT_INDEX:
        return ordinals.tobytes() == _unbroken(first, len(ordinals), step)
    if step == 1:
        return ordinals[-1] - first == len(ordinals) - 1 and bool((ordinals[1:] > ordinals[:-1]).all())
    return bool((np.diff(ordinals) == step).all())


@lru_cache(maxsize=4)
def _unbroken(first: int, length: int, step: int) -> bytes:
    """Comparing bytes is the quickest check of a short index, and series often share their dates."""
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
