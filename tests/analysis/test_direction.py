import numpy as np
import pytest

import gluonts_eval as ge
from tests.helpers import close, panel_of


def test_auc_and_brier_match_their_definitions(rng):
    signal = rng.normal(size=(2, 80, 3))
    y, x = signal + rng.normal(size=signal.shape), rng.normal(size=(2, 2, 80, 50, 3))
    x[0] += signal[:, :, None]
    result = ge.direction(panel_of(y, {"knows": x[0], "blind": x[1]}), threshold=0.2)
    chance, up = (x > 0.2).mean(axis=3).reshape(2, -1), (y > 0.2).ravel()
    delong = ge.stats.delong(up, *chance)
    assert list(result.table["auc"]) == close([delong.details["auc_a"], delong.details["auc_b"]])
    assert list(result.table["brier"]) == close(((chance - up) ** 2 - chance * (1 - chance) / 49).mean(axis=1))
    assert list(result.table["verdict"]) == ["better than chance", "cannot be told from chance"]
    assert result.comparison["difference"][0] == close(delong.estimate)
    assert list(result.comparison["verdict"]) == ["better", "better"]


@pytest.mark.slow
def test_copies_of_a_series_fool_delong_but_not_direction(rng):
    ours, pooled = [], []
    for _ in range(120):
        y, x = (
            np.tile(rng.normal(size=(1, 60, 1)), (8, 1, 1)),
            np.tile(rng.normal(size=(2, 1, 60, 10, 1)), (8, 1, 1, 1)),
        )
        ours.append(ge.direction(panel_of(y, {"a": x[0], "b": x[1]})).comparison["p_value"][0])
        pooled.append(ge.stats.delong((y > 0).ravel(), *(x > 0).mean(axis=3).reshape(2, -1)).p_value)
    assert np.mean(np.less(ours, 0.05)) < 0.1 < 0.35 < np.mean(np.less(pooled, 0.05))


def test_a_price_rises_from_its_last_known_value(rng):
    y = 100 + rng.normal(size=(1, 50, 1)).cumsum(axis=1)
    panel = panel_of(y, {"oracle": y[:, :, None]})
    assert ge.direction(panel).table.loc[0, ["auc", "n"]].tolist() == [1, 49]
    with pytest.raises(ge.InputError, match="50 of 50 outcomes are above 0"):
        ge.direction(panel, threshold=0)
