"""The central type: several models' forecasts of the same outcomes."""

from gluonts_eval.panel.core import Panel

__all__ = ["Panel"]
