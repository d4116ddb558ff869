"""Real prices that come with the package. data/README.md gives their source and their flaws."""

from collections.abc import Callable
from importlib import resources

import numpy as np
import pandas as pd

from gluonts_eval.panel import Panel
from gluonts_eval.readers.prices.closes import read_prices
from gluonts_eval.readers.prices.ohlcv import read_bars

__all__ = ["btc_hourly", "btc_hourly_bars", "crypto_daily", "example_panel"]


def btc_hourly() -> pd.DataFrame:
    """Hourly BTC-USD closes on Coinbase, July 2017 to October 2019.

    Returns:
        One column of prices, as `read_prices` gives them.

    Examples:
        >>> ge.datasets.btc_hourly().shape
        (20111, 1)
    """
    return _read("btc_hourly.csv.gz")


def btc_hourly_bars() -> pd.DataFrame:
    """The bars of `btc_hourly`: open, high, low and close in USD, and volume in BTC.

    Returns:
        A column for each field, as `read_bars` gives them.

    Examples:
        >>> ge.datasets.btc_hourly_bars()["volume"].shape
        (20111, 1)
    """
    return _read("btc_hourly.csv.gz", read_bars)


def crypto_daily() -> pd.DataFrame:
    """Daily BTC, ETH and LTC closes in USD on Bitstamp, from 2014 or 2017 to January 2020.

    Returns:
        A column of prices for each coin, as `read_prices` gives them, with NaN before it was listed.

    Examples:
        >>> list(ge.datasets.crypto_daily())
        ['BTC-USD', 'ETH-USD', 'LTC-USD']
    """
    return _read("crypto_daily.csv.gz")


def example_panel() -> Panel:
    """Made-up forecasts to try the verbs on. The examples in `help()` call it `panel`.

    Returns:
        60 windows of 4 hourly returns of "A" and "B", from a calibrated model "good" and a model "narrow".

    Examples:
        >>> ge.datasets.example_panel().models
        ('good', 'narrow')
    """
    rng = np.random.default_rng(1)
    observed, draws = rng.normal(0, 0.01, (2, 60, 4)), rng.normal(0, 0.01, (2, 2, 60, 200, 4))
    origins = pd.period_range("2024-01-01", periods=300, freq="h")[::5]
    samples = {"good": draws[0], "narrow": draws[1] / 2}
    history = rng.normal(0, 0.01, (2, 48))
    return Panel.from_arrays(observed, samples, origins=origins, items=["A", "B"], history=history, is_return=True)


def _read(name: str, reader: Callable[..., pd.DataFrame] = read_prices) -> pd.DataFrame:
    with resources.as_file(resources.files("gluonts_eval.data") / name) as path:
        return reader(path, quiet=True)
