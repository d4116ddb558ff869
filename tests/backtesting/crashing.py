"""A backtest for tests to kill: `python -m tests.backtesting.crashing FOLDER N` dies at its Nth rename."""

import itertools
import os
import signal
import sys
from pathlib import Path

import gluonts_eval as ge
from gluonts_eval.models.baselines import Ewma
from tests.helpers import returns, tiny_deepar


def backtest(out, network=False, **options):
    models = {"fitted": tiny_deepar() if network else ge.models.Garch(4), "ewma": Ewma(4)}
    settings = {"prediction_length": 4, "windows": 8, "refit_every": 4, "num_samples": 10, "progress": False}
    return ge.backtest(options.pop("models", models), returns(), out=out, **settings | options)


class KillsItsWorker(Ewma):
    """Once, while `fuse` exists."""

    def __init__(self, fuse):
        super().__init__(4)
        self.fuse = fuse

    def paths(self, *arguments):
        try:
            Path(self.fuse).unlink()
        except FileNotFoundError:
            return super().paths(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    count, rename = itertools.count(1), Path.replace

    def replace(source, target):
        if next(count) == int(sys.argv[2]):
            os.kill(os.getpid(), signal.SIGKILL)
        return rename(source, target)

    Path.replace = replace
    backtest(sys.argv[1], network=len(sys.argv) > 3)
