"""Handing a backtest's tasks to an executor, and gathering what comes back."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field
from typing import Any

from tqdm.auto import tqdm

from gluonts_eval.backtesting import tasks
from gluonts_eval.backtesting.ledger import Ledger
from gluonts_eval.backtesting.series import cut
from gluonts_eval.backtesting.tasks import Job
from gluonts_eval.panel.store import Json

# Bounds how much data waits in the executor's queue; which worker runs what is the executor's business.
TASKS_IN_FLIGHT = 512


@dataclass
class Progress:
    """One model's way through the run."""

    job: Job
    model: Any
    parts: dict[int, Json]
    fits: dict[int, Json] = field(default_factory=dict)
    error: Exception | None = None


@dataclass(frozen=True)
class Task:
    owner: Progress
    work: Callable[..., Any]
    number: int
    """Of the fit or the part."""
    predictor: Any = None


def is_estimator(model: Any) -> bool:
    return not hasattr(model, "predict")


def complete(
    ledger: Ledger, models: Mapping[Job, Any], executor: Executor | None, progress: bool
) -> dict[str, Exception]:
    """Do what is left of each model's work. Returns the errors of the models that failed."""
    owners = [
        Progress(job, model, {part: record for part in ledger.parts if (record := tasks.stored_part(job, part))})
        for job, model in models.items()
    ]
    queue = deque(task for owner in owners for task in _first_tasks(ledger, owner))
    done = sum(len(ledger.parts[part]) for owner in owners for part in owner.parts)
    for owner in owners:
        _settle(ledger, owner)
    with tqdm(
        total=len(ledger.cases) * len(owners),
        initial=done,
        unit=" forecasts",
        disable=not progress,
        leave=False,
        mininterval=0.1 if sys.stderr.isatty() else 5,
    ) as bar:
        for task, future in _run(ledger, queue, executor, bar):
            owner = task.owner
            if owner.error is not None:
                continue
            if isinstance(error := future.exception(), Exception):
                owner.error = error
                ledger.fail(owner.job.name, error)
            elif task.work is tasks.fit_model:
                predictor, owner.fits[task.number] = future.result()
                # To the front, so that a fitted model is used, and let go, before the next is fitted.
                queue.extendleft(
                    Task(owner, tasks.forecast_part, part, predictor)
                    for part in _left(ledger, owner)[task.number][::-1]
                )
            else:
                owner.parts[task.number] = future.result()
                bar.update(len(ledger.parts[task.number]))
                _settle(ledger, owner)
    return {owner.job.name: owner.error for owner in owners if owner.error is not None}


def _left(ledger: Ledger, owner: Progress) -> dict[int, list[int]]:
    """The parts still to forecast, by fit."""
    fits, left = ledger.cases["fit"].to_numpy(), dict[int, list[int]]()
    for part, rows in ledger.parts.items():
        if part not in owner.parts:
            left.setdefault(int(fits[rows[0]]), []).append(int(part))
    return left


def _first_tasks(ledger: Ledger, owner: Progress) -> list[Task]:
    left = _left(ledger, owner)
    if not is_estimator(owner.model):
        return [Task(owner, tasks.forecast_part, part, owner.model) for parts in left.values() for part in parts]
    owner.fits = {
        fit: record for fit in map(int, ledger.cases["fit"].unique()) if (record := tasks.stored_fit(owner.job, fit))
    }
    return [Task(owner, tasks.fit_model, fit) for fit in left]


def _settle(ledger: Ledger, owner: Progress) -> None:
    if len(owner.parts) == len(ledger.parts):
        try:
            ledger.finish(owner.job.name, [owner.parts[part] for part in ledger.parts], owner.fits)
        except ValueError as error:
            owner.error = error
            ledger.fail(owner.job.name, error)


def _arguments(ledger: Ledger, task: Task) -> tuple[Any, ...]:
    entries = ledger.schedule.entries
    if task.work is tasks.fit_model:
        known = [cut(entries[name], stop) for name, stop in ledger.schedule.known(task.number).items() if stop]
        return task.owner.job, task.number, task.owner.model, known
    cases = ledger.cases.iloc[ledger.parts[task.number]]
    return (
        task.owner.job,
        task.number,
        task.predictor,
        {name: entries[name] for name in cases["series"].unique()},
        cases,
    )


def _run(ledger: Ledger, queue: deque[Task], executor: Executor | None, bar: Any) -> Iterator[tuple[Task, Future[Any]]]:
    """Finished tasks, as they finish. The caller may add to the queue meanwhile."""
    running: dict[Future[Any], Task] = {}
    try:
        while queue or running:
            while queue and len(running) < (TASKS_IN_FLIGHT if executor else 1):
                if (task := queue.popleft()).owner.error is None:
                    doing = f"{'Training' if task.work is tasks.fit_model else 'Forecasting'} {task.owner.job.name}"
                    bar.set_description_str(doing, refresh=doing != getattr(bar, "desc", doing))
                    running[(executor.submit if executor else _here)(task.work, *_arguments(ledger, task))] = task
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future
    finally:
        for future in running:
            future.cancel()


def _here(work: Callable[..., Any], *arguments: Any) -> Future[Any]:
    future: Future[Any] = Future()
    try:
        future.set_result(work(*arguments))
    except Exception as error:
        future.set_exception(error)
    return future
