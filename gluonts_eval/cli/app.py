"""The list of commands, and how an error becomes a message and an exit status."""

import atexit
import gc
import io
import sys
import warnings
from concurrent.futures import BrokenExecutor
from typing import Annotated

import typer

from gluonts_eval import __version__
from gluonts_eval.cli import backtest, forecast, monitor, report
from gluonts_eval.cli.conclusion import BAD_INPUT, MODEL_FAILED, STALE_DATA
from gluonts_eval.cli.options import as_flag
from gluonts_eval.errors import SPELLING, InputError
from gluonts_eval.live.window import StaleData

app = typer.Typer(
    help="Can a forecast be trusted, and does one model really beat another?",
    epilog="Exit status: 0 done, 1 a model failed, 2 bad input, 3 an alarm or a failed --fail-on check, 4 stale data.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("demo")(backtest.demo_command)
app.command("backtest")(backtest.backtest_command)
app.command("report")(report.report_command)
app.command("forecast")(forecast.forecast_command)
app.command("monitor")(monitor.monitor_command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"gluonts-eval {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", "Model .* failed and is left out")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    # torch's import makes a million objects that stay, and Python would search them for cycles again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    spelling = SPELLING.set(as_flag)
    try:
        app(prog_name="gluonts-eval")
    except Exception as error:
        model_failed = hasattr(error, "panel")
        if not model_failed and not isinstance(error, InputError | OSError | MemoryError | BrokenExecutor):
            raise
        message = " ".join([*getattr(error, "__notes__", []), str(error) or type(error).__name__])
        typer.echo(f"Error: {message}", err=True)
        sys.exit(MODEL_FAILED if model_failed else STALE_DATA if isinstance(error, StaleData) else BAD_INPUT)
    finally:
        SPELLING.reset(spelling)
