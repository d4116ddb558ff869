"""`train` beside GluonTS's own training of the same estimator, without and with its cache."""

import contextlib
import io
import logging
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import torch
from gluonts.torch import DeepAREstimator

import gluonts_eval as ge
from benchmarks.tools import fastest, markdown


def row(series, length, folder):
    rng, start = np.random.default_rng(0), pd.Period("2020", "h")
    data = [{"start": start, "target": 10 + rng.standard_normal(length, np.float32)} for _ in range(series)]
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False, "default_root_dir": folder}
    estimator = DeepAREstimator("h", 24, trainer_kwargs={"max_epochs": 1} | quiet)
    rivals = {
        "ours": partial(ge.train, estimator, data, progress=False),
        "plain": partial(estimator.train, data),
        "cached": partial(estimator.train, data, cache_data=True),
    }
    with contextlib.redirect_stderr(io.StringIO()):
        best = fastest(rivals, 2)
    return {
        "Data": f"{series} series of {length:,} steps",
        "`train`": f"{best['ours']:.1f} s",
        "Speed against `estimator.train`": f"{best['plain'] / best['ours']:.1f}x",
        "Against it with `cache_data=True`": f"{best['cached'] / best['ours']:.2f}x",
    }


def run():
    torch.set_num_threads(1)
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as folder:
        yield "training", markdown([row(*size, folder) for size in ((300, 960), (5, 17_000))])
