"""The book: the holdings that each forecast was made for, the VaR that was given, and what they then lost."""

import numpy as np
import pandas as pd

from gluonts_eval.panel import Panel
from gluonts_eval.panel.building import checked
from gluonts_eval.panel.cases import PAST_COLUMNS, About, Contents, case_table
from gluonts_eval.panel.closures import closed_steps
from gluonts_eval.panel.forecasts import Forecasts, Form, InMemory
from gluonts_eval.present.formats import whole_in
from gluonts_eval.store.journal import BOOK, LIVE, Journal, Plain

COLUMNS = ["origin", "model", "level", "var", "loss", "breached"]
# In the journal's head: by item and origin, the log return of a window with missing bars, as its prices showed it.
FROM_PRICES = "from_prices"


class Book:
    def __init__(self, journal: Journal) -> None:
        self.journal, entries = journal, journal.listed(BOOK)
        self.entries, self.returns = list[Plain](), dict[tuple[str, int], float]()
        if not entries:
            return
        self.freq, self.horizon = pd.PeriodDtype(journal.head["freq"]).freq, journal.about.steps[-1]
        for item in {item for entry in entries for item in entry["hold"]}:
            first, values = journal.outcomes[item]
            moves = np.where(closed_steps(values, self._period(first)), 0, values) / whole_in(journal.about.unit)
            for origin in {entry["origin"] for entry in entries if item in entry["hold"]}:
                window = moves[(origin - first) // self.freq.n :][: self.horizon]
                if len(window) == self.horizon:
                    known = journal.head.get(FROM_PRICES, {}).get(f"{item} {origin}", np.nan)
                    self.returns[item, origin] = window.sum() if np.isfinite(window).all() else known
        self.entries = [e for e in entries if all((item, e["origin"]) in self.returns for item in e["hold"])]

    @property
    def table(self) -> pd.DataFrame:
        """The windows that have passed. A loss is NaN while bars and prices are missing."""
        rows = [
            (self._period(entry["origin"]), entry["model"], level, var, self._loss(entry))
            for entry in sorted(self.entries, key=lambda entry: entry["origin"])
            for level, var in zip(entry["level"], entry["var"], strict=True)
        ]
        table = pd.DataFrame(rows, columns=COLUMNS[:-1])
        return table.assign(breached=table["loss"] > table["var"])

    def from_prices(self, prices: pd.DataFrame) -> dict[str, float]:
        """A missing bar hides two returns, but not what the price did over the whole window."""
        found = dict(self.journal.head.get(FROM_PRICES, {}))
        for (item, origin), total in self.returns.items():
            if np.isnan(total) and item in prices:
                before, after = prices[item].reindex(
                    [self._period(origin) - 1, self._period(origin) + (self.horizon - 1)]
                )
                found |= {f"{item} {origin}": np.log(after / before)} if np.isfinite(after / before) else {}
        return found

    def panel(self, model: str, only_live: bool) -> Panel | None:
        """The holdings' gains as one series, with the samples that a model gave of them."""
        own = [e for e in self.entries if e["model"] == model and np.isfinite(self._loss(e))]
        own = [e for e in own if (e["timing"] == LIVE or not only_live) and e["file"] not in self.journal.lost]
        if not own:
            return None
        samples = [self.journal.values(entry) for entry in own]
        width, origins = min(map(len, samples)), pd.PeriodIndex([self._period(entry["origin"]) for entry in own])
        cases = case_table("portfolio", origins, np.full((len(own), len(PAST_COLUMNS)), np.nan), self.horizon)
        forecasts = Forecasts(Form("samples", width), InMemory(np.array([each[None, :width] for each in samples])))
        about = About((self.horizon,), is_return=True, cumulative=True, palette=(model,))
        observed = -np.array([[self._loss(entry)] for entry in own])
        return Panel(checked(Contents(cases, observed, {model: forecasts}, about)))

    def _loss(self, entry: Plain) -> float:
        return -float(sum(held * np.expm1(self.returns[item, entry["origin"]]) for item, held in entry["hold"].items()))

    def _period(self, ordinal: int) -> pd.Period:
        return pd.Period(ordinal=ordinal, freq=self.freq)
