"""Steps at which a market is closed by its schedule, as against gaps in its data."""

from functools import cache

import numpy as np
import pandas as pd

from gluonts_eval.panel.cases import Contents
from gluonts_eval.panel.periods import DAY, from_ordinals
from gluonts_eval.stats.arrays import Array

FEWEST_REPEATS, LONGEST_HOLIDAY_DAYS = 3, 12
# A market that never rests, or less than about a day a week, keeps no holidays either.
LEAST_CLOSED_SHARE = 0.1
# Currency markets, Sydney and Wellington start their day up to this long before midnight in UTC.
EARLIEST_OPENING = pd.Timedelta(3, "h")
# The calendars of the New York and Frankfurt exchanges, and of the euro's payment system.
MARKETS = ("XNYS", "XETR", "XECB")


def closed_steps(values: Array, start: pd.Period) -> Array:
    """Which steps of one whole series are absent by schedule: week after week, day after day, or for a holiday."""
    absent, freq = np.isnan(values), start.freq
    closed = np.zeros(len(absent), bool)
    business_days = isinstance(freq, pd.offsets.BusinessDay) and freq.n == 1
    if absent.all() or not absent.any() or not (business_days or isinstance(freq, pd.offsets.Tick | pd.offsets.Day)):
        return closed
    per_day = 1 if business_days else DAY.value / freq.nanos
    stretches = _runs(absent)
    lengths = np.bincount(stretches)[stretches]
    for cycle in (per_day, 5 if business_days else 7 * per_day):
        if 1 < cycle < len(absent) and cycle == int(cycle):
            closed |= _recurring(absent, absent & (lengths >= cycle), int(cycle))
    keeps_hours = business_days or closed.mean() > LEAST_CLOSED_SHARE
    if per_day >= 1 and keeps_hours and (absent & ~closed).any():
        # A holiday excuses a stretch only as a whole, and within a day only if it adjoins the usual closing hours.
        excused = closed | _on_holiday(absent, closed, start, int(EARLIEST_OPENING / DAY * per_day))
        whole = np.bincount(stretches, ~excused) == 0
        adjoins = (np.bincount(stretches, closed) > 0) | (per_day == 1)
        closed |= absent & (whole & adjoins)[stretches] & (lengths <= LONGEST_HOLIDAY_DAYS * per_day)
    return closed


def closed_marks(values: Array, start: pd.Period, starts: Array, horizon: int) -> Array:
    """For each window of one whole series: "" if no step is closed, else a "1" (closed) or "0" for each step."""
    closed = closed_steps(values, start)
    places = np.asarray(starts, int)[:, None] + np.arange(horizon)
    windows = closed[places.clip(0, len(closed) - 1)] & (places >= 0) & (places < len(closed))
    return as_marks(windows)


def as_marks(cells: Array) -> Array:
    """From flags (case, step) to a column of the cases: "" where none is set, else a "1" or "0" for each step."""
    text = np.ascontiguousarray(np.where(cells, "1", "0")).view(f"U{cells.shape[1]}")[:, 0]
    return np.where(cells.any(axis=1), text, "").astype(object)


def marked_cells(cases: pd.DataFrame, column: str, horizon: int) -> Array:
    """The reverse, for the first `horizon` steps. The `column` is "closed" or "no_forecast"."""
    if column not in cases:
        return np.zeros((len(cases), horizon), bool)
    marks = cases[column].fillna("").to_numpy(f"U{horizon}")
    return np.asarray(marks.view("U1").reshape(len(cases), horizon) == "1")


def forecast_cells(contents: Contents) -> Array:
    """Which cells (case, step) have a forecast. A sum has one if all of its steps do."""
    steps = np.array(contents.about.steps)
    skipped = marked_cells(contents.cases, "no_forecast", steps.max())
    if contents.about.cumulative:
        skipped = np.logical_or.accumulate(skipped, axis=1)
    return np.asarray(~skipped[:, steps - 1] & (steps <= contents.cases["length"].to_numpy()[:, None]))


def expected_cells(contents: Contents) -> Array:
    """Which cells (case, step) should have an outcome. A sum has one once any of its steps was open."""
    steps = np.array(contents.about.steps)
    is_open = ~marked_cells(contents.cases, "closed", steps.max())
    if contents.about.cumulative:
        is_open = np.logical_or.accumulate(is_open, axis=1)
    return np.asarray(is_open[:, steps - 1] & forecast_cells(contents))


def _runs(values: Array) -> Array:
    """The number of each value's run of equal neighbours."""
    return np.r_[0, np.cumsum(values[1:] != values[:-1])]


def _recurring(absent: Array, silent: Array, cycle: int) -> Array:
    """Absences at one place in the cycle, more times in a row than stray gaps would explain.

    Runs are local, so opening hours may move with the clocks. A `silent` step lies in a whole cycle without
    data and is no evidence: it is closed if its place is closed in the cycle before or after the silence.
    """
    order = np.arange(-(-len(absent) // cycle) * cycle).reshape(-1, cycle).T.ravel()
    order = order[order < len(absent)]
    heard = ~silent[order]
    places, missing = order[heard] % cycle, absent[order[heard]]
    after_value = (places[1:] == places[:-1]) & ~missing[:-1]
    if not after_value.any():
        return np.zeros(len(absent), bool)
    gap_rate = missing[1:][after_value].mean()
    runs = _runs(2 * places + missing)
    repeats = np.bincount(runs)
    firsts = np.cumsum(repeats) - repeats
    chance = gap_rate ** (repeats - 1.0)
    always = repeats == np.bincount(places)[places[firsts]]
    regular = ((repeats >= FEWEST_REPEATS) & (repeats * chance < 0.01)) | (always & (chance < 0.05))
    scheduled = (regular & missing[firsts])[runs]

    closed = np.zeros(len(absent), bool)
    closed[order[heard]] = scheduled
    unheard, following = order[~heard], np.cumsum(heard)[~heard]
    for neighbour in (np.maximum(following - 1, 0), np.minimum(following, len(places) - 1)):
        closed[unheard] |= scheduled[neighbour] & (places[neighbour] == unheard % cycle)
    return closed


def _on_holiday(absent: Array, closed: Array, start: pd.Period, early: int) -> Array:
    """Steps on a common exchange holiday, or on a date that the series lacks in most years.

    A market's day may begin `early` steps before midnight.
    """
    ordinals = pd.period_range(start, periods=len(absent) + early).asfreq("D", "start").asi8
    days = from_ordinals(np.arange(ordinals[0], ordinals[-1] + 1), freq="D")
    today, market_day = ordinals[: len(absent)] - ordinals[0], ordinals[early:] - ordinals[0]
    month, day, weekday = days.month.to_numpy(), days.day.to_numpy(), days.dayofweek.to_numpy()
    holiday = np.isin(days.asi8, [each for year in days.year.unique() for each in _common_holidays(year)])

    traded = np.bincount(market_day, ~absent, len(days)) > 0
    listed = np.logical_or.accumulate(traded) & np.logical_or.accumulate(traded[::-1])[::-1]
    due = listed & (np.bincount(market_day, ~closed, len(days)) > 0)
    gap_rate = (due & ~traded & ~holiday).sum() / due.sum()
    weeks_left = (days.days_in_month.to_numpy() - day) // 7
    # The same date, or the same weekday of the month, counted from its start or its end.
    for place in (day, (day - 1) // 7 * 7 + weekday, weeks_left * 7 + weekday):
        key = 40 * month + place
        lacking = np.bincount(key, due & ~traded)
        yearly = (lacking >= 2) & (lacking > 0.7 * np.bincount(key, due)) & (gap_rate**lacking < 0.005)
        holiday |= yearly[key] & ~traded
    # A few days of intraday bars hold only one weekend.
    holiday |= (weekday >= 5) & (np.bincount(weekday, traded, 7) == 0)[weekday]
    return np.asarray(holiday[today] | holiday[market_day])


@cache
def _common_holidays(year: int) -> list[int]:
    """As ordinals of days. Half days count too."""
    from holidays import financial_holidays

    kinds = {market: financial_holidays(market).supported_categories for market in MARKETS}
    days = [day for market in MARKETS for day in financial_holidays(market, years=year, categories=kinds[market])]
    return np.array(days, "datetime64[D]").astype(int).tolist()
