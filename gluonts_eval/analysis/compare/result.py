"""The result of `compare`, and the further questions that it can answer about one pair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from gluonts_eval import stats
from gluonts_eval.analysis.compare.pairs import both_ways, marks_of
from gluonts_eval.constants import FEWEST_SERIES
from gluonts_eval.errors import require_choice
from gluonts_eval.metrics.metric import Metric
from gluonts_eval.present.chart import Chart, figure_from
from gluonts_eval.present.charts import calibration, comparison
from gluonts_eval.present.charts.rows import dots
from gluonts_eval.present.formats import p_number, percent
from gluonts_eval.present.result import Figure, MaybeAxes, Result, stacked
from gluonts_eval.present.table import Cell, Table, amounts, keys_of, numbers, ranges, with_field
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.hac import autocorrelation

MOST_LAGS = 40


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """The result of `compare`. Methods that take a `model` and a `baseline` default to the table's first pair."""

    loss: str
    metric: Metric
    """The loss before any scaling. Given it, `score` shows the same figures."""
    overall: pd.DataFrame
    """Each pair, pooled over all cells."""
    leaderboard: pd.DataFrame
    """The models from best to worst: each one's `gap` and `outcome` against the best, and the confidence set."""
    rivals: pd.DataFrame
    """The full row of each other model against the best, the closest first."""
    by_series: pd.DataFrame
    """Each series' own best model, and whether it beats all the others there."""
    losses: pd.DataFrame
    """Each model's mean loss at each origin."""
    baseline: str | None
    """The model that the others were tested against, if one was given."""
    overlap: int
    other_winner: str
    """A sentence, if another model leads with or without scaling; else empty."""
    _by_horizon: Callable[[], pd.DataFrame]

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
        if self.style.groups == ("horizon",):
            return self.plot_horizon(ax)
        figures = [self.table[column] * self.style.factor for column in ("difference", "ci_low", "ci_high")]
        label = self.style.axis(f"Difference in {self.loss}") + "\nLeft of zero: the first model is better"
        return dots(
            ax,
            self.table,
            self.table["model"] + " vs " + self.table["baseline"],
            self.style,
            label,
            figures,
            figures[0],
            0,
        )

    def plot_matrix(self, ax: MaybeAxes = None) -> Figure:
        """Every tested pair at a glance, on `ax` if given."""
        return comparison.matrix(both_ways(self.overall), list(self.leaderboard["model"]), self.loss, self.style, ax)

    def plot_horizon(self, ax: MaybeAxes = None) -> Figure:
        """Differences from the reference (the baseline, or else the best model) at each step, on `ax` if given."""
        return figure_from([self.charts()[1]], ax)

    def plot_cumulative(self, ax: MaybeAxes = None) -> Figure:
        """The running sum of differences from the reference, on `ax` if given: is the lead owed to a few days?"""
        return figure_from([self.charts()[0]], ax)

    def plot_autocorrelation(self, ax: MaybeAxes = None) -> Figure:
        """How much neighbouring origins repeat each other's differences from the reference, on `ax` if given."""
        gaps = self.losses.drop(columns=self._reference).sub(self.losses[self._reference], axis=0)
        lags = np.arange(min(MOST_LAGS, len(gaps) // 3)) + 1
        shared = {"lag": lags, "band": 1.96 / np.sqrt(len(gaps))}
        table = stacked(
            pd.DataFrame({"model": model, "gap": autocorrelation(gaps[model].to_numpy(), len(lags)), **shared})
            for model in gaps
        )
        title = f"Differences in {self.loss} from {self._reference}"
        return figure_from([calibration.autocorrelation(table, "gap", title, self.style)], ax)

    def charts(self, most: int | None = None) -> list[Chart]:
        """Differences from the reference over time, and at each step: of all models, or of the `most` best others."""
        others = [model for model in self.leaderboard["model"] if model != self._reference][:most]
        steps = both_ways(self.by_horizon)
        steps = steps[(steps["baseline"] == self._reference) & steps["model"].isin(others)]
        about = self._reference, self.loss, self.style
        return [
            comparison.gap_over_time(self.losses[[self._reference, *others]], *about),
            comparison.gap_by_step(steps, *about),
        ]

    def brief(self) -> Table:
        """The leaderboard or, for groups, the pairs: what is shown when it is printed."""
        if self.style.groups:
            return self.pairs_table(self.table, self.style.groups)
        board, pairs = self.leaderboard, both_ways(self.overall)
        rows = pairs[pairs["baseline"] == self._reference].set_index("model").reindex(board["model"])
        losses = with_field(amounts(board["loss"], self.style), mark=marks_of(board["loss"], board["outcome"]))
        columns = {
            "model": board["model"],
            self.style.axis(self.loss): losses,
            f"against {self._reference}": gap_cells(rows),
        }
        return Table.of(f"The models by {self.loss}", columns | self._evidence(rows))

    def pairs_table(self, rows: pd.DataFrame, groups: Sequence[str] = ()) -> Table:
        """Some `rows` of a table of pairs, with the columns of their `groups`."""
        columns = keys_of(rows, replace(self.style, groups=("baseline", *groups)))
        columns |= {self.style.axis(self.loss): amounts(rows["loss"], self.style), "against it": gap_cells(rows)}
        return Table.of(f"Each pair by {self.loss}", columns | self._evidence(rows))

    def _evidence(self, rows: pd.DataFrame) -> dict[str, list[Cell]]:
        def show(gap: float) -> str:
            return self.style.gaps(gap, beside=self.leaderboard["loss"][0])[0]

        def known(cells: list[Cell]) -> list[Cell]:
            return [cell if cell.values else Cell("") for cell in cells]

        columns = {
            "95% range of\nthe difference": ranges(rows["ci_low"], rows["ci_high"], show, self.style.factor),
            "Diebold-Mariano\np, adjusted": known(numbers(rows["p_adjusted"], p_number)),
        }
        if (rows["n_items"] >= FEWEST_SERIES).any():
            columns["p across\nseries"] = known(numbers(rows["p_series"], p_number))
            columns["series\nwon"] = known(numbers(rows["series_won"], partial(percent, decimals=0)))
        return columns

    @property
    def _reference(self) -> str:
        return self.baseline or self.leaderboard["model"][0]

    def _series(self, model: str | None, baseline: str | None) -> tuple[Array, Array]:
        first = [name for name in self.overall[["model", "baseline"]].iloc[0] if name not in (model, baseline)]
        model, baseline = model or first[0], baseline or first[-1]
        require_choice("model", model, self.losses.columns)
        require_choice("baseline", baseline, self.losses.columns)
        return self.losses[model].to_numpy(), self.losses[baseline].to_numpy()


def gap_cells(rows: pd.DataFrame) -> list[Cell]:
    """Each row's loss against its baseline's, as in "+1.4% worse"."""
    cells = []
    for gain, outcome in zip(rows["relative_gain"], rows["outcome"].fillna(""), strict=True):
        cells.append(Cell(f"{-gain:+.1%}", (-gain,), note=outcome) if np.isfinite(gain) else Cell(outcome))
    return cells
