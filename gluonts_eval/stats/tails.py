"""The textbook backtests of value at risk, for one series of windows that do not overlap.

`var` and `es` are levels of the outcome, so usually negative; an outcome below `var` is a breach.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gluonts_eval.errors import InputError
from gluonts_eval.stats.arrays import as_levels, complete_rows
from gluonts_eval.stats.result import TestResult, studentized

BASEL_WINDOW = 250


class VarBacktest(NamedTuple):
    breaches: int
    expected: float
    kupiec: TestResult
    independence: TestResult
    conditional_coverage: TestResult
    traffic_light: str | None
    """The Basel zone of the last 250 rows; None for a shorter series or a level other than 99%."""


def var_backtest(observed: ArrayLike, var: ArrayLike, *, level: float = 0.99) -> VarBacktest:
    """Kupiec's (1995) and Christoffersen's (1998) tests, and the Basel traffic light.

    >>> result = var_backtest([-3] * 5 + [0] * 245, [-2] * 250)
    >>> result.breaches, result.traffic_light
    (5, 'yellow')
    """
    from arch.univariate import backtest

    tail = tail_share(level)
    (y, limit), missing = complete_rows(observed=observed, var=var)
    tests = {
        "Kupiec": backtest.kupiec_pof(y, -limit, tail),
        "Christoffersen, independence": backtest.christoffersen_independence(y, -limit),
        "Christoffersen, conditional coverage": backtest.christoffersen_conditional_coverage(y, -limit, tail),
    }
    breaches = int((y < limit).sum())
    kupiec, independence, both = (
        TestResult(breaches / len(y), np.nan, np.nan, test.stat, float(test.pval), name, test.null, len(y), missing)
        for name, test in tests.items()
    )
    basel = len(y) >= BASEL_WINDOW and math.isclose(level, 0.99)
    zone = backtest.traffic_light(y, -limit, tail, BASEL_WINDOW).zone if basel else None
    return VarBacktest(breaches, tail * len(y), kupiec, independence, both, zone)


def es_backtest(observed: ArrayLike, var: ArrayLike, es: ArrayLike) -> TestResult:
    """Are breaches deeper than the expected shortfall said? One-sided (McNeil and Frey, 2000).

    >>> es_backtest([-3, -4, -5, 0], [-2] * 4, [-3] * 4).estimate
    1.0
    """
    (y, limit, shortfall), missing = complete_rows(observed=observed, var=var, es=es)
    excess = (shortfall - y)[y < limit]
    if len(excess) < 2:
        raise InputError(f"The shortfall test needs 2 breaches; got {len(excess)}. Lower the level or add rows.")
    error = excess.std(ddof=1) / math.sqrt(len(excess))
    about = {"method": "McNeil-Frey", "null": "breaches average the expected shortfall.", "n_missing": missing}
    return studentized(excess.mean(), error, np.inf, "greater", n=len(excess), **about)


def tail_share(level: float) -> float:
    if as_levels(level, "level")[0] <= 0.5:
        raise InputError(f"A VaR level is above 0.5, such as 0.99 for the worst 1%; got {level}.")
    return round(1 - level, 12)
