"""The `monitor` verb: alarms that stay valid however often they are read."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.analysis.monitor.detectors import (
    LEAD,
    MAIN_TAIL,
    Track,
    fresh_steps,
    measure_windows,
    own_tail,
    watch,
    with_past_range,
)
from gluonts_eval.analysis.risk import LEVELS, tail_shares
from gluonts_eval.engine.grouping import Arrays
from gluonts_eval.engine.streaming import PerCase, Plan, require_panel, run_all
from gluonts_eval.errors import InputError, option, require_choice
from gluonts_eval.metrics.loss import AnyLoss, choose_loss
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import label, shown
from gluonts_eval.present.formats import Style, capital, level_name, percent, plural, some
from gluonts_eval.present.result import Figure, MaybeAxes, Result, stacked
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.sequential import ALARM, FEWEST_DIFFERENCES, TOLERATED, change_point
from gluonts_eval.verdicts.questions import INTERVALS, OF_THE_SUM, SHORTFALL, VAR

ON, PASSED, QUIET, NOT_CHECKED = "on", "passed", "quiet", "not checked"
TIMES = ["raised", "known", "since", "cleared"]
COLUMNS = ["model", "check", "alarm", "state", *TIMES, "series", "size", "evidence", "windows", "finding"]
MOST_SENTENCES = 12
GUARANTEE = (
    "However often this is read, a model that is right raises a false alarm in at most 5% of years. The risk adds up "
    "over years and over models."
)


@dataclass(frozen=True, repr=False, eq=False)
class Monitor(Result):
    """The result of `monitor`. docs/monitoring.md describes the columns of its `table`."""

    history: pd.DataFrame
    """Every alarm that was raised, of which `table` has only each check's latest."""
    evidence: pd.DataFrame
    """After each origin's window, by (model, check): the strongest evidence, of the pool or of any one series."""

    title = "Alarms"

    @property
    def alarm(self) -> bool:
        """Whether any alarm is on now."""
        return bool(self.table["alarm"].any())

    def __repr__(self) -> str:
        table = self.table[["model", "check", "state", "raised", "evidence", "windows"]]
        return Result.__repr__(replace(self, table=table))

    def plot(self, ax: MaybeAxes = None, *, model: str | None = None) -> Figure:
        """The evidence over time, with alarms shaded: for each model, or for one `model`, which may go on `ax`."""
        from gluonts_eval.present.charts.monitoring import evidence_over_time

        models = list(self.table["model"].unique())
        require_choice("model", model, (None, *models))
        return evidence_over_time(self.evidence, self.history, models if model is None else [model], ALARM, ax)


def monitor(
    panel: Panel,
    *,
    baseline: str | None = None,
    loss: AnyLoss = "crps",
    var_levels: Sequence[float] | None = None,
    executor: Executor | None = None,
) -> Monitor:
    """Raise an alarm when a model has begun to understate the risk, or has fallen behind a baseline.

    Unlike the other verbs' tests, these may be read after every window. A model that is right raises a false alarm in
    at most 5% of years, with all its checks and series counted together.

    Args:
        panel: The forecasts and their outcomes, from a backtest or a journal.
        baseline: The model that the others must not fall behind. Without it, no lead is checked.
        loss: What the lead is measured in, as in `compare`.
        var_levels: Of the VaR and expected shortfall. By default those of `risk` for returns, and none for other data.
        executor: Shares the work among its workers.

    Returns:
        A row for each model and check. `alarm` is whether one is on now, and `raised` is the origin of the window
        that raised the latest.

    Raises:
        InputError: For a baseline that is not in the panel, or a level or loss that cannot be used.

    Examples:
        >>> table = ge.monitor(panel, baseline="good").table
        >>> table.loc[table["alarm"], "model"].unique().tolist()
        ['narrow']
    """
    require_panel(panel)
    require_choice("baseline", baseline, (None, *panel.models))
    if baseline is None and loss != "crps":
        raise InputError(f"{option('loss')} measures the lead over a baseline. Give {option('baseline')} too.")
    panel = panel if baseline is None else with_past_range(panel)
    on_steps, on_sums = plan_monitor(panel, var_levels, baseline, loss)
    return alarms(panel, run_all(panel, on_steps, on_sums, executor), var_levels, baseline)


def plan_monitor(
    panel: Panel, var_levels: Sequence[float] | None, baseline: str | None = None, loss: AnyLoss = "crps"
) -> tuple[list[Plan[Any]], list[Plan[Any]]]:
    """For the steps, and for their sums. What they give goes to `alarms`."""
    shares = list(tail_shares(LEVELS if var_levels is None else var_levels).values())
    shares = shares if panel.about.is_return or var_levels is not None else []
    chosen = None if baseline is None else choose_loss(panel, loss, scaled=False)
    if chosen and not panel.about.is_return:
        # Other series may differ widely in size, and the largest would decide.
        chosen = replace(chosen, scaled=True)
    steps = partial(measure_windows, shares=shares, baseline=baseline, loss=chosen, fresh=fresh_steps(panel))
    on_steps = [Plan([PerCase(steps)], partial(watch, panel))]
    if not _with_sums(panel):
        return on_steps, []

    def finish(arrays: Arrays) -> dict[str, list[Track]]:
        ends = replace(panel.about, steps=panel.about.steps[-1:])
        return watch(Panel(panel.contents._replace(about=ends)), arrays, OF_THE_SUM)

    sums = partial(measure_windows, shares=shares, baseline=None, loss=None, fresh=0)
    return on_steps, [Plan([PerCase(sums)], finish)]


def _with_sums(panel: Panel) -> list[str]:
    """The models whose sum over the horizon is watched too."""
    return [name for name, form in panel.forms.items() if form.paths and panel.about.is_return and panel.summable]


def alarms(
    panel: Panel,
    watched: Sequence[Mapping[str, list[Track]]],
    var_levels: Sequence[float] | None,
    baseline: str | None = None,
) -> Monitor:
    tracks = {check: own for part in watched for check, own in part.items()}
    origins, items, forms, summed = panel.origins, panel.items, panel.forms, _with_sums(panel)
    topics = [INTERVALS, VAR, SHORTFALL] if panel.about.is_return or var_levels is not None else [INTERVALS]
    over_time = {check: [_over_time(track, len(origins)) for track in own] for check, own in tracks.items()}
    rows, history, evidence = [], [], {}
    for model in panel.models:
        checks = topics + [topic + OF_THE_SUM for topic in topics if model in summed]
        for check in checks + ([] if baseline in (None, model) else [LEAD]):
            row: dict[str, Any] = {"model": model, "check": check, "alarm": False, "series": (), "windows": 0}
            own = [(track, track.models.index(model)) for track in tracks.get(check, []) if model in track.models]
            if not own:
                why = "no series has an outcome" if model in _claims(panel, check) else _needs(check)
                rows.append(row | {"state": NOT_CHECKED, "finding": why})
                continue
            column = own[0][1]
            evidence[model, check] = np.fmax.reduce([levels[:, column] for levels, _ in over_time[check]])
            on = np.any([flags[:, column] for _, flags in over_time[check]], axis=0)
            row |= {"evidence": evidence[model, check][-1], "windows": len(np.unique(own[-1][0].slots))}
            found = []
            for start, stop in np.flatnonzero(np.diff(on, prepend=False, append=False)).reshape(-1, 2).tolist():
                alarm = _alarm(tracks[check], column, start, stop, origins, items, check)
                tail = own_tail(forms[model], MAIN_TAIL, both=True)
                found.append(row | alarm | {"finding": _finding(check, alarm, tail, baseline)})
            history += found
            if check == LEAD and row["windows"] <= FEWEST_DIFFERENCES:
                rows.append(row | {"state": NOT_CHECKED, "finding": f"it needs {FEWEST_DIFFERENCES + 1} windows"})
            else:
                rows.append(found[-1] if found else row | {"state": QUIET, "finding": ""})
    table, frame = _frame(rows, origins), pd.DataFrame(evidence, pd.Index(shown(origins.array), name="origin"))
    notes = (*_notes(table, panel), GUARANTEE)
    return Monitor(table, (*_summary(table), *notes), Style.of(panel), notes, _frame(history, origins), frame)


def with_models(first: Monitor, second: Monitor) -> Monitor:
    """Adds the models that only the second has."""
    new = set(second.table["model"]) - set(first.table["model"])
    table, history = (
        stacked(own for own in (ours, theirs[theirs["model"].isin(new)]) if len(own) or own is ours)
        for ours, theirs in ((first.table, second.table), (first.history, second.history))
    )
    evidence = first.evidence.join(second.evidence[[key for key in second.evidence if key[0] in new]])
    return Monitor(table, (*_summary(table), *first.notes), second.style, first.notes, history, evidence)


def _over_time(track: Track, origins: int) -> tuple[Array, Array]:
    """(origin, model): the strongest evidence of any detector, and whether any is in alarm."""
    strongest = np.full((origins, len(track.models)), np.nan)
    np.fmax.at(strongest, track.slots, track.evidence)
    before = np.roll(track.on, 1, axis=0) & (np.diff(track.units, prepend=-1) == 0)[:, None]
    changes = np.zeros(strongest.shape, int)
    np.add.at(changes, track.slots, track.on.astype(int) - before)
    return pd.DataFrame(strongest).ffill().to_numpy(), changes.cumsum(axis=0) > 0


def _alarm(
    tracks: list[Track], column: int, start: int, stop: int, origins: pd.PeriodIndex, items: Sequence[str], check: str
) -> dict[str, Any]:
    """The facts of an alarm that was on from the origin numbered `start` until that numbered `stop`."""
    is_on = stop == len(origins)
    # Of the detectors that raised it, one that needed the fewest steps, and the pool before a series.
    raising = [(own, np.flatnonzero(own.on[:, column] & (own.slots == start))) for own in reversed(tracks)]
    track, row = next((own, rows[-1]) for own, rows in raising if len(rows))
    first = np.searchsorted(track.units, track.units[row])
    first += np.flatnonzero(track.on[first:row, column]).max(initial=-1) + 1
    since = track.slots[first + change_point(track.scores[first : row + 1, column], track.bets)]

    alarmed = np.zeros(len(items) + 1, bool)
    for own in tracks:
        current = np.diff(own.units, append=-1) != 0 if is_on else (own.slots >= start) & (own.slots < stop)
        alarmed[own.units[current & own.on[:, column]]] = True
    span, totals = (track.slots >= since) & (is_on | (track.slots <= start)), np.zeros((len(alarmed), 3))
    np.add.at(totals, track.units[span], track.sums[span, column, :3])
    with np.errstate(divide="ignore", invalid="ignore"):
        excess = np.nan_to_num(totals[:-1, 0] / totals[:-1, 1 if check == LEAD else 2] - (check != LEAD))
        bet, figure, cells = totals[-1] if alarmed[-1] else totals[alarmed].sum(axis=0)
        size = 1 + bet / figure if check == LEAD else figure / cells
    # The pool's alarm names the series that did most to raise it.
    named = np.flatnonzero(alarmed[:-1] | (alarmed[-1] & (excess > 0) & (excess >= excess.max() / 2)))
    return {
        "alarm": is_on,
        "state": ON if is_on else PASSED,
        "raised": origins[start],
        "known": origins[start] + track.steps,
        "since": origins[since],
        "cleared": None if is_on else origins[stop],
        "series": tuple(items[unit] for unit in named[np.argsort(-excess[named], kind="stable")]),
        "size": size,
        "pooled": alarmed[-1],
    }


def _finding(check: str, alarm: Mapping[str, Any], tail: float, baseline: str | None) -> str:
    size, outcomes = alarm["size"], "sums" if check.endswith(OF_THE_SUM) else "outcomes"
    level, held = level_name(round(1 - 2 * tail, 9)), percent(1 - 2 * tail * size, 0)
    # An alarm may rest on the far tail or on a few bad windows, which the overall share does not show.
    misses = ", but its misses were too far out or came in bursts" if size < TOLERATED else ""
    text = {
        INTERVALS: f"its {level} interval held {held} of {outcomes}{misses}",
        VAR: f"{outcomes} breached its VaR {size:.1f} times as often as promised",
        SHORTFALL: f"{outcomes} lost {size:.1f} times as much beyond its VaR as foreseen",
        LEAD: f"its loss was {percent(size - 1)} above that of {baseline}",
    }[check.removesuffix(OF_THE_SUM)]
    start, series = label(alarm["since"]), some(alarm["series"]) if alarm["series"] else ""
    when = f"since {start}" if alarm["alarm"] else f"from {start} to {label(alarm['raised'])}"
    if alarm["pooled"]:
        return f"{when}, {text}, worst for {series}" if series else f"{when}, {text}"
    return f"{when}, {text} for {series}"


def _claims(panel: Panel, check: str) -> list[str]:
    """The models whose form allows the check."""
    topic = check.removesuffix(OF_THE_SUM)
    forms = {name: form for name, form in panel.forms.items() if topic != SHORTFALL or form.kind != "quantiles"}
    tails = {name: own_tail(form, MAIN_TAIL, both=topic == INTERVALS) for name, form in forms.items()}
    return [name for name, tail in tails.items() if topic == LEAD or np.isfinite(tail)]


def _needs(check: str) -> str:
    return "it needs samples or a distribution" if check == SHORTFALL else "the forecast has no such interval or tail"


def _frame(rows: list[dict[str, Any]], origins: pd.PeriodIndex) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"alarm": bool, "size": float, "evidence": float})
    for name in TIMES:
        periods = pd.array([row.get(name) for row in rows], origins.dtype)
        values = pd.Series(shown(periods))
        table[name] = values.astype("Int64").mask(periods.isna()) if values.dtype.kind == "i" else values
    return table


def _when(origin: Any) -> str:
    """A time of the table in words."""
    return label(origin) if isinstance(origin, pd.Period) else str(origin)


def _summary(table: pd.DataFrame) -> list[str]:
    on, passed = table[table["alarm"]], table[table["state"] == PASSED]
    if (table["state"] == NOT_CHECKED).all():
        return ["Nothing could be checked yet."]
    sentences = [
        f"{row.model}, {row.check}: ALARM, raised by the window of {_when(row.raised)} and still on. "
        f"{capital(row.finding)}."
        for row in on.itertuples()
    ]
    sentences += [
        f"{row.model}, {row.check}: an alarm passed with the window of {_when(row.cleared)}. {capital(row.finding)}."
        for row in passed.itertuples()
    ]
    if len(sentences) > MOST_SENTENCES:
        sentences[MOST_SENTENCES:] = [f"The table has {len(sentences) - MOST_SENTENCES} more."]
    return [f"In alarm now: {some(on['model'].unique())}." if len(on) else "No alarm is on.", *sentences]


def _notes(table: pd.DataFrame, panel: Panel) -> list[str]:
    notes = []
    for why, rows in table[table["state"] == NOT_CHECKED].groupby("finding", sort=False):
        notes.append(f"Not checked, because {why}: {some(rows['check'].unique())} of {some(rows['model'].unique())}.")
    notes += panel.left_out
    if missing := int((panel.expected & ~np.isfinite(panel.observed)).sum()):
        notes.append(f"{plural(missing, 'missing outcome')} left out.")
    return notes
