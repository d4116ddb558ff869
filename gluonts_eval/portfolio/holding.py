"""A weighted holding of items as one series, and each holding's share of its shortfall."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.engine.streaming import path_totals
from gluonts_eval.errors import InputError, as_amounts, name_some, option
from gluonts_eval.panel import Panel
from gluonts_eval.panel.cases import LABEL, PAST_COLUMNS, About, Contents, case_table
from gluonts_eval.panel.closures import as_marks, marked_cells
from gluonts_eval.panel.forecasts import InMemory, joined, trainings
from gluonts_eval.panel.subsets import CHUNK_VALUES_PER_MODEL, LEAST_WIDTH
from gluonts_eval.portfolio.coupling import TOO_LITTLE_PAST, Dependence, coupled_steps, is_joint, with_past
from gluonts_eval.present.formats import some, whole_in
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.copula import MOST_SPAN, in_ranks

# A larger log return would overflow, and a long and a short holding would then add up to NaN.
MOST_LOG_RETURN = 200
# The mean of exp() of a heavy tail is infinite, so a short's shortfall would never settle without a ceiling on paths.
LARGEST_RISE = np.log(10)


class Holding(NamedTuple):
    panel: Panel
    """One item, "portfolio"."""
    weights: dict[str, float]
    contributions: pd.DataFrame
    notes: tuple[str, ...]


def as_weights(weights: Mapping[Any, float], items: tuple[str, ...]) -> dict[str, float]:
    """The holdings that are not zero, in the order of their names."""
    held = as_amounts(option("weights"), weights)
    if unknown := [item for item in held if item not in items]:
        raise InputError(
            f"The panel has no item {name_some(map(repr, unknown))}. Choose from {name_some(items, 12)}. Cash needs no "
            "weight: it is what the others leave."
        )
    return {item: held[item] for item in sorted(held) if held[item]}


def simple_returns(log_returns: Array, unit: str, most: float = LARGEST_RISE) -> Array:
    """Log returns add up over time, but only simple returns add up over holdings."""
    whole = whole_in(unit)
    return whole * np.expm1(np.minimum(log_returns.astype(float) / whole, most))


def shortfall_parts(gains: Array, shares: Sequence[float]) -> Array:
    """From `gains` (..., holding, sample), the mean gains (share, ..., holding) in the worst draws of their sum.

    The draws are weighted as in `risk`, so the parts add up to its expected shortfall.
    """
    size = gains.shape[-1]
    count = min(size, int(max(shares) * (size + 1)) + 1)
    worst = gains.sum(axis=-2, keepdims=True).argsort(axis=-1)[..., :count]
    weights = np.clip(np.array(shares)[:, None] * (size + 1) - np.arange(1, count + 1), 0, 1)
    weights[weights[:, 0] == 0, 0] = 1
    parts = np.take_along_axis(gains, worst, axis=-1) @ weights.T / weights.sum(axis=1)
    return np.moveaxis(parts, -1, 0)


def require_joint(panel: Panel, weights: Mapping[str, float]) -> None:
    panel = panel.select(items=weights)
    for name, model in panel.forecasts.items():
        if model.form.kind != "samples":
            raise InputError(
                f'Model "{name}" gives {model.form}, and a portfolio needs samples. Leave it out with select(models=).'
            )
        if len(weights) > 1 and coupled_steps(model) is None and not is_joint(panel, name):
            raise InputError(
                f'Model "{name}" drew the items\' paths apart. Adding them would treat the assets as independent, '
                "and understate the risk of assets that fall together. Join them first, with couple(panel)."
            )


def holdings_of(
    panel: Panel, weights: dict[str, float], shares: Mapping[float, float], each_step: bool = True
) -> list[Holding]:
    """The portfolio under each model that gives samples: step by step and, with paths, over the whole horizon."""
    sampled = [name for name, form in panel.forms.items() if form.kind == "samples"]
    if not sampled:
        raise InputError(f"A portfolio needs samples, and no model here gives any. Leave out {option('weights')}.")
    own = with_past(panel.select(models=sampled, items=weights))
    has_total = own.summable and any(form.paths for form in own.forms.values())
    views = [own] * (each_step or not has_total) + ([path_totals(own)] if has_total else [])
    return [hold(view, weights, shares) for view in views]


def hold(panel: Panel, weights: dict[str, float], shares: Mapping[float, float], upper: bool = False) -> Holding:
    """The portfolio of a panel of samples. Those that were drawn apart are coupled, each step or sum on its own.

    `shares` are the tails, by VaR level, whose shortfall at the last sum, or over all single steps, is shared out.
    """
    items, amounts = tuple(weights), np.array(list(weights.values()))
    panel = with_past(panel.select(items=items))
    apart = [name for name in panel.models if len(items) > 1 and not is_joint(panel, name)]
    dependence = Dependence(panel) if apart else None
    panel = _whole_windows(panel, items, dependence)
    about, origins, steps = panel.about, panel.origins, np.array(panel.about.steps)

    # From here on, arrays are (origin, holding, step, ...). A holding whose market is closed does not move.
    trading = panel.expected.reshape(len(origins), len(items), -1)
    outcomes = _gains(panel.observed.reshape(*trading.shape, 1), trading, amounts, about, MOST_LOG_RETURN)
    observed = outcomes.sum(axis=1)[..., 0]
    lengths = panel.column("length").to_numpy().reshape(len(origins), -1).min(axis=1)
    observed[~trading.any(axis=1) | (steps > lengths[:, None])] = np.nan
    judged = np.isfinite(observed) & ((steps == steps[-1]) | (not about.cumulative))
    sign = -1 if upper else 1

    forecasts, rows = {}, []
    for name, model in panel.forecasts.items():
        sums = np.empty((model.seeds, *observed.shape, model.form.width))
        parts = np.zeros((len(shares), len(items)))
        for seed, block, values in _blocks(panel, name, len(items)):
            if dependence is not None and name in apart:
                values = _coupled(values, origins.asi8[block], items, about, coupled_steps(model), dependence)
            gains = _gains(values, trading[block], amounts, about)
            sums[seed, block] = gains.sum(axis=1)
            cells = gains.swapaxes(1, 2)[judged[block]]
            parts += sign * shortfall_parts(sign * cells, list(shares.values())).sum(axis=1)
        for (level, share), own in zip(shares.items(), parts / (model.seeds * max(judged.sum(), 1)), strict=True):
            known = own if judged.any() and not model.form.lacks(share) else np.full(len(items), np.nan)
            columns = {"item": items, "weight": amounts, "es": known, "share": known / (known.sum() or np.nan)}
            rows.append(pd.DataFrame({"model": name, "level": level, **columns}))
        # Simple returns do not add up over steps, and steps that were coupled one by one are no path.
        paths = model.form.paths and name not in apart and not about.is_return
        forecasts[name] = replace(
            model,
            form=replace(model.form, joint=False, paths=paths, members=1 if name in apart else model.form.members),
            source=joined([InMemory(own) for own in sums]),
        )
    contents = Contents(_cases(panel, amounts, lengths), observed, forecasts, replace(about, recent={}))
    return Holding(Panel(contents), weights, pd.concat(rows, ignore_index=True), (_note(weights, about),))


def _whole_windows(panel: Panel, items: tuple[str, ...], dependence: Dependence | None) -> Panel:
    """The windows at which a portfolio can be forecast, by origin and then by item. The rest are counted."""
    cases, excluded = panel.contents.cases, dict(panel.about.excluded)
    origins, counts = np.unique(cases["origin"].array.asi8, return_counts=True)
    complete = counts == len(items)
    known = np.array([dependence is None or dependence.is_known(origin, items) for origin in origins])
    late = [item for item in items if (cases["item"] == item).sum() < len(origins)]
    lacking = f"there is no forecast of {some(late)}" if late else ""
    reasons = {why: int(lost.sum()) for why, lost in {lacking: ~complete, TOO_LITTLE_PAST: complete & ~known}.items()}
    reasons = {why: count for why, count in reasons.items() if count}
    if not (complete & known).any():
        raise InputError(
            f"The portfolio has no window: {', or '.join(reasons)}. Give the holdings the same origins and a history."
        )
    order = np.lexsort([cases["item"].to_numpy(), cases["origin"].array.asi8])
    kept = panel.take(order[(complete & known).repeat(counts)])
    return kept.changed(excluded=excluded | reasons)


def _blocks(panel: Panel, model: str, holdings: int) -> Iterator[tuple[int, Array, Array]]:
    """Each training's number, some origins' positions, and their samples (origin, holding, step, sample)."""
    forecasts, count = panel.forecasts[model], len(panel) // holdings
    size = holdings * len(panel.about.steps) * max(forecasts.form.width, LEAST_WIDTH)
    for block in np.array_split(np.arange(count), min(count, 1 + count * size // CHUNK_VALUES_PER_MODEL)):
        rows = np.arange(block[0] * holdings, (block[-1] + 1) * holdings)
        for seed, source in enumerate(trainings(forecasts.source)):
            values = source.take(rows).read()
            yield seed, block, values.reshape(len(block), holdings, *values.shape[1:])


def _coupled(
    values: Array, origins: Array, items: tuple[str, ...], about: About, done: int | None, dependence: Dependence
) -> Array:
    """Each step or sum in the order that joins it. The sum of `done` steps has that order already."""
    steps = np.array(about.steps)
    columns = np.flatnonzero((steps != done) | ((steps > 1) & (not about.cumulative)))
    spans = np.minimum(steps[columns], MOST_SPAN) if about.cumulative else np.ones(len(columns), int)
    values = values.copy()
    for own, origin in zip(values, origins.tolist(), strict=True):
        for span in np.unique(spans).tolist():
            ranks = dependence.copula(origin, items, span).ranks(own.shape[-1], origin)
            chosen = columns[spans == span]
            own[:, chosen] = in_ranks(own[:, chosen], ranks[:, None])
    return values


def _gains(values: Array, trading: Array, amounts: Array, about: About, most: float = LARGEST_RISE) -> Array:
    moves = simple_returns(values, about.unit, most) if about.is_return else values.astype(float)
    return np.where(trading[..., None], moves * amounts[:, None, None], 0)


def _cases(panel: Panel, amounts: Array, lengths: Array) -> pd.DataFrame:
    cases, slots = panel.contents.cases, np.arange(len(lengths)).repeat(len(amounts))
    sizes = np.tile(np.abs(amounts), len(lengths))
    past = cases[PAST_COLUMNS].mul(sizes, axis=0).groupby(slots).sum(min_count=1).to_numpy()
    table = case_table("portfolio", panel.origins, past, lengths)
    for name in cases.columns[cases.columns.str.startswith(LABEL) | (cases.columns == "regime")]:
        labels = cases[name].groupby(slots)
        table[name] = labels.first().where(labels.nunique() == 1, "mixed").to_numpy()
    if "closed" in cases:
        closed = (
            marked_cells(cases, "closed", panel.about.steps[-1]).reshape(len(lengths), len(amounts), -1).all(axis=1)
        )
        table["closed"] = as_marks(np.asarray(closed))
    sizes = (cases["usual_size"] * sizes).groupby(slots).sum().to_numpy()
    return table.assign(usual_size=sizes, is_flat=False, is_whole=False)


def _note(weights: Mapping[str, float], about: About) -> str:
    holdings = some([f"{weight:,.6g} of {item}" for item, weight in weights.items()], 8)
    if not about.is_return:
        return f"The portfolio is {holdings}."
    return (
        f"The portfolio is {holdings}; the rest is cash. It is held from the origin for a sum, and restored for each "
        "single step. Its figures are simple returns, not log returns."
    )
