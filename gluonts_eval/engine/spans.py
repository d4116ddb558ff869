"""What a figure is about: single steps or their sum over the horizon, of each series or of a portfolio."""

from dataclasses import dataclass

from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import length_name


@dataclass(frozen=True)
class Span:
    is_total: bool = False
    is_portfolio: bool = False

    def question(self, topic: str) -> str:
        """Its name in the tables, such as "portfolio VaR of the sum"."""
        name = f"portfolio {topic}" if self.is_portfolio else topic
        return f"{name} of the sum" if self.is_total else name

    def length(self, panel: Panel) -> str:
        """Such as "1-day". It is empty for single steps that are not returns, since no sum stands beside them."""
        if panel.about.cumulative and len(panel.about.steps) > 1:
            return "running"
        if self.is_total or panel.about.cumulative:
            return length_name(panel.freq, panel.about.steps[-1])
        return length_name(panel.freq, 1) if panel.about.is_return else ""

    def label(self, name: str, panel: Panel) -> str:
        """A topic or a check as the reader knows it, such as "1-day portfolio VaR"."""
        return " ".join(filter(None, [self.length(panel), "portfolio" if self.is_portfolio else "", name]))


STEPS, TOTAL = Span(), Span(is_total=True)
INTERVALS, VAR, SHORTFALL = "intervals", "VaR", "expected shortfall"
