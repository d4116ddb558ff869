"""Reading many forecasts at once, under GluonTS's conventions for their means and quantiles."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from gluonts.model.forecast import Quantile, QuantileForecast, SampleForecast

from gluonts_eval.errors import InputError
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.readers.gluonts.forecast_objects import mean_of, read_forecast
from gluonts_eval.stats.arrays import Array, as_floats
from gluonts_eval.stats.marginals import Marginals, SortedSamples

BLOCK_VALUES, BLOCK_ROWS = 2**21, 512


class Block:
    """Forecasts of one form and length, with a row for each dimension. Fill it, `sort` it, read it, then `clear` it."""

    def __init__(
        self, form: Form, steps: int, dtype: Any, capacity: int | None = None, threads: int | None = None
    ) -> None:
        self.form, self.threads = form, threads
        self.capacity = capacity or max(1, min(BLOCK_ROWS, BLOCK_VALUES // (steps * form.width)))
        self._values = np.empty((self.capacity, steps, form.width), dtype)
        self._observed = np.empty((self.capacity, steps))
        self.clear()

    def clear(self) -> None:
        self.rows: list[int] = []
        """For each row, the number of its forecast."""
        self._own_class: dict[int, Any] = {}
        self._quantile_arrays: dict[tuple[str, ...], dict[int, Array]] = {}
        for cached in ("absent", "marginals", "_quantile_readers"):
            vars(self).pop(cached, None)

    def add(self, row: int, forecast: Any, values: Array, outcomes: Array) -> None:
        """`values` are those of `read_forecast`."""
        first, kind = len(self.rows), type(forecast)
        places = slice(first, first + len(values))
        self.rows += [row] * len(values)
        self._values[places], self._observed[places] = values, outcomes
        if kind is QuantileForecast:
            self._quantile_arrays.setdefault(tuple(forecast.forecast_keys), {})[first] = forecast.forecast_array.copy()
        elif kind is not SampleForecast and not _inherits(kind, SampleForecast):
            self._own_class[first] = forecast

    def sort(self) -> None:
        """For samples this is one long call that frees the interpreter, so a thread can do it while others fill."""
        values = self._values[: len(self.rows)]
        if self.form.kind == "samples":
            values.sort()
        elif self.form.kind == "quantiles":
            quantiles = values[..., : len(self.form.levels)]
            quantiles[np.isnan(quantiles).any(axis=-1)] = np.nan
            quantiles.sort()

    @property
    def observed(self) -> Array:
        return self._observed[: len(self.rows)]

    @cached_property
    def absent(self) -> Array:
        """The cells whose forecast holds a NaN. Sorting has put one among samples last."""
        values = self._values[: len(self.rows)]
        return np.asarray(np.isnan(values[..., -1:] if self.form.kind == "samples" else values).any(axis=-1))

    @cached_property
    def marginals(self) -> Marginals:
        values = self._values[: len(self.rows)]
        if self.form.kind == "samples":
            return SortedSamples(self.observed, values, self.threads, presorted=True)
        return self.form.marginals(self.observed, values)

    def means(self) -> tuple[Array, Array]:
        """As GluonTS's metrics see them, (row, step); and which rows have one."""
        means, has_mean = np.empty(self.observed.shape), np.ones(len(self.rows), bool)
        if self.form.kind == "samples":
            means[:] = self.marginals.mean
        for rows, read in self._quantile_readers:
            means[rows] = read("mean")
        for first, forecast in self._own_class.items():
            own = mean_of(forecast)
            has_mean[self._rows_from(first)] = own is not None
            means[self._rows_from(first)] = np.nan if own is None else np.transpose(own)
        return means, has_mean

    def quantiles(self, levels: Array, closed_form: bool = False) -> Array:
        """As GluonTS's metrics see them, (level, row, step).

        A distribution's `closed_form` is faster, and lacks the rounding of GluonTS's levels to float32.
        """
        if self.form.kind == "samples":
            found = _sample_quantiles(cast(SortedSamples, self.marginals), levels)
        elif self.form.kind == "distribution":
            found = np.moveaxis(self.marginals.quantile(levels), -1, 0)
        else:
            found = np.empty((len(levels), *self.observed.shape))
        for rows, read in self._quantile_readers:
            found[:, rows] = [read(level) for level in levels.tolist()]
        for first, forecast in self._own_class.items():
            if not (closed_form and self.form.kind == "distribution" and _reads_its_distribution(type(forecast))):
                # Plain torch distributions often lack an inverse CDF.
                with suppress(NotImplementedError):
                    own = [np.transpose(forecast.quantile(level)) for level in levels.tolist()]
                    found[:, self._rows_from(first)] = np.reshape(own, (len(levels), -1, found.shape[-1]))
        return found

    def _rows_from(self, first: int) -> slice:
        return slice(first, bisect_right(self.rows, self.rows[first]))

    @cached_property
    def _quantile_readers(self) -> list[tuple[Array, Callable[[Any], Array]]]:
        readers = []
        for keys, arrays in self._quantile_arrays.items():
            rows = np.array(list(arrays))[:, None] + np.arange(self._rows_from(0).stop)
            readers.append((rows.ravel(), _quantile_reader(keys, list(arrays.values()))))
        return readers


class Batch:
    """Forecasts of any kinds beside their `label`, as `gluonts.ev` asks for them: by "mean", "median" or a level.

    It stands in for GluonTS's `BatchForecast`, and works each answer out once for all forecasts and metrics.
    """

    def __init__(self, forecasts: Sequence[Any], label: Array, allow_nan: bool) -> None:
        if len(forecasts) != len(label):
            raise InputError(f"A batch has {len(label)} windows, but {len(forecasts)} forecasts. Give one for each.")
        self.forecasts, self.allow_nan = forecasts, allow_nan
        self._label = as_floats(label, "The labels")
        self._answers: dict[Any, Array] = {}
        self.unusable = np.zeros(label.shape, bool)
        """The observed cells whose forecast, as far as it was asked for, is NaN or infinite."""

    def __getitem__(self, name: Any) -> Array:
        if name not in self._answers:
            if name == "mean":
                values = self.gather(lambda block: block.means()[0])
            else:
                level = Quantile.parse(0.5 if name == "median" else name).value
                values = self.gather(lambda block: block.quantiles(np.array([level]), closed_form=True)[0])
            self._answers[name] = self._checked(values, name)
        # A metric may change what it is given.
        return self._answers[name].copy()

    def gather(self, cells: Callable[[Block], Array]) -> Array:
        """What `cells` gives for each block, in the label's shape and order."""
        result = np.empty(self._label.shape)
        for block in self.blocks:
            result[list(dict.fromkeys(block.rows))] = cells(block).reshape(-1, *result.shape[1:])
        return result

    @cached_property
    def blocks(self) -> list[Block]:
        read, expected = [read_forecast(forecast) for forecast in self.forecasts], np.atleast_2d(self._label[0]).shape
        kinds = [(form, values.dtype) for form, values in read]
        blocks = {
            kind: Block(kind[0], expected[1], kind[1], count * expected[0]) for kind, count in Counter(kinds).items()
        }
        for row, (_, values) in enumerate(read):
            if values.shape[:2] != expected:
                raise InputError(
                    f"The forecast for {self._name(row)} has (dimensions, steps) = {values.shape[:2]}, but its window "
                    f"has {expected}. Make the test data with the predictor's prediction_length."
                )
            blocks[kinds[row]].add(row, self.forecasts[row], values, self._label[row])
        for block in blocks.values():
            block.sort()
        return list(blocks.values())

    def _checked(self, values: Array, name: Any) -> Array:
        if np.isfinite(values).all():
            return values
        unusable = ~np.isfinite(values) & np.isfinite(self._label)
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


def _reads_its_distribution(kind: type) -> bool:
    # Found by name, because importing it would load torch for everyone.
    bases = [base for base in kind.__mro__ if base.__module__ == "gluonts.torch.model.forecast"]
    return bool(bases) and _inherits(kind, bases[0])


def _inherits(kind: type, base: type) -> bool:
    return all(getattr(kind, name, None) is getattr(base, name) for name in ("quantile", "mean", "__getitem__"))


def _sample_quantiles(samples: SortedSamples, levels: Array) -> Array:
    """GluonTS's sample quantiles, with the levels first. One NaN among a cell's samples makes them all NaN."""
    positions = np.round((samples.size - 1) * levels).astype(int)
    picked = np.moveaxis(samples.order_statistics(np.append(positions, -1)), -1, 0)
    picked[:, np.isnan(picked[-1])] = np.nan
    return picked[:-1]


def _quantile_reader(keys: Sequence[str], arrays: Sequence[Array]) -> Callable[[Any], Array]:
    """Reads "mean" or a level as (row, step), from one QuantileForecast that holds all the arrays."""
    by_dimension = [array if array.ndim == 3 else array[..., None] for array in arrays]
    if any(map(np.ma.isMaskedArray, arrays)):
        by_dimension = [as_floats(array, "A forecast") for array in by_dimension]
    stacked = np.array(by_dimension, np.float64).transpose(1, 0, 3, 2).copy()
    # Spelt as GluonTS looks them up: it does not find "0.10".
    keys = [key if key == "mean" else str(float(key)) for key in keys]
    whole = QuantileForecast(stacked[:, None], pd.Period("2000", "D"), keys)
    return lambda key: np.broadcast_to(whole[key], (1, *stacked.shape[1:])).reshape(-1, stacked.shape[-1])
