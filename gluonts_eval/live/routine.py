"""The `forecast` call: bring a run up to date, forecast the next window, and write it in the journal."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.backtesting import backtest
from gluonts_eval.backtesting.failures import add_note, raise_if_systemic
from gluonts_eval.backtesting.folder import claim
from gluonts_eval.backtesting.saved_models import model_names, require_restored, restore_models
from gluonts_eval.backtesting.schedule import Schedule
from gluonts_eval.checks.tails import tail_shares
from gluonts_eval.errors import InputError, name_some, require_choice
from gluonts_eval.live import window as windows
from gluonts_eval.live.holdings import COLUMNS, Holdings
from gluonts_eval.live.outlook import Outlook, bands
from gluonts_eval.live.sampling import Sampler, first_samples, fits_for
from gluonts_eval.live.window import NextWindow, as_known, finished
from gluonts_eval.panel import Panel
from gluonts_eval.panel.entries import Entry, end, items_of, length
from gluonts_eval.panel.forecasts import Forecasts
from gluonts_eval.panel.periods import on_grid, step_name, to_periods
from gluonts_eval.present.formats import Style, label, level_name, listing, plural, some, whole_in
from gluonts_eval.readers.gluonts.datasets import entries_of
from gluonts_eval.recalibration import Calibrator
from gluonts_eval.recalibration.methods import METHODS
from gluonts_eval.stats.arrays import as_levels
from gluonts_eval.store import journal
from gluonts_eval.store.manifest import Manifest
from gluonts_eval.store.runs import read_manifest
from gluonts_eval.store.series_history import read_series

DESK_LEVELS = (0.975, 0.99)


def forecast(
    run: str | PathLike[str],
    data: Any,
    *,
    prices: pd.DataFrame | pd.Series | None = None,
    hold: Mapping[str, float] | None = None,
    level: float = 0.9,
    var_levels: Sequence[float] = DESK_LEVELS,
    recalibrate: str | None = None,
    past: Mapping[str, pd.DataFrame] | None = None,
    trust_covariates: bool = False,
    models: Mapping[str, Any] | None = None,
    only: str | Sequence[str] | None = None,
) -> Outlook:
    """Forecast the window after the data with a stored run's models, and write it in the run's journal.

    The run is first extended with the data, and refitted when its schedule says so. The journal keeps the first
    forecast of each window for good, and `load("run/journal")` opens those whose outcome has arrived.

    Args:
        run: The `out` folder of a backtest. Its models are loaded, which can run code, so it must be one you trust.
        data: The series up to now, as for `backtest`. It need only overlap what the run holds.
        prices: The prices that the log returns came from. With them there are price bands.
        hold: Money held in each asset, negative if short, such as `{"BTC": 500_000}`. With it there are VaR and
            expected shortfall.
        level: The share of outcomes that a band should hold.
        var_levels: The levels of VaR and expected shortfall.
        recalibrate: Repair each model by this method of `recalibrate`, learnt from the run's finished windows.
        past: The covariates, if the backtest had them.
        trust_covariates: As for `backtest`.
        models: By name, models of your own that the run cannot make again. They are checked against its forecasts.
        only: The names of the models to use. By default all.

    Returns:
        The bands in `.table`, and the risk of the holdings in `.risk`.

    Raises:
        InputError: If `run` is not a backtest, a model is missing or has changed, the data rewrites the run's past,
            or a holding is not in the data.
        Exception: A model's own error, if no model gave a forecast.

    Examples:
        >>> prices = ge.datasets.crypto_daily()
        >>> returns = ge.log_returns(prices)
        >>> _ = ge.backtest({"ewma": ge.models.Ewma(7)}, returns, prediction_length=7, windows=3, out="run")
        >>> outlook = ge.forecast("run", returns, prices=prices, hold={"BTC-USD": 500_000}, var_levels=[0.99])
        >>> outlook.risk[["holding", "steps", "level"]].to_numpy().tolist()
        [['BTC-USD', 1, 0.99], ['BTC-USD', 7, 0.99]]
    """
    require_choice("recalibrate", recalibrate, (None, *METHODS))
    level, tails = float(as_levels(level, "level")[0]), np.unique(as_levels(var_levels, "var_levels"))
    tail_shares(tails.tolist())
    folder, now = Path(run).expanduser(), windows.clock()
    manifest = read_manifest(folder)
    every, chosen = _models(folder, manifest, models or {}, only)
    settings, per_unit = manifest["backtest"]["settings"], 1 / whole_in(manifest["about"]["unit"])
    shape = settings["prediction_length"], settings["lead_time"], settings["is_return"]

    downloaded = entries_of(data, stored_freq=manifest["freq"])
    given = {name: finished(entry, now) for name, entry in downloaded.items()}
    if hold:
        # So that a typo is refused before any training.
        Holdings.of(hold, NextWindow(given, *shape), tails, per_unit)
    notes = []
    if unfinished := [entry for name, entry in given.items() if length(entry) < length(downloaded[name])]:
        current = unfinished[0]["start"] + length(unfinished[0])
        notes.append(f"The bar of {label(current)} has not closed yet. It is left out, and forecast.")
    panel = _extend(folder, manifest, every, data, given, {"past": past, "trust_covariates": trust_covariates}, notes)

    with claim(folder) as latest:
        assert latest is not None
        stored = read_series(folder, latest)
        window = NextWindow(as_known(stored, given, folder), *shape)
        schedule = Schedule.unplaced(stored, settings).continuing(latest["backtest"], set(stored))
        fits_for(schedule, window)  # Data that is too old is bad input, and no model's failure.
        if skipped := [name for name in given if name not in window.known]:
            notes.append(f"There is no forecast for {some(skipped)}, of which the run has no earlier value.")
        holdings = Holdings.of(hold, window, tails, per_unit) if hold else None
        last_prices = None if prices is None else window.last_prices(_price_table(prices, window))
        day = _Day(journal.Journal(folder / journal.FOLDER, latest), window, stored, now, settings["num_samples"])
        failures = {name: why for name, why in panel.failures.items() if name in chosen}
        tables, risks = [], []
        for name in (name for name in chosen if name not in failures):
            calibrator = _calibrator(panel, name, window, recalibrate) if recalibrate else None
            try:
                sampler = Sampler.of(name, every[name], folder, latest, schedule, window)
                shown, first = name, day.enter(name, sampler)
                if calibrator:
                    shown, sampler = f"{name} ({recalibrate})", sampler.repaired(calibrator)
                    first = day.enter(shown, sampler, str(recalibrate))
                tables.append(bands(shown, sampler, first, level, per_unit, last_prices))
            except Exception as error:
                raise_if_systemic(error)
                failures[name] = f"{type(error).__name__}: {error}"
                if len(failures) == len(chosen):
                    add_note(error, f'Model "{name}" failed to forecast.')
                    error.panel = panel  # type: ignore[attr-defined]
                    raise
                continue
            notes += _remarks(shown, first, level, panel.seeds[name])
            if holdings and first.form.paths and first.form.width > 1:
                table, remarks = holdings.risk(shown, sampler, panel.forms[name].joint)
                risks.append(table)
                notes += remarks
            elif holdings:
                notes.append(f"{shown} gives {first.form}, and VaR in money needs sample paths.")
        if not tables:
            raise InputError(" ".join(f'Model "{name}" failed: {why}' for name, why in failures.items()))
        day.commit()

    notes = [*window.remarks(day.is_live, now), *notes, *day.remarks()]
    notes += [f"{name} failed and is left out ({why})." for name, why in failures.items()]
    risk = pd.concat(risks, ignore_index=True) if risks else pd.DataFrame(columns=COLUMNS)
    origin, table = window.cases["origin"].max(), pd.concat(tables, ignore_index=True)
    span = f"{plural(window.horizon, 'step')} of {step_name(window.freq)} from {label(origin)}"
    summary = (f"{span}. Each band should hold {level_name(level)} of outcomes.",)
    style = replace(Style.of(panel), palette=tuple(table["model"].unique()))
    return Outlook(table, summary, style, tuple(notes), risk, origin, level, day.is_live, day.made, failures)


def _models(
    folder: Path, manifest: Manifest, given: Mapping[str, Any], only: str | Sequence[str] | None
) -> tuple[dict[str, Any], list[str]]:
    """All that can be kept up to date, and the names of those to forecast with."""
    if "backtest" not in manifest:
        raise InputError(f"{folder} holds saved forecasts and no models. Give the folder of a backtest.")
    if not (names := model_names(manifest)):
        raise InputError(f"The backtest in {folder} has not finished a model yet. Run it again.")
    if not isinstance(given, Mapping):
        raise InputError('models= takes your own models by name, such as {"mine": model}. To choose, use only=.')
    chosen = [only] if isinstance(only, str) else list(dict.fromkeys(only or names))
    if unknown := [name for name in [*given, *chosen] if name not in names]:
        raise InputError(f'{folder} has no model "{unknown[0]}". It has {name_some(names, 20)}. Backtest it first.')
    every = restore_models(folder, manifest, names, given)
    require_restored(folder, manifest, [name for name in chosen if name not in every])
    return every, chosen


def _extend(
    folder: Path,
    manifest: Manifest,
    models: Mapping[str, Any],
    data: Any,
    given: Mapping[str, Entry],
    covariates: Mapping[str, Any],
    notes: list[str],
) -> Panel:
    """Continues the backtest, which also proves that these are its models. Its warnings are added to `notes`."""
    accepted = inspect.signature(backtest).parameters
    options = {key: value for key, value in manifest["backtest"]["settings"].items() if key in accepted}
    options |= covariates
    stored = read_series(folder, manifest) if manifest["version"] > 1 else {}
    latest = max(map(end, given.values()))
    if isinstance(data, pd.DataFrame | pd.Series):
        closed = to_periods(data.index).asfreq(next(iter(given.values()))["start"].freq).asi8 < latest
        current = data if closed.all() else data[closed]
    else:
        current = list(given.values())
    is_same_step = next(iter(given.values()))["start"].freqstr == manifest["freq"]
    if stored and is_same_step and latest < max(map(end, stored.values())):
        # An older download adds nothing.
        current, options["past"] = list(stored.values()), None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", "Model .* failed and is left out")
        panel = backtest(models, current, out=folder, progress=False, **options)
    notes += [str(warning.message) for warning in caught if warning.filename == __file__]
    return panel


def _remarks(name: str, first: Forecasts, level: float, seeds: int) -> list[str]:
    remarks = [f"{name}: {note}" for note in first.remarks]
    if lacking := first.form.lacks((1 - level) / 2, (1 + level) / 2):
        remarks.append(f"{name} has no {level_name(level)} band: it {lacking}.")
    if seeds > 1:
        remarks.append(f"{name} was trained {seeds} times. This is the forecast of the first.")
    return remarks


def _calibrator(panel: Panel, name: str, window: NextWindow, method: str) -> Calibrator:
    """Learnt from the windows that had finished at the origin."""
    last = window.cases["origin"].max() - window.lead_time - window.horizon
    return Calibrator.fit(panel.select(models=name, end=last).training(0), method=method)


def _price_table(prices: pd.DataFrame | pd.Series, window: NextWindow) -> pd.DataFrame:
    if not window.is_return or window.lead_time:
        raise InputError("prices= needs a run on log returns, with no lead time. Leave it out.")
    table = on_grid(pd.DataFrame(prices), "The price table", window.freq == "D").rename(columns=str)
    if table.index.freq != window.freq or (table <= 0).any(axis=None):
        raise InputError(
            "prices= must hold positive prices, in the same bars as the returns. Give those they came from."
        )
    return table


@dataclass
class _Day:
    """One call's entries in the journal."""

    book: journal.Journal
    window: NextWindow
    stored: Mapping[str, Entry]
    now: pd.Timestamp
    samples: int
    is_live: bool = True
    earlier: list[tuple[journal.JournalEntry, bool]] = field(default_factory=list)
    """The entries that were there already, and whether their data has changed since."""

    @property
    def made(self) -> str:
        return f"{self.now:%Y-%m-%dT%H:%M:%S}Z"

    def enter(self, name: str, sampler: Sampler, repair: str = "") -> Forecasts:
        """Draws a model's first batch, and enters as many of its samples as the backtest has."""
        first, cases = replace(sampler.draw(0), repair=repair, lineage=sampler.job.name), self.window.cases
        # Training may have taken long, so the clock is read again.
        self.now = windows.clock()
        for origin, rows in sorted(cases.groupby(cases["origin"].array.asi8).indices.items()):
            timing, digest = self.window.timing(rows, self.stored, self.now), self.window.digest(rows)
            stamp = journal.Stamp(model=name, origin=int(origin), made=self.made, timing=timing, data=digest)
            entry = self.book.add(stamp, cases.take(rows), first_samples(first.take(rows), self.samples))
            if entry:
                self.earlier.append((entry, entry["data"] != digest))
        self.is_live &= timing == journal.LIVE
        return first

    def commit(self) -> None:
        series = {}
        for entry in self.stored.values():
            for item, values in items_of(finished(entry, self.now)).items():
                series[item] = (entry["start"].ordinal, values.astype(float))
        self.book.commit(series)

    def remarks(self) -> list[str]:
        if not self.earlier:
            return []
        names = listing(dict.fromkeys(entry["model"] for entry, _ in self.earlier))
        remark = f"The journal already has this window for {names}, from {self.earlier[0][0]['made']}, and keeps it."
        if any(changed for _, changed in self.earlier):
            remark += " The data has changed since, and the figures here use the new data."
        return [remark]
