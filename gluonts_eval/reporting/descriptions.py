"""What each built-in model and repair is, in a line."""

from typing import Any

from gluonts_eval.present.table import Table, numbers
from gluonts_eval.verdicts.evaluation import Evaluation

# By the name of the class, which is what a run records.
MODELS = {
    "SizedDeepAR": "DeepAR: a recurrent network that learns a distribution for each next step.",
    "DeepAREstimator": "DeepAR: a recurrent network that learns a distribution for each next step.",
    "SizedFeedForward": "A feed-forward network that forecasts quantiles.",
    "Ensemble": "Several trainings of one network, with their paths pooled.",
    "DropoutEstimator": "A network that keeps its dropout on, to show its doubt about its weights.",
    "Chronos": "A pretrained model, which has not been trained on this data.",
    "Pool": "An equal pool of other models' forecasts.",
    "Har": "Volatility from that of the last bar, day, week and month (HAR), with past shocks.",
    "Garch": "GARCH(1,1): volatility that clusters and fades, with heavy-tailed shocks.",
    "Ewma": "Normal returns, whose variance is a fading average of past squares (RiskMetrics).",
    "Bootstrap": "Historical simulation: each step is drawn from recent values.",
    "SeasonalNaive": "The value one season ago, plus a past seasonal change.",
    "RandomWalk": "The last value, plus past changes drawn at random.",
}
REPAIRS = {
    "temperature": "widens or narrows each forecast by one factor a step.",
    "isotonic": "reshapes each forecast, to mend its bias, its spread and its tails.",
    "conformal": "moves each quantile by the size of past misses.",
    "aci": "moves each quantile by past misses, and adapts to the latest ones.",
}


def model_lines(result: Evaluation) -> dict[str, str]:
    """For the models and repairs that are built in."""
    lines = {}
    for name, model in result.panel.forecasts.items():
        kind = model.record.get("description", {}).get("class", "")
        lines[name] = " ".join(filter(None, [MODELS.get(kind), model.repair and f"Its repair {REPAIRS[model.repair]}"]))
    for method in result.repairs["method"].unique() if result.repaired else ():
        lines[f"({method})"] = f"The same model with a repair that {REPAIRS[method]}"
    return {name: line for name, line in lines.items() if line}


def settings(result: Evaluation) -> Table:
    provenance, forms = result.panel.about.provenance, result.panel.forms
    seconds, described = provenance.get("seconds", {}), provenance.get("models", {})
    columns: dict[str, Any] = {"model": list(forms), "forecasts": map(str, forms.values())}
    if described:
        for stage in ("training", "prediction"):
            columns[f"{stage} (s)"] = numbers((seconds.get(model, {}).get(stage) for model in forms), "{:,.1f}".format)
        columns["settings"] = [", ".join(f"{key}={own}" for key, own in described.get(m, {}).items()) for m in forms]
    return Table.of("The models and their settings", columns, folded=True)
