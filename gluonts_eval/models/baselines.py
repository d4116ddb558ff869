"""Simple predictors that yield sample paths. A model that cannot beat these is not worth running."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from gluonts.core.component import validated
from gluonts.model.forecast import SampleForecast
from gluonts.model.predictor import RepresentablePredictor

from gluonts_eval.errors import InputError, require_count
from gluonts_eval.models.randomness import generator
from gluonts_eval.panel.forecast_objects import NOTE_KEY
from gluonts_eval.panel.periods import cycle_length
from gluonts_eval.stats.arrays import Array, as_levels

Entry = dict[str, Any]


class PathPredictor(RepresentablePredictor):
    """Subclasses draw paths from one series' history, in which a gap is NaN."""

    def predict(self, dataset: Iterable[Entry], num_samples: int | None = None, **_: Any) -> Iterator[SampleForecast]:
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
    """Gaussian returns whose variance is an exponentially weighted mean of past squares (RiskMetrics)."""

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
    """Historical simulation: each step is drawn from the last `window` observed values."""

    @validated()
    def __init__(self, prediction_length: int, window: int = 720) -> None:
        super().__init__(prediction_length)
        require_count("window", window)
        self.window = window

    def paths(
        self, entry: Entry, history: Array, shape: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Array, str]:
        return rng.choice(history[np.isfinite(history)][-self.window :], shape), ""


class SeasonalNaive(PathPredictor):
    """The value one season ago, plus one of the last `window` changes from season to season.

    The season is a day for intraday data, a week for daily and a year for monthly, unless given.
    Paths stay at or above zero if the history does.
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
        return np.maximum(paths, 0) if history[seen].min() >= 0 else paths, ""
