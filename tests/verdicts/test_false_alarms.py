"""Small versions of the studies in benchmarks/, with bounds that allow for their fewer runs."""

import numpy as np
import pytest

from benchmarks import calibration, uneven
from benchmarks.designs import Design


@pytest.mark.slow
@pytest.mark.parametrize("design", [Design(30, 24), Design(120, 6, levels=True), Design(240, 1, levels=True)], ids=str)
def test_a_calibrated_forecaster_is_rarely_flagged(design):
    *tests, faults, faults_or_warnings = calibration.false_alarms(design, 100)
    assert 0 < np.nanmax(tests) <= 0.11
    assert (faults <= 0.04, faults_or_warnings <= 0.13) == (True, True)


@pytest.mark.parametrize("fault", calibration.KNOWN_FAULTS)
def test_faults_are_named_rightly(fault):
    assert calibration.named_rightly(fault, 5) == 1


@pytest.mark.slow
def test_one_bad_series_in_twenty_can_be_named_in_thirty_windows():
    named, blamed = uneven.naming(30, 20)
    assert (named >= 0.15, blamed) == (True, 0)


def test_each_kind_of_fault_is_found():
    assert calibration.power(Design(90, 24), 2).tolist() == [1, 1, 1, 1]
