"""Fitting GluonTS's torch predictors with faster parts, where those give the same. Importing this loads torch."""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from gluonts.model.forecast import SampleForecast
from gluonts.model.forecast_generator import DistributionForecastGenerator, SampleForecastGenerator
from gluonts.torch.distributions import ImplicitQuantileNetworkOutput

from gluonts_eval.errors import InputError
from gluonts_eval.models.fast import sampler
from gluonts_eval.models.fast.transforms import is_stock, trimmed
from gluonts_eval.readers.gluonts.forecast_objects import FORM_KEY

# In the environment, because that also reaches the workers and the networks that a backtest trains.
SWITCH = "GLUONTS_EVAL_FAST"
NO_PATHS = {FORM_KEY: {"paths": False}}


@dataclass(frozen=True)
class Drawing:
    """A forecast generator around `draw`, which takes the network, a batch's inputs and a count of samples."""

    draw: Callable[[Any, sampler.Inputs, int | None], torch.Tensor]
    paths: bool = True

    def __call__(
        self, inference_data_loader: Any, prediction_net: Any, input_names: list[str], num_samples: int | None, **_: Any
    ) -> Iterator[SampleForecast]:
        for batch in inference_data_loader:
            inputs = {name: batch[name] for name in input_names if name in batch}
            drawn = self.draw(prediction_net, inputs, num_samples).cpu()
            undefined = drawn.isnan().flatten(1).any(1).tolist()
            for row, (samples, start) in enumerate(zip(drawn.numpy(), batch["forecast_start"], strict=True)):
                item, info = (batch[field][row] if field in batch else None for field in ("item_id", "info"))
                if undefined[row]:
                    raise InputError(
                        f"The network's forecast of series {item} from {start} is not a number. Look for missing or "
                        "infinite values in its covariates, or for a training that diverged."
                    )
                yield SampleForecast(samples, start, item, info if self.paths else (info or {}) | NO_PATHS)


def with_shortcuts(stock: Any, stock_order: bool, fast: bool) -> Any:
    """A copy of a `PyTorchPredictor`. With `stock_order`, a dataset gets the draws that GluonTS would give it."""
    if not is_stock(stock) or isinstance(generator := stock.forecast_generator, Drawing):
        return stock
    predictor, network = copy.copy(stock), stock.prediction_net
    if (
        type(generator) is DistributionForecastGenerator
        and type(generator.distr_output) is ImplicitQuantileNetworkOutput
    ):
        predictor.forecast_generator = _implicit_quantiles(generator.distr_output)
    plain = type(generator) is SampleForecastGenerator and is_stock(generator) and stock.output_transform is None
    if plain and sampler.has_implicit_quantiles(getattr(network, "model", None)) and sampler.applies(network):
        predictor.forecast_generator = Drawing(_one_by_one)
    if not fast or os.environ.get(SWITCH) == "0":
        return predictor
    predictor.input_transform = trimmed(stock.input_transform, stock.input_names, stock.batch_size)
    if plain and sampler.applies(network):
        if not stock_order:
            predictor.forecast_generator = Drawing(_one_by_one)
        elif sampler.tolerates_rounding(network.model):
            predictor.forecast_generator = Drawing(_in_stock_order)
    return predictor


def has_sampler(predictor: Any) -> bool:
    return getattr(predictor, "forecast_generator", None) == Drawing(_one_by_one)


def with_streams(shares: Sequence[Any], seeds: Sequence[int]) -> list[Any] | None:
    """Copies that forecast a dataset at once, each series from its own seed's stream; None if one of them cannot.

    Each copy takes up the streams where the copy before it left them.
    """
    if not all(has_sampler(share) and sampler.tolerates_rounding(share.prediction_net.model) for share in shares):
        return None
    streams = sampler.Streams(seeds, next(shares[0].prediction_net.parameters()).device)

    def draw(network: Any, inputs: sampler.Inputs, count: int | None) -> torch.Tensor:
        return sampler.from_streams(network.model, inputs, count or network.model.num_parallel_samples, streams)

    copies = [copy.copy(share) for share in shares]
    for predictor in copies:
        predictor.forecast_generator, predictor.batch_size = Drawing(draw), len(seeds)
    return copies


def _one_by_one(network: Any, inputs: sampler.Inputs, count: int | None) -> torch.Tensor:
    return sampler.one_by_one(network.model, inputs, count or network.model.num_parallel_samples)


def _in_stock_order(network: Any, inputs: sampler.Inputs, count: int | None) -> torch.Tensor:
    block = network.model.num_parallel_samples
    return sampler.in_stock_order(network.model, inputs, count or block, block)


def _implicit_quantiles(output: Any) -> Drawing:
    """GluonTS's forecast is a single random quantile of each step, with no mean or interval. Each run gives another."""

    def draw(network: Any, inputs: sampler.Inputs, count: int | None) -> torch.Tensor:
        return torch.stack([output.distribution(*network(**inputs)).sample() for _ in range(count or 100)], dim=1)

    return Drawing(draw, paths=False)
