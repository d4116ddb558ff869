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
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.stats.arrays import Array, as_floats, as_levels, central
from gluonts_eval.stats.marginals import SortedSamples
from gluonts_eval.stats.marginals.base import pinball

DECILES = tuple(level / 10 for level in range(1, 10))
VENTILES = tuple(level / 20 for level in range(1, 20))
POWERS = {"target": 1, "squared": 2, "none": 0}
NEEDS = {"mean": "a mean", "density": "a density", "joint": "paths of several series drawn together"}


class Forecast:
    """What a metric sees of one model. Arrays are (case, step); scales are (case, 1), and NaN where there is none."""

    def __init__(self, cells: Cells, model: str, fair: bool = False) -> None:
        self.cells, self.model, self.form = cells, model, cells.forms[model]
        self.observed, self.marginals = cells.observed, cells[model]
        # Set where the models compared differ in their number of samples, whose noise must then cost nothing.
        self.fair = fair

    @property
    def mean(self) -> Array:
        """The median stands in where quantiles give no mean, as in GluonTS."""
        return self.marginals.mean if self.form.has_mean else self.median

    @property
    def median(self) -> Array:
        return self.marginals.median

    def quantile(self, levels: ArrayLike) -> Array:
        """(case, step) for one level, and (case, step, level) for several."""
        quantiles = self.marginals.quantile(as_levels(levels))
        return quantiles if np.ndim(levels) else quantiles[..., 0]

    def gluonts_quantile(self, levels: ArrayLike) -> Array:
        """As `quantile`, but of samples it takes the nearest, as published figures do."""
        if not isinstance(self.marginals, SortedSamples):
            return self.quantile(levels)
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
        return self.cells.positive("scale")

    @property
    def seasonal_error(self) -> Array:
        return self.cells.positive("seasonal_error")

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
        needs: "mean", "density" or "joint", if not every forecast will do.
        levels: From the options to the quantile levels that a model must really forecast.
        per: The cells of a denominator, for a ratio of sums.
        root: Whether to take the square root of the mean.
        where: The cells that count, if not all do.
        options: Keywords for `function`.
        title: Its name in sentences.

    Examples:
        >>> miss = ge.Metric("miss", lambda f: abs(f.mean - f.observed) / f.scale)
        >>> ge.compare(panel, loss=miss).loss
        'miss'
    """

    name: str
    function: Callable[..., Array]
    _: KW_ONLY
    unit: Literal["target", "squared", "none"] = "none"
    needs: Literal["mean", "density", "joint"] | None = None
    levels: Callable[..., ArrayLike] | None = None
    per: Callable[[Forecast], Array] | None = None
    root: bool = False
    where: Callable[[Forecast], Array] | None = None
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    title: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name or not callable(self.function):
            raise InputError('A metric takes a name, then a function: Metric("bias", lambda f: f.mean - f.observed).')
        require_choice("unit", self.unit, POWERS)
        require_choice("needs", self.needs, (None, *NEEDS))

    @classmethod
    def named(cls, name: str, **options: Any) -> "Metric":
        """A built-in metric, with its options.

        Args:
            name: One of those in docs/metrics.md.
            **options: Such as `below=` for "tail", `level=` for "msis" or `levels=` for "wql".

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
    has = {"mean": form.has_mean, "density": form.kind == "distribution", "joint": form.joint}
    if metric.needs and not has[metric.needs]:
        return f"needs {NEEDS[metric.needs]}"
    is_point = form.kind == "samples" and form.width == 1
    return "" if metric.levels is None or is_point else form.lacks(*as_levels(metric.levels(**metric.options)))


def measure(metric: Metric, f: Forecast) -> tuple[Array, Array, Array]:
    """Each cell's loss, its denominator and whether it counts. The first two are zero where it does not."""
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
        counted &= ~(np.isnan(loss) & np.isnan(f.scale + f.seasonal_error))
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


def _median_level() -> float:
    return 0.5


def _own_levels(levels: Sequence[float]) -> Sequence[float]:
    return levels


def _ends(level: float) -> Array:
    return central(float(as_levels(level, "level")[0]))


@builtin("crps", unit="target", title="CRPS")
def crps(f: Forecast) -> Array:
    return f.marginals.crps


@builtin("crps_fair", unit="target", title="fair CRPS")
def crps_fair(f: Forecast) -> Array:
    return f.marginals.crps_fair


@builtin("crps_scaled", title="scaled fair CRPS")
def crps_scaled(f: Forecast) -> Array:
    return f.marginals.crps_fair / f.scale


@builtin("too_high", unit="target")
def too_high(f: Forecast) -> Array:
    return f.crps_parts[0]


@builtin("too_low", unit="target")
def too_low(f: Forecast) -> Array:
    return f.crps_parts[1]


@builtin("spread", unit="target")
def spread(f: Forecast) -> Array:
    return f.crps_parts[2]


@builtin("crps_tail", "tail", unit="target", title="tail-weighted fair CRPS")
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
def mean_pinball(f: Forecast, levels: Sequence[float] = DECILES) -> Array:
    return f.marginals.pinball(as_levels(levels), fair=f.fair).mean(axis=-1)


@builtin("interval_score", "interval", unit="target", levels=_ends, title="interval score")
def interval_score(f: Forecast, level: float = 0.9) -> Array:
    return f.marginals.pinball(central(level), fair=f.fair).sum(axis=-1) * 2 / (1 - level)


@builtin("mae", "absolute", unit="target", levels=_median_level, title="absolute error")
def absolute_error(f: Forecast) -> Array:
    return 2 * mean_pinball(f, [0.5]) if f.fair else np.abs(f.median - f.observed)


@builtin("mse", "squared", unit="squared", needs="mean", title="squared error")
@builtin("rmse", unit="target", needs="mean", root=True, title="RMSE")
def squared_error(f: Forecast) -> Array:
    return (f.mean - f.observed) ** 2 - (f.marginals.variance_of_mean if f.fair else 0)


@builtin("qlike", title="QLIKE")
def qlike(f: Forecast) -> Array:
    variance = f.marginals.variance
    return np.log(variance) + (f.observed - f.marginals.mean) ** 2 / variance


@builtin("log_score", needs="density", title="log score")
def log_score(f: Forecast) -> Array:
    return -f.log_density


@builtin("mase", where=_has_seasonal_error, title="MASE")
def mase(f: Forecast) -> Array:
    return _median_error(f) / f.seasonal_error


@builtin("rmsse", where=_has_seasonal_mse, root=True, title="RMSSE")
def rmsse(f: Forecast) -> Array:
    return squared_error(f) / f.cells.positive("seasonal_mse")


@builtin("msis", where=_has_seasonal_error, title="MSIS")
def msis(f: Forecast, level: float = 0.95) -> Array:
    losses = pinball(f.observed[..., None], f.gluonts_quantile(_ends(level)), _ends(level))
    return losses.sum(axis=-1) * 2 / (1 - level) / f.seasonal_error


@builtin("wql", per=_size, title="WQL")
def wql(f: Forecast, levels: Sequence[float] = DECILES) -> Array:
    grid = as_levels(levels)
    return 2 * pinball(f.observed[..., None], f.gluonts_quantile(grid), grid).mean(axis=-1)


@builtin("nd", per=_size, title="ND")
def nd(f: Forecast) -> Array:
    return _median_error(f)


@builtin("nrmse", per=_size, root=True, title="NRMSE")
def nrmse(f: Forecast) -> Array:
    return squared_error(f)


def _not_zero(f: Forecast) -> Array:
    return f.observed != 0


@builtin("mape", where=_not_zero, title="MAPE")
def mape(f: Forecast) -> Array:
    return _median_error(f) / _size(f)


def _not_both_zero(f: Forecast) -> Array:
    return (f.observed != 0) | (f.gluonts_quantile(0.5) != 0)


@builtin("smape", where=_not_both_zero, title="sMAPE")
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
