"""The monitor's evidence over time."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gluonts_eval.errors import InputError
from gluonts_eval.present.drawing import COLOURS, GREY, label_panels, panels, plain, positions

SHADE, LEAST_SHOWN = "#f9dcd0", 1e-3


def evidence_over_time(
    evidence: pd.DataFrame, history: pd.DataFrame, models: Sequence[str], alarm: float, ax: Axes | None
) -> Figure:
    """`evidence` has a column for each (model, check); `history` has a row for each alarm."""
    models = [model for model in models if any(key[0] == model for key in evidence)]
    if not models:
        raise InputError("Nothing could be checked yet, so there is no evidence to draw. Wait for more outcomes.")
    colours = dict(zip(dict.fromkeys(check for _, check in evidence), COLOURS, strict=False))
    grid = panels(len(models), ax, columns=1 if len(models) <= 4 else 3, height=2.2, sharex=True, sharey=True)
    for axes, model in zip(grid, models, strict=True):
        own, times = history[history["model"] == model], pd.Series(positions(axes, evidence.index), evidence.index)
        for check, values in evidence[model].items():
            axes.plot(times, values.clip(LEAST_SHOWN), color=colours[check], lw=1.2, marker=".", markevery=[-1])
        for row in own.itertuples():
            axes.axvspan(times[row.raised], times.iloc[-1] if row.alarm else times[row.cleared], color=SHADE, zorder=0)
        axes.axhline(alarm, color=GREY, ls="--", lw=1)
        axes.set(yscale="log", ylim=(LEAST_SHOWN, 20 * alarm))
        axes.set_yticks([0.01, 1, alarm], ["0.01", "1", f"{alarm:g}"])
        axes.minorticks_off()
        state = "in alarm" if own["alarm"].any() else "alarm has passed" if len(own) else "no alarm"
        axes.set_title(plain(f"{model}: {state}", 60 if len(models) <= 4 else 26), fontsize=10, loc="left")

    handles: list[Line2D | Patch] = [Line2D([], [], color=colour, label=check) for check, colour in colours.items()]
    handles += [Line2D([], [], color=GREY, ls="--", label="alarm line"), Patch(color=SHADE, label="in alarm")]
    figure = label_panels(grid, "Forecast origin", "Evidence of a fault")
    if ax is None:
        figure.legend(handles=handles, loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    else:
        ax.legend(handles=handles, fontsize=8)
    return figure
