"""Rolling-origin backtests around any GluonTS estimator or predictor."""

from gluonts_eval.backtesting.runner import backtest

__all__ = ["backtest"]
