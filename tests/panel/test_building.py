import numpy as np
import pandas as pd
import properscoring
import pytest
import torch
from gluonts.dataset.split import split
from gluonts.model.forecast import Forecast, QuantileForecast, SampleForecast
from gluonts.torch.distributions import AffineTransformed
from gluonts.torch.model.forecast import DistributionForecast

import gluonts_eval as ge
from tests.helpers import START, close, entries, last_window, panel_of, series


@pytest.fixture
def three(rng):
    """Series of different lengths and end dates, with a forecast each."""
    actuals = [series(rng.normal(size=length), START + shift) for length, shift in [(30, 0), (50, 7), (12, 100)]]
    return actuals, [
        last_window(frame, rng.normal(size=(20, 4)), name) for frame, name in zip(actuals, "abc", strict=True)
    ]


def test_series_with_different_end_dates(three):
    actuals, forecasts = three
    panel = ge.Panel.from_gluonts(iter(actuals), iter(forecasts))
    assert panel.cases.index.tolist() == [(f.item_id, f.start_date) for f in forecasts]
    np.testing.assert_array_equal(panel.observed, [frame[-4:] for frame in actuals])
    np.testing.assert_array_equal(panel.samples("model"), [f.samples for f in forecasts])


def test_horizons_may_differ_without_counting_as_missing(three, rng):
    actuals, forecasts = three
    forecasts[1] = last_window(actuals[1], rng.normal(size=(20, 2)), "b")
    table = ge.score(ge.Panel.from_gluonts(actuals, forecasts), by="horizon").table
    assert (list(table["n"]), table["n_missing"].sum()) == ([3, 3, 2, 2], 0)


def test_a_missing_forecast_is_refused_with_both_counts(three):
    actuals, forecasts = three
    with pytest.raises(ge.InputError, match="2 forecasts for 3 series"):
        ge.Panel.from_gluonts(actuals, forecasts[::2])


def test_models_in_different_orders_are_refused_at_the_first_mismatch(three):
    actuals, forecasts = three
    with pytest.raises(ge.InputError, match=r'Forecast 1 of model "y" is for c at .* "x" is for b at'):
        ge.Panel.from_gluonts(actuals, {"x": forecasts, "y": [forecasts[n] for n in (0, 2, 1)]})


def test_swapped_arguments_and_foreign_dates_are_named(three):
    actuals, forecasts = three
    with pytest.raises(ge.InputError, match="series come first"):
        ge.Panel.from_gluonts(forecasts, actuals)
    with pytest.raises(ge.InputError, match="forecast for series a covers"):
        ge.Panel.from_gluonts(actuals[::-1], forecasts)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_broken_forecast_is_refused_by_name(three, bad):
    actuals, forecasts = three
    forecasts[1].samples[3, 2] = bad
    with pytest.raises(ge.InputError, match=r"for b at .*, step 3"):
        ge.Panel.from_gluonts(actuals, forecasts)


def test_an_empty_history_is_named_and_left_out_for_all_models(three):
    actuals, forecasts = three
    actuals[1].iloc[:-4] = np.nan
    panel = ge.Panel.from_gluonts(actuals, {"x": forecasts, "y": forecasts})
    assert panel.items == ("a", "c")
    assert "1 forecast left out: no recent observed history to forecast from (b)." in ge.score(panel).summary


@pytest.mark.parametrize("named", [True, False])
def test_rolling_windows_of_a_test_data_belong_to_their_series(named):
    data = [entry if named else entry | {"item_id": None} for entry in entries()]
    test_data = split(data, offset=-12)[1].generate_instances(4, windows=5, distance=2, max_history=50)
    panel = ge.Panel.from_gluonts(test_data, ge.models.Ewma(4).predict(test_data.input))
    assert (len(panel.items), panel.windows, panel.overlap) == (2, 5, 2)


def test_crossed_quantiles_are_sorted_and_counted():
    frame = series([1.0, 2, 3, 4])
    forecast = QuantileForecast(np.array([[9.0, 9], [5, 1], [2, 2]]), frame.index[2], ["0.9", "0.10", "p50"])
    panel = ge.Panel.from_gluonts([frame], [forecast])
    assert panel.quantiles("model", [0.1, 0.5, 0.9])[0].T.tolist() == [[2, 5, 9], [1, 2, 9]]
    assert "crossed in 1 cells" in repr(panel)


def test_distributions_are_scored_in_closed_form_or_by_fixed_draws():
    frame, ones = series([0.0, 1, 2]), torch.ones(2)
    normal = AffineTransformed(torch.distributions.Normal(0 * ones, ones), 3.0, 2.0)
    laws = {
        "normal": normal,
        "gamma": torch.distributions.Gamma(ones, ones),
        "counts": torch.distributions.Poisson(ones),
    }
    state = torch.get_rng_state()
    panel = ge.Panel.from_gluonts(
        [frame], {name: [DistributionForecast(law, frame.index[1])] for name, law in laws.items()}
    )
    crps = ge.score(panel).table["crps_fair"]
    assert crps[0] == close(properscoring.crps_gaussian(np.array([1, 2]), 3, 2).mean())
    assert crps[1] == pytest.approx(np.mean([y + 2 * np.exp(-y) - 1.5 for y in (1, 2)]), rel=0.1)
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(ge.InputError, match="not paths"):
        panel.select(models="gamma").cumulative()


def test_a_forecast_that_only_has_quantiles():
    class Uniform(Forecast):
        start_date, item_id, prediction_length = START + 1, None, 1

        def quantile(self, level):
            return np.array([level])

    assert ge.score(ge.Panel.from_gluonts([series([0, 0.5])], [Uniform()])).table["crps"][0] == pytest.approx(
        1 / 12, abs=1e-4
    )


def test_dimensions_become_items_with_joint_paths(rng):
    frame = pd.DataFrame(rng.normal(size=(9, 2)), pd.period_range(START, periods=9))
    forecast = last_window(frame, rng.normal(size=(5, 3, 2)), "pair")
    panel = ge.Panel.from_gluonts([frame], [forecast])
    assert (panel.items, panel.forms["model"].joint) == (("pair/0", "pair/1"), True)
    np.testing.assert_array_equal(panel.samples("model")[1], forecast.samples[..., 1])


@pytest.mark.parametrize("zone", ["Europe/Amsterdam", "Asia/Tokyo"])
def test_zones_are_converted_to_utc(zone):
    times = pd.date_range("2023-10-28", periods=48, freq="h", tz="UTC")
    frame = pd.Series(np.arange(48.0), times.tz_convert(zone))
    panel = ge.Panel.from_gluonts([frame], [SampleForecast(np.zeros((1, 2)), pd.Period("2023-10-29 06:00", "h"))])
    assert panel.observed.tolist() == [[30, 31]]


def test_a_forecast_made_in_local_time_is_not_shifted_silently():
    frame = pd.Series(np.arange(48.0), pd.date_range("2024-01-01", periods=48, freq="h", tz="America/New_York"))
    with pytest.raises(ge.InputError, match="tz_convert"):
        ge.Panel.from_gluonts([frame], [SampleForecast(np.zeros((1, 2)), pd.Period("2024-01-02 22:00", "h"))])


def test_the_past_of_a_case_holds_nothing_from_its_origin_on(rng):
    y, x = rng.normal(size=(1, 30, 4)), np.zeros((1, 30, 1, 4))
    changed = y.copy()
    changed[0][np.arange(30)[:, None] + np.arange(4) >= 20] *= 9
    before, after = (panel_of(values, {"m": x}, stride=1).cases for values in (y, changed))
    pd.testing.assert_frame_equal(before[:21], after[:21])
    assert before["scale"].iloc[21] != after["scale"].iloc[21]


def test_a_panel_never_changes(rng):
    y, x = rng.normal(size=(1, 3, 1)), rng.normal(size=(1, 3, 5, 1))
    panel = panel_of(y, {"m": x})
    before = ge.score(panel).table
    y[:], x[:] = 0, 0
    pd.testing.assert_frame_equal(before, ge.score(panel).table)
    for array in (panel.observed, panel.samples("m")):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"samples": {"m": np.zeros((2, 3, 4, 5))}}, "expected .item, origin, sample, horizon"),
        ({"origins": pd.date_range("2024", periods=3)}, "PeriodIndex"),
        ({"origins": pd.PeriodIndex([START] * 3)}, "two forecasts for 0 at"),
        ({"items": ["a"]}, "one name each"),
        ({"observed": np.full((2, 3, 4), np.nan)}, "Every outcome is missing"),
        ({"samples": {}}, "at least one model"),
        ({"levels": {"m": [0.5]}}, "5 quantiles but 1 levels"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    good = {
        "observed": np.zeros((2, 3, 4)),
        "samples": {"m": np.zeros((2, 3, 5, 4))},
        "origins": pd.period_range(START, periods=3),
    }
    with pytest.raises(ge.InputError, match=message):
        ge.Panel.from_arrays(**good | change)


@pytest.mark.parametrize(
    ("freq", "stride", "overlap"), [("h", 24, 1), ("h", 25, 1), ("h", 6, 4), ("15min", 7, 4), ("D", 1, 24)]
)
def test_it_knows_how_its_windows_overlap(freq, stride, overlap):
    origins = pd.period_range("2024", periods=60 * stride, freq=freq)[::stride]
    assert ge.Panel.from_arrays(np.zeros((1, 60, 24)), np.zeros((1, 60, 1, 24)), origins=origins).overlap == overlap


def test_origins_between_the_steps_are_refused_and_not_moved():
    origins = pd.PeriodIndex(["2024-01-01 00:00", "2024-01-01 05:00", "2024-01-01 10:00"], freq="2h")
    with pytest.raises(ge.InputError, match="whole number of steps"):
        ge.Panel.from_arrays(np.ones((1, 3, 2)), {"m": np.ones((1, 3, 5, 2))}, origins=origins)
