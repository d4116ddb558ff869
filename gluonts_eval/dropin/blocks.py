"""Gathering forecasts of one shape into blocks, so that metrics are computed for many at once."""

from typing import Any, NamedTuple

import numpy as np
from gluonts.model.forecast import QuantileForecast, SampleForecast

from gluonts_eval.panel.forecast_objects import mean_of
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.stats.arrays import Array, as_floats
from gluonts_eval.stats.marginals import Marginals, SortedSamples

BLOCK_VALUES, BLOCK_ROWS = 2**22, 1024


class Item(NamedTuple):
    """What a block keeps of one series."""

    row: int
    name: object
    seasonal_error: float
    blind: bool
    """Whether its history holds no observed value."""
    naive: Array | None
    """Naive2's forecast, for OWA."""


class Points(NamedTuple):
    """A block's forecasts under GluonTS's conventions."""

    mean: Array
    has_mean: Array
    quantiles: Array
    """(item, step, level)"""


class Block:
    def __init__(self, form: Form, steps: int, dtype: Any, levels: Array, most: int = BLOCK_ROWS) -> None:
        self.form, self.levels = form, levels
        self.capacity = max(1, min(most, BLOCK_VALUES // (steps * form.width)))
        # In GluonTS's own layout, which is a plain copy here; the kernel's threads then do the transposing.
        self.values = np.empty((self.capacity, form.width, steps), dtype).swapaxes(1, 2)
        self.observed = np.empty((self.capacity, steps))
        self.items: list[Item] = []
        self._own: dict[int, tuple[Array | None, Array]] = {}

    def add(self, item: Item, forecast: Any, values: Array, outcomes: Array) -> None:
        place = len(self.items)
        self.values[place], self.observed[place] = values, outcomes
        self.items.append(item)
        kind = type(forecast)
        if kind is not SampleForecast and (kind.quantile, getattr(kind, "mean", None)) != (
            SampleForecast.quantile,
            SampleForecast.mean,
        ):
            self._own[place] = _ask(forecast, self.form, values, self.levels)

    def read(self, threads: int) -> tuple[Marginals, Points]:
        count = len(self.items)
        values, observed = self.values[:count], self.observed[:count]
        if self.form.kind == "quantiles":
            quantiles = values[..., : len(self.form.levels)]
            quantiles[np.isnan(quantiles).any(axis=-1)] = np.nan
            quantiles.sort()
        forecast = self.form.marginals(observed, values, threads=threads, ranks=False)
        points = Points(np.empty(observed.shape), np.ones(count, bool), np.empty((*observed.shape, len(self.levels))))
        if isinstance(forecast, SortedSamples):
            points.mean[:] = forecast.mean
            points.quantiles[:] = forecast.order_statistics(np.round((forecast.size - 1) * self.levels).astype(int))
            points.quantiles[np.isnan(forecast.ensemble[..., -1])] = np.nan
        for place, (mean, quantiles) in self._own.items():
            points.has_mean[place], points.quantiles[place] = mean is not None, quantiles
            points.mean[place] = np.nan if mean is None else mean
        return forecast, points

    def clear(self) -> None:
        self.items, self._own = [], {}


def _ask(forecast: Any, form: Form, values: Array, levels: Array) -> tuple[Array | None, Array]:
    """The mean and quantiles that a forecast of any other class gives for itself."""
    if type(forecast) is QuantileForecast:
        # In float64, and with keys spelt as GluonTS looks them up.
        keys = [key if key == "mean" else str(float(key)) for key in forecast.forecast_keys]
        array = as_floats(forecast.forecast_array, "A forecast").astype(float).reshape(len(keys), -1)
        forecast = QuantileForecast(array, forecast.start_date, keys)
    try:
        quantiles = np.stack([np.ravel(forecast.quantile(level)) for level in levels.tolist()], axis=-1)
    except NotImplementedError:
        # Plain torch distributions often lack an inverse CDF.
        quantiles = form.marginals(np.zeros(len(values)), values).quantile(levels)
    mean = mean_of(forecast)
    return None if mean is None else np.ravel(mean), quantiles
