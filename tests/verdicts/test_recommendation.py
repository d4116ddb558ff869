import re

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.panel.combining import as_seeds
from gluonts_eval.verdicts.answers import ADVICE
from tests.helpers import gaussian_panel, gaussian_quantiles, panel_of

RETURNS = {"is_return": True}


def test_it_comes_first_and_picks_the_safest_of_those_that_tie(rng):
    y, x = rng.normal(size=(5, 100, 8)), rng.normal(size=(5, 100, 200, 8))
    # In a few windows the risky model knows the outcome, which buys it a lead that may be luck.
    risky = 0.75 * x
    risky[:, :3] = y[:, :3, None]
    result = ge.evaluate(panel_of(y, {"risky": risky, "safe": x}, is_return=True))
    assert result.comparison.leaderboard["model"][0] == "risky"
    assert result.recommendation.model == "safe"
    assert next(iter(result.answers)) == ADVICE


def test_a_point_forecast_is_not_safe_for_having_no_intervals(rng):
    y = rng.normal(size=(1, 200, 4))
    result = ge.evaluate(
        panel_of(y, {"point": np.zeros((1, 200, 1, 4)), "narrow": 0.01 * rng.normal(size=(1, 200, 50, 4))})
    )
    assert result.recommendation.model == "narrow"


def test_a_repair_is_tried_and_what_it_did_is_said(rng):
    result = ge.evaluate(gaussian_panel(rng, (3, 150, 4), narrow=(0, 0.6)))
    [row] = result.repairs.itertuples()
    assert (row.method, row.helped, row.coverage) == ("temperature", True, pytest.approx(0.9, abs=0.02))
    assert 'recalibrate="temperature"' in result.recommendation.next_step
    assert list(result.verdicts["model"]) == ["narrow"]
    assert ge.evaluate(result.panel, recalibrate="temperature").recommendation.model == "narrow (temperature)"


def test_faults_that_no_repair_can_be_tried_on_are_not_to_be_relied_on(rng):
    result = ge.evaluate(gaussian_panel(rng, (3, 10, 12), a=(0, 0.3), b=(0, 0.31)))
    assert (result.recommendation.is_safe, len(result.repairs)) == (False, 0)
    assert result.recommendation.next_step.startswith("Do not rely on its intervals")


@pytest.mark.parametrize("method", ["temperature", "conformal"])
@pytest.mark.slow
def test_adding_a_repair_changes_no_verdict_on_the_raw_models(method, rng):
    panel = gaussian_panel(rng, options=RETURNS, a=(0, 1), b=(0, 0.7), c=(0.2, 1))
    repaired = ge.recalibrate(panel, method=method)
    combined = ge.Panel.combine(panel, repaired.rename({name: name.upper() for name in "abc"}))
    for before, after in [
        (ge.evaluate(panel), ge.evaluate(panel, recalibrate=method)),
        (ge.evaluate(combined.select(models=["a", "b", "c"])), ge.evaluate(combined)),
    ]:
        pd.testing.assert_frame_equal(after.verdicts[: len(before.verdicts)], before.verdicts)
        pd.testing.assert_frame_equal(after.comparison.table, before.comparison.table)
        assert after.repairs.set_index("model")["helped"].to_dict() | {"c": False} == {
            "a": False,
            "b": True,
            "c": False,
        }


def test_twenty_models_stay_readable(rng):
    models = {f"model-{n}": (0.03 * n, 0.5 + 0.05 * n) for n in range(20)}
    result = ge.evaluate(gaussian_panel(rng, (4, 60, 4), options=RETURNS, **models))
    assert max(map(len, result.answers.values())) < 900
    assert len(repr(result).splitlines()) < 40


def test_a_safer_model_that_ties_may_not_cost_much(rng):
    y, x = rng.normal(size=(5, 30, 8)), rng.normal(size=(5, 30, 200, 8))
    # Knowing a few wild windows gives the risky model a large lead that may be luck.
    y[:, :1] *= 8
    risky = 0.7 * x
    risky[:, :1] = y[:, :1, None]
    result = ge.evaluate(panel_of(y, {"risky": risky, "safe": x}))
    safe = result.leaderboard.set_index("model").loc["safe"]
    assert (safe["outcome"], safe["gap"] > 0.15, result.verdict("safe").fault) == ("tie", True, "")
    assert (result.verdict("risky").fault, result.recommendation.model) == ("too narrow", "risky")


@pytest.fixture(scope="module")
def steps_that_move_together():
    """The model with the best single steps takes them as unrelated, and so understates the risk of their sum."""
    rng = np.random.default_rng(0)

    def paths(*shape):
        return 0.01 * (0.7 * rng.normal(size=(*shape, 1)) + 0.714 * rng.normal(size=(*shape, 6)))

    models = {"sharp": 0.01 * rng.normal(size=(2, 300, 200, 6)), "joined": 1.2 * paths(2, 300, 200)}
    return panel_of(paths(2, 300), models | {"timid": 2 * paths(2, 300, 200)}, items="ab", is_return=True)


def test_each_use_gets_a_model_that_does_not_fail_it(steps_that_move_together):
    result = ge.evaluate(steps_that_move_together, weights={"a": 1, "b": -1})
    chosen = result.recommendations.set_index("use")["model"].to_dict()
    assert list(chosen.items()) == [("portfolio", "joined"), ("accuracy", "sharp"), ("risk", "joined")]
    assert result.recommendation.model == "joined"
    assert result.verdict("sharp", "portfolio VaR of the sum").fault == "too many breaches"


def test_if_all_fail_a_use_it_is_said(steps_that_move_together):
    panel = steps_that_move_together.select(models="sharp")
    result = ge.evaluate(ge.Panel.combine(a=panel, b=panel))
    assert not result.recommendations.set_index("use")["is_safe"]["risk"]
    assert "no model is safe" in result.advice["risk"]


def test_a_repair_that_does_not_cure_is_not_advised(rng):
    y, x = rng.standard_t(2, (4, 200, 6)), rng.normal(size=(4, 200, 200, 6))
    result = ge.evaluate(panel_of(y, {"normal": x}), recalibrate="temperature")
    assert (result.repairs["helped"].item(), result.repairs["status"].item()) == (False, "fault")
    assert (result.recommendation.model, result.recommendation.is_safe) == ("normal", False)


def test_a_cure_that_costs_accuracy_is_not_advised(rng, monkeypatch):
    monkeypatch.setattr("gluonts_eval.verdicts.repairs.MOST_REPAIR_COST", -0.5)
    result = ge.evaluate(gaussian_panel(rng, (3, 120, 4), narrow=(0, 0.6)))
    assert (result.repairs["helped"].item(), "recalibrate" in result.recommendation.next_step) == (False, False)


def test_the_notebook_and_the_terminal_stay_short(steps_that_move_together):
    result = ge.evaluate(steps_that_move_together, weights={"a": 1, "b": -1}, recalibrate="temperature")
    outside_tables = re.sub(r"<table>.*?</table>|<[^>]*>", " ", result._repr_html_())
    assert len(outside_tables.split()) <= 120
    assert len(repr(result).splitlines()) <= 25
    for shown in (result, result.scores, result.coverage, result.pit, result.risk, result.comparison, result.monitor):
        assert len(shown.brief().columns) <= 10


LEVELS = [0.01, 0.05, 0.5, 0.95, 0.99]


def test_too_much_caution_at_one_level_does_not_hide_too_many_breaches_at_another():
    outcomes = 0.5 * np.random.default_rng(0).normal(size=(1, 2000, 1))
    outcomes[0, ::52] = -5
    forecasts = {"m": gaussian_quantiles(outcomes.shape, LEVELS)}
    result = ge.evaluate(panel_of(outcomes, forecasts, levels={"m": LEVELS}, is_return=True))
    assert result.verdict("m", "VaR").fault == "too many breaches"
    assert not result.recommendations.set_index("use")["is_safe"]["risk"]


def test_a_verdict_names_only_the_series_that_have_its_fault():
    rng = np.random.default_rng(0)
    outcomes = rng.normal(size=(2, 800, 1)) * np.array([1.2, 0.4])[:, None, None]
    panel = panel_of(outcomes, {"m": rng.normal(size=(2, 800, 200, 1))}, is_return=True, items=["wild", "calm"])
    verdicts = ge.evaluate(panel).verdicts.set_index("question")
    assert (verdicts["fault"]["VaR"], verdicts["series"]["VaR"]) == ("too many breaches", ("wild",))
    assert (verdicts["fault"]["intervals"], verdicts["series"]["intervals"]) == ("too wide", ("calm",))


def test_a_repair_that_is_in_alarm_is_not_safe():
    rng = np.random.default_rng(0)
    outcomes = rng.normal(size=(2, 300, 1))
    outcomes[:, -8:] *= 4
    result = ge.evaluate(panel_of(outcomes, {"b": 0.6 * rng.normal(size=(2, 300, 200, 1))}), recalibrate="temperature")
    assert not result.recommendation.is_safe


def test_a_point_forecast_is_not_chosen_for_the_var():
    outcomes = np.random.default_rng(0).normal(size=(2, 100, 2))
    models = {"q": gaussian_quantiles(outcomes.shape, LEVELS), "naive": np.zeros((2, 100, 1, 2))}
    result = ge.evaluate(panel_of(outcomes, models, levels={"q": LEVELS}, is_return=True))
    assert result.recommendations.set_index("use")["model"]["risk"] == "q"


def test_a_repair_has_no_loss_of_its_own_and_is_not_repaired_again():
    raw = gaussian_panel(np.random.default_rng(0), (2, 80, 2), a=(0, 0.6))
    repaired = ge.recalibrate(raw, method="temperature").rename({"a": "A"})
    assert ge.evaluate(ge.Panel.combine(raw, repaired), loss="mse").leaderboard["loss"].isna().tolist() == [False, True]
    with pytest.raises(ge.InputError, match="repaired already"):
        ge.evaluate(repaired, recalibrate="isotonic")


def test_each_training_is_compared_with_its_own_repair():
    rng = np.random.default_rng(0)
    outcomes = rng.normal(size=(2, 80, 1))
    trainings = [panel_of(outcomes, {"m": sd * rng.normal(size=(2, 80, 100, 1))}).contents for sd in (0.4, 1)]
    panel = ge.Panel(as_seeds(trainings, {"m": 2}))
    repairs = ge.evaluate(ge.Panel.combine(x=panel.training(0), y=panel.training(1)), recalibrate="temperature").repairs
    assert repairs[["model", "repaired"]].to_numpy().tolist() == [["x", "x (temperature)"], ["y", "y (temperature)"]]


@pytest.mark.slow
def test_a_short_calm_record_does_not_make_a_thin_tailed_model_the_choice_for_risk(tmp_path):
    data, held = ge.log_returns(ge.datasets.crypto_daily()), {"BTC-USD": 0.6, "ETH-USD": 0.4}
    models = {"har": ge.models.Har(7), "ewma": ge.models.Ewma(7)}
    panel = ge.backtest(models, data, prediction_length=7, windows=156, refit_every=39, out=tmp_path, progress=False)
    result = ge.evaluate(panel, weights=held)
    losses = result.portfolio.total.risk.table.query("level == 0.99").set_index("model")["quantile_loss"]
    assert (losses.idxmin(), result.verdict("ewma").fault) == ("ewma", "tails too thin")
    assert result.recommendation.model == ge.forecast(tmp_path, data, hold=held).standing.model == "har"
