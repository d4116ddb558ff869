"""Reading many forecasts at once, under GluonTS's conventions for their means and quantiles."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from gluonts.model.forecast import Quantile, QuantileForecast, SampleForecast

from gluonts_eval.errors import InputError
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.readers.gluonts.forecast_objects import mean_of, read_forecast
from gluonts_eval.stats.arrays import Array, as_floats
from gluonts_eval.stats.kernel import scan
from gluonts_eval.stats.marginals import Marginals, SortedSamples

BLOCK_VALUES, BLOCK_ROWS = 2**21, 512


class Points(NamedTuple):
    """A block's forecasts as GluonTS's metrics see them."""

    mean: Array
    has_mean: Array
    quantiles: Array
    """(level, item, step)"""


class Group(NamedTuple):
    """The forecasts of a batch that have one form."""

    rows: list[int]
    form: Form
    marginals: Marginals
    absent: Array
    """The cells whose forecast holds a NaN."""


class _Presorted(SortedSamples):
    """Samples that are ours and already sorted, so that the kernel need not keep a copy."""

    def __init__(self, observed: Array, samples: Array, threads: int | None) -> None:
        Marginals.__init__(self, observed)
        self._scan = scan(observed, samples, keep=True, presorted=True, threads=threads)
        self.size, self.ensemble, self.crps = samples.shape[-1], samples, self._scan.crps

    @property
    def crps_fair(self) -> Array:
        return self._scan.crps_fair

    @property
    def mean(self) -> Array:
        return self._scan.mean

    def order_statistics(self, positions: Array) -> Array:
        # Laid out position by position, because NumPy is slow along a short last axis.
        picked = np.moveaxis(self.ensemble.take(positions, axis=-1), -1, 0)
        return np.moveaxis(picked.astype(np.float64, order="C"), 0, -1)


class Block:
    """The Evaluator's univariate forecasts of one form and length. Fill it, `sort` it, `read` it, then `clear` it."""

    def __init__(self, form: Form, steps: int, dtype: Any, levels: Array, most: int = BLOCK_ROWS) -> None:
        self.form, self.levels = form, levels
        self.capacity = max(1, min(most, BLOCK_VALUES // (steps * form.width)))
        self.values = np.empty((self.capacity, steps, form.width), dtype)
        self.observed = np.empty((self.capacity, steps))
        self.clear()

    def clear(self) -> None:
        self.rows: list[int] = []
        """Each forecast's row in the item table."""
        self._asked: dict[int, tuple[Array | None, Array]] = {}
        self._stored: dict[tuple[str, ...], dict[int, Array]] = {}

    def add(self, row: int, forecast: Any, values: Array, outcomes: Array) -> None:
        """`values` are those of `read_forecast`."""
        place, kind = len(self.rows), type(forecast)
        self.values[place] = values
        self.observed[place] = outcomes
        self.rows.append(row)
        if kind is QuantileForecast:
            self._stored.setdefault(tuple(forecast.forecast_keys), {})[place] = forecast.forecast_array.copy()
        elif kind is not SampleForecast and not _reads_its_samples(kind):
            self._asked[place] = self._ask(forecast, values[0])

    def sort(self) -> None:
        """For samples this is one long call that frees the interpreter, so a thread can do it while others fill."""
        _sort(self.form, self.values[: len(self.rows)])

    def read(self, threads: int) -> tuple[Marginals, Points]:
        count = len(self.rows)
        observed = self.observed[:count]
        forecast = _marginals(self.form, observed, self.values[:count], threads)
        has_mean = np.ones(count, bool)
        if isinstance(forecast, SortedSamples):
            mean, quantiles = forecast.mean.copy(), _sample_quantiles(forecast, self.levels)
        else:
            mean, quantiles = np.empty(observed.shape), np.empty((len(self.levels), *observed.shape))
        for keys, arrays in self._stored.items():
            read, places = _quantile_reader(keys, list(arrays.values())), list(arrays)
            mean[places] = read("mean")[:, 0]
            quantiles[:, places] = [read(level)[:, 0] for level in self.levels.tolist()]
        for place, (own_mean, own_quantiles) in self._asked.items():
            has_mean[place] = own_mean is not None
            mean[place] = np.nan if own_mean is None else np.ravel(own_mean)
            quantiles[:, place] = own_quantiles
        return forecast, Points(mean, has_mean, quantiles)

    def _ask(self, forecast: Any, values: Array) -> tuple[Array | None, Array]:
        """The mean and quantiles that a forecast of any other class gives for itself."""
        try:
            quantiles = np.array([np.ravel(forecast.quantile(level)) for level in self.levels.tolist()])
        except NotImplementedError:
            # Plain torch distributions often lack an inverse CDF.
            quantiles = self.form.marginals(np.zeros(len(values)), values).quantile(self.levels).T
        return mean_of(forecast), quantiles


class Batch:
    """Forecasts of any kinds beside their `label`, as `gluonts.ev` asks for them: by "mean", "median" or a level.

    It stands in for GluonTS's `BatchForecast`, and works each answer out once for all forecasts and metrics.
    """

    def __init__(self, forecasts: Sequence[Any], label: Array, allow_nan: bool) -> None:
        self.forecasts, self.allow_nan, self._shape = forecasts, allow_nan, label.shape
        self._observed = as_floats(label, "The labels").astype(float).reshape(len(label), -1, label.shape[-1])
        self._answers: dict[Any, Array] = {}
        self.unusable = np.zeros(label.shape, bool)
        """The observed cells whose forecast, as far as it was asked for, is NaN or infinite."""
        if len(forecasts) != len(label):
            raise InputError(f"A batch has {len(label)} windows, but {len(forecasts)} forecasts. Give one for each.")

    def __getitem__(self, name: Any) -> Array:
        if name not in self._answers:
            key = name if name == "mean" else Quantile.parse(0.5 if name == "median" else name).value
            self._answers[name] = self._checked(self._read(key), name)
        # A metric may change what it is given.
        return self._answers[name].copy()

    @cached_property
    def groups(self) -> list[Group]:
        read = [read_forecast(forecast) for forecast in self.forecasts]
        by_form: dict[Form, list[int]] = {}
        for row, (form, values) in enumerate(read):
            self._require_shape(row, values.shape[:2])
            by_form.setdefault(form, []).append(row)
        groups = []
        for form, rows in by_form.items():
            parts = [read[row][1] for row in rows]
            values = np.empty((len(rows), *parts[0].shape), np.result_type(*{part.dtype for part in parts}))
            for place, part in enumerate(parts):
                values[place] = part
            _sort(form, values)
            # Sorting has put any NaN among samples last.
            telling = values[..., -1:] if form.kind == "samples" else values
            absent = np.asarray(np.isnan(telling).any(axis=-1))
            groups.append(Group(rows, form, _marginals(form, self._observed[rows], values), absent))
        return groups

    @cached_property
    def _read(self) -> Callable[[Any], Array]:
        """The quickest way to "mean" or a level, as (forecast, dimension, step), that suits all the forecasts."""
        first, kinds = self.forecasts[0], set(map(type, self.forecasts))
        if all(map(_reads_its_samples, kinds)):
            return self._from_groups
        if kinds == {QuantileForecast} and all(each.forecast_keys == first.forecast_keys for each in self.forecasts):
            arrays = [forecast.forecast_array for forecast in self.forecasts]
            for row, array in enumerate(arrays):
                self._require_shape(row, array.shape[:0:-1])
            return _quantile_reader(first.forecast_keys, arrays)
        closed_form = all(map(_reads_its_distribution, kinds)) and read_forecast(first)[0].kind == "distribution"
        if closed_form and all(group.form.kind == "distribution" for group in self.groups):
            return lambda key: self._from_each(key) if key == "mean" else self._from_groups(key)
        return self._from_each

    def _from_groups(self, key: Any) -> Array:
        result = np.empty(self._observed.shape)
        for rows, _, marginals, _ in self.groups:
            if key == "mean":
                result[rows] = marginals.mean
            elif isinstance(marginals, SortedSamples):
                result[rows] = _sample_quantiles(marginals, np.array([key]))[0]
            else:
                result[rows] = marginals.quantile(np.array([key]))[..., 0]
        return result

    def _from_each(self, key: Any) -> Array:
        result = np.empty(self._observed.shape)
        for row, forecast in enumerate(self.forecasts):
            if type(forecast) is QuantileForecast:
                values = _quantile_reader(forecast.forecast_keys, [forecast.forecast_array])(key)[0]
            else:
                values = np.transpose(forecast[str(key)])
            self._require_shape(row, values.shape)
            result[row] = values
        return result

    def _require_shape(self, row: int, shape: tuple[int, ...]) -> None:
        found, expected = (1, *shape)[-2:], self._observed.shape[1:]
        if found != expected or len(shape) > 2:
            raise InputError(
                f"The forecast for {self._name(row)} has (dimensions, steps) = {found}, but its window has "
                f"{expected}. Make the test data with the predictor's prediction_length."
            )

    def _checked(self, values: Array, name: Any) -> Array:
        values = values.reshape(self._shape)
        if np.isfinite(values).all():
            return values
        unusable = ~np.isfinite(values) & np.isfinite(self._observed).reshape(self._shape)
        self.unusable |= unusable
        # GluonTS lets infinite values pass, and its MASE, MAPE and MSIS then skip them.
        refused = np.isnan(values) | unusable
        if refused.any() and not self.allow_nan:
            place = np.argwhere(refused)[0]
            raise InputError(
                f'Forecast contains NaN values, or infinite ones: "{name}" for {self._name(place[0])}, step '
                f"{place[-1] + 1}. Repair the model, or ask only for quantiles that it gives."
            )
        return values

    def _name(self, row: int) -> str:
        forecast = self.forecasts[row]
        return f"{'a series' if forecast.item_id is None else forecast.item_id} at {forecast.start_date}"


def _reads_its_samples(kind: type) -> bool:
    return _inherits(kind, SampleForecast)


def _reads_its_distribution(kind: type) -> bool:
    # Found by name, because importing it would load torch for everyone.
    bases = [base for base in kind.__mro__ if base.__module__ == "gluonts.torch.model.forecast"]
    return bool(bases) and _inherits(kind, bases[0])


def _inherits(kind: type, base: type) -> bool:
    return all(getattr(kind, name, None) is getattr(base, name) for name in ("quantile", "mean", "__getitem__"))


def _sort(form: Form, values: Array) -> None:
    if form.kind == "samples":
        values.sort()
    elif form.kind == "quantiles":
        quantiles = values[..., : len(form.levels)]
        quantiles[np.isnan(quantiles).any(axis=-1)] = np.nan
        quantiles.sort()


def _marginals(form: Form, observed: Array, values: Array, threads: int | None = None) -> Marginals:
    return _Presorted(observed, values, threads) if form.kind == "samples" else form.marginals(observed, values)


def _sample_quantiles(samples: SortedSamples, levels: Array) -> Array:
    """GluonTS's sample quantiles, with the levels first. One NaN among a cell's samples makes them all NaN."""
    positions = np.round((samples.size - 1) * levels).astype(int)
    picked = np.moveaxis(samples.order_statistics(np.append(positions, -1)), -1, 0)
    picked[:, np.isnan(picked[-1])] = np.nan
    return picked[:-1]


def _quantile_reader(keys: Sequence[str], arrays: Sequence[Array]) -> Callable[[Any], Array]:
    """Reads "mean" or a level as (forecast, dimension, step), from one QuantileForecast that holds all the arrays."""
    by_dimension = [array if array.ndim == 3 else array[..., None] for array in arrays]
    if any(map(np.ma.isMaskedArray, arrays)):
        by_dimension = [as_floats(array, "A forecast") for array in by_dimension]
    stacked = np.array(by_dimension, np.float64).transpose(1, 0, 3, 2).copy()
    # Spelt as GluonTS looks them up: it does not find "0.10".
    keys = [key if key == "mean" else str(float(key)) for key in keys]
    whole = QuantileForecast(stacked[:, None], pd.Period("2000", "D"), keys)
    return lambda key: np.broadcast_to(whole[key], (1, *stacked.shape[1:]))[0]
