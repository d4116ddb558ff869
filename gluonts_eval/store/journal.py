"""A run's journal: forecasts that are only ever added to, and the outcomes so far. docs/runs.md has the format."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.building import Stretch, build_cases
from gluonts_eval.panel.cases import LABEL, About, Contents, RecentPast
from gluonts_eval.panel.forecasts import Forecasts
from gluonts_eval.panel.provenance import Record
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.files import naming_damage, write_atomically
from gluonts_eval.store.manifest import Manifest, Part, merged_facts, model_from_json, model_to_json
from gluonts_eval.store.migrations import upgrade_journal
from gluonts_eval.store.parts import Stored, StoredRecent, part_file, write_part, write_recent

FORMAT, VERSION, FOLDER, INDEX = "gluonts-eval journal", 2, "journal", "journal.json"
LIVE, REPLAY = "live", "replay"


class NothingScored(InputError):
    """The journal is sound, but no outcome is complete yet."""


class Stamp(TypedDict):
    """When, and from what, a model forecast an origin."""

    model: str
    origin: int
    made: str
    timing: str
    data: str
    """A digest of the latest values that the model was given."""


class JournalEntry(Stamp, Part):
    items: list[str]
    groups: list[str]
    form: dict[str, Any]
    notes: list[str]
    record: Record


class Journal:
    """Writing needs the run's lock. Nothing counts as written until `commit` replaces the index."""

    def __init__(self, folder: Path, run: Manifest) -> None:
        self.folder = folder
        fresh = {"format": FORMAT, "version": VERSION, "freq": run["freq"], "entries": []}
        self.index: dict[str, Any] = read_index(folder) if (folder / INDEX).exists() else fresh
        if self.index is fresh and any(folder.glob("forecasts/*/[0-9]*")):
            raise InputError(f"{folder / INDEX} is missing. Restore it from a copy, or move {folder} away.")
        facts = ("steps", "unit", "is_return", "lead_time", "season")
        self.index["about"] = {name: run["about"].get(name) for name in facts}
        if self.index is fresh:
            self._write_index()

    def add(self, stamp: Stamp, cases: pd.DataFrame, forecasts: Forecasts) -> JournalEntry | None:
        """Enters the items that have no forecast yet for this model and origin. Returns an earlier entry, if any."""
        entries: list[JournalEntry] = self.index["entries"]
        earlier = [each for each in entries if (each["model"], each["origin"]) == (stamp["model"], stamp["origin"])]
        rows = np.flatnonzero(~cases["item"].isin([item for each in earlier for item in each["items"]]))
        if len(rows):
            file = write_part(self.folder, part_file(0, len(entries)), forecasts.source.take(rows).read())
            entry: Any = {**stamp, **file, **model_to_json(forecasts)}
            entry |= {"items": cases["item"].iloc[rows].tolist(), "groups": cases["group"].iloc[rows].tolist()}
            entries.append(entry)
        return earlier[0] if earlier else None

    def commit(self, series: RecentPast) -> None:
        """Stores the new entries, with each item's values so far."""
        outdated = self.index.get("outcomes")
        number = int(Path(outdated["file"]).stem) + 1 if outdated else 0
        self.index["outcomes"] = write_recent(self.folder, number, series)
        self.index["version"] = VERSION
        self._write_index()
        # A reader may still need the last one, so it is the one before that goes.
        (self.folder / "recent" / f"{number - 2:06d}.parquet").unlink(missing_ok=True)

    def _write_index(self) -> None:
        write_atomically(self.folder / INDEX, json.dumps(self.index, indent=1, allow_nan=False).encode())


def read_index(folder: Path) -> dict[str, Any]:
    path = folder / INDEX
    try:
        index = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error
    if not isinstance(index, dict) or index.get("format") != FORMAT or not isinstance(index.get("entries"), list):
        raise InputError(f"{path} is not the index of a journal. Restore it from a copy.")
    if index.get("version") not in range(1, VERSION + 1):
        raise InputError(f"{folder} has the newer format version {index.get('version')}. Upgrade gluonts-eval.")
    with naming_damage(path):
        upgrade_journal(index)
    return index


def open_journal(folder: Path, models: Sequence[str] | None) -> Contents:
    """The forecasts whose whole window has passed. By default, of the models with the longest record."""
    index = read_index(folder)
    with naming_damage(folder / INDEX):
        return _open(folder.absolute(), index, models)


def _open(folder: Path, index: Mapping[str, Any], models: Sequence[str] | None) -> Contents:
    entries: list[JournalEntry] = index["entries"]
    if not entries:
        raise NothingScored(f"{folder} holds no forecast yet. Make one first.")
    about = About(**index["about"] | {"steps": tuple(index["about"]["steps"])})
    series, step = StoredRecent(folder, index["outcomes"]), pd.PeriodDtype(index["freq"]).freq.n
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
    ends = rows["item"].map({item: first + len(values) * step for item, (first, values) in series.items()})
    is_due = rows["origin"] + len(about.steps) * step <= ends
    rows = rows.set_index(["item", "origin"])
    scored = {str(name): own for name, own in rows[is_due.to_numpy()].groupby("model", sort=False)}
    if not scored or not set(models or ()) <= set(scored):
        raise NothingScored(f"No outcome in {folder} is complete yet. Forecast again once a window has passed.")

    longest = max(scored.values(), key=len).index
    chosen = list(models or (name for name, own in scored.items() if longest.isin(own.index).all()))
    shared = scored[chosen[0]].index
    for name in chosen[1:]:
        shared = shared.intersection(scored[name].index)
    if shared.empty:
        raise NothingScored(f"These models share no scored forecast in {folder}. Open them one at a time.")
    shared = shared.sort_values()
    used = {name: scored[name].loc[shared] for name in chosen}

    cases, observed, recent = _cases(used[chosen[0]].reset_index(), series, index["freq"], about)
    is_replay = np.any([own["timing"] != LIVE for own in used.values()], axis=0)
    cases[LABEL + "timing"] = np.where(is_replay, REPLAY, LIVE)
    replays = f"{is_replay.sum():,} of its {len(cases):,} forecasts are replays, made after an outcome was known."
    notes = [replays] if is_replay.any() else []
    forecasts = {name: _forecasts(folder, entries, own, len(about.steps), notes) for name, own in used.items()}

    left_out = {
        "the outcome is not complete yet": rows.index[~is_due.to_numpy()].nunique(),
        "not forecast by all of these models": rows.index[is_due.to_numpy()].nunique() - len(shared),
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


def _forecasts(
    folder: Path, entries: Sequence[JournalEntry], rows: pd.DataFrame, horizon: int, notes: list[str]
) -> Forecasts:
    own: dict[int, Any] = {int(part): entries[part] for part in np.unique(rows["part"])}
    latest = own[max(own)]
    facts = latest | merged_facts(latest["model"], list(own.values()))
    cutoffs = sorted({cutoff for entry in own.values() for cutoff in entry["record"]["cutoffs"]})
    facts |= {"notes": [*notes, *facts["notes"]], "record": latest["record"] | {"cutoffs": cutoffs}}
    shape = horizon, facts["form"]["width"]
    return model_from_json(facts, Stored(folder, own, shape, rows["part"].to_numpy(), rows["offset"].to_numpy()))
