import numpy as np
import pytest
import torch
from gluonts.model.predictor import Predictor
from gluonts.torch.distributions import NegativeBinomialOutput, StudentTOutput
from gluonts.transform import MeanValueImputation
from scipy.stats import norm

import gluonts_eval as ge
from gluonts_eval.models.prediction import forecast_one, lean
from gluonts_eval.models.training import train
from gluonts_eval.models.watching import Watch
from tests.helpers import START, entries, returns, tiny_deepar

RUN = {"prediction_length": 4, "windows": 3, "num_samples": 12, "progress": False}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lags_seq": None, "num_layers": 3, "nonnegative_pred_samples": True},
        {
            "output": "mixture",
            "num_feat_dynamic_real": 1,
            "num_feat_static_cat": 1,
            "cardinality": [3],
            "num_layers": 1,
            "dropout_rate": 0,
        },
        {"distr_output": NegativeBinomialOutput(), "scaling": False},
        {"distr_output": StudentTOutput(), "imputation_method": MeanValueImputation()},
    ],
)
@pytest.mark.parametrize("length", [6, 900])
def test_the_shortcuts_give_the_stock_networks_own_draws(options, length, rng):
    def entry(length, ahead):
        target = np.where(np.arange(length) == length - 2, np.nan, rng.poisson(4, length))
        return {
            "start": START,
            "target": target,
            "feat_dynamic_real": rng.normal(size=(1, length + ahead)),
            "feat_static_cat": [2],
        }

    predictor, _ = train(tiny_deepar(num_parallel_samples=20, **options), [entry(200, 0)], seed=0)
    given, draws = entry(length, 4), []
    for candidate in (predictor, lean(predictor)):
        torch.manual_seed(0)
        draws.append(forecast_one(candidate, given, 20))
    assert draws[0].start_date == draws[1].start_date == START + length
    np.testing.assert_allclose(draws[1].samples, draws[0].samples, rtol=1e-3, atol=1e-4)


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
    assert "its 6 seeds alone score" in result.summary[0]


def test_dropout_is_on_for_the_wrapper_alone(deepar, monkeypatch):
    monkeypatch.setattr(torch.distributions.StudentT, "sample", lambda self, shape=(): self.loc)

    def spread(predictor):
        return np.ptp(next(predictor.predict(entries(), num_samples=20)).samples, axis=0)

    assert (spread(ge.models.MonteCarloDropout(deepar)) > 1e-6).all()
    assert (spread(deepar) < 1e-8).all()
    with pytest.raises(ge.InputError, match="no dropout"):
        ge.models.MonteCarloDropout(ge.models.Ewma(4))


@pytest.mark.parametrize(
    ("slope", "last", "said"), [(0, 0, ""), (-0.05, 0, "still falling"), (0, np.nan, "did not converge")]
)
def test_training_that_did_not_settle_is_noted(slope, last, said, rng):
    watch = Watch()
    watch.losses = [*(slope * np.arange(30) + rng.normal(0, 0.02, 30)), slope * 30 + last]
    assert [said in note for note in watch.notes()] == [True] * bool(said)


@pytest.mark.parametrize(
    ("length", "epochs", "expected"), [(300, None, 4), (2500, None, 10), (20_000, None, 30), (300, 2, 2)]
)
def test_the_presets_train_as_long_as_the_data_deserves(length, epochs, expected):
    seen = Watch()
    seen.__deepcopy__ = lambda _: seen
    train(
        tiny_deepar(epochs=epochs, num_batches_per_epoch=1, trainer_kwargs={"callbacks": [seen]}),
        entries(length=length),
        0,
    )
    assert len(seen.losses) == expected
