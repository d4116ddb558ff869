"""What the report says, section by section."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jinja2
from matplotlib.figure import Figure

from gluonts_eval.analysis import headline
from gluonts_eval.analysis.evaluate import Evaluation
from gluonts_eval.analysis.risk import Risk
from gluonts_eval.engine.wording import plural, some
from gluonts_eval.panel.periods import label, step_name
from gluonts_eval.panel.provenance import Record
from gluonts_eval.panel.store import library_versions
from gluonts_eval.plots import style as drawing
from gluonts_eval.reporting import figures, tables
from gluonts_eval.verdict import in_words

MOST_ITEMS_LISTED = 20


@dataclass(frozen=True)
class Picture:
    title: str
    reading: str
    draw: Callable[[], Figure]


Block = str | Picture | tables.Table


def render(result: Evaluation, title: str, data_file: str) -> str:
    panel, style, steps = result.panel, result.scores.style, result.panel.about.steps[-1]
    sections = {
        "Accuracy": _accuracy(result),
        "Intervals": _intervals(result),
        "Value at risk": _risk(result),
        "Repairs": [tables.repairs(result)] if len(result.repairs) else [],
        "Each series": _items(result),
    }
    topics = {headline.INTERVALS: "Intervals", headline.VAR: "VaR", headline.SHORTFALL: "Shortfall"}
    spans = {"": "sums" if panel.about.cumulative else "each step", headline.OF_THE_SUM: f"{steps}-step sum"}
    questions = {topic + end: f"{name}, {span}" for topic, name in topics.items() for end, span in spans.items()}
    ranking = list(result.comparison.leaderboard["model"]) if result.comparison else []
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("report.jinja").render(
        title=title,
        subtitle=_subtitle(result),
        result=result,
        style=style,
        questions={key: name for key, name in questions.items() if key in set(result.verdicts["question"])},
        ranking=dict.fromkeys([*ranking, *result.verdicts["model"]]),
        crps=result.scores.table.set_index("model")["crps_fair"].to_dict(),
        verdicts={(row.model, row.question): row for row in result.verdicts.itertuples()},
        in_words=in_words,
        colour=lambda model: drawing.colour(style, model),
        sections={name: blocks for name, blocks in sections.items() if blocks},
        as_svg=figures.as_svg,
        facts=_facts(result),
        model_table=tables.models(result),
        settings=panel.about.provenance.get("models", {}),
        data_file=data_file,
    )


def _subtitle(result: Evaluation) -> str:
    panel, origins = result.panel, result.panel.origins
    series = ", ".join(panel.items) if len(panel.items) <= 6 else f"{len(panel.items):,} series"
    return (
        f"{series}{' (returns)' if panel.about.is_return else ''}. {plural(panel.windows, 'forecast')} per series, "
        "each of "
        f"{plural(panel.about.steps[-1], 'step')} of {step_name(origins.freq)}, starting from {label(origins[0])} to "
        f"{label(origins[-1])}."
    )


def _fits(result: Evaluation, *pictures: Picture) -> list[Block]:
    """Pictures that need a panel for each model."""
    if len(result.panel.models) > drawing.MOST_PANELS:
        return [f"{picture.title} is left out: it has room for {drawing.MOST_PANELS} models." for picture in pictures]
    return list(pictures)


def _accuracy(result: Evaluation) -> list[Block]:
    comparison, example = result.comparison, result.example
    blocks: list[Block] = [
        "CRPS is the average error of a whole forecast, in the target's own units: it punishes being wrong and being "
        "vague. The fair version does not depend on how many samples a model drew."
        + (" One basis point (bps) is a return of 0.01%." if result.panel.about.is_return else ""),
        tables.scores(result),
    ]
    if comparison:
        reading = (
            "A line that crosses zero is a difference that may be luck. The verdicts also allow for the number of "
            "pairs."
        )
        if len(comparison.table) <= 10:
            blocks.append(Picture("Differences between models", reading, comparison.plot))
        else:
            blocks.append(
                Picture(
                    "Differences between models",
                    "Models run from best to worst. Only a starred difference is more than luck.",
                    comparison.plot_matrix,
                )
            )
        blocks.append(tables.pairs(comparison))
        if result.panel.windows > 2:
            blocks.append(
                Picture(
                    "The lead over time",
                    "A steady slope is a steady lead. A few jumps mean that a few days decided it.",
                    comparison.plot_cumulative,
                )
            )
        if len(result.panel.about.steps) > 1:
            blocks.append(
                Picture(
                    "The lead at each step",
                    "Bands are 95% intervals, each for one step alone: now and then one misses zero by chance.",
                    comparison.plot_horizon,
                )
            )
    reading = (
        f"The last complete window of {example['item'].iloc[0]}, from {label(example['origin'].iloc[0])}. Black is "
        "what "
        "happened; the bands are the 50% and 90% intervals. One window illustrates, and proves nothing."
    )
    return blocks + _fits(
        result, Picture("One forecast", reading, lambda: figures.fan_chart(example, result.scores.style))
    )


def _sentences(result: Evaluation, question: str) -> list[Block]:
    return list(result.verdicts["sentence"][result.verdicts["question"] == question])


def _intervals(result: Evaluation) -> list[Block]:
    coverage, style = result.coverage, result.coverage.style
    pit_reading = (
        "Flat is right; grey is the range of chance. A U means too narrow, a hump too wide, a pile on the left too "
        "high, "
        "and one on the right too low. Each label is this check alone."
    )
    blocks: list[Block] = [
        "A 90% interval should hold 90% of outcomes. A gap of up to 3 points is tolerated. A fault is a larger one "
        "that chance cannot explain.",
        *_sentences(result, headline.INTERVALS),
        Picture(
            "Coverage at each step",
            "Lines should follow the dashes. Below them the interval is too narrow, above them too wide. Bands are "
            "95% intervals.",
            coverage.plot,
        ),
        tables.coverage("Coverage over all steps, as a table", coverage.overall, style),
        *_fits(result, Picture("Where outcomes fell (PIT)", pit_reading, result.pit.plot)),
    ]
    if result.panel.windows >= 60:
        blocks.append(
            Picture(
                "Coverage through time",
                "Long stretches below the dashes are periods when the model underrated the risk.",
                coverage.plot_rolling,
            )
        )
    if len(result.panel.about.steps) > 1:
        blocks.append(
            Picture(
                "Interval width",
                "Of two models that cover equally well, the narrower tells you more.",
                coverage.plot_width,
            )
        )
    if result.total:
        blocks += [
            "A position held for the whole horizon earns the sum of the steps. Each step can look right while the sum "
            "does not.",
            *_sentences(result, headline.INTERVALS + headline.OF_THE_SUM),
            *_fits(
                result,
                Picture(
                    "Where the sums fell (PIT)",
                    "Read it like the one above. With one sum a window, it is rougher.",
                    result.total.pit.plot,
                ),
            ),
            tables.coverage("Coverage of the sum, as a table", result.total.coverage.table, style),
        ]
    return blocks


def _risk(result: Evaluation) -> list[Block]:
    def picture(title: str, risk: Risk) -> list[Block]:
        reading = "Rings should be rare and scattered. A cluster means that the model was slow to see a storm."
        return _fits(result, Picture(title, reading, risk.plot)) if risk.limits else []

    if not result.risk:
        return []
    blocks: list[Block] = [
        "The 99% value at risk is the loss that should be exceeded only once in 100 times; here it is that of a long "
        "position. Up to 1.5 times the expected breaches is tolerated. A depth ratio above 1 means that breaches went "
        "deeper than the expected shortfall said. Breaches are rare, so proof of safety takes a long run.",
        *_sentences(result, headline.VAR),
        *_sentences(result, headline.SHORTFALL),
        tables.risk("The last sum" if result.panel.about.cumulative else "Single steps", result.risk),
    ]
    if not result.total or not result.total.risk:
        return blocks + picture("Outcomes against VaR", result.risk)
    blocks += [
        *_sentences(result, headline.VAR + headline.OF_THE_SUM),
        *_sentences(result, headline.SHORTFALL + headline.OF_THE_SUM),
        tables.risk("The sum over the horizon", result.total.risk),
    ]
    return blocks + picture("Sums against VaR", result.total.risk)


def _items(result: Evaluation) -> list[Block]:
    if len(result.panel.items) == 1:
        return []
    blocks: list[Block] = [
        "Scale-free CRPS divides by each series' own usual movement, so that series can be set side by side."
    ]
    if len(result.panel.items) > MOST_ITEMS_LISTED:
        reading = "Series with few outcomes scatter widely by chance alone, so look at the middle of each line first."
        blocks.append(
            Picture("Coverage of every series", reading, lambda: figures.item_spread(result.items, result.scores.style))
        )
    return [*blocks, tables.items(result)]


def _training(record: Record) -> str:
    if not (cutoffs := record.get("cutoffs")):
        return (
            "not known, as these forecasts were made elsewhere. The figures hold only if no model saw these outcomes."
        )
    if not record.get("seconds", {}).get("training"):
        return "used as given."
    refits = f", then refitted {plural(len(cutoffs) - 1, 'time')}, last on data before {cutoffs[-1]}"
    return f"trained on data before {cutoffs[0]}{refits if len(cutoffs) > 1 else ''}. {record['training_note']}"


def _facts(result: Evaluation) -> dict[str, Any]:
    panel, provenance, first = result.panel, result.panel.about.provenance, result.scores.table.iloc[0]
    facts = {}
    if data := provenance.get("data"):
        facts["Data"] = (
            f"{data['values']:,} values from {data['first']} to {data['last']}, of which {data['missing']:,} are "
            f"missing. Fingerprint {data['fingerprint']}."
        )
    if reading := provenance.get("reading", "").splitlines():
        facts["Reading"] = "\n".join(
            reading[:MOST_ITEMS_LISTED]
            + (
                [f"... and {len(reading) - MOST_ITEMS_LISTED} more lines in the JSON file."]
                if len(reading) > MOST_ITEMS_LISTED
                else []
            )
        )
    trained = defaultdict(list)
    for name, model in panel.contents.forecasts.items():
        trained[_training(model.record)].append(name)
    facts["Training cut-off"] = "\n".join(f"{some(names, 8)}: {text}" for text, names in trained.items())
    facts["Scored"] = (
        f"{plural(first['n'], 'outcome')} in {plural(len(panel), 'window')}; {first['n_missing']:,} missing outcomes "
        "were left out."
    )
    if revised := provenance.get("revised"):
        facts["Revised"] = f"{plural(revised, 'stored outcome')} changed in later downloads, and took the new value."
    facts["Left out"] = (
        "\n".join(f"{plural(count, 'window')}: {why}." for why, count in panel.about.excluded.items()) or "No window."
    )
    facts["Overlap"] = (
        "Windows do not overlap."
        if panel.overlap == 1
        else f"Up to {panel.overlap} windows share an outcome; every interval allows for that."
    )
    if settings := provenance.get("settings"):
        facts["Settings"] = ", ".join(f"{key} {value}" for key, value in settings.items() if value is not None)
    facts["Season"] = f"{plural(panel.season, 'step')}, for the scales."
    facts["Scoring time"] = f"{result.seconds:,.1f} s"
    facts["Versions"] = ", ".join(
        f"{name} {version}" for name, version in (provenance.get("libraries") or library_versions()).items()
    )
    return facts
