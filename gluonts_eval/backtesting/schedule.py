"""Which windows a backtest forecasts, which fit serves each, and how they are cut into parts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.backtesting.series import Entry, length, position
from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.cases import case_table, describe_past, season_of
from gluonts_eval.panel.periods import label, steps_needed
from gluonts_eval.panel.validation import NO_HISTORY
from gluonts_eval.stats.arrays import Array

# Small enough that a crash loses little and workers share evenly; large enough to read at full speed.
PART_CASES, PART_VALUES = 100, 2**21


@dataclass(frozen=True)
class Schedule:
    entries: Mapping[str, Entry]
    horizon: int
    stride: int
    refit_every: int | None
    lead_time: int
    own_cutoffs: bool
    first_origins: Mapping[str, int]
    """Each series' first origin, as a period ordinal. A stored run keeps these as its data grows."""

    @classmethod
    def from_the_end(
        cls,
        entries: Mapping[str, Entry],
        horizon: int,
        windows: int,
        stride: int,
        refit_every: int | None,
        lead_time: int,
        own_cutoffs: bool,
    ) -> "Schedule":
        span, longest = steps_needed(horizon, windows, stride), max(entries, key=lambda name: length(entries[name]))
        for name, needed, what in [
            (longest, span, f"{windows} windows"),
            *((name, horizon, "one window") for name in entries),
        ]:
            if length(entries[name]) <= needed + lead_time:
                raise InputError(
                    f'Series "{name}" has {length(entries[name])} steps, but needs at least {needed + lead_time + 1} '
                    f"for {what} of {horizon} steps and some history. Use fewer or shorter windows, or leave it out."
                )
        firsts = {name: (entry["start"] + (length(entry) - span)).ordinal for name, entry in entries.items()}
        return cls(entries, horizon, stride, refit_every, lead_time, own_cutoffs, firsts)

    @property
    def freq(self) -> Any:
        return next(iter(self.entries.values()))["start"].freq

    def positions(self, name: str) -> Array:
        """Where each window starts in a series; at or below zero if before the series does."""
        entry = self.entries[name]
        return np.arange(position(entry, self.first_origins[name]), length(entry) - self.horizon + 1, self.stride)

    @property
    def windows(self) -> int:
        return max(len(self.positions(name)) for name in self.entries)

    def cutoff(self, fit: int) -> pd.Period:
        """The first period that a fit may not see: the earliest origin it serves, in any series."""
        earliest = pd.Period(ordinal=min(self.first_origins.values()), freq=self.freq)
        return earliest + (fit * (self.refit_every or 0) * self.stride - self.lead_time)

    def known(self, fit: int) -> dict[str, int]:
        """How many steps of each series a fit may see, in name order so that the given order cannot matter."""
        shared, earliest = self.cutoff(fit).ordinal, min(self.first_origins.values())
        ends = {
            name: shared + (first - earliest if self.own_cutoffs else 0) for name, first in self.first_origins.items()
        }
        return {
            name: int(np.clip(position(self.entries[name], ends[name]), 0, length(self.entries[name])))
            for name in sorted(ends)
        }

    def training_note(self) -> str:
        """What series that end on different dates mean for training; empty if they end together."""
        if len(set(self.first_origins.values())) == 1:
            return ""
        if self.own_cutoffs:
            return (
                "Each series was trained on up to its own first origin. If the series are related, one may reveal "
                "another's future."
            )
        shared, own = (list(replace(self, own_cutoffs=flag).known(0).values()) for flag in (False, True))
        return (
            "The series end on different dates. So that none reveals another's future, training stops before "
            f"{label(self.cutoff(0))} and sees {sum(shared):,} of their {sum(own):,} earlier values, in "
            f"{np.count_nonzero(shared):,} of {len(own):,} series. If they are unrelated, own_cutoffs=True uses all."
        )

    def require_training_data(self, name: str, estimator: Any) -> None:
        """Every estimator needs a window to learn from, and a network its context too."""
        needed = self.horizon + self.lead_time + max(getattr(estimator, "context_length", None) or 0, self.horizon)
        known = [
            np.isfinite(np.atleast_2d(self.entries[name]["target"])[0, :stop]).sum()
            for name, stop in self.known(0).items()
        ]
        if max(known) < needed:
            longest = max(length(entry) for entry in self.entries.values())
            raise InputError(
                f'Model "{name}" needs {needed} observed steps to train on, but no series has more than {max(known)} '
                f"before the first origin, {label(self.cutoff(0))}. The data needs at least "
                f"{longest + needed - max(known)} steps and has {longest}. Use fewer windows or more data."
            )

    def cases(self, is_return: bool) -> tuple[pd.DataFrame, Array, dict[str, int]]:
        """Every case with its series and fit, the outcomes, and the windows left out."""
        tables, outcomes, blind = [], [], {}
        for name, entry in self.entries.items():
            starts, targets = self.positions(name), np.atleast_2d(entry["target"])
            seen = np.isfinite(targets)
            earliest = np.where(seen.any(axis=1), seen.argmax(axis=1), length(entry)).max()
            windows = np.flatnonzero(starts - self.lead_time > earliest)
            if len(windows) < len(starts):
                blind[name] = (len(starts) - len(windows)) * len(targets)
            starts = starts[windows]
            origins = pd.PeriodIndex.from_ordinals(entry["start"].ordinal + starts * self.freq.n, freq=self.freq)
            fits = windows // self.refit_every if self.refit_every else 0
            for dimension, target in enumerate(targets if len(starts) else ()):
                past = describe_past(target, starts - self.lead_time, season_of(origins.freqstr), is_return)
                item, group = (name, "") if len(targets) == 1 else (f"{name}/{dimension}", name)
                tables.append(case_table(item, origins, past, self.horizon, group).assign(series=name, fit=fits))
                outcomes.append(target[starts[:, None] + np.arange(self.horizon)].astype(float))
        if not tables or np.isnan(observed := np.concatenate(outcomes)).all():
            raise InputError("No window has both an observed history and an observed outcome. Check the data for gaps.")
        excluded = {f"{NO_HISTORY} ({name_some(blind)})": sum(blind.values())} if blind else {}
        return pd.concat(tables, ignore_index=True), observed, excluded


def assign_parts(cases: pd.DataFrame, values_per_case: int, first_part: int) -> Array:
    """A part holds neighbouring series and windows of one fit, and all dimensions of a window."""
    size, parts = max(1, min(PART_CASES, PART_VALUES // values_per_case)), np.empty(len(cases), int)
    for rows in cases.groupby("fit").indices.values():
        windows = cases.iloc[rows].groupby(["series", "origin"], sort=False).ngroup().to_numpy()
        counts = np.bincount(windows)
        numbers = np.unique((np.cumsum(counts) - counts) // size, return_inverse=True)[1]
        parts[rows] = first_part + numbers[windows]
        first_part += numbers[-1] + 1
    return parts
