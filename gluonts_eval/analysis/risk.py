"""The `risk` verb: value at risk and expected shortfall."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from gluonts_eval.checks.status import TOO_DEEP, TOO_FEW, TOO_MANY, judge, judge_band
from gluonts_eval.engine.grouping import Across, Arrays, By
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.streaming import Cells, PerCase, Plan, Sums, require_panel, run
from gluonts_eval.engine.tally import Tally, tested_across
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.periods import shown, ticks
from gluonts_eval.portfolio.holding import Holding, as_weights, hold, require_joint
from gluonts_eval.present.formats import Style, level_name, plural
from gluonts_eval.present.result import Figure, MaybeAxes, Result, stacked
from gluonts_eval.stats.arrays import Array, as_levels
from gluonts_eval.stats.marginals import Marginals
from gluonts_eval.stats.tails import tail_share, var_backtest

# Banks report the expected shortfall at 97.5%.
LEVELS, SHORTFALL_LEVEL = (0.95, 0.975, 0.99), 0.975
TOLERANCE, DEPTH_TOLERANCE, MILD_TAIL = 1.5, 1.1, 0.1
FEWEST_BREACHES, FEWEST_TAIL_SAMPLES = 10, 2
TEXTBOOK_FIGURES = ["breaches", "expected", "kupiec_p", "independence_p", "conditional_coverage_p", "traffic_light"]


@dataclass(frozen=True, repr=False, eq=False)
class Risk(Result):
    """The result of `risk`. docs/results.md describes the columns of its `table`."""

    panel: Panel
    upper: bool
    limits: dict[Any, Array]
    """The VaR (case, step) of each (model, level)."""
    by_series: pd.DataFrame | None = None
    contributions: pd.DataFrame | None = None
    """For a portfolio: each holding's part of the mean expected shortfall, as `es` and as a `share` of it."""

    title = "Value at risk"

    @cached_property
    def breaches(self) -> pd.DataFrame:
        """Every breach, with its time."""
        cases, observed, steps = self.panel.contents.cases, self.panel.observed, np.array(self.panel.about.steps)
        frames = []
        for (model, level), var in self.limits.items():
            rows, columns = np.nonzero(observed > var if self.upper else observed < var)
            origins = cases["origin"].array[rows]
            keys = {"model": model, "level": level, "item": cases["item"].to_numpy()[rows], "origin": shown(origins)}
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
        for item, rows in self.panel.contents.cases.groupby("item", sort=False).indices.items():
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
        from gluonts_eval.present.charts import calibration as drawing

        return drawing.outcomes_against_var(self.panel, self.limits, self.upper, item, level, ax)


def risk(
    panel: Panel,
    *,
    levels: Sequence[float] = LEVELS,
    tail: str = "lower",
    horizon: int | None = None,
    weights: Mapping[Any, float] | None = None,
    by: By = None,
    across: Across = "auto",
    tolerance: float = TOLERANCE,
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
    holding = hold(panel, held, tail_shares(levels), tail == "upper")
    result = run(holding.panel, plan_risk(Scope(holding.panel, across), levels, tail, by, tolerance), executor)
    return with_holding(result, holding)


def tail_shares(levels: Sequence[float]) -> dict[float, float]:
    return {level: tail_share(level) for level in as_levels(levels).tolist()}


def with_holding(result: Risk, holding: Holding) -> Risk:
    """A portfolio's risk, with what it holds."""
    summary, notes = (*result.summary, holding.note), (*result.notes, holding.note)
    return replace(result, summary=summary, notes=notes, contributions=holding.contributions)


def plan_risk(
    scope: Scope,
    levels: Sequence[float] = LEVELS,
    tail: str = "lower",
    by: By = None,
    tolerance: float = TOLERANCE,
    *,
    each_series: bool = False,
) -> Plan[Risk]:
    require_choice("tail", tail, ("lower", "upper"))
    shares = tail_shares(levels)
    if not tolerance > 1:
        raise InputError(f"tolerance is a ratio of breaches to those expected, so above 1; got {tolerance}.")
    panel, upper = scope.panel, tail == "upper"
    groupings = [scope.grouping(by), scope.grouping(), *([scope.each_series] if each_series else [])]

    def finish(tallies: list[Tally], limits: Arrays) -> Risk:
        table, overall, *by_series = (risk_table(panel, tally, shares, upper, tolerance) for tally in tallies)
        if panel.about.cumulative and "horizon" not in table:
            table.insert(2, "horizon", panel.about.steps[-1])
        notes = scope.notes(tallies[1], overall["across"])
        style = Style.of(panel, groupings[0].by)
        summary = (*(_sentence(row, style) for row in overall.itertuples()), *notes)
        return Risk(table, summary, style, notes, panel, upper, limits, *by_series)

    sums = Sums(partial(_measure, shares=shares, upper=upper), groupings)
    return Plan([sums, PerCase(partial(_limits, shares=shares, upper=upper))], finish)


def describe(row: Any) -> str:
    """One row's VaR in words."""
    name = f"{level_name(row.level)} VaR"
    if np.isnan(row.breaches):
        return f"{name} {row.reason}"
    text = f"{name} was breached {plural(round(row.breaches), 'time')} against {row.expected:,.1f} expected"
    if abs(row.ratio - row.ratio_untied) >= 0.02:
        text += f", or {row.ratio_untied * row.expected:,.1f} once outcomes that tie with it are shared out"
    if np.isfinite(row.ci_low):
        text += f" (95% interval {row.ci_low:.2f} to {row.ci_high:.2f} times that rate)"
    return text


def describe_depth(row: Any) -> str:
    """One row's expected shortfall in words."""
    return f"breaches of the {level_name(row.level)} VaR were {row.es_ratio:.2f} times as deep as foreseen"


def describe_shortfall(row: Any, style: Style) -> str:
    """The size of one row's expected shortfall in words."""
    return f"{level_name(row.level)} expected shortfall averaged {style.amount(row.es, 3)}"


def _sentence(row: Any, style: Style) -> str:
    text = f"{row.model}: its {describe(row)}; {row.status if np.isnan(row.breaches) else row.verdict}."
    if row.level == SHORTFALL_LEVEL and np.isfinite(row.es):
        text += f" Its {describe_shortfall(row, style)}."
    return text + (f" Expected shortfall: {describe_depth(row)}; {row.es_verdict}." if row.es_fault else "")


def _var(forecast: Marginals, shares: Sequence[float], upper: bool) -> Array:
    """(share, case, step)"""
    return np.moveaxis(forecast.quantile(1 - np.array(shares) if upper else np.array(shares)), -1, 0)


def _measure(cells: Cells, shares: dict[float, float], upper: bool) -> Arrays:
    arrays: Arrays = {}
    sign = 1 if upper else -1
    for model in cells.models:
        forecast, judged = cells[model], cells.as_observed(model)
        mild, *limits = _var(forecast, [MILD_TAIL, *shares.values()], upper)
        arrays[model, "mild"] = sign * (forecast.observed - mild) > 0
        for (level, share), var in zip(shares.items(), limits, strict=True):
            shortfall = forecast.shortfall(share, upper=upper)
            excess = sign * (forecast.observed - var)
            ends = cells.observed, forecast.depth_of_breach(var, shortfall, upper=upper)
            # In units of the way from median to VaR, so that prices and returns, calm and wild, count alike.
            depth, foreseen = ((end - forecast.median) / (var - forecast.median) for end in ends)
            deep = (excess > 0) & np.isfinite(depth + foreseen)
            depths = np.where(deep, depth, 0), np.where(deep, foreseen, 0)
            over = excess if judged is forecast else sign * (judged.observed - _var(judged, [share], upper)[0])
            parts = over > 0, over >= 0, *depths, var, shortfall, np.isinf(var), excess > 0
            arrays[model, level] = np.stack(parts, axis=-1)
    return arrays


def _limits(cells: Cells, shares: dict[float, float], upper: bool) -> Arrays:
    limits: Arrays = {}
    for model, form in cells.forms.items():
        for (level, share), var in zip(shares.items(), _var(cells[model], [*shares.values()], upper), strict=True):
            if not form.lacks(1 - share if upper else share):
                limits[model, level] = np.where(var == cells[model].observed, cells.observed, var)
    return limits


def risk_table(panel: Panel, tally: Tally, shares: dict[float, float], upper: bool, tolerance: float) -> pd.DataFrame:
    keys, forms = list(product(panel.models, shares)), panel.forms
    models, share = [model for model, _ in keys], np.array([shares[level] for _, level in keys])
    *_, var, shortfall, unbounded, beyond = np.moveaxis(tally.stack(keys), -1, 0)
    lacks = np.array([forms[m].lacks(1 - shares[at] if upper else shares[at]) for m, at in keys], object)
    claimed = np.where(lacks == "", 1, np.nan)

    def part(place: int) -> Callable[[Tally], Array]:
        return lambda own: own.stack(keys)[..., place]

    def events(own: Tally) -> Array:
        return own.nearest(part(0)(own), part(1)(own), share)

    mild = tally.stack([(model, "mild") for model in models])
    rate = tally.rate(events, models, np.where(share < MILD_TAIL, mild, events(tally)))
    ratio, low, high = (figure / share * claimed for figure in (rate.estimate, *rate.interval()))
    p_value, breaches = rate.p_value(share) * claimed, tally.total(beyond)
    verdicts = judge_band(ratio, (low, high), p_value, (1 / tolerance, tolerance), (TOO_FEW, TOO_MANY), lacks)

    no_depth = np.array([_lacks_depth(forms[model], shares[level]) for model, level in keys], object)
    # Beyond its last level a quantile forecast makes no claim, so it has no shortfall.
    has_depth = claimed * [np.nan if forms[model].kind == "quantiles" else 1 for model in models]
    few = (breaches < FEWEST_BREACHES) | (tally.total((beyond > 0).astype(int)) < FEWEST_BREACHES / 2)
    few &= np.isfinite(p_value)
    reason = np.where((no_depth == "") & few, f"needs {FEWEST_BREACHES} breaches, in several windows", no_depth)
    depth = tally.infer_over_seeds(part(2), models, part(3))
    too_deep = np.where(reason == "", stdtr(depth.df, -depth.statistic(1)), np.nan)
    # A shortfall beyond a VaR that is breached too often is not safe, whatever the depth.
    safe = (depth.estimate + depth.margin() <= DEPTH_TOLERANCE) & (high <= tolerance)
    depth_verdicts = judge(np.where(depth.estimate > DEPTH_TOLERANCE, TOO_DEEP, ""), 2 * too_deep, safe, reason)
    return tally.frame(
        {"model": models, "level": [level for _, level in keys]},
        breaches=breaches * claimed
        if np.isnan(claimed).any() or max(panel.seeds.values()) > 1
        else breaches.astype(int),
        expected=share * tally.cells[:, None],
        ratio=tally.mean(beyond) / share * claimed,
        ci_low=low,
        ci_high=high,
        p_value=p_value,
        **verdicts,
        es_ratio=depth.estimate * has_depth,
        es_p_value=too_deep,
        **{f"es_{name}": column for name, column in depth_verdicts.items()},
        es_beyond_tolerance=depth.estimate - depth.margin() > DEPTH_TOLERANCE,
        var=tally.mean(var) * claimed,
        es=tally.mean(shortfall) * has_depth,
        ratio_untied=ratio,
        n=tally.cells,
        n_unbounded=tally.total(unbounded).astype(int),
        across=tested_across(rate),
    )


def _lacks_depth(form: Form, share: float) -> str:
    if form.kind == "quantiles":
        return "needs more than quantiles"
    return form.lacks(share / FEWEST_TAIL_SAMPLES)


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
