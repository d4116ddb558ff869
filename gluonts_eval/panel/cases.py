"""The table of cases, one row an (item, origin), and what each case's past says about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.panel.forecasts import Forecasts
from gluonts_eval.panel.periods import hush_business_days
from gluonts_eval.panel.provenance import Provenance
from gluonts_eval.present.formats import label
from gluonts_eval.stats.arrays import Array

PAST_COLUMNS = ["scale", "volatility", "usual_volatility", "last", "seasonal_error", "seasonal_mse"]

SEASONAL_COLUMNS = ["seasonal_error", "seasonal_mse"]
# The columns of the user's own labels start with this, so that no name of theirs can clash with ours.
LABEL = "label:"
RECENT_STEPS, USUAL_STEPS = 24, 720
RecentPast = Mapping[str, tuple[int, Array]]
"""By item, the ordinal of a period, and the values from there up to its last origin."""


@dataclass(frozen=True)
class About:
    """What holds for a whole panel."""

    steps: tuple[int, ...]
    unit: str = ""
    is_return: bool = False
    cumulative: bool = False
    lead_time: int = 0
    season: int | None = None
    """The lag of the scales, if the user chose one."""
    excluded: Mapping[str, int] = field(default_factory=dict)
    """Why cases were left out, and how many."""
    trimmed: Mapping[str, int] = field(default_factory=dict)
    """Why single steps of the other cases were left out, and how many."""
    failures: Mapping[str, str] = field(default_factory=dict)
    """Models that have no forecasts here, and why."""
    provenance: Provenance = field(default_factory=Provenance)
    palette: tuple[str, ...] = ()
    """The model names whose order fixes the colours, so that a subset keeps them."""
    recent: RecentPast = field(default_factory=dict, repr=False, compare=False)


class Contents(NamedTuple):
    cases: pd.DataFrame
    observed: Array
    forecasts: Mapping[str, Forecasts]
    about: About


def case_table(items: Any, origins: Any, past: Array, length: Any, group: Any = "") -> pd.DataFrame:
    """`length` is the number of steps forecast; `group` names the multivariate series an item belongs to."""
    table = pd.DataFrame({"item": items, "origin": origins, **dict(zip(PAST_COLUMNS, past.T, strict=True))})
    return table.assign(length=length, group=group)


def name_case(cases: pd.DataFrame, row: int) -> str:
    return f"{cases['item'].iloc[row]} at {label(cases['origin'].iloc[row])}"


@cache
def season_of(freq: str, chosen: int | None = None) -> int:
    """The lag at which scales are measured: the `chosen` one, or else GluonTS's for periods of `freq`."""
    from gluonts.time_feature.seasonality import DEFAULT_SEASONALITIES, get_seasonality

    hush_business_days(freq)
    # GluonTS 0.14 gives 1 for the names that came with pandas 2.2.
    seasons = {"s": 3600, "min": 1440, "h": 24, "ME": 12, "QE": 4} | DEFAULT_SEASONALITIES
    # pandas wants the offset's name here, not the period's: "ME" for "M".
    return chosen or get_seasonality(pd.PeriodDtype(freq).freq.freqstr, seasons)


def describe_past(values: Array, known: Array, season: int, is_return: bool) -> Array:
    """The PAST_COLUMNS after each count of `known` values of one series; NaN where there is no past.

    The seasonal error is the mean absolute difference from one season before, as in MASE. It is the scale, but
    for returns, whose scale is their mean size. Volatility is the mean absolute return, or else change.
    """
    known = np.minimum(np.maximum(known, 0), len(values))
    values = values[: known.max()].astype(np.float64)
    values[np.isinf(values)] = np.nan
    changes = _changes(values, 1)
    seasonal = _changes(values, season)
    totals = _Totals(np.array([np.abs(values) if is_return else changes, seasonal, seasonal**2]))
    # (quantity, span, case): each over all the past, the recent steps and the usual ones.
    means = totals.mean(np.maximum(known - np.array([[len(values)], [RECENT_STEPS], [USUAL_STEPS]]), 0), known[None])
    (size, recent, usual), error, mse = means[0], means[1, 0], means[2, 0]
    if (short := known <= season).any():
        error[short], mse[short] = _Totals(np.array([changes, changes**2])).mean(0 * known[short], known[short])
    seen = np.flatnonzero(values == values)
    last = np.concatenate([[np.nan], values[seen]])[seen.searchsorted(known)]
    return np.array([size if is_return else error, recent, usual, last, error, mse]).T


def lacks_history(values: Array, known: Array | int) -> Array:
    """Whether none of a series' first `known` values was observed. No model can be judged on such a window."""
    seen = np.isfinite(values)
    return np.asarray(known) <= (seen.argmax() if seen.any() else np.inf)


def regimes(volatility: Array, usual: Array) -> Array:
    """Turbulent where recent volatility is above the usual."""
    return np.where(np.isnan(volatility), "unknown", np.where(volatility > usual, "turbulent", "calm"))


def overlap(times: Array, leads: Array | int) -> int:
    """How many windows start within one window's lead, itself included. `times` are sorted and distinct."""
    within = np.searchsorted(times, times + leads) - np.arange(len(times))
    return int(np.sort(within)[int(0.9 * len(within))])


def _changes(values: Array, lag: int) -> Array:
    changes = np.full(len(values), np.nan)
    changes[lag:] = np.abs(values[lag:] - values[:-lag])
    return changes


class _Totals:
    """Running sums and counts, along each row, of the values that are not NaN."""

    def __init__(self, rows: Array) -> None:
        seen, shape = rows == rows, (len(rows), rows.shape[1] + 1)
        self.sums, self.counts = np.zeros(shape), np.zeros(shape, np.int32)
        np.where(seen, rows, 0).cumsum(axis=1, out=self.sums[:, 1:])
        seen.cumsum(axis=1, out=self.counts[:, 1:], dtype=np.int32)

    def mean(self, starts: Array, stops: Array) -> Array:
        counts = self.counts.take(stops, axis=1) - self.counts.take(starts, axis=1)
        return (self.sums.take(stops, axis=1) - self.sums.take(starts, axis=1)) / np.where(counts, counts, np.nan)
