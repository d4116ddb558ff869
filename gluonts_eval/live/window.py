"""The window that follows a download: what is known before it, and how that stands against the clock."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, option
from gluonts_eval.panel.closures import closed_steps
from gluonts_eval.panel.entries import Entry, cut, end, items_of, length, observed_until, position
from gluonts_eval.panel.periods import from_ordinals
from gluonts_eval.present.formats import label, plural, some
from gluonts_eval.recalibration.calibrator import open_ahead
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.files import digest
from gluonts_eval.store.journal import LIVE, REPLAY
from gluonts_eval.store.series_history import merge, with_history


class StaleData(InputError):
    """A run that forecasts live was given data whose next window has already ended."""


def clock() -> pd.Timestamp:
    """In UTC and without a zone, like the periods."""
    return pd.Timestamp.now("UTC").tz_localize(None)


def finished(entry: Entry, now: pd.Timestamp) -> Entry:
    """Without a last bar that is still open. A market that rests may have closed for the day, so its day counts."""
    last = entry["start"] + (length(entry) - 1)
    if not last.start_time <= now <= last.end_time or isinstance(last.freq, pd.offsets.BusinessDay):
        return entry
    return cut(entry, length(entry) - 1, ahead=10**9)


def as_known(stored: Mapping[str, Entry], given: Mapping[str, Entry], folder: Path) -> dict[str, Entry]:
    """The run's series up to where the download ends, which may be before the run does."""
    known = {}
    for name in given:
        if name in stored and (stop := position(stored[name], end(given[name]))) > 0:
            entry = cut(with_history(given[name], stored[name]), stop, ahead=10**9)
            if observed_until(entry):
                known[name] = entry
    targets = [
        {name: {field: entries[name][field] for field in ("item_id", "start", "target")} for name in known}
        for entries in (known, given)
    ]
    merged, _, _ = merge(targets[0], targets[1], {}, folder)
    return {name: entry | {"target": merged[name]["target"]} for name, entry in known.items()}


@dataclass(frozen=True, eq=False)
class NextWindow:
    """The next `horizon` steps of each series in `known`."""

    known: Mapping[str, Entry]
    horizon: int
    lead_time: int
    is_return: bool

    @property
    def freq(self) -> Any:
        return next(iter(self.known.values()))["start"].freq

    @cached_property
    def history(self) -> dict[str, Array]:
        return {item: values for entry in self.known.values() for item, values in items_of(entry).items()}

    @cached_property
    def cases(self) -> pd.DataFrame:
        """A row for each item, in the order of `history`."""
        rows = [(item, name, end(entry)) for name, entry in self.known.items() for item in items_of(entry)]
        cases = pd.DataFrame(rows, columns=["item", "series", "origin"])
        origins = from_ordinals(cases["origin"], freq=self.freq) + self.lead_time
        return cases.assign(origin=origins, group=cases["series"].where(cases["series"] != cases["item"], ""))

    @cached_property
    def is_open(self) -> Array:
        """(item, step): where a market is expected to trade."""
        return self._is_open(self.lead_time + np.arange(self.horizon))

    def _is_open(self, ahead: Array) -> Array:
        if not self.is_return:
            return np.ones((len(self.cases), len(ahead)), bool)
        return np.array([open_ahead(values, self.freq, ahead) for values in self.history.values()])

    @cached_property
    def stale(self) -> dict[str, pd.Period]:
        """The series whose latest values are missing though their market was open, and their last observed period."""
        found = {}
        for name, entry in self.known.items():
            seen, values = observed_until(entry), np.atleast_2d(entry["target"])[0]
            if seen < length(entry) and not closed_steps(values, entry["start"])[seen:].all():
                found[name] = entry["start"] + (seen - 1)
        return found

    def timing(self, rows: Array, stored: Mapping[str, Entry], now: pd.Timestamp) -> str:
        """Of cases with one origin: live only if no outcome was there to be known, in the run or by the clock."""
        origin, is_open = self.cases["origin"].iloc[rows[0]], self.is_open[rows].any(axis=0)
        first_outcome = origin + int(is_open.argmax() if is_open.any() else self.horizon - 1)
        series = (finished(stored[name], now) for name in set(self.cases["series"].iloc[rows]))
        in_the_run = any(observed_until(entry) > position(entry, origin.ordinal) for entry in series)
        return REPLAY if in_the_run or now > first_outcome.end_time else LIVE

    def digest(self, rows: Array) -> str:
        """Of the latest values, to tell later whether they were revised."""
        items = sorted(self.cases["item"].iloc[rows])
        return digest([self.history[item][-self.horizon - 3 :].astype(np.float32).tolist() for item in items])

    @property
    def last(self) -> pd.Period:
        """The download's last bar."""
        return self.cases["origin"].max() - 1 - self.lead_time

    def missed(self, now: pd.Timestamp) -> int:
        """How many bars have closed since."""
        return int((pd.Period(now, self.freq).ordinal - self.last.ordinal) // self.freq.n - 1)

    def require_ahead(self, now: pd.Timestamp) -> None:
        """A window may pass while the market rests, and then no download could have more."""
        missed = self.missed(now)
        if missed >= self.lead_time + self.horizon and self._is_open(np.arange(min(missed, 10**4))).any():
            raise StaleData(
                f"The data ends with {label(self.last)}, {plural(missed, 'bar')} ago, so the window after it is over. "
                f"Check the download, or give {option('replay', True)} to forecast the past."
            )

    def remarks(self, is_live: bool, now: pd.Timestamp) -> list[str]:
        last, missed, remarks = self.last, self.missed(now), []
        if not is_live:
            why = f"{plural(missed, 'bar')} ago" if missed > 0 else "before the run's own"
            remarks.append(
                f"Stale data: it ends with {label(last)}, {why}. The outcome could be known, so this is a replay and "
                "not a live forecast."
            )
        if last.start_time > now:
            remarks.append(f"The data ends with {label(last)}, ahead of the clock. Check the time zone of its dates.")
        elif last.end_time > now:
            remarks.append(
                f"The last bar is today's, {label(last)}. It is taken as final, so forecast after the close."
            )
        if self.stale:
            since = some(f"{name} after {label(period)}" for name, period in self.stale.items())
            remarks.append(f"Stale data: there are no values for {since}. Those forecasts rest on older values.")
        return remarks

    def last_prices(self, prices: pd.DataFrame) -> Array:
        """For each item, the price that its next return starts from; NaN if that is not known."""
        last = np.full(len(self.cases), np.nan)
        for row, (item, series, origin) in enumerate(self.cases[["item", "series", "origin"]].to_numpy()):
            if item not in prices:
                raise InputError(f'{option("prices")} has no column "{item}". Give the prices of the same assets.')
            own, entry = prices[item][prices.index < origin].dropna(), self.known[series]
            needed = origin - 1 if series in self.stale else entry["start"] + (observed_until(entry) - 1)
            if len(own) and own.index[-1] >= needed:
                last[row] = own.iloc[-1]
        return last
