"""The `backtest` call."""

import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from os import PathLike
from pathlib import Path
from typing import Any

from gluonts_eval.backtesting.dispatch import complete, is_estimator
from gluonts_eval.backtesting.identity import describe
from gluonts_eval.backtesting.ledger import Ledger, anchored, claim
from gluonts_eval.backtesting.schedule import Schedule
from gluonts_eval.backtesting.series import entries_of
from gluonts_eval.backtesting.tasks import Job
from gluonts_eval.errors import InputError, require_count
from gluonts_eval.panel import Panel
from gluonts_eval.panel.cases import About
from gluonts_eval.panel.periods import default_stride, offset_of, step_name
from gluonts_eval.panel.validation import require_model_names


def backtest(
    models: Mapping[str, Any],
    data: Any,
    *,
    prediction_length: int,
    windows: int,
    stride: int | None = None,
    refit_every: int | None = None,
    num_samples: int = 500,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    is_return: bool | None = None,
    unit: str = "",
    own_cutoffs: bool = False,
    threads: int = 1,
    progress: bool = True,
) -> Panel:
    """Forecast each series' last `windows` windows with each model, from the past alone.

    `models` are GluonTS estimators, trained here once or every `refit_every` windows, or predictors, used
    as they are. `data` is a GluonTS dataset or a DataFrame with a column a series. `stride` defaults to
    the shortest without overlap that walks through the season. With `out`, work is stored as it finishes,
    and the same call resumes or extends it. `is_return` is read from the result of `log_returns`.
    `own_cutoffs` trains on each series up to its own origin, which is safe only for unrelated series.
    `threads` is torch's; it is fixed because it can change the last digits, and so the draws.

    If a model fails, the others finish first. Then its error is raised, carrying their work as `.panel`;
    a stored run returns their panel, with a warning and `panel.failures`.
    """
    counts = {"prediction_length": prediction_length, "windows": windows, "stride": stride, "refit_every": refit_every}
    counts |= {"num_samples": num_samples, "threads": threads}
    for name, count in counts.items():
        if count is not None or name not in ("stride", "refit_every"):
            require_count(name, count)
    require_count("seed", seed, 0)
    _require_models(models, prediction_length)
    attrs = getattr(data, "attrs", {})
    is_return = bool(attrs.get("is_return") if is_return is None else is_return)
    entries, lead_time = entries_of(data), max(getattr(model, "lead_time", 0) for model in models.values())
    counts["stride"] = stride = stride or default_stride(prediction_length, next(iter(entries.values()))["start"].freq)
    settings: dict[str, Any] = {name: count and int(count) for name, count in counts.items()}
    settings |= {"seed": int(seed), "lead_time": lead_time, "is_return": is_return, "own_cutoffs": bool(own_cutoffs)}

    schedule = Schedule.from_the_end(
        entries, int(prediction_length), windows, int(stride), refit_every, lead_time, own_cutoffs
    )
    about = About(
        tuple(range(1, prediction_length + 1)),
        unit,
        is_return,
        lead_time=lead_time,
        provenance={"reading": attrs.get("reading", "")},
    )
    folder = None if out is None else Path(out).absolute()
    with claim(folder) as manifest:
        if manifest is not None:
            schedule = anchored(schedule, manifest, settings, folder)
        for name, model in models.items():
            if is_estimator(model):
                schedule.require_training_data(name, model)
            _warn_of_another_frequency(name, model, schedule.freq)
        if not own_cutoffs and any(map(is_estimator, models.values())) and (note := schedule.training_note()):
            warnings.warn(note, stacklevel=2)
        ledger = Ledger(folder, manifest, schedule, settings, about)
        numbers = ledger.enrol({name: describe(model) for name, model in models.items()})
        jobs = {
            Job(name, numbers[name], schedule.horizon, int(num_samples), int(seed), threads, folder): m
            for name, m in models.items()
        }
        errors = complete(ledger, jobs, executor, progress)
        finished = [name for name in models if name not in errors]
        panel = ledger.panel(finished, list(errors)) if finished else None

    for name, error in errors.items():
        if panel is None or folder is None:
            kept = f" The finished models ({', '.join(finished)}) are in this error's .panel." if finished else ""
            error.add_note(f'Model "{name}" failed in the backtest.{kept}')
            error.panel = panel  # type: ignore[attr-defined]
            raise error
        warnings.warn(f'Model "{name}" failed and is left out: {panel.failures[name]}', stacklevel=2)
    assert panel is not None
    return panel


def _warn_of_another_frequency(name: str, model: Any, freq: Any) -> None:
    if isinstance(own := getattr(model, "freq", None), str) and step_name(offset_of(own)) != step_name(freq):
        warnings.warn(
            f'Model "{name}" is set up for freq="{own}", but the data has steps of {step_name(freq)}.', stacklevel=3
        )


def _require_models(models: Mapping[str, Any], prediction_length: int) -> None:
    if not isinstance(models, Mapping):
        raise InputError(f'Give the models by name, such as {{"deepar": estimator}}; got {type(models).__name__}.')
    require_model_names(models)
    for name, model in models.items():
        if isinstance(model, type) or not (hasattr(model, "predict") or hasattr(model, "train")):
            raise InputError(f'Model "{name}" is {model!r}. Give an instance of a GluonTS estimator or predictor.')
        if getattr(model, "prediction_length", prediction_length) != prediction_length:
            raise InputError(
                f'Model "{name}" forecasts {model.prediction_length} steps, but the backtest has '
                f"prediction_length={prediction_length}. Make them equal."
            )
