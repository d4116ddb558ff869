"""The checks that a panel passes once, when it is built."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some, require_count
from gluonts_eval.panel.cases import About, Contents, name_case
from gluonts_eval.panel.forecasts import Forecasts, Form, InMemory
from gluonts_eval.stats.arrays import Array

NO_HISTORY = "no recent observed history to forecast from"


def stated(unit: str, is_return: bool, lead_time: int, season: int | None) -> About:
    """The options that every builder takes."""
    require_count("lead_time", lead_time, 0)
    if season is not None:
        require_count("season", season)
    return About((), unit, is_return, lead_time=lead_time, season=season and int(season))


def require_model_names(models: Mapping[str, object]) -> None:
    if not models or not all(isinstance(name, str) and name for name in models):
        raise InputError(f'Give at least one model, each under a name such as "deepar"; got {list(models)}.')


def checked_forecasts(
    name: str, form: Form, values: Array, cases: pd.DataFrame, notes: Sequence[str] = ()
) -> Forecasts:
    """Takes ownership of `values`. Refuses unusable numbers, and sorts and counts crossed quantiles."""
    usable = np.isfinite if form.kind != "quantiles" else lambda array: ~np.isnan(array)
    broken = ~(usable(values.min(axis=-1)) & usable(values.max(axis=-1)))
    if broken.any():
        row, step = np.argwhere(broken)[0]
        raise InputError(
            f'Model "{name}" has a NaN or infinite forecast for {name_case(cases, row)}, step {step + 1} '
            f"({broken.sum()} of {broken.size} cells). Repair the model, or leave those windows out for all models."
        )
    crossed = 0
    if form.kind == "quantiles":
        quantiles = values[..., : len(form.levels)]
        crossed = int((quantiles[..., 1:] < quantiles[..., :-1]).any(axis=-1).sum())
        quantiles.sort()
        unbounded = np.array(form.levels)[np.isinf(quantiles).any(axis=(0, 1))]
        form = replace(form, unbounded_levels=tuple(unbounded.tolist()))
    return Forecasts(form, InMemory(values), tuple(notes), crossed)


def checked(contents: Contents) -> Contents:
    cases, observed, forecasts, about = contents
    repeated = cases.duplicated(["item", "origin"]).to_numpy()
    if repeated.any():
        raise InputError(
            f"There are two forecasts for {name_case(cases, int(repeated.argmax()))}. "
            "Give each series its own item id, and each window once."
        )
    observed = np.where(np.isfinite(observed), observed, np.nan).astype(np.float64)
    if np.isnan(observed).all():
        raise InputError("Every outcome is missing, so there is nothing to score. Check the dates of the windows.")
    return Contents(cases, observed, forecasts, about)


def leave_out(contents: Contents, dropped: Array, reason: str) -> Contents:
    """Remove cases for all models, and record how many and which."""
    cases, observed, forecasts, about = contents
    if not dropped.any():
        return contents
    reason = f"{reason} ({name_some(cases['item'][dropped].unique())})"
    if dropped.all():
        raise InputError(f"No case is left to score: {reason}.")
    kept = np.flatnonzero(~dropped)
    return Contents(
        cases.iloc[kept].reset_index(drop=True),
        observed[kept],
        {name: model.take(kept) for name, model in forecasts.items()},
        replace(about, excluded={**about.excluded, reason: about.excluded.get(reason, 0) + int(dropped.sum())}),
    )
