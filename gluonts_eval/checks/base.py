"""A check: one figure that a calibrated model keeps near a promised value."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gluonts_eval.checks.status import FAULT, NOT_JUDGED, TOO_LITTLE_DATA, WARNING, in_words, status_of
from gluonts_eval.engine.grouping import Arrays
from gluonts_eval.engine.streaming import Cells
from gluonts_eval.engine.tally import Tally
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.present.formats import percent
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.inference import ALPHA


class Figures(NamedTuple):
    """Each is shaped (group, model)."""

    estimate: Array
    low: Array
    high: Array
    p_value: Array
    across: Array
    reason: ArrayLike = ""
    """Why a figure is not judged, where the check has a reason of its own."""
    columns: Mapping[str, Array] = MappingProxyType({})
    """Further columns for the table."""


class Check(ABC):
    """A subclass is a frozen dataclass, so that verbs in one pass can share what it measures."""

    faults: tuple[str, str]
    """What it is called when the figure is too low, and when it is too high."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def short(self) -> str:
        """What stands after its figure in a column of another check's."""
        return self.name

    @property
    @abstractmethod
    def promised(self) -> float: ...

    @property
    @abstractmethod
    def tolerance(self) -> tuple[float, float]: ...

    @abstractmethod
    def lacks(self, form: Form) -> str:
        """Why a forecast of this form makes no such promise; empty if it does."""

    @abstractmethod
    def measure(self, cells: Cells, model: str) -> Array:
        """What is summed over the cells, shaped (case, step, ...)."""

    @abstractmethod
    def infer(self, tally: Tally, models: Sequence[str], alpha: float) -> Figures: ...

    def is_defined(self, form: Form) -> bool:
        """Whether the figure can be shown, even if it is not judged."""
        return not self.lacks(form)

    @property
    def needs(self) -> tuple["Check", ...]:
        """The checks whose sums `infer` reads."""
        return (self,)

    def sums(self, tally: Tally, models: Sequence[str]) -> Array:
        """What `measure` gave, as (slot, model, ...)."""
        return tally.stack([(model, self) for model in models])

    def describe(self, row: Any) -> str:
        """One row of its table, as the end of a sentence that starts with "its" and the check's name."""
        return f"was {percent(row.estimate)}"

    def table(self, tally: Tally, forms: Mapping[str, Form], alpha: float = ALPHA, **more: Any) -> pd.DataFrame:
        """A row for each model and group, with any `more` columns. The intervals have the confidence 1 - `alpha`."""
        found = self.infer(tally, list(forms), alpha)
        lacks = np.array([self.lacks(form) for form in forms.values()], object)
        claimed = np.where(lacks == "", 1, np.nan)
        defined = np.where([self.is_defined(form) for form in forms.values()], 1, np.nan)
        estimate, low, high = found.estimate * defined, found.low * claimed, found.high * claimed
        own = np.asarray(found.reason, object)
        reason = np.select([lacks != "", own != "", np.isnan(low + high)], [lacks, own, TOO_LITTLE_DATA], "")
        status = np.where(reason != "", NOT_JUDGED, status_of(estimate, low, high, self.promised, self.tolerance))
        side = np.where(estimate < self.promised, *self.faults)
        fault = np.where((status == FAULT) | (status == WARNING), side, "").astype(object)
        return tally.frame(
            {"model": list(forms)},
            check=self.name,
            estimate=estimate,
            ci_low=low,
            ci_high=high,
            promised=self.promised,
            tolerance_low=self.tolerance[0],
            tolerance_high=self.tolerance[1],
            status=status,
            fault=fault,
            reason=reason,
            verdict=np.frompyfunc(in_words, 2, 1)(status, fault + reason),
            p_value=found.p_value * claimed,
            n=tally.cells,
            across=found.across,
            **{name: values * defined for name, values in found.columns.items()},
            **more,
        )


def measure_checks(cells: Cells, checks: Sequence[Check]) -> Arrays:
    keys = [(model, needed) for model in cells.models for check in checks for needed in check.needs]
    return {
        (model, check): cells.measured((model, check), partial(check.measure, cells, model)) for model, check in keys
    }
