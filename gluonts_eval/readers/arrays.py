"""A panel from arrays on a shared calendar, and the history that may come with them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.cases import PAST_COLUMNS, About, Contents, History, case_table, past_from_windows
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.periods import hush_business_days, label
from gluonts_eval.panel.validation import checked_forecasts, require_model_names
from gluonts_eval.readers.tables.conventions import ROLES, plain
from gluonts_eval.readers.tables.roles import ONLY_ITEM, Roles, find_roles
from gluonts_eval.readers.tables.table import as_numbers, opened, tidy
from gluonts_eval.readers.tables.windows import on_calendar
from gluonts_eval.stats.arrays import Array, as_floats, as_levels


def from_arrays(
    observed: ArrayLike,
    samples: Any,
    origins: pd.PeriodIndex,
    items: Iterable[object] | None,
    levels: Mapping[str, ArrayLike],
    joint: bool | Collection[str],
    history: Any,
    about: About,
) -> Contents:
    outcomes = as_floats(observed, "observed")
    if not isinstance(origins, pd.PeriodIndex) or origins.hasnans:
        raise InputError(
            "origins must be a PeriodIndex without NaT, whose frequency is one step of the forecast. "
            'From timestamps of hourly data, use origins.to_period("h").'
        )
    hush_business_days(origins.freq)
    if outcomes.ndim != 3 or not outcomes.size or outcomes.shape[1] != len(origins):
        raise InputError(f"observed has shape {outcomes.shape}; expected (item, {len(origins)} origins, horizon).")
    count, _, horizon = outcomes.shape
    names = [str(item) for item in (range(count) if items is None else items)]
    if len(names) != count:
        raise InputError(f"items has {len(names)} names, but observed has {count} items. Give one name each.")
    models = samples if isinstance(samples, Mapping) else {"model": samples}
    require_model_names(models)
    drawn_jointly = set(models if joint is True else joint or ())
    if unknown := (set(levels) | drawn_jointly) - set(models):
        raise InputError(f"levels= or joint= names {sorted(unknown)}, but the models are {list(models)}.")

    arrays = {}
    for name, given in models.items():
        values = as_floats(given, f'Model "{name}"')
        if values.ndim != 4 or not values.size or (*values.shape[:2], values.shape[3]) != outcomes.shape:
            raise InputError(
                f'Model "{name}" has shape {values.shape}; expected (item, origin, sample, horizon) = '
                f"({count}, {len(origins)}, any, {horizon})."
            )
        values = np.array(values.swapaxes(2, 3), order="C").reshape(-1, horizon, values.shape[2])
        form = Form("samples", values.shape[-1], paths=True, joint=name in drawn_jointly and count > 1)
        arrays[name] = in_level_order(name, values, levels[name]) if name in levels else (form, values)
    every_origin = origins[np.tile(np.arange(len(origins)), count)]
    every_item = np.repeat(names, len(origins))
    return from_windows(every_item, every_origin, outcomes.reshape(-1, horizon), arrays, about, history=history)


def in_level_order(name: str, values: Array, levels: ArrayLike) -> tuple[Form, Array]:
    grid = as_levels(levels)
    if len(grid) != values.shape[-1]:
        raise InputError(f'Model "{name}" has {values.shape[-1]} quantiles but {len(grid)} levels. Give one each.')
    return Form("quantiles", len(grid), tuple(np.sort(grid).round(9).tolist())), values[..., np.argsort(grid)]


def from_windows(
    items: Array,
    origins: pd.PeriodIndex,
    observed: Array,
    models: Mapping[str, tuple[Form, Array]],
    about: About,
    lengths: Array | None = None,
    history: Any = None,
    roles: Roles | None = None,
) -> Contents:
    """Contents from one row a case. `roles` are those of the table that they came from."""
    horizon = observed.shape[1]
    about = replace(about, steps=tuple(range(1, horizon + 1)))
    blank = np.empty((len(items), len(PAST_COLUMNS)))
    cases = case_table(items, origins, blank, horizon if lengths is None else lengths)
    if history is not None:
        names = cases["item"].unique().tolist()
        history = read_history(history, names, origins, roles)
        if absent := [name for name in names if name not in history]:
            lines = [about.provenance.get("reading", ""), f"Not in the history: {name_some(absent)}."]
            about = replace(about, provenance={"reading": "\n".join(lines).strip()})
    cases[PAST_COLUMNS], recent = past_from_windows(cases, observed, about, history)
    about = replace(about, recent=recent)
    return Contents(cases, observed, {name: checked_forecasts(name, *m, cases) for name, m in models.items()}, about)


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
