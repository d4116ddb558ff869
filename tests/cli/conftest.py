import sys

import numpy as np
import pytest

import gluonts_eval as ge
from gluonts_eval.cli import main
from tests.helpers import returns

OWN_MODELS = """
import gluonts_eval as ge

class Narrow(ge.models.Ewma):
    def paths(self, *arguments):
        return 0.2 * super().paths(*arguments)[0], ""

miss = ge.Metric("miss", lambda f: abs(f.median - f.observed))

class Broken(ge.models.Ewma):
    def paths(self, *arguments):
        raise RuntimeError("boom")
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder with prices.csv, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    np.exp(returns(700).cumsum()).to_csv("prices.csv")
    (tmp_path / "own_models.py").write_text(OWN_MODELS)

    def run(line, report=False):
        monkeypatch.setattr(sys, "argv", ["gluonts-eval", *line.split()])
        monkeypatch.setattr("gluonts_eval.cli.conclusion.report", ge.report if report else lambda result, page: page)
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, " ".join("".join(capsys.readouterr()).split())

    return run
