"""Simulated markets whose truth is known, shared by the studies and the tests.

Returns are a shared volatility exp(0.4 a) times unit-variance t(5) noise, 70% of whose variance is common
to all assets; a is a unit-variance AR(1) with coefficient 0.98 a step. Levels are running sums in a window.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtr

import gluonts_eval as ge

ASSETS, STEPS = 5, 24
SCHEDULES = [(30, 24), (90, 24), (365, 24), (120, 6), (240, 1), (1000, 1)]


@dataclass(frozen=True)
class Design:
    origins: int
    stride: int
    levels: bool = False

    def __str__(self):
        return f"{self.origins}, {self.stride}, {'levels' if self.levels else 'returns'}"

    @property
    def starts(self):
        return np.arange(self.origins) * self.stride

    @property
    def length(self):
        return self.starts[-1] + STEPS + 1

    @property
    def overlap(self):
        return -(-STEPS // self.stride)

    @property
    def periods(self):
        return pd.period_range("2024-01-01", periods=self.length, freq="h")[self.starts]

    def windows(self, series):
        """(asset, time) as (asset, origin, step). The origin itself is the last known time."""
        cut = series[..., self.starts[:, None] + 1 + np.arange(STEPS)]
        return cut.cumsum(axis=-1) if self.levels else cut


DESIGNS = [Design(origins, stride, levels) for origins, stride in SCHEDULES for levels in (False, True)]


def autoregression(rng, length, coefficient):
    shocks = rng.standard_normal(length)
    shocks[1:] *= np.sqrt(1 - coefficient**2)
    return lfilter([1], [1, -coefficient], shocks)


def noise(rng, length, df=5, assets=ASSETS):
    """Unit-variance Student-t, correlated at 0.7 across assets."""
    normal = np.sqrt(0.7) * rng.standard_normal(length) + np.sqrt(0.3) * rng.standard_normal((assets, length))
    return normal * np.sqrt((df - 2) / rng.chisquare(df, length))


def market(rng, design):
    """The outcomes (asset, origin, step), and the state a at each origin."""
    state = autoregression(rng, design.length, 0.98)
    return design.windows(np.exp(0.4 * state) * noise(rng, design.length)), state[design.starts]


def gaussian_forecaster(rng, design, state, error=1.0, persistence=0.95):
    """Mean and spread (origin, step) of a forecaster who knows today's volatility, but errs slowly."""
    u, v = (autoregression(rng, design.length, persistence)[design.starts, None] for _ in range(2))
    spread = np.exp(0.4 * state[:, None] + 0.2 * error * u) * np.ones(STEPS)
    if design.levels:
        spread = spread * np.sqrt(np.arange(1, STEPS + 1))
    return 0.15 * error * v * spread, spread


def gaussian_crps(observed, mean, spread):
    z = (observed - mean) / spread
    return spread * (z * (2 * ndtr(z) - 1) + np.sqrt(2 / np.pi) * np.exp(-z * z / 2) - 1 / np.sqrt(np.pi))


def true_paths(rng, state, samples):
    """Draws (origin, sample, step) from the market's own law, given the state at each origin."""
    shocks = np.sqrt(1 - 0.98**2) * rng.standard_normal((len(state), samples, STEPS))
    shocks[..., 0] += 0.98 * state[:, None]
    volatility = np.exp(0.4 * lfilter([1], [1, -0.98], shocks))
    return (volatility * rng.standard_t(5, shocks.shape) * np.sqrt(3 / 5)).astype(np.float32)


def calibrated(rng, design, samples):
    """Outcomes, and paths (asset, origin, sample, step) of a forecaster who knows the law."""
    observed, state = market(rng, design)
    paths = true_paths(rng, np.tile(state, ASSETS), samples).reshape(ASSETS, design.origins, samples, STEPS)
    return observed, paths.cumsum(axis=-1) if design.levels else paths


def panel_of(design, observed, models):
    return ge.Panel.from_arrays(observed, models, origins=design.periods, is_return=not design.levels)
