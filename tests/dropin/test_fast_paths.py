"""The Evaluator's short cuts give what the long way does."""

import numpy as np
import pandas as pd
import pytest
from gluonts.dataset.split import split
from gluonts.model.forecast import QuantileForecast, SampleForecast
from hypothesis import given, settings
from hypothesis import strategies as st

import gluonts_eval as ge
from gluonts_eval.dropin import blocks, histories
from gluonts_eval.panel.cases import PAST_COLUMNS, describe_past
from gluonts_eval.readers.gluonts import pairing
from tests.helpers import START, entries, last_window, series

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def forecasts_for(test_data, rng):
    return [SampleForecast(rng.normal(size=(9, len(each["target"]))), each["start"]) for each in test_data.label]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    season=st.integers(1, 12),
    gaps=st.sampled_from([0, 0.3, 0.9]),
    max_history=st.sampled_from([None, 9]),
)
def test_a_test_data_gives_what_its_frames_give_and_the_panels_seasonal_error(seed, season, gaps, max_history):
    rng = np.random.default_rng(seed)
    targets = np.where(rng.random((2, 30)) < gaps, np.nan, rng.normal(size=(2, 30)))
    template = split([{"start": START, "target": target} for target in targets], offset=max_history or 1)[1]
    test_data = template.generate_instances(2, windows=7, distance=3, max_history=max_history)
    forecasts, evaluator = forecasts_for(test_data, rng), ge.Evaluator(seasonality=season)
    items = evaluator(test_data, forecasts)[1]
    pasts = [each["target"] for each in test_data.input]
    described = np.concatenate([describe_past(past, np.array([len(past)]), season, False) for past in pasts])
    np.testing.assert_allclose(items["seasonal_error"], described[:, PAST_COLUMNS.index("seasonal_error")])
    pairs = zip(pasts, test_data.label, strict=True)
    frames = [series(np.r_[past, label["target"]], label["start"] - len(past)) for past, label in pairs]
    pd.testing.assert_frame_equal(items, evaluator(frames, forecasts)[1], rtol=1e-12)


def test_a_test_data_is_never_expanded_into_frames(rng, monkeypatch):
    monkeypatch.setattr(pairing, "_joined", None)
    test_data = split(entries(), offset=-12)[1].generate_instances(4, windows=3)
    forecasts = forecasts_for(test_data, rng)
    panel = ge.Panel.from_gluonts(test_data, forecasts)
    assert ge.Evaluator()(test_data, forecasts)[0]["CRPS"] == pytest.approx(ge.score(panel).table["crps"][0])


@pytest.mark.parametrize("freq", ["h", "2h"])
def test_a_long_index_is_checked_for_gaps_and_order(freq, rng):
    frame = series(rng.normal(size=pairing.SHORT_INDEX + 9), pd.Period("2024", freq))
    forecasts, rows = [last_window(frame, np.zeros((2, 3)))], np.arange(len(frame))
    rows[[5, 70]] = 70, 5
    for variant in (frame.iloc[rows], frame.drop(frame.index[5])):
        expected = ge.Evaluator()([variant.reindex(frame.index)], forecasts)[1]
        pd.testing.assert_frame_equal(ge.Evaluator()([variant], forecasts)[1], expected)


def test_history_within_the_lead_time_was_not_known():
    actuals = [series([np.nan, np.nan, 1, 2, 50]), series([1.0, 2, 3, 4, 5])]
    for frame in actuals:
        frame.attrs["lead_time"] = 2
    forecasts = [last_window(frame, [[6.0]]) for frame in actuals]
    assert ge.Evaluator()(actuals, forecasts)[0]["CRPS"] == 1
    assert len(ge.Panel.from_gluonts(actuals, forecasts)) == 1


@pytest.mark.parametrize("workers", [0, 2, 9])
def test_blocks_threads_and_a_reused_buffer_change_nothing(workers, rng, monkeypatch):
    actuals = [series(rng.normal(size=9)) for _ in range(40)]
    draws = rng.normal(size=(40, 3, 2))

    def forecasts(buffers):
        for number, buffer in enumerate(buffers):
            buffer[:] = draws[number]
            keys = ["0.1", "0.5", "0.9"] if number % 2 else ["0.5", "0.9", "0.1"]
            yield QuantileForecast(buffer, START + 7, keys) if number % 3 == 0 else SampleForecast(buffer, START + 7)

    expected = ge.Evaluator(num_workers=0)(actuals, forecasts(np.empty_like(draws)))[1]
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 18)
    monkeypatch.setattr(histories, "BUFFER_VALUES", 5)
    found = ge.Evaluator(num_workers=workers)(actuals, forecasts([np.empty((3, 2))] * 40))[1]
    pd.testing.assert_frame_equal(found, expected, rtol=1e-12)
