import subprocess

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from tests.helpers import gaussian_quantiles, panel_of

NAMES = ["a_b & 50%", r"\input{x} #1 $2^3~", "[big] <a|b>", '*x* "q" --y !`', "β-VAE é {tie}"]


@pytest.fixture(scope="module")
def panel():
    observed = np.random.default_rng(0).standard_normal((2, 40, 4))
    biases = {"near": 0.05, "close": -0.05, "far": 1.5}
    return panel_of(observed, {name: np.full((2, 40, 1, 4), bias) for name, bias in biases.items()})


def cells(markdown):
    rows = [line.strip("| ").split(" | ") for line in markdown.splitlines() if line.startswith("|")]
    return pd.DataFrame(rows[2:], columns=rows[0])


def marked(column):
    return [{0: "", 2: "tie", 4: "best"}[text.count("*")] for text in column]


def expected_marks(panel, loss):
    board = ge.compare(panel, loss=loss).leaderboard.set_index("model").loc[list(panel.models)]
    return np.select([board["rank"] == 1, board["in_confidence_set"]], ["best", "tie"], "").tolist()


def test_scores_mark_the_ties_that_compare_finds(panel):
    table = cells(ge.score(panel, metrics=["mae", "wql"]).to_markdown())
    assert list(table) == ["model", "absolute error", "WQL"]
    assert marked(table["WQL"]) == expected_marks(panel, "wql")
    assert sorted(marked(table["absolute error"])) == ["", "best", "tie"]


def test_each_group_has_its_own_best(panel):
    table = cells(ge.score(panel, by="item").to_markdown("mae"))
    for item, rows in table.groupby("item"):
        assert marked(rows["absolute error"]) == expected_marks(panel.select(items=item), "mae")


def test_what_cannot_be_tested_is_not_marked_as_a_tie(panel):
    short = panel.select(end=panel.origins[0])
    for result in (
        ge.score(short),
        ge.score(panel, metrics="mae", by="origin"),
        ge.compare(short),
        ge.compare(short, by="item"),
    ):
        text = result.to_latex()
        assert "untested" in text
        assert "underline" not in text


def test_the_crps_of_different_forms_is_not_ranked(panel):
    levels = [0.1, 0.5, 0.9]
    quantiles = panel_of(
        panel.observed.reshape(2, 40, 4), {"q": gaussian_quantiles((2, 40, 4), levels)}, levels={"q": levels}
    )
    text = ge.score(ge.Panel.combine([panel, quantiles])).to_markdown()
    assert marked(cells(text)["fair CRPS"]) == [""] * 4
    assert "Fair CRPS is not ranked" in text
    assert cells(text)["RMSE"][3] == "n/a"


@pytest.mark.parametrize("baseline", [None, "far"])
def test_a_comparison_shows_each_difference_from_one_model(panel, baseline):
    comparison = ge.compare(panel.select(models=["far", "near", "close"]), loss="mae", baseline=baseline)
    table, board = cells(comparison.to_markdown()), comparison.leaderboard.set_index("model")["loss"]
    assert marked(table["absolute error"]) == ["best", "tie", ""]
    reference = baseline or board.index[0]
    gaps = [float(text.split("%")[0]) for text in table[f"against {reference}"].dropna() if text]
    assert gaps == pytest.approx((100 * board / board[reference] - 100).drop(reference).tolist(), abs=0.05)


def test_names_stay_text(panel):
    scores = ge.score(panel.rename({"near": NAMES[0], "far": NAMES[2]}))
    assert "\n" + r"a\_b \& 50\% & " in scores.to_latex()
    assert r"| \[big\] \<a\|b\> | " in scores.to_markdown()


@pytest.mark.slow
def test_the_latex_compiles_without_packages(panel, tmp_path):
    named = ge.Panel.combine([panel.select(models="far").rename({"far": name}) for name in NAMES[1:]])
    named = ge.Panel.combine([panel.rename({"near": NAMES[0]}), named])
    board = ge.benchmark(dict.fromkeys(NAMES, named), baseline=NAMES[-1])
    odd = ge.Metric(NAMES[0], lambda f: abs(f.median - f.observed))
    results = [board, ge.score(named, metrics=["mae", odd]), ge.compare(named), ge.compare(panel, by="item")]
    body = "\n\\bigskip\n\n".join([*(result.to_latex() for result in results), board.to_latex(by_dataset=True)])
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Missing character" not in (tmp_path / "paper.log").read_text("latin-1")
