"""The critical-difference diagram (Demšar, 2006), with bars from pairwise tests (Benavoli and others, 2016)."""

from collections.abc import Collection, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gluonts_eval.errors import require_count
from gluonts_eval.present.drawing import canvas, figure_of, plain
from gluonts_eval.present.formats import COLOURS, GREY

BAR_GAP = 0.45


def tied_runs(models: Sequence[str], ties: Collection[frozenset[str]]) -> list[tuple[int, int]]:
    """The first and last position of each longest run of neighbours in which every pair ties."""
    runs: list[tuple[int, int]] = []
    for first in range(len(models)):
        last = first
        while last + 1 < len(models) and all({each, models[last + 1]} in ties for each in models[first : last + 1]):
            last += 1
        if last > first and (not runs or last > runs[-1][1]):
            runs.append((first, last))
    return runs


def diagram(
    ranks: pd.Series, ties: set[frozenset[str]], bold: set[str], label: str, caption: str, top: int, ax: Axes | None
) -> Figure:
    require_count("top", top, 2)
    shown = ranks.sort_values(kind="stable")[:top]
    runs, on_left = tied_runs(list(shown.index), ties), (len(shown) + 1) // 2
    first_row = BAR_GAP * len(runs) + 0.9
    depth = first_row + on_left - 0.4
    ax = canvas(ax, 1.1 + 0.26 * depth)
    low, high = (1, len(ranks)) if len(shown) == len(ranks) else (int(shown.min()), int(shown.max()) + 1)
    margin = 0.04 * (high - low)

    for position, (model, rank) in enumerate(shown.items()):
        is_left = position < on_left
        row = first_row + (position if is_left else len(shown) - 1 - position)
        edge = low - margin if is_left else high + margin
        ax.plot([rank, rank, edge], [0, row, row], color=GREY, lw=0.8)
        name = plain(model, 200)
        text, side = (f"{name} ({rank:.2f}) ", "right") if is_left else (f" {name} ({rank:.2f})", "left")
        ax.text(edge, row, text, ha=side, va="center", fontsize=9, weight="bold" if model in bold else "normal")
    for level, (first, last) in enumerate(runs, 1):
        members = shown.iloc[first : last + 1]
        ax.plot(members, [BAR_GAP * level] * len(members), color=COLOURS[0], lw=3, marker="o", markersize=4)

    ax.set(xlim=(low - margin, high + margin), ylim=(depth, 0), yticks=[])
    ticks = MaxNLocator(12, integer=True).tick_values(low, high)
    ax.set_xticks([tick for tick in ticks if low <= tick <= high])
    ax.xaxis.tick_top()
    ax.grid(False)
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set(visible=True, bounds=(low, high))
    part = f": the best {len(shown)} of {len(ranks)} models" if len(shown) < len(ranks) else ""
    ax.set_title(plain(label + part, 90), fontsize=10)
    ax.set_xlabel(caption, fontsize=8, color=GREY)
    return figure_of(ax)
