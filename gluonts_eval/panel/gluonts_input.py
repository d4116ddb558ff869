"""A panel from GluonTS's series and Forecast objects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.cases import About, Contents, case_table, describe_past, name_case, season_of
from gluonts_eval.panel.forecast_objects import notes_of, read_forecast
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.pairing import count_mismatch, locate, series_of
from gluonts_eval.panel.periods import label
from gluonts_eval.panel.validation import NO_HISTORY, checked_forecasts, leave_out, require_model_names
from gluonts_eval.stats.arrays import Array


def from_gluonts(actuals: Iterable[Any], forecasts: Any, about: About) -> Contents:
    named = forecasts if isinstance(forecasts, Mapping) else {"model": forecasts}
    require_model_names(named)
    # One model at a time: a torch predictor that is suspended half-way leaves autograd switched off.
    models = {name: list(model) for name, model in named.items()}
    read = {name: [read_forecast(forecast) for forecast in model] for name, model in models.items()}
    series = list(series_of(actuals))
    _require_same_windows(models, read, len(series))
    about = replace(about, lead_time=about.lead_time or getattr(series[0], "attrs", {}).get("lead_time", 0))

    shapes = [values.shape for _, values in next(iter(read.values()))]
    horizon = max(shape[1] for shape in shapes)
    rows, outcomes, pasts, empty, stale = [], [], [], [], []
    previous, unnamed = (np.empty(0), None), -1
    for number, (frame, shape, *alike) in enumerate(zip(series, shapes, *models.values(), strict=True)):
        values, position = [locate(frame, forecast, shape, number) for forecast in alike][0]  # noqa: RUF015
        start, known = alike[0].start_date, max(position - about.lead_time, 0)
        unnamed += not _continues(previous, values[:position], start)
        previous = (values[:position], start)
        ids = [frame.attrs.get("item_id"), *(forecast.item_id for forecast in alike), unnamed]
        item = str(next(name for name in ids if name is not None))
        for column, dimension in zip(getattr(frame, "columns", [0]), values.T, strict=True):
            rows.append(
                (item if shape[0] == 1 else f"{item}/{column}", start, shape[1], (item if shape[0] > 1 else ""))
            )
            outcomes.append(np.r_[dimension[position : position + shape[1]], np.full(horizon - shape[1], np.nan)])
            pasts.append(
                describe_past(dimension, np.array([known]), season_of(start.freqstr, about.season), about.is_return)[0]
            )
            empty.append(known > 0 and not np.isfinite(dimension[:known]).any())
            stale.append(known > 0 and not np.isfinite(dimension[known - 1]))
    items, origins, lengths, groups = zip(*rows, strict=True)
    if len(steps := {origin.freqstr for origin in origins}) > 1:
        raise InputError(f"The forecasts mix steps of {' and '.join(sorted(steps))}. Build a panel for each.")
    cases = case_table(items, pd.PeriodIndex(origins), np.array(pasts), lengths, groups)

    blind, stacked = np.array(empty), {}
    for name, parts in read.items():
        form, values = stacked[name] = stack_forecasts(name, parts, cases, horizon)
        if form.kind == "samples" and form.width > 1:
            # With nothing observed in its context, DeepAR falls back on a scale of 1e-10.
            blind |= np.array(stale) & (np.abs(values[:, 0]).max(axis=-1) < 1e-6 * cases["scale"].to_numpy())
        values[blind] = 0
    checked = {name: checked_forecasts(name, *model, cases, notes_of(models[name])) for name, model in stacked.items()}
    about = replace(about, steps=tuple(range(1, horizon + 1)))
    return leave_out(Contents(cases, np.array(outcomes), checked, about), blind, NO_HISTORY)


def stack_forecasts(
    name: str, parts: Sequence[tuple[Form, Array]], cases: pd.DataFrame, horizon: int
) -> tuple[Form, Array]:
    """One array (case, step, width). Shorter forecasts repeat their last step, which is never scored."""
    form, row = parts[0][0], 0
    stacked = np.empty((len(cases), horizon, form.width), np.result_type(*{values.dtype for _, values in parts}))
    for other, values in parts:
        if other != form:
            raise InputError(
                f'Model "{name}" gives {other} for {name_case(cases, row)} but {form} for '
                f"{name_case(cases, 0)}. One model's forecasts must all have one form."
            )
        block = stacked[row : row + len(values)]
        block[:, : values.shape[1]], block[:, values.shape[1] :] = values, values[:, -1:]
        row += len(values)
    return form, stacked


def _require_same_windows(
    models: Mapping[str, list[Any]], read: Mapping[str, list[tuple[Form, Array]]], count: int
) -> None:
    def window(name: str, number: int) -> str:
        forecast, (dimensions, steps, _) = models[name][number], read[name][number][1].shape
        item = f"series {number}" if forecast.item_id is None else forecast.item_id
        return f"{item} at {label(forecast.start_date)} ({steps} steps, {dimensions} dimension(s))"

    first = next(iter(models))
    for name, model in models.items():
        for number, (ours, theirs) in enumerate(zip(model, models[first], strict=False)):
            ids = {str(forecast.item_id) for forecast in (ours, theirs) if forecast.item_id is not None}
            same_shape = read[name][number][1].shape[:2] == read[first][number][1].shape[:2]
            if len(ids) > 1 or ours.start_date != theirs.start_date or not same_shape:
                raise InputError(
                    f'Forecast {number} of model "{name}" is for {window(name, number)}, but that of "{first}" '
                    f"is for {window(first, number)}. They hold {len(model)} and {len(models[first])} forecasts. "
                    "Compare models on the same windows, in the same order."
                )
        if len(model) != count or not count:
            raise count_mismatch(count, len(model), f'Model "{name}" has')


def _continues(previous: tuple[Array, Any], history: Array, start: pd.Period) -> bool:
    """Whether this window's history extends the last one's, which tells series without ids apart."""
    earlier, earlier_start = previous
    if earlier_start is None or earlier_start.freq != start.freq:
        return False
    moved = (start.ordinal - earlier_start.ordinal) // start.freq.n
    shared = min(len(earlier), len(history) - moved)
    if moved <= 0 or shared <= 0:
        return False
    return np.array_equal(earlier[-shared:], history[-moved - shared : -moved], equal_nan=True)
