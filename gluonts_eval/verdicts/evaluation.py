"""The result of `evaluate`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import pandas as pd

from gluonts_eval.analysis.compare.result import Comparison
from gluonts_eval.analysis.coverage import Coverage
from gluonts_eval.analysis.monitor.verb import TIMES, Monitor
from gluonts_eval.analysis.pit import Pit
from gluonts_eval.analysis.risk import Risk
from gluonts_eval.analysis.score import Scores
from gluonts_eval.checks.status import Verdict
from gluonts_eval.engine.spans import STEPS, TOTAL, Span
from gluonts_eval.errors import require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.present.chart import Chart, figure_from
from gluonts_eval.present.charts import calibration
from gluonts_eval.present.result import Figure, MaybeAxes, Result, stacked
from gluonts_eval.present.table import Table
from gluonts_eval.verdicts.evidence import Evidence, Results
from gluonts_eval.verdicts.items import item_table
from gluonts_eval.verdicts.leaderboard import leaderboard_table
from gluonts_eval.verdicts.recommendations import Recommendation

MOST_DRAWN = 6
JUDGED = ["ci_low", "ci_high", "tolerance_low", "tolerance_high", "status", "fault", "reason", "verdict"]


@dataclass(frozen=True, repr=False, eq=False)
class Portfolio:
    """What `evaluate(weights=)` found: a weighted holding, judged as one series by each model that gives samples."""

    weights: Mapping[str, float]
    steps: Results
    """Its scores, coverage, PIT and risk, step by step."""
    total: Results | None
    """The same four, for a holding kept over the whole horizon."""
    verdicts: pd.DataFrame
    """Its rows of `Evaluation.verdicts`, whose questions start with "portfolio"."""
    contributions: pd.DataFrame
    """Each holding's part of the expected shortfall: over the horizon if there is a `total`, else of a step."""
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([*self.verdicts["sentence"], *self.notes])


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result):
    """The result of `evaluate`: which model to use, the verdicts behind that, and each verb's own result."""

    leaderboard: pd.DataFrame
    """A row a model: its `loss`, its `gap` and `outcome` against the best, and the status of its main verdicts."""
    recommendations: pd.DataFrame
    """A row for each `use`, with the `model`, the `reason` and the `next_step`. The use that leads comes first."""
    advice: Mapping[str, str]
    """Each use's recommendation in sentences."""
    answers: Mapping[str, str]
    """Each question with its answer in sentences."""
    repairs: pd.DataFrame
    """What each repair did, against its raw model on the same windows."""
    monitor: Monitor
    """Whether each model's recent windows are in alarm, as `monitor` gives it without a baseline."""
    options: Mapping[str, Any]
    """The options of `evaluate` that shaped it, where they are not the defaults."""
    evidence: Evidence
    """All that the pass over the panel found, which the report draws on."""
    repaired: "Evaluation | None" = None
    """With `recalibrate`: the evaluation of raw and repaired models on the windows that they share."""

    @property
    def verdicts(self) -> pd.DataFrame:
        """The `table`: a row for each model and question, with the figures of the check that decided it."""
        return self.table

    @property
    def recommendation(self) -> Recommendation:
        """The first of the `recommendations`: for the portfolio if there is one, and otherwise for accuracy."""
        return Recommendation(**self.recommendations.to_dict("records")[0])

    @property
    def summary(self) -> tuple[str, ...]:
        """The `answers`, and then the notes."""
        return (*(f"{question} {answer}" for question, answer in self.answers.items()), *self.notes)

    @property
    def panel(self) -> Panel:
        """What was evaluated."""
        return self.evidence.panel

    @property
    def scores(self) -> Scores:
        """As `score` gives them."""
        return self.evidence.results[STEPS].scores

    @property
    def coverage(self) -> Coverage:
        """As `coverage` gives it."""
        return self.evidence.results[STEPS].coverage

    @property
    def pit(self) -> Pit:
        """As `pit` gives it, with the intervals of the verdicts."""
        return self.evidence.results[STEPS].pit

    @property
    def risk(self) -> Risk | None:
        """As `risk` gives it, for returns or with `var_levels`."""
        return self.evidence.results[STEPS].risk

    @property
    def total(self) -> Results | None:
        """For returns, the same four results for the sum over the horizon."""
        return self.evidence.results.get(TOTAL)

    @property
    def comparison(self) -> Comparison | None:
        """As `compare` gives it, if there are several models."""
        return self.evidence.comparison

    @cached_property
    def portfolio(self) -> Portfolio | None:
        """With `weights`: the same results for the portfolio, and each holding's share of its shortfall."""
        if (holding := self.evidence.holding) is None:
            return None
        results, names = self.evidence.results, [a.name for a in self.evidence.answers if a.span.is_portfolio]
        steps, total = results[Span(False, True)], results.get(Span(True, True))
        verdicts = self.table[self.table["question"].isin(names)]
        return Portfolio(holding.weights, steps, total, verdicts, holding.contributions, holding.notes)

    @cached_property
    def items(self) -> pd.DataFrame:
        """For each model and series: its scores, its own verdicts, and the series' best model."""
        return item_table(self.evidence)

    def verdict(self, model: str, question: str = "intervals") -> Verdict:
        """The row of `verdicts` for this `model` and `question`."""
        require_choice("model", model, self.table["model"].unique())
        rows = self.table[self.table["model"] == model].set_index("question")
        require_choice("question", question, rows.index)
        row = rows.loc[question, [field.name for field in fields(Verdict)]]
        return Verdict(**row.where(row.notna(), None).to_dict())

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table behind the verdicts, by name. A check has the same interval and status in all of them."""
        tables = {"leaderboard": self.leaderboard, "recommendations": self.recommendations, "verdicts": self.table}
        tables |= {"items": self.items, "pit-histogram": self.pit.histogram}
        for span, results in self.evidence.results.items():
            prefix = ("portfolio-" if span.is_portfolio else "") + ("sum-" if span.is_total else "")
            own = {name: result.table for name, result in results._asdict().items() if result}
            if span == STEPS:
                own |= {"coverage": self.coverage.overall, "coverage-by-horizon": self.coverage.table}
            tables |= {prefix + name: self._as_judged(table, span) for name, table in own.items()}
        if self.comparison:
            tables["comparison"] = self.comparison.table
            ranks = self.comparison.leaderboard.drop(columns=["loss", "gap", "outcome"])
            tables["leaderboard"] = self.leaderboard.merge(ranks, "left", "model")
        if len(self.repairs):
            tables["repairs"] = self.repairs
        if self.portfolio:
            tables["portfolio-contributions"] = self.portfolio.contributions
        times = {name: self.monitor.table[name].astype("string").fillna("") for name in TIMES}
        return tables | {"monitor": self.monitor.table.assign(**times)}

    def _as_judged(self, table: pd.DataFrame, span: Span) -> pd.DataFrame:
        """A verb judges each row alone. Where the verdicts allowed for the number of rows, theirs stand instead."""
        if "level" not in table:
            return table
        rows = stacked(answer.rows for answer in self.evidence.answers if answer.span == span)
        rows = rows[rows["item"] == ""].drop_duplicates(["model", "check", "horizon"])
        is_by_step = "horizon" in table and table["horizon"].nunique() > 1
        keys = table[["model", "check"]].assign(horizon=table["horizon"] if is_by_step else 0)
        judged = keys.merge(rows, "left").set_axis(table.index)
        return table.assign(**{name: judged[name].where(judged["status"].notna(), table[name]) for name in JUDGED})

    def brief(self) -> Table:
        """The leaderboard, with each verdict's figure."""
        return leaderboard_table(self.leaderboard, self.evidence, self.table)

    def plot(self, ax: MaybeAxes = None) -> Figure:
        """The coverage of the main interval at each step, for the most accurate models, on `ax` if given."""
        return figure_from([self.coverage_chart()], ax)

    def coverage_chart(self) -> Chart:
        """What `plot` and the report draw."""
        rows = self.coverage.table[self.coverage.table["model"].isin(self._drawn)]
        rows = rows if "horizon" in rows else rows.assign(horizon=self.panel.about.steps[-1])
        return calibration.coverage(rows, self.coverage.main_level, self.style)

    @property
    def _drawn(self) -> list[str]:
        return [model for model in self.leaderboard["model"] if model in self.panel.models][:MOST_DRAWN]

    def _repr_html_(self) -> str:
        from gluonts_eval.present.drawing import as_image

        rows = [self.panel.models.index(model) for model in self._drawn]
        histograms = figure_from(
            [self.pit.chart(row) for row in rows], columns=min(len(rows), 4 - len(rows) // 5), height=2
        )
        return (
            super()._repr_html_()
            + as_image(self.plot(), "Coverage by horizon")
            + as_image(histograms, "PIT histograms")
        )
