"""A column of text as times, and the trading days that they belong to."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gluonts_eval.errors import InputError, option
from gluonts_eval.readers.text.numbers import blanked
from gluonts_eval.stats.arrays import Array

CLOCK = r"\d{1,2}(?::\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp][Mm])?|[- ]?[AaPp][Mm])"
_STAMP = rf"^(?P<date>.*?)(?:(?:,?\s+|T)(?P<clock>{CLOCK})\s*(?P<zone>[A-Za-z/_]*\s?(?:[+-]\d\d?:?\d?\d?)?))?$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:[a-z]+,? )?(?:\d{{1,4}}(?P<mark>[-/.]) ?\d{{1,2}}(?P=mark) ?\d{{1,4}}|(?:19|20)\d\d[-/][01]\d|(?:19|"
    r"20)\d\d[01]\d[0-3]\d"
    rf"|(?:\d{{1,4}}(?:st|nd|rd|th|\.)?[-/ ]?)?{_MONTH}[-/ ]?\d{{1,4}}.*)(?:[ T,].*)?|-?\d{{9,19}}(?:\.\d+)?|"
    r"\d[.,]\d+e\+(?:0?9|1\d)|\d{4}-?q[1-4]",
    re.IGNORECASE,
)
_DAY_AND_MONTH = r"^(?:[A-Za-z]+,? )?(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d\d|\d{4})$"
EXCEL_EPOCH = pd.Timestamp("1899-12-30")
# In a heading: an offset, a place, an abbreviation, or anything in brackets but UTC, a unit or a format.
_ZONE = re.compile(
    r"(utc|gmt) ?[+-] ?0?[1-9]\d?|\b(africa|america|asia|australia|europe|us)/\w+"
    r"|\b(?!last)([a-z]{1,2}[sd]t|[cew][ae]t|[ecmp]t|hkt|sgt|brt|msk|mes?z|wib|local|eastern|central|pacific)\b"
    r"|(?<=[(\[])(?!utc|gmt|z\b|unix|epoch|iso|[mun]?s\b|sec|open|clos|start|end|yy|dd|mm|hh)[^\W\d][^)\]]*",
    re.IGNORECASE,
)


class Stamps(NamedTuple):
    utc: Array
    local: Array
    """The market's own clock, as far as the file or the user gave it."""
    in_utc: bool
    """Whether the file is written in UTC, and nothing says where its market is."""
    closing: bool = False
    """Whether they are the last instant of each bar, and not its opening."""

    def take(self, rows: Array | slice) -> "Stamps":
        return self._replace(utc=self.utc[rows], local=self.local[rows])

    def as_closing(self) -> "Stamps":
        """A price at 00:00, like one at 23:59:59.999, closes the bar that ends then."""
        utc, local = (pd.DatetimeIndex(times).ceil("s").to_numpy() - np.timedelta64(1, "ns") for times in self[:2])
        return Stamps(utc, local, self.in_utc, closing=True)


def trading_days(local: Array, in_utc: bool, closing: bool) -> Array:
    """The dates of daily or longer bars. One that opens in the evening belongs to the next day.

    Late stamps are openings if they run from Sunday to Thursday, or through the whole week in UTC, where a
    local midnight can be as early as 11:00. From Monday to Friday they lie within the day that they name.
    """
    times = pd.DatetimeIndex(local)
    late = (times.hour >= (11 if in_utc else 17)) & (times.minute % 30 == 0) & (not closing)
    weekdays = times.dayofweek.to_numpy()[late]
    opens_early = late.any() and (weekdays >= 5).mean() > 0.05 and (in_utc or (weekdays == 4).mean() < 0.05)
    return np.asarray(times.normalize().to_numpy() + (late & opens_early) * np.timedelta64(1, "D"))


def trading_clock(local: Array) -> Array:
    """Intraday times, moved so that a week that opens on Sunday evening has five days that start at midnight."""
    reopens = np.r_[False, np.diff(local) > np.timedelta64(30, "h")]
    openings = pd.DatetimeIndex(local[reopens])
    hours = np.where((openings.dayofweek == 6) & (openings.hour >= 17), 24 - openings.hour, 0)
    if not len(hours) or (hours > 0).mean() < 0.25:
        return local
    return np.asarray(local + np.r_[hours[0], hours][np.cumsum(reopens)] * np.timedelta64(1, "h"))


def looks_like_time(cell: str) -> bool:
    return _DATE.fullmatch(" ".join(cell.split()).lstrip("'")) is not None


def are_dates(numbers: Array) -> bool:
    """Whether numbers in a column of times are Unix times, a spreadsheet's days or like 20240131, and not counts."""
    typical = abs(np.median(numbers))
    return bool(2e4 <= typical < 7e4 or 1.9e7 < typical < 2.2e7 or typical >= 1e8)


def parse_times(
    cells: pa.ChunkedArray, rows: Array, heading: str, dayfirst: bool | None, timezone: str | None, unit: str = "ns"
) -> tuple[Stamps, str]:
    """Times, NaT where a cell is none, and a few words on how they were read. The `unit` "us" reaches past 2262."""
    try:
        written, offsets, how = pd.DatetimeIndex(cells.cast(pa.timestamp(unit)).to_numpy()), None, ""
    except pa.ArrowInvalid:
        written, offsets, how = _from_text(cells, rows, dayfirst, timezone)
    present = np.asarray(written.notna())
    if written[present].is_normalized:
        return Stamps(written.to_numpy(), written.to_numpy(), in_utc=False), how + "calendar dates"
    offsets = np.full(len(written), np.nan) if offsets is None else offsets
    bare, minutes = np.isnan(offsets) & present, np.nan_to_num(offsets).astype(np.int64)
    utc = written.to_numpy() - minutes * np.timedelta64(1, "m") if minutes.any() else written.to_numpy().copy()
    if timezone is None:
        if bare.any() and (zone := _ZONE.search(heading.replace("_", " "))):
            raise InputError(
                f'its times are headed "{zone[0]}". Name their zone, as in {option("timezone", "Europe/Berlin")}.'
            )
        if bare.any() and minutes.any():
            raise InputError(
                f"row {rows[bare.argmax()]} has no UTC offset, though others do. Give its zone with "
                f"{option('timezone')}."
            )
        how += "no zone given, taken as UTC" if bare.any() else "converted to UTC" if minutes.any() else "UTC"
        # A market that trades round the clock has no days of its own: the offsets are just the writer's.
        local = utc if minutes.any() and written.hour.nunique() > 20 else written.to_numpy()
        return Stamps(utc, local, in_utc=not bare.any() and not minutes.any()), how
    places = np.flatnonzero(bare)
    places = places[::-1] if bare.any() and written[places[0]] > written[places[-1]] else places
    try:
        utc[places] = written[places].tz_localize(timezone, ambiguous="infer").tz_convert(None)
        local = pd.DatetimeIndex(utc, tz="UTC").tz_convert(timezone).tz_localize(None).to_numpy()
    except Exception as error:  # pandas raises the errors of whichever zone library it uses
        raise InputError(
            f"its times do not fit {option('timezone', timezone)} ({error!r}). Check the zone, or export in UTC."
        ) from error
    return Stamps(utc, local, in_utc=False), how + f"in the zone {timezone}"


def _from_text(
    cells: pa.ChunkedArray, rows: Array, dayfirst: bool | None, timezone: str | None
) -> tuple[pd.DatetimeIndex, Array | None, str]:
    """The clock times as written, their minutes east of UTC where they give them, and how they were read."""
    cells = pc.utf8_ltrim(pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, r"[\x{a0}\x{202f}]", " ")), "'")
    cells = pc.replace_substring_regex(
        cells, r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1"
    )  # a week, as pandas writes it
    numeric = pc.match_substring_regex(cells, r"^-?\d+([.,]\d+)?([eE]\+?\d+)?$")
    if pc.sum(numeric).as_py() > pc.sum(pc.not_equal(cells, "")).as_py() / 2:
        numbers = pc.replace_substring(blanked(cells, pc.invert(numeric)), ",", ".").cast(pa.float64()).to_numpy()
        return _from_numbers(numbers)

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
    return local, offsets[zone_codes], ("day first, " if dayfirst else "month first, ") * bool(ordered.any())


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
            f"{example(unsure)}, and no date shows whether day or month comes first. Say so with "
            f"{option('dayfirst', True)} or {option('dayfirst', False)}."
        )
    return bool((first > 12).any())


def _minutes_east(zone: str, row: int, timezone: str | None) -> float:
    match = re.fullmatch(r"(?:Z|UTC|GMT)?\s?(?:([+-])(\d\d?):?(\d\d)?)?", zone.strip(), re.IGNORECASE)
    if not match and timezone is None:
        raise InputError(
            f'row {row} is in the time zone "{zone}", which names no offset. Name it, as in '
            f"{option('timezone', 'Europe/Berlin')}."
        )
    if not match or not zone.strip():
        return np.nan
    return (-1 if match[1] == "-" else 1) * (60 * int(match[2] or 0) + int(match[3] or 0))


def _from_numbers(numbers: Array) -> tuple[pd.DatetimeIndex, Array | None, str]:
    typical, sizes = np.nanmedian(numbers), np.abs(np.nan_to_num(numbers))
    if 1e4 < typical < 1e5:
        seconds = np.round(np.where(sizes < 1e5, numbers, np.nan) * 86400)
        return EXCEL_EPOCH + pd.to_timedelta(seconds, "s"), None, "spreadsheet day numbers, "
    for scale, pattern in ((1, "%Y%m%d"), (1e4, "%Y%m%d%H%M"), (1e6, "%Y%m%d%H%M%S")):
        if 1.9e7 < typical / scale < 2.2e7:
            text = pd.Series(numbers).astype("Int64").astype(str)
            return pd.DatetimeIndex(pd.to_datetime(text, format=pattern, errors="coerce")), None, ""
    if abs(typical) < 1e8 and (sizes.max() < 1e6 or (sizes % 60).any()):
        raise InputError(
            f"its time column holds numbers like {typical:g}, which are no dates. Choose another with "
            f"{option('time_column')}."
        )
    # Row by row: Binance changed from milliseconds to microseconds, and joined files hold both.
    units = np.searchsorted([1e10, 1e14, 1e17], sizes)
    if (numbers < 0).any():
        units[:] = units.max()  # Around 1970 a number's size does not show its unit.
    millis = np.floor(numbers * np.array([1e3, 1, 1e-3, 1e-6])[units] + 1e-3)
    times = np.where(np.abs(millis) < 9e12, millis, np.nan).astype("datetime64[ms]").astype("datetime64[ns]")
    unit = ["seconds", "milliseconds", "microseconds", "nanoseconds"][int(np.median(units))]
    return pd.DatetimeIndex(times), np.zeros(len(times)), f"Unix time in {unit}, "
