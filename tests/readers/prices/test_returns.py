import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge


def test_no_return_spans_a_gap_and_later_bars_keep_their_times():
    times = pd.date_range("2024", periods=6, freq="h", tz="UTC")
    prices = pd.DataFrame({"x": np.exp([0.0, 1, 3, 6, 10, 15])}, times).drop(times[2])
    for given in (prices, prices[::-1], prices.tz_convert("Asia/Tokyo")):
        returns = ge.log_returns(given)
        assert list(returns.index) == list(times[1:])
        np.testing.assert_allclose(returns["x"], [1, np.nan, np.nan, 4, 5])


def test_bad_prices_are_named():
    prices = pd.DataFrame({"x": [1.0, 0]}, pd.date_range("2024", periods=2))
    for given, message in [
        (prices, "x is 0 at 2024-01-02"),
        (prices.astype(str), "does not hold numbers"),
        ([1, 2], "pandas"),
    ]:
        with pytest.raises(ge.InputError, match=message):
            ge.log_returns(given)


def test_the_bundled_data():
    hourly, daily = ge.datasets.btc_hourly(), ge.datasets.crypto_daily()
    assert (hourly.count().iloc[0], hourly.iloc[-1, 0], str(hourly.index[-1])) == (
        20_111,
        8035.88,
        "2019-10-17 09:00:00+00:00",
    )
    assert (len(daily), daily.count().tolist()) == (1877, [1865, 788, 925])
