"""Collecting the Evaluator's item table from a stream of pairs."""

import warnings
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.dropin.blocks import Block
from gluonts_eval.dropin.histories import Histories
from gluonts_eval.dropin.metrics import ADDED_KEYS, item_metrics, name_of
from gluonts_eval.errors import InputError, name_some
from gluonts_eval.readers.gluonts.forecast_objects import read_forecast
from gluonts_eval.readers.gluonts.pairing import locate
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.kernel import usable_cores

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


class BlockRows:
    """Computes many items at once, and keeps nothing of a forecast but its row."""

    def __init__(self, options: Any) -> None:
        self.histories = Histories(options)
        self.ids: list[object] = []
        self.starts: list[pd.Period] = []
        self._open: dict[tuple[Any, ...], Block] = {}
        self._key: tuple[Any, ...] | None = None
        self._block: Block
        threads = min(options.num_workers or 1, usable_cores())
        self._sorters = min(threads - 1, MOST_SORTING_THREADS)
        self._scorers = threads - self._sorters
        self._pool = ThreadPoolExecutor(self._sorters) if self._sorters > 0 else None
        self._sorting: deque[tuple[tuple[Any, ...], Block, Future[None]]] = deque()
        self._done: list[tuple[list[int], Array]] = []
        self._columns: list[str] = []

    def add(self, series: Any, forecast: Any) -> None:
        row = len(self.ids)
        form, values = one_dimension(forecast)
        history, position = locate(series, forecast, values.shape, row)
        steps, start = values.shape[1], forecast.start_date
        key = (form, steps, values.dtype)
        # Comparing with the last key is quicker than hashing a form.
        if key != self._key:
            self._key, self._block = key, self._block_for(key)
        block = self._block
        self.histories.add(series, start, history[:position, 0], steps)
        block.add(row, forecast, values, history[position : position + steps, 0])
        self.ids.append(forecast.item_id)
        self.starts.append(start)
        if len(block.rows) == block.capacity:
            self._hand_over(key)
            self._key = None

    def frame(self) -> pd.DataFrame:
        for key in list(self._open):
            self._hand_over(key)
        while self._sorting:
            self._score_oldest()
        if self._pool:
            self._pool.shutdown()
        table = np.empty((len(self._columns), len(self.ids)))
        while self._done:
            rows, columns = self._done.pop()
            table[:, rows] = columns
        frame = pd.DataFrame(table.T, columns=self._columns, copy=False)
        frame.insert(0, "forecast_start", pd.Series(self.starts))
        frame.insert(0, "item_id", pd.Series(self.ids))
        if self.histories.blind:
            names = name_some(name_of(row, self.ids) for row in sorted(self.histories.blind))
            message = f"Series {names} had no observed history, and are left out of CRPS and the interval keys."
            warnings.warn(message, stacklevel=3)
        return frame

    def _block_for(self, key: tuple[Any, ...]) -> Block:
        if key not in self._open:
            if len(self._open) >= MOST_OPEN_BLOCKS:
                self._score_now(self._open.pop(next(iter(self._open))))
            self._open[key] = Block(key[0], key[1], key[2], threads=self._scorers)
        return self._open[key]

    def _hand_over(self, key: tuple[Any, ...]) -> None:
        """A full block is sorted in the background, while this thread scores an earlier one and fills that again."""
        if self._pool is None:
            self._score_now(self._open[key])
            return
        block = self._open.pop(key)
        self._sorting.append((key, block, self._pool.submit(block.sort)))
        if len(self._sorting) > self._sorters:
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
        if block.rows:
            columns, _ = item_metrics(block, self.histories, self.ids)
            self._columns = list(columns)
            self._done.append((block.rows, np.array(list(columns.values()), float)))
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
