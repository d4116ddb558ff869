import json
import re
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.cli import workers as cli_workers
from gluonts_eval.cli.options import command_line, named_amounts
from tests.helpers import ROOT, returns

QUICK = "--horizon 2 --windows 21 --samples 40"


def test_a_run_keeps_its_models_and_how_its_files_are_read(command, tmp_path):
    assert command(f"backtest prices.csv --models bootstrap,ewma --bar 2h {QUICK}")[0] == 0
    status, said = command("backtest prices.csv")
    assert (status, "Backtesting bootstrap and ewma" in said, "bars of 2 hours" in said) == (0, True, True)
    assert ge.load("runs/backtest").about.provenance["command"] == "gluonts-eval backtest prices.csv"


def test_the_recorded_command_hides_the_home_folder(monkeypatch):
    home = str(Path.home())
    monkeypatch.setattr(sys, "argv", [f"{home}/bin/x", "backtest", f"{home}/my data.csv", f"--out={home}/run", "a;b"])
    assert command_line() == "gluonts-eval backtest ~/'my data.csv' --out=~/run 'a;b'"


def test_amounts_are_read_or_refused():
    assert named_amounts("--hold", ["EURUSD=X=1e5, b = -2.5", "c=500_000"], "") == {
        "EURUSD=X": 1e5,
        "b": -2.5,
        "c": 5e5,
    }
    for text in ("a=500,000", "a=0,6", "a", "a=nan", "a=1,a=2", "a=0"):
        with pytest.raises(ge.InputError, match="--hold"):
            named_amounts("--hold", [text], "")


def test_volume_and_range_are_stored_with_the_run_and_read_again(command, tmp_path):
    close = np.exp(returns(700)["a"].cumsum())
    bars = pd.DataFrame({"open": close.shift().bfill(), "close": close, "volume": 1 + np.arange(700) % 7})
    bars = bars.assign(high=1.01 * bars[["open", "close"]].max(axis=1), low=0.99 * bars[["open", "close"]].min(axis=1))
    bars[:650].to_csv("BTC-2024-01.csv")
    bars[400:].to_csv("BTC-2024-02.csv")
    with pytest.warns(UserWarning, match="which no model read"):
        assert command(f"backtest BTC-2024-01.csv --models ewma --past volume,range {QUICK}")[0] == 0
    assert command("forecast runs/backtest BTC-2024-02.csv")[0] == 0
    status, said = command("backtest BTC-2024-02.csv --past volume")
    assert (status, "made with range, volume in --past" in said) == (2, True)


def test_a_table_made_elsewhere_is_reported(command, tmp_path):
    rng, times = np.random.default_rng(0), pd.date_range("2024", periods=60)
    table = pd.DataFrame(
        {"ds": times, "cutoff": times - pd.Timedelta(days=1), "sold": rng.normal(size=60), "yhat": 0.0}
    )
    table.assign(yhat_lower=-0.1, yhat_upper=0.1).to_parquet("cv.parquet")
    assert "Name it with --observed-column." in command("report cv.parquet")[1]
    assert "such as --interval 0.8" in command("report cv.parquet --observed-column sold")[1]
    line = "report cv.parquet --observed-column sold --interval 0.8 --fail-on miscalibrated"
    status, said = command(line, report=True)
    assert (status, 'observed "sold"' in said, "too narrow" in said) == (3, True, True)
    written = json.loads((tmp_path / "cv-report" / "report.json").read_text())
    assert written["provenance"]["command"] == f"gluonts-eval {line}"


@pytest.mark.parametrize(
    "table", sorted((ROOT / "tests" / "readers" / "tables" / "inputs").glob("*.csv")), ids=lambda p: p.stem
)
def test_questions_about_a_table_name_flags_that_exist(table, command, monkeypatch):
    monkeypatch.setattr("gluonts_eval.cli.report.conclude", lambda *_: None)
    Path("table.csv").write_bytes(table.read_bytes())
    said, known = command("report table.csv")[1], command("report --help")[1]
    assert not re.search(r"\b[a-z_]+=", said)
    assert set(re.findall(r"--[a-z-]+", said)) <= set(known.split())


def test_a_portfolio_and_var_levels_are_judged(command):
    line = "backtest prices.csv --models ewma --horizon 2 --windows 60 --samples 100 --var-level 90%"
    status, said = command(f"{line} --portfolio a=0.6,c=0.4")
    assert (status, "Choose from a, b" in said, Path("runs").exists()) == (2, True, False)
    status, said = command(f"{line} --portfolio a=0.6,b=-0.4")
    assert (status, "For the 2-hour portfolio VaR" in said, "90% VaR" in said) == (0, True, True)


@pytest.mark.parametrize(
    "line",
    [
        "backtest prices.csv --models ewma --var-level 0.999999999",
        "backtest prices.csv --models ewma --seeds 100000000",
        "backtest prices.csv --models ewma --portfolio a=1e308",
        "backtest prices.csv --models ewma --unit MW",
        "forecast run prices.csv --hold a=1e308",
    ],
)
def test_a_value_past_its_limit_is_refused_by_its_flag(line, command):
    status, text = command(line)
    assert (status, line.split()[-2] in text) == (2, True)


@pytest.mark.parametrize("options", [{"hold": {"a": "a"}}, {"hold": {"a": None}}, {"var_levels": [1 - 1e-9]}])
def test_the_same_from_python(options, tmp_path):
    ge.backtest({"m": ge.models.Ewma(2)}, returns(), prediction_length=2, windows=3, out=tmp_path, progress=False)
    with pytest.raises(ge.InputError):
        ge.forecast(tmp_path, returns(), **options)


def test_advice_on_a_table_can_be_typed(command):
    days = [f"0{day}/02/2031" for day in range(1, 9)]
    table = pd.DataFrame({"ds": days, "y": np.arange(8.0) ** 2, "ETS": 9.5, "Theta": 8.5, "note": "text"})
    table.to_csv("table.csv", index=False)
    assert "--dayfirst or --monthfirst" in command("report table.csv")[1]
    assert "such as --models ETS,Theta;" in command("report table.csv --dayfirst")[1]
    line = "report table.csv --dayfirst --models ETS,Theta"
    assert "--horizon" in command(line)[1]
    assert "4 windows" in command(f"{line} --horizon 2")[1]


@pytest.mark.parametrize(
    ("gigabytes", "pays", "workers"), [(64, True, 4), (3.7, True, 2), (2, True, 0), (64, False, 0)]
)
def test_workers_are_as_many_as_the_cores_and_the_memory_allow(gigabytes, pays, workers, monkeypatch):
    monkeypatch.setattr(cli_workers, "usable_cores", lambda: 4)
    monkeypatch.setattr(cli_workers.psutil, "virtual_memory", lambda: SimpleNamespace(available=int(gigabytes * 1e9)))
    monkeypatch.setattr(cli_workers, "memory_limit", lambda: 10**12)
    monkeypatch.setattr(cli_workers, "_pool", nullcontext)
    with cli_workers.executor_for(None, None, pays) as started:
        assert (started or 0) == workers
