"""GluonTS's networks, set up for returns. Any keyword of the estimator overrides the preset.

Without `epochs`, they train for one epoch per 500 values of training data: at least 4, and at most 30.
"""

from collections.abc import Sequence
from typing import Any

from gluonts_eval.errors import require_choice, require_count
from gluonts_eval.panel.periods import cycle_length, offset_of

QUANTILES = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.99)
LONGEST_LAG = 168


def DeepAR(
    prediction_length: int, *, freq: str = "h", output: str = "student-t", epochs: int | None = None, **options: Any
) -> Any:
    """A small `DeepAREstimator` with short lags; `output` is "student-t", "gaussian" or "mixture".

    GluonTS's default of 40 lags lets the network chase noise in returns, and makes its sums too narrow.
    """
    from gluonts.torch.distributions import NormalOutput, StudentTOutput

    from gluonts_eval.models.mixture import GaussianMixtureOutput
    from gluonts_eval.models.sized import SizedDeepAR

    outputs = {"student-t": StudentTOutput, "gaussian": NormalOutput, "mixture": GaussianMixtureOutput}
    require_choice("output", output, outputs)
    cycle = cycle_length(offset_of(freq))
    preset = {
        "hidden_size": 32,
        "lags_seq": [1, 2, 3] + ([cycle] if 3 < cycle <= LONGEST_LAG else []),
        "distr_output": outputs[output](),
    }
    return SizedDeepAR(freq=offset_of(freq).freqstr, **preset | _shared(prediction_length, epochs, options))


def QuantileNetwork(
    prediction_length: int, *, quantiles: Sequence[float] = QUANTILES, epochs: int | None = None, **options: Any
) -> Any:
    """A `SimpleFeedForwardEstimator` trained on the pinball loss. It gives quantiles, and so no paths."""
    from gluonts.torch.distributions import QuantileOutput

    from gluonts_eval.models.sized import SizedFeedForward

    preset = {"hidden_dimensions": [32, 32], "distr_output": QuantileOutput(list(quantiles))}
    return SizedFeedForward(**preset | _shared(prediction_length, epochs, options))


def _shared(prediction_length: int, epochs: int | None, options: dict[str, Any]) -> dict[str, Any]:
    require_count("epochs", 1 if epochs is None else epochs)
    lengths = {"prediction_length": prediction_length, "context_length": max(3 * prediction_length, 30)}
    return lengths | options | {"trainer_kwargs": {"max_epochs": epochs} | options.get("trainer_kwargs", {})}
