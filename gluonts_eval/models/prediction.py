"""Asking any predictor for forecasts: many at once where that changes nothing, and otherwise one by one."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from gluonts.model.forecast import QuantileForecast, SampleForecast
from gluonts.model.predictor import Predictor

from gluonts_eval.errors import InputError
from gluonts_eval.models.baselines import PathPredictor
from gluonts_eval.models.fast.batches import read_in_batches
from gluonts_eval.models.fast.transforms import is_stock, sources_of, steps_of
from gluonts_eval.models.randomness import set_seed
from gluonts_eval.panel.entries import COVARIATES, Entry
from gluonts_eval.panel.pooling import pooled_form, pooled_values
from gluonts_eval.readers.gluonts.forecast_objects import FORM_KEY, marked, read_forecast
from gluonts_eval.recalibration.calibrator import CalibratedPredictor

REAL_FIELDS = ("target", "feat_static_real", "feat_dynamic_real", "past_feat_dynamic_real")
# As a share of a forecast's largest value.
ROUNDING = 2e-5


class PoolingPredictor(Predictor):
    """Pools the samples of several forecasts of each series, drawn one after the other."""

    def shares(self, total: int) -> list[tuple[Any, int]]:
        """The predictors to ask, and how many of `total` samples each draws."""
        raise NotImplementedError

    def pool(self, parts: Sequence[Any], counts: Sequence[int]) -> Any:
        raise NotImplementedError

    def predict(self, dataset: Iterable[Entry], num_samples: int | None = None, **_: Any) -> Iterator[SampleForecast]:
        shares = self.shares(num_samples or 100)
        for entry in dataset:
            yield self.pool([forecast_one(share, entry, count) for share, count in shares], [n for _, n in shares])


class PoolPredictor(PoolingPredictor):
    """What `pool` makes of stored forecasts, for new ones."""

    def __init__(self, members: Sequence[Any]) -> None:
        super().__init__(members[0].prediction_length, getattr(members[0], "lead_time", 0))
        self.members = list(members)

    def shares(self, total: int) -> list[tuple[Any, int]]:
        return [(lean(member), total // len(self.members)) for member in self.members]

    def pool(self, parts: Sequence[Any], counts: Sequence[int]) -> Any:
        forms, values = zip(*map(read_forecast, parts), strict=True)
        form, start, item = pooled_form(forms), parts[0].start_date, parts[0].item_id
        rows = pooled_values(forms, form, *values).T
        rows = rows[..., 0] if rows.shape[-1] == 1 else rows
        if form.levels:
            return QuantileForecast(rows, start, list(map(str, form.levels)), item)
        return SampleForecast(rows, start, item, {FORM_KEY: {"paths": form.paths, "joint": form.joint}})


def deal(total: int, hands: int) -> list[int]:
    """`total` in nearly equal parts, the larger first, and none empty."""
    return [len(range(hand, total, hands)) for hand in range(min(hands, total))]


def require_model(subject: str, model: Any, *methods: str) -> None:
    """Refuses what has none of these methods. Another library's model gets the line that makes it a GluonTS one."""
    kind = model if isinstance(model, type) else type(model)
    library = kind.__module__.partition(".")[0]
    if library == "statsforecast":
        name = "AutoETS" if kind.__name__ == "StatsForecast" else kind.__name__
        line = f"gluonts.ext.statsforecast.{name}Predictor(prediction_length, quantile_levels=[0.05, 0.5, 0.95])"
        raise InputError(f"{subject} is a bare statsforecast model. Give {line}, with its own options as keywords.")
    if library == "chronos":
        raise InputError(f"{subject} is a bare Chronos pipeline. Give ge.models.Chronos(prediction_length, pipeline).")
    if kind is model or not any(hasattr(model, method) for method in methods):
        wanted = " or ".join({"train": "estimator", "predict": "predictor"}[method] for method in methods)
        raise InputError(f"{subject} is {model!r}. Give an instance of a GluonTS {wanted}.")


def lean(predictor: Any, *, stock_order: bool = False, fast: bool = True) -> Any:
    """A predictor with the same forecast distribution, less the work that does not reach its network."""
    if not _is_torch_predictor(predictor):
        return predictor
    from gluonts_eval.models.fast.shortcuts import with_shortcuts

    return with_shortcuts(predictor, stock_order, fast)


def forecast_one(predictor: Any, entry: Entry, num_samples: int) -> Any:
    forecasts = list(_predict(predictor, _copies(predictor, [entry]), num_samples))
    if len(forecasts) != 1:
        raise InputError(
            f"{type(predictor).__name__} gave {len(forecasts)} forecasts for one series. It must give one."
        )
    return forecasts[0]


def forecast_many(predictor: Any, entries: Sequence[Entry], seeds: Sequence[int], num_samples: int) -> list[Any]:
    """A forecast for each entry, made in batches. It sets the global seeds.

    DeepAR, the built-in models and any predictor that answers entry by entry give each entry its own seed's draws,
    whatever it is given with. Others that sample are seeded for the whole call. An entry given alone always gets
    its own seed's draws. A predictor may fail on a batch and still serve its entries alone.
    """
    predictor, context = lean(predictor), context_length(predictor)
    # In a batch, GluonTS lends a window with an empty context the scale of the others, later ones among them.
    blank = [is_blank(entry, context) for entry in entries]
    rows = range(len(entries))
    batches = [[row for row in rows if not blank[row]], *([row] for row in rows if blank[row])]
    forecasts: dict[int, Any] = {}
    for batch in filter(None, batches):
        made = _together(predictor, [entries[row] for row in batch], [seeds[row] for row in batch], num_samples)
        made = made or [_seeded(predictor, [entries[row]], seeds[row], num_samples)[0] for row in batch]
        forecasts.update(zip(batch, made, strict=True))
    return [forecasts[row] for row in rows]


def _together(predictor: Any, entries: list[Entry], seeds: list[int], num_samples: int) -> list[Any] | None:
    """None if the entries must be forecast one by one."""
    pooling = isinstance(predictor, PoolingPredictor) and is_stock(predictor)
    shares, counts = zip(*predictor.shares(num_samples) if pooling else [(predictor, num_samples)], strict=True)
    if all(map(_is_torch_predictor, shares)):
        from gluonts_eval.models.fast.shortcuts import has_sampler, with_streams

        if streamed := with_streams(shares, seeds):
            given = _copies(predictor, entries)
            parts = [list(_predict(share, given, count)) for share, count in zip(streamed, counts, strict=True)]
            return [predictor.pool(part, counts) for part in zip(*parts, strict=True)] if pooling else parts[0]
        if has_sampler(predictor):
            return None
    # It reads ahead, so in a batch it would not repair the very draws that its model gives for each entry.
    if len(entries) == 1 or isinstance(predictor, CalibratedPredictor):
        return None
    if _is_torch_predictor(predictor) and is_stock(predictor):
        forecasts = _seeded(read_in_batches(predictor), entries, seeds[0], num_samples)
        return forecasts if len(forecasts) == len(entries) else None

    feed, forecasts, in_step = _Feed(_copies(predictor, entries), seeds), [], True
    set_seed(seeds[0])
    for forecast in _predict(predictor, feed, num_samples):
        forecasts.append(forecast)
        in_step &= feed.read == len(forecasts)
    if len(forecasts) != len(entries):
        return None
    return forecasts if in_step or _keeps_them_apart(predictor, entries, forecasts, seeds[0], num_samples) else None


class _Feed(list[Entry]):
    """Sets an entry's seed when a predictor first reaches it. The first entry's is set before the call."""

    def __init__(self, entries: list[Entry], seeds: list[int]) -> None:
        super().__init__(entries)
        self.seeds, self.read = seeds, 0

    def __iter__(self) -> Iterator[Entry]:
        for row, entry in enumerate(super().__iter__()):
            if row == self.read:
                self.read += 1
                if row:
                    set_seed(self.seeds[row])
            yield entry


def _keeps_them_apart(predictor: Any, entries: list[Entry], forecasts: list[Any], seed: int, num_samples: int) -> bool:
    """Whether a predictor that read ahead answered in order, and without using later windows for the earliest.

    A later window's history holds an earlier one's outcomes, so a model that learns across a batch would cheat.
    """
    lead = getattr(predictor, "lead_time", 0)
    origins = [entry["start"] + np.shape(entry["target"])[-1] + lead for entry in entries]
    asked = [(str(entry.get("item_id")), origin) for entry, origin in zip(entries, origins, strict=True)]
    if asked != [(str(forecast.item_id), forecast.start_date) for forecast in forecasts]:
        return False
    first, *later = sorted(range(len(entries)), key=origins.__getitem__)
    if _alike(_seeded(predictor, [entries[first]], seed, num_samples)[0], forecasts[first]):
        return True
    if read_forecast(forecasts[first])[0].kind != "samples":
        return False
    # Draws differ with the size of the batch. So keep that, and change the later windows' values instead.
    same_series = [row for row in later if asked[row][0] == asked[first][0]]
    others = [entries[row] for row in sorted({*same_series[-1:], later[-1]})]
    changed = [entry | {"target": 2 * np.asarray(entry["target"]) + 1} for entry in others]
    return _alike(*(_seeded(predictor, [entries[first], *rest], seed, num_samples)[0] for rest in (others, changed)))


def _alike(one: Any, other: Any) -> bool:
    first, second = read_forecast(one)[1], read_forecast(other)[1]
    return first.shape == second.shape and bool(np.abs(first - second).max() <= ROUNDING * np.abs(first).max())


def _seeded(predictor: Any, entries: list[Entry], seed: int, num_samples: int) -> list[Any]:
    set_seed(seed)
    if len(entries) == 1:
        return [forecast_one(predictor, entries[0], num_samples)]
    return list(_predict(predictor, _copies(predictor, entries), num_samples))


def _predict(predictor: Any, entries: list[Entry], num_samples: int) -> Iterable[Any]:
    options = {"num_samples": num_samples} if _takes_sample_count(type(predictor).predict) else {}
    return (marked(forecast, _network(predictor)) for forecast in predictor.predict(entries, **options))


def _copies(predictor: Any, entries: list[Entry]) -> list[Entry]:
    """A predictor may write into what it is given, and may be asked again."""
    copies = [{k: v.copy() if isinstance(v, np.ndarray) else v for k, v in entry.items()} for entry in entries]
    return copies if _network(predictor) is None else [as_float32(entry) for entry in copies]


def fields_read(predictor: Any) -> set[str] | None:
    """The dynamic covariate fields that reach the model, or None if that cannot be told."""
    if not is_stock(predictor):
        return None
    if wrapped := _wrapped(predictor):
        each = [fields_read(inner) for inner in wrapped]
        return None if None in each else {field for fields in each for field in fields or ()}
    if _is_torch_predictor(predictor):
        sources = sources_of(predictor.input_names, steps_of(predictor.input_transform))
        return None if sources is None else sources & set(COVARIATES)
    return set() if isinstance(predictor, PathPredictor) else None


def context_length(predictor: Any) -> int | None:
    """How many recent steps a network takes its scale from; None for other predictors."""
    return getattr(getattr(_network(predictor), "model", None), "context_length", None)


def is_blank(entry: Entry, context: int | None) -> bool:
    """Whether a network's context holds no observed value."""
    return bool(context and np.isnan(np.asarray(entry["target"])[..., -context:]).all())


def as_float32(entry: Entry) -> Entry:
    """As GluonTS's own datasets give entries; several of its networks fail on float64."""
    doubles = [field for field, value in entry.items() if isinstance(value, np.ndarray) and value.dtype == float]
    reals = [field for field in REAL_FIELDS if entry.get(field) is not None]
    return entry | {field: np.asarray(entry[field], np.float32) for field in {*doubles, *reals}}


def _is_torch_predictor(predictor: Any) -> bool:
    return type(predictor) is getattr(sys.modules.get("gluonts.torch.model.predictor"), "PyTorchPredictor", None)


def _network(predictor: Any) -> Any:
    """The torch network of a predictor, or of the one that it wraps."""
    wrapped = _wrapped(predictor)
    return _network(wrapped[0]) if wrapped else getattr(predictor, "prediction_net", None)


def _wrapped(predictor: Any) -> list[Any]:
    inner, members = getattr(predictor, "predictor", None), getattr(predictor, "members", None)
    if inner is not None:
        return [inner]
    return list(members) if isinstance(members, list | tuple) else []


@cache
def _takes_sample_count(predict: Callable[..., Any]) -> bool:
    parameters = inspect.signature(predict).parameters.values()
    return any(p.name == "num_samples" or p.kind is p.VAR_KEYWORD for p in parameters)
