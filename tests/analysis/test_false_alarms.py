"""Small versions of the studies in benchmarks/, with bounds that allow for their fewer runs."""

import pytest

from benchmarks import calibration
from benchmarks.designs import Design


@pytest.mark.parametrize("design", [Design(30, 24), Design(120, 6, levels=True), Design(240, 1, levels=True)], ids=str)
def test_a_calibrated_forecaster_is_rarely_flagged(design):
    [rates] = calibration.false_alarms(design, 400, samples=[100])
    assert 0 < rates.max() < 0.095


@pytest.mark.parametrize("fault", calibration.FAULTS)
def test_faults_are_named_rightly(fault):
    assert calibration.named_rightly(fault, 100, samples=[100])[0] >= 0.9


def test_the_same_through_evaluate_on_whole_paths():
    assert calibration.end_to_end(Design(30, 24), 40, 100).max() <= 0.15
