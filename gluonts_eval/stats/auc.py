"""The area under the ROC curve, and DeLong's test."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from gluonts_eval.errors import InputError
from gluonts_eval.stats.arrays import Array, complete_rows
from gluonts_eval.stats.inference import ALPHA, TestResult, studentized


def delong(labels: ArrayLike, score_a: ArrayLike, score_b: ArrayLike, *, alternative: str = "two-sided") -> TestResult:
    """Do two scores rank independent cases equally well? (DeLong, DeLong and Clarke-Pearson, 1988)

    For forecasts over time, use `direction`.

    Args:
        labels: The class of each case, 0 or 1. Rows with a NaN are left out and counted.
        score_a: A score that should be higher for class 1. Ties get half credit.
        score_b: Its rival.
        alternative: "two-sided", or "greater" or "less" for the alternative that a has the greater or lesser AUC.

    Returns:
        A test whose estimate is AUC a - AUC b. `details` holds `auc_a`, `auc_b`, their intervals `ci_a` and `ci_b`, and
        their `covariance` matrix. If a score parts the classes perfectly, `no_variance` is True: the figures are still
        those of R's pROC, but its interval of no width does not mean certainty.

    Raises:
        InputError: If the labels are not 0 and 1, a class has fewer than two cases, or the lengths differ.

    Examples:
        >>> result = delong([0, 0, 0, 1, 1, 1], [1, 2, 3, 3, 4, 5], [1, 4, 3, 2, 5, 3])
        >>> round(result.statistic, 4), round(result.p_value, 4)
        (1.3093, 0.1904)
    """
    (classes, a, b), missing = complete_rows(labels=labels, score_a=score_a, score_b=score_b)
    positive = classes == 1
    if not np.all(positive | (classes == 0)):
        raise InputError(f"labels holds {classes[~positive & (classes != 0)][0]:g}. Code them as 0 and 1.")
    if min(positive.sum(), (~positive).sum()) < 2:
        raise InputError(
            f"DeLong's variance needs two cases of each class; got {positive.sum()} of 1 and "
            f"{(~positive).sum()} of 0. Add cases."
        )
    shares = np.stack([placements(positive, a), placements(positive, b)])
    aucs = shares[:, positive].mean(axis=1)
    covariance = sum(np.cov(shares[:, side]) / side.sum() for side in (positive, ~positive))
    gap = shares[0] - shares[1]
    error = np.sqrt(sum(gap[side].var(ddof=1) / side.sum() for side in (positive, ~positive)))
    margins = ndtri(1 - ALPHA / 2) * np.sqrt(np.diag(covariance))
    intervals = np.clip(np.c_[aucs - margins, aucs + margins], 0, 1).tolist()
    details = {"auc_a": float(aucs[0]), "auc_b": float(aucs[1]), "covariance": covariance}
    details |= {"ci_a": tuple(intervals[0]), "ci_b": tuple(intervals[1])}
    about = {"method": "DeLong", "null": "a and b have the same AUC.", "n": len(a), "n_missing": missing}
    result = studentized(aucs[0] - aucs[1], error, np.inf, alternative, details=details, **about)
    # A score that parts the classes perfectly has no variance to estimate, which is not the same as being certain.
    if np.isin(aucs, (0, 1)).any():
        result = replace(result, no_variance=True)
    # Scores that rank alike give a statistic of zero, which pROC reads one-sidedly as one half.
    return replace(result, p_value=0.5) if result.statistic == 0 and alternative != "two-sided" else result


def placements(positive: Array, score: Array) -> Array:
    """For each case, the share of the other class that the score orders rightly against it."""
    position, ones, zeros = _counts_by_score(positive, score)
    zeros_below = (np.cumsum(zeros) - zeros / 2) / zeros.sum()
    ones_above = 1 - (np.cumsum(ones) - ones / 2) / ones.sum()
    return np.where(positive, zeros_below[position], ones_above[position])


def auc_contributions(positive: Array, score: Array) -> Array:
    """One value a case whose mean is the AUC, and which varies as the case's influence on it."""
    shares, rate = placements(positive, score), positive.mean()
    auc = shares[positive].mean()
    return auc + (shares - auc) / np.where(positive, rate, 1 - rate)


def roc_curve(positive: Array, score: Array) -> tuple[Array, Array]:
    """False and true positive rates as the threshold falls."""
    _, ones, zeros = _counts_by_score(positive, score)
    return np.r_[0, np.cumsum(zeros[::-1])] / zeros.sum(), np.r_[0, np.cumsum(ones[::-1])] / ones.sum()


def _counts_by_score(positive: Array, score: Array) -> tuple[Array, Array, Array]:
    _, position = np.unique(score, return_inverse=True)
    return position, np.bincount(position, positive), np.bincount(position, ~positive)
