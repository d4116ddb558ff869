import gluonts
import numpy as np
import properscoring
import pytest
from gluonts.dataset.split import split
from gluonts.ev.metrics import MSE
from gluonts.model import evaluate_forecasts, evaluate_model
from gluonts.model.forecast import SampleForecast

import gluonts_eval as ge
from tests.helpers import START, entries


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((7, 3), axis) for axis in (None, 0, 1, ())] + [((7, 2, 3), axis) for axis in (None, 0, 1, 2, (0, 2))],
)
def test_every_axis_matches_properscoring_and_skips_masked_labels(shape, axis, rng):
    targets, x = rng.normal(size=(*shape[:-1], 9)), rng.normal(size=(*shape, 19))
    targets[1, ..., -1] = np.nan
    test_data = split([{"start": START, "target": target} for target in targets], offset=-3)[1].generate_instances(3)
    forecasts, y = [SampleForecast(own.T, START + 6, str(n)) for n, own in enumerate(x)], targets[..., -3:]
    metrics = [ge.ev.CRPS(), ge.ev.IntervalCoverage(0.9)]
    table = evaluate_forecasts(forecasts, test_data=test_data, metrics=metrics, axis=axis, batch_size=3)
    inside = (x.min(axis=-1) <= y) & (y <= x.max(axis=-1))
    for name, cells in {"CRPS": properscoring.crps_ensemble(y, x), "IntervalCoverage[0.9]": inside}.items():
        expected = np.ma.masked_array(cells.astype(float), np.isnan(y)).mean(axis=axis).ravel()
        np.testing.assert_allclose(table[name].to_numpy()[~np.ma.getmaskarray(expected)], np.ma.compressed(expected))


def test_our_metrics_work_in_gluonts_own_evaluate_model():
    test_data = split(entries(), offset=-4)[1].generate_instances(4)
    table = evaluate_model(ge.models.Ewma(4), test_data=test_data, metrics=[MSE(), ge.ev.CRPS(), ge.ev.CRPS(fair=True)])
    assert 0 < table["CRPS_fair"].iloc[0] < table["CRPS"].iloc[0]


@pytest.mark.skipif(gluonts.__version__ < "0.15", reason="without batches, a metric never sees the other windows")
def test_a_lone_forecast_is_not_broadcast():
    test_data = split(entries(), offset=-4)[1].generate_instances(4)
    with pytest.raises(ge.InputError, match="2 windows"):
        evaluate_forecasts([SampleForecast(np.zeros((5, 4)), START + 396)], test_data=test_data, metrics=[ge.ev.CRPS()])
