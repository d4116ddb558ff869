"""The `backtest` call."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from os import PathLike
from pathlib import Path
from typing import Any

from gluonts_eval.backtesting.dispatch import Progress, complete
from gluonts_eval.backtesting.failures import add_note, require_room
from gluonts_eval.backtesting.folder import Earlier, claim, require_same_settings, stored_run, take_up
from gluonts_eval.backtesting.identity import identify
from gluonts_eval.backtesting.leaks import refuse_leaks
from gluonts_eval.backtesting.manifest import RunState
from gluonts_eval.backtesting.resume_check import recognise
from gluonts_eval.backtesting.saved_models import keep_model
from gluonts_eval.backtesting.schedule import Schedule
from gluonts_eval.backtesting.workers import is_estimator
from gluonts_eval.errors import InputError, require_count
from gluonts_eval.models.prediction import require_model
from gluonts_eval.panel import Panel, target
from gluonts_eval.panel.cases import About
from gluonts_eval.panel.entries import COVARIATES
from gluonts_eval.panel.periods import default_stride, offset_of, step_name
from gluonts_eval.panel.validation import require_model_names
from gluonts_eval.readers.gluonts.datasets import entries_of

MOST_SEEDS = 100


def backtest(
    models: Mapping[str, Any],
    data: Any,
    *,
    prediction_length: int,
    windows: int,
    stride: int | None = None,
    refit_every: int | None = None,
    validation_windows: int | None = None,
    past: Mapping[str, Any] | None = None,
    trust_covariates: bool = False,
    num_samples: int = 500,
    seed: int = 0,
    seeds: int | None = None,
    out: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    is_return: bool | None = None,
    unit: str = "",
    season: int | None = None,
    own_cutoffs: bool = False,
    threads: int = 1,
    progress: bool = True,
) -> Panel:
    """Forecast each series' last windows with each model, from the past alone.

    A window with no observed history, or after its series has stopped, is left out for all models and named.

    Args:
        models: By name, GluonTS estimators, which are trained here, or predictors, which are used as they are.
        data: A GluonTS dataset; a DataFrame with a time index and a column for each series; or a long table, with
            columns such as unique_id, ds and y.
        prediction_length: The steps in each window.
        windows: How many windows each series gets. A stored run gains more as its data grows.
        stride: The steps from one window's start to the next. By default `prediction_length`; for returns, the
            shortest without overlap that moves through the hours or weekdays. A stored run keeps its own.
        refit_every: Train again after this many windows. By default each estimator is trained once.
        validation_windows: Keep this many windows of each series, the last before each training's cut-off, out of
            the training data, and give them to the estimator as its validation data. `EarlyStopping("val_loss")`
            and a `ValidationScore` without data of its own need them. A stored run keeps its own.
        past: By name, covariates that are known only once their bar has closed, such as volume: frames with the
            data's dates and columns. A forecast gets them up to its last known bar, as `past_feat_dynamic_real`.
        trust_covariates: Vouch that `feat_dynamic_real` and `feat_dynamic_cat` were known a whole window in advance.
            Otherwise, on returns, one that gives away a return being forecast, its sign or its size, is refused.
        num_samples: The sample paths in each forecast.
        seed: Fixes every fit and every draw, whatever the order of the work.
        seeds: Train each estimator this many times, up to 100. The trainings count as one model: its scores are their
            mean, and tests allow for how they differ. By default once, or as often as in a stored run.
        out: A folder in which work is stored as it finishes. The same call then resumes the run, or extends it
            with new models, series or dates.
        executor: Any `concurrent.futures.Executor`, to share the work among processes or machines.
        is_return: Whether the values are returns, which are shown in basis points and get VaR. By default the
            values decide. A stored run keeps its own answer.
        unit: The unit to print, such as "MW". Give "%" for returns in percent.
        season: The lag at which each series' scale, and so its MASE, is measured. By default GluonTS's.
        own_cutoffs: Train on each series up to its own first origin. That is safe only for unrelated series.
        threads: How many threads torch uses. It is fixed because it can change the last digits, and so the draws.
        progress: Whether to show a progress bar.

    Returns:
        A panel of every model's forecasts and the outcomes. With `out`, the forecasts stay on disk, and a model
        that failed is left out with a warning and listed in `panel.failures`.

    Raises:
        InputError: If the data is too short, a covariate leaks or does not match it, the run would not fit in memory
            or on the disk, or `out` holds something else: other settings, another past, or another model under the
            same name.
        OSError: If the run cannot be written, as on a full disk. What was stored is kept.
        concurrent.futures.BrokenExecutor: If a worker died. What was stored is kept.
        Exception: A model's own error, once the others have finished, if there is no `out` or no other model.
            Their work is in its `.panel`.

    Examples:
        >>> returns = ge.log_returns(ge.datasets.crypto_daily())
        >>> models = {"ewma": ge.models.Ewma(7), "bootstrap": ge.models.Bootstrap(7)}
        >>> panel = ge.backtest(models, returns, prediction_length=7, windows=4, num_samples=50, progress=False)
        >>> panel.models, panel.windows
        (('ewma', 'bootstrap'), 4)
    """
    counts = {"prediction_length": prediction_length, "windows": windows, "stride": stride, "refit_every": refit_every}
    counts |= {
        "num_samples": num_samples,
        "threads": threads,
        "season": season,
        "validation_windows": validation_windows,
    }
    for name, count in counts.items():
        if count is not None or name not in ("stride", "refit_every", "season", "validation_windows"):
            require_count(name, count)
    require_count("seed", seed, 0)
    require_count("seeds", 1 if seeds is None else seeds, maximum=MOST_SEEDS)
    _require_models(models, prediction_length)
    settings: dict[str, Any] = {name: count and int(count) for name, count in counts.items()}
    settings |= {"seed": int(seed), "is_return": is_return, "own_cutoffs": bool(own_cutoffs)}
    settings["lead_time"] = max(getattr(model, "lead_time", 0) for model in models.values())
    folder = None if out is None else Path(out).expanduser().resolve()
    stored = folder and stored_run(folder)
    entries = entries_of(data, past, stored["freq"] if stored else "")
    reading = getattr(data, "attrs", {}).get("reading", "")

    with claim(folder) as manifest:
        earlier = take_up(folder, manifest, entries)
        state = _plan(folder, earlier, settings, unit, reading)
        if state.settings["is_return"] and not trust_covariates:
            refuse_leaks(earlier.entries, prediction_length + settings["lead_time"])
        remarks = earlier.remarks + _check_models(models, state.schedule)
        models = state.with_seeds(models, seeds)
        owners = [Progress.of(state, name, model, identify(model), executor) for name, model in models.items()]
        _require_room(state, owners)
        remarks += [recognise(state, owner) for owner in owners]
        if state.revised:
            remarks.append(f"This data revises {state.revised:,} stored outcome(s). They were updated.")
        for remark in filter(None, remarks):
            warnings.warn(remark, stacklevel=2)
        state.begin({owner.job.name: owner.identity for owner in owners if owner.error is None})
        for owner in owners:
            if folder and owner.error is None and owner.job.name not in state.seed_of:
                keep_model(folder, state.entry(owner.job.name), owner.model)
        complete(state, owners, progress)
        errors = {owner.job.name: owner.error for owner in owners if owner.error is not None}
        finished = [name for name in models if name not in errors]
        panel = state.panel(finished, list(errors)) if finished else None

    for name, error in errors.items():
        if panel is None or folder is None:
            kept = f" The finished models ({', '.join(finished)}) are in this error's .panel." if finished else ""
            add_note(error, f'Model "{name}" failed in the backtest.{kept}')
            error.panel = panel  # type: ignore[attr-defined]
            raise error
        why = " ".join([panel.failures[name], *getattr(error, "__notes__", [])])
        warnings.warn(f'Model "{name}" failed and is left out: {why}', stacklevel=2)
    assert panel is not None
    _warn_of_unread_fields(panel, {field for entry in entries.values() for field in COVARIATES if field in entry})
    return panel


def _plan(folder: Path | None, earlier: Earlier, given: Mapping[str, Any], unit: str, reading: str) -> RunState:
    """What the call leaves open is taken from the stored run, or else from the data."""
    settings, entries, manifest = dict(given), earlier.entries, earlier.manifest
    freq, horizon = next(iter(entries.values()))["start"].freq, settings["prediction_length"]
    if manifest is not None:
        unit = unit or manifest["about"]["unit"]
    if manifest is None or settings["is_return"] is not None:
        values = [entry["target"] for entry in entries.values()]
        settings["is_return"] = target.is_return(values, freq, settings["is_return"], unit)
    if manifest is None or folder is None:
        settings["stride"] = settings["stride"] or (default_stride(horizon, freq) if settings["is_return"] else horizon)
        schedule = Schedule.unplaced(entries, settings).from_the_end(settings["windows"])
    else:
        stored = manifest["backtest"]["settings"]
        kept = ("stride", "is_return", "season", "validation_windows")
        settings |= {key: stored.get(key) for key in kept if settings[key] is None}
        schedule = Schedule.unplaced(entries, stored).continuing(manifest["backtest"], set(earlier.last_origins))
        require_same_settings(stored, settings, schedule.windows, folder)
    steps, facts = tuple(range(1, horizon + 1)), {key: settings[key] for key in ("is_return", "lead_time", "season")}
    return RunState(folder, earlier, schedule, settings, About(steps, unit, **facts, provenance={"reading": reading}))


def _check_models(models: Mapping[str, Any], schedule: Schedule) -> list[str]:
    """Refuses an estimator that has too little to learn from. Returns what deserves a warning."""
    remarks, step = [], step_name(schedule.freq)
    for name, model in models.items():
        if is_estimator(model):
            schedule.require_training_data(name, model)
        if isinstance(own := getattr(model, "freq", None), str) and step_name(offset_of(own)) != step:
            remarks.append(f'Model "{name}" is set up for freq="{own}", but the data has steps of {step}.')
    if not schedule.own_cutoffs and any(map(is_estimator, models.values())):
        remarks.append(schedule.training_note)
    return remarks


def _require_room(state: RunState, owners: Sequence[Progress]) -> None:
    left, sizes = [], []
    for owner in owners:
        left.append(sum(len(rows) for part, rows in state.parts.items() if part not in owner.parts))
        output = getattr(owner.model, "distr_output", None) or getattr(owner.model, "forecast_generator", None)
        width = len(getattr(output, "quantiles", ())) or owner.job.num_samples
        sizes.append(owner.job.horizon * next((part["form"]["width"] for part in owner.parts.values()), width))
    require_room(left, sizes, max(sizes) * max(map(len, state.parts.values())), state.folder)


def _warn_of_unread_fields(panel: Panel, given: set[str]) -> None:
    read = [model.record.get("fields_read") for model in panel.forecasts.values()]
    if None not in read and (unread := given.difference(*(fields or () for fields in read))):
        warnings.warn(
            f"The data has {' and '.join(sorted(unread))}, which no model read: the forecasts are the same without. "
            "Use a model that takes these covariates, and tell it how many there are.",
            stacklevel=3,
        )


def _require_models(models: Mapping[str, Any], prediction_length: int) -> None:
    if not isinstance(models, Mapping):
        raise InputError(f'Give the models by name, such as {{"deepar": estimator}}; got {type(models).__name__}.')
    require_model_names(models)
    for name, model in models.items():
        require_model(f'Model "{name}"', model, "train", "predict")
        if getattr(model, "prediction_length", prediction_length) != prediction_length:
            raise InputError(
                f'Model "{name}" forecasts {model.prediction_length} steps, but the backtest has '
                f"prediction_length={prediction_length}. Make them equal."
            )
