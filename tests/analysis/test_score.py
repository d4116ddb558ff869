import numpy as np
import properscoring
import pytest

import gluonts_eval as ge
from tests.helpers import close, gaussian_panel, panel_of


@pytest.mark.parametrize("unit", [1, 100])
def test_crps_is_in_the_targets_units(unit):
    table = ge.score(panel_of([[[3 * unit]]], {"m": unit * np.arange(1, 6).reshape(1, 1, 5, 1)})).table
    assert table.loc[0, ["crps", "crps_fair"]].tolist() == close([0.4 * unit, 0.2 * unit])


def test_every_mean_is_over_cells_and_missing_outcomes_are_counted(rng):
    y, x = rng.normal(size=(3, 9, 4)), rng.normal(size=(3, 9, 39, 4))
    y[0, :7], y[1, 0, 0] = np.nan, np.inf
    row, seen = ge.score(panel_of(y, {"m": x}), below=-1, above=1).table.iloc[0], np.isfinite(y)
    y, x = y[seen], x.swapaxes(2, 3)[seen]
    assert (row["n"], row["n_missing"]) == (79, 29)
    assert row["crps"] == close(properscoring.crps_ensemble(y, x).mean())
    assert row["mae"] == close(np.abs(np.median(x, axis=1) - y).mean())
    assert row["too_high"] + row["too_low"] + row["spread"] == close(row["crps"])
    assert row["interval_score"] == close(ge.stats.interval_score(y, *np.sort(x).T[[1, -2]], level=0.9).mean())
    assert row["crps_tail"] == close(
        row["crps_fair"] - ge.stats.crps_weighted(y, x, lower=-1, upper=1, fair=True).mean()
    )


def test_skill_and_the_side_of_the_error(rng):
    table = ge.score(gaussian_panel(rng, good=(0, 1), high=(1, 1)), baseline="high").table
    assert list(table["skill"]) == close([1 - table["crps_fair"][0] / table["crps_fair"][1], 0])
    assert table["too_high"][1] > 5 * table["too_low"][1]


def test_scale_free_crps_ignores_units_and_counts_what_it_cannot_scale(rng):
    y, x = rng.normal(size=(1, 20, 4)), rng.normal(size=(1, 20, 30, 4))
    table = ge.score(panel_of(np.r_[y, 1000 * y], {"m": np.r_[x, 1000 * x]}), by="item").table
    assert table["crps_scaled"][0] == close(table["crps_scaled"][1])
    assert list(table["n_unscaled"]) == [4, 4]


def test_errors_that_cancel_are_shown_beside_each_dimension():
    panel = panel_of([[[10]], [[20]]], {"m": np.array([20, 10]).reshape(2, 1, 1, 1) * np.ones((7, 1))}, joint=True)
    result = ge.score(panel, by="item")
    assert (list(result.table["crps"]), list(result.table["crps_sum"])) == ([10, 10], [0, 0])
    assert result.table["energy"][0] == close(np.hypot(10, 10))
