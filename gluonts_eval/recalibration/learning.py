"""Learning a repair at each moment from the outcomes known by then."""

import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np

from gluonts_eval.engine.streaming import Arrays, Cells, PerCase, Plan, require_panel, run
from gluonts_eval.errors import InputError, require_choice, require_count
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import ticks
from gluonts_eval.recalibration.methods import Repair
from gluonts_eval.stats.arrays import Array, as_levels

WARM_UP, MEMORY, LEARNING_RATE = 20, 500, 0.02
GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Learner:
    """One model's scores, from which to learn."""

    repair: Repair
    panel: Panel
    scores: Array
    by: str | None
    warm_up: int
    memory: int

    @property
    def delays(self) -> Array:
        """For each column of scores, the steps from an origin to the first origin that knows its outcome."""
        steps = self.panel.about.steps
        return self.panel.about.lead_time + np.array(steps + steps[-1:] * self.repair.repairs_sum)

    def parameters(self, moments: Array) -> dict[str | None, Array]:
        """(moment, column, size) for all cases (None) and for each regime; NaN until enough is known.

        A regime with too little past of its own takes the parameters of all cases.
        """
        pooled = self._walk(np.ones(len(self.panel), bool), moments)
        tables: dict[str | None, Array] = {None: pooled}
        for regime in self.panel.column("regime").unique() if self.by else ():
            own = self._walk((self.panel.column("regime") == regime).to_numpy(), moments)
            tables[regime] = np.where(np.isnan(own), pooled, own)
        return tables

    def _walk(self, chosen: Array, moments: Array) -> Array:
        times = ticks(self.panel.column("origin"))
        table = np.full((len(moments), len(self.delays), self.repair.size), np.nan)
        for column, delay in enumerate(self.delays):
            rows = np.flatnonzero(chosen & ~np.isnan(self.scores[:, column]))
            rows = rows[np.argsort(times[rows], kind="stable")]
            table[:, column] = self._walk_column(times[rows], self.scores[rows, column], delay, moments)
        return table

    def _walk_column(self, times: Array, scores: Array, delay: int, moments: Array) -> Array:
        origins, starts = np.unique(times, return_index=True)
        starts = np.r_[starts, len(times)]
        table = np.full((len(moments), self.repair.size), np.nan)
        targets = np.array(self.repair.levels)
        aims, fed = targets.copy(), 0
        # Overlapping windows report one event many times, and late; a rare level must move in small steps.
        rate = np.minimum(LEARNING_RATE, np.minimum(targets, 1 - targets) / 5)
        for moment, known in enumerate(np.searchsorted(origins, moments - delay, side="right")):
            if known < self.warm_up:
                continue
            if self.repair.method == "aci":
                for earlier in range(fed, known):
                    issued = table[np.searchsorted(moments, origins[earlier])]
                    if not np.isnan(issued).any():
                        below = (scores[starts[earlier] : starts[earlier + 1], None] <= issued).mean(axis=0)
                        pending = earlier + 1 - np.searchsorted(origins, origins[earlier] - delay, side="right")
                        aims += rate / pending * (targets - below)
                fed = known
            past = np.sort(scores[starts[max(known - self.memory, 0)] : starts[known]])
            table[moment] = self.repair.learn(past, aims)
        return table


def learners(
    panel: Panel,
    method: str,
    by: str | None,
    levels: Sequence[float],
    warm_up: int,
    memory: int,
    executor: Executor | None,
) -> dict[str, Learner]:
    require_panel(panel)
    require_choice("by", by, (None, "regime"))
    require_count("warm_up", warm_up, 2)
    require_count("memory", memory, warm_up)
    repairs = {
        name: Repair.choose(method, name, form, as_levels(levels), panel.about.is_return and panel.summable)
        for name, form in panel.forms.items()
    }
    scores: Arrays = run(panel, Plan([PerCase(partial(_measure, repairs=repairs))], dict), executor)
    return {name: Learner(repair, panel, scores[name], by, warm_up, memory) for name, repair in repairs.items()}


def too_short(panel: Panel, warm_up: int, more: int) -> InputError:
    return InputError(
        f"A repair learns from {warm_up} finished windows, so it needs at least {warm_up + more} origins with "
        f"outcomes at every step; the panel has {len(panel.origins)}. Backtest more windows, or lower warm_up=."
    )


def _measure(cells: Cells, repairs: Mapping[str, Repair]) -> Arrays:
    # Evenly spread and fixed by item and time, so that ties are broken without random numbers.
    items = np.array([zlib.crc32(item.encode()) / 2**32 for item in cells.panel.column("item")])
    times = ticks(cells.panel.column("origin"))[:, None] * GOLDEN_RATIO + np.array(cells.panel.about.steps) * 2**0.5
    jitter = (items[:, None] + times) % 1
    return {
        m: repair.measure(cells.values(m), cells.observed, cells.scale[:, 0], jitter) for m, repair in repairs.items()
    }
