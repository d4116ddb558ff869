"""`benchmark` on related data sets and on seeds: false alarms and power, beside a bootstrap over data sets."""

import numpy as np
import pandas as pd

import gluonts_eval as ge
from benchmarks.tools import markdown, share
from gluonts_eval.panel.combining import as_seeds

# As uneven as GIFT-Eval's 97 tasks from 28 sources.
UNEVEN = [8, 8, 8, 8, 7, 7, 6, 4, 4, 4, 4, 4, 3, 3, 3, 3, 2, *[1] * 11]
# Many pairs share one table, so that the study is quick. Each pair's p-value depends on that pair alone.
PAIRS_A_TABLE, GAP = 25, 0.1


def scores(rng, models, sizes, source=0.1, task=0.05, seeds=1, luck=0.0, noise=0.0, tails=np.inf, rival=1):
    """Log losses (model, task, seed). A model has its own luck on each `source` and `task`, and in each training.

    With `rival=0`, every other model needs no training.
    """
    groups = np.repeat(np.arange(len(sizes)), sizes)
    shocks = rng.standard_t(min(tails, 1e6), (models, len(sizes)))
    logs = source * shocks[:, groups, None] + rng.normal(0, task, (models, len(groups), 1))
    trainings = rng.normal(0, luck, (models, 1, seeds)) + rng.normal(0, noise, (models, len(groups), seeds))
    trainings[1::2] *= rival
    # Centred so that the mean loss is the same with and without training.
    return groups, logs + trainings - np.resize([1, rival], (models, 1, 1)) * (luck**2 + noise**2) / 2


def as_table(groups, logs):
    model, dataset, seed = np.indices(logs.shape).reshape(3, -1)
    columns = {"model": model, "dataset": dataset, "group": groups[dataset], "seed": seed}
    return pd.DataFrame(columns | {"loss": np.exp(logs).ravel()})


def pair_rates(design, gap, tables):
    """How often a pair differs at 5%: by `benchmark`, and by a bootstrap over data sets of the mean over seeds."""
    rng, ours, theirs = np.random.default_rng(0), [], []
    for _ in range(tables):
        groups, logs = scores(rng, 2 * PAIRS_A_TABLE, **design)
        logs[1::2] += gap
        pairs = ge.benchmark(as_table(groups, logs), baseline="0").pairs
        ours.append(pairs["p_value"][pairs["model"].astype(int) // 2 == pairs["baseline"].astype(int) // 2] < 0.05)
        means = np.log(np.exp(logs).mean(axis=2))
        draws = rng.multinomial(len(groups), np.full(len(groups), 1 / len(groups)), 500)
        low, high = np.quantile(draws @ (means[::2] - means[1::2]).T, [0.025, 0.975], axis=0)
        theirs.append((low > 0) | (high < 0))
    return np.mean(ours), np.mean(theirs)


def set_rate(design, runs, models=6):
    """How often the confidence set drops any of several equal models."""
    rng = np.random.default_rng(1)
    boards = (ge.benchmark(as_table(*scores(rng, models, **design)), baseline="0") for _ in range(runs))
    return np.mean([not board.table["in_confidence_set"].all() for board in boards])


def panel_rate(gap, runs, seeds=3, windows=30, steps=6):
    """Three panels of two methods, whose trainings each err by a bias of their own."""
    rng, found = np.random.default_rng(2), []
    origins = pd.period_range("2024-01-01", periods=windows * steps, freq="h")[::steps]
    for _ in range(runs):
        panels = {}
        for dataset in "xyz":
            observed, trainings = rng.standard_normal((1, windows, steps)), []
            for biases in rng.normal([0.5, 0.5 + gap], 0.15, (seeds, 2)):
                points = {name: np.full((1, windows, 1, steps), bias) for name, bias in zip("ab", biases, strict=True)}
                trainings.append(ge.Panel.from_arrays(observed, points, origins=origins).contents)
            panels[dataset] = ge.Panel(as_seeds(trainings, dict.fromkeys("ab", seeds)))
        found.append(ge.benchmark(panels, baseline="a").pairs["p_value"][0] < 0.05)
    return np.mean(found)


SEEDS_ONLY = {"sizes": [1] * 12, "source": 0, "task": 0}
DESIGNS = {
    "30 unrelated data sets": {"sizes": [1] * 30},
    "97 data sets from 28 uneven sources": {"sizes": UNEVEN},
    "The same, with heavy tails": {"sizes": UNEVEN, "tails": 3},
    "40 from 5 even sources": {"sizes": [8] * 5},
    "20 from 8 sources, of which one holds 10": {"sizes": [10, 3, 2, 1, 1, 1, 1, 1]},
    "3 seeds, trained anew on each of 12 data sets": SEEDS_ONLY | {"seeds": 3, "noise": 0.1},
    "2 seeds, each trained once for all 12": SEEDS_ONLY | {"seeds": 2, "luck": 0.04, "noise": 0.04},
    "The same, against a model without seeds": SEEDS_ONLY | {"seeds": 2, "luck": 0.04, "noise": 0.04, "rival": 0},
    "3 seeds, each trained once for all 12": SEEDS_ONLY | {"seeds": 3, "luck": 0.04, "noise": 0.04},
    "5 seeds, each trained once for all 12": SEEDS_ONLY | {"seeds": 5, "luck": 0.04, "noise": 0.04},
}


def run():
    rows = []
    for name, design in DESIGNS.items():
        (alarms, theirs), (power, _) = pair_rates(design, 0, 40), pair_rates(design, GAP, 8)
        figures = {"False alarms": alarms, "Power": power, "Set drops an equal": set_rate(design, 140)}
        figures["False alarms of a bootstrap"] = theirs
        rows.append({"Design": name} | {column: share(rate) for column, rate in figures.items()})
    panels = share(panel_rate(0, 160)), share(panel_rate(0.4, 40)), "", ""
    rows.append(dict(zip(rows[0], ["3 panels of 30 windows, 3 seeds", *panels], strict=True)))
    yield "papers", markdown(rows)
