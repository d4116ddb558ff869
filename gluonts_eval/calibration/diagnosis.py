"""Naming the shape of a PIT histogram, with its size."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from gluonts_eval.engine.wording import level_name, percent
from gluonts_eval.stats.arrays import Array


class Shape(NamedTuple):
    name: str
    detail: str
    spread_ratio: float
    """The forecast's spread over the spread that the outcomes needed."""


class _Span(NamedTuple):
    """How the outcomes fell about one central range of the forecast."""

    slope: float
    effect: float
    below: float
    above: float
    words: str


def name_shape(levels: Array, observed: Array, significant: Array) -> Shape:
    """From the share `observed` below the quantile at each level, and which PIT moments are `significant`.

    On a normal scale the shares fall on a line whose height is the bias and whose slope is the spread.
    """
    expected, actual = ndtri(levels), ndtri(np.clip(observed, 1e-4, 1 - 1e-4))
    middle = int(np.abs(levels - 0.5).argmin())

    def span(tail: float) -> _Span:
        a, b = (int(np.abs(levels - end).argmin()) for end in (tail, 1 - tail))
        if a == b or middle in (a, b):
            a, b = max(min(a, middle - 1), 0), min(max(b, middle + 1), len(levels) - 1)
        slope = max((actual[b] - actual[a]) / (expected[b] - expected[a]), 1e-3)
        words = f"its {level_name(levels[a])} to {level_name(levels[b])} range"
        return _Span(slope, abs(ndtr(slope * expected[a]) - levels[a]), observed[a], 1 - observed[b], words)

    centre, outer, extreme = span(0.25), span(0.05), span(0.01)
    bias, ratio = observed[middle] - levels[middle], float(np.sqrt(centre.slope * outer.slope))
    odd, even = significant[0] or significant[2], significant[1] or significant[3]
    if odd and not even and abs(bias) < np.abs(observed - levels).max() / 2:
        sides = f"{percent(outer.below)} of outcomes fell below {outer.words} and {percent(outer.above)} above"
        return Shape("lopsided", sides, ratio)
    if abs(bias) > max(centre.effect, outer.effect) if odd == even else odd:
        point = "median" if levels[middle] == 0.5 else f"{level_name(levels[middle])} quantile"
        share = f"{percent(observed[middle])} of outcomes fell below its {point}"
        return Shape("too high" if bias > 0 else "too low", share, ratio)
    # The tails are at fault where the centre shows under half of their error, or errs the other way.
    for tails, explained in ((outer, 0.5), (extreme, 0)):
        if abs(np.log(tails.slope)) > 0.04 and np.log(centre.slope) / np.log(tails.slope) < explained:
            detail = (
                f"{percent(tails.below + tails.above)} of outcomes fell outside {tails.words}, "
                f"while {percent(1 - centre.below - centre.above)} fell inside {centre.words}"
            )
            return Shape("tails too thin" if tails.slope < 1 else "tails too heavy", detail, ratio)
    size = f"its spread is about {ratio:.2f} times what the outcomes needed"
    return Shape("too narrow" if ratio < 1 else "too wide", size, ratio)
