"""Which loss a comparison uses, so that no model wins by the form of its forecast and no series by its size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.engine.scope import Scope
from gluonts_eval.errors import InputError, option
from gluonts_eval.metrics import DECILES, POWERS, REGISTRY, Forecast, Metric, lack
from gluonts_eval.panel import Panel
from gluonts_eval.stats.arrays import Array
from gluonts_eval.wording import figure, level_name, listing, some

AnyLoss = str | Metric | Callable[[Array, Array], Array]
WIDELY_DIFFERENT = 5


@dataclass(frozen=True)
class Loss:
    metric: Metric
    fair: bool
    """Whether the models differ in sample count or kind. If not, sampling noise costs each about the same."""
    scaled: bool
    stand_ins: Mapping[str, float]
    """By item, a scale for the windows that have no past."""
    seeds: Mapping[str, int]
    notes: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"scaled {self.metric}" if self.scaled else str(self.metric)


def choose_loss(scope: Scope, loss: AnyLoss, scaled: bool | None, min_effect: float = 0, **options: Any) -> Loss:
    """`options` are those of a built-in metric, or None; each metric takes the ones it knows."""
    panel, is_default = scope.panel, isinstance(loss, str) and loss == "crps"
    metric, notes = _metric(panel, loss, options)
    for name, form in panel.forms.items():
        if why := lack(metric, form):
            raise InputError(
                f'Model "{name}" gives {form}, and the {metric} {why}. Choose a loss that all models allow.'
            )
    fair = len({form.width if form.kind == "samples" else 0 for form in panel.forms.values()}) > 1

    if seeded := [f"{name} ({count})" for name, count in panel.seeds.items() if count > 1]:
        notes.append(f"Losses are means over several trainings, and tests allow for how these differ: {some(seeded)}.")

    stand_ins: Mapping[str, float] = {}
    if scaled is None and is_default and not min_effect and not panel.about.is_return:
        sizes = series_sizes(panel).drop(list(scope.flat.items))
        if scaled := bool(sizes.max() > WIDELY_DIFFERENT * sizes[sizes > 0].min()):
            stand_ins = sizes[sizes.index.isin(panel.column("item")[panel.column("scale").isna()])].to_dict()
            notes.append(
                f"The series' sizes run from {figure(sizes[sizes > 0].min(), digits=2)} to "
                f"{figure(sizes.max(), digits=2)}, so each one's loss is divided by its own usual movement. "
                f"{option('scaled', False)} lets the largest decide."
            )
    elif scaled and not POWERS[metric.unit]:
        raise InputError(f"{option('scaled', True)} cannot work: {metric} has no known unit. Compare without it.")
    elif scaled and not (panel.column("scale") > 0).any():
        raise InputError(f"{option('scaled', True)} cannot work: no series has a past that gives a scale.")
    return Loss(metric, fair, bool(scaled), stand_ins, panel.seeds, tuple(notes))


def series_sizes(panel: Panel) -> pd.Series:
    """Each item's usual scale or, where it has no past, the mean change of its outcomes."""
    items, observed = panel.column("item"), panel.observed
    moves = pd.DataFrame(np.abs(np.diff(observed) if observed.shape[1] > 3 else observed)).mean(axis=1)
    past, own = (values.groupby(items, sort=False).median() for values in (panel.column("scale"), moves))
    return past.fillna(own)


def _metric(panel: Panel, loss: AnyLoss, options: dict[str, Any]) -> tuple[Metric, list[str]]:
    if isinstance(loss, Metric):
        return loss, []
    if callable(loss):
        name = getattr(loss, "__name__", "<lambda>")
        return Metric(f"{name if name.isidentifier() else 'custom'} loss", partial(_of_samples, function=loss)), []
    forms, notes = panel.forms.values(), []
    mixed = len({form.levels for form in forms}) > 1 or any(form.unbounded_levels for form in forms)
    if loss == "crps" and mixed:
        loss = "pinball"
        notes.append("The models' forecasts differ in form or are unbounded, so the levels they share are compared.")
    elif mixed and loss in ("tail", "crps_tail", "qlike"):
        raise InputError(f'The loss "{loss}" needs whole distributions, and these differ in form. Use "pinball".')
    if loss == "pinball":
        grid = options["levels"] = _shared_levels(panel) if options.get("levels") is None else options["levels"]
        named = listing([f"{at:g}" for at in grid]) if len(grid) < 10 else f"{len(grid)} levels"
        notes.append(f"Pinball loss is averaged over {named}.")
    known = REGISTRY[loss].options if loss in REGISTRY else {}
    given = {key: value for key, value in options.items() if key in known and value is not None}
    metric = Metric.named("crps_fair" if loss == "crps" else loss, **given)
    if loss in ("interval", "interval_score"):
        metric = replace(metric, title=f"{level_name(metric.options['level'])} {metric}")
    return metric, notes


def _of_samples(forecast: Forecast, function: Callable[[Array, Array], Array]) -> Array:
    return function(forecast.observed, forecast.samples)


def _shared_levels(panel: Panel) -> Sequence[float]:
    forms = panel.forms.values()
    grids = [set(form.levels) - set(form.unbounded_levels) for form in forms if form.kind == "quantiles"]
    candidates = set.intersection(*grids) if grids else DECILES
    shared = [level for level in candidates if not any(form.width > 1 and form.lacks(level) for form in forms)]
    if not shared:
        described = listing([f"{name} has {form}" for name, form in panel.forms.items()])
        raise InputError(
            f"The models share no bounded quantile level: {described}. Forecast a common one, such as 0.5."
        )
    return sorted(shared)
