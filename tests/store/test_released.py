"""What version 0.2.0 stored opens, and goes on."""

import shutil

import pandas as pd

import gluonts_eval as ge
from tests.helpers import assert_same_forecasts, returns
from tests.store import released


def test_a_run_and_its_journal_open_and_extend(tmp_path):
    run = shutil.copytree(released.FOLDER, tmp_path / "run")
    before, journal = ge.load(run).in_memory(), ge.load(run / "journal").in_memory()
    assert (before.models, before.windows, journal.windows) == (("deepar", "har"), 33, 2)
    ge.forecast(run, ge.log_returns(released.prices()[:420]), recalibrate="temperature", replay=True)
    assert (ge.load(run).windows, ge.load(run / "journal").windows) == (35, 3)
    assert_same_forecasts(ge.load(run).select(end=before.origins[-1]), before)
    assert_same_forecasts(ge.load(run / "journal").select(end=journal.origins[-1]), journal)
    assert ge.evaluate(ge.load(run / "journal")).repairs["model"].tolist() == ["deepar", "har"]


def test_a_run_of_weekdays_on_calendar_days_keeps_them(tmp_path):
    data = returns(200).set_axis(pd.bdate_range("2024-01-01", periods=200).to_period("D"))
    options = {"prediction_length": 3, "windows": 5, "out": tmp_path, "progress": False}
    # Version 0.2.0 filled in the weekends.
    filled = data[:-10].reindex(pd.period_range(data.index[0], data.index[-11]))
    ge.backtest({"m": ge.models.Ewma(3)}, filled, **options)
    assert ge.backtest({"m": ge.models.Ewma(3)}, data, **options).windows > 5
