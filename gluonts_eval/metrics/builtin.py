"""What is measured. To add a metric, write one function here under `@builtin`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from gluonts_eval import stats
from gluonts_eval.engine.streaming import Cells
from gluonts_eval.errors import InputError, option, require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.stats.arrays import Array, as_floats, as_levels, central
from gluonts_eval.stats.marginals import SortedSamples
from gluonts_eval.stats.marginals.base import pinball

DECILES = tuple(level / 10 for level in range(1, 10))
VENTILES = tuple(level / 20 for level in range(1, 20))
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
        require_choice("metric", name, REGISTRY)
        metric = REGISTRY[name]
        if unknown := sorted(set(options) - set(metric.options)):
            raise InputError(f'Metric "{name}" has no option {unknown[0]}. It takes {list(metric.options) or "none"}.')
        return replace(metric, options={**metric.options, **options})

    def __str__(self) -> str:
        return self.title or self.name


REGISTRY: dict[str, Metric] = {}


def builtin(*names: str, **facts: Any) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Registers a function under each name. Its keywords are the metric's options."""

    def register(function: Callable[..., Array]) -> Callable[..., Array]:
        keywords = list(inspect.signature(function).parameters.values())[1:]
        options = {keyword.name: keyword.default for keyword in keywords}
        REGISTRY.update({name: Metric(name, function, options=options, **facts) for name in names})
        return function

    return register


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


def with_options(names: Sequence[str], options: Mapping[str, Any]) -> list[Metric]:
    """Built-in metrics, each with those of the `options` that it takes. An option that none takes is refused."""
    given = {key: value for key, value in options.items() if value is not None}
    takes = [Metric.named(name).options for name in names]
    if unused := [key for key in given if not any(key in own for own in takes)]:
        users = [name for name, metric in REGISTRY.items() if unused[0] in metric.options]
        raise InputError(f"{option(unused[0])} has no effect here. It is for a loss named {' or '.join(users)}.")
    return [
        Metric.named(name, **{key: given[key] for key in own if key in given})
        for name, own in zip(names, takes, strict=True)
    ]


def needs_history(metric: Metric) -> bool:
    return metric.where in (_has_seasonal_error, _has_seasonal_mse)


def require_history(metric: Metric, panel: Panel) -> None:
    if needs_history(metric) and panel.column("seasonal_error").isna().all():
        raise InputError(
            f"{metric} divides by how each series moved in its training data, which this panel lacks. Build it with "
            f"{option('history')}, or from series that hold their past."
        )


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


def _size(f: Forecast) -> Array:
    return np.abs(f.observed)


def _median_error(f: Forecast) -> Array:
    return np.abs(f.observed - f.gluonts_quantile(0.5))


def _has_seasonal_error(f: Forecast) -> Array:
    return f.seasonal_error > 0


def _has_seasonal_mse(f: Forecast) -> Array:
    return f.cells.positive("seasonal_mse") > 0


def _whole_vectors(f: Forecast) -> Array:
    return f.by_vector(lambda observed, _: np.ones(len(observed))) > 0


def _median_level(**_: Any) -> float:
    return 0.5


def _own_levels(levels: Sequence[float], **_: Any) -> Sequence[float]:
    return levels


def _ends(level: float, **_: Any) -> Array:
    return central(float(as_levels(level, "level")[0]))


# A curve through quantiles on one side of the median would be mostly a guess.
AROUND_THE_MEDIAN = {"levels": _median_level, "between": True}


@builtin("crps", unit="target", title="CRPS", **AROUND_THE_MEDIAN)
def crps(f: Forecast) -> Array:
    return f.marginals.crps


@builtin("crps_fair", unit="target", title="fair CRPS", **AROUND_THE_MEDIAN)
def crps_fair(f: Forecast) -> Array:
    return f.marginals.crps_fair


@builtin("crps_scaled", title="scaled fair CRPS", **AROUND_THE_MEDIAN)
def crps_scaled(f: Forecast) -> Array:
    return f.marginals.crps_fair / f.cells.positive("usual_size")


@builtin("too_high", unit="target", **AROUND_THE_MEDIAN)
def too_high(f: Forecast) -> Array:
    return f.crps_parts[0]


@builtin("too_low", unit="target", **AROUND_THE_MEDIAN)
def too_low(f: Forecast) -> Array:
    return f.crps_parts[1]


@builtin("spread", unit="target", **AROUND_THE_MEDIAN)
def spread(f: Forecast) -> Array:
    return f.crps_parts[2]


@builtin("crps_tail", "tail", unit="target", title="tail-weighted fair CRPS", **AROUND_THE_MEDIAN)
def crps_tail(f: Forecast, below: float | None = None, above: float | None = None) -> Array:
    if below is None and above is None:
        raise InputError('"tail" needs a threshold in the target\'s units, as in Metric.named("tail", below=-0.02).')
    if below is not None and above is not None and below > above:
        raise InputError(f"below={below} exceeds above={above}, so the tails overlap. Are they swapped?")
    loss = np.zeros(f.observed.shape)
    if below is not None:
        loss += f.marginals.crps_weighted(-np.inf, below, fair=True)
    if above is not None:
        loss += f.marginals.crps_weighted(above, np.inf, fair=True)
    return np.where(np.isinf(f.marginals.crps), np.inf, loss)


@builtin("pinball", unit="target", levels=_own_levels, title="pinball loss")
def mean_pinball(f: Forecast, levels: Sequence[float] = DECILES, fair: bool = False) -> Array:
    return f.marginals.pinball(as_levels(levels), fair=fair).mean(axis=-1)


@builtin("interval_score", "interval", unit="target", levels=_ends, title="interval score")
def interval_score(f: Forecast, level: float = 0.9, fair: bool = False) -> Array:
    return f.marginals.pinball(central(level), fair=fair).sum(axis=-1) * 2 / (1 - level)


@builtin("mae", "absolute", unit="target", levels=_median_level, title="absolute error")
def absolute_error(f: Forecast, fair: bool = False) -> Array:
    return 2 * mean_pinball(f, [0.5], fair) if fair and f.form.kind == "samples" else np.abs(f.median - f.observed)


@builtin("mse", "squared", unit="squared", needs="mean", title="squared error")
@builtin("rmse", unit="target", needs="mean", root=True, title="RMSE")
def squared_error(f: Forecast, fair: bool = False) -> Array:
    return (f.mean - f.observed) ** 2 - (f.marginals.variance_of_mean if fair else 0)


@builtin("bias", unit="target", needs="mean", signed=True)
def bias(f: Forecast) -> Array:
    return f.mean - f.observed


@builtin("qlike", needs="variance", title="QLIKE")
def qlike(f: Forecast) -> Array:
    variance = f.marginals.variance
    return np.log(variance) + (f.observed - f.marginals.mean) ** 2 / variance


@builtin("log_score", needs="density", title="log score")
def log_score(f: Forecast) -> Array:
    return -f.log_density


@builtin("mase", where=_has_seasonal_error, title="MASE", **AROUND_THE_MEDIAN)
def mase(f: Forecast) -> Array:
    return _median_error(f) / f.seasonal_error


@builtin("rmsse", needs="mean", where=_has_seasonal_mse, root=True, title="RMSSE")
def rmsse(f: Forecast) -> Array:
    return squared_error(f) / f.cells.positive("seasonal_mse")


@builtin("msis", levels=_ends, between=True, where=_has_seasonal_error, title="MSIS")
def msis(f: Forecast, level: float = 0.95) -> Array:
    losses = pinball(f.observed[..., None], f.gluonts_quantile(_ends(level)), _ends(level))
    return losses.sum(axis=-1) * 2 / (1 - level) / f.seasonal_error


@builtin("wql", levels=_own_levels, between=True, per=_size, title="WQL")
def wql(f: Forecast, levels: Sequence[float] = DECILES) -> Array:
    grid = as_levels(levels)
    return 2 * pinball(f.observed[..., None], f.gluonts_quantile(grid), grid).mean(axis=-1)


@builtin("nd", per=_size, title="ND", **AROUND_THE_MEDIAN)
def nd(f: Forecast) -> Array:
    return _median_error(f)


@builtin("nrmse", needs="mean", per=_size, root=True, title="NRMSE")
def nrmse(f: Forecast) -> Array:
    return squared_error(f)


def _not_zero(f: Forecast) -> Array:
    return f.observed != 0


@builtin("mape", where=_not_zero, title="MAPE", **AROUND_THE_MEDIAN)
def mape(f: Forecast) -> Array:
    return _median_error(f) / _size(f)


def _not_both_zero(f: Forecast) -> Array:
    return (f.observed != 0) | (f.gluonts_quantile(0.5) != 0)


@builtin("smape", where=_not_both_zero, title="sMAPE", **AROUND_THE_MEDIAN)
def smape(f: Forecast) -> Array:
    return 2 * _median_error(f) / (_size(f) + np.abs(f.gluonts_quantile(0.5)))


@builtin("energy", unit="target", needs="joint", where=_whole_vectors, title="energy score")
def energy(f: Forecast) -> Array:
    return f.by_vector(lambda observed, draws: stats.energy_score(observed, draws, fair=True))


@builtin("variogram", needs="joint", where=_whole_vectors, title="variogram score")
def variogram(f: Forecast, order: float = 0.5) -> Array:
    return f.by_vector(lambda observed, draws: stats.variogram_score(observed, draws, order=order))


@builtin("crps_sum", unit="target", needs="joint", where=_whole_vectors, title="CRPS of the sum")
def crps_sum(f: Forecast) -> Array:
    return f.by_vector(lambda y, draws: stats.crps_samples(y.sum(axis=-1), draws.sum(axis=-1, dtype=float), fair=True))


def _size_of_sum(f: Forecast) -> Array:
    return f.by_vector(lambda observed, _: np.abs(observed.sum(axis=-1)))


@builtin("crps_sum_normalised", needs="joint", where=_whole_vectors, per=_size_of_sum, title="normalised CRPS-sum")
def crps_sum_normalised(f: Forecast, levels: Sequence[float] = VENTILES) -> Array:
    def of_sum(observed: Array, draws: Array) -> Array:
        grid = as_levels(levels)
        quantiles = np.quantile(draws.sum(axis=-1, dtype=float), grid, axis=-1, method="nearest").T
        return 2 * pinball(observed.sum(axis=-1, keepdims=True), quantiles, grid).mean(axis=-1)

    return f.by_vector(of_sum)
