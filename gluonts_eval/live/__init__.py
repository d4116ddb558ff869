"""From a stored backtest to the next window."""

from gluonts_eval.live.outlook import Outlook
from gluonts_eval.live.routine import forecast

__all__ = ["Outlook", "forecast"]
