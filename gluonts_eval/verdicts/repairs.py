"""Whether a repair cured a fault. Each repaired model is judged beside its raw self, on the same windows."""

from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.checks.status import TOO_FEW, TOO_MANY, TOO_NARROW, TOO_WIDE
from gluonts_eval.constants import MOST_REPAIR_COST
from gluonts_eval.engine.spans import STEPS
from gluonts_eval.present.formats import percent
from gluonts_eval.verdicts.evidence import Evidence, repaired_models
from gluonts_eval.verdicts.judging import place_of
from gluonts_eval.verdicts.uses import Use, uses_of


def method_for(fault: str) -> str:
    """A stretch for the width, and otherwise a new shape."""
    return "temperature" if fault in (TOO_NARROW, TOO_WIDE, TOO_FEW, TOO_MANY) else "isotonic"


def repair_table(found: Evidence) -> pd.DataFrame:
    """A row for each repair in the panel, with the figures of the check that shows best what it did."""
    coverage, rows = found.results[STEPS].coverage, []
    covered = coverage.overall.set_index(["model", "level"])["estimate"]
    alarmed = set(found.monitor.table["model"][found.monitor.table["alarm"]])
    for repaired, raw in repaired_models(found.panel).items():
        comparison = found.with_raw[repaired]
        change = np.nan if comparison is None else -comparison.table["relative_gain"][0]
        objection = f"It added {percent(change)} to the loss." if change > MOST_REPAIR_COST else ""
        if repaired in alarmed:
            objection = "It is in alarm now."
        uses = [use for use in uses_of(found.answers) if {raw, repaired} <= set(use.main.panel.models)]
        effects = {use.name: _effect(use, found.verdicts, raw, repaired) for use in uses}
        cures = tuple(name for name, effect in effects.items() if effect["helped"] and not objection)
        shown = max(effects.values(), key=lambda effect: (effect["helped"], effect["was_needed"]))
        row = {"model": raw, "repaired": repaired, "method": found.panel.forecasts[repaired].repair} | shown
        row |= {"helped": bool(cures), "cures": cures, "reason": (shown["helped"] and objection) or shown["reason"]}
        row["coverage"] = covered.get((repaired, coverage.main_levels.get(repaired)), np.nan)
        rows.append(row | {"windows": found.panel.windows, "loss_change": change})
    return pd.DataFrame(rows, columns=None if rows else ["model", "repaired", "method", "helped", "cures"])


def _effect(use: Use, verdicts: pd.DataFrame, raw: str, repaired: str) -> dict[str, Any]:
    """A fault is cured if its figure is now within the tolerance, and no other has taken its place."""
    failures = use.failures(verdicts)
    failed, left = (failures[failures["model"] == model] for model in (raw, repaired))
    before = (failed if len(failed) else use.main.verdicts[use.main.verdicts["model"] == raw]).iloc[0]
    answer = next(answer for answer in use.answers if answer.name == before["question"])
    same = answer.rows[(answer.rows[["check", "item", "horizon"]] == before[["check", "item", "horizon"]]).all(axis=1)]
    estimate = same["estimate"][same["model"] == repaired].mean()
    after = (left if len(left) else answer.verdicts[answer.verdicts["model"] == repaired]).iloc[0]
    is_within = before["tolerance_low"] <= estimate <= before["tolerance_high"]
    if len(left):
        reason = f"A {after['status']} {'is left' if len(failed) else 'is new'}: {after['figure']}."
    elif failed.empty:
        reason = "There was nothing to cure."
    else:
        reason = f"It cured the {answer.label}." if is_within else "The figure is still beyond the tolerance."
    return {
        "was_needed": len(failed) > 0,
        "helped": len(failed) > 0 and left.empty and is_within,
        "reason": reason,
        "check": answer.span.label(before["check"], answer.panel) + place_of(before["item"], before["horizon"]),
        "estimate_before": before["estimate"],
        "estimate": estimate,
        "promised": before["promised"],
        "status": after["status"],
    }
