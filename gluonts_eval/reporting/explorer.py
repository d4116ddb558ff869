"""Single forecasts with their past and their outcomes, as the page's explorer reads them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.checks.intervals import main_level
from gluonts_eval.engine.spans import Span
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import from_ordinals, ticks
from gluonts_eval.present.formats import labels
from gluonts_eval.reporting.views import MOST_LISTED, View
from gluonts_eval.stats.arrays import Array, central
from gluonts_eval.verdicts.evaluation import Evaluation

MOST_VALUES, MOST_CASES, WINDOWS_A_SERIES = 1_600_000, 4_000, 10
FEWEST_PAST, MOST_PAST = 24, 168
# For each step: the lower end of the interval, the median, the upper end and the VaR.
LINES = 4
Key = tuple[str, str]
"""A series and the label of an origin."""


def forecasts(result: Evaluation, views: Sequence[View]) -> dict[str, Any]:
    panel, style = result.panel, result.style
    room = int(np.clip(MOST_VALUES // (len(views) * len(panel.about.steps) * LINES), 1, MOST_CASES))
    before = _steps_before(panel)
    cases = _cases(result, views, False, room, before)
    held = len(cases)
    if result.portfolio:
        cases += _cases(result, views, True, room // 2, before)
    ordinals = np.unique(
        np.unique([case["start"] for case in cases])[:, None] + panel.freq.n * (np.r_[before, panel.about.steps] - 1)
    )
    spans = {span.is_total: span.length(panel) for span in result.evidence.results}
    quantity = ("Return" if panel.about.is_return else "Value") + ", summed" * panel.about.cumulative
    return {
        "cases": cases,
        "models": [view.model for view in views],
        "levels": [_level(view) for view in views],
        "varLevels": [next((level for *_, level in view.risks(False)), None) for view in views],
        "before": before,
        "steps": panel.about.steps,
        "stride": panel.freq.n,
        "times": dict(zip(map(str, ordinals), labels(from_ordinals(ordinals, freq=panel.freq)), strict=True)),
        "unit": style.unit,
        "quantity": style.axis(quantity),
        "sum": style.axis(f"{spans.get(True)} sum"),
        "leftOut": len(panel) - held,
    }


def _cases(
    result: Evaluation, views: Sequence[View], is_portfolio: bool, room: int, before: Array
) -> list[dict[str, Any]]:
    """The same cases for every model. The sum over the window follows the steps, as one more."""
    panels = _panels(result, is_portfolio)
    first = panels[Span(is_portfolio=is_portfolio)]
    keys = _keys(first)
    rows = np.sort(keys.get_indexer(_wanted(first, views, is_portfolio, room)))
    keys, factor = keys[rows], result.style.factor
    outcomes = factor * np.hstack([_at(keys, own, own.observed) for own in panels.values()])
    starts = first.column("origin").array.asi8[rows]
    past = factor * np.array([_past(first, item, start, before) for (item, _), start in zip(keys, starts, strict=True)])

    every = factor * np.stack(
        [
            np.concatenate([_fan(keys, view, span, len(own.about.steps)) for span, own in panels.items()], axis=-1)
            for view in views
        ],
        1,
    )

    cases = []
    for (item, origin), start, values, fan in zip(keys, starts, np.hstack([past, outcomes]), every, strict=True):
        decimals = _decimals(fan, values)
        case = {"item": item, "origin": origin, "start": start, "decimals": decimals}
        cases.append(case | {"values": values.round(decimals + 1), "fans": fan.round(decimals)})
    return sorted(cases, key=lambda case: case["start"])


def _panels(result: Evaluation, is_portfolio: bool) -> dict[Span, Panel]:
    """That of the steps, and that of their sum if it is judged."""
    answers = [answer for answer in result.evidence.answers if answer.span.is_portfolio == is_portfolio]
    return {answer.span: answer.panel for answer in answers if answer.question is answers[0].question}


def _keys(panel: Panel) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([panel.column("item"), labels(panel.column("origin"))])


def _wanted(panel: Panel, views: Sequence[View], is_portfolio: bool, room: int) -> list[Key]:
    """All that the tables list; and while there is room, the other breaches and then the latest windows."""
    listed: list[Key] = []
    others: list[tuple[int, Key]] = []
    for view in views:
        listed += [] if is_portfolio else view.worst_misses()[["item", "origin"]].itertuples(False, None)
        for _, risk, level in view.risks(is_portfolio):
            rows = risk.deepest(view.model, level)[:room]
            breaches = list(zip(rows["item"], labels(rows["origin"]), strict=True))
            listed += breaches[:MOST_LISTED]
            others += enumerate(breaches)
    items = pd.factorize(panel.column("item"))[0]
    recency = pd.Series(ticks(panel.column("origin"))).groupby(items).rank(ascending=False)
    latest = _keys(panel)[np.lexsort([items, (recency - 1) // WINDOWS_A_SERIES])[:room]]
    every = list(dict.fromkeys([*listed, *(key for _, key in sorted(others)), *latest]))
    return every[: max(room, len(set(listed)))]


def _at(keys: pd.MultiIndex, panel: Panel, values: Array) -> Array:
    """A row for each key, of NaN where the panel has no such case."""
    rows = _keys(panel).get_indexer(keys)
    return np.where(rows.reshape(-1, *[1] * (values.ndim - 1)) >= 0, values[rows], np.nan)


def _level(view: View) -> float | None:
    form = view.result.panel.forms[view.model]
    return None if form.lacks(*central(main_level(form))) else main_level(form)


def _fan(keys: pd.MultiIndex, view: View, span: Span, steps: int) -> Array:
    """(case, line, step)"""
    band = view.result.evidence.each_case.get(span, {}).get((view.model, "band"))
    if band is None:
        return np.full((len(keys), LINES, steps), np.nan)
    panel, var = _panels(view.result, span.is_portfolio)[span], np.full(band.shape[:2], np.nan)
    for own, risk, level in view.risks(span.is_portfolio):
        if own == span:
            # Of running sums, only the last has a VaR.
            var[:, -len(risk.panel.about.steps) :] = risk.limits[view.model, level]
    fan = np.where(panel.expected[..., None], np.concatenate([band, var[..., None]], axis=-1), np.nan)
    return _at(keys, panel, fan).swapaxes(1, 2)


def _steps_before(panel: Panel) -> Array:
    """Counted like the steps ahead, so the last one known is 0. Sums have no past to stand beside."""
    count = 0 if panel.about.cumulative else int(np.clip(panel.about.steps[-1], FEWEST_PAST, MOST_PAST))
    return np.arange(1 - count, 1) - panel.about.lead_time


def _past(panel: Panel, item: str, origin: int, before: Array) -> Array:
    first, values = panel.about.recent.get(item, (0, np.empty(0)))
    places = (origin - first) // panel.freq.n + before - 1
    known, past = (places >= 0) & (places < len(values)), np.full(len(places), np.nan)
    past[known] = values[places[known]]
    return past


def _decimals(fans: Array, values: Array) -> int:
    """Enough for three digits of the narrowest model's usual interval."""
    with np.errstate(invalid="ignore"):
        widths = fans[:, 2] - fans[:, 0]
    widths = widths[np.isfinite(widths) & (widths > 0)]
    width = np.median(widths) if len(widths) else np.abs(np.nan_to_num(values)).max() / 10 or 1
    return int(np.clip(2 - np.floor(np.log10(width)), -20, 20))
