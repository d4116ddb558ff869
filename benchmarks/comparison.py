"""False alarms and power of the default comparison, beside the usual rules on the same runs."""

import numpy as np
from scipy.stats import ttest_1samp
from statsmodels.tsa.stattools import diebold_mariano_test

import gluonts_eval as ge
from benchmarks import designs
from benchmarks.designs import ASSETS, DESIGNS, STEPS, Design
from benchmarks.tools import markdown, share
from gluonts_eval.engine.grouping import Grouping
from gluonts_eval.stats.inference import clustered_mean

RUNS, WORSE = 5000, 1.6
RULES = ("default", "published", "t test", "statsmodels", "R")


def losses(rng, design, errors, persistence=0.95):
    """The CRPS (model, asset, origin, step) of forecasters who err by these amounts."""
    observed, state = designs.market(rng, design)
    forecasts = (designs.gaussian_forecaster(rng, design, state, error, persistence) for error in errors)
    return np.array([designs.gaussian_crps(observed, *forecast) for forecast in forecasts])


def few_samples_against_many(rng, design, errors):
    observed, state = designs.market(rng, design)
    scores = []
    for error, samples in zip(errors, (10, 500, 10), strict=True):
        mean, spread = designs.gaussian_forecaster(rng, design, state, error)
        draws = np.broadcast_to(
            rng.standard_normal((design.origins, 1, samples), np.float32), (*observed.shape, samples)
        )
        scores.append(spread * ge.stats.crps_samples((observed - mean) / spread, draws, fair=True))
    return np.array(scores)


def unrelated_series(rng, design, errors, count=200):
    """Each series has its own volatility, noise and forecast errors."""
    spread = np.exp(0.4 * rng.standard_normal((count, 1, 1)))
    observed = spread * rng.standard_t(5, (count, 1, STEPS)) * np.sqrt(3 / 5)
    u, v = rng.standard_normal((2, len(errors), count, 1, 1)) * np.reshape(errors, (-1, 1, 1, 1))
    own = spread * np.exp(0.2 * u)
    return designs.gaussian_crps(observed, 0.15 * v * own, own)


def usual_rules(gap, overlap, across):
    """The p-values of the other rules, from one run's loss differences with NaN where missing."""
    seen = np.isfinite(gap)
    axes = (0, 2) if across == "origins" else (1, 2)
    sums, counts = (array.sum(axis=axes)[seen.any(axis=axes)] for array in (np.nan_to_num(gap), seen))
    means, zeros = sums / counts, np.zeros(len(sums))
    terms = int(min(0.4 * len(sums) ** (2 / 3), len(sums) / (3 * overlap)) + 1e-9)
    try:
        in_r = ge.stats.diebold_mariano(means, zeros, horizon=overlap, method="hln")
    except ge.InputError:
        in_r = ge.stats.diebold_mariano(means, zeros, method="hln")  # what R does at a negative variance
    in_statsmodels = diebold_mariano_test(zeros, means, zeros, criterion=lambda _, loss: loss, horizon=overlap)
    return (
        clustered_mean(sums, counts, terms).p_value(),
        ttest_1samp(gap[seen], 0).pvalue,
        in_statsmodels.pvalue,
        in_r.p_value,
    )


def study(design, runs, simulate=losses, missing=None, across="origins", rivals=True):
    """Each rule's (false alarms, power). The default is the code behind `compare`, given the losses directly."""
    rng = np.random.default_rng([design.origins, design.stride, design.levels])
    shape = simulate(rng, design, (1, 1, WORSE)).shape[1:]
    pattern = np.zeros(shape)
    if missing is not None:
        pattern[missing] = np.nan
    grouping = Grouping(designs.panel_of(design, pattern, {"any": np.zeros((*shape[:2], 1, STEPS))}), across=across)
    p_values = []
    for _ in range(runs):
        equal, baseline, worse = simulate(rng, design, (1, 1, WORSE)) + pattern
        gaps = np.stack([equal - baseline, worse - baseline], axis=-1)
        tally = grouping.reduce({"gap": gaps.reshape(-1, STEPS, 2)}, {})
        others = [usual_rules(gaps[..., k], design.overlap, across) for k in range(2)] if rivals else [(), ()]
        p_values.append(
            [[own, *rest] for own, rest in zip(tally.infer(tally["gap"], "any").p_value()[0], others, strict=True)]
        )
    return dict(zip(RULES, (np.array(p_values) < 0.05).mean(axis=0).T, strict=False))


def further_designs():
    """(name, design, options of `study`)"""
    long = Design(120, 24)
    holes = np.zeros((ASSETS, long.origins), bool)
    holes[:, 40:70] = holes[:, ::7] = True
    late = np.arange(long.origins) < np.array([0, 20, 50, 80, 100])[:, None]
    yield "10 samples against 500 (90, 24)", Design(90, 24), {"simulate": few_samples_against_many}
    yield "Missing origins (120, 24)", long, {"missing": holes}
    yield "Items that start late (120, 24)", long, {"missing": late}
    yield "200 unrelated series, 1 window", Design(1, 24), {"simulate": unrelated_series, "across": "items"}
    for origins in (30, 90):
        lasting = {"simulate": lambda *given: losses(*given, persistence=0.985)}
        yield f"Errors that last for days ({origins}, 24)", Design(origins, 24), lasting


def confidence_set(design, runs, models=5):
    """How often all equal models stay in the 90% set, and how often the other tests raise a false alarm."""
    rng, outcomes = np.random.default_rng([design.origins, design.stride, design.levels, 1]), []
    for run in range(runs):
        table = losses(rng, design, (1,) * models).mean(axis=(1, 3)).T
        options = {"horizon": design.overlap}
        kept = (ge.stats.model_confidence_set(table, **options) > 0.1).all()
        in_arch = (ge.stats.model_confidence_set(table, method="R", draws=200, seed=run, **options) > 0.1).all()
        conditional = ge.stats.giacomini_white(table[:, 0], table[:, 1], method="cosine", **options)
        fluctuation = ge.stats.fluctuation(table[:, 0], table[:, 1], **options)
        outcomes.append([kept, in_arch, conditional.p_value < 0.05, fluctuation.p_value < 0.05])
    return np.mean(outcomes, axis=0)


def run():
    headings = ("Default", "Published cosine rule", "t test on all cells", "statsmodels", "R's `dm.test`")
    rows = []
    for name, design, options in [*((str(design), design, {}) for design in DESIGNS), *further_designs()]:
        rates = study(design, RUNS, **options).values()
        rows.append(
            {"Origins, stride": name}
            | {h: f"{share(r[0])} / {100 * r[1]:.0f}" for h, r in zip(headings, rates, strict=True)}
        )
    yield "comparison", markdown(rows)
    headings = ("All kept, default", "All kept, block bootstrap", "Giacomini-White alarms", "Fluctuation alarms")
    yield (
        "confidence-set",
        markdown(
            [
                {"Origins, stride": design} | dict(zip(headings, map(share, confidence_set(design, 1000)), strict=True))
                for design in DESIGNS
            ]
        ),
    )
