"""Seeding the global generators that GluonTS draws from, and putting them back."""

import hashlib
import json
import random
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

# The generators belong to the process, so threads take turns.
_TURN = threading.RLock()


def derive_seed(*keys: object) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(keys, default=str).encode()).digest()[:8], "little") >> 1


def set_seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(divmod(seed, 2**32))
    if torch := sys.modules.get("torch"):
        # manual_seed() would also queue a call for every accelerator that is absent, which takes long.
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_available() or torch.backends.mps.is_available():
            torch.manual_seed(seed)


def generator() -> np.random.Generator:
    """A generator that follows `np.random.seed`, as GluonTS's own predictors do."""
    return np.random.default_rng(np.random.randint(2**31 - 1, size=4))


@contextmanager
def isolated(threads: int | None = None) -> Iterator[None]:
    """Restores the global seeds, torch's autograd mode and its thread count on the way out."""
    with _TURN, ExitStack() as stack:
        # GluonTS 0.17 sets this off at every call of a network, and users can do nothing about it.
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Using a non-tuple sequence")
        # On a GPU, cuDNN says this of every copied network. These are so small that it costs nothing.
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
            if torch.backends.mps.is_available():
                stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
            stack.callback(torch.set_grad_enabled, torch.is_grad_enabled())
            if threads:
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(threads)
        yield
