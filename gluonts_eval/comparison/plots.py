"""Plots of comparisons."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gluonts_eval.engine import plotting
from gluonts_eval.stats import hac
from gluonts_eval.stats.inference import ALPHA

if TYPE_CHECKING:
    from gluonts_eval.comparison.result import Comparison
    from gluonts_eval.comparison.rises import Direction

MOST_LAGS = 40


def differences(result: "Comparison", ax: Axes | None) -> Figure:
    table, style = result.table, result.style
    if plotting.groups_of(table) == ["horizon"]:
        return by_horizon(result, ax)
    ends = (table[column] * style.factor for column in ("difference", "ci_low", "ci_high"))
    ax = plotting.dots(ax, table, table["model"] + " vs " + table["baseline"], style, *ends)
    ax.axvline(0, color=plotting.GREY, ls="--", lw=1)
    ax.set_xlabel(_label(result, "Difference in") + "\nLeft of zero: the first model is better")
    return plotting.figure_of(ax)


def matrix(result: "Comparison", ax: Axes | None) -> Figure:
    models = list(result.leaderboard["model"])
    ax = plotting.canvas(ax, 2.6 + 0.3 * len(models))
    gaps = np.full((len(models), len(models)), np.nan)
    for row in result.overall.itertuples():
        a, b, gap = models.index(row.model), models.index(row.baseline), row.difference * result.style.factor
        for down, across, sign in ((a, b, 1), (b, a, -1)):
            gaps[down, across] = sign * gap
            number = result.style.gaps(sign * row.difference, beside=row.loss)[0] if len(models) <= 10 else ""
            ax.text(
                across, down, number + ("*" if row.p_adjusted < ALPHA else ""), ha="center", va="center", fontsize=9
            )
    # A wide colour range keeps every cell light enough for black text.
    reach = 1.8 * np.nanmax(np.abs(gaps)) or 1
    ax.imshow(gaps, cmap="PuOr_r", vmin=-reach, vmax=reach, aspect="auto")
    names = [plotting.plain(model, 24) for model in models]
    ax.set_xticks(range(len(models)), names, rotation=30, ha="right")
    ax.set_yticks(range(len(models)), names)
    ax.set_title(
        _label(result, "Row minus column in") + "\nPurple: the row is better. *: a real difference.", fontsize=10
    )
    ax.grid(False)
    return plotting.figure_of(ax)


def by_horizon(result: "Comparison", ax: Axes | None) -> Figure:
    ax, table, reference = plotting.canvas(ax), result.by_horizon, _reference(result)
    for model, rows in table[table["baseline"] == reference].groupby("model", sort=False):
        gap, low, high = (rows[column] * result.style.factor for column in ("difference", "ci_low", "ci_high"))
        plotting.line(ax, rows["horizon"], gap, result.style, model, low, high)
    return _against_reference(ax, result, "Steps ahead", _label(result, "Difference in"))


def cumulative(result: "Comparison", ax: Axes | None) -> Figure:
    ax = plotting.canvas(ax)
    for model, gap in _gaps(result).items():
        plotting.line(ax, gap.index, gap.cumsum() * result.style.factor, result.style, model)
    return _against_reference(ax, result, "Forecast origin", _label(result, "Summed difference in"))


def autocorrelation(result: "Comparison", ax: Axes | None) -> Figure:
    ax, origins = plotting.canvas(ax), len(result.losses)
    lags = min(MOST_LAGS, origins // 3)
    for model, gap in _gaps(result).items():
        plotting.line(ax, np.arange(lags) + 1, hac.autocorrelation(gap.to_numpy(), lags), result.style, model)
    ax.axhspan(-1.96 / np.sqrt(origins), 1.96 / np.sqrt(origins), color=plotting.BAND, zorder=0)
    figure = _against_reference(ax, result, "Origins apart", "Autocorrelation of\nthe loss difference")
    ax.set_title(plotting.plain(f"Against {_reference(result)}; grey is what chance allows"), fontsize=10)
    return figure


def roc(result: "Direction", ax: Axes | None) -> Figure:
    ax = plotting.canvas(ax, 4.2, 6)
    for model, rows in result.roc.groupby("model", sort=False):
        plotting.line(ax, rows["false_positive_rate"], rows["true_positive_rate"], result.style, model)
    ax.plot([0, 1], [0, 1], color=plotting.GREY, ls="--", lw=1)
    ax.set_title(f"ROC: outcomes above {result.event}; the diagonal is chance", fontsize=10)
    plotting.legend(ax, result.style, result.table["model"].unique())
    return plotting.label_panels([ax], "False positive rate", "True positive rate")


def _reference(result: "Comparison") -> str:
    return result.overall["baseline"].value_counts().index[0]


def _gaps(result: "Comparison") -> pd.DataFrame:
    reference = _reference(result)
    return result.losses.drop(columns=reference).sub(result.losses[reference], axis=0)


def _label(result: "Comparison", prefix: str) -> str:
    unit = f" ({result.style.unit})" if result.style.unit else ""
    return plotting.plain(f"{prefix} {result.loss}{unit}", 44)


def _against_reference(ax: Axes, result: "Comparison", across: str, up: str) -> Figure:
    ax.axhline(0, color=plotting.GREY, ls="--", lw=1)
    ax.set_title(plotting.plain(f"Below zero: better than {_reference(result)}"), fontsize=10)
    plotting.legend(ax, result.style, list(_gaps(result)))
    return plotting.label_panels([ax], across, up)
