"""One estimator trained from several seeds."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gluonts.model.estimator import Estimator
from gluonts.model.forecast import SampleForecast
from gluonts.model.predictor import Predictor

from gluonts_eval.errors import InputError, require_count
from gluonts_eval.models.prediction import PoolingPredictor, deal, lean
from gluonts_eval.models.randomness import generator
from gluonts_eval.models.training import fit
from gluonts_eval.panel.entries import Entry
from gluonts_eval.readers.gluonts.forecast_objects import FORM_KEY


class Ensemble(Estimator):
    """Trains an estimator from several seeds and pools their paths. `score` shows the best and the worst seed alone.

    Args:
        estimator: A GluonTS estimator whose forecasts are samples.
        members: How many seeds to train.

    Raises:
        InputError: If `members` is not a whole number of at least 2.

    Examples:
        >>> ge.models.Ensemble(ge.models.DeepAR(24), members=5).prediction_length
        24
    """

    def __init__(self, estimator: Estimator, members: int = 3) -> None:
        require_count("members", members, 2)
        super().__init__(lead_time=estimator.lead_time)
        self.estimator, self.members, self.prediction_length = estimator, members, estimator.prediction_length

    def train(self, training_data: Iterable[Entry], validation_data: Any = None, **_: Any) -> "EnsemblePredictor":
        """Train every member. Their seeds follow `np.random.seed`.

        Args:
            training_data: GluonTS entries.
            validation_data: Given to each member.
            **_: Not used.

        Returns:
            A predictor whose `members` share the samples of each forecast.

        Examples:
            >>> data = [{"start": pd.Period("2024-01-01", "D"), "target": np.ones(20)}]
            >>> len(ge.models.Ensemble(ge.models.Garch(3), members=2).train(data).members)
            2
        """
        entries = list(training_data)
        seeds = generator().integers(2**62, size=self.members)
        fits = [fit(self.estimator, entries, int(seed), validation_data) for seed in seeds]
        predictor = EnsemblePredictor([member for member, _ in fits])
        predictor.training_notes = [f"Seed {k + 1}: {note}" for k, (_, notes) in enumerate(fits) for note in notes]
        return predictor


class EnsemblePredictor(PoolingPredictor):
    def __init__(self, members: Sequence[Predictor]) -> None:
        super().__init__(members[0].prediction_length, members[0].lead_time)
        self.members, self.training_notes = list(members), list[str]()

    def shares(self, total: int) -> list[tuple[Any, int]]:
        return [
            (lean(member), count) for member, count in zip(self.members, deal(total, len(self.members)), strict=False)
        ]

    def pool(self, parts: Sequence[Any], counts: Sequence[int]) -> SampleForecast:
        if not all(isinstance(part, SampleForecast) for part in parts):
            raise InputError(
                f"An ensemble pools sample paths, but a member gave a {type(parts[0]).__name__}. Use a sampling model."
            )
        # Members take turns, so that sample i is from member i % members.
        turns = np.concatenate([np.arange(len(part.samples)) for part in parts])
        samples = np.concatenate([part.samples for part in parts])[np.argsort(turns, kind="stable")]
        info = parts[0].info or {}
        form = info.get(FORM_KEY, {}) | {"members": len(parts)}
        return SampleForecast(samples, parts[0].start_date, parts[0].item_id, info | {FORM_KEY: form})

    def serialize(self, path: Path) -> None:
        super().serialize(path)
        for number, member in enumerate(self.members):
            (path / f"member-{number:03d}").mkdir()
            member.serialize(path / f"member-{number:03d}")

    @classmethod
    def deserialize(cls, path: Path, **options: Any) -> "EnsemblePredictor":
        return cls([Predictor.deserialize(folder, **options) for folder in sorted(path.glob("member-*"))])
