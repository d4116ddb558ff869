"""The HTML report, and the same numbers as JSON and CSV. Nothing here computes a statistic."""

from gluonts_eval.reporting.files import report

__all__ = ["report"]
