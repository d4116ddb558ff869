"""A GluonTS predictor whose forecasts come out repaired."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from gluonts.model.forecast import Forecast, QuantileForecast, SampleForecast
from gluonts.model.predictor import Predictor

from gluonts_eval.errors import InputError
from gluonts_eval.panel.cases import describe_past, regimes, season_of
from gluonts_eval.panel.forecast_objects import read_forecast

if TYPE_CHECKING:
    from gluonts_eval.recalibration.calibrator import Calibrator

BATCH = 256
BUILT_IN_REGIMES = {"", "calm", "turbulent", "unknown"}


class CalibratedPredictor(Predictor):
    """With a calibrator fitted on your own regimes, each entry names its regime under "regime"."""

    def __init__(self, predictor: Predictor, calibrator: "Calibrator") -> None:
        if predictor.prediction_length != calibrator.horizon:
            raise InputError(
                f"The calibrator was fitted on {calibrator.horizon} steps, but the predictor forecasts "
                f"{predictor.prediction_length}. Fit it on a backtest of this predictor."
            )
        super().__init__(predictor.prediction_length, predictor.lead_time)
        self.predictor, self.calibrator = predictor, calibrator

    def predict(
        self, dataset: Iterable[dict[str, Any]], num_samples: int | None = None, **options: Any
    ) -> Iterator[Forecast]:
        """By default it draws as many samples as the calibrator was fitted on."""
        fitted = self.calibrator.repair.form
        if num_samples or fitted.kind == "samples":
            options["num_samples"] = num_samples or fitted.width
        entries = iter(dataset)
        while batch := list(islice(entries, BATCH)):
            # Drained before yielding, so that a torch predictor never leaves autograd off for the caller.
            forecasts = list(self.predictor.predict(batch, **options))
            yield from (self._repaired(*pair) for pair in zip(batch, forecasts, strict=True))

    def _repaired(self, entry: dict[str, Any], forecast: Forecast) -> Forecast:
        calibrator, (form, values), freq = self.calibrator, read_forecast(forecast), forecast.start_date.freqstr
        fitted = calibrator.repair.form
        if (freq, form.kind, form.levels) != (calibrator.freq, fitted.kind, fitted.levels):
            raise InputError(
                f"The calibrator was fitted on {fitted} in steps of {calibrator.freq}, but this forecast is {form} "
                f"in steps of {freq}. Fit it on a backtest of this predictor."
            )
        targets = np.atleast_2d(np.asarray(entry["target"], float))
        past = np.concatenate(
            [describe_past(row, np.array([len(row)]), season_of(freq), calibrator.is_return) for row in targets]
        )
        labels = regimes(past[:, 1], past[:, 2])
        if not set(calibrator.parameters) <= BUILT_IN_REGIMES:
            if "regime" not in entry:
                raise InputError('The calibrator was fitted on your own regimes. Name each entry\'s under "regime".')
            labels = np.full(len(targets), str(entry["regime"]))
        parameters = np.stack([calibrator.parameters.get(label, calibrator.parameters[""]) for label in labels])
        repair = replace(calibrator.repair, form=form)
        if repair.needs_scale and not (past[:, 0] > 0).all():
            raise InputError(
                f"Series {forecast.item_id} has no past movement to size an interval by. Give more history."
            )
        repaired = repair.apply(values, past[:, 0], parameters).T
        repaired = repaired[..., 0] if len(values) == 1 else repaired
        about = {
            "start_date": forecast.start_date,
            "item_id": forecast.item_id,
            "info": getattr(forecast, "info", None),
        }
        if levels := repair.output_form(parameters).levels:
            return QuantileForecast(repaired, forecast_keys=[str(level) for level in levels], **about)
        return SampleForecast(repaired, **about)
