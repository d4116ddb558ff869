"""What is saved or stored evaluates just as the panel in hand."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts.model.forecast import SampleForecast
from gluonts.model.predictor import Predictor
from gluonts.torch.model.forecast import DistributionForecast
from hypothesis import example, given, settings
from hypothesis import strategies as st

import gluonts_eval as ge
from gluonts_eval.backtesting import workers
from gluonts_eval.metrics.builtin import DECILES
from gluonts_eval.models.saved import was_on_another_device
from gluonts_eval.reporting.record import how_to_repeat
from tests.helpers import START, gaussian_quantiles, panel_of, returns, series, tiny_deepar

SHAPE = (3, 44, 3)


def assert_same_evaluation(first, second, **options):
    assert first.left_out == second.left_out
    ours, theirs = (ge.evaluate(panel, **options) for panel in (first, second))
    assert ours.summary == theirs.summary
    assert list(ours.tables()) == list(theirs.tables())
    for name, table in ours.tables().items():
        pd.testing.assert_frame_equal(table, theirs.tables()[name], obj=name)


def of_kind(kind, rng):
    observed, paths = 0.01 * rng.normal(size=SHAPE), 0.007 * rng.normal(size=(*SHAPE[:2], 40, 3))
    observed[0, 5], observed[2], paths[2] = np.nan, 0, 0
    options = {"is_return": True, "history": 0.01 * rng.normal(size=(3, 60)) * [[1], [1], [0]]}
    if kind == "distribution":
        frames = [series(row.ravel()[: 3 * stop]) for row in observed[:2] for stop in range(2, 45)]
        law = torch.distributions.Normal(torch.zeros(3), 0.007)
        forecasts = [DistributionForecast(law, frame.index[-3], str(n // 43)) for n, frame in enumerate(frames)]
        return ge.Panel.from_gluonts(frames, {"m": forecasts}, is_return=True)
    if kind == "ragged table":
        table = panel_of(observed, {"m": paths}).to_frame()
        return ge.Panel.from_frame(table[rng.random(len(table)) < 0.9], is_return=True)
    if kind == "counts":
        return panel_of(rng.poisson(1, SHAPE), {"m": 1 + 100 * paths})
    if kind == "quantiles":
        return panel_of(observed, {"m": gaussian_quantiles(SHAPE, DECILES, 0.007)}, levels={"m": DECILES}, **options)
    return panel_of(observed, {"m": paths[:, :, :1] if kind == "points" else paths}, joint=kind == "joint", **options)


def repaired(panel):
    return ge.Panel.combine(raw=panel, repaired=ge.recalibrate(panel, method="conformal", levels=[0.1, 0.5, 0.9]))


DERIVED = {
    "as it is": lambda panel: panel,
    "last windows": lambda panel: panel.select(start=panel.origins[-4]),
    "one step": lambda panel: panel.select(horizon=2),
    "labelled": lambda panel: panel.with_labels(half=np.arange(len(panel)) % 2).rename({"m": "n"}),
    "repaired": repaired,
    "summed": lambda panel: panel.cumulative() if panel.forms["m"].paths else panel,
    "coupled": lambda panel: ge.couple(panel) if panel.forms["m"].paths else panel,
}
KINDS = ["paths", "joint", "quantiles", "points", "distribution", "counts", "ragged table"]


def check_saving(kind, change, seed, folder):
    panel = DERIVED[change](of_kind(kind, np.random.default_rng(seed)))
    panel.save(folder)
    assert_same_evaluation(panel, ge.load(folder))


@settings(max_examples=6)
@given(st.sampled_from(KINDS), st.sampled_from(list(DERIVED)), st.integers(0, 10**6))
@example("paths", "repaired", 0)
@pytest.mark.slow
def test_a_saved_panel_evaluates_as_the_one_in_hand(tmp_path_factory, kind, change, seed):
    check_saving(kind, change, seed, tmp_path_factory.mktemp("run"))


@pytest.mark.slow
@pytest.mark.parametrize("change", DERIVED)
@pytest.mark.parametrize("kind", KINDS)
def test_so_does_every_kind_after_every_change(kind, change, tmp_path):
    check_saving(kind, change, 1, tmp_path)


class Multivariate(Predictor):
    def __init__(self, shared):
        super().__init__(3)
        self.shared = shared

    def predict(self, dataset, num_samples):
        for entry in dataset:
            own, common = np.random.randn(num_samples, 3, 2), np.random.randn(num_samples, 3, 1)
            draws = np.sqrt(1 - self.shared) * own + np.sqrt(self.shared) * common
            yield SampleForecast(0.01 * draws, entry["start"] + entry["target"].shape[1])


class Learner:
    def train(self, data):
        return Multivariate(np.random.uniform(0.7, 0.9))


@settings(max_examples=2)
@given(st.integers(0, 10**6), st.sampled_from([None, 2]))
@example(0, 2)
@pytest.mark.slow
def test_a_stored_backtest_evaluates_as_the_one_returned(tmp_path_factory, seed, seeds):
    rng, out = np.random.default_rng(seed), tmp_path_factory.mktemp("run")
    target = 0.01 * (np.sqrt(0.2) * rng.normal(size=(2, 500)) + np.sqrt(0.8) * rng.normal(size=500))
    data, models = [{"item_id": "x", "start": START, "target": target}], {"apart": Multivariate(0), "joint": Learner()}
    options = {"prediction_length": 3, "windows": 40, "num_samples": 100, "seeds": seeds, "progress": False}
    in_memory, returned = (ge.backtest(models, data, out=place, **options) for place in (None, out))
    assert [form.joint for form in ge.load(out).forms.values()] == [False, True]
    for panel in (in_memory, returned):
        assert_same_evaluation(panel, ge.load(out), weights={"x/0": 0.5, "x/1": 0.5})


def test_a_repair_finds_its_raw_model_in_another_opening_of_the_run(tmp_path):
    of_kind("paths", np.random.default_rng(0)).save(tmp_path / "raw")
    ge.recalibrate(ge.load(tmp_path / "raw"), method="temperature").save(tmp_path / "repaired")
    both = ge.Panel.combine(a=ge.load(tmp_path / "raw"), b=ge.load(tmp_path / "repaired"))
    assert ge.evaluate(both).repairs[["model", "repaired"]].to_numpy().tolist() == [["a", "b"]]


@pytest.mark.parametrize("loss", [ge.Metric.named("msis", level=0.5), ge.Metric.named("tail", below=-0.01)], ids=str)
def test_the_code_in_a_report_makes_it_again(loss, tmp_path, monkeypatch):
    ge.datasets.example_panel().save(tmp_path / "run")
    result, made = ge.evaluate(ge.load(tmp_path / "run"), loss=loss, metrics=[loss]), []
    monkeypatch.setattr(ge, "report", lambda panel, path, **options: made.append(ge.evaluate(panel, **options)))
    exec(how_to_repeat(result), {})
    pd.testing.assert_frame_equal(made[0].comparison.table, result.comparison.table)
    pd.testing.assert_frame_equal(made[0].scores.table, result.scores.table)


@pytest.mark.parametrize("given", [False, True], ids=["a fit", "a given predictor"])
def test_a_run_stored_on_a_gpu_opens_on_a_cpu(given, deepar, tmp_path, monkeypatch):
    options = {"prediction_length": 4, "windows": 2, "num_samples": 10, "out": tmp_path, "progress": False}
    ge.backtest({"m": deepar if given else tiny_deepar()}, returns(), **options)
    for path in tmp_path.rglob("prediction-net-state.pt"):
        weights, settings = torch.load(path), path.with_name("predictor.json")
        with monkeypatch.context() as patch:
            patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
            torch.save(weights, path)
        settings.write_text(settings.read_text().replace('"auto"', '"cuda"'))
        if (record := path.with_name("fit.json")).exists():
            record.write_text(json.dumps(json.loads(record.read_text()) | {"files": workers._checksums(path.parent)}))
    assert was_on_another_device(tmp_path)
    monkeypatch.setattr(workers, "train_to_cutoff", None)
    assert ge.forecast(tmp_path, returns(410)).failures == {}
