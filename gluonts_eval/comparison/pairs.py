"""The `compare` verb: Diebold-Mariano tests between pairs of models."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from gluonts_eval.comparison import verdicts
from gluonts_eval.comparison.choice_of_loss import CustomLoss, Loss, choose_loss
from gluonts_eval.comparison.result import Comparison
from gluonts_eval.engine.grouping import By, Grouping
from gluonts_eval.engine.result import stacked
from gluonts_eval.engine.streaming import Arrays, Cells, Plan, Sums, require_panel, run
from gluonts_eval.engine.tally import Tally
from gluonts_eval.engine.wording import Style, evidence_notes, exclusion_notes, percent
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.panel.cases import name_case
from gluonts_eval.stats.arrays import Array, as_levels
from gluonts_eval.stats.diebold_mariano import ROUNDING
from gluonts_eval.stats.inference import ALPHA
from gluonts_eval.stats.multiplicity import ADJUSTMENTS, adjust_p_values, eliminate

Pairs = list[tuple[int, int]]


def compare(
    panel: Panel,
    *,
    baseline: str | None = None,
    loss: str | CustomLoss = "crps",
    by: By = None,
    across: str = "origins",
    scaled: bool = False,
    adjust: str = "holm",
    min_effect: float = 0.0,
    confidence: float = 0.9,
    levels: Sequence[float] | None = None,
    level: float = 0.9,
    below: float | None = None,
    above: float | None = None,
    executor: Executor | None = None,
) -> Comparison:
    """Test each model against `baseline`, or all pairs. A `difference` below zero favours the model.

    `loss` is "crps" (the fair one), "absolute", "squared", "pinball" (at `levels`), "interval" (at
    `level`), "tail" (`below` and `above` thresholds), "qlike", or a function of outcomes (case, step) and
    samples (case, step, sample). `scaled` divides it by each series' own scale. `adjust` is "holm",
    "bonferroni", "bh", "by" or "none", over all rows. `min_effect` is the smallest gain worth a switch, in the
    loss's units. `confidence` is that of the model confidence set in `.leaderboard`.
    """
    require_panel(panel)
    chosen = choose_loss(panel, loss, levels, level, below, above)
    pairs = pairs_of(panel, baseline)
    return run(
        panel, plan_comparison(panel, pairs, chosen, by, across, scaled, adjust, min_effect, confidence), executor
    )


def pairs_of(panel: Panel, baseline: str | None, *, every: bool = False) -> Pairs:
    """(model, baseline) positions: against `baseline`, or `every` pair with it second."""
    require_choice("baseline", baseline, (None, *panel.models))
    pairs = [(b, a) if panel.models[a] == baseline else (a, b) for a, b in combinations(range(len(panel.models)), 2)]
    return [pair for pair in pairs if every or baseline in (None, panel.models[pair[1]])]


def plan_comparison(
    panel: Panel,
    pairs: Pairs,
    loss: Loss,
    by: By = None,
    across: str = "origins",
    scaled: bool = False,
    adjust: str = "holm",
    min_effect: float = 0.0,
    confidence: float = 0.9,
) -> Plan[Comparison]:
    if not pairs:
        raise InputError(f'The panel has only "{panel.models[0]}". A comparison needs two models: see Panel.combine.')
    require_choice("adjust", adjust, ADJUSTMENTS)
    as_levels(confidence, "confidence")
    if not min_effect >= 0:
        raise InputError(f"min_effect is the size of a gain in the loss's units, so at least 0; got {min_effect}.")
    if scaled and (loss.power is None or not (panel.column("scale") > 0).any()):
        cause = f"{loss.name} has no known unit" if loss.power is None else "no series has a past that gives a scale"
        raise InputError(f"scaled=True cannot work: {cause}. Compare without it.")
    style = Style.of(panel)
    if scaled or loss.power != 1:
        style = replace(style, unit="", factor=1)
    name = f"scaled {loss.name}" if scaled else loss.name
    grouping = Grouping(panel, by, across)

    def finish(tallies: list[Tally]) -> Comparison:
        grouped, pooled, by_step, by_origin, by_item = tallies
        table, overall, steps = (
            pair_table(t, panel.models, pairs, adjust, min_effect) for t in (grouped, pooled, by_step)
        )
        board = _leaderboard(panel, pooled, confidence)
        notes = ([loss.note] if loss.note else []) + evidence_notes(panel, pooled) + _dominance(by_item, scaled)
        summary = verdicts.summary(table, overall, board, name, style, across, confidence) + notes
        seen = by_origin["cells"] > 0
        means = by_origin["loss"][seen] / by_origin["cells"][seen, None]
        losses = pd.DataFrame(means, pd.PeriodIndex(by_origin.units[seen], name="origin"), list(panel.models))
        summary += exclusion_notes(
            panel, pooled, "are missing, or have no past to scale by," if scaled else "are missing"
        )
        if grouping.by_step:
            overall = overall.drop(columns="win_rate")
        else:
            steps = steps.drop(columns="win_rate")
        return Comparison(
            table, tuple(summary), style, name, overall, steps, board, losses, panel.overlap, tuple(notes)
        )

    others = [
        Grouping(panel, None, across),
        Grouping(panel, "horizon", across),
        Grouping(panel),
        Grouping(panel, None, "items"),
    ]
    measure = partial(_measure, loss=loss, pairs=pairs, scaled=scaled, by_step=grouping.by_step)
    return Plan([Sums(measure, [grouping, *others])], finish)


def _measure(cells: Cells, loss: Loss, pairs: Pairs, scaled: bool, by_step: bool) -> Arrays:
    counted = np.isfinite(cells.observed) & (cells.scale > 0 if scaled else True)
    losses = np.stack([loss.of(cells, model) for model in cells.models], axis=-1)
    if scaled:
        losses = losses / cells.scale[..., None] ** loss.power
    losses[~counted] = 0
    if not np.isfinite(losses).all():
        row, step, model = np.argwhere(~np.isfinite(losses))[0]
        raise InputError(
            f'The {loss.name} of model "{cells.models[model]}" is {losses[row, step, model]} for '
            f"{name_case(cells.panel.contents.cases, row)}, step {cells.panel.about.steps[step]}. "
            "Choose a loss that is finite for every forecast."
        )
    arrays: Arrays = {"counted": counted, "loss": losses, **contests(losses, counted, pairs, by_step)}
    if loss.fair_pinball:
        arrays["doubt"] = np.stack([losses[..., k] * cells[m].pinball_doubt for k, m in enumerate(cells.models)], -1)
    return arrays


def contests(losses: Array, counted: Array, pairs: Pairs, by_step: bool) -> Arrays:
    """Wins over whole windows, or over cells when steps stay apart. A draw is half a win."""
    first, second = np.array(pairs).T
    weight = np.ones(counted.shape) if by_step else counted / np.maximum(counted.sum(axis=1, keepdims=True), 1)
    totals = losses if by_step else losses.sum(axis=1, keepdims=True)
    return {"contests": weight, "wins": (1 + np.sign(totals[..., second] - totals[..., first])) / 2 * weight[..., None]}


def pair_table(tally: Tally, models: Sequence[str], pairs: Pairs, adjust: str, min_effect: float) -> pd.DataFrame:
    first, second = np.array(pairs).T
    means = tally.mean(tally["loss"])
    test = tally.infer(tally["loss"][:, first] - tally["loss"][:, second])
    noise = ROUNDING * np.maximum(np.abs(means[:, first]), np.abs(means[:, second]))
    constant = test.error <= noise
    identical = constant & (np.abs(test.estimate) <= noise)
    test = test._replace(estimate=np.where(identical, 0, test.estimate), error=np.where(constant, 0, test.error))
    doubt = tally.mean(tally["doubt"]) if "doubt" in tally.sums else 0 * means
    proven = test.shrunk(doubt[:, first], doubt[:, second])
    p_values = np.select([identical, constant], [1, np.nan], proven.p_value())
    strictest = ALPHA if adjust == "none" else ALPHA / max(np.isfinite(p_values).sum(), 1)
    columns = {
        "difference": test.estimate,
        "ci_low": test.estimate - test.margin() - doubt[:, first],
        "ci_high": test.estimate + test.margin() + doubt[:, second],
        "statistic": np.select([identical, constant], [0, np.nan], proven.statistic()),
        "p_value": p_values,
        "p_adjusted": adjust_p_values(p_values, method=adjust),
        "verdict": np.where(constant & ~identical, verdicts.NO_VARIANCE, ""),
        "relative_gain": np.divide(
            -test.estimate, means[:, second], out=np.full(noise.shape, np.nan), where=means[:, second] > 0
        ),
        "win_rate": tally.mean(tally["wins"], tally["contests"]),
        "detectable": test.detectable(strictest),
        "loss": means[:, first],
        "baseline_loss": means[:, second],
    }
    sizes = {"n": tally.cells, "n_origins" if tally.times is not None else "n_items": tally.observed_units}
    table = stacked(
        tally.frame(
            {"model": models[a], "baseline": models[b]}, **{key: c[:, pair] for key, c in columns.items()}, **sizes
        )
        for pair, (a, b) in enumerate(pairs)
    )
    return table.assign(verdict=verdicts.decide(table, min_effect, across_items=tally.times is None))


def _leaderboard(panel: Panel, pooled: Tally, confidence: float) -> pd.DataFrame:
    slots, terms = pooled.observed_slots(0), int(pooled.terms[0])
    doubt = pooled.mean(pooled["doubt"])[0] if "doubt" in pooled.sums else np.zeros(len(panel.models))
    p_values = eliminate(pooled["loss"][slots].T, pooled["cells"][slots], terms, doubt) if terms else np.nan
    board = pd.DataFrame({"model": panel.models, "loss": pooled.mean(pooled["loss"])[0], "p_value": p_values})
    board.insert(0, "rank", board["loss"].rank(method="min").astype(int))
    board["in_confidence_set"] = ~(board["p_value"] <= 1 - confidence)
    return board.sort_values("rank", kind="stable", ignore_index=True)


def _dominance(by_item: Tally, scaled: bool) -> list[str]:
    totals = np.abs(by_item["loss"]).sum(axis=1)
    if len(totals) < 2 or totals.max() <= totals.sum() * (0.75 if len(totals) == 2 else 0.5):
        return []
    remedy = 'See by="item".' if scaled else "scaled=True gives each series an equal say."
    return [
        f"{by_item.units[totals.argmax()]} carries {percent(totals.max() / totals.sum(), 0)} of the loss, so this is "
        f"mostly about that series. {remedy}"
    ]
