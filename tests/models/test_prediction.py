"""Forecasting many entries at once must give what one at a time gives."""

import numpy as np
import pytest
import torch
from gluonts import torch as stock
from gluonts.model.forecast import QuantileForecast, SampleForecast

import gluonts_eval as ge
from gluonts_eval.models.ensemble import EnsemblePredictor
from gluonts_eval.models.prediction import forecast_many
from gluonts_eval.readers.gluonts.forecast_objects import read_forecast
from tests.helpers import START, entries, tiny_deepar
from tests.models.helpers import uneven, untrained

WINDOWS = [entry | {"target": entry["target"][:stop]} for entry in entries() for stop in (300, 304, 308)]


def values(forecasts):
    return np.array([read_forecast(forecast)[1] for forecast in forecasts])


def together(predictor, windows=WINDOWS):
    return values(forecast_many(predictor, windows, range(len(windows)), 5))


def alone(predictor, windows=WINDOWS):
    return values(forecast_many(predictor, [entry], [seed], 5)[0] for seed, entry in enumerate(windows))


class Batched:
    """Reads its whole dataset first. `centres` makes a number for each entry."""

    def __init__(self, centres, noise=0, order=list, named=True):
        self.centres, self.noise, self.order, self.named, self.batches = centres, noise, order, named, []

    def predict(self, dataset):
        batch = self.order(dataset)
        self.batches.append(len(batch))
        noise = self.noise * np.random.standard_normal((5, 4, len(batch))).T
        for entry, centre, draws in zip(batch, self.centres(batch), noise, strict=True):
            start, item = entry["start"] + len(entry["target"]), entry["item_id"] if self.named else None
            if self.noise:
                yield SampleForecast(centre + draws.T, start, item)
            else:
                yield QuantileForecast(np.full((1, 4), centre), start, ["0.5"], item)


def last(batch):
    return [entry["target"][-1] for entry in batch]


def last_by_name(batch):
    latest = {entry["item_id"]: entry["target"][-1] for entry in batch}
    return [latest[entry["item_id"]] for entry in batch]


def pooled(batch):
    return [np.mean(last(batch))] * len(batch)


def scribbling(batch):
    for entry in batch:
        entry["target"] += 1
    return pooled(batch)


@pytest.mark.parametrize(
    "predictor",
    [ge.models.Ewma(4), ge.models.RandomWalk(4), EnsemblePredictor([ge.models.Ewma(4), ge.models.Bootstrap(4)])],
    ids=type,
)
def test_a_predictor_that_answers_entry_by_entry_keeps_each_seeds_draws(predictor):
    np.testing.assert_array_equal(together(predictor), alone(predictor))
    assert len(np.unique(together(predictor, WINDOWS[:1] * 3), axis=0)) == 3


def test_a_predictor_that_goes_through_its_dataset_for_each_sample_gets_new_draws():
    class Repeating:
        def predict(self, dataset, num_samples):
            draws = np.array([[np.random.rand(4) for _ in dataset] for _ in range(num_samples)])
            for row, entry in enumerate(dataset):
                yield SampleForecast(draws[:, row], entry["start"] + len(entry["target"]), entry["item_id"])

    drawn = together(Repeating())
    assert len(np.unique(drawn)) == drawn.size


@pytest.mark.parametrize(("noise", "batches"), [(0, [6, 1]), (1e-3, [6, 1, 3, 3])])
def test_a_predictor_that_keeps_entries_apart_gets_them_together(noise, batches):
    predictor = Batched(last, noise)
    drawn = together(predictor)
    assert predictor.batches == batches
    np.testing.assert_array_equal(drawn, together(predictor))
    np.testing.assert_allclose(drawn, alone(predictor), atol=10 * noise)


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(
    "habit",
    [
        {"centres": last_by_name},
        {"centres": pooled},
        {"centres": scribbling},
        {"centres": last, "order": lambda batch: sorted(batch, key=lambda entry: len(entry["target"]))},
        {"centres": last, "order": lambda batch: list(batch)[::-1], "named": False},
        {"centres": last, "order": lambda batch: list({entry["item_id"]: entry for entry in batch}.values())},
    ],
)
def test_a_predictor_that_mixes_entries_up_gets_them_one_by_one(habit, noise):
    predictor = Batched(noise=noise, **habit)
    np.testing.assert_array_equal(together(predictor), alone(predictor))


@pytest.mark.parametrize(
    "estimator",
    [
        stock.SimpleFeedForwardEstimator(4, batch_size=4),
        stock.TiDEEstimator("h", 4, batch_size=4),
        stock.PatchTSTEstimator(4, 4, batch_size=4),
        stock.TemporalFusionTransformerEstimator("h", 4, batch_size=4),
    ],
    ids=type,
)
def test_a_network_runs_in_its_own_batches(estimator):
    predictor, sizes = untrained(estimator), []
    expected = values(next(predictor.predict([entry])) for entry in uneven(6))
    predictor.prediction_net.register_forward_pre_hook(
        lambda _, __, inputs: sizes.append(len(inputs["past_target"])), with_kwargs=True
    )
    np.testing.assert_allclose(together(predictor, uneven(6)), expected, rtol=1e-3, atol=1e-5)
    assert sizes == [4, 2]


BLIND = {"item_id": "late", "start": START, "target": np.r_[np.full(50, 70.0), np.full(50, np.nan)]}


@pytest.mark.parametrize("estimator", [tiny_deepar(), stock.TiDEEstimator("h", 4)], ids=type)
def test_a_window_with_no_context_borrows_nothing_from_its_batch(estimator):
    predictor = untrained(estimator)
    forecasts = forecast_many(predictor, [BLIND, *WINDOWS], range(7), 5)
    np.testing.assert_array_equal(values(forecasts[:1]), alone(predictor, [BLIND]))


@pytest.mark.parametrize("estimator", [tiny_deepar(), stock.TiDEEstimator("h", 4)], ids=type)
def test_a_network_that_fails_without_context_does_not_end_the_run(estimator):
    predictor = untrained(estimator)
    predictor.prediction_net.model.scaler.minimum_scale = 0
    with pytest.raises(ValueError, match="invalid values"), torch.no_grad():
        list(predictor.predict([BLIND | {"target": BLIND["target"].astype(np.float32)}]))
    data = [BLIND | {"target": np.r_[BLIND["target"], np.full(8, 70.0)]}]
    panel = ge.backtest({"m": predictor}, data, prediction_length=4, windows=2, stride=4, progress=False)
    assert np.isfinite(panel.quantiles("m", [0.5])[-1]).all()


@pytest.mark.parametrize("output", ["StudentTOutput", "NormalOutput", "LaplaceOutput"])
def test_distributions_read_in_a_batch_are_those_that_gluonts_gives(output):
    from gluonts.torch import SimpleFeedForwardEstimator, distributions

    from gluonts_eval.readers.gluonts.forecast_objects import read_forecast

    # As many series as steps, so that swapped axes would not show in the shapes.
    estimator = SimpleFeedForwardEstimator(4, distr_output=getattr(distributions, output)())
    predictor = estimator.create_predictor(estimator.create_transformation(), estimator.create_lightning_module())
    data = [WINDOWS[0] | {"target": np.float32(10**power) * np.arange(50, dtype=np.float32)} for power in range(4)]
    for ours, theirs in zip(forecast_many(predictor, data, range(4), 5), list(predictor.predict(data)), strict=True):
        assert ours.start_date == theirs.start_date
        np.testing.assert_equal(ours.reading, read_forecast(theirs))
        np.testing.assert_equal(read_forecast(ours), read_forecast(theirs))
