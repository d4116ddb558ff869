"""How distributions become samples, and which samples count as joint paths."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts.dataset.split import split
from gluonts.model.forecast import SampleForecast
from gluonts.torch.distributions import AffineTransformed
from gluonts.torch.model.forecast import DistributionForecast
from gluonts.torch.model.i_transformer import ITransformerEstimator, ITransformerLightningModule
from torch import distributions as laws

import gluonts_eval as ge
from gluonts_eval.panel.validation import as_drawn
from gluonts_eval.readers.gluonts.forecast_objects import marked, read_forecast
from tests.helpers import START, panel_of

ONE = torch.ones(1)


@pytest.mark.parametrize("law", [laws.Gamma(2 * ONE, ONE), laws.Gumbel(ONE, ONE)])
@pytest.mark.parametrize("told_apart_by", ["id", "date", "nothing"])
def test_other_families_cover_their_level(law, told_apart_by):
    from scipy import stats

    exact = stats.gamma(2) if isinstance(law, laws.Gamma) else stats.gumbel_r(1)
    starts = [START + k * (told_apart_by == "date") for k in range(60)]
    forecasts = [DistributionForecast(law, t, str(k) if told_apart_by == "id" else None) for k, t in enumerate(starts)]
    state = torch.get_rng_state()
    samples = np.array([read_forecast(forecast)[1][0, 0] for forecast in forecasts])
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_array_equal(read_forecast(forecasts[7])[1][0, 0], samples[7])
    levels = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
    assert exact.cdf(np.quantile(samples, levels, axis=1)).mean(axis=1) == pytest.approx(levels, abs=0.008)
    assert len(np.unique(samples, axis=0)) == (1 if told_apart_by == "nothing" else 60)


ZEROS, NORMAL = torch.zeros(4, 3), laws.Normal(torch.zeros(4, 3), 1)


@pytest.mark.parametrize(
    ("law", "paths", "joint"),
    [
        (NORMAL, False, False),
        (laws.Gamma(ZEROS + 1, 1), False, False),
        (laws.Independent(NORMAL, 1), False, False),
        (AffineTransformed(laws.Independent(NORMAL, 2), 1.0, 2.0), False, False),
        (laws.MultivariateNormal(ZEROS, torch.eye(3) + 1), False, True),
        (AffineTransformed(laws.MultivariateNormal(ZEROS, torch.eye(3) + 1), 1.0, 2.0), False, True),
        (laws.MultivariateNormal(ZEROS[0], torch.eye(3) + 1), True, False),
    ],
)
def test_a_distribution_says_what_it_draws_together(law, paths, joint):
    form, _ = read_forecast(DistributionForecast(law, START, "a"))
    assert (form.paths, form.joint) == (paths, joint)


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_the_samples_of_itransformer_are_marked_as_drawn_apart(rng):
    sizes = {"prediction_length": 2, "context_length": 4, "d_model": 4, "nhead": 1, "dim_feedforward": 4}
    others = {"dropout": 0.0, "activation": "relu", "norm_first": False, "num_encoder_layers": 1, "scaling": "mean"}
    for network, together in ((ITransformerLightningModule(sizes | others), False), (SimpleNamespace(), True)):
        form, _ = read_forecast(marked(SampleForecast(rng.normal(size=(9, 2, 3)), START), network))
        assert (form.paths, form.joint) == (together, together)


def noise(rng, shape, across, along):
    """(dimension, ..., step), correlated `across` the dimensions, and a random walk if it is tied `along` the steps."""
    values = np.sqrt(across) * rng.normal(size=(1, *shape[1:])) + np.sqrt(1 - across) * rng.normal(size=shape)
    return values.cumsum(axis=-1) if along else values


def judged(rng, outcomes, draws, is_return=False):
    y, x = noise(rng, (3, 8, 12), *outcomes), noise(rng, (3, 8, 50, 12), *draws)
    form = as_drawn(panel_of(y, {"m": x}, joint=True, is_return=is_return).contents).forecasts["m"].form
    return form.joint, form.paths


@pytest.mark.parametrize(
    ("outcomes", "draws", "is_return", "expected"),
    [
        ((0.7, True), (0, False), False, (False, False)),
        ((0.7, False), (0, False), True, (False, True)),
        ((0.7, True), (0, False), True, (False, True)),
        ((0.7, True), (0.7, False), False, (True, False)),
        ((0.7, True), (0, True), False, (False, True)),
        ((0.7, True), (0.3, True), False, (True, True)),
        ((0.7, False), (0.2, False), False, (True, True)),
        ((0, False), (0, False), False, (True, True)),
    ],
)
def test_bare_samples_are_joint_paths_unless_outcomes_refute_it(outcomes, draws, is_return, expected, rng):
    found = pd.Series([judged(rng, outcomes, draws, is_return) for _ in range(12)])
    assert (found == expected).mean() > 0.8


@pytest.mark.filterwarnings("ignore:enable_nested_tensor", "ignore:Using a non-tuple sequence")
@pytest.mark.parametrize("source", ["backtest", "from_gluonts"])
def test_itransformer_gives_neither_sums_nor_portfolios(source, rng):
    estimator = ITransformerEstimator(12, context_length=12, d_model=4, nhead=1, dim_feedforward=4)
    torch.manual_seed(0)
    predictor = estimator.create_predictor(estimator.create_transformation(), estimator.create_lightning_module())
    data = [{"item_id": "v", "start": START, "target": noise(rng, (3, 200), 0.8, True).astype(np.float32)}]
    if source == "backtest":
        panel = ge.backtest({"m": predictor}, data, prediction_length=12, windows=10, num_samples=50, progress=False)
    else:
        test = split(data, offset=-120)[1].generate_instances(12, windows=10)
        panel = ge.Panel.from_gluonts(test, {"m": predictor.predict(test.input)})
    with pytest.raises(ge.InputError, match="not paths"):
        panel.total()
    with pytest.raises(ge.InputError, match="apart"):
        ge.risk(panel, weights={"v/0": 1, "v/1": 1})
