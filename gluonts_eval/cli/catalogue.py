"""Models and metrics by the names that the command knows them by."""

import importlib
import inspect
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gluonts_eval import models
from gluonts_eval.errors import InputError
from gluonts_eval.metrics.metric import Metric

FOR_RETURNS, FOR_LEVELS = ("deepar", "har", "garch", "ewma"), ("deepar", "seasonal-naive", "random-walk")
AROUND_ZERO = ("har", "garch", "garch-seasonal", "ewma")
# The strongest first.
BASELINES = ("har", "garch", "garch-seasonal", "seasonal-naive", "random-walk", "ewma", "bootstrap")
Network = Callable[..., Any]
# Each takes the horizon, and a maker of DeepAR that is set up for the data.
BUILT_IN: dict[str, Callable[[int, int | None, Network], Any]] = {
    "deepar": lambda horizon, epochs, deepar: deepar(),
    "deepar-gaussian": lambda horizon, epochs, deepar: deepar(output="gaussian"),
    "deepar-mixture": lambda horizon, epochs, deepar: deepar(output="mixture"),
    "deepar-ensemble": lambda horizon, epochs, deepar: models.Ensemble(deepar()),
    "deepar-dropout": lambda horizon, epochs, deepar: models.MonteCarloDropout(deepar()),
    "quantile-network": lambda horizon, epochs, deepar: models.QuantileNetwork(horizon, epochs=epochs),
    "chronos": lambda horizon, epochs, deepar: models.Chronos(horizon),
    "har": lambda horizon, epochs, deepar: models.Har(horizon),
    "garch": lambda horizon, epochs, deepar: models.Garch(horizon),
    "garch-seasonal": lambda horizon, epochs, deepar: models.Garch(horizon, seasonal=True),
    "ewma": lambda horizon, epochs, deepar: models.Ewma(horizon),
    "bootstrap": lambda horizon, epochs, deepar: models.Bootstrap(horizon),
    "seasonal-naive": lambda horizon, epochs, deepar: models.SeasonalNaive(horizon),
    "random-walk": lambda horizon, epochs, deepar: models.RandomWalk(horizon),
}


def build(
    names: Sequence[str], horizon: int, freq: str, epochs: int | None, is_return: bool, season: int | None = None
) -> dict[str, Any]:
    if not is_return and (unfit := [name for name in names if name in AROUND_ZERO]):
        raise InputError(
            f"{unfit[0]} models returns around zero, so it does not fit --as-is. Use seasonal-naive or random-walk."
        )
    if unknown := [name for name in names if ":" not in name and name not in BUILT_IN]:
        raise InputError(
            f'There is no model "{unknown[0]}". Choose from {", ".join(BUILT_IN)}, or give package.module:name.'
        )

    def deepar(**options: Any) -> Any:
        # Demand and load repeat by the day and the week, which GluonTS's own long lags are made for.
        options |= {"drift": False} if is_return else {"drift": True, "lags_seq": None}
        return models.DeepAR(horizon, freq=freq, epochs=epochs, **options)

    built = {}
    for name in dict.fromkeys(names):
        short = name.rpartition(":")[2]
        built[short if short not in built else name] = (
            _own_model(name, horizon, freq) if ":" in name else BUILT_IN[name](horizon, epochs, deepar)
        )
    if season and "seasonal-naive" in built:
        built["seasonal-naive"] = models.SeasonalNaive(horizon, season)
    return built


def own_models(given: Sequence[str], horizon: int, freq: str) -> dict[str, Any]:
    """From "package.module:name", perhaps after the name that the model has in a run and "="."""
    built = {}
    for text in given:
        name, _, place = text.rpartition("=")
        built[name or place.rpartition(":")[2]] = _own_model(place, horizon, freq)
    return built


def baseline_among(names: Sequence[str]) -> str | None:
    return next((name for name in BASELINES if name in names), None)


def metric(text: str) -> Metric:
    """From "mase", "tail:below=-0.02" or "package.module:name"."""
    name, _, rest = text.partition(":")
    if rest and "=" not in rest:
        if not isinstance(found := _imported("--metric", text), Metric):
            raise InputError(f"--metric {text} is a {type(found).__name__}. It must name a gluonts_eval.Metric.")
        return found
    try:
        options = {key: json.loads(value) for key, value in (pair.split("=") for pair in rest.split(":") if pair)}
    except ValueError as error:
        raise InputError(f"--metric {text} cannot be read. Write options like tail:below=-0.02:above=0.02.") from error
    return Metric.named(name.lower(), **options)


def _imported(flag: str, name: str) -> Any:
    module, _, attribute = name.partition(":")
    if flag == "--model" and name in BUILT_IN:
        raise InputError(f"--model is for a model of your own. Give --models {name}, or in a forecast --use {name}.")
    sys.path.append(str(Path.cwd()))
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise InputError(
            f"{flag} {name} could not be loaded ({type(error).__name__}: {error}). "
            "Name something in a module that can be imported from here."
        ) from error


def _own_model(name: str, horizon: int, freq: str) -> Any:
    """An estimator or predictor, or a class or function that makes one from `prediction_length` and `freq`."""
    found = _imported("--model", name)
    if not inspect.isclass(found) and (hasattr(found, "predict") or hasattr(found, "train")):
        return found
    try:
        accepted = inspect.signature(found.__init__ if inspect.isclass(found) else found).parameters
        offered = {"prediction_length": horizon, "freq": freq}
        return found(**{key: value for key, value in offered.items() if key in accepted})
    except Exception as error:
        raise InputError(
            f"--model {name} could not be made ({type(error).__name__}: {error}). It must be an estimator or "
            "predictor, or a class or function that takes at most prediction_length and freq."
        ) from error
