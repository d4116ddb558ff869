"""Value at risk and expected shortfall."""

from gluonts_eval.tail_risk.breaches import plan_risk, risk
from gluonts_eval.tail_risk.result import Risk

__all__ = ["Risk", "plan_risk", "risk"]
