"""The result of `risk`: its breaches one by one, and the textbook tests."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gluonts_eval.engine.result import Result, stacked
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import ticks
from gluonts_eval.stats import var_backtest
from gluonts_eval.stats.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TEXTBOOK_COLUMNS = [
    "n",
    "breaches",
    "expected",
    "kupiec_p",
    "independence_p",
    "conditional_coverage_p",
    "traffic_light",
    "note",
]


@dataclass(frozen=True, repr=False, eq=False)
class Risk(Result):
    panel: Panel
    upper: bool
    limits: dict[Any, Array]
    """The VaR (case, step) of each (model, level)."""
    title = "Value at risk"

    @cached_property
    def breaches(self) -> pd.DataFrame:
        """Every breach, with its time."""
        cases, observed, steps = self.panel.contents.cases, self.panel.observed, np.array(self.panel.about.steps)
        frames = []
        for (model, level), var in self.limits.items():
            rows, columns = np.nonzero(observed > var if self.upper else observed < var)
            origins = cases["origin"].array[rows]
            keys = {"model": model, "level": level, "item": cases["item"].to_numpy()[rows], "origin": origins}
            when = {"horizon": steps[columns], "time": origins + (steps[columns] - 1)}
            frames.append(pd.DataFrame(keys | when | {"observed": observed[rows, columns], "var": var[rows, columns]}))
        names = ["model", "level", "item", "origin", "horizon", "time", "observed", "var"]
        return stacked(frames) if frames else pd.DataFrame(columns=names)

    @cached_property
    def textbook(self) -> pd.DataFrame:
        """Kupiec, Christoffersen and the Basel traffic light, for each item at the first step in the panel.

        They assume one series of windows that do not overlap. Where that fails, `note` says so instead.
        """
        about, times, sign = self.panel.about, ticks(self.panel.column("origin")), -1 if self.upper else 1
        records = []
        for item, rows in self.panel.contents.cases.groupby("item", sort=False).indices.items():
            rows = rows[np.argsort(times[rows])]
            rows = rows[np.isfinite(self.panel.observed[rows, 0])]
            overlapping = (np.diff(times[rows]) < about.lead_time + about.steps[0]).any()
            for (model, level), var in self.limits.items():
                record = {"model": model, "level": level, "item": item, "horizon": about.steps[0], "n": len(rows)}
                if overlapping or len(rows) < 2 or np.isinf(var[rows, 0]).any():
                    record["note"] = (
                        "windows overlap" if overlapping else "too few windows" if len(rows) < 2 else "VaR is unbounded"
                    )
                else:
                    record |= _textbook(sign * self.panel.observed[rows, 0], sign * var[rows, 0], level)
                records.append(record)
        return pd.DataFrame(records, columns=["model", "level", "item", "horizon", *TEXTBOOK_COLUMNS])

    def plot(self, ax: "Axes | None" = None, *, item: object = None, level: float | None = None) -> "Figure":
        """One item's outcomes against each model's VaR: by default the first item, at the highest level."""
        from gluonts_eval.tail_risk import plots

        return plots.outcomes_against_var(self, item, level, ax)


def _textbook(observed: Array, var: Array, level: float) -> dict[str, Any]:
    result = var_backtest(observed, var, level=level)
    tests = (result.kupiec, result.independence, result.conditional_coverage)
    note = "few breaches expected: the p-values are rough" if result.expected < 5 else ""
    values = [
        len(observed),
        result.breaches,
        result.expected,
        *(test.p_value for test in tests),
        result.traffic_light,
        note,
    ]
    return dict(zip(TEXTBOOK_COLUMNS, values, strict=True))
