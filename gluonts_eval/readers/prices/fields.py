"""Which columns hold the open, high, low and volume that go with a close."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gluonts_eval.errors import InputError, option
from gluonts_eval.readers.prices.bars import FIELDS
from gluonts_eval.readers.prices.layout import FILLER, Column, Layout, chosen_column, find_bars, words_of
from gluonts_eval.readers.text.files import HEAD_ROWS
from gluonts_eval.stats.arrays import Array

Numbers = Callable[[int], Array]
HEADINGS = {
    "close": r"close|closing|schluss(kurs)?|c",
    "open": r"open|opening|eröffnung(skurs)?|erster|o",
    "high": r"high|hoch|h",
    "low": r"low|tief|l",
    "volume": r"[vw]ol(ume|umen)?|v",
}
_PART_OF_VOLUME = {"taker", "maker", "buy", "sell", "weighted", "avg", "average", "change"}


def read_fields(
    layout: Layout, close: int, numbers: Numbers, rows: Array, times: Array, volume: Column | None
) -> tuple[Array, str]:
    """A table (row, field) with NaN for a field that the file lacks, and words on where each was found."""
    found = _by_heading(layout, close) if any(layout.names) else _by_place(layout, close, numbers)
    if not {"high", "low"} <= set(found):
        found = _by_behaviour(layout, close, numbers, times) | found
    if volume is not None:
        found["volume"] = _named_volume(layout, volume)
    if not found:
        raise InputError(
            f"no open, high, low or volume goes with {layout.heading(close)}. Head the columns so, name the volume "
            f"with {option('volume_column')}, or read the closes alone with read_prices."
        )
    table = {field: np.full(len(rows), np.nan) for field in FIELDS} | {"close": numbers(close)}
    table |= {field: numbers(column) for field, column in found.items()}
    words = {words_of(layout.names[n]): n for n in layout.numeric if layout.tickers[n] == layout.tickers[close]}
    if words_of(layout.names[close]) in ("adj close", "adjusted close") and "close" in words:
        for field in ("open", "high", "low"):
            table[field] = table[field] * table["close"] / numbers(words["close"])
    _require_bars(table, rows)
    sources = [f"{field} from {layout.heading(found[field])}" if field in found else f"no {field}" for field in table]
    return np.column_stack(list(table.values())), f" ({', '.join(sources[1:])})"


def _named_volume(layout: Layout, volume: Column) -> int:
    column = chosen_column("volume_column", volume, layout.names)
    if column not in layout.numeric:
        raise InputError(f"{option('volume_column', volume)} does not hold numbers. Choose another.")
    return column


def _by_heading(layout: Layout, close: int) -> dict[str, int]:
    """Columns headed as the close is, but for the field's name: "BTC high" goes with "BTC close"."""

    def rest(column: int, field: str) -> set[str]:
        return {word for word in words_of(layout.names[column]).split() if not re.fullmatch(HEADINGS[field], word)}

    tag, found = rest(close, "close") - FILLER - {"adj", "adjusted"}, {}
    beside = [n for n in layout.numeric if n != close and layout.tickers[n] == layout.tickers[close]]
    for field in list(FIELDS)[1:]:
        headed = {n: rest(n, field) for n in beside if rest(n, field) != set(words_of(layout.names[n]).split())}
        fitting = [n for n, words in headed.items() if words - FILLER == tag]
        if field == "volume":
            # A volume's heading may also name its currency. The plainest comes first.
            whole = [n for n, words in headed.items() if not words & _PART_OF_VOLUME]
            own = [n for n in whole if tag <= headed[n] or (len(layout.prices) == len(whole) == 1 and not headed[n])]
            fitting = sorted(own, key=lambda n: len(headed[n]))
        if fitting:
            found[field] = fitting[0]
    return found


def _by_place(layout: Layout, close: int, numbers: Numbers) -> dict[str, int]:
    """Without a header: open, high and low (or low, high and open) before the close, and the volume after it."""
    before, after = [n for n in layout.numeric if n < close][-3:], [n for n in layout.numeric if n > close]
    if len(before) < 3:
        return {}
    first, high, third = before
    opening, low = (first, third) if np.nanmean(numbers(third) - numbers(first)) <= 0 else (third, first)
    # An average price may come between the close and the volume.
    outside = (n for n in after if np.mean((numbers(n) < numbers(low)) | (numbers(n) > numbers(high))) > 0.5)
    # OKX ends a row with a 0 or 1, for whether the bar is complete.
    outside = (n for n in outside if not np.isin(numbers(n), (0, 1)).all())
    found = {"open": opening, "high": high, "low": low, "volume": next(outside, None)}
    return {field: column for field, column in found.items() if column is not None}


def _by_behaviour(layout: Layout, close: int, numbers: Numbers, times: Array) -> dict[str, int]:
    """Under headings in any language, where the values show one asset's bars with this very close."""
    latest, sample = np.argsort(times, kind="stable")[-HEAD_ROWS:], {}
    for column in layout.numeric:
        with suppress(InputError):
            sample[column] = numbers(column)[latest]
    for roles in find_bars(sample, are_prices=True):
        if roles.close == close and roles.open is not None:
            return {"open": roles.open, "high": roles.high, "low": roles.low}
    return {}


def _require_bars(table: dict[str, Array], rows: Array) -> None:
    are_prices = np.nanmin(table["close"], initial=np.inf) > 0
    faults = {
        "a high below its low": table["high"] < table["low"],
        "a negative volume": table["volume"] < 0,
        "an open or a low that is not positive": are_prices & (np.fmin(table["open"], table["low"]) <= 0),
    }
    # A few closes lie just outside their bars in many real files.
    outside = (table["close"] > table["high"] * 1.000001) | (table["close"] < table["low"] * 0.999999)
    if are_prices and outside.mean() > 0.5:
        faults["a close outside its high and low, as most rows do"] = outside
    for fault, wrong in faults.items():
        if wrong.any():
            raise InputError(f"row {rows[wrong.argmax()]} has {fault}. Correct it, or leave the cell empty.")
