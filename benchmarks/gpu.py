"""A backtest on a GPU against one on a single thread. Without a GPU it measures nothing."""

import multiprocessing
import os

import numpy as np

import gluonts_eval as ge
from benchmarks.tools import markdown

ROUNDS, WINDOWS = 3, 100
NETWORKS = {"The preset": {}, "Two layers of 128 units": {"hidden_size": 128}}


def measure(options, hide_gpu):
    """In a process of its own, because torch looks for a GPU only once."""
    if hide_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    returns, found = ge.log_returns(ge.datasets.btc_hourly()), []
    for _ in range(ROUNDS):
        model = ge.models.DeepAR(24, epochs=2, **options)
        panel = ge.backtest({"deepar": model}, returns, prediction_length=24, windows=WINDOWS, progress=False)
        seconds = panel.about.provenance["seconds"]["deepar"]
        found.append([seconds["training"], seconds["prediction"], 1e4 * ge.score(panel).table["crps_fair"][0]])
    return np.median(found, axis=0)


def run():
    import torch

    if not torch.cuda.is_available():
        return
    rows = []
    for name, options in NETWORKS.items():
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            gpu, cpu = (pool.apply(measure, (options, hidden)) for hidden in (False, True))
        row = {"Network": name, "Training": f"{gpu[0]:.1f} s", "Speed against the CPU": f"{cpu[0] / gpu[0]:.1f}x"}
        row |= {"Forecasting": f"{gpu[1]:.1f} s", "Its speed": f"{cpu[1] / gpu[1]:.1f}x"}
        rows.append(row | {"Fair CRPS, GPU / CPU (bps)": f"{gpu[2]:.2f} / {cpu[2]:.2f}"})
    yield "gpu", markdown(rows)
