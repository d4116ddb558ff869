import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import gluonts_eval as ge
from tests.helpers import ROOT, close, drawn, gaussian_panel, gaussian_quantiles, panel_of

FAULTS = {"too high": (1.2, 1), "too low": (-1.2, 1), "too narrow": (0, 0.3), "too wide": (0, 3)}
DECILES = np.arange(1, 10) / 10


def planted(seed=0, sizes=(1, 1, 1, 1, 1, 1), windows=10):
    """Four series with the fault that they are named for, and two sound ones."""
    rng, names = np.random.default_rng(seed), [*FAULTS, "sound", "fine"]
    mean, spread = np.array([*FAULTS.values(), (0, 1), (0, 1)]).T[..., None, None, None]
    size, noise = np.reshape(sizes, (-1, 1, 1)), rng.standard_normal((6, windows, 50, 12))
    models = {"model": size[..., None] * (mean + spread * noise), "ideal": size[..., None] * noise}
    history = size[:, 0] * rng.standard_normal((6, 300))
    return panel_of(size * rng.standard_normal((6, windows, 12)), models, items=names, history=history)


def test_planted_faults_are_named_and_sound_series_are_not_blamed():
    for seed in range(10):
        reasons = ge.worst(planted(seed), model="model").table.set_index("item")["reason"]
        assert reasons.to_dict() == {name: name for name in FAULTS} | dict.fromkeys(["sound", "fine"], "no clear fault")


def test_losses_and_shares_match_the_definition():
    panel = planted()
    losses = {}
    for model in panel.models:
        draws = panel.samples(model)
        pairs = np.abs(draws[:, :, None] - draws[:, None]).sum(axis=(1, 2)) / (50 * 49)
        crps = np.abs(draws - panel.observed[:, None]).mean(axis=1) - pairs / 2
        losses[model] = pd.Series(crps.mean(axis=1), panel.cases.index)

    table, expected = ge.worst(panel, model="model", by="window", n=7).table, losses["model"].nlargest(7)
    assert list(zip(table["item"], table["origin"], strict=True)) == list(expected.index)
    assert table["share"].to_numpy() == close(expected / losses["model"].sum(), 1e-5)

    gaps = losses["model"] - losses["ideal"]
    table, expected = ge.worst(panel, baseline="ideal").table, gaps.groupby("item").mean().nlargest(4)
    assert table["difference"].to_numpy() == close(expected, 1e-5)
    assert table["share"].to_numpy() == close(expected / expected.sum(), 1e-5)
    assert list(table["origin"]) == [gaps[item].idxmax() for item in expected.index]


@pytest.mark.parametrize("loss", ["mase", "wql", "rmse", "interval", "qlike"])
def test_any_loss_gives_the_figures_of_compare(loss):
    panel = planted()
    expected = ge.compare(panel, baseline="ideal", loss=loss, by="item").table.set_index("item")
    table = ge.worst(panel, baseline="ideal", loss=loss).table.set_index("item")
    columns = ["loss", "baseline_loss", "difference"]
    assert set(table.index) == set(expected.index[expected["difference"] > 0]) != set()
    assert table[columns].to_numpy() == close(expected.loc[table.index, columns])


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.permutations([1e-3, 1, 10, 1e3, 1e4, 1e6]))
def test_size_decides_only_when_asked(sizes):
    panel, even = planted(sizes=sizes), ge.worst(planted(), model="model", scaled=True).table
    table = ge.worst(panel, model="model").table
    assert list(table["item"]) == list(even["item"])
    assert table["share"].to_numpy() == close(even["share"], 1e-5)
    assert ge.worst(panel, model="model", scaled=False).table["item"][0] == panel.items[np.argmax(sizes)]


def test_a_right_forecast_of_rare_counts_is_not_called_too_low():
    rng = np.random.default_rng(0)
    panel = panel_of(rng.poisson(0.3, (3, 30, 8)), {"right": rng.poisson(0.3, (3, 30, 50, 8))})
    assert set(ge.worst(panel).table["reason"]) == {"no clear fault"}


def test_one_disaster_names_the_reason_and_is_drawn_with_its_past():
    rng = np.random.default_rng(0)
    observed = rng.standard_normal((2, 20, 6))
    observed[1, 12] += 100
    panel = panel_of(observed, {"m": rng.standard_normal((2, 20, 50, 6))}, items=["calm", "$hit$"])
    found = ge.worst(panel, scaled=False)
    assert tuple(found.table.loc[0, ["item", "origin", "reason"]]) == ("$hit$", panel.origins[12], "too low")
    figure = found.plot()
    assert "\\$hit\\$ at 2024-01-04 00:00\ntoo low" in drawn(figure)
    past, *_, outcome = figure.axes[0].lines
    assert past.get_ydata() == close(observed[1, 4:12].ravel())
    assert outcome.get_ydata() == close(observed[1, 12])


def test_unobserved_series_are_counted_and_not_listed():
    rng, sizes = np.random.default_rng(0), np.array([1, 1000, 0, 1])[:, None, None]
    observed = sizes * rng.standard_normal((4, 1, 8))
    observed[3] = np.nan
    history = sizes[:, 0] * rng.standard_normal((4, 99))
    items = ["small", "large", "flat", "lost"]
    found = ge.worst(panel_of(observed, {"m": rng.standard_normal((4, 1, 30, 8))}, items=items, history=history))
    assert set(found.table["item"]) == {"small", "large"}
    assert "left out: flat" in found.notes[-2]
    assert "8 of 32 outcomes" in found.notes[-1]


def test_a_baseline_that_knows_more_is_sharper():
    rng = np.random.default_rng(0)
    signal, noise = rng.standard_normal((2, 40, 4)), rng.standard_normal((2, 40, 50, 4))
    models = {"blind": 1.04 * noise, "informed": signal[:, :, None] + 0.3 * noise}
    panel = panel_of(signal + 0.3 * rng.standard_normal(signal.shape), models)
    assert set(ge.worst(panel, baseline="informed").table["reason"]) == {"wider than the baseline"}
    never = ge.worst(panel, baseline="blind")
    assert never.table.empty
    with pytest.raises(ge.InputError, match="in none of 2 series"):
        never.plot()


def test_labels_group_and_one_series_lists_its_windows():
    panel = planted().with_labels(kind=dict.fromkeys(FAULTS, "bad") | {"sound": "ok", "fine": "ok"})
    assert list(ge.worst(panel, model="model", by="kind").table["kind"]) == ["bad", "ok"]
    assert ge.worst(panel.select(items="sound"), model="model", n=3).table["origin"].nunique() == 3


def test_a_loss_below_zero_has_no_shares():
    table = ge.worst(planted(sizes=[0.01] * 6), model="model", loss="qlike").table
    assert table["share"].isna().all()
    assert table["loss"].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "which model"),
        ({"model": "x"}, "not known"),
        ({"model": "ideal", "baseline": "ideal"}, "own baseline"),
        ({"model": "ideal", "by": "horizon"}, "not known"),
        ({"model": "ideal", "n": 0}, "at least 1"),
    ],
)
def test_doubtful_calls_are_refused(options, message):
    with pytest.raises(ge.InputError, match=message):
        ge.worst(planted(windows=1), **options)


def test_every_form_of_forecast_is_drawn_at_its_own_levels():
    rng, shape = np.random.default_rng(0), (1, 5, 4)
    models = {"paths": rng.standard_normal((1, 5, 99, 4)), "point": np.zeros((1, 5, 1, 4))}
    models["deciles"] = gaussian_quantiles(shape, DECILES)
    panel = panel_of(rng.standard_normal(shape), models, levels={"deciles": DECILES})
    figure = panel.plot("0", str(panel.origins[3]))
    assert [axes.get_title() for axes in figure.axes] == list(models)
    assert "deciles: median, 80% band and 60% band" in " ".join(drawn(figure).split())
    past, median, outcome = figure.axes[0].lines
    assert past.get_ydata() == close(panel.observed[:3].ravel())
    assert median.get_ydata() == close(np.median(panel.samples("paths")[3], axis=0), 1e-6)
    assert outcome.get_ydata() == close(panel.observed[3])
    assert len(panel.plot(ax=Figure().subplots()).axes[0].collections) == 4
    with pytest.raises(ge.InputError, match="5 windows of 0 start at 2024-01-01"):
        panel.plot(origin="2024-01-01")
    with pytest.raises(ge.InputError, match="No windows"):
        panel.plot(origin="2024-01-01 01:00")


def test_sums_continue_their_past_and_old_runs_draw_without_one():
    panel = gaussian_panel(np.random.default_rng(0), (1, 5, 4), options={"is_return": True})
    past, _, outcome = panel.cumulative().plot().axes[0].lines
    assert np.diff(np.r_[past.get_ydata(), outcome.get_ydata()]) == close(1e4 * panel.observed.ravel()[1:])
    old = ge.load(ROOT / "tests" / "store" / "stored_v1" / "saved")
    assert len(old.plot(models=old.models[0]).axes[0].lines) == 2


def test_plots_by_series_show_the_worst_and_mark_what_is_not_judged():
    rng = np.random.default_rng(0)
    observed, noise = rng.standard_normal((45, 30, 2)), rng.standard_normal((45, 30, 50, 2))
    observed[44] *= 6
    observed[43, 2:] = np.nan
    observed[43] += 5
    models = {"m": noise, "base": noise * observed.std(axis=(1, 2), where=np.isfinite(observed))[:, None, None, None]}
    both = panel_of(observed, {name: np.nan_to_num(draws) for name, draws in models.items()})
    panel = both.select(models="m")

    def first_rows(figure):
        assert "The worst 40 of 45 rows" in drawn(figure)
        return {label.get_text() for label in figure.axes[0].get_yticklabels()[:2]}

    assert first_rows(ge.score(panel, by="item").plot()) == {"m, 43", "m, 44"}
    assert "m, 44" in first_rows(coverage := ge.coverage(panel, by="item").plot())
    assert "m, 43 (not judged)" in drawn(coverage)
    assert "m vs base, 44" in first_rows(ge.compare(both, by="item", scaled=False).plot())
    assert ge.pit(panel, by="item").plot().axes[0].get_title().startswith("m, 44")
    assert ge.risk(panel, levels=[0.95]).plot().axes[0].get_title().endswith(" 44")
