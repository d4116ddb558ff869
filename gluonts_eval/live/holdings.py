"""Value at risk and expected shortfall of holdings, in money, with paths enough to make them steady."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, as_amounts, name_some, option
from gluonts_eval.live.sampling import Sampler
from gluonts_eval.live.window import NextWindow
from gluonts_eval.models.randomness import derive_seed
from gluonts_eval.portfolio.holding import LARGEST_RISE, simple_returns
from gluonts_eval.present.formats import percent, some
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.copula import Copula, in_ranks, latest_copula
from gluonts_eval.stats.marginals.samples import SortedSamples

PORTFOLIO = "portfolio"
COLUMNS = ["model", "holding", "amount", "steps", "level", "var", "var_error", "es", "es_error", "paths"]
# Two standard errors are to stay within 3% of each figure for the whole window.
STANDARD_ERROR, FEWEST_BATCHES, MOST_BATCHES = 0.015, 20, 320


@dataclass(frozen=True, eq=False)
class Holdings:
    amounts: pd.Series
    """Money by item; negative if short."""
    window: NextWindow
    levels: Array
    per_unit: float
    """The log return that a value of 1 stands for."""

    @classmethod
    def of(cls, hold: Mapping[str, float], window: NextWindow, levels: Array, per_unit: float) -> "Holdings":
        amounts = pd.Series(as_amounts(option("hold"), hold))
        if not window.is_return or window.lead_time:
            raise InputError(f"{option('hold')} needs a run on returns, with no lead time. Leave it out.")
        if unknown := [item for item in amounts.index if item not in window.history]:
            raise InputError(
                f"{option('hold')} names {name_some(unknown)}, which this data lacks. "
                f"Choose from {name_some(window.history, 20)}."
            )
        holdings = cls(amounts[amounts != 0].sort_index(), window, levels, per_unit)
        if window.cases["origin"].iloc[holdings.rows].nunique() > 1:
            raise InputError(f"The series in {option('hold')} end on different dates. Give them up to the same bar.")
        return holdings

    @cached_property
    def rows(self) -> Array:
        return pd.Index(self.window.cases["item"]).get_indexer(self.amounts.index)

    @cached_property
    def spans(self) -> list[int]:
        """Up to the first step at which anything trades, and to the window's end."""
        first = int(self.window.is_open[self.rows].any(axis=0).argmax()) + 1
        return sorted({first, self.window.horizon})

    @cached_property
    def copulas(self) -> list[Copula]:
        """For each span, from the assets' pasts lined up at the origin."""
        backwards = pd.DataFrame({item: pd.Series(self.window.history[item][::-1]) for item in self.amounts.index})
        return [latest_copula(backwards.to_numpy()[::-1], span) for span in self.spans]

    def risk(self, name: str, sampler: Sampler, joint: bool, is_in_use: bool) -> tuple[pd.DataFrame, Array, list[str]]:
        """With one batch of all holdings' gain over the window.

        Batches are drawn, repaired and coupled apart, so their scatter gives the error of all three steps. A model that
        is not in use is only there to compare with, so it gets no more than the fewest.
        """
        batches, wanted = list[Array](), FEWEST_BATCHES
        while len(batches) < wanted:
            batches += [self._returns(sampler, batch, joint) for batch in range(len(batches), wanted)]
            returns = np.array(batches)
            losses = self._losses(returns)
            figures = tail_figures(np.concatenate(list(losses), axis=-1), self.levels)
            errors = tail_figures(losses, self.levels).std(axis=0, ddof=1) / np.sqrt(len(batches))
            share = float(np.max((errors / np.where(figures == 0, np.inf, np.abs(figures)))[:, -1]))
            if is_rough := is_in_use and share > STANDARD_ERROR:
                wanted = min(int(len(batches) * min(1.3 * (share / STANDARD_ERROR) ** 2, 2)), MOST_BATCHES)
        paths, notes = len(batches) * returns.shape[-1], []
        if is_rough:
            notes.append(
                f"The tails of {name} are so heavy that {paths:,} paths leave a standard error of {percent(share)}."
            )
        capped = (returns > LARGEST_RISE).any(axis=(0, 2, 3)) & (self.amounts < 0)
        if capped.any():
            notes.append(
                f"A short has no worst case. On a few paths of {name}, {some(self.amounts.index[capped])} rose more "
                "than tenfold, and those count as tenfold."
            )
        return self._table(name, figures, errors, paths), -losses[0, 0, -1], notes

    def _returns(self, sampler: Sampler, batch: int, joint: bool) -> Array:
        """Joint log returns (asset, span, path)."""
        paths = sampler.draw(batch, self.rows).source.read() * self.window.is_open[self.rows, :, None]
        sums = [paths[:, :span].sum(axis=1, dtype=float) for span in self.spans]
        is_joint = joint and self.window.cases["series"].iloc[self.rows].nunique() == 1
        if len(self.rows) > 1 and not is_joint:
            seed = derive_seed(sampler.job.seed, "couple", batch)
            sums = [
                in_ranks(own, copula.ranks(own.shape[-1], seed)) for own, copula in zip(sums, self.copulas, strict=True)
            ]
        return self.per_unit * np.stack(sums, axis=1)

    def _losses(self, returns: Array) -> Array:
        """(batch, holding, span, path). The sum of several holdings comes first."""
        amounts = self.amounts.to_numpy()[:, None, None]
        losses = -amounts * simple_returns(returns, "")
        return losses if len(amounts) == 1 else np.concatenate([losses.sum(axis=1, keepdims=True), losses], axis=1)

    def _table(self, name: str, figures: Array, errors: Array, paths: int) -> pd.DataFrame:
        held: list[tuple[str, float]] = list(self.amounts.items())
        if len(held) > 1:
            held.insert(0, (PORTFOLIO, self.amounts.sum()))
        rows = []
        for place in np.ndindex(figures.shape[:-1]):
            (var, es), (var_error, es_error) = figures[place], errors[place]
            keys = (name, *held[place[0]], self.spans[place[1]], self.levels[place[2]])
            rows.append((*keys, var, var_error, es, es_error, paths))
        return pd.DataFrame(rows, columns=COLUMNS)


def tail_figures(losses: Array, levels: Array) -> Array:
    """(..., level, 2) from losses (..., path): the VaR and the expected shortfall, as `risk` has them."""
    samples = SortedSamples(np.zeros(losses.shape[:-1]), np.sort(losses), presorted=True)
    shortfalls = np.stack([samples.shortfall(1 - level, upper=True) for level in levels], axis=-1)
    return np.stack([samples.quantile(levels), shortfalls], axis=-1)


def overall(risk: pd.DataFrame) -> pd.DataFrame:
    """The rows for all holdings together, over the whole window."""
    return (
        risk[(risk["holding"] == risk["holding"].iloc[0]) & (risk["steps"] == risk["steps"].max())]
        if len(risk)
        else risk
    )
