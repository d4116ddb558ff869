"""The earlier values that may come with arrays or a table."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some, option, prefixed
from gluonts_eval.panel.periods import to_periods
from gluonts_eval.present.formats import is_counted, label
from gluonts_eval.readers.tables.conventions import ROLES, plain
from gluonts_eval.readers.tables.roles import ONLY_ITEM, Roles, find_roles
from gluonts_eval.readers.tables.table import InputTable, Spelling
from gluonts_eval.readers.tables.windows import is_within_day, names_days
from gluonts_eval.readers.text.times import Stamps
from gluonts_eval.stats.arrays import Array, as_floats

History = Mapping[str, tuple[Array, Array]]
"""For each item, the ordinals of some periods and its values in them."""


def read_history(
    history: Any,
    items: list[str],
    origins: pd.PeriodIndex,
    spelling: Spelling,
    roles: Roles | None = None,
    weekday: int | None = None,
) -> History:
    """`roles` are those of the forecasts' table, if they came in one, and `weekday` is that of its first time."""
    if isinstance(history, pd.Series):
        history = history.to_frame("observed" if history.index.nlevels > 1 else history.name or ONLY_ITEM)
    if not isinstance(history, pd.DataFrame | str | PathLike):
        if roles is not None:
            raise InputError(
                f"{option('history')} must be a table here: long, or with a time index and a column for each item."
            )
        return _from_array(as_floats(history, "history"), items, origins)
    with prefixed(f"In {option('history')}: "):
        series = _from_table(history, spelling, items, origins, roles, weekday)
    if len(series) == 1 == len(items) and ONLY_ITEM in (*series, *items):
        return {items[0]: next(iter(series.values()))}
    if not series.keys() & set(items):
        raise InputError(f"The history has {name_some(series)}, but the items are {name_some(items)}. Use one naming.")
    return series


def covariates_in(history: Any, table: InputTable) -> list[str]:
    """A column that the training frame has too was given to the models, not made by them."""
    if not isinstance(history, pd.DataFrame) or not any(plain(name) in ROLES["observed"] for name in history):
        return []
    return [name for name in table if name in history]


def _from_array(values: Array, items: list[str], origins: pd.PeriodIndex) -> History:
    if values.ndim != 2 or len(values) != len(items):
        raise InputError(f"history has shape {values.shape}; expected ({len(items)} items, time).")
    times = origins.asi8.min() + np.arange(-values.shape[1], 0) * origins.freq.n
    return {item: (times, row) for item, row in zip(items, values, strict=True)}


def _from_table(
    source: Any, spelling: Spelling, items: list[str], origins: pd.PeriodIndex, roles: Roles | None, weekday: int | None
) -> History:
    given: dict[str, Any] = {}
    table = InputTable.of(source, spelling._replace(sheet=None), roles and roles.columns["time"])
    names = list(table)
    if roles is not None:
        given = {role: roles.columns[role] for role in ("time", "observed") if roles.columns[role] in names}
        given["item"] = roles.item if set(names) >= set(roles.item) else None
    if "observed" in given or any(plain(name) in ROLES["observed"] for name in set(names) - set(items)):
        found = find_roles(table, given)
        times = _ordinals(table, found.columns["time"], origins, weekday)
        values = table.numbers(found.columns["observed"])
        groups = pd.Series(times).groupby(found.items(table), sort=False).indices
        series = {str(item): (times[rows], values[rows]) for item, rows in groups.items()}
    else:
        time = given.get("time") or next((name for name in names if plain(name) in ROLES["time"]), None)
        if time is None and isinstance(source, pd.DataFrame):
            time = "time"
            table = InputTable.of(source.rename_axis(time), spelling)
        time = time or names[0]
        times = _ordinals(table, time, origins, weekday)
        series = {name: (times, table.numbers(name)) for name in table if name != time}
    for item, (times, _) in series.items():
        repeated = pd.Index(times).duplicated()
        if repeated.any():
            period = label(pd.Period(ordinal=times[repeated.argmax()], freq=origins.freq))
            raise InputError(f"{item} has two rows for {period}. Give one for each step of {origins.freqstr}.")
    return series


def _ordinals(table: InputTable, column: str, like: pd.PeriodIndex, weekday: int | None) -> Array:
    """The history's times as periods of the forecasts' kind."""
    table.require_filled(column, "time")
    given = table.frame[column]
    if given.dtype == like.dtype:
        return given.array.asi8
    times = table.times([column], may_count=is_counted(like.freq))[0]
    if isinstance(times, Stamps) == is_counted(like.freq):
        raise InputError("Either the history or the forecasts count steps, and the other has dates. Use one kind.")
    if not isinstance(times, Stamps):
        return times
    stamps = pd.DatetimeIndex(times.local if names_days(times) and not is_within_day(like.freq) else times.utc)
    if isinstance(like.freq, pd.offsets.Week):
        # A date may name its week by either end, so two weeks are the same only if they hold the same date.
        if isinstance(given.dtype, pd.PeriodDtype) and weekday is not None:
            stamps += pd.to_timedelta((weekday - stamps.dayofweek) % 7, "D")
        elif isinstance(given.dtype, pd.PeriodDtype) or weekday not in (None, *stamps.dayofweek):
            raise InputError("its weeks are named by another weekday than the forecasts'. Name both by the same day.")
    return to_periods(stamps, like.freqstr).asi8
