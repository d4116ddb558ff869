"""Choosing and labelling some of a panel's models, cases and steps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.cases import LABEL, Contents, name_case
from gluonts_eval.panel.forecasts import Derived
from gluonts_eval.panel.periods import from_ordinals, to_periods
from gluonts_eval.present.formats import is_counted, label
from gluonts_eval.stats.arrays import Array

CHUNK_VALUES_PER_MODEL, CHUNK_VALUES = 2**21, 2**23
# Each model costs a fixed time in each chunk, so very many models do not get less than this.
LEAST_PER_MODEL = 2**18
# The verbs' own working arrays weigh about as much as this many samples a cell.
LEAST_WIDTH = 100
# Results have columns of these names beside those of the groups.
RESULT_COLUMNS = ("model", "baseline", "horizon", "regime", "level", "n", "loss", "status", "verdict")


def take(contents: Contents, rows: Array) -> Contents:
    cases, observed, forecasts, about = contents
    models = {name: model.take(rows) for name, model in forecasts.items()}
    return Contents(cases.iloc[rows].reset_index(drop=True), observed[rows], models, about)


def select(contents: Contents, models: Any, items: Any, start: Any, end: Any, horizon: Any) -> Contents:
    cases, observed, forecasts, about = contents
    if models is not None:
        forecasts = {name: forecasts[name] for name in require_among("model", _listed(models), list(forecasts))}
    if horizon is not None:
        steps = sorted({int(step) for step in require_among("step", _listed(horizon), about.steps)})
        pick = partial(np.take, indices=[about.steps.index(step) for step in steps], axis=1)
        forecasts = {name: replace(model, source=Derived(model.source, pick)) for name, model in forecasts.items()}
        observed, about = pick(observed), replace(about, steps=tuple(steps))
    keep = np.ones(len(cases), bool)
    if items is not None:
        names = require_among("item", [str(item) for item in _listed(items)], cases["item"].unique().tolist())
        keep &= cases["item"].isin(names).to_numpy()
    origins = cases["origin"].array
    if start is not None:
        keep &= _edges(origins, "end") >= _span(start, origins.freq)[0]
    if end is not None:
        keep &= _edges(origins, "start") <= _span(end, origins.freq)[1]
    if not keep.any():
        raise InputError(
            f"No case is left. The origins run from {label(cases['origin'].min())} to "
            f"{label(cases['origin'].max())}; widen the selection."
        )
    narrowed = Contents(cases, observed, forecasts, about)
    return narrowed if keep.all() else take(narrowed, np.flatnonzero(keep))


def chunks(contents: Contents) -> list[Array]:
    """No chunk splits a stored part, or the items of a joint draw."""
    cases, observed, forecasts, _ = contents
    widths = [max(model.form.width, LEAST_WIDTH) for model in forecasts.values() for _ in range(model.seeds)]
    together = max(CHUNK_VALUES, LEAST_PER_MODEL * len(widths))
    size = max(1, min(CHUNK_VALUES_PER_MODEL // max(widths), together // sum(widths)) // observed.shape[1])
    if "part" in cases:
        keys = cases["part"].to_numpy()
    elif any(model.form.joint for model in forecasts.values()):
        keys = cases.groupby(["group", "origin"], sort=False).ngroup().to_numpy()
    else:
        keys = np.arange(len(cases))
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.r_[True, np.diff(keys[order]) != 0])
    return np.split(order, starts[np.unique(starts // size, return_index=True)[1]][1:])


def _listed(choice: Any) -> list[Any]:
    return list(choice) if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]


def require_among(noun: str, chosen: list[Any], known: Sequence[Any]) -> list[Any]:
    if not chosen or (unknown := set(chosen) - set(known)):
        wrong = name_some(sorted(map(repr, unknown))) if chosen else "at all in this selection"
        raise InputError(f"The panel has no {noun} {wrong}. Choose from {name_some(known, 12)}.")
    return chosen


def _edges(periods: Any, side: str) -> Array:
    """In microseconds, which unlike pandas's timestamps reach past 2262."""
    return periods.asi8 if is_counted(periods.freq) else periods.asfreq("us", side).asi8


def _span(moment: Any, freq: pd.DateOffset) -> tuple[int, int]:
    """Text such as "2023-09" stands for the whole month, as in pandas."""
    if is_counted(freq):
        count = moment.ordinal if isinstance(moment, pd.Period) else moment
        if not isinstance(count, Integral):
            raise InputError(f"The times of this panel count steps. Give a whole number, not {moment!r}.")
        return int(count), int(count)
    try:
        if isinstance(moment, pd.Period) or (isinstance(moment, str) and pd.Timestamp(moment).tz is None):
            period = pd.Period(moment)
        else:
            stamp = pd.Timestamp(moment)
            period = pd.Period(stamp if stamp.tz is None else stamp.tz_convert(None), "us")
        return period.asfreq("us", "start").ordinal, period.asfreq("us", "end").ordinal
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f'{moment!r} is not a time. Write it like "2023-09-02 14:00".') from error


def with_labels(contents: Contents, labels: Mapping[str, Any]) -> Contents:
    cases = contents.cases
    for name in labels:
        if name in cases or name in RESULT_COLUMNS:
            raise InputError(f'"{name}" names a column of the results already. Choose another, such as "{name}_label".')
    columns = {LABEL + name: labels_for(cases, given) for name, given in labels.items()}
    return contents._replace(cases=cases.assign(**columns))


def labels_for(cases: pd.DataFrame, labels: Any) -> Array:
    """One label a case, as text."""
    freq = cases["origin"].array.freqstr
    if isinstance(labels, Mapping):
        labels = pd.Series(list(labels.values()), pd.Index(list(labels)), dtype=object)
    indexed = isinstance(labels, pd.Series) and not isinstance(labels.index, pd.RangeIndex)
    if indexed and not isinstance(labels.index, pd.DatetimeIndex | pd.PeriodIndex | pd.MultiIndex):
        by_item = labels.astype(object).set_axis(labels.index.astype(str))
        if by_item.index.has_duplicates:
            raise InputError(f"There are two labels for {by_item.index[by_item.index.duplicated()][0]}. Give one.")
        labels = by_item.reindex(cases["item"])
    elif indexed:
        index, keys = labels.index, pd.Index(cases["origin"])
        times = index.get_level_values(-1)
        counted = is_counted(keys.freq) and times.dtype.kind == "i"
        times = from_ordinals(times, freq=freq) if counted else to_periods(times, freq)
        if index.nlevels == 2:
            times = pd.MultiIndex.from_arrays([index.get_level_values(0).astype(str), times])
            keys = pd.MultiIndex.from_frame(cases[["item", "origin"]])
        if times.has_duplicates:
            raise InputError(f"There are two labels for {times[times.duplicated()][0]}. Give one.")
        labels = labels.astype(object).set_axis(times).reindex(keys)
    values = np.asarray(labels, dtype=object).ravel()
    if len(values) != len(cases):
        raise InputError(f"There are {len(values)} labels for {len(cases)} cases. Index them by item or by origin.")
    if pd.isna(values).any():
        raise InputError(f"There is no label for {name_case(cases, int(pd.isna(values).argmax()))}. Label every case.")
    return values.astype(str)
