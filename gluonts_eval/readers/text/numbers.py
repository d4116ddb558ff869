"""A column of text as numbers, whichever marks it uses for decimals and thousands."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gluonts_eval.errors import InputError, option
from gluonts_eval.stats.arrays import Array

MISSING = ("", "-", "--", "\u2013", "\u2014", ".", "null", "nan", "n/a", "na", "#n/a", "none", "<na>")
_DECORATION = "[\\s\u00a0\u202f\u2009'\u2019$\u20ac\u00a3\u00a5\u20b9]|USDT?|EUR|GBP|CHF|JPY"

_INFINITY = "^[+-]?(inf|Inf|INF|infinity|Infinity)$"


def _pattern(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    return rf"^[+-]?(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})?({point}\d*)?([eE][+-]?\d+)?$"


def looks_like_number(cell: str) -> bool:
    bare = re.sub(_DECORATION, "", cell).replace("\u2212", "-")
    return bool(re.search(r"\d", bare)) and any(re.match(_pattern(mark), bare) for mark in ".,")


def blanked(cells: pa.ChunkedArray, where: pa.ChunkedArray) -> pa.ChunkedArray:
    # Given a lone null, older releases of pyarrow shift the text of a sliced column.
    return pc.if_else(where, pa.nulls(len(cells), cells.type), cells)


def is_infinity(cell: str) -> bool:
    return re.fullmatch(_INFINITY, cell.strip()) is not None


def parse_numbers(
    cells: pa.ChunkedArray, rows: Array, decimal: str | None, shown: set[str], separator: str, *, infinite: bool = False
) -> Array:
    """NaN where a cell is empty. `shown` are the decimal marks that the file's other cells show.

    With `infinite`, a cell may say "inf", as an unbounded quantile does.
    """
    text = cells
    if pc.any(pc.match_substring_regex(text, r"[^0-9.,]")).as_py():
        text = pc.replace_substring(pc.replace_substring_regex(text, _DECORATION, ""), "\u2212", "-")
    text = blanked(text, pc.is_in(pc.utf8_lower(text), pa.array(MISSING)))
    also = f"|{_INFINITY}" if infinite else ""
    fits = {
        mark: pc.match_substring_regex(text, _pattern(mark) + also).fill_null(True).to_numpy()
        for mark in decimal or ".,"
    }
    mark = max(fits, key=lambda mark: fits[mark].sum())

    def fault(row: int, problem: str) -> InputError:
        return InputError(f'row {rows[row]} has "{cells[row].as_py()}", {problem}')

    if not fits[mark].all():
        raise fault(
            int(fits[mark].argmin()),
            f'which is not a number with "{mark}" as its decimal mark. Correct it, or leave the cell empty.',
        )
    if len(fits) > 1 and all(fit.all() for fit in fits.values()):
        marked = pc.match_substring_regex(text, "[.,]").fill_null(False).to_numpy()
        # In a comma-separated file a point is a decimal point, unless that makes 1.002 follow 998.
        plain = separator == "," and not pc.any(pc.match_substring_regex(text, r",|^\d{3}$")).as_py()
        if marked.any() and len(shown) != 1 and not plain:
            raise fault(
                int(marked.argmax()),
                "and no value shows whether that mark separates decimals or thousands. Say so with "
                f"{option('decimal', '.')} or {option('decimal', ',')}.",
            )
        mark = next(iter(shown)) if len(shown) == 1 else "."
    text = pc.replace_substring(pc.replace_substring(text, "," if mark == "." else ".", ""), ",", ".")
    try:
        values = text.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid as error:
        raise InputError(f"a cell is not a number ({error}). Correct it, or leave the cell empty.") from error
    if np.isinf(values).any() and not infinite:
        raise fault(int(np.isinf(values).argmax()), "which is too large a number. Correct it.")
    return values


def marks_shown(cells: Iterable[str]) -> set[str]:
    """The decimal marks of those cells that can be read in only one way."""
    cells = filter(looks_like_number, cells)
    readings = ([mark for mark in ".," if re.match(_pattern(mark), re.sub(_DECORATION, "", cell))] for cell in cells)
    return {marks[0] for marks in readings if len(marks) == 1}
