"""Whether one model really beats another."""

from gluonts_eval.comparison.nested import compare_nested
from gluonts_eval.comparison.pairs import compare, plan_comparison
from gluonts_eval.comparison.result import Comparison
from gluonts_eval.comparison.rises import Direction, direction

__all__ = ["Comparison", "Direction", "compare", "compare_nested", "direction", "plan_comparison"]
