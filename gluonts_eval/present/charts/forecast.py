"""Forecasts beside their series' past and what happened."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.present.chart import Chart, Trace
from gluonts_eval.present.formats import BLACK, GREY, Style, level_name, listing


class Fan(NamedTuple):
    """One window to draw, in the target's units. Its tables are indexed by period."""

    title: str
    past: pd.Series
    outcome: pd.Series
    quantiles: Mapping[str, pd.DataFrame]
    """By model, a column for each level: the centre, then the two ends of each band, the widest first."""
    quantity: str = "Value"


def fan_chart(fan: Fan, style: Style, models: Sequence[str] = (), title: str = "") -> Chart:
    """By default with all of its models."""
    quantiles = {model: fan.quantiles[model] * style.factor for model in models or fan.quantiles}
    past, outcome = fan.past * style.factor, fan.outcome * style.factor
    everything = np.concatenate([past, outcome, *(own.to_numpy(float).ravel() for own in quantiles.values())])
    finite = everything[np.isfinite(everything)]
    # An unbounded band runs past all else in the picture.
    reach = (finite.min() - np.ptp(finite) / 4, finite.max() + np.ptp(finite) / 4) if len(finite) else (0, 0)
    traces = [Trace("line", past.index, past, GREY, "past")] if len(past) else []
    for model, own in quantiles.items():
        (centre, *ends), ink = own.to_numpy(float).T.clip(*reach), style.colour(model)
        traces += [
            Trace("band", own.index, low, ink, top=high) for low, high in zip(ends[::2], ends[1::2], strict=True)
        ]
        traces.append(Trace("line", own.index, centre, ink, _caption(model, own)))
    if len(outcome):
        traces.append(Trace("dots", outcome.index, outcome, BLACK, "outcome"))
    return Chart(title or fan.title, "", style.axis(fan.quantity), traces)


def _caption(model: str, quantiles: pd.DataFrame) -> str:
    centre, *ends = quantiles.columns
    parts = ["median" if centre == 0.5 else f"{level_name(centre)} quantile"]
    for low, high in zip(ends[::2], ends[1::2], strict=True):
        is_central = np.isclose(low + high, 1)
        parts.append(f"{level_name(high - low)} band" if is_central else f"{level_name(low)} to {level_name(high)}")
    unbounded = ", partly unbounded" if np.isinf(quantiles.to_numpy()).any() else ""
    return f"{model}: {listing(parts)}{unbounded}"
