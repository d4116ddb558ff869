from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from tests.helpers import close, gaussian_panel, panel_of


def test_select(rng):
    panel = gaussian_panel(rng, a=(0, 1), b=(0, 2))
    part = panel.select(models="b", items=[0, "2"], start="2024-01-02", end="2024-01-03", horizon=[2, 4])
    assert (part.models, part.items, len(part.origins), part.about.steps) == (("b",), ("0", "2"), 12, (2, 4))
    np.testing.assert_array_equal(part.samples("b")[0], panel.samples("b")[6, :, 1::2])
    for wrong in ({"models": "c"}, {"items": []}, {"start": "2030"}, {"horizon": 5}, {"end": "soon"}):
        with pytest.raises(ge.InputError):
            panel.select(**wrong)


def test_cumulative_sums_paths_and_a_gap_spoils_what_follows(rng):
    y, x = np.array([[[1, 2, np.nan, 4]]]), rng.normal(size=(1, 1, 5, 4))
    panel = panel_of(y, {"m": x})
    np.testing.assert_array_equal(panel.cumulative().observed, [[1, 3, np.nan, np.nan]])
    assert panel.cumulative().samples("m") == close(x[0].cumsum(axis=-1))
    assert panel.total().samples("m") == close(x[0].sum(axis=-1, keepdims=True))
    for twice in (panel.cumulative(), panel.select(horizon=[2, 3])):
        with pytest.raises(ge.InputError, match="original panel"):
            twice.cumulative()


def test_combine_keeps_shared_cases_and_counts_the_rest(rng):
    panel = gaussian_panel(rng, a=(0, 1), b=(0, 2))
    later = panel.select(models="a", start=panel.origins[10]).take(np.arange(150)[::-1])
    both = ge.Panel.combine(raw=panel, later=later)
    assert both.models == ("a (raw)", "b (raw)", "later")
    assert dict(both.about.excluded) == {"not in every combined panel": 30}
    np.testing.assert_array_equal(both.samples("later"), both.samples("a (raw)"))


def test_combine_refuses_what_does_not_belong_together(rng):
    panel = gaussian_panel(rng)
    others = {
        "Label them": panel,
        "different outcomes for 0 at": gaussian_panel(rng, b=(0, 1)),
        "cumulative": panel.cumulative(),
    }
    for message, other in others.items():
        with pytest.raises(ge.InputError, match=message):
            ge.Panel.combine(panel, other)


def test_own_regimes_by_origin_or_by_case(rng):
    panel = gaussian_panel(rng)
    labels = pd.Series(np.where(np.arange(60) < 20, "bull", "bear"), panel.origins.to_timestamp())
    assert ge.score(panel.with_regimes(labels), by="regime").table.set_index("regime")["n"].to_dict() == {
        "bear": 480,
        "bull": 240,
    }
    by_case = pd.Series(np.arange(180) // 60, panel.cases.index)[::-1]
    assert list(panel.with_regimes(by_case).cases["regime"][::60]) == ["0", "1", "2"]
    with pytest.raises(ge.InputError, match="no label for 0 at 2024-01-01 00:00"):
        panel.with_regimes(labels[1:])


def test_turbulence_is_recognised_only_after_it_began(rng):
    y = np.sign(rng.normal(size=(1, 40, 24))) * np.r_[np.linspace(2, 1, 30), np.full(10, 9)][:, None]
    regimes = panel_of(y, {"m": np.zeros((1, 40, 1, 24))}, is_return=True).cases["regime"]
    assert list(regimes) == ["unknown"] + ["calm"] * 30 + ["turbulent"] * 9


def with_facts(panel, model, **facts):
    """As a backtest would leave it."""
    forecasts = replace(panel.contents.forecasts[model], notes=(f"note of {model}",), record={"cutoffs": [model]})
    return ge.Panel(panel.contents._replace(forecasts={model: forecasts}, about=replace(panel.about, **facts)))


def test_combine_and_rename_lose_no_record(rng):
    panel = gaussian_panel(rng, a=(0, 1), b=(0, 2))
    first = with_facts(panel, "a", excluded={"late": 2}, failures={"x": "no memory"})
    second = with_facts(panel, "b", excluded={"late": 5}, failures={"x": "diverged"}).with_labels(size=["s"] * 180)
    second = ge.Panel(second.contents._replace(cases=second.contents.cases.assign(closed="")))
    for both in (ge.Panel.combine(first, second).rename({"a": "c", "b": "d"}), ge.Panel.combine(c=first, d=second)):
        assert sorted(both.about.excluded.values()) == [2, 5]
        assert sorted(both.failures.values()) == ["diverged", "no memory"]
        kept = {name: (model.notes, model.record["cutoffs"]) for name, model in both.contents.forecasts.items()}
        assert kept == {"c": (("note of a",), ["a"]), "d": (("note of b",), ["b"])}
        assert both.labels == ("size",)
        assert "closed" in both.contents.cases


def test_combine_takes_the_unit_and_scale_that_a_panel_states(rng):
    y, x = rng.normal(size=(1, 30, 4)), rng.normal(size=(1, 30, 5, 4))
    plain, returns = panel_of(y, {"a": x}), panel_of(y, {"b": x}, is_return=True)
    power = panel_of(y, {"c": x}, unit="MW", season=2)
    for stated in (returns, power):
        both = ge.Panel.combine(plain, stated)
        assert (both.about.unit, both.about.is_return) == (stated.about.unit, stated.about.is_return)
        pd.testing.assert_frame_equal(both.cases, stated.cases)
    for other in (power, panel_of(y, {"c": x}, is_return=True, unit="%")):
        with pytest.raises(ge.InputError, match="differ in unit"):
            ge.Panel.combine(returns, other)


def test_a_repairs_warm_up_is_counted_once_beside_the_raw_model():
    raw = ge.datasets.example_panel().select(models="good")
    repaired = ge.recalibrate(raw, method="temperature")
    both = ge.Panel.combine(raw=raw, repaired=repaired)
    assert dict(both.about.excluded) == {"used only to learn the repair": len(raw) - len(repaired)}
