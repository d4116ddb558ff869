"""The DeepAR preset on returns, beside har and their pool, over three seeds."""

import os

import numpy as np

import gluonts_eval as ge
from benchmarks.tools import markdown

SEEDS = range(3)


def markets():
    """On the schedule that the command chooses for each: steps, windows, and windows between fits."""
    if "MARKET_DATA" in os.environ:
        yield "Five assets, hourly", ge.read_prices(os.environ["MARKET_DATA"], quiet=True), 24, 466, 117
    yield "Bundled, hourly", ge.datasets.btc_hourly(), 24, 536, 134
    yield "Bundled, daily", ge.datasets.crypto_daily(), 7, 156, 39


def figures(own):
    risk = ge.risk(own.total(), levels=[0.99]).table.iloc[0]
    held = [100 * ge.coverage(span, levels=[0.9], by=None).table["coverage"][0] for span in (own, own.total())]
    return 1e4 * ge.score(own).table["crps_fair"][0], *held, risk["breaches"], risk["expected"]


def joined(values, decimals):
    return ", ".join(f"{value:.{decimals}f}" for value in values)


def on_returns():
    for market, prices, steps, windows, refit in markets():
        models = {"har": ge.models.Har(steps), "deepar": ge.models.DeepAR(steps, freq="h" if steps == 24 else "D")}
        schedule = {"prediction_length": steps, "windows": windows, "refit_every": refit, "num_samples": 500}
        found = {}
        for seed in SEEDS:
            panel = ge.backtest(models, ge.log_returns(prices), seed=seed, **schedule, progress=False)
            panel = ge.pool(panel, list(models))
            for name in panel.models:
                found.setdefault(name, []).append(figures(panel.select(models=name)))
        for name, rows in found.items():
            crps, of_step, of_sum, breaches, expected = np.transpose(rows)
            yield {
                "Data": market,
                "Model": name,
                "Fair CRPS of a step (bps)": joined(crps, 2),
                "90% coverage of a step": joined(of_step, 1),
                "Of the sum": joined(of_sum, 1),
                "99% VaR of the sum: breaches / expected": f"{joined(breaches, 0)} / {expected[0]:.1f}",
            }


def run():
    yield "preset", markdown(list(on_returns()))
