import numpy as np
import pytest

import gluonts_eval as ge
from tests.helpers import close, drawn, gaussian_panel, gaussian_quantiles, panel_of


def test_coverage_and_width_of_fixed_quantiles():
    ends = np.broadcast_to([[1.5], [9.5]], (1, 1, 2, 10))
    panel = panel_of([[np.arange(1, 11)]], {"m": ends}, levels={"m": [0.1, 0.9]})
    assert ge.coverage(panel, levels=[0.8], by=None).table.loc[0, ["coverage", "width", "gap"]].tolist() == close(
        [0.8, 8, 0]
    )


def test_a_calibrated_model_covers_its_level_with_few_samples(rng):
    table = ge.coverage(gaussian_panel(rng, (10, 300, 10), samples=20), by=None).table.set_index("level")
    assert list(table["coverage"][:0.9]) == pytest.approx([0.5, 0.8, 0.9], abs=0.008)
    assert set(table["verdict"][:0.9]) == {"within tolerance"}
    assert (table["verdict"][0.95], np.isnan(table["coverage"][0.95])) == ("not judged: needs 39 samples", True)


def test_the_three_verdicts(rng):
    def verdicts(shape):
        return list(
            ge.coverage(gaussian_panel(rng, shape, a=(0, 1), b=(0, 0.8), c=(0, 1.25)), levels=[0.9], by=None).table[
                "verdict"
            ]
        )

    assert verdicts((5, 100, 10)) == ["within tolerance", "fault: too narrow", "fault: too wide"]
    assert verdicts((1, 21, 1)) == ["inconclusive"] * 3


@pytest.mark.parametrize("copies", [4, 20])
def test_a_calm_spell_in_series_that_move_as_one_does_not_prove_an_interval_too_wide(copies, rng):
    calm = rng.uniform(-1, 1, (1, 5, 24))
    calm[0, :, :3] = calm[0, 0, 3] = 1.5  # outside the 80% interval
    calm[0, 1:, 0] = 2  # outside the 90% interval too
    paths = rng.standard_normal((1, 5, 1000, 24))
    panel = panel_of(calm.repeat(copies, axis=0), {"m": paths.repeat(copies, axis=0)})
    row = ge.coverage(panel, levels=[0.9], by=None).table.iloc[0]
    assert (row["estimate"], row["status"]) == (close(116 / 120), "inconclusive")


def test_no_miss_at_all_is_worth_only_the_windows():
    def low(items):
        panel = panel_of(
            np.zeros((items, 40, 4)),
            {"m": gaussian_quantiles((items, 40, 4), [0.05, 0.95])},
            2,
            levels={"m": [0.05, 0.95]},
        )
        return ge.coverage(panel, levels=[0.9], by=None).table["ci_low"][0]

    assert low(1) == low(50) < 0.025 ** (1 / 20)


@pytest.mark.parametrize("kind", ["samples", "quantiles"])
def test_ties_are_no_fault(kind, rng):
    y, levels = rng.poisson(0.4, (5, 200, 5)), [0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95]
    exact = np.broadcast_to(np.array([0, 0, 0, 0, 1, 1, 2])[:, None], (5, 200, 7, 5))
    panel = (
        panel_of(y, {"m": rng.poisson(0.4, (5, 200, 20, 5))})
        if kind == "samples"
        else panel_of(y, {"m": exact}, levels={"m": levels})
    )
    table = ge.coverage(panel, levels=[0.5, 0.8, 0.9], by=None).table
    assert table["coverage"][0] > 0.8
    assert set(table["verdict"]) == {"within tolerance"}
    assert ge.pit(panel).table["diagnosis"][0] == "no fault found"
    assert not ge.risk(panel, levels=[0.9]).table["verdict"][0].startswith("fault")


def test_levels_that_a_quantile_model_never_forecast_are_not_held_against_it(rng):
    y, levels = rng.normal(size=(5, 100, 5)), [0.05, 0.5, 0.95]
    table = ge.coverage(panel_of(y, {"m": gaussian_quantiles(y.shape, levels)}, levels={"m": levels}), by=None).table
    assert table["verdict"][0] == "not judged: needs the 0.25 and 0.75 quantiles"
    assert table["verdict"][2] == "within tolerance"


def test_width_and_rolling_plots(rng):
    result = ge.coverage(gaussian_panel(rng, options={"unit": "MW"}))
    assert "MW" in drawn(result.plot_width())
    rolling = result.plot_rolling(window=60)
    assert rolling.axes[0].lines[0].get_ydata()[-1] == close(100 * result.overall["coverage"][2])


def test_ties_in_one_tail_do_not_excuse_the_other(rng):
    y, ends = rng.poisson(0.7, (20, 400, 4)), np.broadcast_to([[0], [1000]], (20, 400, 2, 4))
    table = ge.coverage(panel_of(y, {"m": ends}, levels={"m": [0.05, 0.95]}), levels=[0.9], by=None).table
    assert (table["coverage_untied"][0], table["fault"][0]) == (pytest.approx(0.95), "too wide")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("levels", [{}, {"m": [0.05, 0.5, 0.95]}])
def test_ties_survive_a_trip_through_float32(dtype, levels, rng):
    y, x = rng.poisson(1, (5, 60, 4)), np.sort(rng.poisson(1, (5, 60, 3 if levels else 100, 4)), axis=2)
    whole, tenths = (
        panel_of(y, {"m": x}, levels=levels),
        panel_of(y / 10 + 0.1, {"m": (x / 10 + 0.1).astype("f4").astype(dtype)}, levels=levels),
    )
    for verb, column in [(ge.coverage, "coverage"), (ge.pit, "distance"), (ge.risk, "breaches")]:
        expected = verb(whole, by=None).table[column].iloc[-2:]
        np.testing.assert_allclose(verb(tenths, by=None).table[column].iloc[-2:], expected)
    assert len(ge.risk(tenths).breaches) == len(ge.risk(whole).breaches)
