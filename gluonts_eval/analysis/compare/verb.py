"""The `compare` verb: whether one model really beats another."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare.pairs import (
    Losses,
    Pairs,
    Seeds,
    across_series,
    against_best,
    closest_in_words,
    contests,
    in_confidence_set,
    p_values,
    pair_table,
    pairs_of,
    verdict_on_leader,
)
from gluonts_eval.analysis.compare.result import Comparison
from gluonts_eval.engine.grouping import Across, Arrays, By, Grouping
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.streaming import Cells, Plan, Sums, run
from gluonts_eval.engine.tally import Tally
from gluonts_eval.errors import InputError, option, require_choice
from gluonts_eval.metrics.builtin import squared_error
from gluonts_eval.metrics.loss import AnyLoss, Loss, choose_loss
from gluonts_eval.metrics.metric import POWERS, value
from gluonts_eval.panel import Panel
from gluonts_eval.present.formats import Style, percent
from gluonts_eval.present.result import stacked
from gluonts_eval.stats.arrays import Array, as_levels
from gluonts_eval.stats.inference import ALPHA
from gluonts_eval.stats.multiplicity import ADJUSTMENTS, adjust_p_values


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
    confidence: float = 0.95,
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
        confidence: Of the set in `.leaderboard`, which holds the models that the best is not shown to beat.
        levels: Of the quantiles that "pinball" or "wql" averages over.
        level: Of the interval that "interval" or "msis" judges.
        below: The lower threshold of "tail".
        above: Its upper threshold.
        executor: Shares the work among its workers.

    Returns:
        A row for each pair and group. A `difference` below zero favours the model. Its `outcome` is "better" or
        "worse" where the test holds, and "ahead" or "behind" where that is shown only for these series and dates.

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
    plan = plan_comparison(scope, panel.models, pairs, chosen, by, adjust, min_effect, confidence, baseline)
    return run(panel, plan, executor)


def plan_comparison(
    scope: Scope,
    models: Sequence[str],
    pairs: Pairs,
    loss: Loss,
    by: By = None,
    adjust: str = "holm",
    min_effect: float = 0.0,
    confidence: float = 0.95,
    baseline: str | None = None,
) -> Plan[Comparison]:
    if not pairs:
        raise InputError(f'The panel has only "{models[0]}". A comparison needs two models: see Panel.combine.')
    require_choice("adjust", adjust, ADJUSTMENTS)
    as_levels(confidence, "confidence")
    if not min_effect >= 0:
        raise InputError(f"min_effect is the size of a gain in the loss's units, so at least 0; got {min_effect}.")
    panel = scope.panel
    groupings = [*(scope.grouping(each) for each in (by, None, "horizon")), scope.each_series]
    groups = groupings[0].by
    if groups and "item" not in groups and len(panel.items) > 1:
        groupings.append(Grouping(panel, [*groups, "item"], None))
    style = Style.of(panel, groups)
    style = style if loss.metric.unit == "target" and not loss.scaled else style.without_unit()
    tabulate = partial(
        _table, models=models, loss=loss, adjust=adjust, min_effect=min_effect, set_aside=panel.set_aside
    )

    def finish(tallies: list[Tally]) -> Comparison:
        grouped, pooled, by_step, by_item, *grouped_by_item = tallies
        overall, losses = tabulate(pooled, pairs, by_item), losses_of(pooled, models, loss)
        table = tabulate(grouped, pairs, *grouped_by_item) if by else overall
        every = pairs_of(models, None)
        # A pair that was asked for keeps the p-value that the table shows, and so its outcome.
        known = overall if len(pairs) == len(every) else _without_repeats(overall, tabulate(pooled, every, by_item))
        rivals = against_best(known)
        board = _leaderboard(rivals, confidence)
        if loss.scaled:
            board["loss_unscaled"] = board["model"].map(
                dict(zip(models, mean_losses(pooled, loss, "other")[0], strict=True))
            )
        leader = board["model"][0]
        other_winner = _other_winner(pooled, models, loss, leader)
        is_complete = pooled.missing[0] <= (panel.expected & np.isnan(panel.observed)).sum()
        tested = scope.notes(pooled, overall["across"], "" if is_complete else f"have no {loss.metric}")
        notes = (*loss.notes, *filter(None, [other_winner]), *_dominance(by_item, scope, loss), *tested.every)
        headline = (f"{leader} {verdict_on_leader(rivals, loss.name)}.", closest_in_words(next(rivals.itertuples())))
        slots = pooled.origins.observed(0)
        origins = pooled.periods(slots, panel.freq).rename("origin")
        weights = pooled["cells"][slots] * losses.weights[slots].sum() / pooled.cells[0]
        centred = losses.sums[slots] - np.outer(losses.weights[slots], losses.means[0])
        return Comparison(
            table,
            (*headline, *tested.headline),
            style,
            notes,
            left_out=tested.left_out,
            loss=loss.name,
            metric=loss.metric,
            overall=overall,
            leaderboard=board,
            rivals=rivals,
            by_series=_best_by_series(by_item, models, loss),
            losses=pd.DataFrame(losses.means[0] + centred / weights[:, None], origins, list(models)),
            baseline=baseline,
            overlap=panel.overlap,
            other_winner=other_winner,
            _by_horizon=partial(tabulate, by_step, pairs),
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
    seeds = None
    if tally.trainings:
        each = np.array([mean_losses(own, loss) for own in tally.trainings])
        seeds = Seeds(*tally.between_seeds(partial(mean_losses, loss=loss), models), each)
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
    tally: Tally,
    pairs: Pairs,
    by_item: Tally | None = None,
    *,
    models: Sequence[str],
    loss: Loss,
    adjust: str,
    min_effect: float,
    set_aside: Sequence[str],
) -> pd.DataFrame:
    """`by_item` is the same tally, with each group split into its series."""
    more, paired = {}, None
    if "wins" in tally.sums and tally["wins"].shape[1] == len(pairs):
        more["win_rate"] = tally.mean(tally["wins"], tally["contests"])
    if loss.scaled:
        unscaled, (first, second) = mean_losses(tally, loss, "other"), np.array(pairs).T
        more |= {"loss_unscaled": unscaled[:, first], "baseline_loss_unscaled": unscaled[:, second]}
    if by_item is not None:
        keys, groups = list(tally.groups), np.zeros(len(by_item.groups), int)
        if keys:
            groups = pd.MultiIndex.from_frame(tally.groups).get_indexer(pd.MultiIndex.from_frame(by_item.groups[keys]))
        groups[by_item.groups["item"].isin(set_aside)] = -1
        paired = across_series(mean_losses(by_item, loss), groups, len(tally.groups), pairs)
    return pair_table(losses_of(tally, models, loss), pairs, adjust, min_effect, paired, **more)


def _without_repeats(*tables: pd.DataFrame) -> pd.DataFrame:
    """Each pair's first row, whichever way round it stands."""
    table = stacked(tables)
    return table[~table[["model", "baseline"]].apply(frozenset, axis=1).duplicated()]


def _leaderboard(rivals: pd.DataFrame, confidence: float) -> pd.DataFrame:
    """The confidence set rests on the same tests as the outcomes, so the two cannot disagree."""
    leader = {
        "model": rivals["baseline"][0],
        "loss": rivals["baseline_loss"][0],
        "gap": 0.0,
        "outcome": "",
        "p_value": 1.0,
    }
    # A gap that never varies has no p-value, and leaves no room for luck.
    p_values = rivals["p_adjusted"].mask(rivals["p_adjusted"].isna() & (rivals["across"] != ""), 0)
    others = rivals[["model", "loss", "outcome"]].assign(gap=-rivals["relative_gain"], p_value=p_values)
    board = stacked([pd.DataFrame([leader]), others])
    board.insert(0, "rank", board["loss"].rank(method="min", na_option="bottom").astype(int))
    if p_values.isna().all():
        board["p_value"] = np.nan
    return board.assign(in_confidence_set=in_confidence_set(board["p_value"], confidence))


def _best_by_series(by_item: Tally, models: Sequence[str], loss: Loss) -> pd.DataFrame:
    losses = losses_of(by_item, models, loss)
    means, groups = losses.means, np.arange(len(by_item.groups))
    best, second = np.argsort(means, axis=1, kind="stable")[:, :2].T
    own = np.take_along_axis(losses.sums, best[by_item.slot_groups, None], axis=1)
    test = by_item.infer(losses.sums - own, models, losses.weights)
    if losses.seeds is not None:
        variance, df, _ = losses.seeds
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
