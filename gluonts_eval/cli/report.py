"""`gluonts-eval report`, of a stored run or of a table of forecasts made elsewhere."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from gluonts_eval.cli import options
from gluonts_eval.cli.conclusion import Judging, conclude
from gluonts_eval.cli.workers import scoring_executor
from gluonts_eval.errors import SPELLING, InputError
from gluonts_eval.panel import Panel
from gluonts_eval.present.formats import shown_path
from gluonts_eval.present.terminal import show
from gluonts_eval.store.loading import load

ROLES = ("item", "time", "observed", "origin", "cutoff", "model", "value", "quantile", "sample")
# By the keywords of `Panel.from_frame`.
TABLE_FLAGS = {role: f"--{role}-column" for role in ROLES} | {
    "interval": "--interval",
    "freq": "--freq",
    "history": "--history",
    "unit": "--unit",
    "is_return": "--returns",
    "lead_time": "--lead-time",
    "season": "--season",
    "prediction_length": "--horizon",
    "decimal": "--decimal",
    "dayfirst": "--dayfirst",
    "timezone": "--timezone",
    "sheet": "--sheet",
}


def _column(role: str, text: str) -> Any:
    return Option(TABLE_FLAGS[role], metavar="NAME", help=f"In a table, the column of {text}.")


@options.taking(options.JUDGING, options.TIMES_AND_NUMBERS)
def report_command(
    context: typer.Context,
    source: Annotated[Path, Argument(metavar="RUN|TABLE", help="A run folder, its journal, or a table of forecasts.")],
    out: Annotated[
        Path | None, Option(help="A .html file, or a folder for report.html. [default: RUN, or TABLE-report beside it]")
    ] = None,
    models: Annotated[str | None, Option(help="Comma-separated. [default: all]")] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    item: Annotated[list[str] | None, _column("item", "series names. Repeatable")] = None,
    time: Annotated[str | None, _column("time", "the times forecast")] = None,
    observed: Annotated[str | None, _column("observed", "outcomes")] = None,
    origin: Annotated[str | None, _column("origin", "each window's first time")] = None,
    cutoff: Annotated[str | None, _column("cutoff", "the last time known before each window")] = None,
    model: Annotated[str | None, _column("model", "model names")] = None,
    value: Annotated[str | None, _column("value", "forecasts, if each has a row")] = None,
    quantile: Annotated[str | None, _column("quantile", "quantile levels")] = None,
    sample: Annotated[str | None, _column("sample", "sample numbers")] = None,
    interval: Annotated[
        float | None, Option(help="The level of a table's bounds, if their headings give none.")
    ] = None,
    freq: Annotated[str | None, Option(help="The length of a table's step, such as D, if its times hide it.")] = None,
    history: Annotated[Path | None, Option(help="A table of earlier values, for the scale of MASE.")] = None,
    unit: Annotated[str | None, Option(help="The unit of a table's values, such as MW.")] = None,
    is_return: Annotated[bool, Option("--returns", help="The table's values are log returns: add VaR.")] = False,
    lead_time: Annotated[
        int | None, Option(min=0, help="A table's steps between the last known and first forecast.")
    ] = None,
    season: Annotated[int | None, Option(min=1, help="The lag of a table's MASE scale. [default: GluonTS's]")] = None,
    prediction_length: Annotated[
        int | None, Option("--horizon", min=1, help="The steps in each window, for a table with no origin or cutoff.")
    ] = None,
    **_: Any,
) -> None:
    """Write the report of a stored run, or of a table of forecasts and outcomes. No model is loaded.

    Example: gluonts-eval report cross_validation.csv --baseline SeasonalNaive
    """
    judging, names = Judging.of(context.params), options.listed(models) or None
    given = {name: context.params[name] for name in TABLE_FLAGS if context.params[name] not in (None, (), [])}
    if not is_return:
        del given["is_return"]
    # Until the command ends, messages name this command's own flags.
    flags = options.FLAGS | TABLE_FLAGS | {"models": "--models"}
    context.call_on_close(partial(SPELLING.reset, SPELLING.set(partial(options.as_flag, flags=flags))))
    if not source.exists():
        raise InputError(f"There is no {source}. Give a run folder, or a CSV or Parquet table of forecasts.")
    if source.is_file():
        panel, page = _read_table(source, names, given), out or source.with_name(f"{source.stem}-report")
    elif given:
        raise InputError(f"{TABLE_FLAGS[next(iter(given))]} is for a table, and {source} is a run. Leave it out.")
    else:
        panel, page = load(source, models=names), out or source
    judging = judging.checked(panel.models, panel.items, panel.about.is_return)
    commands = [panel.about.provenance.get("command"), options.command_line()]
    panel = panel.described(command="\n".join(filter(None, commands)))
    with scoring_executor(jobs, scheduler) as executor:
        conclude(panel, page if page.suffix.lower() in (".html", ".htm") else page / "report.html", judging, executor)


def _read_table(path: Path, models: list[str] | None, given: dict[str, Any]) -> Panel:
    panel = Panel.from_frame(path, models=models, **given)
    show(f"Read {path.name}. {panel.about.provenance['reading']}", error=True)
    paths = {name: shown_path(Path(value)) for name, value in given.items() if name == "history"}
    arguments = "".join(
        f", {name}={value!r}" for name, value in ({"models": models} | given | paths).items() if value is not None
    )
    return panel.described(f"ge.Panel.from_frame({shown_path(path)!r}{arguments})")
