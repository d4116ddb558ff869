"""A model's settings as plain data, to notice when a resumed run is given another model under an old name."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.backtesting.own_code import code_digest, enclosed
from gluonts_eval.panel.store import digest

DEEPEST = 12
CODE = "own code"


def describe(model: Any) -> dict[str, str]:
    """The class, a short text for each setting, and a digest of the user's own code."""
    settings = {name: _short(_plain(value, 1)) for name, value in _settings(model).items()}
    return {"class": type(model).__qualname__} | settings | _code(type(model))


def _code(thing: Any) -> dict[str, str]:
    found = code_digest(thing)
    return {} if found is None else {CODE: found}


def _settings(thing: Any) -> dict[str, Any]:
    """What the constructor took, as it stands now. Counters and caches that come later are left out."""
    state = dict(getattr(thing, "__dict__", {}))
    arguments = state.pop("__init_args__", None)
    parameters = list(inspect.signature(type(thing).__init__).parameters.values())[1:]
    names = [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    taken = dict(arguments or {}) | {n: state[key] for n in names for key in (f"_{n}", n) if key in state}
    if arguments is None and (not names or set(names) - set(taken)):
        return state
    # Weights and tables are a model's substance, wherever they came from.
    return {
        name: value for name, value in state.items() if hasattr(value, "shape") or hasattr(value, "state_dict")
    } | taken


def _plain(value: Any, depth: int) -> Any:
    deeper = partial(_plain, depth=depth + 1)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if depth > DEEPEST or inspect.isclass(value) or inspect.ismodule(value):
        return _with_code(getattr(value, "__name__", type(value).__name__), value)
    if isinstance(value, Mapping):
        return {str(key): deeper(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [deeper(item) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=str)
    if hasattr(value, "named_parameters"):
        return {type(value).__name__: deeper(value.state_dict())} | _code(type(value))
    if isinstance(value, pd.DataFrame | pd.Series):
        value = pd.util.hash_pandas_object(value).to_numpy()
    if hasattr(value, "detach"):
        value = value.detach().cpu().double().numpy()
    if isinstance(value, np.ndarray | np.generic):
        return (
            deeper(value.tolist())
            if value.size < 10 or value.dtype == object
            else hashlib.sha256(value.tobytes()).hexdigest()
        )
    if isinstance(value, partial):
        return deeper([value.func, value.args, value.keywords])
    if inspect.isroutine(value):
        name = _with_code(value.__qualname__, value)
        return deeper([name, enclosed(value)]) if "<" in value.__qualname__ else name
    if isinstance(value, pd.Period | pd.Timestamp | pd.Timedelta | pd.DateOffset) or hasattr(value, "__fspath__"):
        return str(value)
    if hasattr(value, "num_instances"):
        # GluonTS's sampler counts the windows it has seen, which says nothing about its settings.
        return {type(value).__name__: deeper({k: v for k, v in vars(value).items() if k not in ("n", "total_length")})}
    return {type(value).__name__: deeper(_settings(value))} | _code(type(value))


def _with_code(name: str, thing: Any) -> str:
    return " #".join([name, *_code(thing).values()])


def _short(plain: Any) -> str:
    text = json.dumps(plain, sort_keys=True)
    return text if len(text) <= 80 else f"{text[:40]}... #{digest(text)}"
