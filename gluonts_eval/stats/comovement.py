"""How series move together, and what that does to the variance of a mean over them."""

from typing import NamedTuple

import numpy as np

from gluonts_eval.constants import FULL_MARGIN_FROM, SERIES_MARGIN, WINDOWS_MARGIN
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.inference import Mean

FEWEST_MOMENTS, HIGHEST_CORRELATION = 3, 0.99
# Changes from step to step are themselves correlated, so three are worth about two that are not.
WORTH_OF_A_CHANGE = 2 / 3


class Correlation(NamedTuple):
    mean: Array
    """Over all pairs of series; NaN where too few steps show it."""
    df: Array
    accumulation: Array
    """From 0 where each step's error is new, as on returns, to 1 where errors pile up, as on levels."""


def mean_correlation(
    series: Array, moments: Array, groups: Array, shocks: Array, noise: Array, freshness: Array
) -> Correlation:
    """For each group, from flat arrays with three codes for each shock. A series and a moment belong to one group.

    Shocks may share their direction, or only their size: the higher correlation counts, and bounds that of any loss.
    `noise` is the variance that sampling adds to a shock. `freshness` is the share of the error that is new at each
    step: where errors pile up, as on levels, the sizes of single shocks average out.
    """
    count, seen = groups.max(initial=0) + 1, np.isfinite(shocks)
    series, moments, groups, shocks, noise = (array[seen] for array in (series, moments, groups, shocks, noise))
    if not len(shocks):
        return Correlation(np.full(count, np.nan), np.full(count, np.nan), np.zeros(count))

    def series_mean(values: Array) -> Array:
        return np.bincount(series, values)[series] / np.bincount(series)[series]

    def by_group(values: Array) -> Array:
        return np.bincount(groups, values, count)

    present = np.bincount(moments)[moments]
    members = by_group(1 / np.bincount(series)[series])
    with np.errstate(divide="ignore", invalid="ignore"):
        signal = np.nan_to_num(np.clip(1 - series_mean(noise) / series_mean(shocks**2), 0.1, 1))
        sizes = np.abs(shocks) - series_mean(np.abs(shocks))
        correlations = []
        for values in (shocks, sizes):
            standard = np.nan_to_num(values / np.sqrt(series_mean(values**2)))
            others = np.bincount(moments, standard)[moments] - standard
            correlations.append(by_group(standard * others) / by_group(signal * standard**2) / (members - 1))
        fresh = by_group(freshness[seen]) / by_group(np.ones(len(shocks)))
        correlations[1] *= np.sqrt(fresh)
        effective = by_group(present) ** 2 / by_group(present.astype(float) ** 3)
    mean = np.clip(np.nan_to_num(np.fmax(*correlations)), 0, HIGHEST_CORRELATION)
    mean = np.where(effective > FEWEST_MOMENTS - 0.5, mean, np.nan)
    return Correlation(mean, WORTH_OF_A_CHANGE * effective, np.fmax(1 - 2 * fresh, 0))


def mean_across_series(sums: Array, counts: Array, correlation: Correlation, sizes: Array | None = None) -> Mean:
    """From each series' sum and count, along the last axis (after Kolari and Pynnönen, 2010).

    A shock common to all series does not show in their scatter. It adds r / (1 - r) times that scatter to the
    variance. Given the series' `sizes`, it moves each in proportion, so a few large ones do not inflate it.
    """
    series, r = sums.shape[-1], correlation.mean
    with np.errstate(divide="ignore", invalid="ignore"):
        total, per_series = sums.sum(axis=-1, keepdims=True), counts.mean(axis=-1)
        estimate = total / counts.sum(axis=-1, keepdims=True)
        common = scatter = ((sums - counts * estimate) ** 2).sum(axis=-1) / (series - 1)
        if sizes is not None:
            shares = sizes / sizes.sum(axis=-1, keepdims=True)
            relative = np.where(shares > 0, (sums - shares * total) ** 2 / shares, 0).mean(axis=-1) / (series - 1)
            common = np.where((shares >= 0).all(axis=-1), relative, scatter)
            common = common * (1 + SERIES_MARGIN * _one_sidedness(correlation))
        error = np.sqrt(scatter / series + common * r / (1 - r)) / per_series
        df = 1 / (1 / (series - 1) + 1 / correlation.df)
    return Mean(estimate[..., 0], error, np.where(np.isnan(error), np.nan, df))


def few_windows_margin(correlation: Correlation) -> Array:
    """A factor on the error over a few windows. Their means then gather at two ends, and too often agree by chance."""
    return 1 + WINDOWS_MARGIN * np.nan_to_num(_one_sidedness(correlation))


def _one_sidedness(correlation: Correlation) -> Array:
    return correlation.accumulation * np.minimum(correlation.mean / FULL_MARGIN_FROM, 1)
