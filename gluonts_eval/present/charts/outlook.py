"""The bands of the next window."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gluonts_eval.present.drawing import canvas, figure_of, legend, line, plain
from gluonts_eval.present.formats import Style


def plot_bands(rows: pd.DataFrame, level: str, style: Style, ax: Axes | None) -> Figure:
    """`rows` are one item's."""
    prefix, factor, quantity = "", style.factor, style.axis("Value")
    if "price_median" in rows and rows["price_median"].notna().all():
        prefix, factor, quantity = "price_", 1, "Price"
    elif "total_median" in rows and rows["total_median"].notna().all():
        prefix, quantity = "total_", style.axis("Log return so far")
    ax, models = canvas(ax), list(rows["model"].unique())
    for model, own in rows.groupby("model", sort=False):
        low, median, high = (factor * own[prefix + end].to_numpy() for end in ("low", "median", "high"))
        line(ax, pd.PeriodIndex(own["time"]), median, style, str(model), low, high)
    ax.set(title=plain(f"{rows['item'].iloc[0]}: median and {level} band"), ylabel=plain(quantity))
    legend(ax, style, models)
    return figure_of(ax)
