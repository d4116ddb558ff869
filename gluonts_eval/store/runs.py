"""The run folder: a JSON manifest and Parquet files. docs/formats.md describes the format."""

import json
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from gluonts_eval.errors import InputError
from gluonts_eval.panel.cases import About, Contents
from gluonts_eval.panel.forecasts import folded, unfolded
from gluonts_eval.panel.periods import from_ordinals
from gluonts_eval.panel.validation import NO_HISTORY, leave_out
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.files import (
    MANIFEST,
    digest,
    draft_of,
    naming_damage,
    read_table,
    require_empty,
    require_present,
    write_json,
    write_table,
)
from gluonts_eval.store.manifest import File, Manifest, Model, Part, model_from_json, model_to_json
from gluonts_eval.store.migrations import upgrade_cases, upgrade_manifest
from gluonts_eval.store.parts import Stored, StoredRecent, part_file, write_part, write_recent

FORMAT, VERSION = "gluonts-eval run", 3


@cache
def library_versions() -> dict[str, str]:
    names = ("gluonts-eval", "gluonts", "torch", "lightning", "arch", "numpy", "pandas", "scipy", "pyarrow")
    return {name: metadata.version(name) for name in names if any(metadata.distributions(name=name))}


def new_manifest(about: About, freq: str) -> Manifest:
    facts = asdict(replace(about, recent={}))
    del facts["recent"]
    return Manifest(
        format=FORMAT, version=VERSION, libraries=dict(library_versions()), freq=freq, about=facts, cases=[], models={}
    )


def about_of(manifest: Manifest) -> About:
    facts: dict[str, Any] = dict(manifest["about"])
    facts["steps"], facts["palette"] = tuple(facts["steps"]), tuple(facts.get("palette", ()))
    facts["provenance"] = {"libraries": manifest["libraries"], **facts["provenance"]}
    return About(**facts)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder / MANIFEST, manifest)


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a run: it has no {MANIFEST}. Give a folder made by save() or backtest().")
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(f"{path} does not belong to a gluonts-eval run. Choose another folder.")
    if manifest.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"{folder} has format version {manifest.get('version')}, newer than the version {VERSION} that this "
            "release reads. Upgrade gluonts-eval."
        )
    with naming_damage(path):
        upgrade_manifest(cast(Manifest, manifest))
    return cast(Manifest, manifest)


def write_cases(folder: Path, number: int, cases: pd.DataFrame, observed: Array) -> File:
    plain = cases.assign(origin=cases["origin"].array.asi8)
    outcomes = pa.FixedSizeListArray.from_arrays(observed.ravel(), observed.shape[1])
    table = pa.table({name: pa.array(plain[name].to_numpy()) for name in plain} | {"observed": outcomes})
    return write_table(folder, f"cases/{number:06d}.parquet", table)


def read_cases(folder: Path, manifest: Manifest) -> tuple[pd.DataFrame, Array]:
    table = pa.concat_tables([read_table(folder, record) for record in manifest["cases"]])
    observed = table["observed"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    cases = table.drop_columns("observed").to_pandas()
    upgrade_cases(cases, manifest)
    return cases.assign(origin=from_ordinals(cases["origin"], freq=manifest["freq"])), observed


def save(contents: Contents, chunks: Iterable[Array], path: Path) -> None:
    """Builds the run in a hidden folder and moves it up, so that a failure leaves nothing half-written."""
    # The folder itself stays where it is, because it may be a link, a mount point or the working folder.
    folder = path.resolve()
    require_empty(folder)
    draft, is_new = draft_of(folder / "run"), not folder.exists()
    try:
        _write_run(draft, contents, chunks)
        for name in ("cases", "recent", "forecasts", MANIFEST):
            (draft / name).replace(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if is_new and folder.exists() and not any(folder.iterdir()):
            folder.rmdir()


def _write_run(folder: Path, contents: Contents, chunks: Iterable[Array]) -> None:
    cases, observed, _, about = contents
    forecasts = unfolded(contents.forecasts)
    manifest = new_manifest(about, cases["origin"].array.freqstr)
    for name, model in forecasts.items():
        manifest["models"][name] = model_to_json(model) | Model(parts=[])
    parts = np.empty(len(cases), int)
    for part, rows in enumerate(map(np.sort, chunks)):
        parts[rows] = part
        for number, (name, model) in enumerate(forecasts.items()):
            record = write_part(folder, part_file(number, part), model.source.take(rows).read())
            manifest["models"][name]["parts"].append(Part(**record))
    manifest["cases"].append(write_cases(folder, 0, cases.assign(part=parts), observed))
    kept = {item: about.recent[item] for item in cases["item"].unique() if item in about.recent}
    manifest["recent"] = write_recent(folder, 0, kept)
    manifest["fingerprint"] = digest(manifest["cases"])
    write_manifest(folder, manifest)


def open_run(folder: Path, models: Sequence[str] | None) -> Contents:
    manifest = read_manifest(folder)
    with naming_damage(folder / MANIFEST):
        return _open(folder.absolute(), manifest, models)


def _open(folder: Path, manifest: Manifest, models: Sequence[str] | None) -> Contents:
    stored = manifest["models"]
    if unknown := [name for name in models or () if name not in stored]:
        raise InputError(f"{folder} has no model {unknown[0]!r}. It has {list(stored)}.")
    if models:
        models = [
            *models,
            *(name for name, model in stored.items() if model.get("record", {}).get("seed_of") in models),
        ]
    counts = {name: len(stored[name]["parts"]) for name in models or stored}
    reach = min(counts.values()) if models else max(counts.values(), default=0)
    if not reach:
        raise InputError(f"The backtest in {folder} has not finished a model yet. Run the same call again.")
    about = about_of(manifest)
    cases, observed = read_cases(folder, manifest)
    kept = (cases["part"] < reach).to_numpy()
    excluded = dict(about.excluded) | ({} if kept.all() else {"not forecast yet": int((~kept).sum())})
    cases, observed = (
        cases[kept].drop(columns=["series", "fit"], errors="ignore").reset_index(drop=True),
        observed[kept],
    )
    parts, offsets = cases["part"].to_numpy(), cases.groupby("part").cumcount().to_numpy()

    forecasts, failures, blind = {}, dict(about.failures), np.zeros(len(cases), bool)
    for name, count in counts.items():
        model = stored[name]
        if count < reach:
            failures[name] = model.get("error") or f"unfinished: {count} of {reach} parts"
            continue
        records = dict(enumerate(model["parts"][:reach]))
        for record in records.values():
            require_present(folder, record)
        source = Stored(folder, records, (len(about.steps), model["form"]["width"]), parts, offsets)
        forecasts[name] = model_from_json(model, source)
        blind[[row for row in model.get("blind", []) if row < len(blind)]] = True
    recent = StoredRecent(folder, manifest["recent"]) if "recent" in manifest else {}
    about = replace(about, excluded=excluded, failures=failures, recent=recent)
    return leave_out(Contents(cases, observed, folded(forecasts), about), blind, NO_HISTORY)
