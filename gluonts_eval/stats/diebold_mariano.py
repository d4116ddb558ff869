"""Tests of equal accuracy on average, for two series of losses in time order."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gluonts_eval.errors import InputError, require_choice, require_count
from gluonts_eval.stats.arrays import Array, complete_rows
from gluonts_eval.stats.hac import (
    cosine_terms,
    cosine_variance,
    default_lags,
    lagged_variance,
    origins_needed,
)
from gluonts_eval.stats.inference import ALPHA, TestResult, studentized

METHODS = ("cosine", "hln", "hln-bartlett", "newey-west", "bootstrap")
BOOTSTRAP_DRAWS = 1999
ROUNDING = 1e-13


def diebold_mariano(
    loss_a: ArrayLike,
    loss_b: ArrayLike,
    *,
    horizon: int = 1,
    method: str = "cosine",
    lags: int | None = None,
    alternative: str = "two-sided",
    seed: int = 0,
) -> TestResult:
    """Do two models have the same expected loss? (Diebold and Mariano, 1995)

    Args:
        loss_a: One model's losses, in time order. Rows with a NaN are left out and counted.
        loss_b: The other's, for the same outcomes.
        horizon: How many consecutive losses share an outcome; 1 if windows do not overlap.
        method: How the variance allows for dependence: "cosine", "hln", "hln-bartlett", "newey-west" or "bootstrap".
            The two "hln" methods are R's `dm.test`.
        lags: Replaces `horizon` - 1, or for "newey-west" and "bootstrap" their rule of thumb.
        alternative: "two-sided"; "less" for the alternative that a is better; or "greater".
        seed: Of the bootstrap.

    Returns:
        A test whose estimate is the mean of a - b. `details` holds `standard_error`, `df` and `lags`.

    Raises:
        InputError: If the lengths differ, a loss is infinite, or the losses are too few for the horizon; or if the
            variance under "hln" is not positive.

    Examples:
        >>> result = diebold_mariano([3, -1] * 4, [0] * 8, horizon=2, method="hln-bartlett")
        >>> round(result.statistic, 4), round(result.p_value, 5)
        (3.2404, 0.01425)
    """
    require_choice("method", method, METHODS)
    difference, missing = loss_difference(loss_a, loss_b, horizon, lags)
    about = {"method": f"Diebold-Mariano, {method}", "null": "a and b have the same expected loss."}
    return _test_mean(difference, horizon, method, lags, alternative, seed, n_missing=missing, **about)


def diebold_mariano_points(
    observed: ArrayLike, forecast_a: ArrayLike, forecast_b: ArrayLike, *, loss: str = "squared", **options: Any
) -> TestResult:
    """`diebold_mariano` on the errors of two point forecasts.

    Args:
        observed: The outcomes, in time order. Rows with a NaN are left out and counted.
        forecast_a: One model's forecasts of them.
        forecast_b: The other's.
        loss: "squared" or "absolute".
        **options: Those of `diebold_mariano`, such as `horizon`.

    Returns:
        A test whose estimate is a's mean loss less b's.

    Raises:
        InputError: If the loss is unknown, and as `diebold_mariano` does.

    Examples:
        >>> diebold_mariano_points([1, 2, 3, 4], [1, 2, 3, 5], [2, 2, 5, 6], method="hln").estimate
        -2.0
    """
    require_choice("loss", loss, ("squared", "absolute"))
    (y, a, b), missing = complete_rows(observed=observed, forecast_a=forecast_a, forecast_b=forecast_b)
    power = 2 if loss == "squared" else 1
    return replace(diebold_mariano(np.abs(a - y) ** power, np.abs(b - y) ** power, **options), n_missing=missing)


def sensitivity(loss_a: ArrayLike, loss_b: ArrayLike, *, horizon: int = 1) -> list[dict[str, Any]]:
    """The Diebold-Mariano test under every method and several lags, to see whether the choice matters.

    Args:
        loss_a: One model's losses, in time order. Rows with a NaN are left out and counted.
        loss_b: The other's, for the same outcomes.
        horizon: How many consecutive losses share an outcome; 1 if windows do not overlap.

    Returns:
        One record a test, with `method`, `lags`, `estimate`, `ci_low`, `ci_high`, `statistic`, `p_value`, and a `note`
        that says why one has no answer or should not be trusted.

    Raises:
        InputError: If the lengths differ, or a loss is infinite.

    Examples:
        >>> records = sensitivity(np.sin(np.arange(60)), np.zeros(60))
        >>> records[0]["method"], records[0]["lags"]
        ('cosine', 0)
    """
    length = len(loss_difference(loss_a, loss_b, horizon, None)[0])
    choices = {0, horizon - 1, 2 * horizon, 4 * horizon, default_lags(length, horizon)}
    records = []
    for method in METHODS:
        for lags in sorted(lag for lag in choices if lag < length / 2):
            figures = dict.fromkeys(["estimate", "ci_low", "ci_high", "statistic", "p_value"], np.nan)
            note = "ignores the overlap" if lags < horizon - 1 else ""
            try:
                result = diebold_mariano(loss_a, loss_b, method=method, lags=lags)
                figures = {name: getattr(result, name) for name in figures}
            except InputError as error:
                note = str(error)
            records.append({"method": method, "lags": lags, **figures, "note": note})
    return records


def clark_west(
    observed: ArrayLike,
    restricted: ArrayLike,
    unrestricted: ArrayLike,
    *,
    horizon: int = 1,
    lags: int | None = None,
) -> TestResult:
    """Does a larger model improve on one nested in it, under squared error? (Clark and West, 2007)

    Args:
        observed: The outcomes, in time order. Rows with a NaN are left out and counted.
        restricted: The smaller model's point forecasts.
        unrestricted: The larger model's.
        horizon: How many consecutive losses share an outcome; 1 if windows do not overlap.
        lags: If given, the variance is Newey-West with this many lags. By default it is the cosine one.

    Returns:
        A one-sided test. The estimate is the gain in squared error once the noise of estimating the extra parameters is
        added back.

    Raises:
        InputError: If the lengths differ, a value is infinite, or the rows are too few for the horizon.

    Examples:
        >>> y = np.sin(np.arange(60.0))
        >>> clark_west(y, np.zeros(60), y / 2).p_value < 0.01
        True
    """
    (y, small, large), missing = complete_rows(observed=observed, restricted=restricted, unrestricted=unrestricted)
    gain, _ = loss_difference(adjusted_gain(y, small, large), np.zeros(len(y)), horizon, lags)
    variance = "cosine" if lags is None else "newey-west"
    about = {"method": f"Clark-West, {variance}", "null": "the larger model's extra terms predict nothing."}
    return _test_mean(gain, horizon, variance, lags, "greater", 0, n_missing=missing, **about)


def adjusted_gain(observed: Array, restricted: Array, unrestricted: Array) -> Array:
    return 2 * (observed - restricted) * (unrestricted - restricted)


def loss_difference(loss_a: ArrayLike, loss_b: ArrayLike, horizon: int, lags: int | None) -> tuple[Array, int]:
    """a - b, made exactly constant where it varies by rounding alone, and the count of missing rows."""
    require_count("horizon", horizon)
    if lags is not None:
        require_count("lags", lags, 0)
    (a, b), missing = complete_rows(loss_a=loss_a, loss_b=loss_b)
    difference, noise = a - b, ROUNDING * max(np.abs(a).max(), np.abs(b).max())
    if np.ptp(difference) <= noise:
        difference[:] = difference.mean() if abs(difference.mean()) > noise else 0
    return difference, missing


def require_terms(length: int, overlap: int) -> int:
    if not (terms := cosine_terms(length, overlap)):
        raise InputError(
            f"{length} losses are too few for the cosine test at horizon {overlap}: it needs "
            f'{origins_needed(overlap)}. Add origins, or accept the more frequent false alarms of method="hln".'
        )
    return terms


def _test_mean(
    series: Array, horizon: int, variance: str, lags: int | None, alternative: str, seed: int, **about: Any
) -> TestResult:
    n = about["n"] = len(series)
    if np.ptp(series) == 0:
        return studentized(series[0], 0, np.inf, alternative, **about)
    if lags is None:
        lags = default_lags(n, horizon) if variance in ("newey-west", "bootstrap") else horizon - 1
    if lags + 1 >= n:
        raise InputError(f"A horizon of {lags + 1} ({lags} lags) needs more than {n} losses. Add origins.")
    df: float
    if variance == "cosine":
        df = require_terms(n, lags + 1)
        long_run = float(cosine_variance(series, int(df)))
    elif variance.startswith("hln"):
        df, h = n - 1, lags + 1
        long_run = lagged_variance(series, lags, bartlett=variance != "hln") * n / (n + 1 - 2 * h + h * (h - 1) / n)
    else:
        df, long_run = np.inf, lagged_variance(series, lags)
    if long_run <= 0:
        raise InputError(
            f'The variance under method="{variance}" is not positive ({long_run:.3g}), as happens when losses '
            'alternate. Use "hln-bartlett", "newey-west" or "cosine".'
        )
    error = math.sqrt(long_run / n)
    details = {"standard_error": error, "df": df, "lags": lags}
    result = studentized(series.mean(), error, df, alternative, details=details, **about)
    return _bootstrapped(result, series, lags, seed) if variance == "bootstrap" else result


def _bootstrapped(result: TestResult, series: Array, lags: int, seed: int) -> TestResult:
    """The p-value and interval from a studentized circular block bootstrap."""
    from arch.bootstrap import CircularBlockBootstrap

    def statistic(draw: Array) -> float:
        return draw.mean() / math.sqrt(max(lagged_variance(draw, lags), 1e-300) / len(draw))

    bootstrap = CircularBlockBootstrap(lags + 1, series - series.mean(), seed=seed)
    draws = bootstrap.apply(statistic, BOOTSTRAP_DRAWS)[:, 0]
    turn = {"two-sided": np.abs, "less": np.negative, "greater": np.positive}[result.alternative]
    margin = float(np.quantile(turn(draws), 1 - ALPHA)) * result.details["standard_error"]
    return replace(
        result,
        p_value=float((1 + np.sum(turn(draws) >= turn(result.statistic))) / (1 + BOOTSTRAP_DRAWS)),
        ci_low=-np.inf if result.alternative == "less" else result.estimate - margin,
        ci_high=np.inf if result.alternative == "greater" else result.estimate + margin,
    )
