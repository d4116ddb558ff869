"""Forecasts given as a named distribution with parameters."""

from functools import cached_property

import numpy as np

from gluonts_eval.stats.arrays import Array
from gluonts_eval.stats.marginals.base import Marginals

# SciPy's name for each family, and its parameters in stored order.
FAMILIES = {
    "norm": ("loc", "scale"),
    "t": ("df", "loc", "scale"),
    "laplace": ("loc", "scale"),
    "poisson": ("mu",),
    "nbinom": ("n", "p"),
}
COUNTS = ("poisson", "nbinom")


class Parametric(Marginals):
    def __init__(self, observed: Array, parameters: Array, family: str) -> None:
        import scipy.stats

        super().__init__(observed)
        self.family = family
        self._parameters = list(np.moveaxis(parameters.astype(np.float64), -1, 0))
        self._law = getattr(scipy.stats, family)

    @property
    def mean(self) -> Array:
        return self._law.mean(*self._parameters)

    @property
    def variance(self) -> Array:
        return self._law.var(*self._parameters)

    @property
    def log_density(self) -> Array:
        return (self._law.logpmf if self.family in COUNTS else self._law.logpdf)(self.observed, *self._parameters)

    def quantile(self, levels: Array) -> Array:
        return self._law.ppf(levels, *(parameter[..., None] for parameter in self._parameters))

    def probability_above(self, threshold: Array) -> Array:
        return self._law.sf(threshold, *self._parameters)

    @cached_property
    def pit_range(self) -> tuple[Array, Array]:
        high = self._law.cdf(self.observed, *self._parameters)
        if self.family in COUNTS:
            return self._law.cdf(np.ceil(self.observed) - 1, *self._parameters), high
        return high, high

    def misses(self, lower: Array, upper: Array, level: float) -> tuple[Array, Array]:
        return self._misses_by_pit(np.less(*self.pit_range), lower, upper, level)

    def depth_of_breach(self, var: Array, shortfall: Array, *, upper: bool) -> Array:
        return self._mean_beyond(var, shortfall, upper) if self.family in COUNTS else shortfall

    def crps_at(self, outcomes: Array) -> Array:
        if self.family == "norm":
            import properscoring

            return properscoring.crps_gaussian(outcomes, *self._parameters)
        if self.family in COUNTS:
            # The closed forms overflow at means of a few hundred.
            return super().crps_at(outcomes)
        import scoringrules

        return getattr(scoringrules, f"crps_{self.family}")(outcomes, *self._parameters, backend="numpy")


class Rounded(Parametric):
    """The same distribution, with its draws rounded to whole numbers in the cells marked `whole`."""

    def __init__(self, observed: Array, parameters: Array, family: str, whole: Array) -> None:
        super().__init__(observed, parameters, family)
        self._whole = whole & (family not in COUNTS)

    def quantile(self, levels: Array) -> Array:
        exact = super().quantile(levels)
        return np.where(self._whole[..., None], exact.round(), exact)

    @cached_property
    def pit_range(self) -> tuple[Array, Array]:
        low, high = (self._law.cdf(self.observed + half, *self._parameters) for half in (-0.5, 0.5))
        exact_low, exact_high = super().pit_range
        return np.where(self._whole, low, exact_low), np.where(self._whole, high, exact_high)

    def depth_of_breach(self, var: Array, shortfall: Array, *, upper: bool) -> Array:
        return self._mean_beyond(var, shortfall, upper)
