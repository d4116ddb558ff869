"""Where a panel's forecasts came from. Plain dictionaries, because they are stored as JSON."""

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
