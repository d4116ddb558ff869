"""False alarms and power on the usual test sets: a few windows, or one or two of many series.

Each run is a group of one large panel, so the verbs themselves are studied, with their default settings.
"""

import itertools

import numpy as np
import pandas as pd

import gluonts_eval as ge
from benchmarks import designs
from benchmarks.designs import STEPS
from benchmarks.tools import markdown, share

CHECKS = ("compare", "coverage", "pit", "risk")
BIAS, WORSE, VALUES_PER_BATCH = 0.3, (0.6, 0.5), 2e7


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
    origins = pd.period_range("2024-01-01", periods=windows * STEPS, freq="h")[::STEPS]
    batch = int(np.clip(VALUES_PER_BATCH // (series * windows * STEPS * samples), 1, runs))
    found = []
    for _ in range(-(-runs // batch)):
        observed = outcomes(rng, batch, series, windows, correlation).reshape(-1, windows, STEPS)
        models = {"high": (BIAS, 1), "low": (-BIAS, 1), "worse": WORSE, "calibrated": (0, 1)}
        for name, (bias, width) in models.items():
            models[name] = (width * pool + bias * spread)[rng.integers(len(pool), size=(*observed.shape[:2], samples))]
        panel = ge.Panel.from_arrays(observed.cumsum(axis=-1) if levels else observed, models, origins=origins)
        found.append(_p_values(panel.with_labels(run=np.arange(len(panel)) // (series * windows)), across))
    return dict(zip(CHECKS, (np.concatenate(found, axis=-1) < 0.05).mean(axis=-1), strict=True))


def _p_values(panel, across):
    """(check, false alarm or power, run)"""
    options = {"by": "run", "across": across}
    rivals, judged = panel.select(models=["low", "worse", "high"]), panel.select(models=["calibrated", "worse"])
    tables = [
        ge.compare(rivals, baseline="high", scaled=False, **options).table,
        ge.coverage(judged, levels=[0.9], **options).table,
        ge.pit(judged, bins=2, **options).table,
        ge.risk(judged, levels=[0.95], **options).table,
    ]
    return np.array([table["p_value"].to_numpy().reshape(2, -1) for table in tables])


def shared_errors(series, windows, runs):
    """The most false alarms of `compare` where a model's error of the day is the same for all series."""
    rng, p_values = np.random.default_rng([series, windows]), []
    origins = pd.period_range("2024-01-01", periods=windows * STEPS, freq="h")[::STEPS]
    for size in (0.03, 0.06, 0.12, 0.25):
        observed = outcomes(rng, runs, series, windows, 0).reshape(-1, windows, STEPS)
        errors = BIAS + size * rng.standard_normal((2, runs, 1, windows, 1, 1))
        points = np.broadcast_to(errors, (2, runs, series, windows, 1, STEPS)).reshape(2, -1, windows, 1, STEPS)
        panel = ge.Panel.from_arrays(observed, {"a": points[0], "b": -points[1]}, origins=origins)
        panel = panel.with_labels(run=np.arange(len(panel)) // (series * windows))
        p_values.append(ge.compare(panel, by="run", scaled=False).table["p_value"])
    return np.max(np.mean(np.less(p_values, 0.05), axis=1))


def _cells(*results):
    """The worst false alarms and the mean power."""
    rates = {check: np.array([result[check] for result in results]) for check in CHECKS}
    return {f"`{check}`": f"{share(own[:, 0].max())} / {100 * own[:, 1].mean():.0f}" for check, own in rates.items()}


def run():
    rows = []
    for (series, runs), correlation, levels in itertools.product(
        [(8, 2000), (50, 800), (400, 400)], (0, 0.3, 0.7), (0, 1)
    ):
        results = [
            study(series, windows, correlation, levels, samples, runs)
            for windows, samples in ((1, 20), (1, 100), (2, 20))
        ]
        results += [study(series, 2, correlation, levels, 100, runs)] if series < 400 else []
        rows.append(
            {"Series": series, "Correlation": correlation, "Target": ("returns", "levels")[levels]} | _cells(*results)
        )
    yield "across-series", markdown(rows)

    rows = []
    for windows, (series, runs) in itertools.product((3, 5, 7, 14, 20), [(designs.ASSETS, 2000), (40, 800)]):
        if windows <= 7 or series == designs.ASSETS:
            results = [
                study(series, windows, correlation, levels, 20, runs) for correlation in (0, 0.7) for levels in (0, 1)
            ]
            shared = share(shared_errors(series, windows, runs))
            rows.append(
                {"Windows": windows, "Series": series} | _cells(*results) | {"`compare`, shared errors": shared}
            )
    yield "few-windows", markdown(rows)
