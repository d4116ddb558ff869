import numpy as np
import pytest

import gluonts_eval as ge
from tests.models.test_baselines import paths


@pytest.mark.parametrize("level", [lambda walk: walk, lambda walk: 50 * np.exp(0.04 * walk)], ids=["sums", "prices"])
@pytest.mark.parametrize("missing", [0, 6])
def test_its_intervals_hold_on_a_random_walk(level, missing, rng):
    held = []
    for values in level(rng.normal(size=(400, 605)).cumsum(axis=1)):
        history = np.r_[values[: 600 - missing], np.full(missing, np.nan)]
        history[100:300:3] = np.nan
        low, high = np.quantile(paths(ge.models.RandomWalk(5), history, 400), [0.1, 0.9], axis=0)
        held.append((low < values[600:]) & (values[600:] < high))
    assert np.mean(held, axis=0) == pytest.approx(0.8, abs=0.06)


def test_a_price_that_fell_a_hundredfold_moves_by_its_own_size(rng):
    prices = 100 * np.exp(np.linspace(0, -4.6, 500) + 0.02 * rng.normal(size=500).cumsum())
    drawn = paths(ge.models.RandomWalk(4), prices) / prices[-1]
    assert np.median(drawn, axis=0) == pytest.approx(1, abs=0.005)
    assert drawn.std(axis=0) == pytest.approx(0.022 * np.sqrt([1, 2, 3, 4]), rel=0.1)


def test_noisy_counts_do_not_compound(rng):
    drawn = paths(ge.models.RandomWalk(48), 1 + rng.poisson(rng.gamma(1, 5, 500)))
    assert 0 <= drawn.min() < drawn.max() < 500


@pytest.mark.parametrize("history", [[7], [7, 7, 7], [np.nan, 7, np.nan]])
def test_a_series_that_never_moved_stays(history):
    assert (paths(ge.models.RandomWalk(3), history, 5) == 7).all()
