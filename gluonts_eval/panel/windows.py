"""One case as a plot needs it: the series' past, the outcomes, and each model's centre and bands."""

from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, require_count
from gluonts_eval.panel import subsets
from gluonts_eval.panel.cases import Contents, name_case
from gluonts_eval.panel.closures import forecast_cells
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.periods import from_ordinals
from gluonts_eval.present.charts.forecast import Fan
from gluonts_eval.present.formats import label

BANDS = ((0.05, 0.95), (0.25, 0.75))
HORIZONS_SHOWN, FEWEST_STEPS_SHOWN = 3, 48


def history(contents: Contents, item: str) -> pd.Series:
    freq = contents.cases["origin"].array.freq
    first, values = contents.about.recent.get(item, (0, np.empty(0)))
    return pd.Series(values, from_ordinals(first + freq.n * np.arange(len(values)), freq), float, item, copy=True)


def row_at(contents: Contents, origin: Any) -> int:
    """Among one series' cases, that which starts at `origin`; or the last."""
    items, origins = contents.cases["item"], contents.cases["origin"]
    if items.nunique() > 1:
        raise InputError(f"A plot shows one series, and item= names {items.nunique()}. Choose one.")
    if origin is None:
        return int(origins.argmax())
    try:
        found = subsets.select(contents, None, None, origin, origin, None).cases["origin"]
    except InputError:
        found = origins[:0]
    if len(found) != 1:
        known = [label(period) for period in (found if len(found) else origins).sort_values()]
        listed = ", ".join(known if len(known) <= 6 else [*known[:3], "...", *known[-2:]])
        raise InputError(f"{len(found) or 'No'} windows of {items[0]} start at {origin}. Choose from {listed}.")
    return int((origins == found.iloc[0]).argmax())


def fan_at(contents: Contents, row: int, past_steps: int | None = None) -> Fan:
    cases, observed, forecasts, about = subsets.take(contents, np.array([row]))
    if past_steps is None:
        past_steps = max(HORIZONS_SHOWN * about.steps[-1], FEWEST_STEPS_SHOWN)
    require_count("history", past_steps, 0)
    origin = cases["origin"].array[0]
    times = from_ordinals(origin.ordinal + origin.freq.n * (np.array(about.steps) - 1), origin.freq)

    past = history(contents, cases["item"][0])
    past = past[past.index < origin]
    if about.cumulative:
        # The running sum reaches zero at the origin, where the forecast's sums begin.
        past = past.cumsum() - past.sum()
    past = past[past.index < origin - about.lead_time].tail(past_steps)

    quantiles = {}
    for name, model in forecasts.items():
        levels = _levels(model.form)
        values = model.form.marginals(observed, model.source.read()).quantile(np.array(levels))
        quantiles[name] = pd.DataFrame(values[0], times, levels)[forecast_cells(contents)[row]]
    quantity = "Sum since the origin" if about.cumulative else "Value"
    return Fan(name_case(cases, 0), past, pd.Series(observed[0], times), quantiles, quantity)


def _levels(form: Form) -> list[float]:
    """The centre, then the ends of each band. Only levels that the model itself forecasts are drawn."""
    if form.kind != "quantiles":
        return [0.5, *(level for band in BANDS if not form.lacks(*band) for level in band)]

    def nearest(level: float) -> float:
        # Of two that are as near, the outer: deciles give 0.2 and 0.8.
        return min(form.levels, key=lambda own: (round(abs(own - level), 9), -abs(own - 0.5)))

    bands = dict.fromkeys((nearest(low), nearest(high)) for low, high in BANDS)
    return [nearest(0.5), *(level for band in bands if band[0] < band[1] for level in band)]
