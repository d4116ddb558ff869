"""Every column of a table gets a role, or is asked about."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gluonts_eval as ge

INPUTS = Path(__file__).parent / "inputs"
read = ge.Panel.from_frame


def coverage(panel, level=0.8):
    return ge.coverage(panel, levels=[level], by=None).table["coverage"].tolist()


def mae(panel):
    return ge.score(panel).table.set_index("model")["mae"].to_dict()


def outcomes(rows=24):
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-03-01", periods=rows)
    cutoffs = days[::6].repeat(6) - pd.Timedelta(days=1)
    return pd.DataFrame({"unique_id": "a", "ds": days, "cutoff": cutoffs, "y": 100 + rng.normal(size=rows)})


BASE = outcomes()
POINT = 100 + np.random.default_rng(1).normal(size=len(BASE)) / 4


@pytest.fixture(params=["path", "frame"])
def table(request):
    return lambda name: INPUTS / name if request.param == "path" else pd.read_csv(INPUTS / name)


@pytest.mark.parametrize("name", ["quantiles_ql", "quantiles_percent", "row_numbers", "chronos", "integer_times"])
def test_one_model_that_covers_what_it_promises(table, name):
    assert coverage(read(table(f"{name}.csv"))) == [0.8]


def test_value_and_predicted_are_ordinary_names_without_a_model_column(table):
    assert mae(read(table("outcome_named_value.csv"), observed="value")) == {"ETS": 2.5}
    assert mae(read(table("predicted_beside_models.csv"))) == {"predicted": 5.5, "ETS": 2.5}
    assert read(BASE.assign(Value=POINT, naive=100.0)).models == ("Value", "naive")
    assert read(BASE.rename(columns={"y": "predicted"}).assign(m=POINT), observed="predicted").models == ("m",)


def test_bounds_need_their_level(table):
    with pytest.raises(ge.InputError, match="interval="):
        read(table("prophet_bounds.csv"))
    raw = pd.read_csv(INPUTS / "prophet_bounds.csv")
    panel = read(table("prophet_bounds.csv"), interval=0.8)
    assert coverage(panel) == [pytest.approx(raw["y"].between(raw["yhat_lower"], raw["yhat_upper"]).mean())]
    assert "need interval=): yhat_lower, yhat_upper" in repr(read(raw, models=["yhat"]))
    parts = {f"{part}{side}": 1.0 for part in ("trend", "additive_terms", "rain") for side in ("", "_lower", "_upper")}
    assert read(raw.assign(**parts), interval=0.8).models == ("yhat",)


@pytest.mark.parametrize(
    "names",
    [
        ("m_q0.100", "m_q0.500", "m_q0.900"),
        ("p10", "p50", "p90"),
        ("M Q10", "M Q50", "M Q90"),
        ("10%", "50%", "90%"),
        ("q0.1", "median", "q0.9"),
        ("Lo 80", "Point Forecast", "Hi 80"),
        ("arima_lower_80", "ARIMA", "arima_upper_80"),
        ("m_80_lower", "m_mean", "m_80_upper"),
        ("m_0.1", "m_0.5", "m_0.9"),
        ("ETS-LO-80", "ETS", "ETS-HI-80"),
    ],
)
def test_spellings_of_quantiles(names):
    panel = read(BASE.assign(**{name: POINT + shift for name, shift in zip(names, (-1, 0, 1), strict=True)}))
    (model,) = panel.models
    assert panel.forms[model].levels == (0.1, 0.5, 0.9)
    np.testing.assert_allclose(panel.quantiles(model, [0.9]).ravel(), POINT + 1)


@pytest.mark.parametrize(
    ("extra", "why"),
    [
        ({"sales": BASE["y"]}, "equals the outcome"),
        ({"sales": BASE["y"].round(2)}, "equals the outcome"),
        ({"n": np.arange(24)[::-1] + 7}, "counts the rows"),
        ({"k": np.arange(24) % 6 + 1}, "counts the steps"),
        ({"k": np.arange(24) // 6}, "counts the windows"),
        ({"k": BASE["ds"].dt.dayofweek}, "counts the weekdays"),
        ({"m_top": POINT + 2}, 'always above "m"'),
        ({"band_a": POINT - 2, "band_b": POINT + 2}, "like a bound"),
        ({"worst": POINT - 3, "best": POINT + 3}, "like a bound"),
        ({"y_scaled": BASE["y"] - 100}, "on another scale"),
        ({"gap": BASE["y"] - POINT}, 'error of "m"'),
        ({"m_sigma": 1.0}, "parameter"),
        ({"std": 1.0}, "parameter"),
        ({"m_upper": POINT + 2}, "other is missing"),
        ({"m_q025": POINT - 2, "m_q975": POINT + 2}, "not clearly"),
        ({"ar_p1": POINT, "ar_p2": POINT + 0.1}, "named like a quantile"),
        ({"open": np.arange(24) % 5 == 0}, "only 0 and 1"),
        ({"rain": np.sin(np.arange(24))}, "far from the outcomes"),
        ({"price": POINT[::-1]}, "not named like a forecast"),
    ],
)
def test_what_may_not_be_a_model_is_asked_about(extra, why):
    frame, name = BASE.assign(m=POINT, **extra), next(iter(extra))
    with pytest.raises(ge.InputError, match=f'"{name}" .*{why}'):
        read(frame)
    assert name in repr(read(frame, models=["m"])).split("Not read")[1]
    assert read(frame, models=["m", name]).models == ("m", name)


def test_poor_and_plain_models_are_not_asked_about():
    models = {"zero": 0.0, "biased": BASE["y"] + 50, "rolling_mean": POINT, "model_a": POINT[::-1], "model_b": 100.0}
    assert read(BASE.assign(**models)).models == tuple(models)


def test_parameters_samples_and_copies_are_listed():
    frame = BASE.assign(actual=BASE["y"], index=range(24), **{"N": POINT, "N-lo-80": 99, "N-hi-80": 101, "N-scale": 1})
    panel = read(frame.assign(**{f"load_s{number}": POINT + number for number in range(3)}))
    assert [str(form) for form in panel.forms.values()] == ["3 quantiles from 0.1 to 0.9", "3 paths"]
    for line in ("(repeats y): actual", "(row numbers): index", "(parameters): N-scale", 'observed "y"'):
        assert line in repr(panel)
    with pytest.raises(ge.InputError, match="observed="):
        read(frame.assign(actual=1.0))


def test_columns_in_levels(tmp_path):
    frame = pd.read_csv(INPUTS / "two_level_columns.csv", header=[0, 1], index_col=0, parse_dates=True)
    frame["actual"] = np.arange(1.0, 11)
    frame.to_csv(tmp_path / "t.csv")
    assert coverage(read(frame)) == coverage(read(tmp_path / "t.csv")) == [0.8]
    columns = pd.MultiIndex.from_product([["load", "heat"], [0.8], ["lower", "upper"]])
    bounds = pd.DataFrame([[1.5, 9.5, 0, 1]] * 10, frame.index.to_period("D"), columns).assign(y=np.arange(1.0, 11))
    with pytest.raises(ge.InputError, match="variables or models"):
        read(bounds)
    assert coverage(read(bounds, models=["load"])) == [0.8]


def test_several_variables_become_items():
    frame = pd.read_csv(INPUTS / "chronos.csv")
    assert read(pd.concat([frame, frame.assign(target_name="heat")])).items == ("a/load", "a/heat")


def test_hubverse(table):
    panel = read(table("hubverse.csv"))
    assert (panel.models, coverage(panel), panel.about.steps) == (("team-a",), [0.5], (1, 2))
    assert "2 rows of type pmf" in repr(panel)
    rows = pd.read_csv(INPUTS / "hubverse.csv").query("output_type == 'quantile'")
    roles = {"item": "location", "time": "target_end_date", "origin": "reference_date", "observed": "observation"}
    assert coverage(read(rows, **roles)) == [0.5]
    own = rows.drop(columns="output_type").rename(columns={"model_id": "who", "output_type_id": "tau", "value": "v"})
    assert coverage(read(own, model="who", quantile="tau", value="v", **roles)) == [0.5]
    with pytest.raises(ge.InputError, match='"naive" has no role'):
        read(rows.assign(naive=3.0))


def test_samples_are_paths_only_if_their_numbers_run_through_the_window():
    long = BASE.merge(pd.DataFrame({"sample_id": range(3), "predicted": [99, 100, 101]}), "cross")
    assert read(long).forms["model"].paths
    apart = read(long.assign(sample_id=range(len(long)))).forms["model"]
    assert (apart.width, apart.paths) == (3, False)


def test_a_block_of_rows_for_each_model():
    blocks = [BASE.assign(model=name, mean=100, **{"0.1": 100 - w, "0.9": 100 + w}) for name, w in (("a", 9), ("b", 0))]
    assert coverage(read(pd.concat(blocks))) == [1, 0]


def test_levels_0_and_1_are_left_out_and_named(table):
    panel = read(table("levels_0_and_1.csv"))
    assert ge.score(panel, level=0.5).table["interval_score"].tolist() == [4]
    assert "levels 0 and 1" in repr(panel)
    assert read(BASE.assign(**{"0.0": 0, "0.5": POINT, "1.0": np.inf})).forms["model"].levels == (0.5,)


@pytest.mark.parametrize(
    "options", [{"sep": ";", "decimal": ","}, {"sep": "\t", "date_format": "%d/%m/%Y"}, {"date_format": "%b %d, %Y"}]
)
def test_tables_as_people_save_them(tmp_path, options):
    frame = BASE.assign(unique_id="007", m=POINT)
    text = frame.rename(columns={"ds": " DS ", "y": "Y", "unique_id": "Unique ID"}).to_csv(index=False, **options)
    (tmp_path / "t.csv").write_text(text + options.get("sep", ",") * 4 + "\n\n", encoding="utf-8-sig")
    frame.to_parquet(tmp_path / "t.parquet")
    for path in tmp_path.iterdir():
        pd.testing.assert_frame_equal(read(path).to_frame(), read(frame).to_frame())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"m": ["1,234"] * 24}, "decimals or thousands"),
        ({"m": ["1.5"] * 23 + ["oops"]}, '"oops"'),
        ({"unique_id": ["a"] * 23 + ["A"]}, "may be one series"),
        ({"ds": [*range(202401, 202413), *range(202501, 202513)], "cutoff": 202400}, "dates written as numbers"),
        ({"unique_id": ["a"] * 23 + [None]}, "empty in row 24"),
    ],
)
def test_unclear_cells_are_named(change, message):
    with pytest.raises(ge.InputError, match=message):
        read(BASE.assign(m=POINT).assign(**change))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.permutations(range(7)), st.permutations(range(24)), st.sampled_from(["model", "y", "a_q0.1", "x_lower", "p5"])
)
def test_own_tables_come_back_in_any_order_and_under_any_name(columns, rows, name):
    panel = read(BASE.assign(**{"m": POINT, "m-q0.2": POINT - 1})).rename({"m": name})
    back = read(panel.to_frame().iloc[rows, columns])
    assert back.forms == panel.forms
    assert mae(back) == pytest.approx(mae(panel), nan_ok=True)
