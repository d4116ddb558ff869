"""What the drop-ins need from each forecast's history, at a small cost for each."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.panel.cases import lacks_history, season_of
from gluonts_eval.readers.gluonts.pairing import SplitWindow, shows_history
from gluonts_eval.stats.arrays import Array

BUFFER_VALUES = 2**16


def masked(values: Array, masking: bool) -> Array:
    return np.ma.masked_invalid(values) if masking else values.copy()


class SeasonalErrors:
    """The seasonal error of `panel.cases.describe_past`, for many histories at once. `masking` skips missing values.

    Histories are laid end to end in a buffer. Of one that extends the one before, only the new part is read.
    """

    def __init__(self, masking: bool) -> None:
        self.masking = masking
        self._errors: list[float] = []
        self._buffer, self._filled = np.empty(BUFFER_VALUES), 0
        self._waiting: list[tuple[int, int, bool]] = []
        """Where each one's changes start, how many there are, and whether they add to those of the one before."""
        self._series: object = None
        self._lag, self._length, self._total, self._count = 1, 0, 0.0, 0

    def add(self, past: Array, lag: int, window: Any) -> None:
        length = len(past)
        series = window.series if type(window) is SplitWindow and not window.first else None
        extends = series is not None and series is self._series and lag == self._lag and lag <= self._length <= length
        fresh = past[self._length - lag :] if extends else past
        size = len(fresh)
        if lag != self._lag or self._filled + size > len(self._buffer):
            self._empty_buffer()
            if size > len(self._buffer):
                self._buffer = np.empty(2 * size)
        start = self._filled
        self._buffer[start : start + size] = fresh
        self._waiting.append((start, size - lag, extends))
        self._series, self._lag, self._length, self._filled = series, lag, length, start + size

    def of(self, numbers: Iterable[int]) -> Array:
        """The errors of the histories, numbered in the order in which they were added."""
        self._empty_buffer()
        return np.array([self._errors[number] for number in numbers])

    def _empty_buffer(self) -> None:
        sums, total, count = iter(self._sums()), self._total, self._count
        for _, size, extends in self._waiting:
            added, more = next(sums) if size > 0 else (0.0, 0)
            total, count = (total + added, count + more) if extends else (added, more)
            self._errors.append(total / count if count else math.nan)
        self._waiting, self._filled, self._total, self._count = [], 0, total, count

    def _sums(self) -> Iterable[tuple[float, int]]:
        """The sum and count of the absolute changes of each waiting history that has some."""
        edges = np.array([edge for start, size, _ in self._waiting if size > 0 for edge in (start, start + size)])
        if not len(edges):
            return []
        values = self._buffer[: edges[-1] + self._lag]
        changes = values[self._lag :] - values[: -self._lag]
        np.abs(changes, out=changes)
        # Every second stretch spans two histories, and is dropped.
        totals, counts = np.add.reduceat(changes, edges[:-1])[::2], np.diff(edges)[::2]
        if self.masking and not np.isfinite(totals).all():
            seen = np.isfinite(changes)
            totals = np.add.reduceat(np.where(seen, changes, 0), edges[:-1])[::2]
            counts = np.add.reduceat(seen, edges[:-1], dtype=int)[::2]
        return zip(totals.tolist(), counts.tolist(), strict=True)


class Histories:
    """Describes each forecast's history under the Evaluator's `options`, numbering them as they come."""

    def __init__(self, options: Any) -> None:
        self.options, self.seasonal_errors = options, SeasonalErrors(options.ignore_invalid_values)
        self.blind: set[int] = set()
        """Those that hold no observed value."""
        self.naive: dict[int, Array] = {}
        """Naive2's forecasts, for OWA."""
        self._count, self._freq, self._season = 0, None, 1
        self._last_observed: SplitWindow | None = None

    def add(self, series: Any, start: pd.Period, past: Array, steps: int) -> None:
        options, number = self.options, self._count
        self._count += 1
        if start.freq is not self._freq:
            self._freq, self._season = start.freq, season_of(start.freqstr)
        season = options.seasonality or self._season
        self.seasonal_errors.add(past, season if season < len(past) else 1, series)
        if self._lacks(series, past):
            self.blind.add(number)
        if options.calculate_owa:
            from gluonts.ext.naive_2 import naive_2

            history = masked(past.astype(float), options.ignore_invalid_values)
            self.naive[number] = np.ma.filled(naive_2(history, steps, self._season), np.nan)

    def _lacks(self, series: Any, past: Array) -> bool:
        """`lacks_history`, without its search where a first value or an earlier window has settled the matter."""
        is_window, earlier = type(series) is SplitWindow, self._last_observed
        known = len(past) if is_window else len(past) - series.attrs.get("lead_time", 0)
        if (known > 0 and math.isfinite(past[0])) or not shows_history(series, len(past)):
            return False
        if is_window and earlier and earlier.series is series.series and earlier.first == series.first:
            return False
        lacking = bool(lacks_history(past, known))
        if is_window and not lacking:
            self._last_observed = series
        return lacking
