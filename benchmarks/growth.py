"""How each verb's time and memory grow with ten times the series, the windows or the models."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import gluonts_eval as ge
from benchmarks import designs
from benchmarks.tools import markdown, seconds

SMALL, STEPS, SAMPLES, PAST = {"series": 20, "windows": 60, "models": 2}, 6, 100, 100


def panel_of(series, windows, models):
    rng = np.random.default_rng(0)
    moves = 0.01 * designs.noise(rng, PAST + windows * STEPS, assets=series)
    paths = {f"m{n}": 0.01 * rng.standard_normal((series, windows, SAMPLES, STEPS), np.float32) for n in range(models)}
    origins = pd.period_range("2024", periods=windows * STEPS, freq="h")[::STEPS]
    observed = moves[:, PAST:].reshape(series, windows, STEPS)
    return ge.Panel.from_arrays(observed, paths, origins=origins, history=moves[:, :PAST], is_return=True)


def repaired(panel, method):
    # The usual warm-up would take a third of the small panel, and ten times the windows would be 14.5 times the job.
    return ge.recalibrate(panel, method=method, warm_up=2).in_memory()


def stored(panel):
    with tempfile.TemporaryDirectory() as folder:
        panel.save(Path(folder) / "run")
        return ge.load(Path(folder) / "run").in_memory()


def reported(panel):
    with tempfile.TemporaryDirectory() as folder:
        ge.report(ge.evaluate(panel), Path(folder) / "report.html")


def backtested(panel):
    series, length = len(panel.items), PAST + panel.windows * STEPS
    data = pd.DataFrame(0.01 * np.random.default_rng(0).standard_normal((length, series)))
    data.index = pd.period_range("2024", periods=length, freq="h")
    models = dict.fromkeys(panel.models, ge.models.Ewma(STEPS))
    ge.backtest(models, data, prediction_length=STEPS, windows=panel.windows, stride=STEPS, progress=False)


VERBS = {f"`{verb.__name__}`": verb for verb in (ge.score, ge.coverage, ge.pit, ge.risk, ge.monitor, ge.direction)} | {
    "`compare`": partial(ge.compare, baseline="m0"),
    "`worst`": partial(ge.worst, model="m0"),
    "`pool`": lambda panel: ge.pool(panel, panel.models).in_memory(),
    "`recalibrate`, temperature": partial(repaired, method="temperature"),
    "`recalibrate`, conformal": partial(repaired, method="conformal"),
    "`couple`": lambda panel: ge.couple(panel).in_memory(),
    "`save` and `load`": stored,
    "`evaluate` and `report`": reported,
    "`backtest`": backtested,
}


def cost(verb, panel):
    time = np.median([seconds(partial(verb, panel)) for _ in range(3)])
    tracemalloc.start()
    # Arrow has an allocator of its own, which holds what was read until the result is dropped.
    before, result = pa.total_allocated_bytes(), verb(panel)
    peak = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - before
    del result
    tracemalloc.stop()
    return np.array([time, peak])


def run():
    small, rows = panel_of(**SMALL), []
    larger = {axis: panel_of(**SMALL | {axis: 10 * count}) for axis, count in SMALL.items()}
    for name, verb in VERBS.items():
        base = cost(verb, small)
        ratios = {f"10x {axis}": "{:.1f} / {:.1f}".format(*cost(verb, own) / base) for axis, own in larger.items()}
        rows.append({"Verb": name, "Time": f"{base[0]:.2f} s"} | ratios)
    yield "growth", markdown(rows)
