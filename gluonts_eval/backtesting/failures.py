"""Telling a model's failure from the machine's, and refusing a run that the machine cannot hold."""

import errno
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from gluonts_eval.errors import InputError, option
from gluonts_eval.store.files import WriteError

EXHAUSTED = ("ENOSPC", "EDQUOT", "EFBIG", "EMFILE", "ENFILE", "EROFS")
# Stored samples are mostly single precision. A part is drawn in double precision, and copied on its way.
STORED_BYTES, WORKING_BYTES = 4, 24


def is_systemic(error: BaseException) -> bool:
    """Whether the disk or a worker gave out, which would have stopped any model."""
    if isinstance(error, WriteError | BrokenExecutor | CancelledError) or _is_killed_worker(error):
        return True
    return isinstance(error, OSError) and errno.errorcode.get(error.errno or 0) in EXHAUSTED


def raise_if_systemic(error: BaseException) -> None:
    if _is_killed_worker(error):
        raise BrokenExecutor(f"A worker died, perhaps for lack of memory. {error}") from error
    if is_systemic(error):
        raise error


@contextmanager
def unless_systemic() -> Iterator[None]:
    """Goes on after any error but the machine's."""
    try:
        yield
    except Exception as error:
        if is_systemic(error):
            raise


def add_note(error: BaseException, note: str) -> None:
    vars(error).setdefault("__notes__", []).append(note)


def require_room(cases: Sequence[int], values: Sequence[int], largest_part: int, folder: Path | None) -> None:
    """For each model, the `cases` left to forecast and the `values` in each. A part has up to `largest_part`."""
    working = WORKING_BYTES * largest_part
    kept = STORED_BYTES * sum(count * size for count, size in zip(cases, values, strict=True))
    fewer = f"Use a lower {option('num_samples')} or fewer windows"
    if working > (memory := memory_limit()):
        raise InputError(
            f"Drawing one window's samples needs about {_size(working)} of memory, and this machine has "
            f"{_size(memory)}. Lower {option('num_samples')} and run again."
        )
    if folder is None and kept + working > memory:
        raise InputError(
            f"These {sum(cases):,} forecasts need about {_size(kept + working)} of memory, and this machine has "
            f"{_size(memory)}. {fewer}, or give {option('out')} to keep them on disk."
        )
    if folder is not None and kept > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"These {sum(cases):,} forecasts need about {_size(kept)}, and the disk of {folder} has {_size(free)} "
            f"free. {fewer}, or choose another disk."
        )


def memory_limit() -> float:
    """The least of the machine's memory, its container's and this process's."""
    limits = [psutil.virtual_memory().total]
    # Windows has no such limit.
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limit for limit in limits if limit > 0)


def _is_killed_worker(error: BaseException) -> bool:
    """Dask's word for a broken pool. It is known by name, because Dask need not be installed."""
    return type(error).__name__ == "KilledWorker"


def _size(count: float) -> str:
    power = min(max(len(str(int(count))) - 1, 3) // 3, 5)
    return f"{count / 1000**power:,.1f} {' kMGTP'[power]}B"
