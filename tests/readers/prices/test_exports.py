"""Exports whose stamps or columns are not what they seem."""

from pathlib import Path

import pandas as pd
import pytest

import gluonts_eval as ge

INPUTS = Path(__file__).parent / "inputs"


def test_a_first_bar_that_the_data_starts_within_is_left_out_and_named(tmp_path):
    prices = ge.read_prices(INPUTS / "starts_in_the_evening.csv", bar="1D")
    assert prices.index.day.tolist() == [2, 3, 4]
    assert "2031-03-01" in prices.attrs["reading"]
    ge.datasets.crypto_daily().iloc[:, 0]["2019-01-20":"2019-05-31"].to_csv(tmp_path / "BTC.csv")
    assert ge.read_prices(tmp_path / "BTC.csv", bar="1M").index.month.tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize(("name", "bar"), [("hourly_stamps_minutes_late", "1h"), ("funding_rate_in_open", "8h")])
def test_uneven_stamps_get_advice_that_works(name, bar):
    options = {"positive": False, "price_column": 2}
    with pytest.raises(ge.InputError, match=f'bar="{bar}"'):
        ge.read_prices(INPUTS / f"{name}.csv", **options)
    assert ge.read_prices(INPUTS / f"{name}.csv", bar=bar, **options).notna().mean().item() > 0.99


def test_a_close_that_is_always_zero_is_asked_about(tmp_path):
    pd.read_csv(INPUTS / "funding_rate_in_open.csv").iloc[:, [0, 1, 4]].to_json(
        tmp_path / "rate.json", orient="records"
    )
    for path in (INPUTS / "funding_rate_in_open.csv", tmp_path / "rate.json"):
        with pytest.raises(ge.InputError, match="price_column="):
            ge.read_prices(path, positive=False)


def candles(path, delay=0, more=()):
    bars = ge.datasets.btc_hourly_bars().droplevel(1, axis=1)[:30]
    rows = bars[["open", "high", "low", "close"]].set_axis(bars.index.asi8 // 10**6 + delay).reset_index()
    rows.assign(**dict(more)).to_json(path, orient="values")
    return bars


@pytest.mark.parametrize("reader", [ge.read_prices, lambda *given, **options: ge.read_bars(*given, **options)["close"]])
def test_times_may_mark_the_close(reader, tmp_path):
    bars = candles(tmp_path / "BTC.json", delay=3_600_000)
    assert reader(tmp_path / "BTC.json", stamps="close")["BTC"].to_dict() == bars["close"].to_dict()


@pytest.mark.parametrize("flags", [[1] * 29 + [0], [1] * 30])
def test_a_flag_is_no_volume(flags, tmp_path):
    candles(tmp_path / "BTC.json", more={"confirm": flags})
    assert ge.read_bars(tmp_path / "BTC.json")["volume"].isna().all(axis=None)


def test_a_series_named_c_is_not_taken_for_the_close(tmp_path):
    for headings, assets in {"a,b,c": ["a", "b", "c"], "o,h,c": ["x"]}.items():
        (tmp_path / "x.csv").write_text(f"date,{headings}\n2024-01-30,1,3,2\n2024-01-31,2,4,3\n")
        assert list(ge.read_prices(tmp_path / "x.csv", quiet=True)) == assets
