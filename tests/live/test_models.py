import json
import shutil

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.backtesting.saved_models import restore_models
from gluonts_eval.store import runs as store
from tests.backtesting import released
from tests.helpers import assert_same_forecasts, entries, tiny_deepar
from tests.live.helpers import DATA, make_run

pytestmark = pytest.mark.usefixtures("few_paths")


class LastSeen:
    """Its forecasts show how many values it was trained on."""

    def __init__(self, shift=0):
        self.shift = shift

    def train(self, data):
        return Constant(4, len(data[0]["target"]) + self.shift)


class Constant(ge.models.Ewma):
    def __init__(self, prediction_length, value):
        super().__init__(prediction_length)
        self.value = value

    def paths(self, entry, history, shape, rng):
        return np.full(shape, float(self.value)), ""


def test_refits_follow_the_runs_schedule(tmp_path):
    models = {"own": LastSeen()}
    make_run(tmp_path, models, refit_every=3)
    seen = {stop: ge.forecast(tmp_path, DATA[:stop], models=models).table["median"][0] for stop in (303, 304, 317, 303)}
    assert seen == {303: 292, 304: 304, 317: 316}
    with pytest.raises(ge.InputError, match="trained on later values"):
        ge.forecast(tmp_path, DATA[:270], models=models)


def test_forecasting_leaves_the_run_as_a_backtest_would(tmp_path):
    models = {"garch": ge.models.Garch(4, seasonal=True), "ewma": ge.models.Ewma(4, decay=0.8)}
    for name in ("daily", "plain"):
        make_run(tmp_path / name, models, refit_every=6)
    for stop in (305, 320):
        assert set(ge.forecast(tmp_path / "daily", DATA[stop - 50 : stop]).table["model"]) == set(models)
    assert_same_forecasts(ge.load(tmp_path / "daily"), make_run(tmp_path / "plain", models, DATA[:320], refit_every=6))


def test_a_model_of_ones_own_is_asked_for_and_checked(tmp_path):
    make_run(tmp_path, {"own": LastSeen(), "ewma": ge.models.Ewma(4)})
    with pytest.raises(ge.InputError, match=r"cannot make own again.*models=.*only="):
        ge.forecast(tmp_path, DATA)
    with pytest.raises(ge.InputError, match="no longer gives the stored forecast"):
        ge.forecast(tmp_path, DATA, models={"own": LastSeen(1)})
    with pytest.raises(ge.InputError, match='no model "other"'):
        ge.forecast(tmp_path, DATA, models={"other": LastSeen()})
    assert not (tmp_path / "journal").exists()
    assert set(ge.forecast(tmp_path, DATA, only="ewma").table["model"]) == {"ewma"}


def test_a_namesake_of_a_built_in_model_is_not_replaced_by_it(tmp_path):
    class Ewma(ge.models.Ewma):
        def paths(self, *arguments):
            return 2 * super().paths(*arguments)[0], ""

    Ewma.__qualname__ = "Ewma"
    make_run(tmp_path, {"mine": Ewma(4)})
    with pytest.raises(ge.InputError, match="mine"):
        ge.forecast(tmp_path, DATA)


class FailsLate(ge.models.Ewma):
    def paths(self, entry, history, shape, rng):
        if len(history) > 300:
            raise RuntimeError("boom")
        return super().paths(entry, history, shape, rng)


def test_a_model_that_fails_costs_the_others_nothing(tmp_path):
    models = {"fails": FailsLate(4), "ewma": ge.models.Ewma(4)}
    make_run(tmp_path, models)
    for stop in (302, 320):
        outlook = ge.forecast(tmp_path, DATA[:stop], models=models)
        assert (set(outlook.table["model"]), outlook.failures) == ({"ewma"}, {"fails": "RuntimeError: boom"})


@pytest.mark.slow
def test_networks_come_back_by_themselves(tmp_path):
    from gluonts.torch import SimpleFeedForwardEstimator

    from gluonts_eval.models.training import fit

    stock = SimpleFeedForwardEstimator(4, num_batches_per_epoch=2, trainer_kwargs={"max_epochs": 1})
    models = {"deepar": tiny_deepar(output="mixture"), "stock": stock, "ensemble": ge.models.Ensemble(tiny_deepar(), 2)}
    models["ready"] = fit(tiny_deepar(), entries(length=200), 0)[0]
    models["dropout"] = ge.models.MonteCarloDropout(tiny_deepar())
    models["quantiles"] = ge.models.QuantileNetwork(4, epochs=1, num_batches_per_epoch=2)
    make_run(tmp_path, models, refit_every=6)
    by_itself = ge.forecast(tmp_path, DATA[:305])
    assert list(by_itself.table["model"].unique()) == list(models)
    pd.testing.assert_frame_equal(by_itself.table, ge.forecast(tmp_path, DATA[:305], models=models).table)


@pytest.mark.slow
def test_a_version_1_run_gives_back_what_its_descriptions_allow(tmp_path):
    folder = shutil.copytree(released.FOLDER, tmp_path / "run")
    assert list(restore_models(folder, store.read_manifest(folder), ["deepar", "garch"], {})) == ["deepar", "garch"]
    own = {"own": released.Own(), "learner": released.Learner()}
    outlook = ge.forecast(folder, released.data(), models=own)
    assert list(outlook.table["model"].unique()) == ["deepar", "garch", "own", "learner"]
    assert json.loads((folder / "manifest.json").read_text())["version"] == store.VERSION
