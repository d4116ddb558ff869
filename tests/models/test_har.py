import numpy as np
import pandas as pd
import pytest
from gluonts.model.predictor import Predictor
from hypothesis import given, settings
from hypothesis import strategies as st

import gluonts_eval as ge
from tests.helpers import START

DAYS = pd.Period("2000-01-03", "D")


def fitted(values, horizon=24, start=START):
    entry = {"item_id": "a", "start": start, "target": np.asarray(values, float)}
    return ge.models.Har(horizon).train([entry]), entry


def draw(predictor, entry, count=5000):
    np.random.seed(0)
    return next(predictor.predict([entry], num_samples=count))


def test_it_recovers_the_weights_and_the_volatility_of_its_own_process(rng):
    weights, spans, sizes = [0.15, 0.4, 0.3, 0.0, 0.15], (1, 7, 30, 90), [1.0] * 90

    def volatility():
        return np.dot(weights, [*(sum(sizes[-span:]) / span for span in spans), 1.0])

    for shock in rng.exponential(size=12_000):
        sizes.append(volatility() * shock)
    predictor, entry = fitted(sizes * rng.choice([-0.01, 0.01], len(sizes)), 1, DAYS)
    assert predictor.fits["a"]["weights"] == pytest.approx(weights, abs=0.1)
    assert np.abs(draw(predictor, entry).samples).mean() == pytest.approx(0.01 * volatility(), rel=0.1)


def test_it_widens_at_the_opening_of_a_market_that_closes(rng):
    times = pd.period_range(START, periods=24 * 7 * 30, freq="h")
    is_open = (times.hour >= 14) & (times.hour < 21) & (times.dayofweek < 5)
    values = np.where(is_open, rng.normal(size=len(times)) * np.where(times.hour == 14, 3, 1), np.nan)
    forecast = draw(*fitted(values, 168))
    spread = pd.Series(forecast.samples.std(axis=0), forecast.index)[is_open[:168]]
    assert spread[spread.index.hour == 14].mean() == pytest.approx(3, rel=0.2)
    assert spread[spread.index.hour != 14].mean() == pytest.approx(1, rel=0.2)


def test_the_shocks_keep_their_skew_and_lose_their_drift(rng):
    samples = draw(*fitted(1.2 - rng.exponential(size=3000), 1, DAYS), 20_000).samples
    low, high = np.quantile(samples, [0.01, 0.99])
    assert -low > 2.5 * high
    assert abs(samples.mean()) < 0.05


def test_a_pegged_coin_mostly_stays_put_even_after_a_break(rng):
    values = rng.choice([0, 1e-4, -1e-4], 3000, p=[0.9, 0.05, 0.05])
    values[[1500, 2999]] = -0.1
    samples = draw(*fitted(values)).samples
    assert (samples == 0).mean() == pytest.approx(0.9, abs=0.02)
    assert np.abs(samples).max() < 1


def test_short_and_constant_series_are_named(rng):
    short, flat = draw(*fitted(rng.normal(0, 0.01, 30))), draw(*fitted(np.zeros(500)))
    assert short.samples.std() == pytest.approx(0.01, rel=0.4)
    assert "history of a was short" in str(short.info)
    assert not flat.samples.any()
    assert "never moved" in str(flat.info)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 400), st.floats(0, 0.9), st.sampled_from(["15min", "h", "5h", "D", "B", "W", "M"]))
@pytest.mark.filterwarnings("ignore:Period")
def test_the_paths_are_finite_and_in_the_unit_of_the_returns(length, holes, freq):
    rng, start = np.random.default_rng(length), pd.Period("2001-01-01", freq)
    values = np.r_[1.0, rng.standard_t(3, length) * rng.choice([1, 0, np.nan], length, p=[1 - holes, *[holes / 2] * 2])]
    plain, small = (draw(*fitted(values * unit, 5, start), 50).samples for unit in (1, 1e-6))
    assert np.isfinite(plain).all()
    np.testing.assert_allclose(small * 1e6, plain, rtol=1e-4)


def test_it_comes_back_from_storage_the_same(rng, tmp_path):
    predictor, entry = fitted(rng.normal(size=600))
    predictor.serialize(tmp_path)
    np.testing.assert_array_equal(draw(Predictor.deserialize(tmp_path), entry).samples, draw(predictor, entry).samples)
