"""The commands and their options."""

import io
import shlex
import sys
import warnings
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pandas as pd
import typer
from typer import Argument, Option

from gluonts_eval.backtesting import backtest
from gluonts_eval.cli import catalogue
from gluonts_eval.cli.conclusion import BAD_INPUT, MODEL_FAILED, Judging, conclude, say
from gluonts_eval.cli.defaults import Windows, choose_windows
from gluonts_eval.cli.workers import executor_for
from gluonts_eval.engine.wording import listing, some
from gluonts_eval.errors import SPELLING, InputError
from gluonts_eval.io import datasets, log_returns, read_prices
from gluonts_eval.panel import load, store
from gluonts_eval.panel.periods import to_periods
from gluonts_eval.panel.target import looks_like_prices

SAMPLES = 500
FLAGS: dict[object, str] = {
    "prediction_length": "--horizon",
    "num_samples": "--samples",
    ("dayfirst", False): "--monthfirst",
    ("positive", False): "--as-is",
    ("is_return", False): "--as-is",
    ("is_return", True): "no --as-is",
    ("scaled", False): "--no-scaled",
}


class Run(NamedTuple):
    """The options that shape the forecasts. Settings that are None are the stored run's, or the defaults."""

    out: Path
    models: list[str]
    windows: Windows
    epochs: int | None
    settings: dict[str, Any]
    unit: str = ""


app = typer.Typer(
    help="Can a forecast be trusted, and does one model really beat another?",
    epilog="Exit status: 0 done, 1 a model failed, 2 bad input, 3 a --fail-on check failed.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Out = Annotated[Path, Option(help="Folder for the run and its report. The same command resumes or extends it.")]
WindowCount = Annotated[
    int | None, Option("--windows", min=1, help="Forecasts per series. [default: the last two thirds of the data]")
]
Samples = Annotated[int | None, Option(min=1, help=f"Sample paths per forecast. [default: {SAMPLES}]")]
Epochs = Annotated[int | None, Option(min=1, help="Of the built-in networks. [default: 4 to 30, by the data's size]")]
Scaled = Annotated[
    bool | None,
    Option("--scaled/--no-scaled", help="Give each series an equal say. [default: if --as-is series differ in size]"),
]
Metrics = Annotated[
    list[str] | None,
    Option(
        "--metric",
        metavar="NAME",
        help="Such as mase, wql, tail:below=-0.02 or your MODULE:NAME. Repeatable; the first ranks the models.",
    ),
]
Seed = Annotated[int | None, Option(min=0, help="The same seed gives the same forecasts. [default: 0]")]
Jobs = Annotated[int, Option(min=1, help="Worker processes on this machine.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers share this file system.")
]
Baseline = Annotated[
    str | None, Option(help="The model to measure others against. [default: garch, or seasonal-naive]")
]
Recalibrate = Annotated[
    str | None, Option(metavar="METHOD", help="Also show each model repaired: temperature, isotonic, conformal or aci.")
]
FailOn = Annotated[
    list[str] | None,
    Option(
        metavar="CHECK",
        help=(
            "Exit with 3 if a model other than the baseline is proven 'miscalibrated', or 'worse' than it. Repeatable."
        ),
    ),
]


@app.command("demo")
def demo_command(
    out: Out = Path("runs/demo"),
    windows: WindowCount = None,
    samples: Samples = None,
    epochs: Epochs = None,
    seed: Seed = None,
    jobs: Jobs = 1,
) -> None:
    """Backtest DeepAR, GARCH and EWMA on the bundled hourly Bitcoin prices."""
    run = Run(
        out, list(catalogue.FOR_RETURNS), Windows(windows=windows), epochs, {"num_samples": samples, "seed": seed}
    )
    _backtest(log_returns(datasets.btc_hourly()), True, run, Judging(), jobs)


@app.command("backtest")
def backtest_command(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="CSV (also .zip, .gz), Parquet, Feather, freqtrade JSON or xlsx.")
    ],
    out: Out = Path("runs/backtest"),
    models: Annotated[
        str | None, Option(help=f"Comma-separated, from: {', '.join(catalogue.BUILT_IN)}. [default: deepar,garch,ewma]")
    ] = None,
    model: Annotated[
        list[str] | None, Option(metavar="MODULE:NAME", help="Add your own estimator or predictor. Repeatable.")
    ] = None,
    as_is: Annotated[
        bool, Option("--as-is", help="Model the values themselves (demand, load), not their log returns.")
    ] = False,
    unit: Annotated[str, Option(help="The unit to print with --as-is, such as MW.")] = "",
    horizon: Annotated[
        int | None, Option(min=1, help="Steps per forecast. [default: a day, week or year of bars, at most 24]")
    ] = None,
    windows: WindowCount = None,
    stride: Annotated[
        int | None, Option(min=1, help="Steps between forecasts. [default: the least without overlap]")
    ] = None,
    refit_every: Annotated[
        int | None, Option(min=0, help="Train again after this many windows; 0 for never. [default: up to 4 fits]")
    ] = None,
    own_cutoffs: Annotated[
        bool, Option("--own-cutoffs", help="Train unrelated series up to their own origins.")
    ] = False,
    season: Annotated[int | None, Option(min=1, help="The lag of MASE's scale. [default: GluonTS's]")] = None,
    samples: Samples = None,
    epochs: Epochs = None,
    seed: Seed = None,
    seeds: Annotated[int | None, Option(min=1, help="Train each network this many times, as one model.")] = None,
    baseline: Baseline = None,
    metrics: Metrics = None,
    scaled: Scaled = None,
    recalibrate: Recalibrate = None,
    fail_on: FailOn = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    time_column: Annotated[str | None, Option(help="Its name, or its number from 1.")] = None,
    price_column: Annotated[str | None, Option(help="Its name, or its number from 1.")] = None,
    asset_column: Annotated[str | None, Option(help="The column that names each row's asset.")] = None,
    dayfirst: Annotated[bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.")] = None,
    timezone: Annotated[str | None, Option(help="The zone of times that state none. [default: UTC]")] = None,
    decimal: Annotated[str | None, Option(help='The decimal mark, "." or ",".')] = None,
    duplicates: Annotated[str | None, Option(help='Keep the "first" or "last" of rows with one time.')] = None,
    bar: Annotated[
        str | None, Option(help='Take the last price of each bar of this length, such as "1h", "1W" or "1M".')
    ] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
) -> None:
    """Backtest models on your own price files, and write a report.

    Example: gluonts-eval backtest BTCUSDT-1h-*.csv ETH.csv --out run
    """
    columns: dict[str, Any] = {"time_column": time_column, "price_column": price_column, "asset_column": asset_column}
    values = read_prices(
        files,
        **columns,
        dayfirst=dayfirst,
        timezone=timezone,
        decimal=decimal,
        duplicates=duplicates,
        bar=bar,
        sheet=sheet,
        positive=not as_is,
    )
    if as_is and (prices := [str(name) for name, own in values.items() if looks_like_prices(own.to_numpy())]):
        say(f"Note: {some(prices)} may be prices. Without --as-is, their returns are judged, with VaR.")
    usual = catalogue.FOR_LEVELS if as_is else catalogue.FOR_RETURNS
    names = [name.strip() for name in models.split(",") if name.strip()] if models is not None else list(usual)
    settings = {
        "num_samples": samples,
        "seed": seed,
        "seeds": seeds,
        "season": season,
        "own_cutoffs": own_cutoffs or None,
    }
    run = Run(out, names + (model or []), Windows(horizon, windows, stride, refit_every), epochs, settings, unit)
    judging = Judging(baseline, [catalogue.metric(text) for text in metrics or []], scaled, recalibrate, fail_on or [])
    _backtest(values if as_is else log_returns(values), not as_is, run, judging, jobs, scheduler)


@app.command("report")
def report_command(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    out: Annotated[Path | None, Option(help="A .html file, or a folder for report.html. [default: RUN]")] = None,
    baseline: Baseline = None,
    metrics: Metrics = None,
    scaled: Scaled = None,
    recalibrate: Recalibrate = None,
    fail_on: FailOn = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Write the report of a stored run again. No model is loaded."""
    panel, page = load(run), out or run
    judging = Judging(baseline, [catalogue.metric(text) for text in metrics or []], scaled, recalibrate, fail_on or [])
    judging = judging.checked(panel.models)
    with executor_for(jobs, scheduler) as executor:
        conclude(panel, page if page.suffix.lower() in (".html", ".htm") else page / "report.html", judging, executor)


def _backtest(
    data: pd.DataFrame, is_return: bool, run: Run, judging: Judging, jobs: int, scheduler: str | None = None
) -> None:
    if not data.count().any():
        raise InputError("No two prices are one bar apart, so there is no return. Choose a longer --bar.")
    given = run.windows._asdict() | run.settings
    if (run.out / store.MANIFEST).exists() and (stored := store.read_manifest(run.out).get("backtest")):
        # Defaults follow the data's length, and must not move when a run is extended with more.
        kept = stored["settings"] | {"refit_every": stored["settings"]["refit_every"] or 0}
        given = {name: kept.get(name) if value is None else value for name, value in given.items()}
    periods, length = to_periods(data.index), int(data.notna().cummax().sum().max())
    plan = choose_windows(length, data.shape[1], periods.freq, is_return, Windows(*map(given.pop, Windows._fields)))
    settings: dict[str, Any] = {"num_samples": SAMPLES}
    settings |= {name: value for name, value in (given | plan._asdict()).items() if value}

    horizon, windows = settings["prediction_length"], settings["windows"]
    models = catalogue.build(run.models, horizon, periods.freqstr, run.epochs, is_return)
    judging = judging.checked(list(models))
    typer.echo(
        f"Backtesting {listing(models)} on {data.shape[1]} series: {windows} windows of {horizon} steps.", err=True
    )
    with executor_for(jobs, scheduler) as executor:
        panel = backtest(models, data, out=run.out, executor=executor, is_return=is_return, unit=run.unit, **settings)
        conclude(panel, run.out / "report.html", judging, executor)


def _as_flag(name: str, value: object) -> str:
    """How one of Python's keywords is typed here."""
    flag = FLAGS.get((name, value) if isinstance(value, bool) else name, "--" + name.replace("_", "-"))
    return flag if value is None or isinstance(value, bool) else f"{flag} {shlex.quote(str(value))}"


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", "Model .* failed and is left out")
    spelling = SPELLING.set(_as_flag)
    try:
        app(prog_name="gluonts-eval")
    except Exception as error:
        model_failed = hasattr(error, "panel")
        if not model_failed and not isinstance(error, InputError | OSError | MemoryError | BrokenExecutor):
            raise
        message = " ".join([*getattr(error, "__notes__", []), str(error) or type(error).__name__])
        typer.echo(f"Error: {message}", err=True)
        sys.exit(MODEL_FAILED if model_failed else BAD_INPUT)
    finally:
        SPELLING.reset(spelling)
