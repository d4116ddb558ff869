"""The data of a backtest, as GluonTS entries with names, and the part of each that an origin may see."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.periods import on_grid
from gluonts_eval.stats.arrays import as_floats

Entry = dict[str, Any]
KNOWN_AHEAD = ("feat_dynamic_real", "feat_dynamic_cat")
KNOWN_AFTERWARDS = ("target", "past_feat_dynamic_real", "past_feat_dynamic_cat")


def entries_of(data: Any) -> dict[str, Entry]:
    """Entries by name, in the order given."""
    if isinstance(data, pd.DataFrame | pd.Series):
        data = _from_frame(data.to_frame() if isinstance(data, pd.Series) else data)
    elif hasattr(data, "splitter") and hasattr(data, "label"):
        # A TestData: the series as far as its last window reaches.
        data = [_through_last_window(data, entry) for entry in data.dataset]
    entries: dict[str, Entry] = {}
    for number, entry in enumerate(data):
        if not isinstance(entry, dict) or not isinstance(entry.get("start"), pd.Period) or "target" not in entry:
            raise InputError(
                f'Series {number} is not a GluonTS entry with a "target" and a pd.Period as "start". '
                "Give a GluonTS dataset, or a DataFrame with a time index and a column for each series."
            )
        name = str(number if entry.get("item_id") is None else entry["item_id"])
        if name in entries:
            raise InputError(f'Two series are named "{name}". Give each its own id, and each series once, whole.')
        target = as_floats(entry["target"], f"The target of {name}")
        entries[name] = entry | {"item_id": name, "target": np.where(np.isfinite(target), target, np.nan)}
    steps = {entry["start"].freqstr for entry in entries.values()}
    if len(steps) != 1:
        raise InputError(f"The data must hold series of one step length; it has {sorted(steps) or 'no series'}.")
    return entries


def length(entry: Entry) -> int:
    return int(entry["target"].shape[-1])


def position(entry: Entry, ordinal: int) -> int:
    """How many of the entry's values lie before a period, given by its ordinal."""
    return -((entry["start"].ordinal - ordinal) // entry["start"].freq.n)


def cut(entry: Entry, stop: int, ahead: int = 0) -> Entry:
    """A copy of what is known before `stop`, and of `ahead` more steps of the covariates known in advance.

    Any other array as long as the series is taken to be known only afterwards.
    """
    result = dict(entry)
    for field, value in entry.items():
        unnamed = (
            "static" not in field and isinstance(value, np.ndarray) and value.ndim and value.shape[-1] >= length(entry)
        )
        if field in KNOWN_AHEAD + KNOWN_AFTERWARDS or unnamed:
            # A copy, because a view would still lead to the future, and let a model change the data.
            result[field] = np.asarray(value)[..., : stop + ahead * (field in KNOWN_AHEAD)].copy()
    return result


def fingerprint(entry: Entry, stop: int) -> str:
    digest = hashlib.sha256()
    for field, value in sorted(cut(entry, stop).items()):
        if field == "source":
            continue
        digest.update(field.encode())
        if np.asarray(value).dtype.kind in "biuf":
            numbers = np.asarray(value, np.float64)
            digest.update(np.where(np.isnan(numbers), np.nan, numbers).tobytes())
        else:
            digest.update(repr(value).encode())
    return digest.hexdigest()[:16]


def _from_frame(frame: pd.DataFrame) -> Iterable[Entry]:
    if frame.empty:
        raise InputError("The data has no rows or no columns. Give a column for each series.")
    if isinstance(frame.index, pd.RangeIndex | pd.MultiIndex):
        raise InputError(
            "Expected a time index and a column for each series. Pivot a long table, or make it a PandasDataset."
        )
    frame = on_grid(frame, "The data")
    for name, column in frame.items():
        if not pd.api.types.is_numeric_dtype(column):
            raise InputError(f'Column "{name}" does not hold numbers. Give one numeric column for each series.')
        values = column.to_numpy(np.float32 if column.dtype == np.float32 else float, na_value=np.nan)
        # A series that starts late starts at its first value; one with none keeps its place and is named later.
        first = int(np.isfinite(values).argmax())
        yield {"item_id": name, "start": frame.index[first], "target": values[first:]}


def _through_last_window(test_data: Any, entry: Entry) -> Entry:
    *_, (_, last) = test_data.splitter.generate_test_pairs(
        [entry], test_data.prediction_length, test_data.windows, test_data.distance
    )
    return cut(entry, position(entry, last["start"].ordinal) + length(last))
