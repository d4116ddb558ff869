"""Reading a predictor's chain of transformations: which fields reach its network, and how much history it needs."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from gluonts import transform
from gluonts.transform.split import TFTInstanceSplitter

Entry = dict[str, Any]
# For each field, the fields of the entry that it was made from. A field that is not listed is the entry's own.
Sources = dict[str, set[str]]
COVARIATES = ("feat_dynamic_real", "feat_dynamic_cat", "past_feat_dynamic_real", "past_feat_dynamic_cat")
SPLITTERS = (transform.InstanceSplitter, TFTInstanceSplitter)
SKIPPED = "gluonts_eval.skipped"


def is_stock(thing: Any, *packages: str) -> bool:
    """Whether its class is from GluonTS or `packages`, with no method replaced on the class or on the object."""
    packages = ("gluonts", *packages)
    if type(thing).__module__.partition(".")[0] not in packages:
        return False
    if any(callable(getattr(type(thing), name, None)) for name in getattr(thing, "__dict__", ())):
        return False
    own_classes = [cls for cls in type(thing).__mro__ if cls.__module__.partition(".")[0] in packages]
    methods = [getattr(value, "__func__", value) for cls in own_classes for value in vars(cls).values()]
    # A function's globals show where it was written, whatever name functools.wraps gave it.
    homes = {method.__globals__.get("__name__", "") for method in methods if hasattr(method, "__globals__")}
    return {home.partition(".")[0] for home in homes} <= {*packages, "torch", "pydantic", *sys.stdlib_module_names}


def steps_of(chain: Any) -> list[Any]:
    return list(chain.transformations) if type(chain) is transform.Chain else [chain]


def sources_of(fields: Iterable[str], steps: Sequence[Any]) -> set[str] | None:
    """The fields of an entry from which `steps` make `fields`. None if a step is not understood."""
    wanted: set[str] | None = set(fields)
    for step in reversed(steps):
        wanted = _needs(step, wanted) if wanted is not None and is_stock(step) else None
    return wanted


def _needs(step: Any, wanted: set[str]) -> set[str] | None:
    """The fields before a step that make up the wanted ones after it."""
    made: Sources = {}
    kind = type(step)
    if kind is transform.SelectFields:
        return wanted & set(step.input_fields)
    if kind is transform.RemoveFields:
        return wanted - set(step.field_names)
    if kind is transform.SetField:
        made = {step.output_field: set()}
    elif kind is transform.RenameFields:
        made = {old: set() for old in step.mapping} | {new: {old} for old, new in step.mapping.items()}
    elif kind is transform.VstackFeatures:
        made = {step.output_field: set(step.input_fields)}
    elif kind is transform.AddAgeFeature:
        made = {step.feature_name: {step.target_field}}
    elif kind in (transform.AddObservedValuesIndicator, transform.AddTimeFeatures, transform.AddConstFeature):
        made = {step.output_field: {step.target_field}}
    elif kind in SPLITTERS:
        made = _pieces(step)
    elif kind not in (transform.AsNumpyArray, transform.ExpandDimArray):
        return None
    return {source for field in wanted for source in made.get(field, {field})}


def _pieces(splitter: Any) -> Sources:
    """What a splitter cuts out, and the field that each piece is cut from."""
    halved, whole = [splitter.target_field, *splitter.ts_fields], []
    if type(splitter) is TFTInstanceSplitter:
        halved = [field for field in (splitter.target_field, splitter.observed_value_field) if field]
        whole = [*splitter.ts_fields, *splitter.past_ts_fields]
    pieces = {f"{half}_{field}": {field} for field in halved for half in ("past", "future")}
    return pieces | {field: {field} for field in whole} | {f"past_{splitter.is_pad_field}": {splitter.target_field}}
