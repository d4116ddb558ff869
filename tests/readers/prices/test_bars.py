import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gluonts_eval as ge

FIELDS = ["open", "high", "low", "close", "volume"]


def candles(length=96, seed=0, level=100):
    rng = np.random.default_rng(seed)
    ticks = level * np.exp(rng.normal(0, 0.004, (length, 8)).cumsum()).reshape(length, 8)
    columns = [ticks[:, 0], ticks.max(axis=1), ticks.min(axis=1), ticks[:, -1], rng.lognormal(8, 1, length)]
    times = pd.date_range("2024-01-01", periods=length, freq="h", tz="UTC", name="time")
    return pd.DataFrame(dict(zip(FIELDS, columns, strict=True)), times).round(4)


def in_seconds(frame):
    return frame.set_axis(frame.index.asi8 // 10**9)


def as_bars(**assets):
    return pd.concat(assets, axis=1).swaplevel(axis=1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "BTC.csv"


LAYOUTS = {
    "newest first": lambda bars: bars[::-1].to_csv(),
    "letters": lambda bars: bars.set_axis(list("ohlcv"), axis=1).to_csv(),
    "decimal commas": lambda bars: bars.set_axis(["Eröffnung", "Hoch", "Tief", "Schluss", "Volumen"], axis=1).to_csv(
        sep=";", decimal=","
    ),
    "unknown headings": lambda bars: bars.set_axis(["Otw", "Najw", "Najn", "Kurs", "Wolumen"], axis=1).to_csv(),
    "other volumes": lambda bars: bars.assign(taker_buy_volume=1.5, quote_volume=2.5).iloc[:, ::-1].to_csv(),
    "no header": lambda bars: in_seconds(bars.assign(trades=7)).to_csv(header=False),
    "low first": lambda bars: in_seconds(bars[["low", "high", "open", "close", "volume"]]).to_csv(header=False),
    "average price": lambda bars: in_seconds(bars.iloc[:, [0, 1, 2, 3, 0, 4]]).to_csv(header=False),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_bars(layout, path):
    path.write_text(LAYOUTS[layout](candles()), encoding="utf-8")
    bars = ge.read_bars(path, quiet=True)
    pd.testing.assert_frame_equal(bars, as_bars(BTC=candles()))
    pd.testing.assert_frame_equal(bars["close"], ge.read_prices(path, quiet=True))
    assert "volume from" in bars["close"].attrs["reading"]


@pytest.mark.parametrize("layout", ["long", "wide", "yfinance"])
def test_each_asset_keeps_its_own_bars(layout, path):
    assets = {"BTC": candles(), "ETH": candles(seed=1, level=5)}
    wide = as_bars(**assets)
    if layout == "long":
        pd.concat(assets, names=["symbol"]).to_csv(path)
    elif layout == "wide":
        wide.set_axis([f"{asset}_{field}" for field, asset in wide], axis=1).to_csv(path)
    else:
        wide.rename_axis(columns=["Price", "Ticker"]).to_csv(path)
    pd.testing.assert_frame_equal(ge.read_bars(path, quiet=True)[wide.columns], wide)
    if layout != "long":
        with pytest.raises(ge.InputError, match="cannot serve its 2 assets"):
            ge.read_bars(path, volume_column=6)


def test_longer_bars_are_those_that_pandas_makes(path):
    hours = candles(100).drop(candles().index[24:48])
    hours.to_csv(path)
    days = hours[:-4].resample("D").agg(dict(zip(FIELDS, ["first", "max", "min", "last", "sum"], strict=True)))
    pd.testing.assert_frame_equal(ge.read_bars(path, bar="1D", quiet=True), as_bars(BTC=days.replace(0, np.nan)))


def test_an_adjusted_close_adjusts_the_whole_bar(path):
    candles().assign(**{"Adj Close": candles()["close"] / 2}).to_csv(path)
    bars = ge.read_bars(path, price_column="Adj Close", quiet=True)
    np.testing.assert_allclose(bars, candles() / [2, 2, 2, 2, 1])


def test_two_volumes_for_one_time_are_asked_about(path):
    pd.concat([candles(), candles()[-1:].assign(volume=5.0)]).to_csv(path)
    with pytest.raises(ge.InputError, match=r"row 97 and .*row 98 give BTC two volumes.*duplicates="):
        ge.read_bars(path)
    assert ge.read_bars(path, duplicates="last", quiet=True)["volume"].iloc[-1, 0] == 5


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [("high", 1, "a high below"), ("low", 0, "not positive"), ("volume", -1, "negative"), ("volume", "2K", "number")],
)
def test_an_impossible_bar_is_refused_by_its_row(field, value, message, path):
    bars = candles().astype(object)
    bars.loc[bars.index[3], field] = value
    bars.to_csv(path)
    with pytest.raises(ge.InputError, match=f"row 5 .*{message}"):
        ge.read_bars(path)


def test_what_a_file_lacks_is_named(path):
    candles(200)[["close", "volume"]].rename(columns={"volume": "Umsatz"}).to_csv(path)
    with pytest.raises(ge.InputError, match=r"no open, high, low or volume.*volume_column="):
        ge.read_bars(path)
    bars = ge.read_bars(path, volume_column="Umsatz", quiet=True)
    assert "no high, no low" in bars.attrs["reading"]
    assert list(ge.bar_covariates(bars, "volume")) == ["volume"]
    with pytest.raises(ge.InputError, match=r'"range" needs the high and low .* BTC'):
        ge.bar_covariates(bars)
    with pytest.raises(ge.InputError, match='no "spread"'):
        ge.bar_covariates(bars, ["spread"])


def test_covariates_are_relative_to_the_last_week():
    late = candles(400, seed=1)[50:].assign(volume=0.0)
    bars = as_bars(BTC=candles(400), ETH=late)
    past, spread = ge.bar_covariates(bars), np.log(bars["high"] / bars["low"])
    pd.testing.assert_frame_equal(past["range"], np.sqrt(spread / spread.rolling(168).mean())[1:])
    assert past["volume"].index.equals(ge.log_returns(bars["close"]).index)
    assert set(past["volume"]["ETH"].dropna()) == {0}


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 100), st.integers(300, 400), st.sampled_from([1e-6, 1e9]))
def test_covariates_depend_on_neither_the_unit_nor_the_span_of_the_download(first, stop, unit):
    bars = as_bars(BTC=candles(400))
    for name, part in ge.bar_covariates(unit * bars[first:stop]).items():
        pd.testing.assert_frame_equal(part.dropna(), ge.bar_covariates(bars)[name][first + 166 : stop - 1], rtol=1e-9)


def test_the_bundled_bars_hold_the_bundled_closes():
    bars = ge.datasets.btc_hourly_bars()
    pd.testing.assert_frame_equal(bars["close"], ge.datasets.btc_hourly())
    assert bars.notna().all(axis=None)
