"""How forecasting libraries name their columns. Supporting another library means adding to these tables."""

import re
from typing import Literal, NamedTuple

# Names are compared in lower case, with "_" for spaces and hyphens.
NAMES: dict[str, dict[str, str]] = {
    "to_frame": {"item": "item", "time": "time", "origin": "origin forecast_start", "observed": "observed"},
    "Nixtla": {"item": "unique_id", "time": "ds", "cutoff": "cutoff", "observed": "y"},
    "AutoGluon": {"item": "item_id", "time": "timestamp", "observed": "target"},
    "Chronos": {"item": "item_id", "time": "timestamp", "observed": "target", "variable": "target_name"},
    "Prophet": {"time": "ds", "cutoff": "cutoff", "observed": "y"},
    "hubverse": {
        "item": "location",
        "variable": "target age_group",
        "time": "target_end_date target_date",
        "issued": "reference_date origin_date forecast_date",
        "horizon": "horizon",
        "observed": "observation oracle_value",
        "model": "model_id",
        "kind": "output_type type",
        "quantile": "output_type_id quantile",
        "value": "value",
    },
    "scoringutils": {
        "variable": "target_type",
        "observed": "observed true_value",
        "model": "model",
        "quantile": "quantile_level quantile",
        "sample": "sample_id sample",
        "value": "predicted prediction",
    },
    "by hand": {"time": "date datetime", "observed": "actual actuals y_true"},
}
ROLES = {
    role: {name for library in NAMES.values() for name in library.get(role, "").split()}
    for roles in NAMES.values()
    for role in roles
}
# The hubs' older targets hold the horizon, as in "2 wk ahead inc death".
HORIZON_IN_VARIABLE = r"^-?\d+ (?:wk|day) ahead "
# The hubs' kinds of row that can be scored. The others, "pmf" and "cdf", hold probabilities.
ROW_KINDS = {"quantile": "quantile", "sample": "sample", "mean": "point", "point": "point", "median": "median"}
# The point forecast beside quantiles that name no model: AutoGluon's, Chronos's, Prophet's and common ones.
POINTS = ("mean", "predictions", "yhat", "prediction", "predicted", "forecast", "point_forecast", "y_hat", "y_pred")
# Prophet's `predict` gives its components between "trend" and "yhat", and always has this one.
PROPHET_COMPONENT, PROPHET_FORECAST = "additive_terms", "yhat"
PROPHET_PARTS = re.compile(r"trend|cap|floor|daily|weekly|yearly|holidays|\w+_terms|extra_regressors_\w+")
# NeuralProphet's "yhat1", "yhat2", ... are the steps of one model.
STEP_COLUMN = re.compile(rf"({'|'.join(POINTS)}|pred|horizon|step|lead|ahead|[fht])[_+]?[ht]?\+?\d+[dhwm]?")
# TimeGPT cuts the decimals off its percents, so "q-2" and "q-97" stand for 2.5% and 97.5%.
CUT_PERCENT = re.compile(r".+-q-\d+")
ROW_NUMBERS = re.compile(r"unnamed:_\d+|index|level_\d|row|row_?(?:number|id)|x|\.\.\.1|__index_level_\d__")
NOT_FORECASTS = re.compile(
    r"(?:.*_)?(?:id|fold|window|split|seed|step|weight|error|err|resid|residuals?|mae|mse|rmse|mape|crps|loss|"
    r"actuals?|true|truth|observed|price|temp|temperature|promo|promotion|holiday|weekday|dayofweek)|"
    r"(?:is|feat|feature|exog|exogenous|covariate|static|lag)(?:_.*|\d+)?|min|max|h|hour|day|week|month|year|\d+"
)

Kind = Literal["point", "median", "quantile", "sample", "lower", "upper", "parameter"]


class Heading(NamedTuple):
    """What a column holds. `number` is a quantile's level, a sample's number, or the level of a bound's interval."""

    model: str
    kind: Kind
    number: float | None = None
    sure: bool = True
    """Whether a library fixes this meaning. Otherwise the model's other columns must bear it out."""


_STEM, _NUMBER = r"(?:(?P<model>.+?)[-_. ]+)??", r"\d+(?:\.\d+)?"
_SIDE = r"(?:(?:ci|pi|conf)[-_. ]?)?(?P<side>lo|hi|low|high|lower|upper|lwr|upr|lb|ub)(?:[-_. ]?(?:bound|ci|pi))?"
_PARAMETER = "loc|scale|df|mu|sigma|std|stddev|sd|se|var|variance|lambda|log_mu|logits|total_count|probs|weight|rho"
# The first match counts: (pattern, kind, whether it is sure).
_PATTERNS: list[tuple[str, Kind, bool]] = [
    (r"(?P<model>.+)-sample-(?P<count>\d+)", "sample", True),  # to_frame
    (rf"(?P<model>.+)-(?P<side>lo|hi)-(?P<percent>{_NUMBER})", "lower", True),  # Nixtla
    (r"(?P<model>.+)-median", "median", True),  # neuralforecast
    # "m-q0.1" to_frame, "m_ql0.1" neuralforecast, "m_q0.100" darts, "0.1" AutoGluon and Chronos
    (rf"{_STEM}(?:q|ql|p|quantile)[-_ ]?(?P<share>0?\.\d+|[01]\.0+)", "quantile", True),
    (r"(?P<share>0?[.,]\d+|1\.0+)", "quantile", True),
    (rf"(?P<model>.+)-q-(?P<percent>{_NUMBER})", "quantile", True),  # TimeGPT
    (rf"{_STEM}(?:s|sample|draw|path)[-_ ]?(?P<count>\d+)", "sample", False),  # "m_s0" darts
    (rf"{_STEM}(?P<percent>{_NUMBER})%?[-_. ]?{_SIDE}", "lower", False),
    (rf"{_STEM}{_SIDE}(?:[-_. ]?(?:(?P<share>0\.\d+)|(?P<percent>{_NUMBER})%?))?", "lower", False),  # Prophet
    (rf"{_STEM}(?:q|p|quantile|percentile)[-_ ]?(?P<percent>{_NUMBER})%?", "quantile", False),
    (rf"{_STEM}(?:(?P<share>0\.\d+)|(?P<percent>{_NUMBER})%)", "quantile", False),
    (rf"{_STEM}median", "median", False),
    (r"(?P<model>.+)[-_. ]mean", "point", False),
    (rf"{_STEM}(?:{_PARAMETER})(?:-\d+)?", "parameter", False),  # neuralforecast and darts
    (r"(?P<model>.+)_(?:alpha|beta|gamma|xzero)", "parameter", False),  # darts
]


def plain(name: object) -> str:
    return re.sub(r"[\s-]+", "_", str(name).strip().lower())


def read_heading(column: str) -> Heading:
    """The model is "" where the heading names none."""
    for pattern, kind, sure in _PATTERNS:
        if match := re.fullmatch(pattern, column, re.IGNORECASE):
            parts = {name: text for name, text in match.groupdict().items() if text}
            number = None
            if digits := parts.get("share") or parts.get("count"):
                number = float(digits.replace(",", "."))
            elif digits := parts.get("percent"):
                # "q025" could be 2.5% or 25%.
                number = float("nan") if re.match(r"0\d\d", digits) else round(float(digits) / 100, 11)
            is_upper = parts.get("side", "l")[0].lower() != "l"
            return Heading(parts.get("model", ""), "upper" if is_upper else kind, number, sure)
    return Heading(column, "point")


def join_levels(parts: tuple[object, ...]) -> str:
    """One heading for sktime's (variable, level) and (variable, coverage, "lower" or "upper")."""
    names = [str(part).strip() for part in parts]
    names = [name for name in names if name and not re.fullmatch(r"Unnamed: \d+_level_\d+|nan", name)]
    if len(names) > 1 and re.fullmatch(r"[01]\.\d+", names[1]):
        if len(names) == 2:
            return f"{names[0]}-q{names[1]}"
        if side := {"lower": "lo", "upper": "hi"}.get(names[2]):
            return f"{names[0]}-{side}-{100 * float(names[1]):g}"
    return "_".join(names)
