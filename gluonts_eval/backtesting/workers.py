"""The units of work, which may run in another process: fit a model, and forecast one part."""

import json
import pickle
import shutil
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from gluonts_eval.backtesting.failures import add_note, is_systemic, unless_systemic
from gluonts_eval.errors import InputError
from gluonts_eval.models.fast.batches import BatchRow
from gluonts_eval.models.prediction import context_length, fields_read, forecast_many, is_blank
from gluonts_eval.models.randomness import derive_seed, isolated
from gluonts_eval.models.saved import load_predictor
from gluonts_eval.models.training import train_to_cutoff
from gluonts_eval.panel.entries import COVARIATES, Entry, cut, length, position
from gluonts_eval.panel.forecasts import Forecasts, Form
from gluonts_eval.panel.validation import checked_forecasts
from gluonts_eval.present.formats import label
from gluonts_eval.readers.gluonts.forecast_objects import notes_of, read_forecast
from gluonts_eval.readers.gluonts.series import stack_forecasts
from gluonts_eval.store.files import LITTER, draft_of, read_bytes, write_atomically
from gluonts_eval.store.manifest import FitRecord, Receipt
from gluonts_eval.store.parts import part_file, write_part

FIT_RECORD = "fit.json"


@dataclass(frozen=True)
class Job:
    """What every task of one model shares."""

    name: str
    number: int
    horizon: int
    folder: Path | None
    edition: int
    num_samples: int
    seed: int
    threads: int
    validation_windows: int | None
    is_return: bool

    def fit_folder(self, fit: int) -> Path | None:
        return self.folder and self.folder / "models" / f"{self.number:03d}" / f"{fit:06d}"

    def receipt(self, part: int) -> Path:
        """Written after the part itself, so that its presence means the part is whole."""
        assert self.folder is not None
        return (self.folder / part_file(self.number, part)).with_suffix(".json")


class Pickled:
    """A model as bytes. A process pool would send each of a network's tensors as an open file, and run out."""

    def __init__(self, model: Any) -> None:
        self.data = pickle.dumps(model)


def unpacked(model: Any) -> Any:
    return pickle.loads(model.data) if isinstance(model, Pickled) else model


def is_estimator(model: Any) -> bool:
    return not hasattr(model, "predict")


def fit_model(
    job: Job, fit: int, estimator: Any, dataset: Sequence[Entry], afresh: bool = False
) -> tuple[Any, FitRecord]:
    """The predictor, from an earlier attempt if it was stored, and a record of the fit.

    A fit made `afresh` is neither looked up nor stored.
    """
    folder, is_packed = None if afresh else job.fit_folder(fit), isinstance(estimator, Pickled)
    estimator = unpacked(estimator)
    with isolated(job.threads):
        record = stored_fit(job, fit) if folder else None
        predictor = _restored(folder) if folder and record else None
        if record is None or predictor is None:
            started, own = time.perf_counter(), [cut(entry, length(entry)) for entry in dataset]
            seed = derive_seed(job.seed, job.name, "fit", fit)
            predictor, notes = train_to_cutoff(
                estimator, own, seed, job.validation_windows or 0, job.horizon, job.is_return
            )
            record = FitRecord(notes=notes, seconds=time.perf_counter() - started, edition=job.edition)
            if folder:
                _store_fit(folder, predictor, record, max(dataset, key=length), job)
    return Pickled(predictor) if is_packed else predictor, record


def forecast_part(job: Job, part: int, predictor: Any, entries: Mapping[str, Entry], cases: pd.DataFrame) -> Receipt:
    """Forecasts a part and stores it. The receipt carries the "values" only when there is no folder."""
    started, predictor = time.perf_counter(), unpacked(predictor)
    made, batched = forecast_cases(job, predictor, entries, cases)
    read, given = fields_read(predictor), {field for entry in entries.values() for field in entry} & set(COVARIATES)
    receipt: dict[str, Any] = {"form": made.form.to_json(), "notes": list(made.notes), "crossed": made.crossed}
    receipt |= {"fields_read": None if read is None and given else sorted(given & (read or set()))}
    receipt |= {"edition": job.edition, "batched": batched, "seconds": time.perf_counter() - started}
    if job.folder is None:
        return cast(Receipt, receipt | {"values": made.source.read()})
    receipt |= write_part(job.folder, part_file(job.number, part), made.source.read())
    write_atomically(job.receipt(part), json.dumps(receipt).encode())
    return cast(Receipt, receipt)


def forecast_cases(
    job: Job, predictor: Any, entries: Mapping[str, Entry], cases: pd.DataFrame, batched: bool = True
) -> tuple[Forecasts, bool]:
    """The forecasts in the order of `cases`, and whether the model made them in one batch."""
    predictor, rows_of = unpacked(predictor), dict[tuple[str, int], list[int]]()
    for row, window in enumerate(zip(cases["series"].tolist(), cases["origin"].array.asi8.tolist(), strict=True)):
        rows_of.setdefault(window, []).append(row)
    windows, forecaster = sorted(rows_of), _Forecaster(job, predictor, entries)
    with isolated(job.threads):
        answers = forecaster.together(windows) if batched and len(windows) > 1 else []
        batched = bool(answers)
        answers = answers or [forecaster.alone(window) for window in windows]
    order = np.array([row for window in windows for row in rows_of[window]])
    form, values = stack_forecasts(job.name, [piece for _, piece in answers], cases.iloc[order], job.horizon)
    notes = [*notes_of(forecast for forecast, _ in answers), *dict.fromkeys(forecaster.notes)]
    return checked_forecasts(job.name, form, values[np.argsort(order)], cases, notes), batched


class _Forecaster:
    """Puts windows, each a series' name and an origin's ordinal, to a predictor, and checks what comes back."""

    def __init__(self, job: Job, predictor: Any, entries: Mapping[str, Entry]) -> None:
        self.job, self.predictor, self.entries = job, predictor, entries
        self.lead, self.context = getattr(predictor, "lead_time", 0), context_length(predictor)
        self.notes: list[str] = []

    def together(self, windows: Sequence[tuple[str, int]]) -> list[tuple[Any, Any]]:
        """Nothing if the batch fails: one at a time then finds the case, or serves a model that takes no more."""
        with unless_systemic():
            return self._ask(windows, [self._known(window) for window in windows])
        return []

    def alone(self, window: tuple[str, int]) -> tuple[Any, Any]:
        try:
            return self._ask([window], [self._known(window)])[0]
        except Exception as error:
            known = self._known(window, copy=True)
            if is_systemic(error) or not is_blank(known, self.context):
                add_note(error, f"It was forecasting {self._name(window)}.")
                raise
        for target in np.atleast_2d(known["target"]):
            target[-1] = target[np.isfinite(target)][-1]
        self.notes.append(
            f"Where that left it without a forecast, it was given the last observed value of {window[0]}."
        )
        return self._ask([window], [known])[0]

    def _known(self, window: tuple[str, int], copy: bool = False) -> Entry:
        """A view will do, because `forecast_many` hands the predictor a copy."""
        entry = self.entries[window[0]]
        return cut(entry, position(entry, window[1]) - self.lead, self.job.horizon + self.lead, copy)

    def _name(self, window: tuple[str, int]) -> str:
        return f"{window[0]} from {label(pd.Period(ordinal=window[1], freq=self.entries[window[0]]['start'].freq))}"

    def _ask(self, windows: Sequence[tuple[str, int]], known: Sequence[Entry]) -> list[tuple[Any, Any]]:
        job, answers = self.job, []
        blank = [is_blank(entry, self.context) for entry in known]
        for (name, _), was_blank in zip(windows, blank, strict=True):
            if was_blank:
                self.notes.append(
                    f"In some windows of {name}, its context of {self.context} steps held no observed value."
                )
        seeds = [derive_seed(job.seed, job.name, *window) for window in windows]
        forecasts = forecast_many(self.predictor, known, seeds, job.num_samples)
        for window, forecast, was_blank in zip(windows, forecasts, blank, strict=True):
            entry, start = self.entries[window[0]], forecast.start_date
            form, values = forecast.reading if type(forecast) is BatchRow else read_forecast(forecast)
            shape = (entry["target"].size // length(entry), job.horizon)
            if values.shape[:2] != shape or start.ordinal != window[1] or start.freq != entry["start"].freq:
                raise InputError(
                    f'Model "{job.name}" was asked for {job.horizon} steps of {self._name(window)}, but gave '
                    f"(dimensions, steps) = {values.shape[:2]} from {label(start)}."
                )
            if len(windows) > 1 and forecast.item_id in self.entries and forecast.item_id != window[0]:
                raise InputError(f'Model "{job.name}" gave its forecasts in another order than it was asked.')
            if was_blank and not np.isfinite(values).all():
                raise InputError(f'Model "{job.name}" has a NaN or infinite forecast for {self._name(window)}.')
            answers.append((forecast, (form, values)))
        return answers


def stored_part(job: Job, part: int) -> Receipt | None:
    """The receipt of a part that an earlier attempt finished, if both are still whole."""
    if job.folder is None:
        return None
    try:
        receipt: Receipt = json.loads(job.receipt(part).read_bytes())
        read_bytes(job.folder, receipt)
        Form.from_json(receipt["form"])
        is_whole = receipt["crossed"] >= 0 and receipt["seconds"] >= 0 and isinstance(receipt["notes"], list)
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return receipt if is_whole and receipt["file"] == part_file(job.number, part) else None


def stored_fit(job: Job, fit: int) -> FitRecord | None:
    """The record of a fit that an earlier attempt stored, if its files are still whole."""
    if (folder := job.fit_folder(fit)) is None:
        return None
    try:
        found = json.loads((folder / FIT_RECORD).read_bytes())
        record = FitRecord(notes=list(found["notes"]), seconds=float(found["seconds"]), edition=found.get("edition", 0))
        return record if found["files"] == _checksums(folder) else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _restored(folder: Path) -> Any:
    """None if today's libraries cannot read it. The fit is then made again from its seed."""
    with unless_systemic():
        return load_predictor(folder)
    return None


def _checksums(folder: Path) -> dict[str, int]:
    files = [path for path in folder.rglob("*") if path.is_file() and not LITTER.fullmatch(path.name)]
    checksums = {path.relative_to(folder).as_posix(): zlib.crc32(path.read_bytes()) for path in files}
    return {name: checksum for name, checksum in checksums.items() if name != FIT_RECORD}


def _store_fit(folder: Path, predictor: Any, record: FitRecord, entry: Entry, job: Job) -> None:
    """A predictor that does not come back the same is not stored; its seed lets a later attempt refit it."""

    def probe(candidate: Any) -> Any:
        ahead = job.horizon + getattr(candidate, "lead_time", 0)
        return read_forecast(forecast_many(candidate, [cut(entry, length(entry) - ahead, ahead)], [0], 2)[0])[1]

    draft = draft_of(folder)
    try:
        write_atomically(draft / FIT_RECORD, b"")
        is_same = False
        with unless_systemic():
            predictor.serialize(draft)
            is_same = np.array_equal(probe(load_predictor(draft)), probe(predictor))
        if not is_same:
            return
        write_atomically(draft / FIT_RECORD, json.dumps({**record, "files": _checksums(draft)}).encode())
        shutil.rmtree(folder, ignore_errors=True)
        draft.replace(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
