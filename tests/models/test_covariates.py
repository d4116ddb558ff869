import pytest
from gluonts import torch as stock
from gluonts import transform

import gluonts_eval as ge
from gluonts_eval.models.ensemble import EnsemblePredictor
from gluonts_eval.models.prediction import fields_read


def untrained(estimator):
    return estimator.create_predictor(estimator.create_transformation(), estimator.create_lightning_module())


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
