"""A digest of the code that a user wrote, so that an edited model is not taken for the one that was stored."""

import dis
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CellType, CodeType
from typing import Any

from gluonts_eval.panel.store import digest


def code_digest(thing: Any) -> str | None:
    """Of a class or function, and the classes, functions and constants that it names. None for installed code."""
    return digest(repr(list(_facts(thing, set())))) if _is_own(thing) else None


def enclosed(function: Any) -> dict[str, Any]:
    """The values in a closure, but for names that are not bound yet."""
    if not getattr(function, "__closure__", None):
        return {}
    cells = zip(function.__code__.co_freevars, function.__closure__, strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != CellType()}


def _is_own(thing: Any) -> bool:
    module = getattr(thing, "__module__", None) or "builtins"
    if module.partition(".")[0] in {*sys.stdlib_module_names, "gluonts", "gluonts_eval"}:
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return not {"site-packages", "dist-packages"} & set(Path(file).parts)


def _facts(thing: Any, seen: set[int]) -> Iterator[Any]:
    if thing is None or isinstance(thing, bool | int | float | str | bytes):
        yield thing
    elif isinstance(thing, tuple | frozenset):
        for item in thing if isinstance(thing, tuple) else sorted(thing, key=repr):
            yield from _facts(item, seen)
    elif isinstance(thing, property):
        yield from _facts(thing.fget, seen)
    elif isinstance(thing, staticmethod | classmethod) or inspect.ismethod(thing):
        yield from _facts(thing.__func__, seen)
    elif (inspect.isclass(thing) or inspect.isfunction(thing)) and _is_own(thing) and id(thing) not in seen:
        seen.add(id(thing))
        yield from _class_facts(thing, seen) if inspect.isclass(thing) else _function_facts(thing, seen)


def _class_facts(cls: type, seen: set[int]) -> Iterator[Any]:
    yield from _facts(cls.__bases__, seen)
    for name, member in sorted(vars(cls).items()):
        # Python adds plain attributes of its own, such as the line that a class starts on.
        if callable(member) or not name.startswith("__"):
            yield name
            yield from _facts(member, seen)


def _function_facts(function: Any, seen: set[int]) -> Iterator[Any]:
    function = inspect.unwrap(function, stop=lambda outer: not inspect.isfunction(vars(outer)["__wrapped__"]))
    steps = list(_instructions(function.__code__))
    # Bytecode ignores comments and layout, and exists for a notebook's cells, which have no source file.
    for step in steps:
        yield step.opname
        yield from _facts(step.argval, seen)
    # What the function itself assigns, such as a count of its calls, is state and not code.
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    named = {step.argval: function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"}
    named |= enclosed(function)
    yield from _facts(tuple(value for name, value in named.items() if name not in assigned), seen)
    yield from _facts((function.__defaults__, tuple((function.__kwdefaults__ or {}).values())), seen)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _instructions(step.argval) if isinstance(step.argval, CodeType) else [step]
