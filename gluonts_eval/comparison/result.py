"""The result of `compare`, and the further questions it can answer about one pair."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from gluonts_eval import stats
from gluonts_eval.engine.result import Result
from gluonts_eval.errors import require_choice
from gluonts_eval.stats.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Methods that take a `model` and a `baseline` default to the table's first pair."""

    loss: str
    overall: pd.DataFrame
    """Each pair, pooled over all cells."""
    by_horizon: pd.DataFrame
    leaderboard: pd.DataFrame
    """Models from best to worst, with their p-values for the model confidence set."""
    losses: pd.DataFrame
    """Each model's mean loss at each origin."""
    overlap: int
    notes: tuple[str, ...]
    """The sentences of `summary` that qualify every row."""
    title = "Comparison (a difference below zero favours the model)"

    def sensitivity(self, model: str | None = None, baseline: str | None = None) -> pd.DataFrame:
        """How the p-value moves with the method and the lag, with every origin weighted equally."""
        return pd.DataFrame(stats.sensitivity(*self._series(model, baseline), horizon=self.overlap))

    def conditional(self, model: str | None = None, baseline: str | None = None) -> stats.TestResult:
        """Giacomini-White: does the last known difference predict the next?"""
        return stats.giacomini_white(*self._series(model, baseline), horizon=self.overlap, method="cosine")

    def fluctuation(
        self, model: str | None = None, baseline: str | None = None, *, window: float = 0.3
    ) -> stats.TestResult:
        """Giacomini-Rossi: was either ahead in any stretch that spans the share `window` of the run?"""
        return stats.fluctuation(*self._series(model, baseline), horizon=self.overlap, window=window)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Each difference with its 95% interval."""
        from gluonts_eval.comparison import plots

        return plots.differences(self, ax)

    def plot_matrix(self, ax: "Axes | None" = None) -> "Figure":
        """Every tested pair at a glance."""
        from gluonts_eval.comparison import plots

        return plots.matrix(self, ax)

    def plot_horizon(self, ax: "Axes | None" = None) -> "Figure":
        """Differences from the reference (the commonest baseline) at each step."""
        from gluonts_eval.comparison import plots

        return plots.by_horizon(self, ax)

    def plot_cumulative(self, ax: "Axes | None" = None) -> "Figure":
        """The running sum of differences from the reference: is the lead steady, or owed to a few days?"""
        from gluonts_eval.comparison import plots

        return plots.cumulative(self, ax)

    def plot_autocorrelation(self, ax: "Axes | None" = None) -> "Figure":
        """Of the differences from the reference: how much neighbouring origins repeat each other."""
        from gluonts_eval.comparison import plots

        return plots.autocorrelation(self, ax)

    def _series(self, model: str | None, baseline: str | None) -> tuple[Array, Array]:
        first = [name for name in self.overall[["model", "baseline"]].iloc[0] if name not in (model, baseline)]
        model, baseline = model or first[0], baseline or first[-1]
        require_choice("model", model, self.losses.columns)
        require_choice("baseline", baseline, self.losses.columns)
        return self.losses[model].to_numpy(), self.losses[baseline].to_numpy()
