import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.cli.defaults import Windows, choose_windows
from tests.helpers import assert_same_forecasts, gaussian_panel, returns


@pytest.mark.slow
def test_from_a_file_to_a_report_and_again_without_torch(command, tmp_path):
    status, said = command(
        "backtest prices.csv --out run --epochs 1 --samples 100 --horizon 3 --windows 25", report=True
    )
    assert (status, ge.load("run").models) == (0, ("deepar", "har", "garch", "ewma"))
    assert all(phrase in said for phrase in ("bars of 1 hour", "For accuracy, use", "bps", "report.html"))
    code = "import sys; from gluonts_eval.cli import main\ntry: main()\nfinally: print('torch' in sys.modules)"
    assert subprocess.check_output(
        [sys.executable, "-c", code, "report", "run", "--out", "again.html"], text=True
    ).endswith("False\n")
    first, again = (json.loads((tmp_path / name).read_text()) for name in ("run/report.json", "again.json"))
    made, reported = again["provenance"].pop("command").splitlines()
    assert (made, reported) == (first["provenance"].pop("command"), "gluonts-eval report run --out again.html")
    assert first == again


def test_fail_on_and_a_failing_model_set_the_exit_status(command):
    line = "backtest prices.csv --models ewma --horizon 3 --windows 40 --samples 100"
    assert command(f"{line} --model bootstrap --fail-on worse --fail-on miscalibrated")[0] == 0
    assert command(f"{line} --model own_models:Narrow")[0] == 0
    for check, reason in {
        "worse": "Narrow is worse than ewma",
        "miscalibrated": "Narrow, 1-hour coverage: fault: too narrow",
    }.items():
        status, said = command(f"report runs/backtest --fail-on {check}")
        assert (status, f"Failed check: {reason}" in said) == (3, True)
    status, said = command(f"{line} --model own_models:Broken")
    assert (status, "Broken failed and is left out (RuntimeError: boom)" in said) == (1, True)
    assert command("backtest prices.csv --models own_models:Broken --out alone")[0] == 1


def test_new_data_extends_a_run_whose_defaults_stay_put(command, tmp_path):
    lines = (tmp_path / "prices.csv").read_text().splitlines()
    (tmp_path / "earlier.csv").write_text("\n".join(lines[:500]))
    assert command("backtest earlier.csv --models ewma --out run")[0] == 0
    first = ge.load("run")
    assert command("backtest prices.csv --models ewma --out run")[0] == 0
    assert ge.load("run").windows > first.windows
    assert_same_forecasts(ge.load("run").select(end=first.origins[-1]), first)


@pytest.mark.slow
def test_series_that_are_not_prices_with_recalibration_and_workers(command):
    returns(700).to_csv("load.csv")
    status, said = command(
        "backtest load.csv --as-is --unit MW --models seasonal-naive,bootstrap --horizon 2 --recalibrate isotonic "
        "--jobs 2"
    )
    assert (status, "MW" in said, "bootstrap (isotonic)" in said, "VaR" in said) == (0, True, True, False)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("backtest nothing.csv", "no such file"),
        ("backtest prices.csv --horizon 100", "has 700 bars, and needs at least 2,621"),
        ("backtest prices.csv --models arima", 'no model "arima"'),
        ("backtest prices.csv --model own_models:Absent --models ewma", "could not be loaded"),
        ("backtest prices.csv --models ewma --recalibrate magic", "Choose from"),
        ("backtest prices.csv --models ewma --as-is", "does not fit --as-is"),
        ("backtest prices.csv --models ewma --out .", "never overwritten"),
        ("backtest prices.csv --price-column x", "--price-column"),
        ("backtest prices.csv --models ewma --metric maze", "Choose from"),
        ("backtest prices.csv --models ewma --metric tail:below=x", "cannot be read"),
        ("report .", "is not a run"),
    ],
)
def test_user_errors_are_one_message_before_any_work(line, message, command, tmp_path):
    status, said = command(line)
    assert (status, said.split().count("Error:"), message in said) == (2, 1, True)
    assert not (tmp_path / "runs").exists()


def test_help_names_the_options(command):
    status, said = command("backtest --help")
    assert (status, "--fail-on" in said, "deepar-ensemble" in said) == (0, True, True)


@pytest.mark.parametrize(
    ("length", "series", "freq", "expected"),
    [
        (20_110, 1, "h", (24, 536, 25, 134)),
        (17_496, 6, "h", (24, 466, 25, 117)),
        (1876, 3, "D", (7, 156, 8, 39)),
        (365, 1, "D", (7, 23, 8, 12)),
        (130, 1, "D", (1, 30, 1, 0)),
        (70_000, 1, "15min", (96, 481, 97, 121)),
        (20_000, 500, "min", (360, 21, 361, 0)),
    ],
)
def test_defaults_fit_the_data(length, series, freq, expected):
    assert choose_windows(length, series, pd.tseries.frequencies.to_offset(freq), True, Windows()) == expected


def test_metrics_rank_and_are_shown(command):
    line = "backtest prices.csv --models ewma,bootstrap --horizon 2 --samples 40 --season 2"
    status, said = command(f"{line} --metric tail:below=-0.01 --metric MASE --metric own_models:miss")
    assert status == 0
    assert all(text in said for text in ("tail-weighted fair CRPS", " MASE ", " miss "))


def test_prices_given_as_is_are_pointed_out_and_meet_a_random_walk(command):
    status, said = command("backtest prices.csv --as-is --epochs 1 --samples 20 --windows 21 --horizon 3")
    assert (status, "a and b may be prices" in said, "use random-walk" in said) == (0, True, True)


def test_a_run_keeps_its_own_settings(command):
    assert command("backtest prices.csv --models ewma --samples 20 --seed 3 --windows 30 --refit-every 0")[0] == 0
    before = ge.load("runs/backtest").about.provenance["settings"]
    assert command("backtest prices.csv --models ewma,bootstrap")[0] == 0
    assert ge.load("runs/backtest").about.provenance["settings"] == before


def test_a_sample_count_past_any_memory_is_refused_and_blocks_nothing(command):
    status, said = command("backtest prices.csv --models ewma --samples 1000000000")
    assert (status, "Lower --samples" in said, " GB" in said or " TB" in said) == (2, True, True)
    assert command("backtest prices.csv --models ewma --samples 20")[0] == 0


@pytest.mark.parametrize(("folder", "encoding"), [("прогноз", "cp1252"), ("予測", "ascii")])
def test_a_path_that_the_console_cannot_spell_is_no_error(folder, encoding, command, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    assert command(f"backtest prices.csv --models ewma --samples 20 --out {folder}")[0] == 0
    assert b"report.html" in console.buffer.getvalue()


def test_messages_name_flags(command, tmp_path):
    (tmp_path / "days.csv").write_text("date,close\n01/02/2024,1\n02/02/2024,2")
    assert "--dayfirst or --monthfirst" in command("backtest days.csv")[1]


def test_a_warning_of_understated_risk_fails_the_check(command):
    for spread, status, fault in [(0.8, 3, "too narrow"), (1.2, 0, "too wide")]:
        panel = gaussian_panel(np.random.default_rng(1), (1, 60, 4), m=(0, spread))
        panel.save(fault[4:])
        assert str(ge.evaluate(panel).verdict("m")) == f"warning: {fault}"
        assert command(f"report {fault[4:]} --fail-on miscalibrated")[0] == status


@pytest.mark.slow
def test_six_assets_four_models_a_repair_and_a_portfolio_fit_30_lines(tmp_path):
    np.exp(returns(3000, ["a", "b", "BTC", "ETH", "XRP", "ADA"]).cumsum()).to_csv(tmp_path / "prices.csv")
    line = "backtest prices.csv --epochs 1 --samples 100 --recalibrate temperature --portfolio a=0.6,b=-0.4"
    command = [sys.executable, "-m", "gluonts_eval", *line.split()]
    done = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=True)
    assert done.stdout.count(b"\n") <= 30


def test_a_pool_needs_no_new_forecasts(command, tmp_path):
    assert command("backtest prices.csv --out run --models har,ewma --windows 25 --samples 40 --pool har,ewma")[0] == 0
    status, text = command("report run --pool har,ewma --baseline pool")
    assert (status, "pool" in text, ge.load(tmp_path / "run").models) == (0, True, ("har", "ewma"))


def test_the_version_is_shown(command):
    assert command("--version") == (0, f"gluonts-eval {ge.__version__}")


def test_a_built_in_name_given_as_an_own_model_is_pointed_to_its_option(command):
    command("backtest prices.csv --out run --models ewma --windows 3 --samples 20")
    status, text = command("forecast run prices.csv --model ewma")
    assert (status, "--use ewma" in text) == (2, True)
