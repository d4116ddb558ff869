"""Training any estimator without side effects, and without losing an error."""

import copy
import inspect
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from gluonts_eval.errors import InputError, require_count
from gluonts_eval.models.prediction import as_float32, require_model
from gluonts_eval.models.randomness import isolated, set_seed
from gluonts_eval.panel.entries import Entry, cut, length
from gluonts_eval.panel.target import mostly_centred_noise
from gluonts_eval.present.formats import label
from gluonts_eval.readers.gluonts.datasets import as_dataset

MOST_CACHED_VALUES = 50_000_000
UNPICKLE = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
# In a backtest, the series that the fit may see. It reaches a callback however deeply its estimator is wrapped.
_KNOWN: ContextVar[Sequence[Entry]] = ContextVar("known", default=())
_IS_RETURN: ContextVar[bool | None] = ContextVar("is_return", default=None)
_BAR: ContextVar[Any] = ContextVar("bar", default=None)
DIVERGED = "Training did not converge: the loss became infinite or undefined, so an earlier epoch was kept."


def train(estimator: Any, data: Any, validation_data: Any = None, seed: int = 0, *, progress: bool = True) -> Any:
    """Train any GluonTS estimator as `backtest` does: seeded, quietly, and without leaving files.

    Features are computed once and cached, and an error in training is raised where GluonTS would return a half-trained
    network. The estimator and the global random generators are left as they were.

    Args:
        estimator: A GluonTS estimator.
        data: A GluonTS dataset, or a table as for `backtest`. Its values may be float64.
        validation_data: Likewise. With it, GluonTS keeps the epoch of the lowest validation loss.
        seed: The same seed gives the same predictor.
        progress: Whether to show a progress bar.

    Returns:
        The predictor.

    Raises:
        InputError: If `estimator` is not one, or the data is not a dataset.

    Examples:
        >>> returns = ge.log_returns(ge.datasets.crypto_daily())
        >>> ge.train(ge.models.Har(7), returns, progress=False).prediction_length
        7
    """
    from tqdm.auto import tqdm

    require_model("The estimator", estimator, "train")
    require_count("seed", seed, 0)
    validation = None if validation_data is None else as_dataset(validation_data)
    with tqdm(desc="Training", unit=" epochs", leave=False, disable=not progress) as bar, _holding(_BAR, bar):
        predictor, notes = fit(estimator, as_dataset(data), seed, validation)
    if DIVERGED in notes:
        warnings.warn(DIVERGED, stacklevel=2)
    return predictor


def holds_returns(dataset: Iterable[Entry]) -> bool:
    """As the backtest was told, or else whether most series are noise around zero, in any unit."""
    stated = _IS_RETURN.get()
    return mostly_centred_noise([np.asarray(entry["target"]) for entry in dataset]) if stated is None else stated


@contextmanager
def _holding(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def train_to_cutoff(
    estimator: Any, known: Sequence[Entry], seed: int, windows: int, horizon: int, is_return: bool | None
) -> tuple[Any, list[str]]:
    """A backtest's fit, from all that is `known`. An estimator that can validate does so on the last `windows`."""
    training, validation = known, None
    validates = "validation_data" in inspect.signature(estimator.train).parameters
    if windows and validates and getattr(estimator, "trains_at_random", True):
        training, validation = hold_out(known, windows, horizon, getattr(estimator, "lead_time", 0))
        if not validation:
            raise InputError(
                f"No series is long enough before the cut-off to hold out validation_windows={windows} of {horizon} "
                "steps and still train on two more. Hold out fewer."
            )
    with _holding(_KNOWN, known), _holding(_IS_RETURN, is_return):
        return fit(estimator, training, seed, validation)


def hold_out(dataset: Sequence[Entry], windows: int, horizon: int, lead_time: int) -> tuple[list[Entry], list[Entry]]:
    """The series without their last `windows`, and a copy that ends with each of those that has an outcome.

    A series that would keep too little to learn from is left whole.
    """
    training, validation = [], []
    for entry in dataset:
        rest = cut(entry, max(length(entry) - windows * horizon, 0), copy=False)
        if np.isfinite(np.atleast_2d(rest["target"])[0]).sum() < 2 * horizon + lead_time:
            training.append(entry)
            continue
        training.append(rest)
        copies = [cut(entry, length(entry) - window * horizon, copy=False) for window in range(windows)]
        validation += [each for each in copies if np.isfinite(each["target"][..., -horizon:]).any()]
    return training, validation


def require_known(validation: Sequence[Entry]) -> None:
    """In a backtest, refuses a callback's own data if it reaches past the cut-off."""
    known = {str(entry.get("item_id")): entry for entry in _KNOWN.get()}
    if not known:
        return
    ends = {name: entry["start"] + length(entry) for name, entry in known.items()}
    latest = max(ends.values())
    for number, entry in enumerate(validation):
        name = str(number if entry.get("item_id") is None else entry["item_id"])
        last, cutoff = entry["start"] + (length(entry) - 1), ends.get(name, latest)
        if last.start_time >= cutoff.start_time:
            raise InputError(
                f'The validation data of series "{name}" reaches {label(last)}, but this training may see nothing from '
                f"{label(cutoff)} on. Leave out the callback's data, and give validation_windows= to backtest."
            )


def fit(estimator: Any, dataset: Sequence[Entry], seed: int, validation: Any = None) -> tuple[Any, list[str]]:
    """The predictor, and notes on how its training went. The estimator is left as it was."""
    estimator = copy.deepcopy(estimator)
    with isolated():
        set_seed(seed)
        # GluonTS's torch estimators fail on float64, and not all of them train through Lightning.
        if any(base.__module__.startswith("gluonts.torch") for base in type(estimator).__mro__):
            dataset = [as_float32(entry) for entry in dataset]
            validation = validation and [as_float32(entry) for entry in validation]
        options = {} if validation is None else {"validation_data": validation}
        if torch := sys.modules.get("torch"):
            torch.set_grad_enabled(True)
        base = getattr(sys.modules.get("gluonts.torch.model.estimator"), "PyTorchLightningEstimator", ())
        if isinstance(estimator, base):
            return _train_with_lightning(estimator, dataset, options)
        predictor = estimator.train(dataset, **options)
        return predictor, list(getattr(predictor, "training_notes", ()))


def _train_with_lightning(estimator: Any, dataset: Sequence[Entry], options: dict[str, Any]) -> tuple[Any, list[str]]:
    from lightning.pytorch.callbacks import LambdaCallback, ProgressBar

    watch, own = Watch(getattr(estimator, "sizes_its_epochs", False)), estimator.trainer_kwargs
    callbacks = list(own.get("callbacks") or [])
    watching = LambdaCallback(
        on_exception=watch.on_exception, on_train_epoch_end=watch.on_train_epoch_end, on_train_end=watch.on_train_end
    )
    with tempfile.TemporaryDirectory() as scratch, _quiet(), ExitStack() as after_fit:
        watching.on_fit_end = lambda *_: _trust_own_checkpoint(after_fit)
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
            fits_in_memory = sum(entry["target"].size for entry in dataset) < MOST_CACHED_VALUES
            predictor = estimator.train(dataset, cache_data=fits_in_memory, **options)
        finally:
            # After its first checkpoint, GluonTS only logs an error and returns the half-trained network.
            if watch.error is not None:
                raise watch.error
    return predictor, watch.notes()


def _trust_own_checkpoint(until: ExitStack) -> None:
    """Before 0.17, GluonTS reloads objects from the checkpoint it has just written, which Lightning 2.6 refuses."""
    from gluonts import __version__

    if __version__ < "0.17" and UNPICKLE not in os.environ:
        os.environ[UNPICKLE] = "1"
        until.callback(os.environ.pop, UNPICKLE, None)


@contextmanager
def _quiet() -> Iterator[None]:
    with warnings.catch_warnings(), ExitStack() as restore:
        warnings.filterwarnings("ignore", module="lightning")
        for logger in map(
            logging.getLogger, ("lightning.pytorch", "lightning.fabric", "gluonts.torch.model.estimator")
        ):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


class Watch:
    """Remembers how a network's training went."""

    def __init__(self, sized_to_data: bool = False) -> None:
        self.sized_to_data = sized_to_data
        self.error: BaseException | None = None
        self.losses: list[float] = []
        # Each epoch's figure on held-out data, if that chose the epoch.
        self.scores: list[float] = []
        self.stopped_early = False

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        self.error = exception

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        if (bar := _BAR.get()) is not None:
            bar.total = bar.n + trainer.max_epochs - trainer.current_epoch
            bar.update()
        for name, values in (("train_loss", self.losses), ("val_loss", self.scores)):
            if name in trainer.callback_metrics:
                values.append(float(trainer.callback_metrics[name]))

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self.stopped_early = trainer.should_stop
        for callback in trainer.callbacks:
            if getattr(callback, "best_epoch", None) is not None and hasattr(callback, "history"):
                self.scores = callback.history.iloc[:, 0].tolist()

    def notes(self) -> list[str]:
        epochs = len(self.losses)
        if not np.isfinite(self.losses).all():
            return [DIVERGED]
        if self.scores and self.stopped_early:
            return []
        if 0 < epochs < 4:
            return [f"Training stopped after {epochs} epoch(s), too few to show that it converged."]
        if _is_falling(self.scores):
            return [f"The validation score was still improving after {epochs} epochs. More epochs may help."]
        if self.scores or self.sized_to_data or not _is_falling(self.losses):
            return []
        return [f"The training loss was still falling after {epochs} epochs. Validation can show if more would help."]


def _is_falling(values: list[float]) -> bool:
    """Whether their second half has a clear downward slope."""
    late = np.array(values[len(values) // 2 :])
    if len(late) < 4 or not np.isfinite(late).all():
        return False
    (slope, _), covariance = np.polyfit(np.arange(len(late)), late, 1, cov=True)
    return bool(slope < -4 * np.sqrt(covariance[0, 0]))
