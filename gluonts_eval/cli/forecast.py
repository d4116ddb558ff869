"""`gluonts-eval forecast`."""

from typing import Annotated, Any

import typer
from typer import Option

from gluonts_eval.cli import catalogue, options
from gluonts_eval.cli.conclusion import MODEL_FAILED, emit_json
from gluonts_eval.cli.downloads import read_download
from gluonts_eval.live import forecast
from gluonts_eval.live.routine import DESK_LEVELS
from gluonts_eval.present.terminal import show
from gluonts_eval.store.runs import read_manifest


@options.taking(options.PRICE_FILES)
def forecast_command(
    context: typer.Context,
    run: options.RunFolder,
    files: options.Files,
    hold: Annotated[
        list[str] | None,
        Option(
            metavar="ASSET=MONEY", help="Give VaR and expected shortfall for this. A short is negative. Repeatable."
        ),
    ] = None,
    level: Annotated[float, Option(help="The share of outcomes that a band should hold.")] = 0.9,
    var_levels: options.VarLevels = None,
    recalibrate: options.Recalibrate = None,
    models: Annotated[str | None, Option(help="Comma-separated names of the run's models. [default: all]")] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]MODULE:NAME", help="A model of your own that the run cannot make again. Repeatable."),
    ] = None,
    pool: options.Pool = None,
    use: Annotated[
        str | None,
        Option(metavar="MODEL", help="The model in use from now on. [default: the backtest's recommendation]"),
    ] = None,
    replay: Annotated[bool, Option("--replay", help="Forecast from an old download, though the run is live.")] = False,
    as_json: options.Json = None,
    **_: Any,
) -> None:
    """Forecast the window after the files with a run's models, and write it in the run's journal.

    The files are read with the options of the backtest, and need only overlap the run. The models that are used are
    loaded from the run folder, which can run code, so give only a folder that you trust.

    Example: gluonts-eval forecast run BTCUSDT-1h-*.csv --hold BTCUSDT=500000
    """
    held, tails = options.named_amounts("--hold", hold, "BTC=500000,ETH=-200000"), options.var_levels(var_levels)
    options.require_json_file(as_json)
    manifest = read_manifest(run)
    download = read_download(files, context.params, run)
    own = catalogue.own_models(model or [], len(manifest["about"]["steps"]), manifest["freq"])
    outlook = forecast(
        run,
        download.data,
        prices=download.prices,
        hold=held,
        level=level,
        var_levels=tails or DESK_LEVELS,
        recalibrate=recalibrate,
        past=download.past,
        models=own,
        only=options.listed(models),
        pool=options.listed(pool),
        use=use,
        replay=replay,
    )
    if emit_json(as_json, outlook.to_json()):
        show(*outlook.blocks())
    if outlook.failures:
        raise typer.Exit(MODEL_FAILED)
