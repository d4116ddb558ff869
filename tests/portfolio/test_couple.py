import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gluonts_eval as ge
from gluonts_eval.panel.combining import as_seeds
from gluonts_eval.stats.copula import GRID, _grid_places, fit_copula
from tests.helpers import close, gaussian_panel, gaussian_quantiles, panel_of

EVEN, HEDGED = {"a": 0.5, "b": 0.3, "c": 0.2}, {"a": 1, "b": -1}


def together(rng, *shape, assets=3):
    return 0.01 * (np.sqrt(0.7) * rng.normal(size=shape) + np.sqrt(0.3) * rng.normal(size=(assets, *shape)))


def market(rng, windows=40, samples=99, steps=4):
    return together(rng, windows, steps), 0.01 * rng.normal(size=(3, windows, samples, steps))


def returns_panel(y, x, **options):
    return panel_of(y, {"m": x}, **{"items": "abc", "is_return": True} | options)


def held(panel, weights):
    return ge.coverage(ge.risk(panel, weights=weights).panel, levels=[0.9], by=None).table["coverage"][0]


def without_history(panel):
    return ge.Panel(panel.contents._replace(about=replace(panel.about, recent={})))


@pytest.mark.parametrize(("df", "low", "high"), [(4, 3, 6), (1000, 20, 200)])
def test_the_copula_finds_the_correlation_and_the_tails(df, low, high, rng):
    shape = np.array([[1, 0.8, -0.4], [0.8, 1, -0.3], [-0.4, -0.3, 1]])
    past = stats.multivariate_t(shape=shape, df=df).rvs(720, rng) * [1, 1e-4, 1e3]
    past[:500, 1] = np.nan
    loadings, found = fit_copula(past)
    assert loadings @ loadings.T == pytest.approx(shape, abs=0.1)
    assert low <= found <= high


def test_the_copula_ranks_ties_and_gaps_as_scipy_does(rng):
    past = np.where(rng.random((300, 3)) < [0, 0.3, 0.9], np.nan, rng.poisson([0.2, 3, 900], (300, 3)))
    levels = stats.rankdata(past, axis=0, nan_policy="omit") / (np.isfinite(past).sum(axis=0) + 1)
    assert _grid_places(past) / GRID == close(np.nan_to_num(levels, nan=0.5), 0.51 / GRID)


def test_sums_are_coupled_by_sums_where_one_asset_follows_another(rng):
    moves = rng.normal(size=721)
    past, paths = np.c_[moves[1:], moves[:-1]], rng.normal(size=(2, 2000, 24))
    one, day = (np.corrcoef(ge.stats.couple_paths(paths[..., :n], past).sum(axis=2))[0, 1] for n in (1, 24))
    assert abs(one) < 0.15 < 0.7 < day


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 4), st.integers(1, 30), st.integers(1, 3), st.integers(20, 300), st.booleans())
def test_every_asset_keeps_its_whole_paths(assets, samples, steps, length, still):
    rng = np.random.default_rng(length)
    paths, past = rng.integers(-2, 3, (assets, samples, steps)), rng.normal(size=(length, assets))
    past[:, 0] *= not still
    for before, after in zip(paths, ge.stats.couple_paths(paths, past), strict=True):
        assert sorted(before.tolist()) == sorted(after.tolist())


@pytest.mark.slow
def test_steps_and_sums_both_come_out_right(rng):
    y, x = market(rng, 250, 199, 3)
    joint = ge.couple(returns_panel(y, x))
    for weights in (EVEN, HEDGED):
        assert held(joint, weights) == pytest.approx(0.9, abs=0.03)
        assert held(joint.cumulative(), weights) == pytest.approx(0.9, abs=0.05)
    spread = ge.risk(joint.cumulative(), weights=EVEN, horizon=2).panel.samples("m").std()
    assert spread == pytest.approx(0.01 * np.sqrt(2 * (0.7 + 0.3 * 0.38)), rel=0.04)
    assert held(returns_panel(y, x, joint=True), EVEN) < 0.8
    # The paths' single steps are not joint, so no score may treat them so.
    with pytest.raises(ge.InputError, match="together"):
        ge.score(joint, metrics=["energy"])


@pytest.mark.parametrize("options", [{}, {"lead_time": 3}, {"is_return": False}, {"stride": 8}])
@pytest.mark.parametrize("prepare", [lambda panel: panel, without_history])
def test_nothing_after_an_origin_changes_its_coupling(options, prepare, rng):
    y, x = market(rng, 14, 20)

    def coupled(outcomes, windows=14):
        panel = prepare(returns_panel(outcomes[:, :windows], x[:, :windows], **options))
        return ge.couple(panel).samples("m").reshape(3, windows, -1)[:, :11]

    def changed_from(step):
        return np.where(np.arange(56).reshape(14, 4) >= step, rng.normal(size=y.shape), y)

    unknown = 40 - options.get("lead_time", 0)
    assert np.array_equal(coupled(y), coupled(changed_from(unknown)))
    assert np.array_equal(coupled(y), coupled(y, 11))
    assert not np.array_equal(coupled(y), coupled(changed_from(unknown - 2)))


def test_a_stored_run_with_two_seeds_is_coupled_in_any_order(rng, tmp_path):
    y, x = market(rng, 12, 20)
    each = [returns_panel(y, paths).contents for paths in (x, 2 * x)]
    ge.Panel(as_seeds(each, {"m": 2})).save(tmp_path / "run")
    joint = pickle.loads(pickle.dumps(ge.couple(ge.load(tmp_path / "run"))))
    assert joint.training(1).samples("m") == close(2 * joint.samples("m"))
    assert np.array_equal(joint.take(np.array([30, 8])).samples("m"), joint.samples("m")[[30, 8]])
    joint.save(tmp_path / "joint")
    first, again = (ge.risk(panel.total(), weights=EVEN) for panel in (joint, ge.load(tmp_path / "joint")))
    assert first.table.equals(again.table)
    assert first.contributions["es"][:3].sum() == close(first.table["es"][0])


@pytest.mark.parametrize(("unit", "whole"), [("", 1), ("%", 100)])
@pytest.mark.parametrize("tail", ["lower", "upper"])
def test_log_returns_become_the_portfolios_exact_return(unit, whole, tail, rng):
    y, x = market(rng)
    y[1, 20] = 0.5
    joint = ge.couple(returns_panel(whole * y, whole * x, unit=unit)).total()
    result = ge.risk(joint, weights={"a": 0.3, "b": -0.5}, levels=[0.95], tail=tail)
    prices = np.exp(joint.samples("m").reshape(3, 40, 99)[:, 5:] / whole)
    parts = whole * np.array([0.3 * (prices[0] - 1), -0.5 * (prices[1] - 1)])
    assert result.panel.samples("m")[..., 0] == close(parts.sum(axis=0))
    wealth = 1.2 + 0.3 * np.exp(y[0, 20].sum()) - 0.5 * np.exp(2)
    assert wealth < 0
    assert result.panel.observed[15, 0] == close(whole * (wealth - 1))
    worst = np.argsort(parts.sum(axis=0) * (1 if tail == "lower" else -1))[None, :, :4]
    assert result.contributions["es"].tolist() == close(np.take_along_axis(parts, worst, 2).mean(axis=(1, 2)))
    assert result.contributions["es"].sum() == close(result.table["es"][0])
    assert "5 forecasts left out: fewer than 20 earlier steps" in " ".join(result.notes)


def test_late_constant_and_missing_assets(rng):
    y, x = market(rng, 60)
    y[2], x[2], y[0, 50, 1] = 0, 0, np.nan
    y[1, :20] = np.nan
    panel = returns_panel(y, x)
    late = panel.take(np.flatnonzero(np.isfinite(panel.observed).any(axis=1)))
    result = ge.risk(ge.couple(late).total(), weights=EVEN)
    assert (result.table["n"][0], sorted(result.panel.about.excluded.values())[-2:]) == (34, [5, 20])
    assert result.contributions["share"][2] == 0
    assert result.panel.samples("m").std() == pytest.approx(0.02 * np.sqrt(0.34 + 0.3 * 0.7), rel=0.07)


def test_a_closed_market_stands_still_while_the_others_trade(rng):
    y, x = market(rng)
    y[1:, :, 0] = np.nan
    contents = returns_panel(y, x).contents
    marks = np.where(contents.cases["item"] == "a", "", "1000")
    joint = ge.couple(ge.Panel(contents._replace(cases=contents.cases.assign(closed=marks))))
    steps = ge.risk(joint, weights=HEDGED).panel
    assert steps.observed[-1, 0] == close(np.expm1(y[0, -1, 0]))
    assert np.sort(steps.samples("m")[-1, :, 0]) == close(np.sort(np.expm1(x[0, -1, :, 0])))
    assert not any("missing" in note for note in ge.risk(joint, weights={"b": 1, "c": 1}).notes)


def test_a_shared_season_is_not_taken_for_shared_errors(rng):
    season = 10 * np.sin(np.arange(24) * np.pi / 12)
    y, x = season + rng.normal(size=(3, 20, 24)), season + rng.normal(size=(3, 20, 200, 24))
    total = ge.risk(ge.couple(returns_panel(y, x, is_return=False)), weights=dict.fromkeys("abc", 1)).panel
    assert total.samples("m")[-5:].std(axis=1).mean() == pytest.approx(np.sqrt(3), rel=0.1)


def test_evaluate_judges_a_portfolio_and_heeds_it(rng):
    y, x = market(rng, 150, 99, 2)
    models = {"sure": x, "apart": x, "grid": 0.01 * gaussian_quantiles(y.shape, [0.05, 0.5, 0.95])}
    panel = panel_of(y, models, items="abc", is_return=True, joint=["sure"], levels={"grid": [0.05, 0.5, 0.95]})
    result = ge.evaluate(panel, weights=EVEN, var_levels=[0.9])
    assert result.verdict("sure", "portfolio intervals").fault == "too narrow"
    assert result.recommendation.model == "apart"
    assert list(result.recommendations["use"]) == ["portfolio", "accuracy", "risk"]
    assert "left out for grid" in repr(result.portfolio)
    assert set(result.risk.table["level"]) == set(result.tables()["portfolio-sum-risk"]["level"]) == {0.9}


def test_the_usual_shortfall_is_shown(rng):
    panel = returns_panel(*market(rng))
    assert list(ge.evaluate(panel).risk.table["level"]) == [0.95, 0.975, 0.99]
    assert list(ge.risk(panel).table["level"]) == [0.95, 0.975, 0.99]


def test_what_cannot_be_coupled_is_refused(rng):
    panel = returns_panel(*market(rng))
    for work, message in [
        (lambda: ge.couple(returns_panel(*market(rng, 3))), "history="),
        (lambda: ge.evaluate(panel, weights={"cash": 1}), "Cash needs no weight"),
        (lambda: ge.evaluate(panel, weights=pd.Series({"a": "much"})), "map items to numbers"),
        (lambda: ge.evaluate(panel, var_levels=[0.05]), "above 0.5"),
        (lambda: ge.stats.couple_paths(np.zeros((2, 5, 1)), np.zeros((10, 2))), "fewer than 20"),
        (lambda: ge.stats.couple_paths(np.zeros((2, 5, 1)), np.zeros((2, 100))), r"\(time, asset\)"),
    ]:
        with pytest.raises(ge.InputError, match=message):
            work()


def test_too_many_series_are_refused(rng):
    panel = gaussian_panel(rng, (501, 1, 1), 3, {"is_return": True}, m=(0, 1))
    for join in (ge.couple, lambda own: ge.evaluate(own, weights=dict.fromkeys(own.items, 1))):
        with pytest.raises(ge.InputError, match="at most 500"):
            join(panel)


@pytest.mark.parametrize("history", [True, False])
def test_a_repair_meets_its_raw_model_in_the_portfolio_as_if_both_were_valued_anew(history, rng):
    panel = returns_panel(*market(rng), history=together(rng, 100) if history else None)
    paired = ge.evaluate(panel, weights=EVEN, recalibrate="temperature").repaired
    assert paired.portfolio.total.risk.panel.windows == 20
    anew = ge.evaluate(paired.panel, weights=EVEN).portfolio
    pd.testing.assert_frame_equal(paired.portfolio.contributions, anew.contributions)
    pd.testing.assert_frame_equal(paired.portfolio.steps.risk.table, anew.steps.risk.table)
