"""The names of `gluonts_eval.wording` that the verbs use."""

from gluonts_eval.wording import Style, aside, capital, figure, level_name, listing, p_text, percent, plural, some

__all__ = ["Style", "aside", "capital", "figure", "level_name", "listing", "p_text", "percent", "plural", "some"]
