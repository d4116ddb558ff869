import numpy as np
import pytest
from gluonts import torch as stock
from gluonts import transform
from gluonts.model.predictor import Predictor
from gluonts.torch.distributions import QuantileOutput

import gluonts_eval as ge
from gluonts_eval.models.covariates import StackCovariates
from gluonts_eval.models.ensemble import EnsemblePredictor
from gluonts_eval.models.prediction import fields_read, forecast_many
from gluonts_eval.models.training import fit
from tests.helpers import START, entries, tiny_deepar
from tests.models.helpers import untrained


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (stock.DeepAREstimator("h", 4), set()),
        (stock.DeepAREstimator("h", 4, num_feat_dynamic_real=1), {"feat_dynamic_real"}),
        (stock.SimpleFeedForwardEstimator(4), set()),
        (stock.TiDEEstimator("h", 4, num_feat_dynamic_real=1), {"feat_dynamic_real"}),
        (stock.PatchTSTEstimator(4, 4), set()),
        (stock.TemporalFusionTransformerEstimator("h", 4), set()),
        (
            stock.TemporalFusionTransformerEstimator("h", 4, past_dynamic_dims=[1], dynamic_cardinalities=[2]),
            {"past_feat_dynamic_real", "feat_dynamic_cat"},
        ),
    ],
)
def test_the_fields_that_reach_a_network(estimator, expected):
    predictor = untrained(estimator)
    assert fields_read(predictor) == expected
    assert fields_read(EnsemblePredictor([predictor, ge.models.Ewma(4)])) == expected


def test_what_other_peoples_code_reads_is_unknown():
    class Own(ge.models.Ewma):
        pass

    predictor = untrained(stock.DeepAREstimator("h", 4))
    predictor.input_transform = transform.AdhocTransform(lambda entry: entry) + predictor.input_transform
    assert [fields_read(model) for model in (ge.models.Ewma(4), Own(4), predictor)] == [set(), None, None]


TRAINING = {"epochs": 1, "num_batches_per_epoch": 100, "lr": 0.02, "context_length": 8}
PRESETS = {"deepar": ge.models.DeepAR(2, **TRAINING), "quantiles": ge.models.QuantileNetwork(2, **TRAINING)}


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    "field",
    [
        "feat_dynamic_real",
        *(pytest.param(f, marks=pytest.mark.slow) for f in ("past_feat_dynamic_real", "feat_dynamic_cat")),
    ],
)
def test_the_presets_learn_from_a_covariate_in_any_unit(preset, field, rng, tmp_path):
    signal = rng.integers(0, 2, 1002)
    covariate = 7 * signal if field.endswith("cat") else np.where(rng.random(1002) < 0.02, np.nan, 1e9 * (3 + signal))
    # A covariate known only afterwards leads the target by two steps.
    covariate = covariate[2:] if field.startswith("past") else covariate[:-2]
    target = 1 + signal[:-2] + rng.normal(0, 0.05, 1000)

    def known(stop, ahead):
        ahead *= not field.startswith("past")
        return {"start": START, "target": target[:stop], field: covariate[None, : stop + ahead]}

    predictor, _ = fit(PRESETS[preset], [known(900, 0)], seed=0)
    predictor.serialize(tmp_path)
    predictor, stops = Predictor.deserialize(tmp_path), range(900, 1000, 2)
    forecasts = forecast_many(predictor, [known(stop, 2) for stop in stops], stops, 20)
    # Without the covariate, the error would be 0.5.
    assert np.abs(np.ravel([forecast.quantile(0.5) for forecast in forecasts]) - target[900:]).mean() < 0.2
    assert fields_read(predictor) == {field}
    with pytest.raises(ge.InputError, match=f'needs 1 row.* of "{field}"'):
        forecast_many(predictor, entries(), [0, 1], 2)


def test_a_covariate_known_afterwards_is_never_read_ahead():
    entry = {"target": np.zeros(5), "past_feat_dynamic_real": [[1.0, 3, 1, 3, 2]], "feat_dynamic_real": [[4.0] * 5]}
    stack = StackCovariates.fit(2, [entry])
    future = {"past_feat_dynamic_real": [[1.0, 3, 1, 3, 2, 99, 99]], "feat_dynamic_real": [[4.0] * 5 + [8, 8]]}
    constant, past = stack.map_transform(entry | future, is_train=False)["feat_dynamic_real"]
    assert past * np.sqrt(0.8) == pytest.approx([0, 0, -1, 1, -1, 1, 0])
    assert not constant.any()


def test_training_meets_the_latest_values_as_a_forecast_does(rng):
    values = rng.normal(size=(1, 40))

    def known(stop):
        return {"start": START, "target": np.zeros(stop), "past_feat_dynamic_real": values[:, :stop]}

    stack = StackCovariates.fit(4, [known(40)], latest=True)
    trained = stack.map_transform(known(40), is_train=True)["feat_dynamic_real"]
    asked = stack.map_transform(known(30), is_train=False)["feat_dynamic_real"]
    np.testing.assert_allclose(asked, trained[:, :34], rtol=1e-6)
    assert asked[2, 30:] == pytest.approx([(values[0, 29] - values.mean()) / values.std()] * 4)


def test_a_count_of_zero_keeps_deepar_from_the_covariates():
    data = [entry | {"feat_dynamic_real": np.arange(400.0)[None]} for entry in entries()]
    assert fields_read(fit(tiny_deepar(num_feat_dynamic_real=0), data, 0)[0]) == set()


def test_without_covariates_the_quantile_network_is_the_stock_one():
    options = {"context_length": 8, "num_batches_per_epoch": 3, "trainer_kwargs": {"max_epochs": 1}}
    options |= {"hidden_dimensions": [4, 4], "distr_output": QuantileOutput([0.1, 0.5])}
    ours, theirs = (
        forecast_many(fit(make(4, **options), entries(), 0)[0], entries(), [0, 0], 1)[0].forecast_array
        for make in (ge.models.QuantileNetwork, stock.SimpleFeedForwardEstimator)
    )
    np.testing.assert_array_equal(ours, theirs)
