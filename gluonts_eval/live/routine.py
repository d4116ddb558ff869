"""The `forecast` call: bring a run up to date, forecast the next window, and write it in the journal."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.backtesting import backtest
from gluonts_eval.backtesting.folder import claim
from gluonts_eval.backtesting.saved_models import model_names, restore_models
from gluonts_eval.checks.tails import tail_shares
from gluonts_eval.errors import InputError, name_some, require_choice
from gluonts_eval.live import window as windows
from gluonts_eval.live.book import Book
from gluonts_eval.live.day import Day
from gluonts_eval.live.holdings import COLUMNS, Holdings, overall
from gluonts_eval.live.outlook import Outlook
from gluonts_eval.live.sheet import Standing, sheet
from gluonts_eval.live.watching import Judged, judge
from gluonts_eval.live.window import NextWindow, as_known, finished
from gluonts_eval.panel import Panel, pooling
from gluonts_eval.panel.entries import Entry, end, length
from gluonts_eval.panel.periods import on_grid, to_periods
from gluonts_eval.panel.pooling import POOL, require_members
from gluonts_eval.present.formats import Style, label, some, whole_in
from gluonts_eval.present.result import stacked
from gluonts_eval.readers.gluonts.datasets import entries_of, is_wide
from gluonts_eval.recalibration.methods import METHODS
from gluonts_eval.stats.arrays import as_levels
from gluonts_eval.store.journal import FOLDER, Journal
from gluonts_eval.store.loading import load
from gluonts_eval.store.manifest import Manifest
from gluonts_eval.store.runs import read_manifest
from gluonts_eval.store.series_history import read_series
from gluonts_eval.verdicts.uses import ACCURACY, PORTFOLIO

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
    pool: Sequence[str] = (),
    use: str | None = None,
    replay: bool = False,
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
        only: The names of the models to load and forecast with. By default all.
        pool: Add a model "pool" with equal shares of these.
        use: The model in use from now on. Until one is given, it is the one that the backtest recommended: for the
            holdings' VaR, or without holdings for accuracy.
        replay: Forecast a window that has already ended, although the run has made live forecasts.

    Returns:
        The bands in `.table`, the risk of the holdings in `.risk`, and their past losses in `.book`.

    Raises:
        InputError: If `run` is not a backtest, a model is missing or has changed, the data is not the run's or is
            too old, or a holding is not in the data.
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
    chosen = _models(folder, manifest, models or {}, only)
    require_members(pool, list(chosen))
    names = [*chosen, POOL] if pool else list(chosen)
    require_choice("use", use, (None, *names))
    settings, per_unit = manifest["backtest"]["settings"], 1 / whole_in(manifest["about"]["unit"])
    shape = settings["prediction_length"], settings["lead_time"], settings["is_return"]

    downloaded = entries_of(data, stored_freq=manifest["freq"])
    given = {name: finished(entry, now) for name, entry in downloaded.items()}
    # Made here so that a typo is refused before any training.
    held = Holdings.of(hold, NextWindow(given, *shape), tails, per_unit).amounts.to_dict() if hold else None
    notes = []
    if unfinished := [entry for name, entry in given.items() if length(entry) < length(downloaded[name])]:
        current = unfinished[0]["start"] + length(unfinished[0])
        notes.append(f"The bar of {label(current)} has not closed yet. It is left out, and forecast.")
    backtested = load(folder, models=list(chosen))
    panel = _extend(folder, manifest, chosen, data, given, {"past": past, "trust_covariates": trust_covariates}, notes)
    if pool and set(pool) <= set(panel.models):
        backtested, panel = pooling.pool(backtested, pool), pooling.pool(panel, pool)

    with claim(folder) as latest:
        assert latest is not None
        stored = read_series(folder, latest)
        window = NextWindow(as_known(stored, given, folder), *shape)
        journal = Journal(folder / FOLDER)
        journal.continue_with(latest)
        if journal.has_live and not replay:
            window.require_ahead(now)
        notes += journal.damage(latest)
        if skipped := [name for name in given if name not in window.known]:
            notes.append(f"There is no forecast for {some(skipped)}, of which the run has no earlier value.")
        holdings = Holdings.of(hold, window, tails, per_unit) if hold else None
        price_table = None if prices is None else _price_table(prices, window)

        judged = judge(panel, held)
        in_use = _in_use(
            journal, use, judged, lambda: judged if len(backtested) == len(panel) else judge(backtested, held)
        )
        if in_use not in names:
            notes.append(f"{in_use} is the model in use, and is left out today.")
            in_use = judged.model
        day = Day(folder, latest, journal, window, stored, level, holdings, price_table, recalibrate, in_use)
        failures = day.forecast(chosen, panel)
        journal.head["model"] = day.shown(in_use)
        earlier = Book(journal).table
        day.commit()

    book = Book(journal).table
    standing = Standing.of(folder, journal, judged, in_use, book, tails[-1] if hold else None)
    notes = [*window.remarks(day.is_live, now), *notes, *day.notes]
    notes += [f"{name} failed and is left out ({why})." for name, why in failures.items()]
    table, risk = stacked(day.bands), stacked(day.risks or [pd.DataFrame(columns=COLUMNS)])
    headline = sheet(standing, window, overall(risk), book, earlier)
    style = replace(Style.of(panel), palette=tuple(table["model"].unique()))
    origin = window.cases["origin"].max()
    return Outlook(
        table,
        headline,
        style,
        tuple(dict.fromkeys(notes)),
        risk,
        book,
        standing,
        origin,
        level,
        day.is_live,
        day.made,
        failures,
    )


def _models(
    folder: Path, manifest: Manifest, given: Mapping[str, Any], only: str | Sequence[str] | None
) -> dict[str, Any]:
    """Those to forecast with. No other is loaded, since loading can run code."""
    if "backtest" not in manifest:
        raise InputError(f"{folder} holds saved forecasts and no models. Give the folder of a backtest.")
    if not (names := model_names(manifest)):
        raise InputError(f"The backtest in {folder} has not finished a model yet. Run it again.")
    if not isinstance(given, Mapping):
        raise InputError('models= takes your own models by name, such as {"mine": model}. To choose, use only=.')
    chosen = [only] if isinstance(only, str) else list(dict.fromkeys(only or names))
    if unknown := [name for name in [*given, *chosen] if name not in names]:
        raise InputError(f'{folder} has no model "{unknown[0]}". It has {name_some(names, 20)}. Backtest it first.')
    return restore_models(folder, manifest, chosen, given)


def _in_use(journal: Journal, chosen: str | None, today: Judged, backtested: Callable[[], Judged]) -> str:
    """The journal keeps one model for each use. It changes only when the user has `chosen` another."""
    models = journal.head.setdefault("in_use", {})
    if chosen:
        models |= dict.fromkeys([ACCURACY, PORTFOLIO], chosen)
    if today.use.name not in models:
        models[today.use.name] = backtested().model
    return str(models[today.use.name])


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
    if is_wide(data):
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


def _price_table(prices: pd.DataFrame | pd.Series, window: NextWindow) -> pd.DataFrame:
    if not window.is_return or window.lead_time:
        raise InputError("prices= needs a run on log returns, with no lead time. Leave it out.")
    table = on_grid(pd.DataFrame(prices), "The price table", window.freq == "D").rename(columns=str)
    if table.index.freq != window.freq or (table <= 0).any(axis=None):
        raise InputError(
            "prices= must hold positive prices, in the same bars as the returns. Give those they came from."
        )
    return table
