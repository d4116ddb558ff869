"""Checks of a forecast's intervals and shape, and the name of what is wrong with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gluonts_eval.checks.base import Check, Figures
from gluonts_eval.checks.status import HEAVY_TAILS, LOPSIDED, THIN_TAILS, TOO_HIGH, TOO_LOW, TOO_NARROW, TOO_WIDE
from gluonts_eval.constants import COMMON_LEVEL, TOLERANCE
from gluonts_eval.engine.streaming import Cells
from gluonts_eval.engine.tally import Tally, tested_across
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.present.formats import level_name
from gluonts_eval.stats.arrays import INTERVAL_LEVELS, Array, central, side_by_side
from gluonts_eval.stats.marginals.base import Marginals
from gluonts_eval.stats.uniformity import share_below

MAIN_LEVEL = 0.9
# An interval that is unbounded more often than this holds everything and says nothing.
MOST_UNBOUNDED = 0.05


@dataclass(frozen=True)
class CentralCoverage(Check):
    """The share of outcomes inside a central interval, once those that tie with its ends are shared out."""

    level: float
    slack: float = field(default=TOLERANCE, compare=False)
    faults: tuple[str, str] = field(default=(TOO_NARROW, TOO_WIDE), compare=False)
    """Without a name for it, no coverage is too high."""

    @property
    def name(self) -> str:
        return f"{level_name(self.level)} coverage"

    @property
    def promised(self) -> float:
        return self.level

    @property
    def short(self) -> str:
        return f"of {level_name(self.level)}"

    @property
    def tolerance(self) -> tuple[float, float]:
        slack = min(self.slack, (1 - self.level) / 2)
        return round(self.level - slack, 12), round(self.level + slack, 12) if self.faults[1] else 1.0

    def lacks(self, form: Form) -> str:
        return form.lacks(*central(self.level))

    def is_defined(self, form: Form) -> bool:
        # GluonTS defines a quantile forecast between its levels, though the model made no claim there.
        return form.reaches(*central(self.level)) if form.levels else not self.lacks(form)

    def measure(self, cells: Cells, model: str) -> Array:
        given, judged = cells[model], cells.as_observed(model)
        lower, upper = np.moveaxis(given.quantile(central(self.level)), -1, 0)
        least, most = given.misses(lower, upper, self.level) if judged is given else _misses(judged, self.level)
        common = cells.measured((model, "common misses"), lambda: _misses(judged, COMMON_LEVEL)[0].sum(axis=-1))
        width = upper - lower
        tails = least[..., 0], least[..., 1], most[..., 0], most[..., 1]
        return side_by_side(*tails, common, given.inside(lower, upper), width, np.isinf(width))

    def misses(self, tally: Tally, models: Sequence[str]) -> Array:
        """Each tail shares out its own ties, so that one cannot make up for the other."""
        sums = self.sums(tally, models)
        return tally.nearest(sums[..., :2], sums[..., 2:4], (1 - self.level) / 2).sum(axis=-1)

    def infer(self, tally: Tally, models: Sequence[str], alpha: float) -> Figures:
        common, inside, width, unbounded = np.moveaxis(self.sums(tally, models)[..., 4:], -1, 0)
        rate = tally.rate(lambda own: self.misses(own, models), models, common if self.level > COMMON_LEVEL else None)
        low, high = rate.interval(alpha)
        is_empty = (
            (tally.mean(unbounded) > MOST_UNBOUNDED) & (1 - high >= self.tolerance[0]) & (1 - low <= self.tolerance[1])
        )
        reason = np.where(is_empty, "the interval is often unbounded", "")
        columns = {"coverage": tally.mean(inside), "width": tally.mean(width), "n_unbounded": tally.total(unbounded)}
        return Figures(
            1 - rate.estimate, 1 - high, 1 - low, rate.p_value(1 - self.level), tested_across(rate), reason, columns
        )


def _misses(forecast: Marginals, level: float) -> tuple[Array, Array]:
    lower, upper = np.moveaxis(forecast.quantile(central(level)), -1, 0)
    return forecast.misses(lower, upper, level)


@dataclass(frozen=True)
class ShareBelow(Check):
    """The share of outcomes below the forecast's quantile at a level."""

    level: float
    slack: float = field(default=TOLERANCE, compare=False)
    faults: tuple[str, str] = field(default=(TOO_LOW, TOO_HIGH), compare=False)
    """A side without a name does no harm."""

    @property
    def name(self) -> str:
        return "share below the " + ("median" if self.level == 0.5 else f"{level_name(self.level)} quantile")

    @property
    def promised(self) -> float:
        return self.level

    @property
    def short(self) -> str:
        return "below " + ("median" if self.level == 0.5 else level_name(self.level))

    @property
    def tolerance(self) -> tuple[float, float]:
        low, high = round(self.level - self.slack, 12), round(self.level + self.slack, 12)
        return low if self.faults[0] else 0.0, high if self.faults[1] else 1.0

    def lacks(self, form: Form) -> str:
        return (
            "needs more than one value" if form.width == 1 and form.kind != "distribution" else form.lacks(self.level)
        )

    def measure(self, cells: Cells, model: str) -> Array:
        forecast = cells.as_observed(model)
        low, high = forecast.pit_range
        if cells.forms[model].kind == "quantiles":
            # How much weight lies on a tie is not known, so it is counted both ways.
            return side_by_side(high <= self.level, low < self.level)
        share = share_below(low, high, np.array([self.level]))[..., 0]
        return side_by_side(share, share)

    def infer(self, tally: Tally, models: Sequence[str], alpha: float) -> Figures:
        def below(own: Tally) -> Array:
            sums = self.sums(own, models)
            return own.nearest(sums[..., 0], sums[..., 1], self.level)

        rate = tally.rate(below, models)
        return Figures(rate.estimate, *rate.interval(alpha), rate.p_value(self.level), tested_across(rate))


def shape_checks(slack: float = TOLERANCE) -> list[Check]:
    """What can be wrong though the 90% interval holds. Caution matters only where it shows in that interval."""
    return [
        ShareBelow(0.5, slack),
        CentralCoverage(0.5, slack, (TOO_NARROW, "")),
        CentralCoverage(0.98, slack, (THIN_TAILS, "")),
        ShareBelow(0.05, slack, ("", LOPSIDED)),
        ShareBelow(0.95, slack, (LOPSIDED, "")),
    ]


def main_level(form: Form) -> float:
    """90%, or the nearest level at which the model really forecasts a central interval. 90% too if there is none."""
    own = [round(1 - 2 * low, 9) for low in form.levels if low < 0.5] or INTERVAL_LEVELS
    claimed = [level for level in own if not form.lacks(*central(level))]
    return min(claimed, key=lambda level: (round(abs(level - MAIN_LEVEL), 9), level), default=MAIN_LEVEL)


def name_fault(bias: ArrayLike, centre: ArrayLike, outer: ArrayLike) -> Array:
    """The likeliest cause of a fault, from three gaps to what was promised.

    They are those of the share below the median, and of the coverage of the 50% and of a wide interval. A shift
    lowers the coverage too, but by less than it moves that share. Faulty tails leave the centre nearly right.
    """
    bias, outer = np.nan_to_num(bias), np.nan_to_num(outer)
    centre = np.where(np.isnan(centre), outer, centre)
    is_shifted = np.abs(bias) >= np.maximum(np.abs(centre), np.abs(outer) / 2)
    conditions = [
        is_shifted & (bias > 0),
        is_shifted & (bias < 0),
        (outer < 0) & (centre > outer / 2),
        (outer > 0) & (np.abs(centre) < outer / 2),
        (outer < 0) | (centre < 0),
    ]
    return np.select(conditions, [TOO_HIGH, TOO_LOW, THIN_TAILS, HEAVY_TAILS, TOO_NARROW], TOO_WIDE).astype(object)


def main_coverage(form: Form, slack: float = TOLERANCE) -> list[Check]:
    return [CentralCoverage(main_level(form), slack)]


def likeliest_faults(rows: pd.DataFrame, keys: Sequence[str]) -> Array:
    """`name_fault` for each row of the main and the shape checks, from the rows that share its `keys`."""
    groups = rows.groupby(list(keys), sort=False, dropna=False).ngroup()
    gaps = (rows["estimate"] - rows["promised"]).where(rows["reason"] == "")
    median, centre, *_ = shape_checks()
    chosen = rows["check"] == median.name, rows["check"] == centre.name, rows["is_main"]
    return name_fault(*(gaps.where(own).groupby(groups).transform("first").to_numpy(float) for own in chosen))
