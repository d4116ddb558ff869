"""What `monitor` bets on in each window, and the detectors that it runs on each series and on all together."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.constants import POOLED
from gluonts_eval.engine.grouping import Arrays
from gluonts_eval.engine.spans import INTERVALS, SHORTFALL, STEPS, TOTAL, VAR, Span
from gluonts_eval.engine.streaming import Cells
from gluonts_eval.metrics.loss import Loss
from gluonts_eval.panel import Panel
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.periods import steps_a_year, ticks
from gluonts_eval.stats import sequential
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.marginals.base import Marginals, in_single_precision

LEAD = "lead"
PORTFOLIO = Span(is_total=True, is_portfolio=True)
# How a model's yearly risk of a false alarm is shared among its checks, and within each between pool and series.
SHARES = {(INTERVALS, STEPS): 0.5, (VAR, STEPS): 0.1, (SHORTFALL, STEPS): 0.05, (LEAD, STEPS): 0.11}
SHARES |= {(topic, span): 0.04 for topic in (INTERVALS, VAR, SHORTFALL) for span in (TOTAL, PORTFOLIO)}
WINDOWS_A_YEAR = 365
# The tails of the 90% interval, which is reported, and of the 98% one, whose misses grow faster in a storm.
MAIN_TAIL, FAR_TAIL = 0.05, 0.01

# The share of outcomes beyond those that count as extreme.
RAREST = 0.001


class Track(NamedTuple):
    """The detectors of one check on some steps. A record is one window of one series, or of the pool."""

    models: list[str]
    units: Array
    """Each record's place among the panel's items. The pool comes after the last."""
    slots: Array
    """Its place among the panel's origins."""
    sums: Array
    """(record, model, 4), as `measure_windows` gives."""
    scores: Array
    bets: sequential.Bets
    evidence: Array
    on: Array
    steps: int
    """From a window's origin until the outcomes that are bet on are known."""


Tracks = dict[tuple[str, Span], list[Track]]
"""By topic and span."""


def own_tail(form: Form, share: float, *, both: bool) -> float:
    """The lower tail nearest `share` of which the forecast makes a claim, on `both` sides or one; NaN if none."""
    if form.kind != "quantiles":
        return np.nan if form.kind == "samples" and form.width < 3 else share
    claimed = [at for at in form.levels if at < 0.5 and not (both and form.lacks(1 - at))]
    claimed = [at for at in claimed if at not in form.unbounded_levels]
    return min(claimed, key=lambda at: abs(np.log(at / share)), default=np.nan)


def fresh_steps(panel: Panel) -> int:
    """Where windows overlap, how many of the panel's steps end before the next window starts; otherwise 0."""
    gaps = np.diff(np.unique(ticks(panel.column("origin")))[:4])
    count = max(1, int(np.searchsorted(panel.about.steps, np.median(gaps), "right"))) if len(gaps) else 0
    return count if count < len(panel.about.steps) else 0


def measure_windows(
    cells: Cells, shares: Sequence[float], baseline: str | None, loss: Loss | None, fresh: int
) -> Arrays:
    """By (check, model, how many steps), four sums for each case.

    They are what is bet on, what is shown, its cells, and the variance that a rare outcome could add to a lead.
    """
    arrays: dict[Hashable, Array] = {}
    counted = np.isfinite(cells.observed)
    for training in cells.trainings:
        leads = {} if baseline is None or loss is None else _leads(training, baseline, loss)
        for model in cells.models:
            each = {check: (*pair, counted, 0 * counted) for check, pair in _misses(training, model, shares).items()}
            if model in leads:
                each[LEAD] = leads[model]
            for check, parts in each.items():
                kept = np.where(parts[2], parts, 0) / len(cells.trainings)
                for steps in {fresh, counted.shape[1]} - {0}:
                    arrays[check, model, steps] = arrays.get((check, model, steps), 0) + kept[..., :steps].sum(axis=2).T
    return arrays


def _misses(cells: Cells, model: str, shares: Sequence[float]) -> dict[str, tuple[Array, Array]]:
    """Ratios that average 1 if the forecast is right, for each check that its form allows."""
    form, forecast, found = cells.forms[model], cells.as_observed(model), {}
    main, far = (own_tail(form, share, both=True) for share in (MAIN_TAIL, FAR_TAIL))
    if np.isfinite(main):
        ratios = _beyond(form, forecast, np.array([main, -main, far, -far]))
        found[INTERVALS] = ratios @ np.full(4, 1 / 4), (ratios[..., 0] + ratios[..., 1]) / 2
    tails = np.array([own_tail(form, share, both=False) for share in shares])
    if shares and np.isfinite(tails).all():
        breaches = _beyond(form, forecast, tails) @ np.full(len(tails), 1 / len(tails))
        found[VAR] = breaches, breaches
        if form.kind != "quantiles":
            losses = sequential.shortfall_ratio(forecast, tails)
            found[SHORTFALL] = losses, losses
    return found


def _beyond(form: Form, forecast: Marginals, shares: Array) -> Array:
    """As `tail_ratios`. How much weight a quantile forecast puts on a tie is unknown, so there a tie is no miss."""
    if form.kind != "quantiles":
        return sequential.tail_ratios(forecast, shares)
    ends, outcomes = forecast.quantile(np.round(shares % 1, 12)), forecast.observed[..., None]
    missed = np.where(shares < 0, outcomes > ends, outcomes < ends) & (in_single_precision(outcomes) != ends)
    return missed / np.abs(shares)


def _leads(cells: Cells, baseline: str, loss: Loss) -> dict[str, tuple[Array, Array, Array, Array]]:
    """For each model: its loss less the baseline's, the baseline's, the cells that count, and an unseen variance.

    A better model may lose a little nearly always and win much now and then, as on a 1% quantile or on sparse counts.
    If it can win B at an extreme outcome, a steady loss of d may be a fair game with a variance of d times B.
    """
    ends = np.concatenate([cells[model].quantile(np.array([RAREST, 1 - RAREST])) for model in cells.models], axis=-1)
    ends[np.isinf(ends)] = np.nan
    lowest = np.fmin(np.fmin.reduce(ends, axis=-1), cells.panel.column("lowest").to_numpy()[:, None])
    highest = np.fmax(np.fmax.reduce(ends, axis=-1), cells.panel.column("highest").to_numpy()[:, None])
    extremes = [cells.with_outcomes(outcomes) for outcomes in (lowest, highest)]
    other, *others = (loss.measure(view, baseline)[0] for view in (cells, *extremes))
    found = {}
    for model in set(cells.models) - {baseline}:
        own, _, counted = loss.measure(cells, model)
        win = np.max([theirs - loss.measure(view, model)[0] for view, theirs in zip(extremes, others, strict=True)], 0)
        found[model] = own - other, other, counted, (own - other) * np.maximum(win, 0)
    return found


def with_past_range(panel: Panel) -> Panel:
    """With the lowest and highest value that each case's series is known to have had before it."""
    origins, ranges = panel.column("origin").array, np.empty((2, len(panel)))
    for item, rows in panel.rows_by("item").items():
        past = panel.history(item)
        known, values = past.index.asi8.searchsorted(origins.asi8[rows]), np.r_[np.nan, past]
        ranges[:, rows] = np.fmin.accumulate(values)[known], np.fmax.accumulate(values)[known]
    return panel.changed({"lowest": ranges[0], "highest": ranges[1]})


def watch(panel: Panel, arrays: Mapping[Hashable, Array], span: Span = STEPS) -> Tracks:
    """By check, the detectors on what `measure_windows` gave. All that decides a bet was known before its window."""
    grouped: dict[tuple[str, int], dict[str, Array]] = {}
    for key, sums in arrays.items():
        assert isinstance(key, tuple)
        check, model, steps = key
        grouped.setdefault((check, steps), {})[model] = sums
    items = pd.factorize(panel.column("item"))[0]
    times, slots = np.unique(ticks(panel.column("origin")), return_inverse=True)
    counts = ~panel.column("item").isin(panel.set_aside).to_numpy()
    year, halves = steps_a_year(panel.freq), len({steps for _, steps in grouped})

    tracks: Tracks = {}
    for (check, steps), by_model in sorted(grouped.items(), key=lambda pair: -pair[0][1]):
        sums = np.stack(list(by_model.values()), axis=1) * counts[:, None, None]
        units, places, sums, weights = _records(items, slots, sums)
        length = np.minimum(panel.leads.to_numpy()[places], panel.about.lead_time + panel.about.steps[steps - 1])
        kept = sequential.apart(units, times[places], length)
        if not kept.any():
            continue
        units, places, sums, weights, length = (own[kept] for own in (units, places, sums, weights, length))
        gaps = np.where(np.diff(units, prepend=-1) == 0, np.diff(times[places], prepend=0), length)
        stakes = SHARES[check, span] / halves * weights * np.minimum(gaps / year, 1 / WINDOWS_A_YEAR)
        with np.errstate(invalid="ignore"):
            scores, bets = sums[..., 0] / sums[..., 2], sequential.ON_RATIOS
            unseen = sums[..., 3] / sums[..., 2] ** 2
        if check == LEAD:
            scores, bets = sequential.standardised(scores, units, unseen), sequential.ON_SCORES
        found = sequential.detect(scores, units, stakes, bets)
        track = Track(list(by_model), units, places, sums, scores, bets, *found, panel.about.steps[steps - 1])
        tracks.setdefault((check, span), []).append(track)
    return tracks


def _records(items: Array, slots: Array, sums: Array) -> tuple[Array, Array, Array, Array]:
    """The cases that have outcomes, and the pool of each origin: their units, slots, sums and shares of the stake."""
    origins, pool = slots.max() + 1, items.max() + 1
    together = np.zeros((origins, *sums.shape[1:]))
    np.add.at(together, slots, sums)
    seen, first = sums[..., 2].any(axis=1), np.full(pool, origins)
    np.minimum.at(first, items[seen], slots[seen])
    # Only the series seen so far share the stake, so that one that starts later changes nothing before it.
    count = np.bincount(first, minlength=origins)[:origins].cumsum()
    weights = np.r_[np.where(count > 1, (1 - POOLED) / np.maximum(count, 1), 1)[slots], np.where(count > 1, POOLED, 0)]
    units, places = np.r_[items, np.full(origins, pool)], np.r_[slots, np.arange(origins)]
    sums = np.concatenate([sums, together])
    order = np.lexsort([places, units])
    order = order[(sums[..., 2].any(axis=1) & (weights > 0))[order]]
    return units[order], places[order], sums[order], weights[order]
