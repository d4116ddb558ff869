"""What the page carries for its JavaScript: plotly.js, the charts and the forecasts, packed to keep the file small."""

import base64
import gzip
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import orjson

from gluonts_eval.present.chart import Chart, places


class Scripts(NamedTuple):
    own: str
    plotly: str
    """Packed."""
    allowed: str
    """The hashes of both, so that the page's policy lets no other script run."""


@cache
def scripts() -> Scripts:
    from plotly.offline import get_plotlyjs

    own, plotly = files(__package__).joinpath("report.js").read_text("utf-8"), get_plotlyjs()
    hashes = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (own, plotly))
    return Scripts(own, _packed(plotly.encode()), " ".join(f"'sha256-{digest}'" for digest in hashes))


def packed_data(charts: Sequence[Chart], forecasts: dict[str, Any]) -> str:
    """In base64, no name can close the element that holds it."""
    return _packed(orjson.dumps({"charts": charts, "forecasts": forecasts}, _plain, orjson.OPT_SERIALIZE_NUMPY))


def _plain(values: Any) -> Any:
    array = places(values) if np.ndim(values) == 1 else np.asarray(values)
    return (np.datetime_as_string(array) if array.dtype.kind == "M" else array).tolist()


def _packed(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, 4, mtime=0)).decode()
