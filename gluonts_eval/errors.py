"""The error for bad input, and the checks that every layer shares."""

from collections.abc import Collection, Iterable
from numbers import Integral


class InputError(ValueError):
    """Input that cannot give a right answer. The message names the cause and the remedy."""


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        known = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise InputError(f"{name}={value!r} is not known. Choose from {known}.")


def require_count(name: str, value: object, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def name_some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and a count of the rest."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
