"""The recommendations and the verdicts in sentences."""

from collections.abc import Sequence

import pandas as pd

from gluonts_eval.checks.status import FAULT, INCONCLUSIVE, NOT_JUDGED, PASS, WARNING, in_words
from gluonts_eval.present.formats import aside, capital, labels, some
from gluonts_eval.present.result import rows_with
from gluonts_eval.verdicts.evidence import Evidence
from gluonts_eval.verdicts.recommendations import Recommendation
from gluonts_eval.verdicts.uses import ACCURACY, PORTFOLIO, Use, uses_of

ADVICE, BEST = "What should I do?", "Which model is best?"
RECENT, ON_PORTFOLIO = "Are recent windows in alarm?", "Is the portfolio's risk right?"


def advice_line(use: Use, advice: Recommendation, found: Evidence) -> str:
    purpose = ACCURACY if use.name == ACCURACY else f"the {use.main.label}"
    all_fail = use.name != ACCURACY and advice.model in set(use.failures(found.verdicts)["model"])
    choice = "no model is safe" if all_fail else f"use {advice.model}"
    return f"For {purpose}, {choice}. {advice.reason} {advice.next_step}"


def alarm_line(watched: pd.DataFrame, chosen: Sequence[str]) -> str:
    """From the monitor's table: the `chosen` models first. It is empty if no alarm is on."""
    on = watched[watched["alarm"]].sort_values("model", key=lambda names: ~names.isin(chosen), kind="stable")
    if on.empty:
        return ""
    first, (_, *others) = on.iloc[0], on["model"].unique()
    alarm = f"{first['model']}, since {labels(on['since'])[0]}{aside(first['series'] and some(first['series'], 2))}"
    return f"In alarm: {alarm}; also {some(others, 2)}." if others else f"In alarm: {alarm}."


def answers_in_words(found: Evidence, advice: str, alarm: str) -> dict[str, str]:
    answers = {ADVICE: advice, RECENT: alarm}
    if found.comparison is not None:
        answers[BEST] = " ".join(filter(None, [*found.comparison.headline, found.comparison.other_winner]))
    on_portfolio = [answer for use in uses_of(found.answers) if use.name == PORTFOLIO for answer in use.answers]
    for answer in found.answers:
        if answer in on_portfolio or not answer.span.is_portfolio:
            key = ON_PORTFOLIO if answer.span.is_portfolio else answer.question.asks
            sentence = f"{capital(answer.label)}: {statuses_in_words(answer.verdicts)}."
            answers[key] = f"{answers.get(key, '')} {sentence}".strip()
    return {question: answer for question, answer in answers.items() if answer}


def statuses_in_words(verdicts: pd.DataFrame) -> str:
    """The models of one question, grouped by their status."""
    clauses = []
    for status in (PASS, FAULT, WARNING, INCONCLUSIVE, NOT_JUDGED):
        if len(own := rows_with(verdicts, status=status)):
            causes = ", or ".join((own["fault"] + own["reason"]).unique())
            clauses.append(f"{in_words(status)} for {some(own['model'], 3)}{aside(causes)}")
    return "; ".join(clauses)
