import gzip
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gluonts_eval as ge
from gluonts_eval.readers.text import files as sheets
from tests.helpers import SHARED

TIMES = pd.date_range("2024-01-12 22:00", periods=6, freq="h", tz="UTC")
DAYS = pd.date_range("2024-01-10", periods=6, freq="D", tz="UTC")
CLOSES = [998.5, 1001.25, 1234.5, 1200.0, 1190.75, 1210.0]
OHLC = "{o},{h},{l},{c}"
# Each is (lines above the data, one row, the times).
LAYOUTS = {
    "binance": ("open_time,open,high,low,close,volume,close_time", "{ms}," + OHLC + ",5.5,{ms}", TIMES),
    "binance without header": ("", "{ms}," + OHLC + ",5.5,{ms},9,9,9,9,0", TIMES),
    "binance in microseconds": ("", "{ms}000," + OHLC + ",5.5,{ms}999,9,9,9,9,0", TIMES),
    "kraken": ("", "{s}," + OHLC + ",0.1,1", TIMES),
    "bitvavo": ("Datetime,Open,High,Low,Close,Volume", "{t:%Y-%m-%dT%H:%M:%S.000+0000}," + OHLC + ",5", TIMES),
    "coingecko": ("snapped_at,price,market_cap,total_volume", "{end:%Y-%m-%d %H:%M:%S} UTC,{c},7000000000.5,9", DAYS),
    "coinmarketcap": (
        "\ufefftimeOpen;timeClose;name;open;close",
        '"{t:%Y-%m-%d}T00:00:00.000Z";"{t:%Y-%m-%d}T23:59:59.999Z";"2781";{o};{c}',
        DAYS,
    ),
    "am and pm": (
        "Times are UTC,https://example.org\ndate,symbol,open,high,low,close",
        "{t:%Y-%m-%d %I-%p},XUSD," + OHLC,
        TIMES,
    ),
    "unix and date": (
        "https://example.org\nunix,date,symbol,open,high,low,close",
        "{ms},{t:%Y-%m-%d %H:%M:%S},X/USD," + OHLC,
        DAYS,
    ),
    "yahoo": ("Date,Open,High,Low,Close,Adj Close,Volume", "{t:%Y-%m-%d}," + OHLC + ",{l},5", DAYS),
    "yfinance": ("Price,Close,High\nTicker,X-USD,X-USD\nDate,,", "{t:%Y-%m-%d},{c},{h}", DAYS),
    "german spreadsheet": (
        "Kurse;;\nStand;31.01.2024;\n;;\nDatum;Uhrzeit;Schlusskurs",
        "{t:%d.%m.%Y;%H:%M};{german} €",
        TIMES,
    ),
    "us spreadsheet": ("DATE\tCLOSE", "{t.month}/{t.day}/{t:%y %I:%M\u202f%p}\t${c:,.2f}", TIMES),
    "month names": ('"Date","Price","Change %"', '"{t:%b %d, %Y}","{c:,.2f}","0.5%"', DAYS),
    "compact dates": ("date|close", "{t:%Y%m%d}|{c}", DAYS),
    "day numbers": ("Date,Close", "{serial},{c}", TIMES),
    "local midnight": ("Date,Close", "{t:%Y-%m-%d} 00:00:00-05:00,{c}", DAYS),
}


def lines_of(layout):
    above, row, times = LAYOUTS[layout]
    rows = []
    for t, c in zip(times, CLOSES, strict=True):
        german = f"{c:,.2f}".translate(str.maketrans(",.", ".,"))
        s = int(t.timestamp())
        rows.append(
            row.format(
                t=t,
                end=t + times.freq,
                s=s,
                ms=1000 * s,
                serial=round(25569 + s / 86400, 6),
                o=c - 1,
                h=c + 2,
                l=c - 3,
                c=c,
                german=german,
            )
        )
    return above.splitlines(), rows, times


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "X.csv").write_text(text, encoding="utf-8")
        return ge.read_prices(tmp_path / "X.csv", **options)

    return read_text


def assert_read(prices, times):
    assert (prices.shape[1], list(prices.index), list(prices.iloc[:, 0])) == (1, list(times), CLOSES)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, read):
    above, rows, times = lines_of(layout)
    assert_read(read("\n".join(above + rows)), times)


@given(
    st.sampled_from(list(LAYOUTS)),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.booleans(),
    st.booleans(),
)
def test_saving_again_changes_nothing(tmp_path_factory, layout, encoding, newline, newest_first, titled):
    above, rows, times = lines_of(layout)
    text = newline.join(
        ["My prices"] * titled
        + [line.lstrip("\ufeff").upper() for line in above]
        + rows[:: -1 if newest_first else 1]
        + ["End of report"] * titled
    )
    (path := tmp_path_factory.mktemp("saved") / "X.csv").write_bytes(text.encode(encoding))
    assert_read(ge.read_prices(path), times)


@pytest.mark.parametrize("ending", ["csv.gz", "zip", "parquet", "feather", "json", "json.gz", "xlsx"])
def test_formats(ending, tmp_path):
    table, path = pd.DataFrame({"date": TIMES, "open": 1.0, "close": CLOSES}), tmp_path / f"X.{ending}"
    bars = json.dumps([[t.value // 10**6, c, c + 1, c - 1, c, 5] for t, c in zip(TIMES, CLOSES, strict=True)]).encode()
    writers = {
        "parquet": table.set_index("date").tz_convert("Asia/Tokyo").to_parquet,
        "feather": table.to_feather,
        "json": lambda path: path.write_bytes(bars),
        "json.gz": lambda path: path.write_bytes(gzip.compress(bars)),
        "xlsx": lambda path: table.assign(date=TIMES.tz_localize(None)).to_excel(
            path, startrow=2, startcol=1, index=False
        ),
    }
    writers.get(ending, table.to_csv)(path)
    assert_read(ge.read_prices(path), TIMES)


@pytest.mark.skipif(not (SHARED / "exports").is_dir(), reason="real exports are not redistributed")
def test_real_exports():
    for name, expected in json.loads((SHARED / "exports" / "expected.json").read_text()).items():
        prices = ge.read_prices(SHARED / "exports" / name).iloc[:, 0]
        found = {"prices": prices.count(), "step": str(pd.Timedelta(prices.index.freq))}
        for end, at in {"first": 0, "last": -1}.items():
            found |= {f"{end}_time": prices.index[at].isoformat(), f"{end}_close": prices.iloc[at]}
        assert found == expected | {
            key: pytest.approx(expected[key], rel=1e-12) for key in ("first_close", "last_close")
        }, name


def test_months_are_joined_and_assets_become_columns(tmp_path, capsys):
    _, rows, _ = lines_of("binance without header")
    for name, part in {
        "BTCUSDT-1h-2024-01": rows[:2],
        "BTCUSDT-1h-2024-02": rows[1:3] + rows[4:],
        "ETH": rows[2:],
    }.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(part))
    prices = ge.read_prices(tmp_path / "BTCUSDT-1h-*.csv", [tmp_path / "ETH.csv"])
    assert prices.isna().sum().to_dict() == {"BTCUSDT": 1, "ETH": 2}
    said = capsys.readouterr().err
    assert all(
        fact in said
        for fact in ("values from column 5", "bars of 1 hour, from 2024-01-12 22:00", "1 missing bar. 1 repeated row")
    )
    assert list(ge.read_prices({"mine": tmp_path / "ETH.csv"})) == ["mine"]


def test_wide_and_long_agree_and_names_stay_as_typed(read):
    wide = pd.DataFrame({"<script>": CLOSES, "=1+1": [np.nan, *CLOSES[1:]], "$a_b$": CLOSES}, DAYS.rename("time"))
    long = wide.rename_axis(columns="Ticker").stack().rename("Close").reset_index()
    for text in (wide.to_csv(), long.to_csv(index=False), wide.add_suffix(":close").assign(volume=1).to_csv()):
        pd.testing.assert_frame_equal(read(text), wide, check_like=True)


@pytest.mark.parametrize("zone", ["Europe/Amsterdam", "Asia/Tokyo"])
@pytest.mark.parametrize("order", [1, -1])
def test_local_times_across_a_clock_change(zone, order, read):
    times = pd.date_range("2023-10-28 22:00", periods=6, freq="h", tz="UTC")
    local = pd.Series(CLOSES, times.tz_convert(zone), name="close")[::order]
    assert_read(read(local.to_csv()), times)
    assert_read(read(local.tz_localize(None).to_csv(), timezone=zone), times)


@pytest.mark.parametrize(
    ("freq", "read_as"), [("B", "B"), ("ME", "MS"), ("MS", "MS"), ("QE", "QS-JAN"), ("W-FRI", "7D")]
)
def test_calendars_have_no_false_gaps(freq, read_as, read):
    prices = read(pd.Series(np.arange(1.0, 31), pd.date_range("2020", periods=30, freq=freq), name="close").to_csv())
    assert (prices.index.freqstr, ge.log_returns(prices).count().iloc[0]) == (read_as, 29)


HOURS = "".join(f"2024-01-01 {hour:02d}:00,{hour + 1}\n" for hour in range(24))
UNSETTLED = {
    "day or month": ("date,close\n01/02/2024,1\n02/02/2024,2", 'row 2 has "01/02/2024".*dayfirst=', {"dayfirst": True}),
    "two prices": (
        "date,close\n2024-01-01,1\n2024-01-02,2\n\n2024-01-02,3",
        "row 3 and .*row 5.*duplicates=",
        {"duplicates": "last"},
    ),
    "hours then days": (
        "date,close\n" + HOURS + "".join(f"2024-01-{day:02d} 00:00,5\n" for day in range(2, 9)),
        "row 27: mixed.*bar=",
        {"bar": "1D"},
    ),
    "off the grid": ("date,close\n" + HOURS + "2024-01-01 23:17,9", "row 26: mixed.*bar=", {"bar": "1h"}),
    "not positive": (
        "date,close\n2024-01-01,1\n2024-01-02,0",
        "row 3 has the price 0.*positive=False",
        {"positive": False},
    ),
    "no price": ("date,bid,ask\n2024-01-01,1,2\n2024-01-02,1,2", "bid, ask.*price_column=", {"price_column": "bid"}),
    "no header": ("2024-01-01,1,2\n2024-01-02,1,2", "no header.*price_column=", {"price_column": 2}),
    "thousands or decimals": (
        "date;close\n2024-01-01;1,234\n2024-01-02;1,235",
        'row 2 has "1,234".*decimal=',
        {"decimal": ","},
    ),
    "split": (
        "date,close,adj close\n2024-01-01,400,100\n2024-01-02,101,101",
        "row 3.*split.*price_column=",
        {"price_column": "adj close"},
    ),
    "weeks with a holiday": (
        "date,close\n2024-03-08,1\n2024-03-15,1\n2024-03-22,1\n2024-03-28,1",
        "row 5: mixed.*1W",
        {"bar": "1W"},
    ),
    "named zone": (
        "date,close\n2024-01-01 01:00 CET,1\n2024-01-01 02:00 CET,1",
        "row 2.*timezone=",
        {"timezone": "Europe/Paris"},
    ),
    "zone in the header": ("time (UTC+1),close\n" + HOURS, "timezone=", {"timezone": "Europe/Paris"}),
}


@pytest.mark.parametrize("case", UNSETTLED)
def test_what_a_file_leaves_open_is_asked_and_the_option_settles_it(case, read):
    text, message, option = UNSETTLED[case]
    with pytest.raises(ge.InputError, match=rf"X\.csv.*{message}"):
        read(text)
    assert read(text, **option).count().iloc[0] >= 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "rows has a date"),
        ("date,close\n2024-01-01,1", "one row"),
        ("date,close\n1970-01-01 00:00,1\n" + HOURS, "row 2: 1970-01-01 00:00:00 is years away"),
        ("date,close\n1970-01-01 00:00,1\n2024-01-01 00:00,1\n2024-01-01 00:01,1", "the limits are"),
        ("date,close\n2024-01-01,998.5\n2024-01-02,1,001.5", "row 3 has 3 fields"),
        ("date,close\n2024-01-01,1\n2024-01-02,#REF!\n2024-01-03,2", 'row 3 has "#REF!"'),
        ("date,close\n2024-01-01,1\nsoon,2\n2024-01-03,2", 'row 3 has "soon"'),
        ("date,close\nsoon,1.5\n2024-01-02,2\n2024-01-03,2", 'row 2 has "soon"'),
        ("date,a,b\n2024-01-01,1,2 kWh\n2024-01-02,1,3 kWh", 'row 2 has "2 kWh"'),
        ("date,close\n2024-02-28,1\n2024-02-29,1\n2024-02-30,2", 'row 4 has "2024-02-30"'),
        ("date,close\n13/01/2024,1\n01/14/2024,2", "Write all dates one way"),
    ],
)
def test_broken_files_are_refused(text, message, read):
    with pytest.raises(ge.InputError, match=message):
        read(text)


def test_missing_damaged_and_oversized_files(tmp_path, monkeypatch):
    with pytest.raises(ge.InputError, match="no such file"):
        ge.read_prices(tmp_path / "none.csv")
    for ending in ("parquet", "xlsx", "zip", "csv.gz", "json"):
        (tmp_path / f"bad.{ending}").write_text("scribble")
        with pytest.raises(ge.InputError, match="cannot be read"):
            ge.read_prices(tmp_path / f"bad.{ending}")
    monkeypatch.setattr(sheets, "MOST_BYTES", 1000)
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"0" * 9999))
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("big.csv", "0" * 9999)
    for name in ("big.csv.gz", "big.zip"):
        with pytest.raises(ge.InputError, match="the limit for one file"):
            ge.read_prices(tmp_path / name)


def test_a_suspect_move_is_pointed_out(read):
    assert "It moves -75% on 2024-01-02" in read("date,close\n2024-01-01,400\n2024-01-02,100").attrs["reading"]
