"""What a metric is, what it sees of a forecast, and how its cells add up to one value."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from gluonts_eval.engine.streaming import Cells
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.stats.arrays import Array, as_floats, as_levels
from gluonts_eval.stats.marginals import SortedSamples

POWERS = {"target": 1, "squared": 2, "none": 0}
NEEDS = {
    "mean": "a mean",
    "density": "a density",
    "joint": "paths of several series drawn together",
    "variance": "samples or a distribution",
}


class Forecast:
    """What a metric sees of one model. Arrays are (case, step); scales are (case, 1), and NaN where there is none."""

    def __init__(self, cells: Cells, model: str) -> None:
        self.cells, self.model, self.form = cells, model, cells.forms[model]
        self.observed, self.marginals = cells.observed, cells[model]
        # The cases that lack a scale that the metric has asked for.
        self.unscaled = np.zeros((len(self.observed), 1), bool)

    @property
    def mean(self) -> Array:
        """NaN where quantiles give none."""
        return self.marginals.mean if self.form.has_mean else np.full(self.observed.shape, np.nan)

    @property
    def median(self) -> Array:
        return self.mean if self.form.point_is_median and self.form.has_mean else self.quantile(0.5)

    def quantile(self, levels: ArrayLike) -> Array:
        """(case, step) for one level, and (case, step, level) for several. NaN beyond a forecast's own levels."""
        grid = as_levels(levels)
        quantiles = self.marginals.quantile(grid)
        quantiles[..., [not self.form.reaches(level) for level in grid]] = np.nan
        return quantiles if np.ndim(levels) else quantiles[..., 0]

    def gluonts_quantile(self, levels: ArrayLike) -> Array:
        """As `quantile`, but of samples it takes the nearest, as published figures do."""
        if not isinstance(self.marginals, SortedSamples):
            return self.median if np.array_equal(levels, 0.5) else self.quantile(levels)
        return self.marginals.order_statistics(np.round(np.multiply(levels, self.form.width - 1)).astype(int))

    @property
    def samples(self) -> Array:
        """(case, step, sample). For other forecasts, evenly spaced quantiles."""
        return self.cells.values(self.model) if self.form.kind == "samples" else self.marginals.ensemble

    @property
    def log_density(self) -> Array:
        """At the outcome; for counts, the log of its probability. Only a distribution has one."""
        return self.marginals.log_density

    @property
    def scale(self) -> Array:
        return self._scale("scale")

    @property
    def seasonal_error(self) -> Array:
        return self._scale("seasonal_error")

    def _scale(self, column: str) -> Array:
        self.unscaled = self.unscaled | np.isnan(self.cells.positive(column))
        return self.cells.positive(column)

    @cached_property
    def crps_parts(self) -> tuple[Array, Array, Array]:
        return self.marginals.crps_parts()

    def by_vector(self, score: Callable[[Array, Array], Array]) -> Array:
        """A score of outcomes (step, item) and draws (step, sample, item), written to all the cells drawn together."""
        scores = np.full(self.observed.shape, np.nan)
        for block in self.cells.vectors:
            scores[block] = score(self.observed[block].T, self.samples[block].transpose(1, 2, 0))
        return scores


@dataclass(frozen=True)
class Metric:
    """A loss, lower being better, that `score`, `compare`, `evaluate` and `report` all take.

    Its value is the mean of `function` over the cells; or the root of that; over the mean of `per`.

    Args:
        name: Its column in the tables.
        function: From a forecast `f` to a loss (case, step). `f` has `observed`, `mean`, `median`, `quantile(level)`,
            `samples`, `log_density`, `scale` and `seasonal_error`. Cells that lack a scale that it uses are left out.
        unit: "target", "squared" or "none". Only the first is shown in the target's unit.
        needs: "mean", "variance", "density" or "joint", if not every forecast will do.
        levels: From the options to the quantile levels that a model must really forecast.
        between: Whether those may also lie between the model's own levels, or beyond what its samples resolve.
        per: The cells of a denominator, for a ratio of sums.
        root: Whether to take the square root of the mean.
        where: The cells that count, if not all do.
        options: Keywords for `function`.
        title: Its name in sentences.
        signed: Whether zero is best, so that it is a score to read and cannot rank models.

    Examples:
        >>> miss = ge.Metric("miss", lambda f: abs(f.mean - f.observed) / f.scale)
        >>> ge.compare(panel, loss=miss).loss
        'miss'
    """

    name: str
    function: Callable[..., Array]
    _: KW_ONLY
    unit: Literal["target", "squared", "none"] = "none"
    needs: Literal["mean", "variance", "density", "joint"] | None = None
    levels: Callable[..., ArrayLike] | None = None
    between: bool = False
    per: Callable[[Forecast], Array] | None = None
    root: bool = False
    where: Callable[[Forecast], Array] | None = None
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    title: str = ""
    signed: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name or not callable(self.function):
            raise InputError(
                'A metric takes a name, then a function: Metric("miss", lambda f: abs(f.mean - f.observed)).'
            )
        require_choice("unit", self.unit, POWERS)
        require_choice("needs", self.needs, (None, *NEEDS))

    @classmethod
    def named(cls, name: str, **options: Any) -> "Metric":
        """A built-in metric, with its options.

        Args:
            name: One of those in docs/comparing.md.
            **options: Such as `below=` for "tail", `level=` for "msis" or `levels=` for "wql". With
                `fair=True`, "mae", "mse", "rmse", "pinball" and "interval" lose the penalty for drawing few samples.

        Returns:
            The metric.

        Raises:
            InputError: If there is no such metric, or it has no such option.

        Examples:
            >>> ge.evaluate(panel, loss=ge.Metric.named("tail", below=-0.01)).comparison.loss
            'tail-weighted fair CRPS'
        """
        from gluonts_eval.metrics.builtin import REGISTRY

        require_choice("metric", name, REGISTRY)
        metric = REGISTRY[name]
        if unknown := sorted(set(options) - set(metric.options)):
            raise InputError(f'Metric "{name}" has no option {unknown[0]}. It takes {list(metric.options) or "none"}.')
        return replace(metric, options={**metric.options, **options})

    def __str__(self) -> str:
        return self.title or self.name


def lack(metric: Metric, form: Form) -> str:
    """What a forecast of this form lacks for the metric; empty if nothing."""
    has = {
        "mean": form.has_mean,
        "variance": not form.levels,
        "density": form.kind == "distribution",
        "joint": form.joint,
    }
    if not has.get(metric.needs or "", True):
        return f"needs {NEEDS[metric.needs or '']}"
    if metric.levels is None or (form.kind == "samples" and form.width == 1):
        return ""
    levels = as_levels(metric.levels(**metric.options))
    if metric.between:
        levels = levels[[not form.reaches(level) for level in levels]]
    return form.lacks(*levels) if len(levels) else ""


def measure(metric: Metric, f: Forecast) -> tuple[Array, Array, Array]:
    """Each cell's loss, its denominator and whether it counts. The first two are zero where it does not."""
    f.unscaled[:] = False
    loss = as_floats(metric.function(f, **metric.options), f'The result of "{metric.name}"')
    if loss.shape != f.observed.shape:
        raise InputError(
            f'"{metric.name}" returned shape {loss.shape} for outcomes {f.observed.shape}. Return one loss a cell, '
            "reducing over any samples."
        )
    counted = np.isfinite(f.observed)
    if metric.where is not None:
        counted &= metric.where(f)
    elif not np.isfinite(loss).all():
        counted &= ~(np.isnan(loss) & f.unscaled)
    per = counted if metric.per is None else np.where(counted, metric.per(f), 0)
    return np.where(counted, loss, 0), per, counted


def value(metric: Metric, loss: Array, per: Array, count: Array) -> Array:
    """From the totals of what `measure` gives."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(loss * count) / per if metric.root else loss / per
