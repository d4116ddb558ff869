"""What a verb tests on: the series that count, where its uncertainty comes from, and the sentences that say so."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.engine.grouping import Across, By, Grouping
from gluonts_eval.engine.streaming import require_panel
from gluonts_eval.engine.tally import FEWEST_SERIES, FEWEST_UNRELATED_SERIES, Tally
from gluonts_eval.errors import require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import is_counted
from gluonts_eval.stats.hac import LONG_RUN, origins_needed
from gluonts_eval.wording import plural, some

# Nearly constant is under this much movement a year, and this share of what the panel's livelier series have.
YEARLY_MOVEMENT, SHARE_OF_OTHERS = 0.05, 0.1
# A series with a lively past can be still for a while by chance, as slow sales are.
STILL_OUTCOMES, STILL_SHARE = 100, 0.25


class Flat(NamedTuple):
    items: tuple[str, ...]
    """Constant or nearly so."""
    stuck: tuple[str, ...]
    """Those of them that often do not move at all, and so are not judged one by one either."""


def steps_a_year(freq: pd.DateOffset) -> float:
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
    tiny = (movement * np.sqrt(steps_a_year(cases["origin"].array.freq)) < YEARLY_MOVEMENT) & (
        movement < SHARE_OF_OTHERS * lively
    )

    flat = constant | tiny
    if flat[total["outcomes"] > 0].all():
        return Flat((), ())
    stuck = flat & (total["still"] >= STILL_SHARE * total["moves"])
    return Flat(tuple(total.index[flat]), tuple(total.index[stuck]))


class Scope:
    """Verbs that run in one pass share one, and so their groupings."""

    def __init__(self, panel: Panel, across: Across = "auto", flat: Flat | None = None) -> None:
        require_panel(panel)
        require_choice("across", across, ("auto", "origins", "items"))
        self.panel, self.across = panel, across
        self._flat = flat
        self._groupings: dict[tuple[str, bool], Grouping] = {}

    @cached_property
    def flat(self) -> Flat:
        return flat_series(self.panel) if self._flat is None else self._flat

    def grouping(self, by: By = None, *, with_flat: bool = False) -> Grouping:
        key = (repr(by), with_flat or not self.flat.items)
        if key not in self._groupings:
            self._groupings[key] = Grouping(self.panel, by, self.across, () if with_flat else self.flat.items)
        return self._groupings[key]

    @cached_property
    def each_series(self) -> Grouping:
        return Grouping(self.panel, "item")

    def notes(
        self, pooled: Tally, across: Iterable[str], *, with_flat: bool = False, lost: str = ""
    ) -> tuple[str, ...]:
        """What the pooled tests, which ran `across` these, rest on; and what they leave out."""
        notes = [self._evidence(pooled, set(across))]
        if self.flat.items and not with_flat:
            notes.append(f"Constant or nearly so, and left out of the pooled verdicts: {some(self.flat.items, 8)}.")
        return (*filter(None, notes), *exclusion_notes(self.panel, pooled, lost))

    def _evidence(self, pooled: Tally, across: set[str]) -> str:
        panel, series = self.panel, len(self.panel.items) if pooled.series is None else pooled.series.count[0]
        windows = min(panel.windows, int(pooled.origins.count[0]))
        if self.across == "items" and "items" in across:
            return (
                f"Tested across {series:,} items, assuming that the series are unrelated. If they "
                "move together, as assets or one firm's products do, false alarms are far more frequent than stated."
            )
        if self.across == "items":
            return f"Untested: a test across items needs {FEWEST_UNRELATED_SERIES} series of similar length."
        if "items" in across:
            how = f"across the {series:,} series, allowing for how they move together"
            if "origins" in across:
                how = f"over the windows or, where that is as safe and stronger, {how}"
            return f"Tested {how}. With {plural(windows, 'window')} each, that says little about other dates."
        if "origins" in across:
            return f"Tested over {windows} windows, so only large gaps can be shown." if windows < LONG_RUN else ""
        needed = origins_needed(max(1, round(panel.overlap * min(1, panel.windows / len(panel.origins)))))
        cause = f"A test needs at least {needed}" if windows < needed else "Too few of them hold most of the outcomes"
        other = (
            f", or {FEWEST_SERIES} series with 4 steps or a history"
            if self.across == "auto" and windows < needed
            else ""
        )
        return f"Untested: {plural(windows, 'window')} per series cannot show what is chance. {cause}{other}."


def exclusion_notes(panel: Panel, pooled: Tally, lost: str = "") -> list[str]:
    """`lost` is why outcomes that are not missing were left out too."""
    notes = [f"{plural(count, 'window')} left out: {why}." for why, count in panel.about.excluded.items()]
    if missing := int(pooled.missing.sum()):
        cause = f"are missing, or {lost}," if lost else "are missing"
        notes.append(f"{missing:,} of {missing + int(pooled.cells.sum()):,} outcomes {cause} and were left out.")
    return notes
