"""Series that hardly move. Any forecast fits them, so in a pooled verdict they would hide faults in the rest."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import is_counted

# Nearly constant is under this much movement a year, and this share of what the panel's livelier series have.
YEARLY_MOVEMENT, SHARE_OF_OTHERS = 0.05, 0.1
# A series with a lively past can be still for a while by chance, as slow sales are.
STILL_OUTCOMES, STILL_SHARE = 100, 0.25


class Flat(NamedTuple):
    items: tuple[str, ...]
    """Constant or nearly so."""
    stuck: tuple[str, ...]
    """Those of them that often do not move at all, and so are not judged one by one either."""


def _steps_a_year(freq: pd.DateOffset) -> float:
    first = pd.Period("2001-01-01", freq)
    return 1 if is_counted(freq) else pd.Timedelta(days=365) / ((first + 1).start_time - first.start_time)


def flat_series(panel: Panel) -> Flat:
    """Decided from the data alone. If all series are flat, none is."""
    cases, observed = panel.contents.cases, panel.observed
    if len(panel.items) == 1:
        return Flat((), ())
    last = cases["last"].to_numpy()[:, None]
    moves = np.abs(observed if panel.about.is_return else np.diff(observed, prepend=last))
    counts = {"moves": np.isfinite(moves), "outcomes": np.isfinite(observed), "still": moves == 0}
    sums = {name: cells.sum(axis=1) for name, cells in counts.items()}
    sums |= {"movement": np.nansum(moves, axis=1), "size": np.nansum(np.abs(observed), axis=1)}
    total = pd.DataFrame(sums).groupby(cases["item"], sort=False).sum()
    past = cases["usual_volatility"].groupby(cases["item"], sort=False).median()

    constant = (total["movement"] == 0) & (total["moves"] > 0) & ((past == 0) | (total["moves"] >= STILL_OUTCOMES))
    movement = np.fmax(total["movement"] / total["moves"], past)
    if not panel.about.is_return:
        movement /= total["size"] / total["outcomes"]
    lively = movement[np.isfinite(movement)].quantile(0.9, interpolation="higher")
    tiny = (movement * np.sqrt(_steps_a_year(cases["origin"].array.freq)) < YEARLY_MOVEMENT) & (
        movement < SHARE_OF_OTHERS * lively
    )

    flat = constant | tiny
    if flat[total["outcomes"] > 0].all():
        return Flat((), ())
    stuck = flat & (total["still"] >= STILL_SHARE * total["moves"])
    return Flat(tuple(total.index[flat]), tuple(total.index[stuck]))
