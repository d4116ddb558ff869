"""`gluonts-eval backtest` and `demo`."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from typer import Option

from gluonts_eval import datasets
from gluonts_eval.backtesting import backtest
from gluonts_eval.backtesting.folder import claim, stored_run
from gluonts_eval.backtesting.saved_models import model_names, restore_models
from gluonts_eval.cli import catalogue, options
from gluonts_eval.cli.conclusion import Judging, conclude
from gluonts_eval.cli.defaults import Windows, choose_windows
from gluonts_eval.cli.downloads import Download, read_download
from gluonts_eval.cli.workers import executor_for
from gluonts_eval.errors import InputError
from gluonts_eval.panel.periods import to_periods
from gluonts_eval.panel.provenance import Provenance
from gluonts_eval.panel.target import looks_like_prices
from gluonts_eval.present.formats import listing, some
from gluonts_eval.present.terminal import show
from gluonts_eval.readers.prices.returns import log_returns
from gluonts_eval.store.manifest import Manifest
from gluonts_eval.store.runs import write_manifest

SAMPLES, FORECASTS_FOR_WORKERS = 500, 1000

Out = Annotated[Path, Option(help="Folder for the run and its report. The same command resumes or extends it.")]
WindowCount = Annotated[
    int | None, Option("--windows", min=1, help="Forecasts per series. [default: the last two thirds of the data]")
]
Samples = Annotated[int | None, Option(min=1, help=f"Sample paths per forecast. [default: {SAMPLES}]")]
Epochs = Annotated[int | None, Option(min=1, help="Of the built-in networks. [default: 4 to 30, by the data's size]")]
Seed = Annotated[int | None, Option(min=0, help="The same seed gives the same forecasts. [default: 0]")]
MODELS_HELP = (
    f"Comma-separated, from: {', '.join(catalogue.BUILT_IN)}. "
    f"[default: a stored run's own, or {','.join(catalogue.FOR_RETURNS)}]"
)


class Run(NamedTuple):
    """The options that shape the forecasts. What is None is the stored run's, or the default."""

    out: Path
    models: list[str] | None
    own_models: list[str]
    windows: Windows
    epochs: int | None
    settings: dict[str, Any]
    unit: str = ""


def demo_command(
    out: Out = Path("runs/demo"),
    windows: WindowCount = None,
    samples: Samples = None,
    epochs: Epochs = None,
    seed: Seed = None,
    jobs: options.Jobs = None,
) -> None:
    """Backtest DeepAR and the baselines on the bundled hourly Bitcoin prices."""
    prices = datasets.btc_hourly()
    run = Run(out, None, [], Windows(windows=windows), epochs, {"num_samples": samples, "seed": seed})
    _backtest(Download(log_returns(prices), prices, None, {}), run, Judging(), jobs)


@options.taking(options.JUDGING, options.PRICE_FILES)
def backtest_command(
    context: typer.Context,
    files: options.Files,
    out: Out = Path("runs/backtest"),
    models: Annotated[str | None, Option(help=MODELS_HELP)] = None,
    model: Annotated[
        list[str] | None, Option(metavar="MODULE:NAME", help="Add your own estimator or predictor. Repeatable.")
    ] = None,
    as_is: Annotated[
        bool, Option("--as-is", help="Model the values themselves (demand, load), not their log returns.")
    ] = False,
    unit: Annotated[str, Option(help="The unit to print with --as-is, such as MW.")] = "",
    past: Annotated[
        str | None, Option(metavar="volume,range", help="Let the networks read these, up to the last known bar.")
    ] = None,
    horizon: Annotated[
        int | None, Option(min=1, help="Steps per forecast. [default: a day, week or year of bars]")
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
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    **_: Any,
) -> None:
    """Backtest models on your own price files, and write a report.

    Example: gluonts-eval backtest BTCUSDT-1h-*.csv ETH.csv --out run
    """
    if unit and not as_is:
        raise InputError("--unit is for --as-is, since returns are shown in basis points. Leave it out.")
    judging = Judging.of(context.params)
    download = read_download(files, context.params, out)
    if as_is and (prices := [str(name) for name, own in download.data.items() if looks_like_prices(own.to_numpy())]):
        show(f"Note: {some(prices)} may be prices. Without --as-is, their returns are judged, with VaR.")
    settings = {"num_samples": samples, "seed": seed, "seeds": seeds, "season": season}
    settings["own_cutoffs"] = own_cutoffs or None
    names = None if models is None else options.listed(models)
    run = Run(out, names, model or [], Windows(horizon, windows, stride, refit_every), epochs, settings, unit)
    _backtest(download, run, judging, jobs, scheduler)


def _backtest(download: Download, run: Run, judging: Judging, jobs: int | None, scheduler: str | None = None) -> None:
    data, is_return, stored = download.data, download.prices is not None, stored_run(run.out)
    given = run.windows._asdict() | run.settings
    if stored:
        # Defaults follow the data's length, and must not move when a run is extended with more.
        kept = stored["backtest"]["settings"] | {"refit_every": stored["backtest"]["settings"]["refit_every"] or 0}
        given = {name: kept.get(name) if value is None else value for name, value in given.items()}
        given["threads"] = kept["threads"]
    periods, length = to_periods(data.index), int(data.notna().cummax().sum().max())
    plan = Windows(*map(given.pop, Windows._fields))
    if not stored:
        plan = choose_windows(length, data.shape[1], periods.freq, is_return, plan)
    settings: dict[str, Any] = {"num_samples": SAMPLES, "is_return": is_return, "unit": run.unit}
    settings |= {name: value for name, value in (given | plan._asdict()).items() if value}

    horizon, windows = settings["prediction_length"], settings["windows"]
    models = _models(run, stored, horizon, periods.freqstr, is_return)
    judging = judging.checked(list(models), [str(name) for name in data], is_return)
    typer.echo(
        f"Backtesting {listing(models)} on {data.shape[1]} series: {windows} windows of {horizon} steps.", err=True
    )
    # A short run ends before workers have started, and a user's own model may not survive being sent to one.
    is_long = windows * data.shape[1] * len(models) >= FORECASTS_FOR_WORKERS
    with executor_for(jobs, scheduler, is_long and not run.own_models) as executor:
        panel = backtest(models, data, out=run.out, executor=executor, past=download.past, **settings)
        made = Provenance(command=options.command_line(), read_with=download.read_with)
        if judging.weights:
            made["weights"] = dict(judging.weights)
        _record(run.out, made)
        conclude(panel.described(**made), run.out / "report.html", judging, executor)


def _models(run: Run, stored: Manifest | None, horizon: int, freq: str, is_return: bool) -> dict[str, Any]:
    """Those that were named, or else the stored run's, or else the usual ones; and the user's own."""

    def build(names: list[str]) -> dict[str, Any]:
        season = run.settings.get("season")
        return catalogue.build(names + run.own_models, horizon, freq, run.epochs, is_return, season)

    if not stored:
        return build(
            run.models if run.models is not None else list(catalogue.FOR_RETURNS if is_return else catalogue.FOR_LEVELS)
        )
    # A crash may have left some of them unfinished.
    finished = model_names(stored)
    begun = [name for name, model in stored["models"].items() if not model["parts"] and "error" not in model]
    names = run.models or [*finished, *(name for name in begun if name in catalogue.BUILT_IN)]
    # A model that the run has stays as it was, though its preset may have changed. --epochs makes it anew.
    anew = [name for name in names if name not in finished or (run.epochs and name.startswith(("deepar", "quantile")))]
    built = build(anew)
    kept = [name for name in names if name not in anew and name not in built]
    models = restore_models(run.out, stored, kept, {}) | built
    return {name: models[name] for name in dict.fromkeys([*names, *models]) if name in models}


def _record(folder: Path, facts: Provenance) -> None:
    with claim(folder) as manifest:
        assert manifest is not None
        manifest["about"]["provenance"] |= facts
        write_manifest(folder, manifest)
