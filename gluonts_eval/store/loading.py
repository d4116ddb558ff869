"""`load`: a run folder or a journal as a panel."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from gluonts_eval.panel import Panel
from gluonts_eval.store import journal
from gluonts_eval.store.runs import open_run


def load(path: str | PathLike[str], *, models: Sequence[str] | None = None) -> Panel:
    """Open a run folder. Forecasts stay on disk until a verb streams through them, and nothing is executed.

    Args:
        path: A folder made by `Panel.save` or `backtest`, or the `journal` folder that `forecast` keeps in a run.
        models: Some of its models. For a run that was extended for only some, this opens the cases that all
            of these reach.

    Returns:
        The stored panel.

    Raises:
        InputError: If the folder is not a run, is damaged, or was written by a newer release.

    Examples:
        >>> panel.save("run")
        >>> ge.load("run", models=["good"]).models
        ('good',)
    """
    if (Path(path) / journal.INDEX).exists():
        return Panel(journal.open_journal(Path(path), models))
    return Panel(open_run(Path(path), models))
