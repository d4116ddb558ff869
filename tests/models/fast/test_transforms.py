"""Trimming the history must never change what a network is given."""

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts import torch as stock
from gluonts import transform
from gluonts.model.forecast_generator import SampleForecastGenerator
from gluonts.time_feature import hour_of_day, time_features_from_frequency_str
from gluonts.transform.sampler import PredictionSplitSampler
from hypothesis import given
from hypothesis import strategies as st

import gluonts_eval as ge
from gluonts_eval.models.fast.transforms import trimmed
from tests.helpers import START
from tests.models.helpers import uneven, untrained


def splitter(fields=("clock",), kind=transform.InstanceSplitter, **options):
    settings = {"instance_sampler": transform.TestSplitSampler(), "past_length": 10, "future_length": 4} | options
    return kind("target", "is_pad", "start", "forecast_start", time_series_fields=list(fields), **settings)


def assert_same_inputs(chain, names, entries, shortened):
    short = trimmed(chain, names, 2)
    assert (short is not chain) == shortened
    ours, theirs = (list(candidate([dict(entry) for entry in entries], False)) for candidate in (short, chain))
    for one, other in zip(ours, theirs, strict=True):
        for name in {*names, "forecast_start"} & set(other):
            np.testing.assert_array_equal(one[name], other[name], strict=True)


def test_a_splitters_own_field_is_read_where_gluonts_reads_it():
    class LastTick(torch.nn.Module):
        def forward(self, past_clock):
            return past_clock[:, -1, None, None].expand(-1, 2, 4)

    predictor = stock.PyTorchPredictor(
        ["past_clock"], LastTick(), 8, 4, transform.Chain([splitter()]), SampleForecastGenerator()
    )
    data = [{"start": START, "target": np.ones(198), "clock": np.arange(198.0)}]
    panel = ge.backtest({"m": predictor}, data, prediction_length=4, windows=1, num_samples=2, progress=False)
    assert (panel.samples("m") == 193).all()


@pytest.mark.parametrize(
    "estimator",
    [
        stock.DeepAREstimator("h", 4, num_feat_dynamic_real=1),
        stock.DeepAREstimator("h", 4, imputation_method=transform.MeanValueImputation()),
        stock.SimpleFeedForwardEstimator(4),
        stock.TiDEEstimator("h", 4, num_feat_dynamic_real=1),
        stock.PatchTSTEstimator(4, 4, num_feat_dynamic_real=1),
        stock.TemporalFusionTransformerEstimator("h", 4, dynamic_dims=[1], past_dynamic_dims=[1]),
        stock.TemporalFusionTransformerEstimator("h", 4, time_features=[]),
    ],
    ids=type,
)
def test_the_stock_networks_get_the_same_inputs(estimator):
    predictor = untrained(estimator)
    entries = [entry | {"past_feat_dynamic_real": entry["feat_dynamic_real"][:, :-4]} for entry in uneven(3)]
    assert_same_inputs(predictor.input_transform, predictor.input_names, entries, shortened=True)


class Early(transform.InstanceSplitter):
    def _split_instance(self, entry, idx):
        return super()._split_instance(entry, idx - 3)


class Middle(PredictionSplitSampler):
    def __call__(self, ts):
        return np.array([len(ts) // 2])


def patched(step):
    step.transform = lambda data: data | {"clock": np.cumsum(data["clock"])}
    return step


def hours(*features, start="start"):
    return transform.AddTimeFeatures(start, "target", "clock", list(features), 4)


AGE = transform.AddAgeFeature("target", "clock", 4)
# The steps, the network's inputs besides the clock's halves, and whether the history can still be trimmed.
LAYOUTS = {
    "own field": ([splitter()], [], True),
    "time first": ([splitter(output_NTC=False)], [], True),
    "lead time": ([splitter(lead_time=2)], [], True),
    "stacked": ([transform.VstackFeatures("clock", ["clock", "other"]), splitter()], [], True),
    "stacked unread": ([transform.VstackFeatures("unread", ["clock", "other"], False), splitter()], [], True),
    "joined in time": ([transform.VstackFeatures("clock", ["other", "clock"], h_stack=True), splitter()], [], True),
    "renamed": ([transform.RenameFields({"other": "new"}), splitter(["new"])], ["past_new"], True),
    "selected, then aged": ([transform.SelectFields(["start", "target"]), AGE, splitter()], [], True),
    "age of another field": ([transform.AddAgeFeature("other", "clock", 4), splitter()], [], True),
    "own time feature": ([hours(hour_of_day, lambda index: np.arange(len(index))), splitter()], [], True),
    "another start": ([hours(hour_of_day, start="opened"), splitter()], [], True),
    "patched step": ([patched(transform.AsNumpyArray("clock", 1)), splitter()], [], True),
    "whole field": ([splitter()], ["other"], True),
    "whole made field": ([AGE, splitter([])], ["clock"], False),
    "start read": ([splitter()], ["start"], False),
    "constant": ([transform.SetField("clock", np.arange(104.0)), splitter()], [], False),
    "splitter subclass": ([splitter(kind=Early)], [], False),
    "own sampler": ([splitter(instance_sampler=Middle())], [], False),
    "validation sampler": ([splitter(instance_sampler=transform.ValidationSplitSampler(min_future=4))], [], False),
    "long past": ([splitter(instance_sampler=transform.TestSplitSampler(min_past=50))], [], False),
    "step after": ([splitter(), transform.SetField("past_clock", 1)], [], False),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gets_the_same_inputs(layout, rng):
    steps, more, shortened = LAYOUTS[layout]
    entry = {"start": START, "opened": START + 5, "target": rng.normal(size=100)}
    entry |= {"clock": np.arange(104.0), "other": rng.normal(size=104)}
    assert_same_inputs(transform.Chain(steps), ["past_target", "past_clock", "future_clock", *more], [entry], shortened)


FREQUENCIES = st.sampled_from(["s", "15min", "h", "6h", "D", "B", "W-WED", "2W", "M", "3M", "Q"])


@given(st.lists(st.tuples(FREQUENCIES, st.integers(-40_000, 40_000), st.integers(1, 60)), min_size=1, max_size=5))
def test_any_calendar_gets_the_same_features(series):
    entries = [
        {"start": pd.Period(pd.Timestamp("1970") + pd.Timedelta(days=day, hours=day % 24), freq), "target": np.ones(n)}
        for freq, day, n in series
    ]
    entries += [entry | {"start": entry["start"] + 3} for entry in entries[-1:]]
    features = [feature for freq in ("s", "W", "M") for feature in time_features_from_frequency_str(freq)]
    chain = transform.Chain([hours(*features), splitter()])
    assert_same_inputs(chain, ["past_clock", "future_clock"], entries, shortened=True)
