"""A table as people save it, made plain: one row of headings, and cells read as numbers or times."""

import csv
import re
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.readers.tables.conventions import ROLES, join_levels, plain
from gluonts_eval.stats.arrays import Array

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-")
_DAY_AND_MONTH = r"^(?:[A-Za-z]+,? )?(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4})"
_CLOCK_AND_ZONE = r"^(.*\d:\d\d[\d:.]*)\s*(?:Z|UTC|GMT|(?:UTC|GMT)?([+-])(\d\d):?(\d\d)?)$"


class Clock(NamedTuple):
    """Times as written, and in UTC. They are the same where no zone is given."""

    local: pd.DatetimeIndex
    utc: pd.DatetimeIndex


def opened(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    if not isinstance(table, str | PathLike):
        raise InputError(f"Expected a pandas DataFrame or the path of a table; got {type(table).__name__}.")
    path = Path(table).expanduser()
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return pd.read_parquet(path)
        # As text, so that the item "01" keeps its zero and the item "NA" its name.
        options = {"header": None, "dtype": str, "keep_default_na": False, "encoding": "utf-8-sig"}
        rows = _without_empty_rows(pd.read_csv(path, sep=None, engine="python", **options).fillna(""))
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Give a Parquet file, or a CSV file in UTF-8 whose first line holds "
            "the headings; or read it with pandas and give the DataFrame."
        ) from error
    # sktime's headings take several lines, which are empty above the times.
    depth = 1
    while depth < min(3, len(rows)) and not rows.iloc[depth, 0] and rows.iloc[:depth].T.duplicated().any():
        depth += 1
    headings = rows.iloc[:depth].to_numpy().tolist()
    if not headings:
        raise InputError(f"{path} is empty. Give a table with at least one forecast.")
    return rows.iloc[depth:].set_axis(pd.MultiIndex.from_arrays(headings) if depth > 1 else headings[0], axis=1)


def tidy(frame: pd.DataFrame) -> pd.DataFrame:
    """Headings as text without spaces around, the index as columns where it holds keys, and no empty rows."""
    names = [join_levels(name) if isinstance(name, tuple) else str(name).strip() for name in frame.columns]
    frame = frame.set_axis([name or f"Unnamed: {place}" for place, name in enumerate(names)], axis=1)
    has_time = any(plain(name) in ROLES["time"] for name in [*frame.columns, *frame.index.names])
    for level in range(frame.index.nlevels):
        values = frame.index.get_level_values(level)
        name = None if values.name is None else str(values.name).strip()
        if name is None and not has_time:
            if isinstance(values, pd.DatetimeIndex | pd.PeriodIndex):
                name = "time"
            elif level < frame.index.nlevels - 1:
                name = f"level_{level}" if level else "item"
        if name and name not in frame:
            frame = pd.concat([pd.DataFrame({name: values}, index=frame.index), frame], axis=1)
    if frame.columns.has_duplicates:
        raise InputError(f'Two columns are called "{frame.columns[frame.columns.duplicated()][0]}". Rename one.')
    frame = _without_empty_rows(frame.reset_index(drop=True)).reset_index(drop=True)
    if frame.empty:
        raise InputError("The table has no rows. Give at least one forecast.")
    return frame.drop(columns=[name for name in frame if name.startswith("Unnamed: ") and is_blank(frame[name]).all()])


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    empty = np.ones(len(frame), bool)
    for place in range(frame.shape[1]):
        empty[empty] = is_blank(frame.iloc[empty, place])
        if not empty.any():
            return frame
    return frame[~empty]


def is_blank(column: pd.Series) -> Array:
    codes, distinct = pd.factorize(column.astype(str) if column.dtype == object else column)
    blank = distinct.astype(str).str.strip() == "" if column.dtype.kind == "O" else np.zeros(len(distinct), bool)
    return np.asarray(np.r_[blank, True][codes] | column.isna().to_numpy())


def as_text(column: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return pd.Series(np.array([str(value).strip() for value in distinct], object)[codes], column.index)


def holds_numbers(column: pd.Series) -> bool:
    """Whether it is meant to, though some cells may be faulty."""
    if column.dtype.kind in "iufb":
        return True
    cells = column.dropna().head(1000).astype(str).str.strip()
    cells = cells[~cells.str.lower().isin(MISSING)]
    return cells.empty or cells.str.fullmatch(r"[-+\u2212]?(?:[\d.,\s]+(?:[eE][-+]?\d+)?|inf)").mean() >= 0.5


def as_numbers(column: pd.Series) -> Array:
    """float32 stays as it is. Text may have a decimal comma or group its thousands, where that is beyond doubt."""
    if column.dtype.kind in "iufb":
        return column.to_numpy(np.float32 if column.dtype == np.float32 else np.float64, na_value=np.nan)
    try:
        return column.to_numpy(object).astype(np.float64)
    except (TypeError, ValueError):
        cells = as_text(column).str.replace("\u2212", "-").str.replace(r"\s(?=\d{3})", "", regex=True)
    cells = cells.mask(cells.str.lower().isin(MISSING), "nan")
    commas = cells[cells.str.contains(",")]
    if not commas.str.fullmatch(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?").all():
        grouped = cells.str.fullmatch(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")
        cells = cells.mask(grouped, cells.str.replace(".", "")).str.replace(",", ".")
    elif len(commas) and not cells.str.contains(r"\.|,.*,").any():
        raise InputError(
            f'In column "{column.name}", the comma of "{commas.iloc[0]}" could mark decimals or thousands. '
            'Read the file with pd.read_csv(decimal=",") or (thousands=","), and give the DataFrame.'
        )
    else:
        cells = cells.str.replace(",", "")
    faulty = pd.to_numeric(cells, errors="coerce").isna() & (cells != "nan")
    if faulty.any():
        raise InputError(f'Column "{column.name}" holds "{column[faulty].iloc[0]}", which is not a number. Correct it.')
    return cells.to_numpy(object).astype(np.float64)


def as_times(columns: list[pd.Series]) -> list[Clock] | list[Array]:
    """Columns that share a calendar, as clocks, or else as whole numbers that count steps."""
    for column in columns:
        if (blank := is_blank(column)).any():
            raise InputError(f'Column "{column.name}" is empty in row {blank.argmax() + 1}. Give every row a time.')
    counted = [_counts(column) for column in columns]
    counts = [numbers for numbers in counted if numbers is not None]
    if len(counts) == len(columns):
        digits = pd.Index(np.unique(np.concatenate(counts))).astype(str)
        if not digits.str.fullmatch(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])").all():
            return counts
        columns = [pd.Series(numbers, name=c.name).astype(str) for c, numbers in zip(columns, counts, strict=True)]
    elif counts:
        raise InputError(f"Of the columns {[c.name for c in columns]}, one holds numbers and one times. Use one kind.")
    texts = [as_text(column.drop_duplicates()) for column in columns if column.dtype == object]
    day_first = bool(texts) and _day_comes_first(pd.concat(texts))
    return [_clock(column, day_first) for column in columns]


def _counts(column: pd.Series) -> Array | None:
    if column.dtype.kind in "iu":
        return column.to_numpy(np.int64)
    if column.dtype.kind != "f" and not re.fullmatch(r"\s*-?\d+(?:\.\d+)?\s*", str(column.iloc[0])):
        return None
    numbers = as_numbers(column)
    if not np.all(np.isfinite(numbers) & (numbers == numbers.round())):
        raise InputError(f'Column "{column.name}" holds fractions. Give times, or whole numbers that count steps.')
    return numbers.astype(np.int64)


def _day_comes_first(text: pd.Series) -> bool:
    parts = text.str.extract(_DAY_AND_MONTH).dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
    day_first, month_first = (first > 12).any() or (parts[1] == ".").any(), (second > 12).any()
    if day_first == month_first and (first != second).any():
        example = text[text.str.match(_DAY_AND_MONTH)].iloc[0]
        raise InputError(
            f'Dates such as "{example}" do not show whether the day or the month comes first. '
            'Write them like "2024-01-31", or convert them with pd.to_datetime(format=...).'
        )
    return bool(day_first)


def _clock(column: pd.Series, day_first: bool) -> Clock:
    if isinstance(column.dtype, pd.PeriodDtype):
        starts = pd.PeriodIndex(column).asfreq("us", "start").asi8
        return Clock(*[pd.DatetimeIndex(starts.astype("M8[us]"))] * 2)
    if column.dtype.kind == "M":
        times = pd.DatetimeIndex(column).as_unit("us")
        return Clock(times.tz_localize(None), times.tz_convert(None) if times.tz else times)
    codes, distinct = pd.factorize(column)
    text = as_text(pd.Series(distinct))
    text = text.str.replace(r"(?<=-\d\d)/\d{4}-\d\d-\d\d$", "", regex=True)  # a week, as pandas writes it
    text = text.str.replace(_DAY_AND_MONTH, r"\4-\3-\1" if day_first else r"\4-\1-\3", regex=True)
    zone = text.str.extract(_CLOCK_AND_ZONE)
    minutes = zone[2].astype(float).fillna(0) * 60 + zone[3].astype(float).fillna(0)
    east = np.where(zone[1] == "-", -minutes, minutes).astype("m8[m]")
    try:
        if (short := ~text.str.contains(r"\d{4}")).any():
            raise ValueError(f'"{text[short].iloc[0]}" has no year of four digits')
        local = pd.DatetimeIndex(zone[0].where(zone[0].notna(), text).tolist(), dtype="M8[us]")
    except ValueError as error:
        raise InputError(
            f'Column "{column.name}" does not hold times ({error}). Write them like "2024-01-31 14:00".'
        ) from error
    return Clock(local[codes], pd.DatetimeIndex(local.to_numpy() - east)[codes])
