"""Asking any predictor for one forecast."""

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from gluonts_eval.errors import InputError
from gluonts_eval.models.baselines import PathPredictor
from gluonts_eval.models.randomness import set_seed
from gluonts_eval.models.transforms import COVARIATES, is_stock, sources_of, steps_of


def lean(predictor: Any) -> Any:
    """A predictor with the same forecast distribution, less the work that does not reach its network."""
    if type(predictor) is not getattr(sys.modules.get("gluonts.torch.model.predictor"), "PyTorchPredictor", None):
        return predictor
    from gluonts_eval.models.shortcuts import with_shortcuts

    return with_shortcuts(predictor)


def forecast_one(predictor: Any, entry: dict[str, Any], num_samples: int) -> Any:
    options = {"num_samples": num_samples} if _takes_sample_count(type(predictor).predict) else {}
    given = dict(entry) if _network(predictor) is None else in_single_precision(entry)
    forecasts = list(predictor.predict([given], **options))
    if len(forecasts) != 1:
        raise InputError(
            f"{type(predictor).__name__} gave {len(forecasts)} forecasts for one series. It must give one."
        )
    return forecasts[0]


def forecast_many(
    predictor: Any, entries: Sequence[dict[str, Any]], seeds: Sequence[int], num_samples: int
) -> list[Any]:
    """A forecast for each entry. An entry given alone always gets the same draws from the same seed."""
    predictor, forecasts = lean(predictor), []
    for entry, seed in zip(entries, seeds, strict=True):
        set_seed(seed)
        forecasts.append(forecast_one(predictor, entry, num_samples))
    return forecasts


def fields_read(predictor: Any) -> set[str] | None:
    """The dynamic covariate fields that reach the model, or None if that cannot be told."""
    if not is_stock(predictor, "gluonts_eval"):
        return None
    if wrapped := _wrapped(predictor):
        each = [fields_read(inner) for inner in wrapped]
        return None if None in each else {field for fields in each for field in fields or ()}
    if hasattr(predictor, "prediction_net"):
        sources = sources_of(predictor.input_names, steps_of(predictor.input_transform))
        return None if sources is None or predictor.output_transform else sources & set(COVARIATES)
    return set() if isinstance(predictor, PathPredictor) else None


def context_length(predictor: Any) -> int | None:
    """How many recent steps a network takes its scale from; None for other predictors."""
    return getattr(getattr(_network(predictor), "model", None), "context_length", None)


def in_single_precision(entry: dict[str, Any]) -> dict[str, Any]:
    """As GluonTS's own datasets give entries; several of its networks fail on float64."""
    return entry | {k: v.astype(np.float32) for k, v in entry.items() if isinstance(v, np.ndarray) and v.dtype == float}


def _network(predictor: Any) -> Any:
    """The torch network of a predictor, or of the one that it wraps."""
    wrapped = _wrapped(predictor)
    return _network(wrapped[0]) if wrapped else getattr(predictor, "prediction_net", None)


def _wrapped(predictor: Any) -> list[Any]:
    inner = getattr(predictor, "predictor", None)
    return list(getattr(predictor, "members", None) or []) if inner is None else [inner]


@cache
def _takes_sample_count(predict: Callable[..., Any]) -> bool:
    parameters = inspect.signature(predict).parameters.values()
    return any(p.name == "num_samples" or p.kind is p.VAR_KEYWORD for p in parameters)
