"""The drop-in MultivariateEvaluator."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from gluonts import evaluation as stock

from gluonts_eval.dropin.metrics import ADDED_KEYS, PER_CELL_KEYS
from gluonts_eval.dropin.pairs import for_each_pair
from gluonts_eval.dropin.univariate import Evaluator, Metrics, warn_of_faults
from gluonts_eval.errors import InputError
from gluonts_eval.panel.forecast_objects import read_forecast
from gluonts_eval.panel.pairing import locate


class MultivariateEvaluator(stock.MultivariateEvaluator, Evaluator):
    """GluonTS's `MultivariateEvaluator` in one pass, with the added keys of `Evaluator` after all of its own."""

    def __call__(
        self, ts_iterator: Iterable[Any], fcst_iterator: Iterable[Any], num_series: int | None = None
    ) -> Metrics:
        if self._overrides("calculate_aggregate_multivariate_metrics", base=MultivariateEvaluator):
            # That hook takes whole iterators, which needs GluonTS's own flow of one pass for each dimension.
            return super().__call__(ts_iterator, fcst_iterator)
        rows, dims, forms = self._new_rows(), list[int](), list[Any]()

        def visit(series: Any, forecast: Any) -> None:
            form, values = read_forecast(forecast)
            locate(series, forecast, values.shape, len(forms))
            dims[:] = dims or self._dimensions(forecast, len(values))
            if forms and forms[0][1] != len(values):
                raise InputError(
                    f"Forecast {len(forms)} has {len(values)} dimensions, and the first had {forms[0][1]}. Evaluate "
                    "them apart."
                )
            forms.append((form.kind, len(values)))
            for dim in dims:
                rows.add(
                    *self.extract_target_by_dim(iter([series]), dim),
                    *self.extract_forecast_by_dim(iter([forecast]), dim),
                )
            for function in self.target_agg_funcs.values():
                rows.add(
                    *self.extract_aggregate_target(iter([series]), function),
                    *self.extract_aggregate_forecast(iter([forecast]), function),
                )

        with np.errstate(all="ignore"):
            for_each_pair(ts_iterator, fcst_iterator, None, visit)
            table, views = warn_of_faults(rows.frame()), len(dims) + len(self.target_agg_funcs)
        if self.target_agg_funcs and forms[0][0] == "quantiles":
            warnings.warn(
                "Quantiles do not add up. The m_ keys add them as GluonTS does; use samples for right ones.",
                stacklevel=2,
            )
            table.loc[table.index % views >= len(dims), table.columns.isin(PER_CELL_KEYS)] = np.nan
        results = [self.get_aggregate_metrics(table.iloc[view::views].reset_index(drop=True)) for view in range(views)]
        prefixes = [f"{dim}_" for dim in dims] + [f"m_{name}_" for name in self.target_agg_funcs]
        named = [
            {prefix + key: value for key, value in totals.items()}
            for prefix, (totals, _) in zip(prefixes, results, strict=True)
        ]
        items = pd.concat([frame for _, frame in results[: len(dims)]])
        totals = self.calculate_aggregate_vector_metrics(
            {k: v for part in named[: len(dims)] for k, v in part.items()}, items
        )
        totals |= {key: value for part in named[len(dims) :] for key, value in part.items()}
        added = {
            prefix + key for prefix in ["", *prefixes] for key in ADDED_KEYS if key not in (self.custom_eval_fn or ())
        }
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
        for frame in it_iterator:
            yield frame[dim] if dim in frame.columns else frame.iloc[:, dim]

    @staticmethod
    def extract_aggregate_target(
        it_iterator: Iterator[pd.DataFrame], agg_fun: Callable[..., Any]
    ) -> Iterator[pd.Series]:
        for frame in it_iterator:
            values = frame.to_numpy(np.float64, na_value=np.nan)
            yield pd.Series(np.where(np.isfinite(values).all(axis=1), agg_fun(values, axis=1), np.nan), frame.index)

    @staticmethod
    def extract_aggregate_forecast(forecast_iterator: Iterator[Any], agg_fun: Callable[..., Any]) -> Iterator[Any]:
        for forecast in forecast_iterator:
            yield forecast.copy_aggregate(lambda values, axis: agg_fun(values.astype(np.float64), axis=axis))
