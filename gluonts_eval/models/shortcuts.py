"""Removing waste around GluonTS's torch networks. Importing this module loads torch.

Both shortcuts apply only to the exact stock classes whose behaviour they reproduce.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from gluonts import transform
from gluonts.model.forecast import SampleForecast
from gluonts.model.forecast_generator import SampleForecastGenerator
from gluonts.torch.model.deepar import DeepARLightningModule, DeepARModel

from gluonts_eval.models.baselines import Entry
from gluonts_eval.models.unrolling import deepar_paths

SKIPPED = "steps_skipped"
OVER_TIME = ("target", "feat_dynamic_real", "feat_dynamic_cat", "past_feat_dynamic_real")
# Each of these makes a time step's output from that step alone.
POINTWISE = (
    transform.AddTimeFeatures,
    transform.AsNumpyArray,
    transform.RemoveFields,
    transform.SelectFields,
    transform.SetField,
    transform.VstackFeatures,
)


def with_shortcuts(predictor: Any) -> Any:
    predictor = copy.copy(predictor)
    *steps, splitter = getattr(predictor.input_transform, "transformations", None) or [None]
    if type(splitter) is transform.InstanceSplitter and all(map(_needs_no_older_history, steps)):
        steps = [_Age(step) if type(step) is transform.AddAgeFeature else step for step in steps]
        predictor.input_transform = transform.Chain([_Trim(splitter.past_length), *steps, splitter])
    network = predictor.prediction_net
    stock = type(network) is DeepARLightningModule and type(network.model) is DeepARModel
    if stock and type(predictor.forecast_generator) is SampleForecastGenerator and predictor.output_transform is None:
        predictor.forecast_generator = _deepar_forecasts
    return predictor


def _needs_no_older_history(step: Any) -> bool:
    if type(step) is transform.AddObservedValuesIndicator:
        return type(step.imputation_method) is transform.DummyValueImputation
    if type(step) is transform.AddTimeFeatures:
        return all(getattr(feature, "__module__", "").startswith("gluonts.") for feature in step.date_features)
    if type(step) is transform.VstackFeatures:
        return set(step.input_fields) <= {*OVER_TIME, "time_feat", "feat_dynamic_age"}
    return type(step) in (*POINTWISE, transform.AddAgeFeature)


class _Trim(transform.SimpleTransformation):
    """Drops the history that the network never reads, before features are built for it."""

    def __init__(self, length: int) -> None:
        self.length = length

    def transform(self, data: Entry) -> Entry:
        skipped = max(np.shape(data["target"])[-1] - self.length, 0)
        recent = {field: np.asarray(data[field])[..., skipped:] for field in OVER_TIME if field in data}
        return data | recent | {"start": data["start"] + skipped, SKIPPED: skipped}


class _Age(transform.SimpleTransformation):
    """The age feature, still counted from the untrimmed start."""

    def __init__(self, stock: Any) -> None:
        self.stock = stock

    def transform(self, data: Entry) -> Entry:
        length = data[self.stock.target_field].shape[-1] + self.stock.pred_length
        age = np.arange(data[SKIPPED], data[SKIPPED] + length, dtype=self.stock.dtype)[None]
        return data | {self.stock.feature_name: np.log10(2.0 + age) if self.stock.log_scale else age}


def _deepar_forecasts(
    inference_data_loader: Any, prediction_net: Any, input_names: list[str], num_samples: int | None, **_: Any
) -> Iterator[SampleForecast]:
    model = prediction_net.model
    for batch in inference_data_loader:
        for row, start in enumerate(batch["forecast_start"]):
            inputs = {name: batch[name][row : row + 1] for name in input_names}
            paths = deepar_paths(model, inputs, num_samples or model.num_parallel_samples)
            item, info = (batch[field][row] if field in batch else None for field in ("item_id", "info"))
            yield SampleForecast(paths.cpu().numpy(), start, item, info)
