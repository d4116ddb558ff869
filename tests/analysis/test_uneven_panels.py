"""Few windows, sizes far apart, constant series, and one series that fails."""

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from benchmarks import short_runs, uneven
from gluonts_eval.stats.comovement import Correlation, mean_across_series, mean_correlation
from gluonts_eval.verdicts.answers import BEST
from tests.helpers import SHARED, close, gaussian_panel, panel_of

TRUST = "Can the intervals be trusted?"
TESTING_VERBS = [ge.compare, ge.coverage, ge.pit, ge.risk, ge.direction]
needs_benchmarks = pytest.mark.skipif(not (SHARED / "benchmark-data").is_dir(), reason="they are not redistributed")


@pytest.mark.parametrize("verb", TESTING_VERBS)
@pytest.mark.parametrize(
    ("shape", "across", "said"),
    [((2, 3, 24), "origins", "Tested over 3 windows"), ((30, 1, 24), "items", "Tested across the 30 series")],
)
def test_the_default_chooses_a_test_and_says_which(verb, shape, across, said, rng):
    result = verb(gaussian_panel(rng, shape, a=(0, 1), b=(0, 0.5)), by=None)
    assert (set(result.table["across"]), result.table["p_value"].isna().sum()) == ({across}, 0)
    assert said in " ".join(result.summary)


@pytest.mark.parametrize("verb", TESTING_VERBS)
@pytest.mark.parametrize(
    ("shape", "options"), [((4, 2, 24), {}), ((30, 1, 2), {}), ((30, 1, 24), {"across": "origins"})]
)
def test_what_cannot_be_tested_is_shown_as_untested(verb, shape, options, rng):
    result = verb(gaussian_panel(rng, shape, a=(0, 1), b=(3, 0.5)), by=None, **options)
    assert result.table["p_value"].isna().all()
    assert result.table["verdict"].str.contains("untested").all() or set(result.table["outcome"]) == {"ahead"}
    assert result.headline[-1].startswith("Untested")
    if verb is ge.compare:
        assert result.leaderboard["in_confidence_set"].isna().all()


def test_the_variance_across_series_is_kolari_and_pynnonens(rng):
    gaps = rng.normal(size=30)
    found = mean_across_series(gaps, np.ones(30), Correlation(0.2, np.inf, 0))
    assert [found.error**2, found.df] == close([gaps.var(ddof=1) * (1 / 30 + 0.2 / 0.8), 29])


def test_the_mean_correlation_is_numpys_and_sampling_noise_does_not_dilute_it(rng):
    shocks = rng.normal(size=2000) + rng.normal(size=(6, 2000))
    codes = *np.indices(shocks.shape).reshape(2, -1), np.zeros(shocks.size, int)
    expected, ones = (np.corrcoef(shocks).sum() - 6) / 30, np.ones(shocks.size)
    assert mean_correlation(*codes, shocks.ravel(), 0 * ones, ones).mean[0] == pytest.approx(expected, abs=0.003)
    noisy = shocks + 2 * rng.normal(size=shocks.shape)
    assert mean_correlation(*codes, noisy.ravel(), 4 * ones, ones).mean[0] == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(
    ("series", "windows", "correlation", "levels"), [(8, 1, 0.7, True), (30, 2, 0.3, False), (5, 3, 0.7, False)]
)
@pytest.mark.slow
def test_false_alarms_and_power_on_short_runs(series, windows, correlation, levels):
    rates = short_runs.study(series, windows, correlation, levels, 20, 200)
    assert max(alarms for alarms, _ in rates.values()) <= 0.1
    assert levels or rates["compare"][1] > 0.3


def test_assuming_that_series_are_unrelated_fails_on_the_same_runs():
    assert short_runs.study(30, 1, 0.3, False, 20, 60, across="items")["compare"][0] > 0.35


@pytest.mark.parametrize("design", uneven.DESIGNS.values(), ids=lambda design: design.__name__)
@pytest.mark.slow
def test_a_calibrated_model_rarely_gets_a_fault_on_uneven_panels(design):
    assert uneven.false_faults(design, 30, 15)[0] <= 0.15


def test_one_bad_series_in_twenty_is_named_and_costs_the_pass(rng):
    observed, paths, _ = uneven.one_bad(rng, 150)
    result = ge.evaluate(panel_of(observed, {"m": paths}, items=["BAD", *range(19)], is_return=True))
    assert result.coverage.overall.set_index("level")["status"][0.9] != "fault"
    assert result.verdicts.loc[0, ["status", "fault", "series"]].tolist() == ["fault", "too narrow", ("BAD",)]
    assert (result.verdicts["item"][0], result.verdicts["confidence"][0] > 0.999) == ("BAD", True)
    assert result.items.set_index("item")["status"]["BAD"] == "fault"


@pytest.mark.parametrize("still", [0, 1e-5], ids=["constant", "pegged"])
@pytest.mark.slow
def test_flat_series_are_named_and_change_no_verdict(still, rng):
    y, x = 0.01 * rng.standard_t(3, (3, 100, 8)), 0.01 * rng.normal(size=(3, 100, 200, 8))
    y[1:], x[1:] = still * rng.poisson(0.5, (2, 100, 8)), still * rng.poisson(0.5, (2, 100, 200, 8))
    panel = panel_of(y, {"m": x}, items=["BTC", "USDC", "DAI"], is_return=True)
    together, alone = ge.evaluate(panel), ge.evaluate(panel.select(items="BTC"))
    pd.testing.assert_frame_equal(together.coverage.overall, alone.coverage.overall)
    assert together.verdict("m") == alone.verdict("m")
    assert together.verdict("m").status == "fault"
    assert panel.set_aside == ("USDC", "DAI")
    assert set(panel.left_out) <= set(together.notes)
    assert ge.coverage(panel, by="item").table["item"].nunique() == 3


def test_slow_sellers_are_not_taken_for_constant(rng):
    panel = panel_of(
        rng.poisson(0.05, (50, 2, 7)), {"m": rng.poisson(0.05, (50, 2, 50, 7))}, history=rng.poisson(0.05, (50, 300))
    )
    assert ge.coverage(panel, by=None).table["n"][0] == 700


@pytest.mark.parametrize("windows", [1, 30])
def test_size_does_not_decide_unasked(windows, rng):
    size = np.r_[1e4, np.ones(19)][:, None, None, None]
    noise, large = rng.normal(size=(20, windows, 50, 12)), size > 1
    models = {"most": size * (noise + 2 * large), "largest": size * (noise + 2 * ~large)}
    panel = panel_of(size[..., 0] * rng.normal(size=(20, windows, 12)), models)
    result, raw = ge.evaluate(panel), ge.evaluate(panel, scaled=False)
    assert (result.recommendation.model, result.comparison.loss) == ("most", "scaled fair CRPS")
    assert "where the largest series decide, largest leads" in result.answers[BEST]
    unscaled = result.comparison.table.loc[0, ["loss_unscaled", "baseline_loss_unscaled"]]
    assert unscaled.tolist() == close(result.scores.table["crps_fair"].tolist())
    assert raw.comparison.leaderboard["model"][0] == "largest"
    if windows > 1:
        assert "With an equal say for each series, most leads" in raw.answers[BEST]
        assert result.comparison.by_series["best"].tolist() == ["largest"] + ["most"] * 19


def test_returns_and_a_minimum_effect_stay_in_their_own_units(rng):
    size = np.array([1, 100])[:, None, None]
    y, models = size * rng.normal(size=(2, 30, 4)), {m: size[..., None] * rng.normal(size=(2, 30, 20, 4)) for m in "ab"}
    assert ge.compare(panel_of(y, models, is_return=True)).loss == "fair CRPS"
    assert ge.compare(panel_of(y, models), min_effect=1).loss == "fair CRPS"


@needs_benchmarks
def test_m4_hourly_with_its_one_window():
    table = pd.read_parquet(SHARED / "benchmark-data" / "m4_hourly.parquet").groupby("item_id", sort=False)["value"]
    data = [{"item_id": name, "start": pd.Period("1750", "h"), "target": own.to_numpy()} for name, own in table]
    models = {
        "last": ge.models.Bootstrap(48, 1),
        "walk": ge.models.RandomWalk(48),
        "naive": ge.models.SeasonalNaive(48),
    }
    result = ge.evaluate(ge.backtest(models, data, prediction_length=48, windows=1, num_samples=50, progress=False))
    assert result.recommendation.model == result.scores.table.set_index("model")["crps_scaled"].idxmin() == "naive"
    assert result.comparison.table["p_value"].max() < 0.05
    assert result.comparison.leaderboard["in_confidence_set"].tolist() == [True, False, False]


@needs_benchmarks
@pytest.mark.filterwarnings("ignore:Period")
def test_exchange_rates_with_their_five_windows():
    rates = pd.read_csv(SHARED / "benchmark-data" / "exchange_rate.txt.gz", header=None)[:6221]
    rates.index = pd.bdate_range("1990-01-01", periods=len(rates))
    models = {"mean": ge.models.Bootstrap(30), "walk": ge.models.RandomWalk(30)}
    result = ge.evaluate(ge.backtest(models, rates, prediction_length=30, windows=5, num_samples=50, progress=False))
    assert result.panel.origins[0].start_time == rates.index[6071]
    assert result.recommendation.model == result.scores.table.set_index("model")["crps_scaled"].idxmin() == "walk"
    assert result.comparison.table["p_value"][0] < 0.05


def test_with_one_step_the_history_shows_how_series_move_together(rng):
    runs, series = 300, 20
    values = (rng.normal(size=(runs, 1, 61)) + rng.normal(size=(runs, series, 61))).cumsum(axis=-1).reshape(-1, 61)
    points = {name: values[:, -2, None, None, None] + bias for name, bias in {"a": 0.5, "b": -0.5, "far": 9}.items()}
    panel = panel_of(values[:, -1:, None], points, history=values[:, :-1]).with_labels(
        run=np.arange(len(values)) // series
    )
    found = ge.compare(panel, baseline="a", by="run", scaled=False).table.groupby("model")["p_value"]
    alarms, power = found.apply(lambda p: (p < 0.05).mean())
    assert (0 < alarms <= 0.1, power > 0.9) == (True, True)


@pytest.mark.slow
def test_many_samples_do_not_make_one_window_of_levels_look_certain():
    assert short_runs.study(8, 1, 0.7, True, 400, 300)["compare"][0] <= 0.1
