"""The plot of scores."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gluonts_eval.engine import plotting
from gluonts_eval.errors import require_choice

if TYPE_CHECKING:
    from gluonts_eval.scoring.scores import Scores

UNITLESS = ("skill", "crps_scaled", "variogram")


def scores(result: "Scores", column: str, ax: Axes | None) -> Figure:
    table, style = result.table, result.style
    require_choice("column", column, table.select_dtypes("float").columns)
    name = {"crps": "CRPS", "crps_fair": "Fair CRPS"}.get(column, column)
    label, values = (name, table[column]) if column in UNITLESS else (style.axis(name), table[column] * style.factor)
    return plotting.by_group(ax, table, values, style, plotting.plain(label))
