"""The same keys, order and values as GluonTS's own classes."""

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts import evaluation as stock
from gluonts.model.forecast import Forecast, QuantileForecast, SampleForecast
from gluonts.torch.model.forecast import DistributionForecast
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import gluonts_eval as ge

pytestmark = pytest.mark.filterwarnings("ignore")
FREQS = ["h", "2h", "5h", "15min", "D", "B", "W", "M", "Q"]
LEVELS = [0.001, 0.025, 0.1, "0.10", "p25", 0.5, 0.7, 0.9, 0.975]


class WithoutMean(Forecast):
    def __init__(self, centre, start_date, item_id):
        self.centre, self.start_date, self.item_id, self.prediction_length = centre, start_date, item_id, len(centre)

    def quantile(self, level):
        return self.centre + np.log(level / (1 - level))


def make_forecast(kind, rng, start, steps, item_id, dimensions=()):
    if kind == "samples":
        return SampleForecast(rng.normal(9, 2, (rng.integers(1, 30), steps, *dimensions)).round(1), start, item_id)
    if kind == "quantiles":
        return QuantileForecast(
            rng.normal(9, 2, (4, steps, *dimensions)), start, ["0.5", "0.05", "mean", "0.8"], item_id
        )
    if kind == "distribution":
        return DistributionForecast(
            torch.distributions.Normal(torch.tensor(rng.normal(9, 2, steps)), 2.0), start, item_id
        )
    return WithoutMean(rng.normal(9, 2, steps), start, item_id)


def make_data(seed, freq, kinds, gaps, dimensions=(), positive=False):
    rng, actuals, forecasts = np.random.default_rng(seed), [], []
    for number, kind in enumerate(kinds):
        history, steps, after = rng.integers(2 if positive else 0, 90), rng.integers(1, 6), rng.integers(0, 3)
        index = pd.period_range(pd.Period("2020-01-06", freq) + int(rng.integers(9)), periods=history + steps + after)
        values = rng.uniform(5, 13, (len(index), *dimensions)).round(1)
        spoilt = rng.random(values.shape) < gaps
        spoilt[:history] &= not positive
        values[spoilt] = rng.choice([np.nan, np.inf, 0], spoilt.sum())
        actuals.append((pd.DataFrame if dimensions or number % 2 else pd.Series)(values, index))
        forecasts.append(make_forecast(kind, rng, index[history], steps, str(number) if seed % 2 else None, dimensions))
    return actuals, forecasts


def test_the_reference_is_gluonts_own():
    assert stock.Evaluator.__module__.startswith("gluonts.")


def assert_agree(ours, theirs):
    (our_totals, our_items), (their_totals, their_items) = ours, theirs
    assert list(our_totals)[: len(their_totals)] == list(their_totals)
    for key, value in their_totals.items():
        if not key.endswith("MAE_Coverage"):
            np.testing.assert_allclose(our_totals[key], value, rtol=1e-9, atol=1e-12, err_msg=key)
    pd.testing.assert_frame_equal(our_items.iloc[:, : their_items.shape[1]], their_items, rtol=1e-9, atol=1e-12)


def largest_error(outcomes, point):
    return np.abs(outcomes - point).max()


def broken(outcomes, point):
    raise ZeroDivisionError


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    freq=st.sampled_from(FREQS),
    kinds=st.lists(st.sampled_from(["samples"] * 3 + ["quantiles", "distribution", "other"]), min_size=1, max_size=5),
    gaps=st.sampled_from([0, 0.2, 0.9]),
    options=st.fixed_dictionaries(
        {},
        optional={
            "quantiles": st.lists(st.sampled_from(LEVELS), min_size=1, max_size=4, unique=True),
            "seasonality": st.integers(1, 40),
            "alpha": st.sampled_from([0.02, 0.2]),
            "calculate_owa": st.booleans(),
            "ignore_invalid_values": st.booleans(),
            "aggregation_strategy": st.sampled_from([stock.aggregate_all, stock.aggregate_valid]),
            "custom_eval_fn": st.just(
                {
                    "worst": [largest_error, "max", "mean"],
                    "RMSE": [largest_error, "sum", "median"],
                    "x": [broken, "mean", "mean"],
                }
            ),
        },
    ),
)
def test_evaluator(seed, freq, kinds, gaps, options):
    data = make_data(seed, freq, kinds, gaps, positive=options.get("calculate_owa", False))
    assert_agree(ge.Evaluator(**options)(*map(iter, data)), stock.Evaluator(num_workers=0, **options)(*data))


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from(["samples", "quantiles"]), st.sampled_from([None, [2, 0]]), st.booleans())
def test_multivariate_evaluator(seed, kind, eval_dims, aggregated):
    # GluonTS 0.16 cannot aggregate quantile forecasts.
    assume(kind == "samples" or not aggregated or "copy_aggregate" in vars(QuantileForecast))
    data = make_data(seed, "h", [kind] * 3, 0 if aggregated else 0.2, (3,), positive=True)
    options = {"eval_dims": eval_dims, "target_agg_funcs": {"sum": np.sum, "max": np.max} if aggregated else {}}
    assert_agree(ge.MultivariateEvaluator(**options)(*map(iter, data)), stock.MultivariateEvaluator(**options)(*data))


def with_own_row_and_total(base):
    class Subclass(base):
        def get_metrics_per_ts(self, time_series, forecast):
            return super().get_metrics_per_ts(time_series, forecast) | {
                "past": self.extract_past_data(time_series, forecast).sum()
            }

        def get_aggregate_metrics(self, metric_per_ts):
            totals, items = super().get_aggregate_metrics(metric_per_ts)
            return totals | {"MSE": items["past"].sum()}, items

    return Subclass


def with_own_base_metrics(base):
    class Subclass(base):
        def get_base_metrics(self, forecast, pred_target, mean_fcst, median_fcst, seasonal_error):
            metrics = super().get_base_metrics(forecast, pred_target, mean_fcst, median_fcst + 1, seasonal_error)
            return metrics | {"bias": (mean_fcst - pred_target).mean()}

    return Subclass


def with_own_outcomes(base):
    class Subclass(base):
        @staticmethod
        def extract_pred_target(time_series, forecast):
            return 2 * base.extract_pred_target(time_series, forecast)

    return Subclass


@pytest.mark.parametrize("subclass", [with_own_row_and_total, with_own_base_metrics, with_own_outcomes])
@pytest.mark.parametrize(("name", "dimensions"), [("Evaluator", ()), ("MultivariateEvaluator", (2,))])
def test_subclass_hooks_are_honoured(subclass, name, dimensions):
    data = make_data(1, "h", ["samples"] * 4, 0, dimensions, positive=True)
    ours = subclass(getattr(ge, name))()(*data)
    assert_agree(ours, subclass(getattr(stock, name))(num_workers=0)(*data))
    assert ours[0]["CRPS"] > 0
