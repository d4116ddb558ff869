"""Which column is the price, which bar a stamp names, and whose prices a file holds."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.readers.prices.layout import find_bars

INPUTS = Path(__file__).parent / "inputs"


@pytest.fixture
def save(tmp_path):
    def saved(table, name="X.csv", **options):
        table.to_csv(tmp_path / name, **options)
        return tmp_path / name

    return saved


def walk(times, seed=0):
    steps = np.random.default_rng(seed).normal(0, 0.01, len(times))
    return pd.Series(100 * np.exp(steps.cumsum()), times, name="close").round(4)


def candles(rng, length=60, overnight=0.0):
    moves = rng.normal(0, 0.003, (length, 12))
    moves[:, 0] *= overnight
    paths = 50 * np.exp(moves.cumsum().reshape(length, 12))
    columns = [paths[:, 0], paths.max(axis=1), paths.min(axis=1), paths[:, -1], rng.lognormal(9, 0.4, length)]
    names = ["Apertura", "Massimo", "Minimo", "Chiusura", "Scambi"]
    return pd.DataFrame(dict(zip(names, columns, strict=True)), pd.bdate_range("2024", periods=length)).round(4)


def test_polish_headings_give_the_close():
    prices = ge.read_prices(INPUTS / "polish_headings.csv")
    assert list(prices) == ["polish_headings"]
    assert prices.iloc[:, 0].tolist() == pd.read_csv(INPUTS / "polish_headings.csv")["Zamkniecie"].tolist()


@pytest.mark.parametrize("order", list(permutations(range(4)))[::5])
@pytest.mark.parametrize("direction", [1, -1])
def test_the_close_is_found_in_any_order_of_columns_and_rows(order, direction, rng, save):
    bars = candles(rng, overnight=1.5)
    table = bars.iloc[::direction, [4, *order]].assign(Variazione="-0.5%")
    assert ge.read_prices(save(table))["X"].tolist() == bars["Chiusura"].tolist()


def test_parts_of_bars_and_several_assets_bars_are_asked_about(rng, save):
    bars = candles(rng)
    two = bars.join(7 * candles(rng), rsuffix=" B")
    for table in (bars.drop(columns="Apertura"), bars[["Chiusura", "Scambi"]], two):
        with pytest.raises(ge.InputError, match=r"Chiusura.*price_column="):
            ge.read_prices(save(table))
    assert list(ge.read_prices(save(two), price_column=["Chiusura", "Chiusura B"])) == ["Chiusura", "Chiusura B"]


def test_foreign_bars_with_day_numbers_units_or_a_broken_cell(rng, save):
    bars = candles(rng)
    serial = bars.set_axis((bars.index - pd.Timestamp("1899-12-30")).days.rename("Giorno"))
    units = pd.DataFrame("-", ["-"], bars.columns)
    for table in (serial, pd.concat([units, bars]).rename_axis("Giorno")):
        assert ge.read_prices(save(table))["X"].tolist() == bars["Chiusura"].tolist()
    with pytest.raises(ge.InputError, match='row 2 has "#REF!"'):
        ge.read_prices(save(bars.assign(Chiusura=["#REF!", *bars["Chiusura"][1:]])))


@pytest.mark.parametrize("length", [30, 200])
@pytest.mark.parametrize("correlation", [0, 0.9])
def test_bars_and_assets_are_seldom_confused(length, correlation, rng):
    def assets():
        moves = np.sqrt(1 - correlation) * rng.normal(size=(5, length)) + np.sqrt(correlation) * rng.normal(size=length)
        return rng.uniform(90, 120, (5, 1)) * np.exp(0.01 * moves.cumsum(axis=1))

    mistaken = [bars for _ in range(200) for bars in find_bars(dict(enumerate(assets())), True)]
    assert len(mistaken) <= 6
    assert all(bars.close is None for bars in mistaken)
    for overnight in (0, 2, 6) * 20:
        (bars,) = find_bars(dict(enumerate(candles(rng, length, overnight).to_numpy().T)), True)
        assert bars in [(1, 2, 0, 3), (1, 2, None, None)]


def test_a_zone_in_the_heading_is_asked_about():
    with pytest.raises(ge.InputError, match=r"CAT.*timezone="):
        ge.read_prices(INPUTS / "zone_in_heading.csv")
    prices = ge.read_prices(INPUTS / "zone_in_heading.csv", timezone="Africa/Maputo")
    assert prices.index[0] == pd.Timestamp("2024-01-14 22:00Z")


def test_other_headings_with_and_without_a_zone(save):
    hours = walk(pd.date_range("2024", periods=9, freq="h"))
    for heading in ("time_ist", "Zeit [MEZ]", "Time (New York)", "Date Asia/Tokyo", "Local time", "Time ET"):
        with pytest.raises(ge.InputError, match="timezone="):
            ge.read_prices(save(hours.rename_axis(heading)))
        assert len(ge.read_prices(save(hours.tz_localize("Asia/Tokyo").rename_axis(heading)))) == 9
    for heading in ("Time (UTC)", "Gmt time", "Date (yyyy-mm-dd hh:mm)", "START", "dt", "last_updated", "Time (UTC+0)"):
        assert ge.read_prices(save(hours.rename_axis(heading))).index[0].hour == 0


@pytest.mark.parametrize(
    ("name", "timezone", "first"),
    [
        ("local_days_in_utc", "Europe/Berlin", "2023-08-07"),
        ("local_days_in_utc", None, "2023-08-07"),
        ("fx_days", None, "2023-10-23"),
        ("fx_days", "America/New_York", "2023-10-23"),
    ],
)
def test_days_that_open_the_evening_before(name, timezone, first):
    prices = ge.read_prices(INPUTS / f"{name}.csv", timezone=timezone)
    assert (str(prices.index[0].date()), prices.index.freqstr) == (first, "B")
    assert ge.log_returns(prices).count().iloc[0] == 29


@pytest.mark.parametrize(
    ("zone", "clock", "week"),
    [
        ("Asia/Tokyo", "0h", "Mon Tue Wed Thu Fri"),
        ("Asia/Kolkata", "0h", "Mon Tue Wed Thu Fri"),
        ("Europe/London", "0h", "Mon Tue Wed Thu Fri"),
        ("Pacific/Auckland", "0h", "Mon Tue Wed Thu Fri"),
        ("Australia/Sydney", "10h", "Mon Tue Wed Thu Fri"),
        ("America/New_York", "9.5h", "Mon Tue Wed Thu Fri"),
        ("America/New_York", "16h", "Mon Tue Wed Thu Fri"),
        ("Asia/Jerusalem", "0h", "Sun Mon Tue Wed Thu"),
        ("Asia/Jerusalem", "10h", "Sun Mon Tue Wed Thu"),
        ("Europe/Berlin", "0h", "Mon Tue Wed Thu Fri Sat Sun"),
    ],
)
@pytest.mark.parametrize("told", [False, True])
def test_daily_bars_in_utc_keep_their_markets_dates(zone, clock, week, told, save):
    closes = walk(pd.bdate_range("2023-02-06", "2023-05-12", freq="C", weekmask=week))
    stamps = (closes.index + pd.Timedelta(clock)).tz_localize(zone).tz_convert("UTC")
    prices = ge.read_prices(save(closes.set_axis(stamps)), timezone=zone if told else None)
    assert prices["X"].dropna().tz_localize(None).to_dict() == closes.to_dict()
    assert ge.log_returns(prices)["X"].count() == len(closes) - 1


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Sydney"])
def test_hours_become_their_markets_days(zone, save):
    hours = pd.date_range("2023-10-16", "2023-11-18", freq="h", tz=zone)
    if zone == "America/New_York":  # A currency, whose day starts at 17:00.
        days = (hours.tz_localize(None) + pd.Timedelta("7h")).normalize()
    else:
        days = hours.tz_localize(None).normalize().where((hours.hour >= 10) & (hours.hour < 16))
    closes, days = walk(hours)[days.dayofweek < 5], days[days.dayofweek < 5]
    for written in (closes, closes.tz_convert("UTC")):
        prices = ge.read_prices(save(written), bar="1D")["X"].tz_localize(None)
        whole_days = closes.groupby(days).last()[int(zone == "America/New_York") :]
        assert prices.to_dict() == whole_days.to_dict()


@pytest.mark.parametrize(
    ("heading", "freq", "early", "bar"),
    [
        ("snapped_at", "D", "0s", None),
        ("snapped_at", "D", "0s", "1W"),
        ("close_time", "h", "1ms", None),
        ("End time", "h", "0s", "1D"),
    ],
)
def test_prices_stamped_with_their_moment_line_up_with_bars(heading, freq, early, bar, save):
    bars = walk(pd.date_range("2024-01-01", periods=240, freq=freq, tz="UTC", name="open_time"))
    moments = bars.set_axis((bars.index + bars.index.freq - pd.Timedelta(early)).rename(heading))
    prices = ge.read_prices(save(bars, "Binance.csv"), save(moments.rename("price"), "CoinGecko.csv"), bar=bar)
    assert prices["Binance"].tolist() == prices["CoinGecko"].tolist()
    assert ge.log_returns(prices).corr().iloc[0, 1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("freq", "other", "bar"), [("7D", "3D", "1W"), ("7D", "6D", None), ("4h", "1h", "4h"), ("h", "30min", "1h")]
)
def test_bars_that_open_at_different_times_are_refused(freq, other, bar, save):
    closes = walk(pd.date_range("2024-01-01", periods=20, freq=freq))
    first, shifted = save(closes, "A.csv"), save(closes.shift(freq=other), "B.csv")
    with pytest.raises(ge.InputError, match="B open on other days or at other times than those of A"):
        ge.read_prices(first, shifted, bar=bar)
    assert ge.read_prices(shifted, save(closes.shift(freq=other), "C.csv"), bar=bar).count().tolist() == [20, 20]


@pytest.mark.parametrize(
    ("freq", "end", "bar", "last", "unfinished"),
    [
        ("h", "2024-01-09 00:00", "1D", "2024-01-08", "2024-01-09"),
        ("h", "2024-01-09 23:00", "1D", "2024-01-09", None),
        ("B", "2024-02-14", "1W", "2024-02-05", "2024-02-12"),
        ("B", "2024-02-16", "1W", "2024-02-12", None),
        ("D", "2024-05-20", "1M", "2024-04-01", "2024-05-01"),
        ("B", "2024-05-31", "1M", "2024-05-01", None),
    ],
)
def test_an_unfinished_bar_is_left_out_and_named(freq, end, bar, last, unfinished, save):
    prices = ge.read_prices(save(walk(pd.date_range("2024-01-01", end, freq=freq))), bar=bar)
    assert str(prices.index[-1].date()) == last
    assert (f"unfinished bar of {unfinished or ''}" in prices.attrs["reading"]) == bool(unfinished)


@pytest.mark.parametrize(("heading", "options"), [("close", {"price_column": "close"}), ("load", {})])
def test_files_that_share_a_heading_are_named_by_file(heading, options, save):
    days = pd.date_range("2024", periods=9)
    files = [save(walk(days, n).rename(heading), f"{name}.csv") for n, name in enumerate(["north", "south"])]
    assert list(ge.read_prices(files, positive=False, **options)) == ["north", "south"]
    assert list(ge.read_prices(files[0], positive=False, **options)) == ["load" if heading == "load" else "north"]


@pytest.mark.parametrize(
    ("first", "second", "asset"),
    [
        (
            "Bitcoin_1_1_2023-2_4_2024_historical_data_coinmarketcap",
            "Bitcoin_12_31_2023-10_14_2024_historical_data_coinmarketcap",
            "Bitcoin",
        ),
        ("FX_EURUSD, 1D", "FX_EURUSD, 1D (1)", "FX_EURUSD"),
        ("NASDAQ_AAPL, 60_3fa9c", "NASDAQ_AAPL, 60", "NASDAQ_AAPL"),
        ("SAP 01.01.2024-05.01.2024", "SAP 06.01.2024", "SAP"),
    ],
)
def test_downloads_of_one_asset_are_joined(first, second, asset, save):
    closes = walk(pd.date_range("2024", periods=9))
    prices = ge.read_prices(save(closes[:6], f"{first}.csv"), save(closes[4:], f"{second}.csv"))
    assert prices.count().to_dict() == {asset: 9}


def test_unix_time_before_1970():
    prices = ge.read_prices(INPUTS / "before_1970.csv")
    assert (prices.count().iloc[0], str(prices.index[0].date())) == (12, "1965-01-04")


@pytest.mark.parametrize("start", ["1962-01-02", "1969-06-02", "1971-02-01"])
@pytest.mark.parametrize("per_second", [1, 1000])
def test_unix_time_around_1970(start, per_second, save):
    closes = walk(pd.bdate_range(start, "1975"))
    stamps = pd.Index((closes.index - pd.Timestamp(0)) // pd.Timedelta("1s") * per_second, name="time")
    assert ge.read_prices(save(closes.set_axis(stamps)))["X"].tz_localize(None).to_dict() == closes.to_dict()


def test_late_stamps_are_advised_to_keep_their_bar_length(save):
    with pytest.raises(ge.InputError, match='bar="1h"'):
        ge.read_prices(INPUTS / "late_stamps.csv")
    assert ge.read_prices(INPUTS / "late_stamps.csv", bar="1h").count().iloc[0] == 12
    times = pd.date_range("2024", periods=20, freq="15min") + pd.to_timedelta(7 * (np.arange(20) == 9), "s")
    with pytest.raises(ge.InputError, match='bar="15min"'):
        ge.read_prices(save(walk(times)))


def test_the_returns_lost_to_gaps_are_counted_and_dated():
    prices = walk(pd.bdate_range("2024-03-04", "2024-04-30")).drop(pd.to_datetime(["2024-03-13", "2024-03-29"]))
    returns = ge.log_returns(prices)
    assert returns.count() == len(prices) - 2
    assert returns.attrs["reading"] == "close: 1 return(s) across gaps in the data left out, at 2024-03-14."
