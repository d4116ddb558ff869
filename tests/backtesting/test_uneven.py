"""No series and no model changes another's forecasts or scores."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gluonts_eval as ge
from tests.backtesting.released import Own
from tests.backtesting.test_runner import Echo, Remembers, backtest, clock
from tests.helpers import START, assert_same_forecasts, entries, returns


class Spreads:
    """Learns each series' spread from that series alone."""

    def train(self, data):
        spreads = {entry["item_id"]: np.nanstd(entry["target"]) for entry in data}
        return Echo(lambda entry: spreads.get(entry["item_id"], 0))


MODELS = {"ewma": ge.models.Ewma(4), "bootstrap": ge.models.Bootstrap(4), "spreads": Spreads()}


@st.composite
def odd_series(draw):
    """Constant, pegged or ordinary, and listed late or delisted at any of 200 steps."""
    noise = returns(200, "x", draw(st.integers(1, 9)))["x"].to_numpy()
    values = draw(st.sampled_from([0 * noise, np.where(abs(noise) > 0.01, np.sign(noise) * 1e-4, 0), noise]))
    first = draw(st.sampled_from([0, 197]) | st.integers(0, 199))
    return first, values[first : draw(st.just(200) | st.integers(first + 1, 200))]


@pytest.mark.filterwarnings("ignore:Some series end before")
@settings(max_examples=30)
@given(odd_series(), st.sampled_from(["0", "aa", "z"]), st.sampled_from([None, 2]), st.booleans())
def test_adding_a_series_changes_no_other_s_forecasts(odd, name, refit_every, as_frame):
    first, values = odd
    data = returns(200) if as_frame else entries(length=200)
    if as_frame:
        more = data.assign(**{name: pd.Series(values, data.index[first : first + len(values)])})
    else:
        more = [{"item_id": name, "start": START + first, "target": values}, *data]
    alone, together = (backtest(MODELS, each, refit_every=refit_every) for each in (data, more))
    assert_same_forecasts(alone, together.select(items=["a", "b"]))
    assert together.about.provenance["cutoffs"] == alone.about.provenance["cutoffs"]
    assert len(together) + sum(together.about.excluded.values()) == 18


@settings(max_examples=12)
@given(st.integers(150, 195), st.integers(0, 40), st.sampled_from(["zero", "network", "trained"]))
def test_adding_a_model_changes_no_other_s_scores(deepar, gap, width, kind):
    data = returns(200)
    data.iloc[gap : gap + width, 1] = np.nan
    added = {"zero": Echo(lambda _: 0), "network": deepar, "trained": Remembers()}[kind]
    if kind == "trained":
        data = data.fillna(0)
    alone, together = (backtest(models, data) for models in (MODELS, {"added": added, **MODELS}))
    scores = [ge.score(panel).table.set_index("model").loc[list(MODELS), ["n", "crps"]] for panel in (alone, together)]
    pd.testing.assert_frame_equal(*scores)


def test_a_model_s_lead_time_does_not_shorten_another_s_training():
    panel = backtest({"m": Remembers(), "late": Echo(lambda _: 0, lead_time=3)}, clock([100]))
    assert (panel.samples("m") == 75).all()


class DrawsForTheBatch(Own):
    def predict(self, dataset, num_samples):
        return super().predict(list(dataset), num_samples)


def test_in_long_runs_a_model_that_draws_by_the_batch_is_not_moved_either():
    data, models = returns(items="abc"), {"own": DrawsForTheBatch()}
    part = backtest(models, data[["b"]], windows=32)
    assert_same_forecasts(part, backtest(models, data, windows=32).select(items="b"))


def test_such_a_model_is_not_moved_by_the_order_of_the_series_or_a_restart(tmp_path):
    data, models = returns(items=[f"s{number}" for number in range(25)]), {"own": DrawsForTheBatch()}
    first = backtest(models, data, windows=10, out=tmp_path).in_memory()
    (tmp_path / "forecasts/000/000001.parquet").unlink()
    for out in (None, tmp_path):
        assert_same_forecasts(backtest(models, data.iloc[:, ::-1], windows=10, out=out), first)


@pytest.mark.parametrize("as_frame", [True, False])
def test_delisted_and_just_listed_assets_are_named_and_the_rest_run(as_frame):
    data = returns(200, ["a", "b", "delisted", "new"])
    data.iloc[30:, 2] = data.iloc[:-3, 3] = np.nan
    if not as_frame:
        columns = {name: column.dropna().to_period() for name, column in data.items()}
        data = [{"item_id": name, "start": each.index[0], "target": each.to_numpy()} for name, each in columns.items()]
        assert backtest({"ewma": ge.models.Ewma(4)}, data).items == ("a", "b", "delisted")
        with pytest.raises(ge.InputError, match=r"own_cutoffs=True.*delisted"):
            backtest({"garch": ge.models.Garch(4)}, data)
        return
    panel = backtest({"garch": ge.models.Garch(4)}, data)
    assert panel.items == ("a", "b")
    assert {why.rpartition(" ")[2]: count for why, count in panel.about.excluded.items()} == {
        "(new)": 6,
        "(delisted)": 6,
    }


def test_a_series_that_ends_early_gets_fits_of_its_own(tmp_path):
    with pytest.warns(UserWarning, match=r"end before the others \(s1\)"):
        backtest({"m": Remembers()}, clock([296, 100, 296]), refit_every=3, out=tmp_path)
    with pytest.warns(UserWarning, match="own_cutoffs=True"):
        panel = backtest({"m": Remembers()}, clock([300, 100, 300]), refit_every=3, out=tmp_path)
    assert panel.select(items="s1").samples("m")[:, 0, 0].tolist() == [75] * 3 + [87] * 3
    assert panel.select(items="s0").samples("m")[:, 0, 0].tolist() == [271] * 3 + [283] * 3 + [295]
