"""The headline's answers in sentences, from the verdicts and the comparison."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gluonts_eval.analysis.compare import pairs
from gluonts_eval.analysis.compare.result import Comparison
from gluonts_eval.analysis.risk import SHORTFALL_LEVEL, describe_shortfall
from gluonts_eval.checks.status import FAULT, INCONCLUSIVE, NOT_JUDGED, PASS, WARNING, in_words
from gluonts_eval.panel import Panel
from gluonts_eval.present.formats import aside, capital, listing, percent, plural, some
from gluonts_eval.verdicts.questions import INTERVALS, OF_THE_SUM, SHORTFALL, VAR, Checks

ADVICE, BEST = "What should I do?", "Which model is best?"
RECENT = "Are recent windows in alarm?"
PORTFOLIO = "Is the portfolio's risk right?"
QUESTIONS = {
    INTERVALS: "Can the intervals be trusted?",
    VAR: "Is the value at risk (VaR) safe?",
    SHORTFALL: "Is the expected shortfall safe?",
}
# What the questions about a portfolio start with.
OF_THE_PORTFOLIO = "portfolio "
MOST_MODELS, MOST_FINDINGS = 5, 4


@dataclass(frozen=True, repr=False, eq=False)
class Portfolio:
    """What `evaluate(weights=)` found: a weighted holding, judged as one series by each model that gives samples."""

    weights: Mapping[str, float]
    steps: Checks
    """Its scores, coverage, PIT and risk, step by step."""
    total: Checks | None
    """The same four, for a holding kept over the whole horizon."""
    verdicts: pd.DataFrame
    """Its rows of `Evaluation.verdicts`, whose questions start with "portfolio"."""
    contributions: pd.DataFrame
    """Each holding's part of the expected shortfall: over the horizon if there is a `total`, else of a step."""
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([*self.verdicts["sentence"], *self.notes])


def against_leader(comparison: Comparison) -> pd.DataFrame:
    """The leader's pairs, indexed by its rivals from the closest on."""
    table, (leader, *rivals) = comparison.overall, comparison.leaderboard["model"]
    own = table[(table["model"] == leader) | (table["baseline"] == leader)]
    return own.set_axis(own["model"].where(own["baseline"] == leader, own["baseline"]).to_numpy()).loc[rivals]


def best_model(comparison: Comparison) -> str:
    leader, rivals = comparison.leaderboard["model"][0], against_leader(comparison)
    beaten, untested = rivals["outcome"].isin([pairs.BETTER, pairs.WORSE]), rivals["outcome"] == pairs.UNTESTED
    if beaten.all():
        sentences = [f"{leader} is best, by more than luck."]
    elif untested.all():
        sentences = [f"{leader} has the lowest {comparison.loss} here, but its lead is untested."]
    else:
        close = some(rivals.index[~beaten], MOST_MODELS)
        sentences = [
            "There is no clear winner.",
            f"{leader} has the lowest {comparison.loss}, but its lead over {close} may be luck.",
        ]
        sentences += [f"It does beat {some(rivals.index[beaten], MOST_MODELS)}."] if beaten.any() else []
    sentences += [pairs.sentence(next(rivals.itertuples()), comparison.loss, comparison.style), comparison.other_winner]
    each = comparison.by_series
    others = each[each["clear_winner"].fillna(False) & (each["best"] != leader)]
    for model, items in list(others.groupby("best", sort=False)["item"])[:2]:
        sentences.append(f"For {some(items)}, {model} is clearly best.")
    return " ".join(filter(None, sentences))


def on_calibration(verdicts: pd.DataFrame, panel: Panel) -> dict[str, str]:
    whole = f"Summed over all {panel.about.steps[-1]} steps"
    answers = {}
    for topic, question in QUESTIONS.items():
        steps, total = (verdicts[verdicts["question"] == topic + suffix] for suffix in ("", OF_THE_SUM))
        if len(total):
            answers[question] = f"Step by step. {_grouped(steps)} {whole}. {_grouped(total)}"
        elif len(steps):
            sums = "For the sums." if topic == INTERVALS else f"{whole}."
            answers[question] = f"{sums} {_grouped(steps)}" if panel.about.cumulative else _grouped(steps)
    return answers


def on_alarms(model: str, alarms: pd.DataFrame) -> str:
    """From the monitor's rows that are in alarm: each model's first, starting with the recommended one's."""
    firsts = sorted(alarms.drop_duplicates("model").itertuples(), key=lambda row: row.model != model)
    sentences = [f"Yes, for {some([row.model for row in firsts], MOST_MODELS)}."]
    for row in firsts[:MOST_FINDINGS]:
        checks = listing(alarms["check"][alarms["model"] == row.model])
        sentences.append(f"{row.model} ({checks}): {row.finding}.")
    return " ".join(sentences)


def shortfall_size(model: str, steps: Checks, total: Checks | None) -> str:
    """At the level nearest the usual one, and over the horizon if the model has paths."""
    for checks in filter(None, [total, steps]):
        if checks.risk is not None and (row := _shortfall_row(model, checks.risk.table)):
            span = f"over {plural(row.horizon, 'step')}" if hasattr(row, "horizon") else "a step"
            return f"By {model}, the {describe_shortfall(row, checks.risk.style)} {span}."
    return ""


def _shortfall_row(model: str, table: pd.DataFrame) -> Any:
    rows = table[(table["model"] == model) & table["es"].notna()].itertuples()
    return min(rows, key=lambda row: abs(row.level - SHORTFALL_LEVEL), default=None)


def on_portfolio(model: str, verdicts: pd.DataFrame, portfolio: Portfolio) -> str:
    alike: dict[str, list[str]] = {}
    for question in portfolio.verdicts["question"].unique():
        answer = _grouped(verdicts[verdicts["question"] == question])
        alike.setdefault(answer, []).append(question.removeprefix(OF_THE_PORTFOLIO))
    sentences = [f"{capital(listing(topics))}. {answer}" for answer, topics in alike.items()]
    parts = portfolio.contributions
    if size := shortfall_size(model, portfolio.steps, portfolio.total):
        sentences.append(size)
    if size and len(portfolio.weights) > 1:
        parts = parts[(parts["model"] == model) & (parts["level"] == _shortfall_row(model, parts).level)]
        largest = parts.sort_values("share", ascending=False).itertuples()
        sentences.append(f"Its shares: {some(f'{row.item} {percent(row.share, 0)}' for row in largest)}.")
    return " ".join(sentences)


def _grouped(verdicts: pd.DataFrame) -> str:
    """A sentence for each status, with the models grouped by what was found."""
    sentences = []
    for status in (PASS, FAULT, WARNING, INCONCLUSIVE, NOT_JUDGED):
        own = verdicts[verdicts["status"] == status]
        causes = own["finding"] + own["reason"]
        if causes.nunique() > MOST_FINDINGS:
            # With many models, the scorecard has the details.
            causes = (
                own["fault"] + own["reason"] + own["series"].map(len).gt(0).map({True: " in some series", False: ""})
            )
            causes = causes.where(own["series"].map(len) != 1, own["finding"])
        clauses = [
            some(models, MOST_MODELS) + aside(cause) for cause, models in own["model"].groupby(causes, sort=False)
        ]
        if clauses:
            sentences.append(f"{capital(in_words(status))}: {'; '.join(clauses)}.")
    return " ".join(sentences)
