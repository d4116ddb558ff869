"""A column of text as UTC times."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gluonts_eval.errors import InputError
from gluonts_eval.stats.arrays import Array

CLOCK = r"\d{1,2}(?::\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp][Mm])?|[- ]?[AaPp][Mm])"
_STAMP = rf"^(?P<date>.*?)(?:(?:,?\s+|T)(?P<clock>{CLOCK})\s*(?P<zone>[A-Za-z/_]*\s?(?:[+-]\d\d?:?\d?\d?)?))?$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:[a-z]+,? )?(?:\d{{1,4}}(?P<mark>[-/.]) ?\d{{1,2}}(?P=mark) ?\d{{1,4}}|(?:19|20)\d\d[-/][01]\d|(?:19|"
    r"20)\d\d[01]\d[0-3]\d"
    rf"|(?:\d{{1,4}}(?:st|nd|rd|th|\.)?[-/ ]?)?{_MONTH}[-/ ]?\d{{1,4}}.*)(?:[ T,].*)?|\d{{9,19}}(?:\.\d+)?|"
    r"\d[.,]\d+e\+(?:0?9|1\d)",
    re.IGNORECASE,
)
_DAY_AND_MONTH = r"^(?:[A-Za-z]+,? )?(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d\d|\d{4})$"
EXCEL_EPOCH = pd.Timestamp("1899-12-30")


def looks_like_time(cell: str) -> bool:
    return _DATE.fullmatch(" ".join(cell.split()).lstrip("'")) is not None


def parse_times(
    cells: pa.ChunkedArray, rows: Array, dayfirst: bool | None, timezone: str | None
) -> tuple[pd.DatetimeIndex, str]:
    """Times without a zone, in UTC and NaT where a cell is no time, and a few words on how they were read."""
    with suppress(pa.ArrowInvalid):
        local = pd.DatetimeIndex(cells.cast(pa.timestamp("ns")).to_numpy())
        return _to_utc(local, np.full(len(local), np.nan), rows, timezone)
    cells = pc.utf8_ltrim(pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, r"[\x{a0}\x{202f}]", " ")), "'")
    numeric = pc.match_substring_regex(cells, r"^\d+([.,]\d+)?([eE]\+?\d+)?$")
    if pc.sum(numeric).as_py() > pc.sum(pc.not_equal(cells, "")).as_py() / 2:
        numbers = pc.replace_substring(pc.if_else(numeric, cells, None), ",", ".").cast(pa.float64()).to_numpy()
        return _from_numbers(numbers, rows, timezone)

    # A long file has few distinct dates and clock times, so each is parsed once.
    parts = pc.extract_regex(cells, _STAMP).combine_chunks()
    (dates, date_codes), (clocks, clock_codes), (zones, zone_codes) = (
        _distinct(parts.field(n)) for n in ("date", "clock", "zone")
    )
    dayfirst = _day_comes_first(dates, date_codes, rows) if dayfirst is None else dayfirst
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # pandas would apply dayfirst to 2024-01-02 as well.
        known, ordered = dates.where(dates.map(looks_like_time)), dates.str.match(_DAY_AND_MONTH)
        days = [
            pd.to_datetime(known, format="mixed", dayfirst=first, errors="coerce", utc=True)
            for first in (False, dayfirst)
        ]
        days = days[0].where(~ordered, days[1]).dt.tz_localize(None)
        hours = pd.to_datetime(
            "1970-01-01 " + clocks.str.replace("-", " ").str.replace(",", "."), format="mixed", errors="coerce"
        )
    stated = dates.str.extract(_DAY_AND_MONTH)[0 if dayfirst else 1].astype(float)
    days = days.where((~ordered | (days.dt.day == stated)) & (days == days.dt.normalize()))
    local = pd.DatetimeIndex(days.to_numpy()[date_codes] + (hours - pd.Timestamp(0)).to_numpy()[clock_codes])
    if dates.str.fullmatch(r"\d\d?\D\d\d?\D\d\d").any() and (local.max() - local.min()).days > 20 * 365:
        raise InputError(f'dates like "{dates.iloc[0]}" could start with the year. Write years with four digits.')
    offsets = np.array(
        [_minutes_east(zone, int(rows[(zone_codes == code).argmax()]), timezone) for code, zone in enumerate(zones)]
    )
    times, how = _to_utc(local, offsets[zone_codes], rows, timezone)
    return times, ("day first, " if dayfirst else "month first, ") * bool(ordered.any()) + how


def _distinct(column: pa.Array) -> tuple[pd.Series, Array]:
    encoded = column.fill_null("").dictionary_encode()
    return pd.Series(encoded.dictionary.to_pylist(), dtype=object), encoded.indices.to_numpy()


def _day_comes_first(dates: pd.Series, codes: Array, rows: Array) -> bool:
    first, second = (dates.str.extract(_DAY_AND_MONTH)[part].astype(float) for part in (0, 1))

    def example(chosen: pd.Series) -> str:
        return f'row {rows[(codes == chosen.idxmax()).argmax()]} has "{dates[chosen.idxmax()]}"'

    if (first > 12).any() and (second > 12).any():
        raise InputError(
            f"{example(first > 12)} with the day first, but {example(second > 12)}. Write all dates one way."
        )
    if not (first > 12).any() and not (second > 12).any() and (unsure := first.notna() & (first != second)).any():
        raise InputError(
            f"{example(unsure)}, and no date shows whether day or month comes first. Say so with dayfirst=True or "
            "dayfirst=False."
        )
    return bool((first > 12).any())


def _minutes_east(zone: str, row: int, timezone: str | None) -> float:
    match = re.fullmatch(r"(?:Z|UTC|GMT)?\s?(?:([+-])(\d\d?):?(\d\d)?)?", zone.strip(), re.IGNORECASE)
    if not match and timezone is None:
        raise InputError(
            f'row {row} is in the time zone "{zone}", which names no offset. Give timezone="Europe/Berlin" or the like.'
        )
    if not match or not zone.strip():
        return np.nan
    return (-1 if match[1] == "-" else 1) * (60 * int(match[2] or 0) + int(match[3] or 0))


def _from_numbers(numbers: Array, rows: Array, timezone: str | None) -> tuple[pd.DatetimeIndex, str]:
    typical, no_offsets = np.nanmedian(numbers), np.full(len(numbers), np.nan)
    if 1e4 < typical < 1e5:
        local = EXCEL_EPOCH + pd.to_timedelta(np.round(np.where(numbers < 1e5, numbers, np.nan) * 86400), "s")
        times, how = _to_utc(local, no_offsets, rows, timezone)
        return times, f"spreadsheet day numbers, {how}"
    for low, high, pattern in (
        (1.9e7, 2.2e7, "%Y%m%d"),
        (1.9e11, 2.2e11, "%Y%m%d%H%M"),
        (1.9e13, 2.2e13, "%Y%m%d%H%M%S"),
    ):
        if low < typical < high:
            text = pd.Series(numbers).astype("Int64").astype(str)
            return _to_utc(
                pd.DatetimeIndex(pd.to_datetime(text, format=pattern, errors="coerce")), no_offsets, rows, timezone
            )
    if typical < 1e8:
        raise InputError(
            f"its time column holds numbers like {typical:g}, which are no dates. Choose another with time_column=."
        )
    # Row by row: Binance changed from milliseconds to microseconds, and joined files hold both.
    units = np.searchsorted([1e11, 1e14, 1e17], np.nan_to_num(numbers))
    millis = np.floor(numbers * np.array([1e3, 1, 1e-3, 1e-6])[units] + 1e-3)
    times = pd.DatetimeIndex(np.where(millis < 9e12, millis, np.nan).astype("datetime64[ms]").astype("datetime64[ns]"))
    return times, "Unix time in " + ["seconds", "milliseconds", "microseconds", "nanoseconds"][int(np.median(units))]


def _to_utc(local: pd.DatetimeIndex, offsets: Array, rows: Array, timezone: str | None) -> tuple[pd.DatetimeIndex, str]:
    present = np.asarray(local.notna())
    if local[present].is_normalized:
        return local, "calendar dates"
    bare = np.isnan(offsets) & present
    if bare.any() and timezone is None and np.nan_to_num(offsets).any():
        raise InputError(
            f"row {rows[bare.argmax()]} has no UTC offset, though others do. Give its zone with timezone=."
        )
    utc = (local - pd.to_timedelta(np.nan_to_num(offsets).astype(int), "min")).to_numpy().copy()
    if bare.any() and timezone is not None:
        places = np.flatnonzero(bare)
        places = places if local[places[0]] <= local[places[-1]] else places[::-1]
        try:
            utc[places] = local[places].tz_localize(timezone, ambiguous="infer").tz_convert(None)
        except Exception as error:  # pandas raises the errors of whichever zone library it uses
            raise InputError(
                f'its times do not fit timezone="{timezone}" ({error!r}). Check the zone, or export in UTC.'
            ) from error
    how = (
        "converted to UTC"
        if not bare.any()
        else f"converted from {timezone}"
        if timezone
        else "no zone given, taken as UTC"
    )
    return pd.DatetimeIndex(utc), how
