"""The drop-in Evaluator."""

import copy
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from gluonts import evaluation as stock

from gluonts_eval.dropin.blocks import Block
from gluonts_eval.dropin.histories import Histories, masked
from gluonts_eval.dropin.metrics import PER_CELL_KEYS, SCORED, UNFORECAST, item_metrics
from gluonts_eval.dropin.rows import BlockRows, HookRows, one_dimension
from gluonts_eval.errors import InputError, name_some
from gluonts_eval.readers.gluonts.pairing import for_each_pair, locate, series_of, windows_of
from gluonts_eval.stats.arrays import Array, as_floats

EvaluatorResult = tuple[dict[str, float], pd.DataFrame]
ITEM_HOOKS = ("get_metrics_per_ts", "get_base_metrics", "extract_pred_target", "extract_past_data")


class Evaluator(stock.Evaluator):
    """GluonTS's `Evaluator`, with its constructor, keys and hooks, and CRPS and interval coverage added.

    Call it with the series, or a `TestData`, and then their forecasts. docs/gluonts.md lists the added keys and
    every difference.

    Args:
        quantiles: The levels of the `QuantileLoss` and `Coverage` keys. By default 0.1 to 0.9.
        seasonality: The lag of the seasonal error. By default it follows the frequency.
        alpha: MSIS scores the central interval that leaves out this share.
        calculate_owa: Whether to compute OWA, which fits Naive2 to every series.
        custom_eval_fn: Your own metrics, as `{name: [function, aggregation, "mean" or "median"]}`. The function
            gets the outcomes and that point forecast.
        num_workers: The most threads to use. 0 or None means one.
        chunk_size: Accepted for GluonTS's sake; it has no effect.
        aggregation_strategy: GluonTS's `aggregate_no_nan`, `aggregate_valid` or `aggregate_all`, or your own.
        ignore_invalid_values: Whether to skip NaN and infinite outcomes and history.
        allow_nan_forecast: Whether a NaN forecast counts as an infinite error, instead of being refused.

    Examples:
        >>> from gluonts.model.forecast import SampleForecast
        >>> series = pd.Series([1.0, 2.0, 3.0], pd.period_range("2024-01-01", periods=3, freq="D"))
        >>> forecast = SampleForecast(np.arange(1.0, 6.0)[:, None], series.index[-1])
        >>> aggregate, items = ge.Evaluator()([series], [forecast])
        >>> print(aggregate["CRPS"].round(6), aggregate["CRPS_fair"].round(6))
        0.4 0.2
    """

    def __call__(
        self, ts_iterator: Iterable[Any], fcst_iterator: Iterable[Any], num_series: int | None = None
    ) -> EvaluatorResult:
        """Score each forecast against its series.

        Args:
            ts_iterator: For each forecast, a pandas Series or one-column frame of history and outcomes. Or a
                `TestData`, which is much faster where a series has many windows.
            fcst_iterator: GluonTS forecasts, in the same order.
            num_series: If given, how many there must be.

        Returns:
            The aggregate metrics as a dict, and a table with a row for each forecast.

        Raises:
            InputError: If series and forecasts differ in number, id, dates or shape, or a forecast is NaN.
        """
        rows = self._new_rows()
        # A subclass's hooks expect frames.
        series = series_of(ts_iterator) if isinstance(rows, HookRows) else windows_of(ts_iterator)
        with np.errstate(all="ignore"):
            count = for_each_pair(series, fcst_iterator, rows.add)
            if num_series not in (None, count):
                raise InputError(
                    f"num_series={num_series}, but there are {count} series and forecasts. Correct it or leave it out."
                )
            return self.get_aggregate_metrics(warn_of_faults(rows.frame()))

    @staticmethod
    def extract_pred_target(time_series: Any, forecast: Any) -> Array:
        """GluonTS's hook for the outcomes of a forecast's window."""
        values, position = _located(time_series, forecast)
        return values[..., position : position + forecast.prediction_length]

    @staticmethod
    def extract_past_data(time_series: Any, forecast: Any) -> Array:
        """GluonTS's hook for the history before a forecast's window."""
        values, position = _located(time_series, forecast)
        return values[..., :position]

    def get_metrics_per_ts(self, time_series: Any, forecast: Any) -> dict[str, Any]:
        """GluonTS's hook for one row of the item table."""
        form, values = one_dimension(forecast)
        outcomes = as_floats(self.extract_pred_target(time_series, forecast), "A series").astype(float)
        past = as_floats(self.extract_past_data(time_series, forecast), "A series")
        block = Block(form, len(outcomes), values.dtype, capacity=1)
        with np.errstate(all="ignore"):
            histories = Histories(self)
            histories.add(time_series, forecast.start_date, past, len(outcomes))
            block.add(0, forecast, values, outcomes)
            block.sort()
            columns, points = item_metrics(block, histories, [forecast.item_id])
            row = {"item_id": forecast.item_id, "forecast_start": forecast.start_date}
            row |= {key: column[0] for key, column in columns.items()}
            if not self._overrides("get_base_metrics"):
                return row
            mean = points.mean[0] if points.has_mean[0] else None
            outcomes = masked(outcomes, self.ignore_invalid_values)
            base = self.get_base_metrics(
                forecast, outcomes, mean, points.quantiles[0, 0], histories.seasonal_errors.of([0])[0]
            )
            # The hook's keys come first, and its values win.
            row = base | row | base
            return row | {"ND": np.divide(row["abs_error"], row["abs_target_sum"])}

    def get_aggregate_metrics(self, metric_per_ts: pd.DataFrame) -> EvaluatorResult:
        """GluonTS's hook that turns the item table into the aggregate, and returns both."""
        with np.errstate(all="ignore"):
            totals, items = super().get_aggregate_metrics(metric_per_ts)
            totals["MAE_Coverage"] = np.mean([abs(totals[f"Coverage[{q}]"] - q.value) for q in self.quantiles])
            if SCORED in items:
                self._keep_nan_forecasts_from_helping(totals, items)
                weights = items[SCORED].to_numpy()
                for key in PER_CELL_KEYS:
                    totals.setdefault(key, np.sum(items[key].to_numpy() * weights, where=weights > 0) / weights.sum())
                totals |= {key: items[key].sum() for key in (SCORED, UNFORECAST)}
            return totals, self._with_derived_columns(items)

    def _new_rows(self) -> BlockRows | HookRows:
        return HookRows(self) if self._overrides(*ITEM_HOOKS) else BlockRows(self)

    def _overrides(self, *hooks: str, base: type | None = None) -> bool:
        bound = {hook: getattr(self, hook) for hook in hooks}
        return any(getattr(own, "__func__", own) is not getattr(base or Evaluator, hook) for hook, own in bound.items())

    def _keep_nan_forecasts_from_helping(self, totals: dict[str, float], items: pd.DataFrame) -> None:
        """Their infinite errors stand under every strategy, even one that skips infinities."""
        if items[UNFORECAST].any():
            strict = copy.copy(self)
            strict.aggregation_strategy = stock.aggregate_no_nan
            worst, _ = super(Evaluator, strict).get_aggregate_metrics(items[items[UNFORECAST] > 0])
            totals |= dict.fromkeys(self.custom_eval_fn or (), np.float64(np.nan))
            totals |= {key: value for key, value in worst.items() if value == np.inf}
            totals["MAE_Coverage"] = np.float64(np.inf)

    def _with_derived_columns(self, items: pd.DataFrame) -> pd.DataFrame:
        """The metrics that GluonTS gives only in the aggregate."""

        def column(name: str) -> Array:
            return items[name].to_numpy()

        losses = np.array([column(f"QuantileLoss[{q}]") for q in self.quantiles])
        weighted, root = losses / column("abs_target_sum"), np.sqrt(column("MSE"))
        derived = {"RMSE": root, "NRMSE": root / column("abs_target_mean")}
        derived |= {f"wQuantileLoss[{q}]": row for q, row in zip(self.quantiles, weighted, strict=True)}
        derived |= {"mean_absolute_QuantileLoss": losses.mean(axis=0), "mean_wQuantileLoss": weighted.mean(axis=0)}
        derived["MAE_Coverage"] = np.mean([np.abs(column(f"Coverage[{q}]") - q.value) for q in self.quantiles], axis=0)
        derived["OWA"] = np.full(len(items), np.nan)
        if self.calculate_owa:
            relative = []
            for name in ("sMAPE", "MASE"):
                naive = column(f"{name}_naive2")
                relative.append(column(name) / np.where(naive == 0, np.nan, naive))
            derived["OWA"] = np.mean(relative, axis=0)
        absent = pd.DataFrame({name: values for name, values in derived.items() if name not in items}, items.index)
        return pd.concat([items, absent], axis=1)


def warn_of_faults(items: pd.DataFrame) -> pd.DataFrame:
    def names(chosen: pd.Series) -> str:
        ids = items.get("item_id", pd.Series(None, items.index))[chosen]
        return name_some(dict.fromkeys(row if name is None else name for row, name in ids.items()))

    if "seasonal_error" in items and (flat := items["seasonal_error"] == 0).any():
        warnings.warn(
            f"Series {names(flat)} has a flat history, so MASE and MSIS divide by zero. CRPS is unaffected.",
            stacklevel=3,
        )
    if UNFORECAST in items and (absent := items[UNFORECAST] > 0).any():
        count = int(items[UNFORECAST].sum())
        warnings.warn(
            f"{count} NaN forecast value(s), in series {names(absent)}, count as infinite errors.", stacklevel=3
        )
    return items


def _located(time_series: Any, forecast: Any) -> tuple[Array, int]:
    """The values as (time,), or (dimension, time) for several dimensions."""
    dimensions = time_series.shape[1] if time_series.ndim > 1 else 1
    values, position = locate(time_series, forecast, (dimensions, forecast.prediction_length), 0)
    return (values.T if dimensions > 1 else values[:, 0]).astype(float), position
