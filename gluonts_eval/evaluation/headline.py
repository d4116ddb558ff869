"""The headline verdicts. Among many checks some miss by chance, so a fault must stand out from all of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.calibration import Coverage, Pit, intervals, transform
from gluonts_eval.comparison import Comparison, verdicts
from gluonts_eval.engine.wording import FAULT, INCONCLUSIVE, WITHIN, level_name, listing, percent
from gluonts_eval.stats.inference import ALPHA
from gluonts_eval.tail_risk import Risk, breaches

INTERVALS, SUM_INTERVALS, VAR, SUM_VAR = "intervals", "intervals of the sum", "VaR", "VaR of the sum"
NOT_JUDGED = "not judged"
MOST_NAMES, NARROW = 6, 0.85


class Check(NamedTuple):
    verdict: str
    p_value: float
    text: str = ""
    clears: bool = False
    """Whether this check must be within tolerance for the whole question to be."""


def judge(checks: Sequence[Check], questions: int) -> tuple[str, Check | None]:
    """The verdict on one of a model's `questions`, and the faulty check behind it or hinting at one."""
    faults = [check for check in checks if check.verdict.startswith(FAULT)]
    firm = [check for check in faults if check.p_value < ALPHA / questions / len(checks)]
    if firm:
        return firm[0].verdict, firm[0]
    clearing = [check.verdict == WITHIN for check in checks if check.clears]
    return WITHIN if clearing and all(clearing) and not faults else INCONCLUSIVE, next(iter(faults), None)


def worst_step(steps: pd.DataFrame) -> list[Check]:
    """The step whose coverage stands out most, if it does once the number of steps is allowed for."""
    if len(steps) < 2:
        return []
    faulty = steps[steps["verdict"].str.startswith(FAULT) & (steps["p_value"] < ALPHA / len(steps))]
    if faulty.empty:
        return [Check(INCONCLUSIVE, np.nan)]
    row = next(faulty.nsmallest(1, "p_value").itertuples())
    return [
        Check(
            f"{row.verdict} at some steps",
            row.p_value * len(steps),
            f"at step {row.horizon} its {intervals.describe(row)}",
        )
    ]


def interval_verdict(model: str, question: str, coverage: Coverage, pit: Pit, questions: int) -> dict[str, str]:
    shape, level = next(pit.table[pit.table["model"] == model].itertuples()), coverage.main_levels.get(model)
    checks = [Check(shape.verdict, shape.p_value, f"{shape.detail} ({transform.figures(shape)})")]
    if level is None:
        why = coverage.overall["verdict"][coverage.overall["model"] == model].iloc[0].partition(": ")[2]
        return _row(
            model,
            question,
            checks,
            questions,
            "",
            f"it has no central interval, which {why}",
            judged=not np.isnan(shape.distance),
        )
    own, steps = (t[(t["model"] == model) & (t["level"] == level)] for t in (coverage.overall, coverage.table))
    row = next(own.itertuples())
    # An interval that is unbounded holds everything and says nothing.
    verdict = INCONCLUSIVE if row.verdict == WITHIN and row.n_unbounded > row.n / 20 else row.verdict
    if shape.diagnosis in ("too high", "too low") and verdict.endswith("too narrow") and shape.spread_ratio < NARROW:
        # The bias may be the larger fault, but the width is the one that a position is sized on.
        checks[0] = checks[0]._replace(verdict=f"{verdict} and {shape.diagnosis}")
    checks += [Check(verdict, row.p_value, clears=True), *worst_step(steps)]
    text = f"its {intervals.describe(row)}" + (
        f", and was unbounded for {percent(row.n_unbounded / max(row.n, 1))}" if row.n_unbounded else ""
    )
    return _row(
        model, question, checks, questions, f"{level_name(level)} interval held {percent(row.coverage_untied)}", text
    )


def var_verdict(model: str, question: str, risk: Risk, questions: int) -> dict[str, str]:
    own = risk.table[risk.table["model"] == model].sort_values("level", ascending=False)
    rows: list[Any] = list(own[own["breaches"].notna()].itertuples())
    if not rows:
        return _row(
            model, question, [], questions, "", f"it {own['verdict'].iloc[-1].partition(': ')[2]}", judged=False
        )
    # The right number of breaches is not safe if they go too deep, or if a higher level could not be checked.
    unchecked = own[own["breaches"].isna()]
    doubted = len(unchecked) > 0 or any(map(breaches.too_deep, rows))
    checks = [
        Check(INCONCLUSIVE if doubted and row.verdict == WITHIN else row.verdict, row.p_value, clears=True)
        for row in rows
    ]
    # Too many breaches is the fault that costs money, so it is the one to name.
    ranked = sorted(zip(checks, rows, strict=True), key=lambda pair: breaches.TOO_MANY not in pair[0].verdict)
    checks = [check for check, _ in ranked]
    verdict, cause = judge(checks, questions)
    shown = next(row for check, row in ranked if check is cause) if verdict.startswith(FAULT) else rows[0]
    short = f"{level_name(shown.level)} VaR: {shown.breaches:,.0f} breaches, {shown.expected:,.1f} expected"
    clauses = [f"its {breaches.describe(row)}" for row in rows]
    clauses += [f"its {level_name(row.level)} VaR is {row.verdict}" for row in unchecked.itertuples()]
    return _row(model, question, checks, questions, short, "; ".join(clauses))


def _row(
    model: str, question: str, checks: list[Check], questions: int, figure: str, text: str, judged: bool = True
) -> dict[str, str]:
    verdict, cause = judge(checks, questions) if judged else (NOT_JUDGED, None)
    sentence = f"{model}, {question}: {verdict.removeprefix(f'{FAULT}: ')}. {_capital(text)}."
    hint = cause.verdict.partition(": ")[2] if cause is not None and verdict == INCONCLUSIVE else ""
    if hint:
        sentence += f" One check suggests {hint}, but among so many checks that may be chance."
    elif cause is not None and cause.text:
        sentence += f" {_capital(cause.text)}."
    return {
        "model": model,
        "question": question,
        "verdict": verdict,
        "hint": hint,
        "figure": figure,
        "sentence": sentence,
    }


def best_model(comparison: Comparison) -> str:
    (best, second), table = comparison.leaderboard["model"][:2], comparison.overall
    rival = table["model"].where(table["baseline"] == best, table["baseline"])
    own = table.assign(rival=rival)[(table["model"] == best) | (table["baseline"] == best)]
    closest = verdicts.sentence(next(own[own["rival"] == second].itertuples()), comparison.loss, comparison.style)
    real = own["p_adjusted"] < ALPHA
    if real.all():
        return f"{best} is best, and its lead is real. {closest}"
    if own["p_adjusted"].isna().all():
        return f"{best} has the lowest {comparison.loss} here, but whether its lead is real cannot be tested. {closest}"
    beaten = f" It does beat {_names(own['rival'][real])}." if real.any() else ""
    return (
        f"There is no clear winner. {best} has the lowest {comparison.loss}, but its lead over "
        f"{_names(own['rival'][~real])} may be luck.{beaten} {closest}"
    )


def answer(table: pd.DataFrame, lead_ins: dict[str, str]) -> str:
    """One sentence a question, with the models grouped by verdict."""
    sentences = []
    for question, lead_in in lead_ins.items():
        groups = table[table["question"] == question].groupby(["verdict", "hint"], sort=False)["model"]
        ordered = sorted(groups, key=lambda group: (group[0][0] == INCONCLUSIVE, not group[0][1]))
        clauses = [_clause(verdict, hint, _names(models)) for (verdict, hint), models in ordered]
        if clauses:
            sentences.append(f"{lead_in}: {'; '.join(clauses)}.")
    return " ".join(sentences)


def _clause(verdict: str, hint: str, models: str) -> str:
    if hint:
        return f"doubtful for {models} ({hint}, though that may be chance)"
    if verdict.endswith(breaches.TOO_FEW):
        return f"overcautious for {models} ({breaches.TOO_FEW})"
    if verdict.startswith(FAULT):
        return f"no for {models} ({verdict.partition(': ')[2]})"
    return {
        WITHIN: f"yes for {models}",
        INCONCLUSIVE: f"too little evidence to say for {models}",
        NOT_JUDGED: f"cannot be judged for {models}",
    }[verdict]


def _names(models: pd.Series) -> str:
    names = list(models)
    return listing(
        names if len(names) <= MOST_NAMES else [*names[: MOST_NAMES - 1], f"{len(names) - MOST_NAMES + 1} others"]
    )


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
