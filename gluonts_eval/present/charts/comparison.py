"""Plots of comparisons."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gluonts_eval.present import drawing
from gluonts_eval.present.formats import Style
from gluonts_eval.stats import hac
from gluonts_eval.stats.inference import ALPHA

MOST_LAGS = 40


def differences(table: pd.DataFrame, loss: str, style: Style, ax: Axes | None) -> Figure:
    ends = (table[column] * style.factor for column in ("difference", "ci_low", "ci_high"))
    ax = drawing.dots(ax, table, table["model"] + " vs " + table["baseline"], style, *ends)
    ax.axvline(0, color=drawing.GREY, ls="--", lw=1)
    ax.set_xlabel(_label(loss, style, "Difference in") + "\nLeft of zero: the first model is better")
    return drawing.figure_of(ax)


def matrix(overall: pd.DataFrame, models: list[str], loss: str, style: Style, ax: Axes | None) -> Figure:
    ax = drawing.canvas(ax, 2.6 + 0.3 * len(models))
    gaps = np.full((len(models), len(models)), np.nan)
    for row in overall.itertuples():
        a, b, gap = models.index(row.model), models.index(row.baseline), row.difference * style.factor
        for down, across, sign in ((a, b, 1), (b, a, -1)):
            gaps[down, across] = sign * gap
            number = style.gaps(sign * row.difference, beside=row.loss)[0] if len(models) <= 10 else ""
            ax.text(
                across, down, number + ("*" if row.p_adjusted < ALPHA else ""), ha="center", va="center", fontsize=9
            )
    # A wide colour range keeps every cell light enough for black text.
    reach = 1.8 * np.nanmax(np.abs(gaps)) or 1
    ax.imshow(gaps, cmap="PuOr_r", vmin=-reach, vmax=reach, aspect="auto")
    names = [drawing.plain(model, 24) for model in models]
    ax.set_xticks(range(len(models)), names, rotation=30, ha="right")
    ax.set_yticks(range(len(models)), names)
    ax.set_title(
        _label(loss, style, "Row minus column in") + "\nPurple: the row is better. *: more than luck.", fontsize=10
    )
    ax.grid(False)
    return drawing.figure_of(ax)


def by_horizon(table: pd.DataFrame, reference: str, loss: str, style: Style, ax: Axes | None) -> Figure:
    ax, table = drawing.canvas(ax), table[table["baseline"] == reference]
    for model, rows in table.groupby("model", sort=False):
        gap, low, high = (rows[column] * style.factor for column in ("difference", "ci_low", "ci_high"))
        drawing.line(ax, rows["horizon"], gap, style, model, low, high)
    return _against_reference(
        ax, table["model"].unique(), reference, style, "Steps ahead", _label(loss, style, "Difference in")
    )


def cumulative(losses: pd.DataFrame, reference: str, loss: str, style: Style, ax: Axes | None) -> Figure:
    ax = drawing.canvas(ax)
    for model, gap in _gaps(losses, reference).items():
        drawing.line(ax, gap.index, gap.cumsum() * style.factor, style, model)
    return _against_reference(
        ax,
        losses.columns.drop(reference),
        reference,
        style,
        "Forecast origin",
        _label(loss, style, "Summed difference in"),
    )


def autocorrelation(losses: pd.DataFrame, reference: str, style: Style, ax: Axes | None) -> Figure:
    ax, origins = drawing.canvas(ax), len(losses)
    lags = min(MOST_LAGS, origins // 3)
    for model, gap in _gaps(losses, reference).items():
        drawing.line(ax, np.arange(lags) + 1, hac.autocorrelation(gap.to_numpy(), lags), style, model)
    ax.axhspan(-1.96 / np.sqrt(origins), 1.96 / np.sqrt(origins), color=drawing.BAND, zorder=0)
    figure = _against_reference(
        ax, losses.columns.drop(reference), reference, style, "Origins apart", "Autocorrelation of\nthe loss difference"
    )
    ax.set_title(drawing.plain(f"Against {reference}; grey is what chance allows"), fontsize=10)
    return figure


def roc(curves: pd.DataFrame, event: str, style: Style, ax: Axes | None) -> Figure:
    ax = drawing.canvas(ax, 4.2, 6)
    for model, rows in curves.groupby("model", sort=False):
        drawing.line(ax, rows["false_positive_rate"], rows["true_positive_rate"], style, model)
    ax.plot([0, 1], [0, 1], color=drawing.GREY, ls="--", lw=1)
    ax.set_title(f"ROC: outcomes above {event}; the diagonal is chance", fontsize=10)
    drawing.legend(ax, style, curves["model"].unique())
    return drawing.label_panels([ax], "False positive rate", "True positive rate")


def _gaps(losses: pd.DataFrame, reference: str) -> pd.DataFrame:
    return losses.drop(columns=reference).sub(losses[reference], axis=0)


def _label(loss: str, style: Style, prefix: str) -> str:
    unit = f" ({style.unit})" if style.unit else ""
    return drawing.plain(f"{prefix} {loss}{unit}", 44)


def _against_reference(ax: Axes, models: Sequence[str], reference: str, style: Style, across: str, up: str) -> Figure:
    ax.axhline(0, color=drawing.GREY, ls="--", lw=1)
    ax.set_title(drawing.plain(f"Below zero: better than {reference}"), fontsize=10)
    drawing.legend(ax, style, models)
    return drawing.label_panels([ax], across, up)
