"""The checks that a panel passes once, when it is built: of its numbers, and of whether its draws belong together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some, require_count
from gluonts_eval.panel.cases import About, Contents, name_case
from gluonts_eval.panel.forecasts import Forecasts, Form, InMemory
from gluonts_eval.panel.subsets import take
from gluonts_eval.stats.arrays import Array

NO_HISTORY = "no recent observed history to forecast from"
# A glance at this much of a panel is enough, and keeps the check cheap.
MOST_DIMENSIONS, MOST_SAMPLES, MOST_VECTORS = 16, 100, 1000
LEAST_CORRELATION, DEVIATIONS_OF_SAMPLES, DEVIATIONS_OF_OUTCOMES = 0.2, 4.5, 3.5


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
        if form.point_is_median and form.levels[0] < 0.5 < form.levels[-1]:
            # A point forecast outside its interval moves no bound. It is still scored as given, from the mean's place.
            middle = form.levels.index(0.5)
            lower, upper = quantiles[..., middle - 1], quantiles[..., middle + 1]
            quantiles[..., middle] = quantiles[..., middle].clip(np.minimum(lower, upper), np.maximum(lower, upper))
        crossed = int((quantiles[..., 1:] < quantiles[..., :-1]).any(axis=-1).sum())
        quantiles.sort()
        unbounded = np.array(form.levels)[np.isinf(quantiles).any(axis=(0, 1))]
        form = replace(form, unbounded_levels=tuple(unbounded.tolist()))
    return Forecasts(form, InMemory(values), tuple(notes), crossed)


def leave_out(contents: Contents, dropped: Array, reason: str) -> Contents:
    """Remove cases for all models, and record how many and which."""
    if not dropped.any():
        return contents
    reason, excluded = f"{reason} ({name_some(contents.cases['item'][dropped].unique())})", contents.about.excluded
    if dropped.all():
        raise InputError(f"No case is left to score: {reason}.")
    about = replace(contents.about, excluded={**excluded, reason: excluded.get(reason, 0) + int(dropped.sum())})
    return take(contents, np.flatnonzero(~dropped))._replace(about=about)


def as_drawn(contents: Contents) -> Contents:
    """The same forecasts, with `joint` or `paths` taken from the form of a model that did not draw them so.

    Samples without dependence may be a true claim of independence. So they lose their standing only where the outcomes
    refute that claim, and sums of them would be wrong. Steps of returns always keep theirs.
    """
    cases, observed, forecasts, about = contents
    if not any(model.form.joint for model in forecasts.values()):
        return contents
    windows = [rows[:MOST_DIMENSIONS] for rows in cases.groupby(["group", "origin"]).indices.values()]
    whole = max(map(len, windows))
    windows = [rows for rows in windows if len(rows) == whole]
    rows = np.array(windows[:: 1 + len(windows) * observed.shape[1] // MOST_VECTORS])
    checked = {
        name: _checked(model, rows, observed[rows], not about.is_return) if model.form.joint else model
        for name, model in forecasts.items()
    }
    return contents._replace(forecasts=checked)


def _checked(model: Forecasts, rows: Array, observed: Array, doubt_steps: bool) -> Forecasts:
    """`rows` are shaped (window, dimension)."""
    from scipy.stats import rankdata

    samples = np.stack([model.source.take(window).read()[..., :MOST_SAMPLES] for window in rows])
    pits = (samples < observed[..., None]).mean(axis=-1) + (samples == observed[..., None]).mean(axis=-1) / 2
    pits[np.isnan(observed)] = np.nan
    # Scores and errors are (window, dimension, step, ...), with a mean of 0 and a sum of squares of 1.
    scores = _standardised(rankdata(samples, axis=-1), -1)
    errors = _standardised(pits, (0, 2))
    cells = np.isfinite(observed).sum(axis=(0, 2))

    first, second = np.triu_indices(rows.shape[1], 1)
    drawn = np.einsum("wits,wjts->ijwt", scores, scores)[first, second]
    seen = np.einsum("wit,wjt->ij", errors, errors)[first, second]
    if _refuted(drawn, samples.shape[-1], seen, np.minimum(cells[first], cells[second])):
        note = "Its dimensions were drawn apart, though their errors move together, so they form no portfolio."
        model = replace(model, form=replace(model.form, joint=False), notes=(*model.notes, note))

    drawn = np.einsum("wits,wits->iwt", scores[:, :, 1:], scores[:, :, :-1])
    seen = np.einsum("wit,wit->i", errors[:, :, 1:], errors[:, :, :-1])
    if doubt_steps and model.form.paths and _refuted(drawn, samples.shape[-1], seen, cells):
        note = "Its steps were drawn apart, though their errors move together, so they form no paths to sum."
        model = replace(model, form=replace(model.form, paths=False), notes=(*model.notes, note))
    return model


def _standardised(values: Array, axis: int | tuple[int, ...]) -> Array:
    known = ~np.isnan(values)
    mean = np.nansum(values, axis, keepdims=True) / np.maximum(known.sum(axis, keepdims=True), 1)
    centred = np.where(known, values - mean, 0)
    return centred / np.maximum(np.sqrt((centred**2).sum(axis, keepdims=True)), 1e-9)


def _refuted(drawn: Array, samples: int, seen: Array, cells: Array) -> bool:
    """Whether no pair's samples are correlated, while some pair's errors clearly are.

    `drawn` (pair, window, step) holds the samples' correlations, and `seen` (pair,) the errors' over `cells`.
    """
    if not drawn.size or samples < 10:
        return False
    deviations = drawn.reshape(len(drawn), -1) * np.sqrt(samples - 1)
    steady = np.abs(deviations.mean(axis=1)).max() * np.sqrt(deviations.shape[1])
    # Correlations that change sign over time cancel in the mean, but not in the square.
    changing = ((deviations**2).mean() - 1) * np.sqrt(deviations.size / 2)
    clear = np.abs(seen) > np.maximum(DEVIATIONS_OF_OUTCOMES / np.sqrt(np.maximum(cells, 1)), LEAST_CORRELATION)
    return bool(max(steady, changing) < DEVIATIONS_OF_SAMPLES and clear.any())
