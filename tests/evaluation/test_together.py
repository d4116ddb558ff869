import subprocess
import sys

import numpy as np
import pandas as pd

import gluonts_eval as ge
from gluonts_eval.evaluation.headline import Check, answer, judge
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
    assert result.answers[BEST].startswith("a is best, and its lead is real.")
    assert result._repr_html_().count("<img") == 2


def test_the_headline_names_the_fault_and_admits_doubt(rng):
    result = ge.evaluate(
        gaussian_panel(rng, (5, 150, 7), options={"is_return": True}, good=(0, 1), twin=(0, 1), narrow=(0, 0.6))
    )
    assert result.answers[BEST].startswith("There is no clear winner.")
    assert "yes for good and twin; no for narrow (too narrow)" in result.answers[TRUST]
    assert "no for narrow (too many breaches)" in result.answers[SAFE]
    assert result.verdicts.set_index(["model", "question"])["verdict"]["good", "VaR of the sum"] == "inconclusive"


def test_a_fault_at_one_step_is_not_averaged_away(rng):
    y = rng.normal(size=(5, 150, 24))
    y[..., 6] *= 1.6
    [row] = ge.evaluate(panel_of(y, {"m": rng.standard_normal((5, 150, 60, 24), np.float32)})).verdicts.itertuples()
    assert row.verdict == "fault: too narrow at some steps"
    assert "At step 7" in row.sentence


def test_a_weak_fault_among_many_checks_is_neither_a_fault_nor_a_pass():
    checks = [Check("within tolerance", 0.5, clears=True), Check("fault: too high", 0.02)]
    assert [judge(checks, 1)[0], judge(checks, 4)[0], judge(checks[:1], 4)[0]] == [
        "fault: too high",
        "inconclusive",
        "within tolerance",
    ]


def test_a_short_run_is_never_called_safe(rng):
    result = ge.evaluate(gaussian_panel(rng, (300, 1, 5), options={"is_return": True}, a=(0, 1), b=(0, 1)))
    assert set(result.verdicts["verdict"]) == {"inconclusive"}
    assert "cannot be tested" in result.answers[BEST]


def test_what_is_left_out_or_confounded_is_said(rng):
    y, grids = rng.normal(size=(1, 30, 24)), {"q": [0.2, 0.8], "r": [0.3, 0.7]}
    models = {"paths": rng.normal(size=(1, 30, 20, 24))} | {
        name: gaussian_quantiles(y.shape, grid) for name, grid in grids.items()
    }
    result = ge.evaluate(panel_of(y, models, levels=grids, is_return=True))
    for phrase in (
        "sum over the horizon is left out for q and r",
        "comparison is left out",
        "stride of 24 does not walk",
    ):
        assert phrase in " ".join(result.notes)
    assert "60% interval held" in result.verdicts["figure"][4]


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


def test_var_is_not_safe_while_a_level_is_unchecked_or_breaches_go_too_deep(rng):
    y, x = rng.normal(size=(10, 1500, 1)), rng.standard_normal((10, 1500, 500, 1), np.float32)

    def verdict(outcomes, samples):
        return ge.evaluate(panel_of(outcomes, {"m": x[:, :, :samples]}, is_return=True)).verdicts["verdict"][1]

    assert [verdict(y, 500), verdict(y, 50), verdict(np.where(y < -2.8, 10 * y, y), 500)] == [
        "within tolerance",
        "inconclusive",
        "inconclusive",
    ]


def test_the_risk_of_running_sums_is_that_of_the_last(rng):
    sums = gaussian_panel(rng, options={"is_return": True}).cumulative()
    pd.testing.assert_frame_equal(ge.evaluate(sums).risk.table, ge.risk(sums).table)


def test_scaling_can_reverse_the_winner(rng):
    size, noise = np.array([1, 1, 1, 1000])[:, None, None, None], rng.normal(size=(4, 60, 50, 4))
    large = size > 1
    panel = panel_of(
        size[..., 0] * rng.normal(size=(4, 60, 4)), {"a": size * (noise + ~large), "b": size * (noise + large)}
    )
    assert [ge.evaluate(panel, scaled=scaled).answers[BEST][:9] for scaled in (False, True)] == [
        "a is best",
        "b is best",
    ]


def test_a_doubt_reaches_the_headline():
    table = pd.DataFrame(
        {"model": ["a", "b"], "question": "VaR", "verdict": "inconclusive", "hint": ["", "too many breaches"]}
    )
    assert answer(table, {"VaR": "Steps"}) == (
        "Steps: doubtful for b (too many breaches, though that may be chance); too little evidence to say for a."
    )


def test_a_bias_does_not_hide_that_intervals_are_narrow(rng):
    result = ge.evaluate(gaussian_panel(rng, (5, 100, 4), both=(-0.6, 0.7), biased=(-0.6, 1)))
    assert list(result.verdicts["verdict"]) == ["fault: too narrow and too low", "fault: too low"]
