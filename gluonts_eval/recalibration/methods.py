"""The four repairs. Each scores past outcomes, learns parameters for a step, and applies them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.marginals import Marginals, samples_needed

METHODS = ("temperature", "isotonic", "conformal", "aci")
CONFORMAL_LEVELS = (0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975)
GRID_FOR_DISTRIBUTIONS = tuple(level / 200 for level in range(1, 200))
ISOTONIC_KNOTS = np.linspace(-3.5, 3.5, 29)
TARGET_LEVEL, MOST_STRETCH = 0.9, 1e6


@dataclass(frozen=True)
class Repair:
    """A method, fitted to one form of forecast."""

    method: str
    form: Form
    levels: tuple[float, ...]
    """The quantiles that the conformal methods give."""
    repairs_sum: bool
    edge: float = 0.0
    """Samples beyond this level are too noisy to use. It is fixed at the fit, however many are drawn later."""

    @classmethod
    def choose(cls, method: str, name: str, form: Form, levels: Array, sums_matter: bool) -> "Repair":
        require_choice("method", method, METHODS)
        keeps_shape = method in ("temperature", "isotonic")
        if form.unbounded_levels:
            raise InputError(f'Model "{name}" has unbounded quantiles already. Repair the original forecasts.')
        if keeps_shape and aimed_levels(form) is None:
            raise InputError(f'Model "{name}" gives {form}, which has no spread to repair. Use method="conformal".')
        # The tenth sample from each end, but between the levels 1% and 5%.
        rank = max(np.clip(10, (form.width + 1) // 100, (form.width + 1) // 20), 1)
        edge = float(rank / (form.width + 1)) if form.kind == "samples" else 0.0
        repairs_sum = keeps_shape and form.paths and sums_matter
        return cls(method, form, tuple(np.sort(levels).round(9).tolist()), repairs_sum, edge)

    @property
    def conformal(self) -> bool:
        return self.method in ("conformal", "aci")

    @property
    def needs_scale(self) -> bool:
        """A point forecast has no spread of its own to measure errors in."""
        return len(own_levels(self.form)) == 1

    @property
    def size(self) -> int:
        """Parameters a step."""
        if self.conformal:
            return len(self.levels)
        return len(ISOTONIC_KNOTS) if self.method == "isotonic" else 1

    @cached_property
    def scores_needed(self) -> int:
        """The fewest past scores with which no quantile is unbounded."""
        return max(map(samples_needed, self.levels)) if self.conformal else 1

    def output_form(self, parameters: Array) -> Form:
        if self.conformal:
            unbounded = np.array(self.levels)[np.isinf(parameters).reshape(-1, self.size).any(axis=0)]
            return Form("quantiles", self.size, self.levels, unbounded_levels=tuple(unbounded.tolist()))
        if self.form.kind == "samples":
            return self.form
        levels = tuple(own_levels(self.form).tolist())
        return replace(self.form, kind="quantiles", width=len(levels), levels=levels, family="")

    def measure(self, values: Array, observed: Array, scale: Array, is_open: Array, jitter: Array) -> Array:
        """(case, column, 2): the score that the method learns from, and the error by which series are compared.

        The columns are the steps, and then the sum over the open ones if that is repaired.
        """
        if self.repairs_sum:
            total = np.where(is_open.any(axis=1), observed.sum(axis=1, where=is_open), np.nan)
            values = np.concatenate([values, _open_sum(values, is_open)], axis=1)
            observed, jitter = np.c_[observed, total], np.c_[jitter, jitter[:, 0]]
        forecast = self.form.marginals(observed, values)
        normal = NormalScores(forecast, self.form, scale, self.edge)
        position = normal.score(jitter)
        scores = normal.stretch_needed() if self.method == "temperature" else position
        # Broken ties would make a series that never moves look like any well-calibrated one.
        errors = np.where(forecast.observed == forecast.median, 0, position)
        both = np.stack([scores, errors], axis=-1)
        both[np.isnan(observed) | np.isnan(scores)] = np.nan
        return both

    def learn(self, scores: Array, aims: Array | None = None) -> Array:
        """Parameters (column, size) from past `scores` (column, any), which it reorders. NaN is passed over.

        ACI passes the levels (column, size) that it now `aims` at.
        """
        if self.method == "temperature":
            low, high = aimed_levels(self.form) or (0, 1)
            # A forecast with no spread on one side cannot be stretched to reach anything.
            counts = np.array([[np.count_nonzero(row < MOST_STRETCH)] for row in scores])
            ranks = (high - low) * (counts + 1)
            # Only the highest scores are read, and sorting them all at every origin would take most of the time.
            unread = max(int(ranks.min()) - 1, 0)
            scores.partition(unread)
            scores[:, unread:].sort()
            stretch = _at_ranks(scores, counts, ranks)
            return np.where((counts > 0) & (stretch > 0), stretch, 1)
        scores.sort()
        # NaN is sorted last.
        counts = np.array([[row.searchsorted(np.nan)] for row in scores])
        if self.conformal:
            levels = np.array(self.levels)
            exact = np.round((levels if aims is None else aims) * (counts + 1), 9)
            ranks = np.where(levels < 0.5, np.floor(exact), np.ceil(exact))
            # The median bounds no interval, so it is never given up as unbounded.
            ranks = np.where(levels == 0.5, np.clip(ranks, 1, counts), ranks)
            found = _at_ranks(scores, counts, ranks)
            return np.sort(np.where(ranks < 1, -np.inf, np.where(ranks > counts, np.inf, found)))
        return _isotonic_map(scores, counts)

    def apply(self, values: Array, scale: Array, is_open: Array, parameters: Array) -> Array:
        """Repaired values, from `parameters` (case, column, size)."""
        if self.conformal or self.form.kind != "samples":
            return self._quantiles(values, scale, parameters).astype(values.dtype, copy=False)
        steps, widths = self._samples(values, scale, parameters[:, : values.shape[1]])
        if self.repairs_sum:
            total, _ = self._samples(_open_sum(values, is_open), scale, parameters[:, -1:])
            steps = _with_total(steps, widths, total, is_open)
        return steps.astype(values.dtype, copy=False)

    def _samples(self, values: Array, scale: Array, parameters: Array) -> tuple[Array, Array]:
        """With the widths of their 90% intervals."""
        if self.method == "temperature":
            ordered, last = np.sort(values), values.shape[-1] - 1
            centre = ordered[..., [last // 2, (last + 1) // 2]].mean(axis=-1, keepdims=True)
            stretched = values - centre
            stretched *= parameters.astype(values.dtype)
            stretched += centre
            return stretched, parameters[..., 0] * _widths(ordered)
        moved = self._quantiles(values, scale, parameters)
        # Each path keeps its rank at every step, and so its shape.
        # Ties are ranked in another order at each step, or the same paths would be raised throughout.
        order = np.random.default_rng(0).permuted(np.indices(values.shape[1:])[1], axis=-1)[None]
        ranked = np.take_along_axis(order, np.argsort(np.take_along_axis(values, order, -1), axis=-1), -1)
        repaired = np.empty(moved.shape)
        np.put_along_axis(repaired, ranked, moved, axis=-1)
        return repaired, _widths(moved)

    def _quantiles(self, values: Array, scale: Array, parameters: Array) -> Array:
        forecast = self.form.marginals(np.zeros(values.shape[:2]), values)
        normal = NormalScores(forecast, self.form, scale, self.edge)
        if self.conformal:
            return normal.read(parameters)
        if self.method == "temperature":
            centre = forecast.median[..., None]
            return centre + parameters * (normal.values - centre)
        # Beyond the outermost knots the map continues straight.
        position = (ndtri(own_levels(self.form)) - ISOTONIC_KNOTS[0]) / (ISOTONIC_KNOTS[1] - ISOTONIC_KNOTS[0])
        knot = np.clip(np.floor(position).astype(int), 0, len(ISOTONIC_KNOTS) - 2)
        low, high = parameters[..., knot], parameters[..., knot + 1]
        return normal.read(low + (position - knot) * (high - low))


def _widths(ordered: Array) -> Array:
    """Of the 90% intervals of sorted samples."""
    inset = ordered.shape[-1] // 20
    return ordered[..., -1 - inset] - ordered[..., inset]


def _at_ranks(ordered: Array, counts: Array, ranks: Array) -> Array:
    """From each row's first `counts` values. Ranks start at 1, and may fall between two values."""
    position = np.maximum(np.minimum(ranks, counts) - 1, 0)
    rows = np.arange(len(ordered))[:, None]
    low, high = ordered[rows, np.floor(position).astype(int)], ordered[rows, np.ceil(position).astype(int)]
    with np.errstate(invalid="ignore"):
        return low + (position % 1) * (high - low)


def _isotonic_map(ordered: Array, counts: Array) -> Array:
    """The scores' quantile function at the knots: the inverse of the isotonic fit of frequency on score.

    Single extreme scores are too noisy to be quantiles. So each tail is exponential, with the mean excess of the
    outermost sqrt(n) of the n scores.
    """
    levels = ndtr(ISOTONIC_KNOTS)
    fitted = _at_ranks(ordered, counts, levels * (counts + 1))
    outer = np.minimum(np.round(np.sqrt(counts)), (counts - 1) // 2)
    share = (outer + 1) / (counts + 1)
    inwards = np.minimum(np.arange(max(outer.max(), 1) + 1), outer)
    for sign, ranks, beyond in ((-1, 1 + inwards, levels), (1, counts - inwards, 1 - levels)):
        tail = _at_ranks(ordered, counts, ranks)
        start = tail[:, -1:]
        excess = sign * (tail - start)
        # One freak window must not set the tail for as long as it is remembered.
        excess[:, :1] = np.where(outer > 2, np.minimum(excess[:, :1], 5 * excess[:, 1:2]), excess[:, :1])
        mean_excess = excess.sum(axis=1, keepdims=True) / np.maximum(outer, 1)
        fitted = np.where(beyond < share, start + sign * mean_excess * np.log(share / beyond), fitted)
    return fitted


def _open_sum(paths: Array, is_open: Array) -> Array:
    return (paths if is_open.all() else paths * is_open[..., None]).sum(axis=1, keepdims=True)


def _with_total(paths: Array, widths: Array, total: Array, is_open: Array) -> Array:
    """Paths (case, step, sample) whose open steps add up to `total`, the correction spread evenly over them.

    That alone would change the steps' width, much so on a short horizon. So each path's swings about its
    own mean are rescaled until the steps' 90% intervals have their `widths` again. These are matched and not
    variances, which a few extreme draws would decide.
    """
    count = np.maximum(is_open.sum(axis=1), 1).astype(paths.dtype)

    def squared_mean(widths: Array) -> Array:
        return ((widths * is_open).sum(axis=1, dtype=float) / count) ** 2

    level = total / count[:, None, None]
    swings = paths - _open_sum(paths, is_open) / count[:, None, None]
    unscaled = level + swings
    unscaled.sort()
    floor = squared_mean(_widths(np.sort(level)))
    wanted, given = squared_mean(widths) - floor, squared_mean(_widths(unscaled)) - floor
    factor = np.sqrt(np.clip(np.divide(wanted, given, out=np.ones(len(given)), where=given > 0), 0, 4))
    offsets = swings.mean(axis=2, keepdims=True)
    repaired = np.subtract(swings, offsets, out=unscaled)
    repaired *= factor.astype(paths.dtype)[:, None, None]
    repaired += offsets
    repaired += level
    repaired[~is_open] = paths[~is_open]
    return repaired


def own_levels(form: Form) -> Array:
    if form.kind == "samples":
        return np.arange(1, form.width + 1) / (form.width + 1)
    return np.array(form.levels or GRID_FOR_DISTRIBUTIONS)


class NormalScores:
    """Each cell's quantiles against the normal scores of their levels, continued straight at both ends.

    A PIT stops at 0 and 1, so it cannot say how far beyond a narrow forecast an outcome fell. A normal
    score can. Samples beyond the level `edge` are too noisy to read from, and are left off. `scale` (case,)
    gives the slope where a forecast has no spread; a cell with neither teaches nothing, and is not widened.
    """

    def __init__(self, forecast: Marginals, form: Form, scale: Array, edge: float) -> None:
        self.forecast, self._form, levels = forecast, form, own_levels(form)
        values = forecast.ensemble if form.kind == "samples" else forecast.quantile(levels)
        cut = min(int(np.searchsorted(levels, edge - 1e-12)), max(len(levels) // 2 - 1, 0))
        kept = slice(cut, len(levels) - cut)
        self.marks, self.values = ndtri(levels[kept]), values[..., kept]
        # Slopes are taken at the edge, or else a twentieth of the way in.
        self._inset = 0 if edge else len(levels) // 20
        self._fallback = np.where(scale > 0, scale, np.nan)[:, None]

    @cached_property
    def _slopes(self) -> tuple[Array, Array]:
        if len(self.marks) == 1:
            return (np.broadcast_to(self._fallback, self.values.shape[:-1]),) * 2

        def between(a: int, b: int) -> Array:
            slope = (self.values[..., b].astype(float) - self.values[..., a]) / (self.marks[b] - self.marks[a])
            return np.where(slope > 0, slope, self._fallback)

        middle = len(self.marks) // 2
        return between(self._inset, middle), between(min(middle, len(self.marks) - 2), -1 - self._inset)

    def read(self, scores: Array) -> Array:
        """The values at `scores` (case, step, any)."""
        position = np.interp(scores, self.marks, np.arange(len(self.marks)))
        before = np.floor(position)
        low, high = (np.take_along_axis(self.values, end.astype(int), -1) for end in (before, np.ceil(position)))
        past_end = scores - np.clip(scores, self.marks[0], self.marks[-1])
        slopes = np.where(past_end < 0, *(np.nan_to_num(slope[..., None]) for slope in self._slopes))
        beyond = np.multiply(slopes, past_end, out=past_end, where=np.isfinite(past_end))
        return low + (position - before) * (high.astype(float) - low) + beyond

    def score(self, jitter: Array) -> Array:
        """Where each outcome falls. One that ties with several quantiles is placed among them by `jitter`."""
        outcomes, last = self.forecast.observed, len(self.marks) - 1
        below = (self.values < outcomes[..., None]).sum(axis=-1)
        up_to = (self.values <= outcomes[..., None]).sum(axis=-1)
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
