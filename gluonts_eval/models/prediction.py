"""Asking any predictor for one forecast."""

import inspect
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from gluonts_eval.errors import InputError


def lean(predictor: Any) -> Any:
    """A predictor with the same forecast distribution, less the work that does not reach its network."""
    if type(predictor) is not getattr(sys.modules.get("gluonts.torch.model.predictor"), "PyTorchPredictor", None):
        return predictor
    from gluonts_eval.models.shortcuts import with_shortcuts

    return with_shortcuts(predictor)


def forecast_one(predictor: Any, entry: dict[str, Any], num_samples: int) -> Any:
    options = {"num_samples": num_samples} if _takes_sample_count(type(predictor).predict) else {}
    forecasts = list(predictor.predict([dict(entry)], **options))
    if len(forecasts) != 1:
        raise InputError(
            f"{type(predictor).__name__} gave {len(forecasts)} forecasts for one series. It must give one."
        )
    return forecasts[0]


def context_length(predictor: Any) -> int | None:
    """How many recent steps a network takes its scale from; None for other predictors."""
    inner = getattr(predictor, "predictor", None) or next(iter(getattr(predictor, "members", None) or [None]))
    if inner is not None:
        return context_length(inner)
    return getattr(getattr(getattr(predictor, "prediction_net", None), "model", None), "context_length", None)


@cache
def _takes_sample_count(predict: Callable[..., Any]) -> bool:
    parameters = inspect.signature(predict).parameters.values()
    return any(p.name == "num_samples" or p.kind is p.VAR_KEYWORD for p in parameters)
