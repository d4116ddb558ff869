"""Which model to use for each purpose, why, and what to do next."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare.pairs import EQUIVALENT, TIE, verdict_on_leader
from gluonts_eval.checks.findings import has_failed, understates_risk
from gluonts_eval.checks.status import FAULT, INCONCLUSIVE, NOT_JUDGED, OVERSTATES_RISK, PASS, TOO_LITTLE_DATA
from gluonts_eval.constants import MOST_EXTRA_LOSS
from gluonts_eval.engine.spans import STEPS
from gluonts_eval.errors import option
from gluonts_eval.present.formats import capital, some
from gluonts_eval.verdicts.evidence import Evidence, repaired_models
from gluonts_eval.verdicts.judging import verdict_table
from gluonts_eval.verdicts.uses import ACCURACY, Use


@dataclass(frozen=True)
class Recommendation:
    """What to do with an evaluation: one row of its `recommendations`.

    Args:
        model: The one to use.
        reason: Why, and what is wrong with it.
        next_step: Something to do today: use it as it is, repair it, or do not rely on a figure.
        use: "accuracy", "risk" or "portfolio".
        is_safe: False if the model fails this use, is in alarm, or lacks the figure that the use needs.

    Examples:
        >>> ge.evaluate(panel).recommendation.model
        'good'
    """

    model: str
    reason: str
    next_step: str
    use: str = ACCURACY
    is_safe: bool = True

    def __str__(self) -> str:
        return f"Use {self.model}. {self.reason} {self.next_step}"


def ranking(found: Evidence) -> pd.DataFrame:
    """The raw models from the most accurate on, with their `loss`, and their `gap` and `outcome` against the first."""
    repaired = repaired_models(found.panel)
    if found.comparison is not None and len(found.panel.models) - len(repaired) > 1:
        return found.comparison.leaderboard[["model", "loss", "gap", "outcome"]]
    scores = found.results[STEPS].scores.table.sort_values("crps_fair").rename(columns={"crps_fair": "loss"})
    raw = scores[~scores["model"].isin(repaired)].reset_index(drop=True)
    return raw[["model", "loss"]].assign(gap=np.nan, outcome="")


def choose(use: Use, found: Evidence) -> tuple[str, str]:
    """The raw model for a use, and why."""
    board = ranking(found).set_index("model")
    if len(board) == 1:
        return board.index[0], "It is the only model."
    statuses = use.main.verdicts.set_index("model")["status"].reindex(board.index).dropna()
    # The models are sorted by these columns in turn, so none that fails is chosen while another does not.
    faults = pd.DataFrame({"is_unjudged": statuses == NOT_JUDGED})
    faults["fails"] = faults.index.isin(use.failures(found.verdicts)["model"])
    faults["in_alarm"] = faults.index.isin(alarms_of(found.monitor.table, use)["model"])
    return _most_accurate(found, board, faults) if use.name == ACCURACY else _safest(use, found, board.index[0], faults)


def _most_accurate(found: Evidence, board: pd.DataFrame, faults: pd.DataFrame) -> tuple[str, str]:
    """The leader, unless a model that ties with it is better calibrated."""
    leader, lowest = board.index[0], board["loss"].iloc[0]
    is_close = board["outcome"].isin([TIE, EQUIVALENT]) & (board["loss"] <= lowest + MOST_EXTRA_LOSS * abs(lowest))
    verdicts = verdict_table([answer for answer in found.answers if not answer.span.is_portfolio])
    faults["fails"] |= faults["in_alarm"]
    faults["others"] = has_failed(verdicts).groupby(verdicts["model"]).sum()
    model = faults.loc[[leader, *board.index[is_close]]].sort_values(list(faults), kind="stable").index[0]
    if model != leader:
        return model, f"It ties with {leader}, which has the lowest loss, and is better calibrated."
    if found.comparison is None:
        return model, "It has the lowest CRPS, but its lead is untested."
    return model, f"It {verdict_on_leader(found.comparison.rivals, found.comparison.loss)}."


def _safest(use: Use, found: Evidence, leader: str, faults: pd.DataFrame) -> tuple[str, str]:
    """Of the models with the least sign of understating the risk, that with the lowest quantile loss."""
    failures = use.failures(found.verdicts)
    # With few breaches the quantile loss favours the smallest VaR, so what the other checks found counts first.
    others = verdict_table([own for own in found.answers if own.span == use.main.span or not own.span.is_portfolio])
    faults.insert(2, "has_fault", faults.index.isin(failures["model"][failures["status"] == FAULT]))
    faults["others"] = understates_risk(others).groupby(others["model"]).sum()
    faults["loss"] = _quantile_losses(use, faults.index)
    model = faults.sort_values(list(faults), kind="stable").index[0]
    if faults["fails"][model]:
        unjudged = use.main.verdicts[use.main.verdicts["status"] == NOT_JUDGED]
        others = [f"{row.model} is not judged: a check {row.reason}." for row in unjudged[:1].itertuples()]
        return model, " ".join([f"The closest is {model}.", *others])
    if len(failed := failures[failures["model"] == leader]):
        return model, f"{leader} is not safe: {failed['figure'].iloc[0]}."
    if np.isnan(faults["loss"][model]):
        return model, "It is the most accurate that can be used."
    is_lowest = faults["loss"][model] == faults["loss"].min()
    return model, f"It has the lowest quantile loss{'' if is_lowest else ' among the safest models'}."


def _quantile_losses(use: Use, models: pd.Index) -> pd.Series:
    """At the highest level that the most models give."""
    rows = use.main.pooled[use.main.pooled["is_main"] & use.main.pooled["model"].isin(models)]
    if "quantile_loss" not in rows:
        return pd.Series(np.nan, models)
    check = rows.groupby("check", sort=False)["quantile_loss"].count().idxmax()
    return rows[rows["check"] == check].set_index("model")["quantile_loss"]


def alarms_of(watched: pd.DataFrame, use: Use) -> pd.DataFrame:
    """The monitor's rows that are in alarm now and bear on a use: a portfolio's bear on no other."""
    return watched[watched["alarm"] & (watched["is_portfolio"] == use.main.span.is_portfolio)]


def recommend(
    use: Use, model: str, reason: str, found: Evidence, repairs: pd.DataFrame, are_shown: bool
) -> Recommendation:
    """For the `model` that was chosen. `are_shown` is whether the `repairs` are models of this evaluation too."""
    subject = STEPS.label("intervals", found.panel) if use.name == ACCURACY else use.main.question.name
    failures = use.failures(found.verdicts)
    failed = failures[failures["model"] == model]
    alarms = alarms_of(found.monitor.table, use)
    if failed.empty:
        if model in set(alarms["model"]):
            return Recommendation(model, reason, f"Do not rely on its {subject} while it is in alarm.", use.name, False)
        own = use.main.verdicts[use.main.verdicts["model"] == model].iloc[0]
        if own["status"] == NOT_JUDGED and own["reason"] != TOO_LITTLE_DATA:
            step = f"Do not rely on its {subject}: a check {own['reason']}."
            return Recommendation(model, reason, step, use.name, False)
        return Recommendation(model, reason, _without_failure(own, subject), use.name)

    figure, cured = failed["figure"].iloc[0], repairs.loc[[use.name in cures for cures in repairs["cures"]]]
    # For accuracy, a repair does not make a worse model the better choice.
    cured = cured[(cured["model"] == model) | (use.name != ACCURACY and are_shown)]
    for repair in cured.sort_values("model", key=lambda names: names != model, kind="stable")[:1].itertuples():
        if are_shown:
            raw = f"{model} is the choice, but fails unrepaired" if use.name == ACCURACY else "Every raw model fails"
            step = f"Keep {option('recalibrate', repair.method)} in live use."
            return Recommendation(repair.repaired, f"{raw}, and the repair cured that.", step, use.name)
        step = f"{capital(figure)}: repair it with {option('recalibrate', repair.method)}, which cured that."
        return Recommendation(model, reason, step, use.name, False)
    step = f"Do not rely on its {subject}: {figure}."
    sound = use.main.verdicts["model"][use.main.verdicts["status"] == PASS]
    if use.name == ACCURACY and len(sound):
        step += f" Those of {some(sound, 3)} are within tolerance."
    return Recommendation(model, reason, step, use.name, False)


def _without_failure(verdict: Any, subject: str) -> str:
    if verdict["status"] == PASS:
        return f"Rely on its {subject}."
    if verdict["status"] == INCONCLUSIVE:
        return f"Use its {subject} with care: the evidence is thin."
    if verdict["reason"] == TOO_LITTLE_DATA:
        return f"Backtest several windows before you rely on its {subject}."
    if verdict["fault"] in OVERSTATES_RISK:
        return f"Use its {subject}, but expect too much caution."
    return f"Use its {subject} with care: the forecasts may be {verdict['fault']}."
