"""Which of a table's columns say what was forecast: the item, the time, the window and the outcome."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, option
from gluonts_eval.readers.tables.conventions import HORIZON_IN_VARIABLE, ROLES, plain, read_heading
from gluonts_eval.readers.tables.table import InputTable
from gluonts_eval.readers.tables.windows import WINDOW_ROLES
from gluonts_eval.stats.arrays import Array

ONLY_ITEM = "0"
VALUE_ROLES = ("kind", "quantile", "sample")
OPTIONS = {"issued": "cutoff", "horizon": "origin", "kind": "quantile"}


class Roles(NamedTuple):
    item: list[str]
    """The columns that together name a series."""
    columns: dict[str, str]
    """The column of each other role."""
    unused: dict[str, str]
    """Columns that are named for a role which they do not have, and why."""

    def items(self, table: InputTable) -> Array:
        for column in self.item:
            table.require_filled(column, "series")
        parts = [_names(table, column) for column in self.item]
        if not parts:
            return np.full(len(table.frame), ONLY_ITEM, object)
        return (parts[0].str.cat(parts[1:], sep="/") if parts[1:] else parts[0]).to_numpy()


def find_roles(table: InputTable, given: Mapping[str, Any]) -> Roles:
    """`given` holds the user's choices, which come before any convention."""
    frame, named = table.frame, given.get("item")
    item = [_column(frame, "item", name) for name in ([named] if isinstance(named, str | int) else named or [])]
    columns = {role: _column(frame, role, name) for role, name in given.items() if role != "item" and name is not None}
    chosen = [*item, *columns.values()]
    if twice := [name for name in chosen if chosen.count(name) > 1]:
        raise InputError(f'Column "{twice[0]}" is given two roles. Give it one.')
    free = [name for name in frame if name not in chosen]
    candidates = {role: [name for name in free if plain(name) in names] for role, names in ROLES.items()}
    _weed(table, candidates, columns)

    unused: dict[str, str] = {}
    if item:
        unused |= dict.fromkeys(candidates["item"], f"{option('item')} names another")
    else:
        # A second name for the same series, such as its location, adds nothing.
        for name in sorted(candidates["item"], key=lambda name: plain(name) == "location"):
            if item and frame.groupby(item, observed=True)[name].nunique().max() <= 1:
                unused[name] = "the same throughout each series"
            else:
                item.append(name)
    for name in candidates["variable"]:
        if _names(table, name).nunique() > 1:
            item.append(name)
        else:
            unused[name] = "the same in every row"

    window = next((role for role in WINDOW_ROLES if role in columns), None)
    window = window or next((role for role in WINDOW_ROLES if candidates[role]), None)
    for role, names in candidates.items():
        if role in ("item", "variable") or not names:
            continue
        if role in WINDOW_ROLES and role != window:
            unused |= dict.fromkeys(names, "another column sets the window")
        elif role in columns:
            unused |= dict.fromkeys(names, f"{option(role)} names another")
        elif all(table.text(name).equals(table.text(names[0])) for name in names[1:]):
            columns[role] = names[0]
            unused |= dict.fromkeys(names[1:], f"repeats {names[0]}")
        else:
            raise InputError(
                f"Each of {names} could be the {role} column. Choose with {option(OPTIONS.get(role, role))}."
            )
    for role in ("time", "observed", *(["value"] if columns.keys() & VALUE_ROLES else [])):
        if role not in columns:
            raise _absent(frame, role)
    return Roles(item, columns, unused)


def _weed(table: InputTable, candidates: dict[str, list[str]], given: Mapping[str, str]) -> None:
    """Some names have two meanings. The values and the other columns show which holds."""
    headings = [(name, read_heading(name)) for name in table]
    models = {heading.model for name, heading in headings if heading.model != name}
    # "target" is AutoGluon's outcome, and a hub's name for the variable.
    candidates["observed"] = [
        name for name in candidates["observed"] if plain(name) != "target" or table.holds_numbers(name)
    ]
    candidates["variable"] = [name for name in candidates["variable"] if name not in candidates["observed"]]
    if "observed" in given or len(candidates["observed"]) > 1:
        candidates["observed"] = [name for name in candidates["observed"] if name not in models]
    candidates["model"] = [name for name in candidates["model"] if name not in models and not _fractional(table, name)]
    candidates["kind"] = [name for name in candidates["kind"] if plain(name) != "type" or candidates["quantile"]]
    if not candidates["time"] and "time" not in given:
        # A saved index has no heading.
        candidates["time"] = [
            name for name in list(table)[:1] if name == "Unnamed: 0" and not table.holds_numbers(name)
        ]

    def has(role: str) -> bool:
        return role in given or bool(candidates[role])

    # "predicted" holds every model's values only if other columns say whose, or which, each value is.
    has_spread = any(heading.kind in ("quantile", "lower", "sample") for _, heading in headings)
    if not ("value" in given or any(map(has, VALUE_ROLES)) or (has("model") and not has_spread)):
        candidates["value"] = []


def _fractional(table: InputTable, column: str) -> bool:
    return table.holds_numbers(column) and table.text(column).head(1000).str.contains(r"[.,]").any()


def _names(table: InputTable, column: str) -> pd.Series:
    text = table.text(column)
    return text.str.replace(HORIZON_IN_VARIABLE, "", regex=True) if plain(column) == "target" else text


def _column(frame: pd.DataFrame, role: str, name: object) -> str:
    if isinstance(name, tuple):
        name = "_".join(str(part) for part in name if part != "")
    matches = [column for column in frame if column == name] or [c for c in frame if plain(c) == plain(name)]
    if len(matches) != 1:
        raise _absent(frame, role)
    return matches[0]


def _absent(frame: pd.DataFrame, role: str) -> InputError:
    return InputError(f"The table has no {role} column among {list(frame.columns)[:12]}. Name it with {option(role)}.")
