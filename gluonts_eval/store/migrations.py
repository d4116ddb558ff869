"""Bringing what older releases stored up to today's formats. Nothing is written here."""

import re
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.panel.provenance import Provenance, Record
from gluonts_eval.store.files import digest
from gluonts_eval.store.manifest import Manifest


def upgrade_manifest(manifest: Manifest) -> None:
    """Fills in what a run of version 1 or 2 lacks. Its `version` stays until it is next written."""
    provenance = manifest["about"]["provenance"]
    for name, model in manifest["models"].items():
        if manifest["version"] == 1:
            model["record"] = _record_in(provenance, name)
            model["environment"] = dict(manifest["libraries"])
        model.setdefault("repair", "")
        # The same at every opening, so that a repair still finds its raw model in another copy of the panel.
        model.setdefault("lineage", digest([name, model["parts"][:1]]))


def upgrade_cases(cases: pd.DataFrame, manifest: Manifest) -> None:
    if "seasonal_error" not in cases:
        # Version 1 kept only the scale, which is the seasonal error unless the data are returns.
        cases["seasonal_error"] = np.nan if manifest["about"]["is_return"] else cases["scale"]
        cases["seasonal_mse"] = np.nan


def _record_in(provenance: Provenance, model: str) -> Record:
    """One model's record in a version 1 run, which kept them all in its provenance."""
    if model not in provenance.get("models", {}):
        return {}
    record: Record = {"description": provenance["models"][model], "settings": provenance["settings"]}
    record["cutoffs"], record["training_note"] = provenance["cutoffs"], provenance["training_note"]
    if model in provenance["seconds"]:
        record["seconds"] = provenance["seconds"][model]
    return record


def upgrade_journal(index: dict[str, Any]) -> None:
    """Version 1 showed a repair only in the entry's name, as in "har (isotonic)"."""
    for entry in index["entries"] if index["version"] == 1 else ():
        repaired = re.fullmatch(r"(.+) \((temperature|isotonic|conformal|aci)\)", entry["model"])
        raw, repair = repaired.groups() if repaired else (entry["model"], "")
        entry |= {"crossed": 0, "repair": repair, "lineage": raw}
