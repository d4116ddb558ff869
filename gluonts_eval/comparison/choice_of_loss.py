"""Which loss a comparison uses, so that no model wins by the form of its forecast."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gluonts_eval.engine.losses import central, interval_loss, tail_loss, tail_ranges
from gluonts_eval.engine.streaming import Cells
from gluonts_eval.engine.wording import level_name, listing
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.stats.arrays import Array, as_floats, as_levels
from gluonts_eval.stats.marginals import Marginals

LOSSES = ("crps", "absolute", "squared", "pinball", "interval", "tail", "qlike")
DECILES = tuple(level / 10 for level in range(1, 10))
CustomLoss = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Loss:
    name: str
    function: Callable[[Marginals], Array] | None
    power: int | None = 1
    """The power of the target's unit that the loss is in; None if unknown or unitless."""
    note: str = ""
    custom: CustomLoss | None = None
    fair_pinball: bool = False

    def of(self, cells: Cells, model: str) -> Array:
        if self.function is not None:
            return self.function(cells[model])
        assert self.custom is not None
        samples = cells.values(model) if cells.panel.forms[model].kind == "samples" else cells[model].ensemble
        loss = as_floats(self.custom(cells.observed, samples), "The result of loss=")
        if loss.shape != cells.observed.shape:
            raise InputError(
                f"loss= returned shape {loss.shape} for outcomes {cells.observed.shape} and samples "
                f"{samples.shape}. Return one loss a cell, reducing over the last axis."
            )
        return loss


def choose_loss(
    panel: Panel,
    loss: str | CustomLoss,
    levels: Sequence[float] | None = None,
    level: float = 0.9,
    below: float | None = None,
    above: float | None = None,
) -> Loss:
    if callable(loss):
        return Loss(
            getattr(loss, "__name__", "custom").replace("<lambda>", "custom") + " loss", None, None, custom=loss
        )
    require_choice("loss", loss, LOSSES)
    forms = panel.forms.values()
    # With equal sample counts the noise of a sample mean or quantile costs every model about the same.
    fair = len({form.width if form.kind == "samples" else 0 for form in forms}) > 1
    mixed = len({form.levels for form in forms}) > 1 or any(form.unbounded_levels for form in forms)
    if loss == "pinball" or (loss == "crps" and mixed):
        grid = _shared_levels(panel) if levels is None else as_levels(levels)
        _require_claimed(panel, grid)
        named = listing([f"{at:g}" for at in grid]) if len(grid) < 10 else f"{len(grid)} levels"
        chosen = Loss(
            "pinball loss",
            partial(_pinball, levels=grid, fair=fair),
            note=f"Pinball loss is averaged over {named}.",
            fair_pinball=fair,
        )
        why = "The models' forecasts differ in form or are unbounded, so they are compared on the levels they share. "
        return replace(chosen, note=why + chosen.note) if loss == "crps" else chosen
    if loss == "interval":
        _require_claimed(panel, central(float(as_levels(level, "level")[0])))
        return Loss(
            f"{level_name(level)} interval score", partial(interval_loss, level=level, fair=fair), fair_pinball=fair
        )
    if loss == "absolute":
        _require_claimed(panel, np.array([0.5]))
        return Loss("absolute error", partial(_absolute, fair=fair), fair_pinball=fair)
    if loss == "squared":
        require_means(panel)
        return Loss("squared error", partial(_squared, fair=fair), 2)
    if loss == "crps":
        return Loss("fair CRPS", _crps)
    if mixed:
        raise InputError(f'loss="{loss}" needs whole distributions, and these forecasts differ in form. Use "pinball".')
    if loss == "qlike":
        return Loss("QLIKE", _qlike, None)
    if below is None and above is None:
        raise InputError('loss="tail" needs a threshold in the target\'s units, such as below=-0.02 or above=0.02.')
    return Loss("tail-weighted fair CRPS", partial(tail_loss, ranges=tail_ranges(below, above)))


def require_means(panel: Panel) -> None:
    for name, form in panel.forms.items():
        if not form.has_mean:
            raise InputError(
                f'Squared error judges the mean, and model "{name}" gives only {form}. Use loss="absolute".'
            )


def _shared_levels(panel: Panel) -> Array:
    forms = panel.forms.values()
    grids = [set(form.levels) - set(form.unbounded_levels) for form in forms if form.kind == "quantiles"]
    candidates = set.intersection(*grids) if grids else DECILES
    shared = [level for level in candidates if not any(form.width > 1 and form.lacks(level) for form in forms)]
    if not shared:
        described = listing([f"{name} has {form}" for name, form in panel.forms.items()])
        raise InputError(
            f"The models share no bounded quantile level: {described}. Forecast a common one, such as 0.5."
        )
    return np.sort(shared)


def _require_claimed(panel: Panel, levels: Array) -> None:
    for name, form in panel.forms.items():
        if (form.kind == "quantiles" or form.width > 1) and (lack := form.lacks(*levels)):
            raise InputError(f'Model "{name}" gives {form}, and this loss {lack}. Choose levels that all models have.')


def _crps(forecast: Marginals) -> Array:
    return forecast.crps_fair


def _pinball(forecast: Marginals, levels: Array, fair: bool) -> Array:
    return forecast.pinball(levels, fair=fair).mean(axis=-1)


def _absolute(forecast: Marginals, fair: bool) -> Array:
    return 2 * _pinball(forecast, np.array([0.5]), fair)


def _squared(forecast: Marginals, fair: bool) -> Array:
    return (forecast.mean - forecast.observed) ** 2 - (forecast.variance_of_mean if fair else 0)


def _qlike(forecast: Marginals) -> Array:
    return np.log(forecast.variance) + (forecast.observed - forecast.mean) ** 2 / forecast.variance
