"""One interface to each cell's forecast, whether it came as samples, quantiles or a distribution."""

from gluonts_eval.stats.marginals.base import Marginals
from gluonts_eval.stats.marginals.parametric import FAMILIES, Parametric
from gluonts_eval.stats.marginals.quantiles import QuantileCurve
from gluonts_eval.stats.marginals.samples import SortedSamples, samples_needed

__all__ = ["FAMILIES", "Marginals", "Parametric", "QuantileCurve", "SortedSamples", "samples_needed"]
