import numpy as np
import pytest
from scipy.stats import mannwhitneyu

import gluonts_eval as ge
from tests.helpers import close, example, reference


@reference("delong")
def test_delong_matches_proc(inputs, expected):
    arguments = inputs["labels"], inputs["score1"], inputs["score2"]
    result = ge.stats.delong(*arguments)
    ours = {"auc1": "auc_a", "auc2": "auc_b", "ci1": "ci_a", "ci2": "ci_b"}
    for theirs, key in ours.items():
        assert result.details[key] == close(expected[theirs])
    assert result.details["covariance"] == close(
        [[expected["var1"], expected["cov"]], [expected["cov"], expected["var2"]]]
    )
    assert (result.ci_low, result.ci_high) == close(expected["ci_difference"])
    assert (result.statistic, result.p_value) == close([expected["z"], expected["p_two_sided"]])
    for side in ("less", "greater"):
        assert ge.stats.delong(*arguments, alternative=side).p_value == close(expected[f"p_{side}"])


@example("ten_point_delong")
def test_a_constant_score(inputs, expected):
    result = ge.stats.delong(inputs["labels"], inputs["score1"], inputs["score2"])
    assert (result.statistic, result.p_value) == close([expected["z"], expected["p_two_sided"]])


def test_swapping_flips_only_the_sign():
    labels, a, b = [0, 0, 0, 1, 1, 1], [1, 2, 3, 3, 4, 5], [1, 4, 3, 2, 5, 3]
    first, second = ge.stats.delong(labels, a, b), ge.stats.delong(labels, b, a)
    assert (first.details["auc_a"], first.details["auc_b"]) == close([17 / 18, 11 / 18])
    assert [round(x, 4) for x in (first.statistic, second.statistic, first.p_value, second.p_value)] == [
        1.3093,
        -1.3093,
        0.1904,
        0.1904,
    ]


def test_many_rows_do_not_overflow_and_too_few_are_refused(rng):
    labels = rng.random(150_000) < 0.5
    a, b = (labels + rng.normal(size=(2, 150_000))).round(1)
    pairs = float(labels.sum()) * (~labels).sum()
    assert ge.stats.delong(labels, a, b).details["auc_a"] == close(
        mannwhitneyu(a[labels], a[~labels]).statistic / pairs
    )
    with pytest.raises(ge.InputError, match="two cases of each class"):
        ge.stats.delong([0, 1], [1, 2], [2, 1])
    with pytest.raises(ge.InputError, match="0 and 1"):
        ge.stats.delong([1, 1, 2, 2], [1, 2, 3, 4], [1, 2, 3, 4])


def test_false_alarms_and_power(rng):
    labels = np.arange(200) % 2

    def rate(edge):
        scores = rng.normal(size=(500, 2, 200)) + labels * np.array([[0.5], [0.5 + edge]])
        return np.mean([ge.stats.delong(labels, *pair).p_value < 0.05 for pair in scores])

    assert 0.025 < rate(0) < 0.075
    assert rate(0.8) > 0.9


@pytest.mark.parametrize("rival", [[1, 4, 3, 2, 5, 3], [1, 1, 1, 2, 2, 2], [6, 5, 4, 3, 2, 1]])
@pytest.mark.parametrize("sign", [1, -1])
def test_perfectly_parted_classes_are_flagged_as_having_no_variance(rival, sign):
    labels, perfect = [0, 0, 0, 1, 1, 1], sign * np.arange(6)
    for result in (ge.stats.delong(labels, perfect, rival), ge.stats.delong(labels, rival, perfect)):
        assert result.no_variance
        assert "interval" not in repr(result)
    assert not ge.stats.delong(labels, [1, 2, 3, 3, 4, 5], np.zeros(6)).no_variance
