"""`read_prices`: closes from files as exchanges and spreadsheets save them."""

import glob
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gluonts_eval.errors import InputError, name_some, option, prefixed, require_choice
from gluonts_eval.present.formats import some
from gluonts_eval.present.terminal import show
from gluonts_eval.readers.prices.bars import Bars, Piece, on_one_grid
from gluonts_eval.readers.prices.fields import read_fields
from gluonts_eval.readers.prices.layout import Column, Layout, find_bars, find_layout, find_volume
from gluonts_eval.readers.text.files import HEAD_ROWS, open_sheet
from gluonts_eval.readers.text.numbers import looks_like_number, marks_shown, parse_numbers
from gluonts_eval.readers.text.times import looks_like_time, parse_times
from gluonts_eval.stats.arrays import Array

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]
MOST_LINES_SHOWN = 12
# Past this, one asset's bars may stand beside other assets.
MOST_BAR_COLUMNS = 8
# Log returns: a 5-for-4 split is 0.22, and a 3-for-2 is 0.41.
SMALLEST_SPLIT, SUSPECT_MOVE = 0.2, 0.4
_ENDING = r"(\.(csv|tsv|txt|json|parquet|pq|feather|arrow|xlsx|xlsm|zip|gz))+$"
_PERIOD_OR_COPY = (
    r", ?\d*[sdwm]?(_\w{5})?(?=$| \()|_historical_data_coinmarketcap|"
    r"[-_ .]+(\d\d?[-_.]\d\d?[-_.](19|20)\d\d|"
    r"\d+(m|min|h|d|w|mo)|(19|20)\d\d([-_]?\d\d){0,2}|q[1-4]|part[-_ ]?\d+|\(\d+\)|"
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?|nov(ember)?|"
    r"dec(ember)?)(?=$|[-_ .])"
)


@dataclass(frozen=True)
class ReadOptions:
    time_column: Column | None
    price_column: Column | Sequence[Column] | None
    asset_column: Column | None
    dayfirst: bool | None
    timezone: str | None
    decimal: str | None
    sheet: str | None
    positive: bool
    stamps: str | None
    whole_bars: bool = False
    volume_column: Column | None = None


class FileReading(NamedTuple):
    name: str
    rows: int
    columns: str
    skipped: int

    def __str__(self) -> str:
        skipped = f"; {self.skipped} row(s) without a time skipped" if self.skipped else ""
        return f"{self.name}: {self.rows:,} rows; {self.columns}{skipped}."


def read_prices(
    *paths: Paths | Mapping[str, Paths],
    time_column: Column | None = None,
    price_column: Column | Sequence[Column] | None = None,
    asset_column: Column | None = None,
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
    """Closing prices from files as exchanges and spreadsheets save them.

    Each price is stamped with its bar's opening: in UTC, or for daily and longer bars with the market's own
    date. Most files need no option. Where one leaves something open, the error names the option to give.

    Args:
        *paths: Files, patterns such as "BTC-*.csv", lists of them, or `{asset: files}`. CSV (also zipped),
            Parquet, Feather, JSON or xlsx.
        time_column: The column of times, by name or by number from 1.
        price_column: The column of prices, or a list with one for each asset. By default, the close.
        asset_column: The column that names each row's asset, in a long table.
        dayfirst: Whether 01/02/2024 is in February.
        timezone: The market's zone, such as "Europe/Berlin". Times without a zone are in it, and so are the days.
        decimal: The decimal mark, "." or ",".
        duplicates: Which of two prices for one time to keep, "first" or "last".
        bar: Take the last price in each bar of this length, such as "4h", "1D", "1W" or "1M".
        sheet: The sheet of a workbook.
        stamps: Whether a time marks its bar's "open" or "close". By default the opening, unless the heading says
            otherwise. CoinGecko's OHLC rows need "close".
        positive: False admits series that are not prices, and may be zero or negative.
        quiet: Do not print what was read.

    Returns:
        A column for each asset on a regular grid, with NaN where there is no price. `.attrs["reading"]` says
        what was read.

    Raises:
        InputError: If a file cannot be read, or could be read in two ways. It names the file and the row.

    Examples:
        >>> pd.Series({"2024-01-01": 100, "2024-01-02": 101.5}, name="Close").to_csv("BTC.csv")
        >>> ge.read_prices("BTC.csv", quiet=True)["BTC"].tolist()
        [100.0, 101.5]
    """
    options = ReadOptions(time_column, price_column, asset_column, dayfirst, timezone, decimal, sheet, positive, stamps)
    return read_files(paths, options, duplicates, bar, quiet)["close"]


def read_files(
    paths: Any, options: ReadOptions, duplicates: str | None, bar: str | None, quiet: bool
) -> dict[str, pd.DataFrame]:
    """A frame for each field. That of the closes says what was read."""
    require_choice("decimal", options.decimal, (None, ".", ","))
    require_choice("duplicates", duplicates, (None, "first", "last"))
    require_choice("stamps", options.stamps, (None, "open", "close"))
    length = _bar_length(bar)
    pieces, files, headed = [], [], defaultdict(set)
    for path, name in _files(paths):
        with prefixed(f"{path}: ", pa.ArrowInvalid):
            found, reading, heading = _read_file(path, name, options)
        files.append(reading)
        pieces += [(piece, heading, _asset_in(path)) for piece in found]
        headed[heading].add(_asset_in(path))
    if not pieces:
        raise InputError("There is no file to read. Give at least one path.")
    by_asset = defaultdict(list)
    for piece, heading, file_name in pieces:
        # A heading that different files share, such as "load", says what they measure and not whose it is.
        by_asset[file_name if heading and len(headed[heading]) > 1 else piece.asset].append(piece)
    assets = [Bars(asset, own, duplicates) for asset, own in by_asset.items()]
    frames, words = on_one_grid(assets, length)
    prices = frames["close"]
    span = f"from {prices.index[0]:%Y-%m-%d %H:%M} to {prices.index[-1]:%Y-%m-%d %H:%M} UTC"
    bars = f"of {words}{' (the last price in each)' if bar else ''}, {span}"
    described = [_describe(prices[asset.asset], asset.notes, options.positive) for asset in assets]
    lines = [*map(str, files), f"Bars {bars}.", *(" ".join([line, *odd]) for line, odd in described)]
    prices.attrs["reading"] = "\n".join(lines)
    if not quiet:
        is_alike = len({file.columns for file in files}) == 1
        odd = [str(file) for file in files if file.skipped or not is_alike]
        odd += [" ".join([line, *odd]) for line, odd in described if odd]
        odd[MOST_LINES_SHOWN:] = [f"... and {len(odd) - MOST_LINES_SHOWN} more."] * (len(odd) > MOST_LINES_SHOWN)
        gaps = (prices.isna() & prices.ffill().notna() & prices.bfill().notna()).to_numpy().sum()
        first = f"Read {some(map(str, prices), 6)}: bars {bars}, {gaps:,} missing" + f"; {files[0].columns}" * is_alike
        show(f"{first}.", *odd, error=True)
    return frames


def _bar_length(bar: str | None) -> pd.Timedelta | str | None:
    if bar in ("W", "1W", "M", "1M"):
        return bar[-1]
    if bar is not None and not re.fullmatch(r"([1-9]\d*)?(s|min|h|D|d)", bar):
        raise InputError(f"{option('bar', bar)} is not a bar length. Write it like 15min, 4h, 1D, 1W or 1M.")
    return None if bar is None else pd.Timedelta(bar if bar[0].isdigit() else f"1{bar}")


def _files(paths: Any, name: str | None = None) -> Iterator[tuple[Path, str | None]]:
    if isinstance(paths, Mapping):
        for asset, own in paths.items():
            yield from _files(own, str(asset))
    elif isinstance(paths, str | PathLike):
        path = Path(paths).expanduser()
        matches = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
        yield from ((Path(match), name) for match in matches or [str(path)])
    else:
        for path in paths:
            yield from _files(path, name)


def _asset_in(path: Path) -> str:
    """The file's name without its bar length and dates, so that the months of one asset are joined."""
    stem = re.sub(_PERIOD_OR_COPY, "", re.sub(_ENDING, "", path.name, flags=re.IGNORECASE), flags=re.IGNORECASE)
    stem = re.sub(r"^(19|20)\d\d([-_]?\d\d){1,2}([-_ ]+|$)", "", stem)
    return stem or path.absolute().parent.name


def _read_file(path: Path, name: str | None, options: ReadOptions) -> tuple[list[Piece], FileReading, str]:
    """Its assets' rows, a line on how it was read, and the heading if only that names its one asset."""
    sheet = open_sheet(path, options.sheet)
    layout = find_layout(sheet.head, options.time_column, options.price_column, options.asset_column, options.positive)
    wanted = [n for n in {layout.time, layout.clock, layout.asset, layout.adjusted, *layout.prices} if n is not None]
    if options.whole_bars:
        wanted = list({*wanted, *layout.numeric})
    columns, rows, skipped = sheet.read(wanted, layout.first_row)
    cells = dict(zip(wanted, columns, strict=True))
    written, heading = cells[layout.time], layout.names[layout.time]
    if layout.clock is not None:
        written = pc.binary_join_element_wise(written, cells[layout.clock], " ")
        heading += " " + layout.names[layout.clock]
    stamps, how = parse_times(written, rows, heading, options.dayfirst, options.timezone)
    if not (timed := ~np.isnat(stamps.utc)).all():
        skipped += _count_rows_of_text(written, [cells[n] for n in layout.prices], rows, timed)
        cells, rows, stamps = {n: column.filter(timed) for n, column in cells.items()}, rows[timed], stamps.take(timed)
    if layout.closing if options.stamps is None else options.stamps == "close":
        stamps, how = stamps.as_closing(), how + ", at each bar's end"

    neighbours = (cell for row in sheet.head[layout.first_row :] for n, cell in enumerate(row) if n != layout.time)
    marks = marks_shown(islice(neighbours, 20 * HEAD_ROWS))

    @cache
    def numbers(column: int) -> Array:
        return parse_numbers(cells[column], rows, options.decimal, marks, sheet.separator)

    values, assets = _values(numbers, layout, rows, stamps.utc, options), _assets(layout, cells, rows)
    chosen = {n: asset for n, asset in layout.prices.items() if n in values}
    if len(chosen) < len(layout.prices):
        chosen = dict.fromkeys(chosen)  # The close of one asset's bars: its heading names no asset.
    if len(chosen) > 1 and options.volume_column is not None:
        raise InputError(
            f"{option('volume_column')} cannot serve its {len(chosen)} assets. Head each volume as its close is headed."
        )
    pieces = []
    for column, named in chosen.items():
        table, beside = values[column][:, None], ""
        if options.whole_bars:
            table, beside = read_fields(layout, column, numbers, rows, stamps.utc, options.volume_column)
        for asset, own in assets.items():
            if layout.adjusted is not None:
                ratios = values[layout.adjusted][own] / values[column][own]
                _refuse_split(ratios, rows[own], layout.names[column], layout.names[layout.adjusted])
            asset = name or asset or named or _asset_in(path)
            pieces.append(Piece(str(path), asset, stamps.take(own), table[own], rows[own]))
    if all(np.isnan(piece.values[:, 0]).all() for piece in pieces):
        raise InputError(f"its price column is empty. Choose another with {option('price_column')}.")
    if name is not None and len(pieces) > 1:
        raise InputError(f'it holds {len(pieces)} assets, so it cannot be named "{name}". Pass it without a name.')

    source = layout.heading(next(iter(chosen))) + beside if len(chosen) == 1 else f"{len(chosen)} columns"
    line = FileReading(
        path.name, len(rows), f"times from {layout.heading(layout.time)} ({how}), values from {source}", skipped
    )
    by_heading = len(pieces) == 1 and name is None and pieces[0].asset in layout.names
    return pieces, line, pieces[0].asset if by_heading else ""


def _values(
    numbers: Callable[[int], Array], layout: Layout, rows: Array, times: Array, options: ReadOptions
) -> dict[int, Array]:
    """The numbers in the price columns; only in the close, if the columns turn out to be one asset's bars."""
    values, faults = {}, {}
    for column in [*layout.prices, *([] if layout.adjusted is None else [layout.adjusted])]:
        try:
            values[column] = numbers(column)
        except InputError as fault:
            faults[column] = fault
    if len(layout.prices) > 1 and options.price_column is None:
        latest = np.argsort(times, kind="stable")[-HEAD_ROWS:]
        sample = {n: column[latest] for n, column in values.items()}
        bars = find_bars(sample, options.positive)
        if len(bars) == 1 and bars[0].close is not None and len(layout.prices) <= MOST_BAR_COLUMNS:
            values, faults = {bars[0].close: values[bars[0].close]}, {}
        elif bars or (options.positive and find_volume(sample) is not None):
            raise InputError(
                f"its columns {name_some((layout.names[n] for n in layout.prices), 15)} behave like an asset's open, "
                f"high, low, close or volume, not like one asset each. Name the close with {option('price_column')}."
                + "".join(f" Also, {fault}" for fault in islice(faults.values(), 1))
            )
    if faults:
        raise next(iter(faults.values()))
    is_a_guess = options.price_column is None and len(layout.prices) == 1 < len(layout.numeric)
    for column, prices in values.items():
        if is_a_guess and (prices == 0).all():
            raise InputError(
                f"{layout.heading(column)} is always zero. Name the column to read with {option('price_column')}."
            )
        if options.positive and column != layout.adjusted and (wrong := prices <= 0).any():
            raise InputError(
                f"row {rows[wrong.argmax()]} has the price {prices[wrong.argmax()]:g}, which is not positive. Correct "
                f"it or leave the cell empty; for a series that is not a price, use {option('positive', False)}."
            )
    return values


def _refuse_split(ratios: Array, rows: Array, close: str, adjusted: str) -> None:
    rows, ratios = rows[ratios > 0], ratios[ratios > 0]
    if (jumps := np.abs(np.diff(np.log(ratios))) > SMALLEST_SPLIT).any():
        raise InputError(
            f'at row {rows[jumps.argmax() + 1]}, "{close}" jumps and "{adjusted}" does not, as at a split. '
            f"Choose one with {option('price_column', adjusted)} or {option('price_column', close)}."
        )


def _count_rows_of_text(stamps: pa.ChunkedArray, prices: list[pa.ChunkedArray], rows: Array, timed: Array) -> int:
    """Repeated headers and totals at the end are counted. A price whose time cannot be read is refused."""
    untimed, last = np.flatnonzero(~timed), np.flatnonzero(timed).max(initial=-1)
    count = 0
    for at, stamp, *values in zip(
        untimed, *(column.take(untimed).to_pylist() for column in [stamps, *prices]), strict=True
    ):
        priced = any(looks_like_number(value) for value in values)
        if last < 0 or looks_like_time(stamp) or (priced and (at < last or re.search(r"\d", stamp))):
            raise InputError(
                f'row {rows[at]} has "{stamp}" as its time, which cannot be read. Correct it, or check '
                f"{option('time_column')} and {option('dayfirst')}."
            )
        count += bool("".join([stamp, *values]).strip())
    return count


def _assets(layout: Layout, cells: dict[int, pa.ChunkedArray], rows: Array) -> dict[str, Any]:
    """The rows of each asset; under "" where the file does not name it."""
    if layout.asset is None:
        return {"": slice(None)}
    encoded = pc.utf8_trim_whitespace(cells[layout.asset]).combine_chunks().dictionary_encode()
    names, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    if len(names) == 1:
        # CoinMarketCap puts a numeric id under "name".
        return {"" if names[0].isdigit() else names[0]: slice(None)}
    if "" in names:
        raise InputError(f"row {rows[(codes == names.index('')).argmax()]} names no asset. Fill it in.")
    folded = [unicodedata.normalize("NFKC", name).casefold() for name in names]
    first_spelling = {name: code for code, name in reversed(list(enumerate(folded)))}
    labels = np.array([first_spelling[name] for name in folded])[codes]
    return {names[code]: own for code, own in pd.Series(labels).groupby(labels).indices.items()}


def _describe(prices: pd.Series, notes: list[str], is_price: bool) -> tuple[str, list[str]]:
    """A line on an asset, and what is odd about it."""
    known = np.flatnonzero(prices.notna())
    if not len(known):
        return f"{prices.name}:", ["no values."]
    first, last, gaps = prices.index[known[0]], prices.index[known[-1]], known[-1] - known[0] + 1 - len(known)
    text = f"{prices.name}: {len(known):,} values from {first:%Y-%m-%d} to {last:%Y-%m-%d}, {gaps:,} missing bar"
    text += "." if gaps == 1 else "s, counting any closed hours and days." if gaps else "s."
    moves = np.diff(np.log(prices.to_numpy()[known])) if is_price else np.zeros(0)
    if np.abs(moves).max(initial=0) > SUSPECT_MOVE:
        worst = np.abs(moves).argmax()
        day = prices.index[known[worst + 1]]
        notes = [f"It moves {np.expm1(moves[worst]):+.0%} on {day:%Y-%m-%d}: check for a split or a bad price.", *notes]
    return text, notes
