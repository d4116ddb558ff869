"""False alarms and power on the usual test sets: a few windows, or one or two of many series.

Each run is a group of one large panel, so the verbs themselves are studied, with their default test.
"""

import itertools

import numpy as np
import pandas as pd

import gluonts_eval as ge
from benchmarks.designs import STEPS
from benchmarks.tools import markdown, share
from gluonts_eval.analysis.compare.verb import plan_comparison
from gluonts_eval.analysis.coverage import plan_coverage
from gluonts_eval.analysis.pit import plan_pit
from gluonts_eval.analysis.risk import plan_risk
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.streaming import run_all
from gluonts_eval.metrics.loss import choose_loss
from gluonts_eval.panel.forecasts import Forecasts, Form, InMemory

CHECKS = ("compare", "coverage", "pit", "risk")
BIAS, WORSE, VALUES_PER_BATCH = 0.3, (0.6, 0.5), 2e7
# (series, runs, each (windows, samples))
ACROSS_SERIES = [(8, 1000, [(1, 20), (1, 100), (2, 20)]), (50, 300, [(2, 100)]), (400, 150, [(1, 20), (1, 100)])]
# (windows, series, runs)
FEW_WINDOWS = [(3, 5, 1000), (3, 20, 600), (5, 5, 1000), (5, 20, 600), (7, 20, 600), (14, 5, 600), (20, 5, 600)]


def outcomes(rng, runs, series, windows, correlation):
    """(run, series, window, step): unit-variance t(5) noise with a shared size and a share that is common."""
    common, own = rng.standard_normal((runs, 1, windows, STEPS)), rng.standard_normal((runs, series, windows, STEPS))
    size = np.sqrt(3 / rng.chisquare(5, common.shape))
    return (np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own) * size


def study(series, windows, correlation, levels, samples, runs, across="auto"):
    """Each check's (false alarms, power).

    Two models are biased in opposite directions, and so equally good. For power, another is biased twice as much and
    half as wide. The other checks' false alarms are those of a fourth model, which is calibrated.
    """
    rng = np.random.default_rng([series, windows, int(100 * correlation), levels, samples])
    pool = (rng.standard_t(5, (20_000, STEPS)) * np.sqrt(3 / 5)).astype(np.float32)
    spread = np.sqrt(np.arange(1, STEPS + 1, dtype=np.float32)) if levels else 1
    pool = pool.cumsum(axis=-1) if levels else pool
    batch = int(np.clip(VALUES_PER_BATCH // (series * windows * STEPS * samples), 1, min(runs, 50)))
    blank, found = blank_panel(batch, series, windows), []
    for _ in range(-(-runs // batch)):
        observed = outcomes(rng, batch, series, windows, correlation).reshape(-1, STEPS)
        models = {}
        for name, (bias, width) in {"high": (BIAS, 1), "low": (-BIAS, 1), "worse": WORSE, "calibrated": (0, 1)}.items():
            paths = (width * pool + bias * spread)[rng.integers(len(pool), size=(len(observed), samples))]
            models[name] = paths.swapaxes(1, 2)
        found.append(_p_values(filled(blank, observed.cumsum(axis=-1) if levels else observed, models), across))
    return dict(zip(CHECKS, (np.concatenate(found, axis=-1) < 0.05).mean(axis=-1), strict=True))


def blank_panel(runs, series, windows):
    origins = pd.period_range("2024-01-01", periods=windows * STEPS, freq="h")[::STEPS]
    zeros = np.zeros((runs * series, windows, STEPS))
    panel = ge.Panel.from_arrays(zeros, zeros[:, :, None], origins=origins)
    return panel.with_labels(run=np.arange(len(panel)) // (series * windows))


def filled(blank, observed, models):
    """Building the cases anew for each batch would take most of the time."""
    forecasts = {
        name: Forecasts(Form("samples", own.shape[-1], paths=True), InMemory(own)) for name, own in models.items()
    }
    return ge.Panel(
        blank.contents._replace(
            cases=blank.contents.cases.assign(is_whole=False), observed=observed, forecasts=forecasts
        )
    )


def _p_values(panel, across):
    """(check, false alarm or power, run)"""
    scope = Scope(panel, across)
    comparison = plan_comparison(scope, panel.models, [(1, 0), (2, 0)], choose_loss(panel, "crps", False), "run")
    plans = [
        comparison,
        plan_coverage(scope, [0.9], "run"),
        plan_pit(scope, 2, "run"),
        plan_risk(scope, [0.95], by="run"),
    ]
    compared, *judged = (result.table["p_value"].to_numpy() for result in run_all(panel, plans, [], None))
    return np.array([compared.reshape(2, -1), *(own.reshape(4, -1)[[3, 2]] for own in judged)])


def shared_errors(series, windows, runs):
    """The most false alarms of `compare` where a model's error of the day is the same for all series."""
    rng, p_values = np.random.default_rng([series, windows]), []
    blank = blank_panel(runs, series, windows)
    for size in (0.03, 0.1, 0.3):
        observed = outcomes(rng, runs, series, windows, 0)
        errors = BIAS + size * rng.standard_normal((2, runs, 1, windows, 1))
        a, b = np.broadcast_to(errors, (2, *observed.shape)).reshape(2, -1, STEPS, 1)
        panel = filled(blank, observed.reshape(-1, STEPS), {"a": a, "b": -b})
        p_values.append(ge.compare(panel, by="run", scaled=False).table["p_value"])
    return np.max(np.mean(np.less(p_values, 0.05), axis=1))


def _cells(*results):
    """The worst false alarms and the mean power."""
    rates = {check: np.array([result[check] for result in results]) for check in CHECKS}
    return {f"`{check}`": f"{share(own[:, 0].max())} / {100 * own[:, 1].mean():.0f}" for check, own in rates.items()}


def run():
    rows = []
    for (series, runs, settings), correlation, levels in itertools.product(ACROSS_SERIES, (0, 0.3, 0.7), (0, 1)):
        results = [study(series, windows, correlation, levels, samples, runs) for windows, samples in settings]
        design = {"Series": series, "Correlation": correlation, "Target": ("returns", "levels")[levels]}
        rows.append(design | _cells(*results))
    yield "across-series", markdown(rows)

    rows = []
    for windows, series, runs in FEW_WINDOWS:
        results = [
            study(series, windows, 0.7 * together, levels, 20, runs) for together, levels in ((0, 0), (1, 0), (1, 1))
        ]
        shared = {"`compare`, shared errors": share(shared_errors(series, windows, 2 * runs))}
        rows.append({"Windows": windows, "Series": series} | _cells(*results) | shared)
    yield "few-windows", markdown(rows)
