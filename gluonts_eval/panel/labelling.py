"""The user's own labels for series and cases."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.cases import LABEL, Contents, name_case
from gluonts_eval.panel.periods import is_counted, to_periods
from gluonts_eval.stats.arrays import Array

# Results have columns of these names beside those of the groups.
RESULT_COLUMNS = ("model", "baseline", "horizon", "regime", "level", "n", "loss", "status", "verdict")


def with_labels(contents: Contents, labels: Mapping[str, Any]) -> Contents:
    cases = contents.cases
    for name in labels:
        if name in cases or name in RESULT_COLUMNS:
            raise InputError(f'"{name}" names a column of the results already. Choose another, such as "{name}_label".')
    columns = {LABEL + name: labels_for(cases, given) for name, given in labels.items()}
    return contents._replace(cases=cases.assign(**columns))


def labels_for(cases: pd.DataFrame, labels: Any) -> Array:
    """One label a case, as text."""
    freq = cases["origin"].array.freqstr
    if isinstance(labels, Mapping):
        labels = pd.Series(list(labels.values()), pd.Index(list(labels)), dtype=object)
    indexed = isinstance(labels, pd.Series) and not isinstance(labels.index, pd.RangeIndex)
    if indexed and not isinstance(labels.index, pd.DatetimeIndex | pd.PeriodIndex | pd.MultiIndex):
        by_item = labels.astype(object).set_axis(labels.index.astype(str))
        if by_item.index.has_duplicates:
            raise InputError(f"There are two labels for {by_item.index[by_item.index.duplicated()][0]}. Give one.")
        labels = by_item.reindex(cases["item"])
    elif indexed:
        index, keys = labels.index, pd.Index(cases["origin"])
        times = index.get_level_values(-1)
        counted = is_counted(keys.freq) and times.dtype.kind == "i"
        times = pd.PeriodIndex.from_ordinals(times, freq=freq) if counted else to_periods(times, freq)
        if index.nlevels == 2:
            times = pd.MultiIndex.from_arrays([index.get_level_values(0).astype(str), times])
            keys = pd.MultiIndex.from_frame(cases[["item", "origin"]])
        if times.has_duplicates:
            raise InputError(f"There are two labels for {times[times.duplicated()][0]}. Give one.")
        labels = labels.astype(object).set_axis(times).reindex(keys)
    values = np.asarray(labels, dtype=object).ravel()
    if len(values) != len(cases):
        raise InputError(f"There are {len(values)} labels for {len(cases)} cases. Index them by item or by origin.")
    if pd.isna(values).any():
        raise InputError(f"There is no label for {name_case(cases, int(pd.isna(values).argmax()))}. Label every case.")
    return values.astype(str)
