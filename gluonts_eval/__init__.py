"""Can a GluonTS forecast be trusted, and does one model really beat another?"""

from gluonts_eval import models, stats
from gluonts_eval.backtesting import backtest
from gluonts_eval.calibration import coverage, pit
from gluonts_eval.comparison import compare, compare_nested, direction
from gluonts_eval.dropin import (
    Evaluator,
    MultivariateEvaluator,
    ev,
    evaluate_forecasts,
    evaluate_model,
    make_evaluation_predictions,
)
from gluonts_eval.errors import InputError
from gluonts_eval.evaluation import evaluate
from gluonts_eval.io import datasets, log_returns, read_prices
from gluonts_eval.panel import Panel, load
from gluonts_eval.recalibration import Calibrator, recalibrate
from gluonts_eval.reporting import report
from gluonts_eval.scoring import score
from gluonts_eval.tail_risk import risk

__version__ = "0.1.0"
__all__ = [
    "Calibrator",
    "Evaluator",
    "InputError",
    "MultivariateEvaluator",
    "Panel",
    "backtest",
    "compare",
    "compare_nested",
    "coverage",
    "datasets",
    "direction",
    "ev",
    "evaluate",
    "evaluate_forecasts",
    "evaluate_model",
    "load",
    "log_returns",
    "make_evaluation_predictions",
    "models",
    "pit",
    "read_prices",
    "recalibrate",
    "report",
    "risk",
    "score",
    "stats",
]
