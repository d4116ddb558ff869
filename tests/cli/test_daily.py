import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import gluonts_eval as ge
from tests.helpers import returns

KILLED_BEFORE_THE_COMMIT = """
import os, pathlib, signal
from gluonts_eval.cli import main
rename = pathlib.Path.replace
def replace(source, target):
    if target.name == "journal.json":
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(source, target)
pathlib.Path.replace = replace
main()
"""
OWN = """
import gluonts_eval as ge

class Learner:
    def train(self, data):
        return ge.models.Ewma(2)
"""


def direct_crps(run, truth):
    """Each model's mean CRPS, from the journal's files and the prices alone."""
    scores = {}
    for entry in json.loads(Path(run, "journal", "journal.json").read_text())["entries"]:
        outcomes = truth[entry["items"]][pd.Period(ordinal=entry["origin"], freq="h").start_time :][:24].to_numpy().T
        if outcomes.shape[1] == 24:
            paths = pq.read_table(Path(run, "journal", entry["file"]))["value"].to_numpy().astype(float)
            paths = paths.reshape(*outcomes.shape, -1)
            spread = np.abs(paths[..., None] - paths[..., None, :]).mean(axis=(-1, -2))
            scores.setdefault(entry["model"], []).append(np.abs(paths - outcomes[..., None]).mean(axis=-1) - spread / 2)
    return {name: np.mean(each) for name, each in scores.items()}


@pytest.mark.parametrize(("days", "models"), [(3, "ewma"), pytest.param(5, "garch,ewma", marks=pytest.mark.slow)])
def test_days_of_downloads_are_journalled_once_and_scored(days, models, command, monkeypatch):
    monkeypatch.setattr("gluonts_eval.live.outlook.MOST_BATCHES", 1)
    prices, first = 100 * np.exp(returns(400 + 24 * days).cumsum()), 400
    prices[:first].to_csv("prices.csv")
    line = f"backtest prices.csv --out run --models {models} --horizon 24 --windows 5 --refit-every 20 --samples 40"
    assert command(line)[0] == 0
    stops = range(first, len(prices), 24)
    for day, stop in enumerate(stops):
        download = prices[stop - 200 : stop].copy()
        # Tomorrow's download corrects today's last price.
        download.iloc[-1] *= 1.001 if stop != stops[-1] else 1
        download.to_csv("prices.csv")
        if day == 3:
            killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_COMMIT, "forecast", "run", "prices.csv"])
            assert killed.returncode == -signal.SIGKILL
        for _ in range(2 if day % 10 == 1 else 1):
            status, said = command("forecast run prices.csv")
            assert (status, "Stale data" in said) == (0, True), said
        status, said = command("monitor run")
        assert (status, "in the journal" in said) == (3 if "Alarm:" in said else 0, day > 0), said

    entries = json.loads(Path("run/journal/journal.json").read_text())["entries"]
    origins = prices.index[stops].to_period("h").asi8
    assert [(e["origin"], e["model"]) for e in entries] == [(o, m) for o in origins for m in models.split(",")]
    journal, truth = ge.load("run/journal"), np.log(prices[: stops[-1]]).diff()
    assert (journal.windows, set(journal.cases["timing"])) == (days - 1, {"replay"})
    scores = ge.score(journal).table.set_index("model")["crps"].to_dict()
    assert scores == pytest.approx(direct_crps("run", truth), rel=1e-5)


def test_holdings_as_a_table_and_as_json_from_a_model_of_ones_own(command, tmp_path):
    (tmp_path / "learners.py").write_text(OWN)
    assert (
        command("backtest prices.csv --out run --models learners:Learner --horizon 2 --windows 21 --samples 20")[0] == 0
    )
    status, said = command("forecast run prices.csv")
    assert (status, "with --model, or" in said) == (2, True)
    line = "forecast run prices.csv --model learners:Learner"
    status, said = command(f"{line} --hold a=500000,b=-200000 --var-level 99% --json today.json")
    written = json.loads(Path("today.json").read_text())
    whole = written["risk"][1]
    assert (status, whole["holding"], whole["steps"], whole["amount"], written["live"]) == (
        0,
        "portfolio",
        2,
        3e5,
        False,
    )
    assert f"{whole['var']:,.0f}" in said
    assert written["bands"][0]["price_median"] == pytest.approx(ge.read_prices("prices.csv")["a"].iloc[-1], rel=1e-3)
    for wrong, message in {
        "--hold c=1": "Choose from a, b",
        "--json prices.csv": "overwrite",
        "--level 90": "level",
    }.items():
        status, said = command(f"{line} {wrong}")
        assert (status, message in said) == (2, True)


def test_a_late_rise_in_volatility_raises_an_alarm_and_fails_the_check(command):
    values = returns(2400, items=("a",))
    values[-48:] *= 3
    np.exp(values.cumsum()).to_csv("prices.csv")
    line = "backtest prices.csv --out run --models bootstrap --horizon 4 --stride 4 --windows 450 --samples 100"
    status, said = command(f"{line} --fail-on miscalibrated")
    assert (status, "Failed check: bootstrap is in alarm: since" in said) == (3, True)
    status, said = command("monitor run --plot evidence.png --json alarms.json")
    written = json.loads(Path("alarms.json").read_text())
    assert (status, "in the backtest" in said, written["alarm"], Path("evidence.png").exists()) == (3, True, True, True)
    assert written["checks"][0]["raised"] >= str(values.index[-48])[:16]
    assert "has no journal yet" in command("monitor run --on journal")[1]


@pytest.mark.slow
def test_a_model_that_joins_the_journal_later_is_watched_too(command):
    prices = ge.read_prices("prices.csv", quiet=True)
    for stop, models in {600: "ewma", 610: "ewma,own_models:Narrow", **dict.fromkeys(range(620, 701, 10))}.items():
        prices[:stop].to_csv("prices.csv")
        if models:
            assert command(f"backtest prices.csv --out run --models {models} --horizon 10 --windows 3")[0] == 0
        assert command(f"forecast run prices.csv {'--model own_models:Narrow' if stop > 600 else ''}")[0] == 0
    status, said = command("monitor run")
    assert (status, "Alarm for Narrow" in said) == (0, True)
    assert command("monitor run --models Narrow")[0] == 3
    assert "only replays" in command("monitor run --on live")[1]
