"""`make_evaluation_predictions`, with rolling windows."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from gluonts.dataset.split import TestData, split

from gluonts_eval.errors import InputError, require_count
from gluonts_eval.panel.pairing import series_of
from gluonts_eval.panel.periods import default_stride, steps_needed


def make_evaluation_predictions(
    dataset: Any, predictor: Any, num_samples: int = 100, *, windows: int = 1, stride: int | None = None
) -> tuple[Iterator[Any], Iterator[pd.DataFrame]]:
    """Forecasts of each series' last `windows` windows, and the series that hold their outcomes.

    Both are lazy and can be read once; they come series by series, then window by window. `stride`
    defaults to the shortest without overlap that walks through the season. A `TestData` brings its own
    windows. Each series carries its id in `.attrs["item_id"]`. The predictor must not have been trained
    on these windows; `backtest` sees to that for you.
    """
    require_count("windows", windows)
    require_count("stride", 1 if stride is None else stride)
    length = predictor.prediction_length + predictor.lead_time
    if isinstance(dataset, TestData):
        if (windows, stride, dataset.prediction_length) != (1, None, length):
            raise InputError(
                f"A TestData brings its own windows: leave out windows= and stride=, and make them the predictor's "
                f"{length} steps long (they are {dataset.prediction_length})."
            )
        test_data = dataset
    else:
        # It is read twice, once for the forecasts and once for the series.
        entries = list(dataset) if isinstance(dataset, Iterator) else dataset
        if stride is None and windows > 1 and (first := next(iter(entries), None)):
            stride = default_stride(length, first["start"].freq)
        span = steps_needed(length, windows, stride or length)
        test_data = split(_LongEnough(entries, span), offset=-span)[1].generate_instances(length, windows, stride)
    forecasts = _leaving_autograd_alone(lambda: predictor.predict(test_data.input, num_samples=num_samples))
    return forecasts, (_with_lead(series, predictor.lead_time) for series in series_of(test_data))


@dataclass(frozen=True)
class _LongEnough:
    entries: Any
    span: int

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number, entry in enumerate(self.entries):
            if (length := np.shape(entry["target"])[-1]) <= self.span:
                raise InputError(
                    f"Series {entry.get('item_id', number)} has {length} steps, but needs at least {self.span + 1}: "
                    f"{self.span} to hold out and some history. Use fewer or shorter windows, or leave it out."
                )
            yield entry


def _with_lead(series: pd.DataFrame, lead_time: int) -> pd.DataFrame:
    if lead_time:
        series.attrs["lead_time"] = lead_time
    return series


def _leaving_autograd_alone(predict: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    """A torch predictor yields from inside `no_grad`, so its mode and the caller's are swapped at each step."""
    torch = sys.modules.get("torch")
    if torch is None:
        yield from predict()
        return
    inside, done = torch.is_grad_enabled(), object()
    with torch.set_grad_enabled(inside):
        forecasts = iter(predict())
    try:
        while True:
            with torch.set_grad_enabled(inside):
                forecast, inside = next(forecasts, done), torch.is_grad_enabled()
            if forecast is done:
                return
            yield forecast
    finally:
        with torch.set_grad_enabled(inside):
            getattr(forecasts, "close", lambda: None)()
