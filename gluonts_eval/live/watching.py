"""A stored run's track record, which goes on from the backtest into the journal, and the model that it favours."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gluonts_eval.analysis.monitor.verb import Monitor, monitor, together, watch_portfolio
from gluonts_eval.checks.tails import VAR_LEVELS, tail_shares
from gluonts_eval.errors import InputError
from gluonts_eval.live.book import Book
from gluonts_eval.panel import Panel
from gluonts_eval.panel.building import checked
from gluonts_eval.panel.combining import chain
from gluonts_eval.panel.periods import ticks
from gluonts_eval.panel.pooling import pool
from gluonts_eval.portfolio.holding import as_weights, holdings_of
from gluonts_eval.recalibration import recalibrate
from gluonts_eval.store.journal import BOOK, LIVE, Journal, Plain
from gluonts_eval.store.journal_panel import NothingScored, open_journal
from gluonts_eval.store.loading import load
from gluonts_eval.store.runs import read_manifest
from gluonts_eval.verdicts.evidence import Options, gather
from gluonts_eval.verdicts.recommendations import choose
from gluonts_eval.verdicts.uses import Use, uses_of

BACKTEST, JOURNAL = "backtest", "journal"


class TrackRecord(NamedTuple):
    panel: Panel
    portfolio: Panel | None
    """The book, and in other windows the backtest's portfolio, or else the book's first holdings."""
    journalled: Panel | None
    """The windows of `panel` that are the journal's."""

    def watch(self, model: str, baseline: str | None = None, var_levels: Sequence[float] | None = None) -> Monitor:
        result = monitor(self.panel, baseline=None if baseline == model else baseline, var_levels=var_levels)
        return result if self.portfolio is None else together(result, watch_portfolio(self.portfolio, var_levels))


def track_record(
    run: Path, journal: Journal, model: str, baseline: str | None = None, source: str | None = None
) -> TrackRecord | None:
    """None while nothing is scored. `source` confines it to the "backtest", the "journal" or its "live" forecasts."""
    models, entries = list(dict.fromkeys([model, baseline or model])), journal.listed(model=model)
    journalled = book = backtested = None
    if source != BACKTEST and entries:
        with suppress(NothingScored):
            journalled = Panel(checked(open_journal(journal, models)))
        if journalled is not None and source == LIVE:
            live = np.flatnonzero(journalled.column("timing") == LIVE)
            journalled = journalled.take(live) if len(live) else None
        book = Book(journal).panel(model, source == LIVE)
    if source in (None, BACKTEST):
        each = [_backtested(run, name, journal.listed(model=name)) for name in models]
        backtested = None if None in each else Panel.combine(*each) if each[1:] else each[0]
    panel = _joined(_outside(backtested, journalled), journalled)
    if panel is None:
        return None

    first_held = [entry["hold"] for entry in journal.listed(BOOK)[:1]]
    weights = backtested and backtested.about.provenance.get("weights")
    held, others = None, _outside(panel, book)
    if others is not None and (weights := weights or next(iter(first_held), None)):
        # The model may give no samples, or a holding may be too new to have a window.
        with suppress(InputError):
            held = holdings_of(others.select(models=model), weights, tail_shares(VAR_LEVELS), each_step=False)[-1].panel
    return TrackRecord(panel, _joined(held, book), journalled)


def _backtested(run: Path, model: str, entries: Sequence[Plain]) -> Any:
    """As the journal's last entry was made: by the first training, and pooled or repaired. None if it cannot be."""
    last: Plain = entries[-1] if entries else {"lineage": model, "repair": "", "record": {}}
    raw, members = last["lineage"], last["record"].get("members")
    if not set(members or [raw]) <= set(read_manifest(run)["models"]):
        return None
    panel = load(run, models=members or raw).training(0)
    panel = pool(panel, members).select(models=raw) if members else panel
    # There may be too few windows to learn a repair from.
    with suppress(InputError):
        return recalibrate(panel, method=last["repair"]).rename({raw: model}) if last["repair"] else panel
    return None


def _outside(panel: Panel | None, other: Panel | None) -> Panel | None:
    """The windows that share no step with the other's."""
    if panel is None or other is None:
        return panel
    own, theirs = ticks(panel.column("origin")), ticks(other.origins)
    steps = panel.about.steps[-1]
    rows = np.flatnonzero(theirs.searchsorted(own - steps, "right") == theirs.searchsorted(own + steps))
    return panel.take(rows) if len(rows) else None


def _joined(earlier: Panel | None, later: Panel | None) -> Panel | None:
    if earlier is None or later is None:
        return earlier if later is None else later
    # A journal that was moved to another run may have other forms, and then stands alone.
    shapes = [{name: (form.kind, form.width) for name, form in own.forms.items()} for own in (earlier, later)]
    return Panel(chain(earlier.contents, later.contents)) if shapes[0] == shapes[1] else later


class Judged(NamedTuple):
    model: str
    """The one that `evaluate` recommends."""
    use: Use
    weights: Mapping[str, float] | None


def judge(panel: Panel, weights: Mapping[str, float] | None) -> Judged:
    """For the portfolio, if that can be judged, and otherwise for accuracy."""
    found = None
    if weights:
        with suppress(InputError):
            found = gather(panel, Options(weights=as_weights(weights, panel.items)), each_step=False)
    found = found or gather(panel, Options())
    use = uses_of(found.answers)[0]
    return Judged(choose(use, found)[0], use, weights)
