"""The questions that `evaluate` asks of every model. A new one is one entry in `QUESTIONS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from gluonts_eval.checks.base import Check
from gluonts_eval.checks.intervals import likeliest_faults, main_coverage, shape_checks
from gluonts_eval.checks.tails import BreachDepth, Breaches
from gluonts_eval.engine.spans import INTERVALS, SHORTFALL, VAR
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.stats.arrays import Array


@dataclass(frozen=True)
class Question:
    topic: str
    """Its name in `verdicts`."""
    name: str
    """Its name for the reader."""
    asks: str
    """Its key in `answers`."""
    main: Callable[[Form, Sequence[float]], Sequence[Check]]
    """The checks that a model must pass, given its form and the VaR levels from the highest down."""
    further: Sequence[Check] = ()
    """Checks that count only if they find something."""
    diagnose: Callable[[pd.DataFrame, Sequence[str]], Array] | None = None
    """Which fault to name where several checks find one."""
    by_step: bool = False
    """Whether each step of the horizon is checked too, as each series always is."""
    of_risk: bool = False
    """Whether it is asked only of returns, or where VaR levels are given."""
    prefix: str = ""
    """What its columns in `items` start with."""
    in_leaderboard: bool = True


QUESTIONS = [
    Question(
        INTERVALS,
        "coverage",
        "Can the intervals be trusted?",
        lambda form, levels: main_coverage(form),
        further=shape_checks(),
        diagnose=likeliest_faults,
        by_step=True,
    ),
    Question(
        VAR,
        VAR,
        "Is the value at risk (VaR) safe?",
        lambda form, levels: [Breaches(level) for level in levels],
        of_risk=True,
        prefix="var_",
    ),
    Question(
        SHORTFALL,
        SHORTFALL,
        "Is the expected shortfall safe?",
        lambda form, levels: [BreachDepth(Breaches(level)) for level in levels],
        of_risk=True,
        prefix="es_",
        in_leaderboard=False,
    ),
]
