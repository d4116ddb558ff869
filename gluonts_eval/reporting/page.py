"""What the report says: the answer, and then the evidence, a section for each of the reader's questions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jinja2
import pandas as pd

from gluonts_eval.analysis import answers, coverage, pairs, risk
from gluonts_eval.analysis.evaluate import Evaluation
from gluonts_eval.analysis.headline import INTERVALS, OF_THE_SUM, SHORTFALL, VAR, Checks
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import label, step_name
from gluonts_eval.reporting import charts, explorer, figures, record, scripts, tables
from gluonts_eval.reporting.charts import Chart
from gluonts_eval.reporting.tables import Table
from gluonts_eval.verdict import in_words
from gluonts_eval.wording import capital, level_name, listing, plural, some

MOST_MODELS = 40


@dataclass(frozen=True)
class ByModel:
    """Evidence on each model, of which the reader sees one at a time."""

    panes: dict[str, list[Any]]


@dataclass(frozen=True)
class Findings:
    """A model's rows of the verdicts, under the scorecard's headings."""

    model: str
    verdicts: dict[str, Any]


@dataclass(frozen=True)
class Section:
    id: str
    name: str
    question: str
    blocks: list[Any]
    """Paragraphs, tables, lists of charts that stand side by side, and `ByModel`."""


Views = Mapping[str, Evaluation]
Block = str | Findings | Table | list[Chart] | ByModel


def render(result: Evaluation, title: str, data_file: str) -> str:
    views, returns = _views(result), result.panel.about.is_return
    sections = [
        Section(
            "accuracy", "Accuracy", answers.BEST if result.comparison else "How accurate is it?", _accuracy(result)
        ),
        Section("intervals", "Intervals", answers.QUESTIONS[INTERVALS], _intervals(views)),
        Section("risk", "VaR", answers.QUESTIONS[VAR], _risk(views) if result.risk else []),
        Section("repair", "Repair", "Did a repair help?", _repairs(result)),
        Section("series", "Each series", "How did each series fare?", _series(result, views)),
        Section("misses", "Worst misses", "Where did it go most wrong?", _misses(result, views)),
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    chosen = next(iter(views))
    worst = views[chosen].fans.worst.query("model == @chosen")
    # The template adds to this list as it lays the charts out.
    drawn: list[Chart] = []
    return environment.get_template("report.jinja").render(
        title=title,
        subtitle=_subtitle(result.panel),
        result=result,
        returns=returns,
        loss=tables.losses(result)[0],
        scorecard=tables.scorecard(result, _questions(result)),
        models=list(views),
        more_models=result.verdicts["model"].nunique() - len(views),
        sections=[section for section in sections if section.blocks],
        worst=[explorer.worst_forecast(views[chosen], miss) for miss in worst[:1].itertuples()],
        left_out=explorer.left_out(views[chosen]),
        repeat=record.how_to_repeat(result),
        facts=record.facts(result),
        model_table=tables.models(result),
        data_file=data_file,
        drawn=drawn,
        in_words=in_words,
        capital=capital,
        as_svg=figures.as_svg,
        scripts=scripts.scripts(),
        data=lambda: scripts.packed_data(drawn, *explorer.forecasts(views)),
    )


def _views(result: Evaluation) -> Views:
    """Each model with the evaluation that holds its evidence: the recommended one, and then the most accurate."""
    homes = {model: view for view in (result.repaired, result) if view for model in view.panel.models}
    order = dict.fromkeys([result.recommendation.model, *tables.losses(result)[2].index, *homes])
    return {model: homes[model] for model in [model for model in order if model in homes][:MOST_MODELS]}


def _each(views: Views, blocks: Callable[[Evaluation, str], list[Block]]) -> ByModel:
    return ByModel({model: blocks(view, model) for model, view in views.items()})


def _subtitle(panel: Panel) -> str:
    origins, series = panel.origins, listing(panel.items) if len(panel.items) <= 6 else f"{len(panel.items):,} series"
    starts = label(origins[0]) if len(origins) == 1 else f"from {label(origins[0])} to {label(origins[-1])}"
    most = "" if len(panel) == panel.windows * len(panel.items) else "up to "
    return (
        f"{'Log returns of ' if panel.about.is_return else ''}{series}. Tested on {most}"
        f"{plural(panel.windows, 'window')} a series, each of {plural(panel.about.steps[-1], 'step')} of "
        f"{step_name(origins.freq)}, starting {starts}."
    )


def _spans(result: Evaluation) -> dict[str, tuple[str, Checks]]:
    """For single steps and for their sum, by the ending of their questions: a name, and the results."""
    about, own = result.panel.about, Checks(result.scores, result.coverage, result.pit, result.risk)
    spans = {"": ("sums" if about.cumulative else "each step", own)}
    if result.total:
        spans[OF_THE_SUM] = f"{about.steps[-1]}-step sum", result.total
    return spans


def _questions(result: Evaluation) -> dict[str, str]:
    spans, asked = _spans(result), set(result.verdicts["question"])
    topics = {INTERVALS: "Intervals", VAR: "VaR", SHORTFALL: "Shortfall"}
    names = {topic + end: f"{name}, {span}" for end, (span, _) in spans.items() for topic, name in topics.items()}
    names = names if len(spans) > 1 else topics
    return {
        question: names.get(question, capital(question)) for question in [*names, *sorted(asked)] if question in asked
    }


def _findings(result: Evaluation, model: str, *topics: str) -> Findings:
    names, own = _questions(result), result.verdicts[result.verdicts["model"] == model]
    asked = [topic + end for end in ("", OF_THE_SUM) for topic in topics]
    return Findings(model, {names[row.question]: row for row in own.itertuples() if row.question in asked})


def _rows(result: Evaluation, model: str, pick: Callable[[Checks], pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat([pick(checks).assign(span=span) for span, checks in _spans(result).values()])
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
    blocks: list[Block] = [_findings(result, model, INTERVALS)]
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


def _risk(views: Views) -> list[Block]:
    return [
        "A breach is a loss beyond the VaR, here that of a long position. Up to "
        f"{risk.TOLERANCE:g} times the expected breaches is tolerated, as are breaches up to {risk.DEPTH_TOLERANCE:g} "
        "times as deep as the expected shortfall foresaw. Breaches are rare, so proof of safety takes a long run.",
        _each(views, _risk_of),
    ]


def _risk_of(result: Evaluation, model: str) -> list[Block]:
    style, pictures, lists = result.scores.style, [], []
    for span, checks in _spans(result).values():
        if checks.risk and (found := charts.breaches_of(checks.risk, model)) and len(found[1]):
            level, rows = found
            pictures.append(charts.breaches(checks.risk, model, level, rows, span))
            lists.append(
                tables.deepest(rows, f"The deepest breaches of its {level_name(level)} VaR, {span}", model, style)
            )
    rows = _rows(result, model, lambda checks: checks.risk.table if checks.risk else pd.DataFrame())
    table = tables.risk(rows, f"The VaR and shortfall of {model}", style)
    return [_findings(result, model, VAR, SHORTFALL), table, pictures, *lists]


def _repairs(result: Evaluation) -> list[Block]:
    if result.repairs.empty:
        return []
    helped = result.repairs["repaired"][result.repairs["helped"]]
    answer = f"Yes: {some(helped, 6)} helped." if len(helped) else "No."
    return [
        f"{answer} A repair reshapes each forecast by what earlier outcomes showed. It has helped if fewer faults "
        "or warnings are left, at little cost in accuracy. The first windows serve only to learn from, so figures "
        "from before a repair can differ from those elsewhere on this page.",
        tables.repairs(result),
    ]


def _series(result: Evaluation, views: Views) -> list[Block]:
    if len(result.panel.items) == 1:
        return []
    most = min(tables.MOST_ROWS, tables.MOST_SERIES_ROWS // len(views))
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
    return [
        f"The windows that add most to the model's {loss}. Even a sound model has bad days.",
        _each(views, lambda view, model: [tables.worst(view, model)]),
    ]
