"""Recognising a model by what it does: stored forecasts are made again from their seeds, and compared."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gluonts_eval.backtesting import workers
from gluonts_eval.backtesting.dispatch import Progress
from gluonts_eval.backtesting.folder import discard_fits
from gluonts_eval.backtesting.manifest import RunState
from gluonts_eval.errors import InputError
from gluonts_eval.models.saved import was_on_another_device
from gluonts_eval.panel.cases import name_case
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.marginals import FAMILIES
from gluonts_eval.store.files import is_sound, read_table
from gluonts_eval.store.manifest import Part
from gluonts_eval.store.migrations import ONCE_AS_IT_WAS

# Where nothing hints at a change, this many parts are redone, spread from the first to the last.
SAMPLED_PARTS = 4
# As shares of a forecast's spread: with the same libraries on the same kind of machine, and with others.
ROUNDING, OTHER_ROUNDING = 1e-4, 5e-3
# Rounding now and then flips a sampler's choice to accept or reject, and the rest of that case is drawn anew.
MOST_REDRAWN_SHARE, MOST_STANDARD_ERRORS = 0.02, 5
# Their versions change no draw.
NOT_NUMERICAL = ("pandas", "pyarrow")


@dataclass(frozen=True)
class Mismatch:
    part: int
    row: int
    excuse: str
    """Why the same model may have given it; empty if it cannot have."""


def recognise(state: RunState, owner: Progress) -> str:
    """Refuses a model that is not the one whose work is stored under its name. Returns a remark, or ""."""
    name, identity, folder = owner.job.name, owner.identity, state.folder
    stored = state.entry(name)
    if folder is None or "description" not in stored:
        stored["environment"] = state.environment
        return ""
    # A DeepAR preset with drift does not list it, and on returns the preset has none unless it is told to.
    implied = {"drift": "True"} if owner.job.is_return else {}
    setting = identity.change_from(implied | stored["description"])
    # Another version of a library may give its objects other attributes.
    elsewhere = _is_elsewhere(state, owner, folder)
    restated = not elsewhere and stored.get("state", identity.state) != identity.state
    suspect, parts = bool(setting) or restated, _whole_parts(state, owner)
    trusted = identity.readable and not suspect
    if not parts:
        if not trusted:
            discard_fits(folder, owner.job.number)
            stored["fits"] = {}
        stored.update({"parts": [], "environment": state.environment})
        return ""

    subject, remedy = f'Model "{name}" in {folder}', "Give a changed model a new name, or use a new folder."
    if setting and identity.readable:
        raise InputError(f"{subject} was made with {setting}. Pass that setting again to go on with it. {remedy}")
    if workers.is_estimator(owner.model) and not suspect:
        # Each fit that is looked at must be trained again.
        latest = max(state.parts_of, key=lambda fit: max(set(state.parts_of[fit]) & set(parts), default=-1))
        parts = {number: part for number, part in parts.items() if number in state.parts_of[latest]}
    remark = ""
    for mismatch in _mismatches(state, owner, parts, _choose(state, parts, suspect, trusted), trusted, elsewhere):
        if state.run.get("history_lost") and "edition" not in parts[mismatch.part]:
            if not trusted:
                advice = ONCE_AS_IT_WAS if state.manifest["version"] == 1 else "Give it a new name."
                raise InputError(f"{subject} cannot be checked without the oldest data. {advice}")
        elif mismatch.excuse and not setting:
            remark = f'Model "{name}" {mismatch.excuse}, so only the distribution of its forecasts was compared.'
        else:
            # Version 1 wrote a hash of the user's code among the settings, so that they always differ.
            change = f"was made with {setting}. It" if setting and "state" in stored else "has changed: it"
            case = name_case(state.cases, state.parts[mismatch.part][mismatch.row])
            raise InputError(f"{subject} {change} no longer gives the stored forecast for {case}. {remedy}")
    return remark


def _is_elsewhere(state: RunState, owner: Progress, folder: Path) -> bool:
    """Whether the libraries, the kind of machine or the device differ from those of the stored forecasts."""
    now, then = state.environment, state.entry(owner.job.name)["environment"]
    changed = any(then.get(key, now[key]) != now[key] for key in now.keys() - NOT_NUMERICAL)
    return changed or was_on_another_device(folder / "models" / f"{owner.job.number:03d}")


def _whole_parts(state: RunState, owner: Progress) -> dict[int, Part]:
    """Those with a receipt, and those that only the manifest still vouches for."""
    assert state.folder is not None
    listed = enumerate(state.entry(owner.job.name)["parts"])
    vouched = {number: part for number, part in listed if number not in owner.parts and is_sound(state.folder, part)}
    return {**owner.parts, **vouched}


def _choose(state: RunState, parts: Mapping[int, Part], suspect: bool, trusted: bool) -> dict[int, bool]:
    """The parts to redo, and whether in full or only each series' last window.

    An edit may show only late, early, in wild times or in one series, so the sample has each of those.
    """
    numbers = sorted(parts)
    if suspect or trusted:
        return dict.fromkeys(numbers if suspect else numbers[-1:], True)
    cases = state.cases[state.cases["part"].isin(numbers)]
    wildest = cases["part"][(cases["volatility"] / cases["usual_volatility"]).fillna(0).idxmax()]
    spread = [numbers[place] for place in np.linspace(0, len(numbers) - 1, SAMPLED_PARTS).astype(int)]
    return dict.fromkeys(cases.groupby("series")["part"].max(), False) | dict.fromkeys([wildest, *spread], True)


def _mismatches(
    state: RunState,
    owner: Progress,
    parts: Mapping[int, Part],
    chosen: Mapping[int, bool],
    trusted: bool,
    elsewhere: bool,
) -> Iterator[Mismatch]:
    """A model that raises an error here has failed, and its stored work stays as it is."""
    assert state.folder is not None
    folder, stored = state.folder, state.entry(owner.job.name)
    rounding = OTHER_ROUNDING if elsewhere else ROUNDING

    def predictor_of(fit: int) -> Any:
        if not workers.is_estimator(owner.model):
            return owner.sent
        return owner.start_fit(state, fit, afresh=not trusted).result()[0]

    def redo(predictor: Any, part: int, in_full: bool = True) -> tuple[Form, Array, Array] | None:
        """The form, and the old and new values. None if the form has changed."""
        entries, cases = state.part(part, parts[part].get("edition", 0))
        kept = in_full | (cases["origin"] == cases.groupby("series")["origin"].transform("max")).to_numpy()
        batched = parts[part].get("batched", False)
        made = owner.submit(workers.forecast_cases, owner.job, predictor, entries, cases[kept], batched).result()[0]
        was = Form.from_json(owner.parts[part]["form"] if part in owner.parts else stored["form"])
        if replace(was, unbounded_levels=()) != replace(made.form, unbounded_levels=()):
            return None
        old = read_table(folder, parts[part])["value"].to_numpy().reshape(len(cases), -1, was.width)
        return was, old[kept], made.source.read()

    def mismatch(predictor: Any, fit: int, part: int) -> Mismatch | None:
        if not chosen[part] and (few := redo(predictor, part, False)) and not moved_cases(*few, rounding).any():
            return None
        # Some predictors' draws depend on the batch, so only the whole part can convict.
        if (redone := redo(predictor, part)) is None:
            return Mismatch(part, 0, "")
        form, old, new = redone
        moved = moved_cases(form, old, new, rounding) & ~np.isin(state.parts[part], stored.get("blind", []))
        if not moved.any():
            return None
        excuse = ""
        if form.kind == "samples" and is_redrawn(old[moved], new[moved]):
            if moved.mean() <= MOST_REDRAWN_SHARE:
                return None
            if elsewhere:
                excuse = "draws other random numbers with these libraries or on this device"
            elif (again := redo(predictor_of(fit), part)) and moved_cases(form, new, again[2], ROUNDING).any():
                excuse = "does not follow the seed"
        return Mismatch(part, int(moved.argmax()), excuse)

    try:
        for fit, numbers in state.parts_of.items():
            if wanted := [part for part in numbers if part in chosen]:
                predictor = predictor_of(fit)
                yield from filter(None, (mismatch(predictor, fit, part) for part in wanted))
    except Exception as error:
        owner.fail(error)


def moved_cases(form: Form, old: Array, new: Array, rounding: float) -> Array:
    """Which cases of values (case, step, width) differ by more than rounding."""
    old, new = old.astype(float), new.astype(float)
    finite = np.where(np.isfinite(old), old, 0)
    if form.kind == "distribution":
        names = FAMILIES[form.family]
        size = np.abs(finite) + (finite[..., [names.index("scale")]] if "scale" in names else 0)
    else:
        distance = np.abs(finite - np.median(finite, axis=-1, keepdims=True))
        size = distance + np.median(distance, axis=-1, keepdims=True)
        size = np.maximum(size, 0.1 * finite.std(axis=(1, 2), keepdims=True))
    # Single precision cannot show a small spread around a large level any better.
    allowed = rounding * (size + 0.02 * np.abs(finite))
    with np.errstate(invalid="ignore"):
        return np.asarray(((old != new) & ~(np.abs(old - new) <= allowed)).any(axis=(1, 2)))


def is_redrawn(old: Array, new: Array) -> bool:
    """Whether samples (case, step, sample) are fresh draws from the same distributions.

    Were they, each path would be as likely to be old as new: a permutation test of the ranks, and of their
    distances from the middle, in each case and over all. The same draws moved a little are an edit instead.
    """
    from scipy.stats import rankdata

    count = old.shape[-1]
    ranks = (rankdata(np.concatenate([old, new], axis=-1), axis=-1) - 0.5) / (2 * count) - 0.5
    differ = old != new
    before, after = ranks[..., :count][differ], ranks[..., count:][differ]
    if count < 2 or before @ after > 0.7 * np.sqrt((before @ before) * (after @ after)):
        return False
    for scores in (ranks.mean(axis=1), np.abs(ranks).mean(axis=1)):
        excess = scores[:, count:].sum(axis=1) - scores.sum(axis=1) / 2
        variance = count / 2 * scores.var(axis=1, ddof=1)
        bound = MOST_STANDARD_ERRORS**2
        if excess.sum() ** 2 > bound * variance.sum() + 1e-9 or (excess**2 > bound * variance + 1e-9).any():
            return False
    return True
