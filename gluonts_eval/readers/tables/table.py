"""A table of forecasts with one row of headings. Its text is read by the same code as a price file's."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gluonts_eval.errors import InputError, name_some, prefixed, require_choice
from gluonts_eval.present.formats import plural
from gluonts_eval.readers.tables.conventions import ROLES, join_levels, plain
from gluonts_eval.readers.text.files import HEAD_ROWS, open_sheet, require_small
from gluonts_eval.readers.text.numbers import MISSING, is_infinity, looks_like_number, marks_shown, parse_numbers
from gluonts_eval.readers.text.times import Stamps, are_dates, looks_like_time, parse_times
from gluonts_eval.stats.arrays import Array


class Spelling(NamedTuple):
    """What the user says of how a table is written."""

    decimal: str | None = None
    dayfirst: bool | None = None
    timezone: str | None = None
    sheet: str | None = None


@dataclass(frozen=True, eq=False)
class InputTable:
    """The frame's index holds each row's number, for messages."""

    frame: pd.DataFrame
    spelling: Spelling
    marks: set[str]
    """The decimal marks that its cells of text show."""
    separator: str
    has_levels: bool
    """Whether its headings came in several rows."""
    left_out: tuple[str, ...] = ()
    _numbers: dict[str, Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, given: Any, spelling: Spelling, time: object = None) -> "InputTable":
        """From a DataFrame or a file. `time` is the heading of its times, if the user named it."""
        require_choice("decimal", spelling.decimal, (None, ".", ","))
        if isinstance(given, pd.DataFrame):
            source, rows, separator, skipped = given, None, ",", 0
        elif isinstance(given, str | PathLike):
            with prefixed(f"{given}: ", OSError, ValueError):
                source, rows, separator, skipped = _read_file(Path(given).expanduser(), spelling.sheet, time)
        else:
            raise InputError(f"Expected a pandas DataFrame or the path of a table; got {type(given).__name__}.")
        frame = _tidy(source, rows)
        text = frame.head(HEAD_ROWS).select_dtypes(exclude=["number", "bool"]).to_numpy(object).ravel()
        marks = marks_shown(map(str, text[: 20 * HEAD_ROWS]))
        left_out = (f"{plural(skipped, 'line')} of text",) if skipped else ()
        return cls(frame, spelling, marks, separator, source.columns.nlevels > 1, left_out)

    def __iter__(self) -> Iterator[str]:
        return iter(self.frame.columns)

    def without(self, rows: Array, why: str) -> "InputTable":
        """The other rows. Those that go are counted."""
        if not rows.any():
            return self
        left_out = (*self.left_out, f"{plural(int(rows.sum()), 'row')} {why}")
        if rows.all():
            raise InputError(f"The table has only {name_some(left_out)}. Give quantiles, samples or point forecasts.")
        return replace(self, frame=self.frame[~rows], left_out=left_out)

    def text(self, column: str) -> pd.Series:
        codes, distinct = pd.factorize(self.frame[column], use_na_sentinel=False)
        return pd.Series(np.array([str(value).strip() for value in distinct], object)[codes], name=column)

    def is_blank(self, column: str) -> Array:
        return _holds(self.frame[column], [""])

    def is_missing(self, column: str) -> Array:
        """Also where it says "NA" or the like, which in a column of names is a name."""
        return _holds(self.frame[column], MISSING)

    def require_filled(self, column: str, what: str) -> None:
        if (blank := self.is_blank(column)).any():
            raise InputError(
                f'Column "{column}" is empty in row {self.frame.index[blank.argmax()]}. Name the {what} there.'
            )

    def holds_numbers(self, column: str) -> bool:
        """Whether it is meant to, though some cells may be faulty."""
        if self.frame[column].dtype.kind in "iufb":
            return True
        cells = self.frame[column][~self.is_missing(column)].head(HEAD_ROWS).astype(str)
        return cells.empty or cells.map(lambda cell: looks_like_number(cell) or is_infinity(cell)).mean() >= 0.5

    def numbers(self, column: str) -> Array:
        """float32 stays as it is."""
        values = self.frame[column].infer_objects()
        if values.dtype.kind in "iufb":
            return values.to_numpy(np.float32 if values.dtype == np.float32 else np.float64, na_value=np.nan)
        if column not in self._numbers:
            with prefixed(f'In column "{column}", '):
                cells, rows = self._cells([column]), self.frame.index.to_numpy()
                found = parse_numbers(cells, rows, self.spelling.decimal, self.marks, self.separator, infinite=True)
            self._numbers[column] = found
        return self._numbers[column]

    def times(self, columns: Sequence[str], may_count: bool = False) -> list[Stamps] | list[Array]:
        """Columns that share a calendar, as times, or else as whole numbers that count steps.

        Numbers are dates if they look like any, unless the user has said that they `may_count`.
        """
        numeric = [self._is_numeric(column) for column in columns]
        if any(numeric) and not all(numeric):
            raise InputError(f"Of the columns {list(columns)}, one holds numbers and one times. Use one kind.")
        if all(numeric):
            numbers = [self.numbers(column) for column in columns]
            if may_count or not are_dates(np.concatenate(numbers)):
                if any((own != own.round()).any() for own in numbers):
                    raise InputError(
                        f'Column "{columns[0]}" holds fractions. Give times, or whole numbers that count steps.'
                    )
                return [own.astype(np.int64) for own in numbers]
        written = [column for column in columns if _as_stamps(self.frame[column], None) is None]
        parsed = dict(zip(written, self._parse_times(written), strict=True)) if written else {}
        return [parsed.get(column) or _as_stamps(self.frame[column], self.spelling.timezone) for column in columns]

    def lacks_time(self, column: str) -> Array:
        """Where the cell is empty, or holds words as a total's row or a repeated heading does."""
        if self.frame[column].dtype.kind != "O" or isinstance(self.frame[column].dtype, pd.PeriodDtype):
            return self.frame[column].isna().to_numpy()
        codes, distinct = pd.factorize(self.frame[column])
        return np.r_[~distinct.astype(str).str.contains(r"\d") | (distinct == column), True][codes]

    def _is_numeric(self, column: str) -> bool:
        values = self.frame[column]
        return values.dtype.kind in "iuf" or bool(
            re.fullmatch(r"-?\d+([.,]\d+)?([eE]\+?\d+)?", str(values.iloc[0]).strip())
        )

    def _parse_times(self, columns: Sequence[str]) -> list[Stamps]:
        """Together, so that a date in one column shows the order of day and month in all."""
        cells, rows = self._cells(columns), np.tile(self.frame.index, len(columns))
        with prefixed(f'In column "{columns[0]}", '):
            _, dayfirst, timezone, _ = self.spelling
            stamps, _ = parse_times(cells, rows, " ".join(columns), dayfirst, timezone, unit="us")
        if (unread := np.isnat(stamps.utc)).any():
            at = int(unread.argmax())
            raise InputError(
                f'In column "{columns[at // len(self.frame)]}", row {rows[at]} has "{cells[at].as_py()}", which is not '
                'a time. Write it like "2024-01-31 14:00".'
            )
        return [stamps.take(own) for own in np.split(np.arange(len(rows)), len(columns))]

    def _cells(self, columns: Sequence[str]) -> pa.ChunkedArray:
        texts = [self.frame[column].astype("string[pyarrow]").fillna("") for column in columns]
        return pa.chunked_array([pa.array(pd.concat(texts), pa.string())]).cast(pa.string())


def _as_stamps(column: pd.Series, timezone: str | None) -> Any:
    """None unless the column holds pandas's own times."""
    if isinstance(column.dtype, pd.PeriodDtype):
        starts = pd.PeriodIndex(column).asfreq("us", "start").asi8.astype("M8[us]")
        return Stamps(starts, starts, in_utc=False)
    if column.dtype.kind != "M" or (timezone and column.dt.tz is None):
        return None
    times = pd.DatetimeIndex(column)
    times = times.tz_convert(timezone) if timezone else times
    return Stamps((times.tz_convert(None) if times.tz else times).to_numpy(), times.tz_localize(None).to_numpy(), False)


def _holds(column: pd.Series, words: Collection[str]) -> Array:
    """Where a column is empty, or its text is one of the `words`."""
    if column.dtype.kind not in "OU":
        return column.isna().to_numpy()
    codes, distinct = pd.factorize(column.astype(str) if column.dtype == object else column)
    return np.asarray(np.r_[distinct.astype(str).str.strip().str.lower().isin(words), True][codes] | column.isna())


def _read_file(path: Path, sheet: str | None, time: object) -> tuple[pd.DataFrame, Array | None, str, int]:
    """The cells, their rows' numbers, the separator, and how many lines did not fit the table."""
    if path.is_file() and path.suffix.lower() in (".parquet", ".pq", ".feather", ".arrow"):
        require_small(path.stat().st_size)
        # These keep their types, and the headings that pandas wrote in levels.
        return (pd.read_parquet if path.suffix.lower().startswith(".p") else pd.read_feather)(path), None, ",", 0
    opened = open_sheet(path, sheet)
    headings, first = _headings(opened.head, time)
    cells, rows, skipped = opened.read(range(len(headings[0])), first)
    # As text, so that the item "01" keeps its zero and the item "NA" its name.
    frame = pd.DataFrame({place: pd.arrays.ArrowStringArray(column) for place, column in enumerate(cells)})
    names = pd.MultiIndex.from_arrays(headings) if len(headings) > 1 else headings[0]
    return frame.set_axis(names, axis=1), rows, opened.separator, skipped


def _headings(head: list[list[str]], time: object) -> tuple[list[list[str]], int]:
    """The rows of headings, below any titles, and the number of the first row of data."""
    filled = {number: sum(map(bool, row)) for number, row in enumerate(head) if any(row)}
    full = [number for number, count in filled.items() if count > max(filled.values()) / 2]
    if len(full) < 2:
        raise InputError("it has no headings with rows below them. Give a table with at least one forecast.")
    names = {*ROLES["time"], plain(time)}
    undated = [number for number in full[:-1] if not any(map(looks_like_time, head[number]))]
    top = next((number for number in undated if names & set(map(plain, head[number]))), (undated or full)[0])
    numbers, depth = [number for number in filled if number >= top], 1
    # sktime's headings take several rows, which are empty above the times.
    while depth < min(3, len(numbers) - 1) and not head[numbers[depth]][0]:
        columns = list(zip(*(head[number] for number in numbers[:depth]), strict=False))
        if len(set(columns)) == len(columns):
            break
        depth += 1
    width = len(head[numbers[depth]])
    return [(head[number] + [""] * width)[:width] for number in numbers[:depth]], numbers[depth]


def _tidy(frame: pd.DataFrame, rows: Array | None = None) -> pd.DataFrame:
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
    frame = frame.set_axis(np.arange(1, len(frame) + 1) if rows is None else rows)
    empty = np.ones(len(frame), bool)
    for name in frame:
        empty[empty] = _holds(frame[name][empty], [""])
    if empty.all():
        raise InputError("The table has no rows. Give at least one forecast.")
    unnamed = [name for name in frame if name.startswith("Unnamed: ") and _holds(frame[name], [""]).all()]
    return (frame[~empty] if empty.any() else frame).drop(columns=unnamed)
