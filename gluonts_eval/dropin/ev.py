"""Metrics for GluonTS's `evaluate_model` and `evaluate_forecasts`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gluonts.ev.aggregations import Mean
from gluonts.ev.metrics import BaseMetricDefinition, DirectMetric

from gluonts_eval.dropin.metrics import interval_cells
from gluonts_eval.errors import InputError
from gluonts_eval.panel.forecast_objects import read_forecast
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.stats.arrays import Array, as_floats, as_levels
from gluonts_eval.stats.marginals import Marginals

__all__ = ["CRPS", "IntervalCoverage"]
_CACHE = "gluonts_eval.marginals"


@dataclass
class CRPS(BaseMetricDefinition):
    """CRPS in the target's units, named "CRPS", or "CRPS_fair" for the unbiased estimate."""

    fair: bool = False

    def __call__(self, axis: Any = None) -> DirectMetric:
        def cells(forecast: Marginals, form: Form, absent: Array) -> Array:
            return np.where(absent, np.inf, forecast.crps_fair if self.fair else forecast.crps)

        return DirectMetric("CRPS_fair" if self.fair else "CRPS", partial(_per_cell, cells), Mean(axis=axis))


@dataclass
class IntervalCoverage(BaseMetricDefinition):
    """The share of outcomes inside the central interval, named like "IntervalCoverage[0.9]"."""

    level: float = 0.9

    def __call__(self, axis: Any = None) -> DirectMetric:
        as_levels(self.level, "level")

        def cells(forecast: Marginals, form: Form, absent: Array) -> Array:
            return interval_cells(forecast, form, [self.level])[0]

        return DirectMetric(f"IntervalCoverage[{self.level}]", partial(_per_cell, cells), Mean(axis=axis))


def _per_cell(cells: Callable[[Marginals, Form, Array], Array], data: Any) -> Array:
    label = data["label"]
    with np.errstate(all="ignore"):
        if _CACHE not in data.maps[0]:
            data.maps[0][_CACHE] = _read_batch(data)
        result = np.empty(label.shape)
        for rows, group in data.maps[0][_CACHE]:
            result[rows] = cells(*group).reshape(-1, *label.shape[1:])
    return np.ma.masked_array(np.where(np.isfinite(np.ma.getdata(label)), result, np.nan), np.ma.getmaskarray(label))


def _read_batch(data: Any) -> list[tuple[list[int], tuple[Marginals, Form, Array]]]:
    """The batch's forecasts, grouped by form and sorted once for all metrics."""
    # GluonTS offers metrics no samples; this is the only way to the forecasts themselves.
    batch = data.maps[-1]
    if not hasattr(batch, "forecasts"):
        raise InputError(
            "This metric needs the forecasts themselves. Use it through evaluate_model or evaluate_forecasts."
        )
    label = as_floats(data["label"], "The labels").astype(float)
    label = label.reshape(len(label), -1, label.shape[-1])
    read = [read_forecast(forecast) for forecast in batch.forecasts]
    if len(read) != len(label) or any(values.shape[:2] != label.shape[1:] for _, values in read):
        raise InputError(
            f"A batch has {len(label)} windows of (dimensions, steps) = {label.shape[1:]}, but {len(read)} forecasts, "
            f"the first of {read[0][1].shape[:2]}. Give one forecast of that shape for each window."
        )
    groups = []
    for form in dict.fromkeys(form for form, _ in read):
        rows = [row for row, (own, _) in enumerate(read) if own == form]
        values = np.array([read[row][1] for row in rows])
        if (absent := np.isnan(values).any(axis=-1)).any() and not batch.allow_nan:
            raise InputError("Forecast contains NaN values. Repair the model, or pass allow_nan_forecast=True.")
        values[..., : len(form.levels)].sort()
        groups.append((rows, (form.marginals(label[rows], values, ranks=False), form, absent)))
    return groups
