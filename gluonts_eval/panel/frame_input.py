"""A panel from a long table: statsforecast's, neuralforecast's, AutoGluon's or our own."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.array_input import from_windows
from gluonts_eval.panel.cases import About, Contents
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.periods import label, to_periods, without_zone
from gluonts_eval.stats.arrays import Array, as_floats, as_levels

ROLES = {
    "item": ("item", "item_id", "unique_id"),
    "time": ("time", "ds", "timestamp", "date"),
    "observed": ("observed", "y", "target", "actual"),
    "origin": ("origin", "forecast_start"),
    "cutoff": ("cutoff",),
    "model": ("model",),
    "sample": ("sample",),
    "quantile": ("quantile", "quantile_level"),
    "value": ("value", "predicted"),
}
IGNORED = ("horizon", "index")
MEAN = 2.0  # sorts after every level, where a Form keeps the mean
_COLUMN = re.compile(
    r"(?P<model>.+?)-(?:(?P<side>lo|hi)-(?P<width>[\d.]+)|(?P<median>median)|q-?(?P<level>0\.\d+)|"
    r"sample-(?P<sample>\d+))"
)


def from_frame(
    frame: pd.DataFrame, roles: dict[str, str | None], models: Sequence[str] | None, freq: str | None, about: About
) -> Contents:
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(drop=any(name in frame.columns for name in frame.index.names))
    columns = _find_roles(frame, roles)
    keys = _window_keys(frame, columns, freq)
    table = frame.drop(columns=[c for c in frame.columns if c in columns.values() or c in IGNORED])
    if "value" in columns:
        kept, table = _spread_values(frame, columns, keys)
        frame, keys = frame.iloc[kept], keys.iloc[kept]
    elif "model" in columns:
        raise InputError(f'The table has a "{columns["model"]}" column but no "value". Pivot it to a column a model.')
    if (repeated := keys.duplicated().to_numpy()).any():
        raise InputError(f"The table has two rows for {_name_row(keys, repeated.argmax())}. Keep one.")

    case = keys.groupby(["item", "origin"], sort=False).ngroup().to_numpy()
    first, step = np.unique(case, return_index=True)[1], keys["step"].to_numpy()
    lengths = keys.groupby(case)["step"].max().to_numpy() + 1
    if len(first) * lengths.max() > 100 * len(keys):
        raise InputError(f"{_name_row(keys, step.argmax())} is far beyond the other steps. Look for a stray date.")

    def windows(values: Array, fill: float) -> Array:
        result = np.full((len(first), lengths.max(), *values.shape[1:]), fill, values.dtype)
        result[case, step] = values
        return result

    arrays = {}
    for name, (form, names) in _find_models(table.columns, models).items():
        values = as_floats(table[names], f'Model "{name}" (columns {names[:3]}; choose models with models=)')
        arrays[name] = (form, windows(values, 0))
    observed = windows(as_floats(frame[columns["observed"]], "The observed column").astype(np.float64), np.nan)
    items, origins = keys["item"].to_numpy()[first], pd.PeriodIndex(keys["origin"])[first]
    return from_windows(items, origins, observed, arrays, about, lengths)


def _find_roles(frame: pd.DataFrame, given: dict[str, str | None]) -> dict[str, str]:
    by_name = {str(column).strip().lower(): column for column in frame.columns}
    found = {}
    for role, names in ROLES.items():
        column = given.get(role) or next((by_name[name] for name in names if name in by_name), None)
        if (column is None and role in ("time", "observed")) or (column is not None and column not in frame):
            raise InputError(f"The table has no {role} column among {list(frame.columns)[:12]}. Name it with {role}=.")
        if column is not None:
            found[role] = column
    if frame.empty:
        raise InputError("The table has no rows. Give at least one forecast.")
    return found


def _window_keys(frame: pd.DataFrame, columns: dict[str, str], freq: str | None) -> pd.DataFrame:
    """Each row's item, origin and step from 0."""

    def times(role: str) -> pd.Index:
        values = pd.Index(frame[columns[role]])
        if values.dtype.kind in "iuf":
            raise InputError(f'Column "{columns[role]}" holds numbers. Convert it to times with pd.to_datetime.')
        if isinstance(values, pd.PeriodIndex):
            return values
        try:
            parsed = (
                values if isinstance(values, pd.DatetimeIndex) else pd.to_datetime(values, format="ISO8601", utc=True)
            )
        except ValueError as error:
            raise InputError(
                f'Column "{columns[role]}" is not in ISO dates. Convert it with pd.to_datetime.'
            ) from error
        return without_zone(parsed)

    items = frame[columns["item"]].astype(str).to_numpy() if "item" in columns else np.full(len(frame), "0")
    anchor = next((role for role in ("origin", "cutoff") if role in columns), None)
    periods = to_periods(times("time").append(times(anchor)) if anchor else times("time"), freq)
    time = periods[: len(frame)]
    if anchor:
        origin = periods[len(frame) :] + int(anchor == "cutoff")
    else:
        origin = pd.PeriodIndex(pd.Series(time).groupby(items).transform("min"))
    step, off_grid = np.divmod(time.asi8 - origin.asi8, time.freq.n)
    keys = pd.DataFrame({"item": items, "origin": origin, "step": step})
    if (wrong := (step < 0) | (off_grid > 0)).any():
        raise InputError(
            f"Row {wrong.argmax()} has time {label(time[wrong.argmax()])}, which is not a step of the window from "
            f"{label(origin[wrong.argmax()])}. An origin is the first period forecast; a cutoff is the one before."
        )
    return keys


def _spread_values(frame: pd.DataFrame, columns: dict[str, str], keys: pd.DataFrame) -> tuple[Array, pd.DataFrame]:
    """From a row a value to a row a cell: the rows that stand for the cells, and their forecast columns."""
    names = frame[columns["model"]].astype(str) if "model" in columns else pd.Series("model", frame.index)
    if "sample" in columns:
        number = frame[columns["sample"]].astype("category").cat.codes
        names = names.where(number < 0, names + "-sample-" + number.astype(str))
    if "quantile" in columns:
        level = frame[columns["quantile"]]
        names = names.where(level.isna(), names + "-q" + level.map("{:.9f}".format))
    cell = keys.groupby(["item", "origin", "step"], sort=False).ngroup().to_numpy()
    values = pd.Series(frame[columns["value"]].to_numpy(), [cell, names.to_numpy()])
    conflict = frame[columns["observed"]].groupby(cell).transform("nunique").to_numpy() > 1
    if (wrong := values.index.duplicated() | conflict).any():
        raise InputError(f"The table has conflicting rows for {_name_row(keys, wrong.argmax())}. Keep one.")
    return np.unique(cell, return_index=True)[1], values.unstack()[names.unique()]


def _find_models(columns: pd.Index, wanted: Sequence[str] | None) -> dict[str, tuple[Form, list[str]]]:
    quantiles: dict[str, dict[float, str]] = defaultdict(dict)
    samples: dict[str, dict[int, str]] = defaultdict(dict)
    order, with_intervals = [], set()
    for column in columns:
        text = f"model-q{column}" if re.fullmatch(r"0\.\d+", str(column)) else str(column)
        match = _COLUMN.fullmatch(text)
        order.append(name := match["model"] if match else "model" if text == "mean" else text)
        if not match:
            quantiles[name][MEAN] = column
        elif match["sample"]:
            samples[name][int(match["sample"])] = column
        elif match["side"]:
            with_intervals.add(name)
            half = float(match["width"]) / 200
            quantiles[name][round(0.5 - half if match["side"] == "lo" else 0.5 + half, 9)] = column
        else:
            quantiles[name][round(float(match["level"] or 0.5), 9)] = column
    if not order or set(wanted or ()) - set(order):
        raise InputError(f"The table holds forecasts of {sorted(set(order))}. Choose among them with models=.")
    found = {}
    for name in wanted or dict.fromkeys(order):
        grid = quantiles[name]
        if name in samples or set(grid) == {MEAN}:
            names = [column for _, column in sorted((samples.get(name) or grid).items())]
            found[name] = (Form("samples", len(names), paths=True), names)
        else:
            # statsforecast gives a point forecast beside its intervals, and no median.
            if MEAN in grid and name in with_intervals:
                grid.setdefault(0.5, grid[MEAN])
            levels = tuple(as_levels(sorted(set(grid) - {MEAN}), f'The levels of "{name}"').tolist())
            found[name] = (Form("quantiles", len(grid), levels), [grid[level] for level in sorted(grid)])
    return found


def _name_row(keys: pd.DataFrame, row: int | np.integer) -> str:
    item, origin, step = keys.iloc[int(row)]
    return f"{item} at {label(origin)}, step {step + 1}"
