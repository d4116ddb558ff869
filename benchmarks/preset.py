"""The DeepAR preset beside har and the preset with drift, over three seeds; and `train` beside GluonTS's own."""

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


def figures(panel, model):
    own = panel.select(models=model)
    risk = ge.risk(own.total(), levels=[0.99]).table.iloc[0]
    coverage = ge.coverage(own.total(), levels=[0.9], by=None).table["coverage"][0]
    return 1e4 * ge.score(own).table["crps_fair"][0], 100 * coverage, risk["breaches"], risk["expected"]


def on_returns():
    for market, prices, steps, windows, refit in markets():
        freq = "h" if steps == 24 else "D"
        models = {"har": ge.models.Har(steps), "deepar": ge.models.DeepAR(steps, freq=freq)}
        models["deepar, drift=True"] = ge.models.DeepAR(steps, freq=freq, drift=True)
        schedule = {"prediction_length": steps, "windows": windows, "refit_every": refit, "progress": False}
        found = {}
        for seed in SEEDS:
            panel = ge.pool(ge.backtest(models, ge.log_returns(prices), seed=seed, **schedule), ["har", "deepar"])
            for name in panel.models:
                found.setdefault(name, []).append(figures(panel, name))
        for name, rows in found.items():
            crps, coverage, breaches, expected = np.transpose(rows)
            yield {
                "Data": market,
                "Model": name,
                "Fair CRPS of a step (bps)": ", ".join(f"{each:.2f}" for each in crps),
                "90% coverage of the sum": ", ".join(f"{each:.1f}" for each in coverage),
                "99% VaR of the sum: breaches / expected": f"{', '.join(f'{n:.0f}' for n in breaches)} / {expected[0]:.1f}",
            }


def run():
    yield "preset", markdown(list(on_returns()))
