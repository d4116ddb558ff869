"""Estimators whose training is as long as their data deserves. Importing this module loads torch."""

from typing import Any

import numpy as np
from gluonts.torch import DeepAREstimator, SimpleFeedForwardEstimator

VALUES_PER_EPOCH, FEWEST_EPOCHS, MOST_EPOCHS = 500, 4, 30


class _SizedToData:
    """A network that sees each value dozens of times memorises it, and its intervals collapse."""

    trainer_kwargs: dict[str, Any]

    def train_model(self, training_data: Any, *arguments: Any, **options: Any) -> Any:
        given = self.trainer_kwargs
        values = sum(np.isfinite(entry["target"]).sum() for entry in training_data)
        epochs = given["max_epochs"] or int(np.clip(round(values / VALUES_PER_EPOCH), FEWEST_EPOCHS, MOST_EPOCHS))
        self.trainer_kwargs = given | {"max_epochs": epochs}
        try:
            return super().train_model(training_data, *arguments, **options)  # type: ignore[misc]
        finally:
            self.trainer_kwargs = given


class SizedDeepAR(_SizedToData, DeepAREstimator):
    pass


class SizedFeedForward(_SizedToData, SimpleFeedForwardEstimator):
    pass
