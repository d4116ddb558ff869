import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def deepar():
    """A barely trained DeepAR predictor of 4 steps."""
    from gluonts_eval.models.training import train
    from tests.helpers import entries, tiny_deepar

    return train(tiny_deepar(), entries(), seed=0)[0]
