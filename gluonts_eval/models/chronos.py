"""Amazon's pretrained Chronos models as a GluonTS predictor."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from os import PathLike, fspath
from typing import Any

import numpy as np
from gluonts.core.component import validated
from gluonts.itertools import batcher
from gluonts.model.forecast import QuantileForecast, SampleForecast
from gluonts.model.predictor import RepresentablePredictor

from gluonts_eval.errors import InputError, prefixed
from gluonts_eval.panel.entries import Entry

BATCH = 32


class Chronos(RepresentablePredictor):
    """A pretrained Chronos model, which needs no training. It needs this package's "chronos" extra.

    Chronos-Bolt and Chronos-2 give the quantiles that they were trained on, and the original models give sample paths.
    Bolt's run from 10% to 90%, so it has no 90% interval and no VaR. Many public data sets were in their training
    data, which flatters their scores on those.

    Args:
        prediction_length: Steps in a forecast.
        model: A name on Hugging Face, a folder, or a loaded pipeline, such as one on a GPU.

    Raises:
        InputError: If the chronos-forecasting package is not installed.

    Examples:
        >>> ge.models.Chronos(24, "amazon/chronos-bolt-tiny").prediction_length  # doctest: +SKIP
        24
    """

    @validated()
    def __init__(self, prediction_length: int, model: Any = "amazon/chronos-bolt-tiny") -> None:
        super().__init__(prediction_length)
        if find_spec("chronos") is None:
            raise InputError('Chronos needs chronos-forecasting. Install this package with its "chronos" extra.')
        self.model = self.__init_args__["model"] = fspath(model) if isinstance(model, PathLike) else model

    def predict(self, dataset: Iterable[Entry], num_samples: int | None = None, **_: Any) -> Iterator[Any]:
        """Forecast the steps that follow each series, from its target alone.

        Args:
            dataset: GluonTS entries with one series each.
            num_samples: Paths in a forecast, for the models that draw them; 100 if not given.
            **_: Ignored, as by GluonTS's own predictors.

        Returns:
            A forecast for each entry.

        Raises:
            InputError: If the model cannot be loaded, or a series has several dimensions.

        Examples:
            >>> entry = {"start": pd.Period("2024-01-01", "D"), "target": np.arange(50.0)}
            >>> next(ge.models.Chronos(3).predict([entry])).forecast_array.shape  # doctest: +SKIP
            (9, 3)
        """
        import torch

        pipeline = _loaded(self.model) if isinstance(self.model, str) else self.model
        levels = [str(level) for level in getattr(pipeline, "quantiles", ())]
        options = {} if levels else {"num_samples": num_samples or 100}
        for batch in batcher(dataset, BATCH if levels else 1):
            targets = [np.array(entry["target"], np.float32) for entry in batch]
            if any(target.ndim != 1 for target in targets):
                raise InputError("Chronos forecasts one series at a time here. Give each dimension as a series.")
            contexts = [torch.from_numpy(target[-pipeline.model_context_length :]) for target in targets]
            made = pipeline.predict(contexts, prediction_length=self.prediction_length, **options)
            for entry, target, own in zip(batch, targets, made, strict=True):
                values = own.float().cpu().numpy().reshape(-1, self.prediction_length)
                start, item = entry["start"] + len(target), entry.get("item_id")
                yield QuantileForecast(values, start, levels, item) if levels else SampleForecast(values, start, item)


@cache
def _loaded(name: str) -> Any:
    from chronos import BaseChronosPipeline

    with prefixed(
        f'Chronos could not load "{name}". Check the name, or give a downloaded folder. ', OSError, ValueError
    ):
        return BaseChronosPipeline.from_pretrained(name)
