"""What a report shows of single forecasts: the quantiles of a bounded set of cases, and each model's worst misses."""

from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd

from gluonts_eval.engine.grouping import Arrays
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.streaming import Cells, PerCase, Plan
from gluonts_eval.metrics.loss import differ_in_size
from gluonts_eval.panel import Panel
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.periods import ticks
from gluonts_eval.stats.arrays import Array, central

MOST_VALUES, MOST_CASES, FEWEST_WINDOWS, WORST = 2_400_000, 4_000, 10, 10
LOW, INNER_LOW, MEDIAN, INNER_HIGH, HIGH = PLACES = range(5)
OUTCOME = None


@dataclass(frozen=True, eq=False)
class Fans:
    """A fan is (step, 5): the ends of an interval and of the 50% one, around the median, in rising order.

    What a model does not claim is NaN.
    """

    panel: Panel
    rows: Array
    """The cases that are kept for every model."""
    fans: dict[str, dict[int, Array]]
    """By model and case: those, and the model's own worst misses."""
    levels: dict[str, float]
    """Of each model's outer interval."""
    worst: pd.DataFrame
    """Each model's worst windows, the worst first, with the step that fell furthest from the median."""
    sums: Arrays = field(default_factory=dict)
    """From `plan_sum_fans`, if the sum over the horizon is judged."""


def plan_fans(scope: Scope) -> Plan[Fans]:
    panel, rows, scaled = scope.panel, _bounded(scope.panel), differ_in_size(scope.panel)

    def finish(kept: Arrays, misses: Arrays) -> Fans:
        fans, records = {}, []
        for model in panel.models:
            fans[model] = dict(zip(rows.tolist(), kept[model], strict=True))
            for row in _largest(misses[model, "size"]):
                fans[model][row] = misses[model, "fan"][row]
                records.append((model, row, *_miss(panel, row, fans[model][row]), *misses[model, "scores"][row]))
        columns = ["model", "row", "item", "origin", "horizon", "observed", "low", "median", "high", "crps", "scaled"]
        outer = {model: _outer_level(form) for model, form in panel.forms.items()}
        return Fans(panel, rows, fans, outer, pd.DataFrame(records, columns=columns))

    return Plan([PerCase(_fans, rows), PerCase(partial(_misses, scaled=scaled))], finish)


def plan_sum_fans() -> Plan[Arrays]:
    """For `path_totals`: every case's fan of one step, by model, and its outcome under OUTCOME."""
    return Plan([PerCase(_sum_fans)], dict)


def _bounded(panel: Panel) -> Array:
    """All cases if there is room, or else the latest windows of the first series."""
    room = int(np.clip(MOST_VALUES // (len(panel.models) * len(panel.about.steps) * len(PLACES)), 1, MOST_CASES))
    if len(panel) <= room:
        return np.arange(len(panel))
    series = min(len(panel.items), max(room // min(panel.windows, FEWEST_WINDOWS), 1))
    items = pd.factorize(panel.column("item"))[0]
    recency = pd.Series(ticks(panel.column("origin"))).groupby(items).rank(ascending=False)
    return np.flatnonzero((items < series) & (recency <= room // series))


@cache
def _outer_level(form: Form) -> float:
    """90%, or the nearest that the model really forecasts."""
    own = [round(1 - 2 * low, 9) for low in form.levels if low < 0.5] or [0.9, 0.8, 0.5]
    claimed = [level for level in own if not form.lacks(*central(level))]
    return min(claimed, key=lambda level: abs(level - 0.9), default=np.nan)


def _fan(cells: Cells, model: str) -> Array:
    form = cells.forms[model]
    outer = _outer_level(form)
    low, high = central(0.9 if np.isnan(outer) else outer)
    fan = cells[model].quantile(np.array([low, 0.25, 0.5, 0.75, high])).astype(float)
    if np.isnan(outer):
        fan[..., [LOW, HIGH]] = np.nan
    if not outer > 0.5 or form.lacks(0.25, 0.75):
        fan[..., [INNER_LOW, INNER_HIGH]] = np.nan
    fan[~cells.panel.expected] = np.nan
    return fan


def _fans(cells: Cells) -> Arrays:
    return {model: _fan(cells, model) for model in cells.models}


def _sum_fans(cells: Cells) -> Arrays:
    return _fans(cells) | {OUTCOME: cells.observed}


def _misses(cells: Cells, scaled: bool) -> Arrays:
    """The worst of all are among each chunk's worst, so only those keep their fans, and no file is read twice."""
    seen, arrays = np.isfinite(cells.observed), Arrays()
    scale = np.where(cells.panel.column("is_flat"), np.nan, cells.panel.column("usual_size")) if scaled else np.nan
    for model in cells.models:
        crps = np.where(seen, cells[model].crps_fair, 0).sum(axis=1)
        scores = np.c_[crps, crps / scale] / seen.sum(axis=1, keepdims=True)
        size, fans = crps / scale if scaled else crps, np.full(len(crps), None)
        every = _fan(cells, model)
        for row in _largest(size):
            fans[row] = every[row].copy()
        arrays |= {(model, "size"): size, (model, "scores"): scores, (model, "fan"): fans}
    return arrays


def _largest(sizes: Array) -> list[int]:
    known = np.flatnonzero(np.isfinite(sizes) & (sizes > 0))
    return known[np.argsort(-sizes[known], kind="stable")[:WORST]].tolist()


def _miss(panel: Panel, row: int, fan: Array) -> tuple[object, ...]:
    observed, cases = panel.observed[row], panel.contents.cases
    step = np.nan_to_num(np.abs(observed - fan[:, MEDIAN]), nan=-1).argmax()
    place = cases["item"].iloc[row], cases["origin"].iloc[row], panel.about.steps[step]
    return *place, observed[step], *fan[step, [LOW, MEDIAN, HIGH]]
