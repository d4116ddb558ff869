"""Where GluonTS is wrong, and what is added."""

import multiprocessing
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts import evaluation as stock
from gluonts.model.forecast import QuantileForecast, SampleForecast
from gluonts.torch.model.forecast import DistributionForecast

import gluonts_eval as ge
from gluonts_eval.dropin import blocks
from tests.helpers import START, close, entries, last_window, series


def test_crps_has_units_and_the_weighted_quantile_loss_has_none():
    small, large = (
        ge.Evaluator()([frame], [last_window(frame, unit * np.arange(1, 6)[:, None])])[0]
        for unit in (1, 100)
        for frame in [unit * series([1, 2, 3])]
    )
    assert [small["CRPS"], large["CRPS"], small["CRPS_fair"], large["CRPS_fair"]] == close([0.4, 40, 0.2, 20])
    assert small["mean_wQuantileLoss"] == close(large["mean_wQuantileLoss"])


def test_interval_keys_and_mae_coverage():
    frame = series(np.arange(-1.0, 11))
    forecast = QuantileForecast(np.repeat([[1.5], [9.5]], 10, axis=1), frame.index[2], ["0.1", "0.9"])
    totals, items = ge.Evaluator(quantiles=[0.1, 0.9])([frame], [forecast])
    for figures in (totals, items.iloc[0]):
        assert [figures[key] for key in ("IntervalCoverage[0.8]", "IntervalWidth[0.8]", "MAE_Coverage")] == close(
            [0.8, 8, 0]
        )
    assert set(totals) <= set(items.columns)


def test_the_added_keys_equal_score_and_coverage(rng, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 500)
    actuals = [series(np.where(rng.random(30) < 0.2, np.nan, rng.normal(size=30))) for _ in range(12)]
    forecasts = [
        last_window(frame, rng.standard_normal((25, 2 + n % 3), np.float32), str(n)) for n, frame in enumerate(actuals)
    ]
    (totals, items), panel = ge.Evaluator()(actuals, forecasts), ge.Panel.from_gluonts(actuals, forecasts)
    assert [totals["CRPS"], totals["CRPS_fair"]] == close(ge.score(panel).table.loc[0, ["crps", "crps_fair"]].tolist())
    np.testing.assert_allclose(items["CRPS"], ge.score(panel, by="item").table["crps"])
    for row in ge.coverage(panel, by=None).table.itertuples():
        np.testing.assert_allclose(
            [totals[f"Interval{key}[{row.level}]"] for key in ("Coverage", "Width")], [row.coverage, row.width]
        )


@pytest.mark.parametrize("wrap", [list, iter])
@pytest.mark.parametrize(
    ("kept", "message"),
    [([0, 2], "2 forecasts for 3 series"), ([0, 1, 2, 2], "4 forecasts for 3"), ([], "0 forecasts")],
)
def test_forecasts_out_of_step_are_refused_with_both_counts(wrap, kept, message):
    actuals = [series([1.0, 2, n]) for n in range(3)]
    with pytest.raises(ge.InputError, match=message):
        ge.Evaluator()(wrap(actuals), wrap([last_window(actuals[n], [[n]]) for n in kept]))


def test_a_wrong_pairing_is_caught_by_the_item_id():
    forecasts, actuals = ge.make_evaluation_predictions(entries(), ge.models.Ewma(4))
    with pytest.raises(ge.InputError, match='for "b", but series 0 is "a"'):
        ge.Evaluator()(actuals, list(forecasts)[::-1])


def test_shapes_never_broadcast():
    frame = series([0.0, 1, 4, 9])
    assert ge.Evaluator()([frame], [last_window(frame, np.tile([[4.0], [9.0]], (5, 1, 1)))])[0]["ND"] == 0
    wide = pd.concat([frame, frame], axis=1)
    with pytest.raises(ge.InputError, match="1 dimension"):
        ge.Evaluator()([wide], [last_window(wide, np.ones((5, 2)))])
    with pytest.raises(ge.InputError, match="MultivariateEvaluator"):
        ge.Evaluator()([wide], [last_window(wide, np.ones((5, 2, 2)))])


@pytest.mark.parametrize("strategy", [stock.aggregate_no_nan, stock.aggregate_valid, stock.aggregate_all])
def test_a_nan_forecast_is_refused_or_counted_and_never_helps(strategy):
    frame = series([1.0, 2, 4, 5])
    data = [frame, frame], [last_window(frame, [[4, np.nan]], "x"), last_window(frame, [[3, 3]])]
    with pytest.raises(ge.InputError, match="series x, step 2"):
        ge.Evaluator()(*data)
    with pytest.warns(UserWarning, match="1 NaN forecast"):
        totals, _ = ge.Evaluator(allow_nan_forecast=True, aggregation_strategy=strategy)(*data)
    assert totals["num_nan_forecast_values"] == 1
    assert {totals[key] for key in ("ND", "mean_wQuantileLoss", "MASE", "sMAPE", "MAPE", "RMSE", "MSIS", "CRPS")} == {
        np.inf
    }


def test_a_missing_outcome_is_counted_and_is_no_miss():
    frame = series([1.0, 2, np.nan, 5])
    totals, _ = ge.Evaluator()([frame], [last_window(frame, np.tile(np.arange(1.0, 10)[:, None], 2))])
    assert (totals["num_masked_target_values"], totals["num_scored_values"], totals["IntervalCoverage[0.5]"]) == (
        1,
        1,
        1,
    )


def test_flat_and_empty_histories_are_named():
    actuals = [series([7.0, 7, 7, 8]), series([1.0, 2, 3, 4]), series([np.nan] * 3 + [50])]
    forecasts = [
        last_window(frame, [[6.0]], name) for frame, name in zip(actuals, ["flat", "fine", "empty"], strict=True)
    ]
    with (
        pytest.warns(UserWarning, match="Series flat has a flat"),
        pytest.warns(UserWarning, match="Series empty had no observed"),
    ):
        totals, _ = ge.Evaluator()(actuals, forecasts)
    assert (totals["MASE"], totals["CRPS"]) == (np.inf, 2)


def test_gapped_unsorted_and_timestamped_series(rng):
    frame = series(rng.normal(size=80))
    forecast, holed = last_window(frame, rng.normal(size=(9, 4))), frame.drop(frame.index[30:35])
    expected = ge.Evaluator()([holed.reindex(frame.index)], [forecast])[1]
    stamped = holed.to_timestamp()
    for variant in (
        holed,
        holed.sample(frac=1, random_state=0),
        stamped,
        stamped.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    ):
        pd.testing.assert_frame_equal(ge.Evaluator()([variant], [forecast])[1], expected)


@pytest.mark.parametrize("freq", ["ME", "MS"])
def test_monthly_stamps_give_the_same_as_periods(freq, rng):
    frame = series(rng.normal(size=40), pd.Period("2020-01", "M"))
    forecast, stamped = (
        last_window(frame, rng.normal(size=(9, 3))),
        frame.set_axis(pd.date_range("2020-01", periods=40, freq=freq)),
    )
    pd.testing.assert_frame_equal(ge.Evaluator()([stamped], [forecast])[1], ge.Evaluator()([frame], [forecast])[1])


@pytest.mark.parametrize(("dtype", "level", "unit"), [("f4", 1e7, 1), ("f4", 0, 1e20), ("u1", 100, 9)])
def test_arithmetic_is_in_float64(dtype, level, unit, rng):
    frame, samples = (
        series((level + unit * rng.normal(size=20)).astype(dtype)),
        (level + unit * rng.normal(size=(100, 5))).astype(dtype),
    )
    narrow, wide = (
        ge.Evaluator()([frame.astype(kind)], [last_window(frame, samples.astype(kind))])[1] for kind in (dtype, float)
    )
    pd.testing.assert_frame_equal(narrow, wide, rtol=1e-9)


def test_multivariate_sums_cancel_openly_and_never_span_a_missing_value():
    frame = pd.DataFrame([[1, 2], [2, 5], [10, 20], [np.nan, 20]], pd.period_range(START, periods=4), ["x", "y"])
    totals, _ = ge.MultivariateEvaluator(target_agg_funcs={"sum": np.sum})(
        [frame], [last_window(frame, np.tile([20.0, 10], (5, 2, 1)))]
    )
    assert [
        totals[key] for key in ("0_CRPS", "1_CRPS", "m_sum_CRPS", "m_sum_MSE", "m_sum_num_masked_target_values")
    ] == [10, 10, 0, 0, 1]


def test_forecasts_that_gluonts_cannot_read():
    frame = series([1.0, 2, 3])
    counts = DistributionForecast(torch.distributions.Poisson(torch.tensor([3.0])), frame.index[2])
    spelt = QuantileForecast(np.array([[1.0], [3], [5]]), frame.index[2], ["0.10", "0.50", "0.90"])
    assert ge.Evaluator()([frame, frame], [counts, spelt])[0]["abs_error"] == 0


def test_it_is_a_gluonts_evaluator_without_side_effects(monkeypatch):
    monkeypatch.setattr(multiprocessing, "Pool", None)
    evaluator = ge.Evaluator(num_workers=4, custom_eval_fn={"count": [lambda y, _: len(y), "sum", "mean"]})
    assert isinstance(evaluator, stock.Evaluator)
    assert isinstance(ge.MultivariateEvaluator(), stock.MultivariateEvaluator)
    assert stock.backtest_metrics(entries(), ge.models.Ewma(4), evaluator)[0]["count"] == 8
    forecast = SampleForecast(np.array([[2.0], [1.0]]), START + 2)
    evaluator([series([1.0, 2, 3])], [forecast])
    assert (forecast._sorted_samples_value, forecast.samples.tolist()) == (None, [[2], [1]])


def test_a_script_with_no_main_guard_under_spawn(tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, numpy as np, pandas as pd, gluonts_eval as ge\n"
        "multiprocessing.set_start_method('spawn')\n"
        "data = [{'start': pd.Period('2024', 'D'), 'target': np.arange(9.0)}]\n"
        "forecasts, actuals = ge.make_evaluation_predictions(data, ge.models.Ewma(2))\n"
        "print(ge.Evaluator(custom_eval_fn={'n': [lambda y, f: len(y), 'sum', 'mean']})(actuals, forecasts)[0]['n'])\n"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True, timeout=120) == "2.0\n"
