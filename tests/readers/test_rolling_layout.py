"""Datasets that repeat each series for each window, and windows without a history."""

import numpy as np
import pandas as pd
import pytest
from gluonts.dataset.split import split
from gluonts.model.forecast import SampleForecast
from hypothesis import given, settings
from hypothesis import strategies as st

import gluonts_eval as ge
from gluonts_eval.readers.gluonts.pairing import merge_rolling, series_of
from tests.helpers import START, last_window, series

STEPS, WINDOWS = 4, 3


def entry(values, start=START, **fields):
    return {"start": start, "target": np.asarray(values, float), **fields}


def uneven(rng):
    """A series, its twin, a late one, and two flat ones of which the second could pass for more of the first."""
    walk = rng.normal(size=40).cumsum()
    return [walk, walk.copy(), np.r_[np.full(34, np.nan), rng.normal(size=6)], np.zeros(40), np.zeros(52)]


def layout(wholes, order, ids, sliding=False):
    places = [(item, window) for item in range(len(wholes)) for window in range(WINDOWS)]
    if order == "by window":
        places.sort(key=lambda place: place[1])
    copies = []
    for number, (item, window) in enumerate(places):
        first, stop = sliding * window * STEPS, len(wholes[item]) - (WINDOWS - 1 - window) * STEPS
        name = {"none": {}, "repeated": {"item_id": f"s{item}"}, "numbered": {"item_id": number}}[ids]
        clock = np.arange(first, stop)[None]
        copies.append(entry(wholes[item][first:stop], START + first, feat_dynamic_real=clock, **name))
    return copies


def panels(dataset):
    """From a TestData, and from frames."""
    test_data = split(dataset, offset=-STEPS)[1].generate_instances(STEPS)
    forecasts = [SampleForecast(np.eye(STEPS), label["start"], label.get("item_id")) for label in test_data.label]
    return [ge.Panel.from_gluonts(actuals, forecasts) for actuals in (test_data, series_of(test_data))]


@pytest.mark.parametrize("sliding", [False, True])
@pytest.mark.parametrize("ids", ["none", "repeated", "numbered"])
@pytest.mark.parametrize("order", ["by window", "by series"])
def test_copies_become_whole_series(rng, order, ids, sliding):
    wholes = uneven(rng)
    dataset = layout(wholes, order, ids, sliding)
    merged = merge_rolling(dataset)
    for found, whole in zip(merged, wholes, strict=True):
        assert found["start"] == START
        np.testing.assert_array_equal(found["target"], whole)
        np.testing.assert_array_equal(found["feat_dynamic_real"], [np.arange(len(whole))])
    names = {str(found.get("item_id", number)) for number, found in enumerate(merged)}
    from_test_data, from_frames = panels(dataset)
    assert set(from_test_data.items) == names
    assert len(from_test_data) == len(dataset) - 2, "the late series has no history in two windows"
    pd.testing.assert_frame_equal(from_test_data.cases, from_frames.cases)


WAVE = np.sin(np.arange(30))
OTHER_DATASETS = {
    "flat": [entry(np.ones(length)) for length in (10, 14, 18, 22)],
    "flat and numbered": [entry(np.ones(10 + 4 * number), item_id=number) for number in range(4)],
    "equal": [entry(WAVE), entry(WAVE)],
    "named apart": [entry(WAVE[:20], item_id="a"), entry(WAVE, item_id="b")],
    "one chance pair": [entry(WAVE[:20]), entry(WAVE), entry(2 * WAVE), entry(3 * WAVE)],
    "other dates": [entry(WAVE[:20]), entry(WAVE, START + 1)],
}


@pytest.mark.parametrize("dataset", OTHER_DATASETS.values(), ids=OTHER_DATASETS)
def test_other_datasets_stay_as_they_are(dataset):
    assert list(map(id, merge_rolling(dataset))) == list(map(id, dataset))
    assert [len(panel.items) for panel in panels(dataset)] == [len(dataset)] * 2


def test_static_features_and_values_keep_series_apart():
    categories = [entry(WAVE[:20], feat_static_cat=[0]), entry(WAVE, feat_static_cat=[1])]
    one_id = [entry(WAVE[:20], item_id="x"), entry(-WAVE, item_id="x")]
    assert [len(merge_rolling(dataset)) for dataset in (categories, one_id, [])] == [2, 2, 0]


def test_a_short_series_may_have_fewer_windows():
    dataset = [entry(scale * WAVE[:stop]) for scale, stops in [(1, (22, 26, 30)), (2, (26, 30))] for stop in stops]
    assert [len(found["target"]) for found in merge_rolling(dataset)] == [30, 30]


def test_windows_that_share_a_series_are_described_as_each_would_be_alone(rng):
    values = np.where(rng.random((2, 90)) < 0.1, np.nan, rng.normal(size=(2, 90)))
    test_data = split([entry(values, item_id="x")], offset=18)[1].generate_instances(STEPS, windows=6, distance=3)
    frames = list(series_of(test_data))
    forecasts = [last_window(frame, rng.normal(size=(5, STEPS, 2))) for frame in frames]
    alone = [ge.Panel.from_gluonts([frame], [forecast]) for frame, forecast in zip(frames, forecasts, strict=True)]
    together = ge.Panel.from_gluonts(test_data, forecasts)
    columns = ["scale", "volatility"]
    pd.testing.assert_frame_equal(together.cases[columns], pd.concat([panel.cases[columns] for panel in alone]))


def scores(actuals, models, name):
    return ge.score(ge.Panel.from_gluonts(actuals, models)).table.set_index("model").loc[name]


@pytest.mark.parametrize(("level", "gap", "other"), [(3, 1, 0.0), (1e4, 30, 1e-9)], ids=["zero", "tiny"])
def test_a_history_that_ends_on_nan_is_still_a_history(rng, level, gap, other):
    actuals = [series(rng.poisson(level, 60).astype(float)) for _ in range(4)]
    for frame in actuals[:2]:
        frame.iloc[-STEPS - gap : -STEPS] = np.nan
    counts = [last_window(frame, rng.poisson(level, (20, STEPS))) for frame in actuals]
    nothing = [last_window(frame, other * rng.random((20, STEPS))) for frame in actuals]
    both = {"nothing": nothing, "counts": counts}
    assert len(ge.Panel.from_gluonts(actuals, both)) == 4
    for name, forecasts in both.items():
        assert scores(actuals, both, name)["crps"] == pytest.approx(ge.Evaluator()(actuals, forecasts)[0]["CRPS"])


def test_series_that_hold_only_the_outcomes_are_scored():
    frame = series([1.0, 3.0])
    forecasts = [last_window(frame, np.zeros((1, 2)))]
    assert scores([frame], forecasts, "model")["crps"] == ge.Evaluator()([frame], forecasts)[0]["CRPS"] == 2


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    missing=st.lists(st.lists(st.booleans(), min_size=5, max_size=5), min_size=1, max_size=4),
    size=st.sampled_from([0, 1e-10, 1, 1e9]),
    first=st.booleans(),
)
def test_adding_a_model_changes_no_other_models_scores(missing, size, first):
    rng = np.random.default_rng(0)
    gaps = [[False] * 5, *missing]
    actuals = [series(np.where([*gap, False, False], np.nan, rng.poisson(3, 7))) for gap in gaps]
    kept = {"kept": [last_window(frame, rng.poisson(3, (9, 2))) for frame in actuals]}
    added = {"added": [last_window(frame, size * rng.random((9, 2))) for frame in actuals]}
    together = added | kept if first else kept | added
    columns = ["n", "crps", "crps_fair"]
    assert scores(actuals, together, "kept")[columns].tolist() == scores(actuals, kept, "kept")[columns].tolist()
