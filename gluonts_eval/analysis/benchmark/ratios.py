"""Tests of the mean log ratio of two models' losses over data sets, which is what skill is made of."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.analysis.benchmark.inputs import Tasks, name_cells
from gluonts_eval.constants import FEWEST_EFFECTIVE_GROUPS, FEWEST_GROUPS
from gluonts_eval.errors import InputError
from gluonts_eval.present.formats import plural
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.diebold_mariano import ROUNDING
from gluonts_eval.stats.inference import Mean


class Ratios(NamedTuple):
    """Each array is (model, other model)."""

    test: Mean
    slack: Array
    """How much of the estimate the first model's few samples may have added."""

    def interval(self) -> tuple[Array, Array]:
        margin = self.test.margin()
        return self.test.estimate - margin - self.slack, self.test.estimate + margin + self.slack.T

    def p_values(self) -> Array:
        """NaN if untested. Identical losses give 1."""
        proven = self.test.shrunk(self.slack, self.slack.T)
        return np.where((proven.estimate == 0) & ~np.isnan(proven.df), 1, proven.p_value())


def filled(scores: pd.DataFrame, baseline: str) -> pd.DataFrame:
    return scores.mask(scores.isna(), scores[baseline], axis=0)


def log_ratios(tasks: Tasks, baseline: str, clip: float | None) -> tuple[pd.DataFrame, list[str]]:
    """Of each loss to the baseline's (dataset, model), and a sentence on those that were clipped."""
    scores = filled(tasks.scores, baseline)
    lowest = tasks.trainings.groupby(["dataset", "model"]).min().unstack().loc[scores.index]
    if (negative := lowest < 0).any(axis=None):
        raise InputError(
            f"The {tasks.loss} is negative for {name_cells(negative)}. Skill is a ratio of losses, so choose one that "
            "cannot be negative. A table of log scores can be ranked by their exp()."
        )
    if clip is None and (extreme := (tasks.scores == 0) | np.isinf(tasks.scores)).any(axis=None):
        raise InputError(
            f"The {tasks.loss} is zero or infinite for {name_cells(extreme)}, which would decide the skill alone. "
            "Leave those data sets out, or pass clip=100 to count no loss as more than 100 times the baseline's, or "
            "less than a hundredth."
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(scores).sub(np.log(scores[baseline]), axis=0).mask(scores.eq(scores[baseline], axis=0), 0)
    if clip is None or not (beyond := logs.abs() > np.log(clip)).any(axis=None):
        return logs, []
    note = f"Clipped {plural(beyond.to_numpy().sum(), 'ratio')} at a factor of {clip:g}: {name_cells(beyond)}."
    return logs.clip(-np.log(clip), np.log(clip)), [note]


def effective_groups(groups: pd.Series) -> float:
    """Kish's count: a few groups that hold most of the data sets are worth less than their number."""
    return 1 / (groups.value_counts(normalize=True) ** 2).sum()


def enough_groups(groups: pd.Series) -> bool:
    return groups.nunique() >= FEWEST_GROUPS and effective_groups(groups) >= FEWEST_EFFECTIVE_GROUPS


def ratio_tests(tasks: Tasks, logs: pd.DataFrame, baseline: str, across: str) -> Ratios:
    """Over the data sets in `logs`. `across` is "groups", "cases", or empty for no test."""
    means = logs.mean().to_numpy()
    estimate = means[:, None] - means
    estimate[np.abs(estimate) <= ROUNDING] = 0
    groups, absent = tasks.groups[logs.index], tasks.scores.loc[logs.index].isna()
    # Whose forecasts stand behind each result: the baseline's, where it was imputed.
    owners = pd.DataFrame(np.where(absent, baseline, logs.columns), logs.index, logs.columns)

    if across == "groups":
        test = _across_groups(estimate, logs, groups)
    elif across == "cases":
        test = _across_cases(estimate, tasks, owners, groups)
    else:
        test = Mean(estimate, np.full(estimate.shape, np.nan), np.full(estimate.shape, np.nan))
    variance, df = _between_seeds(tasks, owners)
    others = 1 - np.eye(len(means))
    test = test.with_seeds((others * variance[:, None], df[:, None]), (others * variance, df))

    noise = np.zeros(len(means))
    if tasks.chance:
        noise = np.mean([tasks.chance[dataset].noise[own] for dataset, own in owners.iterrows()], axis=0)
    return Ratios(test, others * noise[:, None])


def _across_groups(estimate: Array, logs: pd.DataFrame, groups: pd.Series) -> Mean:
    """The jackknife over groups. With groups of one size, this is the paired t test on their means."""
    by_group = (logs - logs.mean()).groupby(groups)
    shifts = by_group.sum().to_numpy() / (len(logs) - by_group.size().to_numpy()[:, None])
    squares = sum((shift[:, None] - shift) ** 2 for shift in shifts)
    error = np.sqrt(squares * (len(shifts) - 1) / len(shifts))
    return Mean(estimate, error, np.full(estimate.shape, effective_groups(groups) - 1))


def _across_cases(estimate: Array, tasks: Tasks, owners: pd.DataFrame, groups: pd.Series) -> Mean:
    """From each panel's own error. Panels of one source may share all their luck, so their errors add in full."""
    variance, spread = np.zeros(estimate.shape), np.zeros(estimate.shape)
    for _, members in owners.groupby(groups):
        chances = [(tasks.chance[dataset], list(own)) for dataset, own in members.iterrows()]
        error = np.sum([chance.error.loc[own, own] for chance, own in chances], axis=0) / len(owners)
        df = np.min([chance.df.loc[own, own] for chance, own in chances], axis=0)
        variance += error**2
        spread += error**4 / df
    with np.errstate(divide="ignore", invalid="ignore"):
        return Mean(estimate, np.sqrt(variance), np.where(spread == 0, 1, variance**2 / spread))


def _between_seeds(tasks: Tasks, owners: pd.DataFrame) -> tuple[Array, Array]:
    """The variance that each model's seeds add to its mean log loss, and its degrees of freedom.

    One lucky training may serve every data set, which no scatter between data sets would show. So a seed's deviations
    are summed over the data sets before they are squared.
    """
    each = tasks.trainings.groupby(["dataset", "model"])
    counts = each.transform("size")
    deviations = (tasks.trainings / each.transform("mean") - 1) / np.sqrt(counts * (counts - 1))
    rows = pd.DataFrame({"deviation": deviations, "count": counts})[np.isfinite(deviations)].reset_index()
    if rows.empty:
        return np.zeros(owners.shape[1]), np.ones(owners.shape[1])
    used = owners.stack().rename_axis(["dataset", "column"]).rename("model").reset_index()
    rows = used.merge(rows, on=["dataset", "model"])
    shifts = rows.groupby(["column", "model", "seed"])["deviation"].sum() / len(owners)
    variance = (shifts**2).groupby("column").sum().reindex(owners.columns, fill_value=0)
    seeds = rows.groupby("column")["count"].max().reindex(owners.columns, fill_value=2)
    return variance.to_numpy(float), seeds.to_numpy(float) - 1
