import json

import numpy as np
import pytest

import gluonts_eval as ge
from gluonts_eval.recalibration.methods import METHODS
from tests.helpers import entries, returns

RUN = {"prediction_length": 4, "num_samples": 60, "progress": False, "is_return": True}


@pytest.fixture(scope="module")
def panel():
    return ge.backtest({"m": ge.models.Ewma(4)}, returns(), windows=60, **RUN)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("by", [None, "regime"])
def test_live_forecasts_are_what_recalibrate_would_give(panel, method, by, tmp_path):
    ge.Calibrator.fit(panel.select(end=panel.origins[-2]), method=method, by=by).save(tmp_path / "repair.json")
    json.loads((tmp_path / "repair.json").read_text(), parse_constant=pytest.fail)
    predictor = ge.Calibrator.load(tmp_path / "repair.json").wrap(ge.models.Ewma(4))
    live = ge.backtest({"m": predictor}, returns(), windows=1, **RUN)
    rolled = ge.recalibrate(panel, method=method, by=by).select(start=panel.origins[-1])
    np.testing.assert_allclose(
        live.quantiles("m", [0.05, 0.5, 0.95]), rolled.quantiles("m", [0.05, 0.5, 0.95]), rtol=1e-5
    )


def test_what_does_not_fit_is_refused(panel, tmp_path):
    calibrator = ge.Calibrator.fit(panel, method="temperature")
    with pytest.raises(ge.InputError, match="fitted on 4 steps"):
        calibrator.wrap(ge.models.Ewma(5))
    daily = [entry | {"start": entry["start"].asfreq("D")} for entry in entries()]
    with pytest.raises(ge.InputError, match="in steps of D"):
        list(calibrator.wrap(ge.models.Ewma(4)).predict(daily))
    own = ge.Calibrator.fit(panel.with_regimes(np.arange(120) % 2), method="temperature", by="regime")
    with pytest.raises(ge.InputError, match='under "regime"'):
        list(own.wrap(ge.models.Ewma(4)).predict(entries()))
    (tmp_path / "notes.json").write_text("{}")
    for use in (calibrator.save, ge.Calibrator.load):
        with pytest.raises(ge.InputError, match="not a calibrator"):
            use(tmp_path / "notes.json")
