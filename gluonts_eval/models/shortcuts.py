"""Removing waste around GluonTS's torch networks. Importing this module loads torch.

Both shortcuts apply only to the exact stock classes whose behaviour they reproduce.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gluonts import transform
from gluonts.model.forecast import SampleForecast
from gluonts.model.forecast_generator import SampleForecastGenerator
from gluonts.torch.model.deepar import DeepARLightningModule, DeepARModel

from gluonts_eval.models.baselines import Entry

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


def deepar_paths(model: Any, inputs: dict[str, Any], count: int) -> torch.Tensor:
    """Exactly `count` paths (sample, step) for one series.

    The stock loop encodes the context again for every 100 paths, and at each step copies every path's
    whole history and multiplies features that all paths share. This does each of those once.
    """
    future, horizon = inputs["future_time_feat"], model.prediction_length
    parameters, scale, _, static, (hidden, cell) = model.unroll_lagged_rnn(
        **inputs | {"future_time_feat": future[:, :1]}
    )
    past, lags, rnn = (inputs["past_target"] / scale)[0], [lag + 1 for lag in model.lags_seq], model.rnn

    # The first layer's input from the history and the features is the same on every path.
    times = torch.arange(horizon, device=past.device)[:, None] - torch.tensor(lags, device=past.device)
    known = torch.where(times < 0, past[times.clamp(max=-1)], 0)
    w_input, _, b_input, b_hidden = rnn.all_weights[0]
    shared = torch.cat([known, static.expand(horizon, -1), future[0]], dim=1) @ w_input.T + b_input + b_hidden
    # Its input from a path's own draws is one weight a step back.
    by_distance = past.new_zeros(horizon, len(w_input))
    for column, lag in enumerate(lags):
        if lag < horizon:
            by_distance[horizon - lag] += w_input[:, column]

    # Units run down and paths across, so that each gate is one contiguous block.
    hidden, cell = ([layer.T.expand(-1, count) for layer in state] for state in (hidden, cell))
    drawn, paths = past.new_zeros(horizon, count), past.new_empty(horizon, count)
    parameters = [p[:, -1:].expand(count, *p[:, -1:].shape[1:]).clone() for p in parameters]
    for step in range(horizon):
        if step:
            gates = torch.addmm(shared[step, :, None], by_distance[horizon - step :].T, drawn[:step])
            for layer, (w_input, w_hidden, b_input, b_hidden) in enumerate(rnn.all_weights):
                if layer:
                    below = torch.dropout(hidden[layer - 1], rnn.dropout, rnn.training)
                    gates = torch.addmm((b_input + b_hidden)[:, None], w_input, below)
                admit, keep, candidate, emit = gates.addmm_(w_hidden, hidden[layer]).chunk(4)
                cell[layer] = keep.sigmoid_().mul_(cell[layer]).addcmul_(admit.sigmoid_(), candidate.tanh_())
                hidden[layer] = emit.sigmoid_().mul_(cell[layer].tanh())
            parameters = model.param_proj(hidden[-1].T)
            parameters = [p[:, None] for p in parameters]
        paths[step] = model.output_distribution(parameters, scale=scale).sample()[:, 0]
        drawn[step] = paths[step] / scale[0]
    return model.post_process_samples(paths.T)
