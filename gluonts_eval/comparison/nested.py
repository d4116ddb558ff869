"""Clark and West's test on a panel."""

from concurrent.futures import Executor
from functools import partial

from gluonts_eval.comparison.choice_of_loss import require_means
from gluonts_eval.engine.grouping import Grouping
from gluonts_eval.engine.streaming import Arrays, Cells, Plan, Sums, require_panel, run
from gluonts_eval.engine.tally import Tally
from gluonts_eval.engine.wording import evidence_notes
from gluonts_eval.errors import InputError
from gluonts_eval.panel import Panel
from gluonts_eval.stats.diebold_mariano import adjusted_gain
from gluonts_eval.stats.result import TestResult, studentized


def compare_nested(panel: Panel, *, model: str, baseline: str, executor: Executor | None = None) -> TestResult:
    """Does `model` improve on the mean forecast of a `baseline` nested in it? See `stats.clark_west`."""
    require_panel(panel)
    panel = panel.select(models=[model, baseline])
    require_means(panel)

    def finish(tallies: list[Tally]) -> TestResult:
        [tally] = tallies
        if not tally.terms[0]:
            raise InputError(evidence_notes(panel, tally)[0].partition(" There are no")[0] + " Add windows.")
        estimate, error, df = (float(figure[0]) for figure in tally.infer(tally["gain"]))
        about = {"method": "Clark-West, cosine", "null": f"what {model} adds to {baseline} predicts nothing."}
        return studentized(estimate, error, df, "greater", n=int(tally.observed_units[0]), **about)

    return run(
        panel, Plan([Sums(partial(_measure, model=model, baseline=baseline), [Grouping(panel)])], finish), executor
    )


def _measure(cells: Cells, model: str, baseline: str) -> Arrays:
    # Sampling noise in the baseline's mean enters both factors, and would pass for a gain.
    gain = adjusted_gain(cells.observed, cells[baseline].mean, cells[model].mean)
    return {"gain": gain - 2 * cells[baseline].variance_of_mean * (model != baseline)}
