"""A journal's scored forecasts as the contents of a panel."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.building import Stretch, build_cases
from gluonts_eval.panel.cases import LABEL, About, Contents, RecentPast
from gluonts_eval.panel.forecasts import Forecasts
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.journal import INDEX, LIVE, REPLAY, Journal, Plain
from gluonts_eval.store.manifest import merged_facts, model_from_json
from gluonts_eval.store.parts import Stored


class NothingScored(InputError):
    """The journal is sound, but no outcome is complete yet."""


def open_journal(journal: Journal, models: Sequence[str] | None) -> Contents:
    """The forecasts whose whole window has passed. By default, of the models with the longest record."""
    folder, entries = journal.folder, journal.listed()
    if not journal.head:
        raise InputError(f"{folder / INDEX} is damaged. Restore it from a copy.")
    if not entries:
        raise NothingScored(f"{folder} holds no forecast yet. Make one first.")
    about, series, freq = journal.about, journal.outcomes, journal.head["freq"]
    rows = pd.DataFrame(
        [
            (entry["model"], item, entry["origin"], group, entry["timing"], part, offset)
            for part, entry in enumerate(entries)
            for offset, (item, group) in enumerate(zip(entry["items"], entry["groups"], strict=True))
        ],
        columns=["model", "item", "origin", "group", "timing", "part", "offset"],
    )
    if unknown := [name for name in models or () if name not in set(rows["model"])]:
        raise InputError(f"{folder} has no model {unknown[0]!r}. It has {rows['model'].unique().tolist()}.")
    step = pd.PeriodDtype(freq).freq.n
    ends = rows["item"].map({item: first + len(values) * step for item, (first, values) in series.items()})
    is_due = (rows["origin"] + len(about.steps) * step <= ends).to_numpy()
    rows = rows.set_index(["item", "origin"])
    scored = {str(name): own for name, own in rows[is_due].groupby("model", sort=False)}
    if not scored or not set(models or ()) <= set(scored):
        raise NothingScored(f"No outcome in {folder} is complete yet. Forecast again once a window has passed.")

    longest = max(scored.values(), key=len).index
    chosen = list(models or (name for name, own in scored.items() if longest.isin(own.index).all()))
    shared = reduce(pd.Index.intersection, (scored[name].index for name in chosen)).sort_values()
    lost = [part for name in chosen for part in scored[name]["part"].unique() if entries[part]["file"] in journal.lost]
    kept = shared[~shared.isin(rows.index[rows["part"].isin(lost)])]
    if kept.empty:
        raise NothingScored(f"These models share no scored forecast in {folder}. Open them one at a time.")
    used = {name: scored[name].loc[kept] for name in chosen}

    cases, observed, recent = _cases(used[chosen[0]].reset_index(), series, freq, about)
    is_replay = np.any([own["timing"] != LIVE for own in used.values()], axis=0)
    cases[LABEL + "timing"] = np.where(is_replay, REPLAY, LIVE)
    replays = f"{is_replay.sum():,} of its {len(cases):,} forecasts are replays, made after an outcome was known."
    notes = [replays] if is_replay.any() else []
    forecasts = {name: _forecasts(folder, entries, own, len(about.steps), notes) for name, own in used.items()}

    left_out = {
        "the outcome is not complete yet": rows.index[~is_due].nunique(),
        "not forecast by all of these models": rows.index[is_due].nunique() - len(shared),
        f"lost from the journal: {journal.name(entries[part] for part in lost)}": len(shared) - len(kept),
    }
    others = {} if models else {name: own for name, own in scored.items() if name not in chosen}
    failures = {name: f"it has only {len(own):,} scored forecasts; open it by name" for name, own in others.items()}
    excluded = {why: count for why, count in left_out.items() if count}
    return Contents(cases, observed, forecasts, replace(about, excluded=excluded, failures=failures, recent=recent))


def _cases(keys: pd.DataFrame, series: RecentPast, freq: str, about: About) -> tuple[pd.DataFrame, Array, RecentPast]:
    """`keys` are sorted by item."""
    offset, stretches = pd.PeriodDtype(freq).freq, []
    for item, own in keys.groupby("item", sort=False):
        first, values = series[item]
        starts = (own["origin"].to_numpy() - first) // offset.n
        stretches.append(Stretch(item, first, values, starts, own["group"].iloc[0]))
    return build_cases(stretches, offset, about)


def _forecasts(folder: Path, entries: Sequence[Plain], rows: pd.DataFrame, horizon: int, notes: list[str]) -> Forecasts:
    own: dict[int, Any] = {int(part): entries[part] for part in np.unique(rows["part"])}
    latest = own[max(own)]
    facts = latest | merged_facts(latest["model"], list(own.values()))
    cutoffs = sorted({cutoff for entry in own.values() for cutoff in entry["record"]["cutoffs"]})
    facts |= {"notes": [*notes, *facts["notes"]], "record": latest["record"] | {"cutoffs": cutoffs}}
    shape = horizon, facts["form"]["width"]
    return model_from_json(facts, Stored(folder, own, shape, rows["part"].to_numpy(), rows["offset"].to_numpy()))
