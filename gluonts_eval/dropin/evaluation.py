"""The drop-ins for `evaluate_model` and `evaluate_forecasts` of `gluonts.model`."""

import warnings
from collections import ChainMap, Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from gluonts.ev.aggregations import Mean, Sum
from gluonts.ev.metrics import DerivedMetric, DirectMetric

from gluonts_eval.dropin.blocks import Batch
from gluonts_eval.dropin.histories import SeasonalErrors, masked
from gluonts_eval.dropin.predictions import leaving_autograd_alone, with_a_bar
from gluonts_eval.errors import InputError, require_count
from gluonts_eval.models.prediction import lean
from gluonts_eval.panel.cases import season_of
from gluonts_eval.present.formats import label
from gluonts_eval.readers.gluonts.pairing import SplitWindow, for_each_pair, is_test_data, windows_of

Axis = int | tuple[int, ...] | None
# The samples in a batch whose size we may choose. The metrics' own arrays count as this many samples a cell.
BATCH_VALUES, LEAST_WIDTH = 2**22, 200

NO_LEAD_TIME = (
    "Forecasts with a lead_time start later than the labels of test_data, so they cannot be scored here. Use "
    "make_evaluation_predictions with the Evaluator, or backtest."
)


def evaluate_model(
    model: Any,
    *,
    test_data: Any,
    metrics: Iterable[Any],
    axis: Axis = None,
    batch_size: int = 100,
    mask_invalid_label: bool = True,
    allow_nan_forecast: bool = False,
    seasonality: int | None = None,
) -> pd.DataFrame:
    """GluonTS's `evaluate_model`: forecast every window of the test data, then `evaluate_forecasts`.

    It predicts as `make_evaluation_predictions` does, so the same torch seed gives GluonTS's own draws.

    Args:
        model: Any GluonTS predictor. It draws as many samples as it does by default.
        test_data: The windows, from GluonTS's `split(...)[1].generate_instances(...)`.
        metrics: Metrics from `gluonts.ev.metrics` or `ge.ev`, or your own of the same form.
        axis: The axes to aggregate over, as in `evaluate_forecasts`. None gives one row.
        batch_size: How many windows a metric of your own sees at once.
        mask_invalid_label: Whether to skip NaN and infinite outcomes and history.
        allow_nan_forecast: Whether to go on, with a warning, where a forecast is NaN or infinite.
        seasonality: The lag of the seasonal error. By default it follows the frequency.

    Returns:
        The table of `evaluate_forecasts`.

    Raises:
        InputError: As `evaluate_forecasts` does, and for a model with a `lead_time`.

    Examples:
        >>> from gluonts.dataset.split import split
        >>> from gluonts.ev.metrics import MASE
        >>> dataset = [{"start": pd.Period("2024-01-01", "D"), "target": np.sin(np.arange(60.0))}]
        >>> test_data = split(dataset, offset=-6)[1].generate_instances(3, windows=2)
        >>> table = ge.evaluate_model(ge.models.Ewma(3), test_data=test_data, metrics=[MASE(), ge.ev.CRPS()], axis=1)
        >>> list(table.columns), len(table)
        (['MASE[0.5]', 'CRPS'], 2)
    """
    if lead_time := getattr(model, "lead_time", 0):
        raise InputError(f"The model has lead_time={lead_time}. {NO_LEAD_TIME}")
    forecasts = leaving_autograd_alone(lambda: lean(model, stock_order=True).predict(test_data.input))
    return evaluate_forecasts(
        with_a_bar(forecasts, test_data),
        test_data=test_data,
        metrics=metrics,
        axis=axis,
        batch_size=batch_size,
        mask_invalid_label=mask_invalid_label,
        allow_nan_forecast=allow_nan_forecast,
        seasonality=seasonality,
    )


def evaluate_forecasts(
    forecasts: Iterable[Any],
    *,
    test_data: Any,
    metrics: Iterable[Any],
    axis: Axis = None,
    batch_size: int = 100,
    mask_invalid_label: bool = True,
    allow_nan_forecast: bool = False,
    seasonality: int | None = None,
) -> pd.DataFrame:
    """GluonTS's `evaluate_forecasts`, with its arguments and its table, but faster and in float64.

    Args:
        forecasts: One GluonTS forecast for each window, in the order of `test_data`.
        test_data: The windows, from GluonTS's `split(...)[1].generate_instances(...)`.
        metrics: Metrics from `gluonts.ev.metrics` or `ge.ev`, or your own of the same form.
        axis: The axes to aggregate over. 0 is the window and the last is the step; multivariate data has the
            dimension between them. None gives one row, and `()` a row for every cell.
        batch_size: How many windows a metric of your own sees at once.
        mask_invalid_label: Whether to skip NaN and infinite outcomes and history.
        allow_nan_forecast: Whether to go on, with a warning, where a forecast is NaN or infinite. Many of
            GluonTS's metrics then skip those values, which flatters the model.
        seasonality: The lag of the seasonal error. By default it follows the frequency.

    Returns:
        A column for each metric. The index has a level for each axis that is left, but two for the window:
        the forecast's item id and its start.

    Raises:
        InputError: If the forecasts differ from the windows in number, shape or order; if one is NaN or
            infinite; or if the data has no such axis.

    Examples:
        >>> from gluonts.dataset.split import split
        >>> from gluonts.ev.metrics import MAE
        >>> from gluonts.model.forecast import SampleForecast
        >>> start = pd.Period("2024-01-01", "D")
        >>> test_data = split([{"start": start, "target": np.arange(5.0)}], offset=-2)[1].generate_instances(2)
        >>> forecast = SampleForecast(np.full((10, 2), 2.0), start + 3)
        >>> ge.evaluate_forecasts([forecast], test_data=test_data, metrics=[MAE()], axis=0)["MAE[0.5]"].tolist()
        [1.0, 2.0]
    """
    require_count("batch_size", batch_size)
    require_count("seasonality", 1 if seasonality is None else seasonality)
    if not is_test_data(test_data) or (first := next(iter(test_data.label), None)) is None:
        raise InputError("test_data must hold windows. Make it with split(dataset, ...)[1].generate_instances(...).")
    multivariate = np.ndim(first["target"]) > 1
    axes = _axes(axis, multivariate)
    running = _start(metrics, axes)
    batches = _Batches(running.values(), batch_size, multivariate, mask_invalid_label, allow_nan_forecast, seasonality)
    with np.errstate(all="ignore"):
        for_each_pair(windows_of(test_data), forecasts, batches.add)
        batches.flush()
        values = {name: metric.get() for name, metric in running.items()}
    _check_labels(batches.given, batches.expected)
    if batches.unusable:
        warnings.warn(
            f"{batches.unusable} observed value(s) have a NaN or infinite forecast. GluonTS's sums and scaled errors "
            "skip them, which flatters the model.",
            stacklevel=2,
        )
    return _table(values, None if 0 in axes else batches.given)


class _Batches:
    """Feeds the metrics what GluonTS would, so that its own and anybody else's need no second implementation."""

    def __init__(
        self, metrics: Iterable[Any], size: int, multivariate: bool, masking: bool, allow_nan: bool, season: int | None
    ) -> None:
        self.metrics, self.size, self.multivariate = list(metrics), size, multivariate
        self.masking, self.allow_nan, self.season = masking, allow_nan, season
        self.given: list[tuple[Any, pd.Period]] = []
        self.expected: list[tuple[Any, int]] = []
        """The item id and start of each forecast; and of each window, with the start as an ordinal."""
        self._any_size = all(map(_ignores_batches, self.metrics))
        self.unusable = 0
        self._freq, self._season = None, 1
        self._forecasts: list[Any] = []
        self._labels: list[np.ndarray] = []
        self._errors: list[SeasonalErrors] = []

    def add(self, window: SplitWindow, forecast: Any) -> None:
        if not hasattr(forecast, "start_date"):
            raise InputError(f"Expected a GluonTS Forecast, got {type(forecast).__name__}. Give those of predict().")
        series = window.series
        past, outcomes = series.values[window.first : window.origin].T, series.values[window.origin : window.stop].T
        late = forecast.start_date.ordinal - series.first - window.origin * series.freq.n
        if late > 0 and late == (outcomes.shape[1] - getattr(forecast, "prediction_length", 0)) * series.freq.n:
            raise InputError(NO_LEAD_TIME)
        if not self._errors:
            self._errors = [SeasonalErrors(self.masking) for _ in outcomes]
            if self._any_size:
                width = np.size(getattr(forecast, "samples", ())) // outcomes.size
                self.size = max(self.size, BATCH_VALUES // (outcomes.size * max(width, LEAST_WIDTH)))
        if len(outcomes) != len(self._errors) or (self._labels and outcomes.shape != self._labels[0].shape):
            raise InputError(
                f"SplitWindow {len(self.given)} differs in shape from those before it. Evaluate them apart."
            )
        if series.freq is not self._freq:
            self._freq = series.freq
            self._season = season_of(pd.Period(ordinal=series.first, freq=series.freq).freqstr, self.season)
        # Unlike the Evaluator, gluonts.ev gives a history of exactly one season no scale.
        lag = self._season if self._season <= past.shape[1] else 1
        for dimension, errors in enumerate(self._errors):
            errors.add(past[dimension], lag, window)
        self._labels.append(outcomes)
        self._forecasts.append(forecast)
        self.given.append((forecast.item_id, forecast.start_date))
        self.expected.append((series.item_id, series.first + window.origin * series.freq.n))
        if len(self._forecasts) == self.size:
            self.flush()

    def flush(self) -> None:
        if not self._forecasts:
            return
        labels = np.array(self._labels, np.float64)
        numbers = range(len(self.given) - len(labels), len(self.given))
        scales = np.stack([errors.of(numbers) for errors in self._errors], axis=1)[..., None]
        if not self.multivariate:
            labels, scales = labels[:, 0], scales[:, 0]
        batch = Batch(self._forecasts, labels, self.allow_nan)
        data = ChainMap({"label": masked(labels, self.masking), "seasonal_error": scales}, batch)  # type: ignore[arg-type]
        for metric in self.metrics:
            metric.update(data)
        self.unusable += int(batch.unusable.sum())
        self._forecasts, self._labels = [], []


def _ignores_batches(metric: Any) -> bool:
    """Whether it is built from GluonTS's parts or ours alone, which give the same in larger batches, but sooner."""
    if type(metric) is DerivedMetric:
        return all(map(_ignores_batches, metric.metrics.values()))
    if type(metric) is not DirectMetric or type(metric.aggregate) not in (Mean, Sum):
        return False
    function = getattr(metric.stat, "func", metric.stat)
    return getattr(function, "__module__", None) in ("gluonts.ev.stats", "gluonts_eval.ev")


def _axes(axis: Axis, multivariate: bool) -> tuple[int, ...]:
    names = ["window", "dimension", "step"] if multivariate else ["window", "step"]
    if axis is None:
        return tuple(range(len(names)))
    axes = tuple(np.atleast_1d(axis).tolist())
    if not set(axes) <= set(range(len(names))) or len(set(axes)) < len(axes):
        known = ", ".join(f"{number} (the {name})" for number, name in enumerate(names))
        raise InputError(f"axis={axis!r} does not fit this data. Choose from {known}, or give a tuple of them.")
    return axes


def _start(metrics: Iterable[Any], axes: tuple[int, ...]) -> dict[str, Any]:
    running = {}
    for definition in metrics:
        metric = definition(axis=axes)
        if metric.name in running:
            warnings.warn(f'Two metrics are named "{metric.name}", and the table has the last one.', stacklevel=3)
        running[metric.name] = metric
    if not running:
        raise InputError("Give at least one metric, such as metrics=[ge.ev.CRPS()].")
    return running


def _check_labels(given: list[tuple[Any, pd.Period]], expected: list[tuple[Any, int]]) -> None:
    """Forecasts pair with windows by position. Their ids and dates may show that they are in another order."""
    named = all(item is not None for item, _ in (*given, *expected))
    ours = [(str(item) if named else "", start.ordinal) for item, start in given]
    theirs = [(str(item) if named else "", ordinal) for item, ordinal in expected]
    if ours == theirs:
        return
    number = next(number for number in range(len(ours)) if ours[number] != theirs[number])
    (item, start), (own_item, ordinal) = given[number], expected[number]
    mismatch = (
        f"Forecast {number} is for {item or 'a series'} at {label(start)}, but window {number} is for "
        f"{own_item or 'a series'} at {label(pd.Period(ordinal=ordinal, freq=start.freq))}."
    )
    for part in (0, 1):
        found, wanted = [each[part] for each in ours], [each[part] for each in theirs]
        if found != wanted and Counter(found) == Counter(wanted):
            raise InputError(f"{mismatch} Give the forecasts in the order of the test data.")
    # Wrappers of other libraries may make up ids, or give every forecast one date, because GluonTS reads neither.
    dates, own_dates = [each[1] for each in ours], [each[1] for each in theirs]
    is_placeholder = len(set(dates)) == 1 < len(set(own_dates))
    if dates != own_dates and not is_placeholder:
        raise InputError(
            f"{mismatch} Forecast from test_data.input. If you did, set each start_date to the first period after its "
            'input: entry["start"] + len(entry["target"]). ' + NO_LEAD_TIME
        )
    warnings.warn(f"{mismatch} They were paired by position. Check that they come from this test data.", stacklevel=3)


def _table(values: dict[str, Any], windows: list[tuple[Any, pd.Period]] | None) -> pd.DataFrame:
    shape = np.shape(next(iter(values.values())))
    columns = {name: np.ravel(column) for name, column in values.items()}
    if not shape:
        return pd.DataFrame(columns, index=[None])
    places = list(np.unravel_index(np.arange(np.prod(shape)), shape))
    index = pd.MultiIndex.from_arrays(places)
    if windows:
        named = pd.MultiIndex.from_arrays(list(zip(*windows, strict=True))).take(places[0])
        index = pd.MultiIndex([*named.levels, *index.levels[1:]], [*named.codes, *index.codes[1:]])
    return pd.DataFrame(columns, index=index)
