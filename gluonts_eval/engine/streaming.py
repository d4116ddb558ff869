"""One pass over a panel's chunks that serves any number of verbs."""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import numpy as np

from gluonts_eval.engine.grouping import Arrays, Grouping, Packed, Placing, sum_by_slot
from gluonts_eval.engine.tally import Tally
from gluonts_eval.errors import InputError
from gluonts_eval.panel import Panel
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.marginals import Marginals

TASKS_IN_FLIGHT = 64
R = TypeVar("R")


class Cells:
    """A chunk in memory. Each model's forecasts are sorted once, on first use."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.models, self.forms, self.observed = panel, panel.models, panel.forms, panel.observed
        self.scale = panel.column("scale").to_numpy()[:, None]
        self._marginals: dict[str, Marginals] = {}
        self._rounded: dict[str, Marginals] = {}
        self._measured: Arrays = {}
        self._positive: dict[str, Array] = {}

    def values(self, model: str) -> Array:
        return self.panel.forecasts[model].source.read()

    def __getitem__(self, model: str) -> Marginals:
        if model not in self._marginals:
            self._marginals[model] = self.forms[model].marginals(self.observed, self.values(model))
        return self._marginals[model]

    def as_observed(self, model: str) -> Marginals:
        """What calibration is judged on: where a series holds whole numbers, the forecast is rounded to them too.

        Otherwise a median of 0.2 would lie above every zero, and be called too high.
        """
        if model not in self._rounded:
            whole, values = self.panel.column("is_whole").to_numpy(), self.values(model)
            form = self.forms[model]
            is_needed = whole.any() and (form.kind == "distribution" or (values != values.round()).any())
            self._rounded[model] = form.rounded(self.observed, values, whole) if is_needed else self[model]
        return self._rounded[model]

    def measured(self, key: Hashable, measure: Callable[[], Array]) -> Array:
        """What several verbs in one pass ask for is worked out once."""
        if key not in self._measured:
            self._measured[key] = measure()
        return self._measured[key]

    def with_outcomes(self, observed: Array) -> "Cells":
        return Cells(self.panel.changed(observed=observed))

    @property
    def trainings(self) -> list["Cells"]:
        """A view for each seed, in which every training of every model appears equally often."""
        # Caching a list that holds `self` would keep every chunk alive until the garbage collector came.
        return [self, *self._further_trainings]

    @cached_property
    def _further_trainings(self) -> list["Cells"]:
        seeds = self.panel.seeds
        views = [Cells(self.panel.training(number)) for number in range(1, math.lcm(*seeds.values()))]
        for view in views:
            view._marginals = {model: self[model] for model, count in seeds.items() if count == 1}
        return views

    def positive(self, column: str) -> Array:
        """A scale of each case, (case, 1); NaN where there is none to divide by."""
        if column not in self._positive:
            values = self.panel.column(column).to_numpy(float)[:, None]
            self._positive[column] = np.where(values > 0, values, np.nan)
        return self._positive[column]

    @cached_property
    def vectors(self) -> list[tuple[Array, ...]]:
        """The index of each block of cells that was drawn together, at the steps that lack no outcome."""
        windows = self.panel.rows_by("group", "origin").values()
        return [np.ix_(rows, np.flatnonzero(np.isfinite(self.observed[rows]).all(axis=0))) for rows in windows]


def shocks(cells: Cells) -> Arrays:
    """For each model, what was new at each step with the last two arguments of `mean_correlation`: (case, step - 1, 3).

    That is the change in the model's error, or the change in the outcome where the model foresaw nothing of it.
    """
    changes, result = np.diff(cells.observed), Arrays()
    for model, form in cells.forms.items():
        centre, noise = cells[model].median, np.zeros(changes.shape)
        if form.kind == "samples" and form.width > 1:
            centre, noise = cells[model].mean, np.diff(cells.values(model), axis=1).var(axis=-1) / (form.width - 1)
        errors = cells.observed - centre
        surprises = np.diff(errors)
        foreseen = np.nansum(surprises**2 - changes**2, axis=1, keepdims=True) < 0
        freshness = np.nansum(surprises**2, axis=1, keepdims=True) / np.nansum(
            2 * errors[:, 1:] ** 2, axis=1, keepdims=True
        )
        parts = np.where(foreseen, surprises, changes), np.where(foreseen, noise, 0), np.fmin(freshness, 1)
        result[model] = np.stack(np.broadcast_arrays(*parts), axis=-1)
    return result


@dataclass(frozen=True)
class Sums:
    """Ask for a Tally under each grouping, of arrays shaped (case, step, ...) or, already summed, (case, 1, ...).

    Cells without an outcome are left out, as are those that the measure marks False under "counted".
    """

    measure: Callable[[Cells], Arrays]
    groupings: Sequence[Grouping]


@dataclass(frozen=True)
class PerCase:
    """Ask for arrays shaped (case, ...) as they are, for all cases or some sorted `rows`, from the first training."""

    measure: Callable[[Cells], Arrays]
    rows: Array | None = None


@dataclass(frozen=True)
class Plan(Generic[R]):
    """What a verb needs from the pass, and how it finishes: `finish` gets one answer a request."""

    requests: Sequence[Sums | PerCase]
    finish: Callable[..., R]


def as_one(plans: Sequence[Plan[Any]], finish: Callable[[list[Any]], Any] = list) -> Plan[Any]:
    """One plan for several. `finish` gets their results in a list."""

    def finish_each(*answers: Any) -> Any:
        given = iter(answers)
        return finish([plan.finish(*(next(given) for _ in plan.requests)) for plan in plans])

    return Plan([request for plan in plans for request in plan.requests], finish_each)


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
    on_steps = [request for plan in plans for request in plan.requests]
    requests = on_steps + [request for plan in total_plans for request in plan.requests]
    short = any(each.needs_shocks for request in requests if isinstance(request, Sums) for each in request.groupings)
    gathered = _Gatherer(PerCase(shocks, None if short else np.arange(0)), len(panel))
    collectors = [_Summer(r, gathered.arrays) if isinstance(r, Sums) else _Gatherer(r, len(panel)) for r in requests]
    jobs = [(gathered, False), *((collector, n >= len(on_steps)) for n, collector in enumerate(collectors))]
    chunks = panel.chunks()
    light = panel.changed(recent={})
    tasks = ((light.take(rows), [(c.measure, c.task(rows), total) for c, total in jobs]) for rows in chunks)
    # Adding in chunk order keeps the result the same for any number of workers.
    for rows, answers in zip(chunks, in_order(_measure_chunk, tasks, executor), strict=True):
        for (collector, _), answer in zip(jobs, answers, strict=True):
            collector.add(rows, answer)
    return list(as_one([*plans, *total_plans]).finish(*(collector.finish() for collector in collectors)))


def _over_seeds(measure: Callable[[Cells], Arrays], cells: Cells) -> Arrays:
    """With several trainings, each array gains a last axis for them."""
    if len(cells.trainings) == 1:
        return measure(cells)
    each = [measure(training) for training in cells.trainings]
    arrays = {key: np.stack([own[key] for own in each], axis=-1) for key in each[0]}
    arrays["trainings"] = np.zeros((*cells.observed.shape, len(each)))
    if "counted" in arrays:
        arrays["counted"] = arrays["counted"].max(axis=-1)
    return arrays


def _with_trainings(tally: Tally) -> Tally:
    if "trainings" not in tally.sums:
        return tally
    shared = {key: tally[key] for key in ("cells", "missing")}
    measured = {key: sums for key, sums in tally.sums.items() if key not in shared}
    each = [
        replace(tally, sums=shared | {key: sums[..., number] for key, sums in measured.items()})
        for number in range(tally["trainings"].shape[-1])
    ]
    return replace(tally, sums=shared | {key: sums.mean(axis=-1) for key, sums in measured.items()}, trainings=each)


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
            cells = views[on_total]
            if isinstance(task, list):
                answers.append(sum_by_slot(cells.panel, measure(cells), task))
            else:
                answers.append({key: values[task] for key, values in measure(cells).items()})
    return answers


def in_order(work: Callable[..., R], tasks: Iterable[tuple[Any, ...]], executor: Executor | None) -> Iterator[R]:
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
    def __init__(self, request: Sums, shocks: Arrays) -> None:
        self.request, self.shocks = request, shocks
        self.measure = partial(_over_seeds, request.measure)
        self.groupings = list(dict.fromkeys(request.groupings))
        self.totals: dict[Grouping, Packed] = {}

    def task(self, rows: Array) -> list[Placing]:
        return [grouping.placing(rows) for grouping in self.groupings]

    def add(self, rows: Array, answer: list[tuple[Array, Packed]]) -> None:
        for grouping, (slots, sums) in zip(self.groupings, answer, strict=True):
            if grouping not in self.totals:
                self.totals[grouping] = sums._replace(
                    values=np.zeros((grouping.slot_count + 1, *sums.values.shape[1:]))
                )
            self.totals[grouping].values[slots] += sums.values

    def finish(self) -> list[Any]:
        tallies = {each: _with_trainings(each.tally(self.totals.pop(each), self.shocks)) for each in self.groupings}
        return [tallies[each] for each in self.request.groupings]


class _Gatherer:
    def __init__(self, request: PerCase, cases: int) -> None:
        self.request, self.wanted = request, np.arange(cases) if request.rows is None else request.rows
        self.measure = request.measure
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
