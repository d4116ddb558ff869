"""What holds for every verb."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.panel import subsets
from tests.helpers import START, drawn, gaussian_panel, panel_of

COLUMNS = {
    ge.score: "model crps crps_fair mae n n_missing",
    ge.coverage: "model level coverage gap ci_low ci_high width n verdict",
    ge.pit: "model distance p_value diagnosis",
    ge.compare: "model baseline difference ci_low ci_high statistic p_value p_adjusted verdict",
    ge.risk: "model level breaches expected p_value es_ratio verdict",
    ge.direction: "model auc ci_low ci_high brier verdict",
}
every_verb = pytest.mark.parametrize("verb", COLUMNS)
HOSTILE = "<b>$a_^b$"


@pytest.fixture
def panel(rng):
    y = rng.normal(size=(2, 25, 3))
    y[0, 2], y[1, :, 2] = np.nan, np.nan
    return panel_of(
        y, {HOSTILE: rng.normal(size=(2, 25, 100, 3)), "_b": rng.normal(size=(2, 25, 120, 3))}, items=[HOSTILE, "x"]
    )


@every_verb
@pytest.mark.parametrize("by", [None, "horizon", "item", "origin", "regime", ["item", "horizon"]])
def test_tables_are_flat_and_have_the_promised_columns(verb, by, panel):
    table = verb(panel, by=by).table
    assert {*COLUMNS[verb].split(), *np.atleast_1d(by or [])} <= set(table.columns)
    assert isinstance(table.index, pd.RangeIndex)
    first = table[(table["model"] == HOSTILE) & (table.get("level", 0.95) == 0.95)]
    assert first["n"].sum() == np.isfinite(panel.observed).sum()


@every_verb
@pytest.mark.parametrize("by", [None, "horizon", "item"])
@pytest.mark.slow
def test_results_are_frozen_and_show_names_as_text(verb, by, panel):
    result = verb(panel, by=by)
    assert HOSTILE in repr(result)
    assert "<b>" not in result._repr_html_()
    assert r"<b>\$a_^b\$" in drawn(result.plot())
    with pytest.raises(AttributeError):
        result.table = None


@every_verb
def test_chunks_workers_and_row_order_change_nothing(verb, panel, monkeypatch, rng):
    whole = verb(panel, by="horizon").table
    monkeypatch.setattr(subsets, "CHUNK_VALUES_PER_MODEL", 2000)
    with ThreadPoolExecutor(2) as pool:
        pd.testing.assert_frame_equal(verb(panel.take(rng.permutation(50)), by="horizon", executor=pool).table, whole)


@every_verb
def test_bad_arguments_are_refused(verb, panel):
    with pytest.raises(ge.InputError, match="Expected a Panel"):
        verb(pd.DataFrame())
    with pytest.raises(ge.InputError, match="'step' is not known"):
        verb(panel, by="step")


@every_verb
def test_the_users_own_labels_are_groups(verb, rng):
    panel = gaussian_panel(rng, (4, 12, 3), a=(0, 1), b=(0, 2))
    panel = panel.with_labels(sector={"0": "x", "1": "y", "2": "x", "3": "y"}, half=np.arange(48) % 12 < 6)
    result, alone = verb(panel, by="sector"), verb(panel.select(items=["1", "3"]), by=None).table
    numbers = alone.select_dtypes("number").columns.drop(["p_adjusted", "detectable"], errors="ignore")
    np.testing.assert_allclose(result.table[result.table["sector"] == "y"][numbers], alone[numbers])
    assert set(verb(panel, by=["half", "horizon"]).table["half"]) == {"True", "False"}
    assert verb is ge.risk or verb is ge.direction or ", y" in drawn(result.plot())


@pytest.mark.parametrize("verb", [ge.coverage, ge.pit, ge.compare, ge.risk])
def test_series_can_be_declared_unrelated(verb, rng):
    result = verb(gaussian_panel(rng, (200, 1, 2), a=(0, 0.3), b=(0, 0.7)), across="items")
    assert result.table["p_value"].min() < 0.001
    assert "assuming that the series are unrelated" in result.headline[-1]


def test_different_end_dates_do_not_pass_for_more_windows(rng):
    table = pd.DataFrame(
        {"item": range(100), "time": pd.period_range(START, periods=100), "y": rng.normal(size=100), "a": 0, "b": 1}
    )
    assert ge.compare(ge.Panel.from_frame(table)).table["p_value"].isna().all()


def test_a_plot_goes_on_the_axes_given(panel):
    from matplotlib.figure import Figure

    for verb in COLUMNS:
        ax = Figure().subplots()
        assert verb(panel if verb is ge.compare else panel.select(models="_b")).plot(ax=ax) is ax.figure
        assert ax.has_data()
