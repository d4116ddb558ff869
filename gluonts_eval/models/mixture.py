"""The Gaussian-mixture output that GluonTS's torch side lacks. Importing this module loads torch."""

from typing import Any

import torch
from gluonts.core.component import validated
from gluonts.torch.distributions import DistributionOutput
from torch.distributions import Categorical, MixtureSameFamily, Normal

from gluonts_eval.errors import require_count

NARROWEST = 1e-3


class GaussianMixtureOutput(DistributionOutput):
    """A mixture of Gaussians, to pass as `distr_output=` to DeepAR or another of GluonTS's torch networks.

    Args:
        components: How many Gaussians are mixed.

    Raises:
        InputError: If `components` is not a whole number of at least 2.

    Examples:
        >>> ge.models.DeepAR(24, distr_output=ge.models.GaussianMixtureOutput(2)).distr_output.args_dim
        {'logits': 2, 'loc': 2, 'scale': 2}
    """

    @validated()
    def __init__(self, components: int = 3) -> None:
        super().__init__()
        require_count("components", components, 2)
        self.args_dim = dict.fromkeys(("logits", "loc", "scale"), components)

    @classmethod
    def domain_map(cls, logits: torch.Tensor, loc: torch.Tensor, scale: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Turn a network's raw outputs into the mixture's parameters. GluonTS calls this.

        Args:
            logits: The components' log weights, up to a constant.
            loc: Their means.
            scale: Their raw spreads, of any sign.

        Returns:
            The same three, with the spreads made positive.

        Examples:
            >>> raw = torch.tensor([-50.0, 0.0])
            >>> (GaussianMixtureOutput.domain_map(raw, raw, raw)[2] > 0).tolist()
            [True, True]
        """
        # Without a floor, one component collapses onto exactly repeated values such as zero returns.
        return logits, loc, torch.nn.functional.softplus(scale) + NARROWEST

    def _base_distribution(self, distr_args: Any) -> MixtureSameFamily:
        logits, loc, scale = distr_args
        return MixtureSameFamily(Categorical(logits=logits), Normal(loc, scale))

    @property
    def event_shape(self) -> tuple[()]:
        """Empty, because a draw is one number."""
        return ()
