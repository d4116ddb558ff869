import os

import numpy as np
import pytest
from hypothesis import settings

# Draws are compared digit for digit, and a GPU rounds otherwise.
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def deepar():
    """A DeepAR predictor of 4 steps, with random weights."""
    import torch

    from tests.helpers import tiny_deepar

    torch.manual_seed(0)
    estimator = tiny_deepar()
    return estimator.create_predictor(estimator.create_transformation(), estimator.create_lightning_module())
