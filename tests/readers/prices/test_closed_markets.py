"""From a price file to the verdict, for assets that close and data that may be returns."""

import numpy as np
import pandas as pd
import pytest
from gluonts.model.forecast import SampleForecast
from gluonts.model.predictor import Predictor

import gluonts_eval as ge

CALM, FALL = 0.004, -0.03


class Calm(Predictor):
    """Right about the open hours, and blind to what happens between them."""

    def predict(self, dataset, num_samples=200, **_):
        for entry in dataset:
            known = len(entry["target"])
            paths = np.random.default_rng(known).normal(0, CALM, (num_samples, self.prediction_length))
            yield SampleForecast(paths, entry["start"] + known, entry["item_id"])


def run(data, horizon=5, windows=3, **options):
    models = {"calm": Calm(horizon)}
    return ge.backtest(models, data, prediction_length=horizon, windows=windows, progress=False, **options)


def closes(times, rng, fall):
    """Prices that move by `fall` across each closure, and their returns."""
    gaps = times.to_series().diff()
    moves = pd.Series(rng.normal(0, CALM, len(times)) + fall * (gaps > gaps.min()), times)
    return (100 * np.exp(moves.cumsum())).rename("close"), moves[1:]


@pytest.mark.parametrize("fall", [FALL, 0])
@pytest.mark.parametrize("freq", ["h", "D"])
def test_falls_across_closures_are_kept_summed_and_caught(freq, fall, rng, tmp_path):
    if freq == "h":
        hours = pd.date_range("2024-01-22 00:30", "2024-05-24", freq="h", tz="America/New_York")
        times, horizon = hours[(hours.dayofweek < 5) & (hours.hour >= 9) & (hours.hour < 16)], 24
    else:
        times, horizon = pd.bdate_range("2021-01-04", "2023-03-31", tz="UTC"), 7
        closes(pd.date_range(times[0], times[-1]), rng, 0)[0].to_csv(tmp_path / "coin.csv")
    stock, moves = closes(times, rng, fall)
    stock.to_csv(tmp_path / "stock.csv")
    returns = ge.log_returns(ge.read_prices(tmp_path / "*.csv", quiet=True))
    np.testing.assert_allclose(returns["stock"].dropna(), moves, atol=1e-9)

    run(returns, horizon, 100, stride=horizon, num_samples=200, out=tmp_path / "run")
    panel = ge.load(tmp_path / "run").select(items="stock")
    assert panel.about.is_return
    np.testing.assert_array_equal(panel.expected, np.isfinite(panel.observed))
    total, opens = panel.total(), panel.expected.any(axis=1)
    np.testing.assert_allclose(total.observed[:, 0], np.where(opens, np.nansum(panel.observed, axis=1), np.nan))
    assert opens.sum() > 70
    for judged in (panel, total):
        row = ge.risk(judged, levels=[0.95]).table.iloc[0]
        assert (row["breaches"] > 3 * row["expected"]) == bool(fall)
        assert row["verdict"] == ge.risk(judged, levels=[0.95]).table["verdict"].iloc[0]


def test_a_backtest_tells_returns_by_their_values():
    returns = ge.log_returns(ge.datasets.crypto_daily().dropna())
    assert run(returns @ np.array([0.5, 0.3, 0.2])).about.is_return
    assert not run(np.exp(returns.cumsum())).about.is_return
    with pytest.raises(ge.InputError, match='is_return=True and unit="%"'):
        run(100 * returns)
    stated = run(100 * returns, is_return=True, unit="%").about
    assert (stated.is_return, stated.unit) == (True, "%")
