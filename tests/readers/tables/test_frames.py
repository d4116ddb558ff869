import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from tests.helpers import gaussian_quantiles, panel_of


@pytest.fixture
def cross_validation():
    """As statsforecast gives it."""
    cutoffs = pd.to_datetime(["2024-01-05"] * 2 + ["2024-01-07"] * 2)
    table = {
        "unique_id": "a",
        "ds": cutoffs + pd.to_timedelta([1, 2, 1, 2], "D"),
        "cutoff": cutoffs,
        "y": [1.0, 2, 3, 9],
    }
    return pd.DataFrame(table | {"Auto-ETS": 2.5, "Auto-ETS-lo-80": 0.0, "Auto-ETS-hi-80": 4.0, "Naive": 2.0})


def test_statsforecast(cross_validation):
    panel = ge.Panel.from_frame(cross_validation.sample(frac=1, random_state=0))
    assert list(panel.origins.astype(str)) == ["2024-01-06", "2024-01-08"]
    assert (panel.forms["Auto-ETS"].levels, panel.forms["Naive"].width) == ((0.1, 0.5, 0.9), 1)
    assert ge.coverage(panel, levels=[0.8], by=None).table["coverage"][0] == 0.75
    assert list(ge.score(panel).table["mae"]) == [2.25, 2.25]


def test_neuralforecast_and_autogluon(cross_validation):
    neural = cross_validation.rename(columns=lambda name: name.replace("-80", "-80.0")).rename(
        columns={"Auto-ETS": "Auto-ETS-median"}
    )
    assert ge.Panel.from_frame(neural, models=["Auto-ETS"]).forms["Auto-ETS"].levels == (0.1, 0.5, 0.9)
    index = pd.MultiIndex.from_product(
        [["a", "b"], pd.date_range("2024", periods=3, freq="MS")], names=["item_id", "timestamp"]
    )
    panel = ge.Panel.from_frame(pd.DataFrame({"mean": 2.0, "0.1": 0.0, "0.5": 1.0, "0.9": 5.0, "target": 1.0}, index))
    assert (len(panel), panel.origins.freqstr) == (2, "M")
    assert ge.score(panel).table.loc[0, ["mae", "rmse"]].tolist() == [0, 1]


@pytest.mark.parametrize(("column", "values"), [("sample", [0, 1, 2]), ("quantile", [0.1, 0.5, 0.9])])
def test_one_row_a_value(cross_validation, column, values):
    long = cross_validation.iloc[:, :4].merge(pd.DataFrame({column: values, "value": [0, 2, 4], "model": "m"}), "cross")
    assert ge.score(ge.Panel.from_frame(long)).table["mae"][0] == 2.25


def test_round_trip_even_through_csv(rng, tmp_path):
    y, levels = rng.normal(size=(2, 5, 3)), [0.025, 0.5, 0.975]
    y[0, 1, 1] = np.nan
    panel = panel_of(
        y, {"s": rng.normal(size=(2, 5, 12, 3)), "q": gaussian_quantiles(y.shape, levels)}, 1, levels={"q": levels}
    )
    panel.to_frame().to_csv(tmp_path / "table.csv", index=False)
    for table in (panel.to_frame(), pd.read_csv(tmp_path / "table.csv")):
        back = ge.Panel.from_frame(table)
        assert back.forms == panel.forms
        pd.testing.assert_frame_equal(ge.score(back, by="origin").table, ge.score(panel, by="origin").table)
        np.testing.assert_allclose(back.samples("s"), panel.samples("s"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop(columns="y"), "observed="),
        (lambda t: pd.concat([t, t[:1]]), "two rows for a at 2024-01-06, step 1"),
        (lambda t: t.assign(Naive=[1, np.inf, 1, 1]), '"Naive" has a NaN or infinite'),
        (lambda t: t.assign(cutoff=t["ds"]), "not a step of the window"),
        (lambda t: t.assign(comment="text"), "models="),
    ],
)
def test_bad_tables_are_refused(cross_validation, spoil, message):
    with pytest.raises(ge.InputError, match=message):
        ge.Panel.from_frame(spoil(cross_validation))
