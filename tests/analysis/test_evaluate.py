import subprocess
import sys

import numpy as np
import pandas as pd

import gluonts_eval as ge
from gluonts_eval.checks.status import judge_band, weigh
from gluonts_eval.stats.marginals import samples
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
    assert result.answers[BEST].startswith("a is best, by more than luck. a is better than b over these dates")
    assert result._repr_html_().count("<img") == 2


def test_the_headline_names_the_fault_and_what_is_left_open(rng):
    result = ge.evaluate(
        gaussian_panel(rng, (5, 150, 7), options={"is_return": True}, good=(0, 1), twin=(0, 1), narrow=(0, 0.6))
    )
    assert result.answers[BEST].startswith("There is no clear winner.")
    assert "Within tolerance: good and twin. Fault: narrow (too narrow" in result.answers[TRUST]
    assert "Fault: narrow (too many breaches" in result.answers[SAFE]
    assert result.verdicts.set_index(["model", "question"])["verdict"]["good", "VaR of the sum"] == "inconclusive"


def test_a_fault_at_one_step_is_not_averaged_away(rng):
    y = rng.normal(size=(5, 150, 24))
    y[..., 6] *= 1.6
    [row] = ge.evaluate(panel_of(y, {"m": rng.standard_normal((5, 150, 60, 24), np.float32)})).verdicts.itertuples()
    assert (row.verdict, row.finding) == ("fault: too narrow", "too narrow at step 7")
    assert "At step 7" in row.sentence


def test_harmful_faults_get_most_of_the_risk_and_strong_evidence_of_them_is_a_warning():
    faults = ["too narrow", "too high", "too wide"]
    assert weigh(0.012, faults).tolist() == ["fault"] * 3
    assert weigh(0.012, faults, share=0.2).tolist() == ["fault", "inconclusive", "inconclusive"]
    assert weigh(0.03, faults, share=0.2).tolist() == ["warning", "inconclusive", "inconclusive"]


def test_a_gap_too_small_to_matter_is_never_a_fault(rng):
    held, sure = np.array([0.875, 0.86]), np.array([1e-9, 1e-9])
    verdicts = judge_band(held, (held - 0.01, held + 0.01), sure, (0.87, 0.93), ("too narrow", "too wide"))
    assert verdicts["status"].tolist() == ["inconclusive", "fault"]
    # The centre is a little wide, which many cells prove, but the 90% interval is right.
    x = rng.standard_normal((10, 300, 200, 8), np.float32)
    x = np.sign(x) * np.interp(np.abs(x), [0, 0.6, 1.6, 9], [0, 0.75, 1.7, 9.5])
    result = ge.evaluate(panel_of(rng.normal(size=(10, 300, 8)), {"m": x}))
    assert (result.pit.table["p_value"][0] < 0.001, result.pit.table["distance"][0] > 0.03) == (True, True)
    assert result.verdict("m").status == "pass"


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
    assert "60% interval held" in result.verdicts["figure"][6]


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


def test_var_is_not_safe_while_a_level_is_unchecked_and_shortfall_has_its_own_verdict(rng):
    y, x = rng.normal(size=(10, 1500, 1)), rng.standard_normal((10, 1500, 500, 1), np.float32)

    def statuses(outcomes, samples):
        return ge.evaluate(panel_of(outcomes, {"m": x[:, :, :samples]}, is_return=True)).verdicts["status"][1:].tolist()

    assert statuses(y, 500) == ["pass", "pass"]
    assert statuses(y, 50) == ["inconclusive", "inconclusive"]
    assert statuses(np.where(y < -2.8, 3 * y, y), 500) == ["pass", "fault"]


def test_the_risk_of_running_sums_is_that_of_the_last(rng):
    sums = gaussian_panel(rng, options={"is_return": True}).cumulative()
    pd.testing.assert_frame_equal(ge.evaluate(sums).risk.table, ge.risk(sums).table)


def test_a_bias_does_not_hide_that_intervals_are_narrow(rng):
    result = ge.evaluate(gaussian_panel(rng, (5, 100, 4), both=(-0.6, 0.7), biased=(-0.6, 1)))
    assert list(result.verdicts["verdict"]) == ["fault: too narrow", "fault: too low"]
    assert "too low" in result.verdicts["finding"][0]
