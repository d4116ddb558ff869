"""A panel from a long table of forecasts, and as one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.cases import About, Contents
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.periods import label
from gluonts_eval.readers.arrays import covariates_in, from_windows
from gluonts_eval.readers.tables.conventions import ROW_KINDS, Heading, plain
from gluonts_eval.readers.tables.models import BOUNDS, UNNAMED, Unused, by_model, find_forecasts
from gluonts_eval.readers.tables.roles import Roles, find_roles
from gluonts_eval.readers.tables.table import as_numbers, as_text, holds_numbers, is_blank, opened, tidy
from gluonts_eval.readers.tables.windows import window_keys
from gluonts_eval.stats.arrays import Array, as_levels

MEAN = 2.0  # sorts after every level, where a Form keeps the mean
MOST_CELLS_A_ROW = 100


def from_frame(
    table: Any,
    given: Mapping[str, Any],
    models: Sequence[str] | None,
    interval: float | None,
    freq: str | None,
    history: Any,
    about: About,
) -> Contents:
    source = opened(table)
    frame = tidy(source)
    wanted = [models] if isinstance(models, str) else None if models is None else [str(name) for name in models]
    if interval is not None:
        interval = float(as_levels(interval, "interval=")[0])
    roles = find_roles(frame, given)
    unused = dict(roles.unused)
    left_out: list[str] = []
    if "value" in roles.columns:
        frame, left_out = _scorable_rows(frame, roles, wanted)
    keys = window_keys(frame, roles.columns, roles.items(frame), freq, about.lead_time)
    _require_one_spelling(keys)
    outcome = pd.Series(as_numbers(frame[roles.columns["observed"]]), name=roles.columns["observed"], dtype=float)
    rest = frame.drop(columns=[*roles.columns.values(), *roles.item, *unused])
    cell = keys.groupby(["item", "origin", "step"], sort=False).ngroup().to_numpy()

    if "value" in roles.columns:
        unused |= _beside_values(rest, keys, wanted is not None)
        values, headings, apart = _spread_values(frame, roles.columns, keys, cell)
    else:
        unused |= {name: "also in the history" for name in covariates_in(history, rest) if name not in (wanted or ())}
        rest = rest.drop(columns=list(unused), errors="ignore")
        owners = as_text(frame[roles.columns["model"]]) if "model" in roles.columns else None
        by_row = owners is not None and wanted is not None and set(wanted) <= set(owners)
        headings = find_forecasts(rest, keys, outcome, None if by_row else wanted, interval, unused)
        if source.columns.nlevels > 1 and wanted is None and len(names := by_model(headings)) > 1:
            raise InputError(f"{list(names)} may be variables or models. Name the outcome's forecasts with models=.")
        values, apart = pd.DataFrame({column: as_numbers(rest[column]) for column in headings}), set()
        if owners is None:
            _require_single(keys, keys.duplicated().to_numpy())
        else:
            values, headings = _spread_models(values, headings, owners, keys, cell, wanted if by_row else None)

    outcomes = outcome.groupby(cell)
    if (conflict := outcomes.transform("nunique").to_numpy() > 1).any():
        raise InputError(f"The table has different outcomes for {_name_row(keys, conflict.argmax())}. Keep one.")
    keys = keys.iloc[np.unique(cell, return_index=True)[1]]
    forms = {name: _form(name, columns, name not in apart, unused) for name, columns in by_model(headings).items()}
    reading = _reading(roles, forms, unused, left_out)
    about = replace(about, provenance={"reading": reading})
    return _in_windows(keys, outcomes.first().to_numpy(), values, forms, history, roles, about)


def _in_windows(
    keys: pd.DataFrame,
    observed: Array,
    values: pd.DataFrame,
    forms: Mapping[str, tuple[Form, list[str]]],
    history: Any,
    roles: Roles,
    about: About,
) -> Contents:
    case = keys.groupby(["item", "origin"], sort=False).ngroup().to_numpy()
    first, step = np.unique(case, return_index=True)[1], keys["step"].to_numpy()
    lengths = keys.groupby(case)["step"].max().to_numpy() + 1
    if len(first) * lengths.max() > MOST_CELLS_A_ROW * len(keys):
        raise InputError(f"{_name_row(keys, step.argmax())} is far beyond the other steps. Look for a stray date.")

    def windows(cells: Array, fill: float) -> Array:
        result = np.full((len(first), lengths.max(), *cells.shape[1:]), fill, cells.dtype)
        result[case, step] = cells
        return result

    arrays = {name: (form, windows(values[columns].to_numpy(), 0)) for name, (form, columns) in forms.items()}
    items, origins = keys["item"].to_numpy()[first], pd.PeriodIndex(keys["origin"])[first]
    return from_windows(items, origins, windows(observed, np.nan), arrays, about, lengths, history, roles)


def _scorable_rows(frame: pd.DataFrame, roles: Roles, wanted: list[str] | None) -> tuple[pd.DataFrame, list[str]]:
    """Of a table with a row for each value, the rows of the wanted models that are in the outcome's unit."""
    why = pd.Series("", frame.index)
    if "kind" in roles.columns:
        kinds = as_text(frame[roles.columns["kind"]]).str.lower()
        why = why.where(kinds.isin(ROW_KINDS), "of type " + kinds + ", which cannot be scored")
    names = _model_names(frame, roles.columns)
    if wanted is not None:
        if unknown := [name for name in wanted if name not in set(names)]:
            raise InputError(
                f'The table has no model "{unknown[0]}". Choose among {list(names.unique())} with models=.'
            )
        why = why.where(names.isin(wanted), "of models not in models=")
    left_out = [f"{count:,} rows {reason}" for reason, count in why[why != ""].value_counts().items()]
    if (why != "").all():
        raise InputError(f"The table has only {name_some(left_out)}. Give quantiles, samples or point forecasts.")
    return frame[why == ""].reset_index(drop=True), left_out


def _model_names(frame: pd.DataFrame, columns: Mapping[str, str]) -> pd.Series:
    if "model" not in columns:
        return pd.Series(UNNAMED, frame.index)
    if (blank := is_blank(frame[columns["model"]])).any():
        raise InputError(f'Column "{columns["model"]}" is empty in row {blank.argmax() + 1}. Name the model there.')
    return as_text(frame[columns["model"]])


def _beside_values(rest: pd.DataFrame, keys: pd.DataFrame, chosen: bool) -> Unused:
    """Further columns of a table with a row for each value must not hold forecasts, or tell them apart."""
    unused = {}
    for column in rest:
        if rest[column].astype(str).groupby(keys["item"]).nunique().max() == 1 and not holds_numbers(rest[column]):
            unused[column] = "the same throughout each series"
        elif chosen or plain(column).startswith(("unnamed:", "index")):
            unused[column] = "beside the values"
        else:
            raise InputError(
                f'Column "{column}" has no role in a table with a row for each value. Give it one with item=, '
                "model=, quantile= or sample=; or name the models with models=, and it is left out."
            )
    return unused


def _spread_values(
    frame: pd.DataFrame, columns: Mapping[str, str], keys: pd.DataFrame, cell: Array
) -> tuple[pd.DataFrame, dict[str, Heading], set[str]]:
    """From a row a value to a row a cell. Also names the models whose samples do not run through a window."""
    rows = pd.DataFrame({"model": _model_names(frame, columns), "kind": "point", "number": 0.0, "cell": cell})
    for role in ("quantile", "sample"):
        if role in columns:
            ids = frame[columns[role]]
            rows.loc[~is_blank(ids) & ~as_text(ids).str.lower().isin(["na", "nan"]), "kind"] = role
    if "kind" in columns:
        rows["kind"] = as_text(frame[columns["kind"]]).str.lower().map(ROW_KINDS)
    apart = set()
    for kind, other in (("quantile", "sample"), ("sample", "quantile")):
        chosen = (rows["kind"] == kind).to_numpy()
        if not chosen.any():
            continue
        if kind not in columns and other not in columns:
            raise InputError(f"The table has {kind} rows, but no column to tell them apart. Name it with {kind}=.")
        ids = frame.loc[chosen, columns.get(kind) or columns[other]]
        if kind == "quantile":
            rows.loc[chosen, "number"] = _levels(ids)
            continue
        # A hub may number its samples on from one series, or even one step, to the next.
        codes = pd.factorize(as_numbers(ids) if holds_numbers(ids) else as_text(ids), sort=True)[0]
        draws = rows[chosen].assign(id=codes, item=keys["item"], origin=keys["origin"])
        rows.loc[chosen, "number"] = draws["number"] = draws.groupby(["model", "cell"])["id"].rank(method="dense")
        ids_a_path = draws.groupby(["model", "item", "origin", "number"])["id"].nunique()
        apart = set(ids_a_path[ids_a_path > 1].index.get_level_values("model"))
    _require_single(keys, rows.duplicated().to_numpy())

    part = rows.groupby(["model", "kind", "number"], sort=False).ngroup().to_numpy()
    numbers = as_numbers(frame[columns["value"]])
    values = np.full((cell.max() + 1, part.max() + 1), np.nan, numbers.dtype)
    values[cell, part] = numbers
    parts = rows.iloc[np.unique(part, return_index=True)[1], :3].itertuples(index=False)
    headings = {
        f"{model} {kind}" + (f" {number:.9g}" if kind in ("quantile", "sample") else ""): Heading(model, kind, number)
        for model, kind, number in parts
    }
    return pd.DataFrame(values, columns=list(headings)), headings, apart


def _levels(column: pd.Series) -> Array:
    levels = as_numbers(column).astype(np.float64)
    levels = levels / 100 if levels.max() >= 50 else levels
    if not np.all((levels >= 0) & (levels <= 1)):
        raise InputError(f'Column "{column.name}" must hold levels from 0 to 1. If it numbers samples, use sample=.')
    return levels.round(7 if column.dtype == np.float32 else 9)


def _spread_models(
    values: pd.DataFrame,
    headings: dict[str, Heading],
    owners: pd.Series,
    keys: pd.DataFrame,
    cell: Array,
    wanted: list[str] | None,
) -> tuple[pd.DataFrame, dict[str, Heading]]:
    """From a block of rows for each model to columns for each."""
    _require_single(keys, keys.assign(model=owners).duplicated().to_numpy())
    spread, renamed, several = {}, {}, len(by_model(headings)) > 1
    for owner in wanted or owners.unique():
        rows = (owners == owner).to_numpy()
        for column, heading in headings.items():
            name = f"{owner} {column}"
            spread[name] = pd.Series(values[column].to_numpy()[rows], cell[rows])
            renamed[name] = heading._replace(model=f"{owner} {heading.model}" if several else owner)
    return pd.DataFrame(spread).reindex(range(cell.max() + 1)), renamed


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
    if MEAN in grid and any(heading.kind in BOUNDS for heading in columns.values()):
        grid.setdefault(0.5, grid[MEAN])
    levels = tuple(as_levels(sorted(set(grid) - {MEAN}), f'The levels of "{name}"').tolist())
    return Form("quantiles", len(grid), levels), [grid[level] for level in sorted(grid)]


def _reading(roles: Roles, forms: Mapping[str, tuple[Form, list[str]]], unused: Unused, left_out: list[str]) -> str:
    named = [f'item "{name}"' for name in roles.item] + [f'{role} "{name}"' for role, name in roles.columns.items()]
    lines = [f"Columns: {', '.join(named)}."]
    if "value" not in roles.columns:
        lines += [f"Model {name}: {name_some(dict.fromkeys(columns))}." for name, (_, columns) in forms.items()]
    for why in dict.fromkeys(unused.values()):
        lines.append(f"Not read ({why}): {name_some([name for name in unused if unused[name] == why], 20)}.")
    return "\n".join(lines + [f"Not read: {rows}." for rows in left_out])


def _require_single(keys: pd.DataFrame, repeated: Array) -> None:
    if repeated.any():
        raise InputError(
            f"The table has two rows for {_name_row(keys, repeated.argmax())}. Keep one, or name the column that "
            "tells them apart with item=, cutoff=, model=, quantile= or sample=."
        )


def _require_one_spelling(keys: pd.DataFrame) -> None:
    """Names that differ only in case or marks, and never share a step, may be one series typed in two ways."""
    names = pd.Series(keys["item"].unique())
    bare = names.str.normalize("NFKC").str.casefold().str.strip(" .,;*")
    for _, alike in names[bare.duplicated(keep=False)].groupby(bare):
        if not keys[keys["item"].isin(alike)].drop_duplicates().duplicated(["origin", "step"]).any():
            raise InputError(
                f"The items {list(alike)} may be one series. Spell them alike, or give them distinct names."
            )


def _name_row(keys: pd.DataFrame, row: int | np.integer) -> str:
    item, origin, step = keys.iloc[int(row)]
    return f"{item} at {label(origin)}, step {step + 1}"
