"""Covariates reach a model as far as they were known at the origin, and no further."""

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.backtesting.leaks import refuse_leaks
from tests.backtesting.test_runner import Echo, backtest
from tests.helpers import START, assert_same_forecasts, entries, returns, tiny_deepar

ECHO = {"echo": Echo(lambda entry: entry["past_feat_dynamic_real"][0, -4:])}


def volumes(data):
    return 1e6 * np.exp(100 * returns(len(data), seed=1))


def test_a_model_sees_each_series_own_covariate_up_to_the_last_bar():
    data = returns()
    data.iloc[:50, 1] = np.nan
    # Other orders, a zone, and more rows and columns than the data settle nothing differently.
    own = data.assign(c=0.0).reindex(data.index.union(data.index + pd.Timedelta("9h"))).tz_localize("UTC")
    panel = backtest(ECHO, data, past={"volume": volumes(data), "own": own.iloc[::-1, ::-1]}, stride=4)
    seen, outcomes = panel.samples("echo").reshape(2, 6, 4), panel.observed.reshape(2, 6, 4)
    np.testing.assert_allclose(seen[:, 1:], outcomes[:, :-1], rtol=1e-6)


def test_the_last_known_covariate_changes_the_forecast_and_nothing_later_does():
    data, models = returns(), {"deepar": tiny_deepar(), "har": ge.models.Har(4)}
    volume, origin = volumes(data), len(data) - 8
    volume.iloc[::19] = np.nan

    def forecasts(data, volume):
        panel = backtest(models, data, past={"volume": volume}, windows=3, stride=4)
        return {name: panel.samples(name).reshape(2, 3, -1)[:, 1] for name in models}

    later, last = (np.where(rows, 3, 1)[:, None] for rows in (np.arange(400) >= origin, np.arange(400) == origin - 1))
    plain = forecasts(data, volume)
    np.testing.assert_equal(forecasts(data * later, volume * later), plain)
    changed = forecasts(data, volume * last)["deepar"] != plain["deepar"]
    assert changed.reshape(2, -1, 4).any(axis=1).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.rename(columns=str.upper), "one column for each of a, b, but has A, B"),
        (lambda frame: frame["a"], "must be a DataFrame"),
        (lambda frame: frame.reset_index(drop=True), "with a time index"),
        (lambda frame: frame.resample("D").sum(), "steps of 1 day"),
        (lambda frame: frame.shift(-1, "h"), "runs from 2023-12-31 23:00"),
        (lambda frame: frame[5:], "runs from 2024-01-01 05:00"),
        (lambda frame: frame.tz_localize("Asia/Tokyo"), "time zone"),
        (lambda frame: frame * np.nan, "has no value"),
        (lambda frame: frame.assign(a="many"), "numbers"),
    ],
)
def test_a_frame_that_does_not_match_is_asked_about(change, message):
    with pytest.raises(ge.InputError, match=f'"volume".*{message}'):
        backtest(ECHO, returns(), past={"volume": change(volumes(returns()))})


def test_a_stored_run_resumes_and_extends_with_its_covariates(tmp_path, work):
    data = returns()

    def run(rows, out=tmp_path, change=lambda past: past, **options):
        past = {"volume": volumes(data)[rows], "mean": volumes(data)[rows].rolling(24).mean()}
        return backtest(ECHO, data[rows], past=change(past), out=out, **options)

    run(slice(10, 380))
    work()
    run(slice(10, 380), change=lambda past: dict(reversed(past.items())))
    assert work() == [0, 0]
    with pytest.warns(UserWarning, match="starts before"):
        run(slice(0, 380))
    with pytest.raises(ge.InputError, match=r'"mean" of "a" starts at .* Give data that starts earlier'):
        run(slice(370, 400))
    assert_same_forecasts(run(slice(100, 400)), run(slice(10, 400), None, windows=10))
    with pytest.raises(ge.InputError, match="made with mean, volume in past=, and this call has nothing"):
        run(slice(100, 400), change=lambda past: None)
    with pytest.raises(ge.InputError, match='past data of "a" differs'):
        run(slice(100, 400), change=lambda past: past | {"volume": 2 * past["volume"]})


def market(seed, length, closes=False):
    """Returns with lasting volatility and a daily pattern, and what traders would derive from them."""
    rng, times = np.random.default_rng(seed), pd.period_range(START, periods=length)
    lasting = np.convolve(rng.normal(0, 0.15, length + 199), 0.97 ** np.arange(200), "valid")
    opening = times.hour == 14
    volatility = np.exp(lasting + 0.3 * np.sin(times.hour.to_numpy() / 24 * 2 * np.pi)) * (1 + 4 * opening)
    ticks = 0.001 * volatility[:, None] * rng.standard_normal((length, 12)).cumsum(axis=1)
    is_open = (times.hour >= 14) & (times.hour < 22) & (times.dayofweek < 5) if closes else np.full(length, True)
    target, spread = pd.Series(ticks[:, -1]).where(is_open), pd.Series(np.ptp(ticks, axis=1)).where(is_open)
    own = {"return": target, "sign": np.sign(target), "size": target.abs(), "price": np.exp(target.cumsum())}
    own |= {"range": spread, "volume": spread * rng.lognormal(0, 0.3, length), "ewma": (target**2).ewm(30).mean()}
    return target.to_numpy(), own, {"hour": times.hour, "opening": opening, "weekend": times.dayofweek > 4}


def is_refused(target, covariate, ahead):
    entry = {"start": START, "target": target, "feat_dynamic_real": np.asarray(covariate, float)[None]}
    try:
        refuse_leaks({"a": entry}, ahead)
    except ge.InputError:
        return True
    return False


@pytest.mark.parametrize("runs", [2, pytest.param(50, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("ahead", "length", "closes"), [(1, 500, False), (24, 500, False), (4, 2000, True)])
def test_the_guard_refuses_leaks_and_passes_honest_covariates(runs, ahead, length, closes):
    caught, false_alarms = [], []
    for seed in range(runs):
        target, own, calendar = market(seed, length, closes)
        honest = [*calendar.values(), *(values.shift(ahead) for values in own.values())]
        caught += [is_refused(target, values, ahead) for values in own.values()]
        false_alarms += [is_refused(target, values, ahead) for values in honest]
    assert caught.count(False) <= 1 + 0.02 * len(caught)
    assert np.mean(false_alarms) <= 0.005


def test_many_short_series_show_a_leak_together():
    data = {}
    for seed in range(20):
        target, own, _ = market(seed, 60)
        data[str(seed)] = {"start": START, "target": target, "feat_dynamic_real": own["volume"].to_numpy()}
    with pytest.raises(ge.InputError, match="feat_dynamic_real gives away the size"):
        refuse_leaks(data, 4)


@pytest.mark.parametrize(
    ("delay", "message"),
    [(0, "its own bar.* by 4 more"), (3, "3 step.s. earlier.* by 1 more"), (-2, "2 step.s. later.* by 6 more")],
)
def test_a_backtest_of_returns_refuses_a_leak_unless_it_is_vouched_for(delay, message):
    def data(delay):
        return [entry | {"feat_dynamic_real": np.roll(np.abs(entry["target"]), delay)[None]} for entry in entries()]

    models = {"echo": Echo(lambda entry: entry["feat_dynamic_real"][0, -4:])}
    with pytest.raises(ge.InputError, match=f"size of the return of .*{message}.*trust_covariates=True"):
        backtest(models, data(delay))
    for covariates, options in ((delay, {"trust_covariates": True}), (delay, {"is_return": False}), (4, {})):
        assert backtest(models, data(covariates), **options).windows == 6
