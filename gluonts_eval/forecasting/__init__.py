"""From a stored backtest to the next window."""

from gluonts_eval.forecasting.outlook import Outlook
from gluonts_eval.forecasting.routine import forecast

__all__ = ["Outlook", "forecast"]
