"""Metrics for GluonTS's `evaluate_model` and `evaluate_forecasts`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gluonts.ev.aggregations import Mean
from gluonts.ev.metrics import BaseMetricDefinition, DirectMetric

from gluonts_eval.dropin.blocks import Batch, Block
from gluonts_eval.dropin.metrics import crps_cells, interval_cells
from gluonts_eval.errors import InputError
from gluonts_eval.stats.arrays import Array, as_levels

__all__ = ["CRPS", "IntervalCoverage"]
_CACHE = "gluonts_eval.batch"


@dataclass
class CRPS(BaseMetricDefinition):
    """CRPS in the target's units, as a metric for `evaluate_model` and `evaluate_forecasts`, ours or GluonTS's.

    Its column is "CRPS", or "CRPS_fair". A NaN forecast, where allowed, is an infinite error.

    Args:
        fair: Whether to remove the penalty for drawing few samples. Rank models by the fair one.

    Examples:
        >>> from gluonts.dataset.split import split
        >>> from gluonts.model.forecast import SampleForecast
        >>> start = pd.Period("2024-01-01", "D")
        >>> test_data = split([{"start": start, "target": np.arange(4.0)}], offset=-1)[1].generate_instances(1)
        >>> forecast = SampleForecast(np.arange(1.0, 6.0)[:, None], start + 3)
        >>> metrics = [ge.ev.CRPS(), ge.ev.CRPS(fair=True)]
        >>> ge.evaluate_forecasts([forecast], test_data=test_data, metrics=metrics).round(6).to_dict("list")
        {'CRPS': [0.4], 'CRPS_fair': [0.2]}
    """

    fair: bool = False

    def __call__(self, axis: Any = None) -> DirectMetric:
        cells = partial(crps_cells, fair=self.fair)
        return DirectMetric("CRPS_fair" if self.fair else "CRPS", partial(_per_cell, cells), Mean(axis=axis))


@dataclass
class IntervalCoverage(BaseMetricDefinition):
    """The share of outcomes inside the central interval, as a metric for `evaluate_model` and `evaluate_forecasts`.

    Its column is named like "IntervalCoverage[0.9]". It is NaN where the forecast does not reach that far.

    Args:
        level: The share that the interval should hold.

    Raises:
        InputError: When it is used, if `level` is not between 0 and 1.

    Examples:
        >>> from gluonts.dataset.split import split
        >>> from gluonts.model.forecast import SampleForecast
        >>> start = pd.Period("2024-01-01", "D")
        >>> dataset = [{"start": start, "target": np.array([0.0, 50, 98])}]
        >>> test_data = split(dataset, offset=-2)[1].generate_instances(2)
        >>> forecast = SampleForecast(np.tile(np.arange(100.0)[:, None], 2), start + 1)
        >>> metrics = [ge.ev.IntervalCoverage(0.9)]
        >>> ge.evaluate_forecasts([forecast], test_data=test_data, metrics=metrics).to_dict("list")
        {'IntervalCoverage[0.9]': [0.5]}
    """

    level: float = 0.9

    def __call__(self, axis: Any = None) -> DirectMetric:
        as_levels(self.level, "level")

        def cells(block: Block) -> Array:
            return interval_cells(block.marginals, block.form, [self.level])[0]

        return DirectMetric(f"IntervalCoverage[{self.level}]", partial(_per_cell, cells), Mean(axis=axis))


def _per_cell(cells: Callable[[Block], Array], data: Any) -> Array:
    label, batch = data["label"], _batch_of(data)
    if not batch.allow_nan and any(block.absent.any() for block in batch.blocks):
        raise InputError("Forecast contains NaN values. Repair the model, or pass allow_nan_forecast=True.")
    with np.errstate(all="ignore"):
        result = batch.gather(cells)
    result[~np.isfinite(np.ma.getdata(label))] = np.nan
    return np.ma.masked_array(result, np.ma.getmaskarray(label))


def _batch_of(data: Any) -> Batch:
    """The forecasts, sorted once for all metrics."""
    # GluonTS offers metrics no samples; this is the only way to the forecasts themselves.
    given = getattr(data, "maps", [None])[-1]
    if isinstance(given, Batch):
        return given
    # GluonTS 0.14 hands over one forecast at a time.
    forecasts = [given.forecast] if hasattr(given, "forecast") else getattr(given, "forecasts", None)
    if forecasts is None:
        raise InputError(
            "This metric needs the forecasts themselves. Use it through evaluate_model or evaluate_forecasts."
        )
    if _CACHE not in data.maps[0]:
        data.maps[0][_CACHE] = Batch(forecasts, data["label"], given.allow_nan)
    return data.maps[0][_CACHE]
