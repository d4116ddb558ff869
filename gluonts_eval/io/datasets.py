"""Real prices that come with the package. data/README.md gives their source and their flaws."""

from importlib import resources

import pandas as pd

from gluonts_eval.io.prices import read_prices

__all__ = ["btc_hourly", "crypto_daily"]


def btc_hourly() -> pd.DataFrame:
    """Hourly BTC-USD closes on Coinbase, July 2017 to October 2019.

    >>> btc_hourly().shape
    (20111, 1)
    """
    return _read("btc_hourly.csv.gz")


def crypto_daily() -> pd.DataFrame:
    """Daily BTC, ETH and LTC closes in USD on Bitstamp, from 2014 or 2017 to January 2020.

    >>> list(crypto_daily())
    ['BTC-USD', 'ETH-USD', 'LTC-USD']
    """
    return _read("crypto_daily.csv.gz")


def _read(name: str) -> pd.DataFrame:
    with resources.as_file(resources.files("gluonts_eval.data") / name) as path:
        return read_prices(path, quiet=True)
