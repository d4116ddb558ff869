"""A changed model never gets the old one's forecasts, and an unchanged one is never refused."""

import copy
import json

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.backtesting import resume_check
from gluonts_eval.backtesting.identity import identify
from tests.helpers import assert_same_forecasts, returns, tiny_deepar

RUN = {"prediction_length": 4, "windows": 8, "refit_every": 4, "num_samples": 20, "progress": False}
CELL = """
import functools
from datetime import timedelta

import numpy as np
import gluonts_eval as ge

WIDTHS = {"a": 1.0, "b": 2.0}
calls = 0

@functools.cache
def floor():
    return 0.001

class Mine(ge.models.Ewma):
    def __init__(self, memory):
        super().__init__(4)
        self.memory, self.weights, self.shift = memory, [np.ones(4)], 0.0

    def paths(self, entry, history, shape, rng):
        global calls
        calls += 1
        size = floor() + np.mean(abs(history[-self.memory // timedelta(hours=1) :]))
        draws = rng.standard_normal(shape) * self.weights[0] * WIDTHS[entry["item_id"]]
        return self.shift + size * np.clip(draws, -9, 9), ""

class Learner:
    def train(self, data):
        fitted = ge.models.Ewma(4, decay=0.9 + 0.05 * np.random.rand())
        return fitted

model = Mine(timedelta(days=1))
"""


def run(folder, *edits, data=None, **options):
    cell, names = CELL, {"__name__": "notebook"}
    for old, new in edits:
        assert old in cell
        cell = cell.replace(old, new)
    exec(cell, names)
    return ge.backtest({"mine": names["model"]}, returns() if data is None else data, out=folder, **RUN | options)


def after(line):
    return ("model = Mine(timedelta(days=1))", f"model = Mine(timedelta(days=1))\n{line}")


LEARNER = after("model = Learner()")
UNSEEDED = ("rng.standard_normal", "np.random.default_rng(calls + OFFSET).standard_normal")


@pytest.mark.parametrize(
    "edit",
    [
        after("model.shift = 0.0001"),
        ("days=1", "days=2"),
        after("model.weights[0][3] = 1.01"),
        ('"b": 2.0', '"b": 2.01'),
        ("return 0.001", "return 0.002"),
        ("np.mean", "np.median"),
        ("-9, 9", "-5, 9"),
        ("size = floor()", "size = (len(history) == 376) + floor()"),
    ],
)
def test_an_edited_model_is_not_given_its_old_forecasts(edit, tmp_path):
    run(tmp_path)
    before = (tmp_path / "manifest.json").read_bytes()
    with pytest.raises(ge.InputError, match=r"no longer gives the stored forecast for . at 2024.*new name"):
        run(tmp_path, edit)
    assert (tmp_path / "manifest.json").read_bytes() == before


def test_an_edit_to_one_series_of_many_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(resume_check, "SAMPLED_PARTS", 1)
    data, names = returns(items=list("abcdefgh")), ('WIDTHS[entry["item_id"]]', "WIDTHS.get(entry['item_id'], 1)")
    run(tmp_path, names, data=data, windows=40, refit_every=None)
    with pytest.raises(ge.InputError, match="stored forecast for e at"):
        run(tmp_path, names, ('"b": 2.0', '"b": 2.0, "e": 1.1'), data=data, windows=40, refit_every=None)


def test_a_changed_attribute_has_every_part_redone(tmp_path, monkeypatch):
    monkeypatch.setattr(resume_check, "SAMPLED_PARTS", 1)
    rare = ("size = floor()", "size = (len(history) == self.odd) + floor()")
    run(tmp_path, rare, after("model.odd = 0"), refit_every=1)
    with pytest.raises(ge.InputError, match="has changed"):
        run(tmp_path, rare, after("model.odd = 376"), refit_every=1)


@pytest.mark.parametrize(
    "edit",
    [("class Mine", "# Mine.\n\nclass Mine"), ("calls = 0", "calls = 7"), ("size * np", "(1 + 1e-6) * size * np")],
)
def test_comments_counters_and_rounding_are_no_edit(edit, tmp_path, work):
    first = run(tmp_path)
    work()
    assert_same_forecasts(run(tmp_path, edit), first)
    assert work() == [0, 0]


def test_an_estimator_of_your_own_is_trained_again_to_be_recognised(tmp_path):
    first = run(tmp_path, LEARNER)
    assert_same_forecasts(run(tmp_path, LEARNER), first)
    with pytest.raises(ge.InputError, match="has changed"):
        run(tmp_path, LEARNER, ("0.9 +", "0.8 +"))


def test_a_fit_that_no_forecast_vouches_for_is_not_reused(tmp_path):
    run(tmp_path / "run", LEARNER)
    for path in (tmp_path / "run").glob("forecasts/*/*"):
        path.unlink()
    edits = LEARNER, ("0.9 +", "0.8 +")
    assert_same_forecasts(run(tmp_path / "run", *edits), run(None, *edits))


def test_losing_the_receipts_lets_no_edit_through(tmp_path):
    run(tmp_path)
    for path in tmp_path.glob("forecasts/*/*.json"):
        path.unlink()
    with pytest.raises(ge.InputError, match="has changed"):
        run(tmp_path, ("np.mean", "np.median"))


def test_a_model_that_ignores_the_seed_is_recognised_by_its_distribution(tmp_path):
    first = run(tmp_path, UNSEEDED, after("OFFSET = 0"))
    with pytest.warns(UserWarning, match="does not follow the seed"):
        assert_same_forecasts(run(tmp_path, UNSEEDED, after("OFFSET = 1000")), first)
    with pytest.raises(ge.InputError, match="has changed"):
        run(tmp_path, UNSEEDED, after("OFFSET = 1000"), ('"b": 2.0', '"b": 6.0'))


def test_other_libraries_may_draw_other_numbers_but_excuse_no_edit(tmp_path):
    run(tmp_path)
    other_stream = ("draws = rng", "rng.random(99); draws = rng")
    with pytest.raises(ge.InputError, match="has changed"):
        run(tmp_path, other_stream)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest["models"]["mine"]["environment"]["numpy"] = "1.0"
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.warns(UserWarning, match="other random numbers"):
        run(tmp_path, other_stream)
    with pytest.raises(ge.InputError, match="has changed"):
        run(tmp_path, ('"b": 2.0', '"b": 2.1'))


def test_the_test_for_fresh_draws_raises_no_false_alarm_and_has_power(rng):
    def share_accepted(stretch, shift):
        draws = rng.standard_t(4, (100, 2, 20, 4, 100)).cumsum(axis=3)
        return np.mean([resume_check.is_redrawn(old, shift + stretch * new) for old, new in draws])

    assert (share_accepted(1, 0), share_accepted(1.3, 0), share_accepted(1, 0.5)) == (1, 0, 0)


def test_a_mended_model_keeps_the_forecasts_that_it_had_made(tmp_path, work):
    with pytest.raises(ZeroDivisionError):
        run(tmp_path, ("calls += 1", "calls += 1 // (len(history) < 380)"))
    work()
    mended = run(tmp_path)
    assert work() == [0, 8]
    assert_same_forecasts(mended, run(None))


def test_a_model_that_now_fails_loses_no_stored_work(tmp_path):
    first = run(tmp_path).in_memory()
    with pytest.raises(ZeroDivisionError):
        run(tmp_path, ("calls += 1", "1 / 0"))
    assert_same_forecasts(ge.load(tmp_path), first)


@pytest.mark.parametrize("held", [pd.DataFrame({"lags": [[1, 2], [3]]}), pd.Series([{"a": 1}]), open, iter([])])
def test_a_model_may_hold_anything(held, tmp_path):
    class Holder(ge.models.Ewma):
        def __init__(self, table):
            super().__init__(4)
            self.table, self.itself = table, self

    panels = [ge.backtest({"m": Holder(held)}, returns(), out=out, **RUN) for out in (None, tmp_path, tmp_path)]
    assert_same_forecasts(panels[0], panels[2])


def test_networks_are_read_in_full_unless_they_hold_code_of_your_own(deepar):
    other = copy.deepcopy(deepar)
    assert identify(other) == identify(deepar)
    next(other.prediction_net.parameters()).data += 1
    assert identify(other).change_from(identify(deepar).description)
    assert identify(tiny_deepar()) == identify(tiny_deepar())
    assert "max_epochs" in identify(tiny_deepar(epochs=2)).change_from(identify(tiny_deepar()).description)
    assert all(identify(model).readable for model in (deepar, tiny_deepar(), ge.models.Ensemble(tiny_deepar())))
    assert not identify(tiny_deepar(time_features=[lambda index: index.hour])).readable


@pytest.mark.parametrize("kind", ["point", "quantiles", "distribution"])
def test_forecasts_without_samples_are_compared_too(kind, tmp_path):
    import torch
    from gluonts.model.forecast import QuantileForecast, SampleForecast
    from gluonts.torch.model.forecast import DistributionForecast

    def backtest(stretch):
        class Model:
            def predict(self, dataset):
                for entry in dataset:
                    start, size = entry["start"] + len(entry["target"]), np.full(4, stretch * entry["target"].std())
                    if kind == "point":
                        yield SampleForecast(size[None], start)
                    elif kind == "quantiles":
                        yield QuantileForecast(np.array([-size, size]), start, ["0.1", "0.9"])
                    else:
                        yield DistributionForecast(torch.distributions.StudentT(30, 0, torch.tensor(size)), start)

        return ge.backtest({"m": Model()}, returns(), out=tmp_path, **RUN)

    assert backtest(1).forms == backtest(1 + 1e-6).forms
    with pytest.raises(ge.InputError, match="has changed"):
        backtest(1.002)


def test_a_network_with_a_function_of_your_own_is_trained_again(tmp_path):
    def backtest(period):
        model = tiny_deepar(time_features=[lambda index: np.sin(index.hour.to_numpy() / period)])
        return ge.backtest({"m": model}, returns(), out=tmp_path, **RUN | {"refit_every": None})

    assert_same_forecasts(backtest(4), backtest(4))
    with pytest.raises(ge.InputError, match="has changed"):
        backtest(5)
