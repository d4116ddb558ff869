import numpy as np
import pytest
from scipy.signal import lfilter

import gluonts_eval as ge
from tests.helpers import close, reference


@reference("giacomini_white")
def test_giacomini_white_matches_the_authors_code(inputs, expected):
    result = ge.stats.giacomini_white(
        inputs["loss1"], inputs["loss2"], horizon=inputs["h"], conditional=inputs["conditional"]
    )
    assert (result.statistic, result.p_value, result.details["df"]) == close(
        [expected["statistic"], expected["p"], expected["df"]]
    )


@reference("fluctuation")
def test_fluctuation_matches_r(inputs, expected):
    result = ge.stats.fluctuation(
        inputs["loss1"], inputs["loss2"], window=inputs["mu"], lags=inputs["lags"], alpha=inputs["alpha"]
    )
    assert result.statistic == close(expected["max_abs_statistic"])
    for key in ("window", "long_run_variance", "path", "critical_value"):
        assert result.details[key] == close(expected[key])
    assert result.details["reject"] == expected["reject"]


@pytest.mark.parametrize("method", ["chi-square", "cosine"])
def test_giacomini_white_false_alarms_and_power(method, rng):
    def rate(persistence):
        gaps = lfilter([1], [1, -persistence], rng.normal(size=(400, 200)))
        return np.mean([ge.stats.giacomini_white(gap, 0 * gap, method=method).p_value < 0.05 for gap in gaps])

    assert 0.02 < rate(0) < 0.08
    assert rate(0.4) > 0.8


def test_fluctuation_false_alarms_and_power(rng):
    def rate(lead):
        gaps = rng.normal(size=(400, 400)) + lead * (np.arange(400) < 120)
        return np.mean([ge.stats.fluctuation(gap, 0 * gap).details["reject"] for gap in gaps])

    assert 0.02 < rate(0) < 0.08
    assert rate(0.6) > 0.8


@pytest.mark.parametrize("test", [ge.stats.giacomini_white, ge.stats.fluctuation])
def test_identical_losses_are_no_evidence(test):
    assert test(np.arange(30.0), np.arange(30.0)).p_value == 1
