"""Diebold-Mariano tests between pairs of models, from a tally of their losses, and each in words."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gluonts_eval.constants import FEWEST_SERIES
from gluonts_eval.engine.grouping import Arrays
from gluonts_eval.engine.tally import Tally, tested_across
from gluonts_eval.errors import require_choice
from gluonts_eval.present.formats import aside, p_text, percent, some
from gluonts_eval.present.result import stacked
from gluonts_eval.present.table import Mark
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.diebold_mariano import ROUNDING
from gluonts_eval.stats.inference import ALPHA, Mean
from gluonts_eval.stats.multiplicity import adjust_p_values

Pairs = list[tuple[int, int]]
BETTER, WORSE, TIE, EQUIVALENT, UNTESTED = "better", "worse", "tie", "equivalent", "untested"
# The weaker grade of evidence: it holds for these series and trainings on these dates, and may not for others.
AHEAD, BEHIND = "ahead", "behind"
OPPOSITE = {BETTER: WORSE, WORSE: BETTER, AHEAD: BEHIND, BEHIND: AHEAD}
IF_UNRELATED = ", if the series are unrelated"


class Seeds(NamedTuple):
    variance: Array
    """Of each mean loss (group, model), for how its trainings differ."""
    df: Array
    means: Array
    """(training, group, model)"""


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
            variance, df, _ = self.seeds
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


class AcrossSeries(NamedTuple):
    """The paired t test on the series' own losses, as papers use it. Each array is (group, pair)."""

    difference: Array
    p_value: Array
    won: Array
    series: Array


def across_series(means: Array, groups: Array, group_count: int, pairs: Pairs) -> AcrossSeries:
    """From each series' losses (series, model), and the group that each is in."""
    found, (first, second) = np.full((4, group_count, len(pairs)), np.nan), np.array(pairs).T
    is_scored = np.isfinite(means).all(axis=1) & (groups >= 0)
    for group, rows in pd.Series(groups[is_scored]).groupby(groups[is_scored]).indices.items():
        own = means[is_scored][rows]
        for model in np.unique(first) if len(own) > 1 else ():
            gaps = own[:, [model]] - own[:, second[first == model]]
            test = Mean(gaps.mean(axis=0), gaps.std(axis=0, ddof=1) / np.sqrt(len(own)), np.array(len(own) - 1.0))
            won = (1 - np.sign(gaps)).mean(axis=0) / 2
            found[:, group, first == model] = np.broadcast_arrays(test.estimate, test.p_value(), won, len(own))
    return AcrossSeries(*found)


def pair_table(
    losses: Losses, pairs: Pairs, adjust: str, min_effect: float, paired: AcrossSeries | None = None, **more: Array
) -> pd.DataFrame:
    tally, means, (first, second) = losses.tally, losses.means, np.array(pairs).T
    test, proven = losses.test(first, second)
    p_value, slack = p_values(test, proven), means * losses.noise
    adjusted = adjust_p_values(p_value, method=adjust)
    low, high = test.estimate - test.margin() - slack[:, first], test.estimate + test.margin() + slack[:, second]
    strictest = ALPHA if adjust == "none" else ALPHA / max(np.isfinite(p_value).sum(), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        gain = np.where(means[:, second] > 0, -test.estimate / means[:, second], np.nan)
    paired = paired or AcrossSeries(*np.full((4, *gain.shape), np.nan))
    in_series = (paired.p_value < ALPHA) & (paired.series >= FEWEST_SERIES) & (paired.difference * proven.estimate > 0)
    in_trainings = _holds_for_each_training(losses, first, second, adjust)
    is_ahead = (in_series & (tally.across == "auto")) | in_trainings
    verdicts = _verdicts(
        test, adjusted, is_ahead, low, high, min_effect, IF_UNRELATED if tally.across == "items" else ""
    )
    is_settled = np.isin(verdicts["outcome"], [BETTER, WORSE, EQUIVALENT])
    columns = {
        "difference": test.estimate,
        "ci_low": low,
        "ci_high": high,
        "statistic": np.where(test.error == 0, 0 * p_value, proven.statistic()),
        "p_value": p_value,
        "p_adjusted": adjusted,
        **verdicts,
        "p_series": paired.p_value,
        "series_won": paired.won,
        "limited_by": np.select([is_settled, in_trainings], ["", "seeds"], "windows"),
        "relative_gain": gain,
        "detectable": test.detectable(strictest),
        "loss": means[:, first],
        "baseline_loss": means[:, second],
        **more,
        "n": tally.cells,
        "n_origins": tally.origins.count,
        "n_items": paired.series if tally.series is None else tally.series.count,
        "across": tested_across(test),
    }
    names = np.array(losses.models, object)
    return tally.frame({"model": names[first].tolist(), "baseline": names[second].tolist()}, **columns)


def _holds_for_each_training(losses: Losses, first: Array, second: Array, adjust: str) -> Array:
    """Where the test holds with the seeds taken as given, and each training of one beats each of the other."""
    if losses.seeds is None:
        return np.zeros((len(losses.tally.groups), len(first)), bool)
    lowest, highest = losses.seeds.means.min(axis=0), losses.seeds.means.max(axis=0)
    is_apart = (highest[:, first] < lowest[:, second]) | (highest[:, second] < lowest[:, first])
    as_given = p_values(*losses._replace(seeds=None).test(first, second))
    return np.asarray(is_apart & (adjust_p_values(as_given, method=adjust) < ALPHA))


def _verdicts(
    test: Mean, adjusted: Array, is_ahead: Array, low: Array, high: Array, min_effect: float, proviso: str
) -> dict[str, Array]:
    untested, real, is_lower = np.isnan(adjusted), adjusted < ALPHA, test.estimate < 0
    small, large = (low > -min_effect) & (high < min_effect), (high <= -min_effect) | (low >= min_effect)
    outcomes: list[Any] = [np.where(is_lower, BETTER, WORSE), EQUIVALENT, np.where(is_lower, AHEAD, BEHIND), UNTESTED]
    outcome = np.select([real, small & ~untested, is_ahead, untested], outcomes, TIE).astype(object)
    size = np.select([~real | large, small], ["", ", by too little to matter"], ", perhaps by too little to matter")
    caveat = np.where(untested, "", size.astype(object) + proviso)
    words = np.where(outcome == TIE, "cannot be told apart", outcome) + caveat
    why_not = np.where(test.error == 0, "constant gap with no variance", "untested: too few windows")
    return {"outcome": outcome, "verdict": np.where(outcome == UNTESTED, why_not, words), "caveat": caveat}


def both_ways(table: pd.DataFrame) -> pd.DataFrame:
    """A table of pairs, and each again with its model and baseline exchanged."""
    other = table.assign(
        model=table["baseline"], baseline=table["model"], loss=table["baseline_loss"], baseline_loss=table["loss"]
    )
    other[["difference", "statistic", "ci_low", "ci_high"]] = -table[
        ["difference", "statistic", "ci_high", "ci_low"]
    ].to_numpy()
    other["outcome"] = table["outcome"].replace(OPPOSITE)
    other["verdict"] = (other["outcome"] + table["caveat"]).where(table["outcome"].isin(OPPOSITE), table["verdict"])
    other["relative_gain"] = -other["difference"] / other["baseline_loss"].where(other["baseline_loss"] > 0)
    for share in table.columns.intersection(["series_won", "win_rate"]):
        other[share] = 1 - table[share]
    return stacked([table, other])


def against_best(table: pd.DataFrame, groups: Sequence[str] = ()) -> pd.DataFrame:
    """From all pairs: in each group, every other model against the one with the lowest loss, the closest first."""
    pairs = both_ways(table).sort_values(["baseline_loss", "loss"], kind="stable")
    contests = pairs.groupby(list(groups), dropna=False).ngroup() if groups else np.zeros(len(pairs))
    return pairs[pairs["baseline"] == pairs["baseline"].groupby(contests).transform("first")].reset_index(drop=True)


def in_confidence_set(p_values: pd.Series, confidence: float) -> pd.arrays.BooleanArray:
    """From each model's adjusted p-value against the best. It is missing where that is untested."""
    return pd.arrays.BooleanArray(p_values.to_numpy(float) >= 1 - confidence, p_values.isna().to_numpy())


def marks_of(losses: ArrayLike, outcomes: Iterable[Any]) -> list[Mark]:
    """The lowest of the `losses` is the best. The `outcomes` are each one's against it."""
    values = pd.Series(np.asarray(losses, float))
    best = np.isfinite(values) & np.isclose(values, values.min(), rtol=1e-12, atol=0)
    others: dict[Any, Mark] = {TIE: "tie", EQUIVALENT: "tie", BEHIND: "behind"}
    return ["best" if is_best else others.get(outcome, "") for is_best, outcome in zip(best, outcomes, strict=True)]


def verdict_on_leader(rivals: pd.DataFrame, loss: str) -> str:
    """What is known of the model with the lowest loss, from the `rivals`' rows against it. It follows its name."""
    names = {outcome: some(own) for outcome, own in rivals.groupby("outcome")["model"]}
    if tied := names.get(TIE) or names.get(EQUIVALENT):
        return f"has the lowest {loss}, but cannot be told apart from {tied}"
    if UNTESTED in names:
        return f"has the lowest {loss}, but its lead is untested"
    if BEHIND not in names:
        return f"is better than {some(rivals['model'], 3)}, by more than luck{rivals['caveat'].iloc[0]}"
    limit = rivals["limited_by"][rivals["outcome"] == BEHIND].iloc[0]
    return f"is ahead of {names[BEHIND]} on these series and dates; more {limit} would show whether that lasts"


def closest_in_words(row: Any) -> str:
    """The figures of one model against the leader."""
    size = f"{percent(-row.relative_gain)} " if np.isfinite(row.relative_gain) else ""
    figures = [f"Diebold-Mariano {p_text(row.p_adjusted)}"] if np.isfinite(row.p_adjusted) else []
    if row.outcome == BEHIND and np.isfinite(row.p_series):
        figures.append(
            f"across series {p_text(row.p_series)}, and {row.baseline} wins {percent(1 - row.series_won, 0)} of them"
        )
    return f"The loss of {row.model} is {size}higher{aside('; '.join(figures))}."
