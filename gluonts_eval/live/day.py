"""One call's forecasts of the next window, and their entries in the journal."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from gluonts_eval.backtesting.failures import add_note, raise_if_systemic
from gluonts_eval.backtesting.schedule import Schedule
from gluonts_eval.live import window as windows
from gluonts_eval.live.book import FROM_PRICES, Book
from gluonts_eval.live.holdings import PORTFOLIO, Holdings, overall
from gluonts_eval.live.outlook import bands
from gluonts_eval.live.sampling import Sampler, fits_for
from gluonts_eval.live.window import NextWindow, finished
from gluonts_eval.panel import Panel
from gluonts_eval.panel.entries import Entry, items_of
from gluonts_eval.panel.forecasts import Forecasts, Form, InMemory
from gluonts_eval.present.formats import level_name, whole_in
from gluonts_eval.recalibration import Calibrator
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.journal import LIVE, Journal, Stamp
from gluonts_eval.store.manifest import Manifest
from gluonts_eval.store.runs import write_manifest


@dataclass
class Day:
    folder: Path
    run: Manifest
    journal: Journal
    window: NextWindow
    stored: Mapping[str, Entry]
    level: float
    holdings: Holdings | None
    prices: pd.DataFrame | None
    repair: str | None
    in_use: str
    is_live: bool = True
    made: str = ""
    bands: list[pd.DataFrame] = field(default_factory=list)
    risks: list[pd.DataFrame] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def shown(self, model: str) -> str:
        return f"{model} ({self.repair})" if self.repair else model

    def forecast(self, models: Mapping[str, Any], panel: Panel) -> dict[str, str]:
        """Returns why the models that gave no forecast failed. `panel` is the backtest up to now."""
        backtest, window, failures = self.run["backtest"], self.window, dict(panel.failures)
        schedule = Schedule.unplaced(self.stored, backtest["settings"]).continuing(backtest, set(self.stored))
        fits_for(schedule, window)  # Data that is too old is bad input, and no model's failure.
        last_prices = None if self.prices is None else window.last_prices(self.prices)
        per_unit = 1 / whole_in(panel.about.unit)
        samplers: dict[str, Sampler] = {}
        for name in panel.models:
            calibrator, record, form = self._calibrator(panel, name), panel.forecasts[name].record, panel.forms[name]
            try:
                if name in models:
                    sampler = samplers[name] = Sampler.of(name, models[name], self.folder, self.run, schedule, window)
                else:
                    sampler = Sampler.pooling([samplers[member] for member in record["members"]], record)
                first = self._enter(name, sampler, form)
                if calibrator:
                    sampler = sampler.repaired(calibrator)
                    first = self._enter(self.shown(name), sampler, form, str(self.repair))
                self.bands.append(bands(self.shown(name), sampler, first, self.level, per_unit, last_prices))
            except Exception as error:
                raise_if_systemic(error)
                failures[name] = f"{type(error).__name__}: {error}"
                if set(models) <= set(failures):
                    add_note(error, f'Model "{name}" failed to forecast.')
                    error.panel = panel  # type: ignore[attr-defined]
                    raise
                continue
            self.notes += _remarks(self.shown(name), first, self.level, panel.seeds[name])
            if self.holdings:
                self._enter_risk(self.shown(name), self.holdings, sampler, first, form)
        return failures

    def commit(self) -> None:
        now, series = windows.clock(), {}
        for entry in self.stored.values():
            for item, values in items_of(finished(entry, now)).items():
                series[item] = (entry["start"].ordinal, values.astype(float))
        self.journal.take_outcomes(series)
        if self.prices is not None:
            self.journal.head[FROM_PRICES] = Book(self.journal).from_prices(self.prices)
        self.run["backtest"]["journal_entries"] = self.journal.commit()
        write_manifest(self.folder, self.run)

    def _calibrator(self, panel: Panel, name: str) -> Calibrator | None:
        """Learnt from the windows that had finished at the origin."""
        if self.repair is None:
            return None
        learnt = panel.select(models=name, end=self.window.last + 1 - self.window.horizon)
        return Calibrator.fit(learnt.training(0), method=self.repair)

    def _enter(self, name: str, sampler: Sampler, backtested: Form, repair: str = "") -> Forecasts:
        """Draws a model's first batch, and enters as many of its samples as the backtest has."""
        first, cases = replace(sampler.draw(0), repair=repair, lineage=sampler.job.name), self.window.cases
        for _, rows in sorted(cases.groupby(cases["origin"].array.asi8).indices.items()):
            stamp = self._stamp(name, rows)
            if entry := self.journal.add(stamp, cases.take(rows), _kept(first.take(rows), backtested.width)):
                changed = ", though the data has changed" if entry["data"] != stamp["data"] else ""
                self.notes.append(f"The journal keeps its first forecast of this window{changed}.")
        self.is_live &= stamp["timing"] == LIVE
        return first

    def _enter_risk(self, name: str, holdings: Holdings, sampler: Sampler, first: Forecasts, backtested: Form) -> None:
        if not first.form.paths or first.form.width == 1:
            self.notes.append(f"{name} gives {first.form}, and VaR in money needs sample paths.")
            return
        table, gains, remarks = holdings.risk(name, sampler, backtested.joint, name == self.shown(self.in_use))
        self.risks.append(table)
        self.notes += remarks
        forecast = replace(first, form=Form("samples", len(gains)), source=InMemory(gains[None, None]))
        given = overall(table)[["level", "var", "es"]].astype(float).to_dict("list")
        keys, hold = pd.DataFrame({"item": [PORTFOLIO], "group": ""}), holdings.amounts.to_dict()
        entry = self.journal.add(
            self._stamp(name, holdings.rows), keys, _kept(forecast, backtested.width), hold=hold, **given
        )
        if entry and entry["hold"] != hold:
            self.notes.append("The book keeps the holdings that were first given for this window.")

    def _stamp(self, model: str, rows: Array) -> Stamp:
        # Training may have taken long, so the clock is read again.
        now, origin = windows.clock(), self.window.cases["origin"].iloc[rows[0]].ordinal
        self.made, timing = f"{now:%Y-%m-%dT%H:%M:%S}Z", self.window.timing(rows, self.stored, now)
        return Stamp(model=model, origin=origin, made=self.made, timing=timing, data=self.window.digest(rows))


def _remarks(name: str, first: Forecasts, level: float, seeds: int) -> list[str]:
    remarks = [f"{name}: {note}" for note in first.remarks]
    if lacking := first.form.lacks((1 - level) / 2, (1 + level) / 2):
        remarks.append(f"{name} has no {level_name(level)} band: it {lacking}.")
    if seeds > 1:
        remarks.append(f"{name} was trained {seeds} times. This is the forecast of the first.")
    return remarks


def _kept(forecasts: Forecasts, samples: int) -> Forecasts:
    if forecasts.form.kind != "samples":
        return forecasts
    values = forecasts.source.read()[..., :samples]
    return replace(forecasts, form=replace(forecasts.form, width=values.shape[-1]), source=InMemory(values))
