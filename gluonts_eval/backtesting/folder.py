"""Taking up a run folder: its lock, its settings, and its series as today's data continues them."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from gluonts_eval.errors import InputError, option
from gluonts_eval.panel.entries import Entry, observed_until
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.files import LOCK, MANIFEST, require_empty
from gluonts_eval.store.manifest import Manifest
from gluonts_eval.store.migrations import recover_series
from gluonts_eval.store.runs import read_cases, read_manifest
from gluonts_eval.store.series_history import START_AFRESH, merge, read_series


@dataclass
class Earlier:
    """What earlier calls have left for this one. A new run has only its `entries`, as one unwritten edition."""

    entries: dict[str, Entry]
    unwritten: list[dict[str, Entry]]
    """Editions to add."""
    manifest: Manifest | None = None
    cases: tuple[pd.DataFrame, Array] | None = None
    last_origins: dict[str, int] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


@contextmanager
def claim(folder: Path | None) -> Iterator[Manifest | None]:
    """Holds the folder against other writers, and gives the manifest of the run to continue, if any."""
    if folder is None:
        yield None
        return
    from filelock import FileLock, Timeout

    if (folder / MANIFEST).exists():
        read_manifest(folder)
    else:
        require_empty(folder)
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another process is writing to {folder}. Wait for it, or choose another folder.") from error
    try:
        manifest = read_manifest(folder) if (folder / MANIFEST).exists() else None
        if manifest is not None and "backtest" not in manifest:
            raise InputError(f"{folder} holds a saved panel, which a backtest cannot continue. Choose a new folder.")
        # A call that stored no fit and no forecast binds no later one.
        yield manifest if has_forecasts(folder) or any(folder.glob("models/*/[-0-9]*")) else None
    finally:
        lock.release()


def has_forecasts(folder: Path) -> bool:
    return any(folder.glob("forecasts/*/[0-9]*"))


def discard_fits(folder: Path, number: int) -> None:
    if (fits := folder / "models" / f"{number:03d}").exists():
        shutil.rmtree(fits)


def take_up(folder: Path | None, manifest: Manifest | None, given: dict[str, Entry]) -> Earlier:
    if folder is None or manifest is None:
        return Earlier(given, [{name: entry for name, entry in given.items() if observed_until(entry)}])
    if (freq := next(iter(given.values()))["start"].freqstr) != manifest["freq"]:
        raise InputError(f"{folder} has steps of {manifest['freq']}, and this data of {freq}. Use a new folder.")
    cases, observed = read_cases(folder, manifest)
    last_origins = pd.Series(cases["origin"].array.asi8).groupby(cases["series"]).max().to_dict()
    run, unwritten = manifest["backtest"], []
    if manifest["version"] == 1:
        stored, run["history_lost"] = recover_series(given, manifest, cases, observed, folder)
        stored = {name: entry for name, entry in stored.items() if observed_until(entry)}
        run["editions"], unwritten = [], [stored]
    else:
        stored = read_series(folder, manifest)
    entries, changes, remarks = merge(stored, given, last_origins, folder)
    editions = [*unwritten, changes] if changes else unwritten
    return Earlier(entries, editions, manifest, (cases, observed), last_origins, remarks)


def require_same_settings(stored: Mapping[str, Any], settings: Mapping[str, Any], reached: int, folder: Path) -> None:
    """`windows` may also be the number that the run has `reached` by now. Fits do not depend on the sample count."""
    for key, value in settings.items():
        excused = (key, value) == ("windows", reached) or (key == "num_samples" and not has_forecasts(folder))
        if value != stored.get(key) and not excused:
            was = f"no {option(key)}" if stored.get(key) is None else option(key, stored[key])
            raise InputError(f"{folder} was made with {was}, and this call has {value!r}. {START_AFRESH}")


def stored_run(folder: Path) -> Manifest | None:
    """The manifest of a backtest that has made forecasts. One that has not binds no later call."""
    manifest = read_manifest(folder) if (folder / MANIFEST).exists() else None
    return manifest if manifest and "backtest" in manifest and has_forecasts(folder) else None
