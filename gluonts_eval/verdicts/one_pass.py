"""All verbs in one pass over a panel, and the verdicts that they give."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare.pairs import pairs_of
from gluonts_eval.analysis.compare.result import Comparison
from gluonts_eval.analysis.compare.verb import plan_comparison
from gluonts_eval.analysis.coverage import plan_coverage
from gluonts_eval.analysis.fans import Fans, plan_fans, plan_sum_fans
from gluonts_eval.analysis.monitor.verb import Monitor, alarms, plan_monitor
from gluonts_eval.analysis.pit import plan_pit
from gluonts_eval.analysis.risk import LEVELS, SHORTFALL_LEVEL, plan_risk, tail_shares, with_holding
from gluonts_eval.analysis.score import plan_scores
from gluonts_eval.engine.grouping import Across
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.streaming import Plan, path_totals, run, run_all
from gluonts_eval.errors import InputError, option
from gluonts_eval.metrics.builtin import Metric
from gluonts_eval.metrics.loss import AnyLoss, choose_loss
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import cycle_length, ticks
from gluonts_eval.portfolio.coupling import with_past
from gluonts_eval.portfolio.holding import hold
from gluonts_eval.present.formats import listing
from gluonts_eval.present.result import stacked
from gluonts_eval.stats.arrays import INTERVAL_LEVELS, central
from gluonts_eval.verdicts.answers import OF_THE_PORTFOLIO, Portfolio
from gluonts_eval.verdicts.questions import Checks, verdict_table
from gluonts_eval.verdicts.repairs import repair_table, repaired_models


@dataclass(frozen=True)
class Options:
    """Those of `evaluate`."""

    baseline: str | None
    loss: AnyLoss
    metrics: Sequence[Metric]
    scaled: bool | None
    across: Across
    min_effect: float
    executor: Executor | None
    var_levels: Sequence[float] | None = None
    weights: dict[str, float] | None = None


class Pass(NamedTuple):
    steps: Checks
    total: Checks | None
    comparison: Comparison | None
    verdicts: pd.DataFrame
    repairs: pd.DataFrame
    fans: Fans
    notes: list[str]
    portfolio: Portfolio | None
    monitor: Monitor


def one_pass(panel: Panel, options: Options) -> Pass:
    scope, repaired = Scope(panel, options.across), repaired_models(panel)
    raw = [model for model in panel.models if model not in repaired]
    # Each repair meets its raw model alone, so that it changes neither the loss nor the p-values of the others.
    groups = [raw if len(raw) > 1 else panel.models, *([name, own] for name, own in repaired.items())]
    comparisons, notes = zip(*(_plan_comparison(scope, models, options) for models in groups), strict=True)
    plans = [*_plan_checks(scope, options), plan_fans(scope), *comparisons]
    sums, sum_notes = _plan_sums(scope, options)
    watch_steps, watch_sums = plan_monitor(panel, options.var_levels)

    watched_steps, *results = run_all(panel, [*watch_steps, *plans], [*sums, *watch_sums], options.executor)
    watched = [watched_steps, *(results.pop() for _ in watch_sums)]
    steps, fans, (comparison, *with_raw) = Checks(*results[:4]), results[4], results[5 : len(plans)]
    total = None
    if sums:
        total, fans = Checks(*results[len(plans) : -1]), replace(fans, sums=results[-1])
    verdicts = _verdicts(steps, total, scope, options)
    portfolio = _judge_portfolio(panel, options.weights, options) if options.weights else None
    if portfolio is not None:
        verdicts = stacked([verdicts, portfolio.verdicts])
    repairs = repair_table(panel, dict(zip(repaired, with_raw, strict=True)), verdicts, steps.coverage)
    monitor = alarms(panel, watched, options.var_levels)
    remarks = [*notes[0], *sum_notes, *_schedule_notes(panel)]
    return Pass(steps, total, comparison, verdicts, repairs, fans, remarks, portfolio, monitor)


def _verdicts(steps: Checks, total: Checks | None, scope: Scope, options: Options) -> pd.DataFrame:
    """Unless it was asked for, the level between the usual two is only shown: it would weaken their tests."""

    def without_middle(checks: Checks) -> Checks:
        if checks.risk is None or options.var_levels is not None:
            return checks
        tables: dict[str, Any] = {"table": checks.risk.table, "by_series": checks.risk.by_series}
        tables = {name: own[own["level"] != SHORTFALL_LEVEL] for name, own in tables.items() if own is not None}
        return checks._replace(risk=replace(checks.risk, **tables))

    return verdict_table(
        without_middle(steps), total and without_middle(total), scope.panel.set_aside, scope.panel.windows
    )


def _judge_portfolio(panel: Panel, weights: dict[str, float], options: Options) -> Portfolio:
    sampled = [name for name, form in panel.forms.items() if form.kind == "samples"]
    if not sampled:
        raise InputError(f"A portfolio needs samples, and no model here gives any. Leave out {option('weights')}.")
    own = with_past(panel.select(models=sampled, items=weights))
    has_total = own.summable and any(form.paths for form in own.forms.values())
    options, shares = replace(options, metrics=()), tail_shares(options.var_levels or LEVELS)
    holdings = [hold(view, weights, shares) for view in ([own, path_totals(own)] if has_total else [own])]
    scopes, checks = [Scope(holding.panel) for holding in holdings], []
    for holding, scope in zip(holdings, scopes, strict=True):
        found = Checks(*run_all(scope.panel, _plan_checks(scope, options), [], options.executor))
        checks.append(found._replace(risk=found.risk and with_holding(found.risk, holding)))
    steps, total = checks[0], checks[1] if has_total else None

    verdicts = _verdicts(steps, total, scopes[0], options)
    named = verdicts["model"] + ", "
    rests = [sentence.removeprefix(start) for sentence, start in zip(verdicts["sentence"], named, strict=True)]
    verdicts["sentence"] = named + OF_THE_PORTFOLIO + rests
    verdicts["question"] = OF_THE_PORTFOLIO + verdicts["question"]
    notes = [holdings[-1].note, *(f"The portfolio: {note}" for note in checks[-1].coverage.notes)]
    if others := [name for name in panel.models if name not in sampled]:
        notes.append(f"The portfolio is left out for {listing(others)}: it needs samples.")
    return Portfolio(weights, steps, total, verdicts, holdings[-1].contributions, tuple(notes))


def _plan_checks(scope: Scope, options: Options) -> list[Plan[Any]]:
    """In the order of `Checks`."""
    panel = scope.panel
    each: dict[str, Any] = {"each_series": len(panel.items) > 1}
    levels = options.var_levels or LEVELS
    tail: Plan[Any] = Plan([], lambda: None)
    has_var = panel.about.is_return or options.var_levels is not None
    if has_var and panel.about.cumulative and len(panel.about.steps) > 1:
        # Of running sums, `risk` takes only the last, which needs a pass of its own.
        last = Scope(panel.select(horizon=panel.about.steps[-1]), scope.across)
        tail = Plan([], lambda: run(last.panel, plan_risk(last, levels, **each), options.executor))
    elif has_var:
        tail = plan_risk(scope, levels, **each)
    baseline = options.baseline if options.baseline in panel.models else None
    by = "horizon" if len(panel.about.steps) > 1 or not panel.about.cumulative else None
    scores = plan_scores(panel, options.metrics, baseline=baseline, **each)
    return [scores, plan_coverage(scope, _levels(panel), by, **each), plan_pit(scope, **each), tail]


def _plan_sums(scope: Scope, options: Options) -> tuple[list[Plan[Any]], list[str]]:
    panel = scope.panel
    if not panel.about.is_return or not panel.summable:
        return [], []
    pathless = [name for name, form in panel.forms.items() if not form.paths]
    why = "without sample paths, steps cannot be added up"
    notes = [f"The sum over the horizon is left out for {listing(pathless)}: {why}."] if pathless else []
    if len(pathless) == len(panel.models):
        return [], notes
    checks = _plan_checks(Scope(path_totals(panel), scope.across), replace(options, metrics=()))
    return [*checks, plan_sum_fans()], notes


def _plan_comparison(scope: Scope, models: Sequence[str], options: Options) -> tuple[Plan[Any], list[str]]:
    nothing: Plan[Any] = Plan([], lambda: None)
    if len(models) < 2:
        return nothing, []
    own = Scope(scope.panel.select(models=models), scope.across)
    try:
        loss = choose_loss(own.panel, options.loss, options.scaled, options.min_effect)
    except InputError as error:
        if options.loss != "crps" or options.scaled:
            raise
        return nothing, [f"The comparison is left out. {error}"]
    is_pair = len(models) == 2 and repaired_models(own.panel).get(models[0])
    baseline = options.baseline if options.baseline in models and not is_pair else None
    pairs = pairs_of(models, baseline, every=True)
    return plan_comparison(scope, models, pairs, loss, min_effect=options.min_effect), []


def _levels(panel: Panel) -> list[float]:
    """The usual levels, and the widest own interval of any quantile model that has none of them."""
    levels = set(INTERVAL_LEVELS)
    for form in panel.forms.values():
        if all(form.lacks(*central(level)) for level in INTERVAL_LEVELS):
            own = [round(1 - 2 * low, 9) for low in form.levels if low < 0.5 and not form.lacks(1 - low)]
            levels |= set(own[:1])
    return sorted(levels)


def _schedule_notes(panel: Panel) -> list[str]:
    notes, cycle = [], cycle_length(panel.origins.freq)
    times = np.unique(ticks(panel.column("origin")))
    stride = int(np.gcd.reduce(np.diff(times).round().astype(int))) if panel.windows > 2 else 1
    if math.gcd(stride, cycle) > 1:
        notes.append(
            f"Windows start every {stride} steps, so each step always falls on the same times of the calendar's "
            f"{cycle}-step cycle. Differences between steps may be differences between those times."
        )
    records = [model.record for model in panel.contents.forecasts.values()]
    notes += [record["training_note"] for record in records if record.get("seconds", {}).get("training")]
    return notes
