"""What a backtest's data are, judged from their values: returns, prices or something else."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, option
from gluonts_eval.panel.periods import steps_a_year
from gluonts_eval.present.formats import whole_in
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.hac import autocorrelation

# Shorter series are used only if there is no longer one.
ENOUGH_VALUES = 20
# Few assets are wilder than 300% a year. The bounds allow for jumps in short bars and calm over long ones.
YEARLY_VOLATILITY, STEP_VOLATILITY = 3.0, (0.03, 0.5)


def is_return(series: Sequence[Array], freq: Any, stated: bool | None, unit: str) -> bool:
    """Whether the data are returns: as fractions, or in percent if `stated` with the unit "%".

    Returns are small, centred on zero and hard to predict. Constant and short series are not used.
    """
    if stated is not None and not stated:
        return False
    if not (rows := _telling(series)):
        return bool(stated)
    sizes = np.array([np.abs(row).mean() for row in rows])
    ceiling = np.clip(YEARLY_VOLATILITY / np.sqrt(steps_a_year(freq)), *STEP_VOLATILITY)
    in_percent = f"{option('is_return', True)} and {option('unit', '%')}"
    if stated:
        if np.mean([looks_like_prices(row) for row in rows]) > 0.5:
            raise InputError(
                f"{option('is_return', True)} was given, but the values look like prices: positive, and each near the "
                f"last. Take log_returns() of them first, or give {option('is_return', False)}."
            )
        if sizes.max() > 2 * ceiling * whole_in(unit):
            raise InputError(
                f"{option('is_return', True)} was given, but values of about {sizes.max():.3g} are too large for "
                f"returns {'in percent' if unit == '%' else 'as fractions (0.01 for 1%)'}. For returns in percent, "
                f"give {in_percent}; for other data, {option('is_return', False)}."
            )
        return True

    noise = np.array([_is_centred_noise(row) for row in rows])
    if noise.mean() < 0.5:
        return False
    if sizes.max() <= ceiling and unit in ("", "bps"):
        return True
    some_are_fractions = sizes[noise].min() <= ceiling
    could_be_percent = unit in ("", "%") and sizes.max() <= 100 * ceiling
    if some_are_fractions or (could_be_percent and _has_wild_spells([rows[n] for n in np.flatnonzero(noise)])):
        raise InputError(
            f"The data move like returns, but their unit is unclear: the largest series has values of about "
            f"{sizes.max():.3g}{' ' + unit if unit else ''}. For returns in percent, give {in_percent}; for fractions "
            f"(0.01 for 1%), {option('is_return', True)} alone; for other data, {option('is_return', False)}."
        )
    return False


def mostly_centred_noise(series: Sequence[Array]) -> bool:
    rows = _telling(series)
    return 2 * sum(map(_is_centred_noise, rows)) >= len(rows) > 0


def _telling(series: Sequence[Array]) -> list[Array]:
    """The known values of each series that moves, and of the longer ones if there are any."""
    rows = [row[np.isfinite(row)].astype(float) for values in series for row in np.atleast_2d(values)]
    rows = [row for row in rows if len(row) > 2 and np.ptp(row) > 0]
    return [row for row in rows if len(row) >= ENOUGH_VALUES] or rows


def looks_like_prices(values: Array) -> bool:
    """Whether one series is positive and wanders like a random walk, with no season in its changes."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    if len(values) < ENOUGH_VALUES or values.min() <= 0:
        return False
    logs = np.log(values)
    changes = np.diff(logs)
    if changes.std() < 1e-12:
        return False
    # Dickey and Fuller's statistic: a random walk's rarely passes 30, and that of anything with a level grows.
    reversion = changes.var() / (2 * logs.var())
    if reversion > min(0.5, 40 / len(logs)):
        return False
    # By rank, so that two crashes do not pass for a season.
    echoes = autocorrelation(pd.Series(changes).rank().to_numpy(), min(len(changes) // 3, 400))
    return bool(np.abs(echoes).max() < max(0.25, 4 / np.sqrt(len(changes))))


def _is_centred_noise(values: Array) -> bool:
    slack = 2 / np.sqrt(len(values))
    centred = values.min() < 0 < values.max() and abs(values.mean()) < (0.5 + slack) * values.std()
    return bool(centred and autocorrelation(values, 1)[0] < 0.4 + slack)


def _has_wild_spells(rows: Sequence[Array]) -> bool:
    """Heavy tails or clustered volatility, which markets have and plain noise has not."""
    sizes = np.concatenate([np.abs(row - row.mean()) / row.std() for row in rows])
    # Geary's ratio, and the first ten autocorrelations of the sizes, each in standard errors under normal noise.
    tails = (np.sqrt(2 / np.pi) - sizes.mean()) / 0.2123 * np.sqrt(len(sizes))
    clusters = autocorrelation(sizes, 10).sum() * np.sqrt(len(sizes) / 10)
    return bool(tails > 3.3 or clusters > 4)
