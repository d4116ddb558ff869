"""The headline's answers in sentences, from the verdicts and the comparison."""

import pandas as pd

from gluonts_eval.analysis import pairs
from gluonts_eval.analysis.comparison import Comparison
from gluonts_eval.analysis.headline import INTERVALS, OF_THE_SUM, SHORTFALL, VAR
from gluonts_eval.engine.wording import aside, capital, some
from gluonts_eval.panel import Panel
from gluonts_eval.verdict import FAULT, INCONCLUSIVE, NOT_JUDGED, PASS, WARNING, in_words

ADVICE, BEST = "What should I do?", "Which model is best?"
QUESTIONS = {
    INTERVALS: "Can the intervals be trusted?",
    VAR: "Is the value at risk (VaR) safe?",
    SHORTFALL: "Is the expected shortfall safe?",
}
MOST_MODELS, MOST_FINDINGS = 5, 4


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
