"""The Evaluator against GluonTS's two APIs, and how it grows."""

import contextlib
import io
import tracemalloc

import numpy as np
import pandas as pd
from gluonts import evaluation
from gluonts.dataset.split import split
from gluonts.ev import metrics
from gluonts.model import evaluate_forecasts
from gluonts.model.forecast import SampleForecast

import gluonts_eval as ge
from benchmarks.tools import fastest, markdown, seconds

FORECASTS, STEPS, HISTORY = 2000, 24, 500
INDEX = pd.period_range("2024-01-01", periods=HISTORY + STEPS, freq="h")
DECILES = [level / 10 for level in range(1, 10)]


def series(count):
    rng = np.random.default_rng(0)
    return (pd.DataFrame(10 + rng.standard_normal(len(INDEX), np.float32), INDEX.copy(deep=True)) for _ in range(count))


def forecasts(count, samples):
    rng, start = np.random.default_rng(1), INDEX[HISTORY]
    return (SampleForecast(10 + rng.standard_normal((samples, STEPS), np.float32), start, str(n)) for n in range(count))


def against_gluonts(samples):
    frames = list(series(FORECASTS))
    entries = [{"start": INDEX[0], "target": frame[0].to_numpy()} for frame in frames]
    test_data = split(entries, offset=-STEPS)[1].generate_instances(STEPS)
    similar = [metrics.MSE(), metrics.MASE(), metrics.MAPE(), metrics.SMAPE(), metrics.MSIS(), metrics.ND()]
    similar += [metrics.MeanWeightedSumQuantileLoss(DECILES), metrics.MAECoverage(DECILES)]
    rivals = {
        "ours": lambda given: ge.Evaluator()(frames, given),
        "serial": lambda given: evaluation.Evaluator(num_workers=0)(frames, given),
        "pooled": lambda given: evaluation.Evaluator()(frames, given),
        "ev": lambda given: evaluate_forecasts(given, test_data=test_data, metrics=similar),
    }
    best = dict.fromkeys(rivals, np.inf)
    for name in 3 * [*rivals, "ours"]:
        # New forecasts each time, because GluonTS keeps the sorted samples on them.
        given = list(forecasts(FORECASTS, samples))
        with contextlib.redirect_stderr(io.StringIO()):
            best[name] = min(best[name], seconds(lambda: rivals[name](given)))  # noqa: B023
    return {
        "Samples": samples,
        "Ours": f"{best['ours']:.3f} s",
        "GluonTS, serial": f"{best['serial']:.1f} s",
        "GluonTS, pooled": f"{best['pooled']:.1f} s",
        "Speed against the faster": f"{min(best['serial'], best['pooled']) / best['ours']:.0f}x",
        "Against `evaluate_forecasts`": f"{best['ev'] / best['ours']:.0f}x",
    }


def growth():
    def evaluate(count):
        return ge.Evaluator()(series(count), forecasts(count, 100))[1]

    best = fastest({count: lambda count=count: evaluate(count) for count in (FORECASTS, 10 * FORECASTS)}, 3)
    for count, time in best.items():
        tracemalloc.start()
        items = evaluate(count)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield {
            "Forecasts": f"{count:,}",
            "Time, relative": f"{time / best[FORECASTS]:.1f}",
            "Peak memory": f"{peak / 1e6:.1f} MB",
            "The item table": f"{items.memory_usage(deep=True).sum() / 1e6:.1f} MB",
            "The samples": f"{count * STEPS * 100 * 4 / 1e6:.0f} MB",
        }


def run():
    yield "evaluator", markdown([against_gluonts(samples) for samples in (100, 500)])
    yield "evaluator-growth", markdown(list(growth()))
