"""The series of a version 1 run, which kept only their hashes and the outcomes of their windows."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from gluonts_eval.backtesting.editions import START_AFRESH, differs
from gluonts_eval.backtesting.series import Entry, cut, fingerprint, length, position
from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.cases import describe_past, season_of
from gluonts_eval.panel.manifest import Manifest
from gluonts_eval.stats.arrays import Array

ONCE_AS_IT_WAS = "Run it once with the data that it was made from; after that, fresh downloads extend it."


def recover(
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
