"""A pytest plugin that runs GluonTS's own tests against our classes: see `make test-gluonts`."""

import gluonts.evaluation
import gluonts.evaluation.backtest

import gluonts_eval as ge

gluonts.evaluation.Evaluator = ge.Evaluator
gluonts.evaluation.MultivariateEvaluator = ge.MultivariateEvaluator
gluonts.evaluation.make_evaluation_predictions = ge.make_evaluation_predictions
gluonts.evaluation.backtest.make_evaluation_predictions = ge.make_evaluation_predictions
