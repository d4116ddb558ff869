"""A stored run's series: as first given, and then each later download's changes and additions."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gluonts_eval.errors import InputError, name_some, option
from gluonts_eval.panel.entries import PAST, PAST_NAMES, Entry, cut, fields_over_time, length, observed_until, position
from gluonts_eval.present.formats import label
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.files import read_table, write_table
from gluonts_eval.store.manifest import File, Manifest

# Besides the last window's outcomes, this many of a series' latest values may still be revised.
REVISABLE_VALUES = 3
# Older values may be restated by this share of the series' usual movement, on average. More is taken for other data.
MOST_RESTATED = 0.1
# These say where an entry was found, not what it holds.
NOT_DATA = ("item_id", "start", "source")
START_AFRESH = "Restore it, or use a new folder."


def read_series(folder: Path, manifest: Manifest, edition: int | None = None) -> dict[str, Entry]:
    """The run's series as GluonTS entries by name: as they are now, or as they were in an earlier `edition`."""
    pieces: dict[str, list[Entry]] = {}
    for file in manifest["backtest"]["editions"][: None if edition is None else edition + 1]:
        for name, piece in _read_edition(folder, file, manifest["freq"]).items():
            pieces.setdefault(name, []).append(piece)
    return {name: _spliced(*each) for name, each in pieces.items()}


def write_edition(folder: Path, number: int, changes: Mapping[str, Entry]) -> File:
    """A row for each field of each series: numbers in `values`, and anything else as JSON in `text`."""
    rows, numbers = [], []
    for name, entry in changes.items():
        for field, value in _storable(entry).items():
            is_array = isinstance(value, np.ndarray)
            numeric = is_array and value.dtype.kind in "biuf"
            numbers.append(value.ravel().astype(float) if numeric else np.empty(0))
            text = None if numeric else json.dumps(value.astype(str).tolist() if is_array else value)
            kind, shape = (value.dtype.str, list(value.shape)) if is_array else (None, None)
            row = {"series": name, "start": entry["start"].ordinal, "field": field}
            rows.append(row | {"dtype": kind, "shape": shape, "text": text})
    offsets = np.cumsum([0, *map(len, numbers)])
    values = pa.LargeListArray.from_arrays(offsets, np.concatenate(numbers))
    table = pa.Table.from_pylist(rows).append_column("values", values)
    return write_table(folder, f"series/{number:06d}.parquet", table)


def merge(
    stored: Mapping[str, Entry], given: Mapping[str, Entry], last_origins: Mapping[str, int], folder: Path
) -> tuple[dict[str, Entry], dict[str, Entry], list[str]]:
    """The stored series brought up to date, the changes alone, and remarks on them.

    A value that the download lacks is kept. Filled gaps and small restatements are taken, and other data is refused.
    """
    shared = [name for name in stored if name in given and observed_until(given[name])]
    if not any(position(stored[name], given[name]["start"].ordinal) < length(stored[name]) for name in shared):
        raise InputError(
            f"This data shares no series and date with what {folder} was made from. Give data that overlaps it, "
            "or use a new folder."
        )
    merged = dict(stored) | {name: entry for name, entry in given.items() if name not in stored}
    changes = {name: entry for name, entry in given.items() if name not in stored and observed_until(entry)}
    older, behind, restated = [], [], {}
    for name in shared:
        old, new = stored[name], given[name]
        _require_same_fields(old, new, folder)
        if new["start"] < old["start"]:
            skipped = position(new, old["start"].ordinal)
            older += [name] if observed_until(cut(new, skipped, copy=False)) else []
            new = _tail(new, skipped)
        offset = position(old, new["start"].ordinal)
        settled = observed_until(old) - REVISABLE_VALUES
        if name in last_origins:
            settled = min(settled, position(old, last_origins[name]))
        if offset + length(new) < settled:
            behind.append(name)
        if offset + length(new) > length(old):
            _require_warm_start(old, new, max(length(old) - offset, 0))
        new, first = _reconciled(old, new, offset, settled, folder)
        if first < settled:
            restated[name] = old["start"] + first
        if first < offset + length(new):
            changes[name] = _tail(new, max(first - offset, 0))
        merged[name] = with_history(given[name], _spliced(old, changes[name]) if name in changes else old)
    if behind == shared:
        old, new = stored[behind[0]], given[behind[0]]
        raise InputError(
            f'"{behind[0]}" ends before {label(new["start"] + length(new))}, but {folder} has it up to '
            f"{label(old['start'] + (observed_until(old) - 1))}. Give the newer data, or use a new folder."
        )
    remarks = []
    if absent := [name for name in stored if name not in given]:
        remarks.append(f"This data lacks {name_some(absent)}. The run keeps what it had, and adds no windows there.")
    if older:
        remarks.append(f"This data starts before the run's for {name_some(older)}. The older values are not used.")
    if restated:
        since = name_some(f"{name} from {label(date)}" for name, date in restated.items())
        remarks.append(f"This data fills gaps or restates values, of {since}. They are taken, and forecasts stay.")
    return merged, changes, remarks


def with_history(entry: Entry, stored: Entry) -> Entry:
    """The stored values over time, and the rest as the user gave it, since not all of that can be stored."""
    return entry | {field: stored[field] for field in ("start", *fields_over_time(stored))}


def differs(old: Array, new: Array) -> Array:
    """Where two copies of some data disagree by more than a trip through single precision explains."""
    if old.dtype.kind != "f" or new.dtype.kind != "f":
        return np.asarray(old != new if old.dtype != object else old.astype(str) != new.astype(str))
    return ~np.isclose(old, new, rtol=2e-7, atol=1e-14, equal_nan=True)


def _reconciled(old: Entry, new: Entry, offset: int, settled: int, folder: Path) -> tuple[Entry, int]:
    """`new` with the known values that it lacks, and where in `old` they first differ: at its length if nowhere."""
    new, first = dict(new), length(old)
    for field in fields_over_time(old):
        steps = max(min(length(old) - offset, length(new), old[field].shape[-1] - offset, new[field].shape[-1]), 0)
        was, now = old[field][..., offset : offset + steps], new[field][..., :steps]
        if now.dtype.kind == "f":
            # A moving average that had not started is no gap, though a download that starts earlier has it.
            is_early = ~np.logical_or.accumulate(old[field] == old[field], axis=-1)[..., offset : offset + steps]
            now = np.where(np.isnan(now) | (is_early & (field == PAST)), was, now)
            new[field] = np.concatenate([now, new[field][..., steps:]], axis=-1)
        changed = differs(was, now)
        if not changed.any():
            continue
        start, past = offset + int(np.nonzero(changed)[-1].min()), slice(max(settled - offset, 0))
        if start < settled and not _is_small(was[..., past], now[..., past], old[field]):
            raise InputError(
                f'The past data of "{old["item_id"]}" differs from what {folder} was made from, first at '
                f"{label(old['start'] + start)}, and by too much for a restatement. Check the download. To go on "
                f"with this data, backtest it in a new folder, and move {folder / 'journal'} there if you have one."
            )
        first = min(first, start)
    return new, first


def _is_small(was: Array, now: Array, whole: Array) -> bool:
    if was.dtype.kind not in "iuf":
        return False
    change, movement = np.abs(now.astype(float) - was), np.abs(np.diff(whole.astype(float)))
    usual = np.nansum(movement, axis=-1) / np.maximum(np.isfinite(movement).sum(axis=-1), 1)
    return bool(np.all(np.nansum(change, axis=-1) <= MOST_RESTATED * usual * np.isfinite(change).sum(axis=-1)))


def _require_warm_start(old: Entry, new: Entry, first: int) -> None:
    """A moving average that has not started by the first new step would leave a hole in the run for good."""
    for row, name in enumerate(new.get(PAST_NAMES, ())):
        known = np.isfinite(new[PAST][row])
        if known.any() and known.argmax() > first and np.isfinite(old[PAST][row, -REVISABLE_VALUES:]).any():
            raise InputError(
                f'The covariate "{name}" of "{new["item_id"]}" starts at {label(new["start"] + int(known.argmax()))}, '
                f"but the run needs it from {label(new['start'] + first)}. Give data that starts earlier."
            )


def _require_same_fields(old: Entry, new: Entry, folder: Path) -> None:
    if old.get(PAST_NAMES) != new.get(PAST_NAMES):
        made, given = (", ".join(entry.get(PAST_NAMES, ["nothing"])) for entry in (old, new))
        raise InputError(
            f"{folder} was made with {made} in {option('past')}, and this call has {given}. {START_AFRESH}"
        )
    was, now, over_time = _storable(old), _storable(new), fields_over_time(old)
    for field in was | now:
        if field in was and field in now:
            before, after = was[field], now[field]
            if field in over_time:
                same = np.shape(before)[:-1] == np.shape(after)[:-1]
            elif isinstance(before, np.ndarray) or isinstance(after, np.ndarray):
                same = np.shape(before) == np.shape(after) and not differs(np.asarray(before), np.asarray(after)).any()
            else:
                same = json.dumps(before, sort_keys=True) == json.dumps(after, sort_keys=True)
            if same:
                continue
        raise InputError(f'The {field} of "{old["item_id"]}" is not what {folder} was made from. {START_AFRESH}')


def _tail(entry: Entry, first: int) -> Entry:
    recent = {field: entry[field][..., first:] for field in fields_over_time(entry)}
    return entry | recent | {"start": entry["start"] + first}


def _spliced(whole: Entry, *tails: Entry) -> Entry:
    """Each tail overwrites the steps that it covers. Steps that no piece covers are missing."""
    result, pieces = dict(whole), (whole, *tails)
    offsets = [position(whole, piece["start"].ordinal) for piece in pieces]
    for field in fields_over_time(whole) if tails else ():
        old, is_float = whole[field], whole[field].dtype.kind == "f"
        size = max(offset + piece[field].shape[-1] for offset, piece in zip(offsets, pieces, strict=True))
        kind = old.dtype if is_float else np.result_type(*(piece[field] for piece in pieces))
        result[field] = np.zeros((*old.shape[:-1], size), kind)
        if is_float:
            result[field].fill(np.nan)
        for offset, piece in zip(offsets, pieces, strict=True):
            result[field][..., offset : offset + piece[field].shape[-1]] = piece[field]
    return result


def _storable(entry: Entry) -> dict[str, Any]:
    """Arrays, and whatever JSON can hold."""
    fields = {}
    for field, value in entry.items():
        if field in NOT_DATA:
            continue
        if isinstance(value, np.ndarray):
            fields[field] = value
            continue
        with suppress(TypeError, AttributeError, ValueError):
            fields[field] = json.loads(json.dumps(value, default=lambda number: number.tolist()))
    return fields


def _read_edition(folder: Path, file: File, freq: str) -> dict[str, Entry]:
    table, entries = read_table(folder, file), dict[str, Entry]()
    rows: Sequence[dict[str, Any]] = table.drop_columns("values").to_pylist()
    for row, numbers in zip(rows, table["values"], strict=True):
        name = row["series"]
        if name not in entries:
            entries[name] = {"item_id": name, "start": pd.Period(ordinal=row["start"], freq=freq)}
        value = numbers.values.to_numpy() if row["text"] is None else json.loads(row["text"])
        entries[name][row["field"]] = np.array(value, row["dtype"]).reshape(row["shape"]) if row["dtype"] else value
    return entries
