"""Models by the names that the command knows them by."""

import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gluonts_eval import models
from gluonts_eval.errors import InputError

FOR_RETURNS, FOR_LEVELS = ("deepar", "garch", "ewma"), ("deepar", "seasonal-naive")
BASELINES = ("garch", "garch-seasonal", "seasonal-naive", "ewma", "bootstrap")
Network = Callable[..., Any]
# Each takes the horizon, and a maker of DeepAR that is set up for the data.
BUILT_IN: dict[str, Callable[[int, int | None, Network], Any]] = {
    "deepar": lambda horizon, epochs, deepar: deepar(),
    "deepar-gaussian": lambda horizon, epochs, deepar: deepar(output="gaussian"),
    "deepar-mixture": lambda horizon, epochs, deepar: deepar(output="mixture"),
    "deepar-ensemble": lambda horizon, epochs, deepar: models.Ensemble(deepar()),
    "deepar-dropout": lambda horizon, epochs, deepar: models.MonteCarloDropout(deepar()),
    "quantile-network": lambda horizon, epochs, deepar: models.QuantileNetwork(horizon, epochs=epochs),
    "garch": lambda horizon, epochs, deepar: models.Garch(horizon),
    "garch-seasonal": lambda horizon, epochs, deepar: models.Garch(horizon, seasonal=True),
    "ewma": lambda horizon, epochs, deepar: models.Ewma(horizon),
    "bootstrap": lambda horizon, epochs, deepar: models.Bootstrap(horizon),
    "seasonal-naive": lambda horizon, epochs, deepar: models.SeasonalNaive(horizon),
}


def build(names: Sequence[str], horizon: int, freq: str, epochs: int | None, is_return: bool) -> dict[str, Any]:
    if not is_return and (unfit := [name for name in names if name.startswith(("garch", "ewma"))]):
        raise InputError(
            f"{unfit[0]} models returns around zero, so it does not fit --as-is. Use seasonal-naive or bootstrap."
        )
    if unknown := [name for name in names if ":" not in name and name not in BUILT_IN]:
        raise InputError(
            f'There is no model "{unknown[0]}". Choose from {", ".join(BUILT_IN)}, or give package.module:name.'
        )

    def deepar(**options: Any) -> Any:
        # Demand and load repeat by the day and the week, which GluonTS's own long lags are made for.
        options |= {} if is_return else {"lags_seq": None}
        return models.DeepAR(horizon, freq=freq, epochs=epochs, **options)

    built = {}
    for name in dict.fromkeys(names):
        short = name.rpartition(":")[2]
        built[short if short not in built else name] = (
            _imported(name, horizon, freq) if ":" in name else BUILT_IN[name](horizon, epochs, deepar)
        )
    return built


def _imported(name: str, horizon: int, freq: str) -> Any:
    """An estimator or predictor, or a class or function that makes one from `prediction_length` and `freq`."""
    module, _, attribute = name.partition(":")
    sys.path.append(str(Path.cwd()))
    try:
        found = getattr(importlib.import_module(module), attribute)
        if not inspect.isclass(found) and (hasattr(found, "predict") or hasattr(found, "train")):
            return found
        accepted = inspect.signature(found.__init__ if inspect.isclass(found) else found).parameters
        return found(
            **{key: value for key, value in {"prediction_length": horizon, "freq": freq}.items() if key in accepted}
        )
    except Exception as error:
        raise InputError(
            f"--model {name} could not be loaded ({type(error).__name__}: {error}). It must name an estimator or "
            "predictor, "
            "or a class or function that takes at most prediction_length and freq, in a module importable from here."
        ) from error
