"""Models worth comparing, as ordinary GluonTS estimators and predictors. torch loads on first use."""

from typing import TYPE_CHECKING, Any

from gluonts_eval.models.baselines import Bootstrap, Ewma, RandomWalk, SeasonalNaive
from gluonts_eval.models.chronos import Chronos
from gluonts_eval.models.dropout import MonteCarloDropout
from gluonts_eval.models.ensemble import Ensemble
from gluonts_eval.models.garch import Garch
from gluonts_eval.models.har import Har
from gluonts_eval.models.presets import DeepAR, QuantileNetwork

if TYPE_CHECKING:
    from gluonts_eval.models.mixture import GaussianMixtureOutput

__all__ = [
    "Bootstrap",
    "Chronos",
    "DeepAR",
    "Ensemble",
    "Ewma",
    "Garch",
    "GaussianMixtureOutput",
    "Har",
    "MonteCarloDropout",
    "QuantileNetwork",
    "RandomWalk",
    "SeasonalNaive",
]


def __getattr__(name: str) -> Any:
    if name != "GaussianMixtureOutput":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gluonts_eval.models.mixture import GaussianMixtureOutput

    return GaussianMixtureOutput
