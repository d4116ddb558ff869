"""A fresh download extends a run; a rewrite of the past does not."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.store import runs as store
from gluonts_eval.store.series_history import read_series
from tests.backtesting import released
from tests.backtesting.test_runner import Echo
from tests.helpers import START, assert_same_forecasts, entries, returns

RUN = {"prediction_length": 4, "windows": 8, "refit_every": 4, "num_samples": 10, "progress": False}
MODELS = {"garch": ge.models.Garch(4), "own": released.Own()}


def backtest(data, out, models=MODELS, **options):
    return ge.backtest(models, data, out=out, **RUN | options)


def changed(data, row, column=0, by=0.01):
    data = data.copy()
    data.iloc[row, column] += by
    return data


def test_a_download_with_a_new_last_bar_without_its_oldest_day_and_with_a_new_asset(tmp_path):
    data = returns(items="abc")
    first = backtest(changed(data[:380], -1)[["a", "b"]], tmp_path).in_memory()
    with pytest.warns(UserWarning, match="revises 1 stored outcome"):
        later = backtest(data[24:], tmp_path)
    old = later.select(items=["a", "b"], end=first.origins[-1])
    assert (later.windows, later.items, later.about.provenance["revised"]) == (12, ("a", "b", "c"), 1)
    assert (old.observed != first.observed).sum() == 1
    for model in MODELS:
        np.testing.assert_array_equal(old.samples(model), first.samples(model))
    unbroken = backtest(data, None, {"garch": MODELS["garch"]}, windows=12)
    assert_same_forecasts(unbroken.select(items=["a", "b"]), later.select(items=["a", "b"], models="garch"))
    assert_same_forecasts(backtest(data[48:], tmp_path), later)


def test_daily_downloads_of_prices_whose_last_bar_is_always_unfinished(tmp_path):
    prices = 100 * np.exp(returns(60).cumsum())
    options = {"prediction_length": 1, "models": {"m": ge.models.Bootstrap(1)}}
    for day in range(4):
        download = prices[day : 57 + day].copy()
        download.iloc[-1] *= 1 + 0.001 * (day < 3)
        panel = backtest(download.pct_change(), tmp_path, **options)
    assert panel.about.provenance["revised"] == 6
    assert_same_forecasts(panel, backtest(prices.pct_change(), None, windows=11, **options))
    series = read_series(tmp_path, store.read_manifest(tmp_path))
    np.testing.assert_array_equal(series["b"]["target"], prices["b"].pct_change()[1:])


def test_a_revised_value_that_a_stored_forecast_saw_does_not_pass_for_an_edit(tmp_path):
    class Last(released.Own):
        def centre(self, history):
            return history[-1]

    options = {"prediction_length": 1, "models": {"m": Last(1)}}
    first = backtest(returns()[:390], tmp_path, **options).in_memory()
    for _ in range(2):
        later = backtest(changed(returns(), 388), tmp_path, **options)
    np.testing.assert_array_equal(later.select(end=first.origins[-1]).samples("m"), first.samples("m"))


def test_an_asset_that_leaves_the_download_keeps_its_forecasts(tmp_path):
    backtest(returns()[:380], tmp_path, {"garch": MODELS["garch"]})
    with pytest.warns(UserWarning, match="lacks b"):
        panel = backtest(returns()[["a"]], tmp_path)
    assert (panel.models, panel.column("item").value_counts().to_dict()) == (tuple(MODELS), {"a": 12, "b": 8})


def test_values_before_the_run_began_are_named_and_change_nothing(tmp_path):
    first = backtest(returns()[50:], tmp_path).in_memory()
    with pytest.warns(UserWarning, match="older values are not used"):
        assert_same_forecasts(backtest(returns().astype(np.float32), tmp_path), first)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (changed(changed(returns(), 300), slice(29, 200), 1), 'past data of "b" .* first at 2024-01-02 05:00'),
        (changed(returns(), 390, by=1)[100:], 'past data of "a" .* first at 2024-01-17 06:00'),
        (returns().shift(1), r"first at 2024-01-01 01:00.* move .*journal there"),
        (returns()[:350], "ends before 2024-01-15 14:00"),
        (returns(items="xy"), "shares no series and date"),
        (returns().resample("2h").sum(), "steps of h, and this data of 2h"),
    ],
)
def test_another_past_is_refused(data, message, tmp_path):
    backtest(returns(), tmp_path, {"own": MODELS["own"]})
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(ge.InputError, match=message):
        backtest(data, tmp_path, {"own": MODELS["own"]})
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_covariates_are_kept_and_watched_too(tmp_path):
    def download(first, stop, **fields):
        times = np.arange(first, stop + 4)
        known = {"feat_dynamic_real": np.sin(times)[None], "feat_static_cat": [1], "when": times[:-4].astype("M8[h]")}
        known |= {"start": START + first, "handle": object()} | fields
        return [entry | known | {"target": entry["target"][first:stop]} for entry in entries()]

    models = {"own": MODELS["own"]}
    backtest(download(0, 380), tmp_path, models)
    assert backtest(download(20, 400), tmp_path, models).windows == 12
    stored = read_series(tmp_path, store.read_manifest(tmp_path))["a"]
    for field in ("feat_dynamic_real", "feat_static_cat", "when"):
        np.testing.assert_array_equal(stored[field], download(0, 400)[0][field])
    with pytest.raises(ge.InputError, match="first at 2024-01-01 20:00"):
        backtest(download(20, 400, feat_dynamic_real=np.zeros((1, 384))), tmp_path, models)
    with pytest.raises(ge.InputError, match='feat_static_cat of "a"'):
        backtest(download(20, 400, feat_static_cat=[2]), tmp_path, models)


@pytest.fixture
def version_1(tmp_path):
    return Path(shutil.copytree(released.FOLDER, tmp_path / "run"))


def test_a_version_1_run_extends_and_its_left_out_windows_stay_out(version_1, work):
    before = ge.load(version_1).in_memory()
    with pytest.warns(UserWarning, match="revises 1"):
        later = released.backtest(changed(released.data(), 399), version_1)
    assert work()[1] == 4 * 2 * 2
    old = later.select(end=before.origins[-1])
    assert (len(before), len(old), store.read_manifest(version_1)["version"]) == (14, 14, store.VERSION)
    for model in before.models:
        np.testing.assert_array_equal(old.samples(model), before.samples(model))
    assert later.column("seasonal_mse").notna().all()
    assert_same_forecasts(released.backtest(changed(released.data(), 399)[24:], version_1), later)


def test_a_version_1_run_refuses_what_it_cannot_vouch_for(version_1, monkeypatch):
    for data, message in [
        (changed(released.data(), 20), 'past data of "a"'),
        (changed(released.data(), 381, by=1), "first at 2024-01-16 21:00"),
        (released.data()[24:], "cannot be checked without the oldest data"),
    ]:
        with pytest.raises(ge.InputError, match=message):
            released.backtest(data, version_1, ["own"])
    monkeypatch.setattr(released, "WIDTH", 0.011)
    with pytest.raises(ge.InputError, match="has changed"):
        released.backtest(released.data(), version_1, ["own"])
    assert released.backtest(released.data()[24:], version_1, ["garch"]).windows == 10


@pytest.mark.parametrize("freq", ["15min", "2h", "B", "W-WED", "M"])
@pytest.mark.parametrize("dimensions", [1, 2])
def test_any_calendar_and_shape_of_series_extends(freq, dimensions, tmp_path):
    def download(first, stop):
        target = np.arange(200.0).reshape(2, 100)[:dimensions, first:stop].squeeze()
        return [{"item_id": "x", "start": pd.Period("2001-01-03", freq) + first, "target": target}]

    models = {"m": Echo(lambda entry: entry["target"][..., -1] + entry["target"][..., 0])}
    backtest(download(0, 90), tmp_path, models)
    later = backtest(download(7, 98), tmp_path, models)
    assert_same_forecasts(later, backtest(download(0, 98), None, models, windows=10))


def test_gaps_are_filled_small_restatements_taken_and_known_values_kept(tmp_path):
    data, holed = returns(), returns()[:380]
    holed.iloc[[100, 370], 0] = np.nan
    first = backtest(holed, tmp_path).in_memory()
    later = changed(data, 300, by=1e-4)
    later.iloc[[7, 360], 1] = later.iloc[365:, 1] = np.nan
    with pytest.warns(UserWarning, match="fills gaps or restates"):
        panel = backtest(later, tmp_path)
    stored = read_series(tmp_path, store.read_manifest(tmp_path))
    np.testing.assert_allclose(stored["a"]["target"], later["a"], rtol=1e-6)
    np.testing.assert_allclose(stored["b"]["target"][:380], data["b"][:380], rtol=1e-6)
    for model in first.models:
        np.testing.assert_array_equal(panel.select(end=first.origins[-1]).samples(model), first.samples(model))
