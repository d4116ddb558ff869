"""A backtest against the plain GluonTS recipe, and two workers against one."""

import contextlib
import io
import multiprocessing
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import torch
from distributed import Client
from gluonts.dataset.split import split
from gluonts.evaluation import Evaluator
from threadpoolctl import threadpool_limits

import gluonts_eval as ge
from benchmarks.tools import fastest, markdown
from gluonts_eval.models.training import fit
from gluonts_eval.readers.gluonts.datasets import entries_of
from gluonts_eval.readers.gluonts.pairing import series_of

STEPS, WINDOWS, STRIDE = 24, 200, 25


def against_the_recipe(returns):
    entries = [entry | {"target": entry["target"].astype(np.float32)} for entry in entries_of(returns).values()]
    history, template = split(entries, offset=-(STEPS + (WINDOWS - 1) * STRIDE))
    test_data = template.generate_instances(STEPS, WINDOWS, STRIDE)
    predictor, _ = fit(ge.models.DeepAR(STEPS, epochs=2), list(history), seed=0)

    def recipe(samples, threads):
        torch.set_num_threads(threads)
        with contextlib.redirect_stderr(io.StringIO()):
            Evaluator(num_workers=0)(series_of(test_data), predictor.predict(test_data.input, num_samples=samples))

    def ours(samples):
        options = {"prediction_length": STEPS, "windows": WINDOWS, "num_samples": samples, "progress": False}
        ge.score(ge.backtest({"deepar": predictor}, returns, **options))

    for samples in (100, 500):
        best = fastest({"ours": partial(ours, samples)} | {n: partial(recipe, samples, n) for n in (1, 2)}, 2)
        yield {
            "Paths": samples,
            "Ours, one thread": f"{1000 * best['ours'] / WINDOWS:.1f} ms a forecast",
            "Speed against the recipe on one thread": f"{best[1] / best['ours']:.1f}x",
            "Against it on two": f"{best[2] / best['ours']:.1f}x",
        }


def warm_up(_):
    ge.models.DeepAR(STEPS)
    ge.stats.var_backtest([0, 0], [-1, -1])
    threadpool_limits(1)


def workers(returns):
    models = {
        "student-t": ge.models.DeepAR(STEPS, epochs=8),
        "gaussian": ge.models.DeepAR(STEPS, epochs=8, output="gaussian"),
    }
    models |= {"garch": ge.models.Garch(STEPS), "ewma": ge.models.Ewma(STEPS)}

    def backtest(executor):
        with tempfile.TemporaryDirectory() as folder:
            ge.backtest(
                models, returns, prediction_length=STEPS, windows=WINDOWS, out=folder, executor=executor, progress=False
            )

    def pool(stack, count):
        executor = stack.enter_context(ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), warm_up, (0,)))
        list(executor.map(warm_up, range(20)))
        return executor

    def cluster(stack, count):
        client = stack.enter_context(
            Client(
                n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, set_as_default=False
            )
        )
        client.run(warm_up, 0)
        return client.get_executor()

    for name, start in {"Process pool": pool, "Dask": cluster}.items():
        best = {}
        for count in (1, 2):
            with contextlib.ExitStack() as stack, warnings.catch_warnings(action="ignore"):
                best |= fastest({count: partial(backtest, start(stack, count))}, 2)
        yield {
            "Executor": name,
            "One worker": f"{best[1]:.1f} s",
            "Two": f"{best[2]:.1f} s",
            "Speed-up": f"{best[1] / best[2]:.2f}x",
        }


def run():
    returns = ge.log_returns(ge.datasets.btc_hourly())
    yield "recipe", markdown(list(against_the_recipe(returns)))
    yield "workers", markdown(list(workers(returns)))
