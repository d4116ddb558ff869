"""The end of every command: the report, the verdict in the terminal, and the exit status."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import typer

from gluonts_eval.analysis.compare.pairs import WORSE
from gluonts_eval.checks.findings import has_failed
from gluonts_eval.cli import catalogue, options
from gluonts_eval.errors import InputError, name_some, require_choice
from gluonts_eval.metrics.metric import Metric
from gluonts_eval.panel import Panel
from gluonts_eval.panel.pooling import POOL, pool, require_members
from gluonts_eval.present.terminal import show
from gluonts_eval.recalibration.methods import METHODS
from gluonts_eval.reporting import report
from gluonts_eval.store.files import write_atomically
from gluonts_eval.verdicts.evaluate import evaluate
from gluonts_eval.verdicts.evaluation import Evaluation

MODEL_FAILED, BAD_INPUT, CHECK_FAILED, STALE_DATA = 1, 2, 3, 4
CHECKS = ("miscalibrated", "worse")


@dataclass(frozen=True)
class Judging:
    """The options that shape the verdict, and not the forecasts."""

    baseline: str | None = None
    metrics: Sequence[Metric] = ()
    scaled: bool | None = None
    method: str | None = None
    checks: Sequence[str] = ()
    weights: Mapping[str, float] | None = None
    var_levels: Sequence[float] = ()
    pool: Sequence[str] = ()

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Judging":
        """From a command's options, by name."""
        return cls(
            given["baseline"],
            [catalogue.metric(text) for text in given["metrics"] or []],
            given["scaled"],
            given["recalibrate"],
            options.listed(given["fail_on"]),
            options.named_amounts("--portfolio", given["portfolio"], "BTC=0.6,ETH=0.4") or None,
            options.var_levels(given["var_levels"]),
            options.listed(given["pool"]),
        )

    def checked(self, models: Sequence[str], items: Sequence[str], is_return: bool) -> "Judging":
        """With its defaults filled in. Called before any training, so that a typo costs nothing."""
        if not is_return and (self.weights or self.var_levels):
            raise InputError("--portfolio and --var-level are for returns, and these values are not. Leave them out.")
        if unknown := [name for name in self.weights or () if name not in items]:
            raise InputError(f"--portfolio names {name_some(unknown)}. Choose from {name_some(items, 20)}.")
        for check in self.checks:
            require_choice("--fail-on", check, CHECKS)
        require_choice("--recalibrate", self.method, (None, *METHODS))
        require_members(self.pool, models)
        models = [*models, POOL] if self.pool else models
        require_choice("--baseline", self.baseline, (None, *models))
        baseline = self.baseline or catalogue.baseline_among(models)
        if "worse" in self.checks and (baseline is None or len(models) < 2):
            raise InputError("--fail-on worse needs a baseline and another model. Name one with --baseline.")
        return replace(self, baseline=baseline)


def conclude(panel: Panel, page: Path, judging: Judging, executor: Executor | None) -> None:
    if judging.pool and set(judging.pool) <= set(panel.models):
        panel = pool(panel, judging.pool)
    baseline = judging.baseline if judging.baseline in panel.models else None
    losses = [metric for metric in judging.metrics if not metric.signed]
    ranking = losses[0] if losses and losses[0].name != "crps" else "crps"
    result = evaluate(
        panel,
        baseline=baseline,
        loss=ranking,
        metrics=judging.metrics,
        scaled=judging.scaled,
        recalibrate=judging.method,
        weights=judging.weights,
        var_levels=judging.var_levels or None,
        executor=executor,
    )
    written = report(result, page)
    metrics: list[Any] = [result.scores.brief(result.scores.asked), ""] if result.scores.asked else []
    show("", *result.blocks("the report"), "", *metrics, f"Report: {written}")

    failed = _failed_checks(result, baseline, judging.checks)
    for line in failed:
        show(f"Failed check: {line}", error=True)
    if panel.failures or failed:
        raise typer.Exit(MODEL_FAILED if panel.failures else CHECK_FAILED)


def emit_json(path: Path | None, text: str) -> bool:
    """Returns whether the terminal is still free for text."""
    if path == Path("-"):
        typer.echo(text)
        return False
    if path:
        write_atomically(path, text.encode())
    return True


def _failed_checks(result: Evaluation, baseline: str | None, checks: Sequence[str]) -> list[str]:
    failed = []
    if "miscalibrated" in checks:
        # The baseline is the yardstick, not what is being shipped, unless it is all there is.
        faults, alone = result.verdicts[has_failed(result.verdicts)], result.verdicts["model"].nunique() == 1
        failed += list(faults["sentence"][(faults["model"] != baseline) | alone])
        alarms = result.monitor.table[result.monitor.table["alarm"]]
        for alarm in alarms[(alarms["model"] != baseline) | alone].itertuples():
            failed.append(f"{alarm.model} is in alarm: {alarm.finding}.")
    if "worse" in checks and result.comparison:
        table = result.comparison.table
        worse = table[(table["baseline"] == baseline) & (table["outcome"] == WORSE)]
        failed += [f"{model} is worse than {baseline}." for model in worse["model"]]
    return failed
