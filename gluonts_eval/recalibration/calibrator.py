"""A repair learned from a whole backtest, kept as plain data, and the predictor that applies it to new forecasts."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from gluonts.model.forecast import Forecast, QuantileForecast, SampleForecast
from gluonts.model.predictor import Predictor

from gluonts_eval.errors import InputError, name_some, require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.panel.cases import describe_past, regimes, season_of
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.periods import ticks
from gluonts_eval.readers.gluonts.forecast_objects import FORM_KEY, read_forecast
from gluonts_eval.recalibration.learning import ALL_CASES, MEMORY, WARM_UP, Parameters, learners, too_short
from gluonts_eval.recalibration.methods import METHODS, Repair
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.files import write_atomically

FORMAT, VERSION = "gluonts-eval calibrator", 2
BATCH_PATHS = 25_600
BUILT_IN_REGIMES = {ALL_CASES, "calm", "turbulent", "unknown"}


@dataclass(frozen=True, eq=False, repr=False)
class Calibrator:
    """One model's repair, fixed for use on new forecasts. Make one with `fit` or `load`, then `wrap` a predictor.

    Attributes:
        repair: The method, and the form of forecast that it was fitted on.
        parameters: An array (step, parameter) for all cases, under "", and one for each regime.
        freq: The length of a step.
        is_return: Whether the series are returns.
        season: The lag of the scale that sizes a point forecast's interval, if the panel had its own.
        apart: The items on which the model erred differently from the rest, in groups with their own parameters.

    Examples:
        >>> calibrator = ge.Calibrator.fit(panel, model="narrow", method="temperature")
        >>> bool(calibrator.parameters[""].min() > 1)  # every step is widened
        True
    """

    repair: Repair
    parameters: Parameters
    freq: str
    is_return: bool
    season: int | None = None
    apart: Mapping[tuple[str, ...], Parameters] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        panel: Panel,
        *,
        method: str,
        model: str | None = None,
        by: str | None = None,
        levels: Sequence[float] | None = None,
        warm_up: int = WARM_UP,
        memory: int = MEMORY,
    ) -> "Calibrator":
        """Learn what `recalibrate` would use once every outcome in the panel is known.

        Args:
            panel: A backtest of the predictor, with every single step and no sums.
            method: "temperature", "isotonic", "conformal" or "aci", as in `recalibrate`.
            model: The model to repair. It is needed if the panel has several.
            by: "regime" learns a repair for each regime that has enough past of its own.
            levels: The quantiles that "conformal" and "aci" give.
            warm_up: The fewest finished windows to learn from, as in `recalibrate`.
            memory: How many of the latest origins to learn from.

        Returns:
            The calibrator. It learns nothing more; fit again as outcomes arrive.

        Raises:
            InputError: If the panel is too short, is summed or lacks steps, or if `model` is needed.

        Examples:
            >>> ge.Calibrator.fit(panel, model="narrow", method="conformal", levels=[0.1, 0.9]).repair.levels
            (0.1, 0.9)
        """
        if model is None and len(panel.models) > 1:
            raise InputError(f"A calibrator serves one model. Choose from {list(panel.models)} with model=.")
        if panel.about.cumulative or panel.about.steps[-1] != len(panel.about.steps):
            raise InputError("A predictor forecasts every single step. Fit on the panel that backtest() returned.")
        panel = panel.select(models=model or panel.models)
        [learner] = learners(panel, method, by, levels, warm_up, memory, None).values()
        origins = np.unique(ticks(panel.column("origin")))
        # Only ACI depends on the way there.
        for estimates in learner.estimates_at(np.r_[origins if method == "aci" else [], np.inf]):
            groups, group_of = estimates
        if not groups:
            raise too_short(panel, warm_up, 0)
        apart = {tuple(learner.items[group_of == number]): groups[number] for number in range(1, len(groups))}
        return cls(learner.repair, groups[0], panel.origins.freqstr, panel.about.is_return, panel.about.season, apart)

    @property
    def horizon(self) -> int:
        """How many steps it repairs."""
        return len(self.parameters[ALL_CASES]) - self.repair.repairs_sum

    def wrap(self, predictor: Predictor) -> Predictor:
        """A GluonTS predictor whose forecasts come out repaired.

        Give each entry the "item_id" that it had in the backtest, since a series may have a repair of its own.
        With a calibrator fitted on your own regimes, each entry also names its regime under "regime".

        Args:
            predictor: The model that the calibrator was fitted on.

        Returns:
            A predictor that takes any `num_samples`, and can be serialized if `predictor` can.

        Raises:
            InputError: If the predictor's horizon is not the one fitted on.

        Examples:
            >>> calibrator = ge.Calibrator.fit(panel, model="narrow", method="temperature")
            >>> live = calibrator.wrap(ge.models.Ewma(calibrator.horizon))
            >>> entry = {"start": panel.origins[0], "target": 0.01 * np.sin(np.arange(50))}
            >>> len(next(live.predict([entry], num_samples=1000)).samples)
            1000
        """
        return CalibratedPredictor(predictor, self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one JSON file.

        Args:
            path: A new file, or an earlier calibrator to replace.

        Raises:
            InputError: If some other file is there.

        Examples:
            >>> ge.Calibrator.fit(panel, model="narrow", method="isotonic").save("repair.json")
        """
        file = Path(path).expanduser()
        if file.exists():
            _read(file)

        def listed(parameters: Parameters) -> dict[str, Any]:
            # JSON has no infinity, so an unbounded quantile is written as text.
            return {r: np.where(np.isinf(t), t.astype(str), t.astype(object)).tolist() for r, t in parameters.items()}

        stored = {
            "format": FORMAT,
            "version": VERSION,
            "freq": self.freq,
            "is_return": self.is_return,
            "season": self.season and int(self.season),
            "repair": asdict(self.repair),
            "parameters": listed(self.parameters),
            "apart": [{"items": items, "parameters": listed(own)} for items, own in self.apart.items()],
        }
        write_atomically(file, json.dumps(stored).encode())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Calibrator":
        """Read a calibrator. Nothing in the file is executed.

        Args:
            path: A file that `save` wrote, in this version or an earlier one.

        Returns:
            The calibrator as it was saved.

        Raises:
            InputError: If the file is missing, damaged, not a calibrator, or from a newer version.

        Examples:
            >>> ge.Calibrator.fit(panel, model="narrow", method="isotonic").save("repair.json")
            >>> ge.Calibrator.load("repair.json").repair.method
            'isotonic'
        """
        stored = _read(Path(path).expanduser())
        if stored["version"] == 1:
            stored |= {"season": None, "apart": []}

        def arrays(lists: dict[str, Any]) -> Parameters:
            shape = (len(stored["parameters"][ALL_CASES]), repair.size)
            return {regime: np.array(lists[regime], float).reshape(shape) for regime in {ALL_CASES: [], **lists}}

        try:
            repair = Repair(**stored["repair"])
            repair = replace(repair, form=Form.from_json(stored["repair"]["form"]), levels=tuple(repair.levels))
            require_choice("method", repair.method, METHODS)
            apart = {tuple(group["items"]): arrays(group["parameters"]) for group in stored["apart"]}
            facts = stored["freq"], stored["is_return"], stored["season"]
            return cls(repair, arrays(stored["parameters"]), *facts, apart)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged ({error!r}). Restore it from a copy, or fit it again.") from error

    def __repr__(self) -> str:
        about = f"Calibrator: {self.repair.method}, for {self.horizon} steps of {self.freq} from {self.repair.form}"
        items = [item for group in self.apart for item in group]
        return f"{about}; apart for {name_some(items)}" if items else about


def _read(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a calibrator ({error}). Choose another file.") from error
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise InputError(f"{path} is not a calibrator. Choose another file.")
    if stored.get("version") not in range(1, VERSION + 1):
        raise InputError(f"{path} has the newer format version {stored.get('version')}. Upgrade gluonts-eval.")
    return stored


class CalibratedPredictor(Predictor):
    """What `Calibrator.wrap` gives."""

    def __init__(self, predictor: Predictor, calibrator: Calibrator) -> None:
        if predictor.prediction_length != calibrator.horizon:
            raise InputError(
                f"The calibrator was fitted on {calibrator.horizon} steps, but the predictor forecasts "
                f"{predictor.prediction_length}. Fit it on a backtest of this predictor."
            )
        super().__init__(predictor.prediction_length, predictor.lead_time)
        self.predictor, self.calibrator = predictor, calibrator
        self._apart = {item: own for items, own in calibrator.apart.items() for item in items}

    def predict(
        self, dataset: Iterable[dict[str, Any]], num_samples: int | None = None, **options: Any
    ) -> Iterator[Forecast]:
        """By default it gives as many samples as the calibrator was fitted on."""
        fitted = self.calibrator.repair.form
        if fitted.kind == "samples":
            # A few paths cannot be repaired on their own, so they are taken from a larger draw.
            options["num_samples"] = max(num_samples or 0, fitted.width) if fitted.width > 1 else 1
        entries, size = iter(dataset), max(BATCH_PATHS // max(options.get("num_samples", 0), 100), 1)
        while batch := list(islice(entries, size)):
            # Drained before yielding, so that a torch predictor never leaves autograd off for the caller.
            forecasts = list(self.predictor.predict(batch, **options))
            yield from (self._repaired(*pair, num_samples) for pair in zip(batch, forecasts, strict=True))

    def serialize(self, path: Path) -> None:
        super().serialize(path)
        self.calibrator.save(path / "calibrator.json")
        (path / "predictor").mkdir(exist_ok=True)
        self.predictor.serialize(path / "predictor")

    @classmethod
    def deserialize(cls, path: Path, **options: Any) -> "CalibratedPredictor":
        return cls(Predictor.deserialize(path / "predictor", **options), Calibrator.load(path / "calibrator.json"))

    def _repaired(self, entry: dict[str, Any], forecast: Forecast, num_samples: int | None) -> Forecast:
        calibrator, fitted, freq = self.calibrator, self.calibrator.repair.form, forecast.start_date.freqstr
        form, values = read_forecast(forecast)
        if (freq, form.kind, form.levels) != (calibrator.freq, fitted.kind, fitted.levels):
            raise InputError(
                f"The calibrator was fitted on {fitted} in steps of {calibrator.freq}, but this forecast is {form} "
                f"in steps of {freq}. Fit it on a backtest of this predictor."
            )
        targets, season = np.atleast_2d(np.asarray(entry["target"], float)), season_of(freq, calibrator.season)
        past = np.vstack([describe_past(row, np.array([len(row)]), season, calibrator.is_return) for row in targets])
        scale, repair = past[:, 0], replace(calibrator.repair, form=form)
        if repair.needs_scale and not (scale > 0).all():
            raise InputError(
                f"Series {forecast.item_id} has no past movement to size an interval by. Give more history."
            )
        parameters = self._parameters(entry, regimes(past[:, 1], past[:, 2]))
        ahead = self.lead_time + np.arange(self.prediction_length)
        is_open = np.array([open_ahead(row, forecast.start_date.freq, ahead) for row in targets])
        repaired = repair.apply(values, scale, is_open, parameters).T
        repaired = repaired[..., 0] if len(values) == 1 else repaired
        start, item, info = forecast.start_date, forecast.item_id, getattr(forecast, "info", None)
        if levels := repair.output_form(parameters).levels:
            return QuantileForecast(repaired, start, [str(level) for level in levels], item, info)
        if not fitted.paths or (len(values) > 1 and not fitted.joint):
            # What was drawn apart does not become joint paths by being repaired.
            info = {**(info or {}), FORM_KEY: {"paths": fitted.paths, "joint": fitted.joint, "members": form.members}}
        return SampleForecast(repaired[:num_samples], start, item, info)

    def _parameters(self, entry: dict[str, Any], labels: Array) -> Array:
        """For each dimension, by its item and regime. `labels` are the built-in regimes."""
        item = str(entry.get("item_id"))
        items = [item] if len(labels) == 1 else [f"{item}/{number}" for number in range(len(labels))]
        chosen = []
        for name, label in zip(items, labels, strict=True):
            own = self._apart.get(name, self.calibrator.parameters)
            if not set(own) <= BUILT_IN_REGIMES:
                if "regime" not in entry:
                    raise InputError('The calibrator was fitted on your own regimes. Give one under "regime".')
                label = str(entry["regime"])
            chosen.append(own.get(label, own[ALL_CASES]))
        return np.stack(chosen)


def open_ahead(history: Array, freq: pd.DateOffset, ahead: Array) -> Array:
    """Which steps `ahead` of the history count towards its sum: all but those absent in both of the last two weeks."""
    week = pd.Timedelta(7, "D").value / freq.nanos if isinstance(freq, pd.offsets.Tick | pd.offsets.Day) else 0
    seen = ~np.isnan(history)
    if week < 2 or week % 1 or len(history) - seen.argmax() < 2 * week:
        return np.ones(len(ahead), bool)
    places = len(history) - int(week) + ahead % int(week)
    return np.asarray(seen[places] | seen[places - int(week)])
