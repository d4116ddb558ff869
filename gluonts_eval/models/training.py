"""Training any estimator without side effects, and without losing an error."""

import copy
import logging
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from gluonts_eval.models.prediction import in_single_precision
from gluonts_eval.models.randomness import isolated, set_seed

MOST_CACHED_VALUES = 50_000_000


def train(estimator: Any, dataset: Sequence[dict[str, Any]], seed: int) -> tuple[Any, list[str]]:
    """The predictor, and notes on how its training went. The estimator is left as it was."""
    estimator = copy.deepcopy(estimator)
    with isolated():
        set_seed(seed)
        base = getattr(sys.modules.get("gluonts.torch.model.estimator"), "PyTorchLightningEstimator", ())
        if isinstance(estimator, base):
            return _train_network(estimator, [in_single_precision(entry) for entry in dataset])
        predictor = estimator.train(dataset)
        return predictor, list(getattr(predictor, "training_notes", ()))


def _train_network(estimator: Any, dataset: Sequence[dict[str, Any]]) -> tuple[Any, list[str]]:
    import torch

    from gluonts_eval.models.watching import Watch

    watch, own = Watch(), estimator.trainer_kwargs
    with tempfile.TemporaryDirectory() as scratch, _quiet(), torch.enable_grad():
        silent = {
            "default_root_dir": scratch,
            "logger": False,
            "enable_progress_bar": False,
            "enable_model_summary": False,
        }
        # One device: on several, Lightning would start the caller's whole script again for each.
        estimator.trainer_kwargs = silent | {"devices": 1} | own | {"callbacks": [*own.get("callbacks", []), watch]}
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
