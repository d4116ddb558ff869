"""Whole bars from files, and the usual covariates from bars."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some, option
from gluonts_eval.panel.periods import DAY
from gluonts_eval.readers.prices.closes import Paths, ReadOptions, read_files
from gluonts_eval.readers.prices.layout import Column

NEEDS = {"volume": ("volume",), "range": ("high", "low")}
INTRADAY_BARS, LONGER_BARS = 168, 30


def read_bars(
    *paths: Paths | Mapping[str, Paths],
    time_column: Column | None = None,
    price_column: Column | Sequence[Column] | None = None,
    asset_column: Column | None = None,
    volume_column: Column | None = None,
    dayfirst: bool | None = None,
    timezone: str | None = None,
    decimal: str | None = None,
    duplicates: str | None = None,
    bar: str | None = None,
    sheet: str | None = None,
    stamps: str | None = None,
    positive: bool = True,
    quiet: bool = False,
) -> pd.DataFrame:
    """Open, high, low, close and volume, from the files that `read_prices` reads and by the same rules.

    Args:
        *paths: Files, patterns such as "BTC-*.csv", lists of them, or `{asset: files}`.
        time_column: The column of times, by name or by number from 1.
        price_column: The column of closes, or a list with one for each asset. With an adjusted close, the open,
            high and low are adjusted alike.
        asset_column: The column that names each row's asset, in a long table.
        volume_column: The column of volumes. By default the one headed "volume", or else the first with that word.
        dayfirst: Whether 01/02/2024 is in February.
        timezone: The market's zone, such as "Europe/Berlin". Times without a zone are in it, and so are the days.
        decimal: The decimal mark, "." or ",".
        duplicates: Which of two different bars for one time to keep, "first" or "last".
        bar: Join the bars into longer ones, such as "4h", "1D", "1W" or "1M". Their volumes are added up.
        sheet: The sheet of a workbook.
        stamps: Whether a time marks its bar's "open" or "close". By default the opening, unless the heading says
            otherwise. CoinGecko's OHLC rows need "close".
        positive: False admits values that are zero or negative.
        quiet: Do not print what was read.

    Returns:
        A frame whose columns are (field, asset). So `bars["close"]` is what `read_prices` gives, and `bars["open"]`,
        `bars["high"]`, `bars["low"]` and `bars["volume"]` have its shape. A field that a file lacks is NaN.

    Raises:
        InputError: As for `read_prices`; and if a file has only closes, or a bar that cannot be, such as one whose
            high is below its low.

    Examples:
        >>> ge.datasets.btc_hourly_bars().droplevel(1, axis=1).head(3).to_csv("BTC.csv")
        >>> ge.read_bars("BTC.csv", quiet=True)["volume"]["BTC"].tolist()
        [114.6, 157.36, 280.28]
    """
    shared = (time_column, price_column, asset_column, dayfirst, timezone, decimal, sheet, positive, stamps)
    frames = read_files(paths, ReadOptions(*shared, True, volume_column), duplicates, bar, quiet)
    bars = pd.concat({field: frames[field] for field in ("open", "high", "low", "close", "volume")}, axis=1)
    bars.attrs = frames["close"].attrs
    return bars


def bar_covariates(bars: pd.DataFrame, names: str | Sequence[str] = ("volume", "range")) -> dict[str, pd.DataFrame]:
    """How busy and how wide each bar was for its asset, ready for `backtest(past=...)`.

    Each is the square root of the bar's value over the mean of the last 168 bars (30 for daily and longer bars), its
    own included. So it is near 1 in any unit and any year, and uses nothing later. The first bars, which have too few
    before them, are NaN.

    Args:
        bars: What `read_bars` gives.
        names: Any of "volume" and "range", which is log(high / low).

    Returns:
        For each name, a frame shaped like `log_returns(bars["close"])`.

    Raises:
        InputError: If a name is not known, or an asset lacks the columns for it.

    Examples:
        >>> past = ge.bar_covariates(ge.datasets.btc_hourly_bars())
        >>> list(past), past["range"].shape
        (['volume', 'range'], (20110, 1))
    """
    if not isinstance(bars, pd.DataFrame) or bars.columns.nlevels != 2 or not isinstance(bars.index, pd.DatetimeIndex):
        raise InputError("Expected bars as read_bars gives them, with a time index and columns of (field, asset).")
    bars, covariates = bars.sort_index(), {}
    span = INTRADAY_BARS if bars.index.to_series().diff().min() < DAY else LONGER_BARS
    for name in [names] if isinstance(names, str) else names:
        if name not in NEEDS:
            raise InputError(f'{option("past")} has no "{name}" to offer. Choose from {", ".join(NEEDS)}.')
        if not all(field in bars for field in NEEDS[name]):
            raise InputError(f'The bars have no {" and ".join(NEEDS[name])}, which "{name}" is made from.')
        values = bars["volume"] if name == "volume" else np.log(bars["high"] / bars["low"].where(bars["low"] > 0))
        if lacking := list(values.columns[values.count() < span]):
            raise InputError(
                f'"{name}" needs the {" and ".join(NEEDS[name])} of at least {span} bars, which the data lacks for '
                f"{name_some(lacking)}. Give files that have them, or leave it out of {option('past')}."
            )
        covariates[name] = values.apply(_relative, span=span).iloc[1:]
    return covariates


def _relative(values: pd.Series, span: int) -> pd.Series:
    """A fixed span, summed afresh for each bar, gives the same numbers wherever a download starts."""
    known = values.dropna()
    means, latest = np.convolve(known, np.full(span, 1 / span), "valid"), known.iloc[span - 1 :]
    return np.sqrt(latest / np.where(means > 0, means, 1)).reindex(values.index)
