"""Each repair on a forecaster whose spread is 0.6 times the truth, and after volatility doubles."""

import numpy as np

import gluonts_eval as ge
from benchmarks import designs
from benchmarks.tools import markdown, share
from gluonts_eval.recalibration.methods import METHODS

RUNS, DESIGN, SHOCK, GRACE = 10, designs.Design(365, 24), 200, 50


def held(panel):
    return ge.coverage(panel, levels=[0.9], by=None).table["coverage"][0]


def run():
    rng, found = np.random.default_rng(0), {method: [] for method in ("none", *METHODS)}
    for _ in range(RUNS):
        observed, paths = designs.calibrated(rng, DESIGN, 100)
        narrow = designs.panel_of(DESIGN, observed, {"model": 0.6 * paths})
        shocked = designs.panel_of(
            DESIGN, observed * np.where(np.arange(DESIGN.origins) < SHOCK, 1, 2)[:, None], {"model": paths}
        )
        for method, runs in found.items():
            first, second = (
                panel if method == "none" else ge.recalibrate(panel, method=method) for panel in (narrow, shocked)
            )
            runs.append([held(first), held(second.select(start=DESIGN.periods[SHOCK + GRACE]))])
    rows = []
    for method, runs in found.items():
        cells = (
            f"{share(np.mean(column))} ({share(min(column))} to {share(max(column))})"
            for column in zip(*runs, strict=True)
        )
        rows.append(
            {"Method": method} | dict(zip(("Spread times 0.6", "After volatility doubles"), cells, strict=True))
        )
    yield "repairs", markdown(rows)
