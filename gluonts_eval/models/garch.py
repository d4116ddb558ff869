"""GARCH(1,1) with Student-t shocks: the classic baseline for returns."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from gluonts.core.component import validated
from gluonts.model.estimator import Estimator
from scipy.special import stdtrit

from gluonts_eval.models.baselines import PathPredictor, note_if_not_returns
from gluonts_eval.panel.entries import Entry
from gluonts_eval.stats.arrays import Array

FEWEST_RETURNS, FEWEST_PER_PHASE, FILTER_LENGTH, RECENT_RETURNS = 100, 20, 2000, 720
LEAST_CLUSTERING = 0.01
# Typical values, in units of the series' variance, for a series that cannot be fitted.
TYPICAL = {"omega": 0.002, "alpha": 0.06, "beta": 0.938, "nu": 5.0}
Fit = dict[str, Any]


class Garch(Estimator):
    """GARCH(1,1) with Student-t shocks and a mean of zero, fitted to each series of returns on its own.

    A series that is short or flat, or whose fit does not converge, gets typical parameters. One whose fit
    collapses, as on a pegged coin that seldom moves, gets draws from its recent returns. The panel's notes name both.

    Args:
        prediction_length: How many steps to forecast.
        seasonal: First divide out the usual size of returns at each hour and weekday.

    Examples:
        >>> entry = {"item_id": "a", "start": pd.Period("2024", "D"), "target": 0.01 * np.sin(np.arange(200))}
        >>> predictor = ge.models.Garch(5).train([entry])
        >>> next(predictor.predict([entry], num_samples=50)).samples.shape
        (50, 5)
    """

    trains_at_random = False

    @validated()
    def __init__(self, prediction_length: int, seasonal: bool = False) -> None:
        super().__init__()
        self.prediction_length, self.seasonal = prediction_length, seasonal

    def train(self, training_data: Iterable[Entry], validation_data: Any = None, **_: Any) -> "GarchPredictor":
        """Fit each series that has an id and at least 100 returns. Others are fitted when they are forecast.

        Args:
            training_data: GluonTS entries whose targets are returns. Gaps may be NaN.
            validation_data: Not used.
            **_: Not used.

        Returns:
            A predictor of sample paths.

        Examples:
            >>> entry = {"item_id": "a", "start": pd.Period("2024", "D"), "target": 0.01 * np.sin(np.arange(200))}
            >>> list(ge.models.Garch(5).train([entry]).fits)
            ['a']
        """
        fits = {}
        for entry in training_data:
            if entry.get("item_id") is not None and np.isfinite(entry["target"]).sum() >= FEWEST_RETURNS:
                fits[str(entry["item_id"])] = _fit(entry, self.seasonal)
        return GarchPredictor(self.prediction_length, fits, self.seasonal)


class GarchPredictor(PathPredictor):
    """A series that training did not see, or that has no id, is fitted on its own history at each forecast."""

    @validated()
    def __init__(self, prediction_length: int, fits: dict, seasonal: bool = False) -> None:
        super().__init__(prediction_length)
        self.fits, self.seasonal = fits, seasonal

    def paths(
        self, entry: Entry, history: Array, shape: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Array, str]:
        fit = self.fits.get(str(entry.get("item_id"))) or _fit(entry, self.seasonal)
        omega, alpha, beta, nu = (fit[name] for name in TYPICAL)
        first = np.flatnonzero(np.isfinite(history))[-FILTER_LENGTH:][0]
        sizes = _sizes(fit, entry["start"] + int(first), len(history) - first + shape[1])
        past = history[first:] / sizes[: -shape[1]]
        past = past[np.isfinite(past)]
        note = note_if_not_returns(past) or fit["note"]
        if fit.get("collapsed"):
            return rng.choice(past[-RECENT_RETURNS:], shape) * sizes[-shape[1] :], note
        squares = past[::-1] ** 2
        variance = np.full(shape[0], (omega + alpha * squares) @ beta ** np.arange(len(squares)) + beta ** len(squares))
        paths = rng.standard_t(nu, shape) * np.sqrt((nu - 2) / nu)
        for step in range(shape[1]):
            paths[:, step] *= np.sqrt(variance)
            variance = omega + alpha * paths[:, step] ** 2 + beta * variance
        return paths * sizes[-shape[1] :], note


def _fit(entry: Entry, seasonal: bool) -> Fit:
    from arch import arch_model

    history, name = np.asarray(entry["target"], float), entry.get("item_id", "a series")
    seen = np.isfinite(history)
    fit: Fit = {"scale": 1.0, "phases": _phase_sizes(entry["start"], history) if seasonal else {}}
    returns = (history / _sizes(fit, entry["start"], len(history)))[seen]
    # arch does not converge on raw returns, whose variance is near 1e-5.
    fit["scale"] = max(float(np.sqrt(np.mean(returns**2))), 1e-150)
    if len(returns) < FEWEST_RETURNS or not returns.any():
        note = f"GARCH could not be fitted while the history of {name} was short or flat; typical parameters stood in."
        return fit | TYPICAL | {"note": note}
    note = f"The GARCH fit for {name} collapsed, far too narrow for its moves; its recent returns stood in."
    collapsed = fit | TYPICAL | {"collapsed": True, "note": note}
    # The optimiser sometimes stalls where alpha + beta = 1, which is where crypto sits. Another unit frees it.
    for unit in (1, 3, 10):
        with warnings.catch_warnings():
            model = arch_model(returns * unit / fit["scale"], mean="Zero", dist="t", rescale=False)
            result = model.fit(disp="off", show_warning=False)
        if not result.convergence_flag:
            parameters = dict(zip(TYPICAL, map(float, result.params), strict=True))
            if _collapsed(np.asarray(result.std_resid), parameters["nu"]):
                return collapsed
            parameters["omega"] /= unit**2
            variance = float(np.mean(result.conditional_volatility**2)) / unit**2
            return fit | _without_trend(parameters, variance) | {"note": ""}
    if (returns == 0).mean() > 0.5:
        return collapsed
    return fit | TYPICAL | {"note": f"The GARCH fit for {name} did not converge; typical parameters stood in."}


def _without_trend(parameters: dict[str, float], variance: float) -> dict[str, float]:
    """Where volatility does not cluster, beta fits a chance trend in the variance, which would run on for ever."""
    omega, alpha, beta, _ = parameters.values()
    is_steady = abs(omega + (alpha + beta - 1) * variance) <= 0.1 * (1 - beta) * variance
    if alpha >= LEAST_CLUSTERING or is_steady:
        return parameters
    return parameters | {"omega": variance, "alpha": 0.0, "beta": 0.0}


def _collapsed(shocks: Array, nu: float) -> bool:
    """Whether the fit fails on its own data.

    Where many returns are zero, the likelihood grows without bound as the spread shrinks onto them, and the
    optimiser reports success. Then twice as many returns leave the 90% interval as should, or, where moves are
    rare, fifty times as many of them leave the 99.9% interval.
    """
    sizes = np.abs(shocks) * np.sqrt(nu / (nu - 2))
    moves = sizes[sizes > 1e-3]
    return bool((sizes > stdtrit(nu, 0.95)).mean() > 0.2 or (moves > stdtrit(nu, 0.9995)).sum() > 0.05 * len(moves))


def _phase_sizes(start: pd.Period, history: Array) -> dict[str, list[float]]:
    periods, size = pd.period_range(start, periods=len(history)), pd.Series(np.abs(history))
    phases = {}
    for field, count in {"hour": 24, "dayofweek": 7}.items():
        groups = size.groupby(getattr(periods, field).to_numpy())
        relative = (groups.mean() / size.mean()).where((groups.count() >= FEWEST_PER_PHASE) & (groups.mean() > 0))
        phases[field] = relative.reindex(range(count)).fillna(1.0).tolist()
    return phases


def _sizes(fit: Fit, start: pd.Period, length: int) -> Array:
    sizes = np.full(length, fit["scale"])
    for field, factors in fit["phases"].items():
        sizes *= np.array(factors)[getattr(pd.period_range(start, periods=length), field)]
    return sizes
