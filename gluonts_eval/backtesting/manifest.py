"""A backtest's record of what is planned and what is done, in memory or in a run folder."""

import platform
import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from gluonts_eval.backtesting.folder import Earlier, has_forecasts
from gluonts_eval.backtesting.identity import Identity
from gluonts_eval.backtesting.schedule import Schedule, assign_parts
from gluonts_eval.backtesting.workers import Job, is_estimator
from gluonts_eval.errors import InputError
from gluonts_eval.panel import Panel
from gluonts_eval.panel.building import checked
from gluonts_eval.panel.cases import PAST_COLUMNS, About, Contents
from gluonts_eval.panel.entries import Entry, fingerprint, length
from gluonts_eval.panel.forecasts import InMemory, folded, seed_name
from gluonts_eval.panel.provenance import DataSummary
from gluonts_eval.present.formats import label
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.files import MANIFEST, digest
from gluonts_eval.store.loading import load
from gluonts_eval.store.manifest import FitRecord, Model, Part, Receipt, Series, merged_facts, model_from_json
from gluonts_eval.store.parts import write_recent
from gluonts_eval.store.runs import VERSION, about_of, library_versions, new_manifest, write_cases, write_manifest
from gluonts_eval.store.series_history import differs, read_series, with_history, write_edition


class RunState:
    """Nothing is written before `begin`, so a call that is refused leaves the folder as it was."""

    def __init__(
        self, folder: Path | None, earlier: Earlier, schedule: Schedule, settings: dict[str, Any], about: About
    ) -> None:
        self.folder, self.schedule, self.settings, self._unwritten = folder, schedule, settings, earlier.unwritten
        self.manifest = earlier.manifest or new_manifest(about, schedule.freqstr)
        self.run = self.manifest.setdefault("backtest", {"settings": settings, "editions": []})
        self.run["settings"]["num_samples"] = settings["num_samples"]
        self.edition = len(self.run["editions"]) + len(self._unwritten) - 1
        self.environment = library_versions() | {"machine": f"{platform.system()} {platform.machine()}"}
        self._editions = {self.edition: schedule.entries}
        self.cases, self.observed, self._recent, excluded = schedule.cases(
            about, self.run["settings"]["windows"], earlier.last_origins
        )
        self.revised, self._cases_changed = 0, True
        self.seed_of: dict[str, str] = {}
        if earlier.cases and folder and has_forecasts(folder):
            self._extend(*earlier.cases)
        else:
            self.cases["part"] = self._new_parts(self.cases, 0)
        facts = self.manifest["about"]
        facts |= {"excluded": excluded, "unit": about.unit, "season": about.season}
        facts["provenance"] |= {**about.provenance, "revised": facts["provenance"].get("revised", 0) + self.revised}

        self.parts: dict[int, Array] = {int(part): rows for part, rows in self.cases.groupby("part").indices.items()}
        self.parts_of: dict[int, list[int]] = {}
        fits = self.cases["fit"].to_numpy()
        for part, rows in self.parts.items():
            self.parts_of.setdefault(int(fits[rows[0]]), []).append(part)
        self._keys, self._values = self.cases[["item", "origin", "series"]], dict[str, Array]()

    def entry(self, name: str) -> Model:
        """A model's place in the manifest, which a new name gets here."""
        models = self.manifest["models"]
        return models.setdefault(name, Model(number=len(models), parts=[], repair="", lineage=uuid.uuid4().hex))

    def with_seeds(self, models: Mapping[str, Any], seeds: int | None) -> dict[str, Any]:
        """Each further training is a model of its own, whose name gives it its seed. A stored run keeps its count."""
        stored = Counter(model.get("record", {}).get("seed_of") for model in self.manifest["models"].values())
        every: dict[str, Any] = {}
        for name, model in models.items():
            varies = is_estimator(model) and getattr(model, "trains_at_random", True)
            count = max(seeds or 1, stored[name] + 1) if varies else 1
            further = [seed_name(name, number) for number in range(1, count)]
            if clashing := set(further) & set(models):
                raise InputError(f'"{clashing.pop()}" would also name a further training of "{name}". Rename it.')
            self.seed_of |= dict.fromkeys(further, name)
            every |= dict.fromkeys([name, *further], model)
        return every

    def job(self, name: str) -> Job:
        options = {
            key: self.settings[key] for key in ("num_samples", "seed", "threads", "validation_windows", "is_return")
        }
        number = self.entry(name)["number"]
        return Job(name, number, self.schedule.horizon, self.folder, self.edition, **options)

    def entries(self, edition: int) -> Mapping[str, Entry]:
        if edition not in self._editions:
            assert self.folder is not None
            is_written = edition < len(self.run["editions"])
            then = read_series(self.folder, self.manifest, edition) if is_written else self._unwritten[0]
            now = self.schedule.entries
            self._editions = {self.edition: now, edition: {name: with_history(now[name], then[name]) for name in then}}
        return self._editions[edition]

    def part(self, part: int, edition: int | None = None) -> tuple[dict[str, Entry], pd.DataFrame]:
        """A part's series and cases."""
        cases, entries = self._keys.take(self.parts[part]), self.entries(self.edition if edition is None else edition)
        return {name: entries[name] for name in set(cases["series"].tolist())}, cases

    def begin(self, identities: Mapping[str, Identity]) -> None:
        """Enters the models that were accepted, and stores the plan."""
        for name, identity in identities.items():
            self.entry(name).update({"description": identity.description, "state": identity.state})
        entries, schedule = self.schedule.entries, self.schedule
        self.manifest["fingerprint"] = digest(sorted(fingerprint(each, length(each)) for each in entries.values()))
        self.run["series"] = {
            name: Series(first_origin=schedule.first_origins[name], early=name in schedule.early) for name in entries
        }
        self.run["anchors"], self.run["cutoffs"] = list(schedule.anchors), self._cutoffs(schedule.lead_time)
        self.manifest["about"]["provenance"] |= {
            "settings": self.run["settings"] | {"windows": schedule.windows},
            "cutoffs": self.run["cutoffs"],
            "training_note": schedule.training_note,
            "data": self._data_summary(),
        }
        if self.folder:
            self._store_plan(self.folder)

    def finish(self, name: str, parts: list[Receipt], fits: Mapping[int, FitRecord], lead_time: int) -> None:
        """Record a model whose every part is done."""
        model, provenance = self.entry(name), self.manifest["about"]["provenance"]
        model.update(merged_facts(name, parts))
        model.pop("error", None)
        model["fits"] = model.get("fits", {}) | {str(fit): record for fit, record in sorted(fits.items())}
        of_fits = [note for fit in model["fits"].values() for note in fit["notes"]]
        model["notes"] = list(dict.fromkeys(of_fits + model["notes"]))
        if blind := {*model.get("blind", ()), *(row for part in parts for row in part.get("blind", ()))}:
            model["blind"] = sorted(blind)
        read = [fields for part in parts if (fields := part.get("fields_read")) is not None]
        model["record"] = {
            "description": model["description"],
            "seconds": {
                "training": sum(fit["seconds"] for fit in model["fits"].values()),
                "prediction": sum(part["seconds"] for part in parts),
            },
            "cutoffs": self._cutoffs(lead_time),
            "training_note": provenance["training_note"],
            "settings": provenance["settings"],
            "fields_read": sorted(set().union(*read)) if len(read) == len(parts) else None,
        }
        if name in self.seed_of:
            model["record"]["seed_of"] = self.seed_of[name]
        if self.folder:
            keys = Part.__annotations__
            model["parts"] = [cast(Part, {key: value for key, value in part.items() if key in keys}) for part in parts]
            write_manifest(self.folder, self.manifest)
            return
        shape, kinds = (len(self.cases), *parts[0]["values"].shape[1:]), {part["values"].dtype for part in parts}
        self._values[name] = np.empty(shape, np.result_type(*kinds))
        for rows, part in zip(self.parts.values(), parts, strict=True):
            self._values[name][rows] = part.pop("values")

    def fail(self, name: str, error: BaseException) -> None:
        self.entry(name)["error"] = f"{type(error).__name__}: {error}"
        if self.folder:
            write_manifest(self.folder, self.manifest)

    def panel(self, names: list[str], failed: list[str]) -> Panel:
        if self.folder:
            stored = load(self.folder, models=None if names == list(self.manifest["models"]) else names)
            contents, source = stored.contents, stored.source
        else:
            forecasts = {name: model_from_json(self.entry(name), InMemory(self._values[name])) for name in names}
            cases = self.cases.drop(columns=["part", "series", "fit"])
            about = replace(about_of(self.manifest), recent=self._recent)
            contents, source = checked(Contents(cases, self.observed, folded(forecasts), about)), ""
        failures = {name: self.entry(name)["error"] for name in failed}
        return Panel(contents._replace(about=replace(contents.about, failures=failures)), source)

    def _new_parts(self, cases: pd.DataFrame, first_part: int) -> Array:
        # A part's cases may each get their own copy of a long history.
        history = max(entry["target"].size for entry in self.schedule.entries.values())
        size = max(self.schedule.horizon * self.settings["num_samples"], history // 16)
        return assign_parts(cases, size, first_part)

    def _extend(self, stored: pd.DataFrame, outcomes: Array) -> None:
        """The stored cases stay first and keep their parts. Their outcomes are today's."""
        keys = ["item", "origin"]
        rows = pd.MultiIndex.from_frame(self.cases[keys]).get_indexer(pd.MultiIndex.from_frame(stored[keys]))
        found, today = rows >= 0, self.cases.iloc[rows].reset_index(drop=True)
        latest = np.where(found[:, None], self.observed[rows], outcomes)
        # A value counts once, however many windows overlap on it.
        changed, steps = np.nonzero(differs(outcomes, latest))
        dates = stored["origin"].array.asi8[changed] + steps * self.schedule.freq.n
        self.revised = len(set(zip(stored["item"].to_numpy()[changed], dates, strict=True)))
        updated = stored.fillna(today[PAST_COLUMNS][found])
        if "closed" in today:
            updated["closed"] = today["closed"].where(found, "")
        is_new = ~np.isin(np.arange(len(self.cases)), rows)
        added = self.cases[is_new]
        added = added.assign(part=self._new_parts(added, stored["part"].max() + 1))
        self._cases_changed = bool(self._unwritten or len(added))
        self.cases = pd.concat([updated, added], ignore_index=True) if len(added) else updated
        self.observed = np.concatenate([latest, self.observed[is_new]])

    def _store_plan(self, folder: Path) -> None:
        if not (folder / MANIFEST).exists():
            # A first manifest marks the folder as a run before anything else is in it.
            write_manifest(folder, self.manifest)
        for changes in self._unwritten:
            self.run["editions"].append(write_edition(folder, len(self.run["editions"]), changes))
        outdated = self.manifest["cases"] if self._cases_changed else []
        if self._cases_changed:
            number = max((int(Path(record["file"]).stem) + 1 for record in outdated), default=0)
            self.manifest["cases"] = [write_cases(folder, number, self.cases, self.observed)]
            # Panels that are still open may need the last one, so it is the one before that goes.
            (folder / "recent" / f"{number - 2:06d}.parquet").unlink(missing_ok=True)
            self.manifest["recent"] = write_recent(folder, number, self._recent)
        self.manifest["version"] = VERSION
        write_manifest(folder, self.manifest)
        for record in outdated:
            (folder / record["file"]).unlink()

    def _cutoffs(self, lead_time: int) -> list[str]:
        return [label(self.schedule.cutoff(fit, lead_time)) for fit in range(max(self.parts_of) + 1)]

    def _data_summary(self) -> DataSummary:
        entries = self.schedule.entries.values()
        return {
            "first": label(min(entry["start"] for entry in entries)),
            "last": label(max(entry["start"] + (length(entry) - 1) for entry in entries)),
            "values": sum(entry["target"].size for entry in entries),
            "missing": sum(int(np.isnan(entry["target"]).sum()) for entry in entries),
            "fingerprint": self.manifest["fingerprint"],
        }
