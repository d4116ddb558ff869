"""A panel from arrays on a shared calendar, and the history that may come with them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gluonts_eval.errors import InputError, name_some, option
from gluonts_eval.panel.building import Stretch, build_cases
from gluonts_eval.panel.cases import About, Contents
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.periods import MOST_GRID_CELLS, hush_business_days
from gluonts_eval.panel.provenance import Provenance
from gluonts_eval.panel.validation import checked_forecasts, require_model_names
from gluonts_eval.present.formats import label
from gluonts_eval.readers.history import History, read_history
from gluonts_eval.readers.tables.table import Spelling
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
    about = replace(about, steps=tuple(range(1, horizon + 1)))
    past = None if history is None else read_history(history, names, origins, Spelling())
    return from_windows(every_item, every_origin, outcomes.reshape(-1, horizon), arrays, about, past)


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
    history: History | None,
) -> Contents:
    """Contents from one row a case. A case's past is its item's `history` and the outcomes of its earlier windows."""
    groups = pd.Series(items).groupby(items, sort=False).indices
    if history is not None and (absent := [str(name) for name in groups if name not in history]):
        lines = [about.provenance.get("reading", ""), f"Not in the history: {name_some(absent)}."]
        about = replace(about, provenance=about.provenance | Provenance(reading="\n".join(lines).strip()))
    stretches = [_stretch(str(item), origins, rows, observed[rows], history or {}) for item, rows in groups.items()]
    cases, _, recent = build_cases(stretches, origins.freq, about)
    cases = cases.take(np.argsort(np.concatenate(list(groups.values())))).reset_index(drop=True)
    forecasts = {name: checked_forecasts(name, *model, cases) for name, model in models.items()}
    return Contents(cases, observed, forecasts, replace(about, recent=recent))


def _stretch(item: str, origins: pd.PeriodIndex, rows: Array, outcomes: Array, history: History) -> Stretch:
    starts, size, horizon = origins.asi8[rows], origins.freq.n, outcomes.shape[1]
    times, values = history.get(item, (starts[:0], np.empty(0)))
    useful = np.isfinite(values) & (times < starts.max() + horizon * size)
    times, values = times[useful], values[useful]
    first = times.min(initial=starts.min())
    places, known = (starts - first) // size, (times - first) // size
    if places.max() > MOST_GRID_CELLS:
        raise InputError(f"{item} spans over {MOST_GRID_CELLS:,} steps. Look for a stray date.")
    if np.any((starts - starts.min()) % size):
        raise InputError(f"The origins of {item} are not a whole number of steps apart. Check {option('freq')}.")
    if np.any((times - starts.min()) % size):
        raise InputError(f"The history of {item} lies between the forecasts' steps. Give it at the same times.")
    series = np.full(places.max() + horizon, np.nan)
    series[known] = values
    cells, seen = places[:, None] + np.arange(horizon), np.isfinite(outcomes)
    differs = seen & np.isfinite(series[cells]) & ~np.isclose(series[cells], outcomes, rtol=1e-5, atol=0)
    if differs.any():
        origin = label(origins[rows[differs.any(axis=1).argmax()]])
        raise InputError(
            f"The history differs from the outcomes of {item} at {origin}. Give the same data, at the same times."
        )
    series[cells[seen]] = outcomes[seen]
    unknown = np.arange(len(series)) > known.max(initial=-1)
    unknown[cells] = False
    return Stretch(item, int(first), series, places, unknown=unknown)
