"""Reading a network's distributions a batch at a time. One torch distribution a series costs more than the network."""

import copy
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from gluonts.model.forecast_generator import DistributionForecastGenerator

from gluonts_eval.models.fast.transforms import is_stock
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.readers.gluonts.forecast_objects import read_forecast
from gluonts_eval.stats.arrays import Array

# These are read as parameters. Others are sampled, each forecast from a seed of its own.
OUTPUTS = ("StudentTOutput", "NormalOutput", "LaplaceOutput")


@dataclass
class BatchRow:
    """A distribution forecast, with what `read_forecast` makes of it."""

    reading: tuple[Form, Array]
    start_date: pd.Period
    item_id: Any
    info: Any
    output: Any
    arguments: Any
    """What the network gave for the whole batch."""
    row: int

    @property
    def distribution(self) -> Any:
        parameters, loc, scale = self.arguments
        return self.output.distribution([each[self.row] for each in parameters], loc[self.row], scale[self.row])


def read_in_batches(stock: Any) -> Any:
    """A copy of a `PyTorchPredictor` that gives `BatchRow`s, or the predictor itself if that is not sure to work."""
    from gluonts.torch.model.forecast import DistributionForecast

    from gluonts_eval.models.fast.shortcuts import SWITCH

    generator = stock.forecast_generator
    if type(generator) is not DistributionForecastGenerator or type(generator.distr_output).__name__ not in OUTPUTS:
        return stock
    output, network = generator.distr_output, stock.prediction_net
    # The network itself still runs, so only the shapes that it gives must be GluonTS's.
    known_shapes = type(getattr(network, "model", None)).__module__.startswith("gluonts.")
    if os.environ.get(SWITCH) == "0" or not (known_shapes and is_stock(generator) and is_stock(output)):
        return stock

    def rows(inference_data_loader: Any, input_names: list[str], **_: Any) -> Iterator[BatchRow]:
        for batch in inference_data_loader:
            arguments = network(**{name: batch[name] for name in input_names if name in batch})
            starts = batch["forecast_start"]
            # Read as one forecast, whose "steps" are the series.
            form, values = read_forecast(DistributionForecast(output.distribution(*arguments), starts[0]))
            for row, start in enumerate(starts):
                item, info = (batch[field][row] if field in batch else None for field in ("item_id", "info"))
                yield BatchRow((form, values[None, :, row]), start, item, info, output, arguments, row)

    predictor = copy.copy(stock)
    predictor.forecast_generator = rows
    return predictor
