"""The forecast times set the step, and a history gives the past."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.panel.periods import to_periods
from tests.readers.tables.test_table_columns import INPUTS, mae, read


def windows(times, horizon=3, stride=3):
    """A cross-validation table whose outcome at the k-th time is k squared."""
    starts = range(1, len(times) - horizon + 1, stride)
    rows = [
        (times[start + step], times[start - 1], (start + step) ** 2.0) for start in starts for step in range(horizon)
    ]
    return pd.DataFrame(rows, columns=["ds", "cutoff", "y"]).assign(unique_id="a", m=0.5)


@pytest.mark.parametrize(
    ("name", "options", "freq", "steps", "first"),
    [
        ("half_day_cutoffs", {}, "D", 7, "2024-01-09"),
        ("monthly_cutoffs", {}, "M", 12, "2020-07"),
        ("monday_forecasts", {}, "W-FRI", 4, "2024-01-13"),
        ("monday_forecasts", {"cutoff": "forecast_date"}, "W-FRI", 4, "2024-01-13"),
        ("monday_forecasts", {"origin": "forecast_date"}, "W-FRI", 4, "2024-01-13"),
        ("local_months", {}, "M", 2, "2023-02"),
    ],
)
def test_forecast_times_set_the_step(name, options, freq, steps, first):
    for table in (INPUTS / f"{name}.csv", pd.read_csv(INPUTS / f"{name}.csv")):
        panel = read(table, **options)
        assert (panel.origins.freqstr, len(panel.about.steps)) == (freq, steps)
        assert str(panel.origins[0]).startswith(first)
        assert np.isfinite(panel.observed).all()


@pytest.mark.parametrize("freq", ["QS-OCT", "YS-JAN", "2MS", "BME", "BMS", "ME", "W-WED", "2W", "B", "D", "15min"])
def test_any_frequency_given_or_not_with_cutoffs_on_or_off_the_grid(freq):
    times = pd.date_range("2020-01-01", periods=13, freq=freq)
    table = windows(times)
    between = table.assign(cutoff=table["cutoff"] + (times[1] - times[0]) / 3)
    for panel in (read(table), read(table, freq=pd.infer_freq(times)), read(between)):
        np.testing.assert_array_equal(panel.observed, np.arange(1, 13).reshape(4, 3) ** 2)


def test_holidays_are_gaps_and_uneven_steps_are_refused():
    times = pd.bdate_range("2024-01-01", periods=13, freq="C", holidays=["2024-01-15"])
    assert to_periods(times).freqstr == read(windows(times), freq="C").origins.freqstr == "B"
    assert np.isfinite(read(windows(times)).observed).sum() == 12
    with pytest.raises(ge.InputError, match="not a step of one length"):
        read(windows(times), freq="SME")
    weekly = windows(pd.date_range("2024", periods=13, freq="W")).assign(unique_id="b")
    with pytest.raises(ge.InputError, match="b lie 7 times as far apart"):
        read(pd.concat([windows(pd.date_range("2024", periods=13)), weekly]))


def test_one_step():
    with pytest.raises(ge.InputError, match="freq="):
        read(INPUTS / "one_step.csv")
    assert mae(read(INPUTS / "one_step.csv", freq="D")) == {"model": 1}
    days = pd.date_range("2024-01-01", periods=30)
    assert read(windows(days, 1, 7)).origins.freqstr == "D"
    saturdays = windows(pd.date_range("2024", periods=9, freq="W-SAT"), 1, 1)
    assert read(saturdays.assign(cutoff=saturdays["ds"] - pd.Timedelta(days=5))).origins.freqstr == "W-FRI"
    by_horizon = windows(days, 2, 1).drop(columns="cutoff").assign(horizon=[1, 2] * 28)
    assert read(by_horizon).observed.shape == (28, 2)


@pytest.mark.parametrize("start", ["2024-03-25", "2024-03-25 09:00"])
def test_local_days_keep_their_dates_when_the_clocks_change(start):
    table = windows(pd.date_range(start, periods=13, tz="Europe/Berlin"))
    for form in (table, table.astype(str)):
        assert list(read(form).origins.astype(str)) == ["2024-03-26", "2024-03-29", "2024-04-01", "2024-04-04"]


def test_dates_in_doubt_are_refused():
    table = windows(pd.date_range("2024-01-01", periods=7).strftime("%d/%m/%Y"))
    with pytest.raises(ge.InputError, match="dayfirst=True"):
        read(table)
    digits = windows(pd.date_range("2024-01-29", periods=7).strftime("%Y%m%d").astype(int))
    assert read(digits).origins.freqstr == "D"


def test_times_that_count_steps(tmp_path):
    assert "from 51 to 51, 10 steps\n" in repr(read(INPUTS / "integer_times.csv"))
    read(windows(range(0, 65, 5))).save(tmp_path / "run")
    panel = ge.load(tmp_path / "run")
    assert (panel.season, panel.overlap, panel.observed.shape) == (1, 1, (4, 3))
    assert list(panel.select(start=20, end=35).cases.index) == [("a", 20), ("a", 35)]
    assert list(read(panel.to_frame()).to_frame()["time"]) == list(range(5, 65, 5))
    assert "1970" not in str(ge.evaluate(panel))


@pytest.mark.parametrize("freq", ["D", "W", "MS", "h"])
def test_dates_past_2262(freq):
    times = pd.date_range("2300-01-01", periods=13, freq=freq, unit="s")
    assert len(to_periods(times).unique()) == 13
    panel = read(windows(times.astype(str)))
    assert len(panel.select(start=str(times[4]), end=times[7])) == len(panel.select(start=panel.origins[2])) == 2


@pytest.mark.parametrize("day", ["SUN", "MON", "WED", "SAT"])
@pytest.mark.parametrize("stride", [1, 3])
def test_a_weekly_backtest_combines_with_a_table(day, stride):
    times = pd.date_range("2024-01-01", periods=40, freq=f"W-{day}")
    data = [{"item_id": "a", "start": pd.Period(times[0], "W"), "target": np.arange(40.0) ** 2}]
    run = ge.backtest({"naive": ge.models.SeasonalNaive(3)}, data, prediction_length=3, windows=4, stride=stride)
    table = read(windows(times, 3, stride))
    for both in (ge.Panel.combine(run, table), ge.Panel.combine(table, run)):
        assert len(both) == 4
        np.testing.assert_array_equal(both.observed, run.observed)


def test_history_gives_each_case_the_scale_of_its_own_past():
    times, values = pd.date_range("2024-01-01", periods=22), np.arange(22.0) ** 2
    table = windows(times)[9:]
    expected = [np.abs(values[2:known] - values[: known - 2]).mean() for known in (10, 13, 16, 19)]
    long = pd.DataFrame({"unique_id": "a", "ds": times, "y": values, "rain": 1.0})
    panels = [read(table, history=h, season=2) for h in (long, long[:10], pd.DataFrame({"a": values}, times))]
    observed, origins = values[10:].reshape(1, 4, 3), panels[0].origins
    samples = {"m": np.zeros((1, 4, 1, 3))}
    panels.append(ge.Panel.from_arrays(observed, samples, origins=origins, history=values[None, :10], season=2))
    for panel in panels:
        np.testing.assert_allclose(panel.cases["seasonal_error"], expected)
    assert read(table.assign(rain=3.0), history=long).models == ("m",)
    assert "Not in the history: b" in repr(read(pd.concat([table, table.assign(unique_id="b")]), history=long))
    for wrong, message in [(long.assign(y=1.0), "differs from"), (long.assign(unique_id="z"), "one naming")]:
        with pytest.raises(ge.InputError, match=message):
            read(table, history=wrong)


def test_business_days_raise_no_warnings_from_our_calls():
    table = windows(pd.bdate_range("2024-01-01", periods=40))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ge.score(read(table).select(start="2024-01-10"), by="origin")
    assert not [warning for warning in caught if "BDay" in str(warning.message) or "[B]" in str(warning.message)]


@pytest.mark.slow
def test_importing_installs_no_filter():
    code = "import warnings, gluonts_eval; assert 'BDay' not in str(warnings.filters)"
    subprocess.run([sys.executable, "-c", code], check=True)
