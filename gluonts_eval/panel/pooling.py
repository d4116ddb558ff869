"""The `pool` verb: several models' forecasts as one more model."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gluonts_eval.errors import InputError
from gluonts_eval.panel.core import Panel
from gluonts_eval.panel.forecasts import PERCENTILES, Combined, Forecasts, Form, joined
from gluonts_eval.panel.provenance import Record
from gluonts_eval.panel.validation import require_model_names
from gluonts_eval.present.formats import listing
from gluonts_eval.stats.arrays import Array

POOL = "pool"


def pool(panel: Panel, models: Sequence[str], name: str = POOL) -> Panel:
    """Add a model that pools others in equal shares. A pool often has safer tails than any of its members.

    If all members give samples, the pool holds equally many of each one's, so paths stay paths. Otherwise it is the
    mean of their quantiles, at the levels that they share. Nothing is sampled anew.

    Args:
        panel: The forecasts.
        models: The names of at least two of its models.
        name: The new model's name.

    Returns:
        The panel with one more model, which is judged like any other.

    Raises:
        InputError: If a model is not known, the name is taken, or the members share no quantile level.

    Examples:
        >>> str(ge.pool(panel, ["good", "narrow"]).forms["pool"])
        '400 paths'
    """
    if not isinstance(panel, Panel) or not models:
        raise InputError('pool takes a panel and the names of its members, as in pool(panel, ["har", "garch"]).')
    require_model_names({name: None})
    require_members(models, panel.models, name)
    members = list(panel.select(models=models).forecasts.values())
    forms = [member.form for member in members]
    form, sources = pooled_form(forms), []
    for seed in range(max(member.seeds for member in members)):
        own = tuple(member.training(seed).source for member in members)
        sources.append(Combined(own, partial(pooled_values, forms, form)))
    record = Record(description={"class": "Pool", "members": listing(models)}, members=list(models))
    if len(coupled := {member.record.get("coupled") for member in members}) == 1 and (steps := coupled.pop()):
        record["coupled"] = steps
    forecasts = {**panel.forecasts, name: Forecasts(form, joined(sources), record=record)}
    return panel.changed(forecasts=forecasts, palette=(*panel.about.palette, name))


def require_members(members: Sequence[str], models: Sequence[str], name: str = POOL) -> None:
    """If there are any."""
    if members and (isinstance(members, str) or not 1 < len(members) == len(set(members) & set(models))):
        raise InputError(
            f"A pool needs at least two models, each once, and not {members}. Choose from {listing(models)}."
        )
    if members and name in models:
        raise InputError(f'There is a model "{name}" already, so the pool needs another name.')


def pooled_form(forms: Sequence[Form]) -> Form:
    if all(form.kind == "samples" for form in forms):
        fewest, paths, joint = (
            min(form.width for form in forms),
            all(f.paths for f in forms),
            all(f.joint for f in forms),
        )
        if fewest > 1 or all(form.width == 1 for form in forms):
            return Form("samples", fewest * len(forms) if fewest > 1 else 1, paths=paths, joint=joint)
    given = sorted({level for form in forms for level in form.levels}) or PERCENTILES
    levels = tuple(at for at in given if not any(form.lacks(at) or at in form.unbounded_levels for form in forms))
    if not levels or any(form.kind == "samples" and form.width == 1 for form in forms):
        raise InputError(f"{listing(map(str, forms))} share no quantiles to pool. Leave one out.")
    return Form("quantiles", len(levels), levels)


def pooled_values(forms: Sequence[Form], pooled: Form, *values: Array) -> Array:
    """From each member's values (case, step, width)."""
    if pooled.kind == "quantiles":
        levels, blank = np.array(pooled.levels), np.zeros(values[0].shape[:2])
        return np.mean(
            [form.marginals(blank, own).quantile(levels) for form, own in zip(forms, values, strict=True)], 0
        )
    if pooled.width == 1:
        return np.mean(values, axis=0)
    # The members take turns, so that the first few samples are a fair mixture too.
    each = [own[..., : pooled.width // len(values)] for own in values]
    return np.stack(each, axis=-2).swapaxes(-1, -2).reshape(*values[0].shape[:2], -1)
