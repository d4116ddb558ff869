"""The end of every command: the report, the verdict in the terminal, and the exit status."""

import shutil
import textwrap
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path

import typer

from gluonts_eval.cli.catalogue import BASELINES
from gluonts_eval.engine.wording import FAULT
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.evaluation import Evaluation, evaluate
from gluonts_eval.panel import Panel
from gluonts_eval.recalibration import recalibrate
from gluonts_eval.recalibration.learning import WARM_UP
from gluonts_eval.recalibration.methods import METHODS
from gluonts_eval.reporting import report
from gluonts_eval.stats.inference import ALPHA

MODEL_FAILED, BAD_INPUT, CHECK_FAILED = 1, 2, 3
CHECKS = ("miscalibrated", "worse")


@dataclass(frozen=True)
class Judging:
    """The options that shape the verdict, and not the forecasts."""

    baseline: str | None = None
    scaled: bool = False
    method: str | None = None
    checks: Sequence[str] = ()

    def checked(self, models: Sequence[str], windows: int) -> "Judging":
        """With its defaults filled in. Called before any training, so that a typo costs nothing."""
        checks = [check.strip() for given in self.checks for check in given.split(",")]
        for check in checks:
            require_choice("--fail-on", check, CHECKS)
        require_choice("--recalibrate", self.method, (None, *METHODS))
        require_choice("--baseline", self.baseline, (None, *models))
        baseline = self.baseline or next((name for name in BASELINES if name in models), None)
        if "worse" in checks and (baseline is None or len(models) < 2):
            raise InputError("--fail-on worse needs a baseline and another model. Name one with --baseline.")
        if self.method and windows <= WARM_UP:
            raise InputError(
                f"--recalibrate learns from the first {WARM_UP} windows, and there are {windows}. Raise --windows."
            )
        return replace(self, baseline=baseline, checks=checks)


def conclude(panel: Panel, page: Path, judging: Judging, executor: Executor | None) -> None:
    if method := judging.method:
        repaired = recalibrate(panel, method=method, executor=executor)
        panel = Panel.combine(panel, repaired.rename({name: f"{name} ({method})" for name in repaired.models}))
    baseline = judging.baseline if judging.baseline in panel.models else None
    result = evaluate(panel, baseline=baseline, scaled=judging.scaled, executor=executor)
    written = report(result, page)
    width = min(shutil.get_terminal_size().columns, 110)
    for question, answer in result.answers.items():
        typer.secho(f"\n{question}", bold=True)
        typer.echo(textwrap.fill(answer, width, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False))
    typer.echo()
    style = result.scores.style
    scores = ", ".join(f"{row.model} {style.amount(row.crps_fair)}" for row in result.scores.table.itertuples())
    for line in (
        f"Fair CRPS (lower is better): {scores}.",
        *(f"Note: {note.replace('scaled=True', '--scaled')}" for note in result.notes),
    ):
        typer.echo(textwrap.fill(line, width, subsequent_indent="  ", break_on_hyphens=False))
    typer.echo(f"\nReport: {written}")
    failed = _failed_checks(result, baseline, judging.checks)
    for line in failed:
        typer.echo(f"Failed check: {line}", err=True)
    if panel.failures or failed:
        raise typer.Exit(MODEL_FAILED if panel.failures else CHECK_FAILED)


def _failed_checks(result: Evaluation, baseline: str | None, checks: Sequence[str]) -> list[str]:
    failed = []
    if "miscalibrated" in checks:
        # The baseline is the yardstick, not what is being shipped, unless it is all there is.
        faults = result.verdicts[result.verdicts["verdict"].str.startswith(FAULT)]
        failed += list(faults["sentence"][(faults["model"] != baseline) | (len(result.panel.models) == 1)])
    if "worse" in checks and result.comparison:
        table = result.comparison.table
        worse = table[(table["baseline"] == baseline) & (table["difference"] > 0) & (table["p_adjusted"] < ALPHA)]
        failed += [f"{model} is worse than {baseline}." for model in worse["model"]]
    return failed
