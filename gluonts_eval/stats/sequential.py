"""Change detection that stays valid however often it is read (e-detectors; Shin, Ramdas and Rinaldo, 2024).

A detector keeps adding a small stake to its wealth, and bets all of it on the next window going badly. Against a right
forecast no bet pays on average, so by Ville's inequality the wealth ever reaches ALARM with a chance of at most the
stakes over ALARM. Rows are records, each one window of one `unit` (a series, or the pool), sorted by unit and time.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gluonts_eval.constants import TOLERATED
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.inference import ALPHA
from gluonts_eval.stats.marginals import Marginals, SortedSamples

ALARM = 1 / ALPHA
# An alarm stays on until the wealth is well below the line. It is capped and fades, so that it can get there.
MOST_EVIDENCE, ALL_CLEAR, FADING = 10 * ALARM, ALARM / 10, 0.15
FEWEST_DIFFERENCES, MOST_SCORE = 10, 2.5
FAR_LAG, MOST_PERSISTENCE, DECAY = 5, 0.8, 0.8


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
    evidence, on = np.empty(scores.shape), np.empty(scores.shape, bool)
    alarmed, fading = np.zeros(wealth.shape[:2], bool), 1 - FADING * np.array(bets.sizes)
    # With the longest first, the units that still have records are a slice.
    firsts, counts = firsts[np.argsort(-counts)], np.sort(counts)
    for turn, left in enumerate(len(counts) - np.searchsorted(counts, np.arange(counts[-1]), "right")):
        rows = firsts[:left] + turn
        wealth = (wealth[:left] + stakes[rows, None, None] * bets.shares) * bets.factors(scores[rows])
        evidence[rows] = total = wealth.sum(axis=-1)
        on[rows] = alarmed = total >= np.where(alarmed[:left], ALL_CLEAR, ALARM)
        wealth[alarmed] *= np.minimum(MOST_EVIDENCE / total[alarmed, None], 1) * fading
    return np.minimum(evidence, MOST_EVIDENCE), on


def change_point(scores: Array, bets: Bets) -> int:
    """The likeliest start of a change: the last of the `scores` after which half of the evidence still came."""
    gains = np.log(bets.factors(scores[::-1]) + 1e-300).cumsum(axis=0).max(axis=1)
    return len(scores) - 1 - int(np.argmax(gains >= gains.max() - np.log(2)))


def apart(units: Array, times: Array, lengths: Array) -> Array:
    """Marks each window that starts after its unit's last marked one has ended. A bet is settled before the next."""
    marked, unit, free = np.zeros(len(units), bool), -1, -np.inf
    for row, (own, time, length) in enumerate(zip(units.tolist(), times.tolist(), lengths.tolist(), strict=True)):
        if own != unit or time >= free:
            marked[row], unit, free = True, own, time + length
    return marked


def standardised(differences: Array, units: Array, least_variance: Array | float = 0.0) -> Array:
    """Differences (record, model) over their long-run deviation in earlier records, and NaN until that is known.

    The deviation comes from changes between nearby records, so that a lasting shift does not hide itself in it.
    """
    scores, floor = np.full(differences.shape, np.nan), np.broadcast_to(least_variance, differences.shape)
    for rows in np.split(np.arange(len(units)), np.flatnonzero(np.diff(units)) + 1):
        if len(rows) > FEWEST_DIFFERENCES:
            own = differences[rows]
            with np.errstate(divide="ignore", invalid="ignore"):
                variance = np.maximum(_long_run_variance(own)[:-1], floor[rows[FEWEST_DIFFERENCES:]])
                found = own[FEWEST_DIFFERENCES:] / np.sqrt(variance)
            # One wild window is no lasting change.
            scores[rows[FEWEST_DIFFERENCES:]] = np.minimum(found, MOST_SCORE)
    return scores


def _long_run_variance(series: Array) -> Array:
    """The long-run variance of an AR(1) fit to the rows so far, once there are FEWEST_DIFFERENCES of them."""
    from scipy.signal import lfilter

    seen = np.arange(FEWEST_DIFFERENCES, len(series) + 1)
    near, far = (np.nan_to_num(series[lag:] - series[:-lag]) ** 2 / 2 for lag in (1, FAR_LAG))
    recent = lfilter([1 - DECAY], [1, -DECAY], near, axis=0)[seen - 2]
    near, far = (own.cumsum(axis=0)[seen - lag - 1] / (seen - lag)[:, None] for own, lag in ((near, 1), (far, FAR_LAG)))
    persistence = np.nan_to_num(1 - near / far).clip(0, MOST_PERSISTENCE)
    variance = np.maximum(near, recent) / (1 - persistence)
    # A variance from few windows is often too small.
    return variance * (1 + persistence) / (1 - persistence) * (1 + FEWEST_DIFFERENCES / seen[:, None])


def tail_ratios(forecast: Marginals, shares: Array) -> Array:
    """Whether each outcome is in each of these tails (a new last axis), over its share. A negative one is upper.

    The outcome is spread over its PIT range, so that the ratio averages 1 with ties and with few samples too.
    """
    sizes = np.abs(shares)

    def below(level: Array) -> Array:
        return (level[..., None] - np.where(shares < 0, 1 - sizes, 0)).clip(0, sizes) / sizes

    if isinstance(forecast, SortedSamples):
        # There are few ranks, so the usual case is looked up.
        table = (forecast.size + 1) * below(np.linspace(0, 1, forecast.size + 2))
        ratios, tied = np.diff(table, axis=0).take(forecast.below, axis=0), forecast.ties > 0
        first, count = forecast.below[tied], forecast.ties[tied] + 1
        ratios[tied] = (table[first + count] - table[first]) / count[:, None]
        return ratios
    low, high = forecast.pit_range
    width = (high - low)[..., None]
    inside = np.where(shares < 0, high[..., None] > 1 - sizes, low[..., None] < sizes)
    return np.where(width > 1e-9, (below(high) - below(low)) / np.maximum(width, 1e-9), inside / sizes)


def shortfall_ratio(forecast: Marginals, shares: Array) -> Array:
    """The loss beyond the VaR over what the expected shortfall foresaw (Wang, Wang and Ziegel), averaged over tails."""
    if not isinstance(forecast, SortedSamples):
        var = forecast.quantile(shares)
        foreseen = shares * (var - np.stack([forecast.shortfall(share, upper=False) for share in shares], axis=-1))
        return np.where(foreseen > 0, np.maximum(var - forecast.observed[..., None], 0) / foreseen, 1).mean(axis=-1)
    # The outcome counts as one more draw, so that the noise in a few samples' tail is not taken for a fault.
    counts = np.clip((shares * (forecast.size + 1)).astype(int), 2, forecast.size - 1)
    breached = forecast.below < counts.max()
    lowest = forecast.ensemble[..., : counts.max()][breached].astype(float)
    var = lowest[:, counts - 1]
    loss = np.maximum(var - forecast.observed[breached, None], 0)
    others = np.maximum(counts * var - lowest.cumsum(axis=1)[:, counts - 1], 0)
    # A tail that is one value, as counts have at zero, holds no loss to share out. It is no evidence either way.
    ratios = (forecast.ensemble.take(counts, axis=-1) == forecast.ensemble[..., :1]).astype(float)
    ratios[breached] = np.where(loss > 0, (forecast.size + 1) * loss / (loss + others), ratios[breached])
    return ratios @ np.full(len(shares), 1 / len(shares))
