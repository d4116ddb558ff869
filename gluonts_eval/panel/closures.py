"""Steps at which a market is closed by its schedule, as against gaps in its data."""

import numpy as np

from gluonts_eval.panel.cases import Contents
from gluonts_eval.stats.arrays import Array


def expected_cells(contents: Contents) -> Array:
    """Which cells (case, step) should have an outcome."""
    return np.array(contents.about.steps) <= contents.cases["length"].to_numpy()[:, None]
