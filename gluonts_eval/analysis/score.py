"""The `score` verb."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare.pairs import UNTESTED, against_best, marks_of
from gluonts_eval.analysis.compare.verb import compare
from gluonts_eval.engine.grouping import Arrays, By, Grouping
from gluonts_eval.engine.scope import exclusion_notes
from gluonts_eval.engine.streaming import Cells, Plan, Sums, require_panel, run
from gluonts_eval.engine.tally import Tally
from gluonts_eval.errors import InputError, option, require_choice
from gluonts_eval.metrics.builtin import needs_history, require_history, with_options
from gluonts_eval.metrics.metric import Forecast, Metric, lack, measure, value
from gluonts_eval.panel import Panel
from gluonts_eval.present.charts.rows import by_group
from gluonts_eval.present.formats import Style, capital, level_name, listing, percent, some
from gluonts_eval.present.markup import as_latex, as_markdown
from gluonts_eval.present.result import Figure, MaybeAxes, Result
from gluonts_eval.present.table import SEED_SPREAD, Table, amounts, keys_of, numbers, with_field, with_spread
from gluonts_eval.stats import crps_samples
from gluonts_eval.stats.arrays import Array, as_levels, side_by_side

Metrics = str | Metric | Sequence[str | Metric]
USUAL = ("crps", "crps_fair", "mae", "too_high", "too_low", "spread", "rmse", "interval_score", "crps_scaled")
MOST_SHOWN = 6
OWN_COLUMNS = ("model", "n", "n_missing", "n_unscaled", "n_unbounded", "skill")
# Pairs of samples or of dimensions that a joint score may visit without being asked for: about a second.
CHEAP_PAIRS = 3e8
CRPS_PARTS = ("too_high", "too_low", "spread")


@dataclass(frozen=True, repr=False, eq=False)
class Scores(Result):
    """The result of `score`. docs/comparing.md describes the columns of its `table`."""

    metrics: Mapping[str, Metric]
    """The metric behind each column."""
    asked: tuple[str, ...]
    """The columns that `metrics=` added."""
    _panel: Panel
    _by_series: pd.DataFrame | None = None

    def style_of(self, column: str) -> Style:
        """With the target's unit only if the `column` is in it."""
        in_units = self.metrics[column].unit == "target" if column in self.metrics else column != "skill"
        return self.style if in_units else self.style.without_unit()

    def plot(self, ax: MaybeAxes = None, *, column: str = "crps_fair") -> Figure:
        """One `column` for each model, on `ax` if given: a line over steps or origins, otherwise a row a group."""
        require_choice("column", column, self.table.select_dtypes("float").columns)
        style = self.style_of(column)
        return by_group(
            ax, self.table, self.table[column] * style.factor, style, style.axis(str(self.metrics.get(column, column)))
        )

    def to_latex(self, columns: str | Sequence[str] | None = None) -> str:
        """A tabular of `columns`, by default the metrics asked for: the best in bold, its ties underlined.

        The ties are those of `compare`, which runs once for each column.
        """
        return as_latex(self._complete(self._marked(columns)))

    def to_markdown(self, columns: str | Sequence[str] | None = None) -> str:
        """As `to_latex`, for the same `columns`, with ties in italics."""
        return as_markdown(self._complete(self._marked(columns)))

    def brief(self, columns: Sequence[str] = ()) -> Table:
        """The few `columns` that are shown when it is printed: by default the metrics asked for, or the usual ones."""
        shown, notes = keys_of(self.table, self.style), []
        for column in columns or self._usual(self.asked[:MOST_SHOWN] and ("crps_fair", *self.asked[:MOST_SHOWN])):
            style = self.style_of(column)
            cells = amounts(self.table[column], style)
            if f"{column}_seed_sd" in self.table:
                cells = list(map(with_spread, cells, self.table[f"{column}_seed_sd"] * style.factor))
                notes = [SEED_SPREAD]
            shown[self._heading(column)] = cells
        if "skill" in self.table and not columns:
            shown["skill"] = numbers(self.table["skill"], percent)
        return Table.of("Scores (lower is better)", shown, notes)

    def _usual(self, asked: Sequence[str]) -> Sequence[str]:
        return asked or [
            name for name in ("crps_fair", "mae", "rmse", "interval_score") if self.table[name].notna().any()
        ]

    def _heading(self, column: str) -> str:
        metric = self.metrics[column]
        level = f"{level_name(metric.options['level'])} " if "level" in metric.options else ""
        return self.style_of(column).axis(level + metric.title if metric.title else column)

    def _marked(self, columns: str | Sequence[str] | None) -> Table:
        columns = self._usual([columns] if isinstance(columns, str) else columns or self.asked)
        for column in columns:
            require_choice("columns", column, [name for name in self.metrics if name not in CRPS_PARTS])
        table, groups = self.brief(columns), list(self.style.groups)
        contests = (
            self.table.groupby(groups, sort=False, dropna=False).ngroup() if groups else pd.Series(0, self.table.index)
        )
        shown, notes = dict(table.columns), list(table.notes)
        ranked = [column for column in columns if not self.metrics[column].signed]
        for column in ranked if len(self._panel.models) > 1 else ():
            if column.startswith("crps") and len({form.levels for form in self._panel.forms.values()}) > 1:
                notes.append(f"{capital(str(self.metrics[column]))} is not ranked: the forecasts differ in form.")
                continue
            outcomes, marks = self._outcomes(column), pd.Series("", self.table.index)
            for _, rows in self.table.groupby(contests):
                marks[rows.index] = marks_of(rows[column], outcomes[rows.index])
            shown[self._heading(column)] = with_field(shown[self._heading(column)], mark=marks)
            if (outcomes == UNTESTED).any():
                notes.append(f"Ties are untested for {self.metrics[column]}.")
        order = np.argsort(contests, kind="stable")
        return Table(table.caption, {heading: [cells[row] for row in order] for heading, cells in shown.items()}, notes)

    def _outcomes(self, column: str) -> pd.Series:
        """Each row's outcome against the best of its group, as `compare` finds it."""
        groups, table = list(self.style.groups), self.table
        unbounded = table["model"][np.isinf(table[column])]
        models = table["model"][table[column].notna() & ~table["model"].isin(unbounded)].unique().tolist()
        if len(models) < 2:
            return pd.Series("", table.index)
        result = compare(self._panel.select(models=models), loss=self.metrics[column], by=groups or None, scaled=False)
        return table[["model", *groups]].merge(against_best(result.table, groups), "left", ["model", *groups])[
            "outcome"
        ]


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
        notes = (*season, *skipped, *panel.remarks, *_score_notes(panel, overall), *left_out)
        return Scores(
            table, _headline(panel, overall), style, notes, metrics, names, panel, *by_series, left_out=left_out
        )

    return Plan([Sums(partial(_measure, metrics=metrics), groupings)], finish)


def _chosen(panel: Panel, asked: Sequence[Metric], level: float, by: list[str]) -> tuple[dict[str, Metric], list[str]]:
    """Each column's metric, and a sentence on the costly ones that are left out."""
    metrics = {name: Metric.named(name) for name in USUAL}
    metrics["interval_score"] = Metric.named("interval_score", level=level)
    costly = []
    if samples := max((form.width for form in panel.forms.values() if form.joint), default=0):
        dimensions = max(map(len, panel.rows_by("group", "origin").values()))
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
                arrays[model, name] = side_by_side(*measure(metric, forecast))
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


def _headline(panel: Panel, overall: pd.DataFrame) -> tuple[str, ...]:
    if len({form.levels for form in panel.forms.values()}) > 1:
        return ("The CRPS of a few quantiles is approximate. To rank these models, use compare().",)
    best = overall.sort_values("crps_fair").iloc[0]
    amount = Style.of(panel).amount(best["crps_fair"])
    if len(overall) == 1:
        return (f"{best['model']} has a fair CRPS of {amount}.",)
    return (f"{best['model']} has the lowest fair CRPS, {amount}. compare() tells whether that is more than luck.",)


def _score_notes(panel: Panel, overall: pd.DataFrame) -> list[str]:
    style, notes = Style.of(panel), []
    for row in overall.itertuples():
        if row.n_unbounded:
            notes.append(f"{row.model}: {row.n_unbounded:,} of {row.n:,} cells have an unbounded quantile.")
        if (seeds := max(panel.seeds[row.model], panel.forms[row.model].members)) > 1:
            low, high = style.number(row.crps_best_seed), style.amount(row.crps_worst_seed)
            notes.append(f"{row.model}: its {seeds} seeds alone score {low} to {high}.")
    return notes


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
