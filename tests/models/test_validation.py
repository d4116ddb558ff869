import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts import torch as networks
from gluonts.dataset.common import ListDataset
from gluonts.dataset.split import split
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback
from lightning.pytorch.loggers import CSVLogger
from scipy.stats import t

import gluonts_eval as ge
from gluonts_eval.models.randomness import isolated, set_seed
from gluonts_eval.models.training import hold_out
from gluonts_eval.readers.gluonts import forecast_objects
from tests.helpers import START, close, entries, returns, tiny_deepar

WHOLE = [entry | {"target": entry["target"].astype(np.float32)} for entry in entries(length=80)]
TRAINING = [entry | {"target": entry["target"][:-8]} for entry in WHOLE]
SMALL = {"prediction_length": 4, "context_length": 8, "num_batches_per_epoch": 1, "batch_size": 4}
RUN = {"prediction_length": 4, "windows": 4, "stride": 4, "num_samples": 5, "progress": False}
ESTIMATORS = {
    "samples": lambda **options: networks.DeepAREstimator("h", lags_seq=[1, 2], hidden_size=4, **SMALL, **options),
    "quantiles": lambda **options: networks.TemporalFusionTransformerEstimator("h", hidden_dim=4, **SMALL, **options),
    "distribution": lambda **options: networks.SimpleFeedForwardEstimator(**SMALL, **options),
}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(callbacks, kind="distribution", epochs=3, validation_data=None, logger=False):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": logger}
    set_seed(0)
    estimator = ESTIMATORS[kind](trainer_kwargs={"callbacks": callbacks, "max_epochs": epochs} | quiet)
    return estimator.train(TRAINING, validation_data)


def scripted(*scores):
    left = iter(scores)
    return ge.Metric("scripted", lambda f: np.full(f.observed.shape, next(left)))


def recorder(weights):
    return LambdaCallback(on_train_epoch_end=lambda _, module: weights.append(copy.deepcopy(module.state_dict())))


def same(one, other):
    return all(torch.equal(one[name], other[name]) for name in one)


@pytest.mark.parametrize(("kind", "best"), [("samples", 0), ("quantiles", 1), *(("distribution", n) for n in range(3))])
@pytest.mark.slow
def test_the_predictor_has_the_best_epoch_s_weights(kind, best):
    weights, check = [], ge.ValidationScore(WHOLE, [scripted(*(np.arange(3) != best) + 1.0), "crps"], num_samples=5)
    returned = fit([check, recorder(weights)], kind).prediction_net.state_dict()
    assert (check.best_epoch, check.best_score) == (best, 1)
    assert [same(returned, each) for each in weights] == [epoch == best for epoch in range(3)]


def test_the_logged_scores_are_those_of_the_forecasts():
    from scoringrules import crps_t

    windows = split(WHOLE, offset=-8)[1].generate_instances(4, windows=2)
    check, logger = ge.ValidationScore(windows, ["crps", "coverage"]), CSVLogger("logs")
    made = [forecast.distribution for forecast in fit([check], logger=logger).predict(windows.input)]
    parts = [
        (each.base_dist.df, each.loc + each.scale * each.base_dist.loc, each.scale * each.base_dist.scale)
        for each in made
    ]
    df, loc, scale = np.array(parts, float).transpose(1, 0, 2)
    observed = np.array([label["target"] for label in windows.label], float)
    assert check.best_score == pytest.approx(crps_t(observed, df, loc, scale, backend="numpy").mean(), rel=1e-4)
    held = np.abs(observed - loc) <= scale * t.ppf(0.9, df)
    assert check.history["val_coverage"][check.best_epoch] == pytest.approx(held.mean())
    logged = pd.read_csv(f"{logger.log_dir}/metrics.csv")[list(check.history)].dropna()
    np.testing.assert_allclose(logged, check.history, rtol=1e-5)


def test_training_is_the_same_with_and_without_it():
    plain, watched = [], []
    fit([recorder(plain)], "samples")
    fit([ge.ValidationScore(WHOLE, num_samples=5), recorder(watched)], "samples")
    assert len(plain) == 3
    assert all(map(same, plain, watched))


def test_it_stops_when_patience_runs_out_and_starts_afresh_when_used_again():
    check = ge.ValidationScore(metrics=scripted(3, 2, 2, 4, 7, 8), patience=2)
    fit([check], epochs=9, validation_data=WHOLE)
    assert check.history["val_scripted"].tolist() == [3, 2, 2, 4]
    fit([check], epochs=2, validation_data=WHOLE)
    assert (check.best_epoch, check.best_score) == (0, 7)


def test_an_error_in_a_later_epoch_is_not_hidden():
    with pytest.raises(ge.InputError, match="scripted"):
        fit([ge.ValidationScore(WHOLE, scripted(1, "no number"))])


def test_uneven_series_are_scored_or_counted():
    odd = {"flat": np.ones(40), "new": np.ones(3), "stopped": np.r_[np.arange(20), [np.nan] * 9]}
    data = [*WHOLE, *({"item_id": name, "start": START, "target": values} for name, values in odd.items())]
    check = ge.ValidationScore(data, "mase")
    with pytest.warns(UserWarning, match="2 of 5 validation windows"):
        fit([check], epochs=1)
    assert check.best_score > 0
    with pytest.warns(UserWarning, match='No epoch had a finite validation "mase"'):
        fit([ge.ValidationScore(data[2:3], "mase")], epochs=1)


def test_what_cannot_validate_is_refused_or_named():
    for arguments, said in [
        ((returns(),), "GluonTS dataset"),
        ((None, "coverage"), "a loss"),
        ((None, "crsp"), "crps"),
    ]:
        with pytest.raises(ge.InputError, match=said):
            ge.ValidationScore(*arguments)
    with pytest.raises(ge.InputError, match="validation_windows="):
        fit([ge.ValidationScore()])
    with pytest.warns(UserWarning, match="in the training data too"):
        fit([ge.ValidationScore(TRAINING)], epochs=1)


class Spy(networks.SimpleFeedForwardEstimator):
    calls = []  # noqa: RUF012

    def train(self, training_data, validation_data=None, **options):
        self.calls.append([[entry["target"][-1] for entry in data] for data in (training_data, validation_data)])
        return super().train(training_data, validation_data, **options)


def test_a_backtest_validates_on_windows_before_each_cut_off(tmp_path):
    scored = []
    metric = ge.Metric("seen", lambda f: scored.append(sorted(f.observed.ravel())) or f.observed)
    callbacks = [ge.ValidationScore(metrics=metric), EarlyStopping("val_loss")]
    model = Spy(**SMALL, trainer_kwargs={"callbacks": callbacks, "max_epochs": 1})
    clock = pd.DataFrame({"a": np.arange(100.0)}, returns(100).index)
    ge.backtest({"m": model}, clock, refit_every=2, validation_windows=2, **RUN)
    # The cut-offs are at 84 and 92.
    assert Spy.calls == [[[75], [83, 79]], [[83], [91, 87]]]
    assert scored == [list(range(76, 84)), list(range(84, 92))]


def test_a_stored_run_keeps_its_validation_windows_and_garch_loses_no_data(tmp_path):
    models = {"m": tiny_deepar(trainer_kwargs={"callbacks": [ge.ValidationScore()]}), "garch": ge.models.Garch(4)}
    first = ge.backtest(models, returns(200)[:-4], validation_windows=2, out="run", **RUN)
    assert ge.backtest(models, returns(200), out="run", **RUN).windows == 5
    with pytest.raises(ge.InputError, match="validation_windows=2"):
        ge.backtest(models, returns(200), validation_windows=3, out="run", **RUN)
    alone = ge.backtest({"garch": models["garch"]}, returns(200)[:-4], **RUN)
    np.testing.assert_array_equal(first.samples("garch"), alone.samples("garch"))
    with pytest.raises(ge.InputError, match="Hold out fewer"):
        ge.backtest(models, returns(200), validation_windows=45, **RUN)


@pytest.mark.parametrize("named", [True, False])
def test_a_callback_s_own_data_may_not_reach_past_the_cut_off(named):
    own = [{"item_id": "a" if named else None, "start": START, "target": np.arange(85.0)}]
    model = ge.models.Ensemble(tiny_deepar(trainer_kwargs={"callbacks": [ge.ValidationScore(own)]}), 2)
    with pytest.raises(ge.InputError, match="may see nothing from 2024-01-04 12:00"):
        ge.backtest({"m": pickle.loads(pickle.dumps(model))}, returns(100), **RUN)
    own[0]["target"] = np.arange(84.0)
    assert len(ge.backtest({"m": model}, returns(100), **RUN)) == 8


def test_covariates_are_held_out_too_and_short_series_stay_whole():
    long = {"start": START, "target": np.arange(20.0), "past_feat_dynamic_cat": np.arange(20)[None]}
    training, validation = hold_out([long, {"start": START, "target": np.ones(9)}], 2, 3, 0)
    assert [len(entry["target"]) for entry in training] == [14, 9]
    assert [entry["past_feat_dynamic_cat"].max() for entry in (training[0], *validation)] == [13, 19, 16]


@pytest.mark.slow
def test_naming_the_package_does_not_load_torch():
    code = "import sys, gluonts_eval as ge; assert 'torch' not in sys.modules; ge.ValidationScore()"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ge.__path__[0] + "/..")


@pytest.mark.parametrize("own_data", [False, True])
@pytest.mark.parametrize("interval", [None, 2])
def test_other_callbacks_get_that_epochs_score(own_data, interval, tmp_path):
    import optuna
    from lightning.pytorch.callbacks import ModelCheckpoint
    from optuna_integration import PyTorchLightningPruningCallback

    training, study = [entry | {"target": entry["target"][:-4]} for entry in entries()], optuna.create_study()
    trial, check = study.ask(), ge.ValidationScore(entries() if own_data else None, num_samples=20)
    keeper = ModelCheckpoint(tmp_path, monitor="val_crps")
    callbacks = [PyTorchLightningPruningCallback(trial, "val_crps"), keeper, check]
    options = {"callbacks": callbacks, "val_check_interval": None if own_data else interval}
    estimator = tiny_deepar(epochs=3, trainer_kwargs=options | {"default_root_dir": tmp_path, "logger": False})
    estimator.train(ListDataset(training, "h"), None if own_data else ListDataset(entries(), "h"))
    reported = study.trials[0].intermediate_values
    assert list(reported) == [0, 1, 2]
    if own_data or not interval:
        assert list(reported.values()) == close(check.history["val_crps"].tolist(), 1e-6)
    assert check.best_score == check.history["val_crps"].min() <= float(keeper.best_model_score) + 1e-8


def test_the_generator_of_apples_gpu_is_put_back(monkeypatch):
    states = ["before"]
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda: states[-1])
    monkeypatch.setattr(torch.mps, "set_rng_state", states.append)
    with isolated():
        states.append("reseeded")
    assert states[-1] == "before"


def test_a_tensor_leaves_its_device_before_it_becomes_float64():
    class OnMps:
        def detach(self):
            return self

        def cpu(self):
            return torch.ones(2)

    assert forecast_objects._numbers(OnMps()).dtype == np.float64
