"""Writing files so that a crash leaves none half-written, and reading them back checked."""

import errno
import hashlib
import json
import os
import re
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from gluonts_eval.errors import InputError
from gluonts_eval.store.manifest import File

MANIFEST = "manifest.json"


# What file managers and notebooks leave in any folder that they show.
LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|\.directory|\.ipynb_checkpoints|\.gitkeep")


LOCK, DRAFT = ".lock", re.compile(r"\..*\.[0-9a-f]{32}\.tmp")


class WriteError(OSError):
    """A file could not be written, through no fault of the model whose work it holds."""


def write_atomically(path: Path, data: Any) -> None:
    """Readers see the old file or the whole new one, even after a crash."""
    partial = draft_of(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise WriteError(error.errno or errno.EIO, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_json(path: Path, plain: object) -> None:
    write_atomically(path, json.dumps(plain, indent=1, allow_nan=False).encode())


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")


def require_empty(folder: Path) -> None:
    def matters(name: str) -> bool:
        return not (name == LOCK or LITTER.fullmatch(name) or DRAFT.fullmatch(name))

    if folder.exists() and (not folder.is_dir() or any(matters(path.name) for path in folder.iterdir())):
        raise InputError(f"{folder} already holds something, and is never overwritten. Choose a new or empty folder.")


def digest(plain: object) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


def write_table(folder: Path, file: str, table: pa.Table, **options: Any) -> File:
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_statistics=False, **options)
    data = sink.getvalue()
    write_atomically(folder / file, data)
    return {"file": file, "bytes": data.size, "crc32": zlib.crc32(data)}


def read_bytes(folder: Path, record: File) -> bytes:
    """A file's content, which must be just what was written."""
    data = require_present(folder, record).read_bytes()
    if zlib.crc32(data) != record["crc32"]:
        raise _damaged(folder / record["file"], "damaged")
    return data


def read_table(folder: Path, record: File) -> pa.Table:
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(read_bytes(folder, record))).read(use_threads=False)


def require_present(folder: Path, record: File) -> Path:
    if not re.fullmatch(r"(cases|recent|series|forecasts/\d+)/\d+\.parquet", record["file"]):
        raise InputError(f"{folder / MANIFEST} names {record['file']!r}, which is not a file of a run.")
    path = folder / record["file"]
    if not path.is_file() or path.stat().st_size != record["bytes"]:
        raise _damaged(path, "damaged" if path.exists() else "missing")
    return path


def is_sound(folder: Path, record: Any) -> bool:
    with suppress(InputError):
        return bool(read_bytes(folder, record))
    return False


def _damaged(path: Path, state: str) -> InputError:
    redo = "" if path.parent.name in ("cases", "recent", "series") else " or, for a backtest, run the same call again"
    return InputError(f"{path} is {state}. Restore it from a copy{redo}.")


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """A JSON file that parses may still lack an entry, or hold one of the wrong kind."""
    try:
        yield
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Restore it from a copy.") from error
