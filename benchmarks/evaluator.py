"""The Evaluator and `evaluate_forecasts` against GluonTS's, and how they grow."""

import contextlib
import io
import tracemalloc
from functools import partial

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
GIFT_EVAL = [metrics.MSE("mean"), metrics.MSE(0.5), metrics.MAE(), metrics.MASE(), metrics.MAPE(), metrics.SMAPE()]
GIFT_EVAL += [metrics.MSIS(), metrics.RMSE(), metrics.NRMSE(), metrics.ND()]
GIFT_EVAL += [metrics.MeanWeightedSumQuantileLoss(DECILES)]


def series(count):
    rng = np.random.default_rng(0)
    return (pd.DataFrame(10 + rng.standard_normal(len(INDEX), np.float32), INDEX.copy(deep=True)) for _ in range(count))


def forecasts(count, samples):
    rng, start = np.random.default_rng(1), INDEX[HISTORY]
    return (SampleForecast(10 + rng.standard_normal((samples, STEPS), np.float32), start, str(n)) for n in range(count))


def quantile_forecasts(count):
    return (forecast.to_quantile_forecast(["mean", *map(str, DECILES)]) for forecast in forecasts(count, 100))


def race(rivals, make_forecasts):
    """The median time of each, in turns: three runs of each peer, and two of ours after each of those."""
    times = {name: [] for name in rivals}
    for peer in 3 * [name for name in rivals if name != "ours"]:
        for name in (peer, "ours", "ours"):
            # New forecasts each time, because GluonTS keeps the sorted samples on them.
            work = partial(rivals[name], list(make_forecasts()))
            with contextlib.redirect_stderr(io.StringIO()):
                times[name].append(seconds(work))
    return {name: np.median(own) for name, own in times.items()}


def evaluator(samples):
    frames = list(series(FORECASTS))
    rivals = {
        "ours": partial(ge.Evaluator(), frames),
        "serial": partial(evaluation.Evaluator(num_workers=0), frames),
        "pooled": partial(evaluation.Evaluator(), frames),
    }
    times = race(rivals, partial(forecasts, FORECASTS, samples))
    return {
        "Samples": samples,
        "Ours": f"{times['ours']:.3f} s",
        "GluonTS, serial": f"{times['serial']:.1f} s",
        "GluonTS, pooled": f"{times['pooled']:.1f} s",
        "Speed against the faster": f"{min(times['serial'], times['pooled']) / times['ours']:.0f}x",
    }


def gift_eval(kind, make_forecasts):
    entries = [{"start": INDEX[0], "target": frame[0].to_numpy()} for frame in series(FORECASTS)]
    options = {"test_data": split(entries, offset=-STEPS)[1].generate_instances(STEPS), "metrics": GIFT_EVAL}
    rivals = {"ours": partial(ge.evaluate_forecasts, **options), "stock": partial(evaluate_forecasts, **options)}
    times = race(rivals, make_forecasts)
    return {
        "Forecasts": kind,
        "Ours": f"{times['ours']:.3f} s",
        "GluonTS": f"{times['stock']:.1f} s",
        "Speed": f"{times['stock'] / times['ours']:.1f}x",
    }


def rolling_jobs(windows):
    """Each way to score consecutive windows of one series."""
    rng = np.random.default_rng(2)
    target = 10 + rng.standard_normal(HISTORY + windows * STEPS, np.float32)
    test_data = split([{"start": INDEX[0], "target": target}], offset=HISTORY)[1].generate_instances(STEPS, windows)
    draws = 10 + rng.standard_normal((windows, 100, STEPS), np.float32)
    given = [SampleForecast(samples, label["start"]) for samples, label in zip(draws, test_data.label, strict=True)]
    whole = pd.DataFrame(target, pd.period_range(INDEX[0], periods=len(target)))
    frames = [whole.iloc[: HISTORY + (window + 1) * STEPS] for window in range(windows)]
    return {
        ("`Panel.from_gluonts`", "a `TestData`"): partial(ge.Panel.from_gluonts, test_data, given),
        ("`Evaluator`", "a `TestData`"): partial(ge.Evaluator(), test_data, given),
        ("`evaluate_forecasts`", "a `TestData`"): partial(
            ge.evaluate_forecasts, given, test_data=test_data, metrics=GIFT_EVAL
        ),
        ("`Panel.from_gluonts`", "a frame a window"): partial(ge.Panel.from_gluonts, frames, given),
        ("`Evaluator`", "a frame a window"): partial(ge.Evaluator(), frames, given),
    }


def rolling():
    few, many = rolling_jobs(500), rolling_jobs(5000)
    for function, source in few:
        best = fastest({"few": few[function, source], "many": many[function, source]}, 3)
        yield {
            "Function": function,
            "Series given as": source,
            "500 windows": f"{best['few']:.3f} s",
            "5,000 windows": f"{best['many']:.3f} s",
            "Time, relative": f"{best['many'] / best['few']:.1f}",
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
    yield "evaluator", markdown([evaluator(samples) for samples in (100, 500)])
    kinds = {
        "100 samples": partial(forecasts, FORECASTS, 100),
        "500 samples": partial(forecasts, FORECASTS, 500),
        "9 quantiles and the mean": partial(quantile_forecasts, FORECASTS),
    }
    yield "evaluate-forecasts", markdown([gift_eval(*kind) for kind in kinds.items()])
    yield "rolling-windows", markdown(list(rolling()))
    yield "evaluator-growth", markdown(list(growth()))
