"""Turning any dynamic covariates into the one array that the preset networks read."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gluonts.core.component import validated
from gluonts.transform import MapTransformation

from gluonts_eval.errors import InputError
from gluonts_eval.stats.arrays import Array

Entry = dict[str, Any]
COVARIATES = ("feat_dynamic_real", "feat_dynamic_cat", "past_feat_dynamic_real", "past_feat_dynamic_cat")
# One wild value must not throw a network far outside what it was trained on.
MOST_DEVIATIONS, MOST_CATEGORIES = 10.0, 50


class StackCovariates(MapTransformation):
    """Writes "feat_dynamic_real": numbers standardised, a flag for each category, and zero where one is missing.

    A covariate known only afterwards is delayed by the horizon, so that it is known at every step of a forecast.
    `rows` has, for each row of each field, its mean and deviation in training, or else its categories.
    """

    @validated()
    def __init__(self, prediction_length: int, rows: dict) -> None:
        self.prediction_length, self.rows = prediction_length, rows

    @classmethod
    def fit(cls, prediction_length: int, dataset: Iterable[Entry]) -> "StackCovariates":
        entries, rows = list(dataset), {}
        for field in COVARIATES:
            holder = next((entry for entry in entries if entry.get(field) is not None), None)
            if holder is not None:
                count = len(np.atleast_2d(holder[field]))
                values = np.hstack([_read(entry, field, count, np.shape(entry["target"])[-1]) for entry in entries])
                rows[field] = [_summary(field, row[np.isfinite(row)]) for row in values]
        return cls(prediction_length, rows)

    @property
    def width(self) -> int:
        return sum(len(row) if field.endswith("cat") else 1 for field, rows in self.rows.items() for row in rows)

    def map_transform(self, data: Entry, is_train: bool) -> Entry:
        length = np.shape(data["target"])[-1] + (0 if is_train else self.prediction_length)
        stacked = []
        for field, rows in self.rows.items():
            delay = min(self.prediction_length, length) if field.startswith("past") else 0
            known = _read(data, field, len(rows), length - delay)
            for values, row in zip(np.pad(known, [(0, 0), (delay, 0)], constant_values=np.nan), rows, strict=True):
                if field.endswith("cat"):
                    stacked += [values == category for category in row]
                else:
                    stacked.append(np.nan_to_num((values - row[0]) / row[1]).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS))
        return data | {"feat_dynamic_real": np.array(stacked, np.float32)}


def _read(entry: Entry, field: str, rows: int, length: int) -> Array:
    values = np.empty((0, 0)) if entry.get(field) is None else np.atleast_2d(np.asarray(entry[field], float))
    if len(values) != rows or values.shape[1] < length:
        raise InputError(
            f'The network needs {rows} row(s) of "{field}" with {length} steps each, but series '
            f"{entry.get('item_id')} has {len(values)} with {values.shape[1]}. Give every series the same "
            "covariates, with NaN where a value is missing."
        )
    return np.where(np.isfinite(values), values, np.nan)[:, :length]


def _summary(field: str, values: Array) -> list[float]:
    if field.endswith("cat"):
        categories, counts = np.unique(values, return_counts=True)
        return sorted(categories[np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]].tolist())
    # Training learns nothing about a covariate that never moved, so its later moves must count for nothing.
    return [float(values.mean()), float(values.std())] if len(values) and np.ptp(values) else [0.0, float("inf")]
