"""The `compare_nested` verb: Clark and West's test on a panel."""

from concurrent.futures import Executor
from functools import partial

from gluonts_eval.engine.grouping import Arrays
from gluonts_eval.engine.scope import Scope, exclusion_notes
from gluonts_eval.engine.streaming import Cells, Plan, Sums, require_panel, run
from gluonts_eval.engine.tally import Tally
from gluonts_eval.errors import InputError
from gluonts_eval.metrics.loss import choose_loss
from gluonts_eval.panel import Panel
from gluonts_eval.stats.diebold_mariano import adjusted_gain
from gluonts_eval.stats.inference import TestResult, studentized


def compare_nested(panel: Panel, *, model: str, baseline: str, executor: Executor | None = None) -> TestResult:
    """Does a model improve on the mean forecast of one that is nested in it? See `stats.clark_west`.

    Args:
        panel: The forecasts and their outcomes.
        model: The larger model.
        baseline: The model that is nested in it.
        executor: Shares the work among its workers.

    Returns:
        A one-sided test of the gain in squared error.

    Raises:
        InputError: If a model gives no mean, or there are too few windows.

    Examples:
        >>> ge.compare_nested(panel, model="narrow", baseline="good").p_value > 0.05
        True
    """
    require_panel(panel)
    scope = Scope(panel.select(models=[model, baseline]), "origins")
    choose_loss(scope.panel, "squared", scaled=False)

    def finish(tallies: list[Tally]) -> TestResult:
        [tally] = tallies
        if not tally.terms[0]:
            raise InputError(scope.notes(tally, []).headline[0] + " Add windows.")
        estimate, error, df, _ = tally.infer(tally["gain"], model)
        about = {"method": "Clark-West, cosine", "null": f"what {model} adds to {baseline} predicts nothing."}
        about["null"] = " ".join([about["null"], *exclusion_notes(scope.panel, tally)])
        return studentized(estimate[0], error[0], df[0], "greater", n=int(tally.origins.count[0]), **about)

    gains = Sums(partial(_measure, model=model, baseline=baseline), [scope.grouping()])
    return run(scope.panel, Plan([gains], finish), executor)


def _measure(cells: Cells, model: str, baseline: str) -> Arrays:
    # Sampling noise in the baseline's mean enters both factors, and would pass for a gain.
    gain = adjusted_gain(cells.observed, cells[baseline].mean, cells[model].mean)
    return {"gain": gain - 2 * cells[baseline].variance_of_mean * (model != baseline)}
