import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import t as student

import gluonts_eval as ge
from gluonts_eval.stats.diebold_mariano import METHODS
from gluonts_eval.stats.hac import cosine_terms
from tests.helpers import close, example, reference

dm = ge.stats.diebold_mariano


@reference("dm", lambda case: case["expected"].get("negative_variance_fell_back_to_h1") is False)
def test_hln_matches_r(inputs, expected):
    options = {"horizon": inputs["h"], "method": "hln" if inputs["varestimator"] == "acf" else "hln-bartlett"}
    for alternative in ("two-sided", "less", "greater"):
        result = dm(inputs["loss1"], inputs["loss2"], alternative=alternative, **options)
        assert result.p_value == close(expected[f"p_{alternative.replace('-', '_')}"])
        assert (result.estimate, result.statistic) == close([expected["mean_loss_difference"], expected["statistic"]])
        assert (result.p_value < 0.05) == (not result.ci_low <= 0 <= result.ci_high)


@reference("dm", lambda case: case["expected"].get("negative_variance_fell_back_to_h1"))
def test_a_negative_variance_is_refused_where_r_retreats(inputs, expected):
    with pytest.raises(ge.InputError, match="hln-bartlett"):
        dm(inputs["loss1"], inputs["loss2"], horizon=inputs["h"], method="hln")


@reference("dm", lambda case: "error" in case["expected"])
def test_no_variance_is_an_answer_where_r_stops(inputs, expected):
    result = dm(inputs["loss1"], inputs["loss2"], method="hln")
    assert result.p_value == 1 if inputs["loss1"] == inputs["loss2"] else result.no_variance


@example("identical_forecasts")
def test_identical_forecasts(inputs, expected):
    assert ge.stats.diebold_mariano_points(np.zeros(12), inputs["e1"], inputs["e2"]).p_value == 1


@reference("hac")
def test_newey_west_matches_r(inputs, expected):
    results = [dm(inputs["x"], np.zeros(len(inputs["x"])), method="newey-west", lags=lags) for lags in inputs["lags"]]
    assert [result.details["standard_error"] for result in results] == close(expected["se"])


@example("moving_average_vs_naive")
def test_point_forecasts_match_the_worked_example(inputs, expected):
    for loss, figures in expected.items():
        for name, options in {"newey_west": {"method": "newey-west", "lags": 3}, "hln_h1": {"method": "hln"}}.items():
            result = ge.stats.diebold_mariano_points(np.zeros(60), inputs["e1"], inputs["e2"], loss=loss, **options)
            assert (result.statistic, result.p_value) == close(
                [figures[f"{name}_statistic"], figures[f"{name}_p_two_sided"]]
            )


def test_cosine_matches_its_formula(rng):
    gap, terms = rng.normal(0.2, size=200), 13
    weights = np.sqrt(2 / 200) * np.cos(np.pi * np.arange(1, terms + 1)[:, None] * (np.arange(200) + 0.5) / 200)
    statistic = gap.mean() / np.sqrt(np.mean((weights @ gap) ** 2) / 200)
    result = dm(gap, np.zeros(200))
    assert (result.statistic, result.p_value) == close([statistic, 2 * student.sf(abs(statistic), terms)])


def test_degrees_of_freedom():
    runs = [(20, 1), (21, 1), (30, 1), (90, 1), (1000, 1), (120, 4), (215, 24), (216, 24)]
    assert [cosine_terms(*run) for run in runs] == [6, 5, 7, 12, 40, 10, 3, 3]
    assert [cosine_terms(windows, 1) for windows in (2, 3, 5, 7, 14)] == [0, 2, 3, 3, 4]
    assert [cosine_terms(windows, 24) for windows in (71, 72, 144)] == [0, 1, 3]
    with pytest.raises(ge.InputError, match="needs 12"):
        dm(np.arange(11), np.zeros(11), horizon=4)


def test_alternating_differences():
    result = dm([3, -1] * 4, [0] * 8, horizon=2, method="hln-bartlett")
    assert (round(result.statistic, 4), round(result.p_value, 5)) == (3.2404, 0.01425)
    with pytest.raises(ge.InputError, match="not positive"):
        dm([3, -1] * 4, [0] * 8, horizon=2, method="hln")


@pytest.mark.parametrize("method", METHODS)
def test_constant_differences(method):
    base = np.linspace(0.1, 0.8, 8)
    same, apart = dm(base, base, method=method), dm(base + 3, base, method=method)
    assert (same.estimate, same.p_value, same.no_variance) == (0, 1, False)
    assert (apart.estimate, apart.no_variance) == (pytest.approx(3), True)
    assert "no variance" in repr(apart)


@given(st.sampled_from(METHODS[:4]), st.floats(1e-9, 1e9), st.integers(0, 99))
def test_swapping_flips_the_sign_and_units_do_not_matter(method, unit, seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 40))
    first, second = dm(a, b, method=method), dm(unit * b, unit * a, method=method)
    assert (first.statistic, first.p_value) == close([-second.statistic, second.p_value])


def test_missing_rows_are_counted_and_bad_input_is_refused(rng):
    a, b = rng.normal(size=(2, 40))
    result = dm(np.r_[np.nan, a], np.r_[1, b])
    assert (result.n, result.n_missing, result.p_value) == (40, 1, dm(a, b).p_value)
    for arguments, options in [
        ((a, b[1:]), {}),
        ((a, b + np.inf), {}),
        ((a, b), {"method": "t"}),
        ((a, b), {"horizon": 0}),
    ]:
        with pytest.raises(ge.InputError):
            dm(*arguments, **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_false_alarms_and_power_under_overlap(method, rng, monkeypatch):
    # The package exports a function under the name of this module.
    monkeypatch.setattr(sys.modules[dm.__module__], "BOOTSTRAP_DRAWS", 99)
    gaps = [np.convolve(rng.normal(size=201), [1, 1], "valid") for _ in range(300)]
    null, shifted = ([dm(gap + shift, 0 * gap, horizon=2, method=method).p_value for gap in gaps] for shift in (0, 0.5))
    # Bartlett weights on so few lags count only half of the overlap, which is why they are not the default.
    assert 0.015 < np.mean(np.less(null, 0.05)) < (0.15 if method == "hln-bartlett" else 0.1)
    assert np.mean(np.less(shifted, 0.05)) > 0.8


def test_sensitivity_marks_lags_that_ignore_the_overlap(rng):
    records = ge.stats.sensitivity(*rng.normal(size=(2, 60)), horizon=3)
    assert {record["method"] for record in records} == set(METHODS)
    assert all((record["note"] == "ignores the overlap") == (record["lags"] < 2) for record in records)


@reference("clark_west")
def test_clark_west_matches_r(inputs, expected):
    forecasts = inputs["forecast_restricted"], inputs["forecast_unrestricted"]
    result = ge.stats.clark_west(inputs["actual"], *forecasts, horizon=inputs["h"], lags=inputs["lags"])
    assert (result.estimate, result.statistic, result.p_value) == close(
        [expected[key] for key in ("adjusted_mean", "statistic", "p_one_sided")]
    )


@example("nested_models")
def test_clark_west_finds_what_diebold_mariano_misses(inputs, expected, rng):
    from scipy.signal import lfilter

    first, runs = inputs["initial_window"], 2000

    def forecasts(y, order):
        x = np.stack([np.ones_like(y[:, 2:]), y[:, 1:-1], y[:, :-2]][: order + 1], axis=-1)
        xx, xy = np.cumsum(x[..., None] * x[..., None, :], axis=1), np.cumsum(x * y[:, 2:, None], axis=1)
        return (np.linalg.solve(xx[:, first - 3 : -1], xy[:, first - 3 : -1, :, None])[..., 0] * x[:, first - 2 :]).sum(
            axis=-1
        )

    for phi, plain, adjusted in zip(
        inputs["phi2"], expected["dm_rejection_rate"], expected["clark_west_rejection_rate"], strict=True
    ):
        y = lfilter([1], [1, -0.5, -phi], rng.normal(size=(runs, 50 + first + inputs["forecasts"])))[:, 50:]
        triples = list(zip(y[:, first:], forecasts(y, 1), forecasts(y, 2), strict=True))
        tests = [ge.stats.diebold_mariano_points(*triple, method="hln").statistic for triple in triples]
        assert np.mean(np.greater(tests, 1.645)) == pytest.approx(plain, abs=0.03 if phi else 0.01)
        published, cosine = (
            np.mean([ge.stats.clark_west(*triple, lags=lags).p_value < 0.05 for triple in triples])
            for lags in (0, None)
        )
        assert published == pytest.approx(adjusted, abs=0.03 if phi else 0.01)
        assert cosine > 2 * plain if phi else cosine < 0.06
