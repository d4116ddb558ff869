"""The `compare` verb: whether one model really beats another."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare.pairs import (
    IF_UNRELATED,
    Losses,
    Pairs,
    Seeds,
    contests,
    p_values,
    pair_table,
    pairs_of,
    sentence,
)
from gluonts_eval.analysis.compare.result import Comparison
from gluonts_eval.engine.grouping import Across, Arrays, By
from gluonts_eval.engine.scope import Scope, exclusion_notes
from gluonts_eval.engine.streaming import Cells, Plan, Sums, run
from gluonts_eval.engine.tally import Tally
from gluonts_eval.errors import InputError, option, require_choice
from gluonts_eval.metrics.builtin import (
    POWERS,
    squared_error,
    value,
)
from gluonts_eval.metrics.loss import AnyLoss, Loss, choose_loss
from gluonts_eval.panel import Panel
from gluonts_eval.present.formats import Style, level_name, percent, some
from gluonts_eval.stats.arrays import Array, as_levels
from gluonts_eval.stats.inference import ALPHA
from gluonts_eval.stats.multiplicity import ADJUSTMENTS, adjust_p_values, eliminate

MOST_SENTENCES = 6


def compare(
    panel: Panel,
    *,
    baseline: str | None = None,
    loss: AnyLoss = "crps",
    by: By = None,
    across: Across = "auto",
    scaled: bool | None = None,
    adjust: str = "holm",
    min_effect: float = 0.0,
    confidence: float = 0.9,
    levels: Sequence[float] | None = None,
    level: float | None = None,
    below: float | None = None,
    above: float | None = None,
    executor: Executor | None = None,
) -> Comparison:
    """Diebold-Mariano tests between models, which allow for overlapping windows and series that move together.

    Args:
        panel: The forecasts of two models or more, and their outcomes.
        baseline: The model to test each other against. By default all pairs are tested.
        loss: A metric's name, such as "crps" (the fair one), "mase" or "wql"; a `Metric`; or a function of outcomes
            (case, step) and samples (case, step, sample).
        by: "horizon", "item", "origin", "regime", a name from `with_labels`, or a list of these.
        across: Where uncertainty comes from, as in `coverage`.
        scaled: Whether to divide the loss by each series' own scale. By default CRPS is, if series that are not
            returns differ widely in size.
        adjust: For the number of rows: "holm", "bonferroni", "bh", "by" or "none".
        min_effect: The smallest gain worth a switch, in the loss's units.
        confidence: Of the model confidence set in `.leaderboard`.
        levels: Of the quantiles that "pinball" or "wql" averages over.
        level: Of the interval that "interval" or "msis" judges.
        below: The lower threshold of "tail".
        above: Its upper threshold.
        executor: Shares the work among its workers.

    Returns:
        A row for each pair and group. A `difference` below zero favours the model.

    Raises:
        InputError: For one model alone, or a loss that some forecast cannot give or makes infinite.

    Examples:
        >>> ge.compare(panel, baseline="narrow").table[["model", "verdict"]]
          model verdict
        0  good  better
    """
    scope = Scope(panel, across)
    chosen = choose_loss(panel, loss, scaled, min_effect, levels=levels, level=level, below=below, above=above)
    pairs = pairs_of(panel.models, baseline)
    return run(panel, plan_comparison(scope, panel.models, pairs, chosen, by, adjust, min_effect, confidence), executor)


def plan_comparison(
    scope: Scope,
    models: Sequence[str],
    pairs: Pairs,
    loss: Loss,
    by: By = None,
    adjust: str = "holm",
    min_effect: float = 0.0,
    confidence: float = 0.9,
) -> Plan[Comparison]:
    if not pairs:
        raise InputError(f'The panel has only "{models[0]}". A comparison needs two models: see Panel.combine.')
    require_choice("adjust", adjust, ADJUSTMENTS)
    as_levels(confidence, "confidence")
    if not min_effect >= 0:
        raise InputError(f"min_effect is the size of a gain in the loss's units, so at least 0; got {min_effect}.")
    panel = scope.panel
    groupings = [*(scope.grouping(each) for each in (by, None, "horizon")), scope.each_series]
    style = Style.of(panel, groupings[0].by)
    style = style if loss.metric.unit == "target" and not loss.scaled else style.without_unit()
    tabulate = partial(_table, models=models, pairs=pairs, loss=loss, adjust=adjust, min_effect=min_effect)

    def finish(tallies: list[Tally]) -> Comparison:
        grouped, pooled, by_step, by_item = tallies
        overall, losses = tabulate(pooled), losses_of(pooled, models, loss)
        table = tabulate(grouped) if by else overall
        board = _leaderboard(losses, confidence)
        if loss.scaled:
            board["loss_unscaled"] = board["model"].map(
                dict(zip(models, mean_losses(pooled, loss, "other")[0], strict=True))
            )
        other_winner = _other_winner(pooled, models, loss, board["model"][0])
        lost = f"have no {loss.metric}"
        if pooled.missing[0] <= (panel.expected & np.isnan(panel.observed)).sum():
            lost = ""
        notes = (*loss.notes, *filter(None, [other_winner]), *_dominance(by_item, scope, loss))
        notes += scope.notes(pooled, overall["across"], lost)
        summary = (*_summary(table, overall, board, loss.name, style, confidence, scope), *notes)

        slots = pooled.origins.observed(0)
        origins = pooled.periods(slots, panel.origins.freq).rename("origin")
        weights = pooled["cells"][slots] * losses.weights[slots].sum() / pooled.cells[0]
        centred = losses.sums[slots] - np.outer(losses.weights[slots], losses.means[0])
        by_origin = pd.DataFrame(losses.means[0] + centred / weights[:, None], origins, list(models))
        parts = overall, board, _best_by_series(by_item, models, loss), by_origin, panel.overlap, other_winner
        left_out = tuple(exclusion_notes(panel, pooled, lost))
        return Comparison(
            table, summary, style, notes, loss.name, loss.metric, *parts, partial(tabulate, by_step), left_out=left_out
        )

    measure = partial(measure_losses, models=models, loss=loss, pairs=pairs, by_step=groupings[0].by_step)
    return Plan([Sums(measure, groupings)], finish)


def measure_losses(cells: Cells, models: Sequence[str], loss: Loss, pairs: Pairs, by_step: bool) -> Arrays:
    each = [loss.measure(cells, model) for model in models]
    losses, per, counted = (np.stack(part, axis=-1) for part in zip(*each, strict=True))
    arrays: Arrays = {"counted": counted.max(axis=-1), "per": per, "loss": losses}
    if POWERS[loss.metric.unit]:
        sizes = loss.sizes(cells)[..., None]
        arrays["other"] = losses * sizes if loss.scaled else losses / sizes
    if loss.metric.options.get("fair") and loss.metric.function is not squared_error:
        arrays["noise"] = np.stack([losses[..., k] * cells[m].pinball_noise for k, m in enumerate(models)], axis=-1)
    return arrays | contests(losses, arrays["counted"], pairs, by_step)


def losses_of(tally: Tally, models: Sequence[str], loss: Loss) -> Losses:
    """A root or a ratio is tested through each slot's first-order influence on it (the delta method)."""
    metric = loss.metric
    seeds = Seeds(*tally.between_seeds(partial(mean_losses, loss=loss), models)) if tally.trainings else None
    sums, per, cells = tally["loss"], tally["per"], tally["cells"][:, None]
    weights = per.mean(axis=1, keepdims=True)
    if metric.root or (per != weights).any():

        def total(values: Array) -> Array:
            return tally.total(values)[tally.slot_groups]

        def share(values: Array) -> Array:
            return np.divide(values, total(values), out=np.zeros(values.shape), where=total(values) != 0)

        exponent = 0.5 if metric.root else 1
        influence = exponent * share(sums) + (1 - exponent) * share(cells) - share(per)
        level = value(metric, total(sums), total(per), total(cells))
        level[np.isinf(level)] = np.nan
        sums = level * (weights + total(weights) * influence)
    noise = np.nan_to_num(tally.mean(tally["noise"], tally["loss"])) if "noise" in tally.sums else 0.0
    return Losses(tally, models, sums, weights[:, 0], noise, seeds)


def mean_losses(tally: Tally, loss: Loss, key: str = "loss") -> Array:
    """(group, model). Under "other" is the loss without scaling if it is scaled, and with it if not."""
    return value(loss.metric, tally.total(tally[key]), tally.total(tally["per"]), tally.cells[:, None])


def _table(
    tally: Tally, models: Sequence[str], pairs: Pairs, loss: Loss, adjust: str, min_effect: float
) -> pd.DataFrame:
    more = {}
    if loss.scaled:
        unscaled, (first, second) = mean_losses(tally, loss, "other"), np.array(pairs).T
        more = {"loss_unscaled": unscaled[:, first], "baseline_loss_unscaled": unscaled[:, second]}
    return pair_table(losses_of(tally, models, loss), pairs, adjust, min_effect, **more)


def _leaderboard(losses: Losses, confidence: float) -> pd.DataFrame:
    first, second = np.triu_indices(len(losses.models), 1)
    test, proven = losses.test(first, second)
    # A gap that never varies leaves no room for luck.
    evidence = np.where(test.error[0] == 0, 0, proven.p_value()[0])
    worse = np.ones((len(losses.models),) * 2)
    worse[first, second] = np.where(proven.estimate[0] > 0, evidence, 1)
    worse[second, first] = np.where(proven.estimate[0] < 0, evidence, 1)
    untested = np.isnan(test.df).all()
    board = pd.DataFrame({"model": losses.models, "loss": losses.means[0]})
    board.insert(0, "rank", board["loss"].rank(method="min", na_option="bottom").astype(int))
    board["p_value"] = np.nan if untested else eliminate(np.nan_to_num(worse, nan=1))
    board["in_confidence_set"] = (
        pd.array([None] * len(board), "boolean") if untested else board["p_value"] > 1 - confidence
    )
    return board.sort_values("rank", kind="stable", ignore_index=True)


def _best_by_series(by_item: Tally, models: Sequence[str], loss: Loss) -> pd.DataFrame:
    losses = losses_of(by_item, models, loss)
    means, groups = losses.means, np.arange(len(by_item.groups))
    best, second = np.argsort(means, axis=1, kind="stable")[:, :2].T
    own = np.take_along_axis(losses.sums, best[by_item.slot_groups, None], axis=1)
    test = by_item.infer(losses.sums - own, models, losses.weights)
    if losses.seeds is not None:
        variance, df = losses.seeds
        test = test.with_seeds((variance, df), (variance[groups, best, None], df[best, None]))
    slack = np.broadcast_to(means * losses.noise, means.shape)
    against_each = p_values(test, test.shrunk(slack, slack[groups, best, None]))
    against_each[groups, best] = 0
    # It must beat every other model, and any of the models could have come first.
    adjusted = adjust_p_values(np.minimum(against_each.max(axis=1) * len(models) / 2, 1))
    names, scored = np.array(models, object), by_item.cells > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        gain = 1 - means[groups, best] / means[groups, second]
    return by_item.groups.assign(
        best=np.where(scored, names[best], ""),
        runner_up=np.where(scored, names[second], ""),
        relative_gain=gain,
        p_adjusted=adjusted,
        clear_winner=pd.arrays.BooleanArray(adjusted < ALPHA, np.isnan(adjusted)),
    )


def _other_winner(pooled: Tally, models: Sequence[str], loss: Loss, leader: str) -> str:
    if "other" not in pooled.sums:
        return ""
    others = mean_losses(pooled, loss, "other")[0]
    if not others.min() < others[models.index(leader)] * (1 - 1e-9):
        return ""
    how = "Without scaling, where the largest series decide," if loss.scaled else "With an equal say for each series,"
    return f"{how} {models[others.argmin()]} leads in place of {leader}."


def _dominance(by_item: Tally, scope: Scope, loss: Loss) -> list[str]:
    items = by_item.groups["item"]
    totals = np.abs(by_item.total(by_item["loss"])).sum(axis=1)
    totals[items.isin(scope.panel.set_aside)] = 0
    if len(totals) - len(scope.panel.set_aside) < 2 or totals.max() <= totals.sum() * (
        0.75 if len(totals) == 2 else 0.5
    ):
        return []
    can_scale = loss.metric.unit != "none" and not loss.scaled
    remedy = f" {option('scaled', True)} gives each series an equal say." if can_scale else ""
    share = percent(totals.max() / totals.sum(), 0)
    return [f"{items[totals.argmax()]} carries {share} of the loss, so this is mostly about that series.{remedy}"]


def _summary(
    table: pd.DataFrame,
    overall: pd.DataFrame,
    board: pd.DataFrame,
    loss: str,
    style: Style,
    confidence: float,
    scope: Scope,
) -> list[str]:
    shown = overall
    if len(overall) > MOST_SENTENCES:
        leader = board["model"].iloc[0]
        shown = overall[(overall["model"] == leader) | (overall["baseline"] == leader)]
        shown = shown.loc[shown["difference"].abs().nsmallest(MOST_SENTENCES).index]
    sentences = [sentence(row, loss, style) for row in shown.itertuples()]
    if len(table) > len(shown) and (tested := table["p_adjusted"].count()):
        real = (table["p_adjusted"] < ALPHA).sum()
        sentences.append(
            f"Of the table's {len(table):,} rows, {tested:,} could be tested and {real:,} show a difference."
        )
    if len(board) > 2 and board["p_value"].notna().all():
        kept, proviso = (
            some(board["model"][board["in_confidence_set"]], 12),
            IF_UNRELATED if scope.across == "items" else "",
        )
        sentences.append(
            f"With {level_name(confidence)} confidence the best over these dates is among: {kept}{proviso}."
        )
    return sentences
