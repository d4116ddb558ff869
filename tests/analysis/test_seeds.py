import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from benchmarks import seeds as study
from gluonts_eval.panel.combining import as_seeds
from tests.helpers import close, panel_of, returns

RUN = {"prediction_length": 4, "windows": 30, "num_samples": 50, "progress": False}


class Lottery:
    """Each training draws its own decay."""

    prediction_length = 4

    def train(self, data):
        return ge.models.Ewma(4, decay=np.random.uniform(0.05, 0.99))


MODELS = {"lottery": Lottery(), "garch": ge.models.Garch(4), "ewma": ge.models.Ewma(4)}


@pytest.fixture(scope="module")
def panel():
    return ge.backtest(MODELS, returns(), seeds=3, **RUN)


def test_trainings_count_as_one_model_with_their_mean_and_spread(panel):
    assert dict(panel.seeds) == {"lottery": 3, "garch": 1, "ewma": 1}
    alone = pd.concat(ge.score(panel.training(k), metrics="mase").table[:1] for k in range(3))
    row = ge.score(panel, metrics="mase").table.iloc[0]
    expected = [alone["mase"].mean(), alone["mase"].std(), alone["crps_fair"].min(), alone["crps_fair"].max()]
    assert row[["mase", "mase_seed_sd", "crps_best_seed", "crps_worst_seed"]].tolist() == close(expected)
    held = [ge.coverage(panel.training(k).total()).overall["coverage"][2] for k in range(3)]
    assert ge.coverage(panel.total()).overall["coverage"][2] == close(np.mean(held))
    assert list(ge.evaluate(panel).verdicts["model"].unique()) == list(MODELS)


def test_the_interval_adds_the_variance_between_seeds_as_welch_does(panel):
    each = [ge.compare(panel.training(k), baseline="ewma") for k in range(3)]
    losses = sum(result.losses for result in each) / 3
    over_time = ge.stats.diebold_mariano(losses["lottery"], losses["ewma"]).details["standard_error"] ** 2
    between = np.var([result.table["loss"][0] for result in each], ddof=1) / 3
    row = ge.compare(panel, baseline="ewma").table.iloc[0]
    assert row["statistic"] == close(row["difference"] / np.sqrt(over_time + between))


@pytest.mark.slow
def test_methods_that_differ_only_by_their_seeds_are_rarely_told_apart():
    assert study.rates(3, 0, 150)[0] <= 0.09 < 0.4 < study.rates(1, 0, 60)[0]
    assert study.rates(3, 1, 30)[0] > 0.5


@pytest.mark.slow
def test_two_seeds_that_agree_by_chance_do_not_beat_an_equal_baseline():
    assert study.rates(2, 0, 300, both=False)[0] <= 0.075


def test_seeds_are_stored_extended_saved_and_repaired_each_on_its_own(panel, tmp_path):
    ge.backtest(MODELS, returns(), out=tmp_path / "run", **RUN)
    ge.backtest(MODELS, returns(), out=tmp_path / "run", seeds=3, **RUN)
    panel.rename({"lottery": "m"}).save(tmp_path / "saved")
    again, saved = ge.backtest(MODELS, returns(), out=tmp_path / "run", **RUN), ge.load(tmp_path / "saved")
    for other, name in [(again, "lottery"), (ge.load(tmp_path / "run", models=["lottery"]), "lottery"), (saved, "m")]:
        np.testing.assert_array_equal(other.training(2).samples(name), panel.training(2).samples("lottery"))
    repaired, alone = (ge.recalibrate(own, method="temperature") for own in (panel, panel.training(1)))
    np.testing.assert_array_equal(repaired.training(1).samples("lottery"), alone.samples("lottery"))


def test_with_two_seeds_a_clear_gap_is_ahead_and_asks_for_a_third(rng):
    observed = rng.normal(size=(3, 200, 4))
    trainings = [
        panel_of(observed, {"off": np.full((3, 200, 1, 4), bias), "on": np.zeros((3, 200, 1, 4))}) for bias in (1, 1.3)
    ]
    result = ge.compare(ge.Panel(as_seeds([each.contents for each in trainings], {"off": 2, "on": 1})), loss="mae")
    assert result.table.loc[0, ["outcome", "limited_by"]].tolist() == ["behind", "seeds"]
    assert "more seeds" in result.headline[0]
