"""The daily routine as a desk runs it: through the command, on a clock, with downloads that go wrong."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.live.watching import TrackRecord
from gluonts_eval.stats.tails import traffic_light
from tests.cli.conftest import command  # noqa: F401
from tests.helpers import returns
from tests.live.helpers import DATA, files_of, make_run
from tests.store import released

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("few_paths")]
HOLD = {"a": 1e6, "b": -3e5}
BACKTEST = "backtest prices.csv --out run --horizon 4 --stride 4 --samples 100 --refit-every 0"
CRON = "forecast run prices.csv --hold a=1000000,b=-300000 --json today.json"


def prices_of(values):
    return 100 * np.exp(values.cumsum())


def today():
    return json.loads(Path("today.json").read_text())


@pytest.fixture
def desk(command, set_clock):  # noqa: F811
    """Runs a command just after a download's last bar has closed."""

    def run(download, line=CRON, late=0):
        download.to_csv("prices.csv")
        set_clock(download.index[-1] + (1 + late) * (download.index[1] - download.index[0]) + pd.Timedelta(minutes=5))
        return command(line)

    return run


@pytest.fixture(scope="module")
def three_days(tmp_path_factory):
    """A run with a journal, and a copy of its index after the first forecast."""
    run = tmp_path_factory.mktemp("desk") / "run"
    make_run(run)
    for stop in (300, 304, 308, 312):
        ge.forecast(run, DATA[:stop], hold={"a": 1e6})
        if stop == 300:
            shutil.copy(run / "journal" / "journal.json", run.parent)
    return run


@pytest.fixture
def run(three_days, tmp_path):
    return shutil.copytree(three_days, tmp_path / "run")


def test_a_breach_is_the_first_thing_said_and_the_book_keeps_it(desk):
    values = returns(420)
    values.iloc[401, 0] = -0.15
    prices = prices_of(values)
    desk(prices[:400], f"{BACKTEST} --models ewma --windows 60")
    desk(prices[:400])
    given = next(
        row for row in today()["risk"] if (row["holding"], row["steps"], row["level"]) == ("portfolio", 4, 0.99)
    )
    assert desk(prices[:404])[0] == 0
    loss = -(pd.Series(HOLD) * (prices.iloc[403] / prices.iloc[399] - 1)).sum()
    row, recent = today()["book"][-1], today()["recent"]
    assert (row["var"], row["loss"], row["breached"]) == (pytest.approx(given["var"]), pytest.approx(loss), True)
    assert (recent["windows"], recent["in_book"], recent["breaches"] > 0) == (61, 1, True)
    outlook = ge.forecast("run", ge.log_returns(prices[:404]), hold={"a": 1})
    assert f"{loss:,.0f}" in repr(outlook).splitlines()[0]
    assert list(outlook.book.columns) == ["origin", "model", "level", "var", "loss", "breached"]
    assert outlook.book["loss"].tolist() == pytest.approx([loss] * 2)


def test_a_missing_bar_hides_no_loss_that_the_prices_show(desk):
    prices = prices_of(returns(420))
    prices.iloc[401, 0] = np.nan
    desk(prices[:400], f"{BACKTEST} --models ewma --windows 5")
    for stop in (400, 404):
        desk(prices[:stop])
    loss = -(pd.Series(HOLD) * (prices.iloc[403] / prices.iloc[399] - 1)).sum()
    assert today()["book"][0]["loss"] == pytest.approx(loss)


def test_a_dead_feed_fails_and_leaves_the_json(desk):
    prices = prices_of(returns(420))
    desk(prices[:400], f"{BACKTEST} --models ewma --windows 5")
    assert desk(prices[:400], late=72)[0] == 0, "nothing is live yet, so old downloads may be played through"
    assert (desk(prices[:404])[0], today()["live"]) == (0, True)
    before = Path("today.json").read_bytes(), files_of(Path("run/journal"))
    assert desk(prices[:404], late=4)[0] == 4
    assert (Path("today.json").read_bytes(), files_of(Path("run/journal"))) == before
    assert (desk(prices[:408], late=3)[0], desk(prices[:412], f"{CRON} --replay", late=72)[0]) == (0, 0)


def test_a_market_that_rests_is_no_dead_feed(tmp_path, set_clock):
    index = pd.date_range("2024-01-01", "2024-03-01", freq="D")
    data = pd.DataFrame({"a": DATA["a"][: len(index)].where(index.dayofweek < 5).to_numpy()}, index.to_period("D"))
    make_run(tmp_path, {"ewma": ge.models.Ewma(1)}, data, prediction_length=1, stride=1)
    for time in ("2024-03-02 00:05", "2024-03-04 00:05"):
        set_clock(time)
        ge.forecast(tmp_path, data)
    set_clock("2024-03-05 00:05")
    with pytest.raises(ge.InputError, match="is over"):
        ge.forecast(tmp_path, data)


def test_an_alarm_carries_over_and_only_the_model_in_use_fails_the_check(desk):
    Path("wide.py").write_text(WIDE)
    values = returns(1300, items=("a",))
    values[1240:] *= 4
    prices, forecast = prices_of(values), "forecast run prices.csv --json today.json --model wide:Wide"
    desk(prices[:1290], f"{BACKTEST} --models bootstrap,wide:Wide --windows 150")
    for stop in (1290, 1294):
        desk(prices[:stop], f"{forecast} --use bootstrap")
        status, _ = desk(prices[:stop], "monitor run --json alarms.json")
        assert (status, len(today()["alarms"])) == (3, 1)
    assert json.loads(Path("alarms.json").read_text())["on"] == "journal"
    assert desk(prices[:1294], "monitor run --on journal")[0] == 0
    assert (desk(prices[:1298], forecast)[0], today()["model"]) == (0, "bootstrap")
    desk(prices[:1298], f"{forecast} --use Wide")
    assert [desk(prices[:1298], f"monitor run {more}")[0] for more in ("", "--models bootstrap")] == [0, 3]


class Fixed(ge.models.Ewma):
    def __init__(self, prediction_length, sd):
        super().__init__(prediction_length)
        self.sd = sd

    def paths(self, entry, history, shape, rng):
        return rng.normal(0, self.sd, shape), ""


def test_the_model_in_use_is_the_backtests_and_never_switches_by_itself(tmp_path):
    data = pd.DataFrame({"a": np.random.default_rng(0).normal(0, 0.01, 1400)}, returns(1400).index)
    data[600:] *= 2
    models = {"wide": Fixed(4, 0.02), "calm": Fixed(4, 0.01)}
    backtested = make_run(tmp_path, models, data[:600], windows=100, num_samples=200)
    assert ge.evaluate(backtested, weights={"a": 1}).recommendations["model"].tolist() == ["calm"] * 3
    for hold in (None, {"a": 1e6}):
        standing = ge.forecast(tmp_path, data, models=models, hold=hold).standing
        assert (standing.model, standing.favoured) == (
            "calm" if hold is None else "wide",
            "wide" if hold is None else "",
        )
    assert ge.forecast(tmp_path, data, models=models, only="wide").standing.model == "wide"
    assert ge.forecast(tmp_path, data, models=models).standing.model == "calm"


def test_the_lead_is_checked_only_against_a_baseline_that_is_asked_for(desk, tmp_path):
    (tmp_path / "wide.py").write_text(WIDE)
    desk(prices_of(returns(700)), f"{BACKTEST} --models ewma,wide:Wide --windows 120")
    lines = ["", "--models Wide", "--models Wide --baseline ewma", "--baseline ewma"]
    assert [desk(prices_of(returns(700)), f"monitor run {line}")[0] for line in lines] == [0, 0, 3, 3]


WIDE = """
import gluonts_eval as ge

class Wide(ge.models.Ewma):
    def paths(self, *arguments):
        return 4 * super().paths(*arguments)[0], ""
"""


def test_a_hedge_that_breaks_raises_an_alarm_on_the_backtests_portfolio(desk):
    values = returns(1300)
    values["b"] = np.where(np.arange(1300) < 1220, values["a"] + 0.05 * values["b"], values["b"])
    desk(prices_of(values), f"{BACKTEST} --models ewma --windows 60 --portfolio a=1,b=-1")
    assert desk(prices_of(values), "monitor run --json alarms.json")[0] == 3
    checks = json.loads(Path("alarms.json").read_text())["checks"]
    assert {row["is_portfolio"] for row in checks if row["alarm"]} == {True}


def test_one_assets_old_file_costs_no_known_outcome(run):
    stale = DATA[:316].copy()
    stale.iloc[290:, 1] = np.nan
    ge.forecast(run, stale)
    for panel in (ge.load(run), ge.load(run / "journal")):
        assert np.isfinite(panel.select(items="b", end=DATA.index[308]).observed).all()


@pytest.mark.parametrize("harm", ["restored", "edited", "deleted", "garbled"])
def test_the_index_is_rebuilt_and_no_entry_is_overwritten(harm, run, three_days):
    index, entries = run / "journal" / "journal.json", files_of(run / "journal" / "forecasts")
    texts = {"restored": (three_days.parent / "journal.json").read_text(), "garbled": "{"}
    index.write_text((texts | {"edited": index.read_text().replace("replay", "live")}).get(harm, ""))
    if harm == "deleted":
        index.unlink()
    assert ge.load(run / "journal").cases["timing"].tolist() == ["replay"] * 6
    outlook = ge.forecast(run, DATA[:316], hold={"a": 1e6})
    assert (sum("journal.json" in note for note in outlook.notes), outlook.book["origin"].nunique()) == (1, 4)
    assert entries.items() <= files_of(run / "journal" / "forecasts").items()
    assert len(json.loads(index.read_text())["entries"]) == 5


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[::-1])])
def test_a_lost_entry_is_named_and_the_watching_goes_on(harm, run, command):  # noqa: F811
    harm(run / "journal" / "forecasts" / "000" / "000002.parquet")
    panel = ge.load(run / "journal")
    assert (panel.windows, "000002.parquet" in " ".join(ge.score(panel).left_out)) == (2, True)
    status, said = command("monitor run")
    assert (status, "000002.parquet" in said) == (0, True)


def test_a_deleted_journal_is_noticed(run, command):  # noqa: F811
    shutil.rmtree(run / "journal")
    assert "8 journal entries" in command("monitor run")[1]
    assert any("8 journal entries" in note for note in ge.forecast(run, DATA[:316]).notes)


def test_other_data_is_refused_and_the_journal_moves_to_its_run(run, tmp_path):
    other = DATA[100:316].assign(b=DATA["b"] + 0.5 * DATA["a"])
    with pytest.raises(ge.InputError, match=r"move .*journal there"):
        ge.forecast(run, other)
    make_run(tmp_path / "new", data=other)
    shutil.move(run / "journal", tmp_path / "new")
    assert ge.forecast(tmp_path / "new", other, hold={"a": 1e6}).book["origin"].nunique() == 4
    make_run(tmp_path / "longer", {"ewma": ge.models.Ewma(5)}, prediction_length=5)
    shutil.move(tmp_path / "new" / "journal", tmp_path / "longer")
    with pytest.raises(ge.InputError, match="other steps"):
        ge.forecast(tmp_path / "longer", DATA)


def test_a_window_of_four_hour_bars_ends_with_its_last_bar(tmp_path):
    data = DATA[:300].set_axis(pd.date_range("2024-01-01", periods=300, freq="4h"))
    make_run(tmp_path, {"ewma": ge.models.Ewma(1)}, data, prediction_length=1, stride=1)
    assert "from 2024-02-20 00:00 until 2024-02-20 04:00" in repr(ge.forecast(tmp_path, data))


def test_only_the_models_that_are_used_are_loaded(command, tmp_path):  # noqa: F811
    command(f"{BACKTEST} --models ewma,garch --windows 5")
    (tmp_path / "planted.py").write_text("open('ran', 'w').close()")
    [copy] = Path("run/models/001").glob("given-*/estimator.json")
    copy.write_text(json.dumps(json.loads(copy.read_text()) | {"class": "planted.Model"}))
    assert (command("forecast run prices.csv --models ewma")[0], Path("ran").exists()) == (0, False)
    command("forecast run prices.csv")
    assert (Path("ran").exists(), "can run code" in command("forecast --help")[1]) == (True, True)


def test_the_sheet_of_six_assets_and_four_models_is_at_most_25_lines(desk, capsys):
    values = returns(420, items="abcdef")
    values.iloc[401, 0] = -0.15
    desk(prices_of(values)[:400], f"{BACKTEST} --models har,garch,ewma,bootstrap --windows 30")
    for stop in (400, 404):
        prices = prices_of(values)[:stop]
        outlook = ge.forecast("run", ge.log_returns(prices), prices=prices, hold=HOLD)
    assert outlook.book["breached"].any()
    assert len(repr(outlook).splitlines()) <= 25


def test_a_released_run_goes_on_with_the_released_cron_line(desk):
    shutil.copytree(released.FOLDER, "run")
    entries = files_of(Path("run/journal/forecasts"))
    for stop in (416, 420):
        assert desk(released.prices()[:stop], "forecast run prices.csv --hold a=500000 --json today.json")[0] == 0
        assert desk(released.prices()[:stop], "monitor run")[0] == 0
    assert (today()["live"], len(today()["book"]), ge.load("run/journal").windows) == (True, 4, 4)
    assert entries.items() <= files_of(Path("run/journal/forecasts")).items()


def test_sixty_days_of_imperfect_downloads(desk, monkeypatch):
    rng, values = np.random.default_rng(0), returns(400 + 24 * 60, items="abc")
    values.iloc[400 + 24 * 20 + 5, 0] = -0.25
    prices, holds = prices_of(values), {}
    desk(prices[:400], "backtest prices.csv --out run --models garch,ewma --horizon 24 --windows 5 --refit-every 0")
    rename, known, written = Path.replace, 0, {}

    def die_at_the_index(source, target):
        if target.name == "journal.json":
            raise KeyboardInterrupt
        return rename(source, target)

    for day, stop in enumerate(range(400, len(prices) + 1, 24)):
        if day in (40, 41):
            assert desk(prices[:1336], late=24 * (day - 39))[0] == 4
            continue
        download, hold = prices[stop - 200 : stop].copy(), {"a": 1e6, "b": -3e5 if day < 30 else 5e5}
        line = f"forecast run prices.csv --hold a={hold['a']:.0f},b={hold['b']:.0f} --json today.json"
        if day % 7 == 3:
            download.iloc[-rng.integers(2, 100), rng.integers(3)] = np.nan
        if day % 9 == 4:
            download.iloc[-rng.integers(50, 100), rng.integers(3)] *= 1.0001
        if day == 15:
            download.iloc[-60:, 1] = np.nan
        if day == 50:
            with monkeypatch.context() as patch:
                patch.setattr(Path, "replace", die_at_the_index)
                assert desk(download, line)[0] == 130
        assert (desk(download, line)[0], today()["live"]) == (0, True)
        assert desk(download, "monitor run")[0] == (3 if today()["alarms"] else 0)
        holds[stop], files = pd.Series(hold), files_of(Path("run/journal/forecasts"))
        seen = np.isfinite(ge.load("run/journal").observed).sum() if day else 0
        assert (seen >= known, written.items() <= files.items()) == (True, True)
        known, written = seen, files

    journal, book = ge.load("run/journal"), pd.DataFrame(today()["book"])
    assert (journal.windows, known, len(book)) == (58, 58 * 3 * 24, 58 * 2 * 2)
    stops = prices.index.get_indexer(pd.to_datetime(book["origin"]))
    losses = [-(holds[stop] * (prices.iloc[stop + 23] / prices.iloc[stop - 1] - 1)).sum() for stop in stops]
    np.testing.assert_allclose(book["loss"], losses, atol=1)
    assert (book["breached"].tolist(), book["breached"].any()) == ((losses > book["var"]).tolist(), True)


def test_the_traffic_light_has_basels_zones():
    lights = [traffic_light(count, 250, 0.01) for count in (0, 4, 5, 9, 10)]
    assert (lights, traffic_light(0, 1, 0.01)) == (["green", "green", "yellow", "yellow", "red"], "green")


def test_a_calibrated_model_with_a_book_raises_a_false_alarm_in_at_most_5_percent_of_years():
    rng, alarms = np.random.default_rng(0), []
    for _ in range(200):
        draws = 0.01 * (rng.normal(size=(1, 365, 101, 2)) + rng.normal(size=(3, 365, 101, 2)))
        gains = (rng.normal(0, 1e6, (3, 365, 1, 1)) * np.expm1(draws.sum(axis=-1, keepdims=True))).sum(0, keepdims=True)
        days = pd.period_range("2024-01-01", periods=730, freq="12h")[::2]
        panel, book = (
            ge.Panel.from_arrays(own[:, :, 0], {"m": own[:, :, 1:]}, origins=days, is_return=True)
            for own in (draws, gains)
        )
        history = TrackRecord(panel, book, None).watch("m")
        assert history.table["is_portfolio"].any()
        alarms.append(len(history.history) > 0)
    print(np.mean(alarms))
    assert np.mean(alarms) <= 0.05
