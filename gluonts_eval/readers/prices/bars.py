"""Putting the prices that were read on one regular grid. A stamp is its bar's opening, in its market's own days."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, option
from gluonts_eval.panel.periods import DAY, MOST_GRID_CELLS, infer_step, step_name
from gluonts_eval.readers.text.times import Stamps, trading_clock, trading_days
from gluonts_eval.stats.arrays import Array

STRAY_ROWS, STRAY_BARS, SPARSEST = 3, 100, 1000
# Daily stamps come this close when the clocks change or a market closes early.
SHORTEST_DAY = np.timedelta64(20, "h")
INSTANT = pd.Timedelta(1, "ns")

USUAL_BARS = ("1s", "1min", "5min", "15min", "30min", "1h", "2h", "4h", "6h", "8h", "12h", "1D", "1W")
Step: TypeAlias = pd.Timedelta | str
# What is read of a bar, and how shorter bars make up a longer one. `read_prices` reads only the first.
FIELDS = {"close": "last", "open": "first", "high": "max", "low": "min", "volume": "sum"}


@dataclass(frozen=True)
class Piece:
    """One asset's rows in one file. A row with an empty price is kept, because it shows the bar length."""

    file: str
    asset: str
    stamps: Stamps
    values: Array
    """(row, field)"""
    rows: Array


class Bars:
    """One asset's rows from all files, in time order."""

    def __init__(self, asset: str, pieces: Sequence[Piece], duplicates: str | None) -> None:
        self.asset, self._files = asset, [piece.file for piece in pieces]
        self.notes: list[str] = []
        self._closing = any(piece.stamps.closing for piece in pieces)
        self._in_utc = all(piece.stamps.in_utc for piece in pieces)
        self.times = np.concatenate([piece.stamps.utc for piece in pieces])
        self._local = np.concatenate([piece.stamps.local for piece in pieces])
        self.values = np.concatenate([piece.values for piece in pieces])
        self._rows = np.concatenate([piece.rows for piece in pieces])
        self._sources = np.repeat(np.arange(len(pieces)), [len(piece.rows) for piece in pieces])
        if not (self.times[1:] > self.times[:-1]).all():
            self._keep(np.lexsort([np.isnan(self.values[:, 0]), self.times]))
            self._merge_repeats(duplicates)
        if len(self.times) > 1 and np.diff(self.times).min() > SHORTEST_DAY:
            days = trading_days(self._local, self._in_utc, self._closing)
            if (days > self._local).any():
                self.notes.append("Bars that open in the evening count as the next day's.")
            self.times, self._local, self._closing = days, days, False
            self._merge_repeats(duplicates)

    def _keep(self, chosen: Array) -> None:
        self.times, self._local, self.values = self.times[chosen], self._local[chosen], self.values[chosen]
        self._rows, self._sources = self._rows[chosen], self._sources[chosen]

    def _merge_repeats(self, duplicates: str | None) -> None:
        again = np.r_[False, self.times[1:] == self.times[:-1]]
        if not again.any():
            return
        by_time = pd.DataFrame(self.values).groupby(np.cumsum(~again))
        before = np.roll(by_time.ffill().to_numpy(), 1, axis=0)
        clash = again[:, None] & (np.abs(self.values - before) > 0)
        if clash.any() and duplicates is None:
            at, field = np.argwhere(clash)[0]
            what = f"{list(FIELDS)[field]}s" if field else "prices"
            raise InputError(
                f"{self.place(at - 1)} and {self.place(at)} give {self.asset} two {what} for "
                f"{pd.Timestamp(self.times[at]).ceil('us')}: {before[at, field]} and {self.values[at, field]}. "
                "If they are different assets, give the files different names, or use "
                f"{option('asset_column')}. If not, keep one "
                f"with {option('duplicates', 'first')} or {option('duplicates', 'last')}. Local times across a clock "
                f"change need {option('timezone')}, and times that a spreadsheet rounded (1.7E+12) a new export."
            )
        self.values[~again] = (by_time.last() if duplicates == "last" else by_time.first()).to_numpy()
        self.notes.append(f"{again.sum():,} repeated row(s) merged.")
        self._keep(~again)

    def place(self, at: int) -> str:
        return f"{self._files[self._sources[at]]}, row {self._rows[at]}"

    def refuse_strays(self) -> None:
        gaps = np.diff(self.times)
        if len(gaps) > 2 * STRAY_ROWS:
            at = int(gaps.argmax())
            lonely = min(at + 1, len(gaps) - at) <= STRAY_ROWS
            if lonely and gaps[at] > max(gaps.sum() - gaps[at], STRAY_BARS * np.median(gaps), np.timedelta64(365, "D")):
                at += at >= STRAY_ROWS
                raise InputError(
                    f"{self.place(at)}: {pd.Timestamp(self.times[at])} is years away from the other rows. Correct or "
                    "remove the stray date."
                )

    def step(self) -> Step | None:
        """The bar length, or a calendar frequency such as "M"; None for a single row."""
        gaps = np.diff(self.times).astype(np.int64)
        if not len(gaps):
            return None
        if gaps.min() >= 28 * DAY.value and (calendar := infer_step(pd.DatetimeIndex(self.times)))[-1] in "MQY":
            return calendar
        lengths, counts = np.unique(gaps, return_counts=True)
        step = lengths[counts.argmax() if counts.max() > 0.3 * len(gaps) else 0]
        # Longer bars look like gaps, but real gaps are not all equal many times in a row.
        starts = np.flatnonzero(np.r_[True, np.diff(gaps) != 0])
        runs = np.diff(np.r_[starts, len(gaps)])
        chance = (counts[np.searchsorted(lengths, gaps[starts])] - runs + 1) / (len(gaps) - runs + 2)
        longer = (gaps[starts] > step) & (runs >= 4) & (-runs * np.log(chance) > np.log(len(gaps)) + 7)
        if counts.max() <= 0.3 * len(gaps) and (gaps % step).any():
            bar = min(USUAL_BARS, key=lambda bar: abs(np.log(pd.Timedelta(bar).value / np.median(gaps))))
            raise InputError(
                f"{self.place(1)}: mixed bar lengths. The rows are about {step_name(pd.Timedelta(bar))} apart, but "
                f"not evenly. {_advice(pd.Timedelta(bar))}"
            )
        if len(odd := starts[longer | (gaps[starts] % step > 0)]):
            raise InputError(
                f"{self.place(odd[0] + 1)}: mixed bar lengths. This row is {step_name(pd.Timedelta(gaps[odd[0]]))} "
                f"from the one before, while most are {step_name(pd.Timedelta(step))} apart. "
                + _advice(pd.Timedelta(gaps[starts[longer]].max(initial=step)))
            )
        return pd.Timedelta(step)

    def as_they_are(self, step: Step) -> pd.DataFrame:
        times = pd.DatetimeIndex(self.times)
        if isinstance(step, str):
            return pd.DataFrame(self.values, _bar_bounds(times, step)[0])
        return pd.DataFrame(self.values, times + INSTANT - step if self._closing else times)

    def in_longer_bars(self, bar: Step) -> tuple[pd.DataFrame, pd.Timedelta]:
        """The finished bars, and how far into a bar the asset's own open, if they are as long."""
        whole_days = isinstance(bar, str) or bar >= DAY
        times = pd.DatetimeIndex(trading_clock(self._local) if whole_days else self.times)
        starts, ends = _bar_bounds(times, bar)
        within = pd.DataFrame(self.values).groupby(starts)
        ways = dict(zip(range(self.values.shape[1]), FIELDS.values(), strict=False))
        prices = within.agg(ways).where(within.count() > 0)
        unseen = pd.Series(ends - times).groupby(starts).min()
        as_long = len(prices) > 0.9 * len(times)
        ends_early = unseen.iloc[-1] > unseen.iloc[:-1].quantile(0.9, interpolation="higher")
        if ends_early and (self._closing or not as_long):
            self.notes.append(f"The unfinished bar of {prices.index[-1]:%Y-%m-%d %H:%M} is left out.")
            prices = prices.iloc[:-1]
        late = pd.Series(times - starts).groupby(starts).min()
        usual = late.iloc[1:].quantile(0.9, interpolation="higher")
        if not as_long and late.iloc[0] - usual > np.median(np.diff(times)) / 2:
            self.notes.append(
                f"The bar of {prices.index[0]:%Y-%m-%d %H:%M}, which the data starts within, is left out."
            )
            prices = prices.iloc[1:]
        if bar == "M" or not as_long:
            return prices, pd.Timedelta(0)
        return prices, pd.Series(times.ceil("s") - starts).mode()[0] % (ends[0] - starts[0])


def on_one_grid(assets: Sequence[Bars], bar: Step | None) -> tuple[dict[str, pd.DataFrame], str]:
    """For each field that was read, a frame with a column an asset; and the bar length in words."""
    for asset in assets:
        asset.refuse_strays()
    if bar is None:
        step = _shared_step(assets)
        series = [asset.as_they_are(step) for asset in assets]
        shifts = [0 if isinstance(step, str) else own.index[0].value % step.value for own in series]
    else:
        step = 7 * DAY if bar == "W" else bar
        series, shifts = map(list, zip(*(asset.in_longer_bars(bar) for asset in assets), strict=True))
    for asset, shift in zip(assets, shifts, strict=True):
        if shift != shifts[0]:
            raise InputError(
                f"{asset.place(0)}: the bars of {asset.asset} open on other days or at other times than those of "
                f"{assets[0].asset}, so their returns cover different spans. Export shorter bars, or choose much "
                f"longer ones with {option('bar')}."
            )
    grid = _grid(assets, series, step)
    values, names = np.stack([own.reindex(grid).to_numpy() for own in series]), [asset.asset for asset in assets]
    utc = pd.date_range(grid[0], periods=len(grid), freq=grid.freq, tz="UTC", name="time")
    frames = {field: pd.DataFrame(table, utc, names) for field, table in zip(FIELDS, values.T, strict=False)}
    return frames, step_name(step if isinstance(step, str) else grid.freq)


def _grid(assets: Sequence[Bars], series: Sequence[pd.DataFrame], step: Step) -> pd.DatetimeIndex:
    first, last = min(own.index[0] for own in series), max(own.index[-1] for own in series)
    if isinstance(step, str):
        return pd.date_range(first, last, freq=step + "S")
    length, rows = (last - first) // step + 1, max(map(len, series))
    if length * len(series) > MOST_GRID_CELLS or length > SPARSEST * rows:
        widest = max(assets, key=lambda asset: np.diff(asset.times).astype(np.int64).max(initial=0))
        raise InputError(
            f"{widest.place(int(np.diff(widest.times).argmax()) if len(widest.times) > 1 else 0)}: bars of "
            f"{step_name(step)} from {first} to {last} make {length * len(series):,} values from {rows:,} rows; the "
            f"limits are {MOST_GRID_CELLS:,}, and {SPARSEST} a row. Look for a stray date, or take longer bars with "
            f"{option('bar')}."
        )
    weekdays = step == DAY and length > 7 and all((own[0].dropna().index.dayofweek < 5).all() for own in series)
    return pd.date_range(first, last, freq="B" if weekdays else step)


def _bar_bounds(times: pd.DatetimeIndex, step: Step) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex]:
    if isinstance(step, str):
        periods = times.to_period(step[-1])
        return periods.to_timestamp(), (periods + 1).to_timestamp()
    starts = times.floor(step)
    return starts, starts + step


def _shared_step(assets: Sequence[Bars]) -> Step:
    steps = {step: asset for asset in assets if (step := asset.step()) is not None}
    if not steps:
        raise InputError(f"{assets[0].place(0)}: one row does not show how long a bar is. Give more rows.")
    if len(steps) > 1:
        found = [f"{asset.asset} ({asset.place(0)}) has bars of {step_name(step)}" for step, asset in steps.items()]
        longest = max(31 * DAY if isinstance(step, str) else step for step in steps)
        raise InputError(f"Mixed bar lengths: {' but '.join(found[:2])}. {_advice(longest)}")
    return next(iter(steps))


def _advice(step: pd.Timedelta) -> str:
    """Names the shortest usual bar that is as long as `step`."""
    bar = next((bar for bar in USUAL_BARS if pd.Timedelta(bar) >= step), "1M")
    return f"Take the last price in each bar with {option('bar', bar)}, or a longer one."
