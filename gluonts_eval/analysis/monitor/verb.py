"""The `monitor` verb: alarms that stay valid however often they are read."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.analysis.monitor.detectors import (
    LEAD,
    MAIN_TAIL,
    PORTFOLIO,
    Track,
    Tracks,
    fresh_steps,
    measure_windows,
    own_tail,
    watch,
    with_past_range,
)
from gluonts_eval.checks.tails import VAR_LEVELS, tail_shares
from gluonts_eval.constants import TOLERATED
from gluonts_eval.engine.grouping import Arrays
from gluonts_eval.engine.spans import INTERVALS, SHORTFALL, STEPS, TOTAL, VAR, Span
from gluonts_eval.engine.streaming import PerCase, Plan, require_panel, run, run_all
from gluonts_eval.errors import InputError, option, require_choice
from gluonts_eval.metrics.loss import AnyLoss, choose_loss
from gluonts_eval.panel import Panel
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.portfolio.holding import as_weights, holdings_of
from gluonts_eval.present.chart import Chart, figure_from
from gluonts_eval.present.charts import monitoring
from gluonts_eval.present.formats import (
    COLOURS,
    Style,
    label,
    labels,
    level_name,
    percent,
    plural,
    shown,
    some,
)
from gluonts_eval.present.result import Figure, MaybeAxes, Result, rows_with, stacked
from gluonts_eval.present.table import Table
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.sequential import ALARM, FEWEST_DIFFERENCES, change_point

ON, PASSED, QUIET, NOT_CHECKED = "on", "passed", "quiet", "not checked"
TIMES = ["raised", "known", "since", "cleared"]

MOST_SENTENCES = 3

NAMES = {INTERVALS: "coverage"}
COLUMNS = [
    "model",
    "check",
    "label",
    "topic",
    "is_portfolio",
    "alarm",
    "state",
    *TIMES,
    "series",
    "size",
    "evidence",
    "windows",
    "finding",
]
GUARANTEE = (
    "However often this is read, a model that is right raises a false alarm in at most 5% of years. The risk adds up "
    "over years and over models."
)


@dataclass(frozen=True, repr=False, eq=False)
class Monitor(Result):
    """The result of `monitor`. docs/daily.md describes the columns of its `table`."""

    history: pd.DataFrame
    """Every alarm that was raised, of which `table` has only each check's latest."""
    evidence: pd.DataFrame
    """After each origin's window, by (model, check): the strongest evidence, of the pool or of any one series."""

    @property
    def alarm(self) -> bool:
        """Whether any alarm is on now."""
        return bool(self.table["alarm"].any())

    def plot(self, ax: MaybeAxes = None, *, model: str | None = None) -> Figure:
        """The evidence over time, with alarms shaded: for each model, or for one `model`, which may go on `ax`."""
        models = list(self.table["model"].unique())
        require_choice("model", model, (None, *models))
        charts = [self.chart(name) for name in ([model] if model else models) if name in self.evidence]
        if not charts:
            raise InputError("Nothing could be checked yet, so there is no evidence to draw. Wait for more outcomes.")
        return figure_from(charts, ax, columns=1 if len(charts) <= 4 else 3, height=2.2)

    def chart(self, model: str) -> Chart:
        """One `model`'s strongest evidence on each topic, as `plot` and the report draw it."""
        topics = self.table.drop_duplicates("check").set_index("check")["topic"].replace(NAMES)
        lines, own = self.evidence[model].T.groupby(topics, sort=False).max().T, rows_with(self.history, model=model)
        state = "in alarm" if own["alarm"].any() else "alarm has passed" if len(own) else "no alarm"
        return monitoring.evidence(
            lines, f"{model}: {state}", ALARM, dict(zip(topics.unique(), COLOURS, strict=False)), own
        )

    def brief(self) -> Table:
        """For each model, its latest alarm, or that it has had none."""
        ranks = self.table["state"].map({ON: 0, PASSED: 1, QUIET: 2, NOT_CHECKED: 3})
        rows = self.table.loc[ranks.groupby(self.table["model"], sort=False).idxmin()]
        states = rows["state"].replace(ON, "ON")
        columns = {
            "model": rows["model"],
            "alarm": states,
            "check": rows["label"].where(rows["state"].isin([ON, PASSED]), ""),
        }
        columns |= {
            "trouble since": labels(rows["since"]),
            "alarm raised": labels(rows["raised"]),
            "alarm ended": labels(rows["cleared"]),
        }
        return Table.of("Alarms", columns | {"series": [some(names) if names else "" for names in rows["series"]]})


def monitor(
    panel: Panel,
    *,
    baseline: str | None = None,
    loss: AnyLoss = "crps",
    var_levels: Sequence[float] | None = None,
    weights: Mapping[Any, float] | None = None,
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
        weights: A portfolio's holdings by item, as in `risk`. It is then watched too, over the whole horizon.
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
    result = alarms(panel, run_all(panel, on_steps, on_sums, executor), var_levels, baseline)
    if weights is None:
        return result
    holding = holdings_of(panel, as_weights(weights, panel.items), tail_shares(VAR_LEVELS), each_step=False)[-1]
    return together(result, watch_portfolio(holding.panel, var_levels))


def watch_portfolio(holding: Panel, var_levels: Sequence[float] | None) -> Monitor:
    """For the panel of a portfolio's one series."""
    measure = partial(measure_windows, shares=_tails(holding, var_levels), baseline=None, loss=None, fresh=0)
    tracks = run(holding, Plan([PerCase(measure)], partial(watch, holding, span=PORTFOLIO)), None)
    return alarms(holding, [tracks], var_levels, span=PORTFOLIO)


def _tails(panel: Panel, var_levels: Sequence[float] | None) -> list[float]:
    is_asked = panel.about.is_return or var_levels is not None
    return list(tail_shares(VAR_LEVELS if var_levels is None else var_levels).values()) if is_asked else []


def plan_monitor(
    panel: Panel, var_levels: Sequence[float] | None, baseline: str | None = None, loss: AnyLoss = "crps"
) -> tuple[list[Plan[Any]], list[Plan[Any]]]:
    """For the steps, and for their sums. What they give goes to `alarms`."""
    shares = _tails(panel, var_levels)
    chosen = None if baseline is None else choose_loss(panel, loss, scaled=False)
    if chosen and not panel.about.is_return:
        # Other series may differ widely in size, and the largest would decide.
        chosen = replace(chosen, scaled=True)
    steps = partial(measure_windows, shares=shares, baseline=baseline, loss=chosen, fresh=fresh_steps(panel))
    on_steps = [Plan([PerCase(steps)], partial(watch, panel))]
    if not _with_sums(panel):
        return on_steps, []

    def finish(arrays: Arrays) -> Tracks:
        return watch(panel.changed(steps=panel.about.steps[-1:]), arrays, TOTAL)

    sums = partial(measure_windows, shares=shares, baseline=None, loss=None, fresh=0)
    return on_steps, [Plan([PerCase(sums)], finish)]


def _with_sums(panel: Panel) -> list[str]:
    """The models whose sum over the horizon is watched too."""
    return [name for name, form in panel.forms.items() if form.paths and panel.about.is_return and panel.summable]


def alarms(
    panel: Panel,
    watched: Sequence[Tracks],
    var_levels: Sequence[float] | None,
    baseline: str | None = None,
    span: Span = STEPS,
) -> Monitor:
    tracks = {key: own for part in watched for key, own in part.items()}
    origins, summed = panel.origins, _with_sums(panel) if span == STEPS else []
    topics = [INTERVALS, VAR, SHORTFALL] if _tails(panel, var_levels) else [INTERVALS]
    over_time = {key: [_over_time(track, len(origins)) for track in own] for key, own in tracks.items()}
    names = {key: key[1].label(NAMES.get(key[0], key[0]), panel) for key in product(topics, (span, TOTAL))} | {
        (LEAD, STEPS): LEAD
    }
    rows, history, evidence = [], [], {}
    for model, form in panel.forms.items():
        keys = [(topic, each) for each in (span, TOTAL)[: 1 + (model in summed)] for topic in topics]
        for key in keys + ([] if baseline in (None, model) else [(LEAD, STEPS)]):
            topic, check = key[0], key[1].question(key[0])
            row: dict[str, Any] = {
                "model": model,
                "check": check,
                "label": names[key],
                "is_portfolio": span.is_portfolio,
            }
            row |= {"topic": topic, "alarm": False, "series": (), "windows": 0}
            own = [track for track in tracks.get(key, []) if model in track.models]
            if not own:
                rows.append(row | {"state": NOT_CHECKED, "finding": _lacks(form, topic) or "no series has an outcome"})
                continue
            column = own[0].models.index(model)
            evidence[model, check] = np.fmax.reduce([levels[:, column] for levels, _ in over_time[key]])
            on = np.any([flags[:, column] for _, flags in over_time[key]], axis=0)
            row |= {"evidence": evidence[model, check][-1], "windows": len(np.unique(own[-1].slots))}
            found = []
            for start, stop in np.flatnonzero(np.diff(on, prepend=False, append=False)).reshape(-1, 2).tolist():
                alarm = _alarm(tracks[key], column, start, stop, origins, panel.items, topic)
                alarm["series"] = () if span.is_portfolio else alarm["series"]
                finding = _finding(topic, names[key], alarm, own_tail(form, MAIN_TAIL, both=True), baseline)
                found.append(row | alarm | {"finding": finding})
            history += found
            if topic == LEAD and row["windows"] <= FEWEST_DIFFERENCES:
                rows.append(row | {"state": NOT_CHECKED, "finding": f"it needs {FEWEST_DIFFERENCES + 1} windows"})
            else:
                rows.append(found[-1] if found else row | {"state": QUIET, "finding": ""})
    table, frame = _frame(rows, origins), pd.DataFrame(evidence, pd.Index(shown(origins.array), name="origin"))
    missing = int((panel.expected & ~np.isfinite(panel.observed)).sum())
    left_out = (*panel.left_out, *[f"{plural(missing, 'missing outcome')} left out."] * bool(missing))
    notes = (*not_checked(table), *left_out, GUARANTEE)
    return Monitor(table, _headline(table), Style.of(panel), notes, _frame(history, origins), frame, left_out=left_out)


def together(first: Monitor, *others: Monitor) -> Monitor:
    """Adds the models and checks that only the others have."""
    parts = [first, *others]
    table = stacked(part.table.assign(part=number) for number, part in enumerate(parts)).drop_duplicates(
        ["model", "check"]
    )
    history = stacked(
        part.history.assign(part=number) for number, part in enumerate(parts) if len(part.history) or not number
    )
    history = history.merge(table[["model", "check", "part"]]).drop(columns="part")
    evidence = pd.concat(
        [part.evidence for part in parts if part.evidence.size] or [first.evidence], axis=1
    ).sort_index()
    table, evidence = table.drop(columns="part").reset_index(drop=True), evidence.loc[:, ~evidence.columns.duplicated()]
    return replace(first, table=table, headline=_headline(table), history=history, evidence=evidence)


def _over_time(track: Track, origins: int) -> tuple[Array, Array]:
    """(origin, model): the strongest evidence of any detector, and whether any is in alarm."""
    strongest = np.full((origins, len(track.models)), np.nan)
    np.fmax.at(strongest, track.slots, track.evidence)
    before = np.roll(track.on, 1, axis=0) & (np.diff(track.units, prepend=-1) == 0)[:, None]
    changes = np.zeros(strongest.shape, int)
    np.add.at(changes, track.slots, track.on.astype(int) - before)
    return pd.DataFrame(strongest).ffill().to_numpy(), changes.cumsum(axis=0) > 0


def _alarm(
    tracks: list[Track], column: int, start: int, stop: int, origins: pd.PeriodIndex, items: Sequence[str], topic: str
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
        excess = np.nan_to_num(totals[:-1, 0] / totals[:-1, 1 if topic == LEAD else 2] - (topic != LEAD))
        bet, figure, cells = totals[-1] if alarmed[-1] else totals[alarmed].sum(axis=0)
        size = 1 + bet / figure if topic == LEAD else figure / cells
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


def _finding(topic: str, name: str, alarm: Mapping[str, Any], tail: float, baseline: str | None) -> str:
    """What happened, to which series and since when. The model is "it"."""
    size, level = alarm["size"], level_name(round(1 - 2 * tail, 9))
    # An alarm may rest on the far tail or on a few bad windows, which the overall share does not show.
    coverage = f"was {percent(1 - 2 * tail * size, 0)} in place of {level}"
    coverage = coverage if size >= TOLERATED else "had misses that were too far out or came in bursts"
    text = {
        INTERVALS: f"its {name} {coverage}",
        VAR: f"its {name} was breached {size:.1f} times as often as promised",
        SHORTFALL: f"losses beyond its VaR were {size:.1f} times what its {name} foresaw",
        LEAD: f"its loss was {percent(size - 1)} above that of {baseline}",
    }[topic]
    start = label(alarm["since"])
    when = f"since {start}" if alarm["alarm"] else f"from {start} to {label(alarm['raised'])}"
    where = f", {'worst ' * bool(alarm['pooled'])}for {some(alarm['series'])}" if alarm["series"] else ""
    return f"{when}, {text}{where}"


def _lacks(form: Form, topic: str) -> str:
    """Why a forecast of this form allows no such check; empty if it does."""
    if topic == SHORTFALL and form.kind == "quantiles":
        return "it needs samples or a distribution"
    has_tail = topic == LEAD or np.isfinite(own_tail(form, MAIN_TAIL, both=topic == INTERVALS))
    return "" if has_tail else "the forecast has no such interval or tail"


def _frame(rows: list[dict[str, Any]], origins: pd.PeriodIndex) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=COLUMNS).astype(
        {"alarm": bool, "is_portfolio": bool, "size": float, "evidence": float}
    )
    for name in TIMES:
        periods = pd.array([row.get(name) for row in rows], origins.dtype)
        values = pd.Series(shown(periods))
        table[name] = values.astype("Int64").mask(periods.isna()) if values.dtype.kind == "i" else values
    return table


def _headline(table: pd.DataFrame) -> tuple[str, ...]:
    if (table["state"] == NOT_CHECKED).all():
        return ("Nothing could be checked yet.",)
    on = table[table["alarm"]].drop_duplicates("model")
    sentences = [f"Alarm for {row.model}: {row.finding}." for row in on[:MOST_SENTENCES].itertuples()]
    if len(on) > MOST_SENTENCES:
        sentences.append(f"Also in alarm: {some(on['model'][MOST_SENTENCES:])}.")
    return tuple(sentences) or ("No alarm is on.",)


def not_checked(table: pd.DataFrame) -> list[str]:
    reasons = table[table["state"] == NOT_CHECKED].groupby("finding", sort=False)
    return [
        f"Not checked, because {why}: {some(rows['label'].unique())} of {some(rows['model'].unique())}."
        for why, rows in reasons
    ]
