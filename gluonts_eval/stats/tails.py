"""The textbook backtests of value at risk, for one series of windows that do not overlap."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, chdtrc, rel_entr

from gluonts_eval.errors import InputError
from gluonts_eval.stats.arrays import Array, as_levels, complete_rows
from gluonts_eval.stats.inference import TestResult, studentized

HIGHEST_VAR_LEVEL = 0.9999
BASEL_WINDOW = 250


class VarBacktest(NamedTuple):
    breaches: int
    expected: float
    kupiec: TestResult
    independence: TestResult
    conditional_coverage: TestResult
    traffic_light: str | None
    """The Basel zone of the last 250 rows; None for a shorter series or a level other than 99%."""


def var_backtest(
    observed: ArrayLike, var: ArrayLike, *, level: float = 0.99, as_loss: bool | None = None
) -> VarBacktest:
    """Kupiec's (1995) and Christoffersen's (1998) tests, and the Basel traffic light.

    Args:
        observed: The outcomes in time order, with losses negative. Rows with a NaN are left out and counted.
        var: The VaR of each row, as a level of the outcome and so usually negative. An outcome below it is a breach.
        level: 0.99 for the worst 1%.
        as_loss: True if `var` is the positive size of a loss; False if it is a level, even where that looks wrong.

    Returns:
        The `breaches` and the number `expected`; the tests `kupiec` (their rate), `independence` (do they cluster?) and
        `conditional_coverage` (both); and the `traffic_light` of the last 250 rows, or None with fewer or at another
        level than 0.99.

    Raises:
        InputError: If the lengths differ, the level is not above 0.5, or `var` looks like the size of a loss and
            `as_loss` does not say.

    Examples:
        >>> result = var_backtest([-3] * 5 + [0] * 245, [-2] * 250)
        >>> result.breaches, result.traffic_light
        (5, 'yellow')
    """
    tail = tail_share(level)
    (y, limit), missing = complete_rows(observed=observed, var=var)
    breached = y < _sign(y, limit, as_loss) * limit
    breaches, n = int(breached.sum()), len(y)

    def likelihood_ratio(statistic: float, df: int, method: str, null: str) -> TestResult:
        return TestResult(
            breaches / n, np.nan, np.nan, statistic, float(chdtrc(df, statistic)), method, null, n, missing
        )

    # By whether a row was breached, and whether the next was.
    pairs = np.bincount(2 * breached[:-1] + breached[1:], minlength=4).reshape(2, 2)
    rate = _g_statistic([breaches, n - breaches], [n * tail, n * (1 - tail)])
    clustering = _g_statistic(pairs, np.outer(pairs.sum(axis=1), pairs.sum(axis=0)) / max(n - 1, 1))
    basel = n >= BASEL_WINDOW and math.isclose(level, 0.99)
    return VarBacktest(
        breaches,
        tail * n,
        likelihood_ratio(rate, 1, "Kupiec", "breaches come at the promised rate."),
        likelihood_ratio(clustering, 1, "Christoffersen, independence", "breaches do not cluster."),
        likelihood_ratio(
            rate + clustering,
            2,
            "Christoffersen, conditional coverage",
            "breaches come at the promised rate, and do not cluster.",
        ),
        traffic_light(int(breached[-BASEL_WINDOW:].sum()), BASEL_WINDOW, tail) if basel else None,
    )


def _g_statistic(counts: ArrayLike, expected: ArrayLike) -> float:
    return max(2 * float(rel_entr(counts, expected).sum()), 0.0)


def traffic_light(breaches: int, windows: int, tail: float) -> str:
    """The Basel zone: yellow once a right VaR would have had no more breaches 95% of the time, and red from 99.99%."""
    chance = bdtr(breaches, windows, tail) if breaches else 0
    return "green" if chance < 0.95 else "yellow" if chance < 0.9999 else "red"


def es_backtest(observed: ArrayLike, var: ArrayLike, es: ArrayLike, *, as_loss: bool | None = None) -> TestResult:
    """Are breaches deeper than the expected shortfall said? One-sided (McNeil and Frey, 2000).

    Args:
        observed: The outcomes in time order, with losses negative. Rows with a NaN are left out and counted.
        var: The VaR of each row, as a level of the outcome and so usually negative. An outcome below it is a breach.
        es: The expected shortfall of each row, with the same sign as `var`.
        as_loss: True if `var` and `es` are positive sizes of losses; False if they are levels, even where that looks
            wrong.

    Returns:
        A test whose estimate is how far the breaches went beyond `es`, on average.

    Raises:
        InputError: If there are fewer than two breaches, `es` is milder than `var`, or `var` looks like the size of a
            loss and `as_loss` does not say.

    Examples:
        >>> es_backtest([-3, -4, -5, 0], [-2] * 4, [-3] * 4).estimate
        1.0
    """
    (y, limit, shortfall), missing = complete_rows(observed=observed, var=var, es=es)
    sign = _sign(y, limit, as_loss)
    limit, shortfall = sign * limit, sign * shortfall
    if (shortfall > limit).mean() > 0.5:
        raise InputError(
            f"es is a smaller loss than var in {(shortfall > limit).sum()} of {len(y)} rows, but a shortfall lies "
            "beyond its VaR. Give both with the same sign, and var first."
        )
    excess = (shortfall - y)[y < limit]
    if len(excess) < 2:
        raise InputError(f"The shortfall test needs 2 breaches; got {len(excess)}. Lower the level or add rows.")
    error = excess.std(ddof=1) / math.sqrt(len(excess))
    about = {"method": "McNeil-Frey", "null": "breaches average the expected shortfall.", "n_missing": missing}
    return studentized(excess.mean(), error, np.inf, "greater", n=len(excess), **about)


def _sign(observed: Array, var: Array, as_loss: bool | None) -> int:
    """What turns `var` into a level of the outcome. A positive one may be a price's level, or the size of a loss."""
    breached = observed < var
    if as_loss is None and (breached & (var > 0)).mean() > 0.5:
        raise InputError(
            f"var is positive and above the outcome in {(breached & (var > 0)).sum()} of {len(var)} rows. If it is "
            "the size of a loss, so that 2.3 means a return of -2.3, pass as_loss=True. If it really is a level of "
            "the outcome, pass as_loss=False. If the outcomes are losses too, change their sign."
        )
    if as_loss and (var < 0).mean() > 0.5:
        raise InputError("as_loss=True says that var is the size of a loss, but it is mostly negative. Leave it out.")
    return -1 if as_loss else 1


def tail_share(level: float) -> float:
    if not 0.5 < as_levels(level, "level")[0] <= HIGHEST_VAR_LEVEL:
        raise InputError(
            f"A VaR level is above 0.5 and at most {HIGHEST_VAR_LEVEL}, such as 0.99 for the worst 1%; got {level}."
        )
    return round(1 - level, 12)
