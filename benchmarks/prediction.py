"""Forecasting through `backtest` and `make_evaluation_predictions`, against GluonTS's batched prediction."""

import time
from functools import partial

import numpy as np
import pandas as pd
import torch
from gluonts import evaluation
from gluonts import torch as networks
from gluonts.itertools import batcher
from gluonts.model.forecast import QuantileForecast

import gluonts_eval as ge
from benchmarks.tools import markdown

SERIES, LENGTH, STEPS, BATCH = 300, 960, 24, 32
DECILES = [level / 10 for level in range(1, 10)]


class Chronos:
    prediction_length, lead_time = STEPS, 0

    def __init__(self):
        from chronos import BaseChronosPipeline

        self.pipeline = BaseChronosPipeline.from_pretrained("amazon/chronos-bolt-tiny", device_map="cpu")

    def predict(self, dataset, num_samples=None):
        for batch in batcher(dataset, BATCH):
            histories = [torch.as_tensor(entry["target"]) for entry in batch]
            quantiles, _ = self.pipeline.predict_quantiles(histories, STEPS, quantile_levels=DECILES)
            for entry, values in zip(batch, quantiles.numpy(), strict=True):
                start = entry["start"] + len(entry["target"])
                yield QuantileForecast(values.T, start, [str(level) for level in DECILES], entry["item_id"])


def hourly_series():
    rng, day = np.random.default_rng(0), np.sin(2 * np.pi * np.arange(LENGTH) / 24)
    values = 10 ** rng.uniform(0, 4, (SERIES, 1)) * (3 + day + rng.normal(0, 0.3, (SERIES, LENGTH)))
    start = pd.Period("2024-01-01", "h")
    return [{"item_id": str(n), "start": start, "target": row} for n, row in enumerate(values.astype(np.float32))]


def untrained(estimator):
    """Weights do not change the time that a forecast takes."""
    torch.manual_seed(0)
    return estimator.create_predictor(estimator.create_transformation(), estimator.create_lightning_module())


def milliseconds(rivals, repeats):
    """The least processor time of each for one forecast, taken in turns."""
    best = dict.fromkeys(rivals, np.inf)
    for _ in range(repeats):
        for name, work in rivals.items():
            started = time.process_time()
            work()
            best[name] = min(best[name], 1000 * (time.process_time() - started) / SERIES)
    return best


def rivals(predictor, data, samples):
    def forecasts(make):
        return list(make(data, predictor, samples)[0])

    options = {"prediction_length": STEPS, "windows": 1, "num_samples": samples, "progress": False}
    return {
        "gluonts": partial(forecasts, evaluation.make_evaluation_predictions),
        "backtest": partial(ge.backtest, {"model": predictor}, data, **options),
        "drop-in": partial(forecasts, partial(ge.make_evaluation_predictions, progress=False)),
    }


def deepar(data):
    predictor = untrained(networks.DeepAREstimator("h", STEPS))
    for samples, repeats in ((100, 3), (500, 2)):
        best = milliseconds(rivals(predictor, data, samples), repeats)
        yield {
            "Paths": samples,
            "GluonTS, a forecast": f"{best['gluonts']:.1f} ms",
            "`backtest`": f"{best['gluonts'] / best['backtest']:.1f}x",
            "`make_evaluation_predictions`": f"{best['gluonts'] / best['drop-in']:.1f}x",
        }


def others(data):
    predictors = {
        "TFT": untrained(networks.TemporalFusionTransformerEstimator("h", STEPS)),
        "PatchTST": untrained(networks.PatchTSTEstimator(STEPS, patch_len=16)),
        "TiDE": untrained(networks.TiDEEstimator("h", STEPS)),
        "SimpleFeedForward": untrained(networks.SimpleFeedForwardEstimator(STEPS)),
    }
    try:
        predictors["Chronos-Bolt tiny"] = Chronos()
    except (ImportError, OSError) as error:
        print(f"Chronos is left out: {error}")
    for name, predictor in predictors.items():
        both = {key: work for key, work in rivals(predictor, data, 100).items() if key != "drop-in"}
        best = milliseconds(both, 2 if isinstance(predictor, Chronos) else 7)
        yield {
            "Model": name,
            "Plain call, a forecast": f"{best['gluonts']:.2f} ms",
            "`backtest`": f"{best['gluonts'] / best['backtest']:.2f}x",
            "Extra time a forecast": f"{best['backtest'] - best['gluonts']:+.2f} ms",
        }


def run():
    torch.set_num_threads(1)
    data = hourly_series()
    yield "deepar", markdown(list(deepar(data)))
    yield "networks", markdown(list(others(data)))
