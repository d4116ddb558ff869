"""`load`: a run folder or a journal as a panel."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from gluonts_eval.panel import Panel
from gluonts_eval.panel.building import checked
from gluonts_eval.present.formats import shown_path
from gluonts_eval.store.journal import Journal, is_journal
from gluonts_eval.store.journal_panel import open_journal
from gluonts_eval.store.runs import open_run


def load(path: str | PathLike[str], *, models: str | Sequence[str] | None = None) -> Panel:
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
    folder = Path(path).expanduser()
    models = [models] if isinstance(models, str) else models
    contents = open_journal(Journal(folder), models) if is_journal(folder) else open_run(folder, models)
    chosen = f", models={list(models)!r}" if models else ""
    return Panel(checked(contents), f"ge.load({shown_path(folder)!r}{chosen})")
