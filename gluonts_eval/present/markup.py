"""Results tables for a paper or a README, with the best and its ties marked and users' names kept as text."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gluonts_eval.present.formats import figure, level_name, some

Mark = Literal["", "best", "tie"]
BOLD, TIES = "Bold: best.", "Marked: ties"
SPREAD = "±: standard deviation between seeds."
# pdflatex knows accented Latin letters, but not these.
GREEK = {letter: rf"$\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθκμνξπρστφχψω"}
GREEK["λ"] = r"$\lambda$"
LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # After the \\ that ends a row, these would be read as its options.
    | {character: "{" + character + "}" for character in "[*"}
    | {"`": "{}`", "'": "'{}", '"': r"\texttt{\char34}", "±": r"$\pm$"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | GREEK
)


class Cell(NamedTuple):
    text: str
    mark: Mark = ""


class Sheet(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    names: int
    """How many of the first columns hold names, and not figures."""
    notes: Sequence[str]

    def latex(self) -> str:
        """Needs no package, so that it compiles under any journal's class."""
        width, marks = len(self.header), {"best": r"\textbf{%s}", "tie": r"\underline{%s}", "": "%s"}

        def line(cells: Sequence[Cell]) -> str:
            texts = [_latex(cell.text, is_figure=k >= self.names) for k, cell in enumerate(cells)]
            return " & ".join(marks[cell.mark] % text for cell, text in zip(cells, texts, strict=True)) + r" \\"

        header = " & ".join(map(_latex, self.header)) + r" \\"
        notes = [
            rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {_latex(note)}}} \\" for note in self._notes("Underlined")
        ]
        begin = rf"\begin{{tabular}}{{{'l' * self.names}{'r' * (width - self.names)}}}"
        body = [r"\hline", header, r"\hline", *map(line, self.rows), r"\hline"]
        return "\n".join([begin, *body, *notes, r"\end{tabular}", ""])

    def markdown(self) -> str:
        marks = {"best": "**%s**", "tie": "*%s*", "": "%s"}
        rule = [":--"] * self.names + ["--:"] * (len(self.header) - self.names)
        rows = [[marks[cell.mark] % _markdown(cell.text) for cell in row] for row in self.rows]
        lines = ["| " + " | ".join(row) + " |" for row in (map(_markdown, self.header), rule, *rows)]
        return "\n".join([*lines, "", " ".join(map(_markdown, self._notes("Italic"))), ""])

    def _notes(self, tie: str) -> list[str]:
        return [note.replace(TIES, f"{tie}: ties") if note.startswith(BOLD) else note for note in self.notes]


def _latex(text: str, is_figure: bool = False) -> str:
    escaped = " ".join(text.split()).translate(LATEX)
    if is_figure:
        return re.sub(r"-(?=\d)", "$-$", escaped)
    return re.sub("-(?=-)", "-{}", escaped)


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))


def marks(losses: ArrayLike, in_set: ArrayLike | None = None) -> list[Mark]:
    """The lowest of `losses` is the best. `in_set` says which tie with it, and is missing where that is untested."""
    values = pd.Series(np.asarray(losses, float))
    best = np.isfinite(values) & np.isclose(values, values.min(), rtol=1e-12, atol=0)
    tied = pd.array([None] * len(values) if in_set is None else in_set, "boolean").fillna(False)
    return ["best" if first else "tie" if tie else "" for first, tie in zip(best, tied, strict=True)]


def legend(tested: Mapping[str, bool], confidence: float | None = None) -> list[str]:
    """What the marks mean, given whether each contest, by name, was tested. Lines are short, to keep tables narrow."""
    if not any(tested.values()):
        return [f"{BOLD} Ties are untested."]
    level = f" ({level_name(confidence)} confidence)" if confidence else ""
    lines = [f"{BOLD} {TIES} with it{level}."]
    if untested := [name for name, done in tested.items() if not done]:
        lines.append(f"Ties are untested for {some(untested)}.")
    return lines


def with_spread(value: float, sd: float) -> str:
    """A loss and, to the same decimals, its standard deviation between seeds if it has one."""
    text = figure(value)
    if not sd > 0:
        return text
    decimals = len(text.partition(".")[2])
    return f"{text} ± {sd:.1e}" if "e" in text else f"{text} ± {sd:,.{decimals}f}"
