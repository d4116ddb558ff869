"""Several panels' models on the cases they share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.cases import LABEL, PAST_COLUMNS, SEASONAL_COLUMNS, About, Contents, name_case, season_of
from gluonts_eval.panel.forecasts import Chained, joined
from gluonts_eval.panel.periods import from_ordinals
from gluonts_eval.panel.provenance import Provenance
from gluonts_eval.panel.series_facts import SERIES_FACTS, with_series_facts
from gluonts_eval.panel.validation import leave_out
from gluonts_eval.stats.arrays import Array


def combine(panels: Sequence[Contents]) -> Contents:
    first = panels[0]
    panels = [first, *(_on_calendar_of(first, other) for other in panels[1:])]
    for other in panels[1:]:
        _require_same_target(first, other)
    indexes = [_index(panel) for panel in panels]
    positions = np.array([index.get_indexer(indexes[0]) for index in indexes])
    positions = positions[:, (positions >= 0).all(axis=0)]
    if not positions.size:
        raise InputError("The panels share no case. Make them for the same items and origins.")
    about = _about(panels, _unexplained(panels, len(indexes[0].append(indexes[1:]).unique()), positions.shape[1]))
    tables = [panel.cases.iloc[rows].reset_index(drop=True) for panel, rows in zip(panels, positions, strict=True)]
    cases, observed = _cases(tables, [panel.about for panel in panels], about), first.observed[positions[0]]

    forecasts = {}
    for panel, rows in zip(panels, positions, strict=True):
        differs = _differs(panel.observed[rows], observed)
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
    return Contents(cases, observed, forecasts, replace(about, palette=tuple(forecasts)))


def as_seeds(trainings: Sequence[Contents], seeds: Mapping[str, int]) -> Contents:
    """Panels of the same models, each with another training, as one."""
    first = trainings[0]
    positions = np.array([_index(panel).get_indexer(_index(first)) for panel in trainings])
    whole = positions.min(axis=0) >= 0
    forecasts = {}
    for name, model in first.forecasts.items():
        own = [panel.forecasts[name] for panel in trainings[: seeds[name]]]
        unbounded = tuple(sorted({level for each in own for level in each.form.unbounded_levels}))
        sources = [each.source.take(np.maximum(rows, 0)) for each, rows in zip(own, positions, strict=False)]
        forecasts[name] = replace(model, source=joined(sources), form=replace(model.form, unbounded_levels=unbounded))
    return leave_out(first._replace(forecasts=forecasts), ~whole, "not there for every seed")


def chain(first: Contents, second: Contents) -> Contents:
    """The same models' forecasts of other windows, as one record."""
    parts = first.cases.get("part", np.arange(len(first.cases)))
    later = second.cases.assign(part=parts.max() + 1 + pd.factorize(second.cases["origin"])[0])
    cases = pd.concat([first.cases.assign(part=parts), later], join="inner", ignore_index=True)
    is_first, forecasts = np.arange(len(cases)) < len(first.cases), {}
    for name, model in second.forecasts.items():
        forecasts[name] = replace(model, source=Chained(first.forecasts[name].source, model.source, is_first))
    observed = np.concatenate([first.observed, second.observed])
    about = replace(first.about, excluded=second.about.excluded, recent={**second.about.recent, **first.about.recent})
    return Contents(with_series_facts(cases, observed, about), observed, forecasts, about)


def _index(panel: Contents) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([panel.cases["item"], panel.cases["origin"].array.asi8])


def _differs(ours: Array, theirs: Array) -> Array:
    # A float32 copy of the same data must pass.
    return np.asarray(~np.isclose(ours, theirs, rtol=1e-6, atol=0, equal_nan=True).all(axis=1))


def _on_calendar_of(first: Contents, other: Contents) -> Contents:
    """Weeks that end on another day overlap two of the first panel's, and the outcomes show which is meant.

    The same holds for quarters and years that end in another month.
    """
    ours, theirs = first.cases["origin"].array.freq, other.cases["origin"].array.freq
    if ours == theirs or type(ours) is not type(theirs) or ours.n != theirs.n or first.about.steps != other.about.steps:
        return other
    periods = from_ordinals(other.cases["origin"].array.asi8, freq=theirs.base)
    matches = []
    for side in ("start", "end"):
        origins = from_ordinals(periods.asfreq(ours.base, side).asi8, freq=ours)
        moved = other._replace(cases=other.cases.assign(origin=origins), about=replace(other.about, recent={}))
        rows = _index(moved).get_indexer(_index(first))
        shared = rows >= 0
        if shared.any() and not _differs(other.observed[rows[shared]], first.observed[shared]).any():
            matches.append(moved)
    if len(matches) != 1:
        raise InputError(
            f"The panels have steps of {ours.freqstr} and {theirs.freqstr}, and their outcomes do not show how these "
            "line up. Make them from the same data, with the same freq=."
        )
    return matches[0]


def _cases(tables: Sequence[pd.DataFrame], abouts: Sequence[About], about: About) -> pd.DataFrame:
    """Every panel's labels, and the past from the panel that knows most of it and measured it the same way."""
    cases, freq = tables[0].copy(), tables[0]["origin"].array.freqstr
    for table in tables[1:]:
        for name in table.columns.drop("part", errors="ignore"):
            if name not in cases:
                cases[name] = table[name]
            elif name.startswith(LABEL) and not cases[name].equals(table[name]):
                raise InputError(f'The panels differ in the label "{name.removeprefix(LABEL)}". Give it to only one.')

    def fullest(fitting: Sequence[bool]) -> pd.DataFrame:
        return max((t for t, fits in zip(tables, fitting, strict=True) if fits), key=lambda t: t["last"].count())

    season = season_of(freq, about.season)
    seasonal = fullest([season_of(freq, each.season) == season for each in abouts])
    informed = fullest([each.is_return for each in abouts]) if about.is_return else seasonal
    cases[PAST_COLUMNS] = informed[PAST_COLUMNS]
    cases[SEASONAL_COLUMNS] = seasonal[SEASONAL_COLUMNS]
    cases[SERIES_FACTS] = informed[SERIES_FACTS]
    return cases


def _unexplained(panels: Sequence[Contents], every: int, shared: int) -> int:
    """How many cases combining drops, unless a panel has already said why, as a repair does of its warm-up."""
    sizes = [len(panel.cases) for panel in panels]
    at_first = {len(panel.cases) + sum(panel.about.excluded.values()) for panel in panels}
    is_explained = len(at_first) == 1 and (min(sizes), max(sizes)) == (shared, every)
    return 0 if is_explained else every - shared


def _about(panels: Sequence[Contents], unshared: int) -> About:
    abouts = [panel.about for panel in panels]
    # The outcomes are the same numbers, so a panel that states nothing takes on what another states.
    units = {"returns" if each.is_return and each.unit in ("", "bps") else each.unit for each in abouts} - {""}
    seasons = {each.season for each in abouts if each.season}
    for what, stated in (("unit= or is_return=", units), ("season=", seasons)):
        if len(stated) > 1:
            raise InputError(f"The panels differ in {what} ({name_some(sorted(map(str, stated)))}). Build them alike.")
    models = [name for panel in panels for name in panel.forecasts]
    excluded: dict[str, int] = {}
    failures: dict[str, str] = {}
    provenance = Provenance()
    for panel in panels:
        beside = f"beside {name_some(panel.forecasts)}"
        _keep(excluded, panel.about.excluded, beside)
        _keep(failures, panel.about.failures, beside, taken=models)
        provenance = panel.about.provenance | provenance
    if unshared:
        _keep(excluded, {"not in every combined panel": unshared}, f"of {name_some(models)}")
    if readings := [each.provenance["reading"] for each in abouts if each.provenance.get("reading")]:
        provenance["reading"] = "\n".join(dict.fromkeys(readings))
    return replace(
        abouts[0],
        unit=next((each.unit for each in abouts if each.unit), ""),
        is_return=any(each.is_return for each in abouts),
        lead_time=max(each.lead_time for each in abouts),
        season=next(iter(seasons), None),
        excluded=excluded,
        trimmed={why: count for each in abouts for why, count in each.trimmed.items()},
        failures=failures,
        provenance=provenance,
        recent=max((each.recent for each in abouts), key=lambda recent: sum(len(own) for _, own in recent.values())),
    )


def _keep(kept: dict[str, Any], more: Mapping[str, Any], whose: str, taken: Sequence[str] = ()) -> None:
    """Add entries, and overwrite none."""
    for key, value in more.items():
        clashes = key in taken or kept.get(key, value) != value
        kept[f"{key} ({whose})" if clashes else key] = value


def _require_same_target(first: Contents, other: Contents) -> None:
    for what, ours, theirs in [
        ("step length", first.cases["origin"].array.freqstr, other.cases["origin"].array.freqstr),
        ("steps", first.about.steps, other.about.steps),
        ("being cumulative", first.about.cumulative, other.about.cumulative),
    ]:
        if ours != theirs:
            raise InputError(f"The panels differ in {what}: {ours} against {theirs}. Combine like with like.")
