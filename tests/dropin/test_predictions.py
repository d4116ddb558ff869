import numpy as np
import pandas as pd
import pytest
import torch
from gluonts import evaluation as stock
from gluonts.dataset.split import split

import gluonts_eval as ge
from gluonts_eval.dropin import predictions
from tests.helpers import START, entries


def test_the_same_results_as_gluonts(deepar):
    def results(make, data):
        torch.manual_seed(0)
        return [list(part) for part in make(data, deepar, num_samples=7)]

    ours, theirs = (
        results(ge.make_evaluation_predictions, iter(entries())),
        results(stock.make_evaluation_predictions, entries()),
    )
    for (forecast, frame), (their_forecast, their_frame) in zip(
        zip(*ours, strict=True), zip(*theirs, strict=True), strict=True
    ):
        np.testing.assert_allclose(forecast.samples, their_forecast.samples, rtol=1e-4, atol=1e-6)
        pd.testing.assert_frame_equal(frame, their_frame)
        assert frame.attrs["item_id"] == forecast.item_id


@pytest.mark.parametrize(("stride", "offsets"), [(2, [392, 394, 396]), (None, [388, 392, 396])])
def test_rolling_windows(stride, offsets):
    forecasts, actuals = ge.make_evaluation_predictions(entries(), ge.models.Ewma(4), windows=3, stride=stride)
    assert list(ge.Panel.from_gluonts(actuals, forecasts).origins) == [START + offset for offset in offsets]


def test_a_test_data_is_accepted():
    test_data = split(entries(), offset=-20)[1].generate_instances(4, windows=3)
    forecasts, actuals = ge.make_evaluation_predictions(test_data, ge.models.Ewma(4))
    assert len(ge.Evaluator()(actuals, forecasts)[1]) == 6
    assert (
        len(
            ge.backtest(
                {"m": ge.models.Ewma(4)}, test_data, prediction_length=4, windows=3, stride=4, progress=False
            ).select(end=START + 388)
        )
        == 6
    )


def test_a_series_too_short_is_named():
    forecasts, _ = ge.make_evaluation_predictions(
        [{"start": START, "target": np.ones(2), "item_id": "tiny"}], ge.models.Ewma(3)
    )
    with pytest.raises(ge.InputError, match="tiny has 2 steps, but needs at least 4"):
        list(forecasts)


def test_two_torch_predictors_together_leave_autograd_alone(deepar):
    first, second = (ge.make_evaluation_predictions(entries(), deepar)[0] for _ in range(2))
    assert [torch.is_grad_enabled() for _ in zip(first, second, strict=False)] == [True, True]
    with torch.no_grad():
        second.close()
        assert not torch.is_grad_enabled()
    assert torch.is_grad_enabled()


@pytest.mark.parametrize("progress", [True, False])
def test_a_bar_counts_the_forecasts(progress, capsys, monkeypatch):
    monkeypatch.setattr(predictions, "QUIET_SECONDS", 0)
    assert len(list(ge.make_evaluation_predictions(entries(), ge.models.Ewma(4), windows=3, progress=progress)[0])) == 6
    assert ("0/6" in capsys.readouterr().err) == progress


def test_a_dataset_of_unknown_length_is_accepted():
    class Stream:
        def __iter__(self):
            return iter(entries())

    assert len(list(ge.make_evaluation_predictions(Stream(), ge.models.Ewma(4))[0])) == 2
