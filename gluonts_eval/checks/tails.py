"""Checks of value at risk (VaR) and expected shortfall."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtr

from gluonts_eval.checks.base import Check, Figures
from gluonts_eval.checks.status import TOO_DEEP, TOO_FEW, TOO_MANY
from gluonts_eval.constants import BREACH_TOLERANCE, COMMON_TAIL, DEPTH_TOLERANCE, FEWEST_BREACHES
from gluonts_eval.engine.streaming import Cells
from gluonts_eval.engine.tally import Tally, tested_across
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.present.formats import level_name, plural
from gluonts_eval.stats.arrays import Array, as_levels, side_by_side
from gluonts_eval.stats.marginals.base import Marginals, pinball
from gluonts_eval.stats.tails import tail_share

# Banks report the expected shortfall at 97.5%.
VAR_LEVELS, SHORTFALL_LEVEL = (0.95, 0.975, 0.99), 0.975
# A mean of the tail needs more than one sample in it.
FEWEST_TAIL_SAMPLES = 2


@dataclass(frozen=True)
class Breaches(Check):
    """How often the VaR was breached, as a multiple of what its level allows."""

    level: float
    upper: bool = False
    most: float = field(default=BREACH_TOLERANCE, compare=False)
    faults, promised = (TOO_FEW, TOO_MANY), 1.0

    @property
    def name(self) -> str:
        return f"{level_name(self.level)} VaR"

    @property
    def short(self) -> str:
        return f"at {level_name(self.level)}"

    @cached_property
    def share(self) -> float:
        return tail_share(self.level)

    @property
    def tolerance(self) -> tuple[float, float]:
        return 1 / self.most, self.most

    def lacks(self, form: Form) -> str:
        return form.lacks(1 - self.share if self.upper else self.share)

    def var(self, forecast: Marginals, share: float | None = None) -> Array:
        share = share or self.share
        return forecast.quantile(np.array([1 - share if self.upper else share]))[..., 0]

    def excess(self, forecast: Marginals, var: Array) -> Array:
        return forecast.observed - var if self.upper else var - forecast.observed

    def measure(self, cells: Cells, model: str) -> Array:
        given, judged = cells[model], cells.as_observed(model)
        var = self.var(given)
        excess = self.excess(judged, var if judged is given else self.var(judged))
        common = cells.measured(
            (model, "common breaches", self.upper), lambda: self.excess(given, self.var(given, COMMON_TAIL)) > 0
        )
        loss = pinball(given.observed, var, 1 - self.share if self.upper else self.share)
        return side_by_side(excess > 0, excess >= 0, common, self.excess(given, var) > 0, var, np.isinf(var), loss)

    def infer(self, tally: Tally, models: Sequence[str], alpha: float) -> Figures:
        def breaches(own: Tally) -> Array:
            sums = self.sums(own, models)
            return own.nearest(sums[..., 0], sums[..., 1], self.share)

        common, strict, var, unbounded, loss = np.moveaxis(self.sums(tally, models)[..., 2:], -1, 0)
        rate = tally.rate(breaches, models, common if self.share < COMMON_TAIL else None)
        estimate, low, high = (figure / self.share for figure in (rate.estimate, *rate.interval(alpha)))
        columns = {
            "breaches": tally.total(strict),
            "expected": self.share * tally.cells[:, None],
            "var": tally.mean(var),
            "quantile_loss": tally.mean(loss),
            "n_unbounded": tally.total(unbounded),
        }
        return Figures(estimate, low, high, rate.p_value(self.share), tested_across(rate), "", columns)

    def describe(self, row: Any) -> str:
        return f"was breached {plural(round(row.estimate * row.expected), 'time')}, for {row.expected:,.1f} expected"


@dataclass(frozen=True)
class BreachDepth(Check):
    """How deep the breaches of a VaR went, as a multiple of what the expected shortfall foresaw."""

    breaches: Breaches
    faults, promised, tolerance = ("", TOO_DEEP), 1.0, (0.0, DEPTH_TOLERANCE)

    @property
    def level(self) -> float:
        return self.breaches.level

    @property
    def name(self) -> str:
        return f"{level_name(self.level)} expected shortfall"

    @property
    def short(self) -> str:
        return self.breaches.short

    @property
    def needs(self) -> tuple[Check, ...]:
        return self, self.breaches

    def lacks(self, form: Form) -> str:
        return "needs more than quantiles" if form.levels else form.lacks(self.breaches.share / FEWEST_TAIL_SAMPLES)

    def is_defined(self, form: Form) -> bool:
        return not form.levels and not self.breaches.lacks(form)

    def measure(self, cells: Cells, model: str) -> Array:
        forecast, upper = cells[model], self.breaches.upper
        var, shortfall = self.breaches.var(forecast), forecast.shortfall(self.breaches.share, upper=upper)
        ends = cells.observed, forecast.depth_of_breach(var, shortfall, upper=upper)
        # In units of the way from median to VaR, so that prices and returns, calm and wild, count alike.
        depth, foreseen = ((end - forecast.median) / (var - forecast.median) for end in ends)
        deep = (self.breaches.excess(forecast, var) > 0) & np.isfinite(depth + foreseen)
        return side_by_side(np.where(deep, depth, 0), np.where(deep, foreseen, 0), deep, shortfall)

    def infer(self, tally: Tally, models: Sequence[str], alpha: float) -> Figures:
        count, shortfall = np.moveaxis(self.sums(tally, models)[..., 2:], -1, 0)
        depth = tally.infer_over_seeds(
            lambda own: self.sums(own, models)[..., 0], models, lambda own: self.sums(own, models)[..., 1]
        )
        breaches = self.breaches.infer(tally, models, alpha)
        # One fall breaches every window that overlaps it.
        fewest = FEWEST_BREACHES * tally.overlaps[:, None]
        is_few = (tally.total(count) < fewest) | (tally.total((count > 0).astype(int)) < fewest / 2)
        low, high = (np.where(is_few, np.nan, depth.estimate + side * depth.margin(alpha)) for side in (-1, 1))
        # A shortfall beyond a VaR that may be breached too often is not safe, whatever the depth.
        is_unsafe = (high <= DEPTH_TOLERANCE) & (breaches.high > self.breaches.most)
        reasons = [
            f"needs {FEWEST_BREACHES} breaches, in several windows that do not overlap",
            "its VaR is not shown to be safe",
        ]
        reason = np.select([is_few & np.isfinite(breaches.low), is_unsafe], reasons, "")
        too_deep = np.where(is_few, np.nan, stdtr(depth.df, -depth.statistic(1)))
        return Figures(
            depth.estimate, low.clip(0), high, too_deep, tested_across(depth), reason, {"es": tally.mean(shortfall)}
        )

    def describe(self, row: Any) -> str:
        return f"met breaches {row.estimate:.2f} times as deep as it foresaw"


def tail_shares(levels: Sequence[float]) -> dict[float, float]:
    return {level: tail_share(level) for level in as_levels(levels).tolist()}
