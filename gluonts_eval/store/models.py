"""What is known of one model's forecasts, as JSON. Saved panels, backtests and journals all write it this way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gluonts_eval.errors import InputError, name_some
from gluonts_eval.panel.forecasts import Forecasts, Form, Source
from gluonts_eval.store.manifest import Model


def model_to_json(model: Forecasts) -> Model:
    facts = Model(form=model.form.to_json(), notes=list(model.notes), crossed=model.crossed, record=model.record)
    return facts | Model(repair=model.repair, lineage=model.lineage)


def model_from_json(facts: Model, source: Source) -> Forecasts:
    form, notes = Form.from_json(facts["form"]), tuple(facts["notes"])
    return Forecasts(form, source, notes, facts["crossed"], facts["record"], facts["repair"], facts["lineage"])


def merged_facts(name: str, pieces: Sequence[Mapping[str, Any]]) -> Model:
    """The form, notes and crossings of forecasts that were made piece by piece."""
    forms = [Form.from_json(piece["form"]) for piece in pieces]
    if len({replace(form, unbounded_levels=(), joint=False) for form in forms}) > 1:
        raise InputError(
            f'Model "{name}" gave {name_some(set(map(str, forms)))}. Its forecasts must all have one form.'
        )
    unbounded = tuple(sorted({level for form in forms for level in form.unbounded_levels}))
    form = replace(forms[0], unbounded_levels=unbounded, joint=all(form.joint for form in forms))
    notes = dict.fromkeys(note for piece in pieces for note in piece["notes"])
    return Model(form=form.to_json(), notes=list(notes), crossed=sum(piece["crossed"] for piece in pieces))
