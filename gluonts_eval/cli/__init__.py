"""The `gluonts-eval` command."""

from gluonts_eval.cli.app import main

__all__ = ["main"]
