"""Two methods whose trainings differ: false alarms and power with one seed each, and with several."""

import numpy as np
import pandas as pd

import gluonts_eval as ge
from benchmarks.tools import markdown, share
from gluonts_eval.panel.combining import as_seeds

WINDOWS, STEPS, SEED_SPREAD, RUNS = 60, 12, 0.25, 600


def rates(seeds, handicap, runs, both=True):
    """How often `compare` finds a difference, and its confidence set drops a model.

    Each training errs by a bias of its own, drawn around 0.5 standard deviations; one method's by `handicap` more.
    Unless `both`, the other is a baseline with no seed, whose bias is the same on average.
    """
    rng, found = np.random.default_rng(seeds), []
    origins = pd.period_range("2024-01-01", periods=WINDOWS * STEPS, freq="h")[::STEPS]
    for _ in range(runs):
        observed, trainings = rng.standard_normal((2, WINDOWS, STEPS)), []
        for biases in rng.normal([0.5, 0.5 + handicap], SEED_SPREAD, (seeds, 2)):
            if not both:
                biases[0] = 0.5
            points = {name: np.full((2, WINDOWS, 1, STEPS), bias) for name, bias in zip("ab", biases, strict=True)}
            trainings.append(ge.Panel.from_arrays(observed, points, origins=origins).contents)
        result = ge.compare(ge.Panel(as_seeds(trainings, {"a": seeds if both else 1, "b": seeds})))
        found.append([result.table["p_value"][0] < 0.05, not result.leaderboard["in_confidence_set"].all()])
    return np.mean(found, axis=0)


def run():
    rows = []
    for both, seeds in [(True, 1), (True, 2), (True, 3), (True, 5), (False, 2), (False, 3)]:
        (alarms, dropped), (power, _) = rates(seeds, 0, RUNS, both), rates(seeds, 1, RUNS // 4, both)
        rows.append(
            {
                "Against": "another trained model" if both else "a baseline",
                "Seeds": seeds,
                "False alarms": share(alarms),
                "Dropped from the 95% set": share(dropped),
                "Power": share(power),
            }
        )
    yield "seeds", markdown(rows)
