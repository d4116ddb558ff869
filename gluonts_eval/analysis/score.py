"""The `score` verb."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare.verb import compare
from gluonts_eval.engine.grouping import Arrays, By, Grouping
from gluonts_eval.engine.scope import exclusion_notes
from gluonts_eval.engine.streaming import Cells, Plan, Sums, require_panel, run
from gluonts_eval.engine.tally import Tally
from gluonts_eval.errors import InputError, option, require_choice
from gluonts_eval.metrics.builtin import (
    Forecast,
    Metric,
    lack,
    measure,
    needs_history,
    require_history,
    value,
    with_options,
)
from gluonts_eval.panel import Panel
from gluonts_eval.present import markup as typeset
from gluonts_eval.present.formats import Style, aside, capital, figure, level_name, listing, percent, some
from gluonts_eval.present.markup import Cell, Sheet
from gluonts_eval.present.result import Figure, MaybeAxes, Result
from gluonts_eval.stats import crps_samples
from gluonts_eval.stats.arrays import Array, as_levels
from gluonts_eval.stats.multiplicity import eliminate

Metrics = str | Metric | Sequence[str | Metric]
USUAL = ("crps", "crps_fair", "mae", "too_high", "too_low", "spread", "rmse", "interval_score", "crps_scaled")
OWN_COLUMNS = ("model", "n", "n_missing", "n_unscaled", "n_unbounded", "skill")
# Pairs of samples or of dimensions that a joint score may visit without being asked for: about a second.
CHEAP_PAIRS = 3e8
# The default of `compare`, so that both mark the same ties.
CONFIDENCE = 0.9
CRPS_PARTS = ("too_high", "too_low", "spread")


@dataclass(frozen=True, repr=False, eq=False)
class Scores(Result):
    """The result of `score`. docs/metrics.md describes the columns of its `table`."""

    metrics: Mapping[str, Metric]
    """The metric behind each column."""
    asked: tuple[str, ...]
    """The columns that `metrics=` added."""
    _panel: Panel
    by_series: pd.DataFrame | None = None

    title = "Scores (lower is better)"

    def style_of(self, column: str) -> Style:
        """With the target's unit only if the `column` is in it."""
        in_units = self.metrics[column].unit == "target" if column in self.metrics else column != "skill"
        return self.style if in_units else self.style.without_unit()

    def plot(self, ax: MaybeAxes = None, *, column: str = "crps_fair") -> Figure:
        """One `column` for each model, on `ax` if given: a line over steps or origins, otherwise a row a group."""
        from gluonts_eval.present import drawing

        require_choice("column", column, self.table.select_dtypes("float").columns)
        style, name = self.style_of(column), str(self.metrics.get(column, column))
        label = style.axis(name) if style is self.style else name
        return drawing.by_group(ax, self.table, self.table[column] * style.factor, style, drawing.plain(label))

    def to_latex(self, columns: str | Sequence[str] | None = None) -> str:
        """A tabular of `columns`, by default the metrics asked for: the best in bold, its ties underlined.

        The ties are those of `compare`, which runs once for each column.
        """
        return self._sheet(columns).latex()

    def to_markdown(self, columns: str | Sequence[str] | None = None) -> str:
        """As `to_latex`, for the same `columns`, with ties in italics."""
        return self._sheet(columns).markdown()

    def _sheet(self, columns: str | Sequence[str] | None) -> Sheet:
        usual = [name for name in ("crps_fair", "mae", "rmse", "interval_score") if self.table[name].notna().any()]
        columns = [columns] if isinstance(columns, str) else columns or self.asked or usual
        groups, table = list(self.style.groups), self.table
        contests = table.groupby(groups, sort=False, dropna=False).ngroup() if groups else pd.Series(0, table.index)
        cells = [[Cell(str(name)) for name in table[column]] for column in (*groups, "model")]
        header, tested, notes = [*map(capital, groups), "Model"], {}, []
        for column in columns:
            require_choice("columns", column, [name for name in self.metrics if name not in CRPS_PARTS])
            metric, style = self.metrics[column], self.style_of(column)
            level = f"{level_name(metric.options['level'])} " if "level" in metric.options else ""
            header.append((capital(level + metric.title) if metric.title else column) + aside(style.unit))
            marks = pd.Series("", table.index)
            if column.startswith("crps") and len({form.levels for form in self._panel.forms.values()}) > 1:
                notes.append(f"{capital(str(metric))} is not ranked: the forecasts differ in form.")
            elif len(self._panel.models) > 1:
                in_set = self._in_set(column)
                for _, rows in table.groupby(contests):
                    marks[rows.index] = typeset.marks(rows[column], in_set[rows.index])
                    name = " ".join([str(metric), *map(str, rows[groups].iloc[0])])
                    tested[name] = in_set[rows.index].notna().any()
            sd = table.get(f"{column}_seed_sd", pd.Series(np.nan, table.index))
            texts = map(typeset.with_spread, table[column] * style.factor, sd * style.factor)
            cells.append(list(map(Cell, texts, marks)))
            if (sd > 0).any():
                notes.append(typeset.SPREAD)
        notes = [*(typeset.legend(tested, CONFIDENCE) if tested else []), *dict.fromkeys(notes)]
        rows = [[column[row] for column in cells] for row in np.argsort(contests, kind="stable")]
        return Sheet(header, rows, len(groups) + 1, [*notes, *self.left_out])

    def _in_set(self, column: str) -> pd.Series:
        """For each row, whether its model ties with the best of its group; missing if that cannot be tested."""
        groups, table = list(self.style.groups), self.table
        in_set = pd.Series(pd.NA, table.index, "boolean")
        unbounded = table["model"][np.isinf(table[column])]
        models = table["model"][table[column].notna() & ~table["model"].isin(unbounded)].unique().tolist()
        if len(models) < 2:
            return in_set
        result = compare(self._panel.select(models=models), loss=self.metrics[column], by=groups or None, scaled=False)
        found: dict[tuple[object, ...], bool] = {}
        for key, pairs in result.table.groupby(groups, sort=False) if groups else [((), result.table)]:
            if (pairs["across"] == "").all():
                continue
            first, second = (pairs[side].map(models.index) for side in ("model", "baseline"))
            # A gap that never varies has no p-value, and leaves no room for luck.
            p_values = pairs["p_value"].fillna((pairs["across"] == "").astype(float))
            worse = np.ones((len(models),) * 2)
            worse[first, second] = np.where(pairs["difference"] > 0, p_values, 1)
            worse[second, first] = np.where(pairs["difference"] < 0, p_values, 1)
            found |= {(*key, model): p > 1 - CONFIDENCE for model, p in zip(models, eliminate(worse), strict=True)}
        in_set[:] = [found.get(key, pd.NA) for key in table[[*groups, "model"]].itertuples(index=False, name=None)]
        return in_set


def score(
    panel: Panel,
    *,
    metrics: Metrics = (),
    by: By = None,
    baseline: str | None = None,
    level: float | None = None,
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
        level: Of the interval that `interval_score` judges, by default 0.9; and that of "msis", by default 0.95.
        below: Adds `crps_tail`, which counts only the range below this threshold.
        above: The same for the range above.
        executor: Shares the work among its workers.

    Returns:
        A row for each model and group.

    Raises:
        InputError: For a name that is not known, or a metric that no model's forecasts can give.

    Examples:
        >>> ge.score(panel, metrics=["mase", "wql"]).table[["model", "mase", "wql"]].round(1)
            model  mase  wql
        0    good   0.7  0.8
        1  narrow   0.7  0.8
    """
    require_panel(panel)
    given = [metrics] if isinstance(metrics, str | Metric) else list(metrics)
    if (below is not None or above is not None) and not {"tail", "crps_tail"} & set(given):
        given.append("crps_tail")
    names = [name for name in given if isinstance(name, str)]
    interval, *named = with_options(["interval_score", *names], {"level": level, "below": below, "above": above})
    asked = [named[names.index(each)] if isinstance(each, str) else each for each in given]
    return run(panel, plan_scores(panel, asked, by, baseline, interval.options["level"]), executor)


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

    def finish(tallies: list[Tally]) -> Scores:
        table, overall, *by_series = (_table(panel, tally, metrics, baseline, spread) for tally in tallies)
        style, names = Style.of(panel, groupings[0].by), tuple(metric.name for metric in asked)
        left_out = (*_metric_notes(panel, tallies[1], asked), *exclusion_notes(panel, tallies[1]))
        season = [f"Scaled metrics use a season of {panel.season}; {option('season')} sets another."] if asked else []
        notes = (*season, *skipped, *left_out)
        summary = (*_summary(panel, overall, asked, baseline), *notes)
        return Scores(table, summary, style, notes, metrics, names, panel, *by_series, left_out=left_out)

    return Plan([Sums(partial(_measure, metrics=metrics), groupings)], finish)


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
        require_history(metric, panel)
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


def _table(
    panel: Panel, tally: Tally, metrics: Mapping[str, Metric], baseline: str | None, spread: Sequence[str]
) -> pd.DataFrame:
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
    by_seed = {name: _by_seed(panel, tally, name, metric) for name, metric in metrics.items() if name in spread}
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
    if not tally.trainings:
        return []
    absent, found = np.full((len(tally["cells"]), 3), np.nan), []
    for model, seeds in panel.seeds.items():
        totals = np.array([own.total(own.sums.get((model, name), absent)) for own in tally.trainings[:seeds]])
        found.append(value(metric, *totals.T))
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
    notes = []
    for metric in asked:
        lacking = {model: why for model, form in panel.forms.items() if (why := lack(metric, form))}
        notes += [f"{metric} {why}, which {model} does not give." for model, why in lacking.items()]
        counted = min(pooled[model, metric.name][0, 2] for model in panel.models if model not in lacking)
        if lost := int(pooled.cells[0] - counted):
            notes.append(f"{metric} leaves out {lost:,} of {pooled.cells[0]:,} outcomes, for which it is not defined.")
    unscaled = panel.column("item")[~(panel.column("seasonal_error") > 0) & ~panel.column("item").isin(panel.set_aside)]
    if len(unscaled) and any(map(needs_history, asked)):
        notes.append(f"No past movement gives a scale in {len(unscaled):,} window(s), of {some(unscaled.unique())}.")
    return notes
