"""False alarms of the calibration checks, and whether faults are named rightly.

For a calibrated forecaster the checks depend only on each outcome's rank among the samples. So the main
study draws ranks, looks up what the verbs measure at that rank, and hands the sums to the verbs' own
tables, one group a run. A smaller study draws whole paths and calls `evaluate`.
"""

from functools import cache

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.stats import norm, t

import gluonts_eval as ge
from benchmarks import designs
from benchmarks.designs import ASSETS, DESIGNS, STEPS, Design
from benchmarks.tools import markdown, share
from gluonts_eval.calibration import plan_coverage, plan_pit
from gluonts_eval.engine.streaming import Cells, Plan, run_all
from gluonts_eval.engine.tally import Tally
from gluonts_eval.evaluation.headline import Check, judge, worst_step
from gluonts_eval.tail_risk import plan_risk

RUNS, SAMPLES, BATCH, PLACES_PER_RANK = 2000, (20, 100, 500), 100, 20


@cache
def law():
    """Quantiles (2, step, level) of a step and of a running sum, in units of the volatility at the origin."""
    rng = np.random.default_rng(0)
    state = rng.standard_normal(1_000_000)
    paths = designs.true_paths(rng, state, 1)[:, 0] / np.exp(0.4 * state[:, None])
    return np.array([np.sort(values, axis=0)[250::500].T for values in (paths, paths.cumsum(axis=1))])


def true_pit(rng, design, runs):
    """(2, run, origin, asset, step): of each step, and of each running sum."""
    scaled = []
    for _ in range(runs):
        observed, state = designs.market(rng, Design(design.origins, design.stride))
        scaled.append((observed / np.exp(0.4 * state[:, None])).swapaxes(0, 1))
    values = np.array([scaled, np.cumsum(scaled, axis=-1)])
    levels = (np.arange(law().shape[-1]) + 0.5) / law().shape[-1]
    for kind, step in np.ndindex(2, STEPS):
        if kind == design.levels or (kind, step) == (1, STEPS - 1):
            values[kind, ..., step] = np.interp(values[kind, ..., step], law()[kind, step], levels)
    return values


class ByRank:
    """A verb, fed with ranks."""

    def __init__(self, plan_for, samples):
        places = (np.arange((samples + 1) * PLACES_PER_RANK) + 0.5) / PLACES_PER_RANK
        ladder = np.broadcast_to(np.arange(1.0, samples + 1)[:, None], (len(places), 1, samples, 1))
        panel = designs.panel_of(Design(1, 1), places[:, None, None], {"model": ladder})
        self.plan = plan_for(panel)
        self.answers = run_all(panel, [Plan(self.plan.requests, lambda *answers: answers)], [], None)[0]
        with np.errstate(all="ignore"):
            self.measured = {
                key: np.array(cells[:, 0], float) for key, cells in self.plan.requests[0].measure(Cells(panel)).items()
            }

    def table(self, places, design):
        """One group for each row of `places` (group, origin, cell)."""
        groups, origins, cells = places.shape
        slots = groups * origins
        size = len(next(iter(self.measured.values())))
        counts = csr_array((np.ones(places.size), places.ravel(), np.arange(slots + 1) * cells), (slots, size))
        sums = {key: counts @ values for key, values in self.measured.items()}
        sums |= {"cells": np.full(slots, float(cells)), "missing": np.zeros(slots)}
        times = np.tile(design.starts, groups)
        labels = pd.DataFrame({"run": np.arange(groups)})
        tally = Tally(labels, np.repeat(np.arange(groups), origins), times, sums, times, STEPS, origins)
        return self.plan.finish([tally, *self.answers[0][1:]], *self.answers[1:]).table


@cache
def verbs(samples):
    plans = (lambda panel: plan_pit(panel, by="origin"), lambda panel: plan_coverage(panel, [0.9]), plan_risk)
    return [ByRank(plan_for, samples) for plan_for in plans]


def alarms(rng, pit, design, samples):
    """For each run: whether the PIT test, the 90% interval, the 99% VaR test and the headline raise one."""

    def places(values):
        return rng.binomial(samples, values) * PLACES_PER_RANK + rng.integers(PLACES_PER_RANK, size=values.shape)

    def checks(table):
        return [Check(row.verdict, row.p_value) for row in table[table["p_value"].notna()].itertuples()]

    steps, runs = places(pit[int(design.levels)]), pit.shape[1]
    views = [steps.reshape(runs, design.origins, -1)] + ([] if design.levels else [places(pit[1, ..., -1])])
    tables = [[verb.table(view, design) for verb in verbs(samples)] for view in views]
    by_step = verbs(samples)[1].table(np.moveaxis(steps, -1, 1).reshape(-1, design.origins, ASSETS), design)
    by_step["horizon"] = by_step["run"] % STEPS + 1
    shapes, covered = ([checks(view[k]) for view in tables] for k in (0, 1))
    risks = [checks(view[2]) for view in tables]
    headline = []
    for run in range(runs):
        questions = [[shape[run], cover[run]] for shape, cover in zip(shapes, covered, strict=True)]
        questions[0] += worst_step(by_step[run * STEPS : (run + 1) * STEPS])
        questions += [] if design.levels else [risk[run::runs] for risk in risks]
        headline.append(any(judge(own, len(questions))[0].startswith("fault") for own in questions))
    shape, cover, risk = tables[0]
    rare = risk["p_value"][risk["level"] == 0.99].to_numpy()
    return np.c_[
        shape["p_value"] < 0.05, cover["p_value"] < 0.05, np.where(np.isnan(rare), np.nan, rare < 0.05), headline
    ]


def false_alarms(design, runs, samples=SAMPLES):
    """Rates (sample count, check)."""
    rng, batches = np.random.default_rng([design.origins, design.stride, design.levels]), []
    for _ in range(runs // BATCH):
        pit = true_pit(rng, design, BATCH)
        batches.append([alarms(rng, pit, design, count) for count in samples])
    return np.mean(batches, axis=(0, 2))


def end_to_end(design, runs, samples):
    """The same four rates from whole paths, and that of the expected-shortfall test."""
    rng, found = np.random.default_rng(samples), []
    for _ in range(runs):
        observed, paths = designs.calibrated(rng, design, samples)
        result = ge.evaluate(designs.panel_of(design, observed, {"model": paths}))
        cover, risk = result.coverage.overall.set_index("level"), result.risk.table.set_index("level")
        p_values = [result.pit.table["p_value"][0], cover["p_value"][0.9], risk["p_value"][0.99]]
        found.append(
            [
                *np.less(p_values, 0.05),
                result.verdicts["verdict"].str.startswith("fault").any(),
                risk["es_p_value"][0.95] < 0.05,
            ]
        )
    return np.mean(found, axis=0)


FAULTS = {
    "Spread times 0.8": ("too narrow", 5, t(5, scale=0.8 * np.sqrt(3 / 5))),
    "Spread times 1.25": ("too wide", 5, t(5, scale=1.25 * np.sqrt(3 / 5))),
    "Mean 0.25 sd too high": ("too high", 5, t(5, 0.25, np.sqrt(3 / 5))),
    "Mean 0.25 sd too low": ("too low", 5, t(5, -0.25, np.sqrt(3 / 5))),
    "Gaussian for t(3), same IQR": ("tails too thin", 3, norm(0, t(3).ppf(0.75) / np.sqrt(3) / norm.ppf(0.75))),
}


def named_rightly(fault, runs, samples=SAMPLES):
    """The share of runs, for each sample count. The forecaster knows the volatility, so it cancels."""
    name, df, forecast = FAULTS[fault]
    rng, design, right = np.random.default_rng(df), Design(120, 24), []
    for _ in range(runs // BATCH):
        pit = forecast.cdf([design.windows(designs.noise(rng, design.length, df)).swapaxes(0, 1) for _ in range(BATCH)])
        ranks = (rng.binomial(count, pit.reshape(BATCH, design.origins, -1)) * PLACES_PER_RANK for count in samples)
        right.append(
            [verbs(count)[0].table(own, design)["diagnosis"] == name for count, own in zip(samples, ranks, strict=True)]
        )
    return np.mean(right, axis=(0, 2))


def run():
    def cell(rates):
        return " / ".join("-" if np.isnan(rate) else share(rate) for rate in rates)

    yield (
        "diagnosis",
        markdown([{"Fault": fault, "Named rightly": cell(named_rightly(fault, RUNS))} for fault in FAULTS]),
    )
    headings = ("PIT test", "90% coverage", "99% VaR", "Headline")
    rows = [
        {"Origins, stride": d} | dict(zip(headings, map(cell, false_alarms(d, RUNS).T), strict=True)) for d in DESIGNS
    ]
    yield "calibration", markdown(rows)
    rates = end_to_end(Design(90, 24), 1000, 100)
    yield "calibration-paths", markdown([dict(zip((*headings, "95% shortfall"), map(share, rates), strict=True))])
