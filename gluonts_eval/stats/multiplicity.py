"""Many comparisons at once: adjusted p-values and the model confidence set."""

import numpy as np
from numpy.typing import ArrayLike

from gluonts_eval.errors import InputError, require_choice, require_count
from gluonts_eval.stats.arrays import Array, as_floats
from gluonts_eval.stats.diebold_mariano import ROUNDING, require_terms
from gluonts_eval.stats.inference import clustered_mean

ADJUSTMENTS = {"holm": "holm", "bonferroni": "bonferroni", "bh": "fdr_bh", "by": "fdr_by", "none": None}


def adjust_p_values(p_values: ArrayLike, *, method: str = "holm") -> Array:
    """Allow for having run many tests.

    Args:
        p_values: Of any shape. NaN stays NaN, and does not count as a test.
        method: "holm" and "bonferroni" limit the chance of any false alarm. "bh" (Benjamini-Hochberg) and "by"
            (Benjamini-Yekutieli) limit the share of alarms that are false. "none" changes nothing.

    Returns:
        The adjusted p-values, in the same shape.

    Raises:
        InputError: If the method is unknown, or the p-values are not numbers.

    Examples:
        >>> adjust_p_values([0.01, 0.04, np.nan])
        array([0.02, 0.04,  nan])
    """
    require_choice("adjust", method, ADJUSTMENTS)
    adjusted = as_floats(p_values, "p_values").astype(np.float64)
    tested = ~np.isnan(adjusted)
    if method == "holm":
        # statsmodels' Holm runs the garbage collector, which takes longer than a comparison once torch is loaded.
        order = np.argsort(adjusted, axis=None)[: tested.sum()]
        adjusted.flat[order] = np.minimum(np.maximum.accumulate(adjusted.flat[order] * np.arange(len(order), 0, -1)), 1)
    elif tested.sum() > 1 and method != "none":
        from statsmodels.stats.multitest import multipletests

        adjusted[tested] = multipletests(adjusted[tested], method=ADJUSTMENTS[method])[1]
    return adjusted


def model_confidence_set(
    losses: ArrayLike,
    *,
    horizon: int = 1,
    method: str = "cosine",
    block_size: int | None = None,
    bootstrap: str = "stationary",
    draws: int = 10_000,
    seed: int = 0,
) -> Array:
    """Which models could be the best? They are eliminated one by one (Hansen, Lunde and Nason, 2011).

    Args:
        losses: Shaped (origin, model), in time order, with nothing missing.
        horizon: How many consecutive origins share an outcome.
        method: "cosine" tests each elimination with the default Diebold-Mariano test. "R" and "max" are the
            published statistics, with arch's block bootstrap; the next four options are theirs alone.
        block_size: By default the cube root of the number of origins, and at least twice the horizon.
        bootstrap: "stationary", "circular" or "moving block".
        draws: How many bootstrap samples.
        seed: Of the bootstrap.

    Returns:
        Each model's p-value. The 90% set is the models above 0.1.

    Raises:
        InputError: If the losses are not a finite table, or the origins are too few for the horizon.

    Examples:
        >>> losses = np.random.default_rng(0).normal(size=(200, 3)) + [0, 0, 1]
        >>> model_confidence_set(losses) > 0.1
        array([ True,  True, False])
    """
    require_choice("method", method, ("cosine", "R", "max"))
    require_count("horizon", horizon)
    table = as_floats(losses, "losses").astype(np.float64)
    if table.ndim != 2 or len(table) < 2 or not np.isfinite(table).all():
        raise InputError(
            f"losses has shape {table.shape}. It needs a finite loss for each origin (rows) and model "
            "(columns); average losses alone do not show how sure a ranking is."
        )
    distinct, copies = np.unique(table, axis=1, return_inverse=True)
    if distinct.shape[1] == 1:
        return np.ones(table.shape[1])
    if method == "cosine":
        pairs = clustered_mean(table.T[:, None] - table.T, np.ones(len(table)), require_terms(len(table), horizon))
        return eliminate(np.where(pairs.estimate > ROUNDING * np.abs(table).mean(axis=0).max(), pairs.p_value(), 1))
    from arch.bootstrap import MCS

    block = block_size or max(2 * horizon, round(len(table) ** (1 / 3)))
    procedure = MCS(distinct, 0.1, draws, block, method, bootstrap, seed=seed)
    procedure.compute()
    return procedure.pvalues.sort_index().to_numpy()[copies.ravel(), 0]


def eliminate(worse: Array) -> Array:
    """Confidence-set p-values, from the p-value of each model (row) being worse than each other one (column).

    Each step is Bonferroni over its pairs.
    """
    p_values, left, largest = np.ones(len(worse)), list(range(len(worse))), 0.0
    while len(left) > 1:
        evidence = worse[np.ix_(left, left)].min(axis=1)
        largest = max(largest, min(1.0, evidence.min() * len(left) * (len(left) - 1) / 2))
        p_values[left.pop(int(evidence.argmin()))] = largest
    return p_values
