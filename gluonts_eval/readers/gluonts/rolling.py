"""GluonTS's rolling layout, in which a dataset repeats each series once for each window."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.stats.arrays import Array, as_floats

STATIC_FIELDS = ("feat_static_cat", "feat_static_real")


class Copy(NamedTuple):
    """A stretch of a series: a dataset's entry, or a frame."""

    item_id: Any
    values: Array
    """(time, dimension)"""
    first: int
    """The ordinal of its first period."""
    freq: pd.DateOffset
    static: tuple[Any, ...] = ()

    @classmethod
    def of(cls, entry: dict[str, Any]) -> "Copy":
        values, start = np.atleast_2d(as_floats(entry["target"], "A series")).T, entry["start"]
        return cls(entry.get("item_id"), values, start.ordinal, start.freq, tuple(map(entry.get, STATIC_FIELDS)))

    @property
    def stop(self) -> int:
        return self.first + len(self.values) * self.freq.n

    def continues(self, earlier: "Copy") -> bool:
        """Whether it starts within the earlier copy, ends after it, and agrees with it wherever both have values."""
        if self.freq != earlier.freq or not earlier.first <= self.first < earlier.stop < self.stop:
            return False
        skipped, off_grid = divmod(self.first - earlier.first, self.freq.n)
        shared = earlier.values[skipped:]
        if off_grid or not same_values(shared, self.values[: len(shared)]):
            return False
        return all(map(np.array_equal, self.static, earlier.static))


class _Link(NamedTuple):
    """How one copy continues another."""

    stride: int
    telling: bool
    """Whether the values that they share vary. Distinct series may well share a flat or empty stretch."""


def same_values(first: Array, second: Array) -> bool:
    if first.__array_interface__ == second.__array_interface__:
        return True
    return np.array_equal(first, second) or np.array_equal(first, second, equal_nan=True)


def group_copies(copies: Sequence[Copy]) -> list[list[int]]:
    """The numbers of each series' copies, in the order in which the series first appear.

    Ids decide, unless they are absent or merely count up. Then the values do, and they must show the layout across
    the dataset: one series that happens to continue another merges nothing.
    """
    ids = [None if copy.item_id is None else str(copy.item_id) for copy in copies]
    if _count_up(ids):
        # One series that continues another may be chance, so the ids are overruled only if several do.
        groups = _window_by_window(copies) or _series_by_series(copies) or []
        return groups if sum(len(group) > 1 for group in groups) > 1 else [[number] for number in range(len(ids))]
    named: dict[str | None, list[int]] = {}
    for number, name in enumerate(ids):
        named.setdefault(name, []).append(number)
    unnamed = named.pop(None, [])
    rest = [copies[number] for number in unnamed]
    groups = _window_by_window(rest) or _series_by_series(rest) or [[place] for place in range(len(rest))]
    return sorted([*named.values(), *([unnamed[place] for place in group] for group in groups)])


def whole_entry(entries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One entry from copies of which each continues the one before."""
    if len(entries) == 1:
        return entries[0]
    first, last = entries[0], entries[-1]
    whole = last | {key: first[key] for key in ("start", "item_id") if key in first}
    dropped = [(b["start"].ordinal - a["start"].ordinal) // a["start"].freq.n for a, b in pairwise(entries)]
    if any(dropped):
        # The copies slide, so the earlier ones hold the beginning of every field that runs over time.
        length = np.shape(last["target"])[-1]
        for key, field in last.items():
            if key not in STATIC_FIELDS and np.ndim(field) and np.shape(field)[-1] >= length:
                heads = [np.asarray(entry[key])[..., :count] for entry, count in zip(entries, dropped, strict=False)]
                whole[key] = np.concatenate([*heads, field], axis=-1)
    return whole


def _count_up(ids: Sequence[str | None]) -> bool:
    if not ids or ids[0] is None or not ids[0].isdecimal():
        return False
    return all(name == str(number) for number, name in enumerate(ids, int(ids[0])))


def _link(earlier: Copy, later: Copy) -> _Link | None:
    if not later.continues(earlier):
        return None
    shared = later.values[: (earlier.stop - later.first) // later.freq.n]
    varies = np.fmin.reduce(shared) < np.fmax.reduce(shared)
    return _Link(later.stop - earlier.stop, bool(varies.any()))


def _window_by_window(copies: Sequence[Copy]) -> list[list[int]] | None:
    """Every series' first window, then every series' second, and so on."""
    for count in range(1, len(copies) // 2 + 1):
        if len(copies) % count:
            continue
        links = []
        for earlier, later in zip(copies, copies[count:], strict=False):
            if (link := _link(earlier, later)) is None:
                break
            links.append(link)
        else:
            # A flat series goes with the others if it moves on by as much as they do.
            if {link.stride for link in links} == {link.stride for link in links if link.telling}:
                return [list(range(first, len(copies), count)) for first in range(count)]
    return None


def _series_by_series(copies: Sequence[Copy]) -> list[list[int]] | None:
    """All of one series' windows, then all of the next one's. A short series may have fewer."""
    links = [_link(earlier, later) for earlier, later in pairwise(copies)]
    strides = {link.stride for link in links if link and link.telling}
    if not strides:
        return None
    runs = Counter(np.cumsum([0, *(not (link and link.telling) for link in links)]).tolist())
    most_windows = max(runs.values())
    groups = [[0]]
    for number, link in enumerate(links, 1):
        if link and (link.telling or (link.stride in strides and len(groups[-1]) < most_windows)):
            groups[-1].append(number)
        else:
            groups.append([number])
    repeated = sum(len(group) > 1 for group in groups)
    return groups if 2 * repeated > len(groups) else None
