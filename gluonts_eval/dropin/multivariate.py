"""The drop-in MultivariateEvaluator."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from gluonts import evaluation as stock

from gluonts_eval.dropin.metrics import ADDED_KEYS, PER_CELL_KEYS
from gluonts_eval.dropin.univariate import Evaluator, EvaluatorResult, warn_of_faults
from gluonts_eval.errors import InputError
from gluonts_eval.readers.gluonts.forecast_objects import read_forecast
from gluonts_eval.readers.gluonts.pairing import for_each_pair, locate, series_of


class MultivariateEvaluator(stock.MultivariateEvaluator, Evaluator):
    """GluonTS's `MultivariateEvaluator` in one pass, with the added keys of `Evaluator` after all of its own.

    The aggregate has each key three ways: for each dimension as "0_MSE", over all of them as "MSE", and for each
    aggregation of the dimensions as "m_sum_MSE".

    Args:
        quantiles: The levels of the `QuantileLoss` and `Coverage` keys. By default 0.1 to 0.9.
        seasonality: The lag of the seasonal error. By default it follows the frequency.
        alpha: MSIS scores the central interval that leaves out this share.
        eval_dims: The dimensions to score, counted from 0. By default all.
        target_agg_funcs: Aggregations of the dimensions to score too, such as `{"sum": np.sum}`.
        custom_eval_fn: Your own metrics, as for `Evaluator`.
        num_workers: The most threads to use. 0 or None means one.

    Examples:
        >>> from gluonts.model.forecast import SampleForecast
        >>> frame = pd.DataFrame([[1.0, 5], [2, 7], [3, 6]], pd.period_range("2024-01-01", periods=3, freq="D"))
        >>> forecast = SampleForecast(np.full((10, 1, 2), 4.0), frame.index[-1])
        >>> aggregate, items = ge.MultivariateEvaluator(target_agg_funcs={"sum": np.sum})([frame], [forecast])
        >>> print(aggregate["0_CRPS"], aggregate["1_CRPS"], aggregate["CRPS"], aggregate["m_sum_CRPS"])
        1.0 2.0 1.5 1.0
    """

    def __call__(
        self, ts_iterator: Iterable[Any], fcst_iterator: Iterable[Any], num_series: int | None = None
    ) -> EvaluatorResult:
        """Score each forecast against its series, dimension by dimension.

        Args:
            ts_iterator: For each forecast, a frame of history and outcomes with a column for each dimension. Or a
                `TestData`.
            fcst_iterator: GluonTS forecasts, in the same order.
            num_series: Ignored, as in GluonTS.

        Returns:
            The aggregate metrics as a dict, and a table with a row for each dimension and forecast.

        Raises:
            InputError: If series and forecasts differ in number, id, dates or shape, or a forecast is NaN.
        """
        if self._overrides("calculate_aggregate_multivariate_metrics", base=MultivariateEvaluator):
            # That hook takes whole iterators, which needs GluonTS's own flow of one pass for each dimension.
            return super().__call__(ts_iterator, fcst_iterator)
        with np.errstate(all="ignore"):
            table, dims, kind = self._all_rows(ts_iterator, fcst_iterator)
        warn_of_faults(table)
        prefixes = [f"{dim}_" for dim in dims] + [f"m_{name}_" for name in self.target_agg_funcs]
        if self.target_agg_funcs and kind == "quantiles":
            warnings.warn(
                "Quantiles do not add up. The m_ keys add them as GluonTS does; use samples for right ones.",
                stacklevel=2,
            )
            table.loc[table.index % len(prefixes) >= len(dims), table.columns.isin(PER_CELL_KEYS)] = np.nan
        return self._aggregate_views(table, prefixes, len(dims))

    def _all_rows(self, actuals: Iterable[Any], forecasts: Iterable[Any]) -> tuple[pd.DataFrame, list[int], str]:
        """Each forecast's row for each dimension and then each aggregation; the dimensions; the forecasts' kind."""
        rows = self._new_rows()
        dims: list[int] = []
        seen: list[tuple[str, int]] = []

        def visit(series: Any, forecast: Any) -> None:
            form, values = read_forecast(forecast)
            locate(series, forecast, values.shape, len(seen))
            if not seen:
                dims.extend(self._dimensions(forecast, len(values)))
            elif len(values) != seen[0][1]:
                raise InputError(
                    f"Forecast {len(seen)} has {len(values)} dimensions, and the first had {seen[0][1]}. Evaluate "
                    "them apart."
                )
            seen.append((form.kind, len(values)))
            for dim in dims:
                [target] = self.extract_target_by_dim(iter([series]), dim)
                [part] = self.extract_forecast_by_dim(iter([forecast]), dim)
                rows.add(target, part)
            for function in self.target_agg_funcs.values():
                [target] = self.extract_aggregate_target(iter([series]), function)
                [part] = self.extract_aggregate_forecast(iter([forecast]), function)
                rows.add(target, part)

        for_each_pair(series_of(actuals), forecasts, visit)
        return rows.frame(), dims, seen[0][0]

    def _aggregate_views(self, table: pd.DataFrame, prefixes: list[str], dimensions: int) -> EvaluatorResult:
        """The rows take turns among the `prefixes`, of which the first are those of the dimensions."""
        by_dimension: dict[str, float] = {}
        by_aggregation: dict[str, float] = {}
        frames = []
        for view, prefix in enumerate(prefixes):
            totals, frame = self.get_aggregate_metrics(table.iloc[view :: len(prefixes)].reset_index(drop=True))
            named = by_dimension if view < dimensions else by_aggregation
            named |= {prefix + key: value for key, value in totals.items()}
            frames.append(frame)
        items = pd.concat(frames[:dimensions])
        totals = self.calculate_aggregate_vector_metrics(by_dimension, items) | by_aggregation
        ours = [key for key in ADDED_KEYS if key not in (self.custom_eval_fn or ())]
        added = {prefix + key for prefix in ["", *prefixes] for key in ours}
        return dict(sorted(totals.items(), key=lambda pair: pair[0] in added)), items

    def _dimensions(self, forecast: Any, count: int) -> list[int]:
        if count < 2:
            raise InputError("These forecasts have one dimension. Use Evaluator.")
        if hasattr(forecast, "distribution"):
            raise InputError(
                "A distribution forecast cannot be split by dimension. Convert it with to_sample_forecast()."
            )
        if not set(self._eval_dims or ()) <= set(range(count)):
            raise InputError(f"eval_dims={self._eval_dims}, but the forecasts have dimensions 0 to {count - 1}.")
        return list(self.get_eval_dims(self.get_target_dimensionality(forecast)))

    @staticmethod
    def extract_target_by_dim(it_iterator: Iterator[pd.DataFrame], dim: int) -> Iterator[pd.Series]:
        """GluonTS's hook for one dimension of each series: by its label, or else by position."""
        for frame in it_iterator:
            yield frame[dim] if dim in frame.columns else frame.iloc[:, dim]

    @staticmethod
    def extract_aggregate_target(
        it_iterator: Iterator[pd.DataFrame], agg_fun: Callable[..., Any]
    ) -> Iterator[pd.Series]:
        """GluonTS's hook that aggregates each series' dimensions. One missing value makes the result missing."""
        for frame in it_iterator:
            values = frame.to_numpy(np.float64, na_value=np.nan)
            yield pd.Series(np.where(np.isfinite(values).all(axis=1), agg_fun(values, axis=1), np.nan), frame.index)

    @staticmethod
    def extract_aggregate_forecast(forecast_iterator: Iterator[Any], agg_fun: Callable[..., Any]) -> Iterator[Any]:
        """GluonTS's hook that aggregates each forecast's dimensions, here in float64."""
        for forecast in forecast_iterator:
            yield forecast.copy_aggregate(lambda values, axis: agg_fun(values.astype(np.float64), axis=axis))
