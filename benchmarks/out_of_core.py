"""Time and peak memory for stored runs of 1 GB and 10 GB. It needs 11 GB of free disk."""

import multiprocessing
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import gluonts_eval as ge
from benchmarks import designs
from benchmarks.tools import markdown, seconds
from gluonts_eval.panel.forecasts import Derived, Forecasts, Form

ORIGINS, STEPS, PATHS = 200, 24, 500


def write_run(folder, series):
    rng = np.random.default_rng(0)
    bank = rng.standard_normal((1000, STEPS, PATHS), np.float32)
    shape = (series, ORIGINS, STEPS)
    panel = designs.panel_of(
        designs.Design(ORIGINS, 25), rng.standard_normal(shape), {"model": np.zeros((*shape[:2], 1, STEPS))}
    )
    # The paths are made part by part as they are saved, so writing needs little memory either.
    paths = Derived(
        panel.contents.forecasts["model"].source, lambda cases: bank[rng.integers(len(bank), size=len(cases))]
    )
    ge.Panel(panel.contents._replace(forecasts={"model": Forecasts(Form("samples", PATHS, paths=True), paths)})).save(
        folder
    )


def measure(task, folder):
    """In a process of its own, whose peak memory Linux reports."""
    work = {
        "read": lambda: sum(len(path.read_bytes()) for path in folder.rglob("*.parquet")),
        "score": lambda: ge.score(ge.load(folder)),
        "evaluate": lambda: ge.evaluate(ge.load(folder)),
        "report": lambda: ge.report(ge.load(folder), folder),
    }
    time = min(seconds(work[task]) for _ in range(2 if task in ("read", "score") else 1))
    return time, int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def run():
    rows = []
    for series in (105, 1050):
        with (
            tempfile.TemporaryDirectory() as scratch,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
        ):
            write_run(folder := Path(scratch) / "run", series)
            size = sum(path.stat().st_size for path in folder.rglob("*.parquet")) / 1e9
            reading = pool.submit(measure, "read", folder).result()[0]
            for task in ("score", "evaluate", "report"):
                time, memory = pool.submit(measure, task, folder).result()
                rows.append(
                    {
                        "Call": f"`{task}`",
                        "Run": f"{size:.1f} GB",
                        "Time": f"{time:.1f} s",
                        "Per GB": f"{time / size:.2f} s",
                        "Peak memory": f"{memory / 1e6:.0f} MB",
                        "Throughput, as a share of reading the files alone": f"{reading / time:.0%}",
                    }
                )
    yield "out-of-core", markdown(rows)
