"""The `score` verb."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from gluonts_eval.analysis.result import Figure, MaybeAxes, Result
from gluonts_eval.engine.grouping import Arrays, By, Grouping
from gluonts_eval.engine.scope import exclusion_notes
from gluonts_eval.engine.streaming import SEEDS, Cells, Plan, Sums, require_panel, run
from gluonts_eval.engine.tally import Tally
from gluonts_eval.engine.wording import Style, figure, listing, percent, some
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.metrics import Forecast, Metric, lack, measure, value
from gluonts_eval.panel import Panel
from gluonts_eval.stats import crps_samples
from gluonts_eval.stats.arrays import Array, as_levels

Metrics = str | Metric | Sequence[str | Metric]
USUAL = ("crps", "crps_fair", "mae", "too_high", "too_low", "spread", "rmse", "interval_score", "crps_scaled")
OWN_COLUMNS = ("model", "n", "n_missing", "n_unscaled", "n_unbounded", "skill")
# Pairs of samples or of dimensions that a joint score may visit without being asked for: about a second.
CHEAP_PAIRS = 3e8


@dataclass(frozen=True, repr=False, eq=False)
class Scores(Result):
    """The result of `score`. docs/metrics.md describes the columns of its `table`."""

    metrics: Mapping[str, Metric]
    """The metric behind each column."""
    asked: tuple[str, ...]
    """The columns that `metrics=` added."""
    by_series: pd.DataFrame | None = None

    title = "Scores (lower is better)"

    def style_of(self, column: str) -> Style:
        """With the target's unit only if the `column` is in it."""
        in_units = self.metrics[column].unit == "target" if column in self.metrics else column != "skill"
        return self.style if in_units else self.style.without_unit()

    def plot(self, ax: MaybeAxes = None, *, column: str = "crps_fair") -> Figure:
        """One `column` for each model, on `ax` if given: a line over steps or origins, otherwise a row a group."""
        from gluonts_eval.plots import style as drawing

        require_choice("column", column, self.table.select_dtypes("float").columns)
        style, name = self.style_of(column), str(self.metrics.get(column, column))
        label = style.axis(name) if style is self.style else name
        return drawing.by_group(ax, self.table, self.table[column] * style.factor, style, drawing.plain(label))


def score(
    panel: Panel,
    *,
    metrics: Metrics = (),
    by: By = None,
    baseline: str | None = None,
    level: float = 0.9,
    below: float | None = None,
    above: float | None = None,
    executor: Executor | None = None,
) -> Scores:
    """Mean CRPS and related scores in the target's own units, and any other metrics.

    Args:
        panel: The forecasts and their outcomes.
        metrics: Further columns: names such as "mase", "wql" and "msis", or `Metric`s.
        by: "horizon", "item", "origin", "regime", a name from `with_labels`, or a list of these.
        baseline: A model to measure `skill` against.
        level: Of the interval that `interval_score` judges.
        below: Adds `crps_tail`, which counts only the range below this threshold.
        above: The same for the range above.
        executor: Shares the work among its workers.

    Returns:
        A row for each model and group.

    Raises:
        InputError: For a name that is not known, or a metric that no model's forecasts can give.

    Example:
        >>> ge.score(panel, metrics=["mase", "wql"]).table[["model", "mase", "wql"]].round(1)
            model  mase  wql
        0    good   0.8  0.8
        1  narrow   0.8  0.8
    """
    require_panel(panel)
    asked = as_metrics(metrics)
    if below is not None or above is not None:
        asked.append(Metric.named("crps_tail", below=below, above=above))
    return run(panel, plan_scores(panel, asked, by, baseline, level), executor)


def as_metrics(metrics: Metrics) -> list[Metric]:
    given = [metrics] if isinstance(metrics, str | Metric) else metrics
    return [metric if isinstance(metric, Metric) else Metric.named(metric) for metric in given]


def plan_scores(
    panel: Panel,
    asked: Sequence[Metric] = (),
    by: By = None,
    baseline: str | None = None,
    level: float = 0.9,
    *,
    each_series: bool = False,
) -> Plan[Scores]:
    require_choice("baseline", baseline, (None, *panel.models))
    as_levels(level, "level")
    groupings = [Grouping(panel, each, None) for each in (by, None, *["item"] * each_series)]
    metrics, skipped = _chosen(panel, asked, level, groupings[0].by)
    spread = ["crps_fair", *(metric.name for metric in asked)]

    by_seed = [(model, name) for model, count in panel.seeds.items() if count > 1 for name in spread]

    def finish(tallies: list[Tally]) -> Scores:
        table, overall, *by_series = (_table(panel, tally, metrics, baseline) for tally in tallies)
        style, names = Style.of(panel, groupings[0].by), tuple(metric.name for metric in asked)
        notes = (*_metric_notes(panel, tallies[1], asked), *skipped, *exclusion_notes(panel, tallies[1]))
        summary = (*_summary(panel, overall, asked, baseline), *notes)
        return Scores(table, summary, style, notes, metrics, names, *by_series)

    return Plan([Sums(partial(_measure, metrics=metrics), groupings, by_seed)], finish)


def _chosen(panel: Panel, asked: Sequence[Metric], level: float, by: list[str]) -> tuple[dict[str, Metric], list[str]]:
    """Each column's metric, and a sentence on the costly ones that are left out."""
    metrics = {name: Metric.named(name) for name in USUAL}
    metrics["interval_score"] = Metric.named("interval_score", level=level)
    costly = []
    if samples := max((form.width for form in panel.forms.values() if form.joint), default=0):
        dimensions = panel.contents.cases.groupby(["group", "origin"]).size().max()
        pairs = {"crps_sum": 0, "energy": samples * samples, "variogram": 20 * samples * dimensions}
        costly = [name for name, count in pairs.items() if count * panel.observed.size > CHEAP_PAIRS]
        metrics |= {name: Metric.named(name) for name in pairs if name not in costly}

    names = [metric.name for metric in asked]
    for metric in asked:
        usual = metrics.get(metric.name, metric)
        if metric.name in (*OWN_COLUMNS, *by) or names.count(metric.name) > 1 or usual.function is not metric.function:
            raise InputError(f'Two columns would be named "{metric.name}". Give the metric another name.')
        if all(lacks := [lack(metric, form) for form in panel.forms.values()]):
            raise InputError(f'"{metric.name}" {lacks[0]}, which no model gives. Choose another metric.')
    costly = [name for name in costly if name not in names]
    skipped = [f"Left out as slow on a panel of this size: {listing(costly)}. Ask with metrics=."] if costly else []
    return metrics | dict(zip(names, asked, strict=True)), skipped


def _measure(cells: Cells, metrics: Mapping[str, Metric]) -> Arrays:
    arrays: Arrays = {"scaled": np.broadcast_to(cells.scale > 0, cells.observed.shape)}
    for model, form in cells.forms.items():
        forecast = Forecast(cells, model)
        for name, metric in metrics.items():
            if not lack(metric, form):
                arrays[model, name] = np.stack(measure(metric, forecast), axis=-1)
        arrays[model, "n_unbounded"] = np.isinf(forecast.marginals.crps)
        if form.members > 1:
            members = (forecast.samples[..., first :: form.members] for first in range(form.members))
            arrays["members", model, None] = np.stack(
                [crps_samples(cells.observed, own, fair=True) for own in members], axis=-1
            )
    return arrays


def _table(panel: Panel, tally: Tally, metrics: Mapping[str, Metric], baseline: str | None) -> pd.DataFrame:
    absent = np.full((len(tally["cells"]), 3), np.nan)
    values = {}
    for name, metric in metrics.items():
        totals = tally.total(np.stack([tally.sums.get((model, name), absent) for model in panel.models], axis=1))
        values[name] = value(metric, *np.moveaxis(totals, -1, 0))
    columns = {name: values[name] for name in (*USUAL[:3], *(name for name in values if name not in USUAL))}
    columns |= {"n": tally.cells, "n_missing": tally.missing}
    if baseline is not None:
        with np.errstate(divide="ignore", invalid="ignore"):
            columns["skill"] = 1 - values["crps_fair"] / values["crps_fair"][:, [panel.models.index(baseline)]]
    by_seed = {name: _by_seed(panel, tally, name, metric) for name, metric in metrics.items()}
    for name, each in by_seed.items():
        if each:
            columns[f"{name}_seed_sd"] = np.stack([pd.DataFrame(own).std(axis=1) for own in each], axis=1)
    if by_seed["crps_fair"] or any(form.members > 1 for form in panel.forms.values()):
        members = [tally.mean(tally.sums.get(("members", model, None), absent)) for model in panel.models]
        members = [
            own if own.shape[1] > 1 else other for own, other in zip(by_seed["crps_fair"], members, strict=False)
        ] or members
        columns["crps_best_seed"] = np.stack([own.min(axis=1) for own in members], axis=1)
        columns["crps_worst_seed"] = np.stack([own.max(axis=1) for own in members], axis=1)
    columns |= values
    columns["n_unscaled"] = tally.cells - tally.total(tally["scaled"]).round().astype(int)
    columns["n_unbounded"] = tally.total(tally.stack([(model, "n_unbounded") for model in panel.models])).astype(int)
    return tally.frame({"model": panel.models}, **columns)


def _by_seed(panel: Panel, tally: Tally, name: str, metric: Metric) -> list[Array]:
    """For each model, the metric (group, seed) of each training. Empty unless some model's were kept apart."""
    if not any(((model, name), SEEDS) in tally.sums for model in panel.models):
        return []
    absent, found = np.full((len(tally["cells"]), 3, 1), np.nan), []
    for model, seeds in panel.seeds.items():
        sums = tally.sums.get(((model, name), SEEDS), absent)[..., :seeds]
        found.append(value(metric, *np.moveaxis(tally.total(sums), 1, 0)))
    return found


def _summary(panel: Panel, overall: pd.DataFrame, asked: Sequence[Metric], baseline: str | None) -> list[str]:
    style, sentences = Style.of(panel), []
    for row in overall.sort_values("crps_fair").to_dict("records"):
        model = panel.contents.forecasts[row["model"]]
        text = f"{row['model']}: fair CRPS {style.amount(row['crps_fair'])}"
        if row["n_unbounded"]:
            text += f" ({row['n_unbounded']:,} of {row['n']:,} cells have an unbounded quantile)"
        elif baseline not in (None, row["model"]):
            text += f", skill {percent(row['skill'], 2)} against {baseline}"
        if (seeds := model.seeds if model.seeds > 1 else model.form.members) > 1:
            low, high = style.number(row["crps_best_seed"]), style.amount(row["crps_worst_seed"])
            text += f"; its {seeds} seeds alone score {low} to {high}"
        if model.form.joint:
            text += f" per dimension, and {style.amount(row['crps_sum'])} for their sum"
        for metric in asked:
            show = style.amount if metric.unit == "target" else figure
            text += f"; {metric} {show(row[metric.name])}"
            if model.seeds > 1:
                text += f" (standard deviation between seeds {show(row[metric.name + '_seed_sd'])})"
        sentences.append(" ".join([text + ".", *model.remarks]))
    if len({form.levels for form in panel.forms.values()}) > 1:
        sentences.append("The CRPS of a few quantiles is approximate. To rank these models, use compare().")
    return sentences


def _metric_notes(panel: Panel, pooled: Tally, asked: Sequence[Metric]) -> list[str]:
    notes = [f"Scaled metrics use a season of {panel.season}; season= sets another."] if asked else []
    for metric in asked:
        lacking = {model: why for model, form in panel.forms.items() if (why := lack(metric, form))}
        notes += [f"{metric} {why}, which {model} does not give." for model, why in lacking.items()]
        counted = min(pooled[model, metric.name][0, 2] for model in panel.models if model not in lacking)
        if lost := int(pooled.cells[0] - counted):
            notes.append(f"{metric} leaves out {lost:,} of {pooled.cells[0]:,} outcomes, for which it is not defined.")
    if asked and (unscaled := panel.column("item")[~(panel.column("seasonal_error") > 0)]).any():
        notes.append(f"No past movement gives a scale in {len(unscaled):,} window(s), of {some(unscaled.unique())}.")
    return notes
