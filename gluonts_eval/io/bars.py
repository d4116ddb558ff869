"""Putting the prices that were read on one regular grid, without filling or dropping any."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.periods import DAY, MOST_GRID_CELLS, infer_step, step_name
from gluonts_eval.stats.arrays import Array

STRAY_ROWS, STRAY_BARS, SPARSEST = 3, 100, 1000


@dataclass(frozen=True)
class Piece:
    """One asset's rows in one file. A row with an empty price is kept, because it shows the bar length."""

    file: str
    asset: str
    times: Array
    prices: Array
    rows: Array


class Bars:
    """One asset's rows from all files, in time order."""

    def __init__(self, pieces: Sequence[Piece], duplicates: str | None) -> None:
        self.asset, self._files = pieces[0].asset, [piece.file for piece in pieces]
        sources = np.repeat(np.arange(len(pieces)), [len(piece.rows) for piece in pieces])
        times, prices, rows = (
            np.concatenate([getattr(p, field) for p in pieces]) for field in ("times", "prices", "rows")
        )
        order = np.lexsort([np.isnan(prices), times])
        self.times, self.prices, self._rows, self._sources = times[order], prices[order], rows[order], sources[order]
        again = np.r_[False, self.times[1:] == self.times[:-1]]
        clash = again & ~np.isnan(self.prices) & (self.prices != np.roll(self.prices, 1))
        if clash.any() and duplicates is None:
            at = int(clash.argmax())
            raise InputError(
                f"{self.place(at - 1)} and {self.place(at)} give {self.asset} two prices for "
                f"{pd.Timestamp(self.times[at])}: "
                f'{self.prices[at - 1]} and {self.prices[at]}. Keep one with duplicates="first" or duplicates="last". '
                "For several "
                "assets, use asset_column=; for local times across a clock change, timezone=. Times that a spreadsheet "
                "rounded (1.7E+12) need a new export."
            )
        keep = ~again
        if duplicates == "last":
            self.prices[keep] = pd.Series(self.prices).groupby(np.cumsum(keep)).last().to_numpy()
        self.repeats = int(again.sum())
        self.times, self.prices, self._rows, self._sources = (
            a[keep] for a in (self.times, self.prices, self._rows, self._sources)
        )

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

    def step(self) -> pd.Timedelta | str | None:
        """The bar length, or a calendar frequency such as "M"; None for a single row."""
        gaps = np.diff(self.times).astype(np.int64)
        if not len(gaps):
            return None
        if gaps.min() >= 28 * DAY.value and (calendar := infer_step(pd.DatetimeIndex(self.times)))[-1] in "MQY":
            return calendar
        lengths, kinds, counts = np.unique(gaps, return_inverse=True, return_counts=True)
        step = lengths[counts.argmax() if counts.max() > 0.3 * len(gaps) else 0]
        odd = gaps % step > 0
        # Longer bars look like gaps, but real gaps are not all equal many times in a row.
        starts = np.flatnonzero(np.r_[True, np.diff(gaps) != 0])
        runs = np.diff(np.r_[starts, len(gaps)])
        chance = (counts[kinds[starts]] - runs + 1) / (len(gaps) - runs + 2)
        odd[starts[(gaps[starts] > step) & (runs >= 4) & (-runs * np.log(chance) > np.log(len(gaps)) + 7)]] = True
        if odd.any():
            at = int(odd.argmax())
            raise InputError(
                f"{self.place(at + 1)}: mixed bar lengths. This row is {step_name(pd.Timedelta(gaps[at]))} from the "
                "one before, "
                f"while most are {step_name(pd.Timedelta(step))} apart. Take the last price of each longer bar with "
                'bar="1D", "1W" or the like.'
            )
        return pd.Timedelta(step)


def on_one_grid(assets: Sequence[Bars], bar: pd.Timedelta | str | None) -> tuple[pd.DataFrame, str]:
    """Prices with a column an asset, and the bar length in words."""
    for asset in assets:
        asset.refuse_strays()
    series = {asset.asset: pd.Series(asset.prices, pd.DatetimeIndex(asset.times)) for asset in assets}
    step = bar or _shared_step(assets)
    if bar is not None or isinstance(step, str):
        series = {name: prices.groupby(_bar_starts(prices.index, step)).last() for name, prices in series.items()}
    step = 7 * DAY if step == "W" else step
    first, last = min(s.index[0] for s in series.values()), max(s.index[-1] for s in series.values())
    if isinstance(step, str):
        grid, words = pd.date_range(first, last, freq=step + "S"), step_name(step)
    else:
        length, rows = (last - first) // step + 1, max(map(len, series.values()))
        if length * len(series) > MOST_GRID_CELLS or length > SPARSEST * rows:
            widest = max(assets, key=lambda asset: np.diff(asset.times).astype(np.int64).max(initial=0))
            raise InputError(
                f"{widest.place(int(np.diff(widest.times).argmax()) if len(widest.times) > 1 else 0)}: bars of "
                f"{step_name(step)} from {first} to {last} make "
                f"{length * len(series):,} values from {rows:,} rows; the limits are {MOST_GRID_CELLS:,}, and "
                f"{SPARSEST} "
                "a row. Look for a stray date, or take longer bars with bar=."
            )
        weekdays = (
            step == DAY
            and last - first >= 7 * DAY
            and all(s.dropna().index.dayofweek.to_numpy().max(initial=0) < 5 for s in series.values())
        )
        grid = pd.date_range(first, last, freq="B" if weekdays else step)
        words = step_name(grid.freq)
    for asset in assets:
        if not series[asset.asset].dropna().index.isin(grid).all():
            raise InputError(
                f"{asset.place(0)}: the bars of {asset.asset} start at other times of day than the other assets'. "
                "Put them on one grid with bar=."
            )
    return pd.DataFrame({name: prices.reindex(grid) for name, prices in series.items()}).tz_localize("UTC").asfreq(
        grid.freq
    ).rename_axis("time"), words


def _bar_starts(times: pd.DatetimeIndex, step: pd.Timedelta | str) -> pd.DatetimeIndex:
    return times.to_period(step[-1]).to_timestamp() if isinstance(step, str) else times.floor(step)


def _shared_step(assets: Sequence[Bars]) -> pd.Timedelta | str:
    steps = {step: asset for asset in assets if (step := asset.step()) is not None}
    if not steps:
        raise InputError(f"{assets[0].place(0)}: one row does not show how long a bar is. Give more rows.")
    if len(steps) > 1:
        found = " but ".join(
            f"{asset.asset} ({asset.place(0)}) has bars of {step_name(step)}" for step, asset in list(steps.items())[:2]
        )
        raise InputError(
            f'Mixed bar lengths: {found}. Take the last price of each longer bar with bar="1D", "1W" or the like.'
        )
    return next(iter(steps))
