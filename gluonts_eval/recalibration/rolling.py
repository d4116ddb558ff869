"""The `recalibrate` verb: each origin is repaired with what was known at that origin."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from gluonts_eval.panel import Panel
from gluonts_eval.panel.forecasts import Derived
from gluonts_eval.panel.periods import ticks
from gluonts_eval.panel.subsets import take
from gluonts_eval.panel.validation import leave_out
from gluonts_eval.recalibration.learning import MEMORY, WARM_UP, learners, too_short
from gluonts_eval.recalibration.methods import CONFORMAL_LEVELS, Repair
from gluonts_eval.stats.arrays import Array


def recalibrate(
    panel: Panel,
    *,
    method: str,
    by: str | None = None,
    levels: Sequence[float] = CONFORMAL_LEVELS,
    warm_up: int = WARM_UP,
    memory: int = MEMORY,
    executor: Executor | None = None,
) -> Panel:
    """The same models, repaired out of sample, on the origins that have `warm_up` finished windows behind them.

    "temperature" stretches each forecast about its median, and "isotonic" reshapes it; both keep paths
    and, for returns, repair the horizon's sum too. "conformal" and "aci" give quantiles at `levels`.
    Each step learns on its own, from all items' last `memory` origins; `by="regime"` learns for each regime.
    """
    models = learners(panel, method, by, levels, warm_up, memory, executor)
    moments, slots = np.unique(ticks(panel.column("origin")), return_inverse=True)
    ready, unscaled, forecasts = np.ones(len(panel), bool), np.zeros(len(panel), bool), {}
    for name, learner in models.items():
        tables = learner.parameters(moments)
        regimes = pd.Index(tables).get_indexer(panel.column("regime")) if by else 0
        table, rows = np.concatenate(list(tables.values())), regimes * len(moments) + slots
        usable = ~np.isnan(table).any(axis=(1, 2))
        ready &= usable[rows]
        unscaled |= learner.repair.needs_scale & ~(panel.column("scale") > 0).to_numpy()
        raw = panel.contents.forecasts[name]
        source = Derived(
            raw.source, partial(_apply, repair=learner.repair, table=table), (panel.column("scale").to_numpy(), rows)
        )
        form = learner.repair.output_form(table[np.unique(rows[usable[rows]])])
        forecasts[name] = replace(
            raw, form=form, source=source, notes=(f"Recalibrated by the {method} method.", *raw.notes)
        )
    if not ready.any():
        raise too_short(panel, warm_up, panel.overlap)
    excluded = {**panel.about.excluded, "used only to learn the repair": int((~ready).sum())}
    contents = panel.contents._replace(forecasts=forecasts, about=replace(panel.about, excluded=excluded))
    repaired = take(contents, np.flatnonzero(ready))
    return Panel(leave_out(repaired, unscaled[ready], "a point forecast with no past movement to size its interval by"))


def _apply(values: Array, scale: Array, rows: Array, *, repair: Repair, table: Array) -> Array:
    return repair.apply(values, scale, table[rows])
