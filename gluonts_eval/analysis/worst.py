"""The `worst` verb: the series or windows that cost a model most, and why."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.checks.intervals import name_fault
from gluonts_eval.engine.grouping import Arrays, Grouping
from gluonts_eval.engine.scope import exclusion_notes
from gluonts_eval.engine.streaming import Cells, Plan, Sums, require_panel, run
from gluonts_eval.engine.tally import Tally, require_own_names
from gluonts_eval.errors import InputError, require_choice, require_count
from gluonts_eval.metrics.loss import AnyLoss, Loss, choose_loss
from gluonts_eval.metrics.metric import value
from gluonts_eval.panel import Panel
from gluonts_eval.present.chart import figure_from
from gluonts_eval.present.charts.forecast import fan_chart
from gluonts_eval.present.formats import Style, labels, percent, plural, shown, some
from gluonts_eval.present.result import Figure, MaybeAxes, Result
from gluonts_eval.present.table import Table, amounts, numbers
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.uniformity import share_below

LESS_SHARP, NO_PATTERN = "wider than the baseline", "no clear fault"
WINDOW = ["item", "origin"]
TAIL = 0.1

# For a normal forecast, this is near a shift of half its deviation, or a spread that is wrong by half.
CLEAR_GAP = 0.18


@dataclass(frozen=True, repr=False, eq=False)
class Worst(Result):
    """The result of `worst`. docs/results.md describes the columns of its `table`."""

    loss: str
    panel: Panel
    """Each row's costliest window, in the table's order; with no rows, all windows."""

    def plot(self, ax: MaybeAxes = None, *, n: int = 12, history: int | None = None) -> Figure:
        """The costliest window of each of the first `n` rows, after `history` steps of its past; on `ax`, the first."""
        require_count("n", n)
        if self.table.empty:
            raise InputError(f"There is nothing to draw. {self.headline[0]}")
        charts, names = [], [name for name in self.style.groups if name not in WINDOW]
        for place, row in self.table.head(n if ax is None else 1).iterrows():
            fan = self.panel.fan(place, history)
            share = f" ({percent(row['share'])})" if np.isfinite(row["share"]) else ""
            title = f"{', '.join([*map(str, row[names]), fan.title])}\n{row['reason']}{share}"
            charts.append(fan_chart(fan, Style.of(self.panel), title=title))
        return figure_from(charts, ax, columns=2, height=2.1, shared=False)

    def brief(self) -> Table:
        """The few columns that are shown when it is printed."""
        rows, names = self.table, dict.fromkeys([*self.style.groups, *WINDOW])
        columns: dict[str, Any] = {name: labels(rows[name]) if name == "origin" else rows[name] for name in names}
        columns[self.style.axis(self.loss)] = amounts(rows["loss"], self.style)
        if "baseline_loss" in rows:
            columns["baseline's"] = amounts(rows["baseline_loss"], self.style)
        columns |= {"share": numbers(rows["share"], percent), "reason": rows["reason"]}
        return Table.of("Where it fails", columns)


def worst(
    panel: Panel,
    *,
    model: str | None = None,
    baseline: str | None = None,
    n: int = 10,
    by: str | Sequence[str] | None = None,
    loss: AnyLoss = "crps",
    scaled: bool | None = None,
    executor: Executor | None = None,
) -> Worst:
    """The series or windows that add most to a model's loss, or to its gap from a baseline, and what went wrong.

    Args:
        panel: The forecasts and their outcomes.
        model: The model to look at. It may be left out if there is only one beside the baseline.
        baseline: Rank by how much more the model lost than this one, and list only where it did.
        n: The most rows to list.
        by: "item", "window", "origin", "regime", a name from `with_labels`, or a list of these. By default the
            series; or the windows, if there is only one series.
        loss: A metric's name, a `Metric` or a function, as in `compare`.
        scaled: Whether to divide the loss by each series' own scale. By default CRPS is, if series that are not
            returns differ widely in size.
        executor: Shares the work among its workers.

    Returns:
        The rows, costliest first, each with its `share` of the loss, a `reason`, and its costliest window.

    Raises:
        InputError: If the model is in doubt, a name is not known, or the loss is not finite.

    Examples:
        >>> ge.worst(panel, model="narrow").table["reason"].tolist()
        ['too narrow', 'too narrow']
    """
    require_panel(panel)
    require_count("n", n)
    models = _models(panel, model, baseline)
    panel = panel.select(models=models)
    groups = _groups(panel, by)
    chosen = choose_loss(panel, loss, scaled)
    each_case = Grouping(panel, WINDOW, None)

    def finish(tallies: list[Tally]) -> Worst:
        tally, places = tallies[0], each_case.cell_groups()[:, 0]
        cases = pd.DataFrame({key: tally.total(sums)[places] for key, sums in tally.sums.items()})
        cases = cases[(cases["cells"] > 0) & ~panel.column("item").isin(panel.set_aside)]
        if cases.empty:
            raise InputError(f"No outcome has a {chosen.name}. Choose another loss, or check that outcomes are known.")
        ranked = _ranked(panel, cases, groups, chosen)
        if panel.forms[models[0]].lacks(TAIL, 1 - TAIL):
            ranked["coverage"] = np.nan
        table = (ranked[ranked["difference"] > 0] if baseline else ranked).head(n)

        only_missing = tally.missing.sum() <= (panel.expected & np.isnan(panel.observed)).sum()
        left_out = tuple(exclusion_notes(panel, tally, "" if only_missing else f"have no {chosen.name}"))
        style = Style.of(panel, groups)
        style = style if chosen.metric.unit == "target" and not chosen.scaled else style.without_unit()

        headline = tuple(_summary(table, ranked, models, groups, chosen.name))
        costliest = panel.take(table.index.to_numpy()) if len(table) else panel
        table = table.reset_index(drop=True)
        return Worst(table, headline, style, (*chosen.notes, *left_out), chosen.name, costliest, left_out=left_out)

    return run(panel, Plan([Sums(partial(_measure, models=models, loss=chosen), [each_case])], finish), executor)


def _models(panel: Panel, model: str | None, baseline: str | None) -> list[str]:
    require_choice("baseline", baseline, (None, *panel.models))
    others = [name for name in panel.models if name != baseline]
    if not others or (baseline is not None and model == baseline):
        raise InputError(f'"{baseline}" cannot be its own baseline. Name another model, or leave baseline= out.')
    if model is None and len(others) > 1:
        raise InputError(f"Say which model to look at: model= takes {some(map(repr, others), 8)}.")
    require_choice("model", model, (None, *others))
    return [name for name in (model or others[0], baseline) if name is not None]


def _groups(panel: Panel, by: str | Sequence[str] | None) -> list[str]:
    names = [by] if isinstance(by, str) else by or ["item" if len(panel.items) > 1 else "window"]
    for name in names:
        require_choice("by", name, ("item", "window", "origin", "regime", *panel.labels))
    return list(dict.fromkeys(part for name in names for part in (WINDOW if name == "window" else [name])))


def _measure(cells: Cells, models: Sequence[str], loss: Loss) -> Arrays:
    arrays: Arrays = {"counted": np.zeros(cells.observed.shape, bool)}
    for prefix, model in zip(("", "baseline_"), models, strict=False):
        arrays[prefix + "loss"], arrays[prefix + "per"], counted = loss.measure(cells, model)
        arrays["counted"] |= counted
        arrays[prefix + "spread"] = cells[model].crps_at_median / cells.positive("usual_size")
    # The PIT is even for any right forecast, skewed or of counts, where signed errors are not.
    low, high = cells.as_observed(models[0]).pit_range

    below = share_below(low, high, np.array([TAIL, 0.25, 0.5, 0.75, 1 - TAIL]))
    arrays |= {
        "under_median": below[..., 2],
        "centre": below[..., 3] - below[..., 1],
        "inside": below[..., 4] - below[..., 0],
    }
    return arrays | {"bias": cells[models[0]].median - cells.observed}


def _ranked(panel: Panel, cases: pd.DataFrame, groups: list[str], loss: Loss) -> pd.DataFrame:
    """From each case's sums to a row a group, costliest first, indexed by the row of its costliest case."""
    require_own_names(groups, ["baseline_loss", "difference", "share", "reason", "bias", "coverage"])
    names = pd.DataFrame({name: panel.column(name) for name in (*groups, *WINDOW)})
    names["origin"] = shown(names["origin"].array)
    cases = cases.assign(cost=cases["loss"] - cases.get("baseline_loss", 0), windows=1)
    grouped = cases.groupby(names.groupby(groups, sort=False).ngroup()[cases.index])
    rows = grouped["cost"].idxmax().to_numpy()
    sums, costliest = grouped.sum().set_axis(rows), cases.loc[rows]

    table = names.loc[rows].assign(loss=value(loss.metric, sums["loss"], sums["per"], sums["cells"]))
    cost = sums["cost"]
    if "baseline_loss" in sums:
        table["baseline_loss"] = value(loss.metric, sums["baseline_loss"], sums["baseline_per"], sums["cells"])
        table["difference"] = table["loss"] - table["baseline_loss"]
    if "baseline_loss" in sums or loss.metric.unit != "none" or (cost >= 0).all():
        table["share"] = cost.clip(lower=0) / cost.clip(lower=0).sum()
    else:
        # A loss that can be negative, as a log score can, has no zero from which to measure shares.
        table["share"], cost = np.nan, table["loss"]

    # One disaster among many sound windows leaves no mark on the whole.
    reason, one_off = _reasons(sums), (sums["windows"] > 2) & (costliest["cost"] > sums["cost"].abs() / 2)
    table["reason"] = np.where((reason == NO_PATTERN) & one_off, _reasons(costliest), reason)
    table["bias"] = sums["bias"] / sums["cells"]
    table["coverage"] = sums["inside"] / sums["cells"]
    table["n"] = sums["cells"].round().astype(int)
    return table.iloc[np.argsort(-cost.to_numpy(), kind="stable")]


def _reasons(sums: pd.DataFrame) -> Array:
    promised = {"under_median": 0.5, "centre": 0.5, "inside": 1 - 2 * TAIL}
    gaps = [(sums[name] / sums["cells"] - share).to_numpy() for name, share in promised.items()]
    reasons = np.where(np.abs(gaps).max(axis=0) > CLEAR_GAP, name_fault(*gaps), NO_PATTERN)
    if "baseline_spread" in sums:
        # A baseline of points has no width to compare with.
        is_wider = (sums["spread"] > 1.25 * sums["baseline_spread"]) & (sums["baseline_spread"] > 0)
        reasons = np.where((reasons == NO_PATTERN) & is_wider, LESS_SHARP, reasons)
    return reasons.astype(object)


def _summary(table: pd.DataFrame, ranked: pd.DataFrame, models: list[str], groups: list[str], loss: str) -> list[str]:
    noun = {("item",): "series", ("origin",): "origin", tuple(WINDOW): "window"}.get(tuple(groups), "group")
    every = f"{len(ranked):,} series" if noun == "series" else plural(len(ranked), noun)
    if len(models) == 1:
        sentences = [f"The worst {len(table):,} of {every} for {models[0]}, by {loss}."]
    elif table.empty:
        return [f"{models[0]} does worse than {models[1]} in none of {every}, by {loss}."]
    else:
        behind = (ranked["difference"] > 0).sum()
        sentences = [f"{models[0]} does worse than {models[1]} in {behind:,} of {every}, by {loss}."]
    if table["share"].notna().all():
        whole = "its loss" if len(models) == 1 else "what it gives away there"
        sentences.append(f"What is listed makes up {percent(table['share'].sum(), 0)} of {whole}.")
    return sentences
