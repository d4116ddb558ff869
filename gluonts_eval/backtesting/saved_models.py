"""Getting a run's models back: from the copies that it kept, or else from their descriptions.

What comes back is only a candidate. `backtest` then has it make stored forecasts again, and refuses another model.
"""

import inspect
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from gluonts.core import serde

from gluonts_eval import models as built_in
from gluonts_eval.backtesting.failures import unless_systemic
from gluonts_eval.backtesting.identity import identify
from gluonts_eval.backtesting.workers import is_estimator
from gluonts_eval.errors import InputError, name_some, option
from gluonts_eval.models.dropout import DropoutEstimator
from gluonts_eval.models.saved import load_predictor
from gluonts_eval.store.files import draft_of
from gluonts_eval.store.manifest import Manifest, Model

ESTIMATOR = "estimator.json"
WRAPPERS: dict[str, Any] = {"Ensemble": built_in.Ensemble, "DropoutEstimator": DropoutEstimator}
NETWORKS = ("gluonts_eval.models.sized", "gluonts.torch", "gluonts.torch.distributions", "gluonts_eval.models.mixture")


def model_names(manifest: Manifest) -> list[str]:
    """The models that have forecasts in a run. Further trainings go with their first."""
    stored = manifest["models"].items()
    return [name for name, model in stored if model["parts"] and "seed_of" not in model.get("record", {})]


def keep_model(folder: Path, stored: Model, model: Any) -> None:
    """Stores a model as it was given, if GluonTS can."""
    place = _place(folder, stored)
    if place.exists():
        return
    draft = draft_of(place)
    with unless_systemic(), ExitStack() as afterwards:
        afterwards.callback(shutil.rmtree, draft, ignore_errors=True)
        draft.mkdir(parents=True)
        if is_estimator(model):
            (draft / ESTIMATOR).write_text(json.dumps(_encoded(model)))
        else:
            model.serialize(draft)
        for outdated in place.parent.glob("given-*"):
            shutil.rmtree(outdated)
        draft.replace(place)


def restore_models(folder: Path, manifest: Manifest, names: Sequence[str], given: Mapping[str, Any]) -> dict[str, Any]:
    """Some of the run's models by name. Those that are not `given` are made again."""
    found = {name: given[name] if name in given else _restored(folder, manifest, name) for name in names}
    if missing := [name for name, model in found.items() if model is None]:
        kind = manifest["models"][missing[0]]["description"]["class"]
        raise InputError(
            f"{folder} cannot make {name_some(missing)} again by itself: it has no copy of that {kind} that can be "
            f"loaded here. Give it as you did to the backtest, with {option('models')}, or name the models to use "
            f"with {option('only')}."
        )
    return found


def _place(folder: Path, stored: Model) -> Path:
    return folder / "models" / f"{stored['number']:03d}" / f"given-{stored.get('state')}"


def _encoded(estimator: Any) -> Any:
    """GluonTS does not know the estimators that wrap another."""
    if type(estimator) not in WRAPPERS.values():
        return serde.encode(estimator)
    settings = {name: _encoded(getattr(estimator, name)) for name in inspect.signature(type(estimator)).parameters}
    return {"wrapper": type(estimator).__name__, "settings": settings}


def _decoded(plain: Any) -> Any:
    if not isinstance(plain, dict) or "wrapper" not in plain:
        return serde.decode(plain)
    return WRAPPERS[plain["wrapper"]](**{name: _decoded(value) for name, value in plain["settings"].items()})


def _copy_in(place: Path) -> Any:
    if (place / ESTIMATOR).exists():
        return _decoded(json.loads((place / ESTIMATOR).read_text()))
    return load_predictor(place)


def _restored(folder: Path, manifest: Manifest, name: str) -> Any:
    stored = manifest["models"][name]
    place, description = _place(folder, stored), stored["description"]
    # A copy may name a class that cannot be imported here, and a description may fit no constructor.
    with suppress(Exception):
        if place.exists() and not identify(copy := _copy_in(place)).change_from(description):
            return copy
    with suppress(Exception):
        for candidate in () if "own code" in description else _described(description, manifest):
            if not identify(candidate).change_from(description):
                return candidate
    return None


def _described(description: Mapping[str, str], manifest: Manifest) -> Iterator[Any]:
    """Models that may have this description. Settings that it abridges are taken to be the defaults."""
    settings = {}
    for name, text in description.items():
        with suppress(ValueError):
            settings[name] = json.loads(text)
    if wrapper := WRAPPERS.get(description["class"]):
        # The inner estimator is abridged, so only the presets can be tried. The caller compares their digests.
        counts = {name: value for name, value in settings.items() if name in ("members", "passes")}
        presets: list[dict[str, Any]] = [{}, {"drift": False}, {"drift": True}, {"drift": True, "lags_seq": None}]
        for own in presets:
            yield wrapper(built_in.DeepAR(len(manifest["about"]["steps"]), freq=manifest["freq"], **own), **counts)
    else:
        modules = NETWORKS if "trainer_kwargs" in description else (built_in.__name__,)
        yield _built(description["class"], settings, modules)


def _built(name: str, settings: Mapping[str, Any], modules: Sequence[str]) -> Any:
    kind = next(getattr(module, name) for module in map(import_module, modules) if hasattr(module, name))
    accepted, options = [*inspect.signature(kind.__init__).parameters, "drift", "on_returns"], {}
    for key, value in settings.items():
        if key == "distr_output":
            [(output, own)] = value.items()
            options[key] = _built(output, own, modules)
        elif key in accepted and key not in ("time_features", "imputation_method") and not key.endswith("_sampler"):
            options[key] = value
    return kind(**options)
