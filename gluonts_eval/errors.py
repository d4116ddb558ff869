"""The error for bad input, and the checks that every layer shares."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any

MOST_HELD = 1e15


class InputError(ValueError):
    """Input that cannot give a right answer. The message names the cause and the remedy."""


def _as_keyword(name: str, value: object) -> str:
    if value is None:
        return f"{name}="
    return f'{name}="{value}"' if isinstance(value, str) else f"{name}={value}"


# The command sets its own, so that a message names what its reader can type.
SPELLING: ContextVar[Callable[[str, object], str]] = ContextVar("spelling", default=_as_keyword)


def option(name: str, value: object = None) -> str:
    """An option as the reader would write it: a keyword in Python, a flag in the command."""
    return SPELLING.get()(name, value)


def one_of(*names: str) -> str:
    """Several options, of which the reader is to give one."""
    return f"{', '.join(map(option, names[:-1]))} or {option(names[-1])}"


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        known = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise InputError(f"{name}={value!r} is not known. Choose from {known}.")


def require_count(name: str, value: object, minimum: int = 1, maximum: int | None = None) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    if maximum is not None and int(value) > maximum:
        raise InputError(f"{option(name, value)} is over the limit of {maximum:,}. Use fewer.")


def name_some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and a count of the rest."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def as_amounts(name: str, given: Any) -> dict[str, float]:
    """Holdings by item, as weights or in money."""
    try:
        held = {str(item): float(amount) for item, amount in given.items()}
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must map items to numbers, such as {{'BTC': 0.6}}; got {given!r}.") from error
    if not all(abs(amount) <= MOST_HELD for amount in held.values()) or not any(held.values()):
        raise InputError(f"{name} must be finite, at most {MOST_HELD:g} in size, and not all zero; got {held}.")
    return held


@contextmanager
def prefixed(words: str, *also: type[Exception]) -> Iterator[None]:
    """Says where in the input an error lies. Errors of the kinds in `also` count as bad input too."""
    kinds: tuple[type[Exception], ...] = (InputError, *also)
    try:
        yield
    except kinds as error:
        raise InputError(f"{words}{error}") from error
