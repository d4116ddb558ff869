"""The records of how a panel was made. Plain dictionaries, as in the JSON that docs/formats.md describes."""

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
    members: list[str]
    """Of a pool."""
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
    weights: dict[str, float]
    """The command's portfolio, which `monitor` goes on watching."""
    one_window: bool
    """Whether a table had no column for its windows, so that each series was taken as one."""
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
