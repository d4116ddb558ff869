"""The morning sheet: how the model in use stands, and that in sentences."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.checks.status import NOT_JUDGED, in_words
from gluonts_eval.errors import option
from gluonts_eval.live.watching import Judged, judge, track_record
from gluonts_eval.live.window import NextWindow
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import ticks
from gluonts_eval.present.formats import aside, label, level_name, plural
from gluonts_eval.present.result import rows_with
from gluonts_eval.stats.sequential import apart
from gluonts_eval.stats.tails import BASEL_WINDOW, traffic_light
from gluonts_eval.store.journal import Journal

money = "{:,.0f}".format


@dataclass(frozen=True)
class RecentBreaches:
    """Of the last 250 windows that do not overlap: the book's, and the backtest's where the book has none."""

    level: float
    windows: int
    in_book: int
    breaches: int
    light: str


@dataclass(frozen=True)
class Standing:
    model: str
    """The model in use."""
    favoured: str
    """The model that the evidence so far favours for this use, if that is another."""
    status: str
    """Of its VaR for the holdings, or without holdings of its intervals."""
    finding: str
    alarms: tuple[str, ...]
    recent: RecentBreaches | None

    @classmethod
    def of(
        cls, run: Path, journal: Journal, judged: Judged, raw: str, book: pd.DataFrame, level: float | None
    ) -> "Standing":
        """`raw` is the model in use, without its repair, and `level` that of the VaR whose breaches are counted."""
        model, favoured = journal.head["model"], "" if judged.model == raw else judged.model
        record, alarms, recent = track_record(run, journal, model), list[str](), None
        if record is not None:
            watched = record.watch(model)
            alarms += watched.headline if watched.alarm else ()
            if record.portfolio is not None and level:
                recent = _recent_breaches(record.portfolio, rows_with(book, model=model, level=level), level)
            if model != raw:
                judged = judge(record.panel, judged.weights)
        status, finding = NOT_JUDGED, NOT_JUDGED
        for own in rows_with(judged.use.main.verdicts, model=model).itertuples():
            status, finding = own.status, in_words(own.status, own.finding or own.reason) + aside(own.figure)
        return cls(model, favoured, status, finding, tuple(alarms), recent)


def _recent_breaches(portfolio: Panel, book: pd.DataFrame, level: float) -> RecentBreaches | None:
    [(model, form)], given = portfolio.forms.items(), book.dropna().set_index("origin")["breached"]
    gains, samples = portfolio.observed[:, -1], portfolio.forecasts[model].source.read()[:, -1]
    limits = form.marginals(gains, samples).quantile(np.array([1 - level]))[:, 0]
    breached = pd.Series(gains < limits, portfolio.column("origin"))[np.isfinite(gains) & (not form.lacks(1 - level))]
    breached = pd.concat(
        [breached[~breached.index.isin(given.index)], given] if len(given) else [breached]
    ).sort_index()
    if breached.empty:
        return None
    lengths = np.full(len(breached), portfolio.about.steps[-1])
    last = breached[apart(0 * lengths, ticks(breached.index), lengths)].tail(BASEL_WINDOW)
    count, in_book = int(last.sum()), int(last.index.isin(given.index).sum())
    return RecentBreaches(float(level), len(last), in_book, count, traffic_light(count, len(last), 1 - level))


def sheet(
    standing: Standing, window: NextWindow, risk: pd.DataFrame, book: pd.DataFrame, earlier: pd.DataFrame
) -> tuple[str, ...]:
    """`risk` is of all holdings over the window, and `earlier` is the book as it was before this call."""
    model, origin = standing.model, window.cases["origin"].max()
    lines = [*_outcomes(rows_with(book, model=model), rows_with(earlier, model=model)), *standing.alarms]
    is_intraday = origin.end_time - origin.start_time < pd.Timedelta(23, "h")
    end = (
        f"until {label(origin + window.horizon)}" if is_intraday else f"through {label(origin + (window.horizon - 1))}"
    )
    lines.append(f"The next window runs from {label(origin)} {end}. The model in use is {model}.")
    if len(own := rows_with(risk, model=model)):
        lines += [f"{var_in_words(row)}, expected shortfall {money(row.es)}." for row in own[::-1].itertuples()]
    lines.append(f"Status: {standing.finding}.")
    if recent := standing.recent:
        others = recent.windows - recent.in_book
        source = aside(f"{others} from the backtest" if others else "")
        lines.append(
            f"Traffic light: {recent.light}, with {plural(recent.breaches, 'breach')} of the "
            f"{level_name(recent.level)} VaR in the last {plural(recent.windows, 'window')}{source}."
        )
    if standing.favoured:
        lines.append(
            f"The evidence now favours {standing.favoured}. To switch, give {option('use', standing.favoured)}."
        )
    return tuple(lines)


def var_in_words(row: Any) -> str:
    return f"{level_name(row.level)} VaR {money(row.var)}"


def _outcomes(book: pd.DataFrame, earlier: pd.DataFrame) -> list[str]:
    """The breaches that have just become known, and then the last window."""
    is_new = book["breached"] & ~book["origin"].isin(earlier["origin"][earlier["breached"]])
    rows = book[is_new | (book["origin"] == book["origin"].max())]
    # Of each window, the highest level that was breached, or else the highest.
    rows = rows.sort_values(["breached", "origin", "level"], ascending=False).drop_duplicates("origin")
    lines = []
    for row in rows.itertuples():
        window, var = f"the window from {label(row.origin)}", f"{level_name(row.level)} VaR of {money(row.var)}"
        if row.breached:
            lines.append(f"BREACH: in {window} the holdings lost {money(row.loss)}, more than the {var}.")
        elif np.isnan(row.loss):
            lines.append(f"The loss in {window} is not known yet, since prices are missing.")
        else:
            change = f"{'lost' if row.loss > 0 else 'gained'} {money(abs(row.loss))}"
            lines.append(f"In {window} the holdings {change}, against a {var}.")
    return lines
