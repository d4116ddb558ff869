import numpy as np
import pytest
import torch
from gluonts.torch.model.forecast import DistributionForecast
from scipy.stats import norm

import gluonts_eval as ge
from tests.helpers import close, drawn, gaussian_panel, gaussian_quantiles, panel_of, series


@pytest.mark.parametrize(("tail", "sign"), [("lower", 1), ("upper", -1)])
def test_breaches_var_and_shortfall_match_numpy(tail, sign, rng):
    y, x = rng.normal(size=(2, 50, 3)), rng.normal(size=(2, 50, 99, 3))
    result, ordered = ge.risk(panel_of(y, {"m": x}), levels=[0.95], tail=tail), np.sort(sign * x, axis=2)
    breached = sign * y < ordered[:, :, 4]
    expected = [breached.sum(), 15, sign * ordered[:, :, 4].mean(), sign * ordered[:, :, :4].mean()]
    assert result.table.loc[0, ["breaches", "expected", "var", "es"]].tolist() == close(expected)
    _, origin, step = np.nonzero(breached)
    assert list(result.breaches["time"].array.asi8 - result.panel.origins[0].ordinal) == list(3 * origin + step)


def test_shortfall_of_a_distribution():
    outcomes = series([0.0, 1])
    panel = ge.Panel.from_gluonts(
        [outcomes], [DistributionForecast(torch.distributions.Normal(torch.zeros(1), 2), outcomes.index[1])]
    )
    assert ge.risk(panel, levels=[0.99]).table["es"][0] == pytest.approx(-2 * norm.pdf(norm.ppf(0.01)) / 0.01, rel=1e-4)


def test_verdicts(rng):
    table = ge.risk(gaussian_panel(rng, (5, 200, 10), a=(0, 1), b=(0, 0.7), c=(0, 1.4)), levels=[0.95]).table
    assert list(table["verdict"]) == ["within tolerance", "fault: too many breaches", "fault: too few breaches"]
    assert table["es_ratio"][0] == pytest.approx(1, abs=0.03)
    assert table["es_p_value"][1] < 0.01 < table["es_p_value"][0]


def test_no_breach_in_a_short_run_is_not_safe(rng):
    row = ge.risk(panel_of(np.zeros((5, 30, 1)), {"m": rng.normal(size=(5, 30, 200, 1))}), levels=[0.99]).table.iloc[0]
    assert (row["breaches"], row["verdict"]) == (0, "inconclusive")


def test_a_level_beyond_the_forecast_is_not_judged(rng):
    y = rng.normal(size=(1, 30, 2))
    models = {"few": rng.normal(size=(1, 30, 50, 2)), "grid": gaussian_quantiles(y.shape, [0.05, 0.95])}
    table = ge.risk(panel_of(y, models, levels={"grid": [0.05, 0.95]}), levels=[0.99]).table
    assert list(table["verdict"]) == ["not judged: needs 99 samples", "not judged: needs the 0.01 quantile"]
    assert table["breaches"].isna().all()


def test_steps_can_pass_while_their_sum_fails(rng):
    panel = panel_of(rng.normal(size=(5, 200, 1)).repeat(6, axis=2), {"m": rng.normal(size=(5, 200, 100, 6))})
    total = ge.risk(panel.cumulative(), levels=[0.95])
    assert not ge.risk(panel, levels=[0.95]).table["verdict"][0].startswith("fault")
    assert total.table.loc[0, ["horizon", "expected", "verdict"]].tolist() == [6, 50, "fault: too many breaches"]
    assert len(ge.risk(panel.cumulative(), levels=[0.95], by="horizon").table) == 6
    assert "6-hour 95% VaR" in drawn(total.plot())


def test_a_portfolio_needs_joint_paths(rng):
    y, x = rng.normal(size=(3, 40, 2)), rng.normal(size=(3, 40, 99, 2))
    y[0, 0, 0], y[2, 1, 1], weights = np.nan, np.nan, {"a": 2, "b": -1}
    ours = ge.risk(panel_of(y, {"m": x}, items="abc", joint=True), weights=weights).table
    direct = ge.risk(panel_of(2 * y[:1] - y[1:2], {"m": 2 * x[:1] - x[1:2]})).table
    assert ours.equals(direct)
    with pytest.raises(ge.InputError, match="treat the assets as independent"):
        ge.risk(panel_of(y, {"m": x}, items="abc"), weights=weights)


def test_textbook_tests_appear_only_where_their_assumptions_hold(rng):
    y, x = rng.normal(size=(1, 260, 2)), rng.normal(size=(1, 260, 99, 2))
    panel = panel_of(y, {"m": x}, stride=1)
    row, direct = (
        ge.risk(panel, levels=[0.99]).textbook.iloc[0],
        ge.stats.var_backtest(y[0, :, 0], x[0, :, :, 0].min(axis=1)),
    )
    assert (row["kupiec_p"], row["traffic_light"]) == (direct.kupiec.p_value, direct.traffic_light)
    overlapping = ge.risk(panel.cumulative()).textbook
    assert (set(overlapping["note"]), overlapping["kupiec_p"].count()) == ({"windows overlap"}, 0)


def test_counts_raise_no_false_shortfall_alarm(rng):
    result = ge.risk(
        panel_of(rng.poisson(1, (5, 300, 4)), {"m": rng.poisson(1, (5, 300, 500, 4))}), levels=[0.95], tail="upper"
    )
    row = result.table.iloc[0]
    assert row["es_ratio"] == pytest.approx(1, abs=0.06)
    assert row["ratio"] < row["ci_low"] < row["ratio_untied"] < row["ci_high"]
