"""The report's charts as plain data. plotly.js draws them in the browser, and figures.py for print."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare.result import Comparison
from gluonts_eval.analysis.coverage import Coverage
from gluonts_eval.analysis.monitor.verb import Monitor
from gluonts_eval.analysis.pit import Pit
from gluonts_eval.analysis.risk import Risk
from gluonts_eval.panel.periods import shown
from gluonts_eval.present.drawing import COLOURS, GREY
from gluonts_eval.present.formats import Style, level_name, percent, plural
from gluonts_eval.stats.sequential import ALARM

BLUE, ORANGE = COLOURS[:2]
MOST_POINTS, MOST_RIVALS, MOST_BREACHES, ROLLING = 400, 5, 30_000, 30


@dataclass(frozen=True)
class Trace:
    kind: Literal["line", "band", "bars", "dots"]
    x: Any
    y: Any
    name: str = ""
    colour: str = BLUE
    top: Any = None
    """A band reaches from `y` to here."""
    tips: Sequence[str] | None = None
    """What pointing shows, where that is more than x and y."""
    cases: Sequence[tuple[str, str]] | None = None
    """The series and window that each point opens."""


@dataclass(frozen=True)
class Chart:
    title: str
    reading: str
    across: str
    up: str
    traces: list[Trace]
    rule: float | None = None
    """The height of a dashed line."""


def places(values: Any) -> Any:
    """Numbers as they are, and periods as their first moments, in seconds because pandas' stamps end in 2262."""
    index = pd.Index(values)
    index = pd.Index(shown(index)) if isinstance(index, pd.PeriodIndex) else index
    if isinstance(index, pd.PeriodIndex):
        return index.asfreq("s", how="start").asi8.astype("datetime64[s]")
    return index.to_numpy()


def labels(times: Any) -> list[str]:
    """`periods.label`, for many at once."""
    index = pd.Index(times)
    index = pd.Index(shown(index)) if isinstance(index, pd.PeriodIndex) else index
    return [text.split("/")[0] for text in index.astype(str)]


def with_unit(quantity: str, style: Style) -> str:
    return f"{quantity} ({style.unit})" if style.unit else quantity


def _thinned(series: pd.Series) -> pd.Series:
    return series.iloc[np.unique(np.linspace(0, len(series) - 1, MOST_POINTS).round().astype(int))]


def _rivals(comparison: Comparison) -> tuple[str, list[tuple[str, str]], str]:
    """The leader, its closest rivals with their colours, and a sentence if there are more."""
    leader, *rivals = comparison.leaderboard["model"]
    more = f" Only the {MOST_RIVALS} closest rivals are drawn." if len(rivals) > MOST_RIVALS else ""
    return leader, list(zip(rivals[:MOST_RIVALS], COLOURS[1:], strict=False)), more


def lead_over_time(comparison: Comparison) -> Chart:
    (leader, rivals, more), style = _rivals(comparison), comparison.style
    traces = []
    for rival, colour in rivals:
        lead = _thinned((comparison.losses[rival] - comparison.losses[leader]).cumsum() * style.factor)
        traces.append(Trace("line", places(lead.index), lead, rival, colour))
    reading = f"A line rises while {leader} does better than that model. Jumps mean that a few windows decided it."
    up = with_unit("Lead, added up", style)
    return Chart(f"The lead of {leader} over time", reading + more, "Start of the window", up, traces, 0)


def lead_by_step(comparison: Comparison) -> Chart:
    (leader, rivals, more), style, table = _rivals(comparison), comparison.style, comparison.by_horizon
    traces = []
    for rival, colour in rivals:
        rows = table[table["model"].isin([leader, rival]) & table["baseline"].isin([leader, rival])]
        lead = rows["difference"].where(rows["model"] == rival, -rows["difference"]) * style.factor
        traces.append(Trace("line", rows["horizon"], lead, rival, colour))
    reading = f"Above zero, {leader} did better than that model at that step. Small gaps may be luck."
    return Chart(
        f"The lead of {leader} at each step", reading + more, "Steps ahead", with_unit("Lead", style), traces, 0
    )


def coverage_by_step(rows: pd.DataFrame, model: str, level: float) -> Chart:
    """`rows` are the model's, at this `level`."""
    steps, held = rows["horizon"], 100 * rows["coverage_untied"]
    tips = [f"Step {row.horizon}: held {percent(row.coverage_untied)}\n{row.verdict}" for row in rows.itertuples()]
    traces = [Trace("line", steps, held, tips=tips)]
    reading = "Below the dashes the interval held too few outcomes, above them too many."
    if rows["ci_low"].notna().any():
        traces.insert(0, Trace("band", steps, 100 * rows["ci_low"], top=100 * rows["ci_high"]))
        reading += " The band is each figure's margin of error (95%)."
    if (off := rows["fault"] != "").any():
        traces.append(Trace("dots", steps[off], held[off], colour=ORANGE, tips=np.array(tips)[off].tolist()))
        reading += " Dots mark the steps that are off."
    title = f"{model}: what its {level_name(level)} interval held at each step"
    return Chart(title, reading, "Steps ahead", "Outcomes inside (%)", traces, 100 * level)


def coverage_over_time(coverage: Coverage, model: str, level: float) -> Chart:
    table = coverage.over_time
    rows = table[(table["model"] == model) & (table["level"] == level)].set_index("origin")
    held = (rows["coverage"] * rows["n"]).rolling(ROLLING).sum() / rows["n"].rolling(ROLLING).sum()
    held = _thinned(100 * held.iloc[ROLLING - 1 :])
    title = f"{model}: what its {level_name(level)} interval held over time"
    reading = f"Each point covers the last {ROLLING} windows. Dips are times when more outcomes surprised it."
    traces = [Trace("line", places(held.index), held)]
    return Chart(title, reading, "Start of the window", "Outcomes inside (%)", traces, 100 * level)


def evidence(monitor: Monitor, model: str) -> Chart:
    """The peaks survive thinning, since they are what raises an alarm."""
    strongest = monitor.evidence[model].max(axis=1).dropna()
    stretches = np.arange(len(strongest)) * MOST_POINTS // len(strongest)
    peaks = strongest[strongest.groupby(stretches).idxmax()]
    reading = "The line is the strongest of its checks. An alarm starts at the dashes, and ends well below them."
    traces = [Trace("line", places(peaks.index), peaks)]
    title = f"{model}: the evidence that it understates the risk"
    return Chart(title, reading, "Start of the window", "Evidence", traces, ALARM)


def pit_histogram(pit: Pit, model: str, outcomes: str) -> Chart:
    bins, row = pit.histogram[pit.histogram["model"] == model], pit.table.set_index("model").loc[model]
    edges = 100 * np.r_[bins["left"], 1]
    tips = [
        f"Between the {level_name(one.left)} and {level_name(one.right)} quantiles:\n{percent(one.share)} of {outcomes}"
        for one in bins.itertuples()
    ]
    traces = [Trace("bars", edges, bins["density"], tips=tips)]
    reading = f"Bars level with the dashes are right. A taller bar means that too many {outcomes} fell there."
    if bins["band_high"].notna().all():
        low, high = (np.repeat(bins[end].to_numpy(), 2) for end in ("band_low", "band_high"))
        traces.append(Trace("band", np.repeat(edges, 2)[1:-1], low, colour=GREY, top=high))
        reading += " Grey is the range of chance."
    if row["fault"]:
        reading += f" Here, {row['detail']}."
    title = f"{model}: where {outcomes} fell in its forecasts (PIT)"
    return Chart(title, reading, "Place in the forecast (0 = bottom, 100 = top)", "Times the expected share", traces, 1)


def breaches_of(risk: Risk, model: str) -> tuple[float, pd.DataFrame] | None:
    """At the highest level that the model resolves, with the furthest beyond the VaR first."""
    levels = [level for name, level in risk.limits if name == model]
    if not levels:
        return None
    rows = risk.breaches[(risk.breaches["model"] == model) & (risk.breaches["level"] == max(levels))]
    rows = rows.assign(beyond=(rows["observed"] - rows["var"]).abs())
    return max(levels), rows.sort_values("beyond", ascending=False, kind="stable")


def breaches(risk: Risk, model: str, level: float, rows: pd.DataFrame, name: str) -> Chart:
    style, drawn = risk.style, rows[: MOST_BREACHES // max(len(risk.panel.models), 10)]
    tips = [
        f"{row.item}, {time}\nOutcome {style.amount(row.observed)}\nVaR {style.amount(row.var)}"
        for row, time in zip(drawn.itertuples(), labels(drawn["time"]), strict=True)
    ]
    times, cases = places(drawn["time"]), list(zip(drawn["item"], labels(drawn["origin"]), strict=True))
    # An unseen line stretches the axis over the whole run, so that calm times show.
    ends = places(risk.panel.origins[[0, -1]])
    traces = [
        Trace("line", ends, [np.nan, np.nan]),
        Trace("dots", times, drawn["var"] * style.factor, "VaR then", "#aaaaaa"),
        Trace("dots", times, drawn["observed"] * style.factor, "Outcome", ORANGE, tips=tips, cases=cases),
    ]
    reading = "Each orange dot is a breach, and the grey one above it the VaR that it broke."
    if len(drawn) < len(rows):
        reading += f" Only the {len(drawn):,} deepest are drawn."
    if risk.panel.seeds[model] > 1:
        reading += " This is the first training; the table has the mean of all."
    title = f"{model}: {plural(len(rows), 'breach')} of its {level_name(level)} {name}"
    quantity, rule = ("Return", 0) if risk.panel.about.is_return else ("Value", None)
    return Chart(title, reading, "Time of the outcome", with_unit(quantity, style), traces, rule)
