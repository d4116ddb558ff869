"""A backtest's record of what is planned and what is done, in memory or in a run folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.backtesting.identity import CODE
from gluonts_eval.backtesting.schedule import Schedule, assign_parts
from gluonts_eval.backtesting.series import fingerprint, length
from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel import Panel, load, store
from gluonts_eval.panel.cases import About, Contents
from gluonts_eval.panel.forecasts import Forecasts, Form, InMemory
from gluonts_eval.panel.periods import label
from gluonts_eval.panel.provenance import record_in
from gluonts_eval.panel.store import Json
from gluonts_eval.panel.validation import NO_HISTORY, leave_out

LOCK = ".lock"
START_AFRESH = "Restore it, or use a new folder."


@contextmanager
def claim(folder: Path | None) -> Iterator[Json | None]:
    """Holds the folder against other writers, and gives the manifest of the run to continue, if any."""
    if folder is None:
        yield None
        return
    from filelock import FileLock, Timeout

    if (folder / store.MANIFEST).exists():
        store.read_manifest(folder)
    elif folder.exists() and (folder.is_file() or any(not _is_ours(path) for path in folder.iterdir())):
        raise InputError(
            f"{folder} holds something that is not a run, and is never overwritten. Choose a new or empty folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another process is writing to {folder}. Wait for it, or choose another folder.") from error
    try:
        manifest = store.read_manifest(folder) if (folder / store.MANIFEST).exists() else None
        if manifest is not None and "backtest" not in manifest:
            raise InputError(f"{folder} holds a saved panel, which a backtest cannot continue. Choose a new folder.")
        yield manifest
    finally:
        lock.release()


def _is_ours(path: Path) -> bool:
    return path.name == LOCK or (path.name.startswith(f".{store.MANIFEST}.") and path.suffix == ".tmp")


def anchored(schedule: Schedule, manifest: Json, settings: Json, folder: Path | None) -> Schedule:
    """The schedule of a stored run, over today's data. Anything that would mix two runs is refused."""
    stored, series = manifest["backtest"]["settings"], manifest["backtest"]["series"]
    if changed := sorted(set(series) ^ set(schedule.entries)):
        raise InputError(f"{folder} was made from other series: {name_some(changed)} came or went. Use a new folder.")
    for name, entry in schedule.entries.items():
        if (
            length(entry) < series[name]["length"]
            or fingerprint(entry, series[name]["length"]) != series[name]["fingerprint"]
        ):
            raise InputError(f'The past data of "{name}" differs from what {folder} was made from. {START_AFRESH}')
    schedule = replace(schedule, first_origins={name: facts["first_origin"] for name, facts in series.items()})
    for key, value in settings.items():
        if value != stored[key] and (key, value) != ("windows", schedule.windows):
            raise InputError(
                f"{folder} was made with {key}={stored[key]!r}, and this call has {value!r}. {START_AFRESH}"
            )
    return schedule


class Ledger:
    def __init__(
        self, folder: Path | None, manifest: Json | None, schedule: Schedule, settings: Json, about: About
    ) -> None:
        self.folder, self.schedule = folder, schedule
        cases, observed, excluded = schedule.cases(about.is_return)
        self.manifest = manifest or store.new_manifest(about, cases) | {"backtest": {"settings": settings}}
        self.manifest["about"] |= {"excluded": excluded, "unit": about.unit, "provenance": dict(about.provenance)}
        self.manifest["backtest"]["series"] = {
            name: {
                "first_origin": schedule.first_origins[name],
                "length": length(e),
                "fingerprint": fingerprint(e, length(e)),
            }
            for name, e in schedule.entries.items()
        }
        self.cases, self.observed = cases.assign(part=0).iloc[:0], observed[:0]
        if folder and self.manifest["cases"]:
            self.cases, self.observed = store.read_cases(folder, self.manifest)
        keys = ["item", "origin"]
        new = ~pd.MultiIndex.from_frame(cases[keys]).isin(pd.MultiIndex.from_frame(self.cases[keys]))
        self._new_cases = int(new.sum())
        if self._new_cases:
            first_part = self.cases["part"].max() + 1 if len(self.cases) else 0
            added = cases[new].assign(
                part=assign_parts(cases[new], schedule.horizon * settings["num_samples"], first_part)
            )
            self.cases = pd.concat([self.cases, added], ignore_index=True) if len(self.cases) else added
            self.observed = np.concatenate([self.observed, observed[new]])
        self.parts = self.cases.groupby("part").indices
        self._values: dict[str, np.ndarray] = {}

    def enrol(self, descriptions: Mapping[str, Mapping[str, str]]) -> dict[str, int]:
        """Each model's number in the run. Nothing is written until all of them are accepted."""
        models = self.manifest["models"]
        for name, description in descriptions.items():
            known = models.get(name)
            if known is None or (known["description"] != description and not self._has_work(known["number"])):
                number = len(models) if known is None else known["number"]
                models[name] = {"number": number, "description": description, "parts": []}
            elif known["description"] != description:
                was = known["description"]
                key = next(key for key in {**description, **was} if was.get(key) != description.get(key))
                change = (
                    "other code, other constants or another version of Python"
                    if key == CODE
                    else f"{key}={was.get(key)}, and now has {description.get(key)}"
                )
                raise InputError(
                    f'Model "{name}" in {self.folder} was made with {change}. '
                    "Give the changed model a new name, or use a new folder."
                )
        if self.folder:
            # A first manifest marks the folder as a run before anything else is in it.
            if not self.manifest["cases"]:
                store.write_manifest(self.folder, self.manifest)
            if self._new_cases:
                added = slice(-self._new_cases, None)
                record = store.write_cases(
                    self.folder, len(self.manifest["cases"]), self.cases[added], self.observed[added]
                )
                self.manifest["cases"].append(record)
        self._commit()
        return {name: models[name]["number"] for name in descriptions}

    def finish(self, name: str, parts: list[Json], fits: Mapping[int, Json]) -> None:
        """Record a model whose every part is done."""
        forms = [Form.from_json(part["form"]) for part in parts]
        if len({replace(form, unbounded_levels=()) for form in forms}) > 1:
            raise InputError(
                f'Model "{name}" gave {name_some(set(map(str, forms)))}. Its forecasts must all have one form.'
            )
        form = replace(forms[0], unbounded_levels=tuple(sorted({level for f in forms for level in f.unbounded_levels})))
        model = self.manifest["models"][name]
        fit_records = model.get("fits", {}) | {str(fit): record for fit, record in fits.items()}
        model.pop("error", None)
        model |= {
            "form": form.to_json(),
            "fits": fit_records,
            "notes": list(
                dict.fromkeys(note for record in (*fit_records.values(), *parts) for note in record["notes"])
            ),
            "crossed": sum(part["crossed"] for part in parts),
            "blind": sorted(row for part in parts for row in part["blind"]),
            "seconds": {
                "training": sum(fit["seconds"] for fit in fit_records.values()),
                "prediction": sum(part["seconds"] for part in parts),
            },
            "parts": [{key: part[key] for key in ("file", "bytes", "crc32")} for part in parts if self.folder],
        }
        if not self.folder:
            shape, dtype = (
                (len(self.cases), *parts[0]["values"].shape[1:]),
                np.result_type(*{p["values"].dtype for p in parts}),
            )
            self._values[name] = np.empty(shape, dtype)
            for rows, part in zip(self.parts.values(), parts, strict=True):
                self._values[name][rows] = part.pop("values")
        self._commit()

    def fail(self, name: str, error: BaseException) -> None:
        self.manifest["models"][name]["error"] = f"{type(error).__name__}: {error}"
        self._commit()

    def panel(self, names: list[str], failed: list[str]) -> Panel:
        models = self.manifest["models"]
        if self.folder:
            contents = load(self.folder, models=names).contents
        else:
            forecasts = {
                name: Forecasts(
                    Form.from_json(m["form"]),
                    InMemory(self._values[name]),
                    tuple(m["notes"]),
                    m["crossed"],
                    record_in(self.manifest["about"]["provenance"], name),
                )
                for name in names
                for m in [models[name]]
            }
            contents = Contents(
                self.cases.drop(columns=["part", "series", "fit"]),
                self.observed,
                forecasts,
                store.about_of(self.manifest),
            )
            blind = np.isin(np.arange(len(self.cases)), [row for name in names for row in models[name]["blind"]])
            contents = leave_out(contents, blind, NO_HISTORY)
        return Panel(
            contents._replace(about=replace(contents.about, failures={name: models[name]["error"] for name in failed}))
        )

    def _has_work(self, number: int) -> bool:
        return bool(self.folder and any(self.folder.glob(f"*/{number:03d}/[0-9]*")))

    def _commit(self) -> None:
        run, models = self.manifest["backtest"], self.manifest["models"]
        run["cutoffs"] = [label(self.schedule.cutoff(fit)) for fit in range(self.cases["fit"].max() + 1)]
        self.manifest["fingerprint"] = store.digest(sorted(facts["fingerprint"] for facts in run["series"].values()))
        self.manifest["about"]["provenance"] |= {
            "settings": run["settings"] | {"windows": self.schedule.windows},
            "cutoffs": run["cutoffs"],
            "training_note": self.schedule.training_note(),
            "data": self._data_summary(),
            "models": {name: model["description"] for name, model in models.items()},
            "seconds": {name: model["seconds"] for name, model in models.items() if "seconds" in model},
        }
        if self.folder:
            store.write_manifest(self.folder, self.manifest)

    def _data_summary(self) -> dict[str, Any]:
        entries = self.schedule.entries.values()
        return {
            "first": label(min(entry["start"] for entry in entries)),
            "last": label(max(entry["start"] + (length(entry) - 1) for entry in entries)),
            "values": sum(entry["target"].size for entry in entries),
            "missing": sum(int(np.isnan(entry["target"]).sum()) for entry in entries),
            "fingerprint": self.manifest["fingerprint"],
        }
