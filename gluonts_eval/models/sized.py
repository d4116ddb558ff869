"""The presets' estimators, which size their training and their inputs to the data. Importing this loads torch."""

import copy
from collections.abc import Mapping
from functools import wraps
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from gluonts.core.component import validated
from gluonts.dataset.loader import as_stacked_batches
from gluonts.itertools import Cyclic
from gluonts.torch import DeepAREstimator, SimpleFeedForwardEstimator
from gluonts.torch.model.simple_feedforward import SimpleFeedForwardLightningModule
from gluonts.transform import AddObservedValuesIndicator, AsNumpyArray

from gluonts_eval.models.covariates import StackCovariates
from gluonts_eval.models.training import holds_returns
from gluonts_eval.models.volatility_training import VolatilityTraining

VALUES_PER_EPOCH, FEWEST_EPOCHS, MOST_EPOCHS, MOST_EPOCHS_ON_RETURNS = 500, 4, 30, 8
# With these a network can tell the date, and so memorise the volatility of its training data.
SLOW_FEATURES = ("day_of_month", "day_of_year", "week_of_year", "month_of_year")
AHEAD = "future_feat_dynamic_real"


class _SizedToData:
    prediction_length: int
    trainer_kwargs: dict[str, Any]
    finds_covariates, most_epochs = True, MOST_EPOCHS
    # Set for one training, on a copy of the estimator.
    covariates: StackCovariates | None = None

    @property
    def sizes_its_epochs(self) -> bool:
        return self.trainer_kwargs["max_epochs"] is None

    def train_model(self, training_data: Any, *arguments: Any, **options: Any) -> Any:
        # A network that sees each value dozens of times memorises it, and its intervals collapse.
        values = sum(np.isfinite(entry["target"]).sum() for entry in training_data)
        deserved = int(np.clip(round(values / VALUES_PER_EPOCH), FEWEST_EPOCHS, self.most_epochs))
        sized: Any = copy.copy(self)
        sized.trainer_kwargs = self.trainer_kwargs | {"max_epochs": self.trainer_kwargs["max_epochs"] or deserved}
        horizon, latest = self.prediction_length, isinstance(self, DeepAREstimator)
        if self.finds_covariates and (found := StackCovariates.fit(horizon, training_data, latest)).width:
            sized.covariates, sized.num_feat_dynamic_real = found, found.width
        return super(_SizedToData, sized).train_model(training_data, *arguments, **options)  # type: ignore[misc]


class SizedDeepAR(_SizedToData, DeepAREstimator):
    drift: bool | None = True
    on_returns: Mapping[str, Any] = MappingProxyType({})
    """The settings that take the place of the others when it is trained without drift."""

    # Stored runs describe an estimator by GluonTS's signature, and those from before `drift` must still match.
    @wraps(DeepAREstimator.__init__)  # type: ignore[misc]
    def __init__(self, *arguments: Any, drift: bool | None = True, on_returns: Any = (), **options: Any) -> None:
        super().__init__(*arguments, **options)
        if drift is not True:
            self.drift, self.on_returns = drift, dict(on_returns)
            self.__init_args__.update(drift=drift, on_returns=self.on_returns)

    def train_model(self, training_data: Any, *arguments: Any, **options: Any) -> Any:
        own: Any = copy.copy(self)
        if own.drift is None:
            own.drift = not holds_returns(training_data)
        if not own.drift:
            vars(own).update(self.on_returns, most_epochs=MOST_EPOCHS_ON_RETURNS)
        return super(SizedDeepAR, own).train_model(training_data, *arguments, **options)

    def create_transformation(self) -> Any:
        stock = super().create_transformation()
        return self.covariates + stock if self.covariates else stock

    def create_lightning_module(self) -> Any:
        stock = super().create_lightning_module()
        if self.drift is not False:
            return stock
        names = [getattr(feature, "__name__", "") for feature in self.time_features]
        # The age of a series follows its time features.
        unread = [place for place, name in enumerate(names) if name in SLOW_FEATURES] + [len(names)]
        return VolatilityTraining(**stock.__init_args__).planned(self.num_batches_per_epoch, unread)

    def create_predictor(self, transformation: Any, module: Any) -> Any:
        network = module.as_stock() if isinstance(module, VolatilityTraining) else module
        return super().create_predictor(transformation, network)


class SizedFeedForward(_SizedToData, SimpleFeedForwardEstimator):
    """GluonTS's feed-forward network reads the target alone, so each step of building it lets covariates through."""

    def create_transformation(self) -> Any:
        if not self.covariates:
            return super().create_transformation()
        return self.covariates + AsNumpyArray("target", 1) + AddObservedValuesIndicator("target", "observed_values")

    def create_lightning_module(self) -> Any:
        if not self.covariates:
            return super().create_lightning_module()
        names = ("prediction_length", "context_length", "hidden_dimensions", "distr_output", "batch_norm")
        model_kwargs = {name: getattr(self, name) for name in names}
        return FeedForwardWithCovariates(model_kwargs, self.covariates.width, self.lr, self.weight_decay)

    def _create_instance_splitter(self, module: Any, mode: str) -> Any:
        stock = super()._create_instance_splitter(module, mode)
        if not self.covariates:
            return stock
        return type(stock)(**stock.__init_args__ | {"time_series_fields": [*stock.ts_fields, "feat_dynamic_real"]})

    def create_training_data_loader(self, data: Any, module: Any, shuffle_buffer_length: Any = None, **_: Any) -> Any:
        limits = {"shuffle_buffer_length": shuffle_buffer_length, "num_batches_per_epoch": self.num_batches_per_epoch}
        return self._batches(Cyclic(data).stream(), module, "training", **limits)

    def create_validation_data_loader(self, data: Any, module: Any, **_: Any) -> Any:
        return self._batches(data, module, "validation")

    def _batches(self, data: Any, module: Any, mode: str, **limits: Any) -> Any:
        instances = self._create_instance_splitter(module, mode).apply(data, is_train=True)
        fields = ["past_target", "future_target", "future_observed_values"] + ([AHEAD] if self.covariates else [])
        return as_stacked_batches(
            instances, batch_size=self.batch_size, field_names=fields, output_type=torch.tensor, **limits
        )

    def create_predictor(self, transformation: Any, module: Any) -> Any:
        stock = super().create_predictor(transformation, module)
        if not self.covariates:
            return stock
        # Built anew, because a predictor is stored as the arguments that it was built with.
        return type(stock)(**stock.__init_args__ | {"input_names": ["past_target", AHEAD], "prediction_net": module})


class FeedForwardWithCovariates(SimpleFeedForwardLightningModule):
    """Adds to each step's last hidden layer a function of that step's covariates, and of the last step's.

    The last step's matter because they hold the newest value of a covariate that is known only afterwards.
    """

    @validated()
    def __init__(self, model_kwargs: dict, covariates: int, lr: float, weight_decay: float) -> None:
        super().__init__(model_kwargs, lr, weight_decay)
        if self.hparams:
            # GluonTS before 0.17 rebuilds the best epoch's network from these.
            self.hparams["covariates"] = covariates
        units = self.model.hidden_dimensions[-1]
        layers = torch.nn.Linear(2 * covariates, units), torch.nn.ReLU(), torch.nn.Linear(units, units)
        self.branch = torch.nn.Sequential(*layers)

    def forward(self, past_target: torch.Tensor, future_feat_dynamic_real: torch.Tensor) -> Any:
        ahead = future_feat_dynamic_real
        scale = past_target.abs().mean(1, keepdim=True).clamp(min=1e-5)
        extra = self.branch(torch.cat([ahead, ahead[:, -1:].expand_as(ahead)], dim=-1))
        hidden = self.model.nn(past_target / scale).reshape(extra.shape)
        return self.model.args_proj(hidden + extra), torch.zeros_like(scale), scale

    def training_step(self, batch: Any, batch_idx: int) -> torch.Tensor:
        return self._logged_loss("train_loss", batch)

    def validation_step(self, batch: Any, batch_idx: int) -> torch.Tensor:
        return self._logged_loss("val_loss", batch)

    def _logged_loss(self, name: str, batch: Any) -> torch.Tensor:
        parameters, loc, scale = self(batch["past_target"], batch[AHEAD])
        losses = self.model.distr_output.loss(batch["future_target"], parameters, loc=loc, scale=scale)
        observed = batch["future_observed_values"]
        loss = (losses * observed).sum() / observed.sum().clamp(min=1)
        self.log(name, loss, on_epoch=True, on_step=False, prog_bar=True)
        return loss

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.parameters(), lr=self.lr, weight_decay=self.weight_decay)
