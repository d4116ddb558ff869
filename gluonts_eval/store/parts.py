"""Forecasts and series as Parquet files, which runs and journals both hold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from gluonts_eval.panel.cases import RecentPast
from gluonts_eval.panel.forecasts import take_rows
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.files import read_table, write_table
from gluonts_eval.store.manifest import File, Part


def part_file(model_number: int, part: int) -> str:
    return f"forecasts/{model_number:03d}/{part:06d}.parquet"


def write_part(folder: Path, file: str, values: Array) -> File:
    """One flat column, stored plainly: random draws do not compress, and this reads at the speed of the disk."""
    schema = pa.schema([pa.field("value", pa.from_numpy_dtype(values.dtype), nullable=False)])
    table = pa.table([values.ravel()], schema=schema)
    return write_table(folder, file, table, compression="none", use_dictionary=False, row_group_size=len(table))


@dataclass(frozen=True, eq=False)
class Stored:
    """A source on disk: case i is row `offsets[i]` of part `parts[i]`."""

    folder: Path
    records: dict[int, Part]
    cell_shape: tuple[int, int]
    parts: Array
    offsets: Array

    def take(self, rows: Array) -> "Stored":
        records = {part: self.records[part] for part in np.unique(self.parts[rows]).tolist()}
        return Stored(self.folder, records, self.cell_shape, self.parts[rows], self.offsets[rows])

    def read(self) -> Array:
        order, pieces = np.argsort(self.parts, kind="stable"), []
        for rows in np.split(order, np.flatnonzero(np.diff(self.parts[order])) + 1):
            column = read_table(self.folder, self.records[int(self.parts[rows[0]])])["value"]
            pieces.append(take_rows(column.to_numpy().reshape(-1, *self.cell_shape), self.offsets[rows]))
        return take_rows(pieces[0] if len(pieces) == 1 else np.concatenate(pieces), np.argsort(order))


def write_recent(folder: Path, number: int, recent: RecentPast) -> File:
    firsts, values = [first for first, _ in recent.values()], [own for _, own in recent.values()]
    offsets = np.cumsum([0, *map(len, values)])
    series = pa.LargeListArray.from_arrays(offsets, np.concatenate([np.empty(0), *values]))
    table = pa.table(
        {"item": pa.array(list(recent), pa.string()), "first": pa.array(firsts, pa.int64()), "values": series}
    )
    return write_table(folder, f"recent/{number:06d}.parquet", table)


@dataclass(eq=False)
class StoredRecent(Mapping[str, tuple[int, Array]]):
    """Read on first use."""

    folder: Path
    record: File

    @cached_property
    def _read(self) -> RecentPast:
        table = read_table(self.folder, self.record)
        values = (own.values.to_numpy() for own in table["values"])
        return dict(zip(table["item"].to_pylist(), zip(table["first"].to_pylist(), values, strict=True), strict=True))

    def __getitem__(self, item: str) -> tuple[int, Array]:
        return self._read[item]

    def __iter__(self) -> Iterator[str]:
        return iter(self._read)

    def __len__(self) -> int:
        return len(self._read)
