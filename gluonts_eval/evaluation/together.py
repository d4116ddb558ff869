"""`evaluate`: every verb in one pass over the panel."""

import math
import time
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.calibration import plan_coverage, plan_pit
from gluonts_eval.calibration.intervals import LEVELS
from gluonts_eval.comparison import plan_comparison
from gluonts_eval.comparison.choice_of_loss import CustomLoss, choose_loss
from gluonts_eval.comparison.pairs import pairs_of
from gluonts_eval.engine.losses import central
from gluonts_eval.engine.result import stacked
from gluonts_eval.engine.streaming import Arrays, Cells, PerCase, Plan, path_totals, require_panel, run_all
from gluonts_eval.engine.wording import listing
from gluonts_eval.errors import InputError
from gluonts_eval.evaluation import headline
from gluonts_eval.evaluation.result import Evaluation, Total
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import cycle_length, ticks
from gluonts_eval.scoring import plan_scores
from gluonts_eval.tail_risk import plan_risk, risk

FAN_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def evaluate(
    actuals: Any,
    forecasts: Any = None,
    *,
    baseline: str | None = None,
    loss: str | CustomLoss = "crps",
    scaled: bool = False,
    across: str = "origins",
    min_effect: float = 0.0,
    executor: Executor | None = None,
    unit: str = "",
    is_return: bool = False,
    lead_time: int = 0,
) -> Evaluation:
    """Scores, coverage, PIT and comparisons, and for returns VaR and the horizon's sum, with a verdict on each.

    Give a Panel, or what `Panel.from_gluonts` takes. All pairs of models are compared; `baseline` is put
    second in its pairs, and gives the scores a `skill`. `loss`, `scaled` and `min_effect` are as in `compare`.
    """
    if forecasts is None:
        require_panel(actuals)
        if unit or is_return or lead_time:
            raise InputError("unit, is_return and lead_time belong to the panel. Give them when it is built.")
        panel = actuals
    else:
        panel = Panel.from_gluonts(actuals, forecasts, unit=unit, is_return=is_return, lead_time=lead_time)
    started = time.perf_counter()
    about, levels, notes = panel.about, _levels(panel), []
    plans: dict[str, Plan[Any]] = {
        "scores": plan_scores(panel, baseline=baseline),
        "coverage": plan_coverage(panel, levels, across=across),
        "pit": plan_pit(panel, across=across),
        "item_scores": plan_scores(panel, "item", baseline),
        "item_coverage": plan_coverage(panel, levels, "item"),
        "example": _plan_example(panel),
    }
    if len(panel.models) > 1:
        try:
            chosen = choose_loss(panel, loss)
        except InputError as error:
            if loss != "crps":
                raise
            notes.append(f"The comparison is left out. {error}")
        else:
            plans["comparison"] = plan_comparison(
                panel,
                pairs_of(panel, baseline, every=True),
                chosen,
                across=across,
                scaled=scaled,
                min_effect=min_effect,
            )
    if about.is_return and about.cumulative:
        # Of running sums, `risk` takes only the last, which needs a pass of its own.
        plans["risk"] = Plan([], lambda: risk(panel, across=across, executor=executor))
    elif about.is_return:
        plans["risk"] = plan_risk(panel, across=across)
    total_plans: list[Plan[Any]] = []
    if about.is_return and panel.summable:
        if flat := [name for name, form in panel.forms.items() if not form.paths]:
            notes.append(
                f"The sum over the horizon is left out for {listing(flat)}: without sample paths, steps cannot be "
                "added up."
            )
        if len(flat) < len(panel.models):
            sums = path_totals(panel)
            total_plans = [
                plan_scores(sums),
                plan_coverage(sums, by=None, across=across),
                plan_pit(sums, across=across),
                plan_risk(sums, across=across),
            ]

    results = run_all(panel, list(plans.values()), total_plans, executor)
    parts, total = dict(zip(plans, results, strict=False)), Total(*results[len(plans) :]) if total_plans else None
    comparison, coverage = parts.get("comparison"), parts["coverage"]
    verdicts = _verdicts(panel, parts, total)
    answers = {"Which model is best?": headline.best_model(comparison)} if comparison else {}
    whole = f"Summed over all {about.steps[-1]} steps"
    answers["Can the intervals be trusted?"] = headline.answer(
        verdicts,
        {headline.INTERVALS: "For the sums" if about.cumulative else "Step by step", headline.SUM_INTERVALS: whole},
    )
    if about.is_return:
        answers["Is the value at risk (VaR) safe?"] = headline.answer(
            verdicts, {headline.VAR: whole if about.cumulative else "Step by step", headline.SUM_VAR: whole}
        )

    failures = [f"{name} failed and is left out ({why})." for name, why in about.failures.items()]
    remarks = [f"{name}: {remark}" for name, model in panel.contents.forecasts.items() for remark in model.remarks]
    qualifiers = [*(comparison.notes if comparison else ()), *coverage.notes]
    notes = list(dict.fromkeys([*failures, *qualifiers, *remarks, *notes, *_schedule_notes(panel)]))
    covered = parts["item_coverage"].table
    covered = covered[covered["level"] == covered["model"].map(coverage.main_levels)].drop(columns=["n", "n_unbounded"])
    items = parts["item_scores"].table.merge(covered, "left", on=["model", "item"])
    return Evaluation(
        panel,
        answers,
        verdicts,
        tuple(notes),
        parts["scores"],
        coverage,
        parts["pit"],
        comparison,
        parts.get("risk"),
        total,
        items,
        parts["example"],
        time.perf_counter() - started,
    )


def _levels(panel: Panel) -> list[float]:
    """The usual levels, and the widest own interval of any quantile model that has none of them."""
    levels = set(LEVELS)
    for form in panel.forms.values():
        if all(form.lacks(*central(level)) for level in LEVELS):
            own = [round(1 - 2 * low, 9) for low in form.levels if low < 0.5 and not form.lacks(1 - low)]
            levels |= set(own[:1])
    return sorted(levels)


def _verdicts(panel: Panel, parts: dict[str, Any], total: Total | None) -> pd.DataFrame:
    rows = []
    for model, form in panel.forms.items():
        summed = total if form.paths else None
        questions = (1 + ("risk" in parts)) * (1 + bool(summed))
        rows.append(headline.interval_verdict(model, headline.INTERVALS, parts["coverage"], parts["pit"], questions))
        if summed:
            rows.append(
                headline.interval_verdict(model, headline.SUM_INTERVALS, summed.coverage, summed.pit, questions)
            )
        if "risk" in parts:
            rows.append(headline.var_verdict(model, headline.VAR, parts["risk"], questions))
        if summed:
            rows.append(headline.var_verdict(model, headline.SUM_VAR, summed.risk, questions))
    return pd.DataFrame(rows)


def _schedule_notes(panel: Panel) -> list[str]:
    notes, cycle = [], cycle_length(panel.origins.freq)
    times = np.unique(ticks(panel.column("origin")))
    stride = int(np.gcd.reduce(np.diff(times).round().astype(int))) if len(times) > 2 else 1
    if math.gcd(stride, cycle) > 1:
        notes.append(
            f"A stride of {stride} does not walk through the {cycle}-step season, so each step always falls on the "
            "same "
            "times within it. Differences between steps may be differences between those times."
        )
    provenance = panel.about.provenance
    if provenance.get("training_note") and any(spent["training"] for spent in provenance["seconds"].values()):
        notes.append(provenance["training_note"])
    return notes


def _plan_example(panel: Panel) -> Plan[pd.DataFrame]:
    """The first item's last window among those with the most outcomes: chosen by rule, not for its looks."""
    first = np.flatnonzero(panel.column("item") == panel.items[0])
    row = first[np.lexsort([ticks(panel.column("origin"))[first], np.isfinite(panel.observed[first]).sum(axis=1)])[-1]]
    summed = panel.about.is_return and panel.summable and all(form.paths for form in panel.forms.values())
    case = {"item": panel.column("item").iloc[row], "origin": panel.column("origin").iloc[row]}

    def finish(quantiles: Arrays) -> pd.DataFrame:
        shared = {
            "horizon": panel.about.steps,
            "summed": summed,
            "observed": panel.observed[row].cumsum() if summed else panel.observed[row],
        }
        names = [f"q{level:g}" for level in FAN_LEVELS]
        table = stacked(
            pd.DataFrame({"model": m, **case, **shared, **dict(zip(names, q[0].T, strict=True))})
            for m, q in quantiles.items()
        )
        return table[table["horizon"] <= panel.column("length").iloc[row]]

    return Plan([PerCase(partial(_fan, summed=summed), np.array([row]))], finish)


def _fan(cells: Cells, summed: bool) -> Arrays:
    cells = Cells(cells.panel.cumulative()) if summed else cells
    return {model: cells[model].quantile(FAN_LEVELS) for model in cells.models}
