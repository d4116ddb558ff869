"""Prices and bars from files, and returns and covariates from those."""

from gluonts_eval.io.ohlcv import bar_covariates, read_bars
from gluonts_eval.io.prices import read_prices
from gluonts_eval.io.returns import log_returns

__all__ = ["bar_covariates", "log_returns", "read_bars", "read_prices"]
