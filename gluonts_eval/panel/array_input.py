"""A panel from arrays on a shared calendar."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.cases import PAST_COLUMNS, About, Contents, case_table, past_from_windows
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.history import read_history
from gluonts_eval.panel.periods import hush_business_days
from gluonts_eval.panel.table_roles import Roles
from gluonts_eval.panel.validation import checked_forecasts, require_model_names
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
