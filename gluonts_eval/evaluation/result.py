"""The result of `evaluate`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from gluonts_eval.calibration import Coverage, Pit
from gluonts_eval.comparison import Comparison
from gluonts_eval.engine.result import html_table, paragraphs
from gluonts_eval.panel import Panel
from gluonts_eval.scoring import Scores
from gluonts_eval.tail_risk import Risk


class Total(NamedTuple):
    """The verbs on the sum over the horizon."""

    scores: Scores
    coverage: Coverage
    pit: Pit
    risk: Risk


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    panel: Panel
    answers: Mapping[str, str]
    """The headline: each question with its answer in sentences."""
    verdicts: pd.DataFrame
    """One row a model and question, judged with the number of checks allowed for."""
    notes: tuple[str, ...]
    """What qualifies the answers, and what was left out and why."""
    scores: Scores
    coverage: Coverage
    pit: Pit
    comparison: Comparison | None
    risk: Risk | None
    total: Total | None
    items: pd.DataFrame
    """Each item's scores and coverage."""
    example: pd.DataFrame
    """The quantiles and outcomes of one window."""
    seconds: float
    """How long the scoring took."""

    @property
    def summary(self) -> tuple[str, ...]:
        return (*(f"{question} {answer}" for question, answer in self.answers.items()), *self.notes)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table behind the verdicts, by name."""
        tables = {"verdicts": self.verdicts, "scores": self.scores.table, "items": self.items}
        tables |= {"coverage": self.coverage.overall, "coverage-by-horizon": self.coverage.table}
        tables |= {"pit": self.pit.table, "pit-histogram": self.pit.histogram}
        if self.comparison:
            tables |= {"comparison": self.comparison.table, "leaderboard": self.comparison.leaderboard}
        if self.risk:
            tables["risk"] = self.risk.table
        if self.total:
            tables |= {f"sum-{name}": part.table for name, part in self.total._asdict().items()}
        return tables

    def __repr__(self) -> str:
        blocks = [f"{question}\n{answer}" for question, answer in self.answers.items()]
        return "\n\n".join([*blocks, "\n".join(self.verdicts["sentence"]), *self.notes])

    def _repr_html_(self) -> str:
        from gluonts_eval.engine.plotting import as_image

        parts = [f"<h4>{question}</h4>{paragraphs([answer])}" for question, answer in self.answers.items()]
        parts += [paragraphs([*self.verdicts["sentence"], *self.notes]), f"<h4>{self.scores.title}</h4>"]
        parts.append(html_table(self.scores.table[["model", "crps", "crps_fair", "mae", "n", "n_missing"]]))
        if self.comparison:
            parts.append(self.comparison._repr_html_())
        parts += [as_image(self.coverage.plot(), self.coverage.title), as_image(self.pit.plot(), self.pit.title)]
        return "".join(parts)
