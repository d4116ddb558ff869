"""Every verb scores the same cases, and gives no figure that the forecast or the data cannot support."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from gluonts.dataset.split import split
from gluonts.ev.metrics import MASE
from gluonts.model import evaluate_forecasts
from gluonts.model.forecast import QuantileForecast, SampleForecast
from gluonts.model.seasonal_naive import SeasonalNaivePredictor
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import poisson

import gluonts_eval as ge
from gluonts_eval.metrics.builtin import DECILES
from gluonts_eval.panel.forecasts import InMemory, joined
from tests.helpers import (
    START,
    close,
    competition,
    every_verb_count,
    gaussian_panel,
    gaussian_quantiles,
    panel_of,
    series,
)

QUIET = {"windows": 1, "num_samples": 199, "progress": False}
COMPETITIONS = [(name, kind) for name in ("M1", "M3", "Tourism") for kind in ("yearly", "quarterly", "monthly")]


@pytest.mark.parametrize(
    ("name", "kind"),
    [pytest.param(*each, marks=[] if each == ("M3", "quarterly") else [pytest.mark.slow]) for each in COMPETITIONS],
)
def test_every_series_of_a_competition_reaches_every_verb(name, kind):
    data, horizon = competition(name, kind)
    models = {"walk": ge.models.RandomWalk(horizon), "seasonal": ge.models.SeasonalNaive(horizon)}
    panel = ge.backtest(models, data, prediction_length=horizon, **QUIET)
    assert (len(panel.items), panel.left_out) == (len(data), ())
    assert every_verb_count(panel) == every_verb_count(panel, "mase") == {len(data) * horizon}

    test = split(data, offset=-horizon)[1].generate_instances(horizon)
    forecasts = [
        SampleForecast(own, label["start"]) for own, label in zip(panel.samples("walk"), test.label, strict=True)
    ]
    theirs = evaluate_forecasts(forecasts, test_data=test, metrics=[MASE()]).iloc[0, 0]
    assert ge.score(panel, metrics="mase").table["mase"][0] == close(theirs, 1e-6)
    assert ge.benchmark({kind: panel}, baseline="seasonal", loss="mase").scores["walk"].item() == close(theirs, 1e-6)


@pytest.mark.slow
def test_the_figures_of_m3_monthly():
    data, horizon = competition("M3", "monthly")
    panel = ge.backtest({"a": ge.models.RandomWalk(horizon)}, data, prediction_length=horizon, **QUIET)
    assert ge.coverage(panel, levels=[0.9], by=None).table["coverage"][0] == pytest.approx(0.916, abs=0.003)
    assert ge.score(panel).table["crps_scaled"][0] == pytest.approx(1.008, abs=0.005)


def test_series_that_end_early_are_all_scored_or_asked_about():
    data, horizon = competition("M1", "quarterly")
    panel = ge.backtest({"m": SeasonalNaivePredictor(horizon, 4)}, data, prediction_length=horizon, **QUIET)
    assert len(panel.items) == 203
    assert ge.score(panel, metrics="mase").table["mase"][0] == pytest.approx(2.078, abs=5e-4)
    with pytest.raises(ge.InputError, match="own_cutoffs=True"):
        ge.backtest({"m": ge.models.DeepAR(horizon)}, data, prediction_length=horizon, **QUIET)


def with_still_series(rng, is_return):
    """A lively series, one that moves a thousandth as much, and a constant one."""
    size, level = np.array([0.01, 1e-5, 0])[:, None, None], 0 if is_return else 100
    observed, history = level + size * rng.normal(size=(3, 20, 4)), level + size[:, 0] * rng.normal(size=(3, 50))
    models = {name: level + size[..., None] * rng.normal(size=(3, 20, 40, 4)) for name in "ab"}
    return panel_of(observed, models, items=["lively", "calm", "still"], history=history, is_return=is_return)


@pytest.mark.parametrize(("is_return", "aside"), [(False, ("still",)), (True, ("calm", "still"))])
def test_what_is_set_aside_is_decided_once_and_goes_with_every_figure(is_return, aside, rng):
    panel = with_still_series(rng, is_return)
    assert (
        panel.set_aside == panel.select(horizon=1, end=panel.origins[0]).set_aside == panel.total().set_aside == aside
    )
    assert every_verb_count(panel) == {80 * (3 - len(aside))}
    assert panel.select(items="still").set_aside == ()
    for result in (ge.score(panel), ge.compare(panel), ge.benchmark({"one": panel}, baseline="a")):
        assert "still" in result.to_latex()
        assert "still" in result.to_markdown()


def test_a_few_zeros_without_a_history_are_not_called_constant(rng):
    observed = np.stack([np.zeros((3, 4)), rng.poisson(3, (3, 4))])
    assert panel_of(observed, {"m": rng.poisson(1, (2, 3, 30, 4))}).set_aside == ()


@settings(max_examples=25)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["crps", "mae", "rmse", "mase", "wql", "smape", "pinball", "interval", "rmsse"]),
    st.sampled_from([None, "horizon", "item"]),
    st.sampled_from([40, 99]),
)
def test_the_difference_in_compare_is_that_of_the_scores(seed, loss, by, samples):
    rng = np.random.default_rng(seed)
    rates = np.array([0, 0.3, 5, 400])[:, None, None]
    observed = np.where(rng.random((4, 6, 3)) < 0.1, np.nan, rng.poisson(rates, (4, 6, 3)))
    models = {
        "a": rng.poisson(rates[..., None] + 0.1, (4, 6, 40, 3)),
        "b": rates[..., None] + rng.normal(size=(4, 6, samples, 3)),
    }
    panel = panel_of(observed, models, history=rng.poisson(rates[:, 0], (4, 30)))
    result = ge.compare(panel, loss=loss, by=by)
    column = "crps_scaled" if loss == "crps" else result.metric.name
    scores = ge.score(panel, metrics=result.metric, by=by).table.groupby("model")[column]
    differences = scores.get_group("a").to_numpy() - scores.get_group("b").to_numpy()
    known = np.isfinite(differences)
    assert result.table["difference"][known].tolist() == close(differences[known])


def deciles_beside_paths(rng, levels=DECILES):
    shape = (2, 30, 4)
    quantiles = np.broadcast_to(poisson.ppf(levels, 0.6)[:, None], (2, 30, len(levels), 4))
    models = {"paths": rng.poisson(0.6, (2, 30, 99, 4)), "quantiles": quantiles}
    return panel_of(rng.poisson(0.6, shape), models, levels={"quantiles": levels}, history=rng.poisson(0.6, (2, 60)))


@pytest.mark.parametrize("levels", [DECILES, [0.5]])
@pytest.mark.parametrize(
    "metric", ["rmsse", "nrmse", "rmse", "msis", "qlike", ge.Metric("own", lambda f: f.mean)], ids=str
)
def test_quantiles_give_no_mean_and_nothing_beyond_their_levels(metric, levels, rng):
    panel = deciles_beside_paths(rng, levels)
    assert ge.score(panel, metrics=metric).table[getattr(metric, "name", metric)].isna().tolist() == [False, True]
    with pytest.raises(ge.InputError, match="quantiles"):
        ge.compare(panel, loss=metric)


def test_deciles_give_no_interval_beyond_80_percent(rng):
    frames = [series(rng.normal(size=9)) for _ in range(30)]
    grid = gaussian_quantiles((1, 1, 4), DECILES)[0, 0]
    forecasts = [QuantileForecast(grid, START + 5, list(map(str, DECILES))) for _ in frames]
    keys = ge.Evaluator(num_workers=0)(frames, forecasts)[0]
    assert np.isnan([keys[f"IntervalCoverage[{level}]"] for level in (0.8, 0.9, 0.95)]).tolist() == [False, True, True]
    assert np.isfinite(keys["MSIS"])
    panel = ge.Panel.from_gluonts(frames, forecasts)
    table = ge.coverage(panel).table
    assert table.groupby("level")["coverage"].count().to_dict() == {0.5: 4, 0.8: 4, 0.9: 0, 0.95: 0}
    assert np.isnan(panel.quantiles("model", [0.05, 0.1])[0, :, 0]).tolist() == [True, False]


def test_two_low_quantiles_give_no_crps(rng):
    row = ge.score(deciles_beside_paths(rng, [0.01, 0.05])).table.iloc[1]
    assert row[["crps", "crps_fair", "mae"]].isna().all()


@pytest.mark.parametrize("metric", ["mase", "msis", "rmsse"])
def test_earlier_windows_are_no_training_history(metric, rng):
    arrays = gaussian_panel(rng, a=(0, 1), b=(0, 2))
    for panel in (arrays, ge.Panel.from_frame(arrays.to_frame())):
        for verb in (partial(ge.score, metrics=metric), partial(ge.compare, loss=metric)):
            with pytest.raises(ge.InputError, match="history="):
                verb(panel)


def test_a_series_that_the_history_lacks_gets_no_mase(rng):
    table = gaussian_panel(rng, (2, 5, 4)).to_frame()
    history = pd.DataFrame({"0": rng.normal(size=30)}, pd.period_range(end=START - 1, periods=30))
    scores = ge.score(ge.Panel.from_frame(table, history=history), metrics="mase", by="item").table
    assert scores["mase"].isna().tolist() == [False, True]


@pytest.mark.parametrize("form", ["quantiles", "samples"])
def test_whole_outcomes_are_judged_against_whole_forecasts(form, rng):
    draws = rng.poisson(0.35, (30, 40, 99, 4))
    blurred = draws + rng.uniform(0, 0.4, draws.shape)
    levels = {"m": DECILES} if form == "quantiles" else {}
    values = np.moveaxis(np.quantile(blurred, DECILES, axis=2), 0, 2) if levels else blurred
    observed = rng.poisson(0.35, (30, 40, 4))
    assert ge.evaluate(panel_of(observed, {"m": values}, levels=levels)).verdict("m").fault == ""
    assert ge.pit(panel_of(observed, {"m": values + 1}, levels=levels)).table["status"][0] == "fault"


@pytest.mark.parametrize("verb", [partial(ge.coverage, levels=[0.9], by=None), partial(ge.risk, levels=[0.95]), ge.pit])
def test_calibration_allows_for_how_the_seeds_differ(verb, rng):
    def with_spreads(*spreads):
        each = iter(spreads)
        panel = gaussian_panel(np.random.default_rng(0), (4, 100, 4))
        [model] = panel.contents.forecasts.values()
        sources = [InMemory(next(each) * model.source.read()) for _ in spreads]
        return ge.Panel(panel.contents._replace(forecasts={"m": replace(model, source=joined(sources))}))

    assert verb(with_spreads(0.74, 0.75, 0.76)).table["status"][0] == "fault"
    assert verb(with_spreads(0.45, 0.8, 1.1)).table["status"][0] == "inconclusive"


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        (ge.compare, {"below": -0.01}),
        (ge.compare, {"loss": "pinball", "level": 0.05}),
        (ge.compare, {"loss": "interval", "levels": [0.5]}),
        (ge.compare, {"loss": ge.Metric.named("wql"), "levels": [0.5]}),
        (ge.monitor, {"loss": "mae"}),
        (ge.recalibrate, {"method": "temperature", "levels": [0.1, 0.9]}),
    ],
)
def test_an_option_without_effect_is_refused(verb, options):
    with pytest.raises(ge.InputError, match=f"{list(options)[-1]}="):
        verb(ge.datasets.example_panel(), **options)


@pytest.mark.parametrize(
    ("name", "options"), [("msis", {"level": 0.5}), ("interval_score", {"level": 0.5}), ("tail", {"below": 0})]
)
def test_the_options_of_score_reach_the_metrics_that_it_names(name, options):
    panel = ge.datasets.example_panel()
    expected = ge.score(panel, metrics=ge.Metric.named(name, **options)).table[name]
    assert ge.score(panel, metrics=name, **options).table[name].equals(expected)


@pytest.mark.parametrize(
    ("name", "verb"),
    [
        ("spread", ge.score),
        ("width", ge.coverage),
        ("density", ge.pit),
        ("es", ge.risk),
        ("bias", partial(ge.worst, model="good")),
    ],
)
def test_no_column_overwrites_a_label(name, verb):
    panel = ge.datasets.example_panel().with_labels(**{name: {"A": "x", "B": "y"}})
    with pytest.raises(ge.InputError, match=f"{name}_label"):
        verb(panel, by=name)


@pytest.mark.parametrize(("freq", "length", "said"), [("W", 200, True), ("M", 11, True), ("M", 60, False)])
def test_a_seasonal_naive_without_a_season_says_so(freq, length, said, rng):
    data = [{"start": pd.Period("2020-01-05", freq), "target": rng.normal(100, 1, length)}]
    panel = ge.backtest({"m": ge.models.SeasonalNaive(2)}, data, prediction_length=2, **QUIET)
    assert ("season_length" in repr(panel)) == said


@pytest.mark.parametrize("copies", [2, 3])
def test_numbered_series_that_continue_each_other_stay_apart(copies, rng):
    values = rng.normal(100, 1, 60)
    data = [{"item_id": str(n), "start": START, "target": values[: 40 + 4 * n]} for n in range(copies)]
    panel = ge.backtest({"m": ge.models.RandomWalk(4)}, data, prediction_length=4, **QUIET)
    assert panel.items == tuple(map(str, range(copies)))
