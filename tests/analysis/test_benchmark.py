import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gluonts_eval as ge
from benchmarks import papers as study
from gluonts_eval.panel.combining import as_seeds
from gluonts_eval.present.charts.critical_difference import tied_runs
from tests.helpers import close, gaussian_panel, panel_of

LOSSES = [[1, 2, 3], [2, 2, 1], [4, 1, 8], [0.5, 0.6, 0.4], [3, 2, 2], [10, 9, 30]]


def table_of(losses=LOSSES):
    wide = pd.DataFrame(losses, columns=list("abc")[: len(losses[0])], dtype=float).rename_axis("dataset")
    return wide.reset_index().melt("dataset", var_name="model", value_name="mase")


def changed(value, model="b"):
    table = table_of()
    return table.assign(mase=table["mase"].mask((table["model"] == model) & (table["dataset"] == 2), value))


def by_model(results, **options):
    return ge.benchmark(results, baseline="a", **options).table.set_index("model").sort_index()


def biased(seed, shape=(2, 40, 4), size=1, **biases):
    observed = size * np.random.default_rng(seed).standard_normal(shape)
    points = {name: np.full((*shape[:2], 1, shape[2]), size * bias, float) for name, bias in biases.items()}
    return panel_of(observed, points)


def test_figures_equal_those_that_fev_and_bencheval_give():
    table = by_model(table_of())
    assert list(table) == ["skill", "ci_low", "ci_high", "mean_rank", "win_rate", "in_confidence_set"]
    assert table["skill"].tolist() == close([0, 0.1565673346982508, -0.298793798338866])
    assert table["mean_rank"].tolist() == close([2.0833333333333335, 1.8333333333333333, 2.0833333333333335])
    assert table["win_rate"].tolist() == close([0.4583333333333333, 0.5833333333333334, 0.4583333333333333])


@pytest.mark.parametrize("copies", [1, 4])
def test_even_groups_give_the_paired_t_test_however_often_a_task_is_repeated(copies):
    table = table_of(LOSSES * copies)
    board = ge.benchmark(table.assign(group=table["dataset"] % 6), baseline="a")
    logs = np.log(LOSSES)
    expected, pair = stats.ttest_rel(logs[:, 1], logs[:, 0]), board.pairs.iloc[0]
    assert pair[["model", "baseline", "outcome"]].tolist() == ["b", "a", "tie"]
    assert pair[["p_value", "win_rate"]].tolist() == close([expected.pvalue, 3.5 / 6])
    assert pair[["ci_high", "ci_low"]].tolist() == close(list(1 - np.exp(expected.confidence_interval())))


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_order_of_rows_and_the_size_of_a_data_set_change_nothing(seed):
    rng = np.random.default_rng(seed)
    table = study.as_table(*study.scores(rng, 4, [3, 2, 2, 1, 1, 1], seeds=2, luck=0.05))
    other = table.assign(loss=table["loss"] * 8.0 ** table["dataset"]).sample(frac=1, random_state=seed)
    first, second = (ge.benchmark(each, baseline="0") for each in (table, other))
    pd.testing.assert_frame_equal(first.table, second.table)
    pd.testing.assert_frame_equal(first.pairs, second.pairs)


@pytest.mark.parametrize("groups", [[0, 0, 1, 1, 2, 3] * 3, [0] * 14 + [1, 2, 3, 4]])
def test_too_few_groups_are_untested_and_never_a_tie(groups):
    board = ge.benchmark(table_of(LOSSES * 3), baseline="a", groups=dict(enumerate(groups)))
    assert board.table[["ci_low", "ci_high", "in_confidence_set"]].isna().all(axis=None)
    assert set(board.pairs["outcome"]) == {"untested"}
    assert "Ties are untested" in board.to_latex()
    assert "Untested" in board.plot().axes[0].get_xlabel()


def test_a_copy_ties_and_a_constant_factor_does_not():
    table = by_model(table_of([[size, size, 2 * size] for size in (1, 3, 7, 0.1, 9)]))
    assert table["in_confidence_set"].tolist() == [True, True, False]
    assert table["mean_rank"].tolist() == [1.5, 1.5, 3]


def test_luck_that_one_training_brings_to_every_data_set_is_no_evidence():
    table = table_of([[1, 0.9]] * 8)
    seeds = [table.assign(seed=luck, mase=table["mase"].mask(table["model"] == "b", luck)) for luck in (0.7, 0.9, 1.1)]
    pair = ge.benchmark(pd.concat(seeds), baseline="a").pairs.iloc[0]
    assert pair["p_value"] == close(2 * stats.t.sf(-np.log(0.9) / (stats.sem([0.7, 0.9, 1.1]) / 0.9), 2))


def test_missing_results_need_a_policy():
    with pytest.raises(ge.InputError, match='Missing 1 of 18 results: "b" on 2'):
        by_model(changed(np.nan).dropna())
    dropped = table_of().query("dataset != 2")
    pd.testing.assert_frame_equal(by_model(changed(np.nan), missing="drop"), by_model(dropped))
    pd.testing.assert_frame_equal(by_model(changed(np.nan), missing="impute"), by_model(changed(4)))
    assert "stands in for 1 missing" in ge.benchmark(changed(np.nan), baseline="a", missing="impute").to_markdown()


@pytest.mark.parametrize(("odd", "limit"), [(0, 0.04), (np.inf, 400)])
def test_zero_and_infinite_losses_need_a_limit(odd, limit):
    with pytest.raises(ge.InputError, match=r'zero or infinite for "b" on 2.*clip=100'):
        by_model(changed(odd))
    pd.testing.assert_frame_equal(by_model(changed(odd), clip=100), by_model(changed(limit)))


@pytest.mark.parametrize(
    ("results", "options", "message"),
    [
        (changed(-1), {"clip": 100}, 'negative for "b" on 2'),
        (changed("OOM"), {}, "'OOM', which is not a number"),
        (changed(np.nan, "a"), {"missing": "impute"}, "baseline is itself missing"),
        (pd.concat([table_of().assign(seed=0), changed(np.nan).assign(seed=1)]), {}, "Missing 1 of 18"),
        (pd.concat([table_of()] * 2), {}, "several rows.*seed"),
        (table_of().assign(wql=1), {}, "which column"),
        (table_of().assign(group=range(18)), {}, "several groups"),
        (table_of().assign(group=None), {}, "without a group"),
        (table_of(), {"groups": {0: "x"}}, "no source for 1, 2"),
        (table_of(), {"across": "cases"}, "needs panels"),
        (table_of().query("model == 'a'"), {}, "two models"),
        (table_of().query("model != 'a'"), {}, "baseline='a' is not known"),
        (pd.DataFrame(LOSSES), {}, "dataset, model and the loss"),
        ([], {}, "panels by name"),
    ],
)
def test_bad_input_names_its_cause(results, options, message):
    with pytest.raises(ge.InputError, match=message):
        by_model(results, **options)


def test_few_panels_are_tested_on_their_own_windows():
    panels = {"small": biased(0, a=1, b=0.1, c=-0.1), "large": biased(1, size=1000, c=-0.1, b=0.1, a=1)}
    board = ge.benchmark(panels, loss="mae", baseline="a")
    for name, panel in panels.items():
        assert board.scores.loc[name, list(panel.models)].tolist() == close(ge.score(panel).table["mae"].tolist())
    assert board.table.set_index("model")["in_confidence_set"].to_dict() == {"a": False, "b": True, "c": True}
    assert "on these data sets only" in board.summary[2]
    assert pickle.loads(pickle.dumps(board)).to_latex(by_dataset=True).count(r"\underline") == 2
    assert by_model(panels, across="groups")["in_confidence_set"].isna().all()


def test_a_panel_gives_the_variance_of_the_ratio_and_a_related_one_adds_no_evidence():
    panel = biased(0, a=1, b=0.1)
    losses = ge.compare(panel, loss="mae").losses
    expected = ge.stats.diebold_mariano(*(losses / losses.mean()).T.to_numpy()[::-1])
    alone = by_model({"x": panel}, loss="mae")
    assert np.log((1 - alone["ci_low"]["b"]) / (1 - alone["skill"]["b"])) == close(expected.ci_high)
    related = by_model({"x": panel, "y": panel}, loss="mae", groups={"x": "one", "y": "one"})
    pd.testing.assert_frame_equal(related, alone)


def test_a_panels_trainings_are_its_seeds():
    trainings = [biased(0, a=1, b=bias) for bias in (0, 0.5, 1.4)]
    panel = ge.Panel(as_seeds([each.contents for each in trainings], {"a": 1, "b": 3}))
    alone = [ge.score(each).table["mae"][1] for each in trainings]
    board = ge.benchmark({"x": panel}, loss="mae", baseline="a")
    assert f"{np.mean(alone):.4g} ± {np.std(alone, ddof=1):.3f}" in board.to_markdown(by_dataset=True)
    assert board.table["in_confidence_set"].all()
    assert not by_model({"x": trainings[1]}, loss="mae")["in_confidence_set"].all()


def test_a_panel_may_lack_a_model_or_the_windows_for_a_test():
    panels = {"x": biased(0, a=1, b=0), "y": biased(1, a=1)}
    imputed, alone = by_model(panels, missing="impute"), by_model(panels, missing="drop")
    columns = ["skill", "ci_low", "ci_high"]
    assert ((1 - imputed.loc["b", columns]) ** 2).tolist() == close((1 - alone.loc["b", columns]).tolist())
    short = ge.benchmark({"x": panels["x"], "y": biased(1, (2, 1, 4), a=1, b=0)}, baseline="a")
    assert short.table["in_confidence_set"].isna().all()
    assert "too few windows and series in y" in short.summary[1]
    assert "Ties are untested for y" in short.to_markdown(by_dataset=True)


def test_a_bar_joins_only_models_that_all_tie():
    ties = set(map(frozenset, ["ab", "bc", "bd", "cd", "ae"]))
    assert tied_runs("abcde", ties) == [(0, 1), (1, 3)]


def test_the_diagram_names_each_model_at_its_rank():
    figure = ge.benchmark(table_of().replace({"c": "$c^$"}), baseline="a").plot()
    assert [text.get_text().split() for text in figure.axes[0].texts] == [
        ["b", "(1.83)"],
        ["a", "(2.08)"],
        [r"\$c^\$", "(2.08)"],
    ]
    assert figure._repr_png_()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["97 data sets from 28 uneven sources", "3 seeds, each trained once for all 12"])
def test_false_alarms_and_power(name):
    ours, bootstrap = study.pair_rates(study.DESIGNS[name], 0, 24)
    assert ours <= 0.075 < bootstrap
    assert study.pair_rates(study.DESIGNS[name], study.GAP, 6)[0] > 0.35


def test_several_losses_stand_side_by_side_as_each_does_alone(rng):
    history = {"history": rng.normal(size=(2, 30))}
    panels = {name: gaussian_panel(rng, (2, 12, 3), 40, history, a=(0, 1), b=(1, 1)) for name in "xyz"}
    both = ge.benchmark(panels, baseline="b", loss=["mase", "wql"])
    for loss in ("mase", "wql"):
        alone, own = ge.benchmark(panels, baseline="b", loss=loss), both.table[both.table["metric"] == loss]
        pd.testing.assert_frame_equal(own.drop(columns="metric").reset_index(drop=True), alone.table)
        pd.testing.assert_frame_equal(both.scores[loss], alone.scores)
    assert all(name in both.to_latex() for name in ("MASE", "WQL"))
