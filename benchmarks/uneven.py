"""The headline on uneven panels: false faults of a calibrated model, and whether one bad series in twenty is named."""

import itertools

import numpy as np
import pandas as pd

import gluonts_eval as ge
from benchmarks import designs
from benchmarks.calibration import flags
from benchmarks.tools import markdown, on_release, share

SERIES, STEPS, SAMPLES, RUNS = 20, 6, 100, 200


def t_noise(rng, shape):
    return (rng.standard_t(5, shape) * np.sqrt(3 / 5)).astype(np.float32)


def market(rng, windows, levels=False):
    """Outcomes (series, window, step) that move together, and paths from their true law."""
    volatility = 0.01 * np.exp(0.4 * designs.autoregression(rng, windows, 0.9)).astype(np.float32)[:, None]
    observed = volatility * designs.noise(rng, windows * STEPS, assets=SERIES).reshape(SERIES, windows, STEPS)
    pool = t_noise(rng, (20_000, STEPS))
    paths = volatility[..., None] * pool[rng.integers(len(pool), size=(SERIES, windows, SAMPLES))]
    return (1 + observed.cumsum(axis=-1), 1 + paths.cumsum(axis=-1)) if levels else (observed, paths)


def sizes(rng, windows):
    observed, paths = market(rng, windows, levels=True)
    size = np.logspace(0, 4, SERIES)[:, None, None]
    return size * observed, size[..., None] * paths, False


def constant_and_pegged(rng, windows):
    observed, paths = market(rng, windows)
    for values in (observed, paths):
        values[:3] = 0
        values[3:6] = rng.choice([-1e-4, 0, 1e-4], values[3:6].shape, p=[0.175, 0.65, 0.175])
    return observed, paths, True


def late_listings(rng, windows):
    observed, paths = market(rng, windows)
    observed[np.arange(windows) < np.linspace(0, 0.98 * windows, SERIES)[:, None] // 1] = np.nan
    return observed, paths, True


def counts(rng, windows):
    rate = np.logspace(-1.3, 2, SERIES)[:, None, None] * np.ones((windows, STEPS))
    busy = np.exp(0.3 * rng.standard_normal((windows, STEPS)))
    paths = rng.poisson(rate[:, :, None] * np.exp(0.3 * rng.standard_normal((SERIES, windows, SAMPLES, STEPS))))
    return rng.poisson(rate * busy), paths.astype(np.float32), False


def one_bad(rng, windows, levels=False):
    observed, paths = market(rng, windows, levels)
    paths[0] = levels + 0.7 * (paths[0] - levels)
    return observed, paths, not levels


DESIGNS = {
    "Sizes over four orders of magnitude": sizes,
    "Three constant and three pegged series": constant_and_pegged,
    "Late listings": late_listings,
    "Counts, with means of 0.05 to 100": counts,
}


def verdicts(design, windows, runs, **options):
    rng = np.random.default_rng(windows)
    origins = pd.period_range("2024-01-01", periods=windows * STEPS, freq="h")[::STEPS]
    for _ in range(runs):
        observed, paths, is_return = design(rng, windows, **options)
        panel = ge.Panel.from_arrays(observed, {"model": paths}, origins=origins, is_return=is_return)
        yield ge.evaluate(panel).verdicts


def false_faults(design, windows, runs):
    """The share of runs with any fault, and with any fault or warning."""
    return np.mean([flags(table) for table in verdicts(design, windows, runs)], axis=0)


def naming(windows, runs, levels=False):
    """The share of runs in which the bad series is named, and in which a sound one is given a fault of its own."""
    found = []
    for table in verdicts(one_bad, windows, runs, levels=levels):
        leading = {names[0] for names in table["series"][table["status"] == "fault"] if names}
        found.append(("0" in set().union(*table["series"]), bool(leading - {"0"})))
    return np.mean(found, axis=0)


def run():
    rows = []
    for name, design in DESIGNS.items():
        rates = {
            f"{windows} window{'s' * (windows > 1)}": false_faults(design, windows, RUNS) for windows in (1, 5, 30, 150)
        }
        rows.append({"Design": name} | {heading: " / ".join(map(share, pair)) for heading, pair in rates.items()})
    yield "uneven", markdown(rows)
    rows = []
    for target, windows in itertools.product(("returns", "levels"), (30, 150)):
        arguments = windows, RUNS // 2, target == "levels"
        (named, blamed), (named_before, _) = naming(*arguments), on_release(naming, *arguments)
        row = {"Target": target, "Windows": windows, "The bad series is named": share(named)}
        rows.append(row | {"By 0.2.0": share(named_before), "A sound one gets a fault": share(blamed)})
    yield "one-bad-series", markdown(rows)
