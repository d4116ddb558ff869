"""Series and forecasts side by side, with none left over."""

from collections.abc import Callable, Iterable, Sized
from typing import Any

from gluonts_eval.errors import InputError
from gluonts_eval.panel.pairing import count_mismatch, series_of


def for_each_pair(
    series: Iterable[Any], forecasts: Iterable[Any], expected: int | None, visit: Callable[[Any, Any], None]
) -> None:
    if isinstance(series, list | tuple) and isinstance(forecasts, Sized) and len(series) != len(forecasts):
        raise count_mismatch(len(series), len(forecasts))
    left, right, done = series_of(series), iter(forecasts), object()
    counts = [0, 0]

    def require_equal_counts() -> None:
        ours, theirs = (count + sum(1 for _ in rest) for count, rest in zip(counts, (left, right), strict=True))
        if ours != theirs or not ours:
            raise count_mismatch(ours, theirs)

    for frame in left:
        counts[0] += 1
        if (forecast := next(right, done)) is done:
            break
        counts[1] += 1
        try:
            visit(frame, forecast)
        except InputError:
            # A pair that does not fit is most often the symptom of one that was skipped.
            require_equal_counts()
            raise
    require_equal_counts()
    if expected not in (None, counts[0]):
        raise InputError(
            f"num_series={expected}, but there are {counts[0]} series and forecasts. Correct it or leave it out."
        )
