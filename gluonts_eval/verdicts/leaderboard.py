"""What is shown first: a row a model, with its accuracy and its main verdicts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare.pairs import marks_of
from gluonts_eval.analysis.compare.result import gap_cells
from gluonts_eval.checks.findings import has_failed
from gluonts_eval.checks.status import NOT_JUDGED
from gluonts_eval.engine.spans import STEPS
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import step_name
from gluonts_eval.present.formats import labels, plural, some
from gluonts_eval.present.result import rows_with, stacked
from gluonts_eval.present.table import Cell, Table, amounts, with_field
from gluonts_eval.verdicts.evidence import Evidence
from gluonts_eval.verdicts.judging import Answer
from gluonts_eval.verdicts.recommendations import ranking
from gluonts_eval.verdicts.uses import PORTFOLIO, uses_of

ON_RAW = "on raw"


def shown_answers(found: Evidence) -> list[Answer]:
    """Of a portfolio's questions, only the one on which a model is chosen for it."""
    own = [answer for answer in found.answers if answer.question.in_leaderboard and not answer.span.is_portfolio]
    return own + [use.main for use in uses_of(found.answers) if use.name == PORTFOLIO]


def leaderboard(found: Evidence, verdicts: pd.DataFrame, repairs: pd.DataFrame) -> pd.DataFrame:
    """A repaired model follows its raw one, and has only a `gap` against that: its loss may be of other windows."""
    board = ranking(found)
    repairs = repairs[repairs["repaired"].isin(verdicts["model"])]
    if len(repairs):
        repaired = pd.DataFrame({"model": repairs["repaired"], "gap": repairs["loss_change"], "outcome": ON_RAW})
        places = np.r_[np.arange(len(board)), pd.Index(board["model"]).get_indexer(repairs["model"])]
        board = stacked([board, repaired])
        board = board.iloc[np.argsort(places, kind="stable")].reset_index(drop=True)
    statuses = verdicts.pivot_table("status", "model", "question", aggfunc="first")
    return board.assign(
        **{a.name: board["model"].map(statuses[a.name]).fillna(NOT_JUDGED) for a in shown_answers(found)}
    )


def leaderboard_table(board: pd.DataFrame, found: Evidence, verdicts: pd.DataFrame) -> Table:
    style, loss = found.results[STEPS].scores.style, "fair CRPS"
    is_raw = board["outcome"] != ON_RAW
    if found.comparison is not None and is_raw.sum() > 1:
        style, loss = found.comparison.style, found.comparison.loss
    losses = [cell if cell.values else Cell("") for cell in amounts(board["loss"], style)]
    marks = marks_of(board["loss"].where(is_raw), board["outcome"])
    columns = {"model": board["model"], style.axis(loss).replace(" (", "\n("): with_field(losses, mark=marks)}
    if board["gap"][1:].notna().any():
        gaps = gap_cells(board.assign(relative_gain=-board["gap"]))
        columns[f"against\n{board['model'][0]}" if is_raw.sum() > 1 else "change"] = [Cell(""), *gaps[1:]]
    shown = shown_answers(found)
    places: list[str] = []
    for answer in shown:
        rows = rows_with(verdicts, question=answer.name).set_index("model").reindex(board["model"])
        rows = rows.fillna({"status": NOT_JUDGED, "item": "", "horizon": 0})
        own = [item or (step and f"step {step:.0f}") for item, step in zip(rows["item"], rows["horizon"], strict=True)]
        columns[answer.heading] = with_field(answer.cells(rows), note=["*" if place else "" for place in own])
        places += filter(None, own)
    notes = ["VaR is shown as its breaches over those expected."] if any(a.question.of_risk for a in shown) else []
    notes += [f"* Of one series or step alone: {some(dict.fromkeys(places))}."] if places else []
    return Table.of(scope_of(found.panel), columns, [" ".join(notes), _also(found.answers, shown, verdicts)])


def _also(answers: Sequence[Answer], shown: Sequence[Answer], verdicts: pd.DataFrame) -> str:
    """The faults and warnings of models whose own row shows no failure."""
    labels = {answer.name: answer.label for answer in answers if answer not in shown}
    is_hidden = verdicts["question"].isin(labels)
    seem_sound = ~verdicts["model"].isin(verdicts["model"][has_failed(verdicts) & ~is_hidden])
    flagged = verdicts[is_hidden & seem_sound & (verdicts["fault"] != "")]
    clauses = [f"the {labels[row.question]} of {row.model} ({row.verdict})" for row in flagged.itertuples()]
    return f"Not shown: {some(clauses, 3)}." if clauses else ""


def scope_of(panel: Panel) -> str:
    """What was tested, in one line."""
    series = panel.items[0] if len(panel.items) == 1 else f"{len(panel.items):,} series"
    most = "" if len(panel) == panel.windows * len(panel.items) else "up to "
    windows = f"{most}{plural(panel.windows, 'window')} of {plural(panel.about.steps[-1], 'step')}"
    starts = " to ".join(dict.fromkeys(labels(panel.origins[[0, -1]])))
    return f"{series}, {windows} of {step_name(panel.freq)}, from {starts}"
