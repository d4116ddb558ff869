"""Telling one asset's open, high, low and close from several assets, by how the columns behave."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gluonts_eval.panel.target import ENOUGH_VALUES, looks_like_prices
from gluonts_eval.stats.arrays import Array

# Besides the open and the close, an average or an adjusted close may lie between the low and the high.
MOST_BETWEEN = 5


class Roles(NamedTuple):
    """Column numbers. The open and the close are None where the values do not show which is which."""

    high: int
    low: int
    open: int | None
    close: int | None


def find_bars(columns: Mapping[int, Array], are_prices: bool) -> list[Roles]:
    """Each group of columns that behaves like one asset's bars. Rows are in time order."""
    levels = {n: np.nanmean(values) for n, values in columns.items() if (values > 0).sum() > 2}
    rising = sorted(levels, key=lambda n: levels[n])
    found: list[Roles] = []
    bottom = 0
    while bottom < len(rising):
        for top in range(min(bottom + MOST_BETWEEN + 1, len(rising) - 1), bottom + 1, -1):
            close_by = levels[rising[top]] < 1.5 * levels[rising[bottom]]
            if close_by and (roles := _as_bars(columns, rising[bottom : top + 1], are_prices)):
                found.append(roles)
                bottom = top
                break
        bottom += 1
    return found


def find_volume(columns: Mapping[int, Array]) -> int | None:
    """A column that leaps about a level, as a volume does, beside one that moves like a price."""
    known = {n: values[values > 0] for n, values in columns.items() if (values > 0).sum() >= ENOUGH_VALUES}
    moves = {n: np.median(np.abs(np.diff(np.log(values)))) for n, values in known.items()}
    leaping = [n for n in moves if moves[n] > max(0.08, 4 * min(moves.values())) and not looks_like_prices(known[n])]
    return next(iter(leaping), None)


def _as_bars(columns: Mapping[int, Array], group: list[int], are_prices: bool) -> Roles | None:
    values = np.array([columns[n] for n in group])
    values = values[:, ~np.isnan(values).any(axis=0)]
    low, inner, high = values[0], values[1:-1], values[-1]
    if len(low) < 3 or ((low <= inner) & (inner <= high)).mean(axis=1).min() < 0.95 or (low == high).all():
        return None
    # A bar opens near where the last one closed: nearer than any of its prices is to its own last value.
    jumps = np.abs(inner[:, None, 1:] - inner[None, :, :-1]).mean(axis=2)
    opening, closing = np.unravel_index(jumps.argmin(), jumps.shape)
    if jumps[opening, closing] < 0.8 * min(jumps[closing, opening], jumps.diagonal().min()):
        return Roles(group[-1], group[0], group[1 + opening], group[1 + closing])
    spread = high - low
    swings = np.abs(np.diff(inner - low)).mean() > 0.2 * spread.mean()
    narrow = spread.mean() < min(3 * jumps.min(), 0.05 * low.mean())
    return Roles(group[-1], group[0], None, None) if are_prices and (swings or narrow) else None
