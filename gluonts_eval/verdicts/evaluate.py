"""The `evaluate` verb: a recommendation, and all that it rests on."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from gluonts_eval import recalibration
from gluonts_eval.analysis.compare.result import Comparison
from gluonts_eval.analysis.coverage import Coverage
from gluonts_eval.analysis.fans import Fans
from gluonts_eval.analysis.monitor.verb import TIMES, Monitor, with_models
from gluonts_eval.analysis.pit import Pit
from gluonts_eval.analysis.risk import Risk, tail_shares
from gluonts_eval.analysis.score import Metrics, Scores, as_metrics
from gluonts_eval.checks.status import Verdict
from gluonts_eval.engine.grouping import Across
from gluonts_eval.engine.streaming import require_panel
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.metrics.loss import AnyLoss
from gluonts_eval.panel import Panel
from gluonts_eval.portfolio.holding import as_weights
from gluonts_eval.present.formats import some
from gluonts_eval.present.result import html_table, paragraphs
from gluonts_eval.verdicts import answers
from gluonts_eval.verdicts.answers import Portfolio
from gluonts_eval.verdicts.one_pass import Options, Pass, one_pass
from gluonts_eval.verdicts.questions import SHORTFALL, Checks
from gluonts_eval.verdicts.recommendations import Recommendation, choose, heeding, recommend
from gluonts_eval.verdicts.repairs import method_for, repaired_models

MOST_SENTENCES = 24
# A repair is tried unasked on a model with up to this many values, which takes some seconds.
MOST_VALUES_TO_TRY = 2e8


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """The result of `evaluate`: a recommendation, the verdicts behind it, and each verb's own result."""

    panel: Panel
    recommendation: Recommendation
    answers: Mapping[str, str]
    """The headline: each question with its answer in sentences."""
    verdicts: pd.DataFrame
    """One row a model and question, judged with the number of checks allowed for."""
    notes: tuple[str, ...]
    """What qualifies the answers, and what was left out and why."""
    scores: Scores
    coverage: Coverage
    pit: Pit
    risk: Risk | None
    total: Checks | None
    """The same four, for the sum over the horizon."""
    comparison: Comparison | None
    repairs: pd.DataFrame
    """What each repair did, against its raw model on the same windows."""
    items: pd.DataFrame
    """For each model and series: its scores, its own verdicts, and the series' best model."""
    fans: Fans
    """What the report shows of single forecasts."""
    options: Mapping[str, Any]
    """The options of `evaluate` that shaped it, where they are not the defaults."""
    seconds: float
    """How long the scoring took."""
    monitor: Monitor
    """Whether each model's recent windows are in alarm, as `monitor` gives it without a baseline."""
    portfolio: Portfolio | None = None
    """With `weights`: the same checks for the portfolio, and each holding's share of its shortfall."""
    repaired: "Evaluation | None" = None
    """With `recalibrate`: the verbs' results for raw and repaired models, on the windows that they share."""

    @property
    def summary(self) -> tuple[str, ...]:
        return (*(f"{question} {answer}" for question, answer in self.answers.items()), *self.notes)

    def verdict(self, model: str, question: str = "intervals") -> Verdict:
        """The row of `verdicts` for this `model` and `question`."""
        row = self.verdicts.set_index(["model", "question"]).loc[model, question]
        return Verdict(row["status"], row["fault"], float(row["size"]) if row["fault"] else None, row["reason"])

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table behind the verdicts, by name."""
        tables = {"verdicts": self.verdicts, "scores": self.scores.table, "items": self.items}
        tables |= {"coverage": self.coverage.overall, "coverage-by-horizon": self.coverage.table}
        tables |= {"pit": self.pit.table, "pit-histogram": self.pit.histogram}
        if self.comparison:
            tables |= {"comparison": self.comparison.table, "leaderboard": self.comparison.leaderboard}
        if len(self.repairs):
            tables["repairs"] = self.repairs
        if self.risk:
            tables["risk"] = self.risk.table
        if self.total:
            tables |= {f"sum-{name}": part.table for name, part in self.total._asdict().items()}
        times = {name: self.monitor.table[name].astype("string").fillna("") for name in TIMES}
        tables["monitor"] = self.monitor.table.assign(**times)
        if self.portfolio:
            for prefix, checks in {"portfolio": self.portfolio.steps, "portfolio-sum": self.portfolio.total}.items():
                if checks:
                    tables |= {f"{prefix}-{name}": part.table for name, part in checks._asdict().items() if part}
            tables["portfolio-contributions"] = self.portfolio.contributions
        return tables

    @property
    def _details(self) -> list[str]:
        """With many models, only the recommended one's."""
        few = len(self.verdicts) <= MOST_SENTENCES
        return list(self.verdicts["sentence"][few | (self.verdicts["model"] == self.recommendation.model)])

    def __repr__(self) -> str:
        blocks = [f"{question}\n{answer}" for question, answer in self.answers.items()]
        return "\n\n".join([*blocks, "\n".join(self._details), *self.notes])

    def _repr_html_(self) -> str:
        from gluonts_eval.present.drawing import MOST_PANELS, as_image

        parts = [f"<h4>{question}</h4>{paragraphs([answer])}" for question, answer in self.answers.items()]
        parts += [paragraphs([*self._details, *self.notes]), f"<h4>{self.scores.title}</h4>"]
        columns = dict.fromkeys(["model", "crps", "crps_fair", "mae", *self.scores.asked, "n", "n_missing"])
        parts.append(html_table(self.scores.table[list(columns)]))
        if self.comparison:
            parts.append(self.comparison._repr_html_())
        parts.append(as_image(self.coverage.plot(), self.coverage.title))
        if len(self.panel.models) <= MOST_PANELS:
            parts.append(as_image(self.pit.plot(), self.pit.title))
        return "".join(parts)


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
        weights: A portfolio's holdings by item, as in `risk`. It gets verdicts of its own, which count towards the
            recommendation. Paths that were drawn apart are coupled for it.
        var_levels: The levels at which VaR and expected shortfall are judged. By default, for returns, they are judged
            at 0.95 and 0.99, and shown at 0.975 too.
        executor: Shares the work among its workers.
        unit: With series, as in `Panel.from_gluonts`.
        is_return: Likewise.
        lead_time: Likewise.
        season: Likewise.

    Returns:
        The recommendation, the verdicts, and the results of the other verbs.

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
    return _evaluate(panel, options, recalibrate)


def _evaluate(panel: Panel, options: Options, method: str | None) -> Evaluation:
    started, found = time.perf_counter(), one_pass(panel, options)
    raw = [model for model in panel.models if model not in repaired_models(panel)]
    verdicts, repairs, watched = found.verdicts, found.repairs, found.monitor
    if method is not None:
        paired = _with_repairs(panel.select(models=raw), method, options)
        verdicts = pd.concat(
            [verdicts, paired.verdicts[~paired.verdicts["model"].isin(panel.models)]], ignore_index=True
        )
        repairs = pd.concat([table for table in (repairs, paired.repairs) if len(table)], ignore_index=True)
        watched = with_models(watched, paired.monitor)

    rivalry = found.comparison if len(raw) > 1 else None
    ranked = found.steps.scores.table.sort_values("crps_fair") if rivalry is None else rivalry.leaderboard
    alarms = watched.table[watched.table["alarm"]]
    model, tied = choose(found.verdicts, alarms, rivalry, [name for name in ranked["model"] if name in raw])
    shown = bool(len(repairs))
    if not shown:
        repairs = _try_repair(panel.select(models=model), found, options)
    in_alarm = set(alarms["model"])
    made_worse = repairs["repaired"].isin(in_alarm) & ~repairs["model"].isin(in_alarm)
    repairs = repairs.assign(helped=repairs["helped"] & ~made_worse)
    advice = recommend(model, tied, verdicts, rivalry, repairs, shown, panel.windows)
    advice = heeding(advice, alarms, verdicts)

    headline = {answers.ADVICE: str(advice)}
    if len(alarms):
        headline[answers.RECENT] = answers.on_alarms(advice.model, alarms)
    if found.comparison is not None:
        headline[answers.BEST] = answers.best_model(found.comparison)
    headline |= answers.on_calibration(verdicts, panel)
    if size := answers.shortfall_size(model, found.steps, found.total):
        headline[answers.QUESTIONS[SHORTFALL]] += f" {size}"
    if found.portfolio is not None:
        headline[answers.PORTFOLIO] = answers.on_portfolio(model, verdicts, found.portfolio)
    result = Evaluation(
        panel=panel,
        recommendation=advice,
        answers=headline,
        verdicts=verdicts,
        notes=_notes(panel, found),
        **found.steps._asdict(),
        total=found.total,
        comparison=found.comparison,
        repairs=repairs,
        items=_items(found, panel),
        fans=found.fans,
        options=_given(options, method),
        seconds=time.perf_counter() - started,
        monitor=watched,
        portfolio=found.portfolio,
    )
    if method is None:
        return result
    both, own = paired.fans.panel, paired.steps._asdict()
    own |= {name: getattr(paired, name) for name in ("total", "comparison", "verdicts", "fans", "portfolio")}
    return replace(result, repaired=replace(result, panel=both, items=_items(paired, both), **own))


def _given(options: Options, method: str | None) -> dict[str, Any]:
    usual = {"loss": "crps", "metrics": [], "across": "auto", "min_effect": 0, "executor": options.executor}
    given = vars(options) | {"metrics": list(options.metrics), "recalibrate": method}
    return {name: value for name, value in given.items() if value != usual.get(name)}


def _with_repairs(panel: Panel, method: str, options: Options) -> Pass:
    """Raw and repaired models, on the windows that the repair does not need for learning."""
    repaired = recalibration.recalibrate(panel, method=method, executor=options.executor)
    names = {name: f"{name} ({method})" for name in repaired.models}
    both = Panel.combine(panel, repaired.rename(names))
    sampled = any(form.kind == "samples" for form in both.forms.values())
    weights = options.weights if sampled else None
    return one_pass(both, replace(options, metrics=(), loss="crps", min_effect=0, weights=weights))


def _try_repair(alone: Panel, found: Pass, options: Options) -> pd.DataFrame:
    """What the repair that suits the model's faults does on this run. No rows if none is needed, or possible."""
    [(name, model)] = alone.contents.forecasts.items()
    method = method_for(found.verdicts[found.verdicts["model"] == name])
    if not method or model.repair or alone.observed.size * model.form.width > MOST_VALUES_TO_TRY:
        return found.repairs
    try:
        return _with_repairs(alone, method, options).repairs
    except InputError:  # too few windows to learn from, or a form with no spread
        return found.repairs


def _items(found: Pass, panel: Panel) -> pd.DataFrame:
    """A panel of one series has no table by series: the pooled one serves."""

    def of(result: Any, pooled: pd.DataFrame) -> pd.DataFrame:
        return pooled.assign(item=panel.items[0]) if result.by_series is None else result.by_series

    (scores, coverage, pit, risk), keys = found.steps, ["model", "item"]
    table = of(scores, scores.table)
    table = table[[*keys, *table.columns.drop(keys)]]
    covered = of(coverage, coverage.overall).drop(columns=["n", "n_unbounded", "across", "beyond_tolerance"])
    table = table.merge(covered[covered["level"] == covered["model"].map(coverage.main_levels)], "left", keys)
    table = table.merge(of(pit, pit.table)[[*keys, "diagnosis"]], "left", keys)
    if risk is not None:
        # Of each series' levels, the one with a fault, or else the highest that was judged.
        tails = of(risk, risk.table)
        tails = tails.assign(sound=tails["fault"] == "", unjudged=tails["reason"] != "")
        tails = tails.sort_values(["sound", "unjudged", "level"], ascending=[True, True, False]).drop_duplicates(keys)
        named = {name: f"var_{name}" for name in ("level", "breaches", "expected", "status", "verdict")}
        table = table.merge(tails[[*keys, *named, "es_status", "es_verdict"]].rename(columns=named), "left", keys)
    if found.comparison is not None:
        table = table.merge(found.comparison.by_series[["item", "best", "clear_winner"]], "left", "item")
    return table


def _notes(panel: Panel, found: Pass) -> tuple[str, ...]:
    failures = [f"{name} failed and is left out ({why})." for name, why in panel.about.failures.items()]
    compared = (
        [note for note in found.comparison.notes if note != found.comparison.other_winner] if found.comparison else []
    )
    by_remark = defaultdict(list)
    for name, model in panel.contents.forecasts.items():
        for remark in model.remarks:
            by_remark[remark].append(name)
    remarks = [f"{some(names)}: {remark}" for remark, names in by_remark.items()]
    notes = [*failures, *compared, *found.steps.coverage.notes, *found.steps.scores.notes, *remarks, *found.notes]
    notes += found.portfolio.notes if found.portfolio else ()
    return tuple(dict.fromkeys(filter(None, notes)))
