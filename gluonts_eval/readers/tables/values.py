"""From a table's rows to one row a cell, with a column for each model's sample or quantile."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, one_of, option
from gluonts_eval.present.formats import label
from gluonts_eval.readers.tables.conventions import ROW_KINDS, Heading
from gluonts_eval.readers.tables.models import UNNAMED, by_model
from gluonts_eval.readers.tables.table import InputTable
from gluonts_eval.stats.arrays import Array


def spread_values(
    table: InputTable, columns: Mapping[str, str], keys: pd.DataFrame, cell: Array
) -> tuple[pd.DataFrame, dict[str, Heading], set[str]]:
    """From a row a value to a row a cell. Also names the models whose samples do not run through a window."""
    rows = pd.DataFrame({"model": row_models(table, columns), "kind": "point", "number": 0.0, "cell": cell})
    for role in ("quantile", "sample"):
        if role in columns:
            rows.loc[~table.is_missing(columns[role]), "kind"] = role
    if "kind" in columns:
        rows["kind"] = table.text(columns["kind"]).str.lower().map(ROW_KINDS)
    apart = set()
    for kind, other in (("quantile", "sample"), ("sample", "quantile")):
        chosen = (rows["kind"] == kind).to_numpy()
        if not chosen.any():
            continue
        if kind not in columns and other not in columns:
            raise InputError(
                f"The table has {kind} rows, but no column to tell them apart. Name it with {option(kind)}."
            )
        own, ids = table.without(~chosen, "of other kinds"), columns.get(kind) or columns[other]
        if kind == "quantile":
            rows.loc[chosen, "number"] = _levels(own, ids)
            continue
        # A hub may number its samples on from one series, or even one step, to the next.
        codes = pd.factorize(own.numbers(ids) if own.holds_numbers(ids) else own.text(ids), sort=True)[0]
        draws = rows[chosen].assign(id=codes, item=keys["item"], origin=keys["origin"])
        rows.loc[chosen, "number"] = draws["number"] = draws.groupby(["model", "cell"])["id"].rank(method="dense")
        ids_a_path = draws.groupby(["model", "item", "origin", "number"])["id"].nunique()
        apart = set(ids_a_path[ids_a_path > 1].index.get_level_values("model"))
    require_single(keys, rows.duplicated().to_numpy())

    part = rows.groupby(["model", "kind", "number"], sort=False).ngroup().to_numpy()
    numbers = table.numbers(columns["value"])
    values = np.full((cell.max() + 1, part.max() + 1), np.nan, numbers.dtype)
    values[cell, part] = numbers
    parts = rows.iloc[np.unique(part, return_index=True)[1], :3].itertuples(index=False)
    headings = {
        f"{model} {kind}" + (f" {number:.9g}" if kind in ("quantile", "sample") else ""): Heading(model, kind, number)
        for model, kind, number in parts
    }
    return pd.DataFrame(values, columns=list(headings)), headings, apart


def _levels(table: InputTable, column: str) -> Array:
    given = table.numbers(column)
    levels = given.astype(np.float64) / (100 if given.max() >= 50 else 1)
    if not np.all((levels >= 0) & (levels <= 1)):
        raise InputError(
            f'Column "{column}" must hold levels from 0 to 1. If it numbers samples, use {option("sample")}.'
        )
    return levels.round(7 if given.dtype == np.float32 else 9)


def spread_models(
    values: pd.DataFrame,
    headings: dict[str, Heading],
    owners: pd.Series,
    keys: pd.DataFrame,
    cell: Array,
) -> tuple[pd.DataFrame, dict[str, Heading]]:
    """From a block of rows for each model to columns for each."""
    require_single(keys, keys.assign(model=owners).duplicated().to_numpy())
    spread, renamed, several = {}, {}, len(by_model(headings)) > 1
    for owner in owners.unique():
        rows = (owners == owner).to_numpy()
        for column, heading in headings.items():
            name = f"{owner} {column}"
            spread[name] = pd.Series(values[column].to_numpy()[rows], cell[rows])
            renamed[name] = heading._replace(model=f"{owner} {heading.model}" if several else owner)
    return pd.DataFrame(spread).reindex(range(cell.max() + 1)), renamed


def require_single(keys: pd.DataFrame, repeated: Array) -> None:
    if repeated.any():
        raise InputError(
            f"The table has two rows for {name_row(keys, repeated.argmax())}. Keep one, or name the column that "
            f"tells them apart with {one_of('item', 'cutoff', 'model', 'quantile', 'sample')}."
        )


def name_row(keys: pd.DataFrame, row: int | np.integer) -> str:
    item, origin, step = keys.iloc[int(row)]
    return f"{item} at {label(origin)}, step {step + 1}"


def row_models(table: InputTable, columns: Mapping[str, str]) -> pd.Series:
    return table.text(columns["model"]) if "model" in columns else pd.Series([UNNAMED] * len(table.frame))
