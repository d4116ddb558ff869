import numpy as np
import pytest

import gluonts_eval as ge
from tests.helpers import close, reference


@reference("padjust")
def test_adjustments_match_r(inputs, expected):
    for method, values in expected.items():
        assert ge.stats.adjust_p_values(inputs["p"], method=method.lower()) == close(values)


@reference("mcs")
def test_bootstrap_confidence_set_matches_the_reference(inputs, expected):
    options = {key: inputs[key] for key in ("method", "block_size", "bootstrap")}
    p_values = ge.stats.model_confidence_set(inputs["losses"], **options)
    assert p_values == pytest.approx(expected["pvalues"], abs=expected["pvalue_abs_tolerance"])
    kept = set(np.array(inputs["models"])[p_values > inputs["alpha"]])
    assert kept ^ set(expected["included"]) <= set(expected["borderline"])


@pytest.mark.parametrize("method", ["cosine", "R"])
def test_identical_models_are_both_kept_and_averages_are_refused(method, rng):
    twin, worse = rng.normal(size=60), rng.normal(3, size=60)
    assert list(ge.stats.model_confidence_set(np.c_[twin, twin], method=method)) == [1, 1]
    assert list(ge.stats.model_confidence_set(np.c_[twin, worse, twin], method=method, draws=200) > 0.1) == [
        True,
        False,
        True,
    ]
    with pytest.raises(ge.InputError, match="average losses alone"):
        ge.stats.model_confidence_set([[1.0, 2.0]], method=method)


def test_two_models_reduce_to_diebold_mariano(rng):
    losses = rng.normal([0, 0.3], size=(80, 2))
    assert ge.stats.model_confidence_set(losses).min() == close(ge.stats.diebold_mariano(*losses.T).p_value)
