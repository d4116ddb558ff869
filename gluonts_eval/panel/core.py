"""The Panel: how it is built, narrowed and handed out in chunks."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gluonts_eval.errors import InputError
from gluonts_eval.panel import (
    array_input,
    closures,
    combining,
    frame_input,
    frame_output,
    gluonts_input,
    labelling,
    store,
    subsets,
    sums,
)
from gluonts_eval.panel.cases import LABEL, About, Contents, overlap, regimes, season_of
from gluonts_eval.panel.forecasts import Forecasts, Form, InMemory
from gluonts_eval.panel.periods import label, ticks
from gluonts_eval.panel.provenance import with_records
from gluonts_eval.panel.validation import checked, require_model_names
from gluonts_eval.stats.arrays import Array, as_levels


class Panel:
    """Several models' forecasts of the same outcomes: one row a case, which is an item and an origin.

    Build one with `from_gluonts`, `from_arrays`, `from_frame`, `backtest` or `load`. It never changes;
    its methods return new panels. The builders share three options: the `unit` to print, `is_return`
    (which shows figures in basis points and adds VaR to the report), and the `lead_time` between the
    last known period and the first one forecast.
    """

    def __init__(self, contents: Contents) -> None:
        records = {name: model.record for name, model in contents.forecasts.items()}
        palette = contents.about.palette or tuple(contents.forecasts)
        about = replace(contents.about, palette=palette, provenance=with_records(contents.about.provenance, records))
        contents.observed.flags.writeable = False
        self._contents = contents._replace(about=about)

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
        """From the series of `make_evaluation_predictions` or a `TestData`, and `{name: forecasts}`."""
        about = About((), unit, is_return, lead_time=lead_time, season=season)
        return cls(checked(gluonts_input.from_gluonts(actuals, forecasts, about)))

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
        unit: str = "",
        is_return: bool = False,
        lead_time: int = 0,
        season: int | None = None,
    ) -> "Panel":
        """From `observed` (item, origin, horizon) and `{name: (item, origin, sample, horizon)}`.

        `origins` are each window's first period, at the frequency of one step. A model named in `levels`
        holds quantiles in place of samples. `joint` names the models that drew their items' paths together.

        >>> origins = pd.period_range("2024-01-01", periods=2, freq="D")
        >>> Panel.from_arrays(np.zeros((1, 2, 3)), {"flat": np.zeros((1, 2, 50, 3))}, origins=origins)
        Panel of 2 cases: 1 item, 2 origins from 2024-01-01 to 2024-01-02, 3 steps of D
          flat: 50 paths
        """
        about = About((), unit, is_return, lead_time=lead_time, season=season)
        return cls(checked(array_input.from_arrays(observed, samples, origins, items, levels or {}, joint, about)))

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        item: str | None = None,
        time: str | None = None,
        observed: str | None = None,
        origin: str | None = None,
        cutoff: str | None = None,
        models: Sequence[str] | None = None,
        freq: str | None = None,
        unit: str = "",
        is_return: bool = False,
        lead_time: int = 0,
        season: int | None = None,
    ) -> "Panel":
        """From a long table, such as statsforecast's `cross_validation` gives. See docs/panels.md."""
        roles = {"item": item, "time": time, "observed": observed, "origin": origin, "cutoff": cutoff}
        about = About((), unit, is_return, lead_time=lead_time, season=season)
        return cls(checked(frame_input.from_frame(frame, roles, models, freq, about)))

    @classmethod
    def combine(cls, /, *panels: "Panel | Sequence[Panel] | Mapping[str, Panel]", **labelled: "Panel") -> "Panel":
        """Several panels' models, on the cases they share.

        A label, as in `combine(raw=a, repaired=b)` or a dict, names a panel's only model, and is added
        in brackets to the names of several.
        """
        named: list[Panel] = []
        for given in (*panels, labelled):
            if isinstance(given, Mapping):
                for tag, panel in given.items():
                    several = len(panel.models) > 1
                    named.append(panel.rename({m: f"{m} ({tag})" if several else tag for m in panel.models}))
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
        return self._contents.about

    @property
    def observed(self) -> Array:
        """Outcomes (case, step); NaN where missing."""
        return self._contents.observed

    @property
    def cases(self) -> pd.DataFrame:
        """What was known of each case at its origin, indexed by item and origin."""
        table = self._contents.cases.assign(regime=self.column("regime"))
        table = table.drop(columns=["part", "closed"], errors="ignore").rename(columns=lambda c: c.removeprefix(LABEL))
        return table.set_index(["item", "origin"])

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(self._contents.forecasts)

    @property
    def forms(self) -> Mapping[str, Form]:
        return {name: model.form for name, model in self._contents.forecasts.items()}

    @property
    def items(self) -> tuple[str, ...]:
        return tuple(self.column("item").unique())

    @property
    def origins(self) -> pd.PeriodIndex:
        return pd.PeriodIndex(self.column("origin").unique()).sort_values()

    @property
    def failures(self) -> Mapping[str, str]:
        """The models of a backtest that have no forecasts here, and why."""
        return MappingProxyType(dict(self.about.failures))

    @property
    def lead(self) -> int:
        """Steps from the last known period to the last one forecast."""
        return self.about.lead_time + max(self.about.steps)

    @property
    def summable(self) -> bool:
        """Whether it holds several single steps, from the first on."""
        return not self.about.cumulative and self.about.steps[-1] == len(self.about.steps) > 1

    @cached_property
    def overlap(self) -> int:
        """How many consecutive windows share an outcome; 1 if none do."""
        return overlap(np.unique(ticks(self.column("origin"))), self.lead)

    @cached_property
    def windows(self) -> int:
        """The most windows that any item has."""
        return int(self.column("item").value_counts().max())

    @property
    def expected(self) -> Array:
        """Which cells should have an outcome: all, unless horizons differ or a market was closed."""
        return closures.expected_cells(self._contents)

    @property
    def season(self) -> int:
        """The lag at which each series' seasonal error, and so its MASE, is measured."""
        return season_of(self._contents.cases["origin"].array.freqstr, self.about.season)

    @property
    def labels(self) -> tuple[str, ...]:
        """The names that `with_labels` added, which `by=` takes."""
        return tuple(name.removeprefix(LABEL) for name in self._contents.cases if name.startswith(LABEL))

    def column(self, name: str) -> pd.Series:
        """One column of `cases`, or "item" or "origin"."""
        cases = self._contents.cases
        if name == "regime" and name not in cases:
            return pd.Series(regimes(cases["volatility"].to_numpy(), cases["usual_volatility"].to_numpy()))
        return cases[LABEL + name if LABEL + name in cases else name].copy()

    def samples(self, model: str) -> Array:
        """One model's samples (case, sample, step), read into memory."""
        forecasts = self.select(models=model).contents.forecasts[model]
        if forecasts.form.kind != "samples":
            raise InputError(f'Model "{model}" gives {forecasts.form}, not samples. Use quantiles().')
        return forecasts.source.read().swapaxes(1, 2)

    def quantiles(self, model: str, levels: ArrayLike) -> Array:
        """One model's quantiles (case, level, step)."""
        panel, grid = self.select(models=model), as_levels(levels)
        result = np.empty((len(self), len(grid), len(self.about.steps)))
        for rows in panel.chunks():
            part = panel.contents.forecasts[model].take(rows)
            result[rows] = part.form.marginals(self.observed[rows], part.source.read()).quantile(grid).swapaxes(1, 2)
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
        """Some models, items or steps, or the origins from `start` to `end`, both included."""
        return Panel(subsets.select(self._contents, models, items, start, end, horizon))

    def rename(self, names: Mapping[str, str]) -> "Panel":
        self.select(models=names)
        renamed = {names.get(name, name): model for name, model in self._contents.forecasts.items()}
        require_model_names(renamed)
        if len(renamed) < len(self.models):
            raise InputError(f"Renaming by {dict(names)} gives two models one name. Choose distinct names.")
        return Panel(self._contents._replace(forecasts=renamed, about=replace(self.about, palette=())))

    def with_regimes(self, labels: pd.Series | ArrayLike) -> "Panel":
        """Your own labels for `by="regime"`: a Series by origin or by (item, origin), or one label a case.

        A label must have been known at the origin: use a filter's output, not a smoother's.
        """
        cases = self._contents.cases
        return Panel(self._contents._replace(cases=cases.assign(regime=labelling.labels_for(cases, labels))))

    def with_labels(self, **labels: Mapping[Any, Any] | pd.Series | ArrayLike) -> "Panel":
        """Your own groups, which every verb then takes as `by=`.

        Args:
            **labels: Under each name, a dict or Series by item; a Series by origin or by (item, origin); or
                one label a case.

        Returns:
            The same panel, with the labels as text in `cases`.

        Raises:
            InputError: If a case has no label, or the name is that of a column of the results.

        Example:
            >>> origins = pd.period_range("2024-01-01", periods=1, freq="D")
            >>> panel = Panel.from_arrays(np.zeros((2, 1, 3)), {"m": np.zeros((2, 1, 9, 3))}, origins=origins)
            >>> panel.with_labels(size={"0": "large", "1": "small"}).cases["size"].tolist()
            ['large', 'small']
        """
        return Panel(labelling.with_labels(self._contents, labels))

    def cumulative(self) -> "Panel":
        """Running sums along each path. A sum over a missing step is missing."""
        return Panel(sums.summed(self._contents, sums.running_sums, self.about.steps))

    def total(self) -> "Panel":
        """The sum over the whole horizon: the last step of `cumulative()`."""
        return Panel(sums.summed(self._contents, sums.total, self.about.steps[-1:]))

    def chunks(self) -> list[Array]:
        """Row numbers in groups small enough to hold in memory."""
        return subsets.chunks(self._contents)

    def take(self, rows: Array) -> "Panel":
        return Panel(subsets.take(self._contents, rows))

    def in_memory(self) -> "Panel":
        """The same panel with its forecasts read, so that later calls neither read nor derive them again."""
        read: dict[str, Forecasts] = {
            name: replace(model, source=InMemory(model.source.read()))
            for name, model in self._contents.forecasts.items()
        }
        return Panel(self._contents._replace(forecasts=read))

    def to_frame(self) -> pd.DataFrame:
        """One row a cell and one column a sample or quantile: the inverse of `from_frame`."""
        return frame_output.to_frame(self._contents)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a run folder that `load` opens. `path` must be new or empty."""
        store.save(self._contents, self.chunks(), Path(path))

    def __len__(self) -> int:
        return len(self.observed)

    def __repr__(self) -> str:
        origins, items, steps = self.origins, len(self.items), len(self.about.steps)
        lines = [
            f"Panel of {len(self):,} cases: {items:,} item{'s' if items > 1 else ''}, {len(origins):,} origins from "
            f"{label(origins[0])} to {label(origins[-1])}, {steps} step{'s' if steps > 1 else ''} of {origins.freqstr}"
            + (", summed" if self.about.cumulative else "")
        ]
        for name, model in self._contents.forecasts.items():
            lines.append(" ".join([f"  {name}: {model.form}", *(f"({note})" for note in model.remarks)]))
        lines += [f"  {name}: failed ({why})" for name, why in self.about.failures.items()]
        lines += [f"  {count:,} cases left out: {why}" for why, count in self.about.excluded.items()]
        return "\n".join(lines)


def load(path: str | PathLike[str], *, models: Sequence[str] | None = None) -> Panel:
    """Open a run folder. Forecasts stay on disk until a verb streams through them, and nothing is executed.

    Naming `models` opens the cases that all of them reach, for a run that was extended for only some.
    """
    return Panel(store.open_run(Path(path), models))
