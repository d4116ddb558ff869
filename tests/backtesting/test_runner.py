import random

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts.model.forecast import SampleForecast
from gluonts.model.predictor import Predictor
from lightning.pytorch import Callback

import gluonts_eval as ge
from tests.helpers import START, assert_same_forecasts, entries, returns, tiny_deepar

EWMA = {"ewma": ge.models.Ewma(4)}


def backtest(models, data, **options):
    return ge.backtest(
        models, data, **{"prediction_length": 4, "windows": 6, "num_samples": 10, "progress": False} | options
    )


class Echo(Predictor):
    """Forecasts whatever `read` takes from the entry."""

    def __init__(self, read, lead_time=0):
        super().__init__(4, lead_time)
        self.read = read

    def predict(self, dataset):
        for entry in dataset:
            start = entry["start"] + entry["target"].shape[-1] + self.lead_time
            yield SampleForecast(
                np.ones((1, 4, 1)) * np.reshape(self.read(entry), (1, -1, entry["target"].ndim)), start
            )


class Remembers:
    """Forecasts the largest value that it was trained on."""

    def train(self, data):
        largest = max(entry["target"].max() for entry in data)
        return Echo(lambda _: largest)


def clock(lengths):
    """Series whose value is the time."""
    return [{"item_id": str(n), "start": START, "target": np.arange(float(length))} for n, length in enumerate(lengths)]


def test_changing_the_future_changes_no_forecast_scale_or_fit():
    models = {"deepar": tiny_deepar(), "garch": ge.models.Garch(4, seasonal=True), **EWMA}
    data = returns().mul(np.exp(np.sin(np.arange(400) / 15)), axis=0)
    changed = data.copy()
    before = backtest(models, data, refit_every=3)
    origin = before.origins[3]
    changed[origin.start_time :] *= 50
    after = backtest(models, changed, refit_every=3)
    pd.testing.assert_frame_equal(before.select(end=origin).cases, after.select(end=origin).cases)
    for model in models:
        np.testing.assert_array_equal(before.select(end=origin).samples(model), after.select(end=origin).samples(model))
        assert not np.array_equal(before.samples(model), after.samples(model))


def test_no_series_reveals_the_future_of_one_that_ends_earlier():
    with pytest.warns(UserWarning, match="sees 152 of their 352 earlier values"):
        panel = backtest({"m": Remembers()}, clock([100, 300]), stride=4, refit_every=2)
    assert panel.observed[:, 0].tolist() == [*range(76, 100, 4), *range(276, 300, 4)]
    assert panel.samples("m")[:, 0, 0].tolist() == [75, 75, 83, 83, 91, 91] * 2


def test_covariates_pass_through_as_far_as_they_are_known():
    time = np.arange(100.0)
    data = [
        clock([100])[0]
        | {
            "feat_dynamic_real": time[None],
            "past_feat_dynamic_real": time[None],
            "own": time,
            "feat_static_real": [7],
        }
    ]
    models = {
        "ahead": Echo(lambda entry: entry["feat_dynamic_real"][0, -4:]),
        "past": Echo(
            lambda entry: max(entry["past_feat_dynamic_real"].max(), entry["own"].max(), entry["target"].max())
        ),
        "late": Echo(lambda entry: entry["target"][-1], lead_time=2),
        "static": Echo(lambda entry: entry["feat_static_real"][0]),
    }
    panel = backtest(models, data)
    np.testing.assert_array_equal(panel.samples("ahead")[:, 0], panel.observed)
    assert [set(panel.observed[:, 0] - panel.samples(model)[:, 0, 0]) for model in ("past", "late")] == [{1}, {3}]
    assert (panel.samples("static") == 7).all()


def test_the_seed_fixes_each_forecast_in_any_order_or_subset(deepar):
    models, data = {"trained": tiny_deepar(), "given": deepar, **EWMA}, returns()
    first = backtest(models, data)
    assert_same_forecasts(first, backtest(dict(reversed(models.items())), data[["b", "a"]]))
    part = backtest({"given": deepar, **EWMA}, data[["b"]], windows=2)
    assert_same_forecasts(part, first.select(models=part.models, items="b", start=part.origins[0]))
    assert not np.array_equal(first.samples("ewma"), backtest(EWMA, data, seed=1).samples("ewma"))


def test_it_leaves_no_trace(tmp_path, monkeypatch, deepar):
    def state():
        return (
            random.getstate(),
            np.random.get_state()[1].tobytes(),
            torch.get_rng_state().tolist(),
            torch.is_grad_enabled(),
            torch.get_num_threads(),
        )

    monkeypatch.chdir(tmp_path)
    estimator, data = tiny_deepar(trainer_kwargs={"callbacks": [Callback()]}), entries()
    with torch.no_grad():
        before = state()
        panel = backtest(
            {"a": estimator, "b": deepar, "vandal": Echo(lambda entry: entry["target"].fill(0) or 0)}, data
        )
        assert state() == before
    assert (list(tmp_path.iterdir()), len(estimator.trainer_kwargs["callbacks"])) == ([], 1)
    assert data[0]["target"].all()
    assert panel.about.provenance["seconds"]["a"]["training"] > 0 == panel.about.provenance["seconds"]["b"]["training"]


def test_an_error_after_the_first_checkpoint_is_raised_and_the_others_work_is_kept():
    class Explode(Callback):
        def on_train_epoch_start(self, trainer, module):
            if trainer.current_epoch:
                raise ArithmeticError("boom")

    with pytest.raises(ArithmeticError, match="boom") as caught:
        backtest({"bad": tiny_deepar(epochs=3, trainer_kwargs={"callbacks": [Explode()]}), **EWMA}, returns())
    assert (caught.value.panel.models, dict(caught.value.panel.failures)) == (
        ("ewma",),
        {"bad": "ArithmeticError: boom"},
    )


def test_windows_without_a_history_are_named_and_left_out_for_all_models(deepar):
    data = returns(items=["fine", "empty", "late", "stale"])
    data["empty"] = data.iloc[:380, 2] = data.iloc[370:390, 3] = np.nan
    panel = backtest({"deepar": deepar, **EWMA}, data)
    assert panel.column("item").value_counts().to_dict() == {"fine": 6, "late": 4, "stale": 4}
    assert {why.rpartition(" from ")[2]: count for why, count in panel.about.excluded.items()} == {
        "(empty, late)": 8,
        "(stale)": 2,
    }
    assert panel.samples("deepar").std(axis=1).min() > 1e-5


@pytest.mark.parametrize(
    ("freq", "horizon", "stride"),
    [("h", 24, 25), ("h", 1, 1), ("D", 7, 8), ("B", 5, 6), ("ME", 3, 5), ("15min", 24, 25)],
)
def test_the_default_stride_walks_through_the_season(freq, horizon, stride):
    data = returns().set_axis(pd.date_range("1990", periods=400, freq=freq))
    assert (
        backtest({"m": ge.models.Ewma(horizon)}, data, prediction_length=horizon).about.provenance["settings"]["stride"]
        == stride
    )


def test_calendars():
    data = returns(120)
    monthly = [
        pd.period_range("2000-01", periods=120, freq="M"),
        *(pd.date_range("2000-01", periods=120, freq=f) for f in ("ME", "MS")),
    ]
    for index in monthly[1:]:
        assert_same_forecasts(backtest(EWMA, data.set_axis(index)), backtest(EWMA, data.set_axis(monthly[0])))
    utc = data.set_axis(pd.date_range("2023-10-25", periods=120, freq="h", tz="UTC"))
    for zone in ("Europe/Amsterdam", "Asia/Tokyo"):
        assert_same_forecasts(backtest(EWMA, utc.tz_convert(zone)), backtest(EWMA, utc))
    holed = backtest(EWMA, data.drop(data.index[-2]))
    assert (holed.origins[-1], ge.score(holed).table["n_missing"][0]) == (START + 116, 2)


def test_a_multivariate_forecast_gives_joint_items():
    data = [{"item_id": "pair", "start": START, "target": np.arange(200.0).reshape(2, 100)}]
    panel = backtest({"m": Echo(lambda entry: entry["target"][:, -1])}, data)
    assert (panel.items, panel.forms["m"].joint) == (("pair/0", "pair/1"), True)
    assert set(panel.observed[:, 0] - panel.samples("m")[:, 0, 0]) == {1}


@pytest.mark.parametrize(
    ("models", "data", "options", "message"),
    [
        (EWMA, clock([100, 2]), {}, '"1" has 2 steps, but needs at least 5'),
        (EWMA, clock([20]), {}, "needs at least 30 for 6 windows"),
        ({"m": tiny_deepar}, clock([100]), {}, "instance of a GluonTS"),
        ({"m": ge.models.Garch(4)}, clock([32]), {}, "needs at least 37 steps"),
        (EWMA, clock([100]), {"prediction_length": 5}, "forecasts 4 steps"),
        (EWMA, clock([100]), {"windows": 0}, "windows must be"),
        (EWMA, clock([100]) * 2, {}, 'Two series are named "0"'),
        (EWMA, returns().reset_index(drop=True), {}, "Expected a time"),
        ({"m": Echo(lambda _: np.nan)}, clock([100]), {}, "NaN or infinite forecast for 0 at"),
    ],
)
def test_bad_input_is_refused(models, data, options, message):
    with pytest.raises(ge.InputError, match=message):
        backtest(models, data, **options)


def test_unrelated_series_may_each_train_up_to_their_own_origin():
    panel = backtest({"m": Remembers()}, clock([100, 300]), stride=4, own_cutoffs=True)
    assert (panel.samples("m") == 275).all()
    assert "one may reveal another's future" in " ".join(ge.evaluate(panel).notes)


def test_a_model_for_other_data_is_pointed_out():
    with pytest.warns(UserWarning, match='set up for freq="D", but the data has steps of 1 hour'):
        panel = backtest({"daily": tiny_deepar(freq="D"), **EWMA}, returns() + 500)
    assert "for returns around zero" in panel.contents.forecasts["ewma"].notes[0]
