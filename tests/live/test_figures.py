import json

import numpy as np
import pandas as pd
import pytest
from gluonts.model.forecast import QuantileForecast
from gluonts.model.predictor import Predictor
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import gluonts_eval as ge
from gluonts_eval.live import holdings
from gluonts_eval.live.holdings import tail_figures
from tests.live.helpers import DATA, make_run


def spread(values, steps):
    """Of the sum under EWMA, whose steps are normal and independent."""
    values = values.dropna().to_numpy()
    return np.sqrt(steps * np.average(values[::-1] ** 2, weights=0.97 ** np.arange(len(values))))


@pytest.mark.parametrize(("amount", "factor", "unit"), [(5e5, 1, ""), (-5e5, 100, "%")])
@pytest.mark.slow
def test_bands_and_money_equal_the_lognormal_formulas(amount, factor, unit, tmp_path):
    data, prices = 5 * DATA, 100 * np.exp(5 * DATA.cumsum())
    make_run(tmp_path, data=factor * data[:300], is_return=True, unit=unit)
    outlook = ge.forecast(tmp_path, factor * data[:310], prices=prices, hold={"a": amount})

    last, sigma = outlook.at_the_end.set_index("item").loc["b"], spread(data["b"][:310], 4)
    assert last["time"] == pd.Period(DATA.index[313], "h")
    assert last["total_low"] == pytest.approx(factor * sigma * norm.ppf(0.05), rel=0.03)
    assert last["price_high"] == pytest.approx(prices["b"].iloc[309] * np.exp(last["total_high"] / factor))
    assert len(outlook.risk) == 4
    for row in outlook.risk.itertuples():
        sigma, z = np.sign(amount) * spread(data["a"][:310], row.steps), norm.ppf(row.level)
        var = amount * (1 - np.exp(-sigma * z))
        es = amount * (1 - np.exp(sigma**2 / 2) * norm.cdf(-z - sigma) / (1 - row.level))
        assert abs(row.var - var) < 4 * row.var_error < 0.06 * var
        assert abs(row.es - es) < 4 * row.es_error < 0.06 * es
    as_json = json.loads(outlook.to_json())
    assert as_json["risk"][0]["var"] == pytest.approx(outlook.risk["var"][0])
    assert (len(as_json["bands"]), as_json["origin"]) == (8, "2024-01-13 22:00")
    assert "expected shortfall" in repr(outlook)


def test_only_the_model_in_use_gets_further_paths(tmp_path, few_paths, monkeypatch):
    for name, value in {"FEWEST_BATCHES": 2, "MOST_BATCHES": 4, "STANDARD_ERROR": 1e-6}.items():
        monkeypatch.setattr(holdings, name, value)
    make_run(tmp_path, {"a": ge.models.Ewma(4), "b": ge.models.Ewma(4, 0.9)})
    paths = ge.forecast(tmp_path, DATA, hold={"a": 1e5}, use="b").risk.groupby("model")["paths"].first()
    assert paths["b"] == 2 * paths["a"]


def test_holdings_that_move_together_add_up_or_hedge(tmp_path, few_paths):
    data = DATA.assign(b=DATA["a"] + 0.1 * DATA["b"])
    make_run(tmp_path, data=data[:300])
    for sign, (least, most) in {1: (0.95, 1.03), -1: (0.02, 0.15)}.items():
        risk = ge.forecast(tmp_path, data, hold={"a": 1e5, "b": sign * 1e5}, var_levels=[0.99]).risk
        var = risk.pivot(index="steps", columns="holding", values="var")
        assert (var["portfolio"] / (var["a"] + var["b"])).between(least, most).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", [None, "isotonic"])
def test_the_stated_sampling_error_is_the_real_one(method, tmp_path, monkeypatch):
    from gluonts_eval.live import sampling as drawing

    data = ge.log_returns(ge.datasets.btc_hourly())[-3000:]
    make_run(
        tmp_path, {"garch": ge.models.Garch(24)}, data, prediction_length=24, stride=25, windows=60, num_samples=500
    )
    derive, risks = drawing.derive_seed, []
    for seed in range(20):
        monkeypatch.setattr(drawing, "derive_seed", lambda *keys, seed=seed: derive(seed, *keys))
        risks.append(ge.forecast(tmp_path, data, hold={data.columns[0]: 5e5}, recalibrate=method).risk)
    figures = pd.concat(risks).groupby(["steps", "level"])
    for name in ("var", "es"):
        print(method, name, (figures[name].std() / figures[name].mean()).max(), figures[name].agg(["min", "max"]))
        assert (figures[name].std() / figures[name].mean()).max() < 0.02
        assert (figures[name].std() / figures[f"{name}_error"].mean()).between(0.5, 1.6).all()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e6, 1e6), min_size=119, max_size=119))
def test_the_shortfall_is_the_mean_of_the_worst_losses(losses):
    [(var, es)] = tail_figures(np.array(losses), np.array([0.95]))
    assert var <= es + 1e-6
    assert es == pytest.approx(np.sort(losses)[-5:].mean(), abs=1e-2)


class TooNarrow(ge.models.Ewma):
    def paths(self, *arguments):
        return 0.3 * super().paths(*arguments)[0], ""


@pytest.mark.slow
def test_a_repair_widens_the_bands_and_sees_nothing_after_the_origin(tmp_path, few_paths):
    models = {"narrow": TooNarrow(4)}
    make_run(tmp_path, models, windows=40)
    raw = ge.forecast(tmp_path, DATA[:310], models=models)
    repaired = ge.forecast(tmp_path, DATA[:310], models=models, recalibrate="temperature")
    assert (repaired.table["high"] / raw.table["high"]).between(2, 5).all()
    ge.forecast(tmp_path, pd.concat([DATA[:310], 5 * DATA[310:]]), models=models)
    again = ge.forecast(tmp_path, DATA[:310], models=models, recalibrate="temperature")
    pd.testing.assert_frame_equal(again.table, repaired.table)
    assert ge.load(tmp_path / "journal").models == ("narrow", "narrow (temperature)")


class Quantiles(Predictor):
    def predict(self, dataset):
        for entry in dataset:
            values = np.array([[-0.02], [0], [0.02]]).repeat(4, axis=1)
            yield QuantileForecast(values, entry["start"] + len(entry["target"]), ["0.05", "0.5", "0.95"])


def test_quantiles_are_neither_summed_nor_stretched_to_other_levels(tmp_path):
    models = {"q": Quantiles(4)}
    make_run(tmp_path, models)
    outlook = ge.forecast(tmp_path, DATA, models=models, hold={"a": 1})
    assert outlook.table["high"].eq(0.02).all()
    assert outlook.table["total_high"].notna().tolist() == [True, False, False, False] * 2
    assert (len(outlook.risk), "needs sample paths" in " ".join(outlook.notes)) == (0, True)
    assert ge.forecast(tmp_path, DATA, models=models, level=0.99).table["high"].isna().all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_model_without_a_total_stands_quietly_beside_the_one_in_use(tmp_path, few_paths):
    models = {"ewma": ge.models.Ewma(4), "q": Quantiles(4)}
    make_run(tmp_path, models)
    outlook = ge.forecast(tmp_path, DATA, models=models, use="ewma")
    assert sum(str(block).startswith("q: ") for block in outlook.blocks()) == 1


def test_uneven_series(tmp_path, few_paths):
    data = DATA.assign(flat=0.0, late=DATA["a"][305:], stopped=DATA["b"][:302], empty=np.nan)
    make_run(tmp_path, data=data[:300].drop(columns=["late", "empty"]))
    prices = np.exp(data.cumsum())
    outlook = ge.forecast(tmp_path, data[:312], prices=prices, hold={"a": 100, "flat": 100})
    last, notes = outlook.at_the_end.set_index("item"), " ".join(outlook.notes)
    assert last["price_low"].isna().to_dict() == dict.fromkeys(["a", "b", "flat", "late"], False) | {"stopped": True}
    assert ("no values for stopped after 2024-01-13 13:00" in notes, "no forecast for empty" in notes) == (True, True)
    assert outlook.risk.query("holding == 'flat'")["es"].eq(0).all()
    ge.forecast(tmp_path, data[:320])
    assert ge.score(ge.load(tmp_path / "journal")).table["crps"].notna().all()


def test_closed_hours_add_nothing_and_a_weekend_forecast_is_live(tmp_path, set_clock, few_paths):
    index = pd.date_range("2024-01-01", "2024-03-01 23:00", freq="D")
    data = pd.DataFrame({"a": DATA["a"][: len(index)].where(index.dayofweek < 5).to_numpy()}, index.to_period("D"))
    make_run(tmp_path, data=data, windows=2)
    set_clock("2024-03-03 12:00")
    outlook = ge.forecast(tmp_path, data, hold={"a": 100})
    assert (outlook.live, set(outlook.risk["steps"])) == (True, {3, 4})
    assert outlook.table["total_high"].gt(0).tolist() == [False, False, True, True]


def test_series_that_are_not_returns_and_end_apart(tmp_path, few_paths):
    def entries(stop):
        start = pd.Period("2024-01-01", "h")
        return [{"item_id": n, "start": start, "target": 50 + np.arange(stop - lag) % 24.0} for n, lag in ends.items()]

    ends = {"a": 0, "b": 7}
    make_run(tmp_path, {"naive": ge.models.SeasonalNaive(4)}, entries(200))
    outlook = ge.forecast(tmp_path, entries(210))
    assert outlook.table["median"].tolist() == [68, 69, 70, 71, 61, 62, 63, 64]
    with pytest.raises(ge.InputError, match="needs a run on returns"):
        ge.forecast(tmp_path, entries(210), hold={"a": 1})
    ge.forecast(tmp_path, entries(220))
    assert ge.load(tmp_path / "journal").observed.tolist() == [[68, 69, 70, 71], [61, 62, 63, 64]]
