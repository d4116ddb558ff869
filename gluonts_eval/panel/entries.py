"""A series as a GluonTS entry: its length, its dates, and the part of it that an origin may see."""

import hashlib
from typing import Any

import numpy as np

from gluonts_eval.stats.arrays import Array

Entry = dict[str, Any]


KNOWN_AHEAD = ("feat_dynamic_real", "feat_dynamic_cat")


# The rows that `past=` adds to this field are sorted by name, and the entry keeps the names.
PAST, PAST_NAMES = "past_feat_dynamic_real", "past_names"


COVARIATES = (*KNOWN_AHEAD, PAST, "past_feat_dynamic_cat")


def length(entry: Entry) -> int:
    return int(np.shape(entry["target"])[-1])


def position(entry: Entry, ordinal: int) -> int:
    """How many of the entry's values lie before a period, given by its ordinal."""
    return -((entry["start"].ordinal - ordinal) // entry["start"].freq.n)


def end(entry: Entry) -> int:
    """The ordinal of the first period after the entry."""
    return int(entry["start"].ordinal + length(entry) * entry["start"].freq.n)


def observed_until(entry: Entry) -> int:
    """How many of the entry's steps there are up to its last observed one."""
    seen = np.isfinite(np.atleast_2d(entry["target"])).any(axis=0)
    return len(seen) - int(seen[::-1].argmax()) if seen.any() else 0


def fields_over_time(entry: Entry) -> list[str]:
    """The target, GluonTS's covariates, and any other array as long as the series."""

    def is_long(value: Any) -> bool:
        return isinstance(value, np.ndarray) and value.ndim > 0 and value.shape[-1] >= length(entry)

    named = [name for name in ("target", *COVARIATES) if entry.get(name) is not None]
    return [name for name, value in entry.items() if name in named or ("static" not in name and is_long(value))]


def cut(entry: Entry, stop: int, ahead: int = 0, copy: bool = True) -> Entry:
    """What is known before `stop`, and `ahead` more steps of the covariates known in advance.

    A view would still lead to the future, so a model must get a copy.
    """
    result = dict(entry)
    for field in fields_over_time(entry):
        known = np.asarray(entry[field])[..., : stop + ahead * (field in KNOWN_AHEAD)]
        if not copy:
            known.flags.writeable = False
        result[field] = known.copy() if copy else known
    return result


def fingerprint(entry: Entry, stop: int) -> str:
    digest = hashlib.sha256()
    for field, value in sorted(cut(entry, stop, copy=False).items()):
        if field == "source":
            continue
        digest.update(field.encode())
        if np.asarray(value).dtype.kind in "biuf":
            numbers = np.asarray(value, np.float64)
            digest.update(np.where(np.isnan(numbers), np.nan, numbers).tobytes())
        else:
            digest.update(repr(value).encode())
    return digest.hexdigest()[:16]


def items_of(entry: Entry) -> dict[str, Array]:
    """Named as in a panel."""
    name, targets = entry["item_id"], np.atleast_2d(entry["target"])
    return {name if len(targets) == 1 else f"{name}/{number}": target for number, target in enumerate(targets)}
