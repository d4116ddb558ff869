"""Prices from files, and returns from prices."""

from gluonts_eval.io.prices import read_prices
from gluonts_eval.io.returns import log_returns

__all__ = ["log_returns", "read_prices"]
