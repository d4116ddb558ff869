"""What the report says of how its figures came about, and how to make them again."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from gluonts_eval.metrics.builtin import REGISTRY
from gluonts_eval.metrics.metric import Metric
from gluonts_eval.panel.provenance import Record
from gluonts_eval.present.formats import plural, some
from gluonts_eval.store.runs import library_versions
from gluonts_eval.verdicts.evaluation import Evaluation

MOST_LINES = 20


def how_to_repeat(result: Evaluation) -> str:
    """Python that makes this page again. What came before the panel is in comments."""
    panel, provenance = result.panel, result.panel.about.provenance
    made_by = provenance.get("command", "").splitlines()
    if not made_by and (settings := provenance.get("settings")):
        given = {key: value for key, value in settings.items() if value is not None and key != "lead_time"}
        made_by = [f"ge.backtest(models, data{_arguments(given)})"]
    lines = [*(f"# Made by: {line}" for line in made_by), "import gluonts_eval as ge", ""]
    if panel.source:
        lines.append(f"panel = {panel.source}")
    else:
        lines.append(
            "# This needs the same `panel`. Keep it with panel.save(folder), and open it with ge.load(folder)."
        )
    lines.append(f'ge.report(panel, "report.html"{_arguments(result.options)})')
    return "\n".join(lines)


def _arguments(given: Mapping[str, object]) -> str:
    return "".join(f", {key}={_written(value)}" for key, value in given.items())


def _written(value: object) -> str:
    """A metric or function of the user's own is given by its name."""
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if not isinstance(value, Metric):
        return getattr(value, "__name__", None) or repr(value)
    usual = REGISTRY.get(value.name)
    if usual is None or usual.function is not value.function:
        return value.name
    chosen = {key: np.asarray(own).tolist() for key, own in value.options.items()}
    chosen = {key: own for key, own in chosen.items() if own != np.asarray(usual.options[key]).tolist()}
    return f"ge.Metric.named({value.name!r}{_arguments(chosen)})"


def _training(record: Record) -> str:
    if not (cutoffs := record.get("cutoffs")):
        return (
            "not known, as these forecasts were made elsewhere. The figures hold only if no model saw these outcomes."
        )
    if not record.get("seconds", {}).get("training"):
        return "used as given."
    if record.get("settings", {}).get("own_cutoffs") and record["training_note"]:
        return f"trained {plural(len(cutoffs), 'time')}. {record['training_note']}"
    refits = f", then refitted {plural(len(cutoffs) - 1, 'time')}, last on data before {cutoffs[-1]}"
    return f"trained on data before {cutoffs[0]}{refits if len(cutoffs) > 1 else ''}. {record['training_note']}"


def facts(result: Evaluation) -> dict[str, str]:
    panel, provenance, first = result.panel, result.panel.about.provenance, result.scores.table.iloc[0]
    facts = {}
    if data := provenance.get("data"):
        facts["Data"] = (
            f"{data['values']:,} values from {data['first']} to {data['last']}, of which {data['missing']:,} are "
            f"missing. Fingerprint {data['fingerprint']}."
        )
    if reading := provenance.get("reading", "").splitlines():
        if len(reading) > MOST_LINES:
            reading[MOST_LINES:] = [f"... and {len(reading) - MOST_LINES} more lines in the JSON file."]
        facts["Reading"] = "\n".join(reading)
    trained = defaultdict(list)
    for name, model in panel.forecasts.items():
        trained[_training(model.record)].append(name)
    facts["Training cut-off"] = "\n".join(f"{some(names, 8)}: {text}" for text, names in trained.items())
    facts["Scored"] = f"{plural(first['n'], 'outcome')} in {plural(len(panel), 'forecast')}."
    if revised := provenance.get("revised"):
        facts["Revised"] = f"{plural(revised, 'stored outcome')} changed in later downloads, and took the new value."
    facts["Left out"] = "\n".join(result.left_out) or "Nothing."
    if len(panel.about.excluded) > 1:
        facts["Left out"] += "\nThese counts can overlap: one forecast may be left out for several reasons."
    if result.repaired:
        shared = f"{len(result.repaired.panel):,} of the {len(panel):,} forecasts"
        facts["Repairs"] = f"Judged on {shared}, after those needed to learn from."
    facts["Overlap"] = (
        "Windows do not overlap."
        if panel.overlap == 1
        else f"Up to {panel.overlap} windows share an outcome; every test allows for that."
    )
    facts["Season"] = f"{plural(panel.season, 'step')}, for the scales."
    facts["Versions"] = ", ".join(
        f"{name} {version}" for name, version in (provenance.get("libraries") or library_versions()).items()
    )
    return facts
