"""What the data say of each series as a whole: its size, whether it is flat, and whether it holds whole numbers."""

from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.constants import PEG_MOVEMENT, PEG_SHARE, STILL_OUTCOMES
from gluonts_eval.panel.cases import SEASONAL_COLUMNS, About
from gluonts_eval.panel.periods import steps_a_year
from gluonts_eval.present.formats import whole_in
from gluonts_eval.stats.arrays import Array

SERIES_FACTS = ["usual_size", "is_flat", "is_whole"]


def with_series_facts(cases: pd.DataFrame, observed: Array, about: About) -> pd.DataFrame:
    items = pd.factorize(cases["item"])[0]

    def by_series(values: Any, how: str) -> Array:
        return pd.Series(np.asarray(values)).groupby(items).transform(how).to_numpy()

    def series_mean(cells: Array) -> Array:
        count = by_series(np.isfinite(cells).sum(axis=1), "sum")
        return by_series(np.nansum(cells, axis=1), "sum") / np.where(count, count, np.nan)

    last, origins = cases["last"].to_numpy(), cases["origin"].array.asi8
    has_history = by_series(np.isfinite(last) & (origins == by_series(origins, "min")), "any")
    known = np.c_[last, observed]
    movement = series_mean(np.abs(observed if about.is_return else np.diff(known)))

    never_moves = by_series(np.fmin.reduce(known, axis=1), "min") == by_series(np.fmax.reduce(known, axis=1), "max")
    never_moves &= ~by_series((cases["scale"] > 0) | (cases["usual_volatility"] > 0), "any")
    flat = never_moves & (has_history | (by_series(np.isfinite(observed).sum(axis=1), "sum") >= STILL_OUTCOMES))
    if about.is_return:
        usual = np.fmax(movement, by_series(cases["usual_volatility"], "median"))
        lively = pd.Series(usual).groupby(items).first().quantile(0.9, interpolation="higher")
        yearly = usual * np.sqrt(steps_a_year(cases["origin"].array.freq)) / whole_in(about.unit)
        flat |= (yearly < PEG_MOVEMENT) & (usual < PEG_SHARE * lively)

    # Every case gets a size, so that a scaled loss covers the same cases as any other.
    size = cases["scale"].where(cases["scale"] > 0)
    for stand_in in (by_series(size, "median"), movement, series_mean(np.abs(observed)), 1):
        size = size.where(size > 0, stand_in)

    whole = by_series((np.isnan(known) | (known == known.round())).all(axis=1), "all") & (not about.is_return)
    # Earlier test windows are no training history, so they give no scale for MASE.
    seasonal = {name: cases[name].where(has_history) for name in SEASONAL_COLUMNS}
    return cases.assign(usual_size=size, is_flat=flat, is_whole=whole, **seasonal)
