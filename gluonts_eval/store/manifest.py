"""The entries of a run's manifest, as the plain dictionaries of its JSON, and the one serializer of a model's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict

from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.forecasts import Forecasts, Form, Source
from gluonts_eval.panel.provenance import Record


class File(TypedDict):
    file: str
    bytes: int
    crc32: int


class Part(File, total=False):
    """One file of forecasts, and what it takes to make them again."""

    edition: int
    """Of the series that they were made from."""
    batched: bool
    """Whether the model was given all cases at once. Version 1 gave them one at a time."""


class Receipt(Part, total=False):
    """What making a part showed. A run without a folder has the `values` here, and no file."""

    form: dict[str, Any]
    notes: list[str]
    crossed: int
    seconds: float
    fields_read: list[str] | None
    blind: list[int]
    values: Any


class FitRecord(TypedDict, total=False):
    notes: list[str]
    seconds: float
    edition: int


class Model(TypedDict, total=False):
    """A saved panel's models have only the first seven."""

    form: dict[str, Any]
    notes: list[str]
    crossed: int
    parts: list[Part]
    record: Record
    repair: str
    lineage: str
    number: int
    description: dict[str, str]
    state: str
    """A digest of all that could be read of the model."""
    environment: dict[str, str]
    """The libraries and the kind of machine that made its first forecasts."""
    fits: dict[str, FitRecord]
    seconds: dict[str, float]
    blind: list[int]
    """Cases for which version 1 stored a stand-in, not a forecast. They stay left out."""
    error: str


class Series(TypedDict, total=False):
    first_origin: int
    early: bool
    """Whether it ended before most others, and so has fits of its own."""
    length: int
    fingerprint: str
    """Version 1 kept this hash of the first `length` values, and not the values."""


class Backtest(TypedDict, total=False):
    settings: dict[str, Any]
    series: dict[str, Series]
    anchors: list[int]
    """The earliest origin that the usual fits serve, and that the early series' fits do."""
    cutoffs: list[str]
    editions: list[File]
    """The series as first given, and then what each later call changed or added."""
    journal_entries: int
    """How many `forecast` has made, so that a journal that has lost some is noticed."""
    history_lost: bool
    """Whether version 1 forecast from older values than the first edition holds."""


class _Head(TypedDict):
    format: str
    version: int
    libraries: dict[str, str]
    freq: str
    about: dict[str, Any]
    cases: list[File]
    models: dict[str, Model]


class Manifest(_Head, total=False):
    fingerprint: str
    recent: File
    """Each item's recent past. Version 1 kept none."""
    backtest: Backtest


def model_to_json(model: Forecasts) -> Model:
    facts = Model(form=model.form.to_json(), notes=list(model.notes), crossed=model.crossed, record=model.record)
    return facts | Model(repair=model.repair, lineage=model.lineage)


def model_from_json(facts: Model, source: Source) -> Forecasts:
    form, notes = Form.from_json(facts["form"]), tuple(facts["notes"])
    return Forecasts(form, source, notes, facts["crossed"], facts["record"], facts["repair"], facts["lineage"])


def merged_facts(name: str, pieces: Sequence[Mapping[str, Any]]) -> Model:
    """The form, notes and crossings of forecasts that were made piece by piece."""
    forms = [Form.from_json(piece["form"]) for piece in pieces]
    if len({replace(form, unbounded_levels=(), joint=False) for form in forms}) > 1:
        raise InputError(
            f'Model "{name}" gave {name_some(set(map(str, forms)))}. Its forecasts must all have one form.'
        )
    unbounded = tuple(sorted({level for form in forms for level in form.unbounded_levels}))
    form = replace(forms[0], unbounded_levels=unbounded, joint=all(form.joint for form in forms))
    notes = dict.fromkeys(note for piece in pieces for note in piece["notes"])
    return Model(form=form.to_json(), notes=list(notes), crossed=sum(piece["crossed"] for piece in pieces))
