"""`train`, and the DeepAR preset's training on returns."""

import shutil

import numpy as np
import pandas as pd
import pytest
from gluonts.torch import DeepAREstimator, SimpleFeedForwardEstimator
from lightning.pytorch.callbacks import LambdaCallback

import gluonts_eval as ge
from gluonts_eval.models.fast.sampler import applies
from tests.helpers import assert_same_forecasts, entries, returns, tiny_deepar
from tests.store import released


def weights(predictor):
    return np.concatenate([own.detach().numpy().ravel() for own in predictor.prediction_net.parameters()])


def feed_forward(**options):
    return SimpleFeedForwardEstimator(4, num_batches_per_epoch=2, trainer_kwargs={"max_epochs": 2} | options)


def test_training_is_seeded_quiet_and_leaves_no_files(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    data = returns().astype(np.float64)
    first, again, other = (weights(ge.train(feed_forward(), data, seed=seed, progress=False)) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert (tuple(capfd.readouterr()), list(tmp_path.iterdir())) == (("", ""), [])


def test_an_error_after_the_first_checkpoint_is_raised():
    def fail(trainer, _):
        if trainer.current_epoch:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        ge.train(feed_forward(callbacks=[LambdaCallback(on_train_epoch_start=fail)]), entries(), progress=False)


@pytest.mark.parametrize(("level", "drift", "has_mean"), [(0, None, False), (0, True, True), (5, None, True)])
def test_the_preset_has_a_mean_unless_it_is_trained_on_returns(level, drift, has_mean):
    estimator = tiny_deepar(drift=drift)
    network = ge.train(estimator, returns() + level, progress=False).prediction_net
    assert bool(network.model.param_proj.proj[1].weight.any()) == has_mean
    assert isinstance(estimator, DeepAREstimator)
    assert applies(network)


@pytest.mark.slow
def test_the_preset_learns_volatility_and_no_drift(rng):
    size = np.exp(np.repeat(rng.normal(0, 0.7, 60), 100))
    data = pd.DataFrame(
        {"a": 0.01 * size * rng.standard_t(5, len(size))}, pd.period_range("2024", periods=6000, freq="h")
    )
    models = {"deepar": ge.models.DeepAR(6), "constant": ge.models.Bootstrap(6)}
    panel = ge.backtest(models, data, prediction_length=6, windows=300, progress=False)
    assert ge.compare(panel, baseline="constant").table["outcome"].tolist() == ["better"]
    assert ge.coverage(panel, levels=[0.9], by=None).table["coverage"][0] == pytest.approx(0.9, abs=0.04)


def test_a_run_of_the_released_preset_goes_on_with_drift(tmp_path):
    run = shutil.copytree(released.FOLDER, tmp_path / "run")
    before, data = ge.load(run).in_memory(), ge.log_returns(released.prices()[:420])
    settings = {"prediction_length": 4, "stride": 4, "windows": 30, "num_samples": 20, "progress": False}

    def extend(**options):
        models = {"deepar": ge.models.DeepAR(4, epochs=1, **options), "har": ge.models.Har(4)}
        return ge.backtest(models, data, out=run, **settings)

    with pytest.raises(ge.InputError, match="drift=True"):
        extend()
    assert_same_forecasts(extend(drift=True).select(end=before.origins[-1]), before)
