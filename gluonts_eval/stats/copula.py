"""Student's t copula, learnt from past returns, and the reordering of paths that imposes it."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, stdtrit

from gluonts_eval.errors import InputError
from gluonts_eval.stats.arrays import Array, as_floats

FEWEST_PAST, MOST_PAST, MOST_ASSETS = 20, 720, 500
# The last is as good as normal: large moves then come together no more often than the correlation implies.
FREEDOMS = np.array([3, 4, 6, 10, 20, 200])
# One asset may follow another with a delay, so sums are coupled by past sums, as long as enough of those fit.
MOST_SPAN, FEWEST_SPANS = 6, 120
VOLATILITY_DECAY, MOST_PAIRS, GRID = 0.97, 20, 2048


class Copula(NamedTuple):
    loadings: Array
    """(asset, factor): a square root of the correlation matrix."""
    df: float

    def ranks(self, samples: int, seed: int) -> Array:
        """(asset, sample): which of its values, counted from the lowest, each asset takes in each joint draw."""
        rng = np.random.default_rng(int(seed) % 2**64)
        calm = np.sqrt(rng.chisquare(self.df, samples))
        draws = self.loadings @ rng.standard_normal((self.loadings.shape[1], samples)) / calm
        return draws.argsort(axis=1).argsort(axis=1)


def couple_paths(paths: ArrayLike, past: ArrayLike, *, seed: int = 0) -> Array:
    """Reorder each asset's paths from one origin, so that their sums move together as the assets have done.

    Only the sum over all the steps given is joint. For one step, or a shorter sum, pass only those steps.

    Args:
        paths: Returns (asset, sample, step), drawn for each asset alone.
        past: Returns (time, asset) up to the origin, oldest first; NaN where missing. The last 720 rows are used.
        seed: Fixes the joint draws.

    Returns:
        The same paths in another order, so that sample i of every asset belongs to one draw.

    Raises:
        InputError: If the shapes do not agree, a path holds NaN, two assets share fewer than 20 past returns,
            or there are over 500 assets.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> past = rng.normal(size=(500, 1)) + 0.5 * rng.normal(size=(500, 2))
        >>> joint = couple_paths(rng.normal(size=(2, 1000, 24)), past)
        >>> float(np.corrcoef(joint.sum(axis=2))[0, 1].round(1))
        0.8
    """
    values, known = np.asarray(paths), as_floats(past, "past")
    if values.ndim != 3 or known.ndim != 2 or len(values) != known.shape[1]:
        raise InputError(
            f"paths must be (asset, sample, step) and past (time, asset); got {values.shape} and {known.shape}."
        )
    if np.isnan(values).any():
        raise InputError("The paths hold NaN. Give 0 for a step at which a market is closed.")
    ranks = latest_copula(known, values.shape[2]).ranks(values.shape[1], seed)
    order = order_by_rank(values.sum(axis=2, dtype=float), ranks)
    return values[np.arange(len(values))[:, None], order]


def require_few(assets: int) -> None:
    if assets > MOST_ASSETS:
        raise InputError(
            f"{assets:,} series are too many to join: the last {MOST_PAST} steps show how at most {MOST_ASSETS} move "
            "together. Select those that you hold, or add them up into groups before forecasting."
        )


def latest_copula(past: Array, steps: int) -> Copula:
    require_few(past.shape[1])
    known = past[np.isfinite(past).any(axis=1)][-MOST_PAST:]
    if past.shape[1] > 1 and not is_enough(known):
        raise InputError(
            f"Two of the assets share fewer than {FEWEST_PAST} past returns, too few to learn how they move together. "
            "Give a longer history, or leave out the newest asset."
        )
    return fit_copula(known, steps)


def order_by_rank(keys: Array, ranks: Array) -> Array:
    """The order of samples (the last axis) in which `keys` have these `ranks`."""
    return np.take_along_axis(keys.argsort(axis=-1, kind="stable"), ranks, axis=-1)


def in_ranks(values: Array, ranks: Array) -> Array:
    """Each asset's samples (asset, ..., sample) in the order in which they have its `ranks` (asset, sample)."""
    return np.stack([np.sort(own).take(order, axis=-1) for own, order in zip(values, ranks, strict=True)])


def is_enough(past: Array) -> bool:
    """Whether every pair of the assets in `past` (time, asset) was seen together often enough."""
    seen = np.isfinite(past).astype(float)
    return bool((seen.T @ seen >= FEWEST_PAST).all())


def fit_copula(past: Array, steps: int = 1) -> Copula:
    """For sums of so many `steps`, from `past` (time, asset). An asset with too little of it moves alone."""
    seen, assets = np.isfinite(past), past.shape[1]
    if len(past) < FEWEST_PAST or assets == 1:
        return Copula(np.eye(assets), FREEDOMS[-1])
    span = max(1, min(steps, MOST_SPAN, len(past) // FEWEST_SPANS))
    sums = _shocks(past, seen).cumsum(axis=0)
    sums[span:] = sums[span:] - sums[:-span]
    places = _grid_places(np.where(seen, sums, np.nan))
    quantiles, log_densities = _student_tables()
    scores = quantiles[:, places] * seen
    correlations = _correlations(scores, seen)

    # The likelihood of neighbouring pairs picks the degrees of freedom, and needs no matrix to be inverted.
    first = np.flatnonzero(scores[0].any(axis=0))[: MOST_PAIRS + 1]
    first, second = first[:-1], first[1:]
    df, r = FREEDOMS[:, None, None], np.clip(correlations[:, None, first, second], -0.9999, 0.9999)
    x, y = scores[..., first], scores[..., second]
    distance = (x**2 + y**2 - 2 * r * x * y) / (1 - r**2)
    joint = -(df + 2) / 2 * np.log1p(distance / df) - np.log(2 * np.pi * np.sqrt(1 - r**2))
    each = joint - log_densities[:, places[:, first]] - log_densities[:, places[:, second]]
    best = (each * (seen[:, first] & seen[:, second])).sum(axis=(1, 2)).argmax()

    # Correlations from different stretches of time need not fit together, so negative variances are dropped.
    variances, axes = np.linalg.eigh(correlations[best])
    return Copula(axes * np.sqrt(np.maximum(variances, 0)) @ axes.T, FREEDOMS[best])


def _shocks(past: Array, seen: Array) -> Array:
    """Returns over their volatility at the time, which is the forecasts' own business. Zero where missing."""
    counts = np.maximum(seen.sum(axis=0), 1)
    moves = np.where(seen, past, 0)
    usual = np.abs(moves).sum(axis=0) / counts
    sizes = np.where(seen, np.abs(moves), usual)
    # An exponentially weighted mean of the earlier sizes. The past is too short for the weights to overflow.
    weights = VOLATILITY_DECAY ** -np.arange(len(past))[:, None]
    weighted = weights * (sizes - usual)
    volatility = usual + (1 / VOLATILITY_DECAY - 1) * (weighted.cumsum(axis=0) - weighted) / weights
    # The floor keeps the first move after a still spell from outweighing all others.
    shocks = moves / np.maximum(volatility, usual / 4 + 1e-300)
    varies = np.where(seen, past, -np.inf).max(axis=0) > np.where(seen, past, np.inf).min(axis=0)
    return shocks * varies


def _grid_places(values: Array) -> Array:
    """Each value's rank in its column, as a place among GRID levels. Ties share one; NaN gets the middle."""
    places = np.full(values.shape, GRID // 2)
    for column, own in zip(places.T, values.T, strict=True):
        order = own.argsort()[: np.count_nonzero(~np.isnan(own))]
        ordered = own[order]
        ranks = (ordered.searchsorted(ordered) + ordered.searchsorted(ordered, "right") + 1) / 2
        column[order] = np.round(GRID * ranks / (len(order) + 1))
    return places


@cache
def _student_tables() -> tuple[Array, Array]:
    """For each of the FREEDOMS, the quantile at each place, and the log density there."""
    df = FREEDOMS[:, None]
    quantiles = stdtrit(df, np.arange(GRID + 1).clip(1, GRID - 1) / GRID)
    quantiles[:, GRID // 2] = 0
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(np.pi * df) / 2
    return quantiles, constant - (df + 1) / 2 * np.log1p(quantiles**2 / df)


def _correlations(scores: Array, seen: Array) -> Array:
    """Of each pair over the times that both were seen, so that a late asset's is not watered down."""
    present, rows = seen.astype(float), scores.swapaxes(1, 2)
    squares = rows**2 @ present
    sizes = np.sqrt(squares * squares.swapaxes(1, 2))
    known = (present.T @ present >= FEWEST_PAST) & (sizes > 0)
    correlations = np.divide(rows @ scores, sizes, out=np.zeros(sizes.shape), where=known)
    return np.where(np.eye(seen.shape[1], dtype=bool), 1, correlations)
