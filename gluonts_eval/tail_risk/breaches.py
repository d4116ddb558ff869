"""The `risk` verb."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from gluonts_eval.engine.grouping import By, Grouping
from gluonts_eval.engine.result import stacked
from gluonts_eval.engine.streaming import Arrays, Cells, PerCase, Plan, Sums, require_panel, run
from gluonts_eval.engine.tally import Tally
from gluonts_eval.engine.wording import Style, evidence_notes, exclusion_notes, level_name, three_way
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.stats.arrays import Array, as_levels
from gluonts_eval.stats.inference import ALPHA
from gluonts_eval.stats.marginals import Marginals
from gluonts_eval.stats.tails import tail_share
from gluonts_eval.tail_risk.portfolio import portfolio
from gluonts_eval.tail_risk.result import Risk

LEVELS, TOLERANCE = (0.95, 0.99), 1.5
MILD_TAIL, DEPTH_THAT_MATTERS = 0.1, 1.1
FEWEST_BREACHES, FEWEST_TAIL_SAMPLES = 10, 2
TOO_MANY, TOO_FEW = "too many breaches", "too few breaches"


def risk(
    panel: Panel,
    *,
    levels: Sequence[float] = LEVELS,
    tail: str = "lower",
    horizon: int | None = None,
    weights: Mapping[Any, float] | None = None,
    by: By = None,
    across: str = "origins",
    tolerance: float = TOLERANCE,
    executor: Executor | None = None,
) -> Risk:
    """Backtest value at risk (VaR) and expected shortfall in the "lower" or "upper" `tail`.

    It pools all steps, or takes the one `horizon`. On `panel.cumulative()` it takes the sum over the whole
    horizon, unless `horizon` or `by` says otherwise. `weights` maps items to a portfolio's holdings.
    `tolerance` is the ratio of breaches to those expected, either way, that does not matter.
    """
    require_panel(panel)
    if horizon is None and panel.about.cumulative and "horizon" not in (by or ()):
        horizon = panel.about.steps[-1]
    if horizon is not None:
        panel = panel.select(horizon=horizon)
    if weights is not None:
        panel = portfolio(panel, weights)
    return run(panel, plan_risk(panel, levels, tail, by, across, tolerance), executor)


def plan_risk(
    panel: Panel,
    levels: Sequence[float] = LEVELS,
    tail: str = "lower",
    by: By = None,
    across: str = "origins",
    tolerance: float = TOLERANCE,
) -> Plan[Risk]:
    require_choice("tail", tail, ("lower", "upper"))
    shares = {level: tail_share(level) for level in as_levels(levels).tolist()}
    if not tolerance > 1:
        raise InputError(f"tolerance is a ratio of breaches to those expected, so above 1; got {tolerance}.")
    upper = tail == "upper"

    def finish(tallies: list[Tally], limits: Arrays) -> Risk:
        table, overall = (_table(panel, tally, shares, upper, tolerance) for tally in tallies)
        if panel.about.cumulative and "horizon" not in table:
            table.insert(2, "horizon", panel.about.steps[-1])
        summary = [f"{row.model}: its {describe(row)}; {row.verdict}." for row in overall.itertuples()]
        summary += evidence_notes(panel, tallies[1]) + exclusion_notes(panel, tallies[1])
        return Risk(table, tuple(summary), Style.of(panel), panel, upper, limits)

    sums = Sums(
        partial(_measure, shares=shares, upper=upper), [Grouping(panel, by, across), Grouping(panel, None, across)]
    )
    return Plan([sums, PerCase(partial(_limits, shares=shares, upper=upper))], finish)


def describe(row: Any) -> str:
    """One row of the table in words."""
    name = f"{level_name(row.level)} VaR"
    if np.isnan(row.breaches):
        return f"{name} is beyond what it forecasts"
    text = (
        f"{name} was breached {row.breaches:,.0f} time{'s' if row.breaches != 1 else ''} against {row.expected:,.1f} "
        "expected"
    )
    if abs(row.ratio - row.ratio_untied) >= 0.02:
        text += f", or {row.ratio_untied * row.expected:,.1f} once outcomes that tie with it are shared out"
    if np.isfinite(row.ci_low):
        text += f" (95% interval {row.ci_low:.2f} to {row.ci_high:.2f} times that rate)"
    if too_deep(row):
        text += f", and breaches were {row.es_ratio:.2f} times as deep as its expected shortfall"
    return text


def too_deep(row: Any) -> bool:
    return bool(row.es_p_value < ALPHA and row.es_ratio > DEPTH_THAT_MATTERS)


def _var(forecast: Marginals, share: float, upper: bool) -> Array:
    return forecast.quantile(np.array([1 - share if upper else share]))[..., 0]


def _measure(cells: Cells, shares: dict[float, float], upper: bool) -> Arrays:
    arrays: Arrays = {}
    sign = 1 if upper else -1
    for model in cells.models:
        forecast = cells[model]
        arrays[model, "mild"] = sign * (forecast.observed - _var(forecast, MILD_TAIL, upper)) > 0
        for level, share in shares.items():
            var, shortfall = _var(forecast, share, upper), forecast.shortfall(share, upper=upper)
            excess = sign * (forecast.observed - var)
            ends = cells.observed, forecast.depth_of_breach(var, shortfall, upper=upper)
            # In units of the way from median to VaR, so that prices and returns, calm and wild, count alike.
            depth, foreseen = ((end - forecast.median) / (var - forecast.median) for end in ends)
            deep = (excess > 0) & np.isfinite(depth + foreseen)
            parts = [
                excess > 0,
                excess >= 0,
                np.where(deep, depth, 0),
                np.where(deep, foreseen, 0),
                var,
                shortfall,
                np.isinf(var),
            ]
            arrays[model, level] = np.stack(parts, axis=-1)
    return arrays


def _limits(cells: Cells, shares: dict[float, float], upper: bool) -> Arrays:
    def limit(forecast: Marginals, share: float) -> Array:
        var = _var(forecast, share, upper)
        return np.where(var == forecast.observed, cells.observed, var)

    return {
        (model, level): limit(cells[model], share)
        for model, form in cells.panel.forms.items()
        for level, share in shares.items()
        if not form.lacks(1 - share if upper else share)
    }


def _table(panel: Panel, tally: Tally, shares: dict[float, float], upper: bool, tolerance: float) -> pd.DataFrame:
    frames = []
    for model, form in panel.forms.items():
        for level, share in shares.items():
            beyond, reached, depths, foreseen, var, shortfall, unbounded = tally[model, level].T
            rate = tally.rate(
                tally.nearest(beyond, reached, share), tally[model, "mild"] if share < MILD_TAIL else None
            )
            low, high = (end / share for end in rate.interval())
            depth = tally.infer(depths, foreseen)
            testable = (tally.total(beyond) >= FEWEST_BREACHES) & (
                tally.total((beyond > 0).astype(int)) >= FEWEST_BREACHES / 2
            )
            testable &= form.kind != "samples" or share * (form.width + 1) >= FEWEST_TAIL_SAMPLES
            frame = tally.frame(
                {"model": model, "level": level},
                breaches=tally.total(beyond).astype(int),
                expected=share * tally.cells,
                ratio=tally.mean(beyond) / share,
                ci_low=low,
                ci_high=high,
                p_value=rate.p_value(share),
                verdict=three_way(rate.estimate / share, low, high, 1, (1 / tolerance, tolerance), (TOO_FEW, TOO_MANY)),
                es_ratio=depth.estimate,
                es_p_value=np.where(testable, stdtr(depth.df, -depth.statistic(1)), np.nan),
                var=tally.mean(var),
                es=tally.mean(shortfall),
                ratio_untied=rate.estimate / share,
                n=tally.cells,
                n_unbounded=tally.total(unbounded).astype(int),
            )
            if form.kind == "quantiles":
                # Beyond its last level a quantile forecast makes no claim, so it has no shortfall.
                frame[["es_ratio", "es_p_value", "es"]] = np.nan
            if lack := form.lacks(1 - share if upper else share):
                frame[
                    [
                        "breaches",
                        "ratio",
                        "ratio_untied",
                        "ci_low",
                        "ci_high",
                        "p_value",
                        "es_ratio",
                        "es_p_value",
                        "var",
                        "es",
                    ]
                ] = np.nan
                frame["verdict"] = f"not judged: {lack}"
            frames.append(frame)
    return stacked(frames)
