"""Naming the shape of a PIT histogram, with its size."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from gluonts_eval import verdict
from gluonts_eval.engine.wording import level_name, percent
from gluonts_eval.stats.arrays import Array

WIDE_CENTRE = "wide in the centre"


class Shape(NamedTuple):
    name: str
    detail: str
    size: float
    """The gap that decides whether it matters."""


class _Range(NamedTuple):
    """How the outcomes fell about one central range of the forecast."""

    slope: Array
    effect: Array
    below: Array
    above: Array
    gap: Array
    ends: list[int]
    words: str


def _range(levels: Array, observed: Array, tail: float) -> _Range:
    """On a normal scale, the shares `observed` below each level fall on a line whose slope is the spread."""
    middle = int(np.abs(levels - 0.5).argmin())
    a, b = (int(np.abs(levels - end).argmin()) for end in (tail, 1 - tail))
    if a == b or middle in (a, b):
        a, b = max(min(a, middle - 1), 0), min(max(b, middle + 1), len(levels) - 1)
    low, high = ndtri(np.clip([observed[..., a], observed[..., b]], 1e-4, 1 - 1e-4))
    slope = np.maximum((high - low) / (ndtri(levels[b]) - ndtri(levels[a])), 1e-3)
    effect = np.abs(ndtr(slope * ndtri(levels[a])) - levels[a])
    gap = np.abs(observed[..., b] - observed[..., a] - (levels[b] - levels[a]))
    words = f"its {level_name(levels[a])} to {level_name(levels[b])} range"
    return _Range(slope, effect, observed[..., a], 1 - observed[..., b], gap, [a, b], words)


def spread_ratio(levels: Array, observed: Array) -> Array:
    """The forecast's spread over the spread that the outcomes needed."""
    return np.sqrt(_range(levels, observed, 0.25).slope * _range(levels, observed, 0.05).slope)


def name_shape(levels: Array, observed: Array, errors: Array, significant: Array, tolerance: float) -> Shape:
    """From the share `observed` below each level, its `errors`, and which PIT moments are `significant`."""
    centre, outer, extreme = (_range(levels, observed, tail) for tail in (0.25, 0.05, 0.01))
    middle, distance = int(np.abs(levels - 0.5).argmin()), float(np.abs(observed - levels).max())
    bias = observed[middle] - levels[middle]
    odd, even = significant[0] or significant[2], significant[1] or significant[3]
    if odd and not even and abs(bias) < distance / 2:
        sides = f"{outer.below:.1%} of outcomes fell below {outer.words} and {outer.above:.1%} above"
        return Shape(verdict.LOPSIDED, sides, distance)
    if abs(bias) > np.maximum(centre.effect, outer.effect) if odd == even else odd:
        point = "median" if levels[middle] == 0.5 else f"{level_name(levels[middle])} quantile"
        share = f"{percent(observed[middle])} of outcomes fell below its {point}"
        return Shape(verdict.TOO_HIGH if bias > 0 else verdict.TOO_LOW, share, distance)

    def excess(tails: _Range) -> float:
        """Of misses, if beyond chance. As in coverage, rare ones have a tolerance of half their own rate."""
        noise = np.nan_to_num(np.hypot(*errors[tails.ends]))
        shown = tails.slope < 1 and tails.gap > 2 * noise
        return float(tails.gap) * max(tolerance / levels[tails.ends[0]], 1) if shown else 0

    # The tails are at fault where the centre shows under half of their error, or errs the other way.
    for tails, explained in ((outer, 0.5), (extreme, 0)):
        if abs(np.log(tails.slope)) > 0.04 and np.log(centre.slope) / np.log(tails.slope) < explained:
            detail = (
                f"{tails.below + tails.above:.1%} of outcomes fell outside {tails.words}, "
                f"while {1 - centre.below - centre.above:.1%} fell inside {centre.words}"
            )
            if tails.slope > 1:
                return Shape(verdict.HEAVY_TAILS, detail, float(outer.gap))
            if excess(tails):
                return Shape(verdict.THIN_TAILS, detail, max(excess(outer), excess(extreme), distance / 2))
    ratio = np.sqrt(centre.slope * outer.slope)
    detail = f"its spread is about {ratio:.2f} times what the outcomes needed"
    if ratio < 1:
        return Shape(verdict.TOO_NARROW, detail, max(distance, excess(outer)))
    # Caution matters only where it shows in the interval that people use.
    if outer.slope > 1 and outer.gap > tolerance:
        return Shape(verdict.TOO_WIDE, detail, float(outer.gap))
    held = [f"{1 - each.below - each.above:.1%}" for each in (centre, outer)]
    return Shape(WIDE_CENTRE, f"{centre.words} held {held[0]} of outcomes, and {outer.words} {held[1]}", 0)
