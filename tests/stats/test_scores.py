import tracemalloc

import numpy as np
import properscoring
import pytest
from gluonts.model.forecast import QuantileForecast
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from scipy import stats as scipy_stats
from scipy.spatial.distance import pdist

import gluonts_eval as ge
from gluonts_eval.stats.kernel import scan
from gluonts_eval.stats.marginals import Parametric, QuantileCurve, SortedSamples
from tests.helpers import START, close, example, reference


def scored(name):
    return reference("crps", lambda case: case["inputs"]["score"] == name)


@scored("crps")
def test_crps_matches_r(inputs, expected):
    for key, values in expected.items():
        assert ge.stats.crps_samples(inputs["obs"], inputs["samples"], fair=key == "crps_fair") == close(values)


@scored("twcrps")
def test_weighted_crps_matches_r(inputs, expected):
    bounds = {end: inputs[end] for end in ("lower", "upper") if inputs[end] is not None}
    assert ge.stats.crps_weighted(inputs["obs"], inputs["samples"], **bounds) == close(expected["twcrps"])


@scored("energy")
def test_energy_score_matches_r(inputs, expected):
    assert ge.stats.energy_score(inputs["obs"], inputs["samples"]) == close(expected["energy"])


@scored("variogram")
def test_variogram_score_matches_r(inputs, expected):
    scores = [ge.stats.variogram_score(inputs["obs"], inputs["samples"], order=p) for p in inputs["p"]]
    assert np.array(scores) == close(expected["variogram"])


@scored("quantile")
def test_pinball_loss_matches_scoringrules(inputs, expected):
    assert ge.stats.pinball_loss(inputs["obs"], inputs["quantiles"], inputs["levels"]) == close(
        expected["quantile_score"]
    )


@scored("interval")
def test_interval_score_matches_scoringrules(inputs, expected):
    scores = ge.stats.interval_score(inputs["obs"], inputs["lower"], inputs["upper"], level=1 - inputs["alpha"])
    assert scores == close(expected["interval_score"])


@example("sample_crps_is_biased")
def test_only_the_fair_crps_is_unbiased(inputs, expected, rng):
    for members, plain, fair in zip(
        inputs["members"], expected["mean_crps_edf"], expected["mean_crps_fair"], strict=True
    ):
        y, x = rng.standard_normal(100_000), rng.standard_normal((100_000, members), np.float32)
        assert ge.stats.crps_samples(y, x).mean() == pytest.approx(plain, abs=0.005)
        assert ge.stats.crps_samples(y, x, fair=True).mean() == pytest.approx(fair, abs=0.005)


@given(array_shapes(min_dims=1, max_dims=4, max_side=7), st.integers(0, 3), st.sampled_from(["f4", "f8", "u1"]))
def test_crps_equals_properscoring_on_any_layout(shape, axis, dtype):
    rng, axis = np.random.default_rng(shape), axis % len(shape)
    x = rng.uniform(0, 9, shape).astype(dtype)
    y, before = rng.uniform(0, 9, np.delete(shape, axis)).astype(dtype), x.copy()
    expected = properscoring.crps_ensemble(y.astype(float), x.astype(float), axis=axis)
    assert ge.stats.crps_samples(y, x, axis=axis) == close(expected)
    assert sum(ge.stats.crps_parts(y, x, axis=axis)) == close(expected)
    np.testing.assert_array_equal(x, before)


@given(st.floats(-1e3, 1e3), st.floats(0.01, 100), st.floats(-2, 2))
def test_crps_follows_the_units_and_its_tails_add_up(shift, factor, threshold):
    rng = np.random.default_rng(0)
    y, x = rng.normal(size=5), rng.normal(size=(5, 9))
    whole = ge.stats.crps_samples(y, x)
    assert ge.stats.crps_samples(shift + factor * y, shift + factor * x) == close(factor * whole)
    assert ge.stats.crps_weighted(y, x, upper=threshold) + ge.stats.crps_weighted(y, x, lower=threshold) == close(whole)


def test_threads_and_blocks_change_nothing(rng):
    y, x = rng.normal(size=(301, 24)), rng.standard_normal((301, 200, 24), np.float32).swapaxes(1, 2)
    one, many = (scan(y, x, keep=True, ranks=True, threads=threads) for threads in (1, 3))
    for ours, theirs in zip(one, many, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(one.below, (x < y[..., None]).sum(axis=-1))
    assert one.crps == close(properscoring.crps_ensemble(y, x.astype(float)))


def test_float32_is_accumulated_in_float64(rng):
    x = (1e7 + 4 * rng.normal(size=(20, 500))).astype(np.float32)
    assert ge.stats.crps_samples(np.full(20, 1e7 + 0.3), x) == close(
        properscoring.crps_ensemble(np.full(20, 0.3), x.astype(float) - 1e7)
    )


def test_a_nan_spoils_only_its_own_cell():
    scores = ge.stats.crps_samples([1, np.nan, 1], [[1, np.nan], [1, 2], [1, 1]])
    np.testing.assert_array_equal(scores, [np.nan, np.nan, 0])


@pytest.mark.parametrize(
    ("y", "x"), [(np.zeros(3), np.zeros((1, 5))), (np.zeros(3), np.zeros((3, 0))), (0, 0), (["a"], [[1]])]
)
def test_shapes_never_broadcast(y, x):
    with pytest.raises(ge.InputError):
        ge.stats.crps_samples(y, x)


def test_crps_parts_name_the_side():
    high, low = (ge.stats.crps_parts(y, [1.0, 2, 3]) for y in (0, 4))
    assert (high.too_high, high.too_low, high.spread) == close(
        (low.too_low, 0, properscoring.crps_ensemble(2, [1.0, 2, 3]))
    )


@pytest.mark.parametrize("levels", [(0.1, 0.5, 0.9), (0.05, 0.25, 0.5, 0.75, 0.95), (0.01, 0.05, 0.6), (0.3, 0.7)])
def test_quantile_crps_integrates_gluonts_own_curve(levels, rng):
    values, y = np.sort(rng.normal(size=(len(levels), 6)), axis=0), 2 * rng.normal(size=6)
    values[1, 0], y[1] = values[0, 0], values[0, 1]
    forecast, grid = QuantileForecast(values, START, [str(level) for level in levels]), (np.arange(4000) + 0.5) / 4000
    curve = np.array([forecast.quantile(level) for level in grid.tolist()])
    integral = 2 * ge.stats.pinball_loss(y, curve, grid, axis=0).mean(axis=0)
    assert ge.stats.crps_quantiles(y, values[::-1], levels, axis=0) == pytest.approx(integral, rel=1e-3)
    ours = QuantileCurve(y, values.T, np.array(levels))
    assert ours.quantile(grid) == pytest.approx(curve.T, abs=1e-3)
    assert ours.probability_above(y) == pytest.approx((curve > y).mean(axis=0), abs=1e-3)


@pytest.mark.parametrize(
    ("family", "parameters"),
    [
        ("norm", (1, 2)),
        ("t", (4, 1, 2)),
        ("laplace", (1, 2)),
        ("poisson", (0.7,)),
        ("poisson", (900,)),
        ("nbinom", (3, 0.2)),
    ],
)
def test_distribution_crps_is_the_integral_of_squared_cdf_errors(family, parameters):
    law = getattr(scipy_stats, family)(*parameters)
    y, grid = law.ppf(0.8), np.arange(-200, 1300, 0.004) + 0.002
    integral = ((law.cdf(grid) - (grid >= y)) ** 2).sum() * 0.004
    assert Parametric(np.array([y]), np.array([parameters]), family).crps[0] == pytest.approx(integral, rel=3e-3)


@given(st.integers(1, 60), st.floats(0.001, 0.999))
def test_sample_quantiles_are_numpys_weibull(size, level):
    x = np.random.default_rng(size).normal(size=(3, size))
    assert SortedSamples(np.zeros(3), x).quantile(np.array([level]))[:, 0] == close(
        np.quantile(x, level, axis=1, method="weibull")
    )


def test_the_fair_pinball_loss_loses_the_penalty_for_few_samples(rng):
    levels, y = np.array([0.1, 0.5, 0.9]), rng.normal(size=100_000)
    exact = ge.stats.pinball_loss(y, np.tile(scipy_stats.norm.ppf(levels), (len(y), 1)), levels).mean()
    forecast = SortedSamples(y, rng.standard_normal((len(y), 30), np.float32))
    assert forecast.pinball(levels).mean() / exact > 1.02
    assert forecast.pinball(levels, fair=True).mean() / exact == pytest.approx(1, abs=0.004)


@pytest.mark.parametrize("shape", [(2000, 10), (30, 3, 60, 40)])
def test_the_variogram_score_needs_memory_in_proportion_to_its_input(shape, rng):
    observed, samples = rng.normal(size=shape[:-1]), rng.normal(size=shape).swapaxes(-1, -2)
    tracemalloc.start()
    scores = ge.stats.variogram_score(observed, samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * samples.nbytes
    last = (-1,) * scores.ndim
    expected = np.mean([np.sqrt(pdist(draw[:, None])) for draw in samples[last]], axis=0)
    assert scores[last] == close(2 * ((np.sqrt(pdist(observed[last][:, None])) - expected) ** 2).sum())
