import numpy as np
import torch

from tests.helpers import START


def untrained(estimator):
    torch.manual_seed(0)
    return estimator.create_predictor(estimator.create_transformation(), estimator.create_lightning_module().eval())


def uneven(count, ahead=4):
    """Series of very different lengths and sizes, with gaps and a covariate; one is constant."""
    rng, made = np.random.default_rng(1), []
    for number in range(count):
        length = (6, 900, 40)[number % 3] + number
        target = 10.0 ** (number % 5 - 1) * (1 + rng.poisson(4 * (number != 2), length))
        target[-2] = np.nan
        covariate = rng.normal(size=(1, length + ahead)).astype(np.float32)
        made.append({"item_id": str(number), "start": START, "target": target.astype(np.float32)})
        made[-1] |= {"feat_dynamic_real": covariate, "feat_static_cat": [number % 3]}
    return made


def assert_same_draws(ours, theirs):
    """Up to rounding, at each series' own size."""
    for one, other in zip(ours, theirs, strict=True):
        assert (one.item_id, one.start_date) == (other.item_id, other.start_date)
        np.testing.assert_allclose(one.samples, other.samples, rtol=1e-4, atol=1e-5 * np.abs(other.samples).max())
