import errno
import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.backtesting.folder import claim
from tests.backtesting import crashing
from tests.helpers import ROOT, assert_same_forecasts, returns, tiny_deepar

RUN = {"prediction_length": 4, "windows": 8, "refit_every": 4, "num_samples": 10, "progress": False}
MODELS = {"garch": ge.models.Garch(4), "ewma": ge.models.Ewma(4)}


# The renames, in order: manifest, series, cases, recent past, manifest, each model as given, three for a fit,
# a part and its receipt, ...
@pytest.mark.parametrize(
    ("moment", "network", "left"),
    [
        (1, False, [2, 32]),
        (5, False, [2, 32]),
        (10, False, [2, 32]),
        (12, False, [1, 32]),
        (18, False, [0, 16]),
        (22, False, [0, 8]),
        (13, True, [1, 24]),
    ],
)
@pytest.mark.slow
def test_a_killed_run_does_only_what_is_left_and_ends_the_same(moment, network, left, tmp_path, work):
    command = [sys.executable, "-m", "tests.backtesting.crashing", tmp_path, str(moment), *["network"] * network]
    assert subprocess.run(command, cwd=ROOT, timeout=200).returncode == -signal.SIGKILL
    resumed = crashing.backtest(tmp_path, network)
    assert work() == left
    assert_same_forecasts(resumed, crashing.backtest(None, network))


def test_a_predictor_that_loses_its_state_when_stored_is_refitted(tmp_path):
    class Tweaks:
        def train(self, data):
            predictor = ge.models.Ewma(4)
            predictor.decay = np.random.uniform(0.5, 0.9)
            return predictor

    ge.backtest({"m": Tweaks()}, returns()[:-5], out=tmp_path, **RUN | {"windows": 6})
    assert list(tmp_path.glob("models/*/*")) == []
    extended = ge.backtest({"m": Tweaks()}, returns(), out=tmp_path, **RUN | {"windows": 6})
    assert_same_forecasts(extended, ge.backtest({"m": Tweaks()}, returns(), **RUN | {"windows": 7}))


def test_a_new_model_or_new_data_adds_only_the_new_work(tmp_path, work):
    data = returns()
    ge.backtest({"garch": MODELS["garch"]}, data[:-17], out=tmp_path, **RUN)
    assert work() == [2, 16]
    ge.backtest(MODELS, data[:-17], out=tmp_path, **RUN)
    assert work() == [0, 16]
    extended = ge.backtest(MODELS, data[:-2], out=tmp_path, **RUN)
    assert work() == [1, 12]
    assert_same_forecasts(ge.load(tmp_path), extended)
    assert_same_forecasts(ge.backtest(MODELS, data[:-2], **RUN | {"windows": 11}), extended)


def test_a_model_left_behind_by_an_extension_is_named_and_still_opens(tmp_path):
    ge.backtest(MODELS, returns()[:-10], out=tmp_path, **RUN)
    ge.backtest({"ewma": MODELS["ewma"]}, returns(), out=tmp_path, **RUN)
    assert (len(ge.load(tmp_path)), list(ge.load(tmp_path).failures)) == (20, ["garch"])
    assert len(ge.load(tmp_path, models=["garch", "ewma"])) == 16


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed=0, and this call has 1"),
        ({"windows": 9}, "windows=8"),
        ({"stride": 4}, "stride=5"),
        ({"season": 7}, "no season="),
        ({"is_return": False}, "is_return=True"),
        ({"models": {"ewma": ge.models.Ewma(4, decay=0.9)}}, "decay=0.97, and now has 0.9"),
        ({"models": {"ewma": ge.models.Bootstrap(4)}}, "class=Ewma"),
    ],
)
def test_changes_are_never_mixed_in(change, message, tmp_path):
    call = {"models": {"ewma": MODELS["ewma"]}, "data": returns(), "out": tmp_path} | RUN
    ge.backtest(**call)
    before = (tmp_path / "manifest.json").read_bytes()
    with pytest.raises(ge.InputError, match=message):
        ge.backtest(**call | change)
    assert (tmp_path / "manifest.json").read_bytes() == before


def test_a_stored_run_keeps_its_stride_season_and_kind_of_data(tmp_path):
    first = ge.backtest(MODELS, returns()[:-9], out=tmp_path, stride=3, season=5, is_return=False, unit="MW", **RUN)
    later = ge.backtest(MODELS, returns(), out=tmp_path, **RUN)
    assert (later.windows, later.season, later.about.is_return, later.about.unit) == (11, 5, False, "MW")
    assert_same_forecasts(later.select(end=first.origins[-1]), first)


@pytest.mark.parametrize("damage", [b"", b"{}", b"[]", b"null", b'{"file": 3}', b"\xff\xfe", "renamed key"])
def test_a_damaged_receipt_is_redone(damage, tmp_path, work):
    first = ge.backtest(MODELS, returns(), out=tmp_path, **RUN).in_memory()
    for path in (tmp_path / "forecasts/000/000001.json", tmp_path / "models/000/000001/fit.json"):
        path.write_bytes(path.read_bytes().replace(b"notes", b"nodes") if isinstance(damage, str) else damage)
    work()
    assert_same_forecasts(ge.backtest(MODELS, returns(), out=tmp_path, **RUN), first)
    assert work()[1] == 8


@pytest.mark.parametrize("litter", [".DS_Store", "Thumbs.db"])
def test_a_linked_or_littered_folder_is_a_run_like_any_other(litter, tmp_path, work):
    (real := tmp_path / "real").mkdir()
    (real / litter).touch()
    (link := tmp_path / "link").symlink_to(real, target_is_directory=True)
    first = ge.backtest(MODELS, returns(), out=link, **RUN)
    for folder in [path for path in real.rglob("*") if path.is_dir()]:
        (folder / litter).touch()
    work()
    assert_same_forecasts(ge.backtest(MODELS, returns(), out=real, **RUN), first)
    assert work() == [0, 0]


def test_one_failure_keeps_the_rest_and_can_be_mended(tmp_path):
    class Broken(ge.models.Ewma):
        def paths(self, *_):
            raise RuntimeError("boom")

    with pytest.warns(UserWarning, match='"bad" failed'):
        panel = ge.backtest({"bad": Broken(4), **MODELS}, returns(), out=tmp_path, **RUN)
    assert dict(panel.failures) == dict(ge.load(tmp_path).failures) == {"bad": "RuntimeError: boom"}
    assert "bad failed and is left out" in ge.evaluate(panel).notes[0]
    ge.backtest({"bad": ge.models.Bootstrap(4)}, returns(), out=tmp_path, **RUN)
    assert ge.load(tmp_path).models == ("bad", "garch", "ewma")


def test_a_failed_write_loses_nothing_and_damage_is_redone(tmp_path, monkeypatch, work):
    first = ge.backtest(MODELS, returns()[:-10], out=tmp_path, **RUN).in_memory()

    def disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    for name in ("os.fsync", "gluonts_eval.backtesting.workers.write_part"):
        with monkeypatch.context() as patch:
            patch.setattr(name, disk_full)
            with pytest.raises(OSError, match="No space") as caught:
                ge.backtest(MODELS, returns(), out=tmp_path, **RUN)
        assert not hasattr(caught.value, "panel")
        assert_same_forecasts(ge.load(tmp_path), first)
    ge.backtest(MODELS, returns(), out=tmp_path, **RUN)
    work()
    (tmp_path / "forecasts" / "001" / "000000.parquet").write_text("scribble")
    assert_same_forecasts(ge.backtest(MODELS, returns(), out=tmp_path, **RUN).select(end=first.origins[-1]), first)
    assert work() == [0, 8]


def test_a_folder_in_use_or_holding_something_else_is_refused(tmp_path):
    with claim(tmp_path / "run"):
        command = [sys.executable, "-m", "tests.backtesting.crashing", tmp_path / "run", "0"]
        assert "Another process is writing" in subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stderr
    crashing.backtest(None).save(tmp_path / "saved")
    for folder, message in {tmp_path: "never overwritten", tmp_path / "saved": "holds a saved panel"}.items():
        with pytest.raises(ge.InputError, match=message):
            crashing.backtest(folder)


@pytest.mark.parametrize("kind", ["threads", "processes"])
@pytest.mark.slow
def test_results_do_not_depend_on_the_workers(kind, tmp_path):
    pool = ThreadPoolExecutor(3) if kind == "threads" else ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))
    alone = crashing.backtest(None, True)
    with pool:
        panel = crashing.backtest(tmp_path, True, executor=pool)
        assert_same_forecasts(panel, alone)
        repaired = ge.recalibrate(panel, method="isotonic", warm_up=3, executor=pool)
        assert ge.evaluate(repaired, executor=pool).summary == ge.evaluate(repaired).summary


@pytest.mark.slow
def test_a_dask_cluster_survives_the_death_of_a_worker(tmp_path):
    from distributed import Client

    (fuse := tmp_path / "fuse").touch()
    models = {"fitted": tiny_deepar(), "ewma": crashing.KillsItsWorker(str(fuse))}
    with Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
    ) as client:
        panel = crashing.backtest(tmp_path / "run", models=models, executor=client.get_executor())
        pd.testing.assert_frame_equal(ge.score(panel, executor=client.get_executor()).table, ge.score(panel).table)
        command = [
            sys.executable,
            "-m",
            "gluonts_eval",
            "report",
            tmp_path / "run",
            "--scheduler",
            client.scheduler.address,
        ]
        assert "For accuracy, use" in subprocess.check_output(command, text=True)
    assert not fuse.exists()
    assert_same_forecasts(panel, crashing.backtest(None, True))
