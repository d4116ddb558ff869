"""Simple predictors that yield sample paths. A model that cannot beat these is not worth running."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from gluonts.core.component import validated
from gluonts.model.forecast import SampleForecast
from gluonts.model.predictor import RepresentablePredictor

from gluonts_eval.errors import InputError, require_count
from gluonts_eval.models.randomness import generator
from gluonts_eval.panel.entries import Entry
from gluonts_eval.panel.periods import cycle_length
from gluonts_eval.readers.gluonts.forecast_objects import NOTE_KEY
from gluonts_eval.stats.arrays import Array, as_levels

LARGEST_RELATIVE_STEP = 0.15


class PathPredictor(RepresentablePredictor):
    """Subclasses draw paths from one series' history, in which a gap is NaN."""

    def predict(self, dataset: Iterable[Entry], num_samples: int | None = None, **_: Any) -> Iterator[SampleForecast]:
        """Forecast the steps that follow each series. The draws follow `np.random.seed`.

        Args:
            dataset: GluonTS entries with one series each.
            num_samples: Paths in a forecast; 100 if not given.
            **_: Ignored, as by GluonTS's own predictors.

        Returns:
            A `SampleForecast` for each entry, made as it is asked for.

        Raises:
            InputError: If a series has several dimensions, or no observed value.

        Examples:
            >>> entry = {"start": pd.Period("2024-01-01", "D"), "target": np.ones(5)}
            >>> next(Bootstrap(3).predict([entry], num_samples=20)).samples.shape
            (20, 3)
        """
        for entry in dataset:
            history = np.asarray(entry["target"], float)
            if history.ndim != 1 or not np.isfinite(history).any():
                raise InputError(
                    f"{type(self).__name__} needs one series with an observed value, but {entry.get('item_id')} "
                    f"has shape {history.shape} and {np.isfinite(history).sum()} such values."
                )
            paths, note = self.paths(entry, history, (num_samples or 100, self.prediction_length), generator())
            start, info = entry["start"] + len(history), {NOTE_KEY: note} if note else None
            # Single precision halves the storage; data that needs more, such as large counts, keeps it.
            narrow = np.abs(paths).max() < 1e4 * np.ptp(paths[:, 0]) or np.asarray(entry["target"]).dtype == np.float32
            yield SampleForecast(paths.astype(np.float32 if narrow else float), start, entry.get("item_id"), info)

    def predict_item(self, item: Entry) -> SampleForecast:
        """Forecast one series with 100 paths.

        Args:
            item: A GluonTS entry.

        Returns:
            Its forecast.

        Raises:
            InputError: As for `predict`.

        Examples:
            >>> Bootstrap(3).predict_item({"start": pd.Period("2024-01", "M"), "target": np.ones(5)}).start_date
            Period('2024-06', 'M')
        """
        return next(self.predict([item]))

    def paths(
        self, entry: Entry, history: Array, shape: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Array, str]:
        """Paths (sample, step), and a note for the report or ""."""
        raise NotImplementedError


def note_if_not_returns(values: Array) -> str:
    one_sided = len(values) > 30 and values.min() > 0
    return "This model is for returns around zero, and was given only positive values." if one_sided else ""


class Ewma(PathPredictor):
    """Gaussian returns whose variance is an exponentially weighted mean of past squares (RiskMetrics).

    Args:
        prediction_length: Steps in a forecast.
        decay: The weight of a square relative to the next newer one. Lower values react faster.

    Raises:
        InputError: If `decay` is not between 0 and 1.

    Examples:
        >>> entry = {"start": pd.Period("2024-01-01", "D"), "target": np.tile([0.02, -0.02], 50)}
        >>> forecast = next(ge.models.Ewma(3).predict([entry], num_samples=5000))
        >>> round(float(forecast.samples.std()), 2)
        0.02
    """

    @validated()
    def __init__(self, prediction_length: int, decay: float = 0.97) -> None:
        super().__init__(prediction_length)
        self.decay = float(as_levels(decay, "decay")[0])

    def paths(
        self, entry: Entry, history: Array, shape: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Array, str]:
        recent = history[np.isfinite(history)][-int(30 / (1 - self.decay)) :]
        variance = np.average(recent[::-1] ** 2, weights=self.decay ** np.arange(len(recent)))
        return np.sqrt(variance) * rng.standard_normal(shape), note_if_not_returns(recent)


class Bootstrap(PathPredictor):
    """Historical simulation: each step is drawn from the last `window` observed values.

    Args:
        prediction_length: Steps in a forecast.
        window: How many recent values to draw from.

    Raises:
        InputError: If `window` is not a whole number of at least 1.

    Examples:
        >>> entry = {"start": pd.Period("2024-01-01", "D"), "target": [9, 1, 2]}
        >>> np.unique(ge.models.Bootstrap(3, window=2).predict_item(entry).samples).tolist()
        [1.0, 2.0]
    """

    @validated()
    def __init__(self, prediction_length: int, window: int = 720) -> None:
        super().__init__(prediction_length)
        require_count("window", window)
        self.window = window

    def paths(
        self, entry: Entry, history: Array, shape: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Array, str]:
        return rng.choice(history[np.isfinite(history)][-self.window :], shape), ""


NO_SEASON = (
    "It repeats the last value, not last season's: these steps have no usual season, or the history is too short for "
    "one. Give SeasonalNaive a season_length, or the command --season."
)


class SeasonalNaive(PathPredictor):
    """The value one season ago, plus one of the last `window` changes from season to season.

    Paths stay at or above zero if the history does.

    Args:
        prediction_length: Steps in a forecast.
        season_length: Steps in a season. By default a day for intraday data, a week for daily and a year for monthly.
        window: How many recent changes to draw from.

    Raises:
        InputError: If `season_length` or `window` is not a whole number of at least 1.

    Examples:
        >>> entry = {"start": pd.Period("2024-01-01", "D"), "target": [1, 5, 1, 5, 1, 5]}
        >>> ge.models.SeasonalNaive(3, season_length=2).predict_item(entry).mean.tolist()
        [1.0, 5.0, 1.0]
    """

    @validated()
    def __init__(self, prediction_length: int, season_length: int | None = None, window: int = 720) -> None:
        super().__init__(prediction_length)
        require_count("season_length", season_length or 1)
        require_count("window", window)
        self.season_length, self.window = season_length, window

    def paths(
        self, entry: Entry, history: Array, shape: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Array, str]:
        season, seen = self.season_length or cycle_length(entry["start"].freq), np.isfinite(history)
        if (seen[season:] & seen[:-season]).sum() < 2:
            season = 1
        changes = (history[season:] - history[:-season])[seen[season:] & seen[:-season]][-self.window :]
        # Symmetric, so that the forecast is centred on last season and not on a drift.
        paths = rng.choice(np.r_[changes, -changes] if len(changes) else np.zeros(1), shape)
        for step in range(shape[1]):
            if step >= season:
                paths[:, step] += paths[:, step - season]
                continue
            earlier = history[len(history) - season + step :: -season]
            paths[:, step] += np.r_[earlier[np.isfinite(earlier)], history[seen][-1]][0]
        note = NO_SEASON if season == 1 != self.season_length else ""
        return np.maximum(paths, 0) if history[seen].min() >= 0 else paths, note


class RandomWalk(PathPredictor):
    """The last value, plus past one-step changes drawn at random and summed along the path.

    This is the baseline for prices, rates and other levels. A change is as likely to be drawn reversed, so the
    forecast is centred on the last value. If the recent values are all positive and their changes grow with their
    level, as with prices, the changes are relative. Paths stay at or above zero if the history does.

    Args:
        prediction_length: Steps in a forecast.
        window: How many recent changes to draw from.

    Raises:
        InputError: If `window` is not a whole number of at least 1.

    Examples:
        >>> entry = {"start": pd.Period("2024-01-01", "D"), "target": [-1, 0, 1, 2, 3]}
        >>> np.unique(ge.models.RandomWalk(2).predict_item(entry).samples[:, 1]).tolist()
        [1.0, 3.0, 5.0]
    """

    @validated()
    def __init__(self, prediction_length: int, window: int = 720) -> None:
        super().__init__(prediction_length)
        require_count("window", window)
        self.window = window

    def paths(
        self, entry: Entry, history: Array, shape: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Array, str]:
        seen = np.flatnonzero(np.isfinite(history))
        times = seen[-self.window - 1 :]
        recent, gaps = history[times], np.diff(times)
        if len(recent) < 2:
            return np.full(shape, recent[-1]), ""
        relative = _moves_in_proportion(recent)
        # A change across a gap is shrunk to the size of one step's.
        changes = np.diff(np.log(recent) if relative else recent) / np.sqrt(gaps)
        moves = rng.choice(np.r_[changes, -changes], shape).cumsum(axis=1)
        if unseen := len(history) - 1 - times[-1]:
            # The walk went on while the last values were missing.
            moves += np.sqrt(unseen * np.mean(changes**2)) * rng.standard_normal((shape[0], 1))
        paths = recent[-1] * np.exp(moves) if relative else recent[-1] + moves
        return np.maximum(paths, 0) if history[seen].min() >= 0 else paths, ""


def _moves_in_proportion(values: Array) -> bool:
    """Whether a walk in logarithms is the likelier one. Steps must be small: large ones compound without bound."""
    if values.min() <= 0:
        return False
    relative = np.diff(np.log(values))
    as_absolute = np.abs(relative).mean() * np.exp(np.log(values[1:]).mean())
    return bool(relative.std() < LARGEST_RELATIVE_STEP and as_absolute < np.abs(np.diff(values)).mean())
