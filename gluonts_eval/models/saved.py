"""Loading a predictor that GluonTS serialized, whichever device it was on."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

WEIGHTS = "prediction-net-state.pt"


def load_predictor(folder: Path) -> Any:
    """A network goes to the GPU if there is one, and otherwise to the CPU."""
    from gluonts.model.predictor import Predictor

    if not any(folder.rglob(WEIGHTS)):
        return Predictor.deserialize(folder)
    # GluonTS moves the network to the device in its settings before it looks at the one that is asked for.
    with tempfile.TemporaryDirectory() as scratch:
        copied = shutil.copytree(folder, Path(scratch) / "predictor")
        for weights in copied.rglob(WEIGHTS):
            path = weights.with_name("predictor.json")
            settings = json.loads(path.read_bytes())
            if "device" in settings["kwargs"]:
                settings["kwargs"]["device"] = "auto"
            path.write_text(json.dumps(settings))
        return Predictor.deserialize(copied, device="auto")


def was_on_another_device(folder: Path) -> bool:
    """Whether the networks stored below a folder were on a GPU and there is none now, or the reverse."""
    if (weights := min(folder.rglob(WEIGHTS), default=None)) is None:
        return False
    import torch

    places = set()

    def leave_on_cpu(storage: Any, place: str) -> Any:
        places.add(place)
        return storage

    # A damaged fit is found, and made again, when it is needed.
    with suppress(Exception):
        torch.load(weights, leave_on_cpu, weights_only=True)
    return any(place.startswith("cuda") for place in places) != torch.cuda.is_available()
