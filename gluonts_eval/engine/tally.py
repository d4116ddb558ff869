"""Means and their uncertainty for every group, from sums per origin."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.panel.cases import overlap
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.hac import FEWEST_TERMS, cosine_terms, origins_needed
from gluonts_eval.stats.inference import Mean, Rate, clustered_mean, clustered_rate


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums with one row a slot. Slots are sorted by group and then by time."""

    groups: pd.DataFrame
    slot_groups: Array
    units: Any
    """Each slot's origin or, across items, its item."""
    sums: dict[Hashable, Array]
    times: Array | None
    """Each slot's origin in steps; None across items."""
    lead: int
    windows: int

    def __getitem__(self, key: Hashable) -> Array:
        return self.sums[key]

    def total(self, sums: Array) -> Array:
        return np.add.reduceat(sums, self._starts)

    def mean(self, sums: Array, counts: Array | None = None) -> Array:
        totals, cells = self.total(sums), self.cells if counts is None else self.total(counts)
        with np.errstate(divide="ignore", invalid="ignore"):
            return (totals.T / cells.T).T

    @cached_property
    def cells(self) -> Array:
        return self.total(self["cells"]).astype(int)

    @property
    def missing(self) -> Array:
        return self.total(self["missing"]).astype(int)

    @cached_property
    def observed_units(self) -> Array:
        return self.total((self["cells"] > 0).astype(int))

    @cached_property
    def overlaps(self) -> Array:
        result = np.ones(len(self.groups), int)
        if self.times is not None:
            for group in np.flatnonzero(self.observed_units >= origins_needed(1)).tolist():
                result[group] = overlap(self.times[self.observed_slots(group)], self.lead)
        return result

    @cached_property
    def terms(self) -> Array:
        """Each group's degrees of freedom; 0 where no test is possible."""
        # A few origins that hold most of the cells are worth less than their number.
        balanced = self.cells.astype(float) ** 2 / np.maximum(self.total(self["cells"] ** 2), 1)
        units = np.minimum(self.observed_units, np.ceil(1.5 * balanced)).astype(int)
        if self.times is None:
            return np.where(units > FEWEST_TERMS, self.observed_units - 1, 0)
        # Series with different end dates give many origins, but no more windows.
        most = cosine_terms(self.windows, 1)
        return np.array([min(cosine_terms(*pair), most) for pair in zip(units, self.overlaps, strict=True)])

    def observed_slots(self, group: int) -> Array:
        first = self._observed_starts[group]
        return self._observed[first : first + self.observed_units[group]]

    def infer(self, sums: Array, counts: Array | None = None) -> Mean:
        """The mean per cell, or per `counts`, shaped (group, ...)."""
        estimate = self.mean(sums, counts)
        error, df = np.full(estimate.shape, np.nan), np.full(estimate.shape, np.nan)
        weights = np.broadcast_to((self["cells"] if counts is None else counts).T, sums.T.shape).T
        for units, terms in set(zip(self.observed_units.tolist(), self.terms.tolist(), strict=True)):
            if terms:
                groups = np.flatnonzero((self.observed_units == units) & (self.terms == terms))
                slots = self._observed[self._observed_starts[groups, None] + np.arange(units)]
                series, cells = np.moveaxis(sums[slots], 1, -1), np.moveaxis(weights[slots], 1, -1)
                _, error[groups], df[groups] = clustered_mean(series, cells, terms)
        return Mean(estimate, error, df)

    def rate(self, events: Array, commoner: Array | None = None) -> Rate:
        """The rate of `events`, one sum a slot. See `clustered_rate`."""
        windows = np.ceil(self.observed_units / self.overlaps)
        milder = None if commoner is None else self.infer(commoner)
        return clustered_rate(self.infer(events), self.cells, windows, milder)

    def nearest(self, least: Array, most: Array, target: Array | float) -> Array:
        """Sums between two readings of ties, mixed in each group so that their mean comes closest to `target`."""
        low, high = self.mean(least), self.mean(most)
        share = np.divide(target - low, high - low, out=np.zeros(low.shape), where=high > low)
        return least + np.clip(share, 0, 1)[self.slot_groups] * (most - least)

    def frame(self, leading: dict[str, Any], **columns: Any) -> pd.DataFrame:
        """One row a group: the `leading` columns, the group's own, then the rest."""
        return pd.DataFrame(leading | dict(self.groups.items()) | columns, index=self.groups.index)

    @cached_property
    def _starts(self) -> Array:
        return np.searchsorted(self.slot_groups, np.arange(len(self.groups)))

    @cached_property
    def _observed(self) -> Array:
        return np.flatnonzero(self["cells"] > 0)

    @cached_property
    def _observed_starts(self) -> Array:
        return np.cumsum(self.observed_units) - self.observed_units
