"""`gluonts-eval monitor`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from typer import Option

from gluonts_eval.analysis.monitor.verb import TIMES, monitor
from gluonts_eval.cli import catalogue, options
from gluonts_eval.cli.conclusion import CHECK_FAILED, write_json
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.present.formats import label, listing, plural
from gluonts_eval.present.terminal import show
from gluonts_eval.store import journal
from gluonts_eval.store.loading import load


def monitor_command(
    run: options.RunFolder,
    on: Annotated[
        str | None,
        Option(
            metavar="SOURCE",
            help="'journal', only its 'live' forecasts, or 'backtest'. [default: the journal, once it has an outcome]",
        ),
    ] = None,
    models: Annotated[str | None, Option(help="Comma-separated: those whose alarms count. [default: all]")] = None,
    baseline: options.Baseline = None,
    var_levels: options.VarLevels = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the evidence over time, as .png, .svg or .pdf.")
    ] = None,
    as_json: options.Json = None,
) -> None:
    """Check whether a run's forecasts still hold, and exit with 3 on an alarm. It may be run as often as you like.

    Example: gluonts-eval monitor run --models har
    """
    require_choice("--on", on, (None, "journal", "live", "backtest"))
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {plot} must end in .png, .svg or .pdf.")
    options.require_json_file(as_json)
    chosen = options.listed(models)
    wanted = list(dict.fromkeys([*chosen, baseline] if chosen and baseline else chosen)) or None
    source, panel = _watched(run, on, wanted)
    require_choice("--baseline", baseline, (None, *panel.models))
    baseline = baseline or catalogue.baseline_among(panel.models)
    watched = [(panel, chosen or list(panel.models))]
    if source != "backtest":
        # A model or a repair that joined the journal later has fewer forecasts, and is watched on those.
        for name in panel.failures:
            with suppress(journal.NothingScored):
                watched.append((_watched(run, source, [name, baseline] if baseline else [name])[1], [name]))

    tails = options.var_levels(var_levels) or None
    results = [monitor(own, baseline=baseline, var_levels=tails) for own, _ in watched]
    tables = [
        result.table[result.table["model"].isin(names)] for result, (_, names) in zip(results, watched, strict=True)
    ]
    table = pd.concat(tables, ignore_index=True)
    lines = []
    for result, (own, names) in zip(results, watched, strict=True):
        lines += [_scope(source, own, names), *result.summary]
    if plot:
        plot.parent.mkdir(parents=True, exist_ok=True)
        results[0].plot().savefig(plot, dpi=120)
    alarm = bool(table["alarm"].any())
    rows = json.loads(table.astype(dict.fromkeys(TIMES, "string")).to_json(orient="records"))
    if write_json(as_json, json.dumps({"on": source, "alarm": alarm, "summary": lines, "checks": rows}, indent=1)):
        show(*lines)
    if alarm:
        typer.echo(f"Alarm: {listing(table['model'][table['alarm']].unique())}.", err=True)
        raise typer.Exit(CHECK_FAILED)


def _watched(run: Path, source: str | None, models: list[str] | None) -> tuple[str, Panel]:
    folder = run if (run / journal.INDEX).exists() else run / journal.FOLDER
    if source == "backtest" or (source is None and not folder.exists()):
        return "backtest", load(run, models=models)
    if not folder.exists():
        raise InputError(f"{run} has no journal yet. Start one with gluonts-eval forecast, or give --on backtest.")
    try:
        panel = load(folder, models=models)
    except journal.NothingScored:
        if source or folder == run:
            raise
        return "backtest", load(run, models=models)
    if source == "live":
        live = np.flatnonzero(panel.column("timing") == journal.LIVE)
        if not len(live):
            raise journal.NothingScored(f"{folder} has no scored live forecast, only replays. Give --on journal.")
        panel = panel.take(live)
    return source or "journal", panel


def _scope(source: str, panel: Panel, names: list[str]) -> str:
    span = f"{plural(len(panel.origins), 'window')} from {label(panel.origins[0])} to {label(panel.origins[-1])}"
    if source == "backtest":
        return f"Watching {listing(names)} in the backtest: {span}."
    replays = panel.column("origin")[panel.column("timing") == journal.REPLAY].nunique()
    return f"Watching {listing(names)} in the journal: {span}, {len(panel.origins) - replays:,} of them live."
