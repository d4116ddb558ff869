"""The end of every command: the report, the verdict in the terminal, and the exit status."""

import shutil
import textwrap
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path

import typer

from gluonts_eval.analysis.evaluate import Evaluation, evaluate
from gluonts_eval.analysis.pairs import WORSE
from gluonts_eval.cli.catalogue import BASELINES
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.metrics import Metric
from gluonts_eval.panel import Panel
from gluonts_eval.recalibration.methods import METHODS
from gluonts_eval.reporting import report
from gluonts_eval.verdict import FAULT

MODEL_FAILED, BAD_INPUT, CHECK_FAILED = 1, 2, 3
CHECKS = ("miscalibrated", "worse")


@dataclass(frozen=True)
class Judging:
    """The options that shape the verdict, and not the forecasts."""

    baseline: str | None = None
    metrics: Sequence[Metric] = ()
    scaled: bool | None = None
    method: str | None = None
    checks: Sequence[str] = ()

    def checked(self, models: Sequence[str]) -> "Judging":
        """With its defaults filled in. Called before any training, so that a typo costs nothing."""
        checks = [check.strip() for given in self.checks for check in given.split(",")]
        for check in checks:
            require_choice("--fail-on", check, CHECKS)
        require_choice("--recalibrate", self.method, (None, *METHODS))
        require_choice("--baseline", self.baseline, (None, *models))
        baseline = self.baseline or next((name for name in BASELINES if name in models), None)
        if "worse" in checks and (baseline is None or len(models) < 2):
            raise InputError("--fail-on worse needs a baseline and another model. Name one with --baseline.")
        return replace(self, baseline=baseline, checks=checks)


def conclude(panel: Panel, page: Path, judging: Judging, executor: Executor | None) -> None:
    baseline = judging.baseline if judging.baseline in panel.models else None
    ranking = judging.metrics[0] if judging.metrics and judging.metrics[0].name != "crps" else "crps"
    result = evaluate(
        panel,
        baseline=baseline,
        loss=ranking,
        metrics=judging.metrics,
        scaled=judging.scaled,
        recalibrate=judging.method,
        executor=executor,
    )
    written = report(result, page)
    for question, answer in result.answers.items():
        typer.secho(f"\n{question}", bold=True)
        say(answer, "  ")
    typer.echo()
    for name in dict.fromkeys(["crps_fair", *result.scores.asked]):
        style, table = result.scores.style_of(name), result.scores.table
        scores = ", ".join(table["model"] + " " + table[name].map(style.amount))
        say(f"Mean {result.scores.metrics[name]} (lower is better): {scores}.")
    for note in result.notes:
        say(f"Note: {note}")
    typer.echo(f"\nReport: {written}")

    failed = _failed_checks(result, baseline, judging.checks)
    for line in failed:
        typer.echo(f"Failed check: {line}", err=True)
    if panel.failures or failed:
        raise typer.Exit(MODEL_FAILED if panel.failures else CHECK_FAILED)


def say(text: str, indent: str = "") -> None:
    width = min(shutil.get_terminal_size().columns, 110)
    typer.echo(textwrap.fill(text, width, initial_indent=indent, subsequent_indent="  ", break_on_hyphens=False))


def _failed_checks(result: Evaluation, baseline: str | None, checks: Sequence[str]) -> list[str]:
    failed = []
    if "miscalibrated" in checks:
        # The baseline is the yardstick, not what is being shipped, unless it is all there is.
        faults, alone = result.verdicts[result.verdicts["status"] == FAULT], result.verdicts["model"].nunique() == 1
        failed += list(faults["sentence"][(faults["model"] != baseline) | alone])
    if "worse" in checks and result.comparison:
        table = result.comparison.table
        worse = table[(table["baseline"] == baseline) & (table["outcome"] == WORSE)]
        failed += [f"{model} is worse than {baseline}." for model in worse["model"]]
    return failed
