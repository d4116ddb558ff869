"""One estimator trained from several seeds."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gluonts.model.estimator import Estimator
from gluonts.model.forecast import SampleForecast
from gluonts.model.predictor import Predictor

from gluonts_eval.errors import InputError, require_count
from gluonts_eval.models.baselines import Entry
from gluonts_eval.models.prediction import forecast_one, lean
from gluonts_eval.models.randomness import generator
from gluonts_eval.models.training import train
from gluonts_eval.panel.forecast_objects import FORM_KEY


class Ensemble(Estimator):
    """Pools the paths of `members` trainings. `score` also shows the best and the worst seed alone."""

    def __init__(self, estimator: Estimator, members: int = 3) -> None:
        require_count("members", members, 2)
        super().__init__(lead_time=estimator.lead_time)
        self.estimator, self.members, self.prediction_length = estimator, members, estimator.prediction_length

    def train(self, training_data: Iterable[Entry], validation_data: Any = None, **_: Any) -> "EnsemblePredictor":
        entries = list(training_data)
        fits = [train(self.estimator, entries, int(seed)) for seed in generator().integers(2**62, size=self.members)]
        predictor = EnsemblePredictor([member for member, _ in fits])
        predictor.training_notes = [f"Seed {k + 1}: {note}" for k, (_, notes) in enumerate(fits) for note in notes]
        return predictor


class EnsemblePredictor(Predictor):
    def __init__(self, members: Sequence[Predictor]) -> None:
        super().__init__(members[0].prediction_length, members[0].lead_time)
        self.members, self.training_notes = list(members), list[str]()

    def predict(self, dataset: Iterable[Entry], num_samples: int | None = None, **_: Any) -> Iterator[SampleForecast]:
        members, total = [lean(member) for member in self.members], num_samples or 100
        members = members[:total]
        for entry in dataset:
            parts = [forecast_one(m, entry, len(range(k, total, len(members)))) for k, m in enumerate(members)]
            if not all(isinstance(part, SampleForecast) for part in parts):
                raise InputError(
                    f"An ensemble pools sample paths, but a member gave a {type(parts[0]).__name__}. Use a sampling "
                    "model."
                )
            # Members take turns, so that sample i is from member i % members.
            rounds = range(max(len(part.samples) for part in parts))
            samples = np.array([part.samples[turn] for turn in rounds for part in parts if turn < len(part.samples)])
            info = (parts[0].info or {}) | {
                FORM_KEY: (parts[0].info or {}).get(FORM_KEY, {}) | {"members": len(members)}
            }
            yield SampleForecast(samples, parts[0].start_date, parts[0].item_id, info)

    def serialize(self, path: Path) -> None:
        super().serialize(path)
        for number, member in enumerate(self.members):
            (path / f"member-{number:03d}").mkdir()
            member.serialize(path / f"member-{number:03d}")

    @classmethod
    def deserialize(cls, path: Path, **options: Any) -> "EnsemblePredictor":
        return cls([Predictor.deserialize(folder, **options) for folder in sorted(path.glob("member-*"))])
