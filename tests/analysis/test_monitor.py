import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts.torch.model.forecast import DistributionForecast
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import gluonts_eval as ge
from benchmarks import monitoring
from gluonts_eval.panel.combining import as_seeds
from gluonts_eval.stats import sequential
from gluonts_eval.stats.marginals import Parametric, SortedSamples
from tests.helpers import close, drawn, gaussian_quantiles, panel_of, series


def market(rng, windows=60, steps=8, samples=40):
    return 0.01 * rng.normal(size=(3, windows, steps)), 0.01 * rng.normal(size=(3, windows, samples, steps))


def returns_panel(y, x, **options):
    return panel_of(y, x if isinstance(x, dict) else {"m": x}, **{"items": "abc", "is_return": True} | options)


def row_of(result, check="intervals", model="m"):
    return result.table.set_index(["model", "check"]).loc[model, check]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 5), min_size=4, max_size=30), st.sampled_from([0.01, 0.05, 0.2]))
def test_whichever_draw_is_the_outcome_the_ratios_average_at_most_one(values, share):
    values = np.array(values, float)
    others = np.array([np.delete(values, k) for k in range(len(values))])
    forecast = SortedSamples(values[:, None], others[:, None])
    assert sequential.tail_ratios(forecast, np.array([share, -share])).mean(axis=(0, 1)) == close([1, 1])
    with np.errstate(invalid="ignore"):
        assert sequential.shortfall_ratio(forecast, np.array([share])).mean() <= 1 + 1e-9


def test_the_shortfall_ratio_of_a_distribution_is_the_published_one():
    forecast = Parametric(np.array([[-3.0, 0]]), np.array([[[0.0, 1]] * 2]), "norm")
    var, es = norm.ppf(0.025), -norm.pdf(norm.ppf(0.025)) / 0.025
    assert sequential.tail_ratios(forecast, np.array([0.025, -0.6]))[0] == close([[40, 0], [0, 1 / 0.6]])
    assert sequential.shortfall_ratio(forecast, np.array([0.025]))[0] == close(
        [(var + 3) / (0.025 * (var - es)), 0], 1e-3
    )


def test_the_evidence_is_the_sum_over_every_start(rng):
    scores, stakes = rng.normal(size=(12, 1)), rng.uniform(0, 0.01, 12)
    units = np.repeat([0, 1], [5, 7])
    evidence, _ = sequential.detect(scores, units, stakes, sequential.ON_SCORES)
    for first, last in [(0, 4), (5, 11)]:
        pairs = itertools.product(range(first, last + 1), sequential.ON_SCORES.sizes)
        direct = sum(stakes[k] / 4 * np.exp(size * scores[k : last + 1] - size**2 / 2).prod() for k, size in pairs)
        assert evidence[last, 0] == close(direct)


def test_equal_models_whose_errors_last_seldom_raise_an_alarm_and_a_worse_one_does(rng):
    shocks = rng.standard_t(4, size=(365, 400))
    for day in range(1, 365):
        shocks[day] += 0.5 * shocks[day - 1]
    units, stakes = np.zeros(365, int), np.full(365, 1 / 365)

    def alarmed(differences):
        scores = sequential.standardised(differences, units)
        return sequential.detect(scores, units, stakes, sequential.ON_SCORES)[1].any(axis=0).mean()

    assert alarmed(shocks) <= 0.05
    assert alarmed(shocks + 1) > 0.9


@pytest.mark.slow
def test_the_study_in_small():
    rng = np.random.default_rng(1)
    found = monitoring.false_alarms(rng, 24, 15) + monitoring.false_alarms(rng, 12, 5)
    assert np.mean([bool(checks) for checks in found]) <= 0.05
    assert np.median(monitoring.delays(rng, 24, 21, 1.5)) <= 14


def test_an_alarm_names_the_series_and_the_date_and_then_passes(rng):
    y, x = market(rng, 90)
    y[1, 30:45] *= 4
    panel = returns_panel(y, x)
    during, after = (ge.monitor(panel.select(end=panel.origins[last])) for last in (44, 89))
    on, passed = row_of(during), row_of(after)
    assert (on["alarm"], on["state"], on["series"], on["since"]) == (True, "on", ("b",), panel.origins[30])
    assert (passed["alarm"], passed["state"], passed["raised"]) == (False, "passed", on["raised"])
    assert on["known"] == on["raised"] + 8
    assert panel.origins[30] < on["raised"] < panel.origins[45] < passed["cleared"]
    assert row_of(during, "VaR")["alarm"]
    assert row_of(during, "expected shortfall")["alarm"]
    assert (during.alarm, after.alarm) == (True, False)
    assert "m: alarm has passed" in drawn(after.plot())


@pytest.mark.parametrize("options", [{}, {"stride": 2}, {"lead_time": 2}])
def test_nothing_after_an_origin_changes_its_alarms(options, rng):
    y, x = market(rng)
    y[:, 15:] *= 3
    models = {"m": x, "wide": 3 * x}

    def first_forty(outcomes, windows):
        own = {name: paths[:, :windows] for name, paths in models.items()}
        result = ge.monitor(returns_panel(outcomes[:, :windows], own, **options), baseline="wide")
        raised = result.history[result.history["raised"] <= result.evidence.index[39]]
        return result.evidence[:40], raised[["model", "check", "raised", "since"]].reset_index(drop=True)

    evidence, raised = first_forty(y, 40)
    assert len(raised)
    y[:, 40:], y[0, 40:] = 0, np.nan
    for ours, theirs in zip((evidence, raised), first_forty(y, 60), strict=True):
        pd.testing.assert_frame_equal(ours, theirs)


def test_long_overlapping_windows_are_watched_by_their_first_steps(rng):
    y, x = market(rng, 40, 30)
    y[:, 20:] *= 3
    assert row_of(ge.monitor(returns_panel(y, x, stride=1)))["alarm"]


@pytest.mark.parametrize("samples", [5, 100])
def test_counts_and_few_samples_neither_raise_nor_hide_an_alarm(samples, rng):
    x = rng.poisson(0.5, (20, 60, samples, 4))
    for rate, expected in [(0.5, False), (2, True)]:
        assert ge.monitor(panel_of(rng.poisson(rate, (20, 60, 4)), {"m": x}), var_levels=[0.95]).alarm == expected


def test_constant_series_and_missing_outcomes_neither_raise_nor_hide_an_alarm(rng):
    y, x = 0.01 * rng.normal(size=(12, 60, 8)), 0.01 * rng.normal(size=(12, 60, 40, 8))
    y[3:], x[3], x[4] = 0, 0, 1e-9
    y[rng.random(y.shape) < 0.2], y[:, 25:28] = np.nan, np.nan
    calm = ge.monitor(panel_of(y, {"m": x}, is_return=True))
    assert calm.history.empty
    assert set(panel_of(y, {"m": x}, is_return=True).left_out) < set(calm.notes)
    y[:, 30:] *= 2
    whole, lively = (row_of(ge.monitor(panel_of(y[:n], {"m": x[:n]}, is_return=True))) for n in (12, 3))
    assert whole["alarm"]
    assert whole["raised"] == lively["raised"]


def test_each_form_is_checked_on_what_it_claims(rng):
    y, x = market(rng)
    grid = 0.01 * gaussian_quantiles(y.shape, [0.1, 0.5, 0.9])
    models = {"m": x, "right": grid, "narrow": grid / 3, "point": 0 * x[:, :, :1]}
    result = ge.monitor(returns_panel(y, models, levels=dict.fromkeys(["right", "narrow"], (0.1, 0.5, 0.9))))
    assert set(result.table["model"][result.table["alarm"]]) == {"narrow"}
    assert "in place of 80%" in row_of(result, model="narrow")["finding"]
    assert row_of(result, "expected shortfall", "right")["state"] == row_of(result, model="point")["state"]
    assert row_of(result, model="point")["state"] == "not checked"


def test_a_distribution_is_watched(rng):
    values = series(0.03 * rng.normal(size=240))
    law = torch.distributions.Normal(torch.zeros(8), 0.01)
    ends = range(8, 241, 8)
    forecasts = [DistributionForecast(law, values.index[end - 8], "a") for end in ends]
    result = ge.monitor(ge.Panel.from_gluonts([values[:end] for end in ends], forecasts, is_return=True))
    assert result.table["alarm"].tolist() == [True] * 3


def test_a_lost_lead_is_an_alarm_and_a_kept_one_is_not(rng):
    y, x = market(rng, 80)
    stale = np.where(np.arange(80)[:, None, None] < 50, x, x + 0.02)
    result = ge.monitor(returns_panel(y, {"m": stale, "good": x, "base": 2 * x}), baseline="base")
    assert row_of(result, "lead")["alarm"]
    assert row_of(result, "lead")["size"] > 1.3
    assert row_of(result, "lead", "good")["state"] == "quiet"
    with pytest.raises(ge.InputError, match="Choose from"):
        ge.monitor(returns_panel(y, x), baseline="garch")


def test_one_window_no_outcomes_counted_times_and_seeds(rng):
    y, x = market(rng, 30)
    assert not ge.monitor(returns_panel(y[:, :1], {"m": x[:, :1], "b": x[:, :1]}), baseline="b").alarm
    assert set(ge.monitor(returns_panel(y, x[:, :, :1])).table["state"]) == {"not checked"}
    table = returns_panel(4 * y, x).to_frame()
    start = table["time"].min()
    counted = table.assign(**{name: [(at - start).n for at in table[name]] for name in ("origin", "time")})
    row = row_of(ge.monitor(ge.Panel.from_frame(counted)))
    assert (row["since"], row["raised"] % 8, row["cleared"]) == (0, 0, pd.NA)
    seeded = ge.Panel(as_seeds([returns_panel(y, paths).contents for paths in (x, x / 5)], {"m": 2}))
    assert ge.monitor(seeded).alarm


@pytest.mark.slow
def test_the_headline_shows_ten_bad_days_and_prefers_a_model_that_saw_them(rng):
    y, x = market(rng, 150, 24, 40)
    storm = np.where(np.arange(150) < 140, 1, norm.ppf(0.95) / norm.ppf(0.825))[:, None]
    panel = returns_panel(y * storm, {"m": x, "wary": 1.25 * x * storm[..., None]})
    result = ge.evaluate(panel.select(models="m"))
    assert result.monitor.table.equals(ge.monitor(panel.select(models="m")).table)
    assert result.verdict("m").status != "fault"
    assert result.monitor.table.set_index("check")["since"]["intervals"] == panel.origins[140]
    assert ("Are recent windows in alarm?" in result.answers, result.recommendation.is_safe) == (True, False)
    assert ge.evaluate(panel).recommendation.model == "wary"


def rare_wins(rng, kind):
    """A true model that loses a little nearly every day, a baseline, and the loss."""
    shape = (1, 365, 1)
    if kind in ("counts", "points"):
        true = rng.poisson(0.03, (1, 365, 200, 1)) if kind == "counts" else np.full((1, 365, 1, 1), 0.03)
        history = np.r_[1, np.zeros(20)][None]
        panel = panel_of(
            rng.poisson(0.03, shape), {"true": true, "base": np.zeros((1, 365, 1, 1))}, stride=24, history=history
        )
        return panel, "crps" if kind == "counts" else "squared"
    draws = 0.01 * rng.standard_t(4, (1, 365, 200, 1))
    panel = panel_of(0.01 * rng.standard_t(4, shape), {"true": draws, "base": 0.7 * draws}, stride=24, is_return=True)
    options = {"pinball": {"levels": [0.01]}, "tail": {"below": -0.025}, "interval": {"level": 0.98}}[kind]
    return panel, ge.Metric.named(kind, **options)


@pytest.mark.parametrize("kind", ["pinball", "tail", "interval", "counts", "points"])
@pytest.mark.parametrize("years", [10, pytest.param(200, marks=pytest.mark.slow)])
def test_a_better_model_that_wins_only_on_rare_days_raises_no_alarm(kind, years, rng):
    alarms = 0
    for _ in range(years):
        panel, loss = rare_wins(rng, kind)
        alarms += "lead" in set(ge.monitor(panel, baseline="base", loss=loss).history["check"])
    assert alarms <= 0.05 * years
