"""The DeepAR sampler against the stock network, and where it must step aside."""

import functools

import numpy as np
import pytest
import torch
from gluonts.evaluation import make_evaluation_predictions
from gluonts.torch import DeepAREstimator
from gluonts.torch.distributions import NegativeBinomialOutput, NormalOutput, StudentTOutput
from gluonts.torch.distributions.studentT import StudentT
from gluonts.torch.model.deepar import DeepARModel, module
from gluonts.transform import MeanValueImputation
from hypothesis import given, settings
from hypothesis import strategies as st

import gluonts_eval as ge
from gluonts_eval.models.ensemble import EnsemblePredictor
from gluonts_eval.models.fast import sampler
from gluonts_eval.models.fast.shortcuts import has_sampler
from gluonts_eval.models.prediction import forecast_many, lean
from gluonts_eval.models.randomness import set_seed
from tests.models.helpers import assert_same_draws, uneven, untrained

VARIANTS = {
    "stock": {},
    "deep": {"num_layers": 3, "nonnegative_pred_samples": True, "lags_seq": [2, 7]},
    "gaussian": {"distr_output": NormalOutput(), "imputation_method": MeanValueImputation()},
    "mixture": {
        "distr_output": ge.models.GaussianMixtureOutput(),
        "num_feat_dynamic_real": 1,
        "num_feat_static_cat": 1,
        "cardinality": [3],
        "num_layers": 1,
        "dropout_rate": 0,
    },
    "counts": {"distr_output": NegativeBinomialOutput(), "scaling": False},
}


def network(**options):
    small = {"hidden_size": 7, "context_length": 8, "batch_size": 4, "num_parallel_samples": 21}
    return untrained(DeepAREstimator("h", 4, **small | options))


def each_alone(predictor, entries, seeds, count):
    forecasts = []
    for entry, seed in zip(entries, seeds, strict=True):
        set_seed(seed)
        forecasts += predictor.predict([entry], num_samples=count)
    return forecasts


@pytest.fixture
def unrolled(monkeypatch):
    """How many series each run of the sampler's loop held."""
    sizes, unroll = [], sampler._unroll

    def counting(model, context, *rest, **options):
        sizes.append(len(context.scale))
        return unroll(model, context, *rest, **options)

    monkeypatch.setattr(sampler, "_unroll", counting)
    return sizes


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_series_gets_the_stock_networks_draws_for_its_seed(variant, unrolled):
    predictor, entries, seeds = network(**VARIANTS[variant]), uneven(22), range(2**62, 2**62 + 22)
    assert_same_draws(forecast_many(predictor, entries, seeds, 21), each_alone(predictor, entries, seeds, 21))
    assert unrolled[1:] == ([1] * 22 if variant == "counts" else [20, 20])


@pytest.mark.parametrize("count", [5, 50])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_dataset_gets_the_draws_of_gluonts(variant, count, unrolled):
    predictor, results = network(**VARIANTS[variant]), []
    for make in (ge.make_evaluation_predictions, make_evaluation_predictions):
        torch.manual_seed(0)
        results.append((list(make(uneven(6, ahead=0), predictor, count)[0]), torch.rand(1)))
    (ours, our_next), (theirs, their_next) = results
    assert_same_draws(ours, theirs)
    assert our_next == their_next
    assert set(unrolled[1:]) == (set() if variant == "counts" else {4, 2})


@functools.cache
def whole(kind, count):
    predictor = {
        "deepar": network,
        "mixture": lambda: network(**VARIANTS["mixture"]),
        "dropout": lambda: ge.models.MonteCarloDropout(network(), passes=2),
        "ensemble": lambda: EnsemblePredictor([network(), network(distr_output=NormalOutput())]),
    }[kind]()
    return predictor, forecast_many(predictor, uneven(23), range(23), count)


@settings(max_examples=15)
@given(
    st.sampled_from(["deepar", "mixture", "dropout", "ensemble"]),
    st.sampled_from([1, 37, 203, 1003]),
    st.lists(st.integers(0, 22), min_size=1, max_size=10),
)
def test_no_digit_depends_on_the_other_series(kind, count, rows):
    (predictor, expected), entries = whole(kind, count), uneven(23)
    for row, forecast in zip(rows, forecast_many(predictor, [entries[row] for row in rows], rows, count), strict=True):
        assert len(forecast.samples) == count
        np.testing.assert_array_equal(forecast.samples, expected[row].samples)


@pytest.mark.parametrize("kind", ["dropout", "ensemble"])
def test_a_pool_in_a_batch_draws_what_its_own_predict_does(kind, unrolled):
    predictor, _ = whole(kind, 37)
    unrolled.clear()
    forecasts = forecast_many(predictor, uneven(23), range(23), 37)
    assert unrolled == [20] * 4
    assert_same_draws(forecasts, each_alone(predictor, uneven(23), range(23), 37))


def doubled(function):
    return functools.wraps(function)(lambda *arguments, **options: 2 * function(*arguments, **options))


class Capped(DeepARModel):
    """Differs only on large values, which the self-check does not try."""

    def forward(self, *arguments, **options):
        return super().forward(*arguments, **options).clamp(max=500)


def capped(function):
    return functools.wraps(function)(lambda *arguments, **options: function(*arguments, **options).clamp(max=500))


CHANGES = {
    "subclass": lambda p, net, patch: patch.setattr(net.model, "__class__", Capped),
    "hook": lambda p, net, patch: net.register_forward_hook(lambda _, inputs, paths: paths.clamp(max=500)),
    "inner hook": lambda p, net, patch: net.model.rnn.register_forward_pre_hook(lambda _, x: (x[0] + 1, *x[1:])),
    "patched object": lambda p, net, patch: setattr(net.model, "forward", capped(net.model.forward)),
    "patched class": lambda p, net, patch: patch.setattr(DeepARModel, "forward", capped(DeepARModel.forward)),
    "patched law": lambda p, net, patch: patch.setattr(StudentT, "sample", doubled(StudentT.sample)),
    "patched output": lambda p, net, patch: patch.setattr(
        StudentTOutput, "distribution", lambda self, arguments, scale: torch.distributions.Normal(arguments[1], scale)
    ),
    "output transform": lambda p, net, patch: setattr(p, "output_transform", lambda batch, paths: paths + 1),
    "switch": lambda p, net, patch: patch.setenv("GLUONTS_EVAL_FAST", "0"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_network_runs_its_own_code(change, monkeypatch):
    predictor, entries = network(), uneven(5)[-1:]
    assert has_sampler(lean(predictor))
    CHANGES[change](predictor, predictor.prediction_net, monkeypatch)
    assert not has_sampler(lean(predictor))
    [ours], [theirs] = forecast_many(predictor, entries, [0], 21), each_alone(predictor, entries, [0], 21)
    np.testing.assert_array_equal(ours.samples, theirs.samples)


def test_mixed_precision_runs_the_stock_network():
    with torch.autocast("cpu"):
        assert not has_sampler(lean(network()))


def test_loading_a_transformers_model_leaves_the_sampler_on(monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "smart_apply", lambda self, function: self, raising=False)
    assert has_sampler(lean(network()))


@pytest.mark.parametrize("name", ["lagged_sequence_values", "unsqueeze_expand"])
def test_the_self_check_notices_a_release_that_works_otherwise(name, monkeypatch):
    # The first changes the stock loop's inputs; the second only the encoder, which the sampler shares.
    stock = getattr(module, name)
    monkeypatch.setattr(module, name, doubled(stock))
    assert has_sampler(lean(network())) == (name == "unsqueeze_expand")


def test_it_can_be_switched_off_for_one_call(unrolled):
    assert len(list(ge.make_evaluation_predictions(uneven(2), network(), fast=False)[0])) == 2
    assert not unrolled


def test_a_forecast_that_is_not_a_number_is_named():
    entries = uneven(3)
    entries[1]["feat_dynamic_real"][0, -1] = np.nan
    with pytest.raises(ge.InputError, match=r"series 1 from 2024-02-07 13:00 is not a number"):
        forecast_many(network(num_feat_dynamic_real=1), entries, range(3), 5)
