"""Handing a backtest's tasks to an executor, and gathering what comes back."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import cached_property
from pickle import PicklingError
from typing import Any

from tqdm.auto import tqdm

from gluonts_eval.backtesting import workers
from gluonts_eval.backtesting.failures import raise_if_systemic
from gluonts_eval.backtesting.identity import Identity
from gluonts_eval.backtesting.manifest import RunState
from gluonts_eval.backtesting.workers import Job, Pickled, is_estimator
from gluonts_eval.store.manifest import FitRecord, Receipt

# Bounds how much data waits in the executor's queue; which worker runs what is the executor's business.
TASKS_IN_FLIGHT = 512


@dataclass
class Progress:
    """One model's way through the run."""

    job: Job
    model: Any
    identity: Identity
    executor: Executor | None
    parts: dict[int, Receipt] = field(default_factory=dict)
    fits: dict[int, FitRecord] = field(default_factory=dict)
    error: Exception | None = None

    @classmethod
    def of(cls, state: RunState, name: str, model: Any, identity: Identity, executor: Executor | None) -> "Progress":
        """With the parts that earlier calls have stored."""
        job = state.job(name)
        parts = {part: receipt for part in state.parts if (receipt := workers.stored_part(job, part))}
        return cls(job, model, identity, executor, parts)

    @cached_property
    def sent(self) -> Any:
        """The model as its tasks take it."""
        return Pickled(self.model) if isinstance(self.executor, ProcessPoolExecutor) else self.model

    @property
    def lead_time(self) -> int:
        return getattr(self.model, "lead_time", 0)

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if self.executor:
            return self.executor.submit(work, *arguments)
        future: Future[Any] = Future()
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def start_fit(self, state: RunState, fit: int, afresh: bool = False) -> Future[Any]:
        """A fit that has served before is made from the data as it was then."""
        served = [receipt.get("edition", 0) for part in state.parts_of[fit] if (receipt := self.parts.get(part))]
        recorded = state.entry(self.job.name).get("fits", {}).get(str(fit))
        edition = min(served, default=state.edition) if recorded is None else recorded.get("edition", 0)
        dataset = replace(state.schedule, entries=state.entries(edition)).training_data(fit, self.lead_time)
        return self.submit(workers.fit_model, replace(self.job, edition=edition), fit, self.sent, dataset, afresh)

    def fail(self, error: Exception) -> None:
        raise_if_systemic(error)
        self.error = error


@dataclass(frozen=True)
class Task:
    owner: Progress
    fit: int
    part: int | None = None
    """None for the fit itself."""
    predictor: Any = None
    """None for the owner's own model."""

    def start(self, state: RunState) -> Future[Any]:
        owner = self.owner
        if self.part is None:
            return owner.start_fit(state, self.fit)
        predictor = owner.sent if self.predictor is None else self.predictor
        return owner.submit(workers.forecast_part, owner.job, self.part, predictor, *state.part(self.part))


def complete(state: RunState, owners: Sequence[Progress], progress: bool) -> None:
    """Do what is left of each model's work. A model that fails is left with its `error`."""
    working = [owner for owner in owners if owner.error is None]
    queue = deque(task for owner in working for task in _first_tasks(state, owner))
    for owner in working:
        _settle(state, owner)
    with tqdm(
        total=len(state.cases) * len(working),
        initial=sum(len(state.parts[part]) for owner in working for part in owner.parts),
        unit=" forecasts",
        disable=not progress,
        leave=False,
        mininterval=0.1 if sys.stderr.isatty() else 5,
    ) as bar:
        for task, future in _run(state, queue, bar):
            owner = task.owner
            if owner.error is not None:
                continue
            if isinstance(error := future.exception(), Exception):
                owner.fail(error)
            elif task.part is None:
                predictor, owner.fits[task.fit] = future.result()
                # To the front, so that a fitted model is used, and let go, before the next is fitted.
                queue.extendleft(Task(owner, task.fit, part, predictor) for part in _left(state, owner, task.fit)[::-1])
            else:
                owner.parts[task.part] = future.result()
                bar.update(len(state.parts[task.part]))
                _settle(state, owner)
    for owner in owners:
        if owner.error is not None:
            state.fail(owner.job.name, owner.error)


def _left(state: RunState, owner: Progress, fit: int) -> list[int]:
    return [part for part in state.parts_of[fit] if part not in owner.parts]


def _first_tasks(state: RunState, owner: Progress) -> list[Task]:
    if not is_estimator(owner.model):
        return [Task(owner, fit, part) for fit in state.parts_of for part in _left(state, owner, fit)]
    owner.fits = {fit: record for fit in state.parts_of if (record := workers.stored_fit(owner.job, fit))}
    return [Task(owner, fit) for fit in state.parts_of if _left(state, owner, fit)]


def _settle(state: RunState, owner: Progress) -> None:
    if len(owner.parts) == len(state.parts):
        try:
            state.finish(owner.job.name, [owner.parts[part] for part in state.parts], owner.fits, owner.lead_time)
        except ValueError as error:
            owner.fail(error)


def _run(state: RunState, queue: deque[Task], bar: Any) -> Iterator[tuple[Task, Future[Any]]]:
    """Finished tasks, as they finish. The caller may add to the queue meanwhile."""
    running: dict[Future[Any], Task] = {}
    try:
        while queue or running:
            while queue and len(running) < (TASKS_IN_FLIGHT if queue[0].owner.executor else 1):
                task = queue.popleft()
                if task.owner.error is not None:
                    continue
                doing = f"{'Training' if task.part is None else 'Forecasting'} {task.owner.job.name}"
                bar.set_description_str(doing, refresh=doing != getattr(bar, "desc", doing))
                try:
                    running[task.start(state)] = task
                except (PicklingError, AttributeError, TypeError) as error:
                    # The model cannot be sent to another process.
                    task.owner.fail(error)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future
    finally:
        for future in running:
            future.cancel()
