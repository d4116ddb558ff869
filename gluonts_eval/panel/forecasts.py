"""One model's forecasts for a panel's cases: what form they take, and where the numbers come from."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np

from gluonts_eval.panel.provenance import Record
from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.marginals import Marginals, Parametric, QuantileCurve, SortedSamples, samples_needed
from gluonts_eval.stats.marginals.parametric import Rounded

MOST_NOTES = 5
PERCENTILES = tuple(level / 100 for level in range(1, 100))


@dataclass(frozen=True)
class Form:
    """How to read the last axis of values shaped (case, step, `width`).

    It holds samples; or rising quantiles, then the mean if `width` leaves room; or a family's parameters.
    """

    kind: Literal["samples", "quantiles", "distribution"]
    width: int
    levels: tuple[float, ...] = ()
    family: str = ""
    paths: bool = False
    """Whether sample i of every step belongs to one path."""
    joint: bool = False
    """Whether sample i of every item in a group belongs to one draw."""
    unbounded_levels: tuple[float, ...] = ()
    members: int = 1
    """For an ensemble over seeds: sample i came from member i % members."""

    point_is_median: bool = False
    """Whether the mean is a point forecast that came with intervals. It is then scored as the median too."""

    def __str__(self) -> str:
        if self.kind == "samples":
            noun = ("joint " if self.joint else "") + ("path" if self.paths else "sample")
            return f"{self.width} {noun}{'s' if self.width > 1 else ''}"
        if self.kind == "quantiles":
            return f"{len(self.levels)} quantiles from {self.levels[0]:g} to {self.levels[-1]:g}"
        return f"a {self.family} distribution"

    @property
    def has_mean(self) -> bool:
        """Quantiles do not fix a mean, so they have one only if it was given beside them."""
        return self.width > len(self.levels)

    def reaches(self, *levels: float) -> bool:
        """Whether these levels lie within those of a quantile forecast. Beyond them, its curve is only a guess."""
        return not self.levels or all(self.levels[0] <= round(level, 9) <= self.levels[-1] for level in levels)

    def rounded(self, observed: Array, values: Array, whole: Array) -> Marginals:
        """As `marginals`, with the forecasts of the cases marked `whole` rounded to whole numbers."""
        if self.kind == "distribution":
            return Rounded(observed, values, self.family, whole[:, None])
        return self.marginals(observed, np.where(whole[:, None, None], values.round(), values))

    def marginals(self, observed: Array, values: Array) -> Marginals:
        if self.kind == "samples":
            return SortedSamples(observed, values)
        if self.kind == "distribution":
            return Parametric(observed, values, self.family)
        count = len(self.levels)
        mean = values[..., count] if self.width > count else None
        return QuantileCurve(observed, values[..., :count], np.array(self.levels), mean)

    def lacks(self, *levels: float) -> str:
        """Why the quantiles at `levels` are not the model's own claim; empty if they are."""
        needed = max(map(samples_needed, levels))
        if self.kind == "samples" and self.width < needed:
            return f"needs {needed} samples"
        absent = [level for level in levels if round(level, 9) not in self.levels]
        if self.kind == "quantiles" and absent:
            return (
                f"needs the {' and '.join(f'{level:g}' for level in absent)} quantile{'s' if len(absent) > 1 else ''}"
            )
        return ""

    def to_json(self) -> dict[str, Any]:
        facts = {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}
        if not self.point_is_median:
            del facts["point_is_median"]
        return facts

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Form":
        values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        return cls(**values)


class Source(Protocol):
    """Values shaped (case, step, width), which need not be in memory until read."""

    def take(self, rows: Array) -> "Source": ...

    def read(self) -> Array: ...


def take_rows(values: Array, rows: Array) -> Array:
    """A view where the rows are consecutive, else a copy."""
    if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and np.all(np.diff(rows) == 1):
        return values[rows[0] : rows[-1] + 1]
    return values[rows]


@dataclass(frozen=True, eq=False)
class InMemory:
    values: Array

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    def take(self, rows: Array) -> "InMemory":
        return InMemory(take_rows(self.values, rows))

    def read(self) -> Array:
        return self.values


@dataclass(frozen=True, eq=False)
class Derived:
    """`function(values, *per_case)` of another source, computed only for the cases that are read."""

    source: Source
    function: Callable[..., Array]
    per_case: tuple[Array, ...] = ()

    def take(self, rows: Array) -> "Derived":
        return Derived(self.source.take(rows), self.function, tuple(array[rows] for array in self.per_case))

    def read(self) -> Array:
        return self.function(self.source.read(), *self.per_case)


@dataclass(frozen=True, eq=False)
class Combined:
    """`function(*values)` of several sources of the same cases."""

    sources: tuple[Source, ...]
    function: Callable[..., Array]

    def take(self, rows: Array) -> "Combined":
        return Combined(tuple(source.take(rows) for source in self.sources), self.function)

    def read(self) -> Array:
        return self.function(*(source.read() for source in self.sources))


@dataclass(frozen=True, eq=False)
class Chained:
    """The cases of two sources: the first's wherever `is_first`, in their order, and the second's elsewhere."""

    first: Source
    second: Source
    is_first: Array

    def take(self, rows: Array) -> Source:
        chosen = self.is_first[rows]
        places = np.where(self.is_first, self.is_first.cumsum(), (~self.is_first).cumsum())[rows] - 1
        if chosen.all() or not chosen.any():
            return (self.first if chosen.all() else self.second).take(places)
        return Chained(self.first.take(places[chosen]), self.second.take(places[~chosen]), chosen)

    def read(self) -> Array:
        order = np.argsort(~self.is_first, kind="stable")
        return take_rows(np.concatenate([self.first.read(), self.second.read()]), np.argsort(order))


@dataclass(frozen=True, eq=False)
class Seeded:
    """Several trainings of one model. What is derived from it is derived from each; read plainly, it is the first."""

    sources: tuple[Source, ...]

    def take(self, rows: Array) -> "Seeded":
        return Seeded(tuple(source.take(rows) for source in self.sources))

    def read(self) -> Array:
        return self.sources[0].read()


def trainings(source: Source) -> tuple[Source, ...]:
    if isinstance(source, Derived) and len(inner := trainings(source.source)) > 1:
        return tuple(replace(source, source=own) for own in inner)
    return source.sources if isinstance(source, Seeded) else (source,)


def joined(sources: Sequence[Source]) -> Source:
    return Seeded(tuple(sources)) if len(sources) > 1 else sources[0]


@dataclass(frozen=True)
class Forecasts:
    form: Form
    source: Source
    notes: tuple[str, ...] = ()
    """What a reader of this model's figures should know, such as a fit that did not converge."""
    crossed: int = 0
    """The cells whose quantiles had crossed, and were sorted, when the forecasts were first read."""
    record: Record = field(default_factory=Record)
    repair: str = ""
    """The method that recalibrated them, if any."""
    lineage: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Shared with the forecasts that they were derived from, so that a repair finds its raw model under any name."""

    def take(self, rows: Array) -> "Forecasts":
        return replace(self, source=self.source.take(rows))

    @property
    def seeds(self) -> int:
        return len(trainings(self.source))

    def training(self, number: int) -> "Forecasts":
        """One training alone, counted from 0 and round again."""
        return replace(self, source=trainings(self.source)[number % self.seeds])

    @property
    def remarks(self) -> list[str]:
        more = [f"And {len(self.notes) - MOST_NOTES} more such notes."] if len(self.notes) > MOST_NOTES else []
        crossed = [f"Quantiles crossed in {self.crossed:,} cells and were sorted."] if self.crossed > 0 else []
        return [*self.notes[:MOST_NOTES], *more, *crossed]


def seed_name(model: str, number: int) -> str:
    return f"{model} (seed {number + 1})" if number else model


def unfolded(models: Mapping[str, Forecasts]) -> dict[str, Forecasts]:
    """Each training as a model of its own, as a run folder holds them."""
    result = {}
    for name, model in models.items():
        result[name] = model.training(0)
        for number in range(1, model.seeds):
            result[seed_name(name, number)] = replace(model.training(number), record={"seed_of": name})
    return result


def folded(models: Mapping[str, Forecasts]) -> dict[str, Forecasts]:
    """The reverse. A training whose model failed, or that has another form, stays a model of its own."""
    result: dict[str, Forecasts] = {}
    for name, model in sorted(models.items(), key=lambda pair: "seed_of" in pair[1].record):
        first = result.get(model.record.get("seed_of", ""))
        if first is None or first.form != model.form:
            result[name] = model
            continue
        record = first.record.copy()
        if "seconds" in model.record:
            record["seconds"] = {
                stage: own + model.record["seconds"][stage] for stage, own in record["seconds"].items()
            }
        source, notes = (
            joined([*trainings(first.source), model.source]),
            tuple(dict.fromkeys(first.notes + model.notes)),
        )
        result[model.record["seed_of"]] = replace(first, source=source, notes=notes, record=record)
    return result
