"""Training DeepAR on returns, where only the size of the next move can be learnt. Importing this loads torch."""

from functools import partial
from typing import Any

import torch
from gluonts.torch.model.deepar import DeepARLightningModule

from gluonts_eval.constants import HEAVIER_TAILS


class VolatilityTraining(DeepARLightningModule):
    """It changes only how the weights are found, so the result is a stock network and keeps the fast sampler."""

    def planned(self, batches_per_epoch: int, unread: list[int]) -> "VolatilityTraining":
        """`unread` are the places of the dynamic features that the network must ignore."""
        self.batches_per_epoch, first = batches_per_epoch, self.model.rnn_input_size - self.model.num_feat_dynamic_real
        self.unread = [first + place for place in unread]
        # GluonTS also scores the context, whose mean size the network is given. That teaches it too thin tails.
        self.model.loss = partial(self.model.loss, future_only=True)
        return self

    def on_fit_start(self) -> None:
        self._zero_what_is_fixed()

    def training_step(self, batch: Any, batch_idx: int) -> Any:
        """With each window's sign flipped at random, so that no rally or crash of the past is learnt by heart."""
        signs = torch.randint_like(batch["past_target"][:, :1], 2) * 2 - 1
        flipped = {name: batch[name] * signs for name in ("past_target", "future_target")}
        return super().training_step(batch | flipped, batch_idx)

    def on_train_batch_end(self, *_: Any) -> None:
        self._zero_what_is_fixed()

    def on_train_epoch_end(self) -> None:
        """GluonTS keeps the epoch of the lowest training loss, which on returns only had the calmest batches."""
        trainer: Any = self.trainer
        is_last = self.current_epoch + 1 == trainer.max_epochs and trainer.callback_metrics["train_loss"].isfinite()
        if is_last and trainer.checkpoint_callback.monitor == "train_loss":
            trainer.checkpoint_callback.monitor = None

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.Adam(self.parameters(), lr=self.lr, weight_decay=self.weight_decay)
        steps = max(self.trainer.max_steps, self.trainer.max_epochs * self.batches_per_epoch)
        falling = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": falling, "interval": "step"}}

    def as_stock(self) -> DeepARLightningModule:
        stock = DeepARLightningModule(**self.__init_args__).to(self.device)
        stock.load_state_dict(self.state_dict())
        if "df" in (outputs := _output_layers(stock.model)):
            outputs["df"].bias.data -= HEAVIER_TAILS
        return stock

    @torch.no_grad()
    def _zero_what_is_fixed(self) -> None:
        self.model.rnn.weight_ih_l0[:, self.unread] = 0
        if "loc" in (outputs := _output_layers(self.model)):
            for weights in outputs["loc"].parameters():
                weights.zero_()


def _output_layers(model: Any) -> dict[str, Any]:
    """By the name of the parameter that each gives."""
    return dict(zip(model.distr_output.args_dim, getattr(model.param_proj, "proj", ()), strict=False))
