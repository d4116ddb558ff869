import json

import numpy as np
import pytest
from gluonts.dataset.split import split
from gluonts.model.predictor import Predictor
from gluonts.model.seasonal_naive import SeasonalNaivePredictor

import gluonts_eval as ge
from gluonts_eval.models.randomness import set_seed
from gluonts_eval.recalibration.methods import METHODS
from tests.helpers import ROOT, START, close, entries, panel_of, returns
from tests.recalibration.test_rolling import closed_where_missing, stock

RUN = {"prediction_length": 4, "num_samples": 60, "progress": False, "is_return": True}


@pytest.fixture(scope="module")
def panel():
    return ge.backtest({"m": ge.models.Ewma(4)}, returns(), windows=60, **RUN)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("by", [None, "regime"])
def test_live_forecasts_are_what_recalibrate_would_give(panel, method, by, tmp_path):
    ge.Calibrator.fit(panel.select(end=panel.origins[-2]), method=method, by=by).save(tmp_path / "repair.json")
    json.loads((tmp_path / "repair.json").read_text(), parse_constant=pytest.fail)
    predictor = ge.Calibrator.load(tmp_path / "repair.json").wrap(ge.models.Ewma(4))
    live = ge.backtest({"m": predictor}, returns(), windows=1, **RUN)
    rolled = ge.recalibrate(panel, method=method, by=by).select(start=panel.origins[-1])
    np.testing.assert_allclose(
        live.quantiles("m", [0.05, 0.5, 0.95]), rolled.quantiles("m", [0.05, 0.5, 0.95]), rtol=1e-5
    )


def test_what_does_not_fit_is_refused(panel, tmp_path):
    calibrator = ge.Calibrator.fit(panel, method="temperature")
    with pytest.raises(ge.InputError, match="fitted on 4 steps"):
        calibrator.wrap(ge.models.Ewma(5))
    daily = [entry | {"start": entry["start"].asfreq("D")} for entry in entries()]
    with pytest.raises(ge.InputError, match="in steps of D"):
        list(calibrator.wrap(ge.models.Ewma(4)).predict(daily))
    own = ge.Calibrator.fit(panel.with_regimes(np.arange(120) % 2), method="temperature", by="regime")
    with pytest.raises(ge.InputError, match='under "regime"'):
        list(own.wrap(ge.models.Ewma(4)).predict(entries()))
    (tmp_path / "notes.json").write_text("{}")
    for use in (calibrator.save, ge.Calibrator.load):
        with pytest.raises(ge.InputError, match="not a calibrator"):
            use(tmp_path / "notes.json")


def draw(predictor, entry, **options):
    set_seed(0)
    return next(predictor.predict([entry], **options))


@pytest.mark.parametrize("layers", [1, 2])
def test_a_wrapped_predictor_survives_serialization(panel, layers, tmp_path):
    live = ge.models.Ewma(4, decay=0.8)
    for method in ("temperature", "isotonic")[:layers]:
        live = ge.Calibrator.fit(panel, method=method, by="regime").wrap(live)
    for _ in range(2):
        live.serialize(tmp_path)
    restored = Predictor.deserialize(tmp_path)
    np.testing.assert_array_equal(draw(restored, entries()[0]).samples, draw(live, entries()[0]).samples)
    assert not np.array_equal(
        draw(live, entries()[0]).samples, draw(live.predictor, entries()[0], num_samples=60).samples
    )


def test_a_point_forecast_is_sized_with_the_season_of_the_panel(rng, tmp_path):
    entry = {"item_id": "a", "start": START, "target": np.arange(400) % 5 * 10 + rng.normal(size=400)}
    model, test = SeasonalNaivePredictor(2, 5), split([entry], offset=-120)[1].generate_instances(2, windows=60)
    panel = ge.Panel.from_gluonts(test, {"m": model.predict(test.input)}, season=5)
    ge.Calibrator.fit(panel.select(end=panel.origins[-2]), method="conformal").save(tmp_path / "repair.json")
    live = draw(ge.Calibrator.load(tmp_path / "repair.json").wrap(model), list(test.input)[-1])
    assert live.quantile(0.9) == close(ge.recalibrate(panel, method="conformal").quantiles("m", [0.9])[-1, 0], 1e-5)


def test_each_series_keeps_its_own_repair_when_live(rng, tmp_path):
    paths = rng.normal(size=(3, 80, 60, 4)) * np.array([1e-3, 1, 1])[:, None, None, None]
    panel = panel_of(rng.normal(size=(3, 80, 4)), {"m": paths}, items=["coin", "a", "b"])
    ge.Calibrator.fit(panel, method="temperature").save(tmp_path / "repair.json")
    live = ge.Calibrator.load(tmp_path / "repair.json").wrap(ge.models.Ewma(4))
    raw = draw(live.predictor, entries()[0], num_samples=60).samples.std()
    stretches = [draw(live, entries()[0] | {"item_id": item}).samples.std() / raw for item in ("coin", "a", "new")]
    assert stretches == pytest.approx([1000, 1, 1], rel=0.15)


def test_both_versions_of_the_file_open():
    old, new = (ge.Calibrator.load(ROOT / "tests" / "store" / f"stored_v{n}" / "calibrator.json") for n in (1, 2))
    assert (old.season, old.apart, old.repair.edge) == (None, {}, 0)
    assert draw(old.wrap(ge.models.Ewma(2)), entries()[0]).quantile(0.001).tolist() == [-np.inf] * 2
    assert (new.season, list(new.apart), new.repair.edge) == (5, [("coin",)], 3 / 61)
    assert new.apart["coin",][""].min() > 50 * new.parameters[""].max()


@pytest.fixture(scope="module")
def heavy():
    """A model with heavy tails, and an isotonic repair that must widen it."""
    rng = np.random.default_rng(0)
    y, x = 1.5 * rng.standard_t(3, (2, 150, 4)), rng.standard_t(3, (2, 150, 300, 4))
    model, entry = ge.models.Bootstrap(4, window=50_000), {"start": START, "target": rng.standard_t(3, 50_000)}
    return model, ge.Calibrator.fit(panel_of(y, {"m": x}, is_return=True), method="isotonic").wrap(model), entry


def var_of(predictor, entry, calls, paths):
    set_seed(0)
    forecasts = predictor.predict([entry] * calls, num_samples=paths)
    return np.array([-np.quantile(forecast.samples.sum(axis=1), 0.01) for forecast in forecasts])


def test_repaired_tails_are_steadier_than_raw_ones_and_agree_for_any_number_of_paths(heavy):
    model, live, entry = heavy
    raw, few, many = var_of(model, entry, 40, 300), var_of(live, entry, 40, 300), var_of(live, entry, 2, 30_000)
    assert few.std() / few.mean() < 0.8 * raw.std() / raw.mean()
    assert many == pytest.approx(few.mean(), rel=0.1)
    assert few.mean() == pytest.approx(1.5 * raw.mean(), rel=0.25)


def test_a_few_paths_are_as_wide_as_many(heavy):
    _, live, entry = heavy
    set_seed(0)
    single = np.array([forecast.samples for forecast in live.predict([entry] * 60, num_samples=1)])
    assert single.shape == (60, 1, 4)
    assert np.median(np.abs(single)) == pytest.approx(np.median(np.abs(draw(live, entry).samples)), rel=0.2)


def test_live_sums_pass_over_the_hours_at_which_the_market_closes(rng):
    data, model = stock(rng, 80), ge.models.Bootstrap(24)
    run = RUN | {"prediction_length": 24}
    panel = closed_where_missing(ge.backtest({"m": model}, data, windows=50, **run))
    live = ge.Calibrator.fit(panel.select(end=panel.origins[-2]), method="temperature").wrap(model)
    rolled = ge.recalibrate(panel, method="temperature").select(start=panel.origins[-1])
    assert ge.backtest({"m": live}, data, windows=1, **run).samples("m") == close(rolled.samples("m"), 1e-6)
