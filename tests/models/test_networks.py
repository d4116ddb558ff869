import numpy as np
import pytest
import torch
from gluonts import torch as stock
from gluonts.model.predictor import Predictor
from gluonts.torch.distributions import ImplicitQuantileNetworkOutput
from gluonts.torch.model.deep_npts import DeepNPTSEstimator
from lightning.pytorch import callbacks
from scipy.stats import ks_2samp, norm

import gluonts_eval as ge
from gluonts_eval.models.prediction import forecast_many
from gluonts_eval.models.training import Watch, fit
from tests.helpers import entries, returns, tiny_deepar
from tests.models.helpers import untrained

RUN = {"prediction_length": 4, "windows": 3, "num_samples": 12, "progress": False}


def test_the_mixtures_likelihood():
    parameters = torch.tensor([[0.25, 0.75]]).log(), torch.tensor([[-1.0, 2]]), torch.tensor([[1.0, 0.5]])
    loss = ge.models.GaussianMixtureOutput(2).loss(torch.tensor([3.0]), parameters, scale=torch.tensor([2.0]))
    assert float(loss) == pytest.approx(-np.log(0.25 * norm.pdf(3, -2, 2) + 0.75 * norm.pdf(3, 4, 1)), rel=1e-5)


def test_every_network_runs_and_is_stored(tmp_path):
    models = {
        "gaussian": tiny_deepar(output="gaussian"),
        "mixture": tiny_deepar(output="mixture"),
        "quantiles": ge.models.QuantileNetwork(4, epochs=1, num_batches_per_epoch=3),
        "ensemble": ge.models.Ensemble(tiny_deepar(), members=2),
        "dropout": ge.models.MonteCarloDropout(tiny_deepar()),
    }
    panel = ge.backtest(models, returns(), out=tmp_path, **RUN)
    assert [form.kind for form in panel.forms.values()] == ["samples", "samples", "quantiles", "samples", "samples"]
    assert np.isfinite(ge.score(panel).table["crps"]).all()
    assert len(list(tmp_path.glob("models/*/000000/fit.json"))) == 5
    assert len(Predictor.deserialize(tmp_path / "models" / "003" / "000000").members) == 2


def test_an_ensemble_shows_how_far_its_seeds_differ():
    class Lottery:
        prediction_length, lead_time = 4, 0

        def train(self, data):
            return ge.models.Bootstrap(4, window=1) if np.random.rand() < 0.5 else ge.models.Ewma(4)

    run = RUN | {"windows": 40, "num_samples": 125}
    result = ge.score(
        ge.backtest(
            {"all": ge.models.Ensemble(Lottery(), 6), "last": ge.models.Bootstrap(4, window=1)}, returns(), **run
        )
    )
    table = result.table
    assert table["crps_worst_seed"][0] == pytest.approx(table["crps_fair"][1])
    assert table["crps_best_seed"][0] < 0.7 * table["crps_worst_seed"][0]
    assert "its 6 seeds alone score" in result.notes[0]


def without_noise(predictor):
    """Its draws are the centre of its Student-t, give or take 1e-7 of the scale, so that only dropout spreads them."""
    model = predictor.prediction_net.model
    df, centre, spread = next(layer for layer in model.modules() if hasattr(layer, "domain_map")).proj
    with torch.no_grad():
        df.bias.fill_(50)
        centre.weight.mul_(3)
        spread.bias.fill_(-50)
    return predictor


@pytest.mark.parametrize("route", ["predict", "batch", "stock code"])
@pytest.mark.parametrize("estimator", [tiny_deepar(), stock.TiDEEstimator("h", 4)], ids=["deepar", "tide"])
def test_dropout_is_on_for_the_wrapper_alone(estimator, route, monkeypatch):
    monkeypatch.setenv("GLUONTS_EVAL_FAST", "0" if route == "stock code" else "1")
    predictor = without_noise(untrained(estimator))

    def spread(passes):
        wrapper = ge.models.MonteCarloDropout(predictor, passes)
        if route == "batch":
            return np.ptp(forecast_many(wrapper, entries(), [1, 2], 20)[0].samples, axis=0)
        return np.ptp(next(wrapper.predict(entries(), num_samples=20)).samples, axis=0)

    assert (spread(5) > 1e-7).all()
    # One pass drops one set of units in the context, so the first step has no spread.
    assert spread(1)[0] < 2e-8
    assert not any(layer.training for layer in predictor.prediction_net.modules())
    with pytest.raises(ge.InputError, match="no dropout"):
        ge.models.MonteCarloDropout(ge.models.Ewma(4))


def test_the_sampler_drops_units_as_the_stock_network_does(monkeypatch):
    wrapper = ge.models.MonteCarloDropout(without_noise(untrained(tiny_deepar(dropout_rate=0.4))), passes=4)

    def last_steps():
        return [f.samples[0, -1] for f in forecast_many(wrapper, entries()[:1] * 150, range(150), 1)]

    ours = last_steps()
    monkeypatch.setenv("GLUONTS_EVAL_FAST", "0")
    theirs = last_steps()
    assert np.std(theirs) > 1e-6
    assert ks_2samp(ours, theirs).pvalue > 0.01
    assert np.std(ours) == pytest.approx(np.std(theirs), rel=0.25)


@pytest.mark.parametrize("callback", [callbacks.LearningRateMonitor(), callbacks.TQDMProgressBar()], ids=type)
def test_callbacks_that_need_a_logger_or_a_bar_change_nothing(callback, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain, watched = (
        ge.backtest({"m": tiny_deepar(trainer_kwargs={"callbacks": given})}, returns(), **RUN)
        for given in ([], [callback])
    )
    np.testing.assert_array_equal(watched.samples("m"), plain.samples("m"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("covariate", [None, np.arange(400)[None], [[0.5] * 400]], ids=["none", "whole", "list"])
def test_a_network_outside_lightning_takes_any_numbers(covariate):
    data = [entry | ({} if covariate is None else {"feat_dynamic_real": covariate}) for entry in entries()]
    estimator = DeepNPTSEstimator(
        "h", 4, 8, num_feat_dynamic_real=int(covariate is not None), epochs=1, num_batches_per_epoch=2
    )
    with torch.no_grad():
        panel = ge.backtest({"m": estimator}, data, **RUN)
    # It resamples its context.
    assert np.isin(panel.samples("m"), returns().to_numpy(np.float32)).all()


def test_each_path_of_an_implicit_quantile_deepar_draws_its_own_level():
    estimator = tiny_deepar(distr_output=ImplicitQuantileNetworkOutput())
    assert len(np.unique(ge.backtest({"m": estimator}, returns(), **RUN).samples("m")[0, :, 0])) == RUN["num_samples"]
    predictor = untrained(estimator)
    [ours], _ = ge.make_evaluation_predictions(entries()[:1], predictor, num_samples=400)
    # GluonTS draws one level for each call, so many calls show the first step's distribution.
    history = entries()[0] | {"target": entries()[0]["target"][:-4]}
    stock = [forecast.samples[0, 0] for forecast in predictor.predict([history] * 400, num_samples=1)]
    assert len(np.unique(ours.samples[:, 0])) > 390
    assert ks_2samp(ours.samples[:, 0], stock).pvalue > 0.01


def test_an_implicit_quantile_feed_forward_draws_samples():
    predictor = untrained(stock.SimpleFeedForwardEstimator(4, distr_output=ImplicitQuantileNetworkOutput()))
    panel = ge.backtest({"m": predictor}, returns(), **RUN)
    assert panel.samples("m").shape == (6, 12, 4)
    assert (np.ptp(panel.samples("m"), axis=1) > 0).all()


@pytest.mark.slow
def test_an_implicit_quantile_feed_forward_gives_the_quantiles_that_it_learnt(rng):
    data = [entry | {"target": rng.normal(10, 1, 400).astype(np.float32)} for entry in entries()]
    estimator = stock.SimpleFeedForwardEstimator(
        4, distr_output=ImplicitQuantileNetworkOutput(), lr=0.01, trainer_kwargs={"max_epochs": 3}
    )
    predictor, _ = fit(estimator, data, 0)
    panel = ge.backtest({"m": predictor}, data, **RUN | {"windows": 40, "num_samples": 100})
    assert not panel.forms["m"].paths
    low, high = np.quantile(panel.samples("m"), [0.1, 0.9], axis=1)
    assert np.mean((low < panel.observed) & (panel.observed < high)) == pytest.approx(0.8, abs=0.15)
    forecasts, series = ge.make_evaluation_predictions(data, predictor)
    assert ge.Evaluator()(series, forecasts)[0]["ND"] < 0.2


@pytest.mark.parametrize(
    ("slope", "last", "said"), [(0, 0, ""), (-0.05, 0, "still falling"), (0, np.nan, "did not converge")]
)
def test_training_that_did_not_settle_is_noted(slope, last, said, rng):
    watch = Watch()
    watch.losses = [*(slope * np.arange(30) + rng.normal(0, 0.02, 30)), slope * 30 + last]
    assert [said in note for note in watch.notes()] == [True] * bool(said)


def test_a_falling_training_loss_is_read_in_the_light_of_validation(rng):
    watch, noise = Watch(sized_to_data=True), rng.normal(0, 0.02, 30)
    watch.losses = list(noise - 0.05 * np.arange(30))
    assert watch.notes() == []
    watch.scores = watch.losses
    assert "still improving" in watch.notes()[0]
    watch.scores = list(noise)
    assert watch.notes() == []


@pytest.mark.parametrize(
    ("length", "epochs", "drift", "expected"),
    [
        (300, None, True, 4),
        (2500, None, True, 10),
        (20_000, None, True, 30),
        (20_000, None, None, 8),
        (300, 2, None, 2),
    ],
)
def test_the_presets_train_as_long_as_the_data_deserves(length, epochs, drift, expected):
    seen = []
    counter = callbacks.LambdaCallback(on_train_epoch_end=lambda *_: seen.append(1))
    estimator = tiny_deepar(
        epochs=epochs, drift=drift, num_batches_per_epoch=1, trainer_kwargs={"callbacks": [counter]}
    )
    fit(estimator, entries(length=length), 0)
    assert len(seen) == expected
