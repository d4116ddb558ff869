"""Price files as a run's data. A stored run's files are read as they were before."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from gluonts_eval.backtesting.folder import stored_run
from gluonts_eval.cli.options import PRICE_FILES, listed
from gluonts_eval.errors import InputError
from gluonts_eval.panel.entries import PAST_NAMES
from gluonts_eval.present.formats import whole_in
from gluonts_eval.readers.prices.closes import read_prices
from gluonts_eval.readers.prices.ohlcv import bar_covariates, read_bars
from gluonts_eval.readers.prices.returns import log_returns
from gluonts_eval.store.series_history import read_series


class Download(NamedTuple):
    data: pd.DataFrame
    prices: pd.DataFrame | None
    """None if the data are not returns."""
    past: dict[str, pd.DataFrame] | None
    read_with: dict[str, Any]


def read_download(files: Sequence[str], options: Mapping[str, Any], folder: Path) -> Download:
    """`options` are all of the command's, by name. What they leave open is as in the run in `folder`."""
    read_with = {name: options[name] for name in PRICE_FILES if options[name] is not None}
    is_return, names, unit = not options.get("as_is"), listed(options.get("past")), ""
    if run := stored_run(folder):
        read_with = run["about"]["provenance"].get("read_with", {}) | read_with
        is_return, unit = is_return and run["about"]["is_return"], run["about"]["unit"]
        if not names and run["version"] > 1:
            names = next(iter(read_series(folder, run, 0).values())).get(PAST_NAMES, [])
    if names and not is_return:
        raise InputError("--past gives the volume and range of price bars, so it does not fit --as-is. Leave it out.")
    if "volume_column" in read_with and not names:
        raise InputError("--volume-column is read only for --past volume. Add that, or leave it out.")

    bars = read_bars(files, **read_with) if names else None
    values = read_prices(files, **read_with, positive=is_return) if bars is None else bars["close"]
    data = log_returns(values) if is_return else values
    if not data.count().any():
        raise InputError("No two prices are one bar apart, so there is no return. Choose a longer --bar.")
    if is_return:
        data *= whole_in(unit)
    past = None if bars is None else bar_covariates(bars, names)
    return Download(data, values if is_return else None, past, read_with)
