import numpy as np
import pandas as pd
import pytest
from gluonts.dataset.split import split

import gluonts_eval as ge
from gluonts_eval.panel import building
from tests.helpers import ROOT, entries, returns

RUN = {"prediction_length": 4, "windows": 5, "stride": 7, "num_samples": 5, "progress": False}


def test_every_builder_keeps_the_recent_past_up_to_the_last_origin(tmp_path, monkeypatch):
    monkeypatch.setattr(building, "RECENT_PAST", 30)
    data, model = returns(), {"m": ge.models.Ewma(4)}
    test = split(entries(), offset=-32)[1].generate_instances(4, windows=5, distance=7)
    plain = ge.backtest(model, data, **RUN)
    plain.save(tmp_path / "saved")
    ge.backtest(model, data[:-7], out=tmp_path / "run", **RUN | {"windows": 4})
    for panel in [
        plain.select(items="b").total(),
        ge.load(tmp_path / "saved"),
        ge.backtest(model, data, out=tmp_path / "run", **RUN),
        ge.Panel.from_gluonts(test, model["m"].predict(test.input)),
        ge.Panel.from_frame(plain.to_frame(), history=data),
        ge.Panel.combine(a=ge.Panel.from_frame(plain.to_frame()), b=plain),
    ]:
        pd.testing.assert_series_equal(panel.history("b"), data["b"].to_period()[-62:-4])


def test_many_series_keep_less_each(monkeypatch):
    monkeypatch.setattr(building, "MOST_RECENT_VALUES", 20)
    assert len(ge.backtest({"m": ge.models.Ewma(4)}, returns(), **RUN).history("a")) == 10 + 28


def test_a_version_1_run_has_none():
    assert np.size(ge.load(ROOT / "tests" / "store" / "stored_v1" / "backtest").history("a")) == 0


def test_an_unknown_item_is_refused_with_the_known_ones():
    with pytest.raises(ge.InputError, match="Choose from A, B"):
        ge.datasets.example_panel().history("typo")
