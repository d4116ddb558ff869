"""A heterogeneous autoregression (HAR) of realised volatility, with shocks drawn from the series' own."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from gluonts.core.component import validated
from gluonts.model.estimator import Estimator

from gluonts_eval.models.baselines import PathPredictor, note_if_not_returns
from gluonts_eval.models.garch import FEWEST_RETURNS, Fit
from gluonts_eval.panel.entries import Entry
from gluonts_eval.panel.periods import DAY, cycle_length
from gluonts_eval.stats.arrays import Array

LONGEST_HISTORY, MOST_SHOCKS = 20_000, 5000
# Equal weights count for this many returns in a fit, which steadies it on a short series.
PRIOR_RETURNS = 100
# Without a share for the long run, a stretch of stale prices would end in a forecast of no risk.
LEAST_LONG_RUN = 0.02
FEWEST_PER_PHASE, TYPICAL_DEGREES = 10, 4


class Har(Estimator):
    """Volatility as a weighted mean of the realised volatility of the last bar, day, week and month (HAR).

    Realised volatility is the mean absolute return, after dividing out the usual size at each time of day and
    weekday. The shocks are the series' own past returns over their volatility, so the tails and the skew are its own.
    The mean is zero. Gaps and closures are skipped. A series of under 100 returns gets equal weights and Student-t
    shocks, and the panel's notes name it.

    Args:
        prediction_length: How many steps to forecast.

    Examples:
        >>> entry = {"item_id": "a", "start": pd.Period("2024", "D"), "target": 0.01 * np.sin(np.arange(200))}
        >>> predictor = ge.models.Har(5).train([entry])
        >>> next(predictor.predict([entry], num_samples=50)).samples.shape
        (50, 5)
    """

    trains_at_random = False

    @validated()
    def __init__(self, prediction_length: int) -> None:
        super().__init__()
        self.prediction_length = prediction_length

    def train(self, training_data: Iterable[Entry], validation_data: Any = None, **_: Any) -> "HarPredictor":
        """Fit the weights and the daily pattern of each series that has an id and at least 100 returns.

        Args:
            training_data: GluonTS entries whose targets are returns. Gaps may be NaN.
            validation_data: Not used.
            **_: Not used.

        Returns:
            A predictor of sample paths. It fits any other series when it forecasts it.

        Examples:
            >>> entry = {"item_id": "a", "start": pd.Period("2024", "D"), "target": 0.01 * np.sin(np.arange(200))}
            >>> ge.models.Har(5).train([entry]).fits["a"]["spans"]
            [1, 7, 30, 90]
        """
        named = (entry for entry in training_data if entry.get("item_id") is not None)
        usable = (entry for entry in named if np.ndim(entry["target"]) == 1 and _has_enough(entry["target"]))
        return HarPredictor(self.prediction_length, {str(entry["item_id"]): _fit(entry) for entry in usable})


class HarPredictor(PathPredictor):
    """The fits hold no unit: the volatility and the shocks come from the history at each forecast."""

    @validated()
    def __init__(self, prediction_length: int, fits: dict) -> None:
        super().__init__(prediction_length)
        self.fits = fits

    def paths(
        self, entry: Entry, history: Array, shape: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Array, str]:
        name, seen = entry.get("item_id", "a series"), np.flatnonzero(np.isfinite(history))[-LONGEST_HISTORY:]
        if not history[seen].any():
            return np.zeros(shape), f"HAR forecast no move for {name} while it had never moved."
        fit = self.fits.get(str(name)) or _fit(entry)
        steps = np.r_[seen, len(history) + np.arange(shape[1])]
        usual = _usual_sizes(fit["pattern"], entry["start"], steps)
        past = history[seen] / usual[: len(seen)]
        if len(past) >= FEWEST_RETURNS:
            volatility = _realised(np.abs(past), fit["spans"]) @ fit["weights"]
            shocks, note = _centred((past / volatility)[-MOST_SHOCKS:]), note_if_not_returns(past)
        else:
            # With four degrees of freedom, the mean size is 1.
            shocks = rng.standard_t(TYPICAL_DEGREES, MOST_SHOCKS)
            note = (
                f"HAR could not be fitted while the history of {name} was short; typical weights and shocks stood in."
            )
        return _simulate(np.abs(past), fit, rng.choice(shocks, shape)) * usual[len(seen) :], note


def _has_enough(returns: Array) -> bool:
    known = np.asarray(returns)[np.isfinite(returns)]
    return len(known) >= FEWEST_RETURNS and bool(known.any())


def _fit(entry: Entry) -> Fit:
    history, start = np.asarray(entry["target"], float), entry["start"]
    seen = np.flatnonzero(np.isfinite(history))[-LONGEST_HISTORY:]
    sizes, days = np.abs(history[seen]), _calendar(start, seen)[0]
    spans = _spans(round(len(seen) / len(np.unique(days))))
    if not _has_enough(sizes):
        return {"spans": spans, "weights": [1 / (len(spans) + 1)] * (len(spans) + 1), "pattern": {}}
    pattern = _fit_pattern(sizes, start, seen, spans[-2])
    weights = _fit_weights(sizes / _usual_sizes(pattern, start, seen), spans)
    return {"spans": spans, "weights": weights.tolist(), "pattern": pattern}


def _spans(per_day: int) -> list[int]:
    """In observed bars: the last one, a quarter of a day, a day, a week and a month; for daily bars, also a quarter."""
    if per_day <= 1:
        return [1, 7, 30, 90]
    return sorted({1, max(per_day // 4, 1), per_day, 7 * per_day, 30 * per_day})


def _realised(sizes: Array, spans: Sequence[int]) -> Array:
    """The mean size over each span before each step, and last the long run's, which also precedes the first step."""
    level, longest = sizes.mean(), max(spans)
    totals = np.r_[0, np.cumsum(np.r_[np.full(longest, level), sizes[:-1]])]
    means = [(totals[longest:] - totals[longest - span : -span]) / span for span in spans]
    return np.column_stack([*means, np.full(len(sizes), level)])


def _fit_weights(sizes: Array, spans: Sequence[int]) -> Array:
    """Least squares relative to the volatility, repeated, so that wild days do not settle the fit. They sum to 1."""
    from scipy.optimize import nnls

    realised, count = _realised(sizes, spans), len(spans) + 1
    weights = equal = np.full(count, 1 / count)
    prior = np.sqrt(PRIOR_RETURNS) * np.eye(count)
    for _ in range(5):
        volatility = realised @ weights
        weights = nnls(np.r_[realised / volatility[:, None], prior], np.r_[sizes / volatility, prior @ equal])[0]
        weights[-1] = max(weights[-1], LEAST_LONG_RUN)
        weights /= weights.sum()
    return np.asarray(weights)


def _calendar(start: pd.Period, steps: Array) -> tuple[Array, dict[str, Array]]:
    """Each step's day, and its place in the day and the week where steps are short enough to have one."""
    freq, ordinals = start.freq, start.ordinal + steps * start.freq.n
    if freq.name == "B":
        return ordinals, {"weekday": ordinals % 5}
    if not isinstance(freq, pd.offsets.Tick) or cycle_length(freq) == 1:
        return ordinals, {}
    days, within = np.divmod(ordinals, DAY.value // (freq.nanos // freq.n))
    return days, {"time": within // freq.n, "weekday": days % 7}


def _fit_pattern(sizes: Array, start: pd.Period, steps: Array, span: int) -> dict[str, list[float]]:
    """The usual size at each time of day and weekday, relative to the surrounding bars'."""
    around = pd.Series(sizes).rolling(span, center=True, min_periods=1).mean().to_numpy()
    relative, pattern = sizes / np.maximum(around, LEAST_LONG_RUN * sizes.mean()), {}
    for field, places in _calendar(start, steps)[1].items():
        counts = np.bincount(places)
        means = np.bincount(places, relative / relative.mean()) / np.maximum(counts, 1)
        known = counts >= FEWEST_PER_PHASE
        if known.sum() > 1:
            # A difference counts as far as it stands out from chance.
            noise = np.var(relative / relative.mean() - means[places]) / np.maximum(counts, 1)
            signal = max(np.mean((means[known] - 1) ** 2 - noise[known]), 1e-12)
            factors = np.where(known, 1 + (means - 1) * signal / (signal + noise), 1).clip(LEAST_LONG_RUN)
            relative, pattern[field] = relative / factors[places], factors.tolist()
    return pattern


def _usual_sizes(pattern: dict[str, list[float]], start: pd.Period, steps: Array) -> Array:
    sizes, places = np.ones(len(steps)), _calendar(start, steps)[1]
    for field, factors in pattern.items():
        sizes *= np.r_[factors, 1.0][np.minimum(places[field], len(factors))]
    return sizes


def _centred(shocks: Array) -> Array:
    """Without their drift, which says little about the future. A pegged price's zeros stay zeros."""
    moves = shocks != 0
    return np.asarray(shocks - moves * shocks.sum() / max(moves.sum(), 1))


def _simulate(sizes: Array, fit: Fit, shocks: Array) -> Array:
    """Each simulated return feeds the volatility of the next."""
    spans, weights, horizon = fit["spans"], fit["weights"], shocks.shape[1]
    longest, level = max(spans), sizes.mean()
    by_lag = np.zeros(longest + horizon)
    for span, weight in zip(spans, weights, strict=False):
        by_lag[:span] += weight / span
    latest_first = np.r_[np.full(longest, level), sizes][::-1][:longest]
    paths, largest = np.zeros(shocks.shape), sizes.max()
    for step in range(horizon):
        known = weights[-1] * level + by_lag[step : step + longest] @ latest_first
        volatility = known + np.abs(paths[:, :step]) @ by_lag[:step][::-1]
        # The shock of a peg that broke is hundreds of times its volatility. Drawn in the turmoil, it would be absurd.
        limit = max(2 * largest, 10 * known)
        paths[:, step] = np.clip(volatility * shocks[:, step], -limit, limit)
    return paths
