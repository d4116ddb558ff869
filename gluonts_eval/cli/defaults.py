"""A horizon, a number of windows and refits that fit the bar length and the data's span."""

import math
from typing import NamedTuple

import pandas as pd

from gluonts_eval.constants import LONG_RUN
from gluonts_eval.errors import InputError
from gluonts_eval.panel.periods import cycle_length, default_stride, steps_needed

MOST_WINDOWS, MOST_CASES, MOST_FITS = 1000, 4000, 4
RETURNS_TO_LEARN_FROM, LEVELS_TO_LEARN_FROM, AMPLE = 100, 48, 500


class Windows(NamedTuple):
    """What is None is left to `choose_windows`. A `refit_every` of 0 means never."""

    prediction_length: int | None = None
    windows: int | None = None
    stride: int | None = None
    refit_every: int | None = None


def choose_windows(length: int, series: int, freq: pd.DateOffset, is_return: bool, given: Windows) -> Windows:
    """Tests on the last two thirds of the data, or on the last half if it is short. If need be, the horizon shrinks."""

    def stride(steps: int) -> int:
        return given.stride or (default_stride(steps, freq) if is_return else steps)

    def needed(steps: int) -> int:
        return given.windows or max(LONG_RUN, 9 * math.ceil(steps / stride(steps)))

    def span(steps: int) -> int:
        return steps_needed(steps, needed(steps), stride(steps))

    def history(steps: int) -> int:
        return max(RETURNS_TO_LEARN_FROM if is_return else LEVELS_TO_LEARN_FROM, 5 * steps)

    cycle = cycle_length(freq)
    candidates = [steps for steps in range(cycle if cycle > 1 else 4, 1, -1) if cycle % steps == 0 or steps < 24]
    fitting = (steps for steps in candidates if span(steps) <= min(length / 2, length - history(steps)))
    horizon = given.prediction_length or next(fitting, 1)
    if (least := history(horizon) + span(horizon)) > length:
        raise InputError(
            f"The data is too short: it has {length + is_return:,} bars, and needs at least {least + is_return:,} "
            f"({history(horizon)} to learn from, then {needed(horizon)} windows of {horizon}). "
            "Add data, or lower --horizon or --windows."
        )
    to_learn_from = max(history(horizon), length // 3, min(length // 2, AMPLE))
    room = (length - to_learn_from - horizon) // stride(horizon) + 1
    windows = given.windows or max(needed(horizon), min(room, MOST_WINDOWS, MOST_CASES // series))

    # A refit is worth its time once the data has grown by half.
    first_fit = length - steps_needed(horizon, windows, stride(horizon))
    fits = min(MOST_FITS, round(2 * windows * stride(horizon) / first_fit))
    refit_every = math.ceil(windows / fits) if fits > 1 else 0
    return Windows(horizon, windows, stride(horizon), refit_every if given.refit_every is None else given.refit_every)
