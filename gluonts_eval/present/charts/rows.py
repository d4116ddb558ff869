"""A figure for each row of a table, as a dot with its interval. Of many rows, it shows the worst."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.present.chart import Chart, figure_from, lines_by_model
from gluonts_eval.present.formats import BLACK, Style
from gluonts_eval.stats.arrays import Array

MOST_DOTS = 40

# The groupings whose groups follow one another, and what their axis is called.
ALONG = {("horizon",): "Steps ahead", ("origin",): "Start of the window"}


def row_names(table: pd.DataFrame, names: pd.Series, style: Style) -> list[str]:
    for column in style.groups:
        names = names + (", step " if column == "horizon" else ", ") + table[column].astype(str)
    return list(names)


def not_judged(table: pd.DataFrame) -> Array:
    """Which rows have no verdict. A table of scores gives none, and so lacks none."""
    if "outcome" in table:
        return table["p_adjusted"].isna().to_numpy()
    return (table["status"] == "not judged").to_numpy() if "status" in table else np.zeros(len(table), bool)


def worst_rows(table: pd.DataFrame, badness: Any, most: int) -> Array:
    """The positions of all rows if they fit; else of each model's worst, with proven faults first."""
    if len(table) <= most:
        return np.arange(len(table))
    proven = (table["status"] == "fault").to_numpy() if "status" in table else np.zeros(len(table), bool)
    order = np.lexsort([-np.asarray(badness, float), ~proven])
    models = pd.factorize(table["model"])[0]
    # The models take turns, or a weak baseline would fill the plot.
    turns = pd.Series(order).groupby(models[order]).cumcount()
    chosen = order[np.argsort(turns.to_numpy(), kind="stable")[:most]]
    return chosen[np.argsort(models[chosen], kind="stable")]


def selection(count: int, unjudged: Array) -> str:
    """What a plot of `count` rows leaves out, and how many of all rows have no verdict."""
    parts = [f"The worst {count} of {len(unjudged):,} rows."] if count < len(unjudged) else []
    if unjudged.all():
        parts.append("No row is judged.")
    elif unjudged.any():
        parts.append(f"Not judged: {unjudged.sum():,}.")
    return " ".join(parts)


def dots(
    ax: Any,
    table: pd.DataFrame,
    names: pd.Series,
    style: Style,
    label: str,
    figures: Sequence[Any],
    badness: Any,
    rule: float | None = None,
) -> Any:
    """`figures` are the values and perhaps their intervals' two ends. A row that is not judged is hollow."""
    from gluonts_eval.present.drawing import canvas, figure_of, plain

    (value, *ends), texts = np.asarray(figures, float), row_names(table, names, style)
    rows, unjudged = worst_rows(table, badness, MOST_DOTS), not_judged(table) | np.isnan(value)
    ax = canvas(ax, 1.1 + min(0.32 * len(rows), 1 + 0.2 * len(rows)))
    for place, row in enumerate(rows):
        ink = style.colour(table["model"].iloc[row])
        ax.plot([end[row] for end in ends], [place] * len(ends), color=ink, lw=2)
        ax.plot(value[row], place, "o", color=ink, mfc="white" if unjudged[row] else ink)
        if unjudged[row] and not unjudged.all():
            texts[row] += " (not judged)"
    if rule is not None:
        ax.axvline(rule, color=BLACK, ls="--", lw=1)
    ax.set_yticks(range(len(rows)), [plain(texts[row], 44) for row in rows])
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel="\n".join(map(plain, label.splitlines())))
    ax.set_title(selection(len(rows), unjudged), fontsize=9, loc="right")
    return figure_of(ax)


def by_group(ax: Any, table: pd.DataFrame, values: pd.Series, style: Style, label: str) -> Any:
    """A line for each model over steps or origins; for other groupings, a row for each group."""
    if style.groups not in ALONG:
        return dots(ax, table, table["model"], style, label, [values], -values if values.name == "skill" else values)
    return figure_from(
        [Chart("", ALONG[style.groups], label, lines_by_model(table, style.groups[0], values, style))], ax
    )
