"""The result of `evaluate`."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from gluonts_eval.analysis.comparison import Comparison
from gluonts_eval.analysis.coverage import Coverage
from gluonts_eval.analysis.headline import Checks
from gluonts_eval.analysis.pit import Pit
from gluonts_eval.analysis.recommendation import Recommendation
from gluonts_eval.analysis.result import html_table, paragraphs
from gluonts_eval.analysis.risk import Risk
from gluonts_eval.analysis.score import Scores
from gluonts_eval.panel import Panel
from gluonts_eval.verdict import Verdict

MOST_SENTENCES = 24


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
    example: pd.DataFrame
    """The quantiles and outcomes of one window."""
    seconds: float
    """How long the scoring took."""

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
        from gluonts_eval.plots.style import MOST_PANELS, as_image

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
