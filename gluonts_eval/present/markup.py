"""A table as LaTeX or Markdown, with the best and its ties marked and users' names kept as text."""

import re
import textwrap
import unicodedata

from gluonts_eval.present.table import Table

# pdflatex knows accented Latin letters, but not these.
GREEK = {letter: rf"$\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθκμνξπρστφχψω"}
GREEK["λ"] = r"$\lambda$"
LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # After the \\ that ends a row, these would be read as its options.
    | {character: "{" + character + "}" for character in "[*"}
    | {"`": "{}`", "'": "'{}", '"': r"\texttt{\char34}", "±": r"$\pm$", "†": r"$\dagger$"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | GREEK
)

# Longer notes would widen a LaTeX table.
NOTE_WIDTH = 70


def as_latex(table: Table) -> str:
    """Needs no package, so that it compiles under any journal's class."""
    marks = {"best": r"\textbf{%s}", "tie": r"\underline{%s}", "behind": r"%s$^\dagger$", "": "%s"}
    rows = [
        " & ".join(marks[cell.mark] % _latex(str(cell), bool(cell.values)) for cell in row) + r" \\"
        for row in table.rows
    ]
    lines = [
        line for note in _notes(table, "Underlined") for line in textwrap.wrap(note, NOTE_WIDTH, break_on_hyphens=False)
    ]
    notes = [rf"\multicolumn{{{len(table.columns)}}}{{l}}{{\footnotesize {_latex(line)}}} \\" for line in lines]
    begin = rf"\begin{{tabular}}{{{''.join('r' if is_numeric else 'l' for is_numeric in table.numeric)}}}"
    header = " & ".join(map(_latex, table.columns)) + r" \\"
    return "\n".join([begin, r"\hline", header, r"\hline", *rows, r"\hline", *notes, r"\end{tabular}", ""])


def as_markdown(table: Table) -> str:
    marks = {"best": "**%s**", "tie": "*%s*", "behind": "%s†", "": "%s"}
    rule = ["--:" if is_numeric else ":--" for is_numeric in table.numeric]
    rows = [[marks[cell.mark] % _markdown(str(cell)) for cell in row] for row in table.rows]
    lines = ["| " + " | ".join(row) + " |" for row in (map(_markdown, table.columns), rule, *rows)]
    return "\n".join([*lines, "", " ".join(map(_markdown, _notes(table, "Italic"))), ""])


def _notes(table: Table, tie: str) -> list[str]:
    meanings = {
        "best": "Bold: best.",
        "tie": f"{tie}: ties with it.",
        "behind": "†: behind it on these series and dates only.",
    }
    used = {cell.mark for row in table.rows for cell in row}
    legend = " ".join(meaning for mark, meaning in meanings.items() if mark in used)
    return [note for note in (legend, table.key.replace("   ", "; "), *table.notes) if note]


def _latex(text: str, is_figure: bool = False) -> str:
    escaped = " ".join(text.split()).translate(LATEX)
    if is_figure:
        return re.sub(r"-(?=\d)", "$-$", escaped)
    return re.sub("-(?=-)", "-{}", escaped)


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))
