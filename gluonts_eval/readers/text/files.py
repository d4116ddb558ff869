"""Any supported file as a sheet of text cells, of which only the needed columns are read in full."""

import csv
import gzip
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gluonts_eval.errors import InputError, option
from gluonts_eval.readers.text.times import looks_like_time
from gluonts_eval.stats.arrays import Array

MOST_BYTES, MOST_ROWS, HEAD_ROWS = 2**30, 50_000_000, 200


class Columns(NamedTuple):
    cells: list[pa.ChunkedArray]
    rows: Array
    """Each cell's row in the file, counted from 1."""
    skipped: int
    """Lines of text, such as a footer, that did not fit the table."""


@dataclass(frozen=True)
class Sheet:
    head: list[list[str]]
    read: Callable[[Sequence[int], int], Columns]
    """Takes column numbers, and the first row of data counted from 0."""
    separator: str = ","


def open_sheet(path: Path, sheet: str | None) -> Sheet:
    if not path.is_file():
        raise InputError("there is no such file. Check the path.")
    try:
        name, data = _unpacked(path)
        if name.endswith((".parquet", ".pq", ".feather", ".arrow")):
            return _from_arrow(data, parquet=name.endswith((".parquet", ".pq")))
        if name.endswith((".xlsx", ".xlsm")):
            return _from_workbook(data, sheet)
        return _from_json(data) if name.endswith(".json") else _from_text(data)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error, pa.ArrowException) as error:
        raise InputError(f"it cannot be read as what its name says ({error}). Export it again.") from error


def require_small(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"it holds over {MOST_BYTES / 2**30:g} GiB, the limit for one file. Split it, or keep fewer columns."
        )


def _unpacked(path: Path) -> tuple[str, bytes]:
    require_small(path.stat().st_size)
    name = path.name.lower()
    if name.endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX")]
            if len(members) != 1:
                raise InputError(f"the archive holds {len(members)} files. Unpack it, and pass the files in it.")
            require_small(members[0].file_size)
            return members[0].filename.lower(), archive.read(members[0])
    with (gzip.open if name.endswith(".gz") else open)(path, "rb") as file:
        data = file.read(MOST_BYTES + 1)
    require_small(len(data))
    return name.removesuffix(".gz"), data


def _from_text(data: bytes) -> Sheet:
    from charset_normalizer import from_bytes

    decoded = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    text = str(decoded or "").lstrip("\ufeff")
    lines = list(islice(io.StringIO(text[: 2**22], newline=None), HEAD_ROWS))
    separator = _sniff([line for line in lines if re.search(r"\d\D*\d\D*\d\D*\d", line)][-40:] or lines)
    head = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)]

    def read(columns: Sequence[int], first: int) -> Columns:
        from pyarrow import csv as arrow

        def set_aside(row: Any) -> str:
            odd.append(row)
            return "skip"

        odd: list[Any] = []
        names = [str(column) for column in range(len(head[first]))]
        table = arrow.read_csv(
            pa.BufferReader(text.encode()),
            arrow.ReadOptions(use_threads=False, skip_rows=first, column_names=names),
            arrow.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside),
            arrow.ConvertOptions(
                include_columns=[names[c] for c in columns], column_types=dict.fromkeys(names, pa.string())
            ),
        )
        for row in odd:
            if any(looks_like_time(cell) for cell in next(csv.reader([row.text], delimiter=separator), [])):
                raise InputError(
                    f"row {row.number} has {row.actual_columns} fields, where row {first + 1} has "
                    f"{row.expected_columns}. Look for a cut-off line, or for unquoted separators inside numbers."
                )
        rows = np.delete(np.arange(len(table) + len(odd)), [row.number - first - 1 for row in odd]) + first + 1
        return Columns(table.columns, rows, sum(bool(re.search(r"\w", row.text)) for row in odd))

    return Sheet(head, read, separator)


def _sniff(lines: list[str]) -> str:
    # A comma is tried late because it is also a decimal mark; a space last, because dates hold one.
    for candidates in (";\t|", ",", " "):
        holding = [line for line in lines if any(mark in line for mark in candidates)]
        if len(holding) > len(lines) / 2:
            with suppress(csv.Error):
                return csv.Sniffer().sniff("".join(holding[len(holding) // 2 :][:3]), candidates).delimiter
    return ","


def _from_arrow(data: bytes, *, parquet: bool) -> Sheet:
    from pyarrow import dataset

    source = (dataset.ParquetFileFormat if parquet else dataset.IpcFileFormat)().make_fragment(pa.py_buffer(data))
    if source.count_rows() > MOST_ROWS:
        raise InputError(f"it has over {MOST_ROWS:,} rows, the limit for one file. Split it.")
    return _from_table(source.to_table(), header=True)


def _from_json(data: bytes) -> Sheet:
    records = json.loads(data)
    if not isinstance(records, list) or not records or not isinstance(records[0], list | dict):
        raise InputError("JSON must be a list of rows, as freqtrade writes it. Export it as CSV.")
    return _from_table(
        pa.Table.from_pandas(pd.DataFrame(records).rename(columns=str)), header=isinstance(records[0], dict)
    )


def _from_workbook(data: bytes, chosen: str | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    require_small(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()))
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        pages = {
            n: book.get_sheet_by_name(n).to_python(skip_empty_area=False)
            for n in book.sheet_names
            if chosen in (None, n)
        }
    except CalamineError as error:
        raise ValueError(error) from error
    if len(pages) > 1:
        pages = {
            n: rows
            for n, rows in pages.items()
            if sum(any(looks_like_time(str(c)) for c in r) for r in rows[:HEAD_ROWS]) > 1
        }
    if len(pages) != 1:
        raise InputError(f"its sheets are {book.sheet_names}. Choose one with {option('sheet')}.")
    columns = zip(*next(iter(pages.values())), strict=True)
    return _from_table(
        pa.table({str(n): [str(cell) for cell in column] for n, column in enumerate(columns)}), header=False
    )


def _from_table(table: pa.Table, *, header: bool) -> Sheet:
    def text(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_nested(column.type):
            column = pa.chunked_array([pa.nulls(len(column))])
        return column.cast(pa.string()).fill_null("")

    def read(columns: Sequence[int], first: int) -> Columns:
        rest = table.slice(first - header)
        return Columns([text(rest.column(column)) for column in columns], np.arange(len(rest)) + first + 1 - header, 0)

    top = zip(*(text(column).to_pylist() for column in table.slice(0, HEAD_ROWS).columns), strict=True)
    names = ["" if name.startswith("__index") else name for name in table.column_names]
    return Sheet(([names] if header else []) + [[cell.strip() for cell in row] for row in top], read)
