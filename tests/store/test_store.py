import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.panel import subsets
from gluonts_eval.store import files, runs
from tests.helpers import ROOT, assert_same_forecasts, gaussian_panel, returns

VERSION_1 = ROOT / "tests" / "store" / "stored_v1"
VERSION_2 = ROOT / "tests" / "store" / "stored_v2"


@pytest.fixture
def saved(rng, tmp_path, monkeypatch):
    """A panel, and the folder that holds it in nine parts a model."""
    monkeypatch.setattr(subsets, "CHUNK_VALUES_PER_MODEL", 8000)
    panel = gaussian_panel(rng, options={"is_return": True, "items": ["=a", "007", "é"]}, a=(0, 1), b=(0, 2))
    panel.save(tmp_path / "run")
    return panel, tmp_path / "run"


def test_a_loaded_run_gives_the_same_answers(saved):
    panel, folder = saved
    loaded = ge.load(folder)
    assert_same_forecasts(panel, loaded)
    pd.testing.assert_frame_equal(panel.cases, loaded.cases)
    assert ge.evaluate(loaded).summary == ge.evaluate(panel).summary
    assert_same_forecasts(panel.take(np.arange(180)[::-7]), loaded.take(np.arange(180)[::-7]))


def test_loading_reads_no_part_and_a_report_reads_each_once(saved, monkeypatch, tmp_path):
    reads, read = Counter(), files.read_bytes
    monkeypatch.setattr(
        files, "read_bytes", lambda folder, record: reads.update([record["file"]]) or read(folder, record)
    )
    panel = ge.load(saved[1])
    assert list(reads) == ["cases/000000.parquet"]
    ge.report(panel, tmp_path / "report.html")
    assert (len(reads), reads.total()) == (20, 21)  # and once more for the picture of the worst miss


@pytest.mark.parametrize("harm", ["missing", "cut", "flipped", "swapped"])
def test_a_harmed_part_is_named(saved, harm):
    part = saved[1] / "forecasts" / "001" / "000003.parquet"
    data = part.read_bytes()
    part.unlink()
    if harm != "missing":
        other = part.with_stem("000002").read_bytes()
        part.write_bytes(
            {"cut": data[:-9], "flipped": data[:999] + bytes([data[999] ^ 1]) + data[1000:], "swapped": other}[harm]
        )
    with pytest.raises(ge.InputError, match=r"001.000003\.parquet is (missing|damaged)"):
        ge.score(ge.load(saved[1]))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m | {"version": runs.VERSION + 1}, "Upgrade gluonts-eval"),
        (lambda m: m | {"models": {"a": {}}}, "manifest.json is damaged"),
        (lambda m: m | {"cases": [m["cases"][0] | {"file": "../elsewhere.parquet"}]}, "not a file of a run"),
        (lambda m: [], "does not belong"),
    ],
)
def test_a_strange_manifest_is_refused(saved, edit, message):
    path = saved[1] / "manifest.json"
    path.write_text(json.dumps(edit(json.loads(path.read_text()))))
    with pytest.raises(ge.InputError, match=message):
        ge.load(saved[1])


def test_nothing_is_overwritten_and_a_failed_save_leaves_nothing(saved, tmp_path, monkeypatch):
    panel, folder = saved
    for taken in (folder, folder / "manifest.json", tmp_path):
        with pytest.raises(ge.InputError, match="never overwritten"):
            panel.save(taken)

    def disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(runs, "write_manifest", disk_full)
    with pytest.raises(OSError, match="No space"):
        panel.save(tmp_path / "second")
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize("kind", ["link", "dangling link", "littered", "working folder"])
def test_a_panel_is_saved_into_a_folder_as_people_have_it(saved, kind, tmp_path, monkeypatch):
    real = path = tmp_path / "real"
    if kind != "dangling link":
        real.mkdir()
    if "link" in kind:
        (path := tmp_path / "link").symlink_to(real, target_is_directory=True)
    elif kind == "littered":
        (real / ".DS_Store").write_bytes(b"\0")
    else:
        monkeypatch.chdir(real)
        path = "."
    saved[0].save(path)
    assert_same_forecasts(ge.load(path), ge.load(real))
    assert_same_forecasts(ge.load(real), saved[0])


def test_labels_and_the_season_are_stored(rng, tmp_path):
    panel = gaussian_panel(rng, options={"season": 6}).with_labels(size={"0": "big", "1": "big", "2": "small"})
    panel.save(tmp_path / "run")
    loaded = ge.load(tmp_path / "run")
    assert (loaded.season, loaded.labels) == (6, ("size",))
    pd.testing.assert_frame_equal(loaded.cases, panel.cases)


def test_what_version_1_stored_still_opens():
    """These files are never regenerated: a later release must read them, or migrate them."""
    expected = pd.read_csv(VERSION_1 / "expected.csv")
    found = pd.concat([ge.score(ge.load(VERSION_1 / name)).table for name in ("backtest", "saved")], ignore_index=True)
    pd.testing.assert_frame_equal(found[expected.columns], expected)
    assert ge.Calibrator.load(VERSION_1 / "calibrator.json").parameters[""][0, 0] == -np.inf


def version_2_backtest(first, stop, out):
    """The stored one had rows 0 to 380 with an unfinished last bar, and then rows 24 to 400."""
    data = returns(420).set_axis(pd.date_range("2020-01-01", periods=420, freq="D"))
    data.loc[data.index.dayofweek >= 5, "b"] = np.nan
    data.iloc[379, 0] += 0.01 * (stop == 380)
    models = {"ewma": ge.models.Ewma(2), "garch": ge.models.Garch(2)}
    run = {"prediction_length": 2, "windows": 10, "num_samples": 4, "season": 7, "progress": False}
    return ge.backtest(models, data[first:stop], out=out, **run)


def test_what_version_2_stored_still_opens_and_extends(tmp_path):
    """These files are never regenerated either."""
    expected, (run, saved) = (
        pd.read_csv(VERSION_2 / "expected.csv"),
        (ge.load(VERSION_2 / n) for n in ("backtest", "saved")),
    )
    found = pd.concat([ge.score(panel).table for panel in (run, saved)], ignore_index=True)
    pd.testing.assert_frame_equal(found[expected.columns], expected)
    assert (saved.season, saved.labels, run.about.provenance["revised"]) == (7, ("kind",), 1)
    assert saved.contents.forecasts["renamed"].record == run.contents.forecasts["garch"].record
    np.testing.assert_array_equal(run.expected, np.isfinite(run.observed))
    extended = version_2_backtest(48, 420, shutil.copytree(VERSION_2 / "backtest", tmp_path / "run"))
    assert extended.windows > run.windows
    assert_same_forecasts(run, extended.take(np.arange(len(run))))


def test_the_home_folder_and_one_name_mean_the_same_in_save_and_load(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    gaussian_panel(np.random.default_rng(0), (1, 5, 2), good=(0, 1), other=(0, 2)).save("~/run")
    assert ge.load("~/run", models="good").models == ("good",)
    assert (tmp_path / "run").is_dir()
