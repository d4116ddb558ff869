"""The monitor's evidence over time."""

from collections.abc import Mapping

import pandas as pd

from gluonts_eval.present.chart import Chart, Trace
from gluonts_eval.present.charts.rows import ALONG
from gluonts_eval.present.formats import COLOURS

LEAST_SHOWN = 1e-3


def evidence(lines: pd.DataFrame, title: str, alarm: float, colours: Mapping[str, str], alarms: pd.DataFrame) -> Chart:
    """`lines` are by origin, with a column for each check or model. The `alarms` are shaded."""
    traces: list[Trace] = []
    for row in alarms.itertuples():
        span = pd.Index([row.raised, lines.index[-1] if row.alarm else row.cleared])
        traces.append(
            Trace("band", span, [LEAST_SHOWN] * 2, COLOURS[1], "" if traces else "in alarm", [10 * alarm] * 2)
        )
    traces += [Trace("line", lines.index, lines[name].clip(LEAST_SHOWN), colours[name], name) for name in lines]
    reading = "An alarm starts when the evidence reaches the dashes, and ends when it is well below them."
    return Chart(title, ALONG["origin",], "Evidence of understated risk", traces, alarm, reading, log=True)
