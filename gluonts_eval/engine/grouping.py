"""Reducing cells to one sum for each group and origin, or series, which is all that inference needs."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gluonts_eval.constants import FEW_STEPS, FEW_TERMS, PAST_STEPS
from gluonts_eval.engine.tally import Tally
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import ticks
from gluonts_eval.present.formats import shown
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.comovement import Correlation, mean_correlation
from gluonts_eval.stats.hac import cosine_terms

By = str | Sequence[str] | None
Across = Literal["auto", "origins", "items"]
Arrays = dict[Hashable, Array]
GROUPS = ("horizon", "item", "origin", "regime")


class Placing(NamedTuple):
    """Where cases are added up."""

    slots: Array
    """(way, case): by origin, and perhaps by series. A case that is left out has the slot after the last."""
    by_step: bool


class Packed(NamedTuple):
    """Arrays side by side as one (row, column, step), so that adding them up is one operation."""

    values: Array
    shapes: dict[Hashable, tuple[int, ...]]
    """Each array's shape past the step axis."""

    @classmethod
    def of(cls, arrays: Arrays) -> "Packed":
        columns = [array.reshape(*array.shape[:2], -1).swapaxes(1, 2) for array in arrays.values()]
        values = np.empty((len(columns[0]), sum(own.shape[1] for own in columns), columns[0].shape[2]))
        return cls(np.concatenate(columns, axis=1, out=values), {key: own.shape[2:] for key, own in arrays.items()})

    def unpacked(self, order: Array) -> Arrays:
        """(row and step, ...), in this `order`."""
        places, steps = np.divmod(order, self.values.shape[2])
        rows, first, arrays = self.values[places, :, steps], 0, Arrays()
        for key, shape in self.shapes.items():
            arrays[key] = rows[:, first : (first := first + math.prod(shape))].reshape(-1, *shape)
        return arrays


class Grouping:
    """Gives each case its slots: its group under `by` with its origin, and on short runs with its series too.

    With `across=None` nothing is to be tested, and a group is one slot. Groups of several series do not hold those
    that the panel sets aside.
    """

    def __init__(self, panel: Panel, by: By = None, across: Across | None = "origins") -> None:
        self.by = list(dict.fromkeys([] if by is None else [by] if isinstance(by, str) else by))
        for name in self.by:
            require_choice("by", name, (*GROUPS, *panel.labels))
        require_choice("across", across, (None, "auto", "origins", "items"))
        if across == "items" and "item" in self.by:
            raise InputError('across="items" needs several items in a group. Leave "item" out of by.')
        self.panel, self.across, self.by_step = panel, across, "horizon" in self.by
        self._columns = [name for name in self.by if name != "horizon"]
        self._kept = np.flatnonzero(~panel.column("item").isin(() if "item" in self.by else panel.set_aside))

        self._groups = np.zeros(len(self._kept), int)
        for name in self._columns:
            self._groups = _paired(self._groups, self._codes(name))
        self._short = across == "auto" and "item" not in self.by and is_short(panel)
        self._past = _past_shocks(panel) if self._short and len(panel.about.steps) <= FEW_STEPS else None
        self.needs_shocks = self._short and self._past is None
        ways = [_paired(self._groups, self._codes("origin")) if across else self._groups]
        if self._short or across == "items":
            ways.append(_paired(self._groups, self._codes("item")))
        self._members = [np.unique(slots, return_index=True)[1] for slots in ways]
        self.slot_count = sum(map(len, self._members))
        self._slots = np.full((len(ways), len(panel)), self.slot_count)
        self._slots[:, self._kept] = ways
        self._slots[1:, self._kept] += len(self._members[0])

    def placing(self, rows: Array | slice) -> Placing:
        return Placing(self._slots[:, rows], self.by_step)

    def cell_groups(self) -> Array:
        """The row of the tally's `groups` that each cell (case, step) belongs to; negative if left out."""
        groups, steps = np.full((len(self.panel), 1), -1), np.arange(len(self.panel.about.steps))
        groups[self._kept, 0] = self._groups
        return groups * len(steps) + steps if self.by_step else groups + 0 * steps

    def tally(self, sums: Packed, shocks: Mapping[Hashable, Array]) -> Tally:
        """From sums by slot, whose step axis has length 1 unless grouped by."""
        steps = self.panel.about.steps if self.by_step else (0,)
        rows = np.repeat(self._kept[np.unique(self._groups, return_index=True)[1]], len(steps))
        labels = pd.DataFrame({name: _labels(self.panel, name)[rows] for name in self._columns}, range(len(rows)))
        labels["horizon"] = np.resize(steps, len(rows))

        members = np.concatenate(self._members)
        groups = (self._groups[members, None] * len(steps) + np.arange(len(steps))).ravel()
        by_origin = len(self._members[0]) * len(steps)
        order = np.lexsort([groups, np.arange(len(groups)) >= by_origin])
        times = ticks(self.panel.column("origin"))[self._kept[members]].repeat(len(steps))[order[:by_origin]]
        correlations = self._correlations(shocks, len(steps)) if self.needs_shocks else {}
        if self._past is not None:
            correlations = dict.fromkeys(self.panel.models, self._correlations({"": self._past}, len(steps))[""])
        panel = self.panel
        facts = panel.leads[times].to_numpy(), panel.windows, panel.seeds, self.across or ""
        return Tally(labels[self.by], groups[order], sums.unpacked(order), times, *facts, correlations)

    def reduce(self, arrays: Arrays, shocks: Mapping[Hashable, Array]) -> Tally:
        """The tally of arrays that are already in memory for the whole panel."""
        return self.tally(sum_by_slot(self.panel, arrays, [self.placing(slice(None))])[0][1], shocks)

    def _codes(self, name: str) -> Array:
        return pd.factorize(self.panel.column(name).iloc[self._kept], sort=name != "item")[0]

    def _correlations(self, shocks: Mapping[Hashable, Array], steps: int) -> dict[str, Correlation]:
        """From what `streaming.shocks` gives."""
        series = _paired(self._groups, self._codes("item"))
        times = ticks(self.panel.column("origin"))[self._kept]
        # A series' overlapping windows share their shocks, which is no sign that it moves with others.
        turns = _paired(self._groups, pd.Series(-times).groupby(series).rank().to_numpy(int))
        width = next(iter(shocks.values())).shape[1]
        moments = _paired(turns.repeat(width), pd.factorize((times[:, None] + np.arange(width)).ravel())[0])
        codes = series.repeat(width), moments, self._groups.repeat(width)
        found, count = {}, (self._groups.max() + 1) * steps
        for model, own in shocks.items():
            by_group = mean_correlation(*codes, *own[self._kept].reshape(-1, 3).T)
            found[str(model)] = Correlation(*(np.resize(part.repeat(steps), count) for part in by_group))
        return found


def is_short(panel: Panel) -> bool:
    """Whether its windows are too few to show how its series move together."""
    terms = min(cosine_terms(panel.windows, 1), cosine_terms(len(panel.origins), panel.overlap))
    return terms <= FEW_TERMS and panel.windows / panel.overlap < 8 and len(panel.items) > 1


def _past_shocks(panel: Panel) -> Array | None:
    """As `streaming.shocks`, from the steps before each series' last origin: what its own past did not foresee.

    None unless most series have more of a past than a window has steps.
    """
    season, origins = panel.season, panel.column("origin").array
    found = np.tile([np.nan, 0, 1], (len(panel), PAST_STEPS, 1))
    last = pd.Series(origins.asi8).groupby(panel.column("item"), sort=False).idxmax()
    for item, row in last.items():
        first, values = panel.about.recent.get(item, (0, np.empty(0)))
        changes = np.diff(values[: max((origins.asi8[row] - first) // origins.freq.n, 0)])
        plain, seasonal = changes[-PAST_STEPS:], (changes[season:] - changes[:-season])[-PAST_STEPS:]
        own = seasonal if len(seasonal) == len(plain) and np.nansum(seasonal**2) < np.nansum(plain**2) else plain
        if np.isfinite(own).any():
            # A steady trend is no shock.
            found[row, PAST_STEPS - len(own) :, 0] = own - np.nanmean(own)
    counts = np.isfinite(found[last.to_numpy(), :, 0]).sum(axis=1)
    return found if np.median(counts) > max(len(panel.about.steps), 4) else None


def sum_by_slot(panel: Panel, arrays: Arrays, placings: Sequence[Placing]) -> list[tuple[Array, Packed]]:
    """For each placing, the slots present and their sums."""
    counted = np.isfinite(panel.observed) & arrays.get("counted", True)
    cells: Arrays = {"cells": counted, "missing": panel.expected & ~counted}
    whole, steps = counted.all(), counted.shape[1]
    for key, array in arrays.items():
        if key != "counted":
            mask = counted.reshape(counted.shape + (1,) * (array.ndim - 2))
            cells[key] = array if whole or array.shape[1] < steps else np.where(mask, array, 0)
    by_case = {key: np.einsum("cs...->c...", own, dtype=float)[:, None] for key, own in cells.items()}
    packed = {False: Packed.of(by_case)}
    if any(placing.by_step for placing in placings):
        packed[True] = Packed.of({key: own for key, own in cells.items() if own.shape[1] == steps})

    results = []
    for slots, by_step in placings:
        values, shapes = packed[by_step]
        order = np.argsort(slots, axis=None, kind="stable")
        present, starts = np.unique(slots.ravel()[order], return_index=True)
        adder = csr_array(
            (np.ones(slots.size), order % len(panel), np.append(starts, slots.size)), (len(present), len(panel))
        )
        sums = adder @ values.reshape(len(panel), -1)
        results.append((present, Packed(sums.reshape(-1, *values.shape[1:]), shapes)))
    return results


def _labels(panel: Panel, name: str) -> Any:
    return shown(panel.column(name).array) if name == "origin" else panel.column(name).array


def _paired(first: Array, second: Array) -> Array:
    """Codes from 0 for the distinct pairs, in their order."""
    return np.unique(first * (second.max(initial=0) + 1) + second, return_inverse=True)[1]
