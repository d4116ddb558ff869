"""Charts of comparisons."""

from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.present.chart import Chart, Trace, lines_by_model
from gluonts_eval.present.charts.rows import ALONG
from gluonts_eval.present.formats import GREY, Style
from gluonts_eval.stats.inference import ALPHA


def gap_by_step(rows: pd.DataFrame, reference: str, loss: str, style: Style) -> Chart:
    """`rows` are each model's against the `reference`."""
    gap, low, high = (rows[column] * style.factor for column in ("difference", "ci_low", "ci_high"))
    traces, reading = (
        lines_by_model(rows, "horizon", gap, style, low, high),
        f"Above zero, {reference} did better at that step.",
    )
    return Chart(
        f"Each model's {loss} less that of {reference}", ALONG["horizon",], style.axis("Difference"), traces, 0, reading
    )


def gap_over_time(losses: pd.DataFrame, reference: str, loss: str, style: Style) -> Chart:
    """`losses` are by origin, with a column for each model."""
    gaps = losses.drop(columns=reference).sub(losses[reference], axis=0).cumsum() * style.factor
    traces = [Trace("line", gaps.index, gaps[model], style.colour(model), model) for model in gaps]
    reading = f"A line rises while {reference} does better. Jumps mean that a few windows decided it."
    return Chart(
        f"Each model's {loss} less that of {reference}, added up",
        ALONG["origin",],
        style.axis("Summed difference"),
        traces,
        0,
        reading,
    )


def roc(curves: pd.DataFrame, event: str, style: Style) -> Chart:
    traces = lines_by_model(curves, "false_positive_rate", curves["true_positive_rate"], style)
    chance = Trace("line", [0.0, 1.0], [0, 1], GREY, "chance")
    return Chart(f"ROC: outcomes above {event}", "False positive rate", "True positive rate", [*traces, chance])


def matrix(pairs: pd.DataFrame, models: list[str], loss: str, style: Style, ax: Any) -> Any:
    """`pairs` hold each pair both ways round."""
    from gluonts_eval.present.drawing import canvas, figure_of, plain

    ax = canvas(ax, 2.6 + 0.3 * len(models))
    gaps = np.full((len(models), len(models)), np.nan)
    for row in pairs.itertuples():
        down, across = models.index(row.model), models.index(row.baseline)
        gaps[down, across] = row.difference * style.factor
        number = style.gaps(row.difference, beside=row.loss)[0] if len(models) <= 10 else ""
        ax.text(across, down, number + "*" * (row.p_adjusted < ALPHA), ha="center", va="center", fontsize=9)
    # A wide colour range keeps every cell light enough for black text.
    reach = 1.8 * np.nanmax(np.abs(gaps)) or 1
    ax.imshow(gaps, cmap="PuOr_r", vmin=-reach, vmax=reach, aspect="auto")
    names = [plain(model, 24) for model in models]
    ax.set_xticks(range(len(models)), names, rotation=30, ha="right")
    ax.set_yticks(range(len(models)), names)
    title = plain(style.axis(f"Row minus column in {loss}"))
    ax.set_title(f"{title}\nPurple: the row is better. *: more than luck.", fontsize=10)
    ax.grid(False)
    return figure_of(ax)
