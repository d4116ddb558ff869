"""Several panels' models on the cases they share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError
from gluonts_eval.panel.cases import Contents, name_case


def combine(panels: Sequence[Contents]) -> Contents:
    first = panels[0]
    for other in panels[1:]:
        _require_same_target(first, other)
    indexes = [pd.MultiIndex.from_frame(panel.cases[["item", "origin"]]) for panel in panels]
    positions = np.array([index.get_indexer(indexes[0]) for index in indexes])
    positions = positions[:, (positions >= 0).all(axis=0)]
    if not positions.size:
        raise InputError("The panels share no case. Make them for the same items and origins.")
    cases, observed = first.cases.iloc[positions[0]].reset_index(drop=True), first.observed[positions[0]]

    forecasts = {}
    for panel, rows in zip(panels, positions, strict=True):
        # A float32 copy of the same data must pass.
        differs = ~np.isclose(panel.observed[rows], observed, rtol=1e-6, atol=0, equal_nan=True).all(axis=1)
        if differs.any():
            raise InputError(
                f"The panels have different outcomes for {name_case(cases, int(differs.argmax()))}. "
                "Make them from the same data."
            )
        for name, model in panel.forecasts.items():
            if name in forecasts:
                raise InputError(f'Two panels have a model "{name}". Label them: Panel.combine(raw=a, repaired=b).')
            forecasts[name] = model.take(rows)
            if model.form.joint and panel is not first:
                # The first panel's stored parts may cut through this model's groups.
                cases = cases.drop(columns="part", errors="ignore").assign(group=panel.cases["group"].to_numpy()[rows])

    excluded = {reason: count for panel in panels for reason, count in panel.about.excluded.items()}
    if unshared := len(indexes[0].append(indexes[1:]).unique()) - len(cases):
        excluded["not in every combined panel"] = unshared
    about = replace(
        first.about,
        excluded=excluded,
        failures={name: why for panel in panels for name, why in panel.about.failures.items()},
        is_return=any(panel.about.is_return for panel in panels),
        lead_time=max(panel.about.lead_time for panel in panels),
        palette=tuple(forecasts),
    )
    return Contents(cases, observed, forecasts, about)


def _require_same_target(first: Contents, other: Contents) -> None:
    for what, ours, theirs in [
        ("step length", first.cases["origin"].array.freqstr, other.cases["origin"].array.freqstr),
        ("steps", first.about.steps, other.about.steps),
        ("being cumulative", first.about.cumulative, other.about.cumulative),
    ]:
        if ours != theirs:
            raise InputError(f"The panels differ in {what}: {ours} against {theirs}. Combine like with like.")
