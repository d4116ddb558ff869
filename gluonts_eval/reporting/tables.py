"""The tables that only the report has. The others are the verbs' own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from gluonts_eval.analysis.risk import Risk
from gluonts_eval.checks.findings import estimate_cells, range_cells
from gluonts_eval.checks.status import GRAVITY
from gluonts_eval.checks.tails import SHORTFALL_LEVEL
from gluonts_eval.present.formats import Style, capital, labels, level_name, percent
from gluonts_eval.present.result import rows_with, stacked
from gluonts_eval.present.table import Cell, Table, amounts, counts, numbers, with_field
from gluonts_eval.reporting.views import MOST_LISTED, View
from gluonts_eval.verdicts.evaluation import Evaluation
from gluonts_eval.verdicts.judging import Answer, confidence_name, place_of

# Over all models. A page with more rows is slow to open.
MOST_SERIES_ROWS = 6_000
WIDENED = "The confidence of a range is above 95% where it is widened for the number of checks that were tried."


def _checks(rows: pd.DataFrame) -> dict[str, Any]:
    """The columns from which a reader can tell the status. The rows have the name of their `span`."""
    places = map(place_of, rows["item"], rows["horizon"])
    names = [
        f"{span} {check}{place}".strip() for span, check, place in zip(rows["span"], rows["check"], places, strict=True)
    ]
    known = rows["confidence"].where(rows["ci_low"].notna())
    levels = ["" if pd.isna(level) else f"({confidence_name(level)})" for level in known]
    return {
        "check": names,
        "estimate": estimate_cells(rows),
        "range": with_field(range_cells(rows), note=levels),
        "tolerance": range_cells(rows, "tolerance_low", "tolerance_high"),
    }


def verdicts(result: Evaluation, answers: Sequence[Answer]) -> Table:
    """Every model's verdicts on some questions, each with the check that decided it."""
    spans = {answer.name: answer.span.label("", answer.panel) for answer in answers}
    rows = result.leaderboard[["model"]].merge(result.verdicts[result.verdicts["question"].isin(spans)])
    rows = rows.assign(span=rows["question"].map(spans))
    columns = {"model": rows["model"], **_checks(rows), "finding": rows["finding"] + rows["reason"]}
    return Table.of("All models, each with the check that decided", columns, [WIDENED])


def checks(view: View, names: Sequence[str]) -> Table:
    """For the questions of these `names`: the pooled checks, and the single steps at which one found something."""
    answers = [answer for answer in view.result.evidence.answers if answer.name in names]
    rows = stacked(answer.rows.assign(span=answer.span.label("", answer.panel)) for answer in answers)
    rows = rows[(rows["model"] == view.model) & (rows["item"] == "") & ((rows["horizon"] == 0) | (rows["fault"] != ""))]
    columns = _checks(rows) | {"finding": rows["fault"] + rows["reason"]}
    return Table.of(f"Every check of {view.model}", columns, folded=True)


def breach_counts(views: Sequence[View], is_portfolio: bool) -> Table:
    """Over the longest span, at each model's highest level. The `views` are on the same windows."""
    rows = []
    for view in views:
        for span, risk, level in view.risks(is_portfolio)[:1]:
            own = rows_with(risk.table, model=view.model, level=level).iloc[0].to_dict()
            own["check"] = span.label(f"{level_name(level)} VaR", risk.panel)
            shortfalls = rows_with(risk.table, model=view.model).set_index("level")["es"]
            usual = min(shortfalls.index, key=lambda level: abs(level - SHORTFALL_LEVEL))
            own["es"] = shortfalls[usual]
            if len(risk.panel.items) == 1:
                textbook = rows_with(risk.textbook, model=view.model, level=level).iloc[0]
                own["light"] = textbook["traffic_light"] if isinstance(textbook["traffic_light"], str) else "n/a"
            rows.append(own)
    table, style = pd.DataFrame(rows), views[0].result.style
    columns = {"model": table["model"], "check": table["check"], "breaches": counts(table["breaches"])}
    columns["expected"] = numbers(table["expected"], "{:,.1f}".format)
    columns |= {"Basel\ntraffic light": table["light"]} if "light" in table else {}
    for heading, name in {
        "quantile\nloss": "quantile_loss",
        "mean\nVaR": "var",
        f"mean {level_name(usual)}\nshortfall": "es",
    }.items():
        columns[style.axis(heading)] = amounts(table[name], style)
    light = (
        "The traffic light counts breaches of the 99% VaR in the last 250 windows: green to 4, and red from 10. "
        "It needs 250 windows that do not overlap."
    )
    return Table.of("Breaches", columns, ["A lower quantile loss is better.", light * ("light" in table)])


def _cases(rows: pd.DataFrame, times: pd.Series) -> dict[str, Any]:
    cases = list(zip(rows["item"], labels(rows["origin"]), strict=True))
    return {"series": rows["item"], times.name: with_field(map(Cell, labels(times)), case=cases)}


def deepest(risk: Risk, model: str, level: float, name: str) -> Table:
    rows, style = risk.deepest(model, level)[:MOST_LISTED], risk.style
    columns = _cases(rows, rows["origin"].rename("window from") if risk.panel.about.cumulative else rows["time"])
    columns |= {style.axis("outcome"): amounts(rows["observed"], style), style.axis("VaR"): amounts(rows["var"], style)}
    return Table.of(f"The deepest breaches of the {name} of {model}", columns, folded=True)


def worst_misses(view: View) -> Table:
    rows, style = view.worst_misses(), view.result.style
    columns = _cases(rows, rows["origin"].rename("window from"))
    columns |= {
        style.axis("fair CRPS"): amounts(rows["crps"], style),
        "share of the loss": numbers(rows["share"], percent),
    }
    return Table.of(f"The worst misses of {view.model}", columns)


def contributions(rows: pd.DataFrame, model: str, style: Style) -> Table:
    """At the level nearest the usual one."""
    level = min(rows["level"], key=lambda level: abs(level - SHORTFALL_LEVEL))
    rows = rows[rows["level"] == level].sort_values("share", ascending=False)
    columns = {"holding": rows["item"], "weight": numbers(rows["weight"], "{:,.6g}".format)}
    columns |= {
        "share": numbers(rows["share"], percent),
        style.axis("part of the shortfall"): amounts(rows["es"], style),
    }
    return Table.of(f"Where the {level_name(level)} expected shortfall comes from, by {model}", columns)


def each_series(view: View, best: pd.DataFrame | None, most: int) -> Table:
    """Those that are furthest off come first. `best` is each series' best model."""
    result, style = view.result, view.result.style
    answers = [a for a in result.evidence.answers if not a.span.is_portfolio and view.model in a.panel.models]
    each = [rows_with(answer.by_series, model=view.model).set_index("item", drop=False) for answer in answers]
    gravest = pd.concat([rows["status"].map(GRAVITY) for rows in each], axis=1).min(axis=1)
    order = pd.concat([gravest, -(each[0]["estimate"] - each[0]["promised"]).abs()], axis=1, keys=[0, 1]).sort_values(
        [0, 1]
    )
    items = order.index[:most]
    columns: dict[str, Any] = {"series": items}
    for answer, rows in zip(answers, each, strict=True):
        columns[answer.heading] = answer.cells(rows.loc[items])
    scores = result.items[result.items["model"] == view.model].set_index("item").loc[items]
    columns |= {style.axis("fair\nCRPS"): amounts(scores["crps_fair"], style), "outcomes": counts(scores["n"])}
    if best is not None:
        own = best.set_index("item").reindex(items).fillna({"best": "", "clear_winner": False})
        columns["best model"] = with_field(
            map(Cell, own["best"]), note=["clearly" if clear else "" for clear in own["clear_winner"]]
        )
    more = f"These are {len(items):,} of {len(order):,} series. The file of items beside the page has them all."
    return Table.of(f"Each series under {view.model}", columns, [more * (len(order) > most)])


def alarms(rows: pd.DataFrame, model: str) -> Table:
    columns = {"raised": labels(rows["raised"]), "ended": [time or "still on" for time in labels(rows["cleared"])]}
    columns["what was seen"] = list(map(capital, rows["finding"]))
    return Table.of(f"The alarms of {model}", columns, folded=not rows["alarm"].any())


def repairs(rows: pd.DataFrame) -> Table:
    before = rows.assign(estimate=rows["estimate_before"], status="")
    columns = {
        "repaired model": rows["repaired"],
        "helped": rows["helped"].map({True: "yes", False: "no"}),
        "check": rows["check"],
        "raw": estimate_cells(before),
        "repaired": estimate_cells(rows.assign(status="")),
        "change\nin loss": numbers(rows["loss_change"], "{:+.1%}".format),
        "windows": counts(rows["windows"]),
        "why": rows["reason"],
    }
    return Table.of("Each repair beside its raw model, on the same windows", columns)


def scores(result: Evaluation) -> Table:
    scores = result.scores
    names = [
        name
        for name in scores.metrics
        if name in ("crps_fair", "mae", "rmse", "interval_score", "crps_sum", *scores.asked)
    ]
    table = scores.brief([name for name in names if scores.table[name].notna().any()])
    note = "CRPS is called fair when it does not depend on how many samples a model drew."
    return replace(table, notes=[*table.notes, note], folded=bool(result.comparison and not scores.asked))
