"""Diebold-Mariano tests between pairs of models, from a tally of their losses, and each in words."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.engine.grouping import Arrays
from gluonts_eval.engine.tally import Tally, tested_across
from gluonts_eval.errors import require_choice
from gluonts_eval.present.formats import Style, p_text, percent, plural
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.diebold_mariano import ROUNDING
from gluonts_eval.stats.inference import ALPHA, Mean
from gluonts_eval.stats.multiplicity import adjust_p_values

Pairs = list[tuple[int, int]]
BETTER, WORSE, TIE, EQUIVALENT, UNTESTED = "better", "worse", "tie", "equivalent", "untested"
IF_UNRELATED = ", if the series are unrelated"


class Seeds(NamedTuple):
    variance: Array
    """Of each mean loss (group, model), for how its trainings differ."""
    df: Array


class Losses(NamedTuple):
    """Sums (slot, model) whose mean per `weights` is each model's loss, and varies as that loss does."""

    tally: Tally
    models: Sequence[str]
    sums: Array
    weights: Array
    noise: Array | float = 0.0
    """The share of each loss (group, model) that may be the noise of sampling."""
    seeds: Seeds | None = None

    @property
    def means(self) -> Array:
        means = self.tally.mean(self.sums, self.weights)
        # A ratio to outcomes that are all zero is not defined.
        return np.where(np.isinf(means), np.nan, means)

    def test(self, first: Array, second: Array) -> tuple[Mean, Mean]:
        """The differences (group, pair), and the part of them that the noise of sampling cannot explain."""
        means = self.means
        # The better model's errors show best how the series move together.
        overall = np.nansum(means, axis=0)
        better = np.array(self.models)[np.where(overall[first] <= overall[second], first, second)].tolist()
        a, b = self.sums[:, first], self.sums[:, second]
        test = self.tally.infer(a - b, better, self.weights, a + b)
        if self.seeds is not None:
            variance, df = self.seeds
            test = test.with_seeds((variance[:, first], df[first]), (variance[:, second], df[second]))
        rounding = ROUNDING * np.maximum(np.abs(means[:, first]), np.abs(means[:, second]))
        constant = test.error <= rounding
        identical = constant & (np.abs(test.estimate) <= rounding)
        test = test._replace(estimate=np.where(identical, 0, test.estimate), error=np.where(constant, 0, test.error))
        slack = means * self.noise
        return test, test.shrunk(slack[:, first], slack[:, second])


def p_values(test: Mean, proven: Mean) -> Array:
    """Identical losses give 1. A constant gap has no variance to test."""
    return np.where(test.error == 0, np.where(test.estimate == 0, 1, np.nan), proven.p_value())


def pairs_of(models: Sequence[str], baseline: str | None, *, every: bool = False) -> Pairs:
    """(model, baseline) positions: against `baseline`, or `every` pair with it second."""
    require_choice("baseline", baseline, (None, *models))
    pairs = [(b, a) if models[a] == baseline else (a, b) for a, b in combinations(range(len(models)), 2)]
    return [pair for pair in pairs if every or baseline in (None, models[pair[1]])]


def contests(losses: Array, counted: Array, pairs: Pairs, by_step: bool) -> Arrays:
    """Wins over whole windows, or over cells when steps stay apart. A draw is half a win."""
    first, second = np.array(pairs).T
    if not by_step:
        losses, counted = losses.sum(axis=1, keepdims=True), counted.max(axis=1, keepdims=True)
    wins = (1 + np.sign(losses[..., second] - losses[..., first])) / 2
    return {"contests": counted, "wins": wins * counted[..., None]}


def pair_table(losses: Losses, pairs: Pairs, adjust: str, min_effect: float, **more: Array) -> pd.DataFrame:
    tally, means, (first, second) = losses.tally, losses.means, np.array(pairs).T
    test, proven = losses.test(first, second)
    p_value, slack = p_values(test, proven), means * losses.noise
    adjusted = adjust_p_values(p_value, method=adjust)
    low, high = test.estimate - test.margin() - slack[:, first], test.estimate + test.margin() + slack[:, second]
    strictest = ALPHA if adjust == "none" else ALPHA / max(np.isfinite(p_value).sum(), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        gain = np.where(means[:, second] > 0, -test.estimate / means[:, second], np.nan)
    columns = {
        "difference": test.estimate,
        "ci_low": low,
        "ci_high": high,
        "statistic": np.where(test.error == 0, 0 * p_value, proven.statistic()),
        "p_value": p_value,
        "p_adjusted": adjusted,
        **_verdicts(test, adjusted, low, high, min_effect, IF_UNRELATED if tally.across == "items" else ""),
        "relative_gain": gain,
        **({"win_rate": tally.mean(tally["wins"], tally["contests"])} if "wins" in tally.sums else {}),
        "detectable": test.detectable(strictest),
        "loss": means[:, first],
        "baseline_loss": means[:, second],
        **more,
        "n": tally.cells,
        "n_origins": tally.origins.count,
        **({} if tally.series is None else {"n_items": tally.series.count}),
        "across": tested_across(test),
    }
    names = np.array(losses.models, object)
    return tally.frame({"model": names[first].tolist(), "baseline": names[second].tolist()}, **columns)


def _verdicts(
    test: Mean, adjusted: Array, low: Array, high: Array, min_effect: float, proviso: str
) -> dict[str, Array]:
    untested, real = np.isnan(adjusted), adjusted < ALPHA
    small, large = (low > -min_effect) & (high < min_effect), (high <= -min_effect) | (low >= min_effect)
    side = np.where(test.estimate < 0, BETTER, WORSE)
    outcome = np.select([untested, real, small], [UNTESTED, side, EQUIVALENT], TIE).astype(object)
    size = np.select([~real | large, small], ["", ", by too little to matter"], ", perhaps by too little to matter")
    caveat = np.where(untested, "", size.astype(object) + proviso)
    words = np.where(outcome == TIE, "cannot be told apart", outcome) + caveat
    why_not = np.where(test.error == 0, "constant gap with no variance", "untested: too few windows")
    return {"outcome": outcome, "verdict": np.where(untested, why_not, words), "caveat": caveat}


def sentence(row: Any, loss: str, style: Style) -> str:
    """One row of a pair table in words."""
    gap, low, high = style.gaps(row.difference, row.ci_low, row.ci_high, beside=row.loss)
    figures = f"{loss} {style.number(row.loss)} against {style.amount(row.baseline_loss)}, difference {gap}"
    if row.outcome == UNTESTED and row.across:
        return f"{row.model} and {row.baseline} differ by a constant, which has no variance to test: {figures}."
    if row.outcome == UNTESTED:
        wins = f"; {row.model} wins {percent(row.win_rate, 0)} of windows" if hasattr(row, "win_rate") else ""
        return f"{row.model} against {row.baseline}, untested: {figures}{wins}."
    size = f"{row.n_items:,} series" if row.across == "items" else plural(row.n_origins, "window")
    adjusted = "adjusted " if row.p_adjusted != row.p_value else ""
    figures += f" (95% interval {low} to {high}, {adjusted}{p_text(row.p_adjusted)}, {size})"
    if row.outcome == EQUIVALENT:
        return f"{row.model} and {row.baseline} are equivalent for your purpose{row.caveat}: {figures}."
    if row.outcome != TIE:
        return f"{row.model} is {row.outcome} than {row.baseline} over these dates{row.caveat}: {figures}."
    reach = f" Between these two, this run could have detected a difference of {style.amount(row.detectable, 2)}."
    return f"{row.model} and {row.baseline} {row.verdict}: {figures}." + (reach if row.detectable > 0 else "")
