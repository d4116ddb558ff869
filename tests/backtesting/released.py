"""The call that made `stored_v1` under format version 1, from the first 400 rows. It is never made again."""

from pathlib import Path

import numpy as np
from gluonts.model.forecast import SampleForecast
from gluonts.model.predictor import Predictor

import gluonts_eval as ge
from tests.helpers import returns, tiny_deepar

FOLDER, WIDTH = Path(__file__).parent / "stored_v1", 0.01


class Own(Predictor):
    def __init__(self, prediction_length=4):
        super().__init__(prediction_length)

    def centre(self, history):
        return np.nanmean(history)

    def predict(self, dataset, num_samples=10):
        for entry in dataset:
            noise = WIDTH * np.random.randn(num_samples, self.prediction_length)
            yield SampleForecast(self.centre(entry["target"]) + noise, entry["start"] + len(entry["target"]))


class Learner:
    def train(self, data):
        return ge.models.Ewma(4, decay=np.random.uniform(0.8, 0.9))


def data():
    frame = returns(410)
    frame.iloc[370:390, 1] = np.nan
    return frame


def backtest(frame, out, names=("deepar", "garch", "own", "learner")):
    # The preset of that version had a drift.
    models = {"deepar": tiny_deepar(drift=True), "garch": ge.models.Garch(4), "own": Own(), "learner": Learner()}
    chosen = {name: models[name] for name in names}
    return ge.backtest(chosen, frame, prediction_length=4, windows=8, num_samples=10, out=out, progress=False)
