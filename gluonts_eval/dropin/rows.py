"""Collecting the Evaluator's item table from a stream of pairs."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.dropin.blocks import Block, Item
from gluonts_eval.dropin.metrics import ADDED_KEYS, item_metrics, levels_needed, masked, seasonal_error
from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.cases import lacks_history, season_of
from gluonts_eval.panel.forecast_objects import read_forecast
from gluonts_eval.panel.pairing import locate
from gluonts_eval.stats.arrays import Array

MOST_OPEN_BLOCKS = 16


def one_dimension(forecast: Any) -> tuple[Any, Array]:
    form, values = read_forecast(forecast)
    if len(values) > 1:
        raise InputError(
            f"The forecast for {forecast.item_id} has {len(values)} dimensions. Use MultivariateEvaluator."
        )
    return form, values


def describe_item(options: Any, row: int, forecast: Any, past: Array, steps: int, season: int) -> Item:
    masking, naive = options.ignore_invalid_values, None
    error = seasonal_error(past, options.seasonality or season, masking)
    if options.calculate_owa:
        from gluonts.ext.naive_2 import naive_2

        naive = np.ma.filled(naive_2(masked(past.astype(float), masking), steps, season), np.nan)
    blind = not error >= 0 and len(past) > 0 and bool(lacks_history(past, len(past)))
    return Item(row, row if forecast.item_id is None else forecast.item_id, error, blind, naive)


class BlockRows:
    """Computes many items at once, and keeps nothing of a forecast but its row."""

    def __init__(self, options: Any) -> None:
        self.options, self.levels = options, levels_needed(options)
        self.ids: list[object] = []
        self.starts: list[pd.Period] = []
        self.blind: list[object] = []
        self._open: dict[tuple[Any, ...], Block] = {}
        self._done: list[tuple[Array, Array]] = []
        self._columns: list[str] = []
        self._freq, self._season = None, 1

    def add(self, series: Any, forecast: Any) -> None:
        (form, values), row, start = one_dimension(forecast), len(self.ids), forecast.start_date
        history, position = locate(series, forecast, values.shape, row)
        steps, target = values.shape[1], history[:, 0]
        if start.freq is not self._freq:
            self._freq, self._season = start.freq, season_of(start.freqstr)
        key = (form, steps, values.dtype)
        if (block := self._open.get(key)) is None:
            if len(self._open) >= MOST_OPEN_BLOCKS:
                self._flush(self._open.pop(next(iter(self._open))))
            block = self._open[key] = Block(form, steps, values.dtype, self.levels)
        item = describe_item(self.options, row, forecast, target[:position], steps, self._season)
        block.add(item, forecast, values[0], target[position : position + steps])
        self.ids.append(forecast.item_id)
        self.starts.append(start)
        if len(block.items) == block.capacity:
            self._flush(block)

    def frame(self) -> pd.DataFrame:
        for block in self._open.values():
            self._flush(block)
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

    def _flush(self, block: Block) -> None:
        if block.items:
            columns, _ = item_metrics(self.options, block)
            self._columns = list(columns)
            self._done.append((np.array([item.row for item in block.items]), np.array(list(columns.values()), float)))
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
