"""The built-in metrics. To add one, write one function here under `@builtin`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gluonts_eval import stats
from gluonts_eval.errors import InputError, option
from gluonts_eval.metrics.metric import Forecast, Metric
from gluonts_eval.panel import Panel
from gluonts_eval.stats.arrays import Array, as_levels, central
from gluonts_eval.stats.marginals.base import pinball

DECILES = tuple(level / 10 for level in range(1, 10))
VENTILES = tuple(level / 20 for level in range(1, 20))
REGISTRY: dict[str, Metric] = {}


def builtin(*names: str, **facts: Any) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Registers a function under each name. Its keywords are the metric's options."""

    def register(function: Callable[..., Array]) -> Callable[..., Array]:
        keywords = list(inspect.signature(function).parameters.values())[1:]
        options = {keyword.name: keyword.default for keyword in keywords}
        REGISTRY.update({name: Metric(name, function, options=options, **facts) for name in names})
        return function

    return register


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
