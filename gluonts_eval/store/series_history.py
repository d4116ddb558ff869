"""A stored run's series: as first given, and then each later download's changes and additions."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gluonts_eval.errors import InputError, option
from gluonts_eval.panel.entries import PAST, PAST_NAMES, Entry, cut, fields_over_time, length, observed_until, position
from gluonts_eval.present.formats import label
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.files import read_table, write_table
from gluonts_eval.store.manifest import File, Manifest

# Besides the last window's outcomes, this many of a series' latest values may still be revised.
REVISABLE_VALUES = 3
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
    """The stored series brought up to date, the changes alone, and the series whose older values were not taken.

    Whatever has dropped off the download is kept. A rewrite of the past is refused with its first date.
    """
    shared = [name for name in stored if name in given and observed_until(given[name])]
    if not any(position(stored[name], given[name]["start"].ordinal) < length(stored[name]) for name in shared):
        raise InputError(
            f"This data shares no series and date with what {folder} was made from. Give data that overlaps it, "
            "or use a new folder."
        )
    merged = dict(stored) | {name: entry for name, entry in given.items() if name not in stored}
    changes = {name: entry for name, entry in given.items() if name not in stored and observed_until(entry)}
    rewrites, older = [], []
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
            raise InputError(
                f'"{name}" ends before {label(old["start"] + (offset + length(new)))}, but {folder} has it up to '
                f"{label(old['start'] + (observed_until(old) - 1))}. Give the newer data, or use a new folder."
            )
        first = _first_difference(old, new, offset)
        if first < settled:
            rewrites.append((old["start"] + first, name))
        elif first < offset + length(new):
            _require_warm_start(old, new, max(first - offset, 0))
            changes[name] = _tail(new, max(first - offset, 0))
        merged[name] = with_history(given[name], _spliced(old, changes[name]) if name in changes else old)
    if rewrites:
        date, name = min(rewrites)
        raise InputError(
            f'The past data of "{name}" differs from what {folder} was made from, first at {label(date)}. '
            f"{START_AFRESH}"
        )
    return merged, changes, older


def with_history(entry: Entry, stored: Entry) -> Entry:
    """The stored values over time, and the rest as the user gave it, since not all of that can be stored."""
    return entry | {field: stored[field] for field in ("start", *fields_over_time(stored))}


def differs(old: Array, new: Array) -> Array:
    """Where two copies of some data disagree by more than a trip through single precision explains."""
    if old.dtype.kind != "f" or new.dtype.kind != "f":
        return np.asarray(old != new if old.dtype != object else old.astype(str) != new.astype(str))
    return ~np.isclose(old, new, rtol=2e-7, atol=1e-14, equal_nan=True)


def _first_difference(old: Entry, new: Entry, offset: int) -> int:
    """As a position in `old`, whose length stands for none."""
    first = length(old)
    for field in fields_over_time(old):
        steps = max(min(length(old) - offset, length(new), old[field].shape[-1] - offset, new[field].shape[-1]), 0)
        was, now = old[field][..., offset : offset + steps], new[field][..., :steps]
        changed = differs(was, now)
        if now.dtype.kind == "f":
            # A download's first return, or first moving average, is missing for want of the days before it.
            changed &= np.logical_or.accumulate(~np.isnan(now), axis=-1)
        if field == PAST and was.dtype.kind == "f":
            # So were the run's own first ones, which a download that reaches further back has.
            changed &= np.logical_or.accumulate(~np.isnan(old[field]), axis=-1)[..., offset : offset + steps]
        if changed.any():
            first = min(first, offset + int(np.nonzero(changed)[-1].min()))
    return first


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
