"""All verbs and questions in one pass over a panel."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare.pairs import pairs_of
from gluonts_eval.analysis.compare.result import Comparison
from gluonts_eval.analysis.compare.verb import plan_comparison
from gluonts_eval.analysis.coverage import Coverage, plan_coverage
from gluonts_eval.analysis.monitor.verb import Monitor, alarms, plan_monitor, together, watch_portfolio
from gluonts_eval.analysis.pit import Pit, plan_pit
from gluonts_eval.analysis.risk import Risk, plan_risk, with_holding
from gluonts_eval.analysis.score import Scores, plan_scores
from gluonts_eval.checks.intervals import main_level
from gluonts_eval.checks.tails import VAR_LEVELS, tail_shares
from gluonts_eval.engine.grouping import Across, Arrays
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.spans import STEPS, TOTAL, Span
from gluonts_eval.engine.streaming import Cells, PerCase, Plan, as_one, path_totals, run, run_all
from gluonts_eval.errors import InputError
from gluonts_eval.metrics.loss import AnyLoss, choose_loss
from gluonts_eval.metrics.metric import Metric
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import cycle_length, ticks
from gluonts_eval.portfolio.holding import Holding, holdings_of
from gluonts_eval.present.formats import listing, some
from gluonts_eval.stats.arrays import INTERVAL_LEVELS, central
from gluonts_eval.stats.inference import ALPHA
from gluonts_eval.verdicts.judging import Answer, plan_answer, verdict_table
from gluonts_eval.verdicts.questions import QUESTIONS

# The level between these two is only shown. Judging it too would add false alarms, and find little more.
JUDGED_LEVELS = (0.99, 0.95)
NOTHING: Plan[Any] = Plan([], lambda: None)


@dataclass(frozen=True)
class Options:
    """Those of `evaluate`."""

    baseline: str | None = None
    loss: AnyLoss = "crps"
    metrics: Sequence[Metric] = ()
    scaled: bool | None = None
    across: Across = "auto"
    min_effect: float = 0
    executor: Executor | None = None
    var_levels: Sequence[float] | None = None
    weights: dict[str, float] | None = None


class Results(NamedTuple):
    """The verbs' results for one span."""

    scores: Scores
    coverage: Coverage
    pit: Pit
    risk: Risk | None


@dataclass(frozen=True, eq=False)
class Evidence:
    panel: Panel
    results: dict[Span, Results]
    answers: list[Answer]
    comparison: Comparison | None
    with_raw: dict[str, Comparison | None]
    """Each repaired model against the one that it repairs."""
    monitor: Monitor
    each_case: dict[Span, Arrays]
    """What the report shows of single forecasts. See `_each_case`."""
    holding: Holding | None
    """The portfolio over the longest span."""
    notes: list[str]

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        return verdict_table(self.answers)


def repaired_models(panel: Panel) -> dict[str, str]:
    """For each model that is a repair of another in the panel, that other."""
    models = panel.forecasts
    raw = {model.lineage: name for name, model in reversed(list(models.items())) if not model.repair}
    return {name: raw[model.lineage] for name, model in models.items() if model.repair and model.lineage in raw}


def gather(panel: Panel, options: Options, each_step: bool = True, earlier: Holding | None = None) -> Evidence:
    """Without `each_step`, a portfolio is judged only over the longest span, which is all that chooses a model.

    `earlier` is as for `hold`.
    """
    scope, repaired = Scope(panel, options.across), repaired_models(panel)
    raw = [model for model in panel.models if model not in repaired]
    # Each repair meets its raw model alone, so that it changes neither the loss nor the p-values of the others.
    groups = [raw if len(raw) > 1 else panel.models, *([name, own] for name, own in repaired.items())]
    comparisons, why_not = zip(*(_plan_comparison(scope, models, options) for models in groups), strict=True)
    watch_steps, watch_sums = plan_monitor(panel, options.var_levels)
    on_steps, on_sums = [_plan_span(scope, STEPS, options), as_one(comparisons), *watch_steps], []
    if watch_sums:
        on_sums = [*watch_sums, _plan_span(Scope(path_totals(panel), options.across), TOTAL, options)]

    steps, (comparison, *with_raw), *watched = run_all(panel, on_steps, on_sums, options.executor)
    spans = {STEPS: steps, TOTAL: watched.pop()} if on_sums else {STEPS: steps}
    monitor, holding = alarms(panel, watched, options.var_levels), None
    if options.weights:
        of_portfolio, holding = _on_portfolio(panel, options.weights, options, each_step, earlier)
        spans |= of_portfolio
        monitor = together(monitor, watch_portfolio(holding.panel, options.var_levels))

    answers = [answer for found in spans.values() for answer in found.answers]
    return Evidence(
        panel,
        {span: found.results for span, found in spans.items()},
        sorted(answers, key=lambda answer: (answer.span.is_portfolio, QUESTIONS.index(answer.question))),
        comparison,
        dict(zip(repaired, with_raw, strict=True)),
        monitor,
        {span: found.each_case for span, found in spans.items()},
        holding,
        [why_not[0], *_notes(panel), *(holding.notes if holding else ())],
    )


class _OnSpan(NamedTuple):
    results: Results
    each_case: Arrays
    answers: list[Answer]


def _on_portfolio(
    panel: Panel, weights: dict[str, float], options: Options, each_step: bool, earlier: Holding | None
) -> tuple[dict[Span, _OnSpan], Holding]:
    """With the holding over the longest span."""
    spans, shares = {}, tail_shares(options.var_levels or VAR_LEVELS)
    for holding in holdings_of(panel, weights, shares, each_step, options.executor, earlier):
        span = Span(is_total=holding.panel.about.cumulative != panel.about.cumulative, is_portfolio=True)
        found = run(holding.panel, _plan_span(Scope(holding.panel), span, options), options.executor)
        risk = found.results.risk and with_holding(found.results.risk, holding)
        spans[span] = found._replace(results=found.results._replace(risk=risk))
    notes = [*holding.notes, *(f"The portfolio: {note}" for note in found.results.coverage.notes)]
    if others := [name for name in panel.models if name not in holding.panel.models]:
        notes.append(f"The portfolio is left out for {some(others)}: it needs sample paths.")
    return spans, holding._replace(notes=tuple(notes))


def _plan_span(scope: Scope, span: Span, options: Options) -> Plan[_OnSpan]:
    panel, levels = scope.panel, sorted(options.var_levels or JUDGED_LEVELS, reverse=True)
    has_risk = panel.about.is_return or options.var_levels is not None
    questions = [question for question in QUESTIONS if has_risk or not question.of_risk]
    # Returns are judged twice, by step and summed, so the two share the risk of a false alarm.
    alpha = ALPHA / 2 if panel.about.is_return and panel.about.steps[-1] > 1 else ALPHA
    # Of running sums, only the last is judged for risk, in a pass of its own.
    is_running = panel.about.cumulative and len(panel.about.steps) > 1
    last = Scope(panel.select(horizon=panel.about.steps[-1]), scope.across) if is_running else scope

    def on_last(plan: Plan[Any]) -> Plan[Any]:
        return Plan([], partial(run, last.panel, plan, options.executor)) if is_running else plan

    baseline = options.baseline if options.baseline in panel.models else None
    own_levels = [
        main_level(form) for form in panel.forms.values() if all(form.lacks(*central(at)) for at in INTERVAL_LEVELS)
    ]
    plans: list[Plan[Any]] = [
        plan_scores(
            panel, options.metrics if span == STEPS else (), baseline=baseline, each_series=len(panel.items) > 1
        ),
        plan_coverage(
            scope,
            sorted({*INTERVAL_LEVELS, *own_levels}),
            "horizon" if is_running or not panel.about.cumulative else None,
        ),
        plan_pit(scope, alpha=alpha),
        on_last(plan_risk(last, options.var_levels or VAR_LEVELS)) if has_risk else NOTHING,
        Plan([PerCase(_each_case)], dict),
    ]
    for question in questions:
        plan = plan_answer(last if question.of_risk else scope, span, question, levels, alpha)
        plans.append(on_last(plan) if question.of_risk else plan)
    return as_one(plans, lambda found: _OnSpan(Results(*found[:4]), found[4], found[5:]))


def _plan_comparison(scope: Scope, models: Sequence[str], options: Options) -> tuple[Plan[Any], str]:
    """With the reason, if it is left out."""
    if len(models) < 2:
        return NOTHING, ""
    own = scope.panel.select(models=models)
    try:
        loss = choose_loss(own, options.loss, options.scaled, options.min_effect)
    except InputError as error:
        if options.loss != "crps" or options.scaled:
            raise
        return NOTHING, f"The comparison is left out. {error}"
    is_pair = len(models) == 2 and repaired_models(own).get(models[0])
    baseline = options.baseline if options.baseline in models and not is_pair else None
    pairs = pairs_of(models, baseline, every=True)
    return plan_comparison(scope, models, pairs, loss, min_effect=options.min_effect), ""


def _each_case(cells: Cells) -> Arrays:
    """By model: the "loss", its fair CRPS summed over the steps; and the "band" (case, step, 3) around its median."""
    arrays, is_seen = Arrays(), np.isfinite(cells.observed)
    for model, form in cells.forms.items():
        low, high = central(main_level(form))
        band = cells[model].quantile(np.array([low, 0.5, high])).astype(np.result_type(cells.values(model), np.float32))
        if form.lacks(low, high):
            band[..., ::2] = np.nan
        arrays[model, "band"], arrays[model, "loss"] = band, np.where(is_seen, cells[model].crps_fair, 0).sum(axis=1)
    return arrays


def _notes(panel: Panel) -> list[str]:
    notes, cycle = [], cycle_length(panel.freq)
    times = np.unique(ticks(panel.column("origin")))
    stride = int(np.gcd.reduce(np.diff(times).round().astype(int))) if panel.windows > 2 else 1
    if math.gcd(stride, cycle) > 1:
        notes.append(
            f"Windows start every {stride} steps, so each step always falls on the same times of the calendar's "
            f"{cycle}-step cycle. Differences between steps may be differences between those times."
        )
    pathless = [model for model, form in panel.forms.items() if not form.paths]
    if pathless and panel.about.is_return and panel.summable:
        notes.append(f"The sum over the horizon is left out for {listing(pathless)}: it needs sample paths.")
    records = [model.record for model in panel.forecasts.values()]
    notes += [record["training_note"] for record in records if record.get("seconds", {}).get("training")]
    return notes
