"""Tables and sentences as HTML, for notebooks and the report."""

import json
from html import escape

from gluonts_eval.present.table import Cell, Table

# These classes keep Jupyter from typesetting a name with dollar signs as mathematics.
NO_MATHS = "tex2jax_ignore mathjax_ignore"
LONGEST_UNBROKEN = 32
INK = {
    "pass": "#064a7c;background:#d7eafa",
    "warning": "#5c4500;background:#fcf0c0",
    "fault": "#7f2d00;background:#fbdcc4",
}


def as_html(*blocks: str | Table) -> str:
    """For a notebook, which has no style sheet of ours."""
    parts = [
        table_html(block, in_notebook=True) if isinstance(block, Table) else f"<p>{escape(block)}</p>"
        for block in blocks
        if block != ""
    ]
    return f'<div class="{NO_MATHS}">{"".join(parts)}</div>'


def table_html(table: Table, in_notebook: bool = False) -> str:
    """The report has a style sheet and a script, and puts the notes outside, where they do not scroll with it."""
    sides = [f' style="text-align:{"right" if own else "left"}"' * (own or in_notebook) for own in table.numeric]
    headings = [escape(heading).replace("\n", " <br>") for heading in table.columns]
    head = "".join(f'<th scope="col"{side}>{heading}</th>' for heading, side in zip(headings, sides, strict=True))
    rows = ("".join(_cell(*each, in_notebook) for each in zip(row, sides, strict=True)) for row in table.rows)
    body, foot = "".join(f"<tr>{row}</tr>" for row in rows), ""
    if in_notebook and (notes := [note for note in (table.key.replace("   ", "\u2003"), *table.notes) if note]):
        small = "<br>".join(map(escape, notes))
        foot = f'<tfoot><tr><td colspan="{len(sides)}" style="text-align:left"><small>{small}</small></td></tr></tfoot>'
    caption = f'<caption style="text-align:left">{escape(table.caption)}</caption>' if in_notebook else ""
    return f"<table>{caption}<thead><tr>{head}</tr></thead><tbody>{body}</tbody>{foot}</table>"


def _cell(cell: Cell, attributes: str, in_notebook: bool) -> str:
    text = escape(str(cell._replace(note="")))
    if cell.status:
        style = f' style="color:{INK[cell.status]};padding:1px 4px"' if in_notebook and cell.status in INK else ""
        text = f'<span class="badge" data-status="{cell.status}"{style}>{text}</span>'
    if cell.values and not in_notebook:
        attributes += f' data-values="{" ".join(f"{value:.10g}" for value in cell.values)}"'
    if cell.case:
        attributes += f' data-case="{escape(json.dumps(cell.case))}"'
    attributes += ' class="prose"' * (len(cell.text) > LONGEST_UNBROKEN)
    return f"<td{attributes}>{text}{f' <small>{escape(cell.note)}</small>' if cell.note else ''}</td>"
