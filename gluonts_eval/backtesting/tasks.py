"""The two units of work, which may run in another process: fit a model, and forecast one part."""

import json
import shutil
import time
import uuid
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.backtesting.series import Entry, cut, length, position
from gluonts_eval.errors import InputError
from gluonts_eval.models.prediction import context_length, forecast_one, lean
from gluonts_eval.models.randomness import derive_seed, isolated, set_seed
from gluonts_eval.models.training import train
from gluonts_eval.panel import store
from gluonts_eval.panel.forecast_objects import notes_of, read_forecast
from gluonts_eval.panel.gluonts_input import stack_forecasts
from gluonts_eval.panel.periods import label
from gluonts_eval.panel.store import Json
from gluonts_eval.panel.validation import checked_forecasts

FIT_RECORD = "fit.json"


@dataclass(frozen=True)
class Job:
    """What every task of one model shares."""

    name: str
    number: int
    horizon: int
    num_samples: int
    seed: int
    threads: int
    folder: Path | None

    def fit_folder(self, fit: int) -> Path | None:
        return self.folder and self.folder / "models" / f"{self.number:03d}" / f"{fit:06d}"

    def receipt(self, part: int) -> Path:
        """Written after the part itself, so that its presence means the part is whole."""
        assert self.folder is not None
        return (self.folder / store.part_file(self.number, part)).with_suffix(".json")


def fit_model(job: Job, fit: int, estimator: Any, dataset: Sequence[Entry]) -> tuple[Any, Json]:
    """The predictor, from an earlier attempt if it was stored, and a record of the fit."""
    from gluonts.model.predictor import Predictor

    folder = job.fit_folder(fit)
    with isolated(job.threads):
        if record := stored_fit(job, fit):
            return Predictor.deserialize(folder), record
        started = time.perf_counter()
        predictor, notes = train(estimator, dataset, derive_seed(job.seed, job.name, "fit", fit))
        record = {"notes": notes, "seconds": time.perf_counter() - started}
        if folder:
            _store_fit(folder, predictor, record, max(dataset, key=length), job)
    return predictor, record


def forecast_part(job: Job, part: int, predictor: Any, entries: Mapping[str, Entry], cases: pd.DataFrame) -> Json:
    """A record of the part. It carries the "values" only when there is no folder to write them to."""
    started, lead, context = time.perf_counter(), getattr(predictor, "lead_time", 0), context_length(predictor)
    windows = cases.groupby(["series", "origin"], sort=False).indices
    forecasts, pieces, blind = [], [], []
    with isolated(job.threads):
        predictor = lean(predictor)
        for (name, origin), rows in windows.items():
            known = cut(entries[name], position(entries[name], origin.ordinal) - lead, job.horizon + lead)
            if context and np.isnan(known["target"][..., -context:]).all():
                blind += cases.index[rows].tolist()
                # The result is never scored, but its form is needed, and a scale of zero can break a network.
                known["target"][..., -1] = 1
            set_seed(derive_seed(job.seed, job.name, name, origin.ordinal))
            forecasts.append(forecast := forecast_one(predictor, known, job.num_samples))
            pieces.append(read_forecast(forecast))
            if forecast.start_date != origin or pieces[-1][1].shape[:2] != (len(rows), job.horizon):
                raise InputError(
                    f'Model "{job.name}" was asked for {job.horizon} steps of {name} from {label(origin)}, but gave '
                    f"(dimensions, steps) = {pieces[-1][1].shape[:2]} from {label(forecast.start_date)}."
                )
    order = np.concatenate(list(windows.values()))
    form, values = stack_forecasts(job.name, pieces, cases.iloc[order], job.horizon)
    checked = checked_forecasts(job.name, form, values[np.argsort(order)], cases)
    record = {"form": checked.form.to_json(), "notes": notes_of(forecasts), "crossed": checked.crossed, "blind": blind}
    record["seconds"] = time.perf_counter() - started
    if job.folder is None:
        return record | {"values": checked.source.read()}
    record |= store.write_part(job.folder, store.part_file(job.number, part), checked.source.read())
    store.write_atomically(job.receipt(part), json.dumps(record).encode())
    return record


def stored_part(job: Job, part: int) -> Json | None:
    """The record of a part that an earlier attempt finished, if it is still whole."""
    if job.folder is None:
        return None
    try:
        record: Json = json.loads(job.receipt(part).read_bytes())
        store.read_bytes(job.folder, record)
    except (FileNotFoundError, ValueError):
        return None
    return record


def _checksums(folder: Path) -> dict[str, int]:
    files = (path for path in folder.rglob("*") if path.is_file() and path != folder / FIT_RECORD)
    return {path.relative_to(folder).as_posix(): zlib.crc32(path.read_bytes()) for path in files}


def stored_fit(job: Job, fit: int) -> Json | None:
    """The record of a fit that an earlier attempt stored, if its files are still whole."""
    if (folder := job.fit_folder(fit)) is None:
        return None
    try:
        record: Json = json.loads((folder / FIT_RECORD).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return record if record.pop("files") == _checksums(folder) else None


def _store_fit(folder: Path, predictor: Any, record: Json, entry: Entry, job: Job) -> None:
    """A predictor that does not come back the same is not stored; its seed lets a later attempt refit it."""
    from gluonts.model.predictor import Predictor

    def probe(candidate: Any) -> Any:
        ahead = job.horizon + getattr(candidate, "lead_time", 0)
        set_seed(0)
        return read_forecast(forecast_one(lean(candidate), cut(entry, length(entry) - ahead, ahead), 2))[1]

    draft = folder.with_name(f".{folder.name}.{uuid.uuid4().hex}.tmp")
    draft.mkdir(parents=True)
    try:
        try:
            predictor.serialize(draft)
            restored = Predictor.deserialize(draft)
            if not np.array_equal(probe(restored), probe(predictor)):
                return
        except Exception:
            return
        store.write_atomically(draft / FIT_RECORD, json.dumps(record | {"files": _checksums(draft)}).encode())
        shutil.rmtree(folder, ignore_errors=True)
        draft.replace(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
