"""What can be read of a model without running it. Only its forecasts can show that it is still the same."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.store.files import digest

DEEPEST = 12
# Their code changes only with their version.
LIBRARIES = {"builtins", "gluonts", "gluonts_eval", "lightning", "numpy", "torch"}


@dataclass(frozen=True)
class Identity:
    description: dict[str, str]
    """The class, and a short text for each setting of its constructor."""
    state: str
    """A digest of every attribute."""
    readable: bool
    """Whether that is all there is to the model: it holds no code of the user's, no file and nothing opaque."""

    def change_from(self, stored: Mapping[str, str]) -> str:
        """The first setting that differs, in words. One that a library has since added or dropped does not count."""
        for key, value in self.description.items():
            if stored.get(key, value) != value and key != "device":
                return f"{key}={stored[key]}, and now has {value}"
        return ""


def identify(model: Any) -> Identity:
    settings, everything = _Reader(whole=False), _Reader(whole=True)
    described = {name: _short(settings.plain(value, 1)) for name, value in settings.attributes(model).items()}
    state = digest(everything.plain(model, 0))
    return Identity({"class": type(model).__qualname__} | described, state, everything.readable)


class _Reader:
    """Turns objects into plain data: the `whole` of each, or only what its constructor took."""

    def __init__(self, whole: bool) -> None:
        self.whole, self.readable = whole, True
        self._seen: dict[int, Any] = {}

    def attributes(self, thing: Any) -> dict[str, Any]:
        state = dict(getattr(thing, "__dict__", {}))
        arguments = state.pop("__init_args__", None)
        if "prediction_net" in state and not self.whole:
            # Where a network runs is no setting of the model.
            state["device"] = "cpu"
        if self.whole:
            return dict(arguments or {}) | state
        parameters = list(inspect.signature(type(thing).__init__).parameters.values())[1:]
        names = [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        taken = dict(arguments or {}) | {n: state[key] for n in names for key in (f"_{n}", n) if key in state}
        if arguments is None and (not names or set(names) - set(taken)):
            return state
        # Weights and tables are a model's substance, wherever they came from.
        tables = {name: item for name, item in state.items() if hasattr(item, "shape") or hasattr(item, "state_dict")}
        return tables | taken

    def plain(self, value: Any, depth: int) -> Any:
        if value is None or isinstance(value, bool | int | float | str):
            return value
        try:
            return self._plain(value, depth)
        except Exception:
            # A model may hold anything, and what cannot be read is left to its forecasts to show.
            self.readable = False
            return type(value).__name__

    def _plain(self, value: Any, depth: int) -> Any:
        deeper = partial(self.plain, depth=depth + 1)
        if depth > DEEPEST or inspect.isclass(value) or inspect.ismodule(value):
            self.readable &= inspect.isclass(value) and _is_library(value)
            return getattr(value, "__name__", type(value).__name__)
        if isinstance(value, Mapping):
            return {str(key): deeper(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [deeper(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(deeper, value), key=str)
        if hasattr(value, "named_parameters"):
            self.readable &= all(_is_library(type(layer)) for layer in value.modules())
            return {type(value).__name__: deeper(value.state_dict())}
        if isinstance(value, pd.DataFrame | pd.Series):
            value = pd.util.hash_pandas_object(value).to_numpy()
        if hasattr(value, "detach"):
            value = value.detach().cpu().double().numpy()
        if isinstance(value, np.ndarray | np.generic):
            listed = value.size < 10 or value.dtype == object
            return deeper(value.tolist()) if listed else hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, partial):
            return deeper([value.func, value.args, value.keywords])
        if inspect.isroutine(value):
            self.readable &= _is_library(value) and not inspect.ismethod(value) and "<" not in value.__qualname__
            return value.__qualname__
        if isinstance(value, pd.Period | pd.Timestamp | pd.Timedelta | pd.DateOffset) or hasattr(value, "__fspath__"):
            self.readable &= not hasattr(value, "__fspath__")
            return str(value)
        if self.whole and id(value) in self._seen:
            return type(value).__name__
        self._seen[id(value)] = value
        self.readable &= _is_library(type(value)) and hasattr(value, "__dict__")
        if hasattr(value, "num_instances"):
            # GluonTS's sampler counts the windows it has seen, which says nothing about its settings.
            attributes = {name: item for name, item in vars(value).items() if name not in ("n", "total_length")}
        else:
            attributes = self.attributes(value)
        return {type(value).__name__: deeper(attributes)}


def _is_library(thing: Any) -> bool:
    return (getattr(thing, "__module__", None) or "").partition(".")[0] in LIBRARIES


def _short(plain: Any) -> str:
    text = json.dumps(plain, sort_keys=True)
    return text if len(text) <= 80 else f"{text[:40]}... #{digest(text)}"
