"""What a model may be wanted for, and the questions on which it can fail that use."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from gluonts_eval.checks.findings import has_failed, understates_risk
from gluonts_eval.checks.status import GRAVITY
from gluonts_eval.engine.spans import INTERVALS, STEPS, VAR
from gluonts_eval.verdicts.judging import Answer

ACCURACY, RISK, PORTFOLIO = "accuracy", "risk", "portfolio"


class Use(NamedTuple):
    name: str
    main: Answer
    """The intervals, or the VaR."""
    answers: Sequence[Answer]
    """All on which a model can fail it."""

    def failures(self, verdicts: pd.DataFrame) -> pd.DataFrame:
        """The gravest first. Too much caution is no failure of a VaR: its quantile loss pays for that."""
        own = verdicts[verdicts["question"].isin([answer.name for answer in self.answers])]
        own = own[has_failed(own) if self.name == ACCURACY else understates_risk(own)]
        return own.sort_values("status", key=lambda statuses: statuses.map(GRAVITY), kind="stable")


def uses_of(answers: Sequence[Answer]) -> list[Use]:
    """The one that leads comes first. Risk is judged over the longest span that some model gives."""
    intervals = next(answer for answer in answers if (answer.question.topic, answer.span) == (INTERVALS, STEPS))
    uses = [Use(ACCURACY, intervals, [intervals])]
    for name, is_portfolio in {RISK: False, PORTFOLIO: True}.items():
        own = [answer for answer in answers if answer.span.is_portfolio == is_portfolio]
        of_risk = [answer for answer in own if answer.question.of_risk]
        own = of_risk if of_risk or not is_portfolio else own
        totals = [answer for answer in own if answer.span.is_total]
        is_given = any(answer.pooled["estimate"].notna().any() for answer in totals)
        own = totals if is_given else [answer for answer in own if not answer.span.is_total]
        if own:
            main = next((answer for answer in own if answer.question.topic == VAR), own[0])
            uses.insert(0 if is_portfolio else len(uses), Use(name, main, own))
    return uses
