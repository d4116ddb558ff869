"""Learning a repair at each moment from the outcomes known by then."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.constants import MANY_SERIES, MOST_COMOVEMENT, MOST_COMOVEMENT_OF_RETURNS
from gluonts_eval.engine.grouping import Arrays
from gluonts_eval.engine.streaming import Cells, PerCase, Plan, require_panel, run
from gluonts_eval.errors import InputError, require_choice, require_count
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import ticks
from gluonts_eval.recalibration.methods import CONFORMAL_LEVELS, Repair
from gluonts_eval.recalibration.peers import Profiles, comovement, window_sums
from gluonts_eval.stats.arrays import Array, as_levels

WARM_UP, MEMORY, LEARNING_RATE = 20, 500, 0.02
GOLDEN_RATIO = (1 + 5**0.5) / 2
ALL_CASES = ""
Parameters = Mapping[str, Array]
"""(column, size) under ALL_CASES, and under each regime that has enough past of its own."""


class Estimates(NamedTuple):
    """What is known at one moment."""

    groups: list[Parameters]
    """One entry for each group of like series that has enough past. The first serves unknown series."""
    group_of: Array
    """For each series, the entry that repairs it; -1 if none may."""


class Learner:
    """One model's scores, and the walk through time that learns from them. Cases are held in time order."""

    def __init__(self, repair: Repair, panel: Panel, measured: Array, by: str | None, warm_up: int, memory: int):
        self.repair, self.warm_up, self.memory, self.is_return = repair, warm_up, memory, panel.about.is_return
        steps = panel.about.steps
        # For each column of scores, the steps from an origin to the first origin that knows its outcome.
        self.delays = panel.about.lead_time + np.array(steps + steps[-1:] * repair.repairs_sum)[:, None]
        self.steps = len(steps)
        self.series_of_case, self.items = pd.factorize(panel.column("item"))
        self.regime_of_case = panel.column("regime").to_numpy() if by else np.full(len(panel), ALL_CASES)

        times = ticks(panel.column("origin"))
        rows = np.flatnonzero(~np.isnan(measured[..., 0]).all(axis=1))
        rows = rows[np.argsort(times[rows], kind="stable")]
        self.times, self.series = times[rows], self.series_of_case[rows]
        self.scores = np.ascontiguousarray(measured[rows, :, 0].T)
        self.errors = measured[rows, : self.steps, 1].T
        self.strides = pd.Series(self.times).groupby(self.series).diff().fillna(np.inf).to_numpy()
        self.fresh = np.minimum(self.strides / self.delays.max(), 1)
        self.sums = window_sums(self.errors, self.fresh)
        regimes = self.regime_of_case[rows]
        self.subsets = {name: regimes == name for name in pd.unique(regimes)} | {ALL_CASES: np.ones(len(rows), bool)}

    def estimates_at(self, moments: Array) -> Iterator[Estimates]:
        """For rising `moments`. ACI must be given every origin on the way."""
        aci = {name: AciState(self) for name in self.subsets} if self.repair.method == "aci" else {}
        origins = np.r_[np.unique(self.times), np.inf]
        for moment in moments:
            for each in aci.values():
                each.advance(moment)
            finished = np.searchsorted(origins[:-1], moment - self.delays.max(), side="right")
            oldest = np.searchsorted(self.times, origins[max(finished - self.memory, 0)])
            estimates = self._estimates(slice(oldest, self.count_until(moment - self.delays.min())), moment, aci)
            for name, each in aci.items():
                each.issue(moment, estimates, name)
            yield estimates

    def count_until(self, moment: float) -> int:
        return int(np.searchsorted(self.times, moment, side="right"))

    def _estimates(self, known: slice, moment: float, aci: Mapping[str, "AciState"]) -> Estimates:
        """From the remembered cases whose first step is `known`."""
        if known.stop - known.start < self.warm_up:
            return Estimates([], np.full(len(self.items), -1))
        finished = self.count_until(moment - self.delays.max())
        profiles, ready = self._profiles(known, finished, moment), []
        for typical, members in profiles.groups():
            inside = np.zeros(len(self.items), bool)
            inside[members] = True
            parameters = {}
            for name, subset in self.subsets.items():
                rows = known.start + np.flatnonzero(inside[self.series[known]] & subset[known])
                # Among very many short series, a few resemble each other by chance.
                if self._enough(rows[: rows.searchsorted(finished)], 10 * len(members) >= len(profiles.known)):
                    aims = aci[name].aims(members) if aci else None
                    in_all_groups = int(np.count_nonzero(subset[known.start : finished]))
                    parameters[name] = self._learn(rows, moment, aims, in_all_groups)
            if ALL_CASES in parameters:
                ready.append((typical, members, parameters))
        ready.sort(key=lambda group: profiles.risk_of_lending(*group[:2]))
        group_of = profiles.assign([group[:2] for group in ready])
        return Estimates([parameters for *_, parameters in ready], group_of)

    def _profiles(self, known: slice, finished: int, moment: float) -> Profiles:
        sums = self.sums[known]
        if finished < known.stop:
            pending = slice(finished, known.stop)
            errors = np.where(
                self.times[pending] + self.delays[: self.steps] <= moment, self.errors[:, pending], np.nan
            )
            sums = np.vstack([self.sums[known.start : finished], window_sums(errors, self.fresh[pending])])
        return Profiles.of(self.series[known], len(self.items), sums)

    def _enough(self, rows: Array, series_count: bool) -> bool:
        """Whether these finished windows end the warm-up. With `series_count`, short series may add up."""
        if len(rows) < self.warm_up:
            return False
        windows = np.bincount(self.series[rows])
        if windows.max() >= self.warm_up:
            return True
        if not series_count or len(rows) < max(2 * self.warm_up, self.repair.scores_needed):
            return False
        if len(np.unique(self.times[rows])) >= self.warm_up:
            return True
        if np.count_nonzero(windows) < max(MANY_SERIES, self.warm_up):
            return False
        errors = self.errors[:, rows]
        if self.is_return:
            return comovement(errors, self.times[rows]) < MOST_COMOVEMENT_OF_RETURNS
        # Elsewhere an error that all share is more often the model's bias, which is there to be learnt.
        return comovement(errors - np.nanmedian(errors), self.times[rows]) < MOST_COMOVEMENT

    def _learn(self, rows: Array, moment: float, aims: Array | None, finished: int) -> Array:
        """`finished` counts the windows of all groups. Neither closed steps nor grouping should leave a step bare."""
        scores = self.scores.take(rows, axis=1)
        first = np.searchsorted(rows, self.count_until(moment - self.delays.max()))
        scores[:, first:][self.times[rows[first:]] + self.delays > moment] = np.nan
        parameters = self.repair.learn(scores, aims)

        wanted = max(self.warm_up, min(self.repair.scores_needed, finished))
        if not np.isnan(scores[:, :wanted]).any() and len(rows) >= wanted:
            return parameters
        counts = (~np.isnan(scores)).sum(axis=1)
        for column in np.flatnonzero(counts < wanted):
            # Steps are poor stand-ins for a sum, so it makes do with fewer scores of its own.
            if column == self.steps and 2 * counts[column] >= wanted:
                continue
            nearest = np.argsort(np.abs(np.arange(self.steps) - column), kind="stable")
            nearest = nearest[: np.searchsorted(counts[nearest].cumsum(), wanted) + 1]
            [wider] = self.repair.learn(scores[nearest].reshape(1, -1), None if aims is None else aims[[column]])
            replaced = (counts[column] < self.warm_up) | np.isinf(parameters[column])
            parameters[column] = np.sort(np.where(replaced, wider, parameters[column]))
        return parameters


class AciState:
    """ACI's state: for each series and step, by how much its outcomes have missed each level so far."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.levels, self.moment = learner, np.array(learner.repair.levels), -np.inf
        self.issued = np.full((len(learner.times), learner.steps, len(self.levels)), np.nan)
        self.gaps = np.zeros((len(learner.items), *self.issued.shape[1:]))
        self.counts = np.zeros((len(learner.items), learner.steps, 1))

    def issue(self, moment: float, estimates: Estimates, subset: str) -> None:
        learner = self.learner
        rows = np.arange(np.searchsorted(learner.times, moment), learner.count_until(moment))
        rows = rows[learner.subsets[subset][rows]]
        for number, parameters in enumerate(estimates.groups):
            self.issued[rows[estimates.group_of[learner.series[rows]] == number]] = parameters.get(subset, np.nan)

    def advance(self, moment: float) -> None:
        """Take in the outcomes that have become known since the last moment."""
        learner, delays = self.learner, self.learner.delays.T
        rows = slice(learner.count_until(self.moment - delays.max()), learner.count_until(moment - delays.min()))
        due, scores, issued = learner.times[rows, None] + delays, learner.scores[:, rows].T, self.issued[rows]
        new = (self.moment < due) & (due <= moment) & ~np.isnan(scores) & ~np.isnan(issued[..., 0])
        # Overlapping windows report one event many times, and late.
        weights = new / np.maximum(np.ceil(delays / learner.strides[rows, None]), 1)
        np.add.at(self.gaps, learner.series[rows], weights[..., None] * (self.levels - (scores[..., None] <= issued)))
        np.add.at(self.counts, learner.series[rows], new[..., None])
        self.moment = moment

    def aims(self, members: Array) -> Array:
        """The levels (step, size) that these series now aim at. A rare level must move in small steps."""
        rate = np.minimum(LEARNING_RATE, np.minimum(self.levels, 1 - self.levels) / 5)
        counts = self.counts[members]
        mean_gap = self.gaps[members].sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        return self.levels + rate * counts.max(axis=0) * mean_gap


def learners(
    panel: Panel,
    method: str,
    by: str | None,
    levels: Sequence[float] | None,
    warm_up: int,
    memory: int,
    executor: Executor | None,
) -> dict[str, Learner]:
    require_panel(panel)
    require_choice("by", by, (None, "regime"))
    require_count("warm_up", warm_up, 2)
    require_count("memory", memory, warm_up)
    if levels is not None and method in ("temperature", "isotonic"):
        raise InputError(f'levels= is for "conformal" and "aci". "{method}" keeps the form of the forecast.')
    grid = as_levels(CONFORMAL_LEVELS if levels is None else levels)
    repairs = {
        name: Repair.choose(method, name, form, grid, panel.about.is_return and panel.summable)
        for name, form in panel.forms.items()
    }
    measured: Arrays = run(panel, Plan([PerCase(partial(_measure, repairs=repairs))], dict), executor)
    return {name: Learner(repair, panel, measured[name], by, warm_up, memory) for name, repair in repairs.items()}


def too_short(panel: Panel, warm_up: int, more: int) -> InputError:
    return InputError(
        f"A repair learns from {warm_up} finished windows, so it needs at least {warm_up + more} origins with "
        f"outcomes; the panel has {len(panel.origins)}. Fewer will do only with {2 * warm_up} finished windows from "
        f"{max(MANY_SERIES, warm_up)} or more series that do not move together. "
        "Backtest more windows, or lower warm_up=."
    )


def _measure(cells: Cells, repairs: Mapping[str, Repair]) -> Arrays:
    # Evenly spread and fixed by item and time, so that ties are broken without random numbers.
    items = np.array([zlib.crc32(item.encode()) / 2**32 for item in cells.panel.column("item")])
    times = ticks(cells.panel.column("origin"))[:, None] * GOLDEN_RATIO + np.array(cells.panel.about.steps) * 2**0.5
    jitter, is_open = (items[:, None] + times) % 1, cells.panel.expected
    return {
        name: repair.measure(cells.values(name), cells.observed, cells.scale[:, 0], is_open, jitter)
        for name, repair in repairs.items()
    }
