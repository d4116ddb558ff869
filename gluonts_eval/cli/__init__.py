"""The `gluonts-eval` command."""

from gluonts_eval.cli.commands import main

__all__ = ["main"]
