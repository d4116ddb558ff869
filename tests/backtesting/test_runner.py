import random
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts.dataset.split import split
from gluonts.model.forecast import SampleForecast
from gluonts.model.predictor import Predictor
from lightning.pytorch import Callback

import gluonts_eval as ge
from tests.helpers import SHARED, START, assert_same_forecasts, entries, returns, tiny_deepar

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
    return [{"item_id": f"s{n}", "start": START, "target": np.arange(float(size))} for n, size in enumerate(lengths)]


def test_changing_the_future_changes_no_forecast_scale_or_fit():
    models = {"deepar": tiny_deepar(), "garch": ge.models.Garch(4, seasonal=True), **EWMA}
    data = returns().mul(np.exp(np.sin(np.arange(400) / 15)), axis=0)
    changed = data.copy()
    before = backtest(models, data, refit_every=3)
    origin = before.origins[3]
    changed[origin.start_time :] *= 20
    after = backtest(models, changed, refit_every=3, is_return=True)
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


def test_only_the_data_decides_which_windows_have_no_history(deepar):
    data = returns(items=["fine", "empty", "late", "stale"])
    data["empty"] = data.iloc[:380, 2] = data.iloc[370:390, 3] = np.nan
    panel = backtest({"deepar": deepar, **EWMA}, data)
    assert panel.column("item").value_counts().to_dict() == {"fine": 6, "stale": 6, "late": 4}
    assert {why.rpartition(" from ")[2]: count for why, count in panel.about.excluded.items()} == {"(empty, late)": 8}
    assert_same_forecasts(panel.select(models="ewma"), backtest(EWMA, data))
    notes = {name: " ".join(model.notes) for name, model in panel.contents.forecasts.items()}
    assert ("stale, its context of 8 steps held no observed value" in notes["deepar"], notes["ewma"]) == (True, "")


@pytest.mark.parametrize("read", [np.nanmax, lambda recent: recent[np.isfinite(recent)].max()])
@pytest.mark.filterwarnings("ignore:All-NaN")
def test_a_network_that_breaks_on_an_empty_context_does_not_stop_the_run(read):
    network = Echo(lambda entry: read(entry["target"][-3:]))
    network.prediction_net = SimpleNamespace(model=SimpleNamespace(context_length=3))
    data = clock([100])
    data[0]["target"][85:94] = np.nan
    panel = backtest({"m": network}, data)
    assert panel.samples("m")[:, 0, 0].tolist() == [75, 79, 83, 84, 84, 95]
    assert "last observed value of s0" in panel.contents.forecasts["m"].notes[-1]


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
        ({"m": ge.models.Garch(4)}, clock([28, 100]), {}, "own_cutoffs=True"),
        (EWMA, clock([100]), {"season": 0}, "season must be"),
        (EWMA, clock([20]), {}, "needs at least 25 for 6 windows"),
        ({"m": tiny_deepar}, clock([100]), {}, "instance of a GluonTS"),
        ({"m": ge.models.Garch(4)}, clock([30]), {}, "needs at least 32 steps"),
        (EWMA, clock([100]), {"prediction_length": 5}, "forecasts 4 steps"),
        (EWMA, clock([100]), {"windows": 0}, "windows must be"),
        (EWMA, clock([100]) * 2, {}, 'Two series are named "s0"'),
        (EWMA, returns().reset_index(drop=True), {}, "Give a time index"),
        ({"m": Echo(lambda _: np.nan)}, clock([100]), {}, "NaN or infinite forecast for s0 at"),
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


def test_data_that_is_not_returns_is_cut_as_gluonts_cuts_it():
    data = [entry | {"target": 100 + entry["target"].cumsum()} for entry in entries()]
    test_data = split(data, offset=-24)[1].generate_instances(4, windows=6)
    model = {"m": ge.models.SeasonalNaive(4)}
    panel = backtest(model, data)
    assert panel.column("origin").tolist() == [window["start"] for window in test_data.label]
    rolling = [entry | {"target": entry["target"][:stop]} for stop in range(380, 401, 4) for entry in data]
    assert_same_forecasts(backtest(model, rolling), panel)
    assert backtest(model, [{"start": START, "target": e["target"]} for e in rolling]).items == ("0", "1")


@pytest.mark.skipif(not (SHARED / "benchmark-data").exists(), reason="needs the benchmark data")
def test_five_windows_of_exchange_rates_start_where_the_standard_training_set_ends():
    [path] = (SHARED / "benchmark-data").glob("exchange_rate*")
    rates = pd.read_csv(path, header=None)[: 6071 + 150]
    rates.index = pd.period_range("1990-01-01", periods=len(rates), freq="D")
    panel = backtest({"m": ge.models.SeasonalNaive(30)}, rates, prediction_length=30, windows=5)
    assert panel.origins[0] == rates.index[6071]


def test_returns_are_told_from_their_values_and_the_season_sets_the_scale():
    unmarked, prices = returns(), np.exp(returns().cumsum())
    unmarked.attrs = {}
    assert (backtest(EWMA, unmarked).about.is_return, backtest(EWMA, prices).about.is_return) == (True, False)
    panel = backtest({"m": Echo(lambda _: 0)}, clock([100]), season=7)
    assert (panel.season, set(panel.column("scale"))) == (7, {7})


def test_a_market_s_closed_hours_are_not_missing_outcomes():
    data = returns(24 * 7 * 5 + 48)
    data.loc[data.index.dayofweek >= 5, "a"] = np.nan
    panel = backtest(EWMA, data, windows=30)
    assert np.isnan(panel.observed).any()
    np.testing.assert_array_equal(panel.expected, np.isfinite(panel.observed))


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("2250-01", periods=400, freq="M"),
        pd.period_range("2262-01-01", periods=400, freq="D"),
        pd.date_range("2300-01-01", periods=400, freq="D", unit="s"),
    ],
)
def test_dates_past_2262(index, tmp_path):
    data = returns().set_axis(index)
    data.iloc[100] = np.nan
    backtest(EWMA, data[:-10], out=tmp_path)
    assert backtest(EWMA, data[5:], out=tmp_path).origins[-1].year == index[-4].year > 2262
    assert ge.score(ge.load(tmp_path)).table["n"][0] == 64


@pytest.mark.parametrize("field", ["feat_dynamic_real", "past_feat_dynamic_real"])
def test_covariates_that_no_model_reads_are_pointed_out(field, recwarn):
    data = [entry | {field: np.ones((1, 400))} for entry in entries()]
    with pytest.warns(UserWarning, match=f"has {field}, which no model read"):
        panel = backtest(EWMA, data)
    assert panel.contents.forecasts["ewma"].record["fields_read"] == []
    unknown = backtest({"own": Echo(lambda _: 0), **EWMA}, data)
    assert unknown.contents.forecasts["own"].record["fields_read"] is None
    assert not recwarn.list


def test_the_record_says_which_covariates_a_network_read(recwarn):
    data = [entry | {"feat_dynamic_real": np.ones((1, 400))} for entry in entries()]
    panel = backtest({"net": tiny_deepar(num_feat_dynamic_real=1), **EWMA}, data)
    assert panel.contents.forecasts["net"].record["fields_read"] == ["feat_dynamic_real"]
    assert not [warning for warning in recwarn if "no model read" in str(warning.message)]


def test_each_model_keeps_its_own_record(tmp_path):
    once = backtest({"m": ge.models.Garch(4)}, returns(100))
    twice = backtest({"m": Remembers()}, returns(100), refit_every=3, seed=5)
    ge.Panel.combine(once=once, twice=twice).rename({"once": "garch"}).save(tmp_path / "both")
    for panel in (ge.Panel.combine(twice=twice, garch=once), ge.load(tmp_path / "both")):
        records = {name: model.record for name, model in panel.contents.forecasts.items()}
        assert records == {"garch": once.contents.forecasts["m"].record, "twice": twice.contents.forecasts["m"].record}
        assert [len(records[name]["cutoffs"]) for name in ("garch", "twice")] == [1, 2]
        assert panel.about.provenance["models"]["garch"]["class"] == "Garch"
        assert len(panel.select(models="garch").about.provenance["cutoffs"]) == 1


def test_the_case_that_breaks_a_batch_is_named():
    with pytest.raises(ZeroDivisionError) as caught:
        backtest({"m": Echo(lambda entry: 1 / (len(entry["target"]) - 88))}, clock([100]))
    assert f"forecasting s0 from {START + 88}" in caught.value.__notes__[0]


def test_a_predictor_that_takes_one_series_at_a_time_is_served():
    class Single(Echo):
        def predict(self, dataset):
            [entry] = dataset
            return super().predict([entry])

    panel = backtest({"m": Single(lambda entry: entry["target"][-1])}, clock([100]))
    assert set(panel.observed[:, 0] - panel.samples("m")[:, 0, 0]) == {1}
