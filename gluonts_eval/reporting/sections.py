"""The evidence, a section for each of the reader's questions. Each gives its answer, then all models, then one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from gluonts_eval.analysis.monitor.verb import GUARANTEE
from gluonts_eval.engine.spans import INTERVALS, SHORTFALL, VAR
from gluonts_eval.present.charts import calibration
from gluonts_eval.present.formats import capital, level_name, some
from gluonts_eval.present.result import rows_with
from gluonts_eval.reporting import descriptions, tables
from gluonts_eval.reporting.views import View
from gluonts_eval.verdicts import answers
from gluonts_eval.verdicts.evaluation import MOST_DRAWN, Evaluation
from gluonts_eval.verdicts.judging import Answer
from gluonts_eval.verdicts.uses import PORTFOLIO

ROLLING, MOST_PAIRS = 30, 200
MEANINGS = {
    INTERVALS: "Coverage is the share of outcomes inside an interval, and a 90% interval should cover 90%. The rest of "
    "the forecast's shape is checked too, so a model can have a fault though its 90% coverage is right.",
    VAR: "The 99% value at risk is the level that only 1 outcome in 100 should fall below. Each that does is a breach, "
    "and the estimate is the breaches over those expected. Breaches are rare, so proof of safety takes a long run.",
    SHORTFALL: "The expected shortfall is the average outcome beyond the VaR. The estimate is how deep the breaches "
    "went, as a multiple of what the model foresaw.",
}
Blocks = list[Any]
"""Each is a paragraph, a table, a list of charts, or a dict of each model's blocks."""


class Section(NamedTuple):
    id: str
    name: str
    question: str
    answer: str
    blocks: Blocks


def sections(result: Evaluation, views: Sequence[View]) -> list[Section]:
    own = [answer for answer in result.evidence.answers if not answer.span.is_portfolio]
    questions = [_question(result, views, list(each)) for _, each in groupby(own, lambda answer: answer.question)]
    others = [build(result, views) for build in (_portfolio, _drift, _repairs, _series, _misses)]
    return [_accuracy(result), *questions, *filter(None, others)]


def _each(views: Sequence[View], blocks: Callable[[View], Blocks]) -> dict[str, Blocks]:
    return {view.model: blocks(view) for view in views}


def _accuracy(result: Evaluation) -> Section:
    comparison, panel = result.comparison, result.panel
    if comparison is None:
        return Section(
            "accuracy", "Accuracy", "How accurate is it?", result.scores.headline[0], [tables.scores(result)]
        )
    over_time, by_step = comparison.charts(MOST_DRAWN)
    charts = [over_time] * (panel.windows > 2) + [by_step] * (len(panel.about.steps) > 1)
    grades = (
        "A p below 0.05 means more than luck. Better and worse rest on the Diebold-Mariano test, adjusted for the "
        "number of pairs. Ahead and behind hold only for these series on these dates."
    )
    pairs = replace(comparison.pairs_table(comparison.table).head(MOST_PAIRS), folded=True)
    blocks = [replace(comparison.brief(), notes=[grades]), charts, tables.scores(result), *[pairs] * (len(pairs) > 1)]
    return Section("accuracy", "Accuracy", answers.BEST, result.answers[answers.BEST], blocks)


def _question(result: Evaluation, views: Sequence[View], own: list[Answer]) -> Section:
    question, names = own[0].question, [answer.name for answer in own]
    blocks: Blocks = [MEANINGS.get(question.topic, ""), tables.verdicts(result, own)]
    if question.topic == INTERVALS and len(result.panel.about.steps) > 1 and result.coverage.main_levels:
        blocks.append([result.coverage_chart()])
    if question.topic == VAR:
        blocks += _breach_counts(result, views, False)
    pictures = {INTERVALS: _calibration, VAR: lambda view: _breaches(view, False)}.get(question.topic, lambda view: [])
    blocks.append(_each(views, lambda view: [*pictures(view), tables.checks(view, names)]))
    name = question.topic.lower().replace(" ", "-")
    return Section(name, capital(question.name), question.asks, result.answers[question.asks], blocks)


def _calibration(view: View) -> Blocks:
    result, charts = view.result, []
    for span, results in result.evidence.results.items():
        rows = rows_with(results.pit.table, model=view.model).dropna(subset="distance").index
        title = f"PIT of the {span.label('forecasts', result.panel)} of {view.model}"
        charts += [replace(results.pit.chart(row), title=title) for row in rows if not span.is_portfolio]
    if (level := result.coverage.main_levels.get(view.model)) and result.panel.windows >= 2 * ROLLING:
        rows = rows_with(result.coverage.over_time, model=view.model)
        charts.append(calibration.coverage_over_time(rows, level, ROLLING, result.style))
    return [charts]


def _breach_counts(result: Evaluation, views: Sequence[View], is_portfolio: bool) -> Blocks:
    own = [view for view in views if view.result is result and view.risks(is_portfolio)]
    return [tables.breach_counts(own, is_portfolio)] if own else []


def _breaches(view: View, is_portfolio: bool) -> Blocks:
    charts, lists = [], []
    for span, risk, level in view.risks(is_portfolio):
        name = span.label(f"{level_name(level)} VaR", risk.panel)
        is_one_line = len(risk.panel.items) == 1 and len(risk.panel.about.steps) == 1
        chart = risk.chart(view.model, level, risk.panel.items[0] if is_one_line else None)
        charts.append(replace(chart, reading=f"{chart.reading} Click one to see its forecast."))
        lists.append(tables.deepest(risk, view.model, level, name))
    return [charts, *filter(len, lists)]


def _portfolio(result: Evaluation, views: Sequence[View]) -> Section | None:
    if result.portfolio is None:
        return None
    own = [answer for answer in result.evidence.answers if answer.span.is_portfolio]

    def of(view: View) -> Blocks:
        portfolio = view.result.portfolio
        if portfolio is None or view.model not in portfolio.steps.scores.table["model"].tolist():
            return [f"The portfolio is not judged for {view.model}, which gives no samples."]
        parts = rows_with(portfolio.contributions, model=view.model).dropna(subset="es")
        shares = [tables.contributions(parts, view.model, result.style)] if len(parts) else []
        return [*_breaches(view, True), *shares, tables.checks(view, [answer.name for answer in own])]

    counted = _breach_counts(result, views, True)
    longest = [answer for answer in own if answer.span == own[-1].span]
    blocks = [*result.portfolio.notes, *counted, tables.verdicts(result, longest), _each(views, of)]
    return Section("portfolio", "Portfolio", answers.ON_PORTFOLIO, result.advice[PORTFOLIO], blocks)


def _drift(result: Evaluation, views: Sequence[View]) -> Section | None:
    monitor = result.monitor
    if result.panel.windows < 3 or monitor.evidence.empty:
        return None

    def of(view: View) -> Blocks:
        if view.model not in monitor.evidence:
            return [f"{view.model} is not checked: its forecasts have no interval or tail to watch."]
        history = rows_with(monitor.history, model=view.model).sort_values(["alarm", "raised"], ascending=False)
        return [[monitor.chart(view.model)], *filter(len, [tables.alarms(history, view.model)])]

    dates = "Trouble since is when the change most likely began. The alarm was raised once there was evidence enough."
    meaning = f"An alarm means that a model has begun to understate the risk. {GUARANTEE}"
    blocks = [meaning, replace(monitor.brief(), caption="Each model's latest alarm", notes=[dates]), _each(views, of)]
    answer = result.answers.get(answers.RECENT, "No model is in alarm now.")
    return Section("drift", "Drift", "Has it gone wrong lately?", answer, blocks)


def _repairs(result: Evaluation, views: Sequence[View]) -> Section | None:
    if result.repairs.empty:
        return None
    helped = result.repairs["repaired"][result.repairs["helped"]]
    meaning = (
        "A repair has helped if it cured a fault at little cost in accuracy. It learns from the first windows and is "
        "judged on the rest, so the raw figures here can differ from those above."
    )
    methods = [f"The {method} repair {descriptions.REPAIRS[method]}" for method in result.repairs["method"].unique()]
    answer = f"Yes, for {some(helped, 6)}." if len(helped) else "No."
    return Section(
        "repair",
        "Repair",
        "Did a repair help?",
        answer,
        [" ".join([*methods, meaning]), tables.repairs(result.repairs)],
    )


def _series(result: Evaluation, views: Sequence[View]) -> Section | None:
    if len(result.panel.items) == 1:
        return None
    flagged = result.verdicts[["model", "series"]].explode("series").dropna()
    answer = "No series stands out."
    if len(flagged):
        series, models = (some(flagged[name].value_counts().index, 6) for name in ("series", "model"))
        answer = f"There is a fault or a warning for {series}, under {models}."
    best, most = result.comparison.by_series if result.comparison else None, tables.MOST_SERIES_ROWS // len(views)
    meaning = "Among many series a few look off by chance, so each one's range is widened for their number."
    blocks = [meaning, _each(views, lambda view: [tables.each_series(view, best, most)])]
    return Section("series", "Each series", "How did each series fare?", answer, blocks)


def _misses(result: Evaluation, views: Sequence[View]) -> Section:
    answer = "These windows add most to a model's loss. Even a sound model has bad days."
    seeds = "Of several trainings, this list and the forecasts below show the first." * (
        max(result.panel.seeds.values()) > 1
    )
    blocks = [seeds, _each(views, lambda view: [tables.worst_misses(view)])]
    return Section("misses", "Worst misses", "Where did it go most wrong?", answer, blocks)
