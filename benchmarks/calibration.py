"""How often the verdicts flag a calibrated model, how often they find a fault, and whether they name it rightly."""

import numpy as np
from scipy.stats import norm, t

import gluonts_eval as ge
from benchmarks import designs
from benchmarks.designs import DESIGNS, Design
from benchmarks.tools import markdown, on_release, share

RUNS, POWER_RUNS, SAMPLES = 200, 30, 100
SHORT = [Design(5, 24), Design(5, 24, levels=True)]
# Each turns the true paths into a faulty model's, given their standard deviation.
FAULTS = {
    "too narrow": lambda paths, sd: 0.8 * paths,
    "too wide": lambda paths, sd: 1.25 * paths,
    "too high": lambda paths, sd: paths + 0.25 * sd,
    "tails too thin": lambda paths, sd: paths.clip(-1.9 * sd, 1.9 * sd),
}


def flags(verdicts):
    """Whether there is any fault, and whether there is any fault or warning."""
    return (verdicts["status"] == "fault").any(), verdicts["status"].isin(["fault", "warning"]).any()


def false_alarms(design, runs):
    """The share of runs with p < 0.05 for the PIT, the 90% coverage and the 99% VaR; and with `flags`."""
    rng, found = np.random.default_rng([design.origins, design.stride, design.levels]), []
    for _ in range(runs):
        observed, paths = designs.calibrated(rng, design, SAMPLES)
        result = ge.evaluate(designs.panel_of(design, observed, {"model": paths}))
        p_values = [result.pit.table["p_value"][0], result.coverage.overall.set_index("level")["p_value"][0.9]]
        p_values.append(result.risk.table.set_index("level")["p_value"][0.99] if result.risk else np.nan)
        found.append([*np.where(np.isnan(p_values), np.nan, np.less(p_values, 0.05)), *flags(result.verdicts)])
    return np.mean(found, axis=0)


def power(design, runs):
    """For each of the `FAULTS`, the share of runs with a fault or a warning."""
    rng, found = np.random.default_rng([design.origins, design.stride]), []
    for _ in range(runs):
        observed, paths = designs.calibrated(rng, design, SAMPLES)
        models = {name: spoil(paths, paths.std(axis=2, keepdims=True)) for name, spoil in FAULTS.items()}
        verdicts = ge.evaluate(designs.panel_of(design, observed, {"true": paths} | models)).verdicts
        found.append([flags(verdicts[verdicts["model"] == name])[1] for name in FAULTS])
    return np.mean(found, axis=0)


# The name that `pit` should give, the noise's degrees of freedom, and the forecast.
KNOWN_FAULTS = {
    "Spread times 0.8": ("too narrow", 5, t(5, scale=0.8 * np.sqrt(3 / 5))),
    "Spread times 1.25": ("too wide", 5, t(5, scale=1.25 * np.sqrt(3 / 5))),
    "Mean 0.25 sd too high": ("too high", 5, t(5, 0.25, np.sqrt(3 / 5))),
    "Mean 0.25 sd too low": ("too low", 5, t(5, -0.25, np.sqrt(3 / 5))),
    "Gaussian for t(3), same IQR": ("tails too thin", 3, norm(0, t(3).ppf(0.75) / np.sqrt(3) / norm.ppf(0.75))),
}


def named_rightly(fault, runs):
    name, df, forecast = KNOWN_FAULTS[fault]
    rng, design, right = np.random.default_rng(df), Design(120, 24), []
    pool = forecast.rvs((20_000, designs.STEPS), random_state=rng).astype(np.float32)
    for _ in range(runs):
        observed = design.windows(designs.noise(rng, design.length, df))
        paths = pool[rng.integers(len(pool), size=(*observed.shape[:2], SAMPLES))]
        right.append(ge.pit(designs.panel_of(design, observed, {"model": paths})).table["diagnosis"][0] == name)
    return np.mean(right)


def run():
    rows = [{"Fault": fault, "Named rightly": share(named_rightly(fault, RUNS))} for fault in KNOWN_FAULTS]
    yield "diagnosis", markdown(rows)

    rows, totals = [], []
    for design in [*SHORT, *DESIGNS]:
        totals.append([power(design, POWER_RUNS), on_release(power, design, POWER_RUNS)])
        cells = [f"{100 * now:.0f} / {100 * before:.0f}" for now, before in zip(*totals[-1], strict=True)]
        rows.append({"Origins, stride": design} | dict(zip(FAULTS, cells, strict=True)))
    means = [f"{100 * now:.0f} / {100 * before:.0f}" for now, before in np.mean(totals, axis=0).T]
    yield "power", markdown([*rows, {"Origins, stride": "Mean"} | dict(zip(FAULTS, means, strict=True))])

    headings, rows = ("PIT test", "90% coverage", "99% VaR", "Any fault", "Any fault or warning"), []
    for design in [*SHORT, *DESIGNS]:
        rates = ["-" if np.isnan(rate) else share(rate) for rate in false_alarms(design, RUNS)]
        rows.append({"Origins, stride": design} | dict(zip(headings, rates, strict=True)))
    yield "calibration", markdown(rows)
