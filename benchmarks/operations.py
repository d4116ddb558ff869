"""Single operations, each beside the plainest peer that does part of its work."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import gluonts_eval as ge
from benchmarks import designs
from benchmarks.tools import fastest, markdown

MINUTES = 5 * 365 * 1440


def row(name, ours, peer_name, peer, repeats=3):
    best = fastest({"ours": ours, "peer": peer}, repeats)
    return {
        "Operation": name,
        "Time": f"{best['ours']:.2f} s",
        "Peer": peer_name,
        "Time over the peer's": f"{best['ours'] / best['peer']:.1f}",
    }


def reading(folder, rng):
    times = pd.date_range("2019", periods=MINUTES, freq="min")
    close = (30_000 * np.exp(1e-4 * rng.standard_normal(MINUTES).cumsum())).round(2)
    bars = pd.DataFrame({"open": close, "high": close + 1, "low": close - 1, "close": close, "volume": 12.3456})
    layouts = {
        "Unix times": (times.asi8 // 10**6, {}),
        "ISO times with offsets": (times.tz_localize("UTC").tz_convert("Europe/Amsterdam"), {}),
        "day first, decimal commas": (times.strftime("%d.%m.%Y %H:%M"), {"sep": ";", "decimal": ","}),
    }
    for name, (index, dialect) in layouts.items():
        bars.set_axis(pd.Index(index, name="time")).to_csv(path := folder / "bars.csv", **dialect)
        ours, peer = lambda: ge.read_prices(path, quiet=True), lambda dialect=dialect: pd.read_csv(path, **dialect)
        np.testing.assert_array_equal(ours().iloc[:, 0], close)
        yield row(f"`read_prices`, 2.6 million minute bars, {name}", ours, "`pd.read_csv`, dates unparsed", peer, 2)


def run():
    rng, design = np.random.default_rng(0), designs.Design(1000, 24)
    rows = []
    models = {str(n): rng.standard_normal((1, 1000, 100, 24), np.float32) for n in range(20)}
    panel = designs.panel_of(design, rng.standard_normal((1, 1000, 24)), models)
    rows.append(
        row(
            "`compare`, 20 models, 1,000 origins, scoring included",
            lambda: ge.compare(panel),
            "`score`",
            lambda: ge.score(panel),
        )
    )
    small = designs.Design(60, 24)
    models = {str(n): rng.standard_normal((designs.ASSETS, 60, 100, 24), np.float32) for n in range(100)}
    many = designs.panel_of(small, rng.standard_normal((designs.ASSETS, 60, 24)), models)
    name = "`evaluate`, 100 models of 5 assets' returns, 60 origins"
    rows.append(row(name, lambda: ge.evaluate(many), "`score`", lambda: ge.score(many)))
    labels, scores = rng.random(10**6) < 0.5, rng.standard_normal((2, 10**6))
    rows.append(
        row(
            "`delong`, a million rows",
            lambda: ge.stats.delong(labels, *scores),
            "`np.argsort` of both",
            lambda: np.argsort(scores),
        )
    )
    with tempfile.TemporaryDirectory() as folder:
        rows += reading(Path(folder), rng)
    yield "operations", markdown(rows)
