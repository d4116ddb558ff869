"""Tests of a lead that depends on the past, or that comes and goes."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, fdtrc

from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.stats.arrays import Array, as_levels
from gluonts_eval.stats.diebold_mariano import loss_difference, require_terms
from gluonts_eval.stats.hac import cosine_coefficients, cosine_variance, lagged_covariance
from gluonts_eval.stats.inference import TestResult, studentized

SIMULATED_PATHS = 10_000
LONGEST_SIMULATED_PATH = 1000


def giacomini_white(
    loss_a: ArrayLike, loss_b: ArrayLike, *, horizon: int = 1, conditional: bool = True, method: str = "chi-square"
) -> TestResult:
    """Can the last known loss difference predict the next? (Giacomini and White, 2006)

    Args:
        loss_a: One model's losses, in time order. Rows with a NaN are left out and counted.
        loss_b: The other's, for the same outcomes.
        horizon: How many consecutive losses share an outcome; 1 if windows do not overlap.
        conditional: Use the difference `horizon` rows earlier as an instrument, beside a constant.
        method: "chi-square" is the published test. "cosine" refers the cosine covariance to an F distribution, and
            raises fewer false alarms when windows overlap.

    Returns:
        A test whose estimate is the mean of a - b, with no interval. `details` holds `df`.

    Raises:
        InputError: If the lengths differ, a loss is infinite, or the losses are too few for the horizon.

    Examples:
        >>> slow_wave = np.sin(np.arange(100) / 5)
        >>> giacomini_white(slow_wave, np.zeros(100)).p_value < 0.01
        True
    """
    require_choice("method", method, ("chi-square", "cosine"))
    difference, missing = loss_difference(loss_a, loss_b, horizon, None)
    kind = "conditional" if conditional else "unconditional"
    null = "neither is expected to do better" + (", whichever did better last." if conditional else ".")
    about = {"method": f"Giacomini-White, {kind}, {method}", "null": null, "n_missing": missing}
    result = studentized(difference.mean(), 0, np.inf, "two-sided", n=len(difference), **about)
    if np.ptp(difference) == 0:
        return result
    if len(difference) < 2 * horizon + 3:
        raise InputError(f"Horizon {horizon} needs {2 * horizon + 3} losses; got {len(difference)}. Add origins.")
    scaled = difference / np.abs(difference).mean()
    moments = np.c_[scaled[horizon:], scaled[horizon:] * scaled[:-horizon]] if conditional else scaled[:, None]
    (n, count), mean = moments.shape, moments.mean(axis=0)
    if method == "cosine":
        terms = require_terms(n, horizon)
        coefficients = cosine_coefficients(moments.T, terms)
        statistic = n * mean @ np.linalg.pinv(coefficients @ coefficients.T / terms) @ mean
        p_value = fdtrc(count, terms - count + 1, statistic * (terms - count + 1) / (terms * count))
    else:
        covariance = lagged_covariance(moments if horizon == 1 else moments - mean, horizon - 1)
        statistic = n * mean @ np.linalg.pinv(covariance) @ mean
        p_value = chdtrc(count, statistic)
    figures = {"statistic": float(statistic), "p_value": float(p_value), "ci_low": np.nan, "ci_high": np.nan}
    return replace(result, no_variance=False, details={"df": count}, **figures)  # type: ignore[arg-type]


def fluctuation(
    loss_a: ArrayLike,
    loss_b: ArrayLike,
    *,
    horizon: int = 1,
    window: float = 0.3,
    lags: int | None = None,
    alpha: float = 0.05,
) -> TestResult:
    """Was either model ahead for a while? (Giacomini and Rossi, 2010)

    Args:
        loss_a: One model's losses, in time order. Rows with a NaN are left out and counted.
        loss_b: The other's, for the same outcomes.
        horizon: How many consecutive losses share an outcome; 1 if windows do not overlap.
        window: The share of the losses that each rolling stretch spans.
        lags: If given, the test is the published one, with a Bartlett variance about zero. By default the variance is
            the cosine one, and critical values are simulated for it.
        alpha: The chance of a false alarm, for the critical value.

    Returns:
        A test whose statistic is the largest rolling Diebold-Mariano statistic. `details` holds its `path`, the
        `critical_value`, `reject`, the `window` in rows and the `long_run_variance`.

    Raises:
        InputError: If the lengths differ, or the losses are too few for the horizon or the window.

    Examples:
        >>> noise = np.random.default_rng(0).normal(size=200)
        >>> fluctuation(noise + (np.arange(200) < 60), np.zeros(200), lags=2).details["reject"]
        True
    """
    as_levels(window, "window")
    as_levels(alpha, "alpha")
    difference, missing = loss_difference(loss_a, loss_b, horizon, lags)
    n, rows = len(difference), round(window * len(difference))
    about = {"method": "Giacomini-Rossi fluctuation", "null": "a and b are equally good at every time."}
    result = studentized(difference.mean(), 0, np.inf, "two-sided", n=n, n_missing=missing, **about)
    if np.ptp(difference) == 0:
        return result
    if rows < 2:
        raise InputError(f"window={window} spans {rows} of {n} losses. Widen it, or add origins.")
    if lags is None:
        terms = require_terms(n, horizon)
        variance = float(cosine_variance(difference, terms))
        length = min(n, LONGEST_SIMULATED_PATH)
        maxima = _null_maxima(length, max(1, round(window * length)), min(terms, length - 1))
    else:
        variance = float(lagged_covariance(difference[:, None], lags)[0, 0]) * n / (n - 1)
        maxima = _null_maxima(LONGEST_SIMULATED_PATH, max(1, round(window * LONGEST_SIMULATED_PATH)), 0)
    path = _rolling_sums(difference, rows) / math.sqrt(rows * variance)
    statistic, critical = float(np.abs(path).max()), float(np.quantile(maxima, 1 - alpha))
    if lags is not None and alpha in _PUBLISHED and math.isclose(window * 10, round(window * 10)):
        critical = _PUBLISHED[alpha][round(window * 10) - 1]
    details = {"path": path, "critical_value": critical, "window": rows, "long_run_variance": variance}
    return replace(
        result,
        ci_low=np.nan,
        ci_high=np.nan,
        statistic=statistic,
        p_value=float((1 + np.sum(maxima >= statistic)) / (1 + len(maxima))),
        no_variance=False,
        details=details | {"reject": statistic > critical},
    )


# Table 1 of the paper: two-sided, for windows of 0.1 to 0.9.
_PUBLISHED = {
    0.05: (3.393, 3.179, 3.012, 2.890, 2.779, 2.634, 2.560, 2.433, 2.248),
    0.10: (3.170, 2.948, 2.766, 2.626, 2.500, 2.356, 2.252, 2.130, 1.950),
}


def _rolling_sums(series: Array, rows: int) -> Array:
    totals = np.insert(np.cumsum(series, axis=-1), 0, 0, axis=-1)
    return totals[..., rows:] - totals[..., :-rows]


@lru_cache(maxsize=16)
def _null_maxima(length: int, rows: int, terms: int) -> Array:
    """The statistic on white noise, with the cosine variance or, at no terms, a known one."""
    noise = np.random.default_rng(0).standard_normal((SIMULATED_PATHS, length))
    variance = cosine_variance(noise, terms) if terms else 1.0
    return np.abs(_rolling_sums(noise, rows)).max(axis=-1) / np.sqrt(rows * variance)
