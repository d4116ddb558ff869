"""The commands and their options."""

import re
import sys
import warnings
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
from typer import Argument, Option

from gluonts_eval.backtesting import backtest
from gluonts_eval.cli import catalogue
from gluonts_eval.cli.defaults import choose_windows
from gluonts_eval.cli.verdict import BAD_INPUT, MODEL_FAILED, Judging, conclude
from gluonts_eval.cli.workers import executor_for
from gluonts_eval.errors import InputError
from gluonts_eval.io import datasets, log_returns, read_prices
from gluonts_eval.panel import load, store
from gluonts_eval.panel.periods import to_periods

app = typer.Typer(
    help="Can a forecast be trusted, and does one model really beat another?",
    epilog="Exit status: 0 done, 1 a model failed, 2 bad input, 3 a --fail-on check failed.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Out = Annotated[Path, Option(help="Folder for the run and its report. The same command resumes or extends it.")]
Windows = Annotated[
    int | None, Option(min=1, help="Forecasts per series. [default: up to 200, in the last 30% of the data]")
]
Samples = Annotated[int, Option(min=1, help="Sample paths per forecast.")]
Epochs = Annotated[int | None, Option(min=1, help="Of the built-in networks. [default: 4 to 30, by the data's size]")]
Scaled = Annotated[bool, Option("--scaled", help="Give each series an equal say in the comparison, whatever its size.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same forecasts.")]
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
# How a message's Python keywords are typed on the command line.
FLAGS = {
    "dayfirst=True or dayfirst=False": "--dayfirst or --monthfirst",
    "positive=False": "--as-is",
    "prediction_length=": "--horizon ",
    "num_samples=": "--samples ",
}
KEYWORDS = (
    r"\b(time_column|price_column|asset_column|timezone|decimal|duplicates|bar|sheet|dayfirst|windows|stride|"
    r"refit_every|seed)="
)


@app.command("demo")
def demo_command(
    out: Out = Path("runs/demo"),
    windows: Windows = None,
    samples: Samples = 500,
    epochs: Epochs = None,
    seed: Seed = 0,
    jobs: Jobs = 1,
) -> None:
    """Backtest DeepAR, GARCH and EWMA on the bundled hourly Bitcoin prices."""
    plan = {"horizon": None, "windows": windows, "stride": None}
    run = {"num_samples": samples, "seed": seed}
    _backtest(
        log_returns(datasets.btc_hourly()),
        list(catalogue.FOR_RETURNS),
        out,
        epochs,
        plan,
        run,
        (jobs, None),
        Judging(),
    )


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
    windows: Windows = None,
    stride: Annotated[
        int | None, Option(min=1, help="Steps between forecasts. [default: no overlap, moving through the season]")
    ] = None,
    refit_every: Annotated[
        int | None, Option(min=1, help="Train again after this many windows. [default: train once]")
    ] = None,
    samples: Samples = 500,
    epochs: Epochs = None,
    seed: Seed = 0,
    baseline: Baseline = None,
    scaled: Scaled = False,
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
    usual = catalogue.FOR_LEVELS if as_is else catalogue.FOR_RETURNS
    names = [name.strip() for name in models.split(",") if name.strip()] if models is not None else list(usual)
    plan = {"horizon": horizon, "windows": windows, "stride": stride}
    run = {"num_samples": samples, "seed": seed, "refit_every": refit_every, "unit": unit}
    _backtest(
        values if as_is else log_returns(values),
        names + (model or []),
        out,
        epochs,
        plan,
        run,
        (jobs, scheduler),
        Judging(baseline, scaled, recalibrate, fail_on or []),
    )


@app.command("report")
def report_command(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    out: Annotated[Path | None, Option(help="A .html file, or a folder for report.html. [default: RUN]")] = None,
    baseline: Baseline = None,
    scaled: Scaled = False,
    recalibrate: Recalibrate = None,
    fail_on: FailOn = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Write the report of a stored run again. No model is loaded."""
    panel, page = load(run), out or run
    judging = Judging(baseline, scaled, recalibrate, fail_on or []).checked(panel.models, panel.windows)
    with executor_for(jobs, scheduler) as executor:
        conclude(panel, page if page.suffix.lower() in (".html", ".htm") else page / "report.html", judging, executor)


def _backtest(
    data: pd.DataFrame,
    names: list[str],
    out: Path,
    epochs: int | None,
    plan: dict[str, int | None],
    run: dict[str, Any],
    workers: tuple[int, str | None],
    judging: Judging,
) -> None:
    periods, is_return = to_periods(data.index), bool(data.attrs.get("is_return"))
    if not data.count().any():
        raise InputError("No two prices are one bar apart, so there is no return. Choose a longer --bar.")
    if (out / store.MANIFEST).exists():
        # Defaults follow the data's length, and must not move when a run is extended with more.
        stored = store.read_manifest(out).get("backtest", {}).get("settings", {})
        plan = {key: value or stored.get(key.replace("horizon", "prediction_length")) for key, value in plan.items()}
    horizon, windows = choose_windows(
        int(data.notna().cummax().sum().max()), data.shape[1], periods.freq, is_return, **plan
    )
    models = catalogue.build(names, horizon, periods.freqstr, epochs, is_return)
    judging = judging.checked(list(models), windows)
    typer.echo(
        f"Backtesting {', '.join(models)} on {data.shape[1]} series: {windows} windows of {horizon} steps.", err=True
    )
    with executor_for(*workers) as executor:
        panel = backtest(
            models,
            data,
            prediction_length=horizon,
            windows=windows,
            stride=plan["stride"],
            out=out,
            executor=executor,
            **run,
        )
        conclude(panel, out / "report.html", judging, executor)


def main() -> None:
    warnings.filterwarnings("ignore", "Model .* failed and is left out")
    try:
        app(prog_name="gluonts-eval")
    except Exception as error:
        if not isinstance(error, InputError | OSError | BrokenExecutor) and not hasattr(error, "panel"):
            raise
        message = " ".join([*getattr(error, "__notes__", []), str(error) or type(error).__name__])
        for keyword, flag in FLAGS.items():
            message = message.replace(keyword, flag)
        message = re.sub(
            KEYWORDS + r"(?=([^\s.,;])?)", lambda m: f"--{m[1].replace('_', '-')}" + (" " if m[2] else ""), message
        )
        typer.echo(f"Error: {message}", err=True)
        sys.exit(MODEL_FAILED if hasattr(error, "panel") else BAD_INPUT)
