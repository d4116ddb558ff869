import numpy as np
import pandas as pd
import pytest
import torch
from gluonts.torch.model.forecast import DistributionForecast
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import ndtri

import gluonts_eval as ge
from tests.helpers import close, drawn, example, gaussian_panel, gaussian_quantiles, panel_of, series


@example("pit_when")
@pytest.mark.slow
def test_bins_match_the_population(inputs, expected):
    outcomes = series(ndtri((np.arange(20_000) + 0.5) / 20_000))
    law = torch.distributions.Normal(torch.full((20_000,), float(inputs["forecast_mean"])), inputs["forecast_sd"])
    panel = ge.Panel.from_gluonts([outcomes], [DistributionForecast(law, outcomes.index[0])])
    result = ge.pit(panel, bins=inputs["bins"])
    assert list(result.histogram["share"]) == pytest.approx(expected["bin_probabilities"], abs=1e-4)
    fine = ge.pit(panel, bins=200).histogram
    assert fine["share"] @ (fine["left"] + fine["right"]) / 2 == pytest.approx(expected["pit_mean"], abs=1e-3)


@given(st.integers(1, 40), st.integers(2, 30))
def test_equally_likely_ranks_are_exactly_flat(samples, bins):
    ladder = np.broadcast_to(np.arange(samples)[:, None], (1, 1, samples, samples + 1))
    histogram = ge.pit(panel_of([[np.arange(samples + 1) - 0.5]], {"m": ladder}), bins=bins).histogram
    assert list(histogram["density"]) == close(np.ones(bins))


def test_counts_give_a_flat_pit_that_is_the_same_on_every_call(rng):
    panel = panel_of(rng.poisson(0.4, (5, 200, 10)), {"m": rng.poisson(0.4, (5, 200, 20, 10))})
    first, second = ge.pit(panel), ge.pit(panel)
    pd.testing.assert_frame_equal(first.histogram, second.histogram)
    assert first.histogram["density"].between(0.9, 1.1).all()
    assert first.table.loc[0, ["diagnosis", "verdict"]].tolist() == ["no fault found", "within tolerance"]


def test_a_missing_outcome_is_not_a_pit_of_zero():
    result = ge.pit(panel_of([[[np.nan, 5]]], {"m": np.zeros((1, 1, 9, 2))}), bins=10)
    assert list(result.histogram["share"]) == close([0] * 9 + [1])


def test_faults_are_named_with_their_size(rng):
    faults = {
        "too high": (0.3, 1),
        "too low": (-0.3, 1),
        "too narrow": (0, 0.7),
        "too wide": (0, 1.4),
        "no fault found": (0, 1),
    }
    table = ge.pit(gaussian_panel(rng, (5, 100, 10), **faults)).table
    assert list(table["diagnosis"]) == list(faults)
    assert list(table["spread_ratio"]) == pytest.approx([1, 1, 0.7, 1.4, 1], rel=0.06)


@pytest.mark.parametrize("spread", [1.134, np.sqrt(3)], ids=["same quartiles", "same variance"])
def test_a_gaussian_forecast_of_heavy_tails_is_not_called_merely_wide(spread, rng):
    panel = panel_of(
        rng.standard_t(3, (5, 120, 24)), {"m": spread * rng.standard_normal((5, 120, 200, 24), np.float32)}
    )
    assert ge.pit(panel).table["diagnosis"][0] == "tails too thin"


def test_quantile_forecasts_get_bins_at_their_own_levels(rng):
    y, levels = rng.normal(size=(5, 100, 5)), [0.1, 0.5, 0.9]
    models = {"good": gaussian_quantiles(y.shape, levels), "narrow": gaussian_quantiles(y.shape, levels, 0.7)}
    result = ge.pit(panel_of(y, models, levels=dict.fromkeys(models, levels)))
    assert list(result.histogram["right"][:4]) == [*levels, 1]
    assert result.histogram["share"][0] == close((y < ndtri(0.1)).mean())
    assert list(result.table["diagnosis"]) == ["no fault found", "too narrow"]


def test_too_little_evidence_is_never_a_clean_bill(rng):
    for shape in [(1, 21, 1), (50, 2, 4), (5, 2, 4)]:
        assert ge.pit(gaussian_panel(rng, shape)).table["status"][0] in ("inconclusive", "not judged")
    assert ge.pit(gaussian_panel(rng, samples=1)).table["diagnosis"][0] == "not judged"


def test_bands_widen_when_cells_repeat_each_other(rng):
    def band(y):
        return (
            ge.pit(panel_of(y, {"m": rng.normal(size=(20, 100, 200, 1))}), bins=5).histogram["band_high"] - 1
        ).mean()

    assert band(np.tile(rng.normal(size=(1, 100, 1)), (20, 1, 1))) > 3 * band(rng.normal(size=(20, 100, 1)))


def test_autocorrelation_and_the_other_plots(rng):
    y = lfilter([0.6], [1, -0.8], rng.normal(size=(2, 400))).repeat(8).reshape(2, 400, 8)
    result = ge.pit(panel_of(y, {"m": rng.normal(size=(2, 400, 50, 8))}), by="horizon")
    assert result.autocorrelation["pit"][0] == pytest.approx(0.78, abs=0.06)
    assert "Steps ahead" in drawn(result.plot())
    assert "Quantile level" in drawn(result.plot_reliability())
    assert "Windows apart" in drawn(result.plot_autocorrelation())
