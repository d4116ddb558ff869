"""Which models the page shows evidence for, and where each one's evidence is."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.analysis.risk import Risk
from gluonts_eval.engine.spans import STEPS, Span
from gluonts_eval.metrics.loss import differ_in_size
from gluonts_eval.present.formats import labels
from gluonts_eval.verdicts.evaluation import Evaluation

MOST_MODELS, MOST_LISTED = 40, 10


class View(NamedTuple):
    model: str
    result: Evaluation
    """For a model that was repaired for this report, the evaluation on the windows after the repair's warm-up."""

    def risks(self, is_portfolio: bool) -> list[tuple[Span, Risk, float]]:
        """For each span of which the model has a VaR, the longest first, with the highest level that it gives."""
        found = []
        for span, results in reversed(self.result.evidence.results.items()):
            levels = [level for model, level in results.risk.limits if model == self.model] if results.risk else []
            if results.risk and levels and span.is_portfolio == is_portfolio:
                found.append((span, results.risk, max(levels)))
        return found

    def worst_misses(self) -> pd.DataFrame:
        """The windows that add most to its CRPS; scaled, if large series would fill the list."""
        panel, total = self.result.panel, self.result.evidence.each_case[STEPS][self.model, "loss"]
        sizes = panel.column("usual_size").mask(panel.column("is_flat")) if differ_in_size(panel) else 1
        cost = (pd.Series(total) / sizes).replace([0, np.inf], np.nan)
        rows = cost.nlargest(MOST_LISTED).dropna().index
        crps = total[rows] / np.isfinite(panel.observed[rows]).sum(axis=1)
        names = {"item": panel.column("item")[rows], "origin": labels(panel.column("origin")[rows])}
        return pd.DataFrame(names | {"crps": crps, "share": cost[rows] / cost.sum()})


def views_of(result: Evaluation) -> list[View]:
    """The recommended model comes first."""
    homes = {model: own for own in (result.repaired, result) if own for model in own.panel.models}
    order = dict.fromkeys([*result.recommendations["model"], *result.leaderboard["model"]])
    return [View(model, homes[model]) for model in order][:MOST_MODELS]
