"""`gluonts-eval monitor`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from gluonts_eval.analysis.monitor.detectors import LEAD
from gluonts_eval.analysis.monitor.verb import TIMES, not_checked, together
from gluonts_eval.backtesting.saved_models import model_names
from gluonts_eval.cli import options
from gluonts_eval.cli.conclusion import CHECK_FAILED, emit_json
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.live.watching import BACKTEST, JOURNAL, TrackRecord, judge, track_record
from gluonts_eval.present.formats import label, listing, plural
from gluonts_eval.present.terminal import show
from gluonts_eval.store.journal import FOLDER, LIVE, Journal, is_journal
from gluonts_eval.store.loading import load
from gluonts_eval.store.runs import read_manifest


def monitor_command(
    run: options.RunFolder,
    on: Annotated[
        str | None,
        Option(
            metavar="SOURCE",
            help="'journal', only its 'live' forecasts, or 'backtest'. [default: the backtest and the journal]",
        ),
    ] = None,
    models: Annotated[
        str | None, Option(help="Comma-separated: those whose alarms count. [default: the model in use]")
    ] = None,
    baseline: Annotated[str | None, Option(help="Also raise an alarm on falling behind this model.")] = None,
    var_levels: options.VarLevels = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the evidence over time, as .png, .svg or .pdf.")
    ] = None,
    as_json: options.Json = None,
) -> None:
    """Check whether a run's forecasts still hold, and exit with 3 on an alarm. It may be run as often as you like.

    Example: gluonts-eval monitor run --models har
    """
    require_choice("--on", on, (None, JOURNAL, LIVE, BACKTEST))
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {plot} must end in .png, .svg or .pdf.")
    options.require_json_file(as_json)
    manifest = None if is_journal(run) else read_manifest(run)
    journal = Journal(run / FOLDER if manifest else run)
    on = on if manifest else on or JOURNAL
    if on in (JOURNAL, LIVE) and not journal.listed():
        raise InputError(f"{run} has no journal yet. Start one with gluonts-eval forecast, or give --on backtest.")
    known = list(dict.fromkeys([*(model_names(manifest) if manifest else ()), *(e["model"] for e in journal.listed())]))
    chosen = options.listed(models)
    for name in chosen:
        require_choice("--models", name, known)
    require_choice("--baseline", baseline, (None, *known))

    records = {name: track_record(run, journal, name, baseline, on) for name in chosen or known}
    watched = {name: record for name, record in records.items() if record is not None}
    counted = chosen or [journal.head.get("model") or _recommended(run)]
    if unscored := [name for name in counted if name not in watched]:
        kind = "live forecast, only replays or none" if on == LIVE else "forecast yet"
        raise InputError(f"{run} has no scored {kind} of {listing(unscored)}. Wait for outcomes, or choose with --on.")
    tails = options.var_levels(var_levels) or None
    # The baseline's own record goes first, so that it stands and not the windows that it shares with another.
    result = together(
        *(watched[name].watch(name, baseline, tails) for name in sorted(watched, key=lambda name: name != baseline))
    )
    table = result.table[result.table["model"].isin(watched)]
    # The model in use has no lead over itself, so then it is the others' that were asked for.
    table = table.assign(counts=table["model"].isin(counted) | ((table["topic"] == LEAD) & ([baseline] == counted)))

    alarms = table[table["alarm"]].sort_values("counts", ascending=False, kind="stable").drop_duplicates("model")
    lines = [
        f"Alarm for {row.model}{'' if row.counts else ' (not in use)'}: {row.finding}." for row in alarms.itertuples()
    ]
    in_alarm = alarms["model"][alarms["counts"]].tolist()
    if not in_alarm:
        lines.insert(0, f"No alarm is on for {listing(counted)}.")
    lines += [_scope(name, watched[name]) for name in counted]
    lines += [*not_checked(table[table["counts"]]), *journal.damage(manifest)]
    if plot:
        plot.parent.mkdir(parents=True, exist_ok=True)
        result.plot().savefig(plot, dpi=120)
    source = on or (JOURNAL if any(own.journalled for own in watched.values()) else BACKTEST)
    rows = json.loads(table.astype(dict.fromkeys(TIMES, "string")).to_json(orient="records"))
    facts = {"on": source, "models": counted, "alarm": bool(in_alarm), "summary": lines, "checks": rows}
    if emit_json(as_json, json.dumps(facts, indent=1)):
        show(*lines)
    if in_alarm:
        show(f"Alarm: {listing(in_alarm)}.", error=True)
        raise typer.Exit(CHECK_FAILED)


def _recommended(run: Path) -> str:
    panel = load(run)
    return panel.models[0] if len(panel.models) == 1 else judge(panel, panel.about.provenance.get("weights")).model


def _scope(model: str, record: TrackRecord) -> str:
    origins, own = record.panel.origins, record.journalled
    span = f"{plural(len(origins), 'window')} from {label(origins[0])} to {label(origins[-1])}"
    subject = f"{model} and its portfolio" if record.portfolio else model
    if own is None:
        return f"Watching {subject} in the backtest: {span}."
    live = own.windows - own.column("origin")[own.column("timing") != LIVE].nunique()
    return f"Watching {subject}: {span}, with {own.windows:,} in the journal and {live:,} live."
