import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from gluonts_eval.panel import sums


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("unit", [0.1, 0.01, 0.00005])
@pytest.mark.parametrize("summed", ["total", "cumulative"])
def test_sums_of_cents_are_judged_like_sums_of_counts(summed, unit, dtype, rng):
    outcomes, paths = rng.poisson(0.4, (3, 40, 6)), rng.poisson(0.4, (3, 40, 100, 6))
    outcomes[0] -= 1
    paths[0] -= 1
    origins = pd.period_range("2020", periods=240, freq="D")[::6]

    def held(unit):
        panel = ge.Panel.from_arrays(outcomes * unit, {"a": (paths * unit).astype(dtype)}, origins=origins)
        return ge.coverage(getattr(panel, summed)()).table["coverage_untied"]

    np.testing.assert_allclose(held(unit), held(1.0), atol=1e-9)


def test_a_case_off_the_grid_is_not_rounded(rng):
    values = np.stack([np.full(8, 0.1), np.r_[np.full(7, 0.1), rng.normal()], np.r_[np.full(7, 0.1), np.nan]])
    found = sums.running_sums(values)
    np.testing.assert_array_equal(found[0], np.arange(1, 9) / 10)
    np.testing.assert_array_equal(found[1], values[1].cumsum())
    np.testing.assert_array_equal(found[2], np.r_[np.arange(1, 8) / 10, np.nan])
