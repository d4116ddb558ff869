"""Average scores."""

from gluonts_eval.scoring.scores import Scores, plan_scores, score

__all__ = ["Scores", "plan_scores", "score"]
