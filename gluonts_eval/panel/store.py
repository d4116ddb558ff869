"""The run folder: a JSON manifest and Parquet files. docs/runs.md describes the format."""

import hashlib
import json
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gluonts_eval.errors import InputError
from gluonts_eval.panel.cases import About, Contents
from gluonts_eval.panel.forecasts import Forecasts, Form, take_rows
from gluonts_eval.panel.provenance import record_in
from gluonts_eval.panel.validation import NO_HISTORY, leave_out
from gluonts_eval.stats.arrays import Array

FORMAT, VERSION, MANIFEST = "gluonts-eval run", 1, "manifest.json"
Json = dict[str, Any]


def library_versions() -> dict[str, str]:
    names = ("gluonts-eval", "gluonts", "torch", "lightning", "arch", "numpy", "pandas", "scipy", "pyarrow")
    return {name: found.version for name in names for found in metadata.distributions(name=name)}


def write_atomically(path: Path, data: Any) -> None:
    """Readers see the old file or the whole new one, even after a crash."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def new_manifest(about: About, cases: pd.DataFrame) -> Json:
    facts = {key: value for key, value in asdict(about).items() if key != "palette"}
    head = {"format": FORMAT, "version": VERSION, "libraries": library_versions()}
    return head | {"freq": cases["origin"].array.freqstr, "about": facts, "cases": [], "models": {}}


def about_of(manifest: Json) -> About:
    facts = manifest["about"]
    provenance = {"libraries": manifest["libraries"], **facts["provenance"]}
    return About(**facts | {"steps": tuple(facts["steps"]), "provenance": provenance})


def digest(plain: object) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


def write_manifest(folder: Path, manifest: Json) -> None:
    write_atomically(folder / MANIFEST, json.dumps(manifest, indent=1, allow_nan=False).encode())


def read_manifest(folder: Path) -> Json:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a run: it has no {MANIFEST}. Give a folder made by save() or backtest().")
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(f"{path} does not belong to a gluonts-eval run. Choose another folder.")
    if manifest.get("version") != VERSION:
        raise InputError(
            f"{folder} has format version {manifest.get('version')}, newer than the version {VERSION} that this "
            "release reads. Upgrade gluonts-eval."
        )
    return manifest


def write_cases(folder: Path, number: int, cases: pd.DataFrame, observed: Array) -> Json:
    plain = cases.assign(origin=cases["origin"].array.asi8)
    outcomes = pa.FixedSizeListArray.from_arrays(observed.ravel(), observed.shape[1])
    table = pa.table({name: pa.array(plain[name].to_numpy()) for name in plain} | {"observed": outcomes})
    return _write_table(folder, f"cases/{number:06d}.parquet", table)


def read_cases(folder: Path, manifest: Json) -> tuple[pd.DataFrame, Array]:
    table = pa.concat_tables([read_table(folder, record) for record in manifest["cases"]])
    observed = table["observed"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    cases = table.drop_columns("observed").to_pandas()
    if "seasonal_error" not in cases:
        cases["seasonal_error"] = np.nan if manifest["about"]["is_return"] else cases["scale"]
        cases["seasonal_mse"] = np.nan
    return cases.assign(origin=pd.PeriodIndex.from_ordinals(cases["origin"], freq=manifest["freq"])), observed


def part_file(model_number: int, part: int) -> str:
    return f"forecasts/{model_number:03d}/{part:06d}.parquet"


def write_part(folder: Path, file: str, values: Array) -> Json:
    """One flat column, stored plainly: random draws do not compress, and this reads at the speed of the disk."""
    schema = pa.schema([pa.field("value", pa.from_numpy_dtype(values.dtype), nullable=False)])
    table = pa.table([values.ravel()], schema=schema)
    return _write_table(folder, file, table, compression="none", use_dictionary=False, row_group_size=len(table))


def _write_table(folder: Path, file: str, table: pa.Table, **options: Any) -> Json:
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_statistics=False, **options)
    data = sink.getvalue()
    write_atomically(folder / file, data)
    return {"file": file, "bytes": data.size, "crc32": zlib.crc32(data)}


def read_bytes(folder: Path, record: Json) -> bytes:
    """A file's content, which must be just what was written."""
    data = _require_present(folder, record).read_bytes()
    if zlib.crc32(data) != record["crc32"]:
        raise _damaged(folder / record["file"], "damaged")
    return data


def read_table(folder: Path, record: Json) -> pa.Table:
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(read_bytes(folder, record))).read(use_threads=False)


def _require_present(folder: Path, record: Json) -> Path:
    if not re.fullmatch(r"(cases|forecasts/\d+)/\d+\.parquet", record["file"]):
        raise InputError(f"{folder / MANIFEST} names {record['file']!r}, which is not a file of a run.")
    path = folder / record["file"]
    if not path.is_file() or path.stat().st_size != record["bytes"]:
        raise _damaged(path, "damaged" if path.exists() else "missing")
    return path


def _damaged(path: Path, state: str) -> InputError:
    redo = "" if path.parent.name == "cases" else " or, for a backtest, run the same call again"
    return InputError(f"{path} is {state}. Restore it from a copy{redo}.")


@dataclass(frozen=True, eq=False)
class Stored:
    """A source on disk: case i is row `offsets[i]` of part `parts[i]`."""

    folder: Path
    records: dict[int, Json]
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


def save(contents: Contents, chunks: Iterable[Array], path: Path) -> None:
    """Builds the run beside `path` and renames it, so that a failure leaves nothing half-written."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already holds something, and is never overwritten. Choose a new or empty folder.")
    cases, observed, forecasts, about = contents
    draft = path.absolute().with_name(f".{path.absolute().name}.{uuid.uuid4().hex}.tmp")
    manifest = new_manifest(about, cases)
    for name, model in forecasts.items():
        manifest["models"][name] = {
            "form": model.form.to_json(),
            "notes": list(model.notes),
            "crossed": model.crossed,
            "parts": [],
        }
    parts = np.empty(len(cases), int)
    try:
        for part, rows in enumerate(map(np.sort, chunks)):
            parts[rows] = part
            for number, (name, model) in enumerate(forecasts.items()):
                record = write_part(draft, part_file(number, part), model.source.take(rows).read())
                manifest["models"][name]["parts"].append(record)
        manifest["cases"].append(write_cases(draft, 0, cases.assign(part=parts), observed))
        manifest["fingerprint"] = digest(manifest["cases"])
        write_manifest(draft, manifest)
        draft.replace(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def open_run(folder: Path, models: Sequence[str] | None) -> Contents:
    manifest = read_manifest(folder)
    try:
        return _open(folder.absolute(), manifest, models)
    except (KeyError, TypeError, IndexError) as error:
        raise InputError(f"{folder / MANIFEST} is damaged ({error!r}). Restore it from a copy.") from error


def _open(folder: Path, manifest: Json, models: Sequence[str] | None) -> Contents:
    stored = manifest["models"]
    if unknown := [name for name in models or () if name not in stored]:
        raise InputError(f"{folder} has no model {unknown[0]!r}. It has {list(stored)}.")
    counts = {name: len(stored[name]["parts"]) for name in models or stored}
    reach = min(counts.values()) if models else max(counts.values(), default=0)
    if not reach:
        raise InputError(f"The backtest in {folder} has not finished a model yet. Run the same call again.")
    about = about_of(manifest)
    cases, observed = read_cases(folder, manifest)
    kept = (cases["part"] < reach).to_numpy()
    excluded = dict(about.excluded) | ({} if kept.all() else {"not forecast yet": int((~kept).sum())})
    cases, observed = (
        cases[kept].drop(columns=["series", "fit"], errors="ignore").reset_index(drop=True),
        observed[kept],
    )
    parts, offsets = cases["part"].to_numpy(), cases.groupby("part").cumcount().to_numpy()

    forecasts, failures, blind = {}, dict(about.failures), np.zeros(len(cases), bool)
    for name, count in counts.items():
        model = stored[name]
        if count < reach:
            failures[name] = model.get("error") or f"unfinished: {count} of {reach} parts"
            continue
        form, records = Form.from_json(model["form"]), dict(enumerate(model["parts"][:reach]))
        for record in records.values():
            _require_present(folder, record)
        source = Stored(folder, records, (len(about.steps), form.width), parts, offsets)
        forecasts[name] = Forecasts(
            form, source, tuple(model["notes"]), model["crossed"], record_in(about.provenance, name)
        )
        blind[[row for row in model.get("blind", []) if row < len(blind)]] = True
    about = replace(about, excluded=excluded, failures=failures)
    return leave_out(Contents(cases, observed, forecasts, about), blind, NO_HISTORY)
