"""Which series may learn from each other: those on which the model's errors look alike."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from gluonts_eval.stats.arrays import Array

# Gaps in the three traits that are too small to part two series, however long their past.
SLIGHT = np.array([0.15, 0.25, 0.15])
# The mean size of a calibrated forecast's errors, which are standard normal.
CALIBRATED = np.sqrt(2 / np.pi)
SMALLEST, LARGEST = 1e-12, 1e12


def window_sums(errors: Array, fresh: Array) -> Array:
    """What each case adds to its series' profile, as (case, 8), from `errors` (step, case).

    That is how many errors it has; the share of it that is `fresh`, overlapping no earlier window; and, once for each
    error, the means of their size, square and value, and then the squares of those means.
    """
    known = ~np.isnan(errors)
    values, counts = np.clip(np.where(known, errors, 0), -LARGEST, LARGEST), known.sum(axis=0)
    sums = np.abs(values).sum(axis=0), (values**2).sum(axis=0), values.sum(axis=0)
    squares = [own**2 / np.maximum(counts, 1) for own in sums]
    return np.column_stack([counts, fresh * (counts > 0), *sums, *squares])


@dataclass(frozen=True)
class Profiles:
    """Three traits of each series' errors: the log of their mean size, that of their RMS, and their bias.

    Means are used on purpose. One collapsed window moves them at once, where it would not move a median.
    """

    traits: Array
    noise: Array
    """The traits' standard errors."""
    known: Array
    """The series that have any error yet."""

    @classmethod
    def of(cls, series: Array, count: int, sums: Array) -> "Profiles":
        """From each case's series and its `window_sums`."""
        adder = csc_array((np.ones(len(series)), series, np.arange(len(series) + 1)), (count, len(series)))
        totals = (adder @ sums).T
        cells, windows = totals[0], np.maximum(totals[1], 1)
        centre, squares = totals[2:5] / np.maximum(cells, 1), totals[5:] / np.maximum(cells, 1)
        size, square, bias = np.maximum(centre[0], SMALLEST), np.maximum(centre[1], SMALLEST**2), centre[2]
        traits = np.stack([np.log(size / CALIBRATED), np.log(square) / 2, bias / size])
        scatter = (squares - centre**2) / np.stack([size, 2 * square, size]) ** 2
        # The scatter is capped, so that an erratic series cannot hide behind it, and starts from that cap.
        variance = (windows * np.clip(scatter, 0, 1) + 1) / (windows + 1)
        return cls(traits.T, np.sqrt(variance / windows).T, np.flatnonzero(cells))

    def groups(self) -> list[tuple[int, Array]]:
        """Each group's most typical series and its members, the largest group first."""
        found, left = [], self.known
        while len(left):
            typical = self._typical(left)
            gaps = self._gap(left, typical)
            if gaps.max() > 2:
                # Chosen again among its neighbours, so that a series far away has no say in the choice.
                typical = self._typical(left[gaps <= 2])
                gaps = self._gap(left, typical)
            found.append((typical, left[gaps <= 1]))
            left = left[gaps > 1]
        return sorted(found, key=lambda group: (-len(group[1]), self.misfit(group[0])))

    def assign(self, ready: list[tuple[int, Array]]) -> Array:
        """For each series, the number of the `ready` group whose repair it gets; -1 if none is safe.

        That is its own group; else the first that its short past does not rule out; else the first, if that is mild.
        """
        group_of = np.full(len(self.traits), 0 if ready and not self.risk_of_lending(*ready[0]) else -1)
        outsiders = np.setdiff1d(self.known, np.concatenate([[], *(members for _, members in ready)]), True)
        for number, (typical, members) in reversed(list(enumerate(ready))):
            group_of[members] = number
            if len(outsiders):
                group_of[outsiders[self._gap(outsiders, typical, np.maximum) <= 1]] = number
        return group_of

    def risk_of_lending(self, typical: int, members: Array) -> float:
        """0 if a group's repair is mild enough to lend, else its misfit. The more series agree, the more is mild."""
        return 0 if self.misfit(typical) <= 1 + np.sqrt(len(members)) / 2 else self.misfit(typical)

    def misfit(self, series: int) -> float:
        """The factor, at least 1, by which the model's spread is off on this series."""
        return float(np.exp(np.abs(self.traits[series, :2]).max()))

    def _typical(self, among: Array) -> int:
        if len(among) == 1:
            return int(among[0])
        traits = self.traits[among]
        ordered = np.sort(traits, axis=0)
        median = (ordered[len(among) // 2] + ordered[(len(among) - 1) // 2]) / 2
        return int(among[(np.abs(traits - median) + self.noise[among]).sum(axis=1).argmin()])

    def _gap(self, among: Array, typical: int, pick: np.ufunc = np.minimum) -> Array:
        """In units of what is allowed. The better known of two series sets that, so a newcomer gets no leeway."""
        # Among many series, some lie far out by chance.
        deviations = max(2, np.sqrt(2 * np.log(len(self.known))))
        allowed = np.maximum(deviations * np.sqrt(2) * pick(self.noise[among], self.noise[typical]), SLIGHT)
        return (np.abs(self.traits[among] - self.traits[typical]) / allowed).max(axis=1)


def comovement(errors: Array, origins: Array) -> float:
    """The mean correlation of the signs of two series' `errors` (step, case) at one origin. `origins` are sorted."""
    signs, starts = np.nan_to_num(np.sign(errors)), np.unique(origins, return_index=True)[1]
    sums, counts = np.add.reduceat(signs, starts, axis=1), np.add.reduceat(np.abs(signs), starts, axis=1)
    return float((sums**2 - counts).sum() / max((counts * (counts - 1)).sum(), 1))
