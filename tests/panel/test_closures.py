import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gluonts_eval as ge
from gluonts_eval.panel.closures import closed_marks, closed_steps

WEEK = (0, 1, 2, 3, 4)
# Each is (zone, weekdays, local hours).
MARKETS = {
    "new york": ("America/New_York", WEEK, range(9, 16)),
    "tokyo, with lunch": ("Asia/Tokyo", WEEK, (9, 10, 13, 14)),
    "sydney": ("Australia/Sydney", WEEK, range(10, 16)),
    "tel aviv": ("Asia/Jerusalem", (6, 0, 1, 2, 3), range(10, 17)),
    "round the clock": ("Europe/Athens", WEEK, range(24)),
    "every day": ("Europe/London", range(7), range(8, 20)),
}


def market(name, start="2023-01-09", end="2023-12-15"):
    zone, days, hours = MARKETS[name]
    times = pd.date_range(start, end, freq="h", tz="UTC").tz_convert(zone)
    return pd.Series(np.where(times.dayofweek.isin(days) & times.hour.isin(hours), 1.0, np.nan), times)


def gaps(series, freq="h"):
    first = series.index[0] if series.index.tz is None else series.index[0].tz_convert(None)
    closed = closed_steps(series.to_numpy(), pd.Period(first, freq))
    assert not (closed & series.notna()).any()
    return series.index[series.isna() & ~closed]


@pytest.mark.parametrize("name", MARKETS)
def test_any_week_is_learnt_and_true_gaps_stay(name):
    series = market(name)
    assert gaps(series).empty
    trading = series.dropna()
    lost = trading.index[[40, 333]].union(trading["2023-03-01":"2023-03-01"].index)
    lost = lost.union(trading["2023-07-10":"2023-08-20"].index)
    series[lost] = np.nan
    assert list(gaps(series)) == list(lost)


def test_eight_days_of_bars_show_their_weekend():
    assert gaps(market("new york", "2023-02-07", "2023-02-15")).empty


@pytest.mark.parametrize("rate", [0.02, 0.2, 0.5, 0.8])
@pytest.mark.parametrize(("freq", "length"), [("h", 5000), ("D", 2000)])
def test_random_gaps_are_hardly_ever_taken_for_closures(rate, freq, length, rng):
    values = np.where(rng.random((10, length)) < rate, np.nan, 1)
    closed = np.array([closed_steps(row, pd.Period("2020-01-01", freq)) for row in values])
    assert closed.sum() < 0.02 * np.isnan(values).sum()


@pytest.mark.parametrize("freq", ["B", "D"])
def test_holidays_are_common_ones_or_come_every_year(freq):
    days = pd.date_range("2021-01-04", "2023-12-29", freq=freq)
    series = pd.Series(np.where(days.dayofweek < 5, 1.0, np.nan), days)
    series[(days.month == 10) & (days.day <= 7)] = np.nan
    series[pd.to_datetime(["2022-04-15", "2022-12-26", "2023-11-23", "2022-03-09"])] = np.nan
    assert list(gaps(series, freq)) == [pd.Timestamp("2022-03-09")]


def test_a_half_day_is_closed_but_a_coin_has_no_holidays():
    stock = market("new york")
    stock["2023-11-23":"2023-11-23"] = stock["2023-11-24 13:00":"2023-11-24 16:00"] = np.nan
    assert gaps(stock).empty
    coin = pd.Series(1.0, pd.date_range("2023-01-01", "2023-12-31"))
    coin["2023-12-25"] = np.nan
    assert len(gaps(coin, "D")) == 1


def test_marks():
    values, monday = np.tile([1, 1, 1, 1, 1, np.nan, np.nan], 5), pd.Period("2024-03-04", "D")
    values[8] = np.nan
    assert closed_marks(values, monday, np.array([0, 3, 7, 32]), 3).tolist() == ["", "001", "", "011"]
    assert closed_marks(values, pd.Period("2024", "M"), np.array([3]), 3).tolist() == [""]
    assert closed_marks(values, monday, np.array([]), 3).tolist() == []


@given(st.sampled_from(list(MARKETS)), st.integers(0, 300), st.integers(0, 99))
def test_the_returns_of_a_market_without_gaps_add_up_to_its_whole_move(name, offset, seed):
    start = pd.Timestamp("2023-04-20") + pd.Timedelta(hours=offset)
    prices = market(name, start, "2023-06-15").dropna()
    prices[:] = np.exp(np.random.default_rng(seed).normal(0, 0.01, len(prices)).cumsum())
    returns = ge.log_returns(prices)
    np.testing.assert_allclose(returns.dropna(), np.diff(np.log(prices)), atol=1e-12)


def test_sums_run_over_the_open_steps(rng):
    outcomes = np.array([[[1, np.nan, 2], [np.nan] * 3, [np.nan, 4, 5], [1, np.nan, 2]]])
    origins = pd.period_range("2024", periods=12, freq="D")[::3]
    contents = ge.Panel.from_arrays(np.ones((1, 4, 3)), {"m": np.ones((1, 4, 5, 3))}, origins=origins).contents
    cases = contents.cases.assign(closed=["010", "111", "100", ""])
    panel = ge.Panel(contents._replace(cases=cases, observed=outcomes[0]))
    assert panel.select(horizon=2).expected[:, 0].tolist() == [False, False, True, True]
    total, running = panel.total(), panel.cumulative()
    np.testing.assert_array_equal(total.observed[:, 0], [3, np.nan, 9, np.nan])
    assert total.expected[:, 0].tolist() == [True, False, True, True]
    assert total.take(np.array([0, 2, 3])).samples("m")[:, 0, 0].tolist() == [2, 2, 3]
    np.testing.assert_array_equal(running.observed[[0, 2]], [[1, 1, 3], [np.nan, 4, 9]])
    assert running.expected[2].tolist() == [False, True, True]
