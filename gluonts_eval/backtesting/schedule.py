"""Which windows a backtest forecasts, which fit serves each, and how they are cut into parts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some, option
from gluonts_eval.panel.building import Stretch, build_cases
from gluonts_eval.panel.cases import About, RecentPast, lacks_history
from gluonts_eval.panel.entries import Entry, cut, end, items_of, length, observed_until, position
from gluonts_eval.panel.periods import steps_needed
from gluonts_eval.panel.validation import NO_HISTORY
from gluonts_eval.present.formats import label
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.manifest import Backtest

# Small enough that a crash loses little and workers share evenly; large enough to read at full speed.
PART_CASES, PART_VALUES = 100, 2**21
# With this many windows to a fit, a series fills batches by itself.
WINDOWS_FOR_OWN_PARTS = 32
NO_OUTCOME = "no observed outcome, as the series had stopped"


@dataclass(frozen=True)
class Schedule:
    """Origins are period ordinals. A stored run keeps its first ones as its data grows.

    The series that end before most others are `early`. Fits -1, -2, ... serve them, and fits 0, 1, ... the rest,
    so that neither sees its own future in another series, and the early ones cost the rest no training data.
    """

    entries: Mapping[str, Entry]
    horizon: int
    stride: int
    refit_every: int | None
    lead_time: int
    own_cutoffs: bool
    first_origins: Mapping[str, int]
    early: frozenset[str] = frozenset()
    anchors: tuple[int, ...] = ()
    """The earliest origin of the usual fits, and of the early series' if there are any."""

    @classmethod
    def unplaced(cls, entries: Mapping[str, Entry], settings: Mapping[str, Any]) -> "Schedule":
        options = {key: settings[key] for key in ("stride", "refit_every", "lead_time", "own_cutoffs")}
        return cls(entries, settings["prediction_length"], first_origins={}, **options)

    def from_the_end(self, windows: int) -> "Schedule":
        """Each series' last `windows` windows."""
        entries, step = self.entries, self.freq.n
        span, longest = steps_needed(self.horizon, windows, self.stride), max(entries, key=lambda n: length(entries[n]))
        if length(entries[longest]) <= span + self.lead_time:
            raise InputError(
                f'Series "{longest}" has {length(entries[longest])} steps, but needs at least '
                f"{span + self.lead_time + 1} for {windows} windows of {self.horizon} steps and some history. "
                "Use fewer or shorter windows."
            )
        firsts = {name: end(entry) - span * step for name, entry in entries.items()}
        placed = replace(self, first_origins=firsts)
        if len(set(firsts.values())) == 1:
            return replace(placed, anchors=(firsts[longest],))
        served = {name: first for name, first in firsts.items() if len(placed._with_history(name))} or firsts
        usual, count = max(Counter(served.values()).items(), key=lambda pair: pair[::-1])
        early = {name for name, first in served.items() if first < usual}
        if self.own_cutoffs or count < 2 or 2 * len(early) > len(served):
            return replace(placed, anchors=(min(served.values()),))
        anchors = (usual, min(firsts[name] for name in early)) if early else (usual,)
        return replace(placed, early=frozenset(early), anchors=anchors)

    def continuing(self, run: Backtest, with_cases: set[str]) -> "Schedule":
        """A stored run's windows. A new series gets those of the series that end when it does."""
        stored = {name: facts for name, facts in run["series"].items() if name in with_cases}
        early = frozenset(name for name, facts in stored.items() if facts.get("early"))
        anchors = tuple(run.get("anchors") or [min(facts["first_origin"] for facts in run["series"].values())])
        firsts = {name: facts["first_origin"] for name, facts in stored.items()}
        by_end = {end(self.entries[name]): firsts[name] for name in sorted(set(firsts) - early)}
        span = steps_needed(self.horizon, run["settings"]["windows"], self.stride) * self.freq.n
        for name in self.entries.keys() - firsts.keys():
            ending = end(self.entries[name])
            firsts[name] = by_end.get(ending, ending - span if self.own_cutoffs else anchors[0])
        return replace(self, first_origins=firsts, early=early, anchors=anchors)

    @property
    def freq(self) -> Any:
        return next(iter(self.entries.values()))["start"].freq

    @property
    def freqstr(self) -> str:
        return str(next(iter(self.entries.values()))["start"].freqstr)

    def positions(self, name: str) -> Array:
        """Where each window starts in a series; at or below zero if before the series does."""
        entry = self.entries[name]
        return np.arange(position(entry, self.first_origins[name]), length(entry) - self.horizon + 1, self.stride)

    @cached_property
    def windows(self) -> int:
        return max(len(self.positions(name)) for name in self.entries)

    def cutoff(self, fit: int, lead_time: int) -> pd.Period:
        """The first period that a fit may not see: the earliest origin it serves, in any series."""
        earliest, refits = self.anchors[fit < 0], max(fit, ~fit)
        return pd.Period(ordinal=earliest, freq=self.freq) + (
            refits * (self.refit_every or 0) * self.stride - lead_time
        )

    def known(self, fit: int, lead_time: int) -> dict[str, int]:
        """How many steps of each series a fit may see, in name order so that the given order cannot matter."""
        shared, stops = self.cutoff(fit, lead_time).ordinal, {}
        for name, entry in sorted(self.entries.items()):
            shift = self.first_origins[name] - self.anchors[0] if self.own_cutoffs else 0
            stops[name] = min(max(position(entry, shared + shift), 0), length(entry))
        return stops

    def training_data(self, fit: int, lead_time: int) -> list[Entry]:
        known = [cut(self.entries[name], stop, copy=False) for name, stop in self.known(fit, lead_time).items()]
        return [entry for entry in known if np.isfinite(entry["target"]).any()]

    @cached_property
    def training_note(self) -> str:
        """What series that end on different dates mean for training; empty if they end together."""
        firsts = self.first_origins
        if len(set(firsts.values())) < 2 or len({firsts[n] for n in firsts if len(self._with_history(n))}) < 2:
            return ""
        if self.own_cutoffs:
            return (
                "Each series was trained on up to its own first origin. If the series are related, one may reveal "
                "another's future."
            )
        lead, remedy = self.lead_time, f"If they are unrelated, {option('own_cutoffs', True)} uses all."
        if self.early:
            return (
                f"Some series end before the others ({name_some(sorted(self.early))}). So that none reveals their "
                f"future, they get fits of their own, from the data before {label(self.cutoff(-1, lead))}. {remedy}"
            )
        shared, own = (list(replace(self, own_cutoffs=flag).known(0, lead).values()) for flag in (False, True))
        return (
            "The series end on different dates. So that none reveals another's future, training stops before "
            f"{label(self.cutoff(0, lead))} and sees {sum(shared):,} of their {sum(own):,} earlier values, in "
            f"{np.count_nonzero(shared):,} of {len(own):,} series. {remedy}"
        )

    def require_training_data(self, name: str, estimator: Any) -> None:
        """Every estimator needs a window to learn from, and a network its context too."""
        lead, fit = getattr(estimator, "lead_time", 0), -1 if self.early else 0
        needed = self.horizon + lead + max(getattr(estimator, "context_length", None) or 0, self.horizon)
        most = max(
            np.isfinite(np.atleast_2d(self.entries[series]["target"])[0, :stop]).sum()
            for series, stop in self.known(fit, lead).items()
        )
        if most >= needed:
            return
        longest = max(length(entry) for entry in self.entries.values())
        remedy = f"The data needs at least {longest + needed - most} steps and has {longest}. Use fewer windows."
        if self.training_note and not self.own_cutoffs:
            remedy = (
                "The series end on different dates, and the earliest sets that limit. If they are unrelated, or "
                f"their dates are arbitrary as in M4, give {option('own_cutoffs', True)}. Otherwise leave out "
                f"those that end first, such as {min(self.first_origins, key=self.first_origins.__getitem__)}."
            )
        raise InputError(
            f'Model "{name}" needs {needed} observed steps to train on, but no series has more than {most} '
            f"before the first origin, {label(self.cutoff(fit, lead))}. {remedy}"
        )

    def cases(
        self, about: About, asked: int, last_origins: Mapping[str, int]
    ) -> tuple[pd.DataFrame, Array, RecentPast, dict[str, int]]:
        """Every case with its series and fit, the outcomes, the recent past, and how many `asked` windows are left out.

        The windows up to a series' stored last origin stay, whatever has become of their outcomes.
        """
        stretches, series, fit_numbers = [], [], []
        left_out: dict[str, dict[str, int]] = {NO_HISTORY: {}, NO_OUTCOME: {}}
        steps = np.arange(self.horizon)
        for name, entry in self.entries.items():
            every = self.positions(name)
            seen = self._with_history(name, every)
            targets, stop = np.atleast_2d(entry["target"]), observed_until(entry)
            if not np.isfinite(targets[:, every[seen, None] + steps]).any():
                stop = 0
            if name in last_origins:
                stop = max(stop, position(entry, last_origins[name]) + 1)
            windows = seen[every[seen] < stop]
            counts = {
                NO_HISTORY: len(every) - len(seen),
                NO_OUTCOME: len(seen) - len(windows) + max(asked - len(every), 0),
            }
            for reason, count in counts.items():
                if count:
                    left_out[reason][name] = count * len(targets)
            starts = every[windows]
            fits = windows // self.refit_every if self.refit_every else np.zeros_like(windows)
            for item, target in items_of(entry).items() if len(starts) else ():
                stretches.append(Stretch(item, entry["start"].ordinal, target, starts, "" if item == name else name))
                series += [name] * len(starts)
                fit_numbers.append(~fits if name in self.early else fits)
        if not stretches:
            raise InputError("No window has both an observed history and an observed outcome. Check the data for gaps.")
        table, observed, recent = build_cases(stretches, self.freq, about)
        excluded = {f"{why} ({name_some(lost)})": sum(lost.values()) for why, lost in left_out.items() if lost}
        return table.assign(series=series, fit=np.concatenate(fit_numbers)), observed, recent, excluded

    def _with_history(self, name: str, positions: Array | None = None) -> Array:
        """The numbers of a series' windows before which each of its dimensions was observed."""
        known = (self.positions(name) if positions is None else positions) - self.lead_time
        blind = (lacks_history(target, known) for target in np.atleast_2d(self.entries[name]["target"]))
        return (~reduce(np.logical_or, blind)).nonzero()[0]


def assign_parts(cases: pd.DataFrame, values_per_case: int, first_part: int) -> Array:
    """A part holds windows of one fit, with all their dimensions. The order of the series does not matter."""
    size, parts = max(1, min(PART_CASES, PART_VALUES // values_per_case)), np.empty(len(cases), int)
    series, origins = pd.factorize(cases["series"], sort=True)[0], cases["origin"].array.asi8
    for rows in cases.groupby("fit").indices.values():
        keys = np.stack([series[rows], origins[rows]], axis=1)
        windows, window_of, dimensions = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        before = np.cumsum(dimensions) - dimensions
        _, firsts, owner, counts = np.unique(windows[:, 0], return_index=True, return_inverse=True, return_counts=True)
        if counts.max() >= WINDOWS_FOR_OWN_PARTS:
            # Then no series can change another's draws, even for a model whose draws depend on its batch.
            blocks = owner * len(rows) + (before - before[firsts][owner]) // size
        else:
            blocks = before // size
        numbers = np.unique(blocks, return_inverse=True)[1]
        parts[rows] = first_part + numbers[window_of.ravel()]
        first_part += numbers[-1] + 1
    return parts
