import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gluonts_eval as ge
from gluonts_eval.recalibration.methods import METHODS
from tests.helpers import SHARED, last_window, panel_of, returns, series
from tests.recalibration.test_rolling import every_method, held

WINDOWS, SAMPLES, STEPS = 70, 60, 8
KINDS = ("constant", "pegged", "collapsed", "sometimes collapsed", "narrow", "wide", "biased")


def odd_series(kind, rng):
    """Outcomes (origin, step) and paths (origin, sample, step)."""
    y, x = rng.normal(size=(WINDOWS, STEPS)), rng.normal(size=(WINDOWS, SAMPLES, STEPS))
    pegged = np.sign(y) * (rng.random(y.shape) > 0.65)
    return {
        "constant": (0 * y, 0 * x),
        "pegged": (pegged, rng.choice(pegged.ravel(), x.shape)),
        "collapsed": (pegged, 1e-4 * x),
        "sometimes collapsed": (y, x * np.where(np.arange(WINDOWS) % 9, 1, 1e-4)[:, None, None]),
        "narrow": (y, x / 6),
        "wide": (y, 4 * x),
        "biased": (y, x + 3),
    }[kind]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(METHODS),
    st.sampled_from(KINDS),
    st.integers(1, 3),
    st.integers(1, 3),
    st.sampled_from([0, 30, 60]),
    st.integers(-8, 8),
    st.integers(0, 1000),
)
@pytest.mark.slow
def test_adding_odd_series_barely_moves_the_repair_of_another(method, kind, sound, odd, late, power, seed):
    rng = np.random.default_rng(seed)
    y, x = rng.normal(size=(sound, WINDOWS, STEPS)), rng.normal(0, 0.7, (sound, WINDOWS, SAMPLES, STEPS))
    more_y, more_x = (10.0**power * np.array(a) for a in zip(*[odd_series(kind, rng) for _ in range(odd)], strict=True))
    more_y[:, :late] = np.nan

    def widths(outcomes, paths):
        panel = panel_of(outcomes, {"m": paths}, is_return=True)
        repaired = ge.recalibrate(
            panel, method=method, levels=None if method in ("temperature", "isotonic") else [0.1, 0.5, 0.9]
        ).select(items="0")
        return np.diff(repaired.quantiles("m", [0.1, 0.9]), axis=1).mean(axis=(1, 2))

    np.testing.assert_allclose(widths(np.r_[y, more_y], np.r_[x, more_x]), widths(y, x), rtol=0.15)


@every_method
def test_unlike_series_are_each_repaired_and_named(method, rng):
    spreads = np.array([0.6, 0.6, 0.05, 3])[:, None, None, None]
    panel = panel_of(rng.normal(size=(4, 120, 6)), {"m": spreads * rng.normal(size=(4, 120, 60, 6))})
    repaired = ge.recalibrate(panel, method=method)
    assert [held(repaired.select(items=item)) for item in panel.items] == pytest.approx([0.9] * 4, abs=0.04)
    assert "Its errors on 2, 3 are unlike the rest" in repr(repaired)


@pytest.mark.parametrize(("spread", "borrows"), [(0.9, True), (1e-4, False)])
def test_a_late_series_borrows_only_a_mild_repair(spread, borrows, rng):
    y, x = rng.normal(size=(2, 80, 6)), rng.normal(size=(2, 80, 60, 6))
    y[1, :40], x[0] = np.nan, spread * x[0]
    repaired = ge.recalibrate(panel_of(y, {"m": x}), method="temperature")
    assert len(repaired.select(items="1")) == (60 if borrows else 20)
    assert repaired.select(items="1").samples("m").std() == pytest.approx(1, rel=0.25)
    assert ("no series like it (1)" in repr(repaired)) != borrows


@every_method
def test_a_collapse_that_has_not_happened_yet_parts_no_series(method, rng):
    y, x = rng.normal(size=(3, 50, 5)), rng.normal(size=(3, 50, 40, 5))
    future = (np.arange(50)[:, None] + np.arange(5) >= 45) & (np.arange(3) == 0)[:, None, None]
    panels = [panel_of(outcomes, {"m": x}, stride=1) for outcomes in (y, np.where(future, 1e4, y))]
    calm, wild = (ge.recalibrate(p, method=method).select(end=p.origins[45]).quantiles("m", [0.1, 0.9]) for p in panels)
    np.testing.assert_array_equal(calm, wild)


def test_a_pegged_coin_under_garch_leaves_its_neighbour_alone(rng):
    data = returns(1000, ["btc"]).assign(peg=np.diff(np.log(1 + 1e-4 * np.round(rng.normal(0, 0.35, 1001)))))
    check_peg_is_harmless(data, "btc", 4)


@pytest.mark.slow
@pytest.mark.skipif(not (SHARED / "market-data").exists(), reason="needs the market data")
def test_a_pegged_coin_leaves_real_bitcoin_alone(rng):
    prices = ge.read_prices(SHARED / "market-data" / "bitvavo_eur_1h_close_2022_2023.csv.gz", quiet=True)
    prices = prices[["BTC-EUR"]].assign(peg=1 + 1e-4 * np.round(rng.normal(0, 0.4, len(prices))))
    check_peg_is_harmless(ge.log_returns(prices), "BTC-EUR", 24)


def check_peg_is_harmless(data, asset, steps):
    run = {"prediction_length": steps, "windows": 70, "progress": False, "is_return": True}
    panel = ge.backtest({"garch": ge.models.Garch(steps)}, data, **run)
    assert "The GARCH fit for peg collapsed" in repr(panel)
    assert held(panel.select(items="peg")) > 0.88
    for method in ("temperature", "isotonic", "conformal"):
        both, alone = (ge.recalibrate(p, method=method) for p in (panel, panel.select(items=asset)))
        scores = [ge.score(p.select(items=asset, start=panel.origins[45])).table["crps"][0] for p in (both, alone)]
        assert scores[0] == pytest.approx(scores[1], rel=0.02)


def two_windows_each(rng, shifts, future_from=None):
    """Series of sizes far apart whose last two windows of 4 steps are forecast too narrowly."""
    actuals, forecasts = [], []
    for number, shift in enumerate(shifts):
        size, start = 10.0 ** rng.integers(-3, 6), pd.Period("2024-01-01", "h") + int(shift)
        frame = series(size * rng.normal(size=20), start)
        if future_from is not None:
            frame[frame.index >= future_from] *= 50
        for known in (frame[:-4], frame):
            actuals.append(known)
            forecasts.append(last_window(known, size * rng.normal(0, 0.5, (40, 4)), f"s{number}"))
    return ge.Panel.from_gluonts(actuals, {"m": forecasts})


@pytest.mark.parametrize(("dates", "fewest"), [(1, 414), (3, 414), (300, 750)])
def test_many_series_with_two_windows_learn_from_each_other(dates, fewest, rng):
    repaired = ge.recalibrate(two_windows_each(rng, rng.integers(dates, size=414)), method="conformal")
    assert len(repaired) >= fewest
    assert repaired.forms["m"].unbounded_levels == ()
    assert held(repaired) == pytest.approx(0.9, abs=0.025)


def test_series_that_end_later_teach_nothing_to_earlier_origins():
    moment = pd.Period("2024-01-01", "h") + 50
    panels = [two_windows_each(np.random.default_rng(0), np.arange(120) // 2, cut) for cut in (None, moment)]
    calm, wild = (ge.recalibrate(panel, method="conformal") for panel in panels)
    before = [panel.select(end=moment).quantiles("m", [0.1, 0.9]) for panel in (calm, wild)]
    np.testing.assert_array_equal(*before)
    assert not np.array_equal(*(panel.quantiles("m", [0.1, 0.9]) for panel in (calm, wild)))


@pytest.mark.parametrize(
    ("assets", "windows", "is_return"), [(5, 20, True), (5, 20, False), (200, 3, True), (200, 3, False)]
)
def test_assets_that_move_together_do_not_stand_in_for_dates(assets, windows, is_return, rng):
    y = rng.normal(size=(1, windows, 24)) + rng.normal(size=(assets, windows, 24))
    panel = panel_of(y, {"m": rng.normal(size=(assets, windows, 20, 24))}, is_return=is_return)
    with pytest.raises(ge.InputError, match="do not move together"):
        ge.recalibrate(panel, method="temperature")


@pytest.mark.slow
@pytest.mark.skipif(not (SHARED / "benchmark-data").exists(), reason="needs the benchmark data")
@pytest.mark.parametrize("same_end", [True, False])
def test_m4_hourly_is_repaired_from_one_earlier_window(same_end):
    from gluonts.dataset.split import split
    from gluonts.model.seasonal_naive import SeasonalNaivePredictor

    values = pd.read_parquet(SHARED / "benchmark-data" / "m4_hourly.parquet").groupby("item_id")["value"]
    start = pd.Period("2020", "h")
    data = [{"item_id": k, "target": v.to_numpy(), "start": start - same_end * len(v)} for k, v in values]
    test = split(data, offset=-96)[1].generate_instances(48, windows=2)
    panel = ge.Panel.from_gluonts(test, SeasonalNaivePredictor(48, 24).predict(test.input))
    repaired = ge.recalibrate(panel, method="conformal")
    assert len(repaired) >= 414
    assert held(repaired) == pytest.approx(0.9, abs=0.02)
