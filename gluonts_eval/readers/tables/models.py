"""Which of a table's columns are forecasts, and whose. Where names and values leave that open, the user is asked."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gluonts_eval.errors import InputError, name_some, option
from gluonts_eval.present.formats import is_counted
from gluonts_eval.readers.tables import conventions as known
from gluonts_eval.readers.tables.conventions import Heading, plain, read_heading
from gluonts_eval.readers.tables.table import InputTable
from gluonts_eval.stats.arrays import Array

UNNAMED, BOUNDS = "model", ("lower", "upper")
# With fewer rows than this, a pattern in the values may well be chance.
FEW_ROWS, ROWS_FOR_RANGE = 4, 8
Unused = dict[str, str]
"""Columns that are not read, and why."""


def find_forecasts(
    table: InputTable,
    keys: pd.DataFrame,
    outcome: pd.Series,
    wanted: Sequence[str] | None,
    interval: float | None,
    unused: Unused,
    by_row: bool = False,
) -> dict[str, Heading]:
    """What each forecast column holds. Columns of the `wanted` models are taken on the user's word.

    `by_row` means that the user has chosen models from a column that names each row's.
    """
    unused |= _known_extras(table, wanted or ())
    headings = {column: read_heading(column) for column in table if column not in unused}
    headings = _attach(headings, wanted or ())
    if by_row:
        # The rows say whose forecast it is, so columns under other names hold something else.
        own = [name for name in by_model(headings) if name == UNNAMED or plain(name) in known.POINTS]
        unused |= {column: "beside the forecasts" for column, h in headings.items() if own and h.model not in own}
        headings = {column: heading for column, heading in headings.items() if column not in unused}
    doubts: dict[str, str] = {}
    for columns in by_model(headings).values():
        doubts |= _doubts_of_names(columns, table)
    if wanted is not None:
        choices = list(by_model(headings))
        if unknown := [name for name in wanted if name not in choices]:
            raise InputError(
                f'The table has no model "{unknown[0]}". Choose among {choices[:20]} with {option("models")}.'
            )
        unused |= {
            column: f"not in {option('models')}" for column, heading in headings.items() if heading.model not in wanted
        }
        headings = {c: heading for name in wanted for c, heading in headings.items() if heading.model == name}
        doubts = {column: why for column, why in doubts.items() if column in headings}
        # A model that is named for a column of its own can do without the doubtful ones.
        unused |= {column: "unclear" for column in doubts if headings[column].model in headings}
        headings = {column: heading for column, heading in headings.items() if column not in unused}
        if doubts := {column: why for column, why in doubts.items() if column in headings}:
            raise _question(doubts, {})
    else:
        doubts |= _doubts_of_values(headings, table, keys, outcome)
        if doubts:
            raise _question(doubts, headings)
    headings = _with_levels(headings, interval, wanted is not None, unused)
    if not headings:
        raise InputError(f"The table has no forecast among {list(table)[:12]}. Add a column for each model.")
    return headings


def by_model(headings: Mapping[str, Heading]) -> dict[str, dict[str, Heading]]:
    models: dict[str, dict[str, Heading]] = defaultdict(dict)
    for column, heading in headings.items():
        models[heading.model][column] = heading
    return models


def _question(doubts: Mapping[str, str], headings: Mapping[str, Heading]) -> InputError:
    sound = [name for name, columns in by_model(headings).items() if set(columns) - set(doubts)]
    reasons = name_some([f'"{column}" {why}' for column, why in doubts.items()], 6)
    example = f", such as {option('models', sound[:10])}" if sound else ""
    return InputError(
        f"These columns may not be models: {reasons}. Name the models with {option('models')}{example}; "
        "a column named there is a point forecast. "
        'Call a quantile "m-q0.1" and the ends of an 80% interval "m-lo-80" and "m-hi-80".'
    )


def _known_extras(table: InputTable, wanted: Sequence[str]) -> Unused:
    extras = {}
    for column in table:
        if known.ROW_NUMBERS.fullmatch(plain(column)) and table.holds_numbers(column):
            values = table.numbers(column)
            if np.all(values == values.round()) and (plain(column) != "x" or np.all(np.diff(values) == 1)):
                extras[column] = "row numbers"
    names = list(table)
    if known.PROPHET_COMPONENT in names:
        first, last = (names.index(name) if name in names else -1 for name in ("trend", known.PROPHET_FORECAST))
        between = names[first:last] if 0 <= first < names.index(known.PROPHET_COMPONENT) < last else []
        for column in names:
            stem = re.sub(r"_(?:lower|upper)$", "", column)
            is_part = column in between or f"{stem}_lower" in names or known.PROPHET_PARTS.fullmatch(stem)
            if is_part and stem != known.PROPHET_FORECAST:
                extras[column] = "Prophet's components"
    return {column: why for column, why in extras.items() if column not in wanted}


def _attach(headings: dict[str, Heading], wanted: Sequence[str]) -> dict[str, Heading]:
    """Give each column to its model: a point forecast joins the quantiles or bounds that bear its name."""
    spread = {h.model.lower() for h in headings.values() if h.kind not in ("point", "median", "parameter")}
    points = {column.lower() for column, heading in headings.items() if heading.model == column}
    unnamed_point = next((c for name in known.POINTS for c in headings if plain(c) == name), None)
    spelling: dict[str, str] = {}
    result = {}
    for column, heading in headings.items():
        stem = heading.model.lower()
        if column.lower() in spread or column in wanted:
            heading = Heading(column, "point")
        elif column == unnamed_point and ("" in spread or plain(column) == "mean"):
            heading = Heading("", "point")
        elif not heading.sure and heading.kind in ("point", "median") and stem not in spread:
            heading = Heading(column, "point")  # such as "rolling_mean"
        elif heading.kind == "parameter" and stem not in spread | points:
            heading = heading._replace(model=column)
        if len(headings) == 1 and plain(column) in ("value", "predicted") and column not in wanted:
            heading = Heading("", "point")
        name = heading.model or UNNAMED
        if name.lower() in spread:
            name = spelling.setdefault(name.lower(), name)
        result[column] = heading._replace(model=name)
    return result


def _doubts_of_names(columns: Mapping[str, Heading], table: InputTable) -> dict[str, str]:
    """Whether one model's headings make a whole, where no library vouches for them."""

    def numbers(*kinds: str) -> list[float]:
        return sorted(h.number for h in columns.values() if h.kind in kinds and h.number is not None)

    levels, samples = numbers("quantile"), numbers("sample")
    kinds = {heading.kind for heading in columns.values()}
    doubts = {}
    for column, (_, kind, number, sure) in columns.items():
        if kind in ("quantile", *BOUNDS) and number is not None and not 0 <= number <= 1:
            doubts[column] = "has a level that is not clearly between 0 and 100%"
        elif known.CUT_PERCENT.fullmatch(column) and _may_be_cut(number or 0, levels):
            doubts[column] = "may have lost its decimals, as TimeGPT writes q-2 for 0.025 (if so, call it q0.025)"
        elif sure:
            continue
        elif kind == "parameter" and not kinds & {"quantile", "sample", *BOUNDS}:
            doubts[column] = "looks like a parameter of a distribution"
        elif kind == "quantile" and not (_are_levels(column, levels) and _rising(columns, table)):
            doubts[column] = "is named like a quantile, but the others do not bear that out"
        elif kind == "sample" and (len(samples) < 3 or samples[-1] - samples[0] != len(samples) - 1 or samples[0] > 1):
            doubts[column] = "is named like a sample, but the others do not bear that out"
        elif kind in BOUNDS and (not kinds >= set(BOUNDS) or numbers("lower") != numbers("upper")):
            doubts[column] = "is named like one end of an interval, and the other is missing"
    return doubts


def _may_be_cut(level: float, levels: Sequence[float]) -> bool:
    """Whether a level may have lost digits. A usual one has not, nor has one whose mirror image is there too."""
    percents = [round(100 * each) for each in (level, *levels)]
    is_usual = percents[0] in (1, 99, *range(5, 100, 5))
    return not is_usual and 100 - percents[0] not in percents


def _are_levels(column: str, levels: Sequence[float]) -> bool:
    """Names such as "p1" and "p2" may number models, unless they reach past the median. "1%" and "5%" cannot."""
    return levels[0] < 0.5 and (levels[-1] >= 0.5 or "%" in column)


def _rising(columns: Mapping[str, Heading], table: InputTable) -> bool:
    ordered = sorted((h.number or 0, column) for column, h in columns.items() if h.kind == "quantile")
    return bool(np.mean(table.numbers(ordered[0][1]) > table.numbers(ordered[-1][1])) < 0.1)


def _doubts_of_values(
    headings: Mapping[str, Heading], table: InputTable, keys: pd.DataFrame, outcome: pd.Series
) -> dict[str, str]:
    doubts = {
        c: f"holds text (if it tells series apart, add it to {option('item')})"
        for c in headings
        if not table.holds_numbers(c)
    }
    models = by_model({column: heading for column, heading in headings.items() if column not in doubts})
    points = {c: table.numbers(c) for c, h in headings.items() if h.kind == "point" and c not in doubts}
    observed = outcome.to_numpy()
    if len(steps := [column for column in points if known.STEP_COLUMN.fullmatch(plain(column))]) > 1:
        doubts |= dict.fromkeys(steps, 'may be a step of one model (if so, give each a row, with a "horizon" column)')
    for name, columns in models.items():
        column, heading = next(iter(columns.items()))
        is_bare_interval = name == UNNAMED and {h.kind for h in columns.values()} == set(BOUNDS)
        if len(models) > 1 and (is_bare_interval or (name == outcome.name and heading.kind != "point")):
            # darts and sktime name their columns for the variable forecast, so the others may be other variables.
            doubts |= dict.fromkeys(columns, "does not say which model it belongs to")
        if len(columns) > 1 or heading.kind != "point":
            continue
        others = {other: values for other, values in points.items() if other != column}
        why = _copies(points[column], observed, others) or _bounds(column, points[column], observed, others)
        if not why and plain(column) not in known.POINTS:
            why = _counts(points[column], keys)
            if plain(outcome.name) in plain(column).split("_") and _same_order(points[column], observed):
                why = why or "is the outcome on another scale"
            if known.NOT_FORECASTS.fullmatch(plain(column)):
                why = why or "is not named like a forecast"
            if len(models) > 1:
                why = why or _covariate(points[column], observed, keys["item"].to_numpy())
        if why:
            doubts[column] = why
    return doubts


def _copies(values: Array, observed: Array, others: Mapping[str, Array]) -> str:
    rows = np.flatnonzero(np.isfinite(observed) & np.isfinite(values))
    if len(rows) < 2 or not np.ptp(values[rows]):
        return ""

    def equals(target: Array) -> bool:
        # The first rows settle nearly every comparison.
        return all(np.allclose(values[some], target[some], rtol=1e-6, atol=0) for some in (rows[:50], rows))

    if equals(observed) or any(equals(observed.round(decimals)) for decimals in range(1, 5)):
        return "equals the outcome"
    for name, forecast in others.items():
        error = observed - forecast
        if len(rows) >= FEW_ROWS and any(map(equals, (error, -error, np.abs(error), error**2))):
            return f'is the error of "{name}"'
    return ""


def _same_order(values: Array, observed: Array) -> bool:
    ranks = pd.DataFrame({"values": values, "observed": observed}).dropna().rank()
    return len(ranks) >= ROWS_FOR_RANGE and ranks["values"].equals(ranks["observed"])


def _bounds(column: str, values: Array, observed: Array, others: Mapping[str, Array]) -> str:
    words = plain(column).split("_")
    for name, sibling in others.items():
        above, below = values >= sibling, values <= sibling
        if len(values) < FEW_ROWS or above.all() == below.all():
            continue
        theirs = plain(name).split("_")
        extends = theirs in (words[: len(theirs)], words[-len(theirs) :])
        shares_stem = min(len(words), len(theirs)) > 1 and (words[0] == theirs[0] or words[-1] == theirs[-1])
        held = np.mean((observed - values) * (observed - sibling) <= 0)
        # Whatever their names: two columns that move with a third, enclose it, and enclose most outcomes.
        encloses = len(values) >= ROWS_FOR_RANGE and held >= 0.7
        encloses = encloses and any(_moves_between(third, values, sibling) for third in others.values())
        if extends or (shares_stem and held >= 0.5) or encloses:
            return f'is always {"above" if above.all() else "below"} "{name}", like a bound'
    return ""


def _moves_between(values: Array, one: Array, other: Array) -> bool:
    if not np.all((values - one) * (values - other) < 0):
        return False
    return bool(np.std((one + other) / 2 - values) < 0.5 * np.std(values))


def _counts(values: Array, keys: pd.DataFrame) -> str:
    if len(values) < FEW_ROWS or not np.all(np.isfinite(values) & (values == values.round())) or not np.ptp(values):
        return ""
    if np.all(np.diff(np.sort(values)) == 1):
        return "counts the rows"
    origins = pd.PeriodIndex(keys["origin"])
    times = origins + keys["step"].to_numpy()
    counters = {"the steps": keys["step"], "the series": pd.factorize(keys["item"])[0]}
    counters["the times"] = times.asi8 // times.freq.n
    counters["the windows"] = pd.Series(origins.asi8).groupby(keys["item"].to_numpy()).rank(method="dense")
    counters["the rows of each series"] = keys.groupby("item").cumcount()
    if not is_counted(times.freq):
        counters |= {f"the {part}s": getattr(times, part) for part in ("hour", "weekday", "day", "month", "year")}
    for what, counter in counters.items():
        # A forecast of two series, or of two windows, is often one apart by chance.
        if np.ptp(values) > 1 and not np.ptp(values - np.asarray(counter)):
            return f"counts {what}"
    return ""


def _covariate(values: Array, observed: Array, items: Array) -> str:
    cells = pd.DataFrame({"value": values, "observed": observed, "error": values - observed, "item": items})
    cells = cells[np.isfinite(cells["error"])]
    if cells["value"].nunique() < 2:
        return ""
    if cells["value"].isin([0, 1]).all() and cells["observed"].isin([0, 1]).mean() < 0.5:
        return "holds only 0 and 1, like a covariate"
    series = cells.assign(miss=cells["error"].abs()).groupby("item")
    span = series["observed"].max() - series["observed"].min()
    judged = (series.size() >= ROWS_FOR_RANGE) & (span > 0)
    # A biased forecast is far off too, but it follows the outcome.
    follows = series["error"].std() < 0.5 * series["observed"].std()
    far = (series["miss"].median() > span) & ~follows
    return "lies far from the outcomes, like a covariate" if judged.any() and far[judged].mean() > 0.75 else ""


def _with_levels(
    headings: dict[str, Heading], interval: float | None, chosen: bool, unused: Unused
) -> dict[str, Heading]:
    """Bounds get the level of their interval, and parameters are set aside."""
    bare = [column for column, heading in headings.items() if heading.kind in BOUNDS and heading.number is None]
    if interval is not None and not bare:
        raise InputError(
            f"{option('interval')} is for bounds whose headings give no level, and the table has none. Drop it."
        )
    result = {}
    for column, heading in headings.items():
        if heading.kind == "parameter":
            unused[column] = "parameters"
        elif column not in bare:
            result[column] = heading
        elif interval is not None:
            result[column] = heading._replace(number=interval)
        elif chosen and heading.model in headings:
            unused[column] = f"bounds, which need {option('interval')}"
        else:
            raise InputError(
                f"The columns {bare[:4]} are the ends of an interval, but do not give its level. Give it, such as "
                f"{option('interval', 0.8)}, which is Prophet's unless its interval_width was set."
            )
    return result
