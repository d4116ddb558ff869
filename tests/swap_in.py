"""A pytest plugin that runs GluonTS's own tests against our classes: see `make test-gluonts`."""

import gluonts.evaluation
import gluonts.evaluation.backtest
import gluonts.model
import gluonts.model.evaluation

import gluonts_eval as ge


def pytest_configure():
    # Not on import: the search for doctests imports this file, and our own tests need GluonTS as it is.
    gluonts.evaluation.Evaluator = ge.Evaluator
    gluonts.evaluation.MultivariateEvaluator = ge.MultivariateEvaluator
    gluonts.evaluation.make_evaluation_predictions = ge.make_evaluation_predictions
    gluonts.evaluation.backtest.make_evaluation_predictions = ge.make_evaluation_predictions
    for module in (gluonts.model, gluonts.model.evaluation):
        module.evaluate_forecasts = ge.evaluate_forecasts
        module.evaluate_model = ge.evaluate_model
