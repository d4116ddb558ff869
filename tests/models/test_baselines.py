import numpy as np
import pandas as pd
import pytest
from arch import arch_model
from arch.univariate.base import ARCHModelResult

import gluonts_eval as ge
from tests.helpers import START, returns


def paths(predictor, values, count=20_000, start=START):
    np.random.seed(0)
    return next(
        predictor.predict([{"item_id": "a", "start": start, "target": np.asarray(values, float)}], num_samples=count)
    ).samples


def garch_series(length=3000):
    rng, variance, values = np.random.default_rng(0), 1.0, []
    for shock in rng.standard_t(8, length) * np.sqrt(6 / 8):
        values.append(np.sqrt(variance) * shock)
        variance = 0.05 + 0.1 * values[-1] ** 2 + 0.85 * variance
    return np.array(values)


def test_ewma_has_the_variance_that_pandas_gives(rng):
    values = rng.normal(size=300) * np.linspace(1, 3, 300)
    values[290] = np.nan
    expected = pd.Series(values**2).ewm(alpha=0.03, ignore_na=True).mean().iloc[-1]
    assert paths(ge.models.Ewma(3), values).var() == pytest.approx(expected, rel=0.02)


def test_garch_on_raw_returns_has_the_variance_that_arch_forecasts():
    values = garch_series()
    expected = arch_model(values, mean="Zero", dist="t").fit(disp="off").forecast(horizon=10).variance.iloc[-1]
    predictor = ge.models.Garch(10).train([{"item_id": "a", "start": START, "target": values / 1000}])
    assert 1e6 * paths(predictor, values / 1000, 100_000).var(axis=0) == pytest.approx(expected.to_numpy(), rel=0.03)


def test_garch_converges_on_the_bundled_bitcoin_where_a_first_try_stalls():
    values = ge.log_returns(ge.datasets.btc_hourly()).iloc[:15_111, 0].to_numpy()
    assert ge.models.Garch(1).train([{"item_id": "a", "start": START, "target": values}]).fits["a"]["note"] == ""


def test_seasonal_garch_widens_at_the_busy_hour():
    values = garch_series(2400) * np.where(np.arange(2400) % 24 == 5, 3, 1)
    spread = paths(
        ge.models.Garch(24, seasonal=True).train([{"item_id": "a", "start": START, "target": values}]), values
    ).std(axis=0)
    assert spread[5] / np.median(spread) == pytest.approx(3, rel=0.25)


def test_a_fit_that_did_not_converge_is_said_so_in_the_report(monkeypatch, tmp_path):
    monkeypatch.setattr(ARCHModelResult, "convergence_flag", 8)
    panel = ge.backtest({"garch": ge.models.Garch(1)}, returns(), prediction_length=1, windows=3, progress=False)
    assert "The GARCH fit for a did not converge" in ge.report(panel, tmp_path).read_text()


def test_bootstrap_draws_only_from_its_window():
    assert set(paths(ge.models.Bootstrap(2, window=3), [9, 1, 2, np.nan, 3]).ravel()) == {1, 2, 3}


def test_seasonal_naive_repeats_the_week_across_a_gap():
    values = np.tile(np.arange(7.0), 5)
    values[-3] = np.nan
    assert (
        paths(ge.models.SeasonalNaive(9), values, 2, pd.Period("2024", "D")).tolist()
        == [[0, 1, 2, 3, 4, 5, 6, 0, 1]] * 2
    )


def test_seasonal_naive_is_calibrated_on_a_seasonal_walk(rng):
    data = returns(2400, "abcd")
    data[:] = rng.normal(size=(100, 24, 4)).cumsum(axis=0).reshape(-1, 4)
    panel = ge.backtest(
        {"m": ge.models.SeasonalNaive(30)}, data, prediction_length=30, windows=50, num_samples=100, progress=False
    )
    assert ge.coverage(panel, levels=[0.9], by=None).table["coverage"][0] == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("kind", ["pegged", "hardly moves", "halted", "rounding dust"])
def test_a_collapsed_garch_fit_is_named_and_replaced(kind, rng):
    values, chance = garch_series(1500), rng.random(1500)
    values = {
        "pegged": 1e-4 * np.sign(values) * (chance > 0.65),
        "hardly moves": 1e-4 * np.sign(values) * (chance > 0.95),
        "halted": np.where(np.abs(np.arange(1500) - 400) < 300, 0, values),
        "rounding dust": values * np.where(chance > 0.65, 1, 1e-9),
    }[kind]
    predictor = ge.models.Garch(6).train([{"item_id": "a", "start": START, "target": values}])
    assert "The GARCH fit for a collapsed" in predictor.fits["a"]["note"]
    assert np.abs(paths(predictor, values)).mean() == pytest.approx(np.abs(values[-700:]).mean(), rel=0.15)


def test_garch_fitted_to_plain_noise_keeps_its_spread_long_after(rng):
    entries = [{"item_id": k, "start": START, "target": v} for k, v in enumerate(rng.normal(0, 0.01, (30, 2300)))]
    predictor = ge.models.Garch(1).train([entry | {"target": entry["target"][:300]} for entry in entries])
    spreads = np.array([forecast.samples.std() for forecast in predictor.predict(entries, num_samples=4000)])
    assert np.abs(spreads / 0.01 - 1).max() < 0.25


@pytest.mark.parametrize("degrees", [2, 3, 30])
def test_heavy_tails_and_a_few_zeros_are_no_collapse(degrees, rng):
    values = rng.standard_t(degrees, (4, 400)) * (rng.random((4, 400)) > 0.1)
    fits = ge.models.Garch(1).train([{"item_id": k, "start": START, "target": v} for k, v in enumerate(values)]).fits
    assert not any(fit.get("collapsed") for fit in fits.values())
