"""A panel as a long table."""

import numpy as np
import pandas as pd

from gluonts_eval.panel.cases import Contents
from gluonts_eval.panel.closures import forecast_cells
from gluonts_eval.panel.forecasts import PERCENTILES
from gluonts_eval.present.formats import shown


def to_frame(contents: Contents) -> pd.DataFrame:
    cases, observed, forecasts, about = contents
    steps = np.array(about.steps)
    rows, columns = np.nonzero(forecast_cells(contents))
    origins = cases["origin"].array[rows]
    times = origins + (steps[columns] - 1)
    keys = {"item": cases["item"].to_numpy()[rows], "origin": shown(origins), "time": shown(times)}
    pieces = [pd.DataFrame(keys | {"horizon": steps[columns], "observed": observed[rows, columns]})]
    for name, model in forecasts.items():
        form, values = model.form, model.source.read()[rows, columns]
        if form.paths:
            names = [f"{name}-sample-{number}" for number in range(form.width)]
        else:
            # Anything but paths is written as quantiles, so that nobody adds up draws that were made apart.
            levels = form.levels or PERCENTILES
            if form.kind != "quantiles":
                marginals = form.marginals(observed[rows, columns], values)
                values = np.c_[marginals.quantile(np.array(levels)), marginals.mean]
            names = [f"{name}-q{np.format_float_positional(level)}" for level in levels] + [name]
        pieces.append(pd.DataFrame(values, columns=names[: values.shape[1]]))
    return pd.concat(pieces, axis=1)
