"""The drop-in Evaluator."""

import copy
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from gluonts import evaluation as stock

from gluonts_eval.dropin.blocks import Block
from gluonts_eval.dropin.metrics import PER_CELL_KEYS, SCORED, UNFORECAST, item_metrics, levels_needed, masked
from gluonts_eval.dropin.pairs import for_each_pair
from gluonts_eval.dropin.rows import BlockRows, HookRows, describe_item, one_dimension
from gluonts_eval.errors import name_some
from gluonts_eval.panel.cases import season_of
from gluonts_eval.panel.pairing import locate
from gluonts_eval.stats.arrays import Array, as_floats

Metrics = tuple[dict[str, float], pd.DataFrame]
ITEM_HOOKS = ("get_metrics_per_ts", "get_base_metrics", "extract_pred_target", "extract_past_data")


class Evaluator(stock.Evaluator):
    """GluonTS's `Evaluator`, with its constructor, keys and hooks, and CRPS and interval coverage added.

    `num_workers` counts threads. docs/gluonts.md lists the added keys and every difference.

    >>> from gluonts.model.forecast import SampleForecast
    >>> series = pd.Series([1.0, 2.0, 3.0], pd.period_range("2024-01-01", periods=3, freq="D"))
    >>> forecast = SampleForecast(np.arange(1.0, 6.0)[:, None], series.index[-1])
    >>> aggregate, items = Evaluator()([series], [forecast])
    >>> print(aggregate["CRPS"].round(6), aggregate["CRPS_fair"].round(6))
    0.4 0.2
    """

    def __call__(
        self, ts_iterator: Iterable[Any], fcst_iterator: Iterable[Any], num_series: int | None = None
    ) -> Metrics:
        rows = self._new_rows()
        with np.errstate(all="ignore"):
            for_each_pair(ts_iterator, fcst_iterator, num_series, rows.add)
            return self.get_aggregate_metrics(warn_of_faults(rows.frame()))

    @staticmethod
    def extract_pred_target(time_series: Any, forecast: Any) -> Array:
        values, position = _located(time_series, forecast)
        return values[..., position : position + forecast.prediction_length]

    @staticmethod
    def extract_past_data(time_series: Any, forecast: Any) -> Array:
        values, position = _located(time_series, forecast)
        return values[..., :position]

    def get_metrics_per_ts(self, time_series: Any, forecast: Any) -> dict[str, Any]:
        form, values = one_dimension(forecast)
        outcomes, past = (
            as_floats(extract(time_series, forecast), "A series").astype(float)
            for extract in (self.extract_pred_target, self.extract_past_data)
        )
        block = Block(form, len(outcomes), values.dtype, levels_needed(self), most=1)
        with np.errstate(all="ignore"):
            item = describe_item(self, 0, forecast, past, len(outcomes), season_of(forecast.start_date.freqstr))
            block.add(item, forecast, values[0], outcomes)
            columns, points = item_metrics(self, block)
            row = {"item_id": forecast.item_id, "forecast_start": forecast.start_date} | {
                k: c[0] for k, c in columns.items()
            }
            if not self._overrides("get_base_metrics"):
                return row
            mean, median = points.mean[0] if points.has_mean[0] else None, points.quantiles[0, :, 0]
            base = self.get_base_metrics(
                forecast, masked(outcomes, self.ignore_invalid_values), mean, median, item.seasonal_error
            )
            row = base | row | base
            return row | {"ND": np.divide(row["abs_error"], row["abs_target_sum"])}

    def get_aggregate_metrics(self, metric_per_ts: pd.DataFrame) -> Metrics:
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
            totals |= {key: value for key, value in worst.items() if value == np.inf} | {
                "MAE_Coverage": np.float64(np.inf)
            }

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
            relative = [
                column(name) / np.where(column(f"{name}_naive2") == 0, np.nan, column(f"{name}_naive2"))
                for name in ("sMAPE", "MASE")
            ]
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
