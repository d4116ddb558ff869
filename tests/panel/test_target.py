import numpy as np
import pytest

import gluonts_eval as ge
from gluonts_eval.panel.target import is_return, looks_like_prices


@pytest.fixture(scope="module", params=["h", "D"])
def real(request):
    prices = ge.datasets.btc_hourly()[-2000:] if request.param == "h" else ge.datasets.crypto_daily()
    return list(ge.log_returns(prices).to_numpy().T), request.param


def demand(rng, length=600):
    return 50 + 20 * np.sin(np.arange(length) * np.pi / 12) + rng.normal(0, 2, length)


def test_returns_are_known_in_any_company(real, rng):
    returns, freq = real
    pegged = np.diff(np.log(1 + 1e-4 * rng.choice([-1, 0, 0, 0, 0, 1], 500)))
    odd = [np.zeros(500), np.ones(500), pegged, np.r_[np.full(497, np.nan), 0.1, 0.2, 0.3], np.full(9, np.nan)]
    for series in (returns, returns + odd, [np.mean(returns, axis=0)], [np.array(returns)]):
        assert is_return(series, freq, None, "")
    assert not is_return(returns, freq, False, "")


def test_percent_is_asked_about_until_it_is_stated(real):
    percent, freq = [100 * row for row in real[0]], real[1]
    for stated in (None, True):
        with pytest.raises(ge.InputError, match='is_return=True and unit="%"'):
            is_return(percent, freq, stated, "")
    assert is_return(percent, freq, True, "%")


def test_prices_are_not_returns_whatever_is_stated(real):
    for level in (1e-5, 1, 1e4):
        prices = [level * np.exp(row[np.isfinite(row)].cumsum()) for row in real[0]]
        assert all(map(looks_like_prices, prices))
        assert not is_return(prices, real[1], None, "")
        with pytest.raises(ge.InputError, match="look like prices"):
            is_return(prices, real[1], True, "")


@pytest.mark.parametrize("freq", ["min", "h", "B", "W-SUN", "M", "Y"])
def test_plain_data_is_not_asked_about(freq, rng):
    for length in (12, 60, 500):
        assert is_return([rng.normal(0, 0.01, length)], freq, None, "")
        for values in (rng.normal(size=length), rng.uniform(0, 0.01, length), demand(rng), np.zeros(length)):
            assert not is_return([values], freq, None, "")
    assert not is_return([(demand(rng) - 50) / 1e4], freq, None, "")


def test_how_often_noise_and_heavy_tails_are_asked_about(rng):
    def asked(values):
        try:
            return is_return(list(values), "h", None, "")
        except ge.InputError:
            return True

    assert np.mean([asked(rng.normal(size=(2, 400))) for _ in range(500)]) < 0.005
    assert np.mean([asked(rng.standard_t(5, (2, 400))) for _ in range(200)]) > 0.97


def test_only_random_walks_look_like_prices(rng):
    for length in (60, 1000):
        assert np.mean([looks_like_prices(np.exp(rng.normal(0, 0.01, length).cumsum())) for _ in range(100)]) > 0.95
    airline = np.exp(np.arange(144) / 100 + 0.2 * np.sin(np.arange(144) * np.pi / 6) + rng.normal(0, 0.02, 144))
    others = (demand(rng), airline, rng.poisson(9, 300) + 1, np.ones(99), rng.normal(size=300).cumsum() - 99)
    assert not any(map(looks_like_prices, others))
