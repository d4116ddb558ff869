"""The `score` verb."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gluonts_eval.engine.grouping import By, Grouping
from gluonts_eval.engine.losses import central, interval_loss, tail_loss, tail_ranges
from gluonts_eval.engine.result import Result, stacked
from gluonts_eval.engine.streaming import Arrays, Cells, Plan, Sums, require_panel, run
from gluonts_eval.engine.tally import Tally
from gluonts_eval.engine.wording import Style, exclusion_notes, percent
from gluonts_eval.errors import require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.scoring.joint import JOINT_SCORES, joint_scores
from gluonts_eval.stats import crps_samples
from gluonts_eval.stats.arrays import as_levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Scores(Result):
    title = "Scores (lower is better)"

    def plot(self, ax: "Axes | None" = None, *, column: str = "crps_fair") -> "Figure":
        """One score for each model: a line over steps or origins, otherwise a row a group."""
        from gluonts_eval.scoring import plots

        return plots.scores(self, column, ax)


def score(
    panel: Panel,
    *,
    by: By = None,
    baseline: str | None = None,
    level: float = 0.9,
    below: float | None = None,
    above: float | None = None,
    executor: Executor | None = None,
) -> Scores:
    """Mean CRPS and related scores, in the target's own units. docs/results.md lists the columns.

    `baseline` adds `skill`; `level` sets the interval that `interval_score` judges; thresholds `below`
    and `above` add `crps_tail`, which counts only the outcomes' range beyond them.

    >>> origin = pd.period_range("2024-01-01", periods=1, freq="D")
    >>> panel = Panel.from_arrays([[[3]]], {"a": [[[[1], [2], [3], [4], [5]]]]}, origins=origin)
    >>> score(panel).table[["model", "crps", "crps_fair", "n"]]
      model  crps  crps_fair  n
    0     a   0.4        0.2  1
    """
    require_panel(panel)
    return run(panel, plan_scores(panel, by, baseline, level, below, above), executor)


def plan_scores(
    panel: Panel,
    by: By = None,
    baseline: str | None = None,
    level: float = 0.9,
    below: float | None = None,
    above: float | None = None,
) -> Plan[Scores]:
    require_choice("baseline", baseline, (None, *panel.models))
    as_levels(level, "level")

    def finish(tallies: list[Tally]) -> Scores:
        table, overall = (_table(panel, tally, baseline, level) for tally in tallies)
        return Scores(table, tuple(_summary(panel, overall, baseline, tallies[1])), Style.of(panel))

    measure = partial(_measure, level=level, tails=tail_ranges(below, above))
    return Plan([Sums(measure, [Grouping(panel, by), Grouping(panel)])], finish)


def _measure(cells: Cells, level: float, tails: list[tuple[float, float]]) -> Arrays:
    scaled = np.broadcast_to(cells.scale > 0, cells.observed.shape)
    arrays: Arrays = {"scaled": scaled}
    for model in cells.models:
        forecast = cells[model]
        columns = {
            "crps": forecast.crps,
            "crps_fair": forecast.crps_fair,
            "mae": np.abs(forecast.median - cells.observed),
            "mse": ((forecast.mean if cells.panel.forms[model].has_mean else np.nan) - cells.observed) ** 2,
            "crps_scaled": np.where(scaled, forecast.crps_fair / cells.scale, 0),
            "interval_score": interval_loss(forecast, level),
            **dict(zip(("too_high", "too_low", "spread"), forecast.crps_parts(), strict=True)),
            "unbounded": np.isinf(forecast.crps),
        }
        if tails:
            columns["crps_tail"] = np.where(columns["unbounded"], np.inf, tail_loss(forecast, tails))
        if (members := cells.panel.forms[model].members) > 1:
            own = [
                crps_samples(cells.observed, cells.values(model)[..., k::members], fair=True) for k in range(members)
            ]
            columns["members"] = np.stack(own, axis=-1)
        if cells.panel.forms[model].joint:
            columns |= joint_scores(cells, model)
        arrays |= {(model, name): values for name, values in columns.items()}
    return arrays


def _table(panel: Panel, tally: Tally, baseline: str | None, level: float) -> pd.DataFrame:
    frames = []
    for model, form in panel.forms.items():
        mean = {
            key[1]: tally.mean(sums) for key, sums in tally.sums.items() if isinstance(key, tuple) and key[0] == model
        }
        columns = {name: mean[name] for name in ("crps", "crps_fair", "mae")}
        columns |= {"n": tally.cells, "n_missing": tally.missing}
        if baseline is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                columns["skill"] = 1 - mean["crps_fair"] / tally.mean(tally[baseline, "crps_fair"])
        if form.members > 1:
            columns |= {"crps_best_seed": mean["members"].min(axis=1), "crps_worst_seed": mean["members"].max(axis=1)}
        if form.joint:
            columns |= {name: tally.mean(tally[model, name], tally[model, "whole"]) for name in JOINT_SCORES}
        columns |= {name: mean[name] for name in ("crps_tail", "too_high", "too_low", "spread") if name in mean}
        columns |= {
            "rmse": np.sqrt(mean["mse"]),
            "interval_score": mean["interval_score"] * (np.nan if form.lacks(*central(level)) else 1),
            "crps_scaled": tally.mean(tally[model, "crps_scaled"], tally["scaled"]),
            "n_unscaled": tally.cells - tally.total(tally["scaled"]).astype(int),
            "n_unbounded": tally.total(tally[model, "unbounded"]).astype(int),
        }
        frames.append(tally.frame({"model": model}, **columns))
    return stacked(frames)


def _summary(panel: Panel, overall: pd.DataFrame, baseline: str | None, tally: Tally) -> list[str]:
    style, sentences = Style.of(panel), []
    for row in overall.sort_values("crps_fair").itertuples():
        text = f"{row.model}: fair CRPS {style.amount(row.crps_fair)}"
        if row.n_unbounded:
            text += f" ({row.n_unbounded:,} of {row.n:,} cells have an unbounded quantile)"
        elif baseline not in (None, row.model):
            text += f", skill {percent(row.skill, 2)} against {baseline}"
        if (members := panel.forms[row.model].members) > 1:
            text += (
                f"; its {members} seeds alone score {style.number(row.crps_best_seed)} to "
                f"{style.amount(row.crps_worst_seed)}"
            )
        if panel.forms[row.model].joint:
            text += f" per dimension, and {style.amount(row.crps_sum)} for their sum"
        sentences.append(" ".join([text + ".", *panel.contents.forecasts[row.model].remarks]))
    if len({form.levels for form in panel.forms.values()}) > 1:
        sentences.append("The CRPS of a few quantiles is approximate. To rank these models, use compare().")
    return sentences + exclusion_notes(panel, tally)
