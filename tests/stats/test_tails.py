import numpy as np
import pandas as pd
import pytest
from arch.univariate import backtest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm

import gluonts_eval as ge
from gluonts_eval.stats.inference import Rate
from tests.helpers import ROOT, close, reference


@reference("var")
def test_var_tests_match_r(inputs, expected):
    result = ge.stats.var_backtest(inputs["actual"], inputs["var"], level=1 - inputs["alpha"])
    assert result.breaches == expected["exceedances"]
    for key, test in {"uc": result.kupiec, "ind": result.independence, "cc": result.conditional_coverage}.items():
        assert (test.statistic, test.p_value) == close([expected[f"{key}_statistic"], expected[f"{key}_p"]])


@given(st.lists(st.booleans(), min_size=2, max_size=60))
def test_var_tests_match_arch(breached):
    y, loss = -2.0 * np.array(breached), np.ones(len(breached))
    result = ge.stats.var_backtest(y, -loss, level=0.9)
    theirs = backtest.kupiec_pof(y, loss, 0.1), backtest.christoffersen_independence(y, loss)
    theirs += (backtest.christoffersen_conditional_coverage(y, loss, 0.1),)
    ours = result.kupiec, result.independence, result.conditional_coverage
    assert [test.p_value for test in ours] == pytest.approx([test.pval for test in theirs], abs=1e-6)


@reference("es")
def test_shortfall_test_matches_r(inputs, expected):
    result = ge.stats.es_backtest(inputs["actual"], inputs["var"], inputs["es"])
    assert (result.n, result.p_value) == close([expected["exceedances"], expected["p"]])


@pytest.mark.parametrize(
    ("breaches", "rows", "zone"),
    [(4, 250, "green"), (5, 250, "yellow"), (9, 250, "yellow"), (10, 250, "red"), (9, 100, None)],
)
def test_basel_zones(breaches, rows, zone):
    assert ge.stats.var_backtest(-2.0 * (np.arange(rows) < breaches), np.full(rows, -1)).traffic_light == zone


def test_false_alarms_and_power(rng):
    var, es = np.full(1000, norm.ppf(0.05)), np.full(1000, -norm.pdf(norm.ppf(0.05)) / 0.05)

    def rates(spread):
        runs = spread * rng.normal(size=(200, 1000))
        tests = [(ge.stats.var_backtest(y, var, level=0.95).kupiec, ge.stats.es_backtest(y, var, es)) for y in runs]
        return np.mean([[test.p_value < 0.05 for test in pair] for pair in tests], axis=0)

    assert (rates(1) < 0.09).all()
    assert (rates(1.4) > 0.9).all()


@pytest.mark.parametrize("events", [0, 3, 50])
def test_the_rate_interval_is_clopper_pearson_for_a_known_size(events):
    rate = Rate(*np.array([events / 50, 50, 50, 50, np.inf]))
    assert np.array(rate.interval()) == close(binomtest(events, 50).proportion_ci())


@given(st.integers(1, 199), st.floats(5, 1e5), st.sampled_from([3, 7, 30]), st.sampled_from([0.05, 0.001]))
def test_a_rate_is_never_surer_than_for_independent_cells_and_its_test_agrees(events, size, df, alpha):
    rate = Rate(*np.array([events / 200, size, min(size, 200), 200, df]))
    low, high = rate.interval(alpha)
    assert low <= binomtest(events, 200).proportion_ci(1 - alpha).low + 1e-9
    assert rate.p_value(low) == pytest.approx(alpha, rel=1e-3) or low < 1e-12
    assert rate.p_value(high) == pytest.approx(alpha, rel=1e-3) or high > 1 - 1e-9


def test_a_var_given_as_the_size_of_a_loss_is_asked_about():
    table = pd.read_csv(ROOT / "tests" / "stats" / "positive_var.csv")
    with pytest.raises(ge.InputError, match="as_loss=True"):
        ge.stats.var_backtest(table["ret"], table["var"])
    assert ge.stats.var_backtest(table["ret"], table["var"], as_loss=True).breaches == 5
    assert ge.stats.var_backtest(table["ret"], table["var"], as_loss=False).breaches == 500
    assert ge.stats.var_backtest(100 + table["ret"], 100 - table["var"]).breaches == 5
    with pytest.raises(ge.InputError, match="mostly negative"):
        ge.stats.var_backtest(table["ret"], -table["var"], as_loss=True)


def test_a_shortfall_with_the_wrong_sign_is_asked_about(rng):
    y, var, es = rng.normal(size=500), np.full(500, 1.64), np.full(500, 2.06)
    with pytest.raises(ge.InputError, match="as_loss=True"):
        ge.stats.es_backtest(y, var, es)
    assert ge.stats.es_backtest(y, var, es, as_loss=True) == ge.stats.es_backtest(y, -var, -es)
    for mixed in ((-var, es), (-es, -var)):
        with pytest.raises(ge.InputError, match="same sign, and var first"):
            ge.stats.es_backtest(y, *mixed)
