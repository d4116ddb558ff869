"""A verdict for each model and question. Among many checks some miss by chance, so a fault must stand out from all."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.analysis import coverage, risk
from gluonts_eval.analysis.coverage import Coverage
from gluonts_eval.analysis.pit import Pit
from gluonts_eval.analysis.risk import Risk
from gluonts_eval.analysis.score import Scores
from gluonts_eval.checks.status import (
    CAUTIOUS,
    FAULT,
    INCONCLUSIVE,
    NOT_JUDGED,
    PASS,
    TOO_HIGH,
    TOO_LOW,
    WARNING,
    Status,
    Verdict,
    weigh,
)
from gluonts_eval.present.formats import capital, level_name, percent, plural, some

INTERVALS, VAR, SHORTFALL = "intervals", "VaR", "expected shortfall"
OF_THE_SUM = " of the sum"
# How a model's risk of a false fault is shared among its questions, and within each among its checks.
WEIGHTS = {
    INTERVALS: 4,
    INTERVALS + OF_THE_SUM: 1,
    VAR: 3,
    VAR + OF_THE_SUM: 1,
    SHORTFALL: 1,
    SHORTFALL + OF_THE_SUM: 0.5,
}
POOLED, SHAPE, STEPS, SERIES, SERIES_SHAPE = 0.3, 0.2, 0.1, 0.3, 0.1
# Below this spread, an interval that misses too often is narrow, and not merely in the wrong place.
NARROW = 0.85


class Checks(NamedTuple):
    """The verbs' results on single steps, or on their sum."""

    scores: Scores
    coverage: Coverage
    pit: Pit
    risk: Risk | None


class Finding(NamedTuple):
    status: Status
    fault: str
    size: float
    text: str
    figure: str
    series: str = ""
    step: int = 0


class Answer(NamedTuple):
    """What one question's checks gave, before their findings are weighed."""

    findings: list[Finding]
    cleared: bool
    reason: str
    figure: str
    text: str
    more: float
    """How many times the present evidence would settle it."""


def verdict_table(steps: Checks, total: Checks | None, stuck: Collection[str], windows: int) -> pd.DataFrame:
    views = {"": _Rows(steps, stuck)} | ({} if total is None else {OF_THE_SUM: _Rows(total, stuck)})
    rows = []
    for model in steps.scores.table["model"]:
        topics = (INTERVALS,) if steps.risk is None else (INTERVALS, VAR, SHORTFALL)
        asked = [(topic, suffix) for topic in topics for suffix, view in views.items() if model in view.shapes]
        weight = sum(WEIGHTS[topic + suffix] for topic, suffix in asked)
        for topic, suffix in asked:
            view, share = views[suffix], WEIGHTS[topic + suffix] / weight
            answer = view.intervals(model, share) if topic == INTERVALS else view.tail(model, share, topic)
            rows.append({"model": model, "question": topic + suffix, **_row(answer, windows)})
    table = pd.DataFrame(rows)
    table["sentence"] = table["model"] + ", " + table["question"] + ": " + table["sentence"]
    return table


class _Rows:
    """One view's tables, as each model's rows."""

    def __init__(self, checks: Checks, stuck: Collection[str]) -> None:
        self.levels = checks.coverage.main_levels
        self.pooled, self.shapes = _by_model(checks.coverage.overall), _by_model(checks.pit.table)
        steps = self._main(checks.coverage.table)
        self.steps = _suspects(steps if "horizon" in steps and steps["horizon"].nunique() > 1 else None, ())
        self.series = _suspects(self._main(checks.coverage.by_series), stuck)
        self.series_shapes = _suspects(checks.pit.by_series, stuck)
        if checks.risk is not None:
            tables = {VAR: (checks.risk.table, checks.risk.by_series)}
            tables[SHORTFALL] = _as_shortfall(checks.risk.table), _as_shortfall(checks.risk.by_series)
            self.tails = {
                topic: (_by_model(pooled), _suspects(each, stuck)) for topic, (pooled, each) in tables.items()
            }

    def _main(self, table: Any) -> Any:
        return None if table is None else table[table["level"] == table["model"].map(self.levels)]

    def intervals(self, model: str, share: float) -> Answer:
        [shape], level = self.shapes[model], self.levels.get(model)
        shapes = _weighed([shape], share * SHAPE, _shape) + _weighed(
            self.series_shapes[model], share * SERIES_SHAPE, _shape
        )
        if level is None:
            why = f"it has no central interval, which {self.pooled[model][0].reason}"
            return Answer(shapes, False, why if shape.status == NOT_JUDGED else "", "", why, np.nan)

        [row] = [row for row in self.pooled[model] if row.level == level]
        widths = _weighed([row], share * POOLED, _width) + _weighed(self.series[model], share * SERIES, _width)
        widths += _weighed(self.steps[model], share * STEPS, _width)[:1]
        misplaced = shape.fault in (TOO_HIGH, TOO_LOW) and shape.spread_ratio > NARROW
        findings = shapes + widths if misplaced else widths + shapes
        _, text, figure = _width(row)
        if row.n_unbounded:
            text += f", and was unbounded for {percent(row.n_unbounded / row.n)}"
        # An interval that is unbounded holds everything and says nothing.
        cleared = row.status == PASS and row.n_unbounded <= row.n / 20
        more = _more_evidence(row.coverage_untied - level, row.ci_high - row.ci_low, coverage.TOLERANCE)
        return Answer(findings, cleared, row.reason, figure, text, more)

    def tail(self, model: str, share: float, topic: str) -> Answer:
        pooled, each = (rows[model] for rows in self.tails[topic])
        read = _breaches if topic == VAR else _depth
        pooled = sorted(pooled, key=lambda row: -row.level)
        findings = _weighed(pooled, share * (1 - SERIES) / len(pooled), read) + _weighed(each, share * SERIES, read)
        judged = [row for row in pooled if row.status != NOT_JUDGED]
        counted = [row for row in pooled if np.isfinite(row.ratio)] if topic == VAR else judged
        clauses = [read(row).text for row in counted]
        clauses += [f"at {level_name(row.level)} it {row.reason}" for row in pooled if judged and row not in counted]
        reason = "" if judged else pooled[-1].reason
        if not counted:
            return Answer(findings, False, reason, "", "", np.nan)
        shown = next((row for row in counted if row.fault), counted[0])
        more = _more_evidence(max(shown.ratio - 1, 0), shown.ci_high - shown.ci_low, risk.TOLERANCE - 1)
        # A level that could not be checked is not known to be safe.
        cleared = all(row.status == PASS for row in pooled)
        return Answer(
            findings, cleared, reason, read(shown).figure, "; ".join(clauses), more if topic == VAR else np.nan
        )


def _by_model(table: pd.DataFrame) -> Mapping[str, list[Any]]:
    rows = defaultdict(list)
    for row in table.itertuples():
        rows[row.model].append(row)
    return rows


def _suspects(table: pd.DataFrame | None, stuck: Collection[str]) -> Mapping[str, list[Any]]:
    """The rows that show a fault alone, the clearest first, with their p-values allowing for the number of rows."""
    if table is None:
        return defaultdict(list)
    tested = table[table["p_value"].notna() & (~table["item"].isin(stuck) if "item" in table else True)]
    tested = tested.assign(p_value=tested["p_value"] * tested.groupby("model")["p_value"].transform("size"))
    # The worst of many rows looks worse than it is, so its whole interval must be outside the tolerance.
    return _by_model(tested[(tested["fault"] != "") & tested["beyond_tolerance"]].sort_values("p_value", kind="stable"))


def _as_shortfall(table: Any) -> Any:
    if table is None:
        return None
    own = {name: table[f"es_{name}"] for name in ("status", "fault", "reason", "beyond_tolerance")}
    return table.assign(**own, p_value=2 * table["es_p_value"])


class Reading(NamedTuple):
    """One row's size, and its figures in full and in short."""

    size: float
    text: str
    figure: str


def _width(row: Any) -> Reading:
    figure = f"{level_name(row.level)} interval held {percent(row.coverage_untied)}"
    return Reading(row.coverage_untied - row.level, f"its {coverage.describe(row)}", figure)


def _shape(row: Any) -> Reading:
    return Reading(row.distance, f"{row.detail} (PIT distance {row.distance:.3f})", row.detail)


def _breaches(row: Any) -> Reading:
    figure = f"{level_name(row.level)} VaR: {plural(round(row.breaches), 'breach')}, {row.expected:,.1f} expected"
    return Reading(row.ratio_untied, f"its {risk.describe(row)}", figure)


def _depth(row: Any) -> Reading:
    figure = f"beyond the {level_name(row.level)} VaR: {row.es_ratio:.2f} times as deep as foreseen"
    return Reading(row.es_ratio, risk.describe_depth(row), figure)


def _weighed(rows: Sequence[Any], share: float, read: Callable[[Any], Reading]) -> list[Finding]:
    findings = []
    for row in rows:
        if row.fault and (status := weigh(row.p_value, row.fault, share).item()) != INCONCLUSIVE:
            step = getattr(row, "horizon", 0) if read is _width else 0
            findings.append(Finding(status, row.fault, *read(row), getattr(row, "item", ""), step))
    return findings


def _more_evidence(gap: float, width: float, tolerance: float) -> float:
    """How many times the evidence would put the interval inside the tolerance, or clear of the target."""
    room = tolerance - abs(gap) if abs(gap) < tolerance else abs(gap)
    return (width / 2 / max(room, tolerance / 3)) ** 2


def _row(answer: Answer, windows: int) -> dict[str, Any]:
    # Proven before suspected, and what understates the risk before what overstates it.
    findings = sorted(answer.findings, key=lambda found: (found.status != FAULT, found.fault in CAUTIOUS))
    if findings:
        verdict = Verdict(findings[0].status, findings[0].fault, float(findings[0].size))
    elif answer.reason:
        verdict = Verdict(NOT_JUDGED, reason=answer.reason)
    else:
        verdict = Verdict(PASS if answer.cleared else INCONCLUSIVE)
    finding = _in_words(findings)
    lead = f"{verdict.status}, {finding or verdict.reason}" if findings or verdict.reason else str(verdict)
    # The first word on each fault and on each series; a step only if nothing else shows its fault.
    firsts = {found.series or found.fault: found for found in reversed(findings)}
    shown = [_placed(found, found.text) for found in findings if found in firsts.values()]
    shown = [text for text in shown if text not in answer.text][:3]
    figure = findings[0].figure if findings else answer.figure
    if len({(found.series, found.step) for found in findings}) > 1:
        figure = _placed(findings[0], figure)
    unsettled = verdict.status in (INCONCLUSIVE, WARNING)
    return {
        "status": verdict.status,
        "fault": verdict.fault,
        "size": np.nan if verdict.size is None else verdict.size,
        "series": tuple(dict.fromkeys(found.series for found in findings if found.series)),
        "verdict": str(verdict),
        "reason": verdict.reason,
        "finding": finding,
        "figure": figure,
        "more_windows": windows * max(answer.more - 1, 0.25) if unsettled else np.nan,
        "sentence": " ".join(f"{text}." for text in (lead, *map(capital, filter(None, [answer.text, *shown])))),
    }


def _placed(found: Finding, text: str) -> str:
    if found.series:
        return f"for {found.series}, {text}"
    return f"at step {found.step}, {text}" if found.step else text


def _in_words(findings: Sequence[Finding]) -> str:
    """Each fault, and where it was found. A series is named once, under its first fault."""
    places: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    named = set()
    for found in findings:
        weaker = found.status != findings[0].status
        # A suspicion adds nothing to a proven fault, unless it is the only word on a series.
        covered = any(not other.series and other.fault == found.fault for other in findings if other.status == FAULT)
        if found.series not in named and not (weaker and (covered or not found.series)):
            places["perhaps " if weaker else "", found.fault].append(found)
            named |= {found.series} - {""}
    clauses = []
    for (perhaps, fault), own in places.items():
        series = [found.series for found in own if found.series]
        pooled = [found for found in own if not found.series]
        where = f" at step {pooled[0].step}" if pooled and all(found.step for found in pooled) else ""
        if series:
            where += f", above all for {some(series)}" if pooled else f" for {some(series)}"
        clauses.append(perhaps + fault + where)
    return ", and ".join(clauses)
