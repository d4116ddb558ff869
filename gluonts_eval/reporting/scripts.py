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

from gluonts_eval.reporting.charts import Chart
from gluonts_eval.stats.arrays import Array

BYTES = 6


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


def packed_data(charts: Sequence[Chart], forecasts: dict[str, Any], numbers: Array) -> dict[str, str]:
    """In base64, no name can close the element that holds it."""
    # Each number as its change from the last, with the sign in the lowest bit, is small. All their first bytes come
    # first, then all their second, and so on: the later ones are nearly all zero.
    changes = np.diff(numbers, prepend=0)
    unsigned = (2 * np.abs(changes) + (changes < 0)).astype("<u8")
    planes = unsigned.view(np.uint8).reshape(-1, 8)[:, :BYTES].T.tobytes()
    data = orjson.dumps({"charts": charts, "forecasts": forecasts}, default=_plain)
    return {"data": _packed(data), "numbers": _packed(planes), "plotly": scripts().plotly}


def _plain(values: Any) -> Any:
    array = np.asarray(values)
    if array.dtype.kind == "M":
        return np.datetime_as_string(array).tolist()
    return array.tolist()


def _packed(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, 4, mtime=0)).decode()
