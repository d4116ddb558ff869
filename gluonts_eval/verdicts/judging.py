"""From a question to each model's verdict: its checks on all series together, on each series and on each step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.checks.base import Check, measure_checks
from gluonts_eval.checks.findings import as_figure, deciding_rows, estimate_cells, rows_of
from gluonts_eval.checks.status import in_words
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.spans import Span
from gluonts_eval.engine.streaming import Plan, Sums
from gluonts_eval.engine.tally import Tally
from gluonts_eval.panel import Panel
from gluonts_eval.present.formats import capital, level_name, some
from gluonts_eval.present.result import stacked
from gluonts_eval.present.table import Cell
from gluonts_eval.verdicts.questions import Question

FIGURES = ["check", "estimate", "ci_low", "ci_high", "promised", "tolerance_low", "tolerance_high", "confidence"]


@dataclass(frozen=True, eq=False)
class Answer:
    """One question about one span, for every model."""

    question: Question
    span: Span
    panel: Panel
    checks: Mapping[str, Check]
    rows: pd.DataFrame
    """A row a check. `item` is empty and `horizon` is 0 where the series and the steps are pooled."""

    @property
    def name(self) -> str:
        return self.span.question(self.question.topic)

    @property
    def label(self) -> str:
        return self.span.label(self.question.name, self.panel)

    @cached_property
    def pooled(self) -> pd.DataFrame:
        return self.rows[(self.rows["item"] == "") & (self.rows["horizon"] == 0)]

    @cached_property
    def each_series(self) -> pd.DataFrame:
        each = self.rows[self.rows["item"] != ""]
        return each if len(each) else self.pooled.assign(item=self.panel.items[0])

    @cached_property
    def by_series(self) -> pd.DataFrame:
        """The row that decides, for each model and series."""
        return deciding_rows(self.each_series, ["model", "item"])

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """The row that decides for each model, with its words. A series or a step counts only with a finding."""
        closer = self.rows.drop(self.pooled.index)
        closer = closer[(closer["fault"] != "") & ~closer["item"].isin(self.panel.set_aside)].sort_values("p_value")
        named = closer[closer["item"] != ""].groupby(["model", "fault"])["item"].unique()
        rows = deciding_rows(stacked([self.pooled, closer]), ["model"])
        records = [self._verdict(row, tuple(named.get((row.model, row.fault), ()))) for row in rows.itertuples()]
        return pd.DataFrame(records)

    def describe(self, row: Any) -> str:
        """One of its `rows`, such as "its 1-day 99% VaR was breached 14 times, for 4.7 expected"."""
        if not np.isfinite(row.estimate):
            return ""
        check = self.span.label(row.check, self.panel) + place_of(row.item, row.horizon)
        return f"its {check} {self.checks[row.check].describe(row)}"

    @cached_property
    def usual_check(self) -> str:
        return str(self.pooled["check"].iloc[0])

    @property
    def heading(self) -> str:
        return "\n".join([*self.span.label("", self.panel).split(), self.usual_check])

    def cells(self, rows: pd.DataFrame) -> list[Cell]:
        """For a column under its `heading`. The figure of another check says so."""
        cells = estimate_cells(rows)
        for place, name in enumerate(rows["check"]):
            if name != self.usual_check and cells[place].text:
                cells[place] = cells[place]._replace(text=f"{cells[place].text} {self.checks[name].short}")
        return cells

    def _verdict(self, row: Any, series: tuple[str, ...]) -> dict[str, Any]:
        where = f" for {some(series)}" if row.item else place_of(row.item, row.horizon)
        if series and not row.item:
            where += f", also for {some(series)} alone" if row.horizon else f", above all for {some(series)}"
        finding, figure = row.fault and row.fault + where, self.describe(row)
        size = row.estimate if row.promised == 1 else row.estimate - row.promised
        sentences = [f"{row.model}, {self.label}: {in_words(row.status, finding or row.reason)}", capital(figure)]
        if np.isfinite(row.ci_low):
            low, high, least, most = (
                as_figure(end, row.promised) for end in (row.ci_low, row.ci_high, row.tolerance_low, row.tolerance_high)
            )
            sentences.append(
                f"Its {confidence_name(row.confidence)} range is {low} to {high}; {least} to {most} is tolerated"
            )
        return {
            "model": row.model,
            "question": self.name,
            "status": row.status,
            "fault": row.fault,
            **{name: getattr(row, name) for name in FIGURES},
            "item": row.item,
            "horizon": row.horizon,
            "size": size if row.fault else np.nan,
            "series": series,
            "verdict": row.verdict,
            "reason": row.reason,
            "finding": finding,
            "figure": figure,
            "sentence": " ".join(f"{sentence}." for sentence in sentences if sentence),
        }


def confidence_name(confidence: float) -> str:
    """To two digits of what it leaves, as in 99.93%."""
    return level_name(round(confidence, 1 - int(np.floor(np.log10(1 - confidence)))))


def place_of(item: str, horizon: int) -> str:
    return f" for {item}" if item else f" at step {horizon}" if horizon else ""


def plan_answer(scope: Scope, span: Span, question: Question, levels: Sequence[float], alpha: float) -> Plan[Answer]:
    panel, further = scope.panel, question.further

    def main(form: Any) -> Sequence[Check]:
        return question.main(form, levels)

    checks = [*dict.fromkeys(check for form in panel.forms.values() for check in main(form)), *further]
    groupings = [scope.grouping()]
    groupings += [scope.each_series] if len(panel.items) > 1 else []
    groupings += [scope.grouping("horizon")] if question.by_step and len(panel.about.steps) > 1 else []

    def finish(tallies: list[Tally]) -> Answer:
        pooled, *closer = tallies
        tables = [rows_of(pooled, panel.forms, main, further, alpha)]
        # The single series and steps share one risk of a false alarm.
        places = sum(len(tally.groups) for tally in closer) - len(panel.set_aside)
        for tally in closer:
            has_further = "item" in tally.groups and tally.terms.any()
            tables.append(rows_of(tally, panel.forms, main, further if has_further else (), alpha / places))
        rows = stacked(table.assign(item=table.get("item", ""), horizon=table.get("horizon", 0)) for table in tables)
        if question.diagnose:
            rows["likeliest"] = question.diagnose(rows, ["model", "item", "horizon"])
        # Of two checks with one name, the main one is kept.
        return Answer(question, span, panel, {check.name: check for check in reversed(checks)}, rows)

    return Plan([Sums(partial(measure_checks, checks=checks), groupings)], finish)


def verdict_table(answers: Sequence[Answer]) -> pd.DataFrame:
    """By model, and then in the order of the questions."""
    table = stacked(answer.verdicts for answer in answers)
    return table.iloc[np.argsort(pd.factorize(table["model"])[0], kind="stable")].reset_index(drop=True)
