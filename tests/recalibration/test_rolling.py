import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gluonts_eval as ge
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.recalibration import rolling
from gluonts_eval.recalibration.methods import METHODS, Repair
from tests.helpers import close, gaussian_panel, gaussian_quantiles, panel_of

every_method = pytest.mark.parametrize("method", METHODS)


def held(panel):
    return ge.coverage(panel, levels=[0.9], by=None).table["coverage"][0]


@every_method
@pytest.mark.parametrize("kind", ["samples", "quantiles"])
def test_a_narrow_forecaster_is_brought_to_its_level_out_of_sample(method, kind, rng):
    y, levels = rng.normal(size=(3, 150, 6)), [0.05, 0.25, 0.5, 0.75, 0.95]
    panel = panel_of(y, {"m": gaussian_quantiles(y.shape, levels, 0.6)}, levels={"m": levels})
    panel = panel_of(y, {"m": rng.normal(0, 0.6, (3, 150, 100, 6))}) if kind == "samples" else panel
    repaired = ge.recalibrate(panel, method=method)
    assert held(panel) < 0.7
    assert held(repaired) == pytest.approx(0.9, abs=0.02)
    assert (repaired.models, len(repaired.origins)) == (("m",), 130)
    assert ge.compare(ge.Panel.combine(repaired=repaired, raw=panel)).table["verdict"][0] == "better"


@every_method
@pytest.mark.parametrize(("by", "lead_time"), [(None, 0), ("regime", 2)])
def test_outcomes_not_yet_known_change_no_interval(method, by, lead_time, rng):
    y, x, moment = rng.normal(size=(2, 90, 5)), rng.normal(size=(2, 90, 40, 5)), 70
    time = np.arange(90)[:, None] + np.arange(5)

    def intervals(outcomes):
        panel = panel_of(outcomes, {"m": x}, stride=1, is_return=True, lead_time=lead_time)
        repaired = ge.recalibrate(panel, method=method, by=by).select(end=panel.origins[moment])
        return repaired.quantiles("m", [0.1, 0.25, 0.75, 0.9])

    np.testing.assert_array_equal(intervals(y), intervals(np.where(time >= moment - lead_time, 50, y)))
    assert not np.array_equal(intervals(y), intervals(np.where(time >= moment - lead_time - 1, 50, y)))


@every_method
def test_a_case_is_repaired_alike_whichever_are_read_with_it(method, rng, monkeypatch):
    panel = panel_of(rng.normal(size=(2, 45, 3)), {"m": rng.normal(size=(2, 45, 40, 3))}, is_return=True)
    source = ge.recalibrate(panel, method=method).forecasts["m"].source
    together = source.read()
    monkeypatch.setattr(rolling, "BLOCK_VALUES", 7 * 3 * 40)
    np.testing.assert_array_equal(source.read(), together)


def test_conformal_takes_the_exact_rank_and_is_unbounded_until_it_exists(rng):
    y = rng.normal(size=(1, 60, 1))
    panel = panel_of(y, {"m": gaussian_quantiles(y.shape, [0.1, 0.9])}, levels={"m": [0.1, 0.9]})
    repaired = ge.recalibrate(panel, method="conformal", levels=[0.025, 0.5, 0.975])
    ends = repaired.quantiles("m", [0.025, 0.975])[..., 0]
    assert ends[:19].tolist() == [[-np.inf, np.inf]] * 19
    assert ends[19] == close([y[0, :39].min(), y[0, :39].max()])
    assert ge.coverage(repaired, levels=[0.95], by=None).table["n_unbounded"][0] == 19
    assert ge.score(repaired).table.loc[0, ["crps", "n_unbounded"]].tolist() == [np.inf, 19]


@given(st.integers(0, 10**6), st.integers(1, 600), st.sampled_from([0, 0.1, 0.9]))
def test_the_stretch_is_the_90_percent_quantile_of_each_steps_usable_scores(seed, count, lost):
    rng = np.random.default_rng(seed)
    scores = 0.1 + rng.exponential(size=(4, count)).round(1)
    scores[1, rng.random(count) < lost] = np.nan
    scores[2, rng.random(count) < lost] = np.inf
    usable = [row[np.isfinite(row)] for row in scores]
    expected = [np.quantile(row, 0.9, method="weibull") if len(row) else 1 for row in usable]
    assert Repair("temperature", Form("samples", 100), (), False).learn(scores)[:, 0] == close(expected)


def test_aci_recovers_from_a_doubling_of_volatility_where_split_conformal_lags(rng):
    y = rng.normal(size=(5, 400, 4)) * np.where(np.arange(400) < 250, 1, 2)[:, None]
    panel = panel_of(y, {"m": rng.normal(size=(5, 400, 100, 4))})
    after = {
        method: ge.recalibrate(panel, method=method).select(start=panel.origins[300]) for method in ("aci", "conformal")
    }
    assert held(after["aci"]) == pytest.approx(0.9, abs=0.02)
    assert held(after["conformal"]) < 0.82
    quantiles = after["aci"].quantiles("m", after["aci"].forms["m"].levels)
    assert (quantiles[:, 1:] >= quantiles[:, :-1]).all()


@pytest.mark.parametrize("method", ["temperature", "isotonic"])
@pytest.mark.parametrize("steps", [3, 24])
def test_the_sum_is_repaired_with_the_steps(method, steps, rng):
    y = 0.5 * rng.normal(size=(16, 160, 1)) + rng.normal(size=(16, 160, steps))
    panel = panel_of(y, {"m": rng.normal(0, 0.8, (16, 160, 60, steps))}, is_return=True)
    repaired = ge.recalibrate(panel, method=method).in_memory()
    assert held(panel.total()) < 0.75
    assert (held(repaired), held(repaired.total())) == pytest.approx((0.9, 0.9), abs=0.025)


def test_isotonic_removes_a_bias_and_keeps_each_paths_rank(rng):
    panel = gaussian_panel(rng, (5, 100, 3), m=(1, 1))
    repaired = ge.recalibrate(panel, method="isotonic")
    assert ge.pit(repaired).table["distance"][0] < 0.03
    np.testing.assert_array_equal(
        repaired.samples("m").argsort(axis=1), panel.select(start=repaired.origins[0]).samples("m").argsort(axis=1)
    )


def test_each_regime_gets_its_own_repair(rng):
    wild = np.arange(200) % 2 == 0
    panel = panel_of(
        rng.normal(size=(5, 200, 2)) * np.where(wild, 2, 0.5)[:, None], {"m": rng.normal(size=(5, 200, 100, 2))}
    )
    panel = panel.with_regimes(np.tile(wild, 5))

    def gaps(by):
        repaired = ge.recalibrate(panel, method="temperature", by=by).select(start=panel.origins[40])
        return ge.coverage(repaired, levels=[0.9], by="regime").table["gap"].abs()

    assert gaps("regime").max() < 0.025 < 0.07 < gaps(None).min()


def test_point_forecasts_and_short_panels(rng):
    points = gaussian_panel(rng, (5, 100, 2), samples=1, m=(0, 0))
    assert held(ge.recalibrate(points, method="conformal")) == pytest.approx(0.9, abs=0.03)
    with pytest.raises(ge.InputError, match="no spread to repair"):
        ge.recalibrate(points, method="temperature")
    with pytest.raises(ge.InputError, match="at least 21 origins"):
        ge.recalibrate(gaussian_panel(rng, (2, 20, 2)), method="conformal")


@every_method
def test_calibrated_counts_are_left_calibrated(method, rng):
    panel = panel_of(rng.poisson(3, (5, 150, 3)), {"m": rng.poisson(3, (5, 150, 100, 3))})
    assert 0.88 < held(ge.recalibrate(panel, method=method)) < 0.98


def test_repairing_counts_invents_no_dependence_between_steps(rng):
    panel = panel_of(rng.poisson(0.4, (10, 100, 12)), {"m": rng.poisson(0.2, (10, 100, 200, 12))})
    assert ge.recalibrate(panel, method="isotonic").total().samples("m").std() == pytest.approx(np.sqrt(4.8), rel=0.1)


def test_the_repair_of_point_forecasts_follows_the_unit(rng):
    y = rng.normal(size=(5, 60, 3))
    y[0, :40] = np.nan
    small, large = (
        ge.recalibrate(panel_of(k * y, {"m": np.zeros((5, 60, 1, 3))}), method="conformal") for k in (1, 1000)
    )
    assert large.quantiles("m", [0.025, 0.975]) == close(1000 * small.quantiles("m", [0.025, 0.975]))
    assert "no past movement to size its interval by (0)" in repr(small)


def stock(rng, days):
    """Hourly returns on weekdays from 9 to 16, with a drift of its own each day."""
    index = pd.date_range("2024-01-01", periods=24 * days, freq="h")
    values = 0.01 * (rng.normal(size=(len(index), 3)) + 0.6 * rng.normal(size=(days, 3)).repeat(24, axis=0))
    values[(index.dayofweek > 4) | (index.hour < 9) | (index.hour > 15)] = np.nan
    return pd.DataFrame(values, index, list("abc"))


def closed_where_missing(panel):
    marks = ["".join(row) for row in np.where(np.isnan(panel.observed), "1", "0")]
    return ge.Panel(panel.contents._replace(cases=panel.contents.cases.assign(closed=marks)))


@pytest.mark.parametrize(("method", "stride"), [("temperature", 24), ("isotonic", 25), ("conformal", 25), ("aci", 24)])
def test_closed_steps_neither_block_the_repair_nor_enter_its_sum(method, stride, rng):
    run = {"prediction_length": 24, "windows": 180, "num_samples": 60, "is_return": True, "progress": False}
    panel = closed_where_missing(ge.backtest({"m": ge.models.Bootstrap(24)}, stock(rng, 210), stride=stride, **run))
    assert panel.expected.any(axis=0).sum() == (7 if stride == 24 else 24)
    repaired = ge.recalibrate(panel, method=method).in_memory()
    assert len(repaired.origins) >= 150
    assert held(repaired) == pytest.approx(0.9, abs=0.03)
    if repaired.forms["m"].paths:
        assert held(panel.total()) < 0.78
        assert held(repaired.total()) == pytest.approx(0.9, abs=0.04)


def test_a_step_that_seldom_has_an_outcome_learns_from_its_neighbours(rng):
    y = rng.normal(size=(4, 100, 3))
    y[:, np.arange(100) % 30 > 0, 1] = np.nan
    repaired = ge.recalibrate(panel_of(y, {"m": rng.normal(0, 0.5, (4, 100, 60, 3))}), method="conformal")
    assert (len(repaired.origins), repaired.forms["m"].unbounded_levels) == (80, ())
    assert repaired.quantiles("m", [0.9])[..., 1].mean() == pytest.approx(1.28, rel=0.15)


@pytest.mark.parametrize("degrees", [4, 100])
def test_isotonic_tails_hold_their_level(degrees, rng):
    y = rng.standard_t(degrees, (4, 150, 20))
    repaired = ge.recalibrate(panel_of(y, {"m": rng.normal(0, 0.6, (4, 150, 200, 20))}), method="isotonic")
    assert (repaired.observed < repaired.quantiles("m", [0.01])[:, 0]).mean() == pytest.approx(0.01, abs=0.004)
