"""Scores of the items that a model drew together."""

import numpy as np

from gluonts_eval.engine.streaming import Cells
from gluonts_eval.stats import crps_samples, energy_score, variogram_score
from gluonts_eval.stats.arrays import Array

JOINT_SCORES = ("crps_sum", "energy", "variogram")


def joint_scores(cells: Cells, model: str) -> dict[str, Array]:
    """Each vector's score, written to all its cells; "whole" marks the vectors with no missing outcome."""
    scores = {name: np.zeros(cells.observed.shape) for name in (*JOINT_SCORES, "whole")}
    for rows in cells.panel.contents.cases.groupby(["group", "origin"]).indices.values():
        steps = np.flatnonzero(np.isfinite(cells.observed[rows]).all(axis=0))
        block = np.ix_(rows, steps)
        outcomes, draws = cells.observed[block].T, cells.values(model)[block].transpose(1, 2, 0)
        scores["whole"][block] = 1
        scores["crps_sum"][block] = crps_samples(outcomes.sum(axis=-1), draws.sum(axis=-1, dtype=float), fair=True)
        scores["energy"][block] = energy_score(outcomes, draws, fair=True)
        scores["variogram"][block] = variogram_score(outcomes, draws)
    return scores
