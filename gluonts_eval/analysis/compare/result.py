"""The result of `compare`, and the further questions that it can answer about one pair."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from gluonts_eval import stats
from gluonts_eval.analysis.compare.pairs import EQUIVALENT, TIE, UNTESTED
from gluonts_eval.errors import require_choice
from gluonts_eval.metrics.builtin import Metric
from gluonts_eval.present import markup as typeset
from gluonts_eval.present.formats import aside, capital
from gluonts_eval.present.markup import Cell, Sheet
from gluonts_eval.present.result import Figure, MaybeAxes, Result
from gluonts_eval.stats.arrays import Array


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """The result of `compare`. Methods that take a `model` and a `baseline` default to the table's first pair."""

    loss: str
    metric: Metric
    """The loss before any scaling. Given it, `score` shows the same figures."""
    overall: pd.DataFrame
    """Each pair, pooled over all cells."""
    leaderboard: pd.DataFrame
    """Models from best to worst, with their p-values for the model confidence set."""
    by_series: pd.DataFrame
    """Each series' own best model, and whether it beats all the others there."""
    losses: pd.DataFrame
    """Each model's mean loss at each origin."""
    overlap: int
    other_winner: str
    """A sentence, if another model leads with or without scaling; else empty."""
    _by_horizon: Callable[[], pd.DataFrame]

    title = "Comparison (a difference below zero favours the model)"

    @cached_property
    def by_horizon(self) -> pd.DataFrame:
        """Each pair at each step."""
        return self._by_horizon()

    def sensitivity(self, model: str | None = None, baseline: str | None = None) -> pd.DataFrame:
        """How the p-value of `model` against `baseline` moves with the method and the lag, origins weighted equally."""
        return pd.DataFrame(stats.sensitivity(*self._series(model, baseline), horizon=self.overlap))

    def conditional(self, model: str | None = None, baseline: str | None = None) -> stats.TestResult:
        """Giacomini-White: does the last known difference between `model` and `baseline` predict the next?"""
        return stats.giacomini_white(*self._series(model, baseline), horizon=self.overlap, method="cosine")

    def fluctuation(
        self, model: str | None = None, baseline: str | None = None, *, window: float = 0.3
    ) -> stats.TestResult:
        """Giacomini-Rossi: was `model` or `baseline` ahead in any stretch that spans the share `window` of the run?"""
        return stats.fluctuation(*self._series(model, baseline), horizon=self.overlap, window=window)

    def plot(self, ax: MaybeAxes = None) -> Figure:
        """Each difference with its 95% interval, on `ax` if given."""
        from gluonts_eval.present.charts import comparison

        if self.style.groups == ("horizon",):
            return self.plot_horizon(ax)
        return comparison.differences(self.table, self.loss, self.style, ax)

    def plot_matrix(self, ax: MaybeAxes = None) -> Figure:
        """Every tested pair at a glance, on `ax` if given."""
        from gluonts_eval.present.charts import comparison

        return comparison.matrix(self.overall, list(self.leaderboard["model"]), self.loss, self.style, ax)

    def plot_horizon(self, ax: MaybeAxes = None) -> Figure:
        """Differences from the reference (the commonest baseline) at each step, on `ax` if given."""
        from gluonts_eval.present.charts import comparison

        return comparison.by_horizon(self.by_horizon, self._reference, self.loss, self.style, ax)

    def plot_cumulative(self, ax: MaybeAxes = None) -> Figure:
        """The running sum of differences from the reference, on `ax` if given: is the lead owed to a few days?"""
        from gluonts_eval.present.charts import comparison

        return comparison.cumulative(self.losses, self._reference, self.loss, self.style, ax)

    def plot_autocorrelation(self, ax: MaybeAxes = None) -> Figure:
        """How much neighbouring origins repeat each other's differences from the reference, on `ax` if given."""
        from gluonts_eval.present.charts import comparison

        return comparison.autocorrelation(self.losses, self._reference, self.style, ax)

    def to_latex(self) -> str:
        """A tabular of the leaderboard, or of the pairs if grouped: the best in bold, its ties underlined."""
        return self._sheet().latex()

    def to_markdown(self) -> str:
        """A table of the leaderboard, or of the pairs if grouped: the best in bold, its ties in italics."""
        return self._sheet().markdown()

    def _sheet(self) -> Sheet:
        loss, evidence = capital(self.loss) + aside(self.style.unit), ["Difference", "95% interval", "Adjusted p"]
        if groups := list(self.style.groups):
            rows = []
            for row in self.table.to_dict("records"):
                losses = row["loss"], row["baseline_loss"]
                marks = typeset.marks(losses, [row["outcome"] in (TIE, EQUIVALENT)] * 2)
                names = [Cell(str(row[column])) for column in ("model", "baseline", *groups)]
                rows.append([*names, *map(Cell, map(self.style.number, losses), marks), *self._evidence(row)])
            header = ["Model", "Baseline", *map(capital, groups), loss, "Baseline's", *evidence]
            return Sheet(
                header,
                rows,
                2 + len(groups),
                [*typeset.legend({"": self.table["p_adjusted"].notna().any()}), *self.left_out],
            )

        board, rows = self.leaderboard, []
        is_shared = self.overall["baseline"].value_counts().iloc[0] == len(self.overall)
        reference = self._reference if is_shared else board["model"][0]
        swapped = self.overall.assign(model=self.overall["baseline"], baseline=self.overall["model"])
        swapped[["difference", "ci_low", "ci_high"]] = -self.overall[["difference", "ci_high", "ci_low"]].to_numpy()
        pairs = pd.concat([self.overall, swapped])
        against = pairs[pairs["baseline"] == reference].set_index("model").to_dict("index")
        for row, mark in zip(board.itertuples(), typeset.marks(board["loss"], board["in_confidence_set"]), strict=True):
            tested = self._evidence(against[row.model]) if row.model in against else [Cell("")] * len(evidence)
            rows.append([Cell(row.model), Cell(self.style.number(row.loss), mark), *tested])
        notes = [*typeset.legend({"": board["p_value"].notna().all()}), f"Differences are from {reference}."]
        return Sheet(["Model", loss, *evidence], rows, 1, [*notes, *self.left_out])

    def _evidence(self, row: Mapping[str, Any]) -> list[Cell]:
        gap, low, high = self.style.gaps(row["difference"], row["ci_low"], row["ci_high"], beside=row["loss"])
        if row["outcome"] == UNTESTED:
            return [Cell(gap), Cell(UNTESTED), Cell("")]
        p_value = row["p_adjusted"]
        return [Cell(gap), Cell(f"{low} to {high}"), Cell("< 0.001" if p_value < 0.001 else f"{p_value:.3f}")]

    @property
    def _reference(self) -> str:
        return self.overall["baseline"].value_counts().index[0]

    def _series(self, model: str | None, baseline: str | None) -> tuple[Array, Array]:
        first = [name for name in self.overall[["model", "baseline"]].iloc[0] if name not in (model, baseline)]
        model, baseline = model or first[0], baseline or first[-1]
        require_choice("model", model, self.losses.columns)
        require_choice("baseline", baseline, self.losses.columns)
        return self.losses[model].to_numpy(), self.losses[baseline].to_numpy()
