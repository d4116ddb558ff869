"""All verbs together, and the headline verdicts."""

from gluonts_eval.evaluation.result import Evaluation
from gluonts_eval.evaluation.together import evaluate

__all__ = ["Evaluation", "evaluate"]
