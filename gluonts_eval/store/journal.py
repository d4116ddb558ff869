"""A run's journal: forecasts that are only ever added to, and the outcomes so far. docs/formats.md has the format."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.cases import About, RecentPast
from gluonts_eval.panel.forecasts import Forecasts
from gluonts_eval.present.formats import label
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.files import digest, is_sound, naming_damage, read_table, write_json
from gluonts_eval.store.manifest import Manifest, model_to_json
from gluonts_eval.store.migrations import upgrade_journal
from gluonts_eval.store.parts import StoredRecent, part_file, write_part, write_recent

FORMAT, VERSION, FOLDER, INDEX = "gluonts-eval journal", 2, "journal", "journal.json"
LIVE, REPLAY = "live", "replay"
# The index's two lists: the series' forecasts, and those of the holdings' gain.
ENTRIES, BOOK = "entries", "book"
Plain = dict[str, Any]


class Stamp(TypedDict):
    """When, and from what, a model forecast an origin."""

    model: str
    origin: int
    made: str
    timing: str
    data: str
    """A digest of the latest values that the model was given."""


class Journal:
    """Each entry has a description beside its file, and so do the outcomes. The index only gathers those."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._new = folder.absolute(), list[tuple[Plain, Forecasts]]()
        index = _read_json(folder / INDEX)
        if index.get("version", 1) not in range(1, VERSION + 1):
            raise InputError(f"{folder} has the newer format version {index['version']}. Upgrade gluonts-eval.")
        with naming_damage(folder / INDEX):
            heads = _intact(map(_read_json, sorted(folder.glob("recent/*.json"))))
            listed = [*index.get(ENTRIES, ()), *index.get(BOOK, ())]
            if index.get("version") == 1:
                listed = [_sealed(upgrade_journal(entry)) for entry in listed]
            self.head = heads[-1] if heads else {key: index[key] for key in index if key not in (ENTRIES, BOOK)}
            beside = _intact(map(_read_json, folder.glob("forecasts/*/*.json")))
            by_file = {entry["file"]: entry for entry in [*_intact(listed), *beside]}
            self.outcomes: RecentPast = (
                StoredRecent(self.folder, self.head["outcomes"]) if "outcomes" in self.head else {}
            )
        self._all = [by_file[file] for file in sorted(by_file)]
        self._described = {entry["file"] for entry in beside}
        self.was_rebuilt = bool(heads) and index != self._index()

    def listed(self, kind: str = ENTRIES, model: str | None = None) -> list[Plain]:
        return [e for e in self._all if ("hold" in e) == (kind == BOOK) and model in (None, e["model"])]

    @property
    def has_live(self) -> bool:
        return any(entry["timing"] == LIVE for entry in self._all)

    @property
    def about(self) -> About:
        return About(**self.head["about"] | {"steps": tuple(self.head["about"]["steps"])})

    @cached_property
    def lost(self) -> set[str]:
        """The files of the entries that are missing or damaged."""
        return {entry["file"] for entry in self._all if not is_sound(self.folder, entry)}

    def damage(self, run: Manifest | None) -> list[str]:
        """What has happened to the journal that its user should know."""
        found, made = [], run["backtest"].get("journal_entries", 0) if run and "backtest" in run else 0
        if self.was_rebuilt:
            found.append(f"{INDEX} was missing, changed or out of date. The entries' own descriptions are used.")
        if len(self._all) < made:
            found.append(f"The run has made {made:,} journal entries, and {self.folder} holds {len(self._all):,}.")
        if lost := [entry for entry in self._all if entry["file"] in self.lost]:
            found.append(f"Lost from the journal, and left out: {self.name(lost)}.")
        return found

    def name(self, entries: Iterable[Plain]) -> str:
        origins = [(entry, pd.Period(ordinal=entry["origin"], freq=self.head["freq"])) for entry in entries]
        return name_some([f"{entry['file']} ({entry['model']} at {label(origin)})" for entry, origin in origins], 3)

    def values(self, entry: Any) -> Array:
        return np.asarray(read_table(self.folder, entry)["value"].to_numpy())

    def continue_with(self, run: Manifest) -> None:
        """A journal may have been moved here from another run."""
        about = {name: run["about"].get(name) for name in ("steps", "unit", "is_return", "lead_time", "season")}
        was = self.head.get("about", about) | {"season": about["season"]}
        if (self.head.get("freq", run["freq"]), was) != (run["freq"], about):
            raise InputError(f"{self.folder} is of other steps or units than its run. Move it away.")
        self.head |= {"format": FORMAT, "version": VERSION, "freq": run["freq"], "about": about}

    def add(self, stamp: Stamp, cases: pd.DataFrame, forecasts: Forecasts, **book: Any) -> Plain | None:
        """Enters the items that have no forecast yet for this model and origin. Returns an earlier entry, if any."""
        earlier = [e for e in self.listed(BOOK if book else ENTRIES, stamp["model"]) if e["origin"] == stamp["origin"]]
        rows = np.flatnonzero(~cases["item"].isin([item for each in earlier for item in each["items"]]))
        if len(rows):
            keys = {"items": cases["item"].iloc[rows].tolist(), "groups": cases["group"].iloc[rows].tolist()}
            self._new.append(({**stamp, **model_to_json(forecasts), **keys, **book}, forecasts.take(rows)))
        return earlier[0] if earlier else None

    def take_outcomes(self, series: RecentPast) -> None:
        """Each item's values so far. A missing value never replaces a known one."""
        is_readable = "outcomes" in self.head and is_sound(self.folder, self.head["outcomes"])
        known, step = dict(self.outcomes) if is_readable else {}, pd.PeriodDtype(self.head["freq"]).freq.n
        self.outcomes = known | {item: _over(known.get(item, own), own, step) for item, own in series.items()}

    def commit(self) -> int:
        """Stores the outcomes and the new entries, and returns how many there are now. It needs the run's lock."""
        number = self._next_number("recent")
        self.head = _sealed(self.head | {"outcomes": write_recent(self.folder, number, self.outcomes)})
        write_json(self.folder / "recent" / f"{number:06d}.json", self.head)
        for entry, forecasts in self._new:
            file = write_part(self.folder, part_file(0, self._next_number("forecasts/000")), forecasts.source.read())
            self._all.append(_sealed(entry | file))
        for entry in self._all:
            if entry["file"] not in self._described:
                write_json((self.folder / entry["file"]).with_suffix(".json"), entry)
        write_json(self.folder / INDEX, self._index())
        # A reader may still need the last outcomes, so it is those before that go.
        for outdated in self.folder.glob(f"recent/{number - 2:06d}.*"):
            outdated.unlink()
        return len(self._all)

    def _index(self) -> Plain:
        return self.head | {ENTRIES: self.listed(ENTRIES), BOOK: self.listed(BOOK)}

    def _next_number(self, place: str) -> int:
        files = [*self.folder.glob(f"{place}/[0-9]*"), *(Path(e["file"]) for e in self._all if place in e["file"])]
        return max((int(file.name[:6]) + 1 for file in files), default=0)


def is_journal(folder: Path) -> bool:
    return (folder / INDEX).exists() or any(folder.glob("recent/*.json"))


def _read_json(path: Path) -> Plain:
    """Empty if it is missing or damaged."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def _sealed(record: Plain) -> Plain:
    plain = json.loads(json.dumps({key: value for key, value in record.items() if key != "checksum"}))
    return {**plain, "checksum": digest(plain)}


def _intact(records: Iterable[Plain]) -> list[Plain]:
    return [
        own for own in map(dict, records) if digest({k: own[k] for k in own if k != "checksum"}) == own.get("checksum")
    ]


def _over(old: tuple[int, Array], new: tuple[int, Array], step: int) -> tuple[int, Array]:
    """The new values, and the old ones wherever those are missing."""
    was, now = (pd.Series(values, first + step * np.arange(len(values))) for first, values in (old, new))
    both = now.combine_first(was)
    return int(both.index[0]), both.reindex(range(both.index[0], both.index[-1] + 1, step)).to_numpy()
