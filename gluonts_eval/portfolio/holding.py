"""A weighted holding of items as one series, and each holding's share of its shortfall."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.engine.streaming import in_order, path_totals
from gluonts_eval.errors import InputError, as_amounts, name_some, option
from gluonts_eval.panel import Panel
from gluonts_eval.panel.cases import LABEL, PAST_COLUMNS, About, Contents, case_table
from gluonts_eval.panel.closures import as_marks, marked_cells
from gluonts_eval.panel.forecasts import InMemory, joined, take_rows, trainings
from gluonts_eval.panel.subsets import CHUNK_VALUES, LEAST_WIDTH
from gluonts_eval.portfolio.coupling import TOO_LITTLE_PAST, Dependence, coupled_steps, is_joint, with_past
from gluonts_eval.present.formats import some, whole_in
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.copula import MOST_SPAN, in_ranks, require_few

# A larger log return would overflow, and a long and a short holding would then add up to NaN.
MOST_LOG_RETURN = 200
# The mean of exp() of a heavy tail is infinite, so a short's shortfall would never settle without a ceiling on paths.
LARGEST_RISE = np.log(10)
Shares = Mapping[float, float]


class Valued(NamedTuple):
    """The portfolio under one model."""

    origins: Array
    draws: Array
    """(origin, seed, step, sample)"""
    parts: Array
    """(origin, share, holding): of the shortfall, summed over the steps that are judged."""


Valuations = Mapping[tuple[bool, str], Valued]
"""By whether it is of the horizon's sum, and by model."""


class Holding(NamedTuple):
    panel: Panel
    """One item, "portfolio"."""
    weights: dict[str, float]
    contributions: pd.DataFrame
    notes: tuple[str, ...]
    valuations: Valuations
    dependence: Dependence | None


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
    moves = log_returns / whole
    np.expm1(np.minimum(moves, float(most), out=moves), out=moves)
    moves *= whole
    return moves


def shortfall_parts(gains: Array, shares: Sequence[float]) -> Array:
    """From `gains` (..., holding, sample), the mean gains (share, ..., holding) in the worst draws of their sum.

    The draws are weighted as in `risk`, so the parts add up to its expected shortfall.
    """
    size = gains.shape[-1]
    count = min(size, int(max(shares) * (size + 1)) + 1)
    total = gains.sum(axis=-2, keepdims=True)
    worst = total.argpartition(count - 1)[..., :count]
    worst = np.take_along_axis(worst, np.take_along_axis(total, worst, axis=-1).argsort(), axis=-1)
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
    panel: Panel,
    weights: dict[str, float],
    shares: Shares,
    each_step: bool = True,
    executor: Executor | None = None,
    earlier: Holding | None = None,
) -> list[Holding]:
    """The portfolio under each model that gives samples: step by step and, with paths, over the whole horizon."""
    sampled = [name for name, form in panel.forms.items() if form.kind == "samples"]
    if not sampled:
        raise InputError(f"A portfolio needs samples, and no model here gives any. Leave out {option('weights')}.")
    own = panel.select(models=sampled, items=weights)
    has_total = own.summable and any(form.paths for form in own.forms.values())
    totals = [False] * (each_step or not has_total) + [True] * has_total
    return hold(own, weights, shares, totals, executor=executor, earlier=earlier)


def hold(
    panel: Panel,
    weights: dict[str, float],
    shares: Shares,
    totals: Sequence[bool] = (False,),
    upper: bool = False,
    executor: Executor | None = None,
    earlier: Holding | None = None,
) -> list[Holding]:
    """The portfolio of a panel of samples. Those that were drawn apart are coupled, each step or sum on its own.

    There is one for each of the `totals`, which say whether it is of the horizon's sum or of the panel as it is.
    `shares` are the tails, by VaR level, whose shortfall at the last sum, or over all single steps, is shared out.
    The raw models of an `earlier` call, which had these windows among its own, are not valued again, nor are its
    copulas fitted again.
    """
    items, amounts = tuple(weights), np.array(list(weights.values()))
    panel = panel.select(items=items)
    apart = [name for name in panel.models if len(items) > 1 and not is_joint(panel, name)]
    require_few(len(items) if apart else 0)
    panel = with_past(panel)
    dependence = ((earlier and earlier.dependence) or Dependence(panel)) if apart else None
    panel = _whole_windows(panel, items, dependence)
    valuation = _Valuation(items, amounts, list(shares.values()), -1 if upper else 1, apart, dependence)
    known = _at_origins(earlier.valuations, panel) if earlier else {}
    new = [name for name in panel.models if name not in {model for _, model in known}]
    valued, holdings = known | (valuation.of_panel(panel.select(models=new), totals, executor) if new else {}), []
    for total in totals:
        view = path_totals(panel) if total else panel
        observed, judged, lengths = valuation.outcomes(view)
        forecasts, rows = {}, []
        for name, model in view.forecasts.items():
            _, draws, parts = valued[total, name]
            for (level, share), own in zip(shares.items(), parts.sum(axis=0) / max(judged.sum(), 1), strict=True):
                es = own if judged.any() and not model.form.lacks(share) else np.full(len(items), np.nan)
                columns = {"item": items, "weight": amounts, "es": es, "share": es / (es.sum() or np.nan)}
                rows.append(pd.DataFrame({"model": name, "level": level, **columns}))
            # Simple returns do not add up over steps, and steps that were coupled one by one are no path.
            paths = model.form.paths and name not in apart and not view.about.is_return
            form = replace(model.form, joint=False, paths=paths, members=1 if name in apart else model.form.members)
            source = joined([InMemory(own) for own in draws.swapaxes(0, 1)])
            forecasts[name] = replace(model, form=form, source=source)
        contents = Contents(_cases(view, amounts, lengths), observed, forecasts, replace(view.about, recent={}))
        notes = (_note(weights, view.about),)
        holdings.append(
            Holding(Panel(contents), weights, pd.concat(rows, ignore_index=True), notes, valued, dependence)
        )
    return holdings


def _at_origins(valuations: Valuations, panel: Panel) -> dict[tuple[bool, str], Valued]:
    raw, found = [name for name, model in panel.forecasts.items() if not model.repair], {}
    for (total, name), own in valuations.items():
        if name in raw:
            rows = own.origins.searchsorted(panel.origins.asi8)
            found[total, name] = Valued(*(take_rows(values, rows) for values in own))
    return found


@dataclass(frozen=True)
class _Valuation:
    """For panels that are ordered by origin and then by item. Its arrays are (origin, holding, step, ...)."""

    items: tuple[str, ...]
    amounts: Array
    shares: list[float]
    sign: int
    apart: list[str]
    dependence: Dependence | None

    def outcomes(self, panel: Panel) -> tuple[Array, Array, Array]:
        """The portfolio's gains (origin, step), those whose shortfall is shared out, and each window's length."""
        steps, trading = np.array(panel.about.steps), self._by_origin(panel.expected)
        observed = self._gains(panel, self._by_origin(panel.observed[..., None]), MOST_LOG_RETURN).sum(axis=1)[..., 0]
        lengths = self._by_origin(panel.column("length").to_numpy()).min(axis=1)
        observed[~trading.any(axis=1) | (steps > lengths[:, None])] = np.nan
        return observed, np.isfinite(observed) & ((steps == steps[-1]) | (not panel.about.cumulative)), lengths

    def of_panel(
        self, panel: Panel, totals: Sequence[bool], executor: Executor | None
    ) -> dict[tuple[bool, str], Valued]:
        light, origins, valued = panel.changed(recent={}), panel.origins.asi8, {}
        tasks = ((light.take(rows), totals) for rows in _blocks(panel))
        # Each block is put in its place as it comes, so that the draws are never held twice.
        for block in in_order(self._of_block, tasks, executor):
            for key, piece in block.items():
                if key not in valued:
                    valued[key] = Valued(*(np.empty((len(origins), *own.shape[1:]), own.dtype) for own in piece))
                for whole, own in zip(valued[key], piece, strict=True):
                    whole[origins.searchsorted(piece.origins)] = own
        return valued

    def _of_block(self, block: Panel, totals: Sequence[bool]) -> Valuations:
        block = block.in_memory()
        views = {total: self._of_models(path_totals(block) if total else block) for total in totals}
        return {(total, name): own for total, models in views.items() for name, own in models.items()}

    def _of_models(self, panel: Panel) -> dict[str, Valued]:
        judged, origins, found = self.outcomes(panel)[1], panel.origins.asi8.tolist(), {}

        @cache
        def ranks(span: int, samples: int) -> list[Array]:
            assert self.dependence is not None
            return [self.dependence.copula(origin, self.items, span).ranks(samples, origin) for origin in origins]

        for name, model in panel.forecasts.items():
            sums, parts = [], np.zeros((*judged.shape, len(self.shares), len(self.items)))
            for source in trainings(model.source):
                values = source.read()
                if name in self.apart:
                    values = _coupled(values, panel.about, coupled_steps(model), ranks)
                gains = self._gains(panel, self._by_origin(values))
                sums.append(gains.sum(axis=1))
                cells = self.sign * gains.swapaxes(1, 2)[judged]
                parts[judged] += self.sign * shortfall_parts(cells, self.shares).swapaxes(0, 1) / model.seeds
            found[name] = Valued(panel.origins.asi8, np.stack(sums, axis=1), parts.sum(axis=1))
        return found

    def _by_origin(self, values: Array) -> Array:
        return values.reshape(-1, len(self.items), *values.shape[1:])

    def _gains(self, panel: Panel, values: Array, most: float = LARGEST_RISE) -> Array:
        moves = simple_returns(values, panel.about.unit, most) if panel.about.is_return else values.astype(float)
        moves *= self.amounts.astype(moves.dtype)[:, None, None]
        # A holding whose market is closed does not move.
        moves[~self._by_origin(panel.expected)] = 0
        return moves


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


def _blocks(panel: Panel) -> list[Array]:
    """The rows of a few origins at a time."""
    widths = sum(max(model.form.width, LEAST_WIDTH) * model.seeds for model in panel.forecasts.values())
    rows = np.arange(len(panel)).reshape(len(panel.origins), -1)
    count = min(len(rows), 1 + panel.observed.size * widths // CHUNK_VALUES)
    return [block.ravel() for block in np.array_split(rows, count)]


def _coupled(values: Array, about: About, done: int | None, ranks: Callable[[int, int], list[Array]]) -> Array:
    """Each step or sum of `values` (case, step, sample) in the order that joins it. That of `done` steps has it."""
    steps = np.array(about.steps)
    columns = np.flatnonzero((steps != done) | ((steps > 1) & (not about.cumulative)))
    spans = np.minimum(steps[columns], MOST_SPAN) if about.cumulative else np.ones(len(columns), int)
    values = values.copy()
    for span in np.unique(spans).tolist():
        chosen = columns[spans == span]
        values[:, chosen] = in_ranks(values[:, chosen], np.concatenate(ranks(span, values.shape[-1])))
    return values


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
