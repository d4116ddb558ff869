"""From a table's times to windows: how long a step is, and each row's origin and step."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, one_of, option
from gluonts_eval.panel.periods import COUNTED, from_ordinals, infer_step, period_name, to_periods
from gluonts_eval.present.formats import is_counted, label
from gluonts_eval.readers.tables.table import InputTable
from gluonts_eval.readers.text.times import Stamps
from gluonts_eval.stats.arrays import Array

WINDOW_ROLES = ("origin", "cutoff", "issued", "horizon")
MICROSECONDS_A_DAY = 86_400 * 10**6


def window_role(roles: Mapping[str, str]) -> str | None:
    return next((role for role in WINDOW_ROLES if role in roles), None)


def window_keys(
    table: InputTable,
    roles: Mapping[str, str],
    items: Array,
    freq: str | None,
    lead_time: int,
    length: int | None = None,
) -> pd.DataFrame:
    """Each row's item, origin and step from 0. Without a column for it, a window lasts `length` steps, or all."""
    role = window_role(roles)
    names = [roles["time"]] + ([roles[role]] if role and role != "horizon" else [])
    window = pd.DataFrame({"item": items, "anchor": table.frame[names[1]].array if len(names) > 1 else 0})
    windows = window.groupby(["item", "anchor"], sort=False, dropna=False).ngroup().to_numpy()
    if isinstance(table.frame[names[0]].dtype, pd.PeriodDtype):
        freq = _freq_of_periods(pd.PeriodIndex(table.frame[names[0]]), freq)
    read: list[Any] = table.times(names, may_count=str(freq).isdigit())
    place = _place_times if isinstance(read[0], Stamps) else _place_counts
    stamps, periods = place(read, windows, freq, role in ("cutoff", "issued"))
    time, size, rows = periods[0].asi8, periods[0].freq.n, table.frame.index
    first = pd.Series(time).groupby(windows).transform("min").to_numpy()
    if role is None:
        origin = first if length is None else time - (time - time.min()) % (length * size)
    elif role == "horizon":
        ahead = table.numbers(roles[role])
        if not np.all(ahead == ahead.round()):
            raise InputError(
                f'Column "{roles[role]}" must count steps. Or name the window with {one_of("origin", "cutoff")}.'
            )
        origin = time - (ahead - min(1, ahead.min())).astype(np.int64) * size
    else:
        origin = _origins(role, stamps, periods, first, lead_time, rows)
    step, off_grid = np.divmod(time - origin, size)
    origins = from_ordinals(origin, freq=periods[0].freq)
    if off_grid.any():
        at = int(off_grid.argmax())
        raise InputError(
            f"Row {rows[at]} has time {label(periods[0][at])}, which is not a step of the window from "
            f"{label(origins[at])}. Correct it, or give the length of a step with {option('freq')}."
        )
    if freq is None and role != "horizon":
        _require_one_step_length(items, windows, step)
    return pd.DataFrame({"item": items, "origin": origins, "step": step})


def _freq_of_periods(times: pd.PeriodIndex, freq: str | None) -> str:
    own = to_periods(times).freqstr
    if freq and pd.PeriodDtype(period_name(freq, pd.DatetimeIndex(times.to_timestamp()))) not in (
        times.dtype,
        pd.PeriodDtype(own),
    ):
        raise InputError(
            f"The times are periods of {times.freqstr}, so {option('freq', freq)} does not apply. Leave it out."
        )
    return freq or own


def _place_counts(
    counts: list[Array], windows: Array, freq: str | None, has_cutoff: bool
) -> tuple[list[Array], list[pd.PeriodIndex]]:
    if freq is not None and not str(freq).isdigit():
        raise InputError(
            f"The times are whole numbers, so {option('freq', freq)} does not apply. "
            "Write them as dates, or leave it out."
        )
    gaps = _gaps(counts[0], windows)
    uneven = len(gaps) and gaps.max() > 20 * gaps.min()
    if freq is None and uneven:
        raise InputError(
            f'Times such as {counts[0][0]} may be dates written as numbers. If so, write them like "2024-01-31". '
            f"If they count steps, give the size of a step, such as {option('freq', 1)}."
        )
    if not len(gaps):
        gaps = np.diff(np.unique(np.concatenate(counts)))
    size = int(freq or np.gcd.reduce(gaps)) or 1
    return counts, [from_ordinals(each, freq=f"{size}{COUNTED}") for each in counts]


def _place_times(
    clocks: list[Stamps], windows: Array, freq: str | None, has_cutoff: bool
) -> tuple[list[Array], list[pd.PeriodIndex]]:
    def place(times: list[Array]) -> tuple[list[Array], list[pd.PeriodIndex]]:
        stamps = [pd.DatetimeIndex(own).as_unit("us") for own in times]
        step = period_name(freq, stamps[0]) if freq else _step(stamps, windows, has_cutoff)
        return [each.asi8 for each in stamps], [each.to_period(step) for each in stamps]

    if names_days(clocks[0]):
        stamps, periods = place([clock.local for clock in clocks])
        if not is_within_day(periods[0].freq):
            return stamps, periods
    return place([clock.utc for clock in clocks])


def names_days(clock: Stamps) -> bool:
    """Whether the times stand for days: they are local midnights, or keep one local hour through a clock change."""
    local, utc = (np.unique(times - times.astype("M8[D]")) for times in (clock.local, clock.utc))
    return len(local) == 1 and (not local[0] or len(utc) > 1)


def is_within_day(freq: pd.DateOffset) -> bool:
    return isinstance(freq, pd.offsets.Tick) and freq.name != "D"


def _step(stamps: list[pd.DatetimeIndex], windows: Array, has_cutoff: bool) -> str:
    """The times within a window set the step. Cutoffs are used only where those do not show it."""
    times, everything = stamps[0], stamps[0].append(stamps[1:]) if has_cutoff else stamps[0]
    gaps = _gaps(times.asi8, windows)
    if len(gaps):
        step = infer_step(times, windows)
    elif everything.nunique() == 1:
        raise InputError(f"One time does not show how long a step is. Give it, as in {option('freq', 'D')}.")
    else:
        step = infer_step(everything, np.tile(windows, 2) if has_cutoff and (stamps[1] < times).all() else None)
        if has_cutoff and times.nunique() > 1 and not _fits(times, step):
            step = infer_step(times)
    skips_days = bool((gaps > MICROSECONDS_A_DAY).any())
    if step == "B" and not skips_days and set(everything.dayofweek) != set(range(5)):
        # Windows that happen to avoid weekends are no sign of a market's calendar.
        skips_days = has_cutoff and ((stamps[1].dayofweek == 4) & (times.dayofweek == 0)).any()
        step = "B" if skips_days else "D"
    return period_name(step, times)


def _fits(times: pd.DatetimeIndex, step: str) -> bool:
    """Whether the times lie whole steps apart."""
    periods = times.unique().to_period(period_name(step, times))
    return periods.is_unique and not np.any((periods.asi8 - periods.asi8[0]) % periods.freq.n)


def _gaps(values: Array, groups: Array) -> Array:
    """Between the neighbouring distinct values of each group."""
    order = np.lexsort((values, groups))
    gaps = np.diff(values[order])[np.diff(groups[order]) == 0]
    return gaps[gaps > 0]


def _origins(
    role: str, stamps: list[Array], periods: list[pd.PeriodIndex], first: Array, lead_time: int, rows: pd.Index
) -> Array:
    """The first step after a cutoff, or at or after an origin. Neither need be a step itself."""
    (time, anchor), size = (each.asi8 for each in periods), periods[0].freq.n
    early = stamps[0] <= stamps[1] if role == "cutoff" else stamps[0] < stamps[1]
    if role != "issued" and early.any():
        row = int(early.argmax())
        raise InputError(
            f"Row {rows[row]} has time {label(periods[0][row])}, which is not a step of the window with {role} "
            f"{label(periods[1][row])}. An origin is the first period forecast; a cutoff is the one before."
        )
    if role == "origin":
        # A month's stamp moves by a few days with its length.
        slack = 4 * MICROSECONDS_A_DAY if periods[0].freq.name[0] in "MQY" else 0
        into_anchor, into_time = (_into_period(stamps[each], periods[each]) for each in (1, 0))
        earliest = anchor + (into_anchor > into_time + slack)
    else:
        earliest = anchor + 1
    skipped = (first - earliest) // size
    if role == "issued":
        # A hub's horizons may start at or before its reference date.
        at_or_before = stamps[0] <= stamps[1]
        skipped = skipped - (skipped[at_or_before].min() if at_or_before.any() else 0)
    if role != "origin" and skipped.min() >= lead_time:
        skipped = skipped - lead_time
    return np.asarray(first - np.maximum(skipped, 0) * size, dtype=time.dtype)


def _into_period(stamps: Array, periods: pd.PeriodIndex) -> Array:
    return np.zeros(len(stamps)) if is_counted(periods.freq) else stamps - periods.asfreq("us", "start").asi8


def _require_one_step_length(items: Array, windows: Array, step: Array) -> None:
    cells = pd.DataFrame({"item": items, "window": windows, "step": step}).drop_duplicates().sort_values("step")
    gaps = cells.groupby("window")["step"].diff().groupby(cells["item"]).agg(["min", "count"])
    coarse = gaps[(gaps["min"] > 1) & (gaps["count"] > 2)]
    if len(coarse):
        raise InputError(
            f"The times of {coarse.index[0]} lie {coarse['min'].iloc[0]:g} times as far apart as those of other "
            f"series. Make a panel for each step length, or give {option('freq')} if the steps between are missing."
        )
