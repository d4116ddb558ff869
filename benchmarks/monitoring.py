"""The monitor: its false alarms in a year of looks, and how soon it sees a storm that the model does not."""

import numpy as np
import pandas as pd

import gluonts_eval as ge
from benchmarks import designs
from benchmarks.tools import markdown, share

CALM_DAYS, STORM_DAYS, SAMPLES, STORMS = 60, 60, 50, 21
# The stride, and the number of runs. A year's run holds two models.
CASES = {"Daily windows": (24, 75), "Overlapping, every 12 hours": (12, 30)}


class Forecaster:
    """Knows the law of the simulated market, and reuses its draws, which are slow to make, across runs."""

    def __init__(self, rng, samples=SAMPLES, spare=2000):
        self.rng, self.draws = rng, designs.true_paths(rng, np.zeros(spare), samples)

    def paths(self, state):
        """(asset, origin, sample, step). Today's volatility only rescales a path."""
        chosen = self.rng.integers(len(self.draws), size=(designs.ASSETS, len(state)))
        sizes = np.exp(0.4 * state[:, None, None] * 0.98 ** np.arange(1, designs.STEPS + 1))
        return self.draws[chosen] * sizes.astype(np.float32)


def false_alarms(rng, stride, years, days=365):
    """For each year, the checks of a calibrated model that were ever in alarm. Its rival is as good."""
    design, forecaster = designs.Design(days * 24 // stride, stride), Forecaster(rng)
    found = []
    for _ in range(years):
        observed, state = designs.market(rng, design)
        models = {name: forecaster.paths(state) for name in ("model", "rival")}
        history = ge.monitor(designs.panel_of(design, observed, models), baseline="rival").history
        found += [set(history["check"][history["model"] == name]) for name in models]
    return found


def delays(rng, stride, runs, factor):
    """The days from the start of a storm until an alarm is known; infinite if none comes."""
    design, forecaster = designs.Design((CALM_DAYS + STORM_DAYS) * 24 // stride, stride), Forecaster(rng)
    start, found = design.periods[0] + 24 * CALM_DAYS, []
    stormy = design.starts[:, None] + np.arange(designs.STEPS) >= 24 * CALM_DAYS
    for _ in range(runs):
        observed, state = designs.market(rng, design)
        panel = designs.panel_of(design, observed * np.where(stormy, factor, 1), {"model": forecaster.paths(state)})
        known = ge.monitor(panel).history["known"]
        first = known[known > start].min()
        found.append(np.inf if pd.isna(first) else (first - start).n / 24)
    return np.array(found)


def run():
    rng, rows = np.random.default_rng(0), []
    for name, (stride, years) in CASES.items():
        found = false_alarms(rng, stride, years)
        row = {"Schedule": name, "Years": len(found), "With any false alarm (%)": share(np.mean([*map(bool, found)]))}
        for factor in (2, 1.5):
            row[f"Days to an alarm, volatility x {factor}"] = f"{np.median(delays(rng, stride, STORMS, factor)):g}"
        rows.append(row)
    yield "monitoring", markdown(rows)
