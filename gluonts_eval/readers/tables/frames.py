"""A panel from a long table of forecasts, and as one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some, one_of, option
from gluonts_eval.panel.cases import About, Contents
from gluonts_eval.panel.closures import as_marks
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.provenance import Provenance
from gluonts_eval.panel.validation import leave_out
from gluonts_eval.present.formats import is_counted
from gluonts_eval.readers.arrays import from_windows
from gluonts_eval.readers.history import History, covariates_in, read_history
from gluonts_eval.readers.tables.conventions import ROW_KINDS, Heading, plain
from gluonts_eval.readers.tables.models import BOUNDS, Unused, by_model, find_forecasts
from gluonts_eval.readers.tables.roles import Roles, find_roles
from gluonts_eval.readers.tables.table import InputTable, Spelling
from gluonts_eval.readers.tables.values import name_row, require_single, row_models, spread_models, spread_values
from gluonts_eval.readers.tables.windows import WINDOW_ROLES, window_keys, window_role
from gluonts_eval.readers.text.times import Stamps
from gluonts_eval.stats.arrays import Array, as_levels

MEAN = 2.0  # sorts after every level, where a Form keeps the mean
MOST_CELLS_A_ROW = 100
# A level or sample is read if the model gives it this often, against its commonest. Forecasts without it are absent.
USUALLY = 0.9


class Request(NamedTuple):
    """The options of `Panel.from_frame` that say how to read the table."""

    roles: Mapping[str, Any]
    models: list[str] | None
    interval: float | None
    freq: str | None
    prediction_length: int | None
    history: Any
    spelling: Spelling


class Parsed(NamedTuple):
    """A table with one row a cell."""

    table: InputTable
    keys: pd.DataFrame
    observed: Array
    values: pd.DataFrame
    headings: dict[str, Heading]
    apart: set[str]
    """The models whose samples do not run through a window."""


def from_frame(source: Any, request: Request, about: About) -> Contents:
    table = InputTable.of(source, request.spelling, request.roles["time"])
    roles = find_roles(table, request.roles)
    role, unused = window_role(roles.columns), dict(roles.unused)
    if role and request.prediction_length:
        raise InputError(
            f'Column "{roles.columns[role]}" sets the windows already. Leave out {option("prediction_length")}.'
        )
    parsed = _parse(_scorable_rows(table, roles, request.models), roles, request, about.lead_time, unused)
    forms = {
        name: _form(name, _usual_columns(columns, parsed.values, unused), name not in parsed.apart, unused)
        for name, columns in by_model(parsed.headings).items()
    }
    if request.models and set(request.models) == set(forms):
        forms = {name: forms[name] for name in request.models}
    provenance = Provenance(reading=_reading(roles, forms, unused, parsed.table.left_out))
    if not role and not request.prediction_length:
        provenance["one_window"] = True
    keys, history = parsed.keys, None
    if request.history is not None:
        origins = pd.PeriodIndex(keys["origin"])
        stamps = parsed.table.times([roles.columns["time"]], is_counted(origins.freq))[0]
        weekday = pd.Timestamp(stamps.local[0]).dayofweek if isinstance(stamps, Stamps) else None
        history = read_history(
            request.history, keys["item"].unique().tolist(), origins, request.spelling, roles, weekday
        )
    return _in_windows(parsed, forms, history, replace(about, provenance=provenance))


def _scorable_rows(table: InputTable, roles: Roles, wanted: list[str] | None) -> InputTable:
    """The rows that hold a dated forecast, of a wanted model and in the outcome's unit."""
    columns = roles.columns
    if "value" in columns:
        table = table.without(table.is_missing(columns["value"]), "without a forecast")
    for role in ("time", *WINDOW_ROLES):
        if role in columns:
            table = table.without(table.lacks_time(columns[role]), f'without a time in "{columns[role]}"')
    if "kind" in columns:
        for kind in sorted(set(table.text(columns["kind"]).str.lower()) - set(ROW_KINDS)):
            is_kind = table.text(columns["kind"]).str.lower() == kind
            table = table.without(is_kind.to_numpy(), f"of type {kind}, which cannot be scored")
    if "model" in columns:
        table = table.without(table.is_blank(columns["model"]), "without a model")
    names = row_models(table, columns)
    unknown = [name for name in wanted or () if name not in set(names)]
    if unknown and "value" in columns:
        raise InputError(
            f'The table has no model "{unknown[0]}". Choose among {list(names.unique())} with {option("models")}.'
        )
    if wanted and not unknown:
        table = table.without(~names.isin(wanted).to_numpy(), f"of models not in {option('models')}")
    return table


def _parse(table: InputTable, roles: Roles, request: Request, lead_time: int, unused: Unused) -> Parsed:
    columns, wanted = roles.columns, request.models
    keys = window_keys(table, columns, roles.items(table), request.freq, lead_time, request.prediction_length)
    _require_one_spelling(keys)
    outcome = pd.Series(table.numbers(columns["observed"]), name=columns["observed"], dtype=float)
    rest = replace(table, frame=table.frame.drop(columns=[*columns.values(), *roles.item, *roles.unused]))
    cell = keys.groupby(["item", "origin", "step"], sort=False).ngroup().to_numpy()
    if "value" in columns:
        unused |= _beside_values(rest, keys, wanted is not None)
        values, headings, apart = spread_values(table, columns, keys, cell)
    else:
        covariates = [name for name in covariates_in(request.history, rest) if name not in (wanted or ())]
        unused |= dict.fromkeys(covariates, "also in the history")
        rest = replace(rest, frame=rest.frame.drop(columns=covariates))
        owners = row_models(table, columns) if "model" in columns else None
        by_row = owners is not None and wanted is not None and set(wanted) == set(owners)
        headings = find_forecasts(rest, keys, outcome, None if by_row else wanted, request.interval, unused, by_row)
        if table.has_levels and wanted is None and len(names := by_model(headings)) > 1:
            raise InputError(
                f"{list(names)} may be variables or models. Name the outcome's forecasts with {option('models')}."
            )
        values, apart = pd.DataFrame({column: rest.numbers(column) for column in headings}), set()
        if (empty := values.isna().all(axis=1).to_numpy()).any():
            # They may be the training data, which must not set the first window.
            return _parse(table.without(empty, "without a forecast"), roles, request, lead_time, unused)
        if owners is None:
            require_single(keys, keys.duplicated().to_numpy())
        else:
            values, headings = spread_models(values, headings, owners, keys, cell)
    outcomes = outcome.groupby(cell)
    if (conflict := outcomes.transform("nunique").to_numpy() > 1).any():
        raise InputError(f"The table has different outcomes for {name_row(keys, conflict.argmax())}. Keep one.")
    keys = keys.iloc[np.unique(cell, return_index=True)[1]]
    return Parsed(table, keys, outcomes.first().to_numpy(), values, headings, apart)


def _beside_values(rest: InputTable, keys: pd.DataFrame, chosen: bool) -> Unused:
    """Further columns of a table with a row for each value must not hold forecasts, or tell them apart."""
    unused = {}
    for column in rest:
        if rest.text(column).groupby(keys["item"]).nunique().max() == 1 and not rest.holds_numbers(column):
            unused[column] = "the same throughout each series"
        elif chosen or plain(column).startswith(("unnamed:", "index")):
            unused[column] = "beside the values"
        else:
            raise InputError(
                f'Column "{column}" has no role in a table with a row for each value. Give it one with '
                f"{one_of('item', 'model', 'quantile', 'sample')}; or name the models with {option('models')}, and it "
                "is left out."
            )
    return unused


def _usual_columns(columns: Mapping[str, Heading], values: pd.DataFrame, unused: Unused) -> dict[str, Heading]:
    """Of a model whose levels or samples change from one forecast to another, those that it nearly always gives."""
    counts = values[list(columns)].count()
    spread = [column for column, heading in columns.items() if heading.kind != "point"]
    rare = counts.index[counts < USUALLY * (counts[spread].max() if spread else 0)]
    unused |= dict.fromkeys(rare, "not in all of the model's forecasts")
    return {column: heading for column, heading in columns.items() if column not in rare}


def _in_windows(
    parsed: Parsed, forms: Mapping[str, tuple[Form, list[str]]], history: History | None, about: About
) -> Contents:
    """Only the cells that every model forecast are scored. The others are counted and named."""
    keys, values = parsed.keys, parsed.values
    absent = pd.DataFrame({name: values[columns].isna().any(axis=1) for name, (_, columns) in forms.items()})
    shared, lacking = ~absent.any(axis=1).to_numpy(), absent.sum().sort_values(ascending=False, kind="stable")
    culprits = name_some(lacking.index[lacking > 0])
    if not shared.any():
        raise InputError(
            f"The models share no forecast; most are lacking from {culprits}. Choose some with {option('models')}."
        )
    case = keys.groupby(["item", "origin"], sort=False).ngroup().to_numpy()
    first, step = np.unique(case, return_index=True)[1], keys["step"].to_numpy()
    if len(first) * (step.max() + 1) > MOST_CELLS_A_ROW * len(keys) * (step.min() + 1):
        raise InputError(f"{name_row(keys, step.argmax())} is far beyond the other steps. Look for a stray date.")
    # Steps before the first that anybody forecast are no part of the panel.
    steps = np.arange(step[shared].min(), step[shared].max() + 1)

    def windows(cells: Array, fill: float) -> Array:
        result = np.full((len(first), len(steps), *cells.shape[1:]), fill, cells.dtype)
        result[case[shared], step[shared] - steps[0]] = cells[shared]
        return result

    arrays = {name: (form, windows(values[columns].to_numpy(), 0)) for name, (form, columns) in forms.items()}
    items, origins = keys["item"].to_numpy()[first], pd.PeriodIndex(keys["origin"])[first]
    about, forecast = replace(about, steps=tuple((steps + 1).tolist())), windows(shared, False)
    is_scored = np.asarray(forecast.any(axis=1))
    if in_part := int((~shared & is_scored[case]).sum()):
        about = replace(about, trimmed={f"not forecast by {culprits}": in_part})
    outcomes = np.full((len(first), step.max() + 1), np.nan)
    outcomes[case, step] = parsed.observed
    contents = from_windows(items, origins, outcomes, arrays, about, history)
    lengths = steps[-1] + 1 - forecast[:, ::-1].argmax(axis=1)
    skipped = np.pad(~forecast, [(0, 0), (steps[0], 0)]) & (np.arange(steps[-1] + 1) < lengths[:, None])
    cases = contents.cases.assign(length=lengths, no_forecast=as_marks(skipped))
    contents = contents._replace(cases=cases, observed=windows(parsed.observed, np.nan))
    return leave_out(contents, ~is_scored, f"not forecast by {culprits}")


def _form(name: str, columns: Mapping[str, Heading], paths: bool, unused: Unused) -> tuple[Form, list[str]]:
    """One model's form, and its columns in the form's order."""
    samples = sorted((h.number or 0, column) for column, h in columns.items() if h.kind == "sample")
    if samples:
        unused |= {column: "the samples are read instead" for column, h in columns.items() if h.kind != "sample"}
        return Form("samples", len(samples), paths=paths), [column for _, column in samples]
    grid: dict[float, str] = {}
    for column, (_, kind, given, _) in columns.items():
        number = given or 0
        ends = {"lower": (1 - number) / 2, "upper": (1 + number) / 2}
        level = round({"point": MEAN, "median": 0.5, "quantile": number, **ends}[kind], 9)
        if level in (0, 1):
            unused[column] = "levels 0 and 1 cannot be scored"
        elif level in grid:
            unused[column] = f"repeats {grid[level]}"
        else:
            grid[level] = column
    if set(grid) == {MEAN}:
        return Form("samples", 1, paths=True), [grid[MEAN]]
    # statsforecast and Prophet give a point forecast beside their intervals, and no median.
    stands_in = MEAN in grid and 0.5 not in grid and any(heading.kind in BOUNDS for heading in columns.values())
    if stands_in:
        grid[0.5] = grid[MEAN]
    levels = tuple(as_levels(sorted(set(grid) - {MEAN}), f'The levels of "{name}"').tolist())
    return Form("quantiles", len(grid), levels, point_is_median=stands_in), [grid[level] for level in sorted(grid)]


def _reading(roles: Roles, forms: Mapping[str, tuple[Form, list[str]]], unused: Unused, left_out: Sequence[str]) -> str:
    named = [f'item "{name}"' for name in roles.item] + [f'{role} "{name}"' for role, name in roles.columns.items()]
    lines = [f"Columns: {', '.join(named)}."]
    if "value" not in roles.columns:
        lines[0] += "".join(f" Model {name}: {name_some(dict.fromkeys(own), 3)}." for name, (_, own) in forms.items())
    for why in dict.fromkeys(unused.values()):
        lines.append(f"Not read ({why}): {name_some([name for name in unused if unused[name] == why], 20)}.")
    return "\n".join(lines + [f"Not read: {rows}." for rows in left_out])


def _require_one_spelling(keys: pd.DataFrame) -> None:
    """Names that differ only in case or marks, and never share a step, may be one series typed in two ways."""
    names = pd.Series(keys["item"].unique())
    bare = names.str.normalize("NFKC").str.casefold().str.strip(" .,;*")
    for _, alike in names[bare.duplicated(keep=False)].groupby(bare):
        if not keys[keys["item"].isin(alike)].drop_duplicates().duplicated(["origin", "step"]).any():
            raise InputError(
                f"The items {list(alike)} may be one series. Spell them alike, or give them distinct names."
            )
