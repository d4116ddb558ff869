"""Draws tables and arrays. Importing any of its modules loads matplotlib."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd


class Window(NamedTuple):
    """One forecast to draw, in the target's units. Its tables are indexed by period."""

    title: str
    past: pd.Series
    outcome: pd.Series
    quantiles: Mapping[str, pd.DataFrame]
    """By model, a column a level: the centre, then the two ends of each band, the widest first."""
    summed: bool
