"""The executor that --jobs or --scheduler asks for."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import psutil

from gluonts_eval.backtesting.failures import memory_limit
from gluonts_eval.errors import InputError
from gluonts_eval.stats.kernel import usable_cores

# A process that has loaded torch, with room for its work.
BYTES_PER_PROCESS = 1_200_000_000


@contextmanager
def executor_for(jobs: int | None, scheduler: str | None, pays: bool) -> Iterator[Executor | None]:
    """Unless told, it starts workers only if that `pays`."""
    if scheduler and (jobs or 1) > 1:
        raise InputError("--jobs starts workers here, and --scheduler uses a cluster's. Give one of them.")
    jobs = jobs or (_affordable() if pays else 1)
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
        with _pool(jobs) as pool:
            yield pool
    else:
        yield None


def scoring_executor(jobs: int | None, scheduler: str | None) -> AbstractContextManager[Executor | None]:
    """NumPy frees the interpreter for most of the scoring, so threads share it without a wait for workers to start."""
    return executor_for(jobs, scheduler, pays=True) if jobs or scheduler else ThreadPoolExecutor(_affordable())


def _affordable() -> int:
    """The cores, as far as the memory goes."""
    # In a container, psutil sees the host's memory.
    free = int(min(psutil.virtual_memory().available, memory_limit()))
    return max(1, min(usable_cores(), free // BYTES_PER_PROCESS - 1))


class _Pool(ProcessPoolExecutor):
    """It ends its workers and cancels nothing, because before Python 3.12 a broken pool fails on cancelled work."""

    def submit(self, *arguments: Any, **options: Any) -> Future[Any]:
        future = super().submit(*arguments, **options)
        future.cancel = lambda: False  # type: ignore[method-assign]
        return future


@contextmanager
def _pool(jobs: int) -> Iterator[Executor]:
    """Ctrl-C reaches only this process, which then ends the workers. A pool that it hits while starting can hang."""
    others = set(multiprocessing.active_children())
    with _Pool(jobs, multiprocessing.get_context("spawn"), _end_with_parent) as pool:
        try:
            with _interrupts_held():
                for _ in range(jobs):
                    pool.submit(int)
            yield pool
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            # Or the pool would wait for ever for the rest of a result that a worker was sending.
            pool._result_queue._writer.close()  # type: ignore[attr-defined]
            raise


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Ctrl-C takes effect afterwards, and never in a process that was started meanwhile."""
    held: list[int] = []
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, lambda *_: held.append(1)))
        if hasattr(signal, "pthread_sigmask"):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
    if held:
        signal.raise_signal(signal.SIGINT)


def _end_with_parent() -> None:
    """Otherwise the workers of a killed command would live on, and write to a run that is no longer locked."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
