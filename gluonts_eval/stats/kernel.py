"""The sort-once kernel behind every score of a sample forecast."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from gluonts_eval.stats.arrays import Array

# A block stays in the processor's cache, and below the size at which BLAS starts threads.
BLOCK_VALUES = 2**17
VALUES_PER_THREAD = 2**19
MOST_THREADS = 8


class Scan(NamedTuple):
    """What one pass gives for each cell. What was not asked for is empty."""

    crps: Array
    crps_fair: Array
    ordered: Array
    mean: Array
    below: Array
    crps_at_median: Array


def scan(
    observed: Array,
    samples: Array,
    *,
    keep: bool = False,
    ranks: bool = False,
    presorted: bool = False,
    threads: int | None = None,
) -> Scan:
    """Score `samples` (..., S) against float64 `observed` (...), sorting each cell once.

    `keep` adds the sorted samples and their mean. `ranks` adds how many lie below the outcome, and the
    score of an outcome at their median. `presorted` samples are read where they lie, and never copied.
    """
    shape, size = observed.shape, samples.shape[-1]
    observed, samples = _merge_leading_axes(observed, samples)
    absolute, spread = np.empty(observed.shape), np.empty(observed.shape)
    kept, ranked = (observed.shape if wanted else (0,) for wanted in (keep, ranks))
    ordered = samples if keep and presorted else np.empty((*kept, size), samples.dtype)
    mean = np.empty(kept)
    below, about_median = np.empty(ranked, np.intp), np.empty(ranked)
    ones, weights = np.ones(size), 2.0 * np.arange(size) - size + 1
    sides = np.sign(weights)
    rows = max(1, BLOCK_VALUES // max(1, math.prod(samples.shape[1:])))

    def work(starts: range) -> None:
        scratch = np.empty((min(rows, len(samples)), *samples.shape[1:]), samples.dtype)
        wide = np.empty(scratch.shape).reshape(-1, size)
        with np.errstate(invalid="ignore"):
            for start in starts:
                block = slice(start, start + rows)
                outcomes = observed[block].reshape(-1)
                if presorted:
                    values = samples[block]
                else:
                    values = ordered[block] if keep else scratch[: len(samples[block])]
                    values[...] = samples[block]
                    values.sort()
                errors = wide[: len(outcomes)]
                errors.reshape(values.shape)[...] = values
                if keep:
                    np.dot(errors, ones, out=mean[block].reshape(-1))
                # Centring on the outcome keeps a large offset from cancelling in the spread.
                errors -= outcomes[:, None]
                np.dot(errors, weights, out=spread[block].reshape(-1))
                if ranks:
                    np.dot(errors, sides, out=about_median[block].reshape(-1))
                    below[block].reshape(-1)[:] = np.where(errors[:, -1] < 0, size, (errors < 0).argmin(1))
                np.abs(errors, out=errors)
                np.dot(errors, ones, out=absolute[block].reshape(-1))

    starts = range(0, len(samples), rows)
    # In a pool of threads, the others have the other cores.
    cores = usable_cores() if threading.current_thread() is threading.main_thread() else 1
    workers = min(threads or cores, samples.size // VALUES_PER_THREAD, len(starts))
    if workers > 1:
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(work, [starts[first::workers] for first in range(workers)]))
    else:
        work(starts)

    absolute, spread = absolute.reshape(shape) / size, spread.reshape(shape) / size
    with np.errstate(invalid="ignore"):
        infinite = np.isinf(absolute)
        crps = np.where(infinite, np.inf, absolute - spread / size)
        fair = np.where(infinite, np.inf, absolute - spread / max(size - 1, 1))
        if keep:
            ordered, mean = ordered.reshape(*shape, size), mean.reshape(shape) / size
        if ranks:
            below, about_median = below.reshape(shape), (about_median.reshape(shape) - spread) / size
    return Scan(crps, fair, ordered, mean, below, about_median)


def _merge_leading_axes(observed: Array, samples: Array) -> tuple[Array, Array]:
    """One row a cell where that needs no copy. Other layouts are gathered block by block."""
    if samples.ndim == 1 or samples.flags.c_contiguous:
        return observed.reshape(-1), samples.reshape(-1, samples.shape[-1])
    return observed, samples


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)
