import csv
import html
import itertools
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from tests.helpers import gaussian_panel, gaussian_quantiles, panel_of, returns

NAMES = ["<script>", "=1+1", "$a_b$"]


def visible(page):
    return html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", page.read_text(), flags=re.DOTALL))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    panel = gaussian_panel(
        np.random.default_rng(0), options={"is_return": True, "items": NAMES[::-1]}, **dict.fromkeys(NAMES, (0, 1))
    )
    return ge.report(panel, tmp_path_factory.mktemp("report") / "new" / "page.html", title="<i>")


def test_it_opens_with_the_verdict_and_keeps_names_as_text(page):
    text = visible(page)
    order = [
        "What should I do?",
        "Which model is best?",
        "Can the intervals",
        "safe?",
        "Accuracy",
        "One forecast",
        "Coverage at each step",
        "Value at risk",
        "Each series",
        "What was run",
    ]
    assert sorted(order, key=text.index) == order
    assert not re.search(r"<script|<i>|(src|href)=\"http", page.read_text())
    assert all(f">{html.escape(name)}</text>" in page.read_text() for name in NAMES)


def test_the_same_numbers_are_written_beside_it(page):
    document = json.loads(page.with_suffix(".json").read_text(), parse_constant=pytest.fail)
    scores = pd.read_csv(page.with_name("page-scores.csv"))
    assert list(scores["model"]) == ["<script>", "'=1+1", "$a_b$"]
    assert [row["model"] for row in document["tables"]["scores"]] == NAMES
    assert [row["crps_fair"] for row in document["tables"]["scores"]] == pytest.approx(list(scores["crps_fair"]))
    assert f"{1e4 * scores['crps_fair'][0]:,.0f} bps" in visible(page)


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
        assert f"Settings of {name}" in text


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
    assert page.stat().st_size < 2_000_000


def test_it_replaces_only_an_earlier_report(page, rng, tmp_path):
    shutil.copytree(page.parent, tmp_path, dirs_exist_ok=True)
    panel = gaussian_panel(rng, (1, 1, 1))
    ge.report(panel, tmp_path / "page.html")
    assert not (tmp_path / "page-comparison.csv").exists()
    for name in ("BTC.json", "ETH-scores.csv"):
        (tmp_path / name).write_text("[]")
        with pytest.raises(ge.InputError, match="would be overwritten"):
            ge.report(panel, tmp_path / f"{name[:3]}.html")


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 375])
def test_in_a_browser_with_no_network(page, width):
    from playwright.sync_api import sync_playwright

    problems = []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))
        tab = browser.new_context(offline=True, viewport={"width": width, "height": 800}).new_page()
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            tab.on(event, lambda problem: problems.append(problem))
        tab.goto(page.as_uri())
        sizes = tab.eval_on_selector_all("figure", "all => all.map(f => f.querySelector('svg').getBBox().height)")
        text, in_plots = tab.inner_text("body"), tab.locator("svg text").all_text_contents()
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert problems == []
    assert len(sizes) >= 8
    assert min(sizes) > 50
    assert "nan" not in text.lower()
    assert all(name in text and name in in_plots for name in NAMES)
