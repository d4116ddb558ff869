"""Reducing cells to one sum for each group and origin, which is all that inference needs."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from gluonts_eval.engine.tally import Tally
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import ticks
from gluonts_eval.stats.arrays import Array

By = str | Sequence[str] | None
GROUPS = ("horizon", "item", "origin", "regime")


class Grouping:
    """Gives each case a slot: its group under `by`, and its origin (or, across items, its item)."""

    def __init__(self, panel: Panel, by: By = None, across: str = "origins") -> None:
        self.by = list(dict.fromkeys([] if by is None else [by] if isinstance(by, str) else by))
        for name in self.by:
            require_choice("by", name, GROUPS)
        require_choice("across", across, ("origins", "items"))
        if across == "items" and "item" in self.by:
            raise InputError('across="items" needs several items in a group. Leave "item" out of by.')
        self.panel, self.across, self.by_step = panel, across, "horizon" in self.by
        self._columns = [name for name in self.by if name != "horizon"]
        unit = across.removesuffix("s")
        keys = [pd.factorize(panel.column(name), sort=name != "item")[0] for name in [*self._columns, unit]]
        order = np.lexsort(keys[::-1])
        changed = [np.r_[True, np.diff(key[order]) != 0] for key in keys]
        new_slot = np.any(changed, axis=0)
        new_group = np.any([np.arange(len(order)) == 0, *changed[:-1]], axis=0)
        self.slots = np.empty(len(order), int)
        self.slots[order] = np.cumsum(new_slot) - 1
        self.slot_count = int(new_slot.sum())
        self._slot_rows, self._group_rows = order[new_slot], order[new_group]
        self._slot_groups = np.cumsum(new_group)[new_slot] - 1

    def cell_groups(self) -> Array:
        """The row of the tally's `groups` that each cell (case, step) belongs to."""
        groups, steps = self._slot_groups[self.slots][:, None], np.arange(len(self.panel.about.steps))
        return groups * len(steps) + steps if self.by_step else groups + 0 * steps

    def tally(self, sums: dict[Hashable, Array]) -> Tally:
        """From sums shaped (slot, step, ...), where the step axis has length 1 unless grouped by."""
        steps = self.panel.about.steps if self.by_step else (0,)
        groups = (self._slot_groups[:, None] * len(steps) + np.arange(len(steps))).ravel()
        order = np.argsort(groups, kind="stable")
        rows = np.repeat(self._group_rows, len(steps))
        labels = pd.DataFrame({name: self.panel.column(name).array[rows] for name in self._columns})
        labels = labels.reindex(range(len(rows))).assign(horizon=np.tile(steps, len(self._group_rows)))[self.by]
        slot_rows = np.repeat(self._slot_rows, len(steps))[order]
        flat = {key: array.reshape(-1, *array.shape[2:])[order] for key, array in sums.items()}
        times = ticks(self.panel.column("origin"))[slot_rows] if self.across == "origins" else None
        units = self.panel.column(self.across.removesuffix("s")).array[slot_rows]
        return Tally(labels, groups[order], units, flat, times, self.panel.lead, self.panel.windows)

    def reduce(self, arrays: dict[Hashable, Array]) -> Tally:
        """The tally of arrays that are already in memory for the whole panel."""
        return self.tally(sum_by_slot(self.panel, arrays, [(self.slots, self.by_step)])[0][1])


def sum_by_slot(
    panel: Panel, arrays: dict[Hashable, Array], groupings: list[tuple[Array, bool]]
) -> list[tuple[Array, dict[Hashable, Array]]]:
    """For each (slot of each case, whether steps stay apart): the slots present, and their sums."""
    counted = np.isfinite(panel.observed) & arrays.get("counted", True)
    per_step: dict[Hashable, Array] = {"cells": counted, "missing": panel.expected & ~counted}
    for key, array in arrays.items():
        if key != "counted":
            mask = counted.reshape(counted.shape + (1,) * (array.ndim - 2))
            per_step[key] = array if counted.all() else np.where(mask, array, 0)
    per_case = {key: array.sum(axis=1, keepdims=True, dtype=np.float64) for key, array in per_step.items()}
    results = []
    for slots, by_step in groupings:
        order = np.argsort(slots, kind="stable")
        present, starts = np.unique(slots[order], return_index=True)
        sums = {key: array[order] for key, array in (per_step if by_step else per_case).items()}
        if len(present) < len(slots):
            sums = {key: np.add.reduceat(array, starts, dtype=np.float64) for key, array in sums.items()}
        results.append((present, {key: array.astype(np.float64, copy=False) for key, array in sums.items()}))
    return results
