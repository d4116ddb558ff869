"""Single forecasts with their past and their outcomes, as the page's explorer reads them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gluonts_eval.analysis.fans import HIGH, INNER_HIGH, INNER_LOW, LOW, MEDIAN, OUTCOME
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import from_ordinals, label
from gluonts_eval.present.drawing import GREY
from gluonts_eval.present.formats import level_name, plural
from gluonts_eval.reporting.charts import BLUE, Chart, Trace, labels, with_unit
from gluonts_eval.stats.arrays import Array
from gluonts_eval.verdicts.evaluate import Evaluation

# Values travel as whole numbers of each case's last digit. These two stand for NaN and infinity.
ABSENT, UNBOUNDED = 2**45 - 1, 2**45 - 2
FEWEST_PAST, MOST_PAST = 24, 168


def forecasts(views: Mapping[str, Evaluation]) -> tuple[dict[str, Any], Array]:
    """An index, and the numbers that it points into. `views` gives each model's evaluation."""
    first = next(iter(views.values()))
    panel, style = first.panel, first.scores.style
    with_sum = any(view.fans.sums for view in views.values())
    cases: dict[tuple[str, int], dict[str, Any]] = {}
    for number, (model, view) in enumerate(views.items()):
        items, origins = view.panel.column("item").to_numpy(), view.panel.column("origin").array.asi8
        for row, fan in view.fans.fans[model].items():
            outcomes, sums = view.panel.observed[row], view.fans.sums
            if with_sum:
                # The sum goes last, as one more step.
                outcomes = np.r_[outcomes, sums[OUTCOME][row] if sums else np.nan]
                fan = np.r_[fan, sums[model][row] if model in sums else np.full_like(fan[:1], np.nan)]
            case = cases.setdefault((items[row], int(origins[row])), {"outcomes": outcomes, "fans": {}})
            case["fans"][number] = fan * style.factor

    freq, before = panel.origins.freq, _steps_before(panel)
    series: dict[str, list[Any]] = {item: [] for item in panel.items}
    numbers, start = [], 0
    for (item, origin), case in sorted(cases.items(), key=lambda pair: pair[0][1]):
        values = np.r_[_past(panel, item, origin, before), case["outcomes"]] * style.factor
        fans = np.stack(list(case["fans"].values()))
        decimals = _decimals(fans, values, len(panel.about.steps))
        series[item].append({"origin": origin, "decimals": decimals, "start": start, "models": list(case["fans"])})
        # The past and the outcomes, with a digit more; then each model's five quantiles, one after the other.
        numbers.append(np.round(np.r_[10 * values, fans.swapaxes(1, 2).ravel()] * 10.0**decimals))
        start += len(numbers[-1])

    steps = np.r_[before, panel.about.steps]
    ordinals = np.unique(np.unique([origin for _, origin in cases])[:, None] + freq.n * np.r_[steps - 1, 0])
    index = {
        "series": [{"name": item, "cases": own} for item, own in series.items() if own],
        "models": list(views),
        "levels": [view.fans.levels[model] for model, view in views.items()],
        "steps": steps,
        "past": len(before),
        "ahead": len(panel.about.steps) + with_sum,
        "stride": freq.n,
        "times": dict(zip(map(str, ordinals), labels(from_ordinals(ordinals, freq=freq)), strict=True)),
        "unit": style.unit,
        "quantity": _quantity(first),
    }
    whole = np.concatenate(numbers)
    return index, np.where(np.isnan(whole), ABSENT, np.clip(whole, -UNBOUNDED, UNBOUNDED)).astype(np.int64)


def left_out(result: Evaluation) -> str:
    panel, rows = result.panel, result.fans.rows
    if len(rows) == len(panel):
        return ""
    kept = panel.column("item").iloc[rows].value_counts()
    whose = "each series" if len(kept) == len(panel.items) else f"the first {len(kept):,} series"
    return (
        f"To stay small, the page holds {len(rows):,} of each model's {len(panel):,} forecasts: the last "
        f"{plural(kept.max(), 'window')} of {whose}. It also holds the worst misses. "
        "In Python, panel.plot() draws any other."
    )


def worst_forecast(result: Evaluation, miss: Any) -> Chart:
    """What stands in for the explorer on paper."""
    panel, factor, steps = result.panel, result.scores.style.factor, result.panel.about.steps
    fan, level = result.fans.fans[miss.model][miss.row].T * factor, result.fans.levels[miss.model]
    before, ahead, outcomes = _steps_before(panel), np.array(steps), panel.observed[miss.row] * factor
    if len(steps) == 1:
        ahead, fan = ahead + np.array([-0.4, 0.4]), fan.repeat(2, axis=1)
    traces = [
        Trace("line", before, _past(panel, miss.item, miss.origin.ordinal, before) * factor, colour=GREY),
        Trace("band", ahead, fan[LOW], top=fan[HIGH]),
        Trace("band", ahead, fan[INNER_LOW], top=fan[INNER_HIGH]),
        Trace("line", ahead, fan[MEDIAN], "Median", BLUE),
        Trace("dots", steps, outcomes, "Outcome", "#000000"),
    ]
    reading = "" if np.isnan(level) else f"The widest band is the {level_name(level)} interval."
    title = f"{miss.model}: its worst miss, {miss.item} from {label(miss.origin)}"
    return Chart(title, reading, "Steps ahead", _quantity(result), traces)


def _quantity(result: Evaluation) -> str:
    about = result.panel.about
    name = "Return" if about.is_return else "Value"
    return with_unit(f"{name}, summed" if about.cumulative else name, result.scores.style)


def _steps_before(panel: Panel) -> Array:
    """Counted like the steps ahead, so the last one known is 0. Sums have no past to stand beside."""
    count = 0 if panel.about.cumulative else int(np.clip(2 * panel.about.steps[-1], FEWEST_PAST, MOST_PAST))
    return np.arange(1 - count, 1) - panel.about.lead_time


def _past(panel: Panel, item: str, origin: int, before: Array) -> Array:
    first, values = panel.about.recent.get(item, (0, np.empty(0)))
    places = (origin - first) // panel.contents.cases["origin"].array.freq.n + before - 1
    known, past = (places >= 0) & (places < len(values)), np.full(len(places), np.nan)
    past[known] = values[places[known]]
    return past


def _decimals(fans: Array, values: Array, steps: int) -> int:
    """Enough for three digits of the usual interval's width, as far as the largest value leaves room."""
    sizes = np.abs(np.r_[fans.ravel(), values])
    size = sizes[np.isfinite(sizes)].max(initial=0) or 1
    with np.errstate(invalid="ignore"):
        widths = fans[:, :steps, HIGH] - fans[:, :steps, LOW]
    widths = widths[np.isfinite(widths) & (widths > 0)]
    width = max(np.median(widths), size * 1e-9) if len(widths) else size / 10
    return 2 - int(np.floor(np.log10(width)))
