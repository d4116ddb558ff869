"""Whether a covariate that claims to be known in advance gives away the returns that are being forecast.

An honest one also goes with a return's size, since volatility lasts and follows the clock. But it then tells about as
much of the neighbouring bars. So the covariate and the returns are each reduced to their surprises, and a leak is a
correlation that stands out at one bar.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

from gluonts_eval.constants import STANDS_OUT
from gluonts_eval.errors import InputError, option
from gluonts_eval.panel.entries import KNOWN_AHEAD, Entry, length, observed_until
from gluonts_eval.panel.periods import cycle_length
from gluonts_eval.stats.arrays import Array

LATEST_STEPS, FEWEST_VALUES, LAGS, VALUES_PER_SLOT, FURTHEST_BAR = 3000, 40, 6, 5, 24
# How often chance alone may reach significance.
FALSE_ALARMS = 0.001
SIDES = ("return", "size of the return")


def refuse_leaks(entries: Mapping[str, Entry], ahead: int) -> None:
    """`ahead` is how many steps past its origin a forecast reads these covariates.

    A covariate delayed by less than that still shows a forecast some of its own outcomes.
    """
    offsets = np.arange(-ahead, max(ahead, FURTHEST_BAR) + 2)
    evidence: dict[str, Array] = {}
    for name, entry in entries.items():
        for covariate, sums in _evidence(entry, offsets):
            evidence[f'{covariate} of "{name}"'] = sums
            # Many short series may show together what none shows alone.
            evidence[covariate] = evidence.get(covariate, 0) + sums
    for covariate, (products, squares, counts) in evidence.items():
        correlation = np.abs(products) / np.maximum(counts, 1)
        # Sizes last from bar to bar, and signs do not. So only on sizes does the bar before excuse anything.
        correlation_before = correlation[..., :-2] * [[0], [1]]
        excess = correlation[..., 1:-1] - np.maximum(correlation_before, correlation[..., 2:])
        critical = -ndtri(FALSE_ALARMS / (2 * excess.size * len(evidence)))
        excess *= (np.abs(products) > critical * np.sqrt(squares))[..., 1:-1]
        if excess.max() > STANDS_OUT:
            _, side, at = np.unravel_index(excess.argmax(), excess.shape)
            raise InputError(_message(covariate, SIDES[side], int(offsets[at + 1]), ahead))


def _message(covariate: str, side: str, offset: int, ahead: int) -> str:
    bar = f"the bar {abs(offset)} step(s) {'later' if offset > 0 else 'earlier'}" if offset else "its own bar"
    return (
        f"{covariate} gives away the {side} of {bar}. Models read that field {ahead} step(s) past each origin, so "
        f"they would see the outcomes and look too good. Give it undelayed in {option('past')} or "
        f"past_feat_dynamic_real, or delay it by {ahead + offset} more step(s). If it really was known that far in "
        f"advance, say so with {option('trust_covariates', True)}."
    )


def _evidence(entry: Entry, offsets: Array) -> Iterator[tuple[str, Array]]:
    """For each covariate, the sums of products, of their squares and of pairs, each as (view, side, offset)."""
    fields = [field for field in KNOWN_AHEAD if field in entry and entry[field].dtype.kind in "biuf"]
    stop, cycle = observed_until(entry), cycle_length(entry["start"].freq)
    recent = slice(max(stop - LATEST_STEPS, 0), stop)
    for returns in np.atleast_2d(entry["target"])[:, recent] if fields else ():
        seen = np.isfinite(returns)
        slots = _slots(seen, cycle)
        outcomes = [_surprises(_ranked(side), slots) for side in (returns, np.abs(returns))]
        for field in fields:
            for number, row in enumerate(np.atleast_2d(entry[field])):
                row = np.r_[row, np.full(length(entry), np.nan)][recent]
                row = np.where(seen & np.isfinite(row), row, np.nan)
                # Ranks tame a wild volume, but blur the small steps of a moving average.
                views = [_surprises(view, slots) for view in (row, _ranked(row))]
                sums = [[_sums(view, outcome, offsets) for outcome in outcomes] for view in views]
                yield f"Row {number} of {field}", np.moveaxis(np.array(sums), 2, 0)


def _ranked(values: Array) -> Array:
    return np.asarray(ndtri(pd.Series(values).rank().to_numpy() / (np.isfinite(values).sum() + 1)))


def _slots(seen: Array, cycle: int) -> Array:
    """Each step's place in the week, or in the day if weeks are few. A bar after a closure or a gap stands apart."""
    steps = np.arange(len(seen))
    fitting = (n for n in (7 * cycle, cycle) if VALUES_PER_SLOT * len(np.unique(steps[seen] % n)) <= seen.sum())
    return np.asarray(2 * (steps % next(fitting, 1)) + np.r_[True, seen[:-1]][: len(seen)])


def _surprises(values: Array, slots: Array) -> Array:
    """What neither the values before nor the calendar explain, with a variance of 1; zero where it is not known."""
    seen, surprises = np.flatnonzero(np.isfinite(values)), np.zeros(len(values))
    if len(seen) < FEWEST_VALUES or not np.ptp(values[seen]):
        return surprises
    recent, slots = sliding_window_view(values[seen] / values[seen].std(), LAGS + 1), slots[seen[LAGS:]]
    totals = np.column_stack([np.bincount(slots, lagged) for lagged in recent.T])
    recent = recent - totals[slots] / np.bincount(slots)[slots, None]
    before, now = recent[:, :-1], recent[:, -1]
    rest = now - before @ np.linalg.lstsq(before, now, rcond=None)[0]
    if rest.std() > 1e-6:
        surprises[seen[LAGS:]] = rest / rest.std()
    return surprises


def _sums(covariate: Array, outcome: Array, offsets: Array) -> Array:
    padded = np.pad(outcome, (-offsets[0], offsets[-1]))
    pairs = (covariate, padded), (covariate**2, padded**2), (1.0 * (covariate != 0), 1.0 * (padded != 0))
    return np.array([np.correlate(later, own, "valid") for own, later in pairs])
