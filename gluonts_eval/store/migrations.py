"""Bringing what older releases stored up to today's formats. Nothing is written here."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.cases import describe_past, season_of
from gluonts_eval.panel.entries import Entry, cut, fingerprint, length, position
from gluonts_eval.panel.provenance import Provenance, Record
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.files import digest
from gluonts_eval.store.manifest import Manifest
from gluonts_eval.store.series_history import START_AFRESH, differs


def upgrade_manifest(manifest: Manifest) -> None:
    """Fills in what a run of version 1 or 2 lacks. Its `version` stays until it is next written."""
    provenance = manifest["about"]["provenance"]
    for name, model in manifest["models"].items():
        if manifest["version"] == 1:
            model["record"] = _record_in(provenance, name)
            model["environment"] = dict(manifest["libraries"])
        model.setdefault("repair", "")
        # The same at every opening, so that a repair still finds its raw model in another copy of the panel.
        model.setdefault("lineage", digest([name, model["parts"][:1]]))


def upgrade_cases(cases: pd.DataFrame, manifest: Manifest) -> None:
    if "seasonal_error" not in cases:
        # Version 1 kept only the scale, which is the seasonal error unless the data are returns.
        cases["seasonal_error"] = np.nan if manifest["about"]["is_return"] else cases["scale"]
        cases["seasonal_mse"] = np.nan


def _record_in(provenance: Provenance, model: str) -> Record:
    """One model's record in a version 1 run, which kept them all in its provenance."""
    if model not in provenance.get("models", {}):
        return {}
    record: Record = {"description": provenance["models"][model], "settings": provenance["settings"]}
    record["cutoffs"], record["training_note"] = provenance["cutoffs"], provenance["training_note"]
    if model in provenance["seconds"]:
        record["seconds"] = provenance["seconds"][model]
    return record


def upgrade_journal(entry: dict[str, Any]) -> dict[str, Any]:
    """An entry of version 1, which showed a repair only in its name, as in "har (isotonic)"."""
    repaired = re.fullmatch(r"(.+) \((temperature|isotonic|conformal|aci)\)", entry["model"])
    raw, repair = repaired.groups() if repaired else (entry["model"], "")
    return entry | {"crossed": 0, "repair": repair, "lineage": raw}


ONCE_AS_IT_WAS = "Run it once with the data that it was made from; after that, fresh downloads extend it."


def recover_series(
    given: Mapping[str, Entry], manifest: Manifest, cases: pd.DataFrame, observed: Array, folder: Path
) -> tuple[dict[str, Entry], bool]:
    """The series as they were, as far as today's show that, and whether their oldest values are lost."""
    run, horizon = manifest["backtest"], observed.shape[1]
    if absent := [name for name in run["series"] if name not in given]:
        raise InputError(f"{folder} was made by a release that kept no copy of {name_some(absent)}. {ONCE_AS_IT_WAS}")
    last = pd.Period(manifest["about"]["provenance"]["data"]["last"], manifest["freq"])
    rows_of, entries, lost = cases.groupby("series").indices, {}, False
    for name, facts in run["series"].items():
        entry = given[name]
        ahead = horizon + run["settings"]["lead_time"]
        if length(entry) >= facts["length"] and fingerprint(entry, facts["length"]) == facts["fingerprint"]:
            entries[name] = cut(entry, facts["length"], ahead)
        elif name in rows_of:
            own, outcomes = cases.iloc[rows_of[name]], observed[rows_of[name]]
            starts = (own["origin"].array.asi8 - entry["start"].ordinal) // last.freq.n
            stop = min(position(entry, last.ordinal) + 1, starts.max() + horizon + run["settings"]["stride"] - 1)
            if starts.min() <= run["settings"]["lead_time"] or starts.max() + horizon > length(entry):
                raise InputError(f'This data of "{name}" does not cover the windows of {folder}. {ONCE_AS_IT_WAS}')
            entries[name] = cut(entry, stop, ahead)
            dropped_off = stop < facts["length"]
            if not _restore(entries[name], own, starts, outcomes, manifest) and not dropped_off:
                raise InputError(f'The past data of "{name}" differs from what {folder} was made from. {START_AFRESH}')
            lost |= bool(dropped_off)
    return entries, lost


def _restore(entry: Entry, cases: pd.DataFrame, starts: Array, observed: Array, manifest: Manifest) -> bool:
    """Puts the stored outcomes back. Returns whether each window's past then has its stored scale."""
    about, same = manifest["about"], True
    items = cases.groupby("item", sort=False).indices.values()
    for target, rows in zip(np.atleast_2d(entry["target"]), items, strict=False):
        target[starts[rows, None] + np.arange(observed.shape[1])] = observed[rows]
        past = describe_past(target, starts[rows] - about["lead_time"], season_of(manifest["freq"]), about["is_return"])
        same &= not differs(cases["scale"].to_numpy()[rows], past[:, 0]).any()
    return same
