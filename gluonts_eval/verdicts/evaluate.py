"""The `evaluate` verb: which model to use, and all that this rests on."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from gluonts_eval import recalibration
from gluonts_eval.analysis.monitor.verb import together
from gluonts_eval.analysis.score import Metrics, as_metrics
from gluonts_eval.checks.tails import tail_shares
from gluonts_eval.engine.grouping import Across
from gluonts_eval.engine.spans import STEPS
from gluonts_eval.engine.streaming import require_panel
from gluonts_eval.errors import InputError, option, require_choice
from gluonts_eval.metrics.loss import AnyLoss
from gluonts_eval.panel import Panel
from gluonts_eval.portfolio.coupling import with_past
from gluonts_eval.portfolio.holding import as_weights
from gluonts_eval.present.result import rows_with, stacked
from gluonts_eval.verdicts.answers import advice_line, alarm_line, answers_in_words
from gluonts_eval.verdicts.evaluation import Evaluation
from gluonts_eval.verdicts.evidence import Evidence, Options, gather
from gluonts_eval.verdicts.leaderboard import leaderboard
from gluonts_eval.verdicts.recommendations import choose, recommend
from gluonts_eval.verdicts.repairs import method_for, repair_table
from gluonts_eval.verdicts.uses import PORTFOLIO, Use, uses_of

# A repair is tried unasked on a model with up to this many values, which takes some seconds.
MOST_VALUES_TO_TRY = 2e8


def evaluate(
    actuals: Any,
    forecasts: Any = None,
    *,
    baseline: str | None = None,
    loss: AnyLoss = "crps",
    metrics: Metrics = (),
    scaled: bool | None = None,
    across: Across = "auto",
    min_effect: float = 0.0,
    recalibrate: str | None = None,
    weights: Mapping[Any, float] | None = None,
    var_levels: Sequence[float] | None = None,
    executor: Executor | None = None,
    unit: str = "",
    is_return: bool = False,
    lead_time: int = 0,
    season: int | None = None,
) -> Evaluation:
    """Say which model to use, and whether its intervals and, for returns, its VaR can be trusted.

    Args:
        actuals: A `Panel`, or the series that `Panel.from_gluonts` takes.
        forecasts: With series, `{name: forecasts}`.
        baseline: The model to put second in its pairs, and to measure `skill` against.
        loss: What ranks the models, as in `compare`.
        metrics: Further columns of the scores, as in `score`.
        scaled: As in `compare`.
        across: Where uncertainty comes from, as in `coverage`.
        min_effect: As in `compare`.
        recalibrate: A method of `recalibrate`. Each model is then also judged repaired, against its raw self.
        weights: A portfolio's holdings by item, as in `risk`. It gets verdicts of its own, and its recommendation
            leads. Paths that were drawn apart are coupled for it.
        var_levels: The levels at which VaR and expected shortfall are judged. By default, for returns, they are judged
            at 0.95 and 0.99, and shown at 0.975 too.
        executor: Shares the work among its workers.
        unit: With series, as in `Panel.from_gluonts`.
        is_return: Likewise.
        lead_time: Likewise.
        season: Likewise.

    Returns:
        A model for each use, the leaderboard, the verdicts, and the results of the other verbs.

    Raises:
        InputError: For forecasts that do not fit their series, or a name that is not known.

    Examples:
        >>> result = ge.evaluate(panel)
        >>> result.recommendation.model, result.verdict("narrow").fault
        ('good', 'too narrow')
    """
    facts: dict[str, Any] = {"unit": unit, "is_return": is_return, "lead_time": lead_time, "season": season}
    panel = actuals if forecasts is None else Panel.from_gluonts(actuals, forecasts, **facts)
    require_panel(panel)
    if forecasts is None and any(facts.values()):
        raise InputError("unit, is_return, lead_time and season belong to the panel. Give them when it is built.")
    require_choice("baseline", baseline, (None, *panel.models))
    levels = None if var_levels is None else list(tail_shares(var_levels))
    held = None if weights is None else as_weights(weights, panel.items)
    options = Options(baseline, loss, as_metrics(metrics), scaled, across, min_effect, executor, levels, held)
    found, paired = gather(panel, options), None
    if recalibrate is not None:
        if not (raw := [name for name, model in panel.forecasts.items() if not model.repair]):
            raise InputError(f"These models are repaired already. Leave out {option('recalibrate')}.")
        paired = _conclude(_with_repairs(found, raw, recalibrate, options), options, None)
    return replace(_conclude(found, options, paired), options=_given(options, recalibrate))


def _conclude(found: Evidence, options: Options, paired: Evaluation | None) -> Evaluation:
    """`paired` holds the models that were repaired for this evaluation."""
    verdicts, repairs, watched = found.verdicts, repair_table(found), found.monitor
    if paired is not None:
        verdicts = stacked([verdicts, paired.verdicts[~paired.verdicts["model"].isin(found.panel.models)]])
        repairs = stacked(table for table in (repairs, paired.repairs) if len(table)).drop_duplicates("repaired")
        watched = together(watched, paired.monitor)

    choices = [(use, *choose(use, found)) for use in uses_of(found.answers)]
    are_shown = len(repairs) > 0
    if not are_shown:
        repairs = stacked(_tried_repairs(choices, found, options) or [repairs])
    advice = [recommend(*choice, found, repairs, are_shown) for choice in choices]
    lines = {use.name: advice_line(use, own, found) for (use, *_), own in zip(choices, advice, strict=True)}

    panel, alarm, steps = found.panel, alarm_line(watched.table, [own.model for own in advice]), found.results[STEPS]
    failed = tuple(f"{name} failed and is left out ({why})." for name, why in panel.about.failures.items())
    compared = found.comparison.notes if found.comparison else ()
    notes = [*failed, *compared, *steps.coverage.notes, *steps.scores.notes, *found.notes]
    return Evaluation(
        verdicts,
        tuple(filter(None, [*lines.values(), *steps.coverage.headline[1:], alarm])),
        steps.scores.style,
        tuple(dict.fromkeys(filter(None, notes))),
        left_out=(*failed, *steps.coverage.left_out),
        leaderboard=leaderboard(found, verdicts, repairs),
        recommendations=pd.DataFrame(map(asdict, advice))[["use", "model", "reason", "next_step", "is_safe"]],
        advice=lines,
        answers=answers_in_words(found, " ".join(lines.values()), alarm),
        repairs=repairs,
        monitor=watched,
        options={},
        evidence=found,
        repaired=paired,
    )


def _given(options: Options, method: str | None) -> dict[str, Any]:
    usual = {"loss": "crps", "metrics": [], "across": "auto", "min_effect": 0, "executor": options.executor}
    given = vars(options) | {"metrics": list(options.metrics), "recalibrate": method}
    return {name: value for name, value in given.items() if value != usual.get(name)}


def _with_repairs(found: Evidence, raw: Sequence[str], method: str, options: Options) -> Evidence:
    """Raw and repaired models, on the windows that the repair does not need for learning."""
    panel = found.panel.select(models=raw)
    # The first windows are about to be dropped, but they still show how the series move together.
    panel = with_past(panel) if options.weights else panel
    repaired = recalibration.recalibrate(panel, method=method, executor=options.executor)
    both = Panel.combine(panel, repaired.rename({name: f"{name} ({method})" for name in repaired.models}))
    weights = options.weights if any(form.kind == "samples" for form in both.forms.values()) else None
    return gather(both, replace(options, metrics=(), loss="crps", min_effect=0, weights=weights), earlier=found.holding)


def _tried_repairs(choices: Sequence[tuple[Use, str, str]], found: Evidence, options: Options) -> list[pd.DataFrame]:
    """For each chosen model that fails its use, what the repair that suits its fault does on this run."""
    needs_weights: dict[tuple[str, str], bool] = {}
    for use, model, _ in choices:
        for fault in rows_with(use.failures(found.verdicts), model=model)["fault"][:1]:
            needs_weights.setdefault((model, method_for(fault)), use.name == PORTFOLIO)
    tables = []
    for (model, method), is_for_portfolio in needs_weights.items():
        alone = found.panel.select(models=model)
        if alone.forecasts[model].repair or alone.observed.size * alone.forms[model].width > MOST_VALUES_TO_TRY:
            continue
        # There may be too few windows to learn from, or no spread to repair.
        with suppress(InputError):
            own = options if is_for_portfolio else replace(options, weights=None)
            tables.append(repair_table(_with_repairs(found, [model], method, own)))
    return tables
