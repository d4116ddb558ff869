"""Regular time grids: from timestamps to GluonTS's periods."""

import math
import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from gluonts_eval.errors import InputError, option
from gluonts_eval.present.formats import is_counted
from gluonts_eval.stats.arrays import Array

DAY = pd.Timedelta(1, "D").as_unit("s")  # in nanoseconds, it could not be added to a date past 2262
# Times that only count steps are kept as periods of this length, which no real series has.
COUNTED = "ns"
MOST_GRID_CELLS = 50_000_000
_MONTHS = {1: "M", 3: "Q", 12: "Y"}
_UNITS = {"B": "business day", "W": "week", "M": "month", "Q": "quarter", "Y": "year", "A": "year"}


def hush_business_days(freq: object) -> None:
    """pandas deprecates business-day periods, but GluonTS knows no other form, so users can do nothing about it.

    Once such data is met, the warning is dropped for our calls and GluonTS's. The user's own still give it.
    """
    if re.fullmatch(r"\d*B", str(getattr(freq, "freqstr", freq))):
        message = r"Period(Dtype\[B\]| with BDay freq) is deprecated"
        warnings.filterwarnings("ignore", message, FutureWarning, module=r"gluonts(_eval)?(\.|$)")


def from_ordinals(ordinals: Array, freq: str | pd.DateOffset) -> pd.PeriodIndex:
    """`PeriodIndex.from_ordinals`, which pandas lacks before 2.2."""
    return pd.PeriodIndex(pd.arrays.PeriodArray(np.asarray(ordinals, np.int64), dtype=pd.PeriodDtype(freq)))


def without_zone(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """UTC clock times. Stamps that all lie at local midnight name days, and keep their dates."""
    if times.tz is None:
        return times
    local = times.tz_localize(None)
    return local if len(local) > 1 and local.is_normalized else times.tz_convert(None)


def to_periods(index: pd.Index, freq: str | None = None) -> pd.PeriodIndex:
    """Periods for an index of times, which may have gaps and need not be sorted."""
    if isinstance(index, pd.PeriodIndex):
        weekdays = freq is None and index.freqstr == "D" and _skips_weekends(index)
        hush_business_days("B" if weekdays else index.freq)
        return index.asfreq("B") if weekdays else index
    if not isinstance(index, pd.DatetimeIndex) or index.hasnans:
        raise InputError(
            f"Expected a time for every row; got an index of {index.dtype} starting {list(index[:2])}. "
            "Convert it with pd.to_datetime, and drop rows without a time."
        )
    times = without_zone(index)
    if freq is None and isinstance(index.freq, pd.offsets.BusinessDay):
        freq = index.freqstr
    return times.to_period(period_name(freq or infer_step(times), times))


def period_name(freq: str | pd.DateOffset, times: pd.DatetimeIndex) -> str:
    """The frequency of the periods that hold `times`, from any spelling, such as `pd.infer_freq`'s."""
    name = str(getattr(freq, "freqstr", freq))
    if match := re.fullmatch(r"(\d*)C?B?([MQY])[SE](?:-[A-Z]{3})?", name):
        name = match[1] + match[2]
    elif match := re.fullmatch(r"(\d*)(?:C?B([MQ])|(?:BAS?|AS))(?:-[A-Z]{3})?", name):
        # As pandas spells them before 2.2.
        name = match[1] + (match[2] or "Y")
    elif match := re.fullmatch(r"(\d*)[BC]", name):
        # A custom calendar's holidays become gaps, and it may work at weekends.
        name = match[1] + ("B" if times.dayofweek.max() < 5 else "D")
    elif match := re.fullmatch(r"(\d*)c?bh", name.lower()):
        name = match[1] + "h"
    hush_business_days(name)
    try:
        pd.Period("2000-01-03", name)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{option('freq', name)} is not a step of one length. "
            'Use one such as "15min", "h", "D", "B", "W", "M" or "Q".'
        ) from error
    return name


def infer_step(times: pd.DatetimeIndex, groups: Array | None = None) -> str:
    """The period frequency that the closest two times suggest; with `groups`, the closest two in any group."""
    groups = np.zeros(len(times), int) if groups is None else groups
    order = np.lexsort((times.asi8, groups))
    times = times[order]
    pairs = np.flatnonzero((np.diff(groups[order]) == 0) & (np.diff(times.asi8) > 0))
    if not len(pairs):
        raise InputError("One time does not show how long a step is. Use a PeriodIndex, or give more rows.")
    step = (times[pairs + 1] - times[pairs]).min()
    if step >= 25 * DAY:
        months = int(np.diff(times.year * 12 + times.month)[pairs].min())
        if months and (times.day.min() == times.day.max() or times.day.min() >= 25 or times.day.max() <= 4):
            return _MONTHS.get(months, f"{months}M")
    first = times.min()
    if step == 7 * DAY:
        return "W-" + (first - DAY).day_name()[:3].upper()
    if step == DAY and _skips_weekends(times.to_period("D")):
        return "B"
    return to_offset(step).freqstr


def _skips_weekends(days: pd.PeriodIndex) -> bool:
    """Whether they reach past a weekend, and none falls on one."""
    return len(days) > 1 and days.dayofweek.max() < 5 and np.ptp(days.asi8) + days.min().dayofweek >= 7


def grid_positions(periods: pd.PeriodIndex, step: int, what: str, columns: int = 1) -> Array:
    """Each period's place on the regular grid that starts at the earliest."""
    if periods.has_duplicates:
        raise InputError(f"{what} has two rows for {periods[periods.duplicated()][0]}. Keep one row a period.")
    positions, off_grid = np.divmod(periods.asi8 - periods.asi8.min(), step)
    if off_grid.any():
        raise InputError(
            f"{what} has a row at {periods[off_grid.argmax()]}, off the grid of {periods.freqstr} steps that "
            f"starts at {periods.min()}. Resample it to one step length."
        )
    if (positions.max() + 1) * columns > MOST_GRID_CELLS:
        raise InputError(
            f"{what} runs from {periods.min()} to {periods.max()} in steps of {periods.freqstr}, which is over "
            f"the limit of {MOST_GRID_CELLS:,} values. Look for a stray date."
        )
    return positions


def on_grid(frame: pd.DataFrame, what: str, every_day: bool = False) -> pd.DataFrame:
    """The frame on an unbroken PeriodIndex, with NaN where rows were absent.

    With `every_day`, data for weekdays stays on calendar days.
    """
    periods = to_periods(frame.index)
    periods = periods.asfreq("D") if every_day and periods.freqstr == "B" else periods
    length = grid_positions(periods, periods.freq.n, what, frame.shape[1]).max() + 1
    return frame.set_axis(periods).reindex(pd.period_range(periods.min(), periods=length))


def ticks(origins: pd.Series) -> Array:
    """Origins counted in steps."""
    return origins.array.asi8 / origins.array.freq.n


def cycle_length(freq: pd.DateOffset) -> int:
    """Steps in the calendar cycle: a day, a week or a year, whichever is the shortest."""
    if is_counted(freq):
        return 1
    if isinstance(freq, pd.offsets.Tick):
        steps = (DAY if pd.Timedelta(freq) < DAY else 7 * DAY) / pd.Timedelta(freq)
    else:
        steps = {"B": 5, "M": 12, "Q": 4}.get(freq.name[0], 1) / freq.n
    return int(steps) if steps == int(steps) else 1


def default_stride(horizon: int, freq: pd.DateOffset) -> int:
    """The shortest stride without overlap whose origins walk through the whole calendar cycle."""
    return next(stride for stride in range(horizon, 2 * horizon + 1000) if math.gcd(stride, cycle_length(freq)) == 1)


def steps_needed(horizon: int, windows: int, stride: int) -> int:
    return horizon + (windows - 1) * stride


def offset_of(freq: str) -> pd.DateOffset:
    """Whether spelt as for periods ("M") or for timestamps ("ME", "MS")."""
    hush_business_days(freq)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        return to_offset(freq)


def step_name(step: pd.Timedelta | pd.DateOffset | str) -> str:
    """A step in words, such as "15 minutes"."""
    offset = to_offset(step + "S" if isinstance(step, str) else step)
    if is_counted(offset):
        count, unit = offset.n, "time unit"
    elif isinstance(offset, pd.offsets.Tick):
        length = pd.Timedelta(offset)
        unit = next((u for u in ("day", "hour", "minute") if not length % pd.Timedelta(1, u)), "second")
        count = length / pd.Timedelta(1, unit)
    else:
        count, unit = offset.n, _UNITS.get(offset.name[0], offset.name)
    return f"{count:g} {unit}{'s' if count != 1 else ''}"


def length_name(freq: pd.DateOffset, steps: int) -> str:
    """So many steps as an adjective, such as "1-day" for 24 hours."""
    if is_counted(freq):
        return f"{steps}-step"
    count, _, unit = step_name(freq * steps).partition(" ")
    return f"{count}-{unit.removeprefix('business ').removesuffix('s')}"


def steps_a_year(freq: pd.DateOffset) -> float:
    first = pd.Period("2001-01-01", freq)
    return 1 if is_counted(freq) else pd.Timedelta(365, "D") / ((first + 1).start_time - first.start_time)
