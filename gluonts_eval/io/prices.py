"""`read_prices`: closes from files as exchanges and spreadsheets save them."""

import glob
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.io.bars import Bars, Piece, on_one_grid
from gluonts_eval.io.layout import Column, Layout, find_layout
from gluonts_eval.io.numerals import looks_like_number, parse_numbers
from gluonts_eval.io.sheets import open_sheet
from gluonts_eval.io.times import looks_like_time, parse_times
from gluonts_eval.stats.arrays import Array

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]
MOST_LINES_SHOWN = 12
# Log returns: a 5-for-4 split is 0.22, and a 3-for-2 is 0.41.
SMALLEST_SPLIT, SUSPECT_MOVE = 0.2, 0.4
_ENDING = r"(\.(csv|tsv|txt|json|parquet|pq|feather|arrow|xlsx|xlsm|zip|gz))+$"
_PERIOD_OR_COPY = (
    r"[-_ .]+(\d+(m|min|h|d|w|mo)|(19|20)\d\d([-_]?\d\d){0,2}|q[1-4]|part[-_ ]?\d+|\(\d+\)|"
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?|nov(ember)?|"
    r"dec(ember)?)(?=$|[-_ .])"
)


@dataclass(frozen=True)
class Options:
    time_column: Column | None
    price_column: Column | None
    asset_column: Column | None
    dayfirst: bool | None
    timezone: str | None
    decimal: str | None
    sheet: str | None
    positive: bool


def read_prices(
    *paths: Paths | Mapping[str, Paths],
    time_column: Column | None = None,
    price_column: Column | None = None,
    asset_column: Column | None = None,
    dayfirst: bool | None = None,
    timezone: str | None = None,
    decimal: str | None = None,
    duplicates: str | None = None,
    bar: str | None = None,
    sheet: str | None = None,
    positive: bool = True,
    quiet: bool = False,
) -> pd.DataFrame:
    """Closes on a regular UTC grid, with a column for each asset and NaN in the gaps.

    `paths` are files, patterns such as "BTC-*.csv", lists of them, or `{asset: files}`. What was read is
    printed unless `quiet`, and kept in `.attrs["reading"]`. The other options settle what a file leaves
    open, and a message names the one that is needed; docs/files.md lists them. `positive=False` admits
    series that are not prices.
    """
    require_choice("decimal", decimal, (None, ".", ","))
    require_choice("duplicates", duplicates, (None, "first", "last"))
    options = Options(time_column, price_column, asset_column, dayfirst, timezone, decimal, sheet, positive)
    length = _bar_length(bar)
    pieces, lines = defaultdict(list), []
    for path, name in _files(paths):
        try:
            found, line = _read_file(path, name, options)
        except (InputError, pa.ArrowInvalid) as error:
            raise InputError(f"{path}: {error}") from error
        lines.append(line)
        for piece in found:
            pieces[piece.asset].append(piece)
    if not pieces:
        raise InputError("There is no file to read. Give at least one path.")
    assets = [Bars(own, duplicates) for own in pieces.values()]
    prices, words = on_one_grid(assets, length)
    summary = [
        f"Bars of {words}{' (the last price in each)' if bar else ''}, from {prices.index[0]:%Y-%m-%d %H:%M} to "
        f"{prices.index[-1]:%Y-%m-%d %H:%M} UTC."
    ]
    groups = [lines, summary, [_describe(prices[asset.asset], asset.repeats, positive) for asset in assets]]
    prices.attrs["reading"] = "\n".join(line for group in groups for line in group)
    if not quiet:
        for group in groups:
            print(
                *group[:MOST_LINES_SHOWN],
                *([f"... and {len(group) - MOST_LINES_SHOWN} more."] if len(group) > MOST_LINES_SHOWN else []),
                sep="\n",
                file=sys.stderr,
            )
    return prices


def _bar_length(bar: str | None) -> pd.Timedelta | str | None:
    if bar in ("W", "1W", "M", "1M"):
        return bar[-1]
    if bar is not None and not re.fullmatch(r"([1-9]\d*)?(s|min|h|D|d)", bar):
        raise InputError(f'bar={bar!r} is not a bar length. Write it like "15min", "4h", "1D", "1W" or "1M".')
    return None if bar is None else pd.Timedelta(bar if bar[0].isdigit() else f"1{bar}")


def _files(paths: Any, name: str | None = None) -> Iterator[tuple[Path, str | None]]:
    if isinstance(paths, Mapping):
        for asset, own in paths.items():
            yield from _files(own, str(asset))
    elif isinstance(paths, str | PathLike):
        matches = [] if Path(paths).exists() else sorted(glob.glob(str(paths)))  # noqa: PTH207
        yield from ((Path(match), name) for match in matches or [str(paths)])
    else:
        for path in paths:
            yield from _files(path, name)


def _asset_in(path: Path) -> str:
    """The file's name without its bar length and dates, so that the months of one asset are joined."""
    stem = re.sub(_PERIOD_OR_COPY, "", re.sub(_ENDING, "", path.name, flags=re.IGNORECASE), flags=re.IGNORECASE)
    stem = re.sub(r"^(19|20)\d\d([-_]?\d\d){1,2}([-_ ]+|$)", "", stem)
    return stem or path.absolute().parent.name


def _read_file(path: Path, name: str | None, options: Options) -> tuple[list[Piece], str]:
    sheet = open_sheet(path, options.sheet)
    layout = find_layout(sheet.head, options.time_column, options.price_column, options.asset_column, options.positive)
    wanted = list(
        dict.fromkeys(
            n for n in (layout.time, layout.clock, layout.asset, layout.adjusted, *layout.prices) if n is not None
        )
    )
    columns, rows, skipped = sheet.read(wanted, layout.first_row)
    cells = dict(zip(wanted, columns, strict=True))
    zone = re.search(r"(?i)(UTC|GMT) ?[+-] ?0?[1-9]\d?|\b(CES?T|[ECP][SD]T|local)\b", layout.names[layout.time])
    if zone and options.timezone is None and not re.search(r"[+-]\d\d:?\d\d$", cells[layout.time][0].as_py()):
        raise InputError(f'its times are headed "{zone[0]}". Name that zone with timezone=, such as "Europe/Berlin".')
    stamps = (
        cells[layout.time]
        if layout.clock is None
        else pc.binary_join_element_wise(cells[layout.time], cells[layout.clock], " ")
    )
    times, how = parse_times(stamps, rows, options.dayfirst, options.timezone)
    timed = np.asarray(times.notna())
    skipped += _count_rows_of_text(stamps, [cells[n] for n in layout.prices], rows, timed)
    cells, rows, times = {n: column.filter(timed) for n, column in cells.items()}, rows[timed], times[timed].to_numpy()

    pieces, neighbours = (
        [],
        [
            c
            for row in sheet.head[layout.first_row :]
            for n, c in enumerate(row)
            if n != layout.time and looks_like_number(c)
        ],
    )
    for column, heading in layout.prices.items():
        prices = parse_numbers(cells[column], rows, options.decimal, neighbours, sheet.separator)
        if options.positive and (wrong := prices <= 0).any():
            raise InputError(
                f"row {rows[wrong.argmax()]} has the price {prices[wrong.argmax()]:g}, which is not positive. Correct "
                "it or leave "
                "the cell empty; for a series that is not a price, use positive=False."
            )
        for asset, own in _assets(layout, cells, rows).items():
            if layout.adjusted is not None:
                adjusted = parse_numbers(cells[layout.adjusted], rows, options.decimal, neighbours, sheet.separator)
                _refuse_split(
                    adjusted[own] / prices[own], rows[own], layout.names[column], layout.names[layout.adjusted]
                )
            pieces.append(Piece(str(path), asset or heading or _asset_in(path), times[own], prices[own], rows[own]))
    if all(np.isnan(piece.prices).all() for piece in pieces):
        raise InputError("its price column is empty. Choose another with price_column=.")
    if name is not None:
        if len(pieces) > 1:
            raise InputError(f'it holds {len(pieces)} assets, so it cannot be named "{name}". Pass it without a name.')
        pieces = [replace(pieces[0], asset=name)]

    def heading_of(column: int) -> str:
        return f'"{layout.names[column]}"' if layout.names[column] else f"column {column + 1}"

    source = heading_of(next(iter(layout.prices))) if len(layout.prices) == 1 else f"{len(layout.prices)} columns"
    line = f"{path.name}: {len(rows):,} rows; times from {heading_of(layout.time)} ({how}), values from {source}"
    return pieces, line + (f"; {skipped} row(s) without a time skipped" if skipped else "") + "."


def _refuse_split(ratios: Array, rows: Array, close: str, adjusted: str) -> None:
    rows, ratios = rows[ratios > 0], ratios[ratios > 0]
    if (jumps := np.abs(np.diff(np.log(ratios))) > SMALLEST_SPLIT).any():
        raise InputError(
            f'at row {rows[jumps.argmax() + 1]}, "{close}" jumps and "{adjusted}" does not, as at a split. '
            f'Choose one with price_column="{adjusted}" or price_column="{close}".'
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
                f'row {rows[at]} has "{stamp}" as its time, which cannot be read. Correct it, or check time_column= '
                "and dayfirst=."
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


def _describe(prices: pd.Series, repeats: int, is_price: bool) -> str:
    if not prices.count():
        return f"{prices.name}: no values."
    own = prices.loc[prices.first_valid_index() : prices.last_valid_index()]
    gaps = int(own.isna().sum())
    text = (
        f"{prices.name}: {own.count():,} values from {own.index[0]:%Y-%m-%d} to {own.index[-1]:%Y-%m-%d}, {gaps:,} "
        f"missing bar{'s' if gaps != 1 else ''}"
    )
    text += f", {repeats:,} repeated row(s) merged." if repeats else "."
    if is_price and (moves := np.log(own).diff()).abs().max() > SUSPECT_MOVE:
        worst = moves.abs().idxmax()
        text += f" It moves {np.expm1(moves[worst]):+.0%} on {worst:%Y-%m-%d}: check for a split or a bad price."
    return text
