"""Which model to use, why, and what to do next."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare import pairs
from gluonts_eval.analysis.compare.result import Comparison
from gluonts_eval.checks.status import CAUTIOUS, FAULT, INCONCLUSIVE, NOT_JUDGED, PASS, UNTESTED, WARNING
from gluonts_eval.errors import option
from gluonts_eval.present.formats import aside, capital, listing, percent, plural, some
from gluonts_eval.stats.hac import LONG_RUN
from gluonts_eval.verdicts.answers import against_leader
from gluonts_eval.verdicts.questions import INTERVALS

# A short run ties with almost anything. A safer model may cost this much accuracy, and no more.
MOST_EXTRA_LOSS = 0.1
# More than this many times the windows at hand is out of reach.
MOST_GROWTH = 20


@dataclass(frozen=True)
class Recommendation:
    """What to do with an evaluation. `str()` gives it as the headline does.

    Args:
        model: The one to use: the most accurate or, among those that tie with it, the safest.
        reason: Why, and what is wrong with it.
        next_step: A repair, how many more windows to backtest, or what not to rely on.

    Examples:
        >>> ge.evaluate(panel).recommendation.model
        'good'
    """

    model: str
    reason: str
    next_step: str

    def __str__(self) -> str:
        return f"Use {self.model}. {self.reason} Next: {self.next_step}"


class Harm(NamedTuple):
    """A model's findings, counted in the order in which they matter."""

    faults: int
    warnings: int
    overcautious: int


def harms(verdicts: pd.DataFrame) -> dict[str, Harm]:
    """A question that a model's form cannot answer counts as a fault, or a point forecast would be the safest."""
    faulty, cautious = verdicts["status"] == FAULT, verdicts["fault"].isin(CAUTIOUS)
    counts = pd.DataFrame({"faults": faulty & ~cautious, "warnings": verdicts["status"] == WARNING})
    counts = counts.assign(overcautious=faulty & cautious).groupby(verdicts["model"], sort=False).sum()
    judged = verdicts[verdicts["status"] != NOT_JUDGED]
    troubled = judged[judged["question"].isin([INTERVALS, *judged["question"][faulty & ~cautious]])]
    answered = troubled.groupby("model").size().reindex(counts.index, fill_value=0)
    counts["faults"] += troubled["question"].nunique() - answered
    return {model: Harm(*own) for model, *own in counts.itertuples()}


def choose(
    verdicts: pd.DataFrame, alarms: pd.DataFrame, comparison: Comparison | None, ranking: list[str]
) -> tuple[str, list[str]]:
    """The model to use, and those that tie with the leader, the leader first. Being in alarm counts as a fault."""
    tied = ranking[:1]
    if comparison is not None:
        board, rivals = comparison.leaderboard.set_index("model"), against_leader(comparison)
        tied += list(rivals.index[rivals["outcome"].isin([pairs.TIE, pairs.EQUIVALENT])])
        lowest = board["loss"].iloc[0]
        close = [model for model in tied if board["loss"][model] <= lowest + MOST_EXTRA_LOSS * abs(lowest)]
        harm = harms(verdicts)
        for model in alarms["model"].unique().tolist():
            if model in close:
                harm[model] = harm[model]._replace(faults=harm[model].faults + 1)
        return min(close, key=harm.__getitem__), tied
    return tied[0], tied


def recommend(
    model: str,
    tied: list[str],
    verdicts: pd.DataFrame,
    comparison: Comparison | None,
    repairs: pd.DataFrame,
    shown: bool,
    windows: int,
) -> Recommendation:
    """`repairs` are those tried on this run; `shown` is whether the verdicts cover them."""
    own = list(verdicts[verdicts["model"] == model].itertuples())
    alone = set(verdicts["model"]) - set(repairs["repaired"]) == {model}
    reason = ["It is the only model." if alone else _accuracy(model, tied, comparison), *_safety(own)]
    tried = list(
        repairs[repairs["model"] == model].sort_values(["helped", "loss_change"], ascending=[False, True]).itertuples()
    )
    if tried and tried[0].helped:
        effect = _effect(tried[0])
        if shown:
            is_cautious = all(row.fault in CAUTIOUS for row in own if row.fault)
            flaw = "overstates the risk" if is_cautious else f"has a {tried[0].status_before}"
            reason = [reason[0], f"Unrepaired, it {flaw}. {effect}"]
            step = "keep the repair in live use (see Calibrator), and fit it again as outcomes arrive."
            return Recommendation(tried[0].repaired, " ".join(reason), step)
        step = f"repair it with {option('recalibrate', tried[0].method)}. {effect}"
    elif any(row.status == FAULT and row.fault not in CAUTIOUS for row in own):
        step = _distrust(own, verdicts, tied) + "".join(
            f" The {row.method} repair was tried, and did not cure it." for row in tried[:1]
        )
    else:
        step = _more_windows(own, tied, comparison, windows)
    return Recommendation(model, " ".join(reason), step)


def heeding(advice: Recommendation, alarms: pd.DataFrame, verdicts: pd.DataFrame) -> Recommendation:
    """The same advice, with what the monitor's rows that are in alarm say of its model."""
    own = alarms[alarms["model"] == advice.model]
    if own.empty:
        return advice
    reason = f"{advice.reason} Its recent windows are in alarm: {own['finding'].iloc[0]}."
    faulty = verdicts[(verdicts["status"] == FAULT) & ~verdicts["fault"].isin(CAUTIOUS)]
    if advice.model in set(faulty["model"]):
        return Recommendation(advice.model, reason, advice.next_step)
    step = f"do not rely on its {listing(own['check'][:3])} while the alarm is on. Look for what changed, and refit."
    return Recommendation(advice.model, reason, step)


def _accuracy(model: str, tied: list[str], comparison: Comparison | None) -> str:
    if comparison is None:
        return "It has the lowest CRPS, though its lead is untested."
    if model != tied[0]:
        return (
            f"It ties with {some(other for other in tied if other != model)} on accuracy, and is safer than {tied[0]}."
        )
    if len(tied) > 1:
        return f"It is the most accurate here, though its lead over {some(tied[1:])} may be luck."
    if (against_leader(comparison)["outcome"] == pairs.UNTESTED).any():
        return "It is the most accurate here, though its lead is untested."
    return "It is the most accurate over these dates, by more than luck."


def _safety(own: list[Any]) -> list[str]:
    found = sorted((row for row in own if row.fault), key=lambda row: (row.status != FAULT, row.fault in CAUTIOUS))
    sentences = []
    for row in found[:2]:
        lead_in = "There is a fault in" if row.status == FAULT else "There may be a fault in"
        sentences.append(f"{lead_in} its {row.question}: {row.finding}{aside(row.figure)}.")
    if len(found) > 2:
        sentences.append("More is listed below.")
    if found:
        return sentences
    if passed := [row.question for row in own if row.status == PASS]:
        rest = ", and no other fault was found" if len(passed) < len(own) else ""
        return [f"Its {listing(passed)} held{rest}."]
    if any(row.status == INCONCLUSIVE for row in own):
        return ["No fault was found in it, but none is ruled out."]
    return [f"Its intervals are not judged: {own[0].reason}."]


def _effect(repair: Any) -> str:
    change = f"{'rose' if repair.loss_change > 0 else 'fell'} by {percent(abs(repair.loss_change))}"
    left = f"a {repair.status} was left ({repair.finding})" if repair.finding else "no fault was left"
    held = f"its interval went from holding {percent(repair.coverage_before)} to {percent(repair.coverage)}"
    return f"Tried on {plural(repair.windows, 'window')} of this run, {held}, its loss {change}, and {left}."


def _distrust(own: list[Any], verdicts: pd.DataFrame, tied: list[str]) -> str:
    faulty = [row for row in own if row.status == FAULT and row.fault not in CAUTIOUS]
    topics = listing(row.question for row in faulty[:3])
    same = verdicts[verdicts["question"].isin([row.question for row in faulty])]
    sound = same["status"].isin([PASS, INCONCLUSIVE]) | same["fault"].isin(CAUTIOUS)
    others = sound.groupby(same["model"], sort=False).sum()
    safer = list(others.index[others == len(faulty)])
    if as_accurate := [model for model in safer if model in tied]:
        return f"do not rely on its {topics}. No such fault was found in {some(as_accurate)}."
    if safer:
        return f"do not rely on its {topics}. No model as accurate is free of that fault."
    whose = "its " + topics if verdicts["model"].nunique() == 1 else f"the {topics} of any of these models"
    return f"do not rely on {whose}."


def _more_windows(own: list[Any], tied: list[str], comparison: Comparison | None, windows: int) -> str:
    if own[0].reason == UNTESTED:
        return f"backtest more windows. Three allow a test, and {LONG_RUN} a useful one."
    reach, steps = MOST_GROWTH * max(windows, LONG_RUN), []
    open_questions = sorted((row for row in own if row.more_windows < reach), key=lambda row: row.status != WARNING)
    for row in open_questions[:1]:
        steps.append(f"about {_about(row.more_windows)} more windows would settle its {row.question}.")
    if comparison is not None and len(tied) > 1:
        pair = against_leader(comparison).loc[tied[1]]
        more = windows * ((pair["detectable"] / pair["difference"]) ** 2 - 1) if pair["difference"] else np.inf
        if pair["outcome"] == pairs.TIE and more < reach:
            steps.append(f"about {_about(more)} more windows would show whether {tied[0]} beats {tied[1]}.")
        else:
            steps.append(f"more windows are unlikely to part {tied[0]} from {tied[1]}.")
    if not steps:
        return "judge it again as new outcomes arrive. This run speaks of its own dates only."
    return " ".join([steps[0], *map(capital, steps[1:])])


def _about(count: float) -> str:
    """To two digits at most: it is a rough figure."""
    return f"{float(f'{max(np.ceil(count), 2):.2g}'):,.0f}"
