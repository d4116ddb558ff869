"""The data of a backtest, as GluonTS entries by name."""

import warnings
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some, option
from gluonts_eval.panel.entries import COVARIATES, PAST, PAST_NAMES, Entry, cut, length, observed_until, position
from gluonts_eval.panel.periods import from_ordinals, hush_business_days, on_grid, step_name
from gluonts_eval.present.formats import label
from gluonts_eval.readers.gluonts.pairing import merge_rolling
from gluonts_eval.readers.tables.conventions import ROLES, plain
from gluonts_eval.readers.tables.roles import find_roles
from gluonts_eval.readers.tables.table import InputTable, Spelling
from gluonts_eval.readers.tables.windows import names_days
from gluonts_eval.readers.text.times import Stamps
from gluonts_eval.stats.arrays import Array, as_floats

TABLES = (pd.DataFrame, pd.Series, str, PathLike)


def is_wide(data: Any) -> bool:
    """Whether it is a table with a time index and a column for each series."""
    if not isinstance(data, pd.DataFrame | pd.Series) or isinstance(data.index, pd.MultiIndex):
        return False
    names = {plain(name) for name in getattr(data, "columns", ())}
    is_long = names & set(ROLES["observed"]) and names & {*ROLES["item"], *ROLES["time"]}
    return not (is_long or isinstance(data.index, pd.RangeIndex))


def as_dataset(data: Any) -> list[Entry]:
    """For training, where series need no names."""
    if isinstance(data, TABLES):
        return list(entries_of(data).values())
    return [entry | {"target": np.asarray(entry["target"])} for entry in _as_entries(data)]


def _as_entries(data: Any) -> list[Entry]:
    given = list(data)
    for number, entry in enumerate(given):
        if not isinstance(entry, dict) or not isinstance(entry.get("start"), pd.Period) or "target" not in entry:
            raise InputError(
                f'Series {number} is not a GluonTS entry with a "target" and a pd.Period as "start". '
                "Give a GluonTS dataset, or a DataFrame with a time index and a column for each series."
            )
    return given


def entries_of(data: Any, past: Mapping[str, Any] | None = None, stored_freq: str = "") -> dict[str, Entry]:
    """Entries by name, in the order given, with the frames in `past` as covariates known only afterwards."""
    if past is not None and not isinstance(past, Mapping):
        raise InputError(f'Give {option("past")} its frames by name, such as {{"volume": frame}}.')
    zone = getattr(getattr(data, "index", None), "tz", None)
    may_roll = not isinstance(data, TABLES)
    if is_wide(data):
        data = _from_frame(pd.DataFrame(data), stored_freq == "D")
    elif not may_roll:
        data = _from_long_table(data.to_frame("y") if isinstance(data, pd.Series) else data, stored_freq == "D")
    elif hasattr(data, "splitter") and hasattr(data, "label"):
        # A TestData: the series as far as its last window reaches.
        data = [_through_last_window(data, entry) for entry in data.dataset]
    given = _as_entries(data)
    hush_business_days(given[0]["start"].freqstr if given else "")
    entries: dict[str, Entry] = {}
    for number, entry in enumerate(merge_rolling(given) if may_roll else given):
        name = str(number if entry.get("item_id") is None else entry["item_id"])
        if name in entries:
            raise InputError(f'Two series are named "{name}". Give each its own id, and each series once, whole.')
        target = as_floats(entry["target"], f"The target of {name}")
        covariates = {field: np.asarray(entry[field]) for field in COVARIATES if field in entry}
        entries[name] = entry | covariates | {"item_id": name, "target": np.where(np.isfinite(target), target, np.nan)}
    steps = {entry["start"].freqstr for entry in entries.values()}
    if len(steps) != 1:
        raise InputError(f"The data must hold series of one step length; it has {sorted(steps) or 'no series'}.")
    if past:
        _add_past(entries, past, zone)
    return entries


def _add_past(entries: dict[str, Entry], past: Mapping[str, Any], zone: Any) -> None:
    names = sorted(past, key=str)
    covariates = [_past_rows(f'The covariate "{name}"', past[name], entries, zone) for name in names]
    for item, entry in entries.items():
        rows = [covariate[item] for covariate in covariates]
        if PAST in entry:
            raise InputError(f'"{item}" has a {PAST} already. Give all such covariates there, or in {option("past")}.')
        entries[item] = entry | {PAST: np.array(rows), PAST_NAMES: [str(name) for name in names]}


def _past_rows(what: str, frame: Any, entries: Mapping[str, Entry], zone: Any) -> dict[str, Array]:
    """One covariate at each series' own steps, matched by name and date. Nothing is shifted or filled in."""
    if isinstance(frame, pd.Series) and len(entries) == 1:
        frame = frame.to_frame(next(iter(entries)))
    if not isinstance(frame, pd.DataFrame) or not isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        raise InputError(f"{what} must be a DataFrame with a time index and a column for each series, like the data.")
    zones = {str(zone), str(getattr(frame.index, "tz", None))}
    if "None" in zones and zones - {"None", "UTC"}:
        raise InputError(f"{what} and the data must both have a time zone, or both be in UTC. Use tz_localize.")
    frame = on_grid(frame.rename(columns=str), what, next(iter(entries.values()))["start"].freqstr == "D")
    if absent := [item for item in entries if list(frame.columns).count(item) != 1]:
        raise InputError(
            f"{what} needs one column for each of {name_some(absent)}, but has {name_some(frame.columns)}. "
            "Name its columns as the series are named."
        )
    rows = {}
    for item, entry in entries.items():
        start, observed = entry["start"], observed_until(entry)
        if frame.index.freq != start.freq or (start.ordinal - frame.index[0].ordinal) % start.freq.n:
            raise InputError(
                f"{what} has steps of {step_name(frame.index.freq)} from {label(frame.index[0])}, and the data of "
                f"{step_name(start.freq)} from {label(start)}. Give it the data's dates, each with a value that was "
                "known when that bar closed."
            )
        if observed and (frame.index[0] > start or frame.index[-1] < start + (observed - 1)):
            raise InputError(
                f'{what} runs from {label(frame.index[0])} to {label(frame.index[-1])}, but "{item}" from '
                f"{label(start)} to {label(start + (observed - 1))}. Check its dates. If those values really are "
                "missing, mark them so with .reindex(data.index)."
            )
        values = as_floats(frame[item].reindex(pd.period_range(start, periods=length(entry))), f"{what} of {item}")
        rows[item] = np.where(np.isfinite(values), values, np.nan)
    if all(np.isnan(row).all() for row in rows.values()):
        raise InputError(f"{what} has no value at the data's dates. Check it, or leave it out.")
    return rows


def _from_frame(frame: pd.DataFrame, every_day: bool) -> Iterable[Entry]:
    if frame.empty:
        raise InputError("The data has no rows or no columns. Give a column for each series.")
    frame = on_grid(frame, "The data", every_day)
    for name, column in frame.items():
        if not pd.api.types.is_numeric_dtype(column):
            raise InputError(f'Column "{name}" does not hold numbers. Give one numeric column for each series.')
        values = column.to_numpy(np.float32 if column.dtype == np.float32 else float, na_value=np.nan)
        # A series that starts late starts at its first value; one with none keeps its place and is named later.
        first = int(np.isfinite(values).argmax())
        yield {"item_id": name, "start": frame.index[first], "target": values[first:]}


def _from_long_table(source: Any, every_day: bool) -> Iterable[Entry]:
    """Each series runs from its own first row to its own last."""
    table = InputTable.of(source, Spelling())
    if not all(any(plain(name) in ROLES[role] for name in table) for role in ("time", "observed")):
        raise InputError(
            f"The data has the columns {name_some(table, 8)}. Give a time index and a column for each series, or a "
            "long table with columns such as unique_id, ds and y."
        )
    roles = find_roles(table, {})
    time, observed = roles.columns["time"], roles.columns["observed"]
    if unused := [name for name in table if name not in (*roles.item, time, observed)]:
        warnings.warn(f"Only {observed} is forecast, and {name_some(unused)} left out.", stacklevel=4)
    table.require_filled(time, "time")
    times = table.frame[time]
    if not isinstance(times.dtype, pd.PeriodDtype):
        read = table.times([time], may_count=True)[0]
        if isinstance(read, Stamps):
            times = read.local if names_days(read) else read.utc
        else:
            times = from_ordinals(read, freq="ns")
    codes, distinct = pd.factorize(pd.Index(times), sort=True)
    grid = on_grid(pd.DataFrame({"code": np.arange(len(distinct))}, distinct), "The data", every_day)
    places, values = np.flatnonzero(grid["code"].notna())[codes], table.numbers(observed)
    for item, rows in pd.Series(places).groupby(roles.items(table), sort=False).indices.items():
        if len(repeated := rows[pd.Index(places[rows]).duplicated()]):
            raise InputError(
                f"{item} has two rows for {label(grid.index[places[repeated[0]]])}. Give one for each step."
            )
        target = np.full(places[rows].max() + 1, np.nan)
        target[places[rows]] = values[rows]
        first = int(np.isfinite(target).argmax())
        yield {"item_id": item, "start": grid.index[first], "target": target[first:].copy()}


def _through_last_window(test_data: Any, entry: Entry) -> Entry:
    *_, (_, last) = test_data.splitter.generate_test_pairs(
        [entry], test_data.prediction_length, test_data.windows, test_data.distance
    )
    return cut(entry, position(entry, last["start"].ordinal) + length(last))
