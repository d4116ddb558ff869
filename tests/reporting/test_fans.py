import numpy as np
import pytest

import gluonts_eval as ge
from gluonts_eval.analysis import fans
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.streaming import run
from tests.helpers import close, gaussian_panel, gaussian_quantiles, panel_of

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def fans_of(panel):
    return run(panel, fans.plan_fans(Scope(panel)), None)


@pytest.mark.parametrize("is_return", [True, False])
def test_the_misses_are_those_of_worst_however_the_cases_are_chunked(is_return, rng, monkeypatch):
    sizes = np.array([1, 30, 1000])[:, None, None]
    observed, samples = sizes * rng.normal(size=(3, 20, 4)), sizes[..., None] * rng.normal(size=(3, 20, 50, 4))
    observed[0, 3], observed[1, 5, 1] = np.nan, np.nan
    panel = panel_of(observed, {"m": samples}, is_return=is_return)
    expected = ge.worst(panel, by="window").table
    monkeypatch.setattr(ge.Panel, "chunks", lambda self: np.array_split(np.arange(len(self)), 4))
    found = fans_of(panel).worst
    assert found[["item", "origin"]].to_numpy().tolist() == expected[["item", "origin"]].to_numpy().tolist()
    assert found["crps" if is_return else "scaled"].to_numpy() == close(expected["loss"], 1e-6)


def test_a_bounded_set_keeps_the_latest_windows_and_every_worst_miss(rng, monkeypatch):
    monkeypatch.setattr(fans, "MOST_CASES", 20)
    panel = gaussian_panel(rng, (3, 30, 4), options={"is_return": True})
    found = fans_of(panel)
    assert found.rows.tolist() == [*range(20, 30), *range(50, 60)]
    assert set(found.fans["good"]) == {*found.rows, *found.worst["row"]} != set(found.rows)
    quantiles = panel.quantiles("good", LEVELS)
    for row, fan in found.fans["good"].items():
        assert fan == close(quantiles[row].T)


def test_only_a_models_own_quantiles_are_shown(rng):
    observed, levels = rng.normal(size=(1, 5, 2)), [0.1, 0.5, 0.9]
    models = {"deciles": gaussian_quantiles(observed.shape, levels), "point": np.zeros((1, 5, 1, 2))}
    found = fans_of(panel_of(observed, models, levels={"deciles": levels}))
    np.testing.assert_equal(found.levels, {"deciles": 0.8, "point": np.nan})
    np.testing.assert_allclose(found.fans["deciles"][0][0], [-1.28155, np.nan, 0, np.nan, 1.28155], atol=1e-5)
    np.testing.assert_equal(found.fans["point"][0][0], [np.nan, np.nan, 0, np.nan, np.nan])
