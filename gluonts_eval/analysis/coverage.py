"""The `coverage` verb."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.checks.status import FAULT, TOO_NARROW, TOO_WIDE, judge_band, weigh
from gluonts_eval.engine.grouping import Across, Arrays, By
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.streaming import Cells, Plan, Sums, run
from gluonts_eval.engine.tally import Tally, tested_across
from gluonts_eval.panel import Panel
from gluonts_eval.present.formats import Style, level_name, percent
from gluonts_eval.present.result import Figure, MaybeAxes, Result
from gluonts_eval.stats.arrays import INTERVAL_LEVELS, Array, as_levels, central

TOLERANCE, MAIN_LEVEL, MILD_LEVEL = 0.03, 0.9, 0.8


@dataclass(frozen=True, repr=False, eq=False)
class Coverage(Result):
    """The result of `coverage`. docs/results.md describes the columns of its `table`."""

    overall: pd.DataFrame
    """The same columns as `table`, pooled over all cells."""
    over_time: pd.DataFrame
    """Coverage at each origin."""
    main_levels: dict[str, float]
    """For each model that has one, the level nearest 90% that it really forecasts."""
    by_series: pd.DataFrame | None = None

    title = "Coverage of central intervals"

    def plot(self, ax: MaybeAxes = None, *, level: float | None = None) -> Figure:
        """Coverage with its interval, one panel a level. Given `ax`, one `level`: by default the nearest to 90%."""
        from gluonts_eval.present.charts import calibration

        return calibration.coverage(self.table, self.style, level, ax)

    def plot_width(self, ax: MaybeAxes = None, *, level: float | None = None) -> Figure:
        """The mean width of the interval at `level`, by horizon unless `by` said otherwise, on `ax` if given."""
        from gluonts_eval.present.charts import calibration

        return calibration.width(self.table, self.style, level, ax)

    def plot_rolling(self, ax: MaybeAxes = None, *, level: float | None = None, window: int = 30) -> Figure:
        """Coverage at `level` over the last `window` origins, through time, on `ax` if given."""
        from gluonts_eval.present.charts import calibration

        return calibration.rolling(self.over_time, self.style, level, window, ax)


def coverage(
    panel: Panel,
    *,
    levels: Sequence[float] = INTERVAL_LEVELS,
    by: By = "horizon",
    across: Across = "auto",
    tolerance: float = TOLERANCE,
    executor: Executor | None = None,
) -> Coverage:
    """How often each central interval held the outcome, with a 95% interval that respects overlap.

    Args:
        panel: The forecasts and their outcomes.
        levels: Of the intervals, such as 0.9 for 90%.
        by: "horizon", "item", "origin", "regime", a name from `with_labels`, a list of these, or None.
        across: Where uncertainty comes from. "origins" is the windows; "items" the series, taken as unrelated;
            "auto" the windows or, on short runs, the series, allowing for how they move together.
        tolerance: The gap from the level that does no harm. It is cut to half the level's miss rate if that is less.
        executor: Shares the work among its workers.

    Returns:
        A row and a verdict for each model, level and group.

    Raises:
        InputError: For a level outside 0 to 1, or a name that is not known.

    Examples:
        >>> ge.coverage(panel, levels=[0.9], by=None).table["verdict"][1]
        'fault: too narrow'
    """
    return run(panel, plan_coverage(Scope(panel, across), levels, by, tolerance), executor)


def plan_coverage(
    scope: Scope,
    levels: Sequence[float] = INTERVAL_LEVELS,
    by: By = "horizon",
    tolerance: float = TOLERANCE,
    *,
    each_series: bool = False,
) -> Plan[Coverage]:
    panel, grid = scope.panel, as_levels(levels).tolist()
    as_levels(tolerance, "tolerance")
    groupings = [scope.grouping(by), scope.grouping(), *([scope.each_series] if each_series else [])]

    def finish(tallies: list[Tally]) -> Coverage:
        table, overall, *by_series = (coverage_table(panel, tally, grid, tolerance) for tally in tallies)
        nearest_last = sorted(grid, key=lambda level: -abs(level - MAIN_LEVEL))
        main = {m: at for m, form in panel.forms.items() for at in nearest_last if not form.lacks(*central(at))}
        notes = scope.notes(tallies[1], overall["across"])
        summary = (*_summary(table, overall, main), *notes)
        over_time = _over_time(panel, tallies[1], grid)
        return Coverage(table, summary, Style.of(panel, groupings[0].by), notes, overall, over_time, main, *by_series)

    return Plan([Sums(partial(_measure, levels=grid), groupings)], finish)


def describe(row: Any) -> str:
    """One row of the table in words."""
    held = f"{level_name(row.level)} interval held {percent(row.coverage)} of outcomes"
    if abs(row.coverage - row.coverage_untied) >= 0.002:
        held += f", or {percent(row.coverage_untied)} once outcomes that tie with its ends are shared out"
    if np.isfinite(row.ci_low):
        held += f" (95% interval {percent(row.ci_low)} to {percent(row.ci_high)})"
    return held


def _measure(cells: Cells, levels: list[float]) -> Arrays:
    arrays: Arrays = {}
    every = sorted({*levels, MILD_LEVEL})
    bounds = np.concatenate([central(level) for level in every])
    for model in cells.models:
        given, judged = cells[model], cells.as_observed(model)
        ends = np.moveaxis(given.quantile(bounds), -1, 0).copy()
        judged_ends = ends if judged is given else np.moveaxis(judged.quantile(bounds), -1, 0)
        for place, level in enumerate(every):
            lower, upper = ends[2 * place : 2 * place + 2]
            arrays[model, level] = np.stack(
                [given.inside(lower, upper), upper - lower, np.isinf(upper - lower)], axis=-1
            )
            lower, upper = judged_ends[2 * place : 2 * place + 2]
            arrays[model, level, "least"], arrays[model, level, "most"] = judged.misses(lower, upper, level)
    return arrays


def _misses(tally: Tally, keys: list[tuple[str, float]]) -> Array:
    """Each tail shares out its own ties: one cannot make up for the other."""
    least, most = (tally.stack([(*key, reading) for key in keys]) for reading in ("least", "most"))
    return tally.nearest(least, most, np.array([[(1 - level) / 2] for _, level in keys])).sum(axis=-1)


def coverage_table(panel: Panel, tally: Tally, grid: list[float], tolerance: float) -> pd.DataFrame:
    keys, forms = list(product(panel.models, grid)), panel.forms
    models, levels = [model for model, _ in keys], np.array([level for _, level in keys])
    hits, widths, unbounded = np.moveaxis(tally.stack(keys), -1, 0)
    misses = _misses(tally, keys)
    mild = tally.stack([(model, MILD_LEVEL, "least") for model in models]).sum(axis=-1)
    rate = tally.rate(partial(_misses, keys=keys), models, np.where(levels > MILD_LEVEL, mild, misses))

    # GluonTS defines a quantile forecast between its levels, but the model made no such claim.
    lacks = np.array([forms[model].lacks(*central(level)) for model, level in keys], object)
    interpolated = np.array([bool(forms[m].levels) and forms[m].reaches(*central(level)) for m, level in keys])
    claimed, defined = np.where(lacks == "", 1, np.nan), np.where((lacks == "") | interpolated, 1, np.nan)
    high, low = ((1 - end) * claimed for end in rate.interval())
    p_value, held = rate.p_value(1 - levels) * claimed, (1 - rate.estimate) * defined
    slack = np.minimum(tolerance, (1 - levels) / 2)
    verdicts = judge_band(held, (low, high), p_value, (levels - slack, levels + slack), (TOO_NARROW, TOO_WIDE), lacks)
    return tally.frame(
        {"model": models, "level": levels.tolist()},
        coverage=tally.mean(hits) * defined,
        gap=tally.mean(hits) * defined - levels,
        ci_low=low,
        ci_high=high,
        width=tally.mean(widths) * defined,
        n=tally.cells,
        p_value=p_value,
        **verdicts,
        coverage_untied=held,
        n_unbounded=tally.total(unbounded).astype(int),
        across=tested_across(rate),
    )


def _over_time(panel: Panel, pooled: Tally, grid: list[float]) -> pd.DataFrame:
    keys, forms, slots = list(product(panel.models, grid)), panel.forms, pooled.origins.observed(0)
    claimed = [np.nan if forms[model].lacks(*central(level)) else 1 for model, level in keys]
    cells = pooled["cells"][slots]
    held = (1 - _misses(pooled, keys)[slots] / cells[:, None]) * claimed
    table = pd.DataFrame(keys, columns=["model", "level"]).merge(
        pd.DataFrame({"origin": pooled.periods(slots, panel.origins.freq), "n": cells.astype(int)}), "cross"
    )
    return table.assign(coverage=held.T.ravel())


def _summary(table: pd.DataFrame, overall: pd.DataFrame, main: dict[str, float]) -> list[str]:
    tested = table[table["p_value"].notna()]
    counts = tested.groupby("model")["p_value"].transform("size")
    firm = weigh(tested["p_value"] * counts, tested["fault"]) == FAULT
    faults = pd.DataFrame({"rows": 1, "alone": tested["status"] == FAULT, "firm": firm & (tested["status"] == FAULT)})
    faults = faults.groupby(tested["model"]).sum()
    sentences: dict[str, str] = {}
    for row in overall.itertuples():
        if row.model not in main:
            sentences.setdefault(row.model, f"{row.model} is {row.verdict}.")
        elif row.level == main[row.model]:
            text = f"{row.model}: its {describe(row)}; {row.verdict}."
            rows, alone, proven = faults.loc[row.model] if row.model in faults.index else (0, 0, 0)
            if len(table) > len(overall) and alone:
                text += f" {alone} of its {rows} rows show a fault; {proven} once their number is allowed for."
            if row.n_unbounded:
                text += f" In {row.n_unbounded:,} of {row.n:,} cells the interval is unbounded."
            sentences[row.model] = text
    return list(sentences.values())
