"""Which rows and columns of a sheet hold the times, the prices and the assets' names."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some, option
from gluonts_eval.panel.target import ENOUGH_VALUES, looks_like_prices
from gluonts_eval.readers.text.numbers import MISSING, looks_like_number
from gluonts_eval.readers.text.times import CLOCK, looks_like_time
from gluonts_eval.stats.arrays import Array

Column = str | int
TIME_NAMES: tuple[str, ...] = ("open time", "time open", "datetime", "date time", "date", "timestamp", "time")
TIME_NAMES += ("unix", "ds", "snapped at", "datum")
ASSET_NAMES: tuple[str, ...] = ("symbol", "ticker", "asset", "pair", "coin", "instrument", "market")
ASSET_NAMES += ("item id", "unique id", "item", "series", "name")
PRICE_WORDS = ("close", "closing", "schluss", "schlusskurs", "adj close", "last", "price", "kurs", "c")
FILLER = {"price", "last", "usd", "usdt", "eur", "in"}
_NOT_A_PRICE = re.compile(
    r"\b(open|high|low|bid|ask|vol|volume|cap|change|return|trades|count|hoch|tief|time|date|unix|timestamp)\b"
)
# Besides the open and the close, an average or an adjusted close may lie between the low and the high.
MOST_BETWEEN = 5


@dataclass(frozen=True)
class Layout:
    first_row: int
    names: list[str]
    time: int
    clock: int | None
    """A separate column for the time of day."""
    asset: int | None
    prices: dict[int, str | None]
    """Each price column, with the asset that its heading names, if it does."""
    adjusted: int | None
    """An adjusted close beside a close that was not asked for by name."""
    closing: bool
    """Whether the times are headed as the moment of the price, and not as its bar's opening."""
    tickers: list[str]
    numeric: list[int]
    """The columns of numbers, apart from the times."""

    def heading(self, column: int) -> str:
        return f'"{self.names[column]}"' if self.names[column] else f"column {column + 1}"


def find_layout(
    head: list[list[str]],
    time: Column | None,
    price: Column | Sequence[Column] | None,
    asset: Column | None,
    positive: bool,
) -> Layout:
    first = next((n for n, row in enumerate(head) if _is_data(row, head[n + 1 :])), None)
    if first is None:
        raise InputError(
            f"none of its first {len(head)} rows has a date and a price. Check that it is a table of prices."
        )
    # A first row whose time is garbled must be refused by its row, not passed over as a title.
    while first and _has_prices(head[first - 1], head[first]):
        first -= 1
    body = [row for row in head[first:] if len(row) == len(head[first]) and any(row)]
    columns = [[cell for cell in column if cell.lower() not in MISSING] for column in zip(*body, strict=True)]
    names, tickers = _headings(head[:first], columns)
    words = [words_of(name) for name in names]

    time_column = chosen_column("time_column", time, names) if time is not None else _time_column(words, columns)
    clocks = [n for n, cells in enumerate(columns) if _mostly(cells, lambda cell: re.fullmatch(CLOCK, cell))]
    clock = clocks[0] if clocks and not any(":" in cell for cell in columns[time_column]) else None
    naming = [words.index(name) for name in ASSET_NAMES if name in words]
    asset_column = chosen_column("asset_column", asset, names) if asset is not None else next(iter(naming), None)
    others = [n for n in range(len(columns)) if n not in (time_column, clock, asset_column)]
    if price is not None:
        chosen = [
            chosen_column("price_column", each, names) for each in ([price] if isinstance(price, Column) else price)
        ]
        named = len(chosen) > 1 or not (positive or isinstance(price, int) or words[chosen[0]] in PRICE_WORDS)
        prices = {n: (names[n] or f"column {n + 1}") if named else None for n in chosen}
    elif any(names):
        numeric = [n for n in others if names[n] and (not columns[n] or _mostly(columns[n], _holds_an_amount))]
        prices = _named_prices(names, words, numeric, tickers)
    else:
        prices = {_unnamed_price([n for n in others if _mostly(columns[n], looks_like_number)], body): None}
    if asset_column is not None and len(prices) > 1:
        raise InputError(
            f'it has assets in "{names[asset_column]}" and several value columns. Choose one with '
            f"{option('price_column')}."
        )
    beside = [n for n in others if words[n] in ("adj close", "adjusted close") and price is None and len(prices) == 1]
    has_clock = clock is not None or _mostly(columns[time_column], lambda cell: re.search(r":|\d{9}", cell))
    ends = has_clock and re.search(r"\b(close|closed|closing|end)\b|closetime|timeclose", words[time_column])
    closing = bool(ends) or words[time_column].startswith("snap")
    adjusted, amounts = next(iter(beside), None), [n for n in others if _mostly(columns[n], _holds_an_amount)]
    return Layout(first, names, time_column, clock, asset_column, prices, adjusted, closing, tickers, amounts)


def words_of(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _holds_an_amount(cell: str) -> bool:
    """Also true of "12.5 kWh", so that such a column is refused for its text and not passed over."""
    return looks_like_number(cell) or (re.search(r"\d", cell) is not None and not looks_like_time(cell))


def _mostly(cells: list[str], test: Callable[[str], object]) -> bool:
    return sum(bool(test(cell)) for cell in cells) > len(cells) / 2


def _is_data(row: list[str], later: list[list[str]]) -> bool:
    """A time and a number or gap; and not a title such as "Exported, 2024-01-31" with a header below it."""
    times = [n for n, cell in enumerate(row) if looks_like_time(cell) or _is_short_time(n, cell)]
    if (
        not times
        or len(row) < 2
        or not any(looks_like_number(c) or c.lower() in MISSING for n, c in enumerate(row) if n != times[0])
    ):
        return False
    following = next((other for other in later if any(other)), row)
    return any(looks_like_time(cell) or looks_like_number(cell) for cell in following)


def _has_prices(row: list[str], below: list[str]) -> bool:
    """Numbers wherever the data below has them, and not just the whole numbers that may name assets."""
    places = [n for n, cell in enumerate(below) if looks_like_number(cell) and not looks_like_time(cell)]
    if len(row) != len(below) or not places or not all(looks_like_number(row[n]) for n in places):
        return False
    return not all(row[n].isdigit() for n in places) or not any(words_of(cell) in ("", *TIME_NAMES) for cell in row)


def _is_short_time(column: int, cell: str) -> bool:
    """A spreadsheet's day number, or Unix time around 1970."""
    return column == 0 and re.fullmatch(r"[2-6]\d{4}([.,]\d+)?|-?\d{4,6}00", cell) is not None


def _headings(above: list[list[str]], columns: list[list[str]]) -> tuple[list[str], list[str]]:
    """Each column's name and, where yfinance puts one under it, its ticker."""
    width, filled = len(columns), sum(map(bool, columns))
    rows = [(row + [""] * width)[:width] for row in above if any(row)]
    by_label = {row[0].lower(): row for row in rows}
    if "ticker" in by_label and "price" in by_label and any(by_label["price"][1:]):
        return ["Date", *by_label["price"][1:]], ["", *by_label["ticker"][1:]]
    # The header is the fullest line above the data: titles have fewer cells, and a row of units comes after it.
    full = [row for row in rows[-2:] if sum(map(bool, row)) >= max(filled - 1, 1) and any(row[1:])]
    known = [row for row in full if any(words_of(cell) in TIME_NAMES + PRICE_WORDS for cell in row)]
    distinct = [row for row in full if len(set(row)) == width]
    names = (known or distinct or full or [[""] * width])[-1]
    # pandas writes a two-level column to Parquet as the text of a tuple.
    pairs = [re.fullmatch(r"\('(.*)', '(.*)'\)", name) for name in names]
    return [p[1] if p else n for p, n in zip(pairs, names, strict=True)], [p[2] if p else "" for p in pairs]


def chosen_column(role: str, choice: Column, names: list[str]) -> int:
    folded = [name.lower() for name in names]
    if str(choice).strip().lower() in folded:
        return folded.index(str(choice).strip().lower())
    if str(choice).isdigit() and 1 <= int(choice) <= len(names):
        return int(choice) - 1
    raise InputError(
        f"{option(role, choice)} is not among its columns: "
        f"{name_some(filter(None, names), 15) or 'they have no names'}. A number counts from 1."
    )


def _time_column(words: list[str], columns: list[list[str]]) -> int:
    timely = [n for n, cells in enumerate(columns) if _mostly(cells, looks_like_time)]
    by_name = [
        n for name in TIME_NAMES for n, word in enumerate(words) if word.replace(" ", "") == name.replace(" ", "")
    ]
    written = [n for n in timely if not _mostly(columns[n], looks_like_number)]
    epochs = [n for n in timely if n == 0 or re.search("time|date|unix|epoch|^ts?$", words[n])]
    short = [0] if _mostly(columns[0], lambda cell: _is_short_time(0, cell)) else []
    candidates = [n for n in by_name if n in timely] + written + epochs + by_name + short
    if not candidates:
        raise InputError(f"no column clearly holds the times. Name it with {option('time_column')}.")
    return candidates[0]


def _named_prices(names: list[str], words: list[str], numeric: list[int], tickers: list[str]) -> dict[int, str | None]:
    # Among series named a, b and c, the letter is no abbreviation.
    is_abbreviated = len(numeric) == 1 or bool({"o", "h", "l", "v"} & set(words))
    for word in [word for word in PRICE_WORDS if word != "c" or is_abbreviated]:
        own = set(word.split())
        exact = [n for n in numeric if own <= set(words[n].split()) <= own | FILLER]
        # As in "BTC close" and "ETH close".
        tagged = {
            n: re.sub(rf"(?i){word}", "", names[n]).strip(" _-:.()/")
            for n in numeric
            if len(word) > 1 and word in words[n].split() and not _NOT_A_PRICE.search(words[n])
        }
        if len(exact) == 1 or (exact and len({tickers[n] for n in exact}) == len(exact)):
            return {n: tickers[n] or None for n in exact}
        if exact or len(set(tagged.values())) < len(tagged):
            break
        if tagged and not any(re.search(r"\b(adj|adjusted|prev|previous)\b", words[n]) for n in tagged):
            return dict(tagged)
    else:
        distinct = len({names[n] for n in numeric}) == len(numeric)
        if numeric and distinct and not any(_NOT_A_PRICE.search(words[n]) for n in numeric):
            return {n: None if words[n] in ("value", "y", "target") else names[n] for n in numeric}
    raise InputError(
        f"no column is clearly the closing price among {name_some(filter(None, names), 15)}. Name it with "
        f"{option('price_column')}."
    )


def _unnamed_price(numeric: list[int], body: list[list[str]]) -> int:
    if len(numeric) == 1:
        return numeric[0]
    # Exchanges put the close fourth. That is believed only if a high and a low stand before it.
    cells = (
        pd.DataFrame(body)[numeric[:4]]
        .replace(r",(?=.*\.)|\.(?=.*,)|[\s$]", "", regex=True)
        .replace(",", ".", regex=True)
    )
    bars = cells.apply(pd.to_numeric, errors="coerce").dropna().to_numpy()
    if bars.size and bars.shape[1] == 4:
        highest, lowest = ((bars == end(axis=1, keepdims=True)).all(axis=0) for end in (bars.max, bars.min))
        if (
            highest[1]
            and (lowest[0] or lowest[2])
            and np.median(bars.max(axis=1) / np.maximum(bars.min(axis=1), 1e-300)) < 1.5
        ):
            return numeric[3]
    raise InputError(
        "it has no header, and its columns are not open, high, low and close. Give the price's column number with "
        f"{option('price_column')}."
    )


class ColumnRoles(NamedTuple):
    """Column numbers. The open and the close are None where the values do not show which is which."""

    high: int
    low: int
    open: int | None
    close: int | None


def find_bars(columns: Mapping[int, Array], are_prices: bool) -> list[ColumnRoles]:
    """Each group of columns that behaves like one asset's bars. Rows are in time order."""
    levels = {n: np.nanmean(values) for n, values in columns.items() if (values > 0).sum() > 2}
    rising = sorted(levels, key=lambda n: levels[n])
    found: list[ColumnRoles] = []
    bottom = 0
    while bottom < len(rising):
        for top in range(min(bottom + MOST_BETWEEN + 1, len(rising) - 1), bottom + 1, -1):
            close_by = levels[rising[top]] < 1.5 * levels[rising[bottom]]
            if close_by and (roles := _as_bars(columns, rising[bottom : top + 1], are_prices)):
                found.append(roles)
                bottom = top
                break
        bottom += 1
    return found


def find_volume(columns: Mapping[int, Array]) -> int | None:
    """A column that scatters around a mean, as a volume does, beside one that moves like a price."""
    known = {n: values[values > 0] for n, values in columns.items() if (values > 0).sum() >= ENOUGH_VALUES}
    moves = {n: np.median(np.abs(np.diff(np.log(values)))) for n, values in known.items()}
    leaping = [n for n in moves if moves[n] > max(0.08, 4 * min(moves.values())) and not looks_like_prices(known[n])]
    return next(iter(leaping), None)


def _as_bars(columns: Mapping[int, Array], group: list[int], are_prices: bool) -> ColumnRoles | None:
    values = np.array([columns[n] for n in group])
    values = values[:, ~np.isnan(values).any(axis=0)]
    low, inner, high = values[0], values[1:-1], values[-1]
    if len(low) < 3 or ((low <= inner) & (inner <= high)).mean(axis=1).min() < 0.95 or (low == high).all():
        return None
    # A bar opens near where the last one closed: nearer than any of its prices is to its own last value.
    jumps = np.abs(inner[:, None, 1:] - inner[None, :, :-1]).mean(axis=2)
    opening, closing = np.unravel_index(jumps.argmin(), jumps.shape)
    if jumps[opening, closing] < 0.8 * min(jumps[closing, opening], jumps.diagonal().min()):
        return ColumnRoles(group[-1], group[0], group[1 + opening], group[1 + closing])
    spread = high - low
    swings = np.abs(np.diff(inner - low)).mean() > 0.2 * spread.mean()
    narrow = spread.mean() < min(3 * jumps.min(), 0.05 * low.mean())
    return ColumnRoles(group[-1], group[0], None, None) if are_prices and (swings or narrow) else None
