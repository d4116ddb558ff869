"""The records of how a panel was made and stored. Plain dictionaries, as in the JSON that docs/runs.md describes."""

from collections.abc import Mapping
from typing import Any, TypedDict


class Record(TypedDict, total=False):
    """How one model's forecasts were made. It stays with them through `select`, `rename` and `combine`."""

    description: dict[str, str]
    """The model's class and settings."""
    seconds: dict[str, float]
    """Spent on "training" and "prediction"."""
    cutoffs: list[str]
    """For each fit, the first period that it could not see."""
    training_note: str
    seed_of: str
    """In a run folder, the model of which this is a further training."""
    settings: dict[str, Any]
    """Those of the backtest."""
    fields_read: list[str] | None
    """The dynamic covariates in the data that reached the model; None if that cannot be told."""
    coupled: int
    """After `couple`: the steps in the sum for which its paths are joint, or 0 if no such sum is."""


class DataSummary(TypedDict):
    first: str
    last: str
    values: int
    missing: int
    fingerprint: str


class Provenance(TypedDict, total=False):
    """What is known of a whole panel's making. Forecasts made elsewhere bring little of it."""

    libraries: dict[str, str]
    reading: str
    """How the files or the table were read."""
    command: str
    """The command line that made the run, and on a second line the one that made the report, if that is another."""
    read_with: dict[str, Any]
    """The command's options for reading files, which later downloads are read with too."""
    data: DataSummary
    revised: int
    """How many stored outcomes later downloads have changed."""
    settings: dict[str, Any]
    cutoffs: list[str]
    training_note: str
    models: dict[str, dict[str, str]]
    seconds: dict[str, dict[str, float]]


def with_records(provenance: Provenance, records: Mapping[str, Record]) -> Provenance:
    """The entries by model, under the names that the models have now, and the cut-offs and notes of them all."""
    result = provenance.copy()
    result["models"] = {name: record["description"] for name, record in records.items() if "description" in record}
    result["seconds"] = {name: record["seconds"] for name, record in records.items() if "seconds" in record}
    trained = [record for record in records.values() if record.get("seconds", {}).get("training")]
    made_here = trained or [record for record in records.values() if "cutoffs" in record]
    if made_here:
        same = all(record["cutoffs"] == made_here[0]["cutoffs"] for record in made_here)
        every = sorted({cutoff for record in made_here for cutoff in record["cutoffs"]})
        result["cutoffs"] = made_here[0]["cutoffs"] if same else every
        notes = dict.fromkeys(record.get("training_note", "") for record in made_here)
        result["training_note"] = " ".join(filter(None, notes))
    return result


def record_in(provenance: Provenance, model: str) -> Record:
    """One model's record in a version 1 run, which kept them all in its provenance."""
    if model not in provenance.get("models", {}):
        return {}
    record: Record = {"description": provenance["models"][model], "settings": provenance["settings"]}
    record["cutoffs"], record["training_note"] = provenance["cutoffs"], provenance["training_note"]
    if model in provenance["seconds"]:
        record["seconds"] = provenance["seconds"][model]
    return record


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


class Fit(TypedDict, total=False):
    notes: list[str]
    seconds: float
    edition: int


class Model(TypedDict, total=False):
    """A saved panel's models have only the first five."""

    form: dict[str, Any]
    notes: list[str]
    crossed: int
    parts: list[Part]
    record: Record
    number: int
    description: dict[str, str]
    state: str
    """A digest of all that could be read of the model."""
    environment: dict[str, str]
    """The libraries and the kind of machine that made its first forecasts."""
    fits: dict[str, Fit]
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
