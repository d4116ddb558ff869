"""Several checks' rows together: which of them decides, and how they are shown."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.checks.base import Check
from gluonts_eval.checks.status import (
    FAULT,
    GRAVITY,
    NOT_JUDGED,
    OVERSTATES_RISK,
    PASS,
    TOO_DEEP,
    TOO_MANY,
    UNDERSTATES_RISK,
)
from gluonts_eval.engine.tally import Tally
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.present.formats import capital, percent, some
from gluonts_eval.present.result import stacked
from gluonts_eval.present.table import Cell, ranges


def rows_by_level(checks: Sequence[Any], tally: Tally, forms: Mapping[str, Form]) -> pd.DataFrame:
    """For checks that differ in their `level`: a row for each model, level and group, in that order."""
    table = stacked(check.table(tally, forms, level=check.level) for check in checks)
    table = table.iloc[np.argsort(pd.factorize(table["model"])[0], kind="stable")].reset_index(drop=True)
    return table[["model", "level", *table.columns.drop(["model", "level"])]]


def rows_of(
    tally: Tally,
    forms: Mapping[str, Form],
    main: Callable[[Form], Sequence[Check]],
    further: Sequence[Check],
    alpha: float,
) -> pd.DataFrame:
    """The rows of each form's `main` checks, and of the `further` ones.

    The worst of several checks looks worse than it is, so those of each kind share the risk `alpha`.
    """
    alphas = alpha / len(main(next(iter(forms.values())))), alpha / max(len(further), 1)
    own: dict[Check, dict[str, Form]] = {}
    for model, form in forms.items():
        for check in main(form):
            own.setdefault(check, {})[model] = form
    tables = [check.table(tally, own[check], alphas[0], is_main=True, confidence=1 - alphas[0]) for check in own]
    for check in further:
        if others := {model: form for model, form in forms.items() if model not in own.get(check, ())}:
            tables.append(check.table(tally, others, alphas[1], is_main=False, confidence=1 - alphas[1]))
    return stacked(tables)


def deciding_rows(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """For each value of the `keys`, the row with the gravest status. One that is not main counts only with a fault.

    Of rows that are as grave, one that understates the risk goes first; and then the `likeliest` cause, if given.
    A VaR that is unsafe goes before all, so that too much caution elsewhere cannot hide it.
    """
    groups = rows.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
    counts = rows["is_main"] | (rows["fault"] != "")
    is_likeliest = rows["fault"] == rows["likeliest"] if "likeliest" in rows else ~counts
    overstates, is_unsafe = rows["fault"].isin(OVERSTATES_RISK), rows["fault"].isin([TOO_MANY, TOO_DEEP])
    order = np.lexsort([~is_likeliest, overstates, rows["status"].map(GRAVITY), ~is_unsafe, ~counts, groups])
    return rows.iloc[order[np.diff(groups[order], prepend=-1) != 0]].reset_index(drop=True)


def estimate_cells(rows: pd.DataFrame) -> list[Cell]:
    """Each row's figure with its status."""
    cells = []
    for estimate, promised, status in zip(rows["estimate"], rows["promised"], rows["status"], strict=True):
        cells.append(
            Cell(as_figure(estimate, promised), (estimate,), status) if np.isfinite(estimate) else Cell("", (), status)
        )
    return cells


def range_cells(rows: pd.DataFrame, low: str = "ci_low", high: str = "ci_high") -> list[Cell]:
    each = zip(rows[low], rows[high], rows["promised"], strict=True)
    return [ranges([first], [last], partial(as_figure, promised=promised))[0] for first, last, promised in each]


def as_figure(value: float, promised: float) -> str:
    """A figure that should be 1 is a ratio, and any other a share."""
    return f"{value:.2f}" if promised == 1 else percent(value)


def headline_of(rows: pd.DataFrame, subject: str, is_grouped: bool = False) -> str:
    """What was found in each model's pooled rows. The table below it may be grouped, and then differ."""
    return _finding(rows, subject) + " That is for all groups together." * is_grouped


def _finding(rows: pd.DataFrame, subject: str) -> str:
    flagged = rows[rows["fault"] != ""]
    if len(flagged):
        found = deciding_rows(flagged.assign(is_main=True), ["model"]).groupby(["status", "fault"], sort=False)["model"]
        return " ".join(f"{capital(status)} for {some(models)}: {fault}." for (status, fault), models in found)
    if (rows["status"] == PASS).all():
        return f"The {subject} is within tolerance."
    if (rows["status"] == NOT_JUDGED).all():
        return f"The {subject} is not judged: {rows['reason'].iloc[0]}."
    return f"No fault was found in the {subject}, but not every fault is ruled out."


def understates_risk(rows: pd.DataFrame) -> pd.Series:
    return rows["fault"].isin(UNDERSTATES_RISK)


def has_failed(rows: pd.DataFrame) -> pd.Series:
    """Whatever acts on a fault acts on a warning of understated risk too, since waiting for proof costs money."""
    return (rows["status"] == FAULT) | understates_risk(rows)
