"""Change detection that stays valid however often it is read (e-detectors; Shin, Ramdas and Rinaldo, 2024).

A detector keeps adding a small stake to its wealth, and bets all of it on the next window going badly. Against a right
forecast no bet pays on average, so by Ville's inequality the wealth ever reaches ALARM with a chance of at most the
stakes over ALARM. Rows are records, each one window of one `unit` (a series, or the pool), sorted by unit and time.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.inference import ALPHA
from gluonts_eval.stats.marginals import Marginals, SortedSamples

ALARM = 1 / ALPHA
# Wealth is capped, so that an old fault is forgotten. An alarm stays on until the wealth is well below the line.
MOST_EVIDENCE, ALL_CLEAR = 10 * ALARM, ALARM / 10
# A window with up to this many times the promised misses is no evidence, however many series it has.
TOLERATED = 1.3
FEWEST_DIFFERENCES, MOST_SCORE, MOST_PERSISTENCE, RECENT_WINDOWS = 10, 2.5, 0.8, 10


class Bets(NamedTuple):
    sizes: tuple[float, ...]
    shares: tuple[float, ...]
    """Of each stake."""
    payoff: Callable[[Array, Array], Array]

    def factors(self, scores: Array) -> Array:
        """What each bet (a new last axis) multiplies the wealth by. There is no bet on a NaN."""
        return np.where(np.isnan(scores)[..., None], 1, self.payoff(scores[..., None], np.array(self.sizes)))


def _on_ratio(ratio: Array, size: Array) -> Array:
    counted = np.minimum(ratio, np.maximum(1, 1 + 2 * (ratio - TOLERATED)))
    return 1 + size * (counted - 1)


def _on_score(score: Array, size: Array) -> Array:
    return np.exp(size * score - size**2 / 2)


# For ratios that are never negative and average 1. Small bets suit rare events, and large ones windows of many cells.
ON_RATIOS = Bets((0.03, 0.15, 0.5, 0.95), (0.15, 0.15, 0.2, 0.5), _on_ratio)
# For standard normal scores.
ON_SCORES = Bets((0.15, 0.3, 0.6, 1.2), (0.25, 0.25, 0.25, 0.25), _on_score)


def detect(scores: Array, units: Array, stakes: Array, bets: Bets) -> tuple[Array, Array]:
    """The evidence after each record of `scores` (record, model), and whether an alarm is then on."""
    firsts = np.flatnonzero(np.diff(units, prepend=-1))
    counts = np.diff(firsts, append=len(units))
    wealth = np.zeros((len(firsts), scores.shape[1], len(bets.sizes)))
    evidence = np.empty(scores.shape)
    # With the longest first, the units that still have records are a slice.
    firsts, counts = firsts[np.argsort(-counts)], np.sort(counts)
    for turn, ended in enumerate(np.searchsorted(counts, np.arange(counts[-1]), "right").tolist()):
        rows, wealth = firsts[: len(firsts) - ended] + turn, wealth[: len(firsts) - ended]
        wealth = (wealth + stakes[rows, None, None] * bets.shares) * bets.factors(scores[rows])
        evidence[rows] = total = wealth.sum(axis=-1)
        wealth *= (MOST_EVIDENCE / np.maximum(total, MOST_EVIDENCE))[..., None]

    position, quiet = np.arange(len(units))[:, None], evidence < ALL_CLEAR
    quiet[firsts] = evidence[firsts] < ALARM
    last_high, last_low = (np.maximum.accumulate(np.where(own, position, -1)) for own in (evidence >= ALARM, quiet))
    return np.minimum(evidence, MOST_EVIDENCE), last_high > last_low


def change_point(scores: Array, bets: Bets) -> int:
    """Of one detector's `scores` up to an alarm, the one from which betting would have won most."""
    gains = np.log(bets.factors(scores[::-1]) + 1e-300).cumsum(axis=0)
    return len(scores) - 1 - int(gains.max(axis=1).argmax())


def apart(units: Array, times: Array, length: int) -> Array:
    """Marks each window that starts after its unit's last marked one has ended. A bet is settled before the next."""
    marked, unit, free = np.zeros(len(units), bool), -1, -np.inf
    for row, (own, time) in enumerate(zip(units.tolist(), times.tolist(), strict=True)):
        if own != unit or time >= free:
            marked[row], unit, free = True, own, time + length
    return marked


def standardised(differences: Array, units: Array) -> Array:
    """Differences (record, model) over their long-run deviation in earlier records, and NaN until that is known."""

    def earlier(values: pd.DataFrame) -> pd.DataFrame:
        return values.groupby(units).shift()

    def running_mean(values: pd.DataFrame) -> pd.DataFrame:
        return values.fillna(0).groupby(units).cumsum() / values.notna().groupby(units).cumsum()

    own = pd.DataFrame(differences)
    known = own.groupby(units).cumcount().to_numpy()[:, None]
    surprises = own - earlier(running_mean(own))
    variance = running_mean(surprises**2)
    persistence = (running_mean(surprises * earlier(surprises)) / variance).clip(0, MOST_PERSISTENCE)
    recent = (surprises**2).groupby(units).ewm(span=RECENT_WINDOWS).mean().droplevel(0)
    long_run = earlier(np.maximum(variance, recent) * (1 + persistence) / (1 - persistence)).to_numpy()
    # A deviation from few windows is often too small, and one wild window is no lasting change.
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.minimum(differences / np.sqrt(long_run * (1 + FEWEST_DIFFERENCES / known)), MOST_SCORE)
    return np.where(known >= FEWEST_DIFFERENCES, scores, np.nan)


def tail_ratio(low: Array, high: Array, share: float) -> Array:
    """How much of each PIT range lies below `share`, over `share`. It averages 1 with ties and few samples too."""
    inside = np.where(high > low, (share - low) / np.maximum(high - low, 1e-300), low < share)
    return inside.clip(0, 1) / share


def shortfall_ratio(forecast: Marginals, share: float) -> Array:
    """The loss beyond the VaR, over what the expected shortfall foresaw (Wang, Wang and Ziegel, 2025)."""
    if not isinstance(forecast, SortedSamples):
        var = forecast.quantile(np.array([share]))[..., 0]
        foreseen = share * (var - forecast.shortfall(share, upper=False))
        return np.where(foreseen > 0, np.maximum(var - forecast.observed, 0) / foreseen, 1)
    # The outcome counts as one more draw, so that the noise in a few samples' tail is not taken for a fault.
    count = min(max(int(share * (forecast.size + 1)), 2), forecast.size - 1)
    lowest = forecast.order_statistics(np.arange(count + 1))
    var = lowest[..., count - 1]
    loss = np.maximum(var - forecast.observed, 0)
    ratio = (forecast.size + 1) * loss / (loss + (var[..., None] - lowest[..., :count]).sum(axis=-1))
    return np.where(loss > 0, ratio, lowest[..., 0] == lowest[..., count])
