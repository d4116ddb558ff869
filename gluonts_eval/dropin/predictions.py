"""`make_evaluation_predictions`, with rolling windows and a faster DeepAR."""

import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from gluonts.dataset.split import TestData, split
from tqdm.auto import tqdm

from gluonts_eval.errors import InputError, require_count
from gluonts_eval.models.prediction import lean, require_model
from gluonts_eval.panel.periods import steps_needed
from gluonts_eval.readers.gluonts.pairing import series_of

QUIET_SECONDS = 1.0


def make_evaluation_predictions(
    dataset: Any,
    predictor: Any,
    num_samples: int = 100,
    *,
    windows: int = 1,
    stride: int | None = None,
    fast: bool = True,
    progress: bool = True,
) -> tuple[Iterator[Any], Iterator[pd.DataFrame]]:
    """Forecast the end of each series, as GluonTS's function of this name does, but faster for torch networks.

    The same torch seed gives GluonTS's own draws, up to rounding. The predictor must not have been trained on
    these windows; `backtest` sees to that for you.

    Args:
        dataset: A GluonTS dataset, or a `TestData`, which brings its own windows.
        predictor: A GluonTS predictor.
        num_samples: Paths in a forecast, for predictors that draw them.
        windows: How many windows to forecast at the end of each series.
        stride: Steps from one window's start to the next. By default a window's length, as in GluonTS.
        fast: False runs GluonTS's own code, without our DeepAR sampler and on the whole history.
        progress: Whether to show a bar once forecasting has taken a second.

    Returns:
        The forecasts, and the series that hold their outcomes. Both are lazy and can be read once. They come
        series by series, then window by window. Each series carries its id in `.attrs["item_id"]`.

    Raises:
        InputError: If `windows` or `stride` is below 1, or comes with a `TestData`; if a `TestData`'s windows are not
            the predictor's length; or, once it is read, if a series is too short.

    Examples:
        >>> dataset = [{"start": pd.Period("2024-01-01", "D"), "target": np.arange(20.0)}]
        >>> forecasts, series = ge.make_evaluation_predictions(dataset, ge.models.RandomWalk(5), windows=2)
        >>> [str(forecast.start_date) for forecast in forecasts]
        ['2024-01-11', '2024-01-16']
    """
    require_model("The predictor", predictor, "predict")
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
        span = steps_needed(length, windows, stride or length)
        test_data = split(_LongEnough(entries, span), offset=-span)[1].generate_instances(length, windows, stride)

    def predict() -> Iterable[Any]:
        return lean(predictor, stock_order=True, fast=fast).predict(test_data.input, num_samples=num_samples)

    forecasts = leaving_autograd_alone(predict)
    if progress:
        forecasts = with_a_bar(forecasts, test_data)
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


def with_a_bar(forecasts: Generator[Any, None, None], test_data: TestData) -> Generator[Any, None, None]:
    try:
        total = len(test_data)
    except TypeError:
        total = None
    interval = 0.1 if sys.stderr.isatty() else 5
    with closing(forecasts):
        yield from tqdm(
            forecasts, total=total, unit=" forecasts", leave=False, mininterval=interval, delay=QUIET_SECONDS
        )


def _with_lead(series: pd.DataFrame, lead_time: int) -> pd.DataFrame:
    if lead_time:
        series.attrs["lead_time"] = lead_time
    return series


def leaving_autograd_alone(predict: Callable[[], Iterable[Any]]) -> Generator[Any, None, None]:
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
