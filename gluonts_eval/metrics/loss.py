"""Which loss a comparison uses, so that no model wins by the form of its forecast and no series by its size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gluonts_eval.constants import WIDELY_DIFFERENT
from gluonts_eval.engine.streaming import Cells
from gluonts_eval.errors import InputError, option
from gluonts_eval.metrics.builtin import DECILES, require_history, with_options
from gluonts_eval.metrics.metric import POWERS, Forecast, Metric, lack, measure
from gluonts_eval.panel import Panel
from gluonts_eval.present.formats import level_name, listing, some
from gluonts_eval.stats.arrays import Array

AnyLoss = str | Metric | Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Loss:
    metric: Metric
    scaled: bool
    notes: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"scaled {self.metric}" if self.scaled else str(self.metric)

    def sizes(self, cells: Cells) -> Array:
        """What scaling divides each case's loss by, (case, 1)."""
        return cells.positive("usual_size") ** (POWERS[self.metric.unit] * (1 + self.metric.root))

    def measure(self, cells: Cells, model: str) -> tuple[Array, Array, Array]:
        """As `metrics.measure`, scaled if this loss is."""
        losses, per, counted = measure(self.metric, Forecast(cells, model))
        if not np.isfinite(losses).all():
            row, step = np.argwhere(~np.isfinite(losses))[0]
            raise InputError(
                f'The {self.metric} of model "{model}" is {losses[row, step]} for '
                f"{cells.panel.fan(row, 0).title}, step {cells.panel.about.steps[step]}. "
                "Choose a loss that is finite for every forecast."
            )
        return losses / self.sizes(cells) if self.scaled else losses, per, counted


def choose_loss(panel: Panel, loss: AnyLoss, scaled: bool | None, min_effect: float = 0, **options: Any) -> Loss:
    """`options` are those of a built-in metric, or None."""
    metric, notes = _metric(panel, loss, options)
    if metric.signed:
        raise InputError(f"A lower {metric} is not a better one, so it cannot rank models. Read it from score().")
    require_history(metric, panel)
    for name, form in panel.forms.items():
        if why := lack(metric, form):
            raise InputError(
                f'Model "{name}" gives {form}, and the {metric} {why}. Choose a loss that all models allow.'
            )
    if "fair" in metric.options and len({form.width * (form.kind == "samples") for form in panel.forms.values()}) > 1:
        # With equal counts, the noise of sampling costs each model about the same.
        metric = replace(metric, options={**metric.options, "fair": True})
        notes.append(f"The models differ in their number of samples, so the {metric} is corrected for drawing few.")
    if seeded := [f"{name} ({count})" for name, count in panel.seeds.items() if count > 1]:
        notes.append(f"Losses are means over several trainings, and tests allow for how these differ: {some(seeded)}.")
    if scaled is None and loss == "crps" and not min_effect and (scaled := differ_in_size(panel)):
        notes.append(
            "The series differ widely in size, so each one's loss is divided by its own usual movement. "
            f"{option('scaled', False)} lets the largest decide."
        )
    elif scaled and not POWERS[metric.unit]:
        raise InputError(f"{option('scaled', True)} cannot work: {metric} has no known unit. Compare without it.")
    return Loss(metric, bool(scaled), tuple(notes))


def differ_in_size(panel: Panel) -> bool:
    """Whether the largest series would decide a loss that is not scaled. Returns are comparable as they are."""
    sizes = panel.column("usual_size").groupby(panel.column("item")).median().drop(list(panel.set_aside))
    return bool(sizes.max() > WIDELY_DIFFERENT * sizes.min()) and not panel.about.is_return


def _metric(panel: Panel, loss: AnyLoss, options: dict[str, Any]) -> tuple[Metric, list[str]]:
    if not isinstance(loss, str):
        with_options([], options)
    if isinstance(loss, Metric):
        return loss, []
    if callable(loss):
        name = getattr(loss, "__name__", "<lambda>")
        return Metric(f"{name if name.isidentifier() else 'custom'} loss", partial(_of_samples, function=loss)), []
    forms, notes = panel.forms.values(), []
    mixed = len({form.levels for form in forms}) > 1 or any(form.unbounded_levels for form in forms)
    if loss == "crps" and (mixed or not all(form.reaches(0.5) for form in forms)):
        loss = "pinball"
        notes.append("The models' forecasts differ in form or are unbounded, so the levels they share are compared.")
    elif mixed and loss in ("tail", "crps_tail"):
        raise InputError(f'The loss "{loss}" needs whole distributions, and these differ in form. Use "pinball".')
    if loss == "pinball":
        grid = options["levels"] = _shared_levels(panel) if options.get("levels") is None else options["levels"]
        named = listing([f"{at:g}" for at in grid]) if len(grid) < 10 else f"{len(grid)} levels"
        notes.append(f"Pinball loss is averaged over {named}.")
    [metric] = with_options(["crps_fair" if loss == "crps" else loss], options)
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
