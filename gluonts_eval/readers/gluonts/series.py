"""A panel from GluonTS's series and Forecast objects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.building import Stretch, build_cases
from gluonts_eval.panel.cases import (
    About,
    Contents,
    RecentPast,
    lacks_history,
    name_case,
)
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.validation import NO_HISTORY, checked_forecasts, leave_out, require_model_names
from gluonts_eval.present.formats import label
from gluonts_eval.readers.gluonts.forecast_objects import notes_of, read_forecast
from gluonts_eval.readers.gluonts.pairing import (
    SplitWindow,
    count_mismatch,
    item_id_of,
    locate,
    shows_history,
    windows_of,
)
from gluonts_eval.readers.gluonts.rolling import Copy, group_copies, same_values
from gluonts_eval.stats.arrays import Array


class _Located(NamedTuple):
    """One forecast's window."""

    values: Array
    """History and outcomes, as (time, dimension)."""
    position: int
    start: pd.Period
    columns: Sequence[Any]
    shows_history: bool
    source: Copy
    """The entry or frame that it was cut from."""

    @property
    def first(self) -> int:
        """The ordinal of the first of its values."""
        return self.start.ordinal - self.position * self.start.freq.n


def from_gluonts(actuals: Iterable[Any], forecasts: Any, about: About) -> Contents:
    named = forecasts if isinstance(forecasts, Mapping) else {"model": forecasts}
    require_model_names(named)
    # One model at a time: a torch predictor that is suspended half-way leaves autograd switched off.
    models = {name: list(model) for name, model in named.items()}
    read = {name: [read_forecast(forecast) for forecast in model] for name, model in models.items()}
    series = list(windows_of(actuals))
    _require_same_windows(models, read, len(series))
    shapes = [values.shape for _, values in next(iter(read.values()))]
    windows = _locate_all(series, list(zip(*models.values(), strict=True)), shapes)
    if len(steps := {window.start.freqstr for window in windows}) > 1:
        raise InputError(f"The forecasts mix steps of {' and '.join(sorted(steps))}. Build a panel for each.")

    horizon = max(shape[1] for shape in shapes)
    lead_time = about.lead_time or getattr(series[0], "attrs", {}).get("lead_time", 0)
    about = replace(about, lead_time=lead_time, steps=tuple(range(1, horizon + 1)))
    cases, observed, blind, recent = _cases(windows, about)
    about = replace(about, recent=recent)
    checked = {}
    for name, parts in read.items():
        form, values = stack_forecasts(name, parts, cases, horizon)
        # These cases are left out, so a NaN forecast there is no fault.
        values[blind] = 0
        checked[name] = checked_forecasts(name, form, values, cases, notes_of(models[name]))
    return leave_out(Contents(cases, observed, checked, about), blind, NO_HISTORY)


def _locate_all(series: list[Any], forecasts: list[tuple[Any, ...]], shapes: list[tuple[int, ...]]) -> list[_Located]:
    windows: list[_Located] = []
    for number, (given, alike, shape) in enumerate(zip(series, forecasts, shapes, strict=True)):
        forecast = next((each for each in alike if each.item_id is not None), alike[0])
        values, position = locate(given, forecast, shape, number)
        values, start = values[: position + shape[1]], forecast.start_date
        item = forecast.item_id if item_id_of(given) is None else item_id_of(given)
        if type(given) is not SplitWindow:
            source = Copy(item, values, start.ordinal - position * start.freq.n, start.freq)
        elif number and given.series is getattr(series[number - 1], "series", None):
            source = windows[-1].source
        else:
            source = given.series._replace(item_id=item)
        columns = given.columns if isinstance(given, pd.DataFrame) else range(shape[0])
        windows.append(_Located(values, position, start, columns, shows_history(given, position), source))
    return windows


def _by_series(windows: list[_Located]) -> list[tuple[str, list[int]]]:
    """Each series' name, and the numbers of its windows."""
    cut_from: dict[int, list[int]] = {}
    for number, window in enumerate(windows):
        cut_from.setdefault(id(window.source), []).append(number)
    numbers = list(cut_from.values())
    sources = [windows[own[0]].source for own in numbers]
    found, unnamed = [], 0
    for group in group_copies(sources):
        item = sources[group[0]].item_id
        found.append((str(unnamed if item is None else item), [number for copy in group for number in numbers[copy]]))
        unnamed += item is None
    return found


def _cases(windows: list[_Located], about: About) -> tuple[pd.DataFrame, Array, Array, RecentPast]:
    """In the order given: the cases, their outcomes and which of them have no history. Then the recent past."""
    first_rows = np.cumsum([0, *(len(window.columns) for window in windows)])
    stretches, rows, lengths, blind = [], [], [], []
    for name, numbers in _by_series(windows):
        for sharing in _sharing_a_history(windows, numbers):
            own, longest = [windows[number] for number in sharing], windows[sharing[0]]
            starts, shown = np.array([window.position for window in own]), [window.shows_history for window in own]
            is_alone = len(longest.columns) == 1
            for dimension, (column, values) in enumerate(zip(longest.columns, longest.values.T, strict=True)):
                item, group = (name, "") if is_alone else (f"{name}/{column}", name)
                stretches.append(Stretch(item, longest.first, values, starts, group))
                rows.append(first_rows[sharing] + dimension)
                lengths += [len(window.values) - window.position for window in own]
                blind.append(shown & lacks_history(values, starts - about.lead_time))
    cases, observed, recent = build_cases(stretches, windows[0].start.freq, about)
    cases["length"] = lengths
    observed[np.array(about.steps) > np.c_[lengths]] = np.nan
    order = np.argsort(np.concatenate(rows))
    return cases.take(order).reset_index(drop=True), observed[order], np.concatenate(blind)[order], recent


def _sharing_a_history(windows: list[_Located], numbers: list[int]) -> list[list[int]]:
    """The windows that the longest one holds, with it first; then each of the others alone."""
    longest, *others = sorted(numbers, key=lambda number: -len(windows[number].values))
    held, alone = [longest], []
    for number in others:
        values = windows[number].values
        if windows[number].first == windows[longest].first and same_values(
            values, windows[longest].values[: len(values)]
        ):
            held.append(number)
        else:
            alone.append([number])
    return [held, *alone]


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
