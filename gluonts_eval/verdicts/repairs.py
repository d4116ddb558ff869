"""Repaired models, each judged as a pair with the model that it repairs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare.result import Comparison
from gluonts_eval.analysis.coverage import TOLERANCE, Coverage
from gluonts_eval.checks.status import FAULT, TOO_FEW, TOO_NARROW, TOO_WIDE
from gluonts_eval.panel import Panel
from gluonts_eval.stats.multiplicity import adjust_p_values
from gluonts_eval.verdicts.recommendations import MOST_EXTRA_LOSS, harms

COLUMNS = ["model", "repaired", "method", "windows", "coverage_before", "coverage", "loss_change", "p_adjusted"]
COLUMNS += ["status_before", "status", "finding", "helped"]


def repaired_models(panel: Panel) -> dict[str, str]:
    """For each model that is a repair of another in the panel, that other."""
    models = panel.contents.forecasts
    raw = {model.lineage: name for name, model in reversed(list(models.items())) if not model.repair}
    return {name: raw[model.lineage] for name, model in models.items() if model.repair and model.lineage in raw}


def method_for(verdicts: pd.DataFrame) -> str:
    """The repair for one model's first fault: a stretch for the width, else a new shape. Empty without a fault."""
    faults = verdicts[verdicts["status"] == FAULT]
    if faults.empty:
        return ""
    return "temperature" if faults["fault"].iloc[0] in (TOO_NARROW, TOO_WIDE, TOO_FEW) else "isotonic"


def repair_table(
    panel: Panel, comparisons: Mapping[str, Comparison | None], verdicts: pd.DataFrame, coverage: Coverage
) -> pd.DataFrame:
    """`comparisons` are by repaired model, against its raw one."""
    overall, rows = coverage.overall.set_index(["model", "level"])["coverage_untied"], []
    for repaired, raw in repaired_models(panel).items():
        level, comparison = coverage.main_levels.get(repaired), comparisons[repaired]
        before, after = (overall.get((model, level), np.nan) for model in (raw, repaired))
        change, p_value = np.nan, np.nan
        if comparison is not None:
            change, p_value = -comparison.table["relative_gain"][0], comparison.table["p_value"][0]
        pair = verdicts[verdicts["model"].isin([raw, repaired])]
        harm, worst = harms(pair), [_worst(pair[pair["model"] == model]) for model in (raw, repaired)]
        no_further = level is not None and not abs(after - level) > max(abs(before - level), TOLERANCE)
        helped = harm[repaired] < harm[raw] and no_further and not change > MOST_EXTRA_LOSS
        finding = f"{worst[1]['question']}, {worst[1]['finding']}" if worst[1]["finding"] else ""
        figures = panel.contents.forecasts[repaired].repair, panel.windows, before, after, change, p_value
        rows.append((raw, repaired, *figures, worst[0]["status"], worst[1]["status"], finding, helped))
    table = pd.DataFrame(rows, columns=COLUMNS)
    return table.assign(p_adjusted=adjust_p_values(table["p_adjusted"].to_numpy(float)))


def _worst(verdicts: pd.DataFrame) -> pd.Series:
    """The first fault, or else the first warning, or else the verdict on the intervals."""
    return verdicts.loc[((verdicts["status"] != FAULT).astype(int) + (verdicts["fault"] == "")).idxmin()]
