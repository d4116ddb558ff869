"""The `coverage` verb."""

import statistics
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from gluonts_eval.checks.base import measure_checks
from gluonts_eval.checks.findings import estimate_cells, headline_of, range_cells, rows_by_level
from gluonts_eval.checks.intervals import MAIN_LEVEL, CentralCoverage
from gluonts_eval.constants import TOLERANCE
from gluonts_eval.engine.grouping import Across, By
from gluonts_eval.engine.scope import Scope
from gluonts_eval.engine.streaming import Plan, Sums, run
from gluonts_eval.engine.tally import Tally, require_own_names
from gluonts_eval.errors import require_choice, require_count
from gluonts_eval.panel import Panel
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.present.chart import figure_from
from gluonts_eval.present.charts import calibration
from gluonts_eval.present.charts.rows import ALONG, by_group, dots
from gluonts_eval.present.formats import Style, level_name
from gluonts_eval.present.result import Figure, MaybeAxes, Result
from gluonts_eval.present.table import Table, amounts, keys_of
from gluonts_eval.stats.arrays import INTERVAL_LEVELS, as_levels, central


@dataclass(frozen=True, repr=False, eq=False)
class Coverage(Result):
    """The result of `coverage`. docs/calibration.md describes the columns of its `table`."""

    overall: pd.DataFrame
    """The same columns as `table`, pooled over all cells."""
    over_time: pd.DataFrame
    """Coverage at each origin."""
    main_levels: dict[str, float]
    """For each model that has one, the level nearest 90% that it really forecasts."""

    def plot(self, ax: MaybeAxes = None, *, level: float | None = None) -> Figure:
        """Coverage with its interval, one panel a level. Given `ax`, one `level`: by default the nearest to 90%."""
        if self.style.groups not in ALONG:
            level = self._level(level)
            rows, label = self.table[self.table["level"] == level], f"Coverage of the {level_name(level)} interval (%)"
            figures = [100 * rows[column] for column in ("estimate", "ci_low", "ci_high")]
            return dots(ax, rows, rows["model"], self.style, label, figures, abs(rows["estimate"] - level), 100 * level)
        every = self.table["level"][self.table["estimate"].notna()].unique().tolist()
        levels = every if every and level is None and ax is None else [self._level(level)]
        charts = [calibration.coverage(self.table, each, self.style, self.style.groups[0]) for each in levels]
        return figure_from(charts, ax, columns=2, shared=False)

    def plot_width(self, ax: MaybeAxes = None, *, level: float | None = None) -> Figure:
        """The mean width of the interval at `level`, by horizon unless `by` said otherwise, on `ax` if given."""
        level = self._level(level)
        rows, label = self.table[self.table["level"] == level], f"Width of the {level_name(level)} interval"
        return by_group(ax, rows, rows["width"] * self.style.factor, self.style, self.style.axis(label))

    def plot_rolling(self, ax: MaybeAxes = None, *, level: float | None = None, window: int = 30) -> Figure:
        """Coverage at `level` over the last `window` origins, through time, on `ax` if given."""
        require_count("window", window)
        return figure_from([calibration.coverage_over_time(self.over_time, self._level(level), window, self.style)], ax)

    def brief(self) -> Table:
        """The few columns that are shown when it is printed."""
        is_by_step = self.style.groups == ("horizon",)
        rows = (
            _at_main_levels(self.overall if is_by_step else self.table, self.main_levels)
            if self.style.groups
            else self.table
        )
        columns = keys_of(rows, replace(self.style, groups=()) if is_by_step else self.style)
        columns |= {
            "interval": rows["level"].map(level_name),
            "coverage": estimate_cells(rows),
            "95% range": range_cells(rows),
        }
        columns[self.style.axis("width")] = amounts(rows["width"], self.style)
        if is_by_step and len(steps := self.table["horizon"].unique()) > 1:
            each = _at_main_levels(self.table, self.main_levels)
            for step in np.unique(steps[np.linspace(0, len(steps) - 1, 4).round().astype(int)]):
                columns[f"step {step}"] = estimate_cells(each[each["horizon"] == step])
        return Table.of("Coverage of central intervals", columns)

    @property
    def main_level(self) -> float:
        """The commonest of the `main_levels`."""
        return float(statistics.mode(self.main_levels.values() or self.table["level"]))

    def _level(self, level: float | None) -> float:
        require_choice("level", level, (None, *self.table["level"].unique().tolist()))
        return level or self.main_level


def coverage(
    panel: Panel,
    *,
    levels: Sequence[float] = INTERVAL_LEVELS,
    by: By = "horizon",
    across: Across = "auto",
    tolerance: float = TOLERANCE,
    executor: Executor | None = None,
) -> Coverage:
    """How often each central interval held the outcome, with a 95% interval that respects overlap.

    Args:
        panel: The forecasts and their outcomes.
        levels: Of the intervals, such as 0.9 for 90%.
        by: "horizon", "item", "origin", "regime", a name from `with_labels`, a list of these, or None.
        across: Where uncertainty comes from. "origins" is the windows; "items" the series, taken as unrelated;
            "auto" the windows or, on short runs, the series, allowing for how they move together.
        tolerance: The gap from the level that does no harm. It is cut to half the level's miss rate if that is less.
        executor: Shares the work among its workers.

    Returns:
        A row and a verdict for each model, level and group.

    Raises:
        InputError: For a level outside 0 to 1, or a name that is not known.

    Examples:
        >>> ge.coverage(panel, levels=[0.9], by=None).table["verdict"][1]
        'fault: too narrow'
    """
    return run(panel, plan_coverage(Scope(panel, across), levels, by, tolerance), executor)


def plan_coverage(
    scope: Scope,
    levels: Sequence[float] = INTERVAL_LEVELS,
    by: By = "horizon",
    tolerance: float = TOLERANCE,
) -> Plan[Coverage]:
    panel, grid = scope.panel, as_levels(levels).tolist()
    as_levels(tolerance, "tolerance")
    checks, groupings = [CentralCoverage(level, tolerance) for level in grid], [scope.grouping(by), scope.grouping()]

    def finish(tallies: list[Tally]) -> Coverage:
        table, overall = (_table(checks, tally, panel.forms) for tally in tallies)
        nearest_last = sorted(grid, key=lambda level: -abs(level - MAIN_LEVEL))
        main = {m: at for m, form in panel.forms.items() for at in nearest_last if not form.lacks(*central(at))}
        notes = scope.notes(tallies[1], overall["across"])
        is_grouped = groupings[0].by not in ([], ["horizon"])
        headline = (headline_of(_at_main_levels(overall, main), "coverage", is_grouped), *notes.headline)
        style, over_time = Style.of(panel, groupings[0].by), _over_time(panel, tallies[1], checks)
        return Coverage(table, headline, style, notes.every, overall, over_time, main, left_out=notes.left_out)

    return Plan([Sums(partial(measure_checks, checks=checks), groupings)], finish)


def _table(checks: Sequence[CentralCoverage], tally: Tally, forms: Mapping[str, Form]) -> pd.DataFrame:
    require_own_names(tally.groups, ["gap", "coverage_untied"])
    table = rows_by_level(checks, tally, forms)
    unbounded = table["n_unbounded"].fillna(0).astype(int)
    return table.assign(
        gap=table["coverage"] - table["level"], coverage_untied=table["estimate"], n_unbounded=unbounded
    )


def _at_main_levels(table: pd.DataFrame, main: Mapping[str, float]) -> pd.DataFrame:
    return table[table["level"] == table["model"].map(main).fillna(table["level"].iloc[0])]


def _over_time(panel: Panel, pooled: Tally, checks: Sequence[CentralCoverage]) -> pd.DataFrame:
    slots = pooled.origins.observed(0)
    cells = pooled["cells"][slots]
    misses = np.stack([check.misses(pooled, panel.models)[slots] for check in checks], axis=-1)
    claimed = [[np.nan if check.lacks(form) else 1 for check in checks] for form in panel.forms.values()]
    keys = pd.DataFrame(product(panel.models, [check.level for check in checks]), columns=["model", "level"])
    origins = pd.DataFrame({"origin": pooled.periods(slots, panel.freq), "n": cells.astype(int)})
    held = (1 - misses / cells[:, None, None]) * claimed
    return keys.merge(origins, "cross").assign(coverage=np.moveaxis(held, 0, -1).ravel())
