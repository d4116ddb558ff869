"""Training any estimator without side effects, and without losing an error."""

import copy
import logging
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gluonts_eval.models.prediction import in_single_precision
from gluonts_eval.models.randomness import isolated, set_seed

MOST_CACHED_VALUES = 50_000_000


def train(estimator: Any, dataset: Sequence[dict[str, Any]], seed: int) -> tuple[Any, list[str]]:
    """The predictor, and notes on how its training went. The estimator is left as it was."""
    estimator = copy.deepcopy(estimator)
    with isolated():
        set_seed(seed)
        # GluonTS's torch estimators fail on float64, and not all of them train through Lightning.
        if any(base.__module__.startswith("gluonts.torch") for base in type(estimator).__mro__):
            dataset = [in_single_precision(entry) for entry in dataset]
        if torch := sys.modules.get("torch"):
            torch.set_grad_enabled(True)
        base = getattr(sys.modules.get("gluonts.torch.model.estimator"), "PyTorchLightningEstimator", ())
        if isinstance(estimator, base):
            return _train_with_lightning(estimator, dataset)
        predictor = estimator.train(dataset)
        return predictor, list(getattr(predictor, "training_notes", ()))


def _train_with_lightning(estimator: Any, dataset: Sequence[dict[str, Any]]) -> tuple[Any, list[str]]:
    from lightning.pytorch.callbacks import LambdaCallback, ProgressBar

    watch, own = Watch(), estimator.trainer_kwargs
    callbacks = list(own.get("callbacks") or [])
    watching = LambdaCallback(on_exception=watch.on_exception, on_train_epoch_end=watch.on_train_epoch_end)
    with tempfile.TemporaryDirectory() as scratch, _quiet():
        defaults = {
            "default_root_dir": scratch,
            # Callbacks such as LearningRateMonitor refuse to run without a logger.
            "logger": bool(callbacks),
            "enable_progress_bar": any(isinstance(callback, ProgressBar) for callback in callbacks),
            "enable_model_summary": False,
            # On several devices, Lightning would start the caller's whole script again for each.
            "devices": 1,
        }
        estimator.trainer_kwargs = defaults | own | {"callbacks": [*callbacks, watching]}
        try:
            # Without the cache, GluonTS rebuilds a whole series' features for every training window.
            predictor = estimator.train(
                dataset, cache_data=sum(entry["target"].size for entry in dataset) < MOST_CACHED_VALUES
            )
        finally:
            # After its first checkpoint, GluonTS only logs an error and returns the half-trained network.
            if watch.error is not None:
                raise watch.error
    return predictor, watch.notes()


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = [
        logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric", "gluonts.torch.model.estimator")
    ]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


class Watch:
    """Remembers how a network's training went."""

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
