"""The Gaussian-mixture output that GluonTS's torch side lacks. Importing this module loads torch."""

from typing import Any

import torch
from gluonts.core.component import validated
from gluonts.torch.distributions import DistributionOutput
from torch.distributions import Categorical, MixtureSameFamily, Normal

from gluonts_eval.errors import require_count

NARROWEST = 1e-3


class GaussianMixtureOutput(DistributionOutput):
    """Pass as `distr_output=` to DeepAR or another GluonTS network."""

    @validated()
    def __init__(self, components: int = 3) -> None:
        super().__init__()
        require_count("components", components, 2)
        self.args_dim = dict.fromkeys(("logits", "loc", "scale"), components)

    @classmethod
    def domain_map(cls, logits: torch.Tensor, loc: torch.Tensor, scale: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # Without a floor, one component collapses onto exactly repeated values such as zero returns.
        return logits, loc, torch.nn.functional.softplus(scale) + NARROWEST

    def _base_distribution(self, distr_args: Any) -> MixtureSameFamily:
        logits, loc, scale = distr_args
        return MixtureSameFamily(Categorical(logits=logits), Normal(loc, scale))

    @property
    def event_shape(self) -> tuple[()]:
        return ()
