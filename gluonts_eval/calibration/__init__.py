"""Whether forecasts are as sure as they should be: interval coverage and the PIT."""

from gluonts_eval.calibration.intervals import Coverage, coverage, plan_coverage
from gluonts_eval.calibration.transform import Pit, pit, plan_pit

__all__ = ["Coverage", "Pit", "coverage", "pit", "plan_coverage", "plan_pit"]
