"""A weighted sum of items, from paths that were drawn together."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel import Panel
from gluonts_eval.panel.cases import LABEL, PAST_COLUMNS, Contents, case_table
from gluonts_eval.panel.forecasts import InMemory
from gluonts_eval.stats.arrays import as_floats


def portfolio(panel: Panel, weights: Mapping[object, float]) -> Panel:
    """One item, "portfolio". Its outcome is missing wherever a holding's is."""
    if apart := [name for name, form in panel.forms.items() if not form.joint]:
        raise InputError(
            f'Model "{apart[0]}" drew each item\'s paths apart. Adding them would treat the assets as independent, '
            "and understate the risk of assets that fall together. Use a multivariate forecast, or backtest "
            "the portfolio's own returns as one series."
        )
    if max(panel.seeds.values()) > 1:
        return panel.each_training(lambda one: portfolio(one, weights))
    if not hasattr(weights, "items"):
        raise InputError(f"weights must map items to numbers, such as {{{panel.items[0]!r}: 0.6, ...}}.")
    held = pd.Series({str(item): float(weight) for item, weight in weights.items()}, dtype=float)
    if not np.isfinite(as_floats(held, "weights")).all() or not held.any():
        raise InputError(f"weights must be finite and not all zero; got {dict(weights)}.")
    held = held[held != 0]
    panel = panel.select(items=held.index)
    cases = panel.contents.cases
    if cases["group"].nunique() > 1:
        raise InputError("The weighted items belong to different multivariate series. Choose items of one.")

    origins, share = panel.origins, held[cases["item"]].to_numpy()
    slots = origins.get_indexer(cases["origin"])
    observed = np.zeros((len(origins), panel.observed.shape[1]))
    np.add.at(observed, slots, panel.observed * share[:, None])
    observed[np.bincount(slots) < len(held)] = np.nan
    forecasts = {}
    for name, model in panel.contents.forecasts.items():
        sums = np.zeros((*observed.shape, model.form.width))
        for rows in panel.chunks():
            np.add.at(sums, slots[rows], model.source.take(rows).read() * share[rows, None, None])
        forecasts[name] = replace(model, form=replace(model.form, joint=False), source=InMemory(sums))
    past = cases[PAST_COLUMNS].mul(np.abs(share), axis=0).groupby(slots).sum(min_count=1).to_numpy()
    table = case_table("portfolio", origins, past, cases["length"].groupby(slots).min().to_numpy())
    for name in cases.columns[cases.columns.str.startswith(LABEL) | cases.columns.isin(["regime", "closed"])]:
        labels = cases[name].groupby(slots)
        table[name] = labels.first().where(labels.nunique() == 1, "" if name == "closed" else "mixed").to_numpy()
    return Panel(Contents(table, observed, forecasts, replace(panel.about, recent={})))
