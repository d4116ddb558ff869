"""GluonTS's Forecast objects as plain arrays."""

import zlib
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from gluonts_eval.errors import InputError
from gluonts_eval.panel.forecasts import PERCENTILES, Form
from gluonts_eval.stats.arrays import Array, as_floats
from gluonts_eval.stats.marginals import FAMILIES

DRAWS_FOR_OTHER_FAMILIES, MOST_THINNING, MOST_DRAWS = 1000, 20, 2_000_000
# Networks that give samples, but draw every step and dimension on its own from one distribution output.
DRAWN_APART = ("ITransformerModel",)
# Keys of a forecast's `info`: fields of its Form that the samples cannot show, and a remark for the report.
FORM_KEY, NOTE_KEY = "gluonts_eval.form", "gluonts_eval.note"


def read_forecast(forecast: Any) -> tuple[Form, Array]:
    """The form, and values shaped (dimension, step, width). They may be a view of the forecast's own."""
    if isinstance(samples := getattr(forecast, "samples", None), np.ndarray):
        values = _by_dimension(samples)
        form, info = _path_form(values.shape[-1], len(values) > 1), getattr(forecast, "info", None)
        return replace(form, **info[FORM_KEY]) if isinstance(info, dict) and FORM_KEY in info else form, values
    if hasattr(forecast, "forecast_array"):
        form, order = _quantile_form(tuple(forecast.forecast_keys))
        return form, _by_dimension(forecast.forecast_array[order])
    if hasattr(getattr(forecast, "distribution", None), "batch_shape"):
        return _read_distribution(forecast)
    if not hasattr(forecast, "quantile") or not hasattr(forecast, "start_date"):
        raise InputError(
            f"Expected a GluonTS Forecast, got {type(forecast).__name__}. The series come first and the "
            "forecasts second: the opposite of the order that make_evaluation_predictions returns."
        )
    rows = [forecast.quantile(level) for level in PERCENTILES]
    if (mean := mean_of(forecast)) is not None:
        rows.append(mean)
    return Form("quantiles", len(rows), PERCENTILES), _by_dimension(np.array(rows))


def marked(forecast: Any, network: Any) -> Any:
    """The forecast, saying so if the torch `network` that made it is known to draw its samples apart."""
    if any(kind.__name__ in DRAWN_APART for kind in type(getattr(network, "model", None)).__mro__):
        forecast.info = {**(forecast.info or {}), FORM_KEY: {"paths": False, "joint": False}}
    return forecast


def notes_of(forecasts: Iterable[Any]) -> list[str]:
    infos = (getattr(forecast, "info", None) for forecast in forecasts)
    return list(dict.fromkeys(info[NOTE_KEY] for info in infos if isinstance(info, dict) and NOTE_KEY in info))


def mean_of(forecast: Any) -> Array | None:
    try:
        return getattr(forecast, "mean", None)
    except NotImplementedError:
        return None


def _by_dimension(array: Array) -> Array:
    """From GluonTS's (width, step) or (width, step, dimension)."""
    if type(array) is not np.ndarray or array.dtype.char not in "fd":
        array = as_floats(array, "A forecast")
    return array.T if array.ndim == 3 else array.T[None]


@cache
def _path_form(samples: int, joint: bool) -> Form:
    if not samples:
        raise InputError("A forecast holds no samples. Ask the predictor for at least one.")
    return Form("samples", samples, paths=True, joint=joint)


@cache
def _quantile_form(keys: tuple[str, ...]) -> tuple[Form, list[int]]:
    # A minimum or maximum (level 0 or 1) has no place on a curve with exponential tails.
    levels = {round(float(key), 9): row for row, key in enumerate(keys) if key != "mean" and 0 < float(key) < 1}
    mean = [keys.index("mean")] if "mean" in keys else []
    if not levels and not mean:
        raise InputError(f"A quantile forecast has no level between 0 and 1: {keys}. Ask the model for some.")
    levels = levels or {0.5: mean[0]}
    order = [levels[level] for level in sorted(levels)] + mean
    return Form("quantiles", len(order), tuple(sorted(levels))), order


def _numbers(tensor: Any) -> Array:
    # To the CPU first, because Apple's GPUs have no float64.
    return np.asarray(tensor.detach().cpu().double() if hasattr(tensor, "detach") else tensor, np.float64)


def _read_distribution(forecast: Any) -> tuple[Form, Array]:
    from torch import distributions as laws

    distribution = forecast.distribution
    base, shift, stretch = distribution, np.zeros(1), np.ones(1)
    transforms = list(getattr(distribution, "transforms", []))
    if len(transforms) == 1 and isinstance(transforms[0], laws.AffineTransform):
        base, shift, stretch = distribution.base_dist, _numbers(transforms[0].loc), _numbers(transforms[0].scale)
    families = {laws.Normal: "norm", laws.StudentT: "t", laws.Laplace: "laplace"}
    if base is distribution:
        families |= {laws.Poisson: "poisson", laws.NegativeBinomial: "nbinom"}
    family = next((name for law, name in families.items() if isinstance(base, law)), None)
    if family is None:
        return _draw(forecast)
    readers = {
        "loc": lambda: shift + stretch * _numbers(base.loc),
        "scale": lambda: np.abs(stretch) * _numbers(base.scale),
        "df": lambda: _numbers(base.df),
        "mu": lambda: _numbers(base.rate),
        "n": lambda: _numbers(base.total_count),
        "p": lambda: 1 / (1 + np.exp(_numbers(base.logits))),
    }
    parameters = np.array(np.broadcast_arrays(*(readers[name]() for name in FAMILIES[family])))
    return Form("distribution", len(parameters), family=family), _by_dimension(parameters)


def _draw(forecast: Any) -> tuple[Form, Array]:
    """Samples of any torch distribution. They are the same at each reading, but no two cases share their noise."""
    import torch

    distribution, item = forecast.distribution, getattr(forecast, "item_id", None)
    shape, together = distribution.batch_shape + distribution.event_shape, _axes_drawn_together(distribution)
    # Series without ids can be alike in all that a seed is made of. Thinning a larger draw leaves little to share.
    room = MOST_DRAWS // (DRAWS_FOR_OTHER_FAMILIES * shape.numel())
    thinning = int(np.clip(room, 1, MOST_THINNING)) if item is None and not together else 1
    with torch.random.fork_rng():
        torch.manual_seed(0)
        name = _numbers(distribution.sample((8,))).tobytes() if item is None else str(item).encode()
        torch.manual_seed(zlib.crc32(name + str(forecast.start_date).encode()))
        values = _by_dimension(_numbers(distribution.sample((DRAWS_FOR_OTHER_FAMILIES * thinning,))))
    if thinning > 1:
        values = np.sort(values)[..., thinning // 2 :: thinning].copy()
    form = Form("samples", values.shape[-1], paths=together == len(shape), joint=len(values) > 1 and together > 0)
    return form, values


def _axes_drawn_together(distribution: Any) -> int:
    """How many of the last axes one draw ties together. `event_shape` can claim more: `Independent` ties none."""
    from torch import distributions as laws

    if isinstance(distribution, laws.Independent):
        return _axes_drawn_together(distribution.base_dist)
    if isinstance(distribution, laws.TransformedDistribution):
        mixing = [
            step.codomain.event_dim for step in distribution.transforms if not isinstance(step, laws.AffineTransform)
        ]
        return max([_axes_drawn_together(distribution.base_dist), *mixing])
    return len(distribution.event_shape)
