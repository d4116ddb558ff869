"""Comparisons in words."""

from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.engine.wording import Style, level_name, listing, p_text, percent, plural
from gluonts_eval.stats.inference import ALPHA

UNTESTED, NO_VARIANCE, LEVEL = "too few windows to test", "constant gap with no variance", "cannot be told apart"
IF_UNRELATED = ", if the series are unrelated"
MOST_SENTENCES = 6


def decide(table: pd.DataFrame, min_effect: float, *, across_items: bool) -> pd.Series:
    real, small = table["p_adjusted"] < ALPHA, (table["ci_low"] > -min_effect) & (table["ci_high"] < min_effect)
    large = (table["ci_high"] <= -min_effect) | (table["ci_low"] >= min_effect)
    side = np.where(table["difference"] < 0, "better", "worse").astype(object)
    words = np.select(
        [table["verdict"] == NO_VARIANCE, table["p_adjusted"].isna(), real & large, real & small, real, small],
        [
            NO_VARIANCE,
            UNTESTED,
            side,
            side + ", by too little to matter",
            side + ", perhaps by too little to matter",
            "equivalent",
        ],
        LEVEL,
    )
    return pd.Series(words + np.where(across_items & table["p_adjusted"].notna(), IF_UNRELATED, "").astype(object))


def sentence(row: Any, loss: str, style: Style) -> str:
    """One row of a comparison in words."""
    gap, low, high = style.gaps(row.difference, row.ci_low, row.ci_high, beside=row.loss)
    figures = f"{loss} {style.number(row.loss)} against {style.amount(row.baseline_loss)}, difference {gap}"
    if row.verdict == NO_VARIANCE:
        return f"{row.model} and {row.baseline} differ by a constant, which has no variance to test: {figures}."
    if row.verdict == UNTESTED:
        wins = f"; {row.model} wins {percent(row.win_rate, 0)} of windows" if hasattr(row, "win_rate") else ""
        return f"{row.model} against {row.baseline}, untested: {figures}{wins}."
    size = plural(row.n_origins, "origin") if hasattr(row, "n_origins") else plural(row.n_items, "item")
    adjusted = "adjusted " if row.p_adjusted != row.p_value else ""
    figures += f" (95% interval {low} to {high}, {adjusted}{p_text(row.p_adjusted)}, {size})"
    word, comma, rest = row.verdict.partition(",")
    if word in ("better", "worse"):
        return f"{row.model} is {word} than {row.baseline}{comma}{rest}: {figures}."
    if word == "equivalent":
        return f"{row.model} and {row.baseline} are equivalent for your purpose{comma}{rest}: {figures}."
    reach = (
        f" This run could have detected a difference of {style.amount(row.detectable, 2)}."
        if row.detectable > 0
        else ""
    )
    return f"{row.model} and {row.baseline} {row.verdict}: {figures}.{reach}"


def summary(
    table: pd.DataFrame,
    overall: pd.DataFrame,
    board: pd.DataFrame,
    loss: str,
    style: Style,
    across: str,
    confidence: float,
) -> list[str]:
    shown = overall
    if len(overall) > MOST_SENTENCES:
        leader = board["model"].iloc[0]
        shown = overall[(overall["model"] == leader) | (overall["baseline"] == leader)]
        shown = shown.loc[shown["difference"].abs().nsmallest(MOST_SENTENCES).index]
    sentences = [sentence(row, loss, style) for row in shown.itertuples()]
    if len(table) > len(shown):
        real = (table["p_adjusted"] < ALPHA).sum()
        sentences.append(f"Of the table's {len(table):,} rows, {real:,} show a real difference.")
    if len(board) > 2 and board["p_value"].notna().all():
        kept = listing(board["model"][board["in_confidence_set"]])
        assumption = IF_UNRELATED if across == "items" else ""
        sentences.append(f"With {level_name(confidence)} confidence the best model is among: {kept}{assumption}.")
    return sentences
