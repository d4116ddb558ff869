"""Results as tables of text, in the display unit. Verdicts come early in a row, so that a phone shows them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare.pairs import BETTER, TIE, WORSE
from gluonts_eval.analysis.compare.result import Comparison
from gluonts_eval.analysis.risk import SHORTFALL_LEVEL
from gluonts_eval.checks.status import FAULT, NOT_JUDGED, WARNING
from gluonts_eval.panel.periods import label
from gluonts_eval.present.formats import Style, capital, figure, level_name, percent
from gluonts_eval.reporting.blocks import (
    GRAVITY,
    MOST_ROWS,
    Cell,
    Columns,
    Table,
    amount,
    badge,
    count,
    number,
    share,
    table,
)
from gluonts_eval.reporting.charts import labels, with_unit
from gluonts_eval.verdicts.answers import OF_THE_PORTFOLIO, against_leader
from gluonts_eval.verdicts.evaluate import Evaluation


def _verdict(row: Any, prefix: str = "") -> Cell:
    status, fault, reason = (getattr(row, prefix + name) for name in ("status", "fault", "reason"))
    return badge(status, "" if pd.isna(status) else fault or reason)


def _between(low: float, high: float, show: Callable[[float], str]) -> Cell:
    return Cell("n/a" if pd.isna(low) else f"{show(low)} to {show(high)}")


def _p(value: float) -> Cell:
    return number(value, "< 0.001" if value < 0.001 else f"{value:.3f}")


def _ratio(value: float) -> Cell:
    return number(value, f"{value:.2f}")


def _yes(answer: Any) -> str:
    return "untested" if pd.isna(answer) else "yes" if answer else "no"


def losses(result: Evaluation) -> tuple[str, Style, pd.Series]:
    """The loss that ranks the models, and each one's, the best first."""
    if result.comparison:
        return result.comparison.loss, result.comparison.style, result.comparison.leaderboard.set_index("model")["loss"]
    return "fair CRPS", result.scores.style, result.scores.table.set_index("model")["crps_fair"].sort_values()


def scorecard(result: Evaluation, questions: Mapping[str, str]) -> Table:
    (loss, style, own), verdicts = losses(result), result.verdicts.set_index(["model", "question"])
    repairs = result.repairs.groupby("model")["repaired"].agg(list)
    ranked = [name for model in own.index for name in (model, *repairs.get(model, ()))]
    models = [
        model
        for model in dict.fromkeys([result.recommendation.model, *ranked, *result.verdicts["model"]])
        if model in verdicts.index
    ]

    def accuracy(model: str) -> Cell:
        if model in own:
            return amount(own[model], style)
        change = result.repairs.set_index("repaired")["loss_change"].get(model, np.nan)
        return Cell("n/a") if pd.isna(change) else Cell(f"{change:+.1%}", note="on raw")

    def verdict(model: str, question: str) -> Cell:
        if (model, question) not in verdicts.index:
            return badge(NOT_JUDGED, "needs sample paths")
        row = verdicts.loc[model, question]
        return badge(row["status"], row["finding"] or row["reason"])

    columns: Columns = {
        "Model": lambda row: Cell(row.model, note="recommended" if row.model == result.recommendation.model else ""),
        with_unit(capital(loss), style): lambda row: accuracy(row.model),
    }
    for question, heading in questions.items():
        columns[heading] = lambda row, question=question: verdict(row.model, question)  # type: ignore[misc]
    if alarmed := set(result.monitor.table["model"][result.monitor.table["alarm"]]):
        columns["Lately"] = lambda row: Cell("in alarm", 0, FAULT) if row.model in alarmed else "no alarm"
    if result.portfolio:
        columns["Portfolio"] = lambda row: _of_portfolio(result.verdicts[result.verdicts["model"] == row.model])
    return table("Every model's verdicts", pd.DataFrame({"model": models}), columns, most=len(models))


def _of_portfolio(verdicts: pd.DataFrame) -> Cell:
    """The gravest of a model's verdicts on it."""
    own = verdicts[verdicts["question"].str.startswith(OF_THE_PORTFOLIO)]
    if own.empty:
        return badge(NOT_JUDGED, "needs samples")
    row = own.loc[own["status"].map(GRAVITY).idxmin()]
    cause = row["finding"] or row["reason"]
    return badge(row["status"], cause and f"{row['question'].removeprefix(OF_THE_PORTFOLIO)}: {cause}")


def _pair_columns(comparison: Comparison) -> Columns:
    style = comparison.style

    def gaps(row: Any) -> list[str]:
        return style.gaps(row.difference, row.ci_low, row.ci_high, beside=row.loss)

    def detectable(row: Any) -> Cell:
        return number(row.detectable * style.factor, figure(row.detectable * style.factor, digits=2))

    return {
        with_unit("Gap", style): lambda row: number(row.difference * style.factor, gaps(row)[0]),
        "95% range, for this pair alone": lambda row: "n/a" if pd.isna(row.ci_low) else " to ".join(gaps(row)[1:]),
        "p, adjusted": lambda row: _p(row.p_adjusted),
        with_unit("Gap that could be detected", style): detectable,
    }


def rivals(comparison: Comparison) -> Table:
    leader, rows = comparison.leaderboard["model"][0], against_leader(comparison)
    # The leader goes second in every row, so that all gaps read the same way.
    first = rows["model"] == leader
    rows = rows.assign(
        difference=rows["difference"].abs(),
        ci_low=rows["ci_low"].where(~first, -rows["ci_high"]),
        ci_high=rows["ci_high"].where(~first, -rows["ci_low"]),
        verdict=rows["verdict"].where(rows["outcome"] != BETTER, WORSE + rows["caveat"]),
    )
    columns: Columns = {"Model": lambda row: row.Index, "Verdict": lambda row: row.verdict}
    note = (
        "Each pair of models is compared with the Diebold-Mariano test. Its p is the chance of so large a gap if the "
        "two were equally good; below 0.05, the gap is more than luck. It is adjusted for the number of pairs."
    )
    if ((rows["outcome"] == TIE) & (rows["ci_low"] > 0)).any():
        note += " That is why a range can miss zero while the gap may still be luck."
    caption = f"How far each model is behind {leader}, in {comparison.loss}"
    return table(caption, rows, columns | _pair_columns(comparison), note=note)


def pairs(comparison: Comparison) -> Table:
    columns: Columns = {
        "Model": lambda row: row.model,
        "Against": lambda row: row.baseline,
        "Verdict": lambda row: row.verdict,
        **_pair_columns(comparison),
        "Windows won": lambda row: share(row.win_rate),
    }
    return table(
        f"Every pair of models, by {comparison.loss}", comparison.table, columns, folded=True, most=2 * MOST_ROWS
    )


def scores(result: Evaluation, folded: bool) -> Table:
    style, frame = result.scores.style, result.scores.table.set_index("model", drop=False)
    columns: Columns = {"Model": lambda row: row.model}

    def add(heading: str, values: pd.Series, style: Style) -> None:
        columns[with_unit(heading, style)] = lambda row: amount(values.get(row.model, np.nan), style)

    add("Fair CRPS", frame["crps_fair"], style)
    add("Error of the median", frame["mae"], style)
    for name in result.scores.asked:
        add(str(result.scores.metrics[name]), frame[name], result.scores.style_of(name))
    extras = {"crps_best_seed": "Best seed", "crps_worst_seed": "Worst seed", "crps_sum": "CRPS of the sum of series"}
    for name, heading in extras.items():
        if name in frame:
            add(heading, frame[name], style)
    if result.total:
        add("CRPS of the horizon's sum", result.total.scores.table.set_index("model")["crps_fair"], style)
    note = "CRPS is called fair when it does not depend on how many samples a model drew."
    return table("All scores; lower is better", frame.sort_values("crps_fair"), columns, folded, note=note)


def coverage(rows: pd.DataFrame, model: str, style: Style) -> Table:
    """`rows` have a `span`: what was forecast."""
    columns: Columns = {
        "Interval": lambda row: f"{level_name(row.level)}, {row.span}",
        "Held": lambda row: share(row.coverage_untied),
        "Its 95% range": lambda row: _between(row.ci_low, row.ci_high, percent),
        with_unit("Mean width", style): lambda row: amount(row.width, style),
    }
    return table(f"Each interval of {model}", rows, columns, folded=True)


def risk(rows: pd.DataFrame, caption: str, style: Style) -> Table:
    columns: Columns = {
        "VaR": lambda row: f"{level_name(row.level)}, {row.span}",
        "Breaches": lambda row: count(row.breaches),
        "Expected": lambda row: number(row.expected, f"{row.expected:,.1f}"),
        "Their ratio's 95% range": lambda row: _between(row.ci_low, row.ci_high, "{:.2f}".format),
        with_unit("Mean VaR", style): lambda row: amount(row.var, style),
        with_unit("Mean shortfall", style): lambda row: amount(row.es, style),
        "Depth, times that foreseen": lambda row: _ratio(row.es_ratio),
    }
    return table(caption, rows, columns)


def contributions(rows: pd.DataFrame, span: str, style: Style) -> Table:
    """At the level nearest the usual one."""
    level = min(rows["level"], key=lambda level: abs(level - SHORTFALL_LEVEL))
    columns: Columns = {
        "Holding": lambda row: row.item,
        "Share of the shortfall": lambda row: share(row.share),
        "Weight": lambda row: number(row.weight, f"{row.weight:,.6g}"),
        with_unit("Part of the shortfall", style): lambda row: amount(row.es, style),
    }
    rows = rows[rows["level"] == level].sort_values("share", ascending=False)
    return table(f"Where the {level_name(level)} shortfall comes from, {span}", rows, columns)


def deepest(rows: pd.DataFrame, caption: str, model: str, style: Style) -> Table:
    rows = rows[:10]
    rows = rows.assign(time=labels(rows["time"]), origin=labels(rows["origin"]))
    columns: Columns = {
        "Series and time": lambda row: Cell(f"{row.item}, {row.time}", case=(row.item, model, row.origin)),
        with_unit("Outcome", style): lambda row: amount(row.observed, style),
        with_unit("VaR", style): lambda row: amount(row.var, style),
        "Steps ahead": lambda row: count(row.horizon),
    }
    return table(caption, rows, columns, folded=True)


def items(result: Evaluation, model: str, best: pd.DataFrame, most: int) -> Table:
    """`best` is each series' best model among those that were compared."""
    style, rows = result.scores.style, result.items[result.items["model"] == model]
    rows = rows.drop(columns=["best", "clear_winner"], errors="ignore").join(best, on="item")
    caption = f"Each series under {model}"
    if result.pit.by_series is not None:
        # A fault in the shape counts against a series' intervals, as it does in the scorecard.
        shapes = rows[["model", "item"]].merge(result.pit.by_series, "left").set_axis(rows.index)
        graver = (shapes["fault"] != "") & (shapes["status"].map(GRAVITY) < rows["status"].map(GRAVITY))
        rows.loc[graver, ["status", "fault"]] = shapes.loc[graver, ["status", "fault"]]
    if len(rows) > most:
        statuses = [rows[name].map(GRAVITY) for name in ("status", "var_status", "es_status") if name in rows]
        gap = (rows["coverage_untied"] - rows["level"]).abs()
        rows = rows.assign(gravity=pd.concat(statuses, axis=1).min(axis=1), off=-gap)
        rows, caption = rows.sort_values(["gravity", "off"]), f"{caption}, the furthest off first"
    columns: Columns = {"Series": lambda row: row.item}
    if model in result.coverage.main_levels:
        columns["Intervals"] = _verdict
        columns[f"{level_name(result.coverage.main_levels[model])} interval held"] = lambda row: share(
            row.coverage_untied
        )
    if result.risk and result.risk.by_series is not None:
        each = result.risk.by_series
        tails = each[(each["model"] == model) & each["item"].isin(rows["item"][:most])]
        tail = {(row.item, row.level): row for row in tails.itertuples()}

        def own(row: Any) -> Any:
            return tail[row.item, row.var_level]

        columns["VaR"] = lambda row: _verdict(own(row))
        columns["Breaches"] = lambda row: replace(count(row.var_breaches), note=f"{row.var_expected:,.1f} expected")
        columns[with_unit("Mean VaR", style)] = lambda row: replace(
            amount(own(row).var, style), note=f"at {level_name(row.var_level)}"
        )
        columns["Shortfall"] = lambda row: _verdict(own(row), "es_")
    if "best" in rows:
        leads = {"yes": "by more than luck", "no": "may be luck", "untested": "untested"}
        columns["Best model"] = lambda row: Cell(row.best, note=leads[_yes(row.clear_winner)]) if row.best else "n/a"
    columns[with_unit("Fair CRPS", style)] = lambda row: amount(row.crps_fair, style)
    columns["Outcomes"] = lambda row: Cell(
        f"{row.n:,}", row.n, note=f"{row.n_missing:,} missing" if row.n_missing else ""
    )
    verdicts = {name: columns[name] for name in ("Series", "Intervals", "VaR", "Shortfall") if name in columns}
    return table(caption, rows, verdicts | columns, most=most)


def worst(result: Evaluation, model: str) -> Table:
    style, rows = result.scores.style, result.fans.worst
    columns: Columns = {
        "Series and window": lambda row: Cell(
            f"{row.item}, {label(row.origin)}", case=(row.item, model, label(row.origin))
        )
    }
    if rows["scaled"].notna().any():
        columns["Scaled CRPS"] = lambda row: amount(row.scaled, style.without_unit())
    columns |= {
        with_unit("Fair CRPS", style): lambda row: amount(row.crps, style),
        "Furthest off at step": lambda row: count(row.horizon),
        with_unit("Outcome there", style): lambda row: amount(row.observed, style),
        with_unit("Median", style): lambda row: amount(row.median, style),
    }
    if np.isfinite(level := result.fans.levels[model]):
        columns[f"{level_name(level)} interval"] = lambda row: _between(row.low, row.high, style.number)
    return table(f"The worst misses of {model}", rows[rows["model"] == model], columns)


def alarms(rows: pd.DataFrame, model: str) -> Table:
    columns: Columns = {
        "Check": lambda row: capital(row.check),
        "Alarm": lambda row: Cell("on", 0, FAULT) if row.alarm else f"ended {labels([row.cleared])[0]}",
        "Raised": lambda row: labels([row.raised])[0],
        "What was seen": lambda row: capital(row.finding),
    }
    return table(f"The alarms of {model}", rows, columns, folded=not rows["alarm"].any())


def _fault(status: str, finding: str = "") -> Cell:
    return badge(status, finding) if status in (FAULT, WARNING, NOT_JUDGED) else Cell("none found")


def repairs(result: Evaluation) -> Table:
    columns: Columns = {
        "Repair": lambda row: row.repaired,
        "Helped": lambda row: _yes(row.helped),
        "Fault before": lambda row: _fault(row.status_before),
        "Fault after": lambda row: _fault(row.status, row.finding),
        "Interval held before": lambda row: share(row.coverage_before),
        "Interval held after": lambda row: share(row.coverage),
        "Change in error": lambda row: number(row.loss_change, f"{row.loss_change:+.1%}"),
        "p, adjusted": lambda row: _p(row.p_adjusted),
        "Windows": lambda row: count(row.windows),
    }
    return table("Each repair against its raw model, on the same windows", result.repairs, columns)


def models(result: Evaluation) -> Table:
    provenance, forms = result.panel.about.provenance, result.panel.forms
    seconds, settings = provenance.get("seconds", {}), provenance.get("models", {})

    def spent(stage: str) -> Callable[[Any], Cell]:
        times = {model: own[stage] for model, own in seconds.items()}
        return lambda row: number(times.get(row.model, np.nan), f"{times.get(row.model, np.nan):,.1f}")

    columns: Columns = {"Model": lambda row: row.model, "Forecasts": lambda row: str(forms[row.model])}
    if settings:
        columns |= {"Training (s)": spent("training"), "Prediction (s)": spent("prediction")}
        columns["Settings"] = lambda row: ", ".join(f"{key}={own}" for key, own in settings.get(row.model, {}).items())
    return table("The models and their settings", pd.DataFrame({"model": list(forms)}), columns, True, len(forms))
