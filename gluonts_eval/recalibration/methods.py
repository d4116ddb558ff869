"""The four repairs. Each measures past outcomes, learns parameters for a step, and applies them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.recalibration.ruler import Ruler, aimed_levels, own_levels
from gluonts_eval.stats.arrays import Array

METHODS = ("temperature", "isotonic", "conformal", "aci")
CONFORMAL_LEVELS = (0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975)
ISOTONIC_KNOTS = np.linspace(-3.5, 3.5, 29)
MOST_STRETCH = 1e6


@dataclass(frozen=True)
class Repair:
    """A method, fitted to one form of forecast."""

    method: str
    form: Form
    levels: tuple[float, ...]
    """The quantiles that the conformal methods give."""
    repairs_sum: bool

    @classmethod
    def choose(cls, method: str, name: str, form: Form, levels: Array, sums_matter: bool) -> "Repair":
        require_choice("method", method, METHODS)
        keeps_shape = method in ("temperature", "isotonic")
        if form.unbounded_levels:
            raise InputError(f'Model "{name}" has unbounded quantiles already. Repair the original forecasts.')
        if keeps_shape and aimed_levels(form) is None:
            raise InputError(f'Model "{name}" gives {form}, which has no spread to repair. Use method="conformal".')
        return cls(method, form, tuple(np.sort(levels).round(9).tolist()), keeps_shape and form.paths and sums_matter)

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
        return len(self.levels) if self.conformal else len(ISOTONIC_KNOTS) if self.method == "isotonic" else 1

    def output_form(self, parameters: Array) -> Form:
        if self.conformal:
            unbounded = np.isinf(parameters).reshape(-1, self.size).any(axis=0)
            return Form(
                "quantiles", self.size, self.levels, unbounded_levels=tuple(np.array(self.levels)[unbounded].tolist())
            )
        if self.form.kind == "samples":
            return self.form
        levels = tuple(own_levels(self.form).tolist())
        return replace(self.form, kind="quantiles", width=len(levels), levels=levels, family="")

    def measure(self, values: Array, observed: Array, scale: Array, jitter: Array) -> Array:
        """Scores (case, step), with one more column for the horizon's sum if that is repaired."""
        if self.repairs_sum:
            values = np.concatenate([values, values.sum(axis=1, keepdims=True)], axis=1)
            observed, jitter = np.c_[observed, observed.sum(axis=1)], np.c_[jitter, jitter[:, 0]]
        ruler = Ruler(self.form.marginals(observed, values), self.form, scale)
        scores = ruler.stretch_needed() if self.method == "temperature" else ruler.score(jitter)
        return np.where(np.isnan(observed), np.nan, scores)

    def learn(self, scores: Array, levels: Array | None = None) -> Array:
        """One step's parameters from its sorted past `scores`. ACI passes the `levels` it now aims at."""
        count = len(scores)
        if self.conformal:
            aims = np.array(self.levels) if levels is None else levels
            exact = np.round(aims * (count + 1), 9)
            ranks = np.where(np.array(self.levels) < 0.5, np.floor(exact), np.ceil(exact))
            # The median bounds no interval, so it is never given up as unbounded.
            ranks = np.where(np.array(self.levels) == 0.5, np.clip(ranks, 1, count), np.clip(ranks, 0, count + 1))
            return np.sort(np.r_[-np.inf, scores, np.inf][ranks.astype(int)])
        if self.method == "temperature":
            low, high = aimed_levels(self.form) or (0, 1)
            # A forecast with no spread on one side cannot be stretched to reach anything.
            reachable = scores[scores < MOST_STRETCH]
            stretch = _at_levels(reachable, np.array([high - low])) if len(reachable) else np.zeros(1)
            return np.where(stretch > 0, stretch, 1)
        return _isotonic_map(scores)

    def apply(self, values: Array, scale: Array, parameters: Array) -> Array:
        """Repaired values, from `parameters` (case, step, size)."""
        if not self.repairs_sum:
            return self._each_step(values, scale, parameters).astype(values.dtype)
        steps = self._each_step(values, scale, parameters[:, :-1])
        total = self._each_step(values.sum(axis=1, keepdims=True), scale, parameters[:, -1:])
        return _with_total(steps, total).astype(values.dtype)

    def _each_step(self, values: Array, scale: Array, parameters: Array) -> Array:
        forecast = self.form.marginals(np.zeros(values.shape[:2]), values)
        ruler = Ruler(forecast, self.form, scale)
        if self.conformal:
            return ruler.read(parameters)
        if self.method == "temperature":
            centre = forecast.median[..., None]
            return centre + parameters * ((values if self.form.kind == "samples" else ruler.values) - centre)
        position = np.interp(ruler.marks, ISOTONIC_KNOTS, np.arange(len(ISOTONIC_KNOTS)))
        low, high = parameters[..., np.floor(position).astype(int)], parameters[..., np.ceil(position).astype(int)]
        beyond = ruler.marks - np.clip(ruler.marks, ISOTONIC_KNOTS[0], ISOTONIC_KNOTS[-1])
        moved = ruler.read(low + (position % 1) * (high - low) + beyond)
        if self.form.kind != "samples":
            return moved
        # Each path keeps its rank at every step, and so its shape.
        # Ties are ranked in another order at each step, or the same paths would be raised throughout.
        order = np.random.default_rng(0).permuted(np.indices(values.shape[1:])[1], axis=-1)[None]
        ranked = np.take_along_axis(order, np.argsort(np.take_along_axis(values, order, -1), axis=-1), -1)
        repaired = np.empty(moved.shape)
        np.put_along_axis(repaired, ranked, moved, axis=-1)
        return repaired


def _at_levels(ordered: Array, levels: Array) -> Array:
    return np.interp(levels * (len(ordered) + 1), np.arange(1, len(ordered) + 1), ordered)


def _isotonic_map(scores: Array) -> Array:
    """The scores' quantile function at the knots: the inverse of the isotonic fit of frequency on score.

    Knots further out than the past can resolve continue at its average slope.
    """
    seen = np.abs(ndtr(ISOTONIC_KNOTS) - 0.5) <= max(0.5 - 1 / (len(scores) + 1), 0.1)
    knots = ISOTONIC_KNOTS[seen]
    fitted = _at_levels(scores, ndtr(knots))
    slope = (fitted[-1] - fitted[0]) / (knots[-1] - knots[0])
    return np.interp(ISOTONIC_KNOTS, knots, fitted) + slope * (
        ISOTONIC_KNOTS - np.clip(ISOTONIC_KNOTS, knots[0], knots[-1])
    )


def _with_total(paths: Array, total: Array) -> Array:
    """Paths (case, step, sample) that add up to `total`, the correction spread evenly over their steps.

    That alone would change the steps' width, much so on a short horizon. So each path's swings about its
    own mean are rescaled until the steps' 90% intervals are as wide as they were. Widths are matched and not
    variances, which a few extreme draws would decide.
    """

    def squared_width(values: Array) -> Array:
        ordered, inset = np.sort(values), values.shape[-1] // 20
        return (ordered[..., -1 - inset] - ordered[..., inset]).mean(axis=1) ** 2

    level, swings = total / paths.shape[1], paths - paths.mean(axis=1, keepdims=True)
    offsets, floor = swings.mean(axis=2, keepdims=True), squared_width(level)
    wanted, given = squared_width(paths) - floor, squared_width(level + swings) - floor
    factor = np.sqrt(np.clip(np.divide(wanted, given, out=np.ones(len(given)), where=given > 0), 0, 4))
    return level + offsets + factor[:, None, None] * (swings - offsets)
