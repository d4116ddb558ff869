"""What the machine cannot do is said to be that, and is never a model's failure."""

import errno
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from types import SimpleNamespace

import pytest

import gluonts_eval as ge
from gluonts_eval.backtesting import failures
from gluonts_eval.backtesting.workers import Pickled
from tests.backtesting import crashing
from tests.helpers import ROOT, assert_same_forecasts, returns, tiny_deepar

EWMA = {"ewma": ge.models.Ewma(4)}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize("stored", [True, False])
def test_too_many_samples_are_refused_with_their_size_and_block_nothing(stored, tmp_path, work):
    out = tmp_path if stored else None
    with pytest.raises(ge.InputError, match=r"needs about 96\.0 TB of memory.*Lower num_samples="):
        crashing.backtest(out, num_samples=10**12)
    assert work() == [0, 0]
    assert len(crashing.backtest(out)) == 16


def test_a_run_too_large_for_memory_is_sent_to_the_disk_and_one_too_large_for_that_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(failures, "memory_limit", lambda: 10**6)
    large = {"models": EWMA, "num_samples": 1000, "windows": 60, "refit_every": 1}
    with pytest.raises(ge.InputError, match=r"120 forecasts need about 2\.1 MB of memory.*out="):
        crashing.backtest(None, **large)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    with pytest.raises(ge.InputError, match=r"need about 1\.9 MB, and the disk of .* has 1\.0 MB free"):
        crashing.backtest(tmp_path, **large)
    assert len(crashing.backtest(tmp_path, models=EWMA)) == 16


def test_a_call_that_stored_no_forecast_does_not_block_a_corrected_one(tmp_path):
    class Greedy(ge.models.Ewma):
        def paths(self, *_):
            raise MemoryError

    with pytest.raises(MemoryError):
        crashing.backtest(tmp_path, models={"ewma": Greedy(4)}, num_samples=5000, windows=3)
    assert_same_forecasts(crashing.backtest(tmp_path), crashing.backtest(None))


@pytest.mark.parametrize("fails_at", range(5, 11))
def test_a_disk_that_fills_at_any_moment_is_reported_as_that(fails_at, tmp_path, monkeypatch):
    writes = iter(range(1, 99))

    def fsync(_):
        if next(writes) == fails_at:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match=f"No space left on device.*{tmp_path.name}") as caught:
        crashing.backtest(tmp_path)
    assert not hasattr(caught.value, "panel")
    assert "error" not in (tmp_path / "manifest.json").read_text()
    assert crashing.backtest(tmp_path).models == ("fitted", "ewma")


def test_a_full_disk_in_training_is_no_failure_of_the_model_but_its_missing_file_is(tmp_path):
    class Raises:
        def __init__(self, code):
            self.code = code

        def train(self, data):
            raise OSError(self.code, os.strerror(self.code))

    with pytest.raises(OSError, match="No space"):
        crashing.backtest(tmp_path, models={"bad": Raises(errno.ENOSPC), **EWMA})
    with pytest.warns(UserWarning, match='"bad" failed'):
        crashing.backtest(tmp_path, models={"bad": Raises(errno.ENOENT), **EWMA})


def test_a_killed_worker_is_reported_as_that(tmp_path):
    (fuse := tmp_path / "fuse").touch()
    models = {"ewma": crashing.KillsItsWorker(str(fuse))}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool, pytest.raises(BrokenExecutor) as caught:
        crashing.backtest(tmp_path / "run", models=models, executor=pool)
    assert not hasattr(caught.value, "panel")
    assert len(crashing.backtest(tmp_path / "run", models=models)) == 16


def test_a_worker_that_dask_gave_up_on_is_reported_alike():
    future = Future()
    future.set_exception(type("KilledWorker", (Exception,), {})("It died three times."))
    with pytest.raises(BrokenExecutor, match="A worker died"):
        crashing.backtest(None, models=EWMA, executor=SimpleNamespace(submit=lambda *_: future))


@linux_only
def test_a_network_on_its_way_to_a_worker_holds_no_file_open(deepar):
    before = len(list(Path("/proc/self/fd").iterdir()))
    ForkingPickler.dumps(Pickled(deepar))
    assert len(list(Path("/proc/self/fd").iterdir())) == before


@pytest.mark.slow
def test_a_hundred_refits_on_a_process_pool_with_few_files():
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    run = {"prediction_length": 4, "windows": 100, "refit_every": 1, "num_samples": 5, "progress": False}
    try:
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            panel = ge.backtest({"m": tiny_deepar(num_batches_per_epoch=1)}, returns(700), executor=pool, **run)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(panel.about.provenance["cutoffs"]) == 100


INTERRUPTED = """
import multiprocessing.util, os, signal, time
from gluonts_eval.cli.workers import executor_for

def spawn_and_interrupt(*arguments, spawn=multiprocessing.util.spawnv_passfds):
    child = spawn(*arguments)
    if "--multiprocessing-fork" in arguments[1] and EARLY:
        os.killpg(0, signal.SIGINT)
    return child

multiprocessing.util.spawnv_passfds = spawn_and_interrupt
try:
    with executor_for(2, None, True) as pool:
        futures = [pool.submit(time.sleep, 600), *(pool.submit(len, bytes(10**6)) for _ in range(9))]
        futures[-1].cancel()
        os.killpg(0, signal.SIGINT)
        futures[0].result()
except KeyboardInterrupt:
    print("interrupted", flush=True)
"""


@linux_only
@pytest.mark.parametrize("early", [True, False])
def test_ctrl_c_while_the_workers_start_ends_them_all(early):
    """The script has a process group of its own, as a command in a terminal does."""
    command = [
        sys.executable,
        "-c",
        f"EARLY = {early}\nimport signal\nsignal.signal(2, signal.default_int_handler)" + INTERRUPTED,
    ]
    process = subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        assert process.communicate(timeout=90) == ("interrupted\n", "")
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
