import re

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.verdicts.answers import ADVICE
from tests.helpers import gaussian_panel, panel_of

RETURNS = {"is_return": True}


def test_it_comes_first_and_picks_the_safest_of_those_that_tie(rng):
    y, x = rng.normal(size=(5, 100, 8)), rng.normal(size=(5, 100, 200, 8))
    # In a few windows the risky model knows the outcome, which buys it a lead that may be luck.
    risky = 0.75 * x
    risky[:, :3] = y[:, :3, None]
    result = ge.evaluate(panel_of(y, {"risky": risky, "safe": x}, is_return=True))
    assert result.comparison.leaderboard["model"][0] == "risky"
    assert result.recommendation.model == "safe"
    assert next(iter(result.answers.items())) == (ADVICE, str(result.recommendation))
    assert "ties with risky on accuracy, and is safer" in result.recommendation.reason


def test_a_point_forecast_is_not_safe_for_having_no_intervals(rng):
    y = rng.normal(size=(1, 200, 4))
    result = ge.evaluate(
        panel_of(y, {"point": np.zeros((1, 200, 1, 4)), "narrow": 0.01 * rng.normal(size=(1, 200, 50, 4))})
    )
    assert result.recommendation.model == "narrow"


def test_a_repair_is_tried_and_what_it_did_is_said(rng):
    result = ge.evaluate(gaussian_panel(rng, (3, 120, 4), narrow=(0, 0.6)))
    [row] = result.repairs.itertuples()
    assert (row.method, row.helped, row.coverage) == ("temperature", True, pytest.approx(0.9, abs=0.02))
    assert 'recalibrate="temperature"' in result.recommendation.next_step
    assert f"{row.coverage_before:.1%} to {row.coverage:.1%}" in result.recommendation.next_step
    assert list(result.verdicts["model"]) == ["narrow"]
    assert ge.evaluate(result.panel, recalibrate="temperature").recommendation.model == "narrow (temperature)"


def test_faults_that_no_repair_can_be_tried_on_are_not_to_be_relied_on(rng):
    result = ge.evaluate(gaussian_panel(rng, (3, 10, 12), a=(0, 0.3), b=(0, 0.31)))
    assert result.recommendation.next_step == "do not rely on the intervals of any of these models."


def test_the_windows_asked_for_would_settle_the_question():
    def evaluated(windows):
        return ge.evaluate(gaussian_panel(np.random.default_rng(3), (1, windows, 4), a=(0, 1)))

    short = evaluated(40)
    more = int(re.search(r"about ([\d,]+) more windows", short.recommendation.next_step)[1].replace(",", ""))
    assert (short.verdict("a").status, evaluated(40 + 2 * more).verdict("a").status) == ("inconclusive", "pass")


@pytest.mark.parametrize("method", ["temperature", "conformal"])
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
