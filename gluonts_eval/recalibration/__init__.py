"""Repairing forecasts with what their earlier errors teach."""

from gluonts_eval.recalibration.calibrator import Calibrator
from gluonts_eval.recalibration.rolling import recalibrate

__all__ = ["Calibrator", "recalibrate"]
