"""A horizon and a number of windows that fit the bar length and the data's span."""

import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.periods import cycle_length, default_stride, steps_needed
from gluonts_eval.stats.hac import origins_needed

MOST_WINDOWS, MOST_CASES, LONGEST_HORIZON = 200, 4000, 24
RETURNS_TO_LEARN_FROM, LEVELS_TO_LEARN_FROM = 100, 48


def choose_windows(
    length: int,
    series: int,
    freq: pd.DateOffset,
    is_return: bool,
    horizon: int | None,
    windows: int | None,
    stride: int | None,
) -> tuple[int, int]:
    """Up to the last 30% of the data, or half of it if a test needs that; failing which, a shorter horizon."""

    def needed(steps: int) -> int:
        return windows or origins_needed(-(-steps // (stride or steps)))

    def span(steps: int, count: int) -> int:
        return steps_needed(steps, count, stride or default_stride(steps, freq))

    def history(steps: int) -> int:
        return max(RETURNS_TO_LEARN_FROM if is_return else LEVELS_TO_LEARN_FROM, 5 * steps)

    if horizon is None:
        cycle = cycle_length(freq)
        fitting = (
            s
            for s in range(min(cycle if cycle > 1 else 4, LONGEST_HORIZON), 1, -1)
            if span(s, needed(s)) <= min(length / 2, length - history(s))
        )
        horizon = next(fitting, 1)
    if (least := history(horizon) + span(horizon, needed(horizon))) > length:
        raise InputError(
            f"The data is too short: it has {length + is_return:,} bars, and needs at least {least + is_return:,} "
            f"({history(horizon)} to learn from, then {needed(horizon)} windows of {horizon}). "
            "Add data, or lower --horizon or --windows."
        )
    room = (min(int(0.3 * length), length - history(horizon)) - horizon) // (
        stride or default_stride(horizon, freq)
    ) + 1
    return horizon, windows or max(needed(horizon), min(room, MOST_WINDOWS, MOST_CASES // series))
