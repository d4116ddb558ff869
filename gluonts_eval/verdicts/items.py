"""Each series' own scores and verdicts."""

import pandas as pd

from gluonts_eval.analysis.pit import NO_FAULT
from gluonts_eval.checks.status import NOT_JUDGED
from gluonts_eval.engine.spans import STEPS
from gluonts_eval.present.result import rows_with
from gluonts_eval.verdicts.evidence import Evidence

KEYS = ["model", "item"]
OF_EACH_VERDICT = ["status", "fault", "verdict", "check", "estimate", "ci_low", "ci_high", "breaches", "expected"]


def item_table(found: Evidence) -> pd.DataFrame:
    scores = found.results[STEPS].scores
    table = scores.table.assign(item=found.panel.items[0]) if scores._by_series is None else scores._by_series
    table = table[[*KEYS, *table.columns.drop(KEYS)]]
    for answer in found.answers:
        if not answer.span.is_portfolio:
            prefix = ("sum_" if answer.span.is_total else "") + answer.question.prefix
            rows = answer.by_series.set_index(KEYS).filter(OF_EACH_VERDICT)
            table = table.join(rows.add_prefix(prefix), on=KEYS)

    main = rows_with(found.answers[0].each_series, is_main=True).set_index(KEYS)
    covered = main[["promised", "coverage", "estimate", "width"]].rename(
        columns={"promised": "level", "estimate": "coverage_untied"}
    )
    table = table.join(covered, on=KEYS)
    table["diagnosis"] = table["fault"].replace("", NO_FAULT).mask(table["status"] == NOT_JUDGED, NOT_JUDGED)
    if found.comparison is not None:
        table = table.merge(found.comparison.by_series[["item", "best", "clear_winner"]], "left", "item")
    return table
