"""The commands on six assets over two years, beside version 0.2.0, and the time that an import takes."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import gluonts_eval as ge
from benchmarks import designs
from benchmarks.tools import ROOT, markdown, release_folder

ROUNDS, HOURS = 3, 17_496
# Version 0.2.0 takes a column "c" for the close of a single asset.
NAMES = list("abdefg")
JUDGING = "--recalibrate temperature --portfolio a=0.6,b=-0.4,d=0.3"
COMMANDS = {
    "`backtest` with a repair and a portfolio": f"backtest ../prices.csv --out run {JUDGING}",
    "`report`": "report run",
    "`report` with the repair and the portfolio": f"report run {JUDGING}",
    "`forecast` with three holdings": "forecast run ../prices.csv --hold a=600000,b=-400000,d=300000",
}
IMPORTS = ["import gluonts.evaluation", "import gluonts_eval", "from gluonts_eval import Evaluator"]
IMPORTS += ["from gluonts_eval import backtest, evaluate"]
# A process inherits its parent's peak memory, so a small one starts each command.
LAUNCHER = """import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def prices():
    """The five real assets and a cross rate; or else the simulated market."""
    if "MARKET_DATA" in os.environ:
        table = ge.read_prices(os.environ["MARKET_DATA"], quiet=True)
        return table.assign(cross=table.iloc[:, 1] / table.iloc[:, 0]).set_axis(NAMES, axis=1)
    rng = np.random.default_rng(0)
    moves = 0.005 * np.exp(0.4 * designs.autoregression(rng, HOURS, 0.98)) * designs.noise(rng, HOURS, assets=6)
    return pd.DataFrame(100 * np.exp(moves.T.cumsum(0)), pd.date_range("2022", periods=HOURS, freq="h"), NAMES)


def measured(arguments, package, folder):
    """Seconds, and the gigabytes of the largest process."""
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *arguments]
    output = subprocess.check_output(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(package)})
    elapsed, kilobytes = map(float, output.split())
    return elapsed, kilobytes / 1e6


def commands(folder):
    prices().rename_axis("time").to_csv(folder / "prices.csv")
    rounds = []
    for _ in range(ROUNDS):
        for package in (ROOT, release_folder()):
            with tempfile.TemporaryDirectory(dir=folder) as own:
                lines = [["-m", "gluonts_eval", *line.split()] for line in COMMANDS.values()]
                rounds.append([measured(line, package, own) for line in lines])
    for name, now, before in zip(COMMANDS, np.median(rounds[::2], 0), np.median(rounds[1::2], 0), strict=True):
        yield {
            "Command": name,
            "Time": f"{now[0]:.1f} s",
            "Speed against 0.2.0": f"{before[0] / now[0]:.1f}x",
            "Largest process": f"{now[1]:.2f} GB",
            "As a share of 0.2.0's": f"{now[1] / before[1]:.0%}",
        }


def imports(folder):
    times = np.median([[measured(["-c", line], ROOT, folder)[0] for line in IMPORTS] for _ in range(7)], axis=0)
    for line, own in zip(IMPORTS, times, strict=True):
        yield {"Line": f"`{line}`", "Time": f"{own:.2f} s", "Relative": f"{own / times[0]:.2f}"}


def run():
    # As pip does when it installs a package.
    for package in (ROOT, release_folder()):
        compileall.compile_dir(package / "gluonts_eval", quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        yield "imports", markdown(list(imports(folder)))
        yield "commands", markdown(list(commands(Path(folder))))
