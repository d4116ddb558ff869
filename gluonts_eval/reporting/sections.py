"""The evidence, a section for each of the reader's questions."""

from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any

import pandas as pd

from gluonts_eval.analysis import coverage, risk
from gluonts_eval.analysis.compare import pairs
from gluonts_eval.analysis.monitor.verb import GUARANTEE
from gluonts_eval.present.formats import level_name, some
from gluonts_eval.reporting import charts, tables
from gluonts_eval.reporting.blocks import MOST_ROWS, ByModel, Findings, Section, Table
from gluonts_eval.reporting.charts import Chart
from gluonts_eval.verdicts import answers
from gluonts_eval.verdicts.answers import OF_THE_PORTFOLIO
from gluonts_eval.verdicts.evaluate import Evaluation
from gluonts_eval.verdicts.questions import INTERVALS, OF_THE_SUM, SHORTFALL, VAR, Checks

MOST_SERIES_ROWS = 2000
TOPICS = {INTERVALS: "Intervals", VAR: "VaR", SHORTFALL: "Shortfall"}
Views = Mapping[str, Evaluation]
Block = str | Findings | Table | list[Chart] | ByModel


def sections(result: Evaluation, views: Views) -> list[Section]:
    every = [
        Section(
            "accuracy", "Accuracy", answers.BEST if result.comparison else "How accurate is it?", _accuracy(result)
        ),
        Section("intervals", "Intervals", answers.QUESTIONS[INTERVALS], _intervals(views)),
        Section("risk", "VaR", answers.QUESTIONS[VAR], _risk(result, views)),
        Section(
            "portfolio",
            "Portfolio",
            answers.PORTFOLIO,
            [result.portfolio.notes[0], _each(views, _portfolio)] if result.portfolio else [],
        ),
        Section("drift", "Drift", "Has it gone wrong lately?", _drift(result, views)),
        Section("repair", "Repair", "Did a repair help?", _repairs(result)),
        Section("series", "Each series", "How did each series fare?", _series(result, views)),
        Section("misses", "Worst misses", "Where did it go most wrong?", _misses(result, views)),
    ]
    return [section for section in every if section.blocks]


def _each(views: Views, blocks: Callable[[Evaluation, str], list[Block]]) -> ByModel:
    return ByModel({model: blocks(view, model) for model, view in views.items()})


def _spans(result: Evaluation, of: str = "") -> dict[str, tuple[str, Checks]]:
    """For single steps and for their sum, by the ending of their questions: a name, and the results."""
    about, total = result.panel.about, result.total
    steps = Checks(result.scores, result.coverage, result.pit, result.risk)
    if of == OF_THE_PORTFOLIO and result.portfolio:
        steps, total = result.portfolio.steps, result.portfolio.total
    spans = {"": ("sums" if about.cumulative else "each step", steps)}
    if total:
        spans[OF_THE_SUM] = f"{about.steps[-1]}-step sum", total
    return spans


def questions(result: Evaluation, topics: Iterable[str] = TOPICS, of: str = "") -> dict[str, str]:
    """Those that were asked, with their headings."""
    spans, asked = _spans(result, of), set(result.verdicts["question"])
    return {
        of + topic + end: f"{TOPICS[topic]}, {span}" if len(spans) > 1 else TOPICS[topic]
        for end, (span, _) in spans.items()
        for topic in topics
        if of + topic + end in asked
    }


def _findings(result: Evaluation, model: str, topics: Iterable[str], of: str = "") -> Findings:
    names, own = questions(result, topics, of), result.verdicts[result.verdicts["model"] == model]
    return Findings(model, {names[row.question]: row for row in own.itertuples() if row.question in names})


def _rows(result: Evaluation, model: str, pick: Callable[[Checks], Any], of: str = "") -> pd.DataFrame:
    table = pd.concat([pick(checks).assign(span=span) for span, checks in _spans(result, of).values()])
    return table[table["model"] == model]


def _accuracy(result: Evaluation) -> list[Block]:
    comparison, panel = result.comparison, result.panel
    if comparison is None:
        return [tables.scores(result, folded=False)]
    pictures = [charts.lead_over_time(comparison)] if len(panel.origins) > 2 and panel.windows > 2 else []
    pictures += [charts.lead_by_step(comparison)] if len(panel.about.steps) > 1 else []
    # The closest pair's figures stand in the table, beside the other pairs'.
    closest = pairs.sentence(next(answers.against_leader(comparison).itertuples()), comparison.loss, comparison.style)
    return [
        result.answers[answers.BEST].replace(f" {closest}", ""),
        tables.rivals(comparison),
        pictures,
        tables.scores(result, folded=not result.scores.asked),
        *([tables.pairs(comparison)] if len(comparison.table) > 1 else []),
    ]


def _intervals(views: Views) -> list[Block]:
    return [
        f"A 90% interval should hold 90% of outcomes. A gap of up to {100 * coverage.TOLERANCE:g} points is "
        "tolerated. The whole forecast's shape is checked too, by where outcomes fell within it (the PIT), so it can "
        "have a fault though its 90% interval held.",
        _each(views, _intervals_of),
    ]


def _intervals_of(result: Evaluation, model: str) -> list[Block]:
    blocks: list[Block] = [_findings(result, model, [INTERVALS])]
    pictures, later = [], []
    table, level = result.coverage.table, result.coverage.main_levels.get(model)
    if level and len(result.panel.about.steps) > 1:
        steps = table[(table["model"] == model) & (table["level"] == level)]
        blocks += _steps_off(steps)
        pictures.append(charts.coverage_by_step(steps, model, level))
    if level and result.panel.windows >= 2 * charts.ROLLING:
        later.append(charts.coverage_over_time(result.coverage, model, level))
    if level or result.panel.forms[model].width > 1:
        pictures.append(charts.pit_histogram(result.pit, model, "outcomes"))
        if result.total and result.panel.forms[model].paths:
            later.append(charts.pit_histogram(result.total.pit, model, "sums"))
    rows = _rows(result, model, lambda checks: checks.coverage.overall)
    return [*blocks, pictures + later, tables.coverage(rows, model, result.coverage.style)]


def _steps_off(steps: pd.DataFrame) -> list[Block]:
    if steps["p_value"].isna().all():
        return []
    clauses = []
    for fault, own in steps[steps["fault"] != ""].groupby("fault")["horizon"]:
        runs = own.groupby(own.diff().ne(1).cumsum()).agg(["min", "max"]).itertuples(index=False)
        spans = [f"{first} to {last}" if last > first else str(first) for first, last in runs]
        clauses.append(f"{fault} at {'steps' if len(own) > 1 else 'step'} {some(spans, 12)}")
    if not clauses:
        return ["Taken one at a time, no step is clearly off."]
    return [
        f"Taken one at a time, the steps show an interval that is {', and '.join(clauses)}. "
        "Among many steps a few look off by chance; the verdict allows for that."
    ]


def _risk(result: Evaluation, views: Views) -> list[Block]:
    if result.risk is None:
        return []
    breach = (
        "a loss beyond the VaR, for a long position" if result.panel.about.is_return else "an outcome below the VaR"
    )
    return [
        f"A breach is {breach}. Up to {risk.TOLERANCE:g} times the expected breaches is tolerated, as are breaches up "
        f"to {risk.DEPTH_TOLERANCE:g} times as deep as the expected shortfall foresaw. Breaches are rare, so proof of "
        "safety takes a long run.",
        _each(views, lambda view, model: [_findings(view, model, [VAR, SHORTFALL]), *_tail(view, model)]),
    ]


def _tail(result: Evaluation, model: str, of: str = "") -> list[Block]:
    risks = {span: checks.risk for span, checks in _spans(result, of).values() if checks.risk}
    if not risks:
        return []
    style, pictures, lists = result.scores.style, [], []
    for span, own in risks.items():
        if (found := charts.breaches_of(own, model)) and len(found[1]):
            level, rows = found
            pictures.append(charts.breaches(own, model, level, rows, f"{of}VaR, {span}"))
            caption = f"The deepest breaches of its {level_name(level)} {of}VaR, {span}"
            lists.append(tables.deepest(rows, caption, model, style))
    rows = _rows(result, model, attrgetter("risk.table"), of)
    return [tables.risk(rows, f"The {of}VaR and shortfall of {model}", style), pictures, *lists]


def _portfolio(result: Evaluation, model: str) -> list[Block]:
    findings = _findings(result, model, TOPICS, OF_THE_PORTFOLIO)
    if result.portfolio is None or not findings.verdicts:
        return [f"The portfolio is not judged for {model}, which gives no samples."]
    blocks: list[Block] = [findings, *_tail(result, model, OF_THE_PORTFOLIO)]
    parts = result.portfolio.contributions
    if len(own := parts[(parts["model"] == model) & parts["es"].notna()]):
        span, _ = list(_spans(result, OF_THE_PORTFOLIO).values())[-1]
        blocks.insert(1, tables.contributions(own, span, result.scores.style))
    return blocks


def _drift(result: Evaluation, views: Views) -> list[Block]:
    monitor = result.monitor
    if result.panel.windows < 3 or monitor.evidence.empty:
        return []

    def of(_: Evaluation, model: str) -> list[Block]:
        if model not in monitor.evidence:
            return [f"{model} is not checked: its forecasts have no interval or tail to watch."]
        history = monitor.history[monitor.history["model"] == model].sort_values(["alarm", "raised"], ascending=False)
        picture = [charts.evidence(monitor, model)]
        if history.empty:
            return [f"{model} has raised no alarm.", picture]
        answer = f"{model} is in alarm now." if history["alarm"].any() else f"The alarms of {model} have all ended."
        return [answer, tables.alarms(history, model), picture]

    return [
        "A verdict on the whole run can hide a recent change. An alarm is raised when a model has begun to understate "
        f"the risk. {GUARANTEE}",
        _each(views, of),
    ]


def _repairs(result: Evaluation) -> list[Block]:
    if result.repairs.empty:
        return []
    helped = result.repairs["repaired"][result.repairs["helped"]]
    answer = f"Yes: {some(helped, 6)} helped." if len(helped) else "No."
    return [
        f"{answer} A repair reshapes each forecast by what earlier outcomes showed. It has helped if it leaves fewer "
        "faults, or else fewer warnings, at little cost in accuracy. It learns from the first windows and is judged "
        "on the rest, so the figures before it can differ from those above.",
        tables.repairs(result),
    ]


def _series(result: Evaluation, views: Views) -> list[Block]:
    if len(result.panel.items) == 1:
        return []
    most = min(MOST_ROWS, MOST_SERIES_ROWS // len(views))
    best = result.items.drop_duplicates("item").set_index("item").filter(["best", "clear_winner"])
    return [
        "Each series is judged alone here, on single steps, so among many a few look off by chance. The verdicts at "
        "the top allow for that.",
        _each(views, lambda view, model: [tables.items(view, model, best, most)]),
    ]


def _misses(result: Evaluation, views: Views) -> list[Block]:
    loss = "CRPS"
    if result.fans.worst["scaled"].notna().any():
        loss += ", scaled by each series' usual movement so that large series do not fill the list"
    seeds = " Of several trainings, this list and the forecasts below show the first."
    return [
        f"The windows that add most to the model's {loss}. Even a sound model has bad days."
        + (seeds if max(result.panel.seeds.values()) > 1 else ""),
        _each(views, lambda view, model: [tables.worst(view, model)]),
    ]
