"""The per-cell losses that both `score` and `compare` offer."""

import numpy as np

from gluonts_eval.errors import InputError
from gluonts_eval.stats.arrays import Array, central
from gluonts_eval.stats.marginals import Marginals


def interval_loss(forecast: Marginals, level: float, fair: bool = False) -> Array:
    return forecast.pinball(central(level), fair=fair).sum(axis=-1) * 2 / (1 - level)


def tail_ranges(below: float | None, above: float | None) -> list[tuple[float, float]]:
    if below is not None and above is not None and below > above:
        raise InputError(f"below={below} exceeds above={above}, so the tails overlap. Are they swapped?")
    return ([(-np.inf, below)] if below is not None else []) + ([(above, np.inf)] if above is not None else [])


def tail_loss(forecast: Marginals, ranges: list[tuple[float, float]]) -> Array:
    return np.sum([forecast.crps_weighted(*bounds, fair=True) for bounds in ranges], axis=0)
