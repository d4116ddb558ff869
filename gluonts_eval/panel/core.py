"""The Panel: how it is built, narrowed and handed out in chunks."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gluonts_eval.errors import InputError, option, require_count
from gluonts_eval.panel import closures, combining, subsets, sums, windows
from gluonts_eval.panel.building import checked
from gluonts_eval.panel.cases import LABEL, About, Contents, overlap, regimes, season_of
from gluonts_eval.panel.export import to_frame
from gluonts_eval.panel.forecasts import Forecasts, Form, InMemory, joined, trainings
from gluonts_eval.panel.periods import hush_business_days, ticks
from gluonts_eval.panel.provenance import with_records
from gluonts_eval.panel.series_facts import SERIES_FACTS
from gluonts_eval.panel.validation import leave_out, require_model_names, stated
from gluonts_eval.present.chart import figure_from
from gluonts_eval.present.charts.forecast import Fan, fan_chart
from gluonts_eval.present.formats import Style, is_counted, label, plural, shown, some
from gluonts_eval.stats.arrays import Array, as_levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Panel:
    """Several models' forecasts of the same outcomes: one row a case, which is an item and an origin.

    Build one with `from_gluonts`, `from_arrays`, `from_frame`, `backtest` or `load`. It is checked when built
    and never changes; its methods return new panels. An origin is the first period of a forecast.

    Args:
        contents: The checked parts, as the builders make them.
        source: The Python that reads this very panel from disk again, if any does. A report shows it.

    Examples:
        >>> panel.models, panel.items, len(panel)
        (('good', 'narrow'), ('A', 'B'), 120)
    """

    def __init__(self, contents: Contents, source: str = "") -> None:
        hush_business_days(contents.cases["origin"].array.freq)
        records = {name: model.record for name, model in contents.forecasts.items()}
        palette = contents.about.palette or tuple(contents.forecasts)
        about = replace(contents.about, palette=palette, provenance=with_records(contents.about.provenance, records))
        contents.observed.flags.writeable = False
        self._contents = contents._replace(about=about)
        self.source = source

    @classmethod
    def from_gluonts(
        cls,
        actuals: Iterable[Any],
        forecasts: Any,
        *,
        unit: str = "",
        is_return: bool = False,
        lead_time: int = 0,
        season: int | None = None,
    ) -> "Panel":
        """From GluonTS's forecasts and the series that they are for.

        Args:
            actuals: The series of `make_evaluation_predictions`, or a `TestData`.
            forecasts: `{name: forecasts}`, each in the order of `actuals`; or one model's forecasts.
            unit: The unit to print, such as "MW".
            is_return: Whether the values are returns. Figures are then in basis points, and the report adds VaR.
            lead_time: The steps between the last known period and the first one forecast.
            season: The lag of the scale in MASE. By default it is GluonTS's for the frequency.

        Returns:
            A panel with a case for each series.

        Raises:
            InputError: If forecasts do not line up with their series or each other, or hold NaN.

        Examples:
            >>> from gluonts.model.forecast import SampleForecast
            >>> series = pd.Series(np.arange(9.0), pd.period_range("2024-01-01", periods=9, freq="D"))
            >>> forecast = SampleForecast(np.zeros((50, 2)), series.index[-2])
            >>> Panel.from_gluonts([series], {"zero": [forecast]}).observed
            array([[7., 8.]])
        """
        from gluonts_eval.readers.gluonts.series import from_gluonts

        about = stated(unit, is_return, lead_time, season)
        return cls(checked(from_gluonts(actuals, forecasts, about)))

    @classmethod
    def from_arrays(
        cls,
        observed: ArrayLike,
        samples: Mapping[str, ArrayLike],
        *,
        origins: pd.PeriodIndex,
        items: Iterable[object] | None = None,
        levels: Mapping[str, ArrayLike] | None = None,
        joint: bool | Collection[str] = False,
        history: ArrayLike | pd.DataFrame | None = None,
        unit: str = "",
        is_return: bool = False,
        lead_time: int = 0,
        season: int | None = None,
    ) -> "Panel":
        """From arrays of series that share their origins.

        Args:
            observed: The outcomes (item, origin, horizon); NaN where missing.
            samples: `{name: (item, origin, sample, horizon)}`.
            origins: Each window's first period, at the frequency of one step.
            items: The names of the series. By default they are numbered from 0.
            levels: For each model that holds quantiles in place of samples, their levels.
            joint: The models that drew their items' paths together, or True for all.
            history: The training values, which MASE needs: an (item, time) array that ends
                just before the first origin, or a table as for `from_frame`.
            unit: The unit to print, such as "MW".
            is_return: Whether the values are returns. Figures are then in basis points, and the report adds VaR.
            lead_time: The steps between the last known period and the first one forecast.
            season: The lag of the scale in MASE. By default it is GluonTS's for the frequency.

        Returns:
            A panel with a case for each item and origin.

        Raises:
            InputError: If the shapes do not agree, or a forecast is NaN.

        Examples:
            >>> origins = pd.period_range("2024-01-01", periods=2, freq="D")
            >>> Panel.from_arrays(np.zeros((1, 2, 3)), {"flat": np.zeros((1, 2, 50, 3))}, origins=origins)
            Panel of 2 cases: 1 item, 2 origins from 2024-01-01 to 2024-01-02, 3 steps of D
              flat: 50 paths
        """
        from gluonts_eval.readers.arrays import from_arrays

        about = stated(unit, is_return, lead_time, season)
        contents = from_arrays(observed, samples, origins, items, levels or {}, joint, history, about)
        return cls(checked(contents))

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame | str | PathLike[str],
        *,
        item: str | Sequence[str] | None = None,
        time: str | None = None,
        observed: str | None = None,
        origin: str | None = None,
        cutoff: str | None = None,
        model: str | None = None,
        value: str | None = None,
        quantile: str | None = None,
        sample: str | None = None,
        models: Sequence[str] | None = None,
        interval: float | None = None,
        freq: str | int | None = None,
        prediction_length: int | None = None,
        history: pd.DataFrame | pd.Series | str | PathLike[str] | None = None,
        unit: str = "",
        is_return: bool = False,
        lead_time: int = 0,
        season: int | None = None,
        decimal: str | None = None,
        dayfirst: bool | None = None,
        timezone: str | None = None,
        sheet: str | None = None,
    ) -> "Panel":
        """From a table of forecasts and outcomes. Print the panel to see how its columns were read.

        The columns of Nixtla's libraries, AutoGluon, Chronos, darts, sktime, Prophet, the hubverse and scoringutils
        are known by name. Name a column only where it is called something else.

        Args:
            frame: A DataFrame, or the path of a file in any format that `read_prices` reads.
            item: The column that names the series, or several that do so together.
            time: The column of the times forecast: dates, periods, or whole numbers that count steps.
            observed: The column of outcomes.
            origin: The column of each window's first time.
            cutoff: Or the column of the last time known before each window.
            model: The column that names each row's model.
            value: In a table with a row for each value, the column of forecasts.
            quantile: In such a table, the column of quantile levels.
            sample: In such a table, the column of sample numbers.
            models: The models to read. Other columns are then left out, and listed.
            interval: The level of bounds whose headings give none, such as 0.8 for Prophet's default.
            freq: The length of a step, such as "D", where the times do not show it.
            prediction_length: For a table with no origin or cutoff: a new window starts after this many steps.
            history: The training values, which MASE needs: a long table such as the training
                frame, or one with a time index and a column for each item. Each case uses only its own past.
            unit: The unit to print, such as "MW".
            is_return: Whether the values are returns. Figures are then in basis points, and the report adds VaR.
            lead_time: The steps between the last known period and the first one forecast.
            season: The lag of the scale in MASE. By default it is GluonTS's for the frequency.
            decimal: The decimal mark, "." or ",".
            dayfirst: Whether 01/02/2024 is in February.
            timezone: The zone of times that state none, such as "Europe/Berlin".
            sheet: The sheet of a workbook.

        Returns:
            A panel with a case for each item and window that every model forecast. It counts and names the rest.

        Raises:
            InputError: If a column's role or the step is in doubt; the message names the option that settles it.
                Also for repeated rows.

        Examples:
            >>> table = pd.DataFrame({"ds": ["2024-01-02", "2024-01-03"], "y": [4.0, 7.0], "yhat": 5.0})
            >>> Panel.from_frame(table.assign(yhat_lower=3.0, yhat_upper=8.0), interval=0.8)
            Panel of 1 case: 1 item, 1 origin from 2024-01-02 to 2024-01-02, 2 steps of D
              yhat: 3 quantiles from 0.1 to 0.9
            Columns: time "ds", observed "y". Model yhat: yhat_lower, yhat, yhat_upper.
        """
        from gluonts_eval.readers.tables.frames import Request, from_frame
        from gluonts_eval.readers.tables.table import Spelling

        roles = {"item": item, "time": time, "observed": observed, "origin": origin, "cutoff": cutoff}
        roles |= {"model": model, "value": value, "quantile": quantile, "sample": sample}
        wanted = [models] if isinstance(models, str) else None if models is None else [str(name) for name in models]
        level = None if interval is None else float(as_levels(interval, option("interval"))[0])
        step = None if freq is None else str(getattr(freq, "freqstr", freq))
        require_count("prediction_length", 1 if prediction_length is None else prediction_length)
        spelling = Spelling(decimal, dayfirst, timezone, sheet)
        request = Request(roles, wanted, level, step, prediction_length, history, spelling)
        return cls(checked(from_frame(frame, request, stated(unit, is_return, lead_time, season))))

    @classmethod
    def combine(cls, /, *panels: "Panel | Sequence[Panel] | Mapping[str, Panel]", **labelled: "Panel") -> "Panel":
        """Several panels' models, on the cases they share. Each model keeps its own record and notes.

        Args:
            *panels: Panels, lists of them, or dicts of labelled ones.
            **labelled: Panels under a label, which names a panel's only model, and is added in brackets to the
                names of several.

        Returns:
            One panel, which counts the cases that were not shared.

        Raises:
            InputError: If the panels differ in outcomes, steps, unit or season, or two models have one name.

        Examples:
            >>> Panel.combine(first=panel.select(models="good"), second=panel).models
            ('first', 'good (second)', 'narrow (second)')
        """
        named: list[Panel] = []
        for given in (*panels, labelled):
            if isinstance(given, Mapping):
                for tag, panel in given.items():
                    several = len(panel.models) > 1
                    renamed = panel.rename({m: f"{m} ({tag})" if several else tag for m in panel.models})
                    failures = {f"{name} ({tag})": why for name, why in panel.failures.items()}
                    named.append(renamed.changed(failures=failures))
            else:
                named += [given] if isinstance(given, Panel) else given
        if not named:
            raise InputError("There is nothing to combine. Give at least one panel.")
        return cls(combining.combine([panel.contents for panel in named]))

    @property
    def contents(self) -> Contents:
        """The parts that the verbs work on. Read them; do not change them."""
        return self._contents

    @property
    def about(self) -> About:
        """What holds for the whole panel: its steps, unit, what was left out, and where it came from."""
        return self._contents.about

    @property
    def forecasts(self) -> Mapping[str, Forecasts]:
        """By model: the form of its forecasts, where their values are, and how they were made."""
        return self._contents.forecasts

    @property
    def freq(self) -> pd.DateOffset:
        """The length of a step."""
        return self._contents.cases["origin"].array.freq

    def rows_by(self, *columns: str) -> dict[Any, Array]:
        """The row numbers of the cases that share their values in these columns."""
        return dict(self._contents.cases.groupby(list(columns) if columns[1:] else columns[0], sort=False).indices)

    def changed(self, columns: Mapping[str, Any] | None = None, **parts: Any) -> "Panel":
        """With further `columns` for the cases, and with other `forecasts`, `observed` or fields of `about`."""
        contents = self._contents._replace(
            **{name: parts.pop(name) for name in ("forecasts", "observed") if name in parts}
        )
        cases = contents.cases.assign(**columns) if columns else contents.cases
        return Panel(contents._replace(cases=cases, about=replace(self.about, **parts)))

    def described(self, source: str = "", **provenance: Any) -> "Panel":
        """With more known of how it was made, and of the Python that reads it again."""
        return Panel(self.changed(provenance=self.about.provenance | provenance).contents, source or self.source)

    def without(self, dropped: Array, reason: str) -> "Panel":
        """Without some cases, which are counted and named under the `reason`."""
        return Panel(leave_out(self._contents, dropped, reason))

    def fan(self, row: int, history: int | None = None) -> Fan:
        """One case as a plot needs it."""
        return windows.fan_at(self._contents, row, history)

    @property
    def observed(self) -> Array:
        """Outcomes (case, step); NaN where missing."""
        return self._contents.observed

    @property
    def cases(self) -> pd.DataFrame:
        """What was known of each case at its origin, indexed by item and origin."""
        table = self._contents.cases.assign(regime=self.column("regime"))
        table = table.drop(columns=["part", "closed", "no_forecast", *SERIES_FACTS], errors="ignore").rename(
            columns=lambda c: c.removeprefix(LABEL)
        )
        return table.assign(origin=shown(table["origin"].array)).set_index(["item", "origin"])

    @property
    def models(self) -> tuple[str, ...]:
        """The names of the models that have forecasts here."""
        return tuple(self._contents.forecasts)

    @property
    def forms(self) -> Mapping[str, Form]:
        """What each model gives: samples, quantiles or a distribution."""
        return {name: model.form for name, model in self._contents.forecasts.items()}

    @cached_property
    def items(self) -> tuple[str, ...]:
        """The names of the series."""
        return tuple(self.column("item").unique())

    @property
    def origins(self) -> pd.PeriodIndex:
        """The first periods of the windows, in order. Where times count steps, the counts are in `.asi8`."""
        return pd.PeriodIndex(self.column("origin").unique()).sort_values()

    @property
    def failures(self) -> Mapping[str, str]:
        """The models of a backtest that have no forecasts here, and why."""
        return MappingProxyType(dict(self.about.failures))

    @cached_property
    def leads(self) -> pd.Series:
        """By origin, counted in steps: how far it is from the last known period to the last one forecast."""
        lengths = np.minimum(self.column("length"), self.about.steps[-1])
        return self.about.lead_time + lengths.groupby(ticks(self.column("origin"))).max()

    @cached_property
    def set_aside(self) -> tuple[str, ...]:
        """The series that never move or are pegged. Every figure that pools series leaves them out.

        If the panel has no other series, they are scored after all.
        """
        cases = self._contents.cases
        if cases["is_flat"][np.isfinite(self.observed).any(axis=1)].all():
            return ()
        return tuple(cases["item"][cases["is_flat"]].unique())

    @property
    def left_out(self) -> tuple[str, ...]:
        """In sentences, the forecasts that the panel lacks and the series that it sets aside."""
        notes = [f"{plural(count, 'forecast')} left out: {why}." for why, count in self.about.excluded.items()]
        notes += [
            f"{plural(count, 'step')} of other windows left out: {why}." for why, count in self.about.trimmed.items()
        ]
        if self.set_aside:
            kind = "pegged or constant" if self.about.is_return else "constant"
            notes.append(f"{len(self.set_aside):,} {kind} series left out: {some(self.set_aside, 8)}.")
        return tuple(notes)

    @property
    def remarks(self) -> list[str]:
        """What a reader should know of the models, such as a fit that did not converge. Each remark comes once."""
        whose: dict[str, list[str]] = {}
        for name, model in self._contents.forecasts.items():
            for remark in model.remarks:
                whose.setdefault(remark, []).append(name)
        return [f"{some(names)}: {remark}" for remark, names in whose.items()]

    @property
    def summable(self) -> bool:
        """Whether it holds several single steps, from the first on."""
        return not self.about.cumulative and self.about.steps[-1] == len(self.about.steps) > 1

    @cached_property
    def overlap(self) -> int:
        """How many consecutive windows share an outcome; 1 if none do."""
        return overlap(self.leads.index.to_numpy(), self.leads.to_numpy())

    @cached_property
    def windows(self) -> int:
        """The most windows that any item has."""
        return int(self.column("item").value_counts().max())

    @cached_property
    def expected(self) -> Array:
        """Which cells should have an outcome: all, unless horizons differ or a market was closed."""
        cells = closures.expected_cells(self._contents)
        cells.flags.writeable = False
        return cells

    @property
    def season(self) -> int:
        """The lag at which each series' seasonal error, and so its MASE, is measured."""
        return season_of(self._contents.cases["origin"].array.freqstr, self.about.season)

    @property
    def labels(self) -> tuple[str, ...]:
        """The names that `with_labels` added, which `by=` takes."""
        return tuple(name.removeprefix(LABEL) for name in self._contents.cases if name.startswith(LABEL))

    def column(self, name: str) -> pd.Series:
        """One fact about every case.

        Args:
            name: A column of `cases`, or "item" or "origin".

        Returns:
            A copy, with a row for each case.

        Raises:
            InputError: If there is no such column.

        Examples:
            >>> panel.column("item").iloc[0]
            'A'
        """
        cases = self._contents.cases
        if name == "regime" and name not in cases:
            return pd.Series(regimes(cases["volatility"].to_numpy(), cases["usual_volatility"].to_numpy()))
        if name not in cases and LABEL + name not in cases:
            raise InputError(f'The cases have no "{name}". Choose from {["item", "origin", *self.cases]}.')
        return cases[LABEL + name if LABEL + name in cases else name].copy()

    def samples(self, model: str) -> Array:
        """One model's samples, read into memory.

        Args:
            model: Its name.

        Returns:
            An array (case, sample, step).

        Raises:
            InputError: If the model is not here, or does not give samples.

        Examples:
            >>> panel.samples("good")[:, 0].shape
            (120, 4)
        """
        forecasts = self.select(models=model).forecasts[model]
        if forecasts.form.kind != "samples":
            raise InputError(f'Model "{model}" gives {forecasts.form}, not samples. Use quantiles().')
        return forecasts.source.read().swapaxes(1, 2)

    def quantiles(self, model: str, levels: ArrayLike) -> Array:
        """One model's quantiles, whatever form its forecasts have.

        Args:
            model: Its name.
            levels: The levels, each between 0 and 1.

        Returns:
            An array (case, level, step). It is NaN beyond the outermost levels of a model that gives quantiles.

        Raises:
            InputError: If the model is not here, or a level is not between 0 and 1.

        Examples:
            >>> panel.quantiles("good", [0.1, 0.9]).shape
            (120, 2, 4)
        """
        panel, grid = self.select(models=model), as_levels(levels)
        result = np.empty((len(self), len(grid), len(self.about.steps)))
        for rows in panel.chunks():
            part = panel.forecasts[model].take(rows)
            result[rows] = part.form.marginals(self.observed[rows], part.source.read()).quantile(grid).swapaxes(1, 2)
        result[:, [not self.forms[model].reaches(level) for level in grid]] = np.nan
        return result

    def select(
        self,
        *,
        models: str | Iterable[str] | None = None,
        items: object = None,
        start: Any = None,
        end: Any = None,
        horizon: int | Iterable[int] | None = None,
    ) -> "Panel":
        """A part of the panel. What is not named is kept whole.

        Args:
            models: One model or several.
            items: One item or several.
            start: The first origin to keep. Text such as "2024-03" stands for that whole span.
            end: The last origin to keep, read in the same way.
            horizon: One step or several, counted from 1.

        Returns:
            The narrower panel.

        Raises:
            InputError: If a name or step is not in the panel, or no case is left.

        Examples:
            >>> panel.select(models="good", items="A", horizon=[1, 2]).observed.shape
            (60, 2)
        """
        return Panel(subsets.select(self._contents, models, items, start, end, horizon))

    def rename(self, names: Mapping[str, str]) -> "Panel":
        """Give models new names. Each keeps its record and notes.

        Args:
            names: `{old: new}`, for some or all of the models.

        Returns:
            The same forecasts under the new names.

        Raises:
            InputError: If a model is not here, or two would have one name.

        Examples:
            >>> panel.rename({"good": "garch"}).models
            ('garch', 'narrow')
        """
        self.select(models=names)
        renamed = {names.get(name, name): model for name, model in self._contents.forecasts.items()}
        require_model_names(renamed)
        if len(renamed) < len(self.models):
            raise InputError(f"Renaming by {dict(names)} gives two models one name. Choose distinct names.")
        return self.changed(forecasts=renamed, palette=())

    def with_regimes(self, labels: pd.Series | ArrayLike) -> "Panel":
        """Your own labels for `by="regime"`.

        A label must have been known at the origin: use a filter's output, not a smoother's.

        Args:
            labels: A Series by origin or by (item, origin), or one label a case.

        Returns:
            The same panel, with these regimes in place of calm and turbulent.

        Raises:
            InputError: If a case has no label, or two.

        Examples:
            >>> panel.with_regimes(["bull", "bear"] * 60).cases["regime"].iloc[0]
            'bull'
        """
        return self.changed({"regime": subsets.labels_for(self._contents.cases, labels)})

    def with_labels(self, **labels: Mapping[Any, Any] | pd.Series | ArrayLike) -> "Panel":
        """Your own groups, which every verb then takes as `by=`.

        Args:
            **labels: Under each name, a dict or Series by item; a Series by origin or by (item, origin); or
                one label a case.

        Returns:
            The same panel, with the labels as text in `cases`.

        Raises:
            InputError: If a case has no label, or the name is that of a column of the results.

        Examples:
            >>> origins = pd.period_range("2024-01-01", periods=1, freq="D")
            >>> panel = Panel.from_arrays(np.zeros((2, 1, 3)), {"m": np.zeros((2, 1, 9, 3))}, origins=origins)
            >>> panel.with_labels(size={"0": "large", "1": "small"}).cases["size"].tolist()
            ['large', 'small']
        """
        return Panel(subsets.with_labels(self._contents, labels))

    @property
    def seeds(self) -> Mapping[str, int]:
        """How many trainings each model stands for."""
        return {name: model.seeds for name, model in self._contents.forecasts.items()}

    def training(self, number: int) -> "Panel":
        """One training of each model that has several. `samples`, `quantiles` and `to_frame` give the first.

        Args:
            number: Which, from 0. Models with fewer trainings start over.

        Returns:
            A panel in which every model has one seed.

        Examples:
            >>> dict(panel.training(0).seeds)
            {'good': 1, 'narrow': 1}
        """
        forecasts = {name: model.training(number) for name, model in self._contents.forecasts.items()}
        for name, seeds in self.seeds.items():
            if number % seeds:
                # So that a repair of this training is not taken for one of the first.
                forecasts[name] = replace(forecasts[name], lineage=f"{forecasts[name].lineage}/{number % seeds}")
        return Panel(self._contents._replace(forecasts=forecasts))

    def each_training(self, change: Callable[["Panel"], "Panel"]) -> "Panel":
        """What `change` makes of each training alone, as one panel again."""
        each = [change(self.training(number)) for number in range(max(self.seeds.values()))]
        return Panel(combining.as_seeds([panel.contents for panel in each], self.seeds))

    def history(self, item: object) -> pd.Series:
        """A series' values from up to 720 steps before its first origin, until its last origin.

        Args:
            item: One of `items`.

        Returns:
            Single steps, by period. It is empty where the panel has no past, as in a run of format version 1.

        Raises:
            InputError: If the panel has no such item.

        Examples:
            >>> len(panel.history("A"))
            343
        """
        if str(item) not in self.about.recent:
            subsets.require_among("item", [str(item)], self.items)
        return windows.history(self._contents, str(item))

    def plot(
        self,
        item: object = None,
        origin: Any = None,
        *,
        models: str | Iterable[str] | None = None,
        history: int | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw one window: the series' past, each model's median and intervals, and what happened.

        Args:
            item: The series. By default the first.
            origin: The window's first period, as in `cases`. By default the series' last.
            models: One model or several. By default all, each on its own axes.
            history: How many steps of the past to draw. By default three horizons, and at least 48.
            ax: Axes on which to draw all the models together.

        Returns:
            The figure. A model with several seeds shows its first training.

        Raises:
            InputError: If the panel has no such series, window or model.

        Examples:
            >>> panel.plot("A", panel.origins[30]).savefig("forecast.png")
        """
        own = self.select(models=models, items=self.items[0] if item is None else item)
        fan, style = own.fan(windows.row_at(own.contents, origin), history), Style.of(self)
        if ax is not None or len(own.models) == 1:
            return figure_from([fan_chart(fan, style)], ax)
        charts = [fan_chart(fan, style, [model], model) for model in own.models]
        return figure_from(charts, columns=1 + (len(charts) > 3), height=2.1, note=fan.title)

    def cumulative(self) -> "Panel":
        """Running sums along each path. A sum over a missing step is missing.

        Returns:
            A panel whose step k is the sum of the first k steps.

        Raises:
            InputError: If a model has no paths, or the steps are already sums or have been narrowed.

        Examples:
            >>> np.allclose(panel.cumulative().observed, panel.observed.cumsum(axis=1))
            True
        """
        return Panel(sums.summed(self._contents, sums.running_sums, self.about.steps))

    def total(self) -> "Panel":
        """The sum over the whole horizon.

        Returns:
            A panel with only the last step of `cumulative()`.

        Raises:
            InputError: As for `cumulative`.

        Examples:
            >>> panel.total().observed.shape
            (120, 1)
        """
        return Panel(sums.summed(self._contents, sums.total, self.about.steps[-1:]))

    def chunks(self) -> list[Array]:
        """Split the cases into groups small enough to hold in memory.

        Returns:
            The row numbers of each group, for `take`.

        Examples:
            >>> sum(len(rows) for rows in panel.chunks())
            120
        """
        return subsets.chunks(self._contents)

    def take(self, rows: Array) -> "Panel":
        """Some cases, by position.

        Args:
            rows: An array of row numbers.

        Returns:
            A panel of those cases, in that order.

        Examples:
            >>> len(panel.take(np.arange(5)))
            5
        """
        return Panel(subsets.take(self._contents, rows))

    def in_memory(self) -> "Panel":
        """Read the forecasts once, so that later calls neither read nor derive them again.

        Returns:
            The same panel, with every forecast in memory.

        Examples:
            >>> panel.cumulative().in_memory().models
            ('good', 'narrow')
        """
        read: dict[str, Forecasts] = {
            name: replace(model, source=joined([InMemory(own.read()) for own in trainings(model.source)]))
            for name, model in self._contents.forecasts.items()
        }
        return Panel(self._contents._replace(forecasts=read))

    def to_frame(self) -> pd.DataFrame:
        """The panel as a table that `from_frame` reads. It does not record the unit or joint draws.

        Returns:
            One row a cell, and one column a sample or quantile. Distributions are written as percentiles.

        Examples:
            >>> list(panel.to_frame().columns[:6])
            ['item', 'origin', 'time', 'horizon', 'observed', 'good-sample-0']
        """
        return to_frame(self._contents)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a run folder that `load` opens.

        Args:
            path: A folder that is new or empty.

        Raises:
            InputError: If the folder holds something already.

        Examples:
            >>> panel.save("run")
            >>> ge.load("run").models
            ('good', 'narrow')
        """
        from gluonts_eval.store.runs import save

        save(self._contents, self.chunks(), Path(path).expanduser())

    def __len__(self) -> int:
        return len(self.observed)

    def __repr__(self) -> str:
        origins, items, steps = self.origins, len(self.items), len(self.about.steps)
        length = "" if is_counted(origins.freq) else f" of {origins.freqstr}"
        lines = [
            f"Panel of {plural(len(self), 'case')}: {plural(items, 'item')}, {plural(len(origins), 'origin')} from "
            f"{label(origins[0])} to {label(origins[-1])}, {plural(steps, 'step')}{length}"
            + (", summed" if self.about.cumulative else "")
        ]
        for name, model in self._contents.forecasts.items():
            seeds = f", from each of {model.seeds} seeds" if model.seeds > 1 else ""
            lines.append(" ".join([f"  {name}: {model.form}{seeds}", *(f"({note})" for note in model.remarks)]))
        lines += [f"  {name}: failed ({why})" for name, why in self.about.failures.items()]
        lines += [f"  {note}" for note in self.left_out]
        if "data" not in self.about.provenance:
            # A backtest's reading is that of its price files, which was printed when they were read.
            lines += self.about.provenance.get("reading", "").splitlines()
        return "\n".join(lines)
