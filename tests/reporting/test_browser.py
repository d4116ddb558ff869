"""The page in Chromium, offline, as its reader would use it."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from tests.helpers import gaussian_quantiles, panel_of

pytestmark = pytest.mark.slow
MODELS, ITEMS = ["</script><b>m</b>", "=1+1", "$a_b$ %{x}"], ["<img src=x>", "-2;@ä", 'say "z" ' + "w" * 40]
SMALLEST_TEXT = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), sizes = [];
  while (walker.nextNode()) {
    const parent = walker.currentNode.parentElement;
    if (!walker.currentNode.data.trim() || !parent.checkVisibility() || parent.closest("#js-plotly-tester")) continue;
    const matrix = parent.getScreenCTM?.();
    sizes.push(parseFloat(getComputedStyle(parent).fontSize) * (matrix ? Math.hypot(matrix.a, matrix.b) : 1));
  }
  return Math.min(...sizes);
}"""


@pytest.fixture(scope="module")
def result():
    rng = np.random.default_rng(0)
    observed = 0.01 * rng.normal(size=(3, 60, 4))
    observed[1, 7, 2] = np.nan
    samples = {
        name: size * rng.normal(size=(3, 60, 100, 4)) for name, size in zip(MODELS, [0.01, 0.006, 0.02], strict=True)
    }
    return ge.evaluate(
        panel_of(observed, samples, items=ITEMS, is_return=True),
        recalibrate="temperature",
        weights={ITEMS[0]: 1, ITEMS[2]: 1},
    )


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    return ge.report(result, tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def visit():
    from playwright.sync_api import sync_playwright

    problems = []

    def visit(page, width, scripts=True):
        size = {"width": width, "height": 800}
        tab = browser.new_context(offline=True, viewport=size, java_script_enabled=scripts).new_page()
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda problem: problems.append(problem))
        tab.on("request", lambda request: request.url == page.as_uri() or problems.append(request))
        tab.set_default_timeout(90_000)
        tab.goto(page.as_uri())
        if scripts:
            tab.wait_for_selector("body.ready")
        return tab

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))
        yield visit
    assert problems == []


@pytest.fixture(scope="module", params=[1280, 390])
def tab(visit, page, request):
    opened = visit(page, request.param)
    yield opened
    opened.close()


def shown(tab, section):
    return tab.locator(f"#{section} .pane[open]")


def column(table, heading):
    place = [" ".join(text.split()) for text in table.locator("thead th").all_text_contents()].index(heading)
    return table.locator(f"tbody tr > :nth-child({place + 1})").all_text_contents()


def assert_figures(texts, expected):
    """To the last digit shown."""
    for text, value in zip(texts, expected, strict=True):
        if np.isnan(value):
            assert text == "n/a"
        else:
            assert float(text.replace(",", "")) == pytest.approx(value, abs=0.56 * 10 ** -len(text.partition(".")[2]))


def assert_forecast(tab, panel, model, item, origin):
    case, table = panel.select(items=item, start=origin, end=origin), tab.locator("#forecast-table")
    low, median, high = 1e4 * case.quantiles(model, [0.05, 0.5, 0.95])[0]
    expected = {"Outcome": 1e4 * case.observed[0], "Median": median, "90% interval, from": low}
    expected |= {"90% interval, to": high, "99% VaR": 1e4 * case.quantiles(model, [0.01])[0, 0]}
    for heading, values in expected.items():
        assert_figures(column(table, f"{heading} (bps)")[:-1], values)
    drawn = tab.evaluate("Object.fromEntries(forecast.data.map(trace => [trace.name, trace.y]))")
    past = 1e4 * panel.history(item)[: origin - 1].to_numpy()[-24:]
    assert drawn["90% interval"] == pytest.approx(high, abs=0.51)
    np.testing.assert_allclose(np.array(drawn["Before"], float)[-len(past) :], past, atol=0.051)
    assert column(table, "Time")[0] == str(origin)


def assert_legible(tab):
    assert tab.evaluate(SMALLEST_TEXT) >= 11
    assert tab.evaluate("document.documentElement.scrollWidth") <= tab.viewport_size["width"]


def point_at(tab, dot):
    dot.scroll_into_view_if_needed()
    box = dot.bounding_box()
    tab.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    return tab.locator(".hovertext").first.text_content()


def test_the_answer_comes_first_and_verdicts_are_on_screen(tab, result):
    advice = tab.locator(".advice")
    assert f"use {result.recommendation.model}." in advice.inner_text()
    assert advice.bounding_box()["y"] + advice.bounding_box()["height"] < 800
    assert tab.locator("#answer .badge").count() == 5 * len(result.leaderboard)
    # On a phone the table scrolls, and says so.
    assert tab.locator("#answer .table.wide").count() >= (tab.viewport_size["width"] < 500)


def test_the_contents_lead_to_each_section(tab):
    for link in tab.locator("nav a").all():
        link.click()
        assert 0 <= tab.locator(link.get_attribute("href")).bounding_box()["y"] < 800


def test_a_breach_opens_its_forecast_and_back_returns(tab, result):
    model = MODELS[1]
    tab.select_option("#model", label=model)
    breaches = result.risk.breaches.query("model == @model and level == 0.99")
    rings = shown(tab, "var").locator("figure").last.locator(".scatterlayer .trace:last-child .point")
    rings.first.wait_for()
    assert rings.count() == len(breaches)

    deepest = breaches.loc[(breaches["observed"] - breaches["var"]).idxmin()]
    assert f"Outcome {1e4 * deepest['observed']:.1f} bps" in point_at(tab, rings.first)
    place = tab.evaluate("scrollY")
    tab.mouse.down()
    tab.mouse.up()
    assert_forecast(tab, result.panel, model, deepest["item"], deepest["origin"])
    assert str(deepest["time"]) in tab.evaluate("forecast.data.find(trace => trace.name == 'Breach').x")
    tab.go_back()
    tab.wait_for_timeout(500)
    assert tab.evaluate("scrollY") == pytest.approx(place, abs=2)


def test_a_breach_of_the_portfolio_opens_too(tab, result):
    tab.select_option("#model", label=MODELS[1])
    table = shown(tab, "portfolio").locator("details.table").first
    table.evaluate("one => one.open = true")
    table.locator("td button").first.click()
    deepest = result.portfolio.total.risk.deepest(MODELS[1], 0.99).iloc[0]
    assert (tab.input_value("#explore-item"), tab.input_value("#explore-origin")) == (
        "portfolio",
        str(deepest["origin"]),
    )
    figures = re.findall(r"(-?[\d,.]+) bps", tab.inner_text("#forecast-words"))
    assert_figures(figures, 1e4 * deepest[["observed", "var"]].to_numpy(float))
    table.evaluate("one => one.open = false")


def test_any_forecast_can_be_chosen_and_read_by_pointing(tab, result):
    panel, origins = result.panel, result.panel.origins
    tab.select_option("#explore-model", label=MODELS[2])
    tab.select_option("#explore-origin", label=str(origins[8]))
    tab.select_option("#explore-item", label=ITEMS[1])
    assert_forecast(tab, panel, MODELS[2], ITEMS[1], origins[8])
    tab.click("#earlier")
    assert_forecast(tab, panel, MODELS[2], ITEMS[1], origins[7])
    assert "The sum over the window is missing" in tab.inner_text("#forecast-words")
    tab.click("#later")
    total = panel.take(np.array([68])).total()
    figures = re.findall(r"(-?[\d,.]+)(?= bps| to)", tab.inner_text("#forecast-words"))
    assert_figures(figures, 1e4 * np.r_[total.observed[0], total.quantiles(MODELS[2], [0.01]).ravel()])
    outcome = 1e4 * panel.observed[68, 0]
    assert f"{origins[8]}Outcome {outcome:.0f}" in point_at(tab, tab.locator("#forecast .point").first)
    assert_legible(tab)


def test_a_worst_miss_opens_its_forecast(tab, result):
    tab.select_option("#model", label=MODELS[0])
    worst = ge.worst(result.panel, model=MODELS[0], by="window").table
    assert_figures(column(shown(tab, "misses"), "fair CRPS (bps)"), 1e4 * worst["loss"])
    shown(tab, "misses").locator("tbody button").nth(1).click()
    assert 0 <= tab.locator("#forecast").bounding_box()["y"] < 800
    assert_forecast(tab, result.panel, MODELS[0], worst["item"][1], worst["origin"][1])


def saved(tab, table):
    with tab.expect_download() as download:
        table.locator(".save").first.dispatch_event("click")
    return pd.read_csv(download.value.path(), encoding="utf-8-sig")


def test_tables_sort_and_save_with_names_as_text(tab, result):
    tab.select_option("#model", label=MODELS[0])
    table, crps = shown(tab, "series"), 1e4 * result.items.query("model == @MODELS[0]").set_index("item")["crps_fair"]
    for ascending in (True, False):
        table.get_by_role("button", name="fair CRPS").click()
        assert column(table, "series") == list(crps.sort_values(ascending=ascending).index)
    table.locator(".scroll").evaluate("box => box.scrollLeft = 9999")
    assert table.locator("td").first.bounding_box()["x"] >= 0
    found = saved(tab, table).set_index("series")["fair CRPS (bps)"].to_dict()
    assert found == pytest.approx(crps.rename({ITEMS[1]: "'-2;'@ä"}).to_dict())


def test_a_range_is_saved_as_two_numbers_and_a_forecast_explains_itself(tab, result):
    table = tab.locator("#intervals .table").first
    table.get_by_role("button", name="range").click()
    sheet, verdicts = saved(tab, table), result.verdicts.query("question.str.startswith('intervals')")
    assert list(sheet["range, from"]) == pytest.approx(sorted(verdicts["ci_low"]))
    assert sorted(sheet["range, to"]) == pytest.approx(sorted(verdicts["ci_high"]))
    assert sorted(sheet["estimate, status"]) == sorted(verdicts["status"])
    tab.select_option("#model", label=MODELS[0])
    sheet = saved(tab, tab.locator("#forecast-table"))
    assert set(sheet["Model"]) == {MODELS[0]}
    assert {"Series", "90% interval, from (bps)", "99% VaR (bps)"} <= set(sheet)


def test_all_text_is_legible_and_names_stay_text(tab):
    for summary in tab.locator("details:not(.pane) > summary").filter(visible=True).all():
        summary.click()
    assert_legible(tab)
    assert tab.locator("table").count() == tab.locator(".save").count()
    assert tab.locator("img, table b, svg a").count() == 0
    assert set(tab.locator("#accuracy .legendtext").all_text_contents()) == set(MODELS[1:])


def test_the_evidence_remains_without_scripts(visit, page):
    tab = visit(page, 390, scripts=False)
    assert tab.locator(".still svg").filter(visible=True).count() >= 8
    assert tab.locator(".live, select, .save").filter(visible=True).count() == 0
    assert all(words in tab.inner_text("body") for words in ("All models", "The worst misses of", ITEMS[0]))
    assert_legible(tab)
    tab.close()


def test_what_is_printed_is_the_model_on_screen(visit, page):
    tab = visit(page, 1280)
    tab.select_option("#model", label=MODELS[1])
    shown(tab, "drift").locator(".main-svg").first.wait_for()
    tab.emulate_media(media="print")
    assert shown(tab, "intervals").locator(".live .main-svg").first.is_visible()
    assert tab.locator("#misses h3").filter(visible=True).all_text_contents() == [f"The worst misses of {MODELS[1]}"]
    tab.close()


def test_quantiles_and_points_of_one_counted_step(visit, tmp_path):
    observed, levels = 1e9 + np.random.default_rng(0).normal(size=(1, 5, 1)), [0.1, 0.5, 0.9]
    frame = pd.DataFrame({"unique_id": "a", "ds": range(1, 6), "cutoff": range(5), "y": observed.ravel(), "point": 0.0})
    low, median, high = 1e9 + gaussian_quantiles(observed.shape, levels)[0, 0, :, 0]
    panel = ge.Panel.from_frame(frame.assign(**{"m": median, "m-lo-80": low, "m-hi-80": high}))
    tab = visit(ge.report(panel, tmp_path), 390)
    tab.select_option("#explore-model", label="m")
    table = tab.locator("#forecast-table")
    assert column(table, "Time") == ["5"]
    assert_figures(column(table, "80% interval, to"), [high])
    assert column(table, "80% interval, to") != column(table, "80% interval, from")
    tab.select_option("#explore-model", label="point")
    assert table.locator("thead th").all_text_contents()[:5] == ["Time", "Step", "Outcome", "Median", "Series"]
    tab.close()


def test_a_repaired_model_has_its_own_evidence_and_forecasts(visit, page, result):
    tab, model = visit(page, 1280), f"{MODELS[1]} (temperature)"
    tab.select_option("#model", label=model)
    tab.select_option("#explore-item", label=ITEMS[0])
    repaired = ge.recalibrate(result.panel, method="temperature")
    assert_forecast(tab, repaired, MODELS[1], ITEMS[0], repaired.origins[-1])
    held = ge.coverage(repaired, levels=[0.9], by="item").table.query("model == @MODELS[1]")["coverage_untied"]
    cells = column(shown(tab, "series"), "1-hour 90% coverage")
    assert sorted(cell.split()[0] for cell in cells) == sorted(f"{share:.1%}" for share in held)
    tab.select_option("#explore-origin", index=0)
    assert "has no forecast here" in tab.inner_text("#forecast-words")
    tab.close()
