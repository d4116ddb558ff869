"""The series' values before the forecasts, for builders whose forecasts do not bring them."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.cases import History
from gluonts_eval.panel.periods import label
from gluonts_eval.panel.table_cells import as_numbers, opened, tidy
from gluonts_eval.panel.table_conventions import ROLES, plain
from gluonts_eval.panel.table_roles import ONLY_ITEM, Roles, find_roles
from gluonts_eval.panel.table_times import on_calendar
from gluonts_eval.stats.arrays import Array, as_floats


def read_history(history: Any, items: list[str], origins: pd.PeriodIndex, roles: Roles | None) -> History:
    """`roles` are those of the forecasts' table, if they came in one."""
    if isinstance(history, pd.Series):
        history = history.to_frame("observed" if history.index.nlevels > 1 else history.name or ONLY_ITEM)
    if not isinstance(history, pd.DataFrame | str | PathLike):
        if roles is not None:
            raise InputError("history= must be a table here: long, or with a time index and a column for each item.")
        return _from_array(as_floats(history, "history"), items, origins)
    try:
        series = _from_table(opened(history), items, origins, roles)
    except InputError as error:
        raise InputError(f"In history=: {error}") from error
    if len(series) == 1 == len(items) and ONLY_ITEM in (*series, *items):
        return {items[0]: next(iter(series.values()))}
    if not series.keys() & set(items):
        raise InputError(f"The history has {name_some(series)}, but the items are {name_some(items)}. Use one naming.")
    return series


def covariates_in(history: Any, table: pd.DataFrame) -> list[str]:
    """A column that the training frame has too was given to the models, not made by them."""
    if not isinstance(history, pd.DataFrame) or not any(plain(name) in ROLES["observed"] for name in history):
        return []
    return [name for name in table if name in history]


def _from_array(values: Array, items: list[str], origins: pd.PeriodIndex) -> History:
    if values.ndim != 2 or len(values) != len(items):
        raise InputError(f"history has shape {values.shape}; expected ({len(items)} items, time).")
    times = origins.asi8.min() + np.arange(-values.shape[1], 0) * origins.freq.n
    return {item: (times, row) for item, row in zip(items, values, strict=True)}


def _from_table(source: pd.DataFrame, items: list[str], origins: pd.PeriodIndex, roles: Roles | None) -> History:
    given: dict[str, Any] = {}
    names = {str(name).strip() for name in [*source.columns, *source.index.names]}
    if roles is not None:
        given = {role: roles.columns[role] for role in ("time", "observed") if roles.columns[role] in names}
        given["item"] = roles.item if names >= set(roles.item) else None
    if "observed" in given or any(plain(name) in ROLES["observed"] for name in names - set(items)):
        frame = tidy(source)
        found = find_roles(frame, given)
        times, values = _ordinals(frame[found.columns["time"]], origins), as_numbers(frame[found.columns["observed"]])
        groups = frame.groupby(found.items(frame), sort=False).indices
        series = {str(item): (times[rows], values[rows]) for item, rows in groups.items()}
    else:
        time = given.get("time") or next((name for name in source if plain(name) in ROLES["time"]), None)
        wide = source.set_index(time) if time in source else source
        times = _ordinals(wide.index.to_series(name="index"), origins)
        series = {str(name).strip(): (times, as_numbers(column)) for name, column in wide.items()}
    for item, (times, _) in series.items():
        repeated = pd.Index(times).duplicated()
        if repeated.any():
            period = label(pd.Period(ordinal=times[repeated.argmax()], freq=origins.freq))
            raise InputError(f"{item} has two rows for {period}. Give one for each step of {origins.freqstr}.")
    return series


def _ordinals(times: pd.Series, origins: pd.PeriodIndex) -> Array:
    return on_calendar(times.reset_index(drop=True), origins).asi8
