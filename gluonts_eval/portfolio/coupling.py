"""The `couple` verb: joint paths from separate ones, by how the series had moved together before each origin."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gluonts_eval.engine.streaming import require_panel
from gluonts_eval.errors import InputError
from gluonts_eval.panel import Panel
from gluonts_eval.panel.forecasts import Derived, Forecasts
from gluonts_eval.present.formats import plural
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.copula import FEWEST_PAST, MOST_PAST, Copula, fit_copula, is_enough, order_by_rank, require_few

# With a long past, the dependence is learnt again only once this many more steps are known.
REFIT_STEPS = 24
COUPLED = (
    "Reordered so that the series' sums over the horizon move together. For a portfolio, give weights= to risk() or "
    "evaluate(), which join single steps too."
)
TOO_LITTLE_PAST = f"fewer than {FEWEST_PAST} earlier steps show how the series move together"


def couple(panel: Panel) -> Panel:
    """Join the paths that a model drew for each series alone, so that a portfolio of them can be judged.

    Each series keeps its own paths, whole. They are put in another order, so that their sums over the horizon move
    together as the series did before each origin, in large moves too. No one order can do that for every single step
    as well, so `risk(weights=)` and `evaluate(weights=)` join each step, or shorter sum, that they judge.

    Args:
        panel: Forecasts of several series from the same origins. Models that drew the series together, or that give
            no samples, stay as they are.

    Returns:
        A panel of the same cases. Forecasts are read and reordered only when a verb needs them.

    Raises:
        InputError: If no model gives samples, no origin has enough of a past, or one has over 500 series.

    Examples:
        >>> joint = ge.couple(panel)
        >>> ge.risk(joint.total(), weights={"A": 0.6, "B": -0.4}).contributions["item"].unique().tolist()
        ['A', 'B']
    """
    require_panel(panel)
    if all(form.kind != "samples" for form in panel.forms.values()):
        raise InputError("Only samples can be coupled, and no model here gives any. Forecast with sample paths.")
    apart = [name for name, form in panel.forms.items() if form.kind == "samples" and not is_joint(panel, name)]
    if not apart:
        return panel
    require_few(panel.column("origin").value_counts().max())
    panel, steps = with_past(panel), panel.about.steps
    dependence, origins = Dependence(panel), panel.column("origin").array.asi8
    windows = pd.Series(origins).groupby(origins).indices
    items, width = panel.column("item").to_numpy(), max(map(len, windows.values()))
    loadings, df, unknown = np.zeros((len(panel), width)), np.empty(len(panel)), 0
    for origin, rows in windows.items():
        rows = rows[np.argsort(items[rows])]
        copula = dependence.copula(origin, tuple(items[rows]), steps[-1])
        loadings[rows, : len(rows)], df[rows] = copula
        unknown += len(rows) > 1 and not dependence.is_known(origin, tuple(items[rows]))
    if unknown and not any(is_enough(dependence.past(max(windows), (item,))) for item in panel.items):
        raise InputError(f"Nothing can be coupled: {TOO_LITTLE_PAST}. Build the panel with history=, and sum it later.")

    notes = [COUPLED]
    if unknown:
        notes.append(f"In {plural(unknown, 'window')} some series stay apart, because {TOO_LITTLE_PAST}.")
    counted = panel.expected
    if panel.about.cumulative:
        counted = np.broadcast_to(np.array(steps) == steps[-1], counted.shape)
    is_whole = panel.about.cumulative or steps[-1] == len(steps)
    forecasts = dict(panel.forecasts)
    for name in apart:
        model = forecasts[name]
        forecasts[name] = replace(
            model,
            form=replace(model.form, joint=False, members=1),
            source=Derived(model.source, _reordered, (counted, loadings, df, origins)),
            notes=tuple(dict.fromkeys([*notes, *model.notes])),
            record={**model.record, "coupled": steps[-1] if is_whole else 0},
        )
    return panel.changed(forecasts=forecasts)


def coupled_steps(model: Forecasts) -> int | None:
    """How many first steps make the sum that `couple` joined; None if it has not seen the model."""
    return model.record.get("coupled")


def is_joint(panel: Panel, model: str) -> bool:
    """Whether the model itself drew all of the panel's series together."""
    return panel.forms[model].joint and len(panel.rows_by("group", "origin")) == len(panel.origins)


def _reordered(values: Array, counted: Array, loadings: Array, df: Array, origins: Array) -> Array:
    """An origin's draws depend on nothing but the origin, so each case can be read alone."""
    ranks = np.empty((len(values), values.shape[-1]), int)
    for origin, rows in pd.Series(origins).groupby(origins).indices.items():
        ranks[rows] = Copula(loadings[rows], df[rows[0]]).ranks(values.shape[-1], origin)
    order = order_by_rank(values.sum(axis=1, dtype=float, where=counted[..., None]), ranks)
    return np.take_along_axis(values, order[:, None], axis=-1)


def with_past(panel: Panel) -> Panel:
    """The same panel, in which a series without a history has its earlier outcomes for one."""
    about, origins, recent = panel.about, panel.column("origin").array, dict(panel.about.recent)
    steps, outcomes = np.array(about.steps), panel.observed
    if about.cumulative:
        single = np.diff(steps, prepend=0) == 1
        steps, outcomes = steps[single], np.diff(outcomes, prepend=0)[:, single]
    for item, rows in panel.rows_by("item").items():
        if item not in recent or not len(recent[item][1]):
            first = origins.asi8[rows].min()
            starts = (origins.asi8[rows] - first) // origins.freq.n
            values, seen = np.full(starts.max() + about.steps[-1], np.nan), np.isfinite(outcomes[rows])
            values[(starts[:, None] + steps - 1)[seen]] = outcomes[rows][seen]
            recent[item] = int(first), values[: starts.max()]
    return panel.changed(recent=recent)


class Dependence:
    """How a panel's series had moved together, as known at each origin (an ordinal)."""

    def __init__(self, panel: Panel) -> None:
        histories = {item: panel.history(item).dropna() for item in panel.items}
        table = pd.DataFrame({item: own.set_axis(own.index.asi8) for item, own in histories.items()}).sort_index()
        self._times, self._values = table.index.to_numpy(), table.to_numpy(float)
        self._delay = panel.about.lead_time * panel.freq.n
        self._lags = [] if panel.about.is_return else sorted({1, panel.season, panel.season + 1})
        self._columns = {item: column for column, item in enumerate(table.columns)}
        self._fits: dict[tuple[int, tuple[str, ...], int], Copula] = {}

    def past(self, origin: int, items: tuple[str, ...]) -> Array:
        return self._before(self._end(origin, items), items)

    def is_known(self, origin: int, items: tuple[str, ...]) -> bool:
        return is_enough(self.past(origin, items))

    def copula(self, origin: int, items: tuple[str, ...], steps: int) -> Copula:
        """For sums of so many `steps`."""
        end = self._end(origin, items)
        if (end, items, steps) not in self._fits:
            past = self._before(end, items)
            if self._lags:
                past = np.column_stack([_surprises(own, self._lags) for own in past.T])
            self._fits[end, items, steps] = fit_copula(past, steps)
        return self._fits[end, items, steps]

    def _end(self, origin: int, items: tuple[str, ...]) -> int:
        end = int(np.searchsorted(self._times, origin - self._delay))
        is_long = np.isfinite(self._before(end, items)).sum(axis=0).min() > 10 * REFIT_STEPS
        return end - end % REFIT_STEPS if is_long else end

    def _before(self, end: int, items: tuple[str, ...]) -> Array:
        return self._values[max(end - MOST_PAST, 0) : end, [self._columns[item] for item in items]]


def _surprises(values: Array, lags: list[int]) -> Array:
    """What a series' own past did not foresee. A shared trend or season is no sign that errors are shared."""
    series = pd.Series(values)
    usable = [lag for lag in lags if series.count() >= 2 * lag + 2 * FEWEST_PAST]
    earlier = np.column_stack([np.ones(len(values)), *(series.shift(lag) for lag in usable)])
    rows = np.isfinite(values + earlier.sum(axis=1))
    if rows.sum() < FEWEST_PAST or np.ptp(values[rows]) == 0:
        return values
    return values - earlier @ np.linalg.lstsq(earlier[rows], values[rows])[0]
