"""GluonTS's networks, set up for returns. Any keyword of the estimator overrides the preset."""

from collections.abc import Sequence
from typing import Any

from gluonts_eval.errors import InputError, require_choice, require_count
from gluonts_eval.panel.periods import cycle_length, offset_of

QUANTILES = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.99)
LONGEST_LAG = 168


def DeepAR(
    prediction_length: int,
    *,
    freq: str = "h",
    output: str = "student-t",
    epochs: int | None = None,
    drift: bool | None = None,
    **options: Any,
) -> Any:
    """A small `DeepAREstimator` with short lags, which reads the dynamic covariates of its training data.

    On returns it holds the mean at zero and learns only the size and the tails of the next move, because a drift that
    is learnt from noise adds up over the horizon. It then has 16 units, one lag and a context of at least 168 steps.

    Args:
        prediction_length: Steps in a forecast.
        freq: The length of a step, which sets the calendar features and the seasonal lag.
        output: The distribution of a step: "student-t", "gaussian" or "mixture".
        epochs: Passes of training. By default one for every 500 values of training data, from 4 to 30, or to 8 on
            returns.
        drift: Whether the network learns a mean. By default it does, unless the training data are returns.
        **options: Keywords of `DeepAREstimator`. With `num_feat_dynamic_real`, covariates are read as GluonTS reads
            them, and 0 reads none.

    Returns:
        A GluonTS estimator whose forecasts are sample paths.

    Raises:
        InputError: If `freq` or `output` is not known, or `epochs` is not a whole number of at least 1.

    Examples:
        >>> ge.models.DeepAR(7, freq="D").lags_seq
        [1, 2, 3, 7]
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
    on_returns = {"hidden_size": 16, "lags_seq": [1], "context_length": max(168, 2 * prediction_length), "lr": 0.02}
    on_returns = {name: value for name, value in on_returns.items() if name not in options}
    settings = preset | _shared(prediction_length, epochs, options)
    require_choice("drift", drift, (None, True, False))
    if drift is False and "loc" not in settings["distr_output"].args_dim:
        raise InputError("drift=False needs an output with a location to hold at zero. Leave it out.")
    estimator = SizedDeepAR(freq=offset_of(freq).freqstr, drift=drift, on_returns=on_returns, **settings)
    if "num_feat_dynamic_real" in options:
        estimator.finds_covariates = False
    return estimator


def QuantileNetwork(
    prediction_length: int, *, quantiles: Sequence[float] = QUANTILES, epochs: int | None = None, **options: Any
) -> Any:
    """A `SimpleFeedForwardEstimator` trained on the pinball loss. It gives quantiles, and so no paths.

    If its training data has dynamic covariates, the network gains a branch that reads them.

    Args:
        prediction_length: Steps in a forecast.
        quantiles: The levels to forecast.
        epochs: Passes of training. By default one for every 500 values of training data, from 4 to 30.
        **options: Keywords of `SimpleFeedForwardEstimator`.

    Returns:
        A GluonTS estimator whose forecasts are quantiles.

    Raises:
        InputError: If `epochs` is not a whole number of at least 1, or GluonTS is older than 0.15.

    Examples:
        >>> ge.models.QuantileNetwork(7, quantiles=[0.1, 0.5, 0.9]).distr_output.quantiles
        [0.1, 0.5, 0.9]
    """
    try:
        from gluonts.torch.distributions import QuantileOutput
    except ImportError as error:
        raise InputError("QuantileNetwork needs GluonTS 0.15 or later. Upgrade it, or use DeepAR.") from error

    from gluonts_eval.models.sized import SizedFeedForward

    preset = {"hidden_dimensions": [32, 32], "distr_output": QuantileOutput(list(quantiles))}
    return SizedFeedForward(**preset | _shared(prediction_length, epochs, options))


def _shared(prediction_length: int, epochs: int | None, options: dict[str, Any]) -> dict[str, Any]:
    require_count("epochs", 1 if epochs is None else epochs)
    lengths = {"prediction_length": prediction_length, "context_length": max(3 * prediction_length, 30)}
    return lengths | options | {"trainer_kwargs": {"max_epochs": epochs} | options.get("trainer_kwargs", {})}
