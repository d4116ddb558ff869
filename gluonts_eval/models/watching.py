"""A Lightning callback that remembers how training went. Importing this module loads torch."""

from typing import Any

import numpy as np
from lightning.pytorch import Callback


class Watch(Callback):
    def __init__(self) -> None:
        self.error: BaseException | None = None
        self.losses: list[float] = []

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        self.error = exception

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        if "train_loss" in trainer.callback_metrics:
            self.losses.append(float(trainer.callback_metrics["train_loss"]))

    def notes(self) -> list[str]:
        if not np.isfinite(self.losses).all():
            return ["Training did not converge: the loss became infinite or undefined, so an earlier epoch was kept."]
        if 0 < len(self.losses) < 4:
            return [f"Training stopped after {len(self.losses)} epoch(s), too few to show that it converged."]
        late = np.array(self.losses[len(self.losses) // 2 :])
        if len(late) >= 4:
            (slope, _), covariance = np.polyfit(np.arange(len(late)), late, 1, cov=True)
            if slope < -4 * np.sqrt(covariance[0, 0]):
                return [
                    f"The training loss was still falling after {len(self.losses)} epochs: it had not converged, or "
                    "was memorising the data."
                ]
        return []
