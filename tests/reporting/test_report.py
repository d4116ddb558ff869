import csv
import html
import itertools
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from tests.helpers import ROOT, gaussian_panel, gaussian_quantiles, panel_of, returns

NAMES = ["<script>", "=1+1", "$a_b$"]


def visible(page):
    return html.unescape(re.sub(r"<(style|script).*?</\1>|<[^>]*>", " ", page.read_text(), flags=re.DOTALL))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    panel = gaussian_panel(
        np.random.default_rng(0), options={"is_return": True, "items": NAMES[::-1]}, **dict.fromkeys(NAMES, (0, 1))
    )
    return ge.report(panel, tmp_path_factory.mktemp("report") / "new" / "page.html", title="<i>")


def test_it_opens_with_the_answer_and_explains_its_terms(page):
    order = [
        "Log returns",
        "What should I do?",
        "CRPS  is a forecast's",
        "VaR  (value at risk)",
        "Every model's verdicts",
    ]
    order += ["Which model is best?", "Diebold-Mariano", "Can the intervals", "safe?", "each series fare", "most wrong"]
    order += ["What was forecast?", "How do I repeat"]
    assert sorted(order, key=visible(page).index) == order


def test_names_stay_text(page):
    source = page.read_text()
    assert not re.search(r"<script>|<i>|(src|href)=\"http", source)
    assert sum(f">{html.escape(name)}</text>" in source for name in NAMES) == 2


def test_the_same_numbers_are_written_beside_it(page):
    document = json.loads(page.with_suffix(".json").read_text(), parse_constant=pytest.fail)
    scores = pd.read_csv(page.with_name("page-scores.csv"))
    assert list(scores["model"]) == ["<script>", "'=1+1", "$a_b$"]
    assert [row["model"] for row in document["tables"]["scores"]] == NAMES
    assert [row["crps_fair"] for row in document["tables"]["scores"]] == pytest.approx(list(scores["crps_fair"]))
    assert f"{1e4 * scores['crps_fair'][0]:,.0f}" in visible(page)


@pytest.mark.parametrize("name", ["a;=2+2", "a\t@SUM(1)", 'a;"=2+2', "a\n-2+2", " +2"])
def test_names_stay_text_however_a_spreadsheet_splits_the_lines(name, rng, tmp_path):
    panel = gaussian_panel(rng, (1, 1, 1), options={"items": [name]}, **{name: (0, 1), "b": (0, 1)})
    ge.report(panel, tmp_path, metrics=ge.Metric(name, lambda f: abs(f.mean)))
    for sheet, separator in itertools.product(tmp_path.glob("*.csv"), ",;\t"):
        rows = csv.reader(sheet.read_text("utf-8-sig").splitlines(), delimiter=separator)
        assert [cell for row in rows for cell in row if re.match(r" *(=|@|[+-]2\+|\+2)", cell)] == []


def test_each_model_keeps_its_own_record_through_combine_and_rename(tmp_path):
    options = {"prediction_length": 4, "num_samples": 20, "progress": False}
    early = ge.backtest({"m": ge.models.Garch(4)}, returns(), windows=20, **options)
    late = ge.backtest({"m": ge.models.Garch(4, seasonal=True)}, returns(), windows=10, **options)
    text = visible(ge.report(ge.Panel.combine(early=early, late=late).rename({"late": "new"}), tmp_path))
    for name, panel in {"early": early, "new": late}.items():
        assert f"{name}: trained on data before {panel.about.provenance['cutoffs'][0]}" in text
    assert re.search(r"new .*seasonal=true", text)


def awkward_panels():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(2, 30, 2))
    y[1] = np.nan
    mixed = {
        "point": np.zeros((2, 30, 1, 2)),
        "deciles": gaussian_quantiles(y.shape, [0.1, 0.5, 0.9]),
        "few": rng.normal(size=(2, 30, 9, 2)),
    }
    yield "one cell", gaussian_panel(rng, (1, 1, 1), a=(0, 1), b=(0, 1))
    yield "mixed kinds", panel_of(y, mixed, levels={"deciles": [0.1, 0.5, 0.9]}, is_return=True)
    yield "all zero", panel_of(np.zeros((1, 30, 2)), dict.fromkeys("ab", np.zeros((1, 30, 100, 2))), is_return=True)
    base = gaussian_panel(rng, (1, 40, 2), options={"is_return": True})
    yield "unbounded", ge.Panel.combine(raw=base, conformal=ge.recalibrate(base, method="conformal", warm_up=5))
    yield "many series", gaussian_panel(rng, (500, 3, 4), samples=20, **dict.fromkeys("abcdef", (0, 1)))


@pytest.mark.parametrize("panel", [pytest.param(panel, id=name) for name, panel in awkward_panels()])
def test_awkward_panels_give_a_small_page_without_nan(panel, tmp_path):
    page = ge.report(panel, tmp_path)
    assert not re.search(r"\b(nan|NaN|inf|None)\b", visible(page))
    assert page.stat().st_size < 4_000_000


def test_it_replaces_only_an_earlier_report(page, rng, tmp_path):
    shutil.copytree(page.parent, tmp_path, dirs_exist_ok=True)
    panel = gaussian_panel(rng, (1, 1, 1))
    ge.report(panel, tmp_path / "page.html")
    assert not (tmp_path / "page-comparison.csv").exists()
    for name in ("BTC.json", "ETH-scores.csv"):
        (tmp_path / name).write_text("[]")
        with pytest.raises(ge.InputError, match="would be overwritten"):
            ge.report(panel, tmp_path / f"{name[:3]}.html")


def test_the_breaches_drawn_are_those_counted_over_all_series(rng, tmp_path):
    result = ge.evaluate(gaussian_panel(rng, options={"is_return": True}, narrow=(0, 0.7)))
    breaches = result.risk.table.set_index("level")["breaches"][0.99]
    assert f"narrow: {breaches} breaches of its 99% VaR, each step" in visible(ge.report(result, tmp_path))


def test_it_names_the_steps_that_are_off(rng, tmp_path):
    spread = np.array([1, 0.3, 0.3, 1, 0.3, 1])
    panel = gaussian_panel(rng, (3, 80, 6), options={"unit": "MW"}, uneven=(0, spread))
    text = visible(ge.report(panel, tmp_path))
    assert "too narrow at steps 2 to 3 and 5." in text
    assert not re.search("VaR|bps|[Rr]eturn", text)


def test_it_says_how_to_repeat_it_and_whether_the_repair_helped(rng, tmp_path):
    panel = gaussian_panel(rng, (2, 80, 2), narrow=(0, 0.5))
    text = visible(ge.report(panel, tmp_path, recalibrate="temperature"))
    assert "ge.report(panel, \"report.html\", recalibrate='temperature')" in text
    assert "Yes: narrow (temperature) helped." in text
    about = replace(panel.about, provenance={"command": "gluonts-eval report <run>"})
    assert "gluonts-eval report <run>" in visible(ge.report(ge.Panel(panel.contents._replace(about=about)), tmp_path))


def test_it_shows_the_portfolio_and_a_recent_alarm(rng, tmp_path):
    observed = 0.01 * rng.normal(size=(2, 90, 2))
    observed[:, -12:] *= 4
    samples = {"m": 0.01 * rng.normal(size=(2, 90, 100, 2))}
    result = ge.evaluate(panel_of(observed, samples, is_return=True, joint=True), weights={"0": 0.8, "1": 0.2})
    text = visible(ge.report(result, tmp_path))
    shares = result.portfolio.contributions.query("level == 0.975")["share"]
    assert re.search(rf"shortfall comes from.*{shares.iloc[0]:.1%}.*{shares.iloc[1]:.1%}", text, re.DOTALL)
    assert text.index("in alarm") < text.index("How accurate") < text.index("m is in alarm now.")
    assert all(finding[1:] in text for finding in result.monitor.history["finding"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "repair", "words"),
    [((6, 500, 24), "temperature", None), ((10_000, 2, 12), None, "holds 4,000 of each model's 20,000 forecasts")],
)
def test_large_panels_stay_under_8_mb_and_say_what_is_left_out(shape, repair, words, rng, tmp_path):
    panel = gaussian_panel(rng, shape, 40, {"is_return": True}, a=(0, 1), b=(0, 0.7), c=(0, 1.5))
    page = ge.report(panel, tmp_path, recalibrate=repair)
    assert page.stat().st_size < 8_000_000
    assert words in visible(page) if words else "To stay small" not in visible(page)


def other_kinds_of_panel():
    rng = np.random.default_rng(0)
    base = gaussian_panel(rng, (2, 12, 3), options={"is_return": True}, a=(0, 1), b=(0, 0.5))
    months = pd.period_range("2020-01", periods=12, freq="M")
    observed, samples = rng.normal(size=(2, 12, 3)), {"m": rng.normal(size=(2, 12, 100, 3))}
    yield "sums", base.cumulative(), {}
    yield "some steps", base.select(horizon=[1, 3]), {}
    yield "months with a lead", ge.Panel.from_arrays(observed, samples, origins=months, lead_time=2), {}
    yield "VaR of levels", panel_of(observed, samples), {"var_levels": [0.9], "weights": {"0": 2}}
    yield "another loss", base, {"loss": "mase", "baseline": "b"}
    yield "many models", gaussian_panel(rng, (1, 4, 1), 20, **{f"m{k}": (0, 1 + k) for k in range(42)}), {}
    yield "stored by version 1", ge.load(ROOT / "tests" / "store" / "stored_v1" / "backtest"), {}


@pytest.mark.slow
def test_other_kinds_of_panel_give_a_whole_page(tmp_path):
    for name, panel, options in other_kinds_of_panel():
        text = visible(ge.report(panel, tmp_path, **options))
        assert not re.search(r"\b(nan|NaN|NaT|inf|None)\b", text), name
        assert "its worst miss" in text, name
        assert ("also have the other 2" in text) == (name == "many models")
