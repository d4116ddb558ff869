"""Drop-in replacements for GluonTS's evaluation API."""

from gluonts_eval.evaluator.multivariate import MultivariateEvaluator
from gluonts_eval.evaluator.predictions import make_evaluation_predictions
from gluonts_eval.evaluator.univariate import Evaluator

__all__ = ["Evaluator", "MultivariateEvaluator", "make_evaluation_predictions"]
