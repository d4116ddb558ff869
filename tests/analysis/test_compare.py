import numpy as np
import pytest
from scipy.stats import ttest_rel
from statsmodels.stats.multitest import multipletests

import gluonts_eval as ge
from benchmarks import comparison
from benchmarks.designs import Design
from tests.helpers import close, drawn, gaussian_panel, gaussian_quantiles, panel_of

LOSSES = {
    "crps": lambda y, x: ge.stats.crps_samples(y, x, fair=True),
    "absolute": lambda y, x: np.abs(np.median(x, axis=-1) - y),
    "squared": lambda y, x: (x.mean(axis=-1) - y) ** 2,
    "pinball": lambda y, x: ge.stats.pinball_loss(y, np.sort(x)[..., 3::4], np.arange(1, 10) / 10).mean(axis=-1),
    "interval": lambda y, x: ge.stats.interval_score(y, np.sort(x)[..., 1], np.sort(x)[..., -2], level=0.9),
    "tail": lambda y, x: ge.stats.crps_weighted(y, x, upper=-1, fair=True),
    "qlike": lambda y, x: np.log(x.var(axis=-1, ddof=1)) + (y - x.mean(axis=-1)) ** 2 / x.var(axis=-1, ddof=1),
}


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_is_the_array_test_on_means_per_origin(name, rng):
    y, x = rng.normal(size=(3, 60, 4)), rng.normal(size=(2, 3, 60, 39, 4))
    panel, losses = panel_of(y, {"a": x[0], "b": x[1]}, stride=2), LOSSES[name](np.array([y, y]), x.swapaxes(3, 4))
    expected = ge.stats.diebold_mariano(*losses.mean(axis=(1, 3)), horizon=2)
    for loss in (name, LOSSES[name]):
        row = ge.compare(panel, loss=loss, below=-1 if loss == "tail" else None).table.iloc[0]
        ours = row[["difference", "ci_low", "ci_high", "statistic", "p_value"]].tolist()
        assert ours == close(
            [expected.estimate, expected.ci_low, expected.ci_high, expected.statistic, expected.p_value]
        )
        assert row["win_rate"] == close((losses[0].sum(axis=-1) < losses[1].sum(axis=-1)).mean())
        assert row["relative_gain"] == close(1 - losses[0].mean() / losses[1].mean())


def test_verdicts_baselines_and_the_leaderboard(rng):
    panel = gaussian_panel(rng, twin=(0, 1), good=(0, 1), bad=(1, 1))
    result = ge.compare(panel, baseline="good")
    assert result.table[["model", "verdict"]].to_numpy().tolist() == [
        ["twin", "cannot be told apart"],
        ["bad", "worse"],
    ]
    assert result.table["detectable"][0] > abs(result.table["difference"][0])
    assert result.leaderboard.set_index("model")["in_confidence_set"].to_dict() == {
        "twin": True,
        "good": True,
        "bad": False,
    }
    assert list(ge.compare(panel).table["verdict"]) == ["cannot be told apart", "better", "better"]


@pytest.mark.parametrize(("adjust", "theirs"), [("holm", "holm"), ("bonferroni", "bonferroni"), ("bh", "fdr_bh")])
def test_verdicts_use_p_values_adjusted_over_all_rows(adjust, theirs, rng):
    table = ge.compare(
        gaussian_panel(rng, (2, 60, 12), a=(0, 1), b=(0.25, 1), c=(0, 1)), by="horizon", adjust=adjust
    ).table
    assert list(table["p_adjusted"]) == close(multipletests(table["p_value"], method=theirs)[1])
    assert (table["verdict"].isin(["better", "worse"]) == (table["p_adjusted"] < 0.05)).all()
    assert (table["p_value"] < 0.05).sum() > (table["p_adjusted"] < 0.05).sum()


def test_min_effect_separates_real_from_worthwhile(rng):
    panel = gaussian_panel(rng, a=(0, 1), b=(1, 1), twin=(0, 1))
    gap = -ge.compare(panel).table["difference"][0]
    found = [ge.compare(panel, min_effect=factor * gap).table["verdict"][0] for factor in (0.1, 1, 5)]
    assert found == ["better", "better, perhaps by too little to matter", "better, by too little to matter"]
    assert ge.compare(panel, min_effect=0.1).table["verdict"][1] == "equivalent"


def test_identical_models_and_a_constant_gap(rng):
    y = rng.normal(size=(1, 30, 2))
    table = ge.compare(
        panel_of(y, {"a": y[:, :, None] + 1, "b": y[:, :, None] + 1, "c": y[:, :, None] + 4}), baseline="a"
    ).table
    assert table.loc[0, ["difference", "p_value"]].tolist() == [0, 1]
    assert (table["difference"][1], table["verdict"][1]) == (pytest.approx(3), "constant gap with no variance")


def test_one_series_that_carries_the_loss_is_named_until_scaled(rng):
    size = np.array([1, 1, 1000])[:, None, None]
    panel = panel_of(
        size * rng.normal(size=(3, 40, 4)),
        {m: size[..., None] * rng.normal(size=(3, 40, 30, 4)) for m in "ab"},
        items="xyz",
    )
    assert "z carries 100% of the loss" in ge.compare(panel, scaled=False).summary[-1]
    scaled = ge.compare(panel, scaled=True)
    assert "carries" not in repr(scaled)
    assert scaled.table["loss"][0] == close(ge.score(panel).table["crps_scaled"][0])
    assert scaled.table["n"][0] == 480


@pytest.mark.parametrize("samples", [50, 500])
def test_a_model_does_not_lose_to_its_own_exact_quantiles(samples, rng):
    y, levels = rng.normal(size=(5, 200, 12)), [0.1, 0.5, 0.9]
    models = {
        "paths": rng.standard_normal((5, 200, samples, 12), np.float32),
        "exact": gaussian_quantiles(y.shape, levels),
    }
    result = ge.compare(panel_of(y, models, levels={"exact": levels}))
    assert abs(result.table["relative_gain"][0]) < 0.005
    assert (result.loss, result.table["verdict"][0]) == ("pinball loss", "cannot be told apart")


@pytest.mark.parametrize("loss", ["crps", "squared", "absolute"])
def test_few_samples_are_no_handicap(loss, rng):
    models = {"few": rng.normal(size=(5, 200, 10, 12)), "many": rng.standard_normal((5, 200, 300, 12), np.float32)}
    assert abs(ge.compare(panel_of(rng.normal(size=(5, 200, 12)), models), loss=loss).table["relative_gain"][0]) < 0.015


def test_what_cannot_be_compared_is_refused(rng):
    y, grids = rng.normal(size=(1, 30, 2)), {"a": [0.1, 0.9], "b": [0.2, 0.8]}
    disjoint, pair = (
        panel_of(y, {m: gaussian_quantiles(y.shape, g) for m, g in grids.items()}, levels=grids),
        gaussian_panel(rng, a=(0, 1), b=(0, 0)),
    )
    cases = [
        (disjoint, {}, "share no bounded quantile level"),
        (pair.select(models="a"), {}, "needs two models"),
        (pair, {"loss": "qlike"}, 'QLIKE of model "b"'),
        (pair, {"loss": "tail"}, "needs a threshold"),
        (pair, {"loss": lambda y, x: y.mean()}, "one loss a cell"),
        (pair, {"baseline": "c"}, "Choose from"),
    ]
    for panel, options, message in cases:
        with pytest.raises(ge.InputError, match=message):
            ge.compare(panel, **options)


def test_follow_up_tests_and_plots(rng):
    result = ge.compare(gaussian_panel(rng, a=(0, 1), b=(1, 1), c=(0, 1)))
    assert result.sensitivity()["p_value"][0] == close(result.table["p_value"][0])
    assert result.conditional().p_value < 0.01 < result.conditional("a", "c").p_value
    assert result.fluctuation(baseline="b").details["reject"]
    for plot in (result.plot_matrix, result.plot_horizon, result.plot_cumulative):
        assert "fair CRPS" in drawn(plot())
    assert "Autocorrelation" in drawn(result.plot_autocorrelation())


def test_clark_west_on_a_panel_is_not_fooled_by_sampling_noise(rng):
    signal = rng.normal(0, 0.3, (5, 100, 4))
    draws = rng.normal(size=(3, 5, 100, 10, 4))
    panel = panel_of(
        signal + rng.normal(size=signal.shape),
        {"small": draws[0], "same": draws[1], "large": draws[2] + signal[:, :, None]},
    )
    assert ge.compare_nested(panel, model="large", baseline="small").p_value < 0.001
    assert ge.compare_nested(panel, model="same", baseline="small").p_value > 0.05


STUDIES = [(str(d), d, {}) for d in (Design(30, 24), Design(120, 6), Design(240, 1, levels=True))] + list(
    comparison.further_designs()
)[1:4]


@pytest.mark.parametrize(("name", "design", "options"), STUDIES, ids=[study[0] for study in STUDIES])
def test_false_alarms_stay_near_five_percent(name, design, options):
    alarms, power = comparison.study(design, 500, rivals=False, **options)["default"]
    assert 0.02 <= alarms <= 0.08
    assert power > (0.02 if design.levels else 0.2)


def test_the_textbook_test_fails_on_the_same_runs():
    assert comparison.study(Design(30, 24), 100)["t test"][0] > 0.35


def test_the_confidence_set_keeps_equal_models():
    assert comparison.confidence_set(Design(120, 6), 150)[0] >= 0.85


def test_samples_of_counts_do_not_beat_the_true_quantiles(rng):
    y, exact = rng.poisson(0.3, (10, 200, 4)), np.broadcast_to([[0], [0], [1]], (10, 200, 3, 4))
    panel = panel_of(
        y, {"samples": rng.poisson(0.3, (10, 200, 100, 4)), "exact": exact}, levels={"exact": [0.1, 0.5, 0.9]}
    )
    assert ge.compare(panel).table["verdict"][0] == "cannot be told apart"
    with pytest.raises(ge.InputError, match="needs a mean"):
        ge.compare(panel, loss="squared")
    assert list(ge.score(panel).table["rmse"].isna()) == [False, True]


def on_one_window(rng, series, gap):
    """The series move together, and one model is a little better on most of them."""
    observed = 2 * rng.normal(size=(1, 1, 12)) + rng.normal(size=(series, 1, 12))
    errors = {"a": np.zeros((series, 1, 1, 12)), "b": gap * rng.normal(size=(series, 1, 1, 12))}
    return panel_of(observed, errors)


def test_a_lead_across_series_alone_is_ahead_in_every_output(rng):
    panel = on_one_window(rng, 200, 0.7)
    result = ge.compare(panel, loss="mae", scaled=False)
    row, each = (
        result.table.iloc[0],
        ge.score(panel, by="item").table.pivot(index="item", columns="model", values="mae"),
    )
    assert (row["outcome"], row["limited_by"], row["p_adjusted"] > 0.05) == ("ahead", "windows", True)
    assert row["p_series"] == pytest.approx(ttest_rel(each["a"], each["b"]).pvalue)
    assert row["series_won"] == pytest.approx((each["a"] < each["b"]).mean())
    assert result.leaderboard[["outcome", "in_confidence_set"]].iloc[1].tolist() == ["behind", True]
    assert ("dagger" in result.to_latex(), "underline" in result.to_latex()) == (True, False)


def test_where_windows_vary_more_than_series_allow_the_windows_decide(rng):
    observed = rng.normal(size=(60, 4, 12))
    # Each model's error of the day is the same for all series, which no single window can reveal.
    errors = {"a": np.array([0, 0, 0, 1.2]), "b": np.array([0.9, 0.9, 0.9, 0])}
    models = {name: np.broadcast_to(own[:, None, None], (60, 4, 1, 12)) for name, own in errors.items()}
    row = ge.compare(panel_of(observed, models), loss="mae").table.iloc[0]
    assert (row["across"], row["outcome"] != "better", row["p_series"] < 0.001) == ("origins", True, True)
