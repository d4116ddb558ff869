"""Scoring a network's forecasts after each epoch. Importing this loads torch."""

import inspect
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from gluonts.itertools import batcher
from gluonts.torch.model.estimator import PyTorchLightningEstimator
from lightning.pytorch.callbacks import Callback, Checkpoint, EarlyStopping

from gluonts_eval.analysis.coverage import coverage
from gluonts_eval.analysis.score import Metrics, as_metrics, score
from gluonts_eval.errors import InputError, name_some, require_count
from gluonts_eval.metrics.metric import Metric
from gluonts_eval.models.prediction import context_length, forecast_many
from gluonts_eval.models.randomness import isolated
from gluonts_eval.models.training import require_known
from gluonts_eval.panel import Panel
from gluonts_eval.panel.entries import Entry, cut, length
from gluonts_eval.readers.gluonts.pairing import SplitWindow
from gluonts_eval.readers.gluonts.rolling import Copy
from gluonts_eval.stats.arrays import as_levels

BATCH = 100
# What the network is given, and the series through the steps that it forecasts.
Pair = tuple[Entry, Entry]


class ValidationScore(Callback):
    """A Lightning callback that scores real forecasts after each epoch, and keeps the best epoch's weights.

    Give it to any GluonTS torch estimator in `trainer_kwargs={"callbacks": [...]}`. It logs each metric as
    `val_<name>`. Training draws the same random numbers as without it.

    Args:
        validation_data: A GluonTS dataset, of which the last window of each series is forecast, or a `TestData`
            with any number of windows. By default, the validation data that the estimator is trained with: that of
            `train`, or the `validation_windows` of `backtest`.
        metrics: A name or a `Metric`, or several. The first chooses the epoch, lower being better. "coverage" may
            follow it.
        patience: Stop after this many epochs without a better score. By default training runs to its end.
        level: Of the central interval whose "coverage" is logged.
        num_samples: The sample paths in each forecast, if the network draws any.

    Attributes:
        best_score: The lowest score of the first metric in the last training, to return to Optuna. NaN before it.
        best_epoch: The epoch with that score, counted from 0.
        history: A table of the logged values, with a row for each epoch: its best, if it was validated several times.

    Raises:
        InputError: If a metric is not known, or "coverage" comes first. In training: if there is no window to
            score, or in a backtest if `validation_data` reaches past the cut-off.

    Examples:
        >>> series = {"start": pd.Period("2024-01-01", "D"), "target": np.sin(np.arange(100))}
        >>> check = ge.ValidationScore([series], ["crps", "coverage"], patience=3)
        >>> options = {"callbacks": [check], "enable_progress_bar": False, "enable_model_summary": False}
        >>> model = ge.models.DeepAR(5, epochs=2, num_batches_per_epoch=1, trainer_kwargs=options)
        >>> predictor = model.train([series | {"target": series["target"][:-5]}])
        >>> list(check.history), bool(check.best_score == check.history["val_crps"].min())
        (['val_crps', 'val_coverage'], True)
    """

    def __init__(
        self,
        validation_data: Any = None,
        metrics: Metrics = "crps",
        *,
        patience: int | None = None,
        level: float = 0.8,
        num_samples: int = 100,
    ) -> None:
        if isinstance(validation_data, pd.DataFrame | pd.Series | str | Metric):
            raise InputError(
                f"validation_data is a {type(validation_data).__name__}. Give a GluonTS dataset, such as "
                "PandasDataset(dict(frame)), or leave it out and name the metrics with metrics=."
            )
        self.metrics = [metrics] if isinstance(metrics, str | Metric) else list(metrics)
        if not self.metrics or self.metrics[0] == "coverage":
            raise InputError('The first metric chooses the epoch, so it must be a loss: metrics=["crps", "coverage"].')
        self._losses = as_metrics([metric for metric in self.metrics if metric != "coverage"])
        require_count("patience", 1 if patience is None else patience)
        require_count("num_samples", num_samples, 2)
        as_levels(level, "level")
        self.validation_data = list(validation_data) if isinstance(validation_data, Iterator) else validation_data
        self.patience, self.level, self.num_samples = patience, level, num_samples
        self._forget()

    @property
    def history(self) -> pd.DataFrame:
        """The logged values, with a row for each epoch."""
        return pd.DataFrame.from_dict(self._logged, orient="index").rename_axis("epoch")

    def _forget(self) -> None:
        self.best_score, self.best_epoch = float("nan"), None
        self._checked_at = -1
        self._logged: dict[int, dict[str, float]] = {}
        self._release()

    def _release(self) -> None:
        self._predictor: Any = None
        self._network: Any = None
        self._weights: Any = None
        self._windows: list[Pair] = []

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        self._forget()
        call = _training_call()
        estimator = call["self"]
        data = call["validation_data"] if self.validation_data is None else self.validation_data
        if data is None:
            raise InputError(
                "ValidationScore has no data. Give it some, or give validation_data= to train, or "
                "validation_windows= to backtest."
            )
        # A second network forecasts, so that the one in training keeps its mode and its device.
        with isolated():
            self._network = estimator.create_lightning_module()
            self._predictor = estimator.create_predictor(estimator.create_transformation(), self._network)
            windows = list(_windows(data, self._predictor.prediction_length, self._predictor.lead_time))
            seen = _trained_on(windows, call["training_data"])
        if self.validation_data is not None:
            require_known([whole for _, whole in windows])
        self._windows = [window for window in windows if _can_be_scored(*window, self._predictor)]
        if not self._windows:
            raise InputError(
                f"None of the {len(windows)} validation windows has both recent history and an observed outcome. "
                f"Give whole series, of which the last {self._predictor.prediction_length} steps are forecast."
            )
        if seen:
            warnings.warn(
                f"The validation windows of {name_some(seen)} are in the training data too, so their score cannot "
                "show memorising. Train without them; in a backtest, validation_windows= does that.",
                stacklevel=1,
            )
        if lost := len(windows) - len(self._windows):
            warnings.warn(
                f"{lost} of {len(windows)} validation windows lack recent history or an outcome, and are not scored.",
                stacklevel=1,
            )

    def on_validation_epoch_end(self, trainer: Any, module: Any) -> None:
        # This comes before on_validation_end, where Optuna's pruning and ModelCheckpoint read the score.
        if not trainer.sanity_checking:
            self._check(trainer, module)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        if self._checked_at == trainer.global_step:
            return
        self._check(trainer, module)
        # No validation loop ran, so a callback that waits for its end would never see this score.
        for callback in trainer.callbacks:
            watches = getattr(callback, "monitor", None) in self._logged.get(trainer.current_epoch, ())
            if watches and not isinstance(callback, Checkpoint | EarlyStopping):
                callback.on_validation_end(trainer, module)

    def _check(self, trainer: Any, module: Any) -> None:
        self._checked_at = trainer.global_step
        epoch, weights = trainer.current_epoch, module.state_dict()
        if self._weights and not all(weight.isfinite().all() for weight in module.parameters()):
            # Training has diverged, and no later epoch can recover.
            trainer.should_stop = True
            return
        self._network.load_state_dict(weights)
        values = self._scores()
        module.log_dict(values, prog_bar=True)
        name, value = next(iter(values.items()))
        if not self._logged.get(epoch, {}).get(name, np.nan) <= value:
            self._logged[epoch] = values
        if value < np.nan_to_num(self.best_score, nan=np.inf):
            self.best_score, self.best_epoch = value, epoch
            self._weights = {name: weight.to("cpu", copy=True) for name, weight in weights.items()}
        elif self.patience and self.best_epoch is not None and epoch - self.best_epoch >= self.patience:
            trainer.should_stop = True

    def on_fit_end(self, trainer: Any, module: Any) -> None:
        if self._weights:
            module.load_state_dict(self._weights)
            _keep_weights(trainer)
        else:
            warnings.warn(
                f'No epoch had a finite validation "{self._losses[0].name}", so GluonTS chose the epoch by its loss.',
                stacklevel=1,
            )
        self._release()

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        # With a checkpoint to go back to, GluonTS would hide the error and return another epoch than the best.
        _keep_weights(trainer)
        self._release()

    def _scores(self) -> dict[str, float]:
        forecasts = []
        with isolated():
            # Every epoch gets the same draws, so that luck does not choose among them.
            for rows in batcher(range(len(self._windows)), BATCH):
                known = [self._windows[row][0] for row in rows]
                forecasts += forecast_many(self._predictor, known, rows, self.num_samples)
        actuals = [
            SplitWindow(Copy.of(whole), 0, np.shape(known["target"])[-1], whole["target"].shape[-1])
            for known, whole in self._windows
        ]
        panel = Panel.from_gluonts(actuals, forecasts)
        table = score(panel, metrics=self._losses).table
        values = {f"val_{loss.name}": float(table[loss.name].iloc[0]) for loss in self._losses}
        if "coverage" in self.metrics:
            values["val_coverage"] = float(coverage(panel, levels=[self.level], by=None).table["coverage"].iloc[0])
        return values


def _training_call() -> dict[str, Any]:
    """The variables of the estimator's `train_model`. Lightning shows a callback only the network, which cannot
    forecast from a dataset without its estimator."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "train_model" and isinstance(frame.f_locals.get("self"), PyTorchLightningEstimator):
            return {name: frame.f_locals.get(name) for name in ("self", "training_data", "validation_data")}
    raise InputError(
        "ValidationScore must run in the process that calls a GluonTS estimator's train. Give it in that "
        "estimator's trainer_kwargs, with a strategy that does not spawn."
    )


def _keep_weights(trainer: Any) -> None:
    """After fitting, GluonTS loads the best file of its own checkpoint callback, which comes first, if it has one."""
    if trainer.checkpoint_callback:
        trainer.checkpoint_callback.best_model_path = ""


def _windows(data: Any, horizon: int, lead_time: int) -> Iterator[Pair]:
    if hasattr(data, "label"):
        if data.prediction_length != horizon + lead_time:
            raise InputError(
                f"The validation windows have {data.prediction_length} steps, but the estimator forecasts "
                f"{horizon + lead_time} ahead. Make them equal."
            )
        for known, label in data:
            yield known, known | {"target": np.concatenate([known["target"], label["target"]], axis=-1)}
    else:
        for entry in data:
            known = cut(entry, max(length(entry) - horizon - lead_time, 0), horizon + lead_time)
            yield known, entry | {"target": np.asarray(entry["target"])}


def _trained_on(windows: list[Pair], training_data: Any) -> list[str]:
    """The training series that hold a whole validation series. Values tell, as ids are often absent."""
    ends: dict[Any, set[int]] = {}
    held = set()
    for _, whole in windows:
        ends.setdefault(whole["start"], set()).add(whole["target"].shape[-1])
        held.add(hash(whole["target"].astype(np.float32).tobytes()))
    seen = []
    for number, entry in enumerate(training_data):
        target = np.asarray(entry["target"], np.float32)
        stops = [stop for stop in ends.get(entry["start"], ()) if stop <= target.shape[-1]]
        # Two series that never move are alike without being the same.
        if any(hash(target[..., :stop].tobytes()) in held for stop in stops) and np.nanstd(target) > 0:
            seen.append(str(entry.get("item_id", number)))
    return seen


def _can_be_scored(known: Entry, whole: Entry, predictor: Any) -> bool:
    recent = np.asarray(known["target"])[..., -(context_length(predictor) or 0) :]
    return bool(np.isfinite(recent).any() and np.isfinite(whole["target"][..., -predictor.prediction_length :]).any())
