"""The `direction` verb: how well models foresee a rise."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gluonts_eval.comparison.pairs import contests, pair_table, pairs_of
from gluonts_eval.engine.grouping import By, Grouping
from gluonts_eval.engine.result import Result, stacked
from gluonts_eval.engine.streaming import Arrays, Cells, PerCase, Plan, require_panel, run
from gluonts_eval.engine.tally import Tally
from gluonts_eval.engine.wording import Style, evidence_notes, exclusion_notes
from gluonts_eval.errors import InputError
from gluonts_eval.panel import Panel
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.auc import auc_contributions, roc_curve
from gluonts_eval.stats.inference import ALPHA
from gluonts_eval.stats.multiplicity import adjust_p_values

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_ROC_POINTS = 500
PAIR_COLUMNS = ["difference", "ci_low", "ci_high", "statistic", "p_value", "p_adjusted", "verdict"]


@dataclass(frozen=True, repr=False, eq=False)
class Direction(Result):
    comparison: pd.DataFrame
    """Differences in AUC (higher is better) and in Brier score (lower is better) between models."""
    roc: pd.DataFrame
    event: str
    title = "Direction"

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The ROC curves, over all cells."""
        from gluonts_eval.comparison import plots

        return plots.roc(self, ax)


def direction(
    panel: Panel,
    *,
    threshold: float | None = None,
    baseline: str | None = None,
    by: By = None,
    across: str = "origins",
    executor: Executor | None = None,
) -> Direction:
    """Score each model's probability that the outcome exceeds `threshold`, by AUC and fair Brier score.

    The default threshold is a rise: zero for a target that takes both signs, else the last known value.
    Intervals and comparisons respect overlap, which DeLong's test on the pooled cells would not.
    """
    require_panel(panel)
    if threshold is None and (panel.about.is_return or np.nanmin(panel.observed) < 0):
        threshold = 0.0
    if threshold is None and panel.about.cumulative:
        raise InputError("A sum has no last known value to rise from. Give threshold=.")
    event = "the last known value" if threshold is None else f"{threshold:g}"
    limits = _limits(panel, threshold)
    counted, positive = np.isfinite(panel.observed) & np.isfinite(limits), panel.observed > limits
    if positive[counted].all() or not positive[counted].any():
        raise InputError(
            f"{positive[counted].sum()} of {counted.sum()} outcomes are above {event}. Choose a threshold= with some "
            "on each side."
        )
    pairs, grouping, pooling = pairs_of(panel, baseline), Grouping(panel, by, across), Grouping(panel, None, across)

    def finish(per_model: Arrays) -> Direction:
        chance = np.stack([per_model[model] for model in panel.models], axis=-1)
        if np.isnan(chance[counted]).any():
            raise InputError("A model has a single quantile, which gives no probability. Leave it out with select().")
        draws = np.array([form.width if form.kind == "samples" else np.inf for form in panel.forms.values()])
        brier = (chance - positive[..., None]) ** 2 - chance * (1 - chance) / np.maximum(draws - 1, 1)
        (table, comparison, _), (overall, _, tally) = (
            _tables(panel, each, chance, brier, positive, counted, pairs) for each in (grouping, pooling)
        )
        summary = [_sentence(row, event) for row in overall.itertuples()] + evidence_notes(panel, tally)
        summary += exclusion_notes(
            panel, tally, "are missing" if threshold is not None else "are missing, or have no past,"
        )
        curves = stacked(_curve(m, positive[counted], chance[counted, k]) for k, m in enumerate(panel.models))
        return Direction(table, tuple(summary), Style.of(panel), comparison, curves, event)

    return run(panel, Plan([PerCase(partial(_measure, threshold=threshold))], finish), executor)


def _limits(panel: Panel, threshold: float | None) -> Array:
    limit = panel.column("last").to_numpy()[:, None] if threshold is None else np.float64(threshold)
    return np.broadcast_to(limit, panel.observed.shape)


def _measure(cells: Cells, threshold: float | None) -> Arrays:
    return {model: cells[model].probability_above(_limits(cells.panel, threshold)) for model in cells.models}


def _tables(
    panel: Panel,
    grouping: Grouping,
    chance: Array,
    brier: Array,
    positive: Array,
    counted: Array,
    pairs: list[tuple[int, int]],
) -> tuple[pd.DataFrame, pd.DataFrame, Tally]:
    auc, groups = np.full(chance.shape, np.nan), grouping.cell_groups()[counted]
    rows, steps = np.nonzero(counted)
    for members in pd.Series(groups).groupby(groups).indices.values():
        cells = (rows[members], steps[members])
        if 2 <= positive[cells].sum() <= len(members) - 2:
            auc[cells] = np.stack([auc_contributions(positive[cells], own) for own in chance[cells].T], axis=-1)
    tally = grouping.reduce({"counted": counted, "auc": auc, "brier": brier, "positive": positive})
    test = tally.infer(tally["auc"])
    p_values = np.where(np.abs(test.estimate - 0.5) < 1e-12, 1 + 0 * test.df, test.p_value(0.5))
    adjusted = adjust_p_values(p_values)
    words = np.where(test.estimate > 0.5, "better than chance", "worse than chance")
    columns = {
        "auc": test.estimate,
        "ci_low": np.clip(test.estimate - test.margin(), 0, 1),
        "ci_high": np.clip(test.estimate + test.margin(), 0, 1),
        "p_value": p_values,
        "p_adjusted": adjusted,
        "verdict": np.select([adjusted < ALPHA, np.isnan(adjusted)], [words, "untested"], "cannot be told from chance"),
        "brier": tally.mean(tally["brier"]),
    }
    shared = {"base_rate": tally.mean(tally["positive"]), "n": tally.cells}
    table = stacked(
        tally.frame({"model": m}, **{n: c[:, k] for n, c in columns.items()}, **shared)
        for k, m in enumerate(panel.models)
    )

    compared = [pd.DataFrame(columns=["metric", "model", "baseline", *grouping.by, *PAIR_COLUMNS])] if not pairs else []
    for metric, losses in {"auc": -auc, "brier": brier}.items() if pairs else ():
        arrays = {"counted": counted, "loss": losses, **contests(losses, counted, pairs, True)}
        frame = pair_table(grouping.reduce(arrays), panel.models, pairs, "holm", 0)[
            ["model", "baseline", *grouping.by, *PAIR_COLUMNS]
        ]
        if metric == "auc":
            frame = frame.assign(
                difference=-frame["difference"],
                statistic=-frame["statistic"],
                ci_low=-frame["ci_high"],
                ci_high=-frame["ci_low"],
            )
        frame.insert(0, "metric", metric)
        compared.append(frame)
    return table, stacked(compared), tally


def _curve(model: str, positive: Array, chance: Array) -> pd.DataFrame:
    false, true = roc_curve(positive, chance)
    kept = np.unique(np.linspace(0, len(false) - 1, MOST_ROC_POINTS).round().astype(int))
    return pd.DataFrame({"model": model, "false_positive_rate": false[kept], "true_positive_rate": true[kept]})


def _sentence(row: "pd.Series", event: str) -> str:
    interval = f" (95% interval {row.ci_low:.3f} to {row.ci_high:.3f})" if np.isfinite(row.ci_low) else ""
    return (
        f"{row.model}, on outcomes above {event}: {row.verdict}. AUC {row.auc:.3f}{interval}; Brier score "
        f"{row.brier:.4f}, against {row.base_rate * (1 - row.base_rate):.4f} for always quoting the base rate."
    )
