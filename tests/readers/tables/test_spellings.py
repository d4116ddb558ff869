"""A table of forecasts is read by the same rules as a price file."""

import gzip
from functools import partial

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge

TIMES = pd.date_range("2031-01-10", periods=8)
CLEAN = pd.DataFrame(
    {
        "unique_id": "01",
        "ds": TIMES,
        "cutoff": TIMES[::2].repeat(2) - pd.Timedelta("1D"),
        "y": 1000.5 + np.arange(8) ** 2,
        "m": 1010.25,
    }
)


def text(table=CLEAN, **options):
    return table.to_csv(index=False, **options)


def with_times(spell):
    return text(CLEAN.assign(ds=spell(CLEAN["ds"]), cutoff=spell(CLEAN["cutoff"])))


SAVED = {
    "semicolons.csv": text(sep=";", decimal=","),
    "tabs.txt": text(sep="\t"),
    "utf16.csv": text().encode("utf-16"),
    "windows.csv": ("Prévisions\r\n" + text(lineterminator="\r\n")).encode("cp1252"),
    "title.csv": "Forecasts for January\nExported,2031-02-01\n\n" + text(),
    "padded title.csv": "Forecasts,,,,\n,,,,\n" + text(),
    "sep line.csv": "sep=;\n" + text(sep=";"),
    "footer.csv": text() + "\nTotal,,,8144,8082\nEnd of report\n",
    "repeated headings.csv": text(CLEAN[:4]) + text(CLEAN[4:]),
    "currency.csv": text(CLEAN.assign(y=CLEAN["y"].map("${:,.2f}".format))),
    "unix.csv": with_times(lambda times: times.astype("int64") // 10**9),
    "milliseconds.csv": with_times(lambda times: times.astype("int64") // 10**6),
    "serial days.csv": with_times(lambda times: (times - pd.Timestamp("1899-12-30")).dt.days),
    "dotted.csv": text(date_format="%d.%m.%Y"),
    "american.csv": text(date_format="%m/%d/%y"),
    "named months.csv": text(date_format="%d %b %Y"),
    "packed.csv.gz": gzip.compress(text().encode()),
    "records.json": CLEAN.to_json(orient="records", date_format="iso"),
    "book.xlsx": lambda path: CLEAN.to_excel(path, index=False, startrow=2),
    "typed.feather": CLEAN.to_feather,
}


def save(folder, name, content):
    if callable(content):
        content(folder / name)
    else:
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("name", SAVED)
def test_a_table_saved_in_any_way_reads_as_the_clean_one(name, tmp_path):
    panel = ge.Panel.from_frame(save(tmp_path, name, SAVED[name]))
    pd.testing.assert_frame_equal(panel.to_frame(), ge.Panel.from_frame(CLEAN).to_frame())


@pytest.mark.parametrize(
    ("cells", "question", "answer"),
    [
        ({"y": ["998", "1.002", "1.010"]}, "decimal=", {"decimal": ","}),
        ({"y": ["998", "1,002", "1,010"]}, "decimal=", {"decimal": "."}),
        ({"ds": ["01.02.2031", "02.02.2031", "03.02.2031"]}, "dayfirst=", {"dayfirst": True}),
        ({"ds": [f"2031-02-01 0{hour}:00 CET" for hour in (1, 2, 3)]}, "timezone=", {"timezone": "Europe/Berlin"}),
    ],
)
def test_both_readers_ask_the_same_and_agree_once_told(cells, question, answer, tmp_path):
    table = pd.DataFrame(
        {"ds": ["2031-02-01", "2031-02-02", "2031-02-03"], "y": ["998", "1002", "1010"], "m": "7"} | cells
    )
    path = save(tmp_path, "table.csv", text(table, sep=";"))
    for reader in (ge.Panel.from_frame, partial(ge.read_prices, price_column="y")):
        with pytest.raises(ge.InputError, match=question):
            reader(path)
    found, prices = ge.Panel.from_frame(path, **answer).to_frame(), ge.read_prices(path, price_column="y", **answer)
    assert found["observed"].tolist() == prices.iloc[:, 0].tolist() == [998, 1002, 1010]
    assert found["time"].dt.start_time.tolist() == prices.index.tz_localize(None).tolist()
