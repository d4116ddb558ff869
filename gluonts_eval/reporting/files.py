"""`report`: writing the page and its data files."""

import csv
import json
import math
import re
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel import Panel
from gluonts_eval.store.files import write_atomically
from gluonts_eval.verdicts.evaluate import evaluate
from gluonts_eval.verdicts.evaluation import Evaluation

FORMAT = "gluonts-eval report"


def report(
    panel: Panel | Evaluation, path: str | PathLike[str], *, title: str = "Forecast evaluation", **options: Any
) -> Path:
    """Write one offline HTML page, and beside it NAME.json and a NAME-TABLE.csv for each table.

    Args:
        panel: A panel, or the result of `evaluate`.
        path: A .html file, or a folder for report.html. An earlier report there is replaced.
        title: The page's heading.
        **options: With a panel, those of `evaluate`.

    Returns:
        The page's path.

    Raises:
        InputError: If a file that is not from a report would be overwritten.

    Examples:
        >>> ge.report(panel, "report.html", metrics=["mase"]).name
        'report.html'
    """
    from gluonts_eval.reporting.page import render

    given = Path(path).expanduser()
    page = given / "report.html" if given.is_dir() else given
    data = page.with_suffix(".json")
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page} is not the name of a web page. End it in .html.")
    earlier = _tables_of_earlier_report(data)
    if isinstance(panel, Evaluation) and options:
        raise InputError(f"{', '.join(options)} cannot change a finished evaluation. Give them to evaluate().")
    result = panel if isinstance(panel, Evaluation) else evaluate(panel, **options)
    tables = result.tables()
    sheets = {name: page.with_name(f"{page.stem}-{name}.csv") for name in {*tables, *earlier}}
    if foreign := [sheet for name, sheet in sheets.items() if name not in earlier and sheet.exists()]:
        raise InputError(f"{foreign[0]} is not from a report, and would be overwritten. Give the report another name.")

    about = result.panel.about
    document = {
        "format": FORMAT,
        "unit": about.unit,
        "is_return": about.is_return,
        "recommendation": asdict(result.recommendation),
        "answers": result.answers,
        "notes": result.notes,
    }
    document |= {"provenance": about.provenance, "tables": {name: _records(table) for name, table in tables.items()}}
    html = render(result, title, data.name)
    write_atomically(data, json.dumps(document, allow_nan=False).encode())
    for name, sheet in sheets.items():
        if name in tables:
            write_atomically(sheet, _as_sheet(tables[name]).encode("utf-8-sig"))
        else:
            sheet.unlink(missing_ok=True)
    write_atomically(page, html.encode())
    return page


def _tables_of_earlier_report(data: Path) -> list[str]:
    if not data.exists():
        return []
    try:
        earlier = json.loads(data.read_bytes())
        if earlier["format"] == FORMAT:
            return [name for name in earlier["tables"] if name.replace("-", "").isalpha()]
    except (ValueError, KeyError, TypeError):
        pass
    raise InputError(f"{data} is not from a report, and would be overwritten. Give the report another name.")


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """JSON has neither NaN nor infinity: the one becomes null and the other text."""
    finite = table.replace({math.inf: "inf", -math.inf: "-inf"})
    return list(finite.astype(object).where(table.notna(), None).to_dict("records"))


def _as_sheet(table: pd.DataFrame) -> str:
    text = table.map(_as_text).rename(columns=_as_text)
    return text.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)


def _as_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a name as a formula, wherever it may take a cell to start.

    One that splits on semicolons or tabs ignores quotes that open after a comma, so quoting alone is not enough.
    """
    cell = ", ".join(cell) if isinstance(cell, tuple) else cell
    return re.sub(r"""(^|[;\t\r\n])(?=[ "]*[=+\-@\t\r\n])""", r"\1'", cell) if isinstance(cell, str) else cell
