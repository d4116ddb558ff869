"""The result of `compare`, and the further questions that it can answer about one pair."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from gluonts_eval import stats
from gluonts_eval.analysis.result import Figure, MaybeAxes, Result
from gluonts_eval.errors import require_choice
from gluonts_eval.stats.arrays import Array


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """The result of `compare`. Methods that take a `model` and a `baseline` default to the table's first pair."""

    loss: str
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
        from gluonts_eval.plots import comparison

        if self.style.groups == ("horizon",):
            return self.plot_horizon(ax)
        return comparison.differences(self.table, self.loss, self.style, ax)

    def plot_matrix(self, ax: MaybeAxes = None) -> Figure:
        """Every tested pair at a glance, on `ax` if given."""
        from gluonts_eval.plots import comparison

        return comparison.matrix(self.overall, list(self.leaderboard["model"]), self.loss, self.style, ax)

    def plot_horizon(self, ax: MaybeAxes = None) -> Figure:
        """Differences from the reference (the commonest baseline) at each step, on `ax` if given."""
        from gluonts_eval.plots import comparison

        return comparison.by_horizon(self.by_horizon, self._reference, self.loss, self.style, ax)

    def plot_cumulative(self, ax: MaybeAxes = None) -> Figure:
        """The running sum of differences from the reference, on `ax` if given: is the lead owed to a few days?"""
        from gluonts_eval.plots import comparison

        return comparison.cumulative(self.losses, self._reference, self.loss, self.style, ax)

    def plot_autocorrelation(self, ax: MaybeAxes = None) -> Figure:
        """How much neighbouring origins repeat each other's differences from the reference, on `ax` if given."""
        from gluonts_eval.plots import comparison

        return comparison.autocorrelation(self.losses, self._reference, self.style, ax)

    @property
    def _reference(self) -> str:
        return self.overall["baseline"].value_counts().index[0]

    def _series(self, model: str | None, baseline: str | None) -> tuple[Array, Array]:
        first = [name for name in self.overall[["model", "baseline"]].iloc[0] if name not in (model, baseline)]
        model, baseline = model or first[0], baseline or first[-1]
        require_choice("model", model, self.losses.columns)
        require_choice("baseline", baseline, self.losses.columns)
        return self.losses[model].to_numpy(), self.losses[baseline].to_numpy()
