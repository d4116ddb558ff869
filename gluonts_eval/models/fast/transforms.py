"""Reading a predictor's chain of transformations: which fields reach its network, and how much history it needs."""

import inspect
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from gluonts import transform
from gluonts.itertools import batcher
from gluonts.transform.sampler import PredictionSplitSampler
from gluonts.transform.split import TFTInstanceSplitter

from gluonts_eval.models.covariates import StackCovariates
from gluonts_eval.panel.entries import Entry
from gluonts_eval.panel.periods import from_ordinals

# For each field, the fields of the entry that it was made from. A field that is not listed is the entry's own.
Sources = dict[str, set[str]]
SPLITTERS = (transform.InstanceSplitter, TFTInstanceSplitter)
POINTWISE = (
    transform.AddAgeFeature,
    transform.AddConstFeature,
    transform.AsNumpyArray,
    transform.RemoveFields,
    transform.SetField,
)
STOCK = {"gluonts", "gluonts_eval", "torch"}
# These write or decorate some of the stock methods.
WRAPPING = {"pydantic", "typing_extensions", *sys.stdlib_module_names}
# transformers adds this to every torch module when it loads a model. No forecast calls it.
HARMLESS = {"smart_apply"}
SKIPPED = "gluonts_eval.skipped"


def is_stock(thing: Any) -> bool:
    """Whether a class, or an object's class, is GluonTS's, torch's or ours, with no method replaced on either."""
    kind = thing if isinstance(thing, type) else type(thing)
    if _package(kind.__module__) not in STOCK:
        return False
    if thing is not kind and any(callable(getattr(kind, name, None)) for name in getattr(thing, "__dict__", ())):
        return False
    bases = [base for base in kind.__mro__ if _package(base.__module__) in STOCK]
    members = [member for base in bases for name, member in vars(base).items() if name not in HARMLESS]
    methods = [member.__func__ if isinstance(member, classmethod | staticmethod) else member for member in members]
    # A function's globals show where it was written, whatever name functools.wraps gave it.
    homes = {_package(method.__globals__.get("__name__", "")) for method in methods if inspect.isfunction(method)}
    return homes <= STOCK | WRAPPING


def _package(module: str) -> str:
    return module.partition(".")[0]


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
    elif kind is StackCovariates:
        made = {"feat_dynamic_real": set(step.rows)}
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


def trimmed(chain: Any, input_names: Sequence[str], batch_size: int) -> Any:
    """A chain that gives the network the same inputs from recent history alone, or `chain` if that is not sure."""
    *steps, splitter = steps_of(chain) or [None]
    if not _splits_at_the_end(splitter):
        return chain
    # The trim comes after the last step that may need the whole history.
    first = max((number + 1 for number, step in enumerate(steps) if not _is_pointwise(step, splitter)), default=0)
    before, after = steps[:first], steps[first:]

    def sources(fields: Iterable[str], position: int = len(after)) -> set[str]:
        return sources_of(fields, after[:position]) or set()

    pieces = _pieces(splitter)
    timed = [sources(fields) for fields in pieces.values()]
    for position, step in enumerate(after):
        if type(step) is transform.VstackFeatures:
            timed += [sources([field], position) for field in step.input_fields]
    over_time = {field for fields in timed for field in fields}
    # A field with no source is a constant, which cannot be trimmed along with the rest.
    if not all(timed) or any(sources([field]) != {field} for field in (splitter.target_field, splitter.start_field)):
        return chain
    if sources(set(input_names) - set(pieces)) & {*over_time, splitter.start_field}:
        return chain
    after = [_Age(step) if type(step) is transform.AddAgeFeature else step for step in after]
    after = [_Calendar(step, batch_size) if type(step) is transform.AddTimeFeatures else step for step in after]
    return transform.Chain([*before, _Trim(splitter, over_time), *after, splitter])


def _splits_at_the_end(splitter: Any) -> bool:
    if type(splitter) not in SPLITTERS or not is_stock(splitter):
        return False
    sampler = splitter.instance_sampler
    stock = type(sampler) is PredictionSplitSampler and is_stock(sampler)
    return stock and (sampler.axis, sampler.min_past, sampler.min_future) == (-1, 0, 0)


def _is_pointwise(step: Any, splitter: Any) -> bool:
    """Whether it makes each time step's output from that time step alone."""
    kind = type(step)
    if not is_stock(step) or getattr(step, "target_field", splitter.target_field) != splitter.target_field:
        return False
    if kind is transform.AddObservedValuesIndicator:
        return type(step.imputation_method) is transform.DummyValueImputation and is_stock(step.imputation_method)
    if kind is transform.AddTimeFeatures:
        homes = {getattr(feature, "__module__", "") for feature in step.date_features}
        return step.start_field == splitter.start_field and homes == {"gluonts.time_feature._base"}
    if kind is transform.VstackFeatures:
        return not step.h_stack
    return kind in POINTWISE


class _Trim(transform.SimpleTransformation):
    """Drops the history that the network never reads, before features are built for it."""

    def __init__(self, splitter: Any, fields: set[str]) -> None:
        self.splitter, self.fields = splitter, fields

    def transform(self, data: Entry) -> Entry:
        start = self.splitter.start_field
        skipped = max(np.shape(data[self.splitter.target_field])[-1] - self.splitter.past_length, 0)
        recent = {field: np.asarray(data[field])[..., skipped:] for field in self.fields if data.get(field) is not None}
        return data | recent | {start: data[start] + skipped, SKIPPED: skipped}


class _Age(transform.SimpleTransformation):
    """The age feature, still counted from the untrimmed start."""

    def __init__(self, stock: Any) -> None:
        self.stock = stock

    def transform(self, data: Entry) -> Entry:
        length = data[self.stock.target_field].shape[-1] + self.stock.pred_length
        age = np.arange(data[SKIPPED], data[SKIPPED] + length, dtype=self.stock.dtype)[None]
        return data | {self.stock.feature_name: np.log10(2.0 + age) if self.stock.log_scale else age}


class _Calendar(transform.Transformation):
    """The time features, worked out once for each date in a batch."""

    def __init__(self, stock: Any, batch_size: int) -> None:
        self.stock, self.batch_size = stock, batch_size

    def __call__(self, data_it: Iterable[Entry], is_train: bool) -> Iterator[Entry]:
        for batch in batcher(data_it, self.batch_size):
            for freq, entries in groupby(batch, lambda entry: entry[self.stock.start_field].freq):
                yield from self._with_features(list(entries), freq)

    def _with_features(self, entries: list[Entry], freq: pd.DateOffset) -> Iterator[Entry]:
        stock = self.stock
        lengths = [entry[stock.target_field].shape[-1] + stock.pred_length for entry in entries]
        starts = [entry[stock.start_field].ordinal for entry in entries]
        ordinals = [start + freq.n * np.arange(length) for start, length in zip(starts, lengths, strict=True)]
        columns, distinct = pd.factorize(np.concatenate(ordinals))
        dates = from_ordinals(distinct, freq=freq)
        table = np.vstack([feature(dates) for feature in stock.date_features]).astype(stock.dtype)
        for entry, own in zip(entries, np.split(columns, np.cumsum(lengths)[:-1]), strict=True):
            yield entry | {stock.output_field: table.take(own, axis=1)}
