"""Tables as they are really kept: what is shared is scored, and the rest is counted and named."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from tests.helpers import close, gaussian_panel

INPUTS = Path(__file__).parent / "inputs"


def read(name, **options):
    return ge.Panel.from_frame(INPUTS / f"{name}.csv", **options)


def hub():
    return pd.read_csv(INPUTS / "model_skips_a_week.csv")


def test_a_point_outside_its_interval_moves_no_bound(tmp_path):
    table = pd.read_csv(INPUTS / "point_outside_interval.csv")
    mirrored = table.assign(y=-table["y"], m=-table["m"], **{"m-lo-80": -2, "m-hi-80": 0})
    read("point_outside_interval").save(tmp_path / "run")
    for panel in (ge.load(tmp_path / "run"), ge.Panel.from_frame(mirrored)):
        assert ge.coverage(panel, levels=[0.8], by=None).table["coverage"][0] == close(0.8)
        assert ge.score(panel).table["mae"][0] == close(0.9)


@pytest.mark.parametrize("stem", ["yhat", "h", "forecast_", "t+"])
def test_a_column_for_each_step_is_asked_about(stem):
    table = pd.read_csv(INPUTS / "horizon_columns_yhat.csv").rename(columns=lambda name: name.replace("yhat", stem))
    with pytest.raises(ge.InputError, match="step of one model"):
        ge.Panel.from_frame(table)
    assert ge.Panel.from_frame(table, models=[f"{stem}1", f"{stem}2"]).models == (f"{stem}1", f"{stem}2")


@pytest.mark.parametrize("weeks", ["W-SAT", "W-SUN", None])
def test_weeks_are_matched_by_the_date_that_names_them(weeks):
    history = pd.read_csv(INPUTS / "week_ending_history.csv", index_col=0, parse_dates=True)
    panel = read("week_ending_forecasts", history=history.to_period(weeks) if weeks else history)
    assert ge.score(panel, metrics="mase").table["mase"][0] == pytest.approx(2.120, abs=5e-4)
    with pytest.raises(ge.InputError, match="another weekday"):
        read("week_ending_forecasts", history=history.shift(-6, "D"))


@pytest.mark.parametrize("span", ["M", "Q"])
def test_windows_of_uneven_length_that_do_not_overlap_are_tested(span, rng):
    days = pd.date_range("2031-01-01", "2032-03-31")
    quarters = pd.DataFrame({"ds": days, "origin": days.to_period(span).start_time, "y": rng.normal(size=len(days))})
    panel = read("calendar_month_windows") if span == "M" else ge.Panel.from_frame(quarters.assign(near=0.1, far=2.5))
    assert (panel.overlap, ge.compare(panel).table["outcome"][0]) == (1, "better")


def test_steps_that_nobody_forecast_are_not_missing():
    last = read("last_step_only")
    assert (last.about.steps, last.overlap) == ((3,), 3)
    table = gaussian_panel(np.random.default_rng(0), (2, 5, 4)).to_frame()
    some = ge.Panel.from_frame(table[table["horizon"].isin([1, 4])])
    for panel, outcomes in ((last, 20), (some, 20)):
        assert ge.score(panel).table.loc[0, ["n", "n_missing"]].tolist() == [outcomes, 0]
        assert len(panel.to_frame()) == outcomes


def test_a_model_may_skip_a_week_or_a_step():
    panel = read("model_skips_a_week")
    assert (len(panel), panel.about.excluded) == (3, {"not forecast by b (north)": 1})
    table = hub()
    short = ge.Panel.from_frame(table.drop(table.query("model == 'a' and target_end_date == '2031-02-08'").index))
    assert sum(short.about.trimmed.values()) == 1
    assert ge.score(short).table[["n", "n_missing"]].to_numpy().tolist() == [[5, 0]] * 2
    assert set(short.left_out) <= set(ge.compare(short).notes)


def test_an_empty_cell_in_a_wide_table_is_an_absent_forecast():
    table = pd.read_csv(INPUTS / "calendar_month_windows.csv")
    table.loc[table["origin"] == "2031-03-01", "far"] = np.nan
    assert ge.Panel.from_frame(table).about.excluded == {"not forecast by far (0)": 1}
    with pytest.raises(ge.InputError, match="share no forecast"):
        ge.Panel.from_frame(table.assign(near=table["near"].where(table["far"].isna())))


def test_levels_that_change_leave_those_that_are_shared():
    table = hub().query("model == 'a' and (forecast_date > '2031-01-11' or quantile in (0.1, 0.5, 0.9))")
    panel = ge.Panel.from_frame(table)
    assert (len(panel), panel.forms["a"].levels) == (4, (0.1, 0.5, 0.9))
    assert "a quantile 0.25" in panel.about.provenance["reading"]


def test_rows_without_a_forecast_or_a_date_are_counted():
    peaks = hub().head(5).assign(target_end_date="NA")
    training = pd.DataFrame({"ds": pd.date_range("2031-01-01", periods=9), "y": 1.5, "m": [np.nan] * 6 + [1.0] * 3})
    panels = (
        read("rows_with_outcome_only"),
        ge.Panel.from_frame(pd.concat([hub(), peaks])),
        ge.Panel.from_frame(training),
    )
    for panel, cells, rows in zip(panels, (8, 6, 3), (2, 5, 6), strict=True):
        assert panel.observed.size == cells
        assert f"Not read: {rows} rows without" in panel.about.provenance["reading"]


@pytest.mark.parametrize("forecasts", [["q0.1", "q0.5", "q0.9"], ["q0.5"]])
def test_models_named_in_a_column_are_read_beside_other_columns(forecasts):
    table = pd.read_csv(INPUTS / "model_column_and_extras.csv")
    table = table.drop(columns=[name for name in ("q0.1", "q0.9") if name not in forecasts])
    assert ge.Panel.from_frame(table, models=["tight", "loose"]).models == ("tight", "loose")


def test_a_table_without_windows_says_how_to_give_them():
    assert "prediction_length=" in " ".join(ge.evaluate(read("day_ahead_without_origin")).notes)
    panel = read("day_ahead_without_origin", prediction_length=24)
    assert (panel.windows, ge.compare(panel).table["outcome"][0]) == (12, "better")
    with pytest.raises(ge.InputError, match="sets the windows already"):
        read("last_step_only", prediction_length=3)


def test_low_percents_are_quantiles_unless_they_fall():
    table = pd.read_csv(INPUTS / "var_percent_headings.csv")
    for each in (table, table.rename(columns={"1%": "VaR 1%", "5%": "VaR 5%"})):
        [form] = ge.Panel.from_frame(each, is_return=True).forms.values()
        assert form.levels == (0.01, 0.05)
    assert ge.evaluate(read("var_percent_headings", is_return=True)).risk.table["breaches"].count() == 2
    with pytest.raises(ge.InputError, match="named like a quantile"):
        ge.Panel.from_frame(table.assign(**{name: -table[name] for name in ("1%", "5%")}))


BASE = pd.DataFrame({"ds": pd.date_range("2031-01-01", periods=6), "y": [3.0, 1, 4, 1, 5, 9]})


@pytest.mark.parametrize(("ends", "is_clear"), [((2, 97), False), ((12, 87), False), ((0, 99), False), ((2, 98), True)])
def test_timegpts_cut_percents_are_asked_about(ends, is_clear):
    table = BASE.assign(TimeGPT=3.0, **{f"TimeGPT-q-{end}": float(end) for end in ends})
    if is_clear:
        assert ge.Panel.from_frame(table).forms["TimeGPT"].levels == (0.02, 0.98)
        return
    with pytest.raises(ge.InputError, match="lost its decimals"):
        ge.Panel.from_frame(table)


@pytest.mark.parametrize("parts", [["weekly"], ["christmas", "holidays", "monthly"]])
def test_prophets_components_are_no_models(parts):
    names = ["trend", "additive_terms", *parts, "multiplicative_terms", "yhat"]
    assert ge.Panel.from_frame(BASE.assign(**dict.fromkeys(names, 2.5))).models == ("yhat",)


def test_weekdays_as_daily_periods_are_business_days():
    stamped = pd.read_csv(INPUTS / "weekday_returns.csv", index_col=0, parse_dates=True)
    prices = np.exp(stamped.cumsum()).to_period("D")
    for data in (stamped, stamped.to_period("D"), ge.log_returns(prices)):
        panel = ge.backtest({"m": ge.models.Ewma(1)}, data, prediction_length=1, windows=20, progress=False)
        assert np.isfinite(panel.observed).sum() == 20
