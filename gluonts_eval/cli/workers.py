"""The executor that --jobs or --scheduler asks for."""

import multiprocessing
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

from gluonts_eval.errors import InputError


@contextmanager
def executor_for(jobs: int, scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler and jobs > 1:
        raise InputError("--jobs starts workers here, and --scheduler uses a cluster's. Give one of them.")
    if scheduler:
        try:
            from distributed import Client

            client = Client(scheduler, timeout=15)
        except ImportError as error:
            raise InputError('--scheduler needs Dask. Install this package with its "dask" extra.') from error
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {scheduler} ({error}). Check the address.") from error
        with client:
            yield client.get_executor(pure=False)
    elif jobs > 1:
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _end_with_parent) as pool:
            yield pool
    else:
        yield None


def _end_with_parent() -> None:
    """Otherwise the workers of a killed command would live on, and write to a run that is no longer locked."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
