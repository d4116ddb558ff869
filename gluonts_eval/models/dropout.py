"""Monte Carlo dropout: forecasting with a network's dropout left on (Gal and Ghahramani, 2016)."""

import copy
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gluonts.model.estimator import Estimator
from gluonts.model.forecast import SampleForecast
from gluonts.model.predictor import Predictor

from gluonts_eval.errors import InputError, require_count
from gluonts_eval.models.prediction import PoolingPredictor, deal, lean
from gluonts_eval.models.randomness import generator
from gluonts_eval.models.training import fit
from gluonts_eval.panel.entries import Entry
from gluonts_eval.readers.gluonts.forecast_objects import FORM_KEY, read_forecast


def MonteCarloDropout(model: Any, passes: int = 5) -> Any:
    """Forecasts with a network's dropout left on, so that the samples also show its doubt about its weights.

    Args:
        model: A GluonTS torch estimator, or a trained predictor, whose network has dropout.
        passes: How many runs of the network share the samples of a forecast. Each drops other units.

    Returns:
        Around an estimator, an estimator; around a predictor, a predictor. `model` is left as it was.

    Raises:
        InputError: If `passes` is not a whole number of at least 1, or a predictor has no dropout.

    Examples:
        >>> ge.models.MonteCarloDropout(ge.models.DeepAR(24, dropout_rate=0.2)).prediction_length
        24
    """
    require_count("passes", passes)
    return DropoutPredictor(model, passes) if hasattr(model, "predict") else DropoutEstimator(model, passes)


class DropoutEstimator(Estimator):
    def __init__(self, estimator: Estimator, passes: int) -> None:
        super().__init__(lead_time=estimator.lead_time)
        self.estimator, self.passes, self.prediction_length = estimator, passes, estimator.prediction_length

    def train(self, training_data: Iterable[Entry], validation_data: Any = None, **_: Any) -> "DropoutPredictor":
        trained, notes = fit(self.estimator, list(training_data), int(generator().integers(2**62)), validation_data)
        predictor = DropoutPredictor(trained, self.passes)
        predictor.training_notes = notes
        return predictor


class DropoutPredictor(PoolingPredictor):
    def __init__(self, predictor: Any, passes: int) -> None:
        if not hasattr(predictor, "prediction_net") or not _dropout_layers(predictor.prediction_net):
            raise InputError(
                "This predictor has no dropout to leave on. Train a torch network that has some, "
                "such as DeepAR with dropout_rate above 0 and at least two layers."
            )
        super().__init__(predictor.prediction_length, predictor.lead_time)
        self.predictor, self.passes, self.training_notes = predictor, passes, list[str]()

    def shares(self, total: int) -> list[tuple[Any, int]]:
        noisy = copy.copy(lean(self.predictor))
        network = noisy.prediction_net = copy.deepcopy(self.predictor.prediction_net).eval()
        for layer in _dropout_layers(network):
            layer.train()
        # GluonTS calls eval() before every prediction, which would switch dropout off again.
        network.eval = lambda: network
        return [(noisy, count) for count in deal(total, self.passes)]

    def pool(self, parts: Sequence[Any], counts: Sequence[int]) -> SampleForecast:
        first = parts[0]
        paths = isinstance(first, SampleForecast) and read_forecast(first)[0].paths
        if not isinstance(first, SampleForecast):
            if not hasattr(first, "to_sample_forecast"):
                raise InputError("Dropout pools samples, and this network gives quantiles. Use a distribution output.")
            parts = [part.to_sample_forecast(count) for part, count in zip(parts, counts, strict=True)]
        samples = np.concatenate([part.samples for part in parts])
        return SampleForecast(samples, first.start_date, first.item_id, {FORM_KEY: {"paths": paths}})

    def serialize(self, path: Path) -> None:
        super().serialize(path)
        (path / f"passes-{self.passes}").mkdir()
        self.predictor.serialize(path / f"passes-{self.passes}")

    @classmethod
    def deserialize(cls, path: Path, **options: Any) -> "DropoutPredictor":
        [folder] = path.glob("passes-*")
        return cls(Predictor.deserialize(folder, **options), int(folder.name.removeprefix("passes-")))


def _dropout_layers(network: Any) -> list[Any]:
    from torch import nn

    return [
        layer
        for layer in network.modules()
        if (isinstance(layer, nn.Dropout) and layer.p)
        or (isinstance(layer, nn.RNNBase) and layer.dropout and layer.num_layers > 1)
    ]
