import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gluonts_eval as ge
from gluonts_eval.checks.intervals import ShareBelow
from gluonts_eval.checks.status import status_of
from gluonts_eval.stats.marginals import samples
from gluonts_eval.verdicts.questions import QUESTIONS, Question
from tests.helpers import entries, gaussian_panel, gaussian_quantiles, panel_of

BEST, TRUST, SAFE = "Which model is best?", "Can the intervals be trusted?", "Is the value at risk (VaR) safe?"


def test_one_call_from_generators_gives_what_the_verbs_give():
    made = {
        name: ge.make_evaluation_predictions(entries(), ge.models.Ewma(4, decay), windows=30)
        for name, decay in [("a", 0.97), ("b", 0.1)]
    }
    result = ge.evaluate(made["a"][1], {name: forecasts for name, (forecasts, _) in made.items()})
    for part, verb in {"scores": ge.score, "coverage": ge.coverage, "pit": ge.pit, "comparison": ge.compare}.items():
        pd.testing.assert_frame_equal(getattr(result, part).table, verb(result.panel).table)
    assert result.leaderboard[["model", "outcome"]].to_numpy().tolist() == [["a", ""], ["b", "worse"]]
    assert result._repr_html_().count("<img") == 2


def test_the_headline_names_the_fault_and_what_is_left_open(rng):
    result = ge.evaluate(
        gaussian_panel(rng, (5, 150, 7), options={"is_return": True}, good=(0, 1), twin=(0, 1), narrow=(0, 0.6))
    )
    assert list(result.leaderboard["outcome"]) == ["", "tie", "worse"]
    assert list(result.leaderboard["intervals"]) == ["pass", "pass", "fault"]
    assert (result.verdict("narrow").fault, result.verdict("narrow", "VaR").fault) == (
        "too narrow",
        "too many breaches",
    )
    assert {BEST, TRUST, SAFE} <= set(result.answers)
    assert result.verdicts.set_index(["model", "question"])["verdict"]["good", "VaR of the sum"] == "inconclusive"


def test_a_fault_at_one_step_is_not_averaged_away(rng):
    y = rng.normal(size=(5, 150, 24))
    y[..., 6] *= 1.6
    [row] = ge.evaluate(panel_of(y, {"m": rng.standard_normal((5, 150, 60, 24), np.float32)})).verdicts.itertuples()
    assert (row.verdict, row.finding) == ("fault: too narrow", "too narrow at step 7")
    assert (row.horizon, row.estimate) == (7, pytest.approx(0.7, abs=0.04))


def test_a_gap_too_small_to_matter_is_never_a_fault(rng):
    # The centre is a little wide, which many cells prove, but the 90% interval is right.
    x = rng.standard_normal((10, 300, 200, 8), np.float32)
    x = np.sign(x) * np.interp(np.abs(x), [0, 0.6, 1.6, 9], [0, 0.75, 1.7, 9.5])
    result = ge.evaluate(panel_of(rng.normal(size=(10, 300, 8)), {"m": x}))
    assert (result.pit.table["p_value"][0] < 0.001, result.pit.table["distance"][0] > 0.03) == (True, True)
    assert (result.pit.table["status"][0], result.verdict("m").status != "fault") == ("pass", True)


def test_breaches_that_come_in_a_few_bursts_are_at_least_a_warning(rng):
    y = rng.normal(size=(6, 200, 1))
    y[:, 5::30] = -5
    result = ge.evaluate(panel_of(y, {"m": rng.normal(size=(6, 200, 300, 1))}, is_return=True))
    assert result.verdict("m", "VaR").fault == "too many breaches"


def test_a_short_run_is_never_called_safe(rng):
    result = ge.evaluate(gaussian_panel(rng, (7, 1, 5), options={"is_return": True}, a=(0, 1), b=(0, 1)))
    assert set(result.verdicts["status"]) == {"not judged"}
    assert "untested" in result.answers[BEST]


def test_what_is_left_out_or_confounded_is_said(rng):
    y, grids = rng.normal(size=(1, 30, 24)), {"q": [0.2, 0.8], "r": [0.3, 0.7]}
    models = {"paths": rng.normal(size=(1, 30, 20, 24))} | {
        name: gaussian_quantiles(y.shape, grid) for name, grid in grids.items()
    }
    result = ge.evaluate(panel_of(y, models, levels=grids, is_return=True))
    for phrase in (
        "sum over the horizon is left out for q and r",
        "comparison is left out",
        "Windows start every 24 steps",
    ):
        assert phrase in " ".join(result.notes)
    assert result.verdict("q").check == "60% coverage"


def test_each_chunk_is_sorted_once(rng, monkeypatch):
    sorts, scan = [], samples.scan
    monkeypatch.setattr(samples, "scan", lambda y, x, **options: sorts.append(x.shape) or scan(y, x, **options))
    ge.evaluate(gaussian_panel(rng, a=(0, 1), b=(0, 1)))
    assert sorts == [(180, 4, 100)] * 2


def test_importing_loads_nothing_heavy():
    code = (
        "import sys, gluonts_eval; print({'torch', 'matplotlib', 'arch', 'scoringrules', 'scipy.stats'} & "
        "set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
def test_var_is_not_safe_while_a_level_is_unchecked_and_shortfall_has_its_own_verdict(rng):
    y, x = rng.normal(size=(10, 1500, 1)), rng.standard_normal((10, 1500, 500, 1), np.float32)

    def statuses(outcomes, samples):
        return ge.evaluate(panel_of(outcomes, {"m": x[:, :, :samples]}, is_return=True)).verdicts["status"][1:].tolist()

    assert statuses(y, 500) == ["pass", "pass"]
    assert statuses(y, 50) == ["not judged", "not judged"]
    assert statuses(np.where(y < -2.8, 3 * y, y), 500) == ["pass", "fault"]


def test_the_risk_of_running_sums_is_that_of_the_last(rng):
    sums = gaussian_panel(rng, options={"is_return": True}).cumulative()
    pd.testing.assert_frame_equal(ge.evaluate(sums).risk.table, ge.risk(sums).table)


def test_the_larger_of_a_bias_and_a_wrong_width_is_named(rng):
    result = ge.evaluate(gaussian_panel(rng, (5, 100, 4), both=(-0.2, 0.6), biased=(-0.6, 1)))
    assert list(result.verdicts["verdict"]) == ["fault: too narrow", "fault: too low"]


@pytest.mark.parametrize(
    ("estimate", "low", "high", "status"),
    [
        (0.9, 0.88, 0.92, "pass"),
        (0.973, 0.951, 0.986, "fault"),
        (0.86, 0.84, 0.88, "warning"),
        (0.875, 0.865, 0.885, "inconclusive"),
        (0.86, 0.8, 0.91, "inconclusive"),
        (0.5, np.nan, np.nan, "not judged"),
    ],
)
def test_the_status_rule(estimate, low, high, status):
    assert status_of(np.array(estimate), np.array(low), np.array(high), 0.9, (0.87, 0.93)) == status


@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from([(1, 40, 3), (3, 6, 4), (9, 1, 6), (2, 150, 1)]), st.floats(0.6, 1.5))
def test_a_reader_can_get_each_status_from_its_figures(seed, shape, spread):
    rng = np.random.default_rng(seed)
    result = ge.evaluate(gaussian_panel(rng, shape, options={"is_return": True}, a=(0, 1), b=(0.1, spread)))
    for row in result.verdicts.query("status != 'not judged'").itertuples():
        is_inside = row.tolerance_low <= row.ci_low and row.ci_high <= row.tolerance_high
        is_outside = row.ci_high < row.tolerance_low or row.ci_low > row.tolerance_high
        is_off = (
            not row.ci_low <= row.promised <= row.ci_high
            and not row.tolerance_low <= row.estimate <= row.tolerance_high
        )
        assert row.status == (
            "pass" if is_inside else "fault" if is_outside else "warning" if is_off else "inconclusive"
        )
        assert result.verdict(row.model, row.question).estimate == row.estimate
        if row.question in result.leaderboard:
            assert result.leaderboard.set_index("model")[row.question][row.model] == row.status


def test_among_many_series_a_few_that_look_off_by_chance_are_no_finding(rng):
    result = ge.evaluate(gaussian_panel(rng, (400, 60, 6), samples=40))
    assert (ge.coverage(result.panel, levels=[0.9], by="item").table["fault"] != "").sum() >= 2
    assert (result.verdict("good").status, set(result.items["fault"])) == ("pass", {""})


@pytest.mark.parametrize(("is_return", "risk"), [(False, 0.05), (True, 0.025)])
def test_each_family_of_checks_shares_one_risk(is_return, risk, rng):
    result = ge.evaluate(gaussian_panel(rng, (3, 30, 4), options={"is_return": is_return}))
    rows = result.evidence.answers[0].rows
    is_pooled = (rows["item"] == "") & (rows["horizon"] == 0)
    spent = (1 - rows["confidence"]).groupby([is_pooled, rows["is_main"]]).sum()
    # The shape is not checked at single steps.
    assert spent.tolist() == pytest.approx([risk * 3 / 7, risk, risk, risk])
    assert result.pit.table["confidence"][0] == result.verdicts["confidence"][0]


def test_a_new_question_is_one_definition(rng, monkeypatch, tmp_path):
    bias = Question("bias", "median", "Is the median biased?", lambda form, levels: [ShareBelow(0.5)], prefix="bias_")
    monkeypatch.setattr("gluonts_eval.verdicts.evidence.QUESTIONS", [*QUESTIONS, bias])
    result = ge.evaluate(gaussian_panel(rng, (3, 200, 8), centred=(0, 1), high=(0.3, 1)))
    assert (result.verdict("centred", "bias").status, str(result.verdict("high", "bias"))) == (
        "pass",
        "fault: too high",
    )
    assert list(result.leaderboard["bias"]) == ["pass", "fault"]
    assert "bias_status" in result.items
    assert bias.asks in result.answers
    assert bias.asks in ge.report(result, tmp_path).read_text()


def test_an_unknown_name_is_refused_with_the_known_ones(rng):
    result = ge.evaluate(gaussian_panel(rng, (1, 3, 1), options={"is_return": True}))
    for arguments, known in {("good", "var"): "'VaR'", ("god",): "'good'"}.items():
        with pytest.raises(ge.InputError, match=known):
            result.verdict(*arguments)
