"""Scores and tests on NumPy arrays, usable without GluonTS objects."""

from gluonts_eval.stats.auc import delong
from gluonts_eval.stats.copula import couple_paths
from gluonts_eval.stats.diebold_mariano import clark_west, diebold_mariano, diebold_mariano_points, sensitivity
from gluonts_eval.stats.inference import TestResult
from gluonts_eval.stats.multiplicity import adjust_p_values, model_confidence_set
from gluonts_eval.stats.scores import (
    crps_parts,
    crps_quantiles,
    crps_samples,
    crps_weighted,
    energy_score,
    interval_score,
    pinball_loss,
    variogram_score,
)
from gluonts_eval.stats.stability import fluctuation, giacomini_white
from gluonts_eval.stats.tails import es_backtest, var_backtest

__all__ = [
    "TestResult",
    "adjust_p_values",
    "clark_west",
    "couple_paths",
    "crps_parts",
    "crps_quantiles",
    "crps_samples",
    "crps_weighted",
    "delong",
    "diebold_mariano",
    "diebold_mariano_points",
    "energy_score",
    "es_backtest",
    "fluctuation",
    "giacomini_white",
    "interval_score",
    "model_confidence_set",
    "pinball_loss",
    "sensitivity",
    "var_backtest",
    "variogram_score",
]
