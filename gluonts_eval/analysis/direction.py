"""The `direction` verb: how well models foresee a rise."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare.pairs import Losses, Pairs, pair_table, pairs_of
from gluonts_eval.engine.grouping import Across, Arrays, By, Grouping
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.streaming import Cells, PerCase, Plan, run, shocks
from gluonts_eval.engine.tally import Tally, tested_across
from gluonts_eval.errors import InputError
from gluonts_eval.panel import Panel
from gluonts_eval.present.chart import figure_from
from gluonts_eval.present.charts import comparison
from gluonts_eval.present.formats import Style, some
from gluonts_eval.present.result import Figure, MaybeAxes, Result, stacked
from gluonts_eval.present.table import Table, keys_of, numbers, ranges
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.auc import auc_contributions, roc_curve
from gluonts_eval.stats.inference import ALPHA
from gluonts_eval.stats.multiplicity import adjust_p_values

MOST_ROC_POINTS = 500
PAIR_COLUMNS = ["difference", "ci_low", "ci_high", "statistic", "p_value", "p_adjusted", "outcome", "verdict"]


@dataclass(frozen=True, repr=False, eq=False)
class Direction(Result):
    """The result of `direction`."""

    comparison: pd.DataFrame
    """Differences in AUC (higher is better) and in Brier score (lower is better) between models."""
    roc: pd.DataFrame
    event: str

    def plot(self, ax: MaybeAxes = None) -> Figure:
        """The ROC curves over all cells, on `ax` if given."""
        return figure_from([comparison.roc(self.roc, self.event, self.style)], ax)

    def brief(self) -> Table:
        """The few columns that are shown when it is printed."""
        rows, show = self.table, "{:.3f}".format
        columns = keys_of(rows, self.style) | {
            "AUC": numbers(rows["auc"], show),
            "95% range": ranges(rows["ci_low"], rows["ci_high"], show),
        }
        columns |= {"verdict": rows["verdict"], "Brier score": numbers(rows["brier"], "{:.4f}".format)}
        columns["that of the\nbase rate"] = numbers(rows["base_rate"] * (1 - rows["base_rate"]), "{:.4f}".format)
        return Table.of(f"Foreseeing outcomes above {self.event}", columns)


class _Calls(NamedTuple):
    """For each cell, whether it counts and rose, and each model's (last axis) probability of that and Brier score."""

    counted: Array
    rose: Array
    chance: Array
    brier: Array


def direction(
    panel: Panel,
    *,
    threshold: float | None = None,
    baseline: str | None = None,
    by: By = None,
    across: Across = "auto",
    executor: Executor | None = None,
) -> Direction:
    """Score each model's probability of a rise, by AUC and fair Brier score.

    Intervals and comparisons respect overlap, which DeLong's test on the pooled cells would not.

    Args:
        panel: The forecasts and their outcomes.
        threshold: What an outcome must exceed. By default zero for a target that takes both signs, else the last
            known value.
        baseline: The model to compare each other with. By default all pairs are compared.
        by: "horizon", "item", "origin", "regime", a name from `with_labels`, or a list of these.
        across: Where uncertainty comes from, as in `coverage`.
        executor: Shares the work among its workers.

    Returns:
        A row for each model and group, the comparisons and the ROC curves.

    Raises:
        InputError: If all outcomes lie on one side, or a model gives a single quantile.

    Examples:
        >>> ge.direction(panel).table["verdict"][0]
        'cannot be told from chance'
    """
    scope = Scope(panel, across)
    if threshold is None and (panel.about.is_return or np.nanmin(panel.observed) < 0):
        threshold = 0.0
    if threshold is None and panel.about.cumulative:
        raise InputError("A sum has no last known value to rise from. Give threshold=.")
    event = "the last known value" if threshold is None else f"{threshold:g}"
    limits = _limits(panel, threshold)
    counted, rose = np.isfinite(panel.observed) & np.isfinite(limits), panel.observed > limits
    if rose[counted].all() or not rose[counted].any():
        raise InputError(
            f"{rose[counted].sum()} of {counted.sum()} outcomes are above {event}. "
            "Choose a threshold= with some on each side."
        )
    pairs, grouping, pooling = pairs_of(panel.models, baseline), scope.grouping(by), scope.grouping()

    def finish(per_model: Arrays, errors: Arrays) -> Direction:
        chance = np.stack([per_model[model] for model in panel.models], axis=-1)
        if np.isnan(chance[counted]).any():
            raise InputError("A model has a single quantile, which gives no probability. Leave it out with select().")
        draws = np.array([form.width if form.kind == "samples" else np.inf for form in panel.forms.values()])
        brier = (chance - rose[..., None]) ** 2 - chance * (1 - chance) / np.maximum(draws - 1, 1)
        grouped, pooled = (_tally(each, _Calls(counted, rose, chance, brier), errors) for each in (grouping, pooling))
        table, overall = _table(grouped, panel.models), _table(pooled, panel.models)
        notes = scope.notes(pooled, overall["across"], "have no past" if threshold is None else "")
        seeds = ["Of a model with several seeds, this is the first training."] * (max(panel.seeds.values()) > 1)
        skilled = some(
            overall["model"][(overall["p_adjusted"] < ALPHA) & (overall["auc"] > 0.5)].tolist() or ["No model"]
        )
        headline = (f"{skilled} foresaw outcomes above {event} better than chance.", *notes.headline)
        shown = counted & (pooling.cell_groups() >= 0)
        curves = stacked(_curve(model, rose[shown], chance[shown, k]) for k, model in enumerate(panel.models))
        style, between = Style.of(panel, grouping.by), _comparison(grouped, panel.models, pairs)
        return Direction(
            table, headline, style, (*seeds, *notes.every), between, curves, event, left_out=notes.left_out
        )

    errors = PerCase(shocks, None if pooling.needs_shocks else np.arange(0))
    return run(panel, Plan([PerCase(partial(_measure, threshold=threshold)), errors], finish), executor)


def _limits(panel: Panel, threshold: float | None) -> Array:
    limit = panel.column("last").to_numpy()[:, None] if threshold is None else np.float64(threshold)
    return np.broadcast_to(limit, panel.observed.shape)


def _measure(cells: Cells, threshold: float | None) -> Arrays:
    return {model: cells[model].probability_above(_limits(cells.panel, threshold)) for model in cells.models}


def _tally(grouping: Grouping, calls: _Calls, errors: Arrays) -> Tally:
    auc, groups = np.full(calls.chance.shape, np.nan), grouping.cell_groups()[calls.counted]
    rows, steps = np.nonzero(calls.counted)
    for members in pd.Series(groups).groupby(groups).indices.values():
        cells = (rows[members], steps[members])
        if 2 <= calls.rose[cells].sum() <= len(members) - 2:
            auc[cells] = np.stack([auc_contributions(calls.rose[cells], own) for own in calls.chance[cells].T], axis=-1)
    return grouping.reduce({"counted": calls.counted, "auc": auc, "brier": calls.brier, "rose": calls.rose}, errors)


def _table(tally: Tally, models: Sequence[str]) -> pd.DataFrame:
    test = tally.infer(tally["auc"], models)
    p_values = np.where(np.abs(test.estimate - 0.5) < 1e-12, 1 + 0 * test.df, test.p_value(0.5))
    adjusted = adjust_p_values(p_values)
    words = np.where(test.estimate > 0.5, "better than chance", "worse than chance")
    return tally.frame(
        {"model": models},
        auc=test.estimate,
        ci_low=np.clip(test.estimate - test.margin(), 0, 1),
        ci_high=np.clip(test.estimate + test.margin(), 0, 1),
        p_value=p_values,
        p_adjusted=adjusted,
        verdict=np.select([adjusted < ALPHA, np.isnan(adjusted)], [words, "untested"], "cannot be told from chance"),
        brier=tally.mean(tally["brier"]),
        base_rate=tally.mean(tally["rose"]),
        n=tally.cells,
        across=tested_across(test),
    )


def _comparison(tally: Tally, models: Sequence[str], pairs: Pairs) -> pd.DataFrame:
    columns = ["metric", "model", "baseline", *tally.groups, *PAIR_COLUMNS]
    if not pairs:
        return pd.DataFrame(columns=columns)
    auc, brier = (
        pair_table(Losses(tally, models, sums, tally["cells"]), pairs, "holm", 0)
        for sums in (-tally["auc"], tally["brier"])
    )
    auc[["difference", "statistic", "ci_low", "ci_high"]] = -auc[["difference", "statistic", "ci_high", "ci_low"]]
    return stacked([auc.assign(metric="auc"), brier.assign(metric="brier")])[columns]


def _curve(model: str, rose: Array, chance: Array) -> pd.DataFrame:
    false, true = roc_curve(rose, chance)
    kept = np.unique(np.linspace(0, len(false) - 1, MOST_ROC_POINTS).round().astype(int))
    return pd.DataFrame({"model": model, "false_positive_rate": false[kept], "true_positive_rate": true[kept]})
