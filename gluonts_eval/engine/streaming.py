"""One pass over a panel's chunks that serves any number of verbs."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from gluonts_eval.engine.grouping import Grouping, sum_by_slot
from gluonts_eval.errors import InputError
from gluonts_eval.panel import Panel
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.marginals import Marginals

TASKS_IN_FLIGHT = 64
R = TypeVar("R")
Arrays = dict[Hashable, Array]


class Cells:
    """A chunk in memory. Each model's forecasts are sorted once, on first use."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.models, self.observed = panel, panel.models, panel.observed
        self.scale = panel.column("scale").to_numpy()[:, None]
        self._marginals: dict[str, Marginals] = {}

    def values(self, model: str) -> Array:
        return self.panel.contents.forecasts[model].source.read()

    def __getitem__(self, model: str) -> Marginals:
        if model not in self._marginals:
            self._marginals[model] = self.panel.forms[model].marginals(self.observed, self.values(model))
        return self._marginals[model]


@dataclass(frozen=True)
class Sums:
    """Ask for a Tally under each grouping, of arrays shaped (case, step, ...).

    Cells without an outcome are left out, as are those that the measure marks False under "counted".
    """

    measure: Callable[[Cells], Arrays]
    groupings: Sequence[Grouping]


@dataclass(frozen=True)
class PerCase:
    """Ask for arrays shaped (case, ...) as they are, for all cases or some sorted `rows`."""

    measure: Callable[[Cells], Arrays]
    rows: Array | None = None


@dataclass(frozen=True)
class Plan(Generic[R]):
    """What a verb needs from the pass, and how it finishes: `finish` gets one answer a request."""

    requests: Sequence[Sums | PerCase]
    finish: Callable[..., R]


def require_panel(panel: object) -> None:
    if not isinstance(panel, Panel):
        raise InputError(f"Expected a Panel, got {type(panel).__name__}. Build one with Panel.from_gluonts().")


def path_totals(panel: Panel) -> Panel:
    """The horizon's sum, for the models that have paths."""
    return panel.select(models=[name for name, form in panel.forms.items() if form.paths]).total()


def run(panel: Panel, plan: Plan[R], executor: Executor | None) -> R:
    return run_all(panel, [plan], [], executor)[0]


def run_all(
    panel: Panel, plans: Sequence[Plan[Any]], total_plans: Sequence[Plan[Any]], executor: Executor | None
) -> list[Any]:
    """The results of `plans`, then of `total_plans`, which are for `path_totals(panel)`."""
    requests = [request for plan in (*plans, *total_plans) for request in plan.requests]
    on_steps = sum(len(plan.requests) for plan in plans)
    collectors = [_Summer(r) if isinstance(r, Sums) else _Gatherer(r, len(panel)) for r in requests]
    chunks = panel.chunks()
    tasks = (
        (panel.take(rows), [(c.request.measure, c.task(rows), n >= on_steps) for n, c in enumerate(collectors)])
        for rows in chunks
    )
    # Adding in chunk order keeps the result the same for any number of workers.
    for rows, answers in zip(chunks, _in_order(_measure_chunk, tasks, executor), strict=True):
        for collector, answer in zip(collectors, answers, strict=True):
            collector.add(rows, answer)
    finished = iter([collector.finish() for collector in collectors])
    return [plan.finish(*(next(finished) for _ in plan.requests)) for plan in (*plans, *total_plans)]


def _measure_chunk(chunk: Panel, jobs: list[tuple[Callable[[Cells], Arrays], Any, bool]]) -> list[Any]:
    chunk = chunk.in_memory()
    views = {False: Cells(chunk)}
    answers: list[Any] = []
    for measure, task, on_total in jobs:
        if on_total not in views:
            views[on_total] = Cells(path_totals(chunk).in_memory())
        if not len(task):
            answers.append({})
            continue
        # Missing outcomes and unbounded forecasts make NaN here, which is masked or counted below.
        with np.errstate(invalid="ignore", divide="ignore"):
            arrays = measure(views[on_total])
            if isinstance(task, list):
                answers.append(sum_by_slot(views[on_total].panel, arrays, task))
            else:
                answers.append({key: array[task] for key, array in arrays.items()})
    return answers


def _in_order(work: Callable[..., R], tasks: Iterable[tuple[Any, ...]], executor: Executor | None) -> Iterator[R]:
    if executor is None:
        yield from (work(*task) for task in tasks)
        return
    pending: deque[Future[R]] = deque()
    try:
        for task in tasks:
            pending.append(executor.submit(work, *task))
            if len(pending) >= TASKS_IN_FLIGHT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


class _Summer:
    def __init__(self, request: Sums) -> None:
        self.request = request
        self.totals: list[Arrays] = [{} for _ in request.groupings]

    def task(self, rows: Array) -> list[tuple[Array, bool]]:
        return [(grouping.slots[rows], grouping.by_step) for grouping in self.request.groupings]

    def add(self, rows: Array, answer: list[tuple[Array, Arrays]]) -> None:
        for grouping, totals, (slots, sums) in zip(self.request.groupings, self.totals, answer, strict=True):
            for key, part in sums.items():
                if key not in totals:
                    totals[key] = np.zeros((grouping.slot_count, *part.shape[1:]))
                totals[key][slots] += part

    def finish(self) -> list[Any]:
        return [grouping.tally(totals) for grouping, totals in zip(self.request.groupings, self.totals, strict=True)]


class _Gatherer:
    def __init__(self, request: PerCase, cases: int) -> None:
        self.request, self.wanted = request, np.arange(cases) if request.rows is None else request.rows
        self.place = np.full(cases, -1)
        self.place[self.wanted] = np.arange(len(self.wanted))
        self.arrays: Arrays = {}

    def task(self, rows: Array) -> Array:
        return np.flatnonzero(self.place[rows] >= 0)

    def add(self, rows: Array, answer: Arrays) -> None:
        for key, part in answer.items():
            if key not in self.arrays:
                self.arrays[key] = np.empty((len(self.wanted), *part.shape[1:]), part.dtype)
            self.arrays[key][self.place[rows[self.task(rows)]]] = part

    def finish(self) -> Arrays:
        return self.arrays
