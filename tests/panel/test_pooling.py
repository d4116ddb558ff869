import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gluonts_eval as ge
from tests.helpers import assert_same_forecasts, gaussian_panel, panel_of, returns


def values(panel, model):
    return panel.forecasts[model].source.read()


@settings(max_examples=15)
@given(st.lists(st.integers(2, 9), min_size=2, max_size=4))
def test_a_pool_holds_equally_many_whole_paths_of_each_member(sizes):
    rng = np.random.default_rng(0)
    members = {str(number): rng.normal(size=(2, 3, size, 4)) for number, size in enumerate(sizes)}
    panel = ge.pool(panel_of(rng.normal(size=(2, 3, 4)), members), list(members))
    assert (panel.forms["pool"].width, panel.forms["pool"].paths) == (min(sizes) * len(sizes), True)
    for number, name in enumerate(members):
        own = values(panel, "pool")[..., number :: len(sizes)]
        np.testing.assert_array_equal(own, values(panel, name)[..., : min(sizes)])


def test_with_quantiles_it_is_their_mean_at_the_shared_levels(rng):
    observed, paths = rng.normal(size=(1, 5, 2)), rng.normal(size=(1, 5, 99, 2))
    given = np.broadcast_to(np.array([-1.0, 0.5, 2])[:, None], (1, 5, 3, 2))
    both = ge.Panel.combine(
        panel_of(observed, {"s": paths}), panel_of(observed, {"q": given}, levels={"q": [0.1, 0.5, 0.9]})
    )
    pooled = ge.pool(both, ["s", "q"], "mean")
    expected = (np.quantile(paths[0], [0.1, 0.5, 0.9], axis=1, method="weibull") + given[0].swapaxes(0, 1)) / 2
    assert pooled.forms["mean"].levels == (0.1, 0.5, 0.9)
    np.testing.assert_allclose(values(pooled, "mean"), np.moveaxis(expected, 0, -1))


def test_a_pool_is_recommended_like_any_model_and_survives_saving(rng, tmp_path):
    panel = ge.pool(gaussian_panel(rng, high=(0.4, 0.9), low=(-0.4, 0.9)), ["high", "low"])
    assert ge.evaluate(panel).recommendation.model == "pool"
    panel.save(tmp_path / "run")
    assert_same_forecasts(ge.load(tmp_path / "run"), panel)


@pytest.mark.parametrize(("members", "name"), [(["a"], "p"), (["a", "a"], "p"), (["a", "c"], "p"), (["a", "b"], "a")])
def test_unclear_members_and_taken_names_are_refused(members, name, rng):
    with pytest.raises(ge.InputError):
        ge.pool(gaussian_panel(rng, (1, 3, 2), 5, a=(0, 1), b=(0, 1)), members, name)


def test_a_pool_is_forecast_and_journalled(tmp_path):
    data, models = returns(400), {"narrow": ge.models.Ewma(4), "plain": ge.models.Bootstrap(4)}
    ge.backtest(models, data[:300], prediction_length=4, windows=5, out=tmp_path, progress=False)
    for end in (300, 310):
        outlook = ge.forecast(tmp_path, data[:end], pool=list(models), use="pool", hold={"a": 100})
    var = outlook.risk.query("steps == 4 and level == 0.99").set_index("model")["var"]
    assert 0.97 * var[list(models)].min() < var["pool"] < 1.03 * var[list(models)].max()
    assert "pool" in ge.load(tmp_path / "journal").models
