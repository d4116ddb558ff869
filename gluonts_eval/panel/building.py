"""The one builder of cases, and the one last check. Every reader, the backtest, the journal and `load` use both."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.cases import About, Contents, RecentPast, case_table, describe_past, name_case, season_of
from gluonts_eval.panel.closures import closed_marks
from gluonts_eval.panel.periods import from_ordinals
from gluonts_eval.panel.series_facts import with_series_facts
from gluonts_eval.panel.validation import as_drawn
from gluonts_eval.stats.arrays import Array

# Kept before each series' first origin: this many steps, or fewer if all series' would come to more than the second.
RECENT_PAST, MOST_RECENT_VALUES = 720, 2 * 10**7


class Stretch(NamedTuple):
    """An unbroken stretch of one series, and the windows that are cut from it."""

    item: str
    first: int
    """The ordinal of its first period."""
    values: Array
    starts: Array
    """The position in `values` at which each window starts."""
    group: str = ""
    """The multivariate series that the item belongs to."""
    unknown: Array | None = None
    """Marks the steps that were not given. Unlike missing values, they are no sign of a closed market."""


def build_cases(stretches: Sequence[Stretch], freq: Any, about: About) -> tuple[pd.DataFrame, Array, RecentPast]:
    """A row for each window, in the order given, with its outcomes; and the recent past of each item."""
    horizon, counts = about.steps[-1], [len(stretch.starts) for stretch in stretches]
    origins = from_ordinals(np.concatenate([each.first + each.starts * freq.n for each in stretches]), freq=freq)
    season, item_count = season_of(origins.freqstr, about.season), len({stretch.item for stretch in stretches})
    past, observed, closed = [], [], []
    latest: dict[str, tuple[int, Stretch]] = {}
    for stretch in stretches:
        _, first, values, starts, _, unknown = stretch
        past.append(describe_past(values, starts - about.lead_time, season, about.is_return))
        observed.append(values.take(starts[:, None] + np.arange(horizon), mode="clip"))
        if about.is_return:
            given = values if unknown is None else np.where(unknown, 0, values)
            closed.append(closed_marks(given, pd.Period(ordinal=first, freq=freq), starts, horizon))
        last_origin = first + starts.max() * freq.n
        if stretch.item not in latest or last_origin > latest[stretch.item][0]:
            latest[stretch.item] = last_origin, stretch
    items, groups = (
        np.repeat(np.array([getattr(each, key) for each in stretches], object), counts) for key in ("item", "group")
    )
    cases = case_table(items, origins, np.concatenate(past), horizon, groups)
    if closed:
        cases["closed"] = np.concatenate(closed)
    first_origins = pd.Series(origins.asi8).groupby(items).min().to_dict()
    recent = {item: _recent_past(own, first_origins[item], freq.n, item_count) for item, (_, own) in latest.items()}
    return cases, np.concatenate(observed, dtype=float), recent


def _recent_past(stretch: Stretch, first_origin: int, step: int, item_count: int) -> tuple[int, Array]:
    kept = min(RECENT_PAST, MOST_RECENT_VALUES // item_count)
    begin = max((first_origin - stretch.first) // step - kept, 0)
    return int(stretch.first + begin * step), np.array(stretch.values[begin : stretch.starts.max()])


def checked(contents: Contents) -> Contents:
    """Refuses what cannot be scored, and decides the facts that all verbs must agree on.

    They are decided once, as columns of the cases, so that a part of the panel or a saved copy keeps them.
    """
    cases, observed, forecasts, about = contents
    repeated = cases.duplicated(["item", "origin"]).to_numpy()
    if repeated.any():
        raise InputError(
            f"There are two forecasts for {name_case(cases, int(repeated.argmax()))}. "
            "Give each series its own item id, and each window once."
        )
    if "is_flat" in cases:
        return contents
    observed = np.where(np.isfinite(observed), observed, np.nan).astype(np.float64)
    if np.isnan(observed).all():
        raise InputError("Every outcome is missing, so there is nothing to score. Check the dates of the windows.")
    contents = Contents(with_series_facts(cases, observed, about), observed, forecasts, about)
    # Arrays have no groups. That their items were drawn together is taken on the user's word.
    return contents if (cases["group"] == "").all() else as_drawn(contents)
