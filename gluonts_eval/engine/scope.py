"""What a verb tests on: where its uncertainty comes from, and the sentences that say so."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from gluonts_eval.constants import FEWEST_SERIES, FEWEST_UNRELATED_SERIES, LONG_RUN
from gluonts_eval.engine.grouping import Across, By, Grouping
from gluonts_eval.engine.streaming import require_panel
from gluonts_eval.engine.tally import Tally
from gluonts_eval.errors import one_of, option, require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.present.formats import plural
from gluonts_eval.stats.hac import origins_needed


class Notes(NamedTuple):
    headline: tuple[str, ...]
    every: tuple[str, ...]
    left_out: tuple[str, ...]


class Scope:
    """Verbs that run in one pass share one, and so their groupings."""

    def __init__(self, panel: Panel, across: Across = "auto") -> None:
        require_panel(panel)
        require_choice("across", across, ("auto", "origins", "items"))
        self.panel, self.across = panel, across
        self._groupings: dict[str, Grouping] = {}

    def grouping(self, by: By = None) -> Grouping:
        if repr(by) not in self._groupings:
            self._groupings[repr(by)] = Grouping(self.panel, by, self.across)
        return self._groupings[repr(by)]

    @cached_property
    def each_series(self) -> Grouping:
        return Grouping(self.panel, "item")

    def notes(self, pooled: Tally, across: Iterable[str], lost: str = "") -> Notes:
        """What the pooled tests, which ran `across` these, rest on; and what they leave out."""
        across = set(across)
        evidence, left_out = self._evidence(pooled, across), exclusion_notes(self.panel, pooled, lost)
        # That nothing could be tested, or only on an assumption, is part of the answer.
        is_vital = across <= {""} or self.across == "items"
        return Notes((evidence,) * is_vital, (*filter(None, [evidence]), *left_out), tuple(left_out))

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
            return f"Tested over {windows} windows, so small gaps may go unnoticed." if windows < LONG_RUN else ""
        if panel.windows == 1 and panel.about.provenance.get("one_window"):
            return (
                "Untested: the table has no origin or cutoff, so each series counts as one window. If it holds several "
                f"forecasts in a row, give their length with {option('prediction_length')}, or name a column with "
                f"{one_of('origin', 'cutoff')}."
            )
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
    notes = list(panel.left_out)
    if missing := int(pooled.missing.sum()):
        cause = f"are missing, or {lost}," if lost else "are missing"
        notes.append(f"{missing:,} of {missing + int(pooled.cells.sum()):,} outcomes {cause} and were left out.")
    return notes
