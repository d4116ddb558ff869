"""Tables and sentences for a terminal: in colour on a screen, and plain when piped."""

import io
import re
import shutil
import sys
from collections.abc import Iterable
from typing import Any

from gluonts_eval.present.table import Table

WIDEST, UNLIMITED = 120, 10_000
COLOUR_OF = {"pass": "green", "warning": "yellow", "fault": "bold red"}


def as_text(*blocks: str | Table) -> str:
    console = _console(file=io.StringIO(), width=WIDEST, force_jupyter=False, force_terminal=False)
    return "\n".join(_lines(console, blocks))


def show(*blocks: str | Table, error: bool = False) -> None:
    """Prints them. An empty string is an empty line."""
    stream = sys.stderr if error else sys.stdout
    # In a log, a sentence stays on one line, where a search finds it.
    width = min(shutil.get_terminal_size().columns, WIDEST) if stream.isatty() else UNLIMITED
    print(*_lines(_console(file=stream, width=width, force_jupyter=False), blocks), sep="\n", file=stream)


def _console(**options: Any) -> Any:
    from rich.console import Console

    return Console(highlight=False, markup=False, emoji=False, **options)


def _lines(console: Any, blocks: Iterable[str | Table]) -> list[str]:
    with console.capture() as captured:
        for block in blocks:
            if isinstance(block, Table):
                console.print(_inert(block.caption), style="bold")
                console.print(_drawn(block))
            for text in filter(None, [block.key, *block.notes]) if isinstance(block, Table) else [block]:
                console.print(_inert(text))
    return [line.rstrip() for line in captured.get().splitlines()]


def _inert(text: str) -> str:
    """A name may hold control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def _drawn(table: Table) -> Any:
    from rich import box
    from rich import table as rich_table
    from rich.text import Text

    drawn = rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading, is_numeric in zip(table.columns, table.numeric, strict=True):
        drawn.add_column(Text(_inert(heading)), justify="right" if is_numeric else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(_inert(str(cell)), COLOUR_OF.get(cell.status, "")) for cell in row))
    return drawn
