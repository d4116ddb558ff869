"""Collecting the Evaluator's item table from a stream of pairs."""

import warnings
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.dropin.blocks import Block, Item
from gluonts_eval.dropin.metrics import ADDED_KEYS, SeasonalError, item_metrics, levels_needed, masked
from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.cases import lacks_history, season_of
from gluonts_eval.panel.forecast_objects import read_forecast
from gluonts_eval.panel.pairing import Window, locate, shows_history
from gluonts_eval.stats.arrays import Array

MOST_OPEN_BLOCKS = 16
# More than these would only wait for the thread that reads the forecasts.
MOST_SORTING_THREADS = 3


def one_dimension(forecast: Any) -> tuple[Any, Array]:
    form, values = read_forecast(forecast)
    if len(values) > 1:
        raise InputError(
            f"The forecast for {forecast.item_id} has {len(values)} dimensions. Use MultivariateEvaluator."
        )
    return form, values


class Histories:
    """Describes each forecast's history under the Evaluator's `options`."""

    def __init__(self, options: Any) -> None:
        self.options, self._error = options, SeasonalError(options.ignore_invalid_values)
        self._freq, self._season = None, 1

    def describe(self, row: int, series: Any, forecast: Any, past: Array, steps: int) -> Item:
        options, start = self.options, forecast.start_date
        if start.freq is not self._freq:
            self._freq, self._season = start.freq, season_of(start.freqstr)
        season = options.seasonality or self._season
        error = self._error.of(past, season if season < len(past) else 1, series)
        lead_time = 0 if type(series) is Window else series.attrs.get("lead_time", 0)
        blind = False
        # A seasonal error proves an observed past, which saves searching for one.
        if (lead_time or not error < np.inf) and shows_history(series, len(past)):
            blind = bool(lacks_history(past, len(past) - lead_time))
        naive = None
        if options.calculate_owa:
            from gluonts.ext.naive_2 import naive_2

            history = masked(past.astype(float), options.ignore_invalid_values)
            naive = np.ma.filled(naive_2(history, steps, self._season), np.nan)
        return Item(row, row if forecast.item_id is None else forecast.item_id, error, blind, naive)


class BlockRows:
    """Computes many items at once, and keeps nothing of a forecast but its row."""

    def __init__(self, options: Any) -> None:
        self.options, self.levels, self.histories = options, levels_needed(options), Histories(options)
        self.ids: list[object] = []
        self.starts: list[pd.Period] = []
        self.blind: list[object] = []
        self._open: dict[tuple[Any, ...], Block] = {}
        self._threads = min((options.num_workers or 1) - 1, MOST_SORTING_THREADS)
        self._pool = ThreadPoolExecutor(self._threads) if self._threads > 0 else None
        self._sorting: deque[tuple[tuple[Any, ...], Block, Future[None]]] = deque()
        self._done: list[tuple[list[int], Array]] = []
        self._columns: list[str] = []

    def add(self, series: Any, forecast: Any) -> None:
        row = len(self.ids)
        form, values = one_dimension(forecast)
        history, position = locate(series, forecast, values.shape, row)
        steps, target = values.shape[1], history[:, 0]
        key = (form, steps, values.dtype)
        if (block := self._open.get(key)) is None:
            if len(self._open) >= MOST_OPEN_BLOCKS:
                self._score_now(self._open.pop(next(iter(self._open))))
            block = self._open[key] = Block(*key, self.levels)
        item = self.histories.describe(row, series, forecast, target[:position], steps)
        block.add(item, forecast, values[0], target[position : position + steps])
        self.ids.append(forecast.item_id)
        self.starts.append(forecast.start_date)
        if len(block.items) == block.capacity:
            self._hand_over(key)

    def frame(self) -> pd.DataFrame:
        for block in self._open.values():
            block.sort()
        while self._sorting:
            self._score_oldest()
        for block in self._open.values():
            self._score(block)
        if self._pool:
            self._pool.shutdown()
        table = np.empty((len(self._columns), len(self.ids)))
        while self._done:
            rows, columns = self._done.pop()
            table[:, rows] = columns
        frame = pd.DataFrame(table.T, columns=self._columns, copy=False)
        frame.insert(0, "forecast_start", pd.Series(self.starts))
        frame.insert(0, "item_id", pd.Series(self.ids))
        if self.blind:
            warnings.warn(
                f"Series {name_some(self.blind)} had no observed history, and are left out of CRPS and the interval "
                "keys.",
                stacklevel=3,
            )
        return frame

    def _hand_over(self, key: tuple[Any, ...]) -> None:
        """A full block is sorted in the background, while this thread scores an earlier one and fills that again."""
        if self._pool is None:
            self._score_now(self._open[key])
            return
        block = self._open.pop(key)
        self._sorting.append((key, block, self._pool.submit(block.sort)))
        if len(self._sorting) > self._threads:
            earlier_key, earlier = self._score_oldest()
            self._open.setdefault(earlier_key, earlier)

    def _score_oldest(self) -> tuple[tuple[Any, ...], Block]:
        key, block, sorting = self._sorting.popleft()
        sorting.result()
        self._score(block)
        return key, block

    def _score_now(self, block: Block) -> None:
        block.sort()
        self._score(block)

    def _score(self, block: Block) -> None:
        if block.items:
            columns, _ = item_metrics(self.options, block)
            self._columns = list(columns)
            self._done.append(([item.row for item in block.items], np.array(list(columns.values()), float)))
            self.blind += [item.name for item in block.items if item.blind]
            block.clear()


class HookRows:
    """Calls a subclass's `get_metrics_per_ts` for each item."""

    def __init__(self, options: Any) -> None:
        self.options, self.rows = options, list[dict[str, Any]]()

    def add(self, series: Any, forecast: Any) -> None:
        row = self.options.get_metrics_per_ts(series, forecast)
        self.rows.append({key: np.nan if value is np.ma.masked else value for key, value in row.items()})

    def frame(self) -> pd.DataFrame:
        frame = pd.DataFrame.from_records(self.rows)
        frame = frame[sorted(frame.columns, key=lambda column: column in ADDED_KEYS)]
        return frame.astype({column: np.float64 for column in frame if column not in ("item_id", "forecast_start")})
