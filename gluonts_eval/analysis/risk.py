"""The `risk` verb: value at risk and expected shortfall."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.checks.base import measure_checks
from gluonts_eval.checks.findings import estimate_cells, headline_of, range_cells, rows_by_level
from gluonts_eval.checks.tails import VAR_LEVELS, BreachDepth, Breaches, tail_shares
from gluonts_eval.constants import BREACH_TOLERANCE
from gluonts_eval.engine.grouping import Across, Arrays, By
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.spans import STEPS
from gluonts_eval.engine.streaming import Cells, PerCase, Plan, Sums, require_panel, run
from gluonts_eval.engine.tally import Tally, require_own_names
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import ticks
from gluonts_eval.portfolio.holding import Holding, as_weights, hold, require_joint
from gluonts_eval.present.chart import Chart, Trace, figure_from
from gluonts_eval.present.charts import calibration
from gluonts_eval.present.formats import GREY, Style, level_name, plural, shown, some
from gluonts_eval.present.result import Figure, MaybeAxes, Result, stacked
from gluonts_eval.present.table import Table, amounts, counts, keys_of, numbers
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.tails import tail_share, var_backtest

MOST_RINGS = 500
TEXTBOOK_FIGURES = ["breaches", "expected", "kupiec_p", "independence_p", "conditional_coverage_p", "traffic_light"]


@dataclass(frozen=True, repr=False, eq=False)
class Risk(Result):
    """The result of `risk`. docs/risk.md describes the columns of its `table`."""

    panel: Panel
    upper: bool
    limits: dict[Any, Array]
    """The VaR (case, step) of each (model, level)."""
    contributions: pd.DataFrame | None = None
    """For a portfolio: each holding's part of the mean expected shortfall, as `es` and as a `share` of it."""

    @cached_property
    def breaches(self) -> pd.DataFrame:
        """Every breach, with its time."""
        observed, steps = self.panel.observed, np.array(self.panel.about.steps)
        frames = []
        for (model, level), var in self.limits.items():
            rows, columns = np.nonzero(observed > var if self.upper else observed < var)
            origins = self.panel.column("origin").array[rows]
            keys = {
                "model": model,
                "level": level,
                "item": self.panel.column("item").to_numpy()[rows],
                "origin": shown(origins),
            }
            when = {"horizon": steps[columns], "time": shown(origins + (steps[columns] - 1))}
            frames.append(pd.DataFrame(keys | when | {"observed": observed[rows, columns], "var": var[rows, columns]}))
        names = ["model", "level", "item", "origin", "horizon", "time", "observed", "var"]
        return stacked(frames) if frames else pd.DataFrame(columns=names)

    @cached_property
    def textbook(self) -> pd.DataFrame:
        """Kupiec, Christoffersen and the Basel traffic light, for each item at the first step in the panel.

        They assume one series of windows that do not overlap. Where that fails, `note` says so instead.
        """
        about, times, sign = self.panel.about, ticks(self.panel.column("origin")), -1 if self.upper else 1
        records = []
        for item, rows in self.panel.rows_by("item").items():
            rows = rows[np.argsort(times[rows])]
            rows = rows[np.isfinite(self.panel.observed[rows, 0])]
            overlapping = bool((np.diff(times[rows]) < about.lead_time + about.steps[0]).any())
            for (model, level), var in self.limits.items():
                record = {"model": model, "level": level, "item": item, "horizon": about.steps[0], "n": len(rows)}
                tests = _textbook(sign * self.panel.observed[rows, 0], sign * var[rows, 0], level, overlapping)
                records.append(record | tests)
        return pd.DataFrame(records, columns=["model", "level", "item", "horizon", "n", *TEXTBOOK_FIGURES, "note"])

    def plot(self, ax: MaybeAxes = None, *, item: object = None, level: float | None = None) -> Figure:
        """One `item`'s outcomes against each model's VaR at `level`, or one model's on `ax`.

        By default it is the item with the most breaches, at the highest level.
        """
        levels = sorted({known for _, known in self.limits})
        if not levels:
            raise InputError("No model resolves these VaR levels. Draw more samples, or lower the levels.")
        level = levels[-1] if level is None else level
        require_choice("level", level, levels)
        models, notes = [model for model, known in self.limits if known == level], []
        if item is None:
            breached = self.breaches["item"][self.breaches["level"] == level]
            item = breached.value_counts().idxmax() if len(breached) else self.panel.items[0]
            if len(self.panel.items) > 1 and len(breached):
                notes.append(f"The most breached of {len(self.panel.items):,} series.")
        if silent := [model for model in self.panel.models if model not in models]:
            notes.append(f"Not judged, for lack of this quantile: {some(silent)}.")
        charts = [self.chart(model, level, self.panel.select(items=item).items[0]) for model in models]
        return figure_from(charts, ax, columns=1 + (len(models) > 4), height=1.9, note=" ".join(notes))

    def chart(self, model: str, level: float, item: str | None = None) -> Chart:
        """The breaches of a `model` at a `level`: among one `item`'s outcomes, or else the deepest of all series."""
        rows, style = self.deepest(model, level), self.style
        name = f"{STEPS.label(f'{level_name(level)} VaR', self.panel)} of {model}"
        quantity = "Return" if self.panel.about.is_return else "Outcome"
        if item is None:
            drawn = rows[:MOST_RINGS]
            # The first and last origin stretch the axis over the whole run, so that calm times show.
            span = Trace("line", self.panel.origins[[0, -1]], [np.nan] * 2, GREY)
            limits = Trace("dots", drawn["time"], drawn["var"] * style.factor, style.colour(model), "VaR")
            title = f"{plural(len(rows), 'breach')} of the {name}" + f", the deepest {MOST_RINGS:,}" * (
                len(rows) > MOST_RINGS
            )
            return calibration.breaches(drawn, title, quantity, style, [span, limits])
        cases, steps = np.flatnonzero(self.panel.column("item") == item), np.array(self.panel.about.steps)
        cases = cases[np.argsort(self.panel.column("origin").array.asi8[cases])]
        times = self.panel.column("origin").array[np.repeat(cases, len(steps))] + np.tile(steps - 1, len(cases))
        # Each time is drawn once: a window gives way where the next one starts.
        kept = times.asi8 < np.r_[np.minimum.accumulate(times.asi8[::-1])[::-1][1:], np.inf]
        outcomes, var = (
            values[cases].ravel()[kept] * style.factor for values in (self.panel.observed, self.limits[model, level])
        )
        behind = [
            Trace("dots", times[kept], outcomes, GREY, "outcome"),
            Trace("line", times[kept], var, style.colour(model)),
        ]
        return calibration.breaches(rows[rows["item"] == item], f"The {name}: {item}", quantity, style, behind)

    def deepest(self, model: str, level: float) -> pd.DataFrame:
        """The breaches of a `model` at a `level`, with the furthest beyond the VaR first."""
        rows = self.breaches[(self.breaches["model"] == model) & (self.breaches["level"] == level)]
        return rows.iloc[np.argsort(-np.abs(rows["observed"] - rows["var"]).to_numpy(float), kind="stable")]

    def brief(self) -> Table:
        """The few columns that are shown when it is printed."""
        rows, style = self.table, self.style
        columns = keys_of(rows, style) | {"VaR": rows["level"].map(level_name), "breaches": counts(rows["breaches"])}
        columns |= {
            "expected": numbers(rows["expected"], "{:,.1f}".format),
            "ratio": estimate_cells(rows),
            "95% range": range_cells(rows),
        }
        columns[style.axis("expected\nshortfall")] = amounts(rows["es"], style)
        columns["depth of\nbreaches"] = estimate_cells(rows.assign(estimate=rows["es_ratio"], status=rows["es_status"]))
        return Table.of("Value at risk", columns)


def risk(
    panel: Panel,
    *,
    levels: Sequence[float] = VAR_LEVELS,
    tail: str = "lower",
    horizon: int | None = None,
    weights: Mapping[Any, float] | None = None,
    by: By = None,
    across: Across = "auto",
    tolerance: float = BREACH_TOLERANCE,
    executor: Executor | None = None,
) -> Risk:
    """Backtest value at risk (VaR) and expected shortfall, each with its own verdict.

    Args:
        panel: The forecasts and their outcomes. Of `panel.cumulative()` it takes the sum over the whole horizon,
            unless `horizon` or `by` says otherwise.
        levels: Of the VaR, such as 0.99 for the worst 1%.
        tail: "lower", or "upper" for a short position.
        horizon: One step to take. By default all are pooled.
        weights: A portfolio's holdings by item, as shares of its capital; negative for a short one. The rest is cash.
            They need joint paths, or `couple`. Log returns are turned into the portfolio's simple return.
        by: "horizon", "item", "origin", "regime", a name from `with_labels`, or a list of these.
        across: Where uncertainty comes from, as in `coverage`.
        tolerance: The ratio of breaches to those expected, either way, that does not matter.
        executor: Shares the work among its workers.

    Returns:
        A row for each model, level and group.

    Raises:
        InputError: For a level of 0.5 or less, or weights on paths that were drawn apart and not coupled.

    Examples:
        >>> ge.risk(panel, levels=[0.95]).table["verdict"][1]
        'fault: too many breaches'
    """
    require_panel(panel)
    if horizon is None and panel.about.cumulative and "horizon" not in (by or ()):
        horizon = panel.about.steps[-1]
    if horizon is not None:
        panel = panel.select(horizon=horizon)
    if weights is None:
        return run(panel, plan_risk(Scope(panel, across), levels, tail, by, tolerance), executor)
    held = as_weights(weights, panel.items)
    require_joint(panel, held)
    [holding] = hold(panel, held, tail_shares(levels), upper=tail == "upper", executor=executor)
    result = run(holding.panel, plan_risk(Scope(holding.panel, across), levels, tail, by, tolerance), executor)
    return with_holding(result, holding)


def with_holding(result: Risk, holding: Holding) -> Risk:
    """A portfolio's risk, with what it holds."""
    return replace(result, notes=(*result.notes, *holding.notes), contributions=holding.contributions)


def plan_risk(
    scope: Scope,
    levels: Sequence[float] = VAR_LEVELS,
    tail: str = "lower",
    by: By = None,
    tolerance: float = BREACH_TOLERANCE,
) -> Plan[Risk]:
    require_choice("tail", tail, ("lower", "upper"))
    shares = tail_shares(levels)
    if not tolerance > 1:
        raise InputError(f"tolerance is a ratio of breaches to those expected, so above 1; got {tolerance}.")
    panel, upper = scope.panel, tail == "upper"
    checks, groupings = [Breaches(level, upper, tolerance) for level in shares], [scope.grouping(by), scope.grouping()]

    def finish(tallies: list[Tally], limits: Arrays) -> Risk:
        overall = _table(checks, tallies[1], panel)
        table = _table(checks, tallies[0], panel) if by else overall.copy()
        if panel.about.cumulative and "horizon" not in table:
            table.insert(2, "horizon", panel.about.steps[-1])
        notes, style = scope.notes(tallies[1], overall["across"]), Style.of(panel, groupings[0].by)
        deep = overall.assign(status=overall["es_status"], fault=overall["es_fault"])[overall["es_fault"] != ""]
        headline = (headline_of(stacked([overall, deep]), STEPS.label("VaR", panel), bool(by)), *notes.headline)
        return Risk(table, headline, style, notes.every, panel, upper, limits, left_out=notes.left_out)

    sums = Sums(partial(measure_checks, checks=[BreachDepth(check) for check in checks]), groupings)
    return Plan([sums, PerCase(partial(_limits, checks=checks))], finish)


def _limits(cells: Cells, checks: Sequence[Breaches]) -> Arrays:
    limits: Arrays = {}
    for (model, form), check in product(cells.forms.items(), checks):
        if not check.lacks(form):
            var = check.var(cells[model])
            limits[model, check.level] = np.where(var == cells[model].observed, cells.observed, var)
    return limits


def _table(checks: Sequence[Breaches], tally: Tally, panel: Panel) -> pd.DataFrame:
    table = rows_by_level(checks, tally, panel.forms)
    depth = rows_by_level([BreachDepth(check) for check in checks], tally, panel.forms)
    table["expected"] = table["n"] * table["level"].map(tail_share)
    if table["breaches"].notna().all() and not tally.trainings:
        table["breaches"] = table["breaches"].astype(int)
    columns = {"ratio": table["breaches"] / table["expected"], "ratio_untied": table["estimate"]}
    columns |= {"es": depth["es"], "es_ratio": depth["estimate"]}
    columns |= {
        f"es_{name}": depth[name] for name in ("ci_low", "ci_high", "p_value", "status", "fault", "reason", "verdict")
    }
    require_own_names(tally.groups, columns)
    return table.assign(**columns, n_unbounded=table["n_unbounded"].fillna(0).astype(int))


def _textbook(observed: Array, var: Array, level: float, overlapping: bool) -> dict[str, Any]:
    if overlapping:
        return {"note": "windows overlap"}
    if len(observed) < 2:
        return {"note": "too few windows"}
    if np.isinf(var).any():
        return {"note": "VaR is unbounded"}
    result = var_backtest(observed, var, level=level)
    p_values = [test.p_value for test in (result.kupiec, result.independence, result.conditional_coverage)]
    figures = dict(
        zip(TEXTBOOK_FIGURES, [result.breaches, result.expected, *p_values, result.traffic_light], strict=True)
    )
    return figures | {"note": "few breaches expected: the p-values are rough" if result.expected < 5 else ""}
