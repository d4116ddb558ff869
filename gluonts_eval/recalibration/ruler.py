"""A forecast as a ruler: outcomes are measured on it, and repaired values are read off it."""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from gluonts_eval.panel.forecasts import Form
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.marginals import Marginals

GRID_FOR_DISTRIBUTIONS = tuple(level / 200 for level in range(1, 200))
TARGET_LEVEL = 0.9


def own_levels(form: Form) -> Array:
    if form.kind == "samples":
        return np.arange(1, form.width + 1) / (form.width + 1)
    return np.array(form.levels or GRID_FOR_DISTRIBUTIONS)


class Ruler:
    """Each cell's quantiles against the normal scores of their levels, continued straight at both ends.

    A PIT stops at 0 and 1, so it cannot say how far beyond a narrow forecast an outcome fell. A score on
    this ruler can. `scale` (case,) gives the slope where a forecast has no spread; a cell with
    neither teaches nothing, and is not widened.
    """

    def __init__(self, forecast: Marginals, form: Form, scale: Array) -> None:
        self.forecast, levels = forecast, own_levels(form)
        self.marks = ndtri(levels)
        self.values = forecast.ensemble if form.kind == "samples" else forecast.quantile(levels)
        self._fallback = np.where(scale > 0, scale, np.nan)[:, None]
        self._form = form

    @cached_property
    def _slopes(self) -> tuple[Array, Array]:
        """Taken a twentieth of the way in, because the outermost draws are too noisy to extend from."""
        inset, middle = len(self.marks) // 20, len(self.marks) // 2
        slopes = []
        for a, b in ((inset, max(middle, 1)), (min(middle, len(self.marks) - 2), -1 - inset)):
            if len(self.marks) == 1:
                slopes.append(np.broadcast_to(self._fallback, self.values.shape[:-1]))
                continue
            slope = (self.values[..., b].astype(float) - self.values[..., a]) / (self.marks[b] - self.marks[a])
            slopes.append(np.where(slope > 0, slope, self._fallback))
        return slopes[0], slopes[1]

    def read(self, scores: Array) -> Array:
        """The values at `scores` (case, step, any)."""
        position = np.interp(scores, self.marks, np.arange(len(self.marks)))
        low, high = (np.take_along_axis(self.values, end(position).astype(int), -1) for end in (np.floor, np.ceil))
        past_end = scores - np.clip(scores, self.marks[0], self.marks[-1])
        slopes = np.nan_to_num(np.where(past_end < 0, *(slope[..., None] for slope in self._slopes)))
        beyond = np.where(np.isinf(scores), scores, slopes * np.nan_to_num(past_end, posinf=0, neginf=0))
        return low + (position % 1) * (high.astype(float) - low) + beyond

    def score(self, jitter: Array) -> Array:
        """Where each outcome falls. One that ties with several quantiles is placed among them by `jitter`."""
        outcomes, last = self.forecast.observed, len(self.marks) - 1
        below, up_to = (
            (compare(self.values, outcomes[..., None])).sum(axis=-1) for compare in (np.less, np.less_equal)
        )
        a, b = np.clip(below - 1, 0, last), np.minimum(below, last)
        low, high = (np.take_along_axis(self.values, end[..., None], -1)[..., 0].astype(float) for end in (a, b))
        inside = self.marks[a] + (outcomes - low) / (high - low) * (self.marks[b] - self.marks[a])
        outside = self.marks[a] + (outcomes - low) / np.where(below == 0, *self._slopes)
        tied = np.interp(below + jitter * (up_to - below - 1), np.arange(last + 1), self.marks)
        return np.select([np.isnan(np.add(*self._slopes)), up_to > below, a == b], [np.nan, tied, outside], inside)

    def stretch_needed(self) -> Array:
        """The factor about the median at which the aimed interval would just reach the outcome."""
        error = self.forecast.observed - self.forecast.median
        reach = np.abs(self.forecast.quantile(np.array(aimed_levels(self._form))) - self.forecast.median[..., None])
        return np.where(error == 0, 0, np.abs(error) / np.where(error < 0, reach[..., 0], reach[..., 1]))


def aimed_levels(form: Form) -> tuple[float, float] | None:
    """The ends of the central interval nearest 90% that the forecast claims, if it has one."""
    tail = round((1 - TARGET_LEVEL) / 2, 9)
    if not form.lacks(tail, 1 - tail):
        return tail, 1 - tail
    levels = own_levels(form)
    low, high = (float(levels[np.abs(levels - end).argmin()]) for end in (tail, 1 - tail))
    return (low, high) if low < 0.5 < high else None
