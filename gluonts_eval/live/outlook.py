"""What `forecast` returns: bands for the next window, and the risk of holdings."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from gluonts_eval.errors import require_choice
from gluonts_eval.live.holdings import overall
from gluonts_eval.live.sampling import Sampler
from gluonts_eval.live.sheet import Standing, var_in_words
from gluonts_eval.panel.forecasts import Forecasts, Form
from gluonts_eval.present.chart import Chart, figure_from, lines_by_model
from gluonts_eval.present.formats import figure, label, labels, level_name
from gluonts_eval.present.result import Figure, MaybeAxes, Result, rows_with
from gluonts_eval.present.table import Table, numbers, ranges
from gluonts_eval.stats.arrays import Array

BAND = ("low", "median", "high")
MOST_BATCHES, MOST_VALUES = 10, 10**7


@dataclass(frozen=True, repr=False, eq=False)
class Outlook(Result):
    """The next window, as `forecast` gives it.

    Attributes:
        table: A row for each model, item and step, in the data's own units. `low`, `median` and `high` are the band
            of that step. For returns, `total_*` is that of the sum so far, and with prices `price_*` that of the price.
        risk: A row for each model, holding, number of `steps` and `level`: `var` and `es` as losses in money,
            their standard errors from sampling, and the number of `paths`. It is empty without holdings.
        book: A row for each past window with holdings, model and `level`: the `var` that was given, the `loss` that
            followed, and whether it `breached`. The loss is NaN while prices are missing.
        standing: The `model` in use, its `status`, its `alarms`, its `recent` breaches, and any `favoured` rival.
        headline: The morning sheet's sentences, with any breach first.
        style: The unit and the colours in which it is shown.
        notes: What qualifies the figures, such as stale data.
        origin: The window's first period.
        level: The share of outcomes that each band should hold.
        left_out: What the figures do not cover.
        live: Whether no outcome could be known yet. Otherwise the forecast is a replay.
        made: When it was made, in UTC.
        failures: The models that gave no forecast, and why.

    Examples:
        >>> returns = ge.log_returns(ge.datasets.crypto_daily())
        >>> _ = ge.backtest({"ewma": ge.models.Ewma(7)}, returns, prediction_length=7, windows=3, out="run")
        >>> ge.forecast("run", returns).live  # the bundled prices are old
        False
    """

    risk: pd.DataFrame
    book: pd.DataFrame
    standing: Standing
    origin: pd.Period
    level: float
    live: bool
    made: str
    failures: dict[str, str]

    @property
    def at_the_end(self) -> pd.DataFrame:
        """The rows of `table` for the window's last step."""
        return self.table[self.table["step"] == self.table["step"].max()].reset_index(drop=True)

    def to_json(self) -> str:
        """Everything, for another program.

        Returns:
            One object with `origin`, `made`, `live`, `level`, `notes`, `failures` and the fields of `standing`, and the
            tables' rows under `bands`, `risk` and `book`. A figure that is missing or unbounded is null.

        Examples:
            >>> returns = ge.log_returns(ge.datasets.crypto_daily())
            >>> _ = ge.backtest({"ewma": ge.models.Ewma(7)}, returns, prediction_length=7, windows=3, out="run")
            >>> '"live": false' in ge.forecast("run", returns).to_json()
            True
        """
        bands = self.table.assign(time=self.table["time"].map(label))
        facts: dict[str, Any] = {"origin": label(self.origin), "made": self.made, "live": self.live}
        facts |= {"level": self.level, "notes": self.notes, "failures": self.failures} | asdict(self.standing)
        book = self.book.assign(origin=labels(self.book["origin"]))
        for key, table in {"bands": bands, "risk": self.risk, "book": book}.items():
            facts[key] = json.loads(table.to_json(orient="records", double_precision=15))
        return json.dumps(facts, indent=1, allow_nan=False)

    def plot(self, item: str | None = None, ax: MaybeAxes = None) -> Figure:
        """Each model's band over the window: of the price, or else of the summed return, or else of each step.

        Args:
            item: The series to show; by default the first.
            ax: Axes to draw on; by default a new figure's.

        Returns:
            The figure.

        Raises:
            InputError: If there is no such item.

        Examples:
            >>> returns = ge.log_returns(ge.datasets.crypto_daily())
            >>> _ = ge.backtest({"ewma": ge.models.Ewma(7)}, returns, prediction_length=7, windows=3, out="run")
            >>> figure = ge.forecast("run", returns).plot("BTC-USD")
        """

        require_choice("item", item, (None, *self.table["item"].unique()))
        rows = self.table[self.table["item"] == (item or self.table["item"].iloc[0])]
        prefix, factor, quantity = self._quantity(rows)
        low, median, high = (factor * rows[prefix + end] for end in BAND)
        title = f"{rows['item'].iloc[0]}: median and {level_name(self.level)} band"
        return figure_from(
            [Chart(title, "", quantity, lines_by_model(rows, "time", median, self.style, low, high))], ax
        )

    def _quantity(self, rows: pd.DataFrame) -> tuple[str, float, str]:
        """The prefix of the columns that say most, their factor and their name."""
        if "price_median" in rows and rows["price_median"].notna().any():
            return "price_", 1, "Price"
        if "total_median" in rows and rows["total_median"].notna().all():
            return "total_", self.style.factor, self.style.axis("Log return so far")
        return "", self.style.factor, self.style.axis("Value")

    def brief(self) -> Table:
        """Each band at the window's end, by the model in use."""
        rows = rows_with(self.at_the_end, model=self.standing.model)
        prefix, factor, quantity = self._quantity(rows)
        low, median, high = (factor * rows[prefix + end] for end in BAND)
        columns = {"item": rows["item"], "median": numbers(median, figure)}
        columns[f"{level_name(self.level)} band"] = ranges(low, high, figure)
        return Table.of(f"{quantity} at the window's end", columns)

    def blocks(self, place_of_notes: str = "") -> list[str | Table]:
        """What is printed: the morning sheet."""
        risk, others = overall(self.risk).drop_duplicates("model", keep="last"), []
        prefix, _, _ = self._quantity(self.at_the_end)
        widths = self.at_the_end.pivot_table(
            index="item", columns="model", values=[prefix + "high", prefix + "low"], dropna=False
        )
        widths = widths[prefix + "high"] - widths[prefix + "low"]
        for model in (model for model in self.style.palette if model != self.standing.model):
            # These rest on fewer paths, which settle a VaR but not the mean of a heavy tail.
            said = [var_in_words(row) for row in rows_with(risk, model=model).itertuples()]
            ratios = (widths[model] / widths.get(self.standing.model, np.nan)).dropna()
            said += [f"bands {ratios.median():.2f} times as wide"] if np.isfinite(ratios.median()) else []
            others.append(f"{model}: {'; '.join(said) or 'it has a forecast too'}.")
        return [*self.headline, "", self.brief().head(), "", *others, *self.notes]


def bands(
    name: str, sampler: Sampler, first: Forecasts, level: float, per_unit: float, prices: Array | None
) -> pd.DataFrame:
    """A model's rows of `Outlook.table`. `first` is its first batch, and `prices` are each item's last."""
    window, form, values = sampler.window, first.form, first.source.read()
    if form.kind == "samples" and form.width > 1:
        more = range(1, min(MOST_BATCHES, MOST_VALUES // values.size))
        values = np.concatenate([values, *(sampler.draw(batch).source.read() for batch in more)], axis=-1)
    levels = np.round([(1 - level) / 2, 0.5, (1 + level) / 2], 9)
    each = _quantiles(form, values, levels)
    columns = {"": np.where(window.is_open[..., None], each, np.nan)}
    if window.is_return:
        # The quantiles of a sum are not the sums of quantiles, so without paths only the first step has a total.
        total = np.where(np.arange(window.horizon)[:, None] == 0, columns[""], np.nan)
        if form.paths:
            total = _quantiles(form, (values * window.is_open[..., None]).cumsum(axis=1, dtype=float), levels)
        columns["total_"] = total
        if prices is not None:
            columns["price_"] = prices[:, None, None] * np.exp(per_unit * total)
    cases, steps = window.cases, np.tile(np.arange(window.horizon), len(window.cases))
    table = pd.DataFrame(
        {"model": name, "item": np.repeat(cases["item"].to_numpy(), window.horizon), "step": steps + 1}
    )
    table["time"] = cases["origin"].array.repeat(window.horizon) + steps
    for prefix, band in columns.items():
        table[[prefix + end for end in BAND]] = band.reshape(-1, len(BAND))
    return table


def _quantiles(form: Form, values: Array, levels: Array) -> Array:
    """(item, step, level); NaN at a level that the model does not claim."""
    found = form.marginals(np.zeros(values.shape[:2]), values).quantile(levels)
    return np.where([bool(form.lacks(level)) and (level != 0.5 or form.width > 1) for level in levels], np.nan, found)
