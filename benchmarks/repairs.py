"""Each repair on a forecaster whose spread is 0.6 times the truth, and after volatility doubles; isotonic tails."""

import numpy as np

import gluonts_eval as ge
from benchmarks import designs
from benchmarks.tools import markdown, share
from gluonts_eval.models.randomness import set_seed
from gluonts_eval.recalibration.methods import METHODS

RUNS, DESIGN, SHOCK, GRACE = 10, designs.Design(365, 24), 200, 50


def held(panel):
    return ge.coverage(panel, levels=[0.9], by=None).table["coverage"][0]


def run():
    rng, found = np.random.default_rng(0), {method: [] for method in ("none", *METHODS)}
    for _ in range(RUNS):
        observed, paths = designs.calibrated(rng, DESIGN, 100)
        narrow = designs.panel_of(DESIGN, observed, {"model": 0.6 * paths})
        shocked = designs.panel_of(
            DESIGN, observed * np.where(np.arange(DESIGN.origins) < SHOCK, 1, 2)[:, None], {"model": paths}
        )
        for method, runs in found.items():
            first, second = (
                panel if method == "none" else ge.recalibrate(panel, method=method) for panel in (narrow, shocked)
            )
            runs.append([held(first), held(second.select(start=DESIGN.periods[SHOCK + GRACE]))])
    rows = []
    for method, runs in found.items():
        cells = (
            f"{share(np.mean(column))} ({share(min(column))} to {share(max(column))})"
            for column in zip(*runs, strict=True)
        )
        rows.append(
            {"Method": method} | dict(zip(("Spread times 0.6", "After volatility doubles"), cells, strict=True))
        )
    yield "repairs", markdown(rows)
    yield "repair-tails", markdown(list(tails()))


def tails():
    """How much twenty calls for one 99% VaR of a day's return differ, from GARCH and from its isotonic repair."""
    returns = ge.log_returns(ge.datasets.btc_hourly())
    entry = {"item_id": "BTC-USD", "start": returns.index[0].tz_localize(None).to_period("h")}
    entry["target"] = returns["BTC-USD"].to_numpy()
    garch = ge.models.Garch(24).train([entry | {"target": entry["target"][: -24 * 365]}])
    raw = ge.backtest({"garch": garch}, returns, prediction_length=24, windows=365, num_samples=300, progress=False)
    predictors = {"Raw": garch, "Isotonic": ge.Calibrator.fit(raw, method="isotonic").wrap(garch)}
    set_seed(0)
    for paths in (300, 3000, 30_000):
        row = {"Paths": f"{paths:,}"}
        for name, predictor in predictors.items():
            forecasts = predictor.predict([entry] * 20, num_samples=paths)
            var = [-np.quantile(forecast.samples.sum(axis=1), 0.01) for forecast in forecasts]
            row[name] = f"{share(np.mean(var))} ({share(min(var))} to {share(max(var))})"
        yield row
