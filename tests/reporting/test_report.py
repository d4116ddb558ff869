import base64
import csv
import gzip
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
from gluonts_eval.present.table import SIGNS
from gluonts_eval.reporting import descriptions, record
from gluonts_eval.reporting.views import View
from tests.helpers import ROOT, START, gaussian_panel, gaussian_quantiles, panel_of, returns

NAMES = ["<script>", "=1+1", "$a_b$"]


def visible(page):
    return html.unescape(re.sub(r"<(style|script).*?</\1>|<[^>]*>", " ", page.read_text(), flags=re.DOTALL))


def forecasts_in(page):
    packed = re.search(r'id="packed-data">(.*?)</script>', page.read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))["forecasts"]


def tables_in(page, caption):
    """Those whose caption starts so, as lists of rows of text."""
    found = re.findall(rf'aria-label="{re.escape(html.escape(caption))}[^"]*">(<table>.*?</table>)', page.read_text())
    rows = [[re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", row) for row in table.split("</tr>")[:-1]] for table in found]
    texts = [
        [[" ".join(html.unescape(re.sub("<.*?>", "", cell)).split()) for cell in row] for row in own] for own in rows
    ]
    return [pd.DataFrame(own[1:], columns=own[0]) for own in texts]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    panel = gaussian_panel(
        np.random.default_rng(0), options={"is_return": True, "items": NAMES[::-1]}, **dict.fromkeys(NAMES, (0, 1))
    )
    return ge.report(panel, tmp_path_factory.mktemp("report") / "new" / "page.html", title="<i>")


def test_it_opens_with_the_answer_and_explains_its_terms(page):
    order = ["For accuracy, use", "3 series", "A forecast's average error", "Which model is best?"]
    order += ["Can the intervals", "safe?", "each series fare", "most wrong", "What was forecast?", "How do I repeat"]
    assert sorted(order, key=visible(page).index) == order


def test_names_stay_text(page):
    source = page.read_text()
    assert not re.search(r"<script>|<i>|(src|href)=\"http", source)
    assert sum(f">{html.escape(name)}</text>" in source for name in NAMES) == 3


def test_the_same_numbers_are_written_beside_it(page):
    document = json.loads(page.with_suffix(".json").read_text(), parse_constant=pytest.fail)
    scores = pd.read_csv(page.with_name("page-scores.csv"))
    assert list(scores["model"]) == ["<script>", "'=1+1", "$a_b$"]
    assert [row["model"] for row in document["tables"]["scores"]] == NAMES
    assert [row["crps_fair"] for row in document["tables"]["scores"]] == pytest.approx(list(scores["crps_fair"]))
    assert f"{1e4 * scores['crps_fair'][0]:,.0f}" in visible(page)


@pytest.mark.parametrize("name", ["a;=2+2", "a\t@SUM(1)", 'a;"=2+2', "a\n-2+2", " +2"])
@pytest.mark.slow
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
@pytest.mark.slow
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
    assert f"{breaches} breaches of the 1-hour 99% VaR of narrow" in visible(ge.report(result, tmp_path))


def test_it_names_the_steps_that_are_off(rng, tmp_path):
    spread = np.array([1, 0.3, 0.3, 1, 0.3, 1])
    panel = gaussian_panel(rng, (3, 80, 6), options={"unit": "MW"}, uneven=(0, spread))
    text = visible(ge.report(panel, tmp_path))
    assert set(re.findall(r"90% coverage at step (\d)", text)) == {"2", "3", "5"}
    assert not re.search("VaR|bps|[Rr]eturn", text)


def test_it_says_how_to_repeat_it_and_whether_the_repair_helped(rng, tmp_path):
    panel = gaussian_panel(rng, (2, 80, 2), narrow=(0, 0.5))
    text = visible(ge.report(panel, tmp_path, recalibrate="temperature"))
    assert "ge.report(panel, \"report.html\", recalibrate='temperature')" in text
    assert "Yes, for narrow (temperature)." in text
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
    assert text.index("In alarm") < text.index("How accurate")
    assert all(finding[1:] in text for finding in result.monitor.history["finding"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "repair", "left_out"), [((6, 500, 24), "temperature", 223), ((10_000, 2, 12), None, 16_000)]
)
def test_large_panels_stay_under_10_mb_and_say_what_is_left_out(shape, repair, left_out, rng, tmp_path):
    panel = gaussian_panel(rng, shape, 40, {"is_return": True}, a=(0, 1), b=(0, 0.7), c=(0, 1.5))
    page = ge.report(panel, tmp_path, recalibrate=repair)
    assert page.stat().st_size < 10_000_000
    assert forecasts_in(page)["leftOut"] == left_out


def other_kinds_of_panel():
    rng = np.random.default_rng(0)
    base = gaussian_panel(rng, (2, 12, 3), options={"is_return": True}, a=(0, 1), b=(0, 0.5))
    months = pd.period_range("2020-01", periods=12, freq="M")
    observed, samples = rng.normal(size=(2, 12, 3)), {"m": rng.normal(size=(2, 12, 100, 3))}
    yield "sums", base.cumulative(), {}
    yield "some steps", base.select(horizon=[1, 3]), {}
    yield "months with a lead", ge.Panel.from_arrays(observed, samples, origins=months, lead_time=2), {}
    yield "VaR of levels", panel_of(observed, samples), {"var_levels": [0.9], "weights": {"0": 2}}
    yield "another loss", base, {"loss": "wql", "baseline": "b"}
    yield "many models", gaussian_panel(rng, (1, 4, 1), 20, **{f"m{k}": (0, 1 + k) for k in range(42)}), {}
    yield "stored by version 1", ge.load(ROOT / "tests" / "store" / "stored_v1" / "backtest"), {}


@pytest.mark.slow
def test_other_kinds_of_panel_give_a_whole_page(tmp_path):
    for name, panel, options in other_kinds_of_panel():
        text = visible(ge.report(panel, tmp_path, **options))
        assert not re.search(r"\b(nan|NaN|NaT|inf|None)\b", text), name
        assert "The worst miss of" in text, name
        assert ("have all 42" in text) == (name == "many models")


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    """In one asset the steps move together, so its sum is breached while its steps are not. One week is wild."""
    rng = np.random.default_rng(0)
    observed, paths = 0.01 * rng.normal(size=(3, 260, 4)), 0.01 * rng.normal(size=(3, 260, 200, 4))
    observed[0] = observed[0, :, :1]
    observed[1, 40:45] *= 4
    panel = panel_of(observed, {"fair": paths, "narrow": 0.5 * paths}, items="abc", is_return=True)
    result = ge.evaluate(panel, recalibrate="temperature", weights={"b": 0.5, "c": 0.5})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gluonts_eval.reporting.explorer.MOST_CASES", 50)
        return result, ge.report(result, tmp_path_factory.mktemp("crash"))


def test_a_series_row_has_the_var_of_a_step_and_of_the_sum(crash):
    result, page = crash
    [row] = tables_in(page, "Each series under fair")[0].query("series == 'a'").to_dict("records")
    own = result.items.set_index(["model", "item"]).loc["fair", "a"]
    assert (own["var_fault"], own["sum_var_fault"]) == ("", "too many breaches")
    assert row["1-hour 99% VaR"].startswith(f"{own['var_estimate']:.2f}")
    assert row["4-hour 99% VaR"] == f"{own['sum_var_estimate']:.2f} X"


def test_a_check_has_one_status_on_the_page_and_in_every_file(crash):
    result, page = crash
    verdicts = pd.read_csv(page.with_name("report-verdicts.csv"), keep_default_na=False)
    assert list(verdicts["status"]) == list(result.verdicts["status"])
    shown = pd.concat(tables_in(page, "All models, each with")).drop_duplicates(["model", "check"])
    signs = {sign: status for status, sign in SIGNS.items()}
    on_page = zip(shown["model"], (signs[text.split()[-1]] for text in shown["estimate"]), strict=True)
    is_shown = ~verdicts["question"].str.startswith("portfolio") | verdicts["question"].str.endswith("sum")
    assert sorted(on_page) == sorted(zip(verdicts["model"][is_shown], verdicts["status"][is_shown], strict=True))

    steps = pd.read_csv(page.with_name("report-coverage-by-horizon.csv")).query("level == 0.9")
    judged = result.evidence.answers[0].rows.query("horizon > 0")
    assert list(steps["status"]) == list(judged["status"])
    assert list(steps["ci_low"]) == pytest.approx(list(judged["ci_low"]))


def test_drift_and_the_portfolio_show_all_models_first(crash):
    result, page = crash
    [alarms] = tables_in(page, "Each model")
    assert set(alarms["model"][alarms["alarm"] == "ON"]) == set(result.monitor.table.query("alarm")["model"]) != set()
    lights = tables_in(page, "Breaches")[1].set_index("model")["Basel traffic light"]
    assert lights.to_dict() == {"fair": lights["fair"], "narrow": "red"} != {"fair": "red", "narrow": "red"}


def test_the_repairs_table_shows_the_figure_that_was_cured(crash):
    result, page = crash
    row = tables_in(page, "Each repair")[0].set_index("repaired model").loc["narrow (temperature)"]
    own = result.repairs.set_index("model").loc["narrow"]
    assert (row["helped"], row["check"], row["why"]) == ("yes" if own["helped"] else "no", own["check"], own["reason"])
    assert abs(own["estimate"] - own["promised"]) < abs(own["estimate_before"] - own["promised"])
    assert int(row["windows"]) == result.repaired.panel.windows


def test_every_listed_case_opens_for_every_model_that_forecast_it(crash):
    result, page = crash
    forecasts = forecasts_in(page)
    held = {(case["item"], case["origin"]): case for case in forecasts["cases"]}
    listed = {tuple(json.loads(html.unescape(case))) for case in re.findall('data-case="(.*?)"', page.read_text())}
    assert forecasts["leftOut"] > 0
    assert {item for item, _ in listed} >= {"a", "b", "portfolio"}
    for item, origin in listed:
        has_median = [fan[1][0] is not None for fan in held[item, origin]["fans"]]
        is_late = origin >= str(result.repaired.panel.origins[0])
        assert has_median == [is_late or "temperature" not in model for model in forecasts["models"]]


@pytest.mark.parametrize("is_return", [True, False])
def test_the_misses_are_those_of_worst(is_return, rng):
    sizes = np.array([1, 30, 1000])[:, None, None]
    observed, samples = sizes * rng.normal(size=(3, 20, 4)), sizes[..., None] * rng.normal(size=(3, 20, 50, 4))
    observed[0, 3], observed[1, 5, 1] = np.nan, np.nan
    panel = panel_of(observed, {"m": samples}, is_return=is_return)
    expected, found = ge.worst(panel, by="window").table, View("m", ge.evaluate(panel)).worst_misses()
    assert list(found["item"] + found["origin"]) == list(expected["item"] + expected["origin"].astype(str))
    assert list(found["share"]) == pytest.approx(list(expected["share"]), rel=1e-5)


def test_every_series_is_in_its_table(rng, tmp_path):
    page = ge.report(gaussian_panel(rng, (359, 3, 2), samples=20), tmp_path)
    assert len(tables_in(page, "Each series under")[0]) == 359


def test_a_run_with_its_own_cutoffs_says_only_what_is_true(rng, tmp_path):
    data = [{"item_id": n, "start": START, "target": rng.normal(size=200 + 9 * n)} for n in range(9)]
    data.append({"item_id": "flat", "start": START, "target": np.zeros(200)})
    models = {"garch": ge.models.Garch(4), "ewma": ge.models.Ewma(4)}
    result = ge.evaluate(ge.backtest(models, data, prediction_length=4, windows=1, own_cutoffs=True, progress=False))
    facts = record.facts(result)
    assert "data before" not in facts["Training cut-off"]
    assert "flat" in facts["Left out"]
    text = visible(ge.report(result, tmp_path))
    assert "indows won" not in text
    assert descriptions.MODELS["Garch"] in text
