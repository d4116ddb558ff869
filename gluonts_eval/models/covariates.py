"""Turning any dynamic covariates into the one array that the preset networks read."""

from collections.abc import Iterable

import numpy as np
from gluonts.core.component import validated
from gluonts.transform import MapTransformation

from gluonts_eval.errors import InputError
from gluonts_eval.panel.entries import COVARIATES, PAST, Entry
from gluonts_eval.panel.periods import default_stride
from gluonts_eval.stats.arrays import Array

# One wild value must not throw a network far outside what it was trained on.
MOST_DEVIATIONS, MOST_CATEGORIES = 10.0, 50


class StackCovariates(MapTransformation):
    """Writes "feat_dynamic_real": numbers standardised, a flag for each category, and zero where one is missing.

    A covariate known only afterwards is delayed by the horizon, so that it is known at every step of a forecast.
    `rows` has, for each row of each field, its mean and deviation in training, or else its categories.

    That delay leaves the first step of a forecast with news a whole horizon old. So `latest` adds what was known
    at the origin. Only a network that reads step by step may have it: in training, one that reads a whole window at
    once would see its outcomes there.
    """

    @validated()
    def __init__(self, prediction_length: int, rows: dict, latest: bool = False) -> None:
        self.prediction_length, self.rows, self.latest = prediction_length, rows, latest

    @classmethod
    def fit(cls, prediction_length: int, dataset: Iterable[Entry], latest: bool = False) -> "StackCovariates":
        entries, rows = list(dataset), {}
        for field in COVARIATES:
            holder = next((entry for entry in entries if entry.get(field) is not None), None)
            if holder is not None:
                count = len(np.atleast_2d(holder[field]))
                values = np.hstack([_read(entry, field, count, np.shape(entry["target"])[-1]) for entry in entries])
                rows[field] = [_summary(field, row[np.isfinite(row)]) for row in values]
        return cls(prediction_length, rows, latest and PAST in rows)

    @property
    def width(self) -> int:
        own = sum(len(row) if field.endswith("cat") else 1 for field, rows in self.rows.items() for row in rows)
        return own + (2 * len(self.rows[PAST]) + 1 if self.latest else 0)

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
                    stacked.append(_standardised(values, row))
        if self.latest:
            stacked += self._as_of_origins(data, length)
        return data | {"feat_dynamic_real": np.array(stacked, np.float32)}

    def _as_of_origins(self, data: Entry, length: int) -> list[Array]:
        """Each past covariate's last value and recent mean at each step's origin, and the time since that origin.

        Origins are counted back from the end of the history, so that training meets what a forecast does.
        """
        end, horizon, rows = np.shape(data["target"])[-1], self.prediction_length, self.rows[PAST]
        stride, steps = default_stride(horizon, data["start"].freq), np.arange(length)
        age = (steps - end) % stride
        origins, features = np.maximum(steps - age, 0), [age / stride - 0.5]
        for values, row in zip(_read(data, PAST, len(rows), end), rows, strict=True):
            before = np.r_[0, _standardised(values, row)]
            features += [before[origins], np.convolve(before, np.full(horizon, 1 / horizon))[origins]]
        return features


def _standardised(values: Array, summary: list[float]) -> Array:
    return np.nan_to_num((values - summary[0]) / summary[1]).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)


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
