"""A repair learned from a whole backtest, kept as plain data for use on new forecasts."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.panel import Panel
from gluonts_eval.panel.forecasts import Form
from gluonts_eval.panel.periods import ticks
from gluonts_eval.panel.store import write_atomically
from gluonts_eval.recalibration.learning import MEMORY, WARM_UP, learners, too_short
from gluonts_eval.recalibration.methods import CONFORMAL_LEVELS, METHODS, Repair
from gluonts_eval.stats.arrays import Array

if TYPE_CHECKING:
    from gluonts.model.predictor import Predictor

FORMAT, VERSION, ALL_CASES = "gluonts-eval calibrator", 1, ""


@dataclass(frozen=True, eq=False, repr=False)
class Calibrator:
    """Make one with `fit` or `load`; `wrap` a predictor so that its forecasts come out repaired."""

    repair: Repair
    parameters: Mapping[str, Array]
    """(step, size) for all cases, under "", and for each regime."""
    freq: str
    is_return: bool

    @classmethod
    def fit(
        cls,
        panel: Panel,
        *,
        method: str,
        model: str | None = None,
        by: str | None = None,
        levels: Sequence[float] = CONFORMAL_LEVELS,
        warm_up: int = WARM_UP,
        memory: int = MEMORY,
    ) -> "Calibrator":
        """What `recalibrate` would use once every outcome in `panel` is known."""
        if model is None and len(panel.models) > 1:
            raise InputError(f"A calibrator serves one model. Choose from {list(panel.models)} with model=.")
        if panel.about.cumulative or panel.about.steps[-1] != len(panel.about.steps):
            raise InputError("A predictor forecasts every single step. Fit on the panel that backtest() returned.")
        panel = panel.select(models=model or panel.models)
        [learner] = learners(panel, method, by, levels, warm_up, memory, None).values()
        origins = np.unique(ticks(panel.column("origin")))
        # Only ACI depends on the way there.
        tables = learner.parameters(np.r_[origins if method == "aci" else [], np.inf])
        if np.isnan(tables[None][-1]).any():
            raise too_short(panel, warm_up, 0)
        parameters = {regime or ALL_CASES: table[-1] for regime, table in tables.items()}
        return cls(learner.repair, parameters, panel.origins.freqstr, panel.about.is_return)

    @property
    def horizon(self) -> int:
        return len(self.parameters[ALL_CASES]) - self.repair.repairs_sum

    def wrap(self, predictor: "Predictor") -> "Predictor":
        from gluonts_eval.recalibration.live import CalibratedPredictor

        return CalibratedPredictor(predictor, self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one JSON file. It replaces only an earlier calibrator."""
        if Path(path).exists():
            _read(Path(path))
        repair = vars(self.repair) | {"form": self.repair.form.to_json()}
        # JSON has no infinity, so an unbounded quantile is written as text.
        tables = {
            r: np.where(np.isinf(t), t.astype(str), t.astype(object)).tolist() for r, t in self.parameters.items()
        }
        facts = {"format": FORMAT, "version": VERSION, "freq": self.freq, "is_return": self.is_return}
        write_atomically(Path(path), json.dumps(facts | {"repair": repair, "parameters": tables}).encode())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Calibrator":
        stored = _read(Path(path))
        try:
            repair = Repair(**stored["repair"])
            repair = replace(repair, form=Form.from_json(stored["repair"]["form"]), levels=tuple(repair.levels))
            require_choice("method", repair.method, METHODS)
            tables = {r: np.array(t, float).reshape(len(t), repair.size) for r, t in stored["parameters"].items()}
            return cls(repair, {ALL_CASES: tables[ALL_CASES]} | tables, stored["freq"], stored["is_return"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged ({error!r}). Restore it from a copy, or fit it again.") from error

    def __repr__(self) -> str:
        return f"Calibrator: {self.repair.method}, for {self.horizon} steps of {self.freq} from {self.repair.form}"


def _read(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a calibrator ({error}). Choose another file.") from error
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise InputError(f"{path} is not a calibrator. Choose another file.")
    if stored.get("version") != VERSION:
        raise InputError(f"{path} has the newer format version {stored.get('version')}. Upgrade gluonts-eval.")
    return stored
