"""False alarms of the calibration checks, and whether faults are named rightly.

For a calibrated forecaster the checks depend only on each outcome's rank among the samples. So the main
study draws ranks, looks up what the verbs measure at that rank, and hands the sums to the verbs' own
tables, one group a run. A smaller study draws whole paths and calls `evaluate`.
"""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.stats import norm, t

import gluonts_eval as ge
from benchmarks import designs
from benchmarks.designs import DESIGNS, STEPS, Design
from benchmarks.tools import markdown, share
from gluonts_eval.analysis import coverage, pit, risk
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.streaming import Cells
from gluonts_eval.engine.tally import Tally
from gluonts_eval.verdicts.questions import Checks, verdict_table

RUNS, SAMPLES, BATCH, PLACES_PER_RANK = 500, (20, 100, 500), 100, 20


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

    def __init__(self, plan_for, tabulate, samples):
        places = (np.arange((samples + 1) * PLACES_PER_RANK) + 0.5) / PLACES_PER_RANK
        ladder = np.broadcast_to(np.arange(1.0, samples + 1)[:, None], (len(places), 1, samples, 1))
        self.panel, self.tabulate = designs.panel_of(Design(1, 1), places[:, None, None], {"model": ladder}), tabulate
        with np.errstate(all="ignore"):
            measured = plan_for(Scope(self.panel)).requests[0].measure(Cells(self.panel))
        self.measured = {key: np.array(cells[:, 0], float) for key, cells in measured.items()}

    def table(self, places, design, within=None):
        """From `places` (run, group, origin, cell). Each run stands as a model, and its groups under `within`."""
        runs, groups, origins, cells = places.shape
        slots = runs * groups * origins
        counts = csr_array(
            (np.ones(places.size), places.ravel(), np.arange(slots + 1) * cells), (slots, len(self.panel))
        )
        sums = {
            key: (counts @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
            for key, values in self.measured.items()
        }
        sums |= {"cells": np.full(slots, float(cells)), "missing": np.zeros(slots)}
        labels = pd.DataFrame({"run": np.arange(runs).repeat(groups).astype(str)})
        if within:
            labels[within] = np.tile(np.arange(groups) + 1, runs).astype(str if within == "item" else int)
        tally = Tally(
            labels,
            np.arange(runs * groups).repeat(origins),
            sums,
            np.tile(design.starts, runs * groups),
            np.full(slots, STEPS),
            origins,
            self.panel.seeds,
        )
        return self.tabulate(self.panel, tally).drop(columns="model").rename(columns={"run": "model"})


@cache
def verbs(samples):
    edges, shares = np.union1d([0.5], pit.READING_LEVELS), {0.95: 0.05, 0.99: 0.01}
    return [
        ByRank(
            lambda scope: pit.plan_pit(scope, 2), lambda *given: pit.pit_table(*given, edges, pit.TOLERANCE), samples
        ),
        ByRank(
            lambda scope: coverage.plan_coverage(scope, [0.9]),
            lambda *given: coverage.coverage_table(*given, [0.9], coverage.TOLERANCE),
            samples,
        ),
        ByRank(risk.plan_risk, lambda *given: risk.risk_table(*given, shares, False, risk.TOLERANCE), samples),
    ]


def checks(places, design, samples):
    """What the headline is made from, given `places` (run, origin, asset, step)."""
    runs, origins, _, steps = places.shape
    pooled = [verb.table(places.reshape(runs, 1, origins, -1), design) for verb in verbs(samples)]
    each = [verb.table(places.swapaxes(1, 2), design, "item") for verb in verbs(samples)]
    shape, cover, tail = (SimpleNamespace(table=table, by_series=own) for table, own in zip(pooled, each, strict=True))
    cover.overall, cover.main_levels = cover.table, dict.fromkeys(cover.table["model"], 0.9)
    if steps > 1:
        cover.table = verbs(samples)[1].table(np.moveaxis(places, -1, 1), design, "horizon")
    return Checks(shape, cover, shape, tail)


def alarms(rng, pits, design, samples):
    """For each run: whether the PIT test, the 90% interval, the 99% VaR test and the headline raise one."""

    def places(values):
        return rng.binomial(samples, values) * PLACES_PER_RANK + rng.integers(PLACES_PER_RANK, size=values.shape)

    steps = checks(places(pits[int(design.levels)]), design, samples)
    if design.levels:
        verdicts = verdict_table(steps._replace(risk=None), None, (), design.origins)
    else:
        verdicts = verdict_table(steps, checks(places(pits[1, ..., -1:]), design, samples), (), design.origins)
    headline = (verdicts["status"] == "fault").groupby(verdicts["model"], sort=False).any()
    rare = steps.risk.table["p_value"][steps.risk.table["level"] == 0.99].to_numpy()
    p_values = np.c_[steps.pit.table["p_value"], steps.coverage.overall["p_value"], rare]
    return np.c_[np.where(np.isnan(p_values), np.nan, p_values < 0.05), headline]


def false_alarms(design, runs, samples=SAMPLES):
    """Rates (sample count, check)."""
    rng, batches = np.random.default_rng([design.origins, design.stride, design.levels]), []
    for _ in range(runs // BATCH):
        pits = true_pit(rng, design, BATCH)
        batches.append([alarms(rng, pits, design, count) for count in samples])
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
                (result.verdicts["status"] == "fault").any(),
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
        pits = forecast.cdf(
            [design.windows(designs.noise(rng, design.length, df)).swapaxes(0, 1) for _ in range(BATCH)]
        )
        ranks = (rng.binomial(count, pits.reshape(BATCH, 1, design.origins, -1)) * PLACES_PER_RANK for count in samples)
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
    rates = end_to_end(Design(90, 24), 300, 100)
    yield "calibration-paths", markdown([dict(zip((*headings, "95% shortfall"), map(share, rates), strict=True))])
