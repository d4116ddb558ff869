"""Results as tables of text, in the display unit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gluonts_eval.analysis.comparison import Comparison
from gluonts_eval.analysis.evaluate import Evaluation
from gluonts_eval.analysis.risk import Risk
from gluonts_eval.engine.wording import Style, figure, level_name, percent
from gluonts_eval.verdict import in_words

MOST_ROWS = 60


@dataclass(frozen=True)
class Table:
    caption: str
    headings: list[str]
    rows: list[list[str]]
    folded: bool = False


def _table(caption: str, frame: pd.DataFrame, columns: dict[str, Callable[[Any], str]], folded: bool = False) -> Table:
    if len(frame) > MOST_ROWS:
        caption += f" (the first {MOST_ROWS} of {len(frame):,} rows; the CSV file has all)"
    return Table(
        caption,
        list(columns),
        [[cell(row) for cell in columns.values()] for row in frame[:MOST_ROWS].itertuples()],
        folded,
    )


def _between(low: float, high: float, show: Callable[[float], str]) -> str:
    return "n/a" if pd.isna(low) else f"{show(low)} to {show(high)}"


def _p(value: float) -> str:
    return "n/a" if pd.isna(value) else "< 0.001" if value < 0.001 else f"{value:.3f}"


def _ratio(value: float) -> str:
    return "n/a" if pd.isna(value) else f"{value:.2f}"


def _yes(answer: Any) -> str:
    return "untested" if pd.isna(answer) else "yes" if answer else "no"


def _metric(result: Evaluation, name: str) -> dict[str, Callable[[Any], str]]:
    style, metric = result.scores.style_of(name), result.scores.metrics[name]
    values = result.scores.table.set_index("model")[name]
    return {style.axis(str(metric)) if style.unit else str(metric): lambda row: style.number(values[row.model])}


def scores(result: Evaluation) -> Table:
    style = result.scores.style
    columns: dict[str, Callable[[Any], str]] = {
        "Model": lambda row: row.model,
        style.axis("Fair CRPS"): lambda row: style.number(row.crps_fair),
        style.axis("Error of the median"): lambda row: style.number(row.mae),
    }
    for name in result.scores.asked:
        columns |= _metric(result, name)
    if "crps_best_seed" in result.scores.table:
        columns[style.axis("Single seeds")] = lambda row: _between(
            row.crps_best_seed, row.crps_worst_seed, style.number
        )
    if "crps_sum" in result.scores.table:
        columns[style.axis("CRPS of the sum of series")] = lambda row: style.number(row.crps_sum)
    if result.total:
        sums = result.total.scores.table.set_index("model")["crps_fair"]
        columns[style.axis("CRPS of the horizon's sum")] = lambda row: style.number(sums.get(row.model, float("nan")))
    table = result.scores.table.sort_values("crps_fair")
    if result.comparison:
        board = result.comparison.leaderboard.set_index("model")
        table = table.sort_values("model", key=lambda models: models.map(board["rank"]), kind="stable")
        if result.comparison.loss != "fair CRPS":
            ranked_by, own = result.comparison.loss, result.comparison.style
            heading = f"Ranked by {ranked_by}" + (f" ({own.unit})" if own.unit else "")
            columns[heading] = lambda row: own.number(board["loss"].get(row.model, float("nan")))
        columns["Could be the best (90% set)"] = lambda row: _yes(board["in_confidence_set"].get(row.model))
    return _table("Average scores, best first. Lower is better.", table, columns)


def pairs(comparison: Comparison) -> Table:
    style = comparison.style

    def gaps(row: Any) -> list[str]:
        return style.gaps(row.difference, row.ci_low, row.ci_high, beside=row.loss)

    columns = {
        "Model": lambda row: row.model,
        "Against": lambda row: row.baseline,
        "Difference" + (f" ({style.unit})" if style.unit else ""): lambda row: gaps(row)[0],
        "95% interval": lambda row: "n/a" if pd.isna(row.ci_low) else " to ".join(gaps(row)[1:]),
        "Windows won": lambda row: percent(row.win_rate, 0),
        "Adjusted p": lambda row: _p(row.p_adjusted),
        "Verdict": lambda row: row.verdict,
    }
    return _table(f"Every pair, by {comparison.loss}", comparison.table, columns, len(comparison.table) > 10)


def coverage(caption: str, table: pd.DataFrame, style: Style) -> Table:
    columns = {
        "Model": lambda row: row.model,
        "Interval": lambda row: level_name(row.level),
        "Held": lambda row: percent(row.coverage_untied),
        "95% interval": lambda row: _between(row.ci_low, row.ci_high, percent),
        style.axis("Width"): lambda row: style.number(row.width),
        "This check alone": lambda row: row.verdict,
    }
    return _table(caption, table, columns, True)


def risk(caption: str, result: Risk) -> Table:
    columns = {
        "Model": lambda row: row.model,
        "Level": lambda row: level_name(row.level),
        result.style.axis("Mean VaR"): lambda row: result.style.number(row.var),
        "Breaches": lambda row: "n/a" if pd.isna(row.breaches) else f"{row.breaches:,.0f}",
        "Expected": lambda row: f"{row.expected:,.1f}",
        "Ratio, 95% interval": lambda row: _between(row.ci_low, row.ci_high, _ratio),
        "Depth ratio": lambda row: _ratio(row.es_ratio),
        "VaR, this check alone": lambda row: row.verdict,
        "Shortfall, this check alone": lambda row: row.es_verdict,
    }
    return _table(caption, result.table, columns)


def items(result: Evaluation) -> Table:
    style, table = result.scores.style, result.items
    caption, order = "Each series", pd.factorize(table["item"])[0]
    if len(table) > MOST_ROWS:
        caption, order = (
            "Series whose coverage is furthest from its level",
            -(table["coverage_untied"] - table["level"]).abs().fillna(0),
        )
    columns = {
        "Series": lambda row: row.item,
        "Model": lambda row: row.model,
        style.axis("Fair CRPS"): lambda row: style.number(row.crps_fair),
        "Scale-free CRPS": lambda row: figure(row.crps_scaled, digits=3),
        "Interval held": lambda row: (
            "n/a" if pd.isna(row.level) else f"{percent(row.coverage_untied)} of {level_name(row.level)}"
        ),
        "Intervals, this series alone": lambda row: "n/a" if pd.isna(row.verdict) else row.verdict,
        **({"VaR, this series alone": lambda row: row.var_verdict} if result.risk else {}),
        **({"Best model": lambda row: row.best or "n/a"} if result.comparison else {}),
        "Outcomes": lambda row: f"{row.n:,}",
        "Missing": lambda row: f"{row.n_missing:,}",
    }
    return _table(caption, table.assign(order=order).sort_values("order", kind="stable"), columns)


def repairs(result: Evaluation) -> Table:
    columns = {
        "Model": lambda row: row.repaired,
        "Windows": lambda row: f"{row.windows:,}",
        "Interval held, before": lambda row: percent(row.coverage_before),
        "After": lambda row: percent(row.coverage),
        "Change in loss": lambda row: percent(row.loss_change),
        "Adjusted p": lambda row: _p(row.p_adjusted),
        "Worst verdict, before": lambda row: in_words(row.status_before),
        "Worst verdict, after": lambda row: in_words(row.status, row.finding),
        "Helped": lambda row: _yes(row.helped),
    }
    return _table("Each repair against its raw model, on the same windows", result.repairs, columns)


def models(result: Evaluation) -> Table:
    provenance = result.panel.about.provenance
    seconds, settings = provenance.get("seconds", {}), provenance.get("models", {})
    frame = pd.DataFrame({"model": result.panel.models, "form": map(str, result.panel.forms.values())})
    columns: dict[str, Callable[[Any], str]] = {"Model": lambda row: row.model, "Forecasts": lambda row: row.form}
    if settings:
        columns["Class"] = lambda row: settings.get(row.model, {}).get("class", "n/a")
        for stage in ("training", "prediction"):
            columns[f"{stage.title()} (s)"] = lambda row, stage=stage: (
                f"{seconds[row.model][stage]:,.1f}" if row.model in seconds else "n/a"
            )  # type: ignore[misc]
    return _table("Models", frame, columns)
