"""Drop-in replacements for GluonTS's evaluation API."""

from gluonts_eval.dropin.evaluation import evaluate_forecasts, evaluate_model
from gluonts_eval.dropin.multivariate import MultivariateEvaluator
from gluonts_eval.dropin.predictions import make_evaluation_predictions
from gluonts_eval.dropin.univariate import Evaluator

__all__ = ["Evaluator", "MultivariateEvaluator", "evaluate_forecasts", "evaluate_model", "make_evaluation_predictions"]
