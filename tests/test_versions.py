"""From a file to the report, on whichever GluonTS is installed. `make test-versions` runs this on the older ones."""

import ast
import os
import re
import sys

import gluonts
import numpy as np
import pandas as pd
import pytest
from gluonts.dataset.split import split
from gluonts.ev.metrics import MASE
from gluonts.model import evaluate_forecasts

import gluonts_eval as ge
from tests.helpers import ROOT, drawn, entries, returns, tiny_deepar


@pytest.mark.skipif("EXPECTED_GLUONTS" not in os.environ, reason="only where an older GluonTS is laid over")
def test_the_intended_gluonts_is_imported():
    assert gluonts.__version__ == os.environ["EXPECTED_GLUONTS"]


def test_every_package_that_the_source_imports_is_declared():
    declared = set(re.findall(r'"([\w-]+)[^"]*"', (ROOT / "pyproject.toml").read_text().split("[project.scripts]")[0]))
    imported = set()
    for path in (ROOT / "gluonts_eval").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                imported |= {name.split(".")[0] for name in names}
    # "distributed" and "chronos" are named otherwise in their extras.
    foreign = imported - sys.stdlib_module_names - {"gluonts_eval", "distributed", "chronos"}
    assert {name.replace("_", "-") for name in foreign} - declared == set()


@pytest.mark.parametrize(("freq", "season"), [("h", 24), ("15min", 96), ("B", 5), ("M", 12), ("Q", 4), ("Y", 1)])
def test_seasons_do_not_depend_on_how_pandas_spells_them(freq, season):
    stamps = pd.period_range("2000-01-03", periods=9, freq=freq).to_timestamp()
    table = pd.DataFrame({"ds": stamps, "y": 1.0, "yhat": 2.0})
    assert ge.Panel.from_frame(table, freq=pd.infer_freq(stamps)).season == season


def test_our_metrics_give_the_same_in_gluonts_own_function():
    test_data = split(entries(), offset=-8)[1].generate_instances(4, windows=2)
    forecasts = list(ge.models.Ewma(4).predict(test_data.input))
    options = {"test_data": test_data, "metrics": [MASE(), ge.ev.CRPS()], "axis": 1, "seasonality": 24}
    ours, theirs = ge.evaluate_forecasts(forecasts, **options), evaluate_forecasts(forecasts, **options)
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, rtol=1e-5)


@pytest.mark.slow
def test_from_a_file_through_deepar_to_the_report(tmp_path, monkeypatch):
    monkeypatch.delenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", raising=False)
    np.exp(returns(500).cumsum()).rename_axis("time").to_csv(tmp_path / "prices.csv")
    data = ge.log_returns(ge.read_prices(tmp_path / "prices.csv"))
    assert data.to_numpy()[-499:] == pytest.approx(returns(500).to_numpy()[1:])

    models = {"deepar": tiny_deepar(), "garch": ge.models.Garch(4), "ewma": ge.models.Ewma(4)}
    made = ge.backtest(models, data, prediction_length=4, windows=25, num_samples=50, out=tmp_path / "run")
    panel = ge.load(tmp_path / "run")
    assert (panel.models, dict(panel.failures), panel.season) == (tuple(models), {}, 24)
    np.testing.assert_array_equal(panel.samples("deepar"), made.samples("deepar"))
    assert "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD" not in os.environ

    assert ge.evaluate(panel).recommendation.model in models
    assert "deepar" in drawn(ge.worst(panel, model="deepar").plot())
    ge.report(panel, tmp_path / "report.html")
    assert "deepar" in (tmp_path / "report.html").read_text()
