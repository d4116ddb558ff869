"""Can a GluonTS forecast be trusted, and does one model really beat another?"""

from typing import TYPE_CHECKING, Any

from gluonts_eval import datasets, models, stats
from gluonts_eval.analysis.benchmark.verb import Benchmark, benchmark
from gluonts_eval.analysis.compare.result import Comparison
from gluonts_eval.analysis.compare.verb import compare
from gluonts_eval.analysis.compare_nested import compare_nested
from gluonts_eval.analysis.coverage import Coverage, coverage
from gluonts_eval.analysis.direction import Direction, direction
from gluonts_eval.analysis.monitor.verb import Monitor, monitor
from gluonts_eval.analysis.pit import Pit, pit
from gluonts_eval.analysis.risk import Risk, risk
from gluonts_eval.analysis.score import Scores, score
from gluonts_eval.analysis.worst import Worst, worst
from gluonts_eval.backtesting import backtest
from gluonts_eval.checks.status import Verdict
from gluonts_eval.dropin import (
    Evaluator,
    MultivariateEvaluator,
    ev,
    evaluate_forecasts,
    evaluate_model,
    make_evaluation_predictions,
)
from gluonts_eval.errors import InputError
from gluonts_eval.live import Outlook, forecast
from gluonts_eval.metrics.builtin import Metric
from gluonts_eval.models.training import train
from gluonts_eval.panel import Panel
from gluonts_eval.panel.pooling import pool
from gluonts_eval.portfolio.coupling import couple
from gluonts_eval.readers.prices.closes import read_prices
from gluonts_eval.readers.prices.ohlcv import bar_covariates, read_bars
from gluonts_eval.readers.prices.returns import log_returns
from gluonts_eval.recalibration import Calibrator, recalibrate
from gluonts_eval.reporting import report
from gluonts_eval.store.loading import load
from gluonts_eval.verdicts.evaluate import evaluate
from gluonts_eval.verdicts.evaluation import Evaluation
from gluonts_eval.verdicts.recommendations import Recommendation

if TYPE_CHECKING:
    from gluonts_eval.models.validation import ValidationScore

__version__ = "0.2.0"
__all__ = [
    "Benchmark",
    "Calibrator",
    "Comparison",
    "Coverage",
    "Direction",
    "Evaluation",
    "Evaluator",
    "InputError",
    "Metric",
    "Monitor",
    "MultivariateEvaluator",
    "Outlook",
    "Panel",
    "Pit",
    "Recommendation",
    "Risk",
    "Scores",
    "ValidationScore",
    "Verdict",
    "Worst",
    "backtest",
    "bar_covariates",
    "benchmark",
    "compare",
    "compare_nested",
    "couple",
    "coverage",
    "datasets",
    "direction",
    "ev",
    "evaluate",
    "evaluate_forecasts",
    "evaluate_model",
    "forecast",
    "load",
    "log_returns",
    "make_evaluation_predictions",
    "models",
    "monitor",
    "pit",
    "pool",
    "read_bars",
    "read_prices",
    "recalibrate",
    "report",
    "risk",
    "score",
    "stats",
    "train",
    "worst",
]


def __getattr__(name: str) -> Any:
    """`ValidationScore` loads torch, so it is imported on first use."""
    if name != "ValidationScore":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gluonts_eval.models.validation import ValidationScore

    return ValidationScore
