"""The `recalibrate` verb: each origin is repaired with what was known at that origin."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import name_some
from gluonts_eval.panel import Panel
from gluonts_eval.panel.forecasts import Derived
from gluonts_eval.panel.periods import ticks
from gluonts_eval.recalibration.learning import ALL_CASES, MEMORY, WARM_UP, Learner, learners, too_short
from gluonts_eval.recalibration.methods import Repair
from gluonts_eval.stats.arrays import Array

# In place of a row of parameters: no series has enough past yet, or none that resembles this one.
WARMING_UP, NO_PEERS = -1, -2
BLOCK_VALUES = 2**18


def recalibrate(
    panel: Panel,
    *,
    method: str,
    by: str | None = None,
    levels: Sequence[float] | None = None,
    warm_up: int = WARM_UP,
    memory: int = MEMORY,
    executor: Executor | None = None,
) -> Panel:
    """Repair each forecast with the outcomes that were known at its origin, so the result is out of sample.

    Each step learns on its own. Series learn together only while the model's errors on them look alike, so a
    series on which the model fails does not spoil the repair of the others.

    Args:
        panel: The forecasts. Every model in it is repaired.
        method: "temperature" stretches each forecast about its median, and "isotonic" reshapes it. Both keep
            paths and, for returns, repair the horizon's sum too. "conformal" and "aci" give quantiles, also for
            point forecasts; "aci" steers them by recent misses.
        by: "regime" learns a repair for each regime, once it has enough past of its own.
        levels: The quantiles that "conformal" and "aci" give.
        warm_up: How many finished windows to learn from before the first repair. Twice as many from 20 or more
            series that do not move together will also do, however few their dates.
        memory: How many of the latest origins to learn from.
        executor: Spreads the pass over the forecasts across workers.

    Returns:
        A panel of the same models, on the cases after the warm-up. The others are counted as left out.

    Raises:
        InputError: If no case has enough past, an option is not valid, or the method does not suit a model's form.

    Examples:
        >>> repaired = ge.recalibrate(panel.select(models="narrow"), method="temperature")
        >>> held = ge.coverage(repaired, levels=[0.9], by=None).table["coverage"]
        >>> bool(0.85 < held[0] < 0.95)
        True
    """
    if max(panel.seeds.values()) > 1:
        options: dict[str, Any] = {
            "by": by,
            "levels": levels,
            "warm_up": warm_up,
            "memory": memory,
            "executor": executor,
        }
        return panel.each_training(lambda one: recalibrate(one, method=method, **options))
    models = learners(panel, method, by, levels, warm_up, memory, executor)
    scale = panel.column("scale").to_numpy()
    early, alone, unscaled = np.zeros((3, len(panel)), bool)
    forecasts = {}
    for name, learner in models.items():
        table, rows, apart = _walk(learner, ticks(panel.column("origin")), scale == 0)
        early |= rows == WARMING_UP
        alone |= rows == NO_PEERS
        if (early | alone).all():
            raise too_short(panel, warm_up, panel.overlap)
        unscaled |= learner.repair.needs_scale & ~(scale > 0)
        raw, note = panel.forecasts[name], f"Recalibrated by the {method} method."
        if apart:
            note += f" Its errors on {name_some(apart)} are unlike the rest, and were learnt from apart."
        source = Derived(raw.source, partial(_apply, repair=learner.repair, table=table), (scale, panel.expected, rows))
        form = learner.repair.output_form(table)
        forecasts[name] = replace(raw, form=form, source=source, repair=method, notes=(note, *raw.notes))
    excluded = {**panel.about.excluded, "used only to learn the repair": int(early.sum())}
    repaired = panel.changed(forecasts=forecasts, excluded=excluded).take(np.flatnonzero(~early))
    repaired = repaired.without(alone[~early], "too little past of its own to repair, and no series like it")
    return repaired.without(unscaled[~early & ~alone], "a point forecast with no past movement to size its interval by")


def _walk(learner: Learner, times: Array, flat: Array) -> tuple[Array, Array, list[str]]:
    """The parameters that were used, each case's row among them, and the series that ended up apart."""
    at_moment = pd.Series(times).groupby(times).indices
    moments = np.array(sorted(at_moment))
    table: list[Array] = []
    rows, apart = np.full(len(times), WARMING_UP), np.zeros(len(learner.items), bool)
    for moment, estimates in zip(moments, learner.estimates_at(moments), strict=True):
        if not estimates.groups:
            continue
        cases = at_moment[moment]
        groups = estimates.group_of[learner.series_of_case[cases]]
        # A series that has never moved has no scores to find its peers by, and nothing to lose.
        groups[(groups < 0) & flat[cases]] = 0
        rows[cases] = NO_PEERS
        regimes = learner.regime_of_case[cases]
        for group, regime in dict.fromkeys(zip(groups.tolist(), regimes.tolist(), strict=True)):
            if group >= 0:
                rows[cases[(groups == group) & (regimes == regime)]] = len(table)
                table.append(estimates.groups[group].get(regime, estimates.groups[group][ALL_CASES]))
        apart = estimates.group_of > 0
    return np.array(table), rows, learner.items[apart].tolist()


def _apply(values: Array, scale: Array, is_open: Array, rows: Array, *, repair: Repair, table: Array) -> Array:
    """A few cases at a time, because a repair works on many copies of them."""
    size = max(BLOCK_VALUES // math.prod(values.shape[1:]), 1)
    blocks = [slice(first, first + size) for first in range(0, len(values) or 1, size)]
    return np.concatenate([repair.apply(values[own], scale[own], is_open[own], table[rows[own]]) for own in blocks])
