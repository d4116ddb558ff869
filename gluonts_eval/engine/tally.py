"""Means and their uncertainty for every group, from sums per origin and, on short runs, per series."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.constants import FEWEST_SERIES, FEWEST_UNRELATED_SERIES, FEWEST_WINDOWS
from gluonts_eval.errors import InputError
from gluonts_eval.panel.cases import overlap
from gluonts_eval.panel.periods import from_ordinals
from gluonts_eval.present.formats import shown
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.comovement import Correlation, few_windows_margin, mean_across_series
from gluonts_eval.stats.hac import cosine_terms
from gluonts_eval.stats.inference import Mean, Rate, clustered_mean, clustered_rate


class Slots:
    """A stretch of a tally's rows, one for each group and origin, or for each group and series."""

    def __init__(self, groups: Array, cells: Array, first: int = 0) -> None:
        self.starts = np.flatnonzero(np.diff(groups, prepend=-1))
        self._rows = first + np.flatnonzero(cells > 0)
        self.count = np.add.reduceat((cells > 0).astype(int), self.starts)
        self._firsts = np.cumsum(self.count) - self.count
        # A few slots that hold most of the cells are worth less than their number.
        balanced = np.add.reduceat(cells, self.starts) ** 2 / np.maximum(np.add.reduceat(cells**2, self.starts), 1)
        self.worth = np.minimum(self.count, np.ceil(1.5 * balanced)).astype(int)

    def observed(self, group: int) -> Array:
        return self._rows[self._firsts[group] : self._firsts[group] + self.count[group]]

    def batches(self, kinds: Array) -> Iterator[tuple[int, Array, Array]]:
        """The groups of one size and one kind, other than 0, with their observed rows (group, slot)."""
        for count, kind in set(zip(self.count.tolist(), kinds.tolist(), strict=True)):
            if kind:
                groups = np.flatnonzero((self.count == count) & (kinds == kind))
                yield kind, groups, self._rows[self._firsts[groups, None] + np.arange(count)]


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums with one row a slot: first by group and origin, then, if there are more rows, by group and series."""

    groups: pd.DataFrame
    slot_groups: Array
    sums: dict[Hashable, Array]
    times: Array
    """The origin, in steps, of each slot by origin."""
    leads: Array
    """How far its window reaches."""
    windows: int
    seeds: Mapping[str, int]
    across: str = "origins"
    correlations: Mapping[str, Correlation] = field(default_factory=dict)
    """For each model, how the series' errors move together in each group."""
    trainings: Sequence["Tally"] = ()
    """Where a model has several seeds, the same tally for each. The sums here are their mean."""

    def __getitem__(self, key: Hashable) -> Array:
        return self.sums[key]

    def stack(self, keys: Sequence[Hashable]) -> Array:
        """(slot, key, ...)"""
        return np.stack([self.sums[key] for key in keys], axis=1)

    def total(self, sums: Array) -> Array:
        return np.add.reduceat(sums[: len(self.times)], self.origins.starts)

    def mean(self, sums: Array, counts: Array | None = None) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return (self.total(sums).T / self.total(self["cells"] if counts is None else counts).T).T

    @cached_property
    def cells(self) -> Array:
        return self.total(self["cells"]).astype(int)

    @property
    def missing(self) -> Array:
        return self.total(self["missing"]).astype(int)

    @cached_property
    def origins(self) -> Slots:
        return Slots(self.slot_groups[: len(self.times)], self["cells"][: len(self.times)])

    @cached_property
    def series(self) -> Slots | None:
        first = len(self.times)
        return Slots(self.slot_groups[first:], self["cells"][first:], first) if first < len(self.slot_groups) else None

    @cached_property
    def overlaps(self) -> Array:
        result = np.ones(len(self.groups), int)
        closer = np.diff(self.times) < self.leads[:-1]
        if (closer & (np.diff(self.slot_groups[: len(self.times)]) == 0)).any():
            for group in np.flatnonzero(self.origins.count >= FEWEST_WINDOWS).tolist():
                slots = self.origins.observed(group)
                result[group] = overlap(self.times[slots], self.leads[slots])
        return result

    @cached_property
    def terms(self) -> Array:
        """Each group's degrees of freedom over windows; 0 where that test is not possible, or not wanted."""
        # Series with different end dates give many origins, but no more windows.
        most = cosine_terms(self.windows, 1) if self.across != "items" else 0
        return np.array(
            [min(cosine_terms(*pair), most) for pair in zip(self.origins.worth, self.overlaps, strict=True)]
        )

    def infer(
        self, sums: Array, models: str | Sequence[str], counts: Array | None = None, sizes: Array | None = None
    ) -> Mean:
        """The mean per cell, or per `counts`, shaped (group, ...).

        `models` says whose errors show how the series move together: one model, or one for each column of `sums`.
        """
        estimate = self.mean(sums, counts)
        weights = np.broadcast_to((self["cells"] if counts is None else counts).T, sums.T.shape).T
        error, df = np.full(estimate.shape, np.nan), np.full(estimate.shape, np.nan)
        for terms, groups, rows in self.origins.batches(self.terms):
            found = clustered_mean(np.moveaxis(sums[rows], 1, -1), np.moveaxis(weights[rows], 1, -1), terms)
            error[groups], df[groups] = found.error, found.df
        if self.series is None:
            return Mean(estimate, error, df, np.zeros(estimate.shape, bool))
        together = self._correlation(models, estimate.shape)
        error = error * few_windows_margin(together)
        windows, series = Mean(estimate, error, df), self._across_series(estimate, sums, weights, sizes, together)
        # Series may share what only whole windows reveal. If the windows vary more than the series allow, they decide.
        stronger = (windows.error <= series.error) & (series.margin() < windows.margin())
        chosen = np.isfinite(series.df) & (np.isnan(df) | stronger)
        return Mean(estimate, np.where(chosen, series.error, error), np.where(chosen, series.df, df), chosen)

    def between_seeds(self, figure: Callable[["Tally"], Array], models: Sequence[str]) -> tuple[Array, Array]:
        """The variance that the seeds add to a `figure` shaped (group, model, ...), and its degrees of freedom."""
        if not self.trainings:
            return np.zeros((1, len(models))), np.ones(len(models))
        each, counts = np.array([figure(own) for own in self.trainings]), np.array([self.seeds[m] for m in models])
        df = np.maximum(counts - 1, 1).reshape(-1, *[1] * (each.ndim - 3))
        return each.var(axis=0) / df, df

    def infer_over_seeds(
        self, sums: Callable[["Tally"], Array], models: Sequence[str], counts: Callable[["Tally"], Array] | None = None
    ) -> Mean:
        """As `infer`, with the uncertainty that comes of each model's seeds."""
        found = self.infer(sums(self), models, counts and counts(self))
        if not self.trainings:
            return found
        return found.with_seeds(self.between_seeds(lambda own: own.mean(sums(own), counts and counts(own)), models))

    def rate(self, events: Callable[["Tally"], Array], models: Sequence[str], commoner: Array | None = None) -> Rate:
        """The rate of `events` (slot, model). See `clustered_rate`."""
        mean, apart = self.infer_over_seeds(events, models), np.ceil(self.origins.count / self.overlaps)[:, None]
        alike = np.ones(mean.estimate.shape)
        if self.series is not None:
            r, count = self._correlation(models, mean.estimate.shape).mean, self.series.count[:, None]
            alike = np.fmax(1 + (count - 1) * r, 1)
            apart = np.where(mean.across_series, count / alike, apart)
        milder = None if commoner is None else self.infer(commoner, models)
        rate = clustered_rate(mean, self.cells[:, None], apart, milder)
        # A calm stretch has no events in the windows that overlap it, nor rare ones in series that move together.
        repeats = self.overlaps[:, None] * (1 if commoner is None else alike)
        return rate._replace(size_for_high=np.minimum(rate.size_for_high, self.cells[:, None] / repeats))

    def nearest(self, least: Array, most: Array, target: Array | float) -> Array:
        """Ties may count or not, which gives the `least` and the `most`. Each group gets the count nearest `target`."""
        low, high = self.mean(least), self.mean(most)
        share = np.divide(target - low, high - low, out=np.zeros(low.shape), where=high > low)
        return least + np.clip(share, 0, 1)[self.slot_groups] * (most - least)

    def periods(self, slots: Array, freq: Any) -> pd.Index:
        """The origins of slots by origin."""
        return pd.Index(shown(from_ordinals(np.round(self.times[slots] * freq.n).astype(int), freq=freq)))

    def frame(self, keys: Mapping[str, Sequence[Any]], **columns: Any) -> pd.DataFrame:
        """One row a key and group. Columns are (group, key), or (group,) where all keys share them."""
        shape = len(self.groups), len(next(iter(keys.values())))
        require_own_names(self.groups, [*keys, *columns])
        table = {name: np.repeat(pd.Series(values).to_numpy(), shape[0]) for name, values in keys.items()}
        table |= {name: labels.array[np.tile(np.arange(shape[0]), shape[1])] for name, labels in self.groups.items()}
        for name, values in columns.items():
            table[name] = np.broadcast_to(np.transpose(values), shape[::-1]).ravel()
        return pd.DataFrame(table)

    def _correlation(self, models: str | Sequence[str], shape: tuple[int, ...]) -> Correlation:
        if self.across == "items":
            return Correlation(np.zeros(shape), np.full(shape, np.inf), np.zeros(shape))
        own = np.array([self.correlations[model] for model in np.atleast_1d(models)])
        return Correlation(*(np.broadcast_to(part, shape[::-1]).T for part in np.moveaxis(own, 1, 0)))

    def _across_series(
        self, estimate: Array, sums: Array, weights: Array, sizes: Array | None, correlation: Correlation
    ) -> Mean:
        assert self.series is not None
        error, df = np.full(estimate.shape, np.nan), np.full(estimate.shape, np.nan)
        enough = self.series.worth >= (FEWEST_UNRELATED_SERIES if self.across == "items" else FEWEST_SERIES)
        for _, groups, rows in self.series.batches(enough):
            own, counts = np.moveaxis(sums[rows], 1, -1), np.moveaxis(weights[rows], 1, -1)
            together = Correlation(*(part[groups] for part in correlation))
            found = mean_across_series(
                own, counts, together, None if sizes is None else np.moveaxis(sizes[rows], 1, -1)
            )
            error[groups], df[groups] = found.error, found.df
        return Mean(estimate, error, df)


def tested_across(test: Mean | Rate) -> Array:
    """The column that says where each row's uncertainty came from."""
    return np.select([np.isnan(test.df), np.broadcast_to(test.across_series, test.df.shape)], ["", "items"], "origins")


def require_own_names(groups: Iterable[str], columns: Collection[str]) -> None:
    if taken := [name for name in groups if name in columns]:
        raise InputError(f'The label "{taken[0]}" names a column of this result too. Call it, say, "{taken[0]}_label".')
