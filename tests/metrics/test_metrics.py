import numpy as np
import pandas as pd
import pytest
import torch
from gluonts.dataset.split import split
from gluonts.ev import metrics as stock
from gluonts.evaluation import MultivariateEvaluator
from gluonts.model import evaluate_forecasts
from gluonts.model.forecast import QuantileForecast, SampleForecast
from gluonts.torch.model.forecast import DistributionForecast
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtri

import gluonts_eval as ge
from gluonts_eval.analysis import score
from gluonts_eval.metrics.builtin import DECILES, REGISTRY, VENTILES
from tests.helpers import SHARED, START, close, gaussian_panel, panel_of, series

STOCK = {
    "mase": stock.MASE(),
    "wql": stock.MeanWeightedSumQuantileLoss(DECILES),
    "msis": stock.MSIS(),
    "smape": stock.SMAPE(),
    "mape": stock.MAPE(),
    "nd": stock.ND(),
    "nrmse": stock.NRMSE(),
}


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from([7, 20, 100, "quantiles"]), st.sampled_from([None, 3]), st.booleans())
def test_the_fields_metrics_equal_gluonts(seed, kind, season, is_return):
    rng = np.random.default_rng(seed)
    targets = rng.poisson(2, (4, 60)) * np.array([1.0, 100, 0.01, 1])[:, None]
    targets[3, :50], targets[0, -2] = 5, np.nan
    data = [{"item_id": str(n), "start": START, "target": row} for n, row in enumerate(targets)]
    test = split(data, offset=-10)[1].generate_instances(5, windows=2)
    forecasts = []
    for label in test.label:
        if kind == "quantiles":
            forecasts.append(
                QuantileForecast(np.sort(rng.normal(2, 1, (9, 5)), 0), label["start"], list(map(str, DECILES)))
            )
        else:
            forecasts.append(SampleForecast(rng.poisson(0.7, (kind, 5)).astype(float), label["start"]))
    with np.errstate(all="ignore"):
        theirs = evaluate_forecasts(forecasts, test_data=test, metrics=list(STOCK.values()), seasonality=season)
    # Deciles have no mean and no 95% interval.
    names = [name for name in STOCK if kind != "quantiles" or name not in ("msis", "nrmse")]
    result = ge.score(ge.Panel.from_gluonts(test, forecasts, season=season, is_return=is_return), metrics=names)
    assert result.table.loc[0, names].tolist() == close(
        theirs.set_axis(list(STOCK), axis=1).iloc[0][names].tolist(), 1e-6
    )
    assert "MASE leaves out 5 of 39 outcomes" in " ".join(result.summary)
    assert f"season of {season or 24}" in " ".join(result.summary)


@pytest.mark.skipif(not (SHARED / "benchmark-data").is_dir(), reason="M4 is not redistributed")
def test_the_published_figures_of_m4_hourly():
    """statsforecast's seasonal naive: Gaussian, with the variance of the seasonal changes for each season ahead."""
    table = pd.read_parquet(SHARED / "benchmark-data" / "m4_hourly.parquet")
    actuals, forecasts = [], []
    for _, values in table.groupby("item_id", sort=False)["value"]:
        past = values.to_numpy()[:-48]
        spread = np.sqrt(np.mean((past[24:] - past[:-24]) ** 2) * (np.arange(48) // 24 + 1))
        actuals.append(series(values))
        quantiles = np.tile(past[-24:], 2) + ndtri(DECILES)[:, None] * spread
        forecasts.append(QuantileForecast(quantiles, START + len(past), list(map(str, DECILES))))
    row = ge.score(ge.Panel.from_gluonts(actuals, forecasts), metrics=["mase", "wql"]).table.iloc[0]
    assert row[["mase", "wql"]].tolist() == pytest.approx([1.193210, 0.037573], abs=2e-6)
    assert ge.Evaluator(num_workers=0)(actuals, forecasts)[0]["MSIS"] == pytest.approx(9.229227, abs=2e-6)


def test_rmsse_and_the_log_score_match_their_definitions(rng):
    y = series(rng.normal(size=40).cumsum())
    law = torch.distributions.StudentT(4.0, torch.tensor([0.0, 1, 2]), 3.0)
    draws = SampleForecast(rng.normal(size=(50, 3)), y.index[-3])
    panel = ge.Panel.from_gluonts([y], {"t": [DistributionForecast(law, y.index[-3])], "draws": [draws]}, season=1)
    result = ge.score(panel, metrics=["rmsse", "log_score"])
    squared = np.mean((y[-3:] - [0, 1, 2]) ** 2) / np.mean(np.diff(y[:-3]) ** 2)
    log_score = -law.log_prob(torch.tensor(y[-3:].to_numpy())).mean()
    assert result.table.loc[0, ["rmsse", "log_score"]].tolist() == close([np.sqrt(squared), log_score], 1e-6)
    assert np.isnan(result.table["log_score"][1])
    assert "log score needs a density, which draws does not give." in result.summary
    with pytest.raises(ge.InputError, match="needs a density"):
        ge.compare(panel, loss="log_score")


def test_the_normalised_crps_sum_is_that_of_the_papers(rng):
    frames = [pd.DataFrame(rng.normal(3, 1, (30, 4)), pd.period_range(START, periods=30)) for _ in range(3)]
    forecasts = [SampleForecast(rng.normal(3, 1, (50, 5, 4)), START + 25, str(n)) for n in range(3)]
    theirs, _ = MultivariateEvaluator(VENTILES, target_agg_funcs={"sum": np.sum})(frames, forecasts)
    table = ge.score(ge.Panel.from_gluonts(frames, forecasts), metrics="crps_sum_normalised").table
    assert table["crps_sum_normalised"][0] == close(theirs["m_sum_mean_wQuantileLoss"])


def test_costly_joint_scores_wait_to_be_asked_for(rng, monkeypatch):
    panel = gaussian_panel(rng, (3, 4, 2), options={"joint": True})
    cheap = ge.score(panel).table
    monkeypatch.setattr(score, "CHEAP_PAIRS", 100)
    result = ge.score(panel, metrics="energy")
    assert (result.table["energy"][0], "variogram" in result.table) == (cheap["energy"][0], False)
    assert "Left out as slow on a panel of this size: variogram" in " ".join(result.summary)


@pytest.mark.parametrize("name", sorted(set(REGISTRY) - {"log_score", "crps", "bias"}))
def test_every_metric_is_compared_on_what_score_gives(name, rng):
    panel = gaussian_panel(
        rng, (2, 12, 3), 40, {"joint": True, "history": rng.normal(size=(2, 30))}, a=(0, 1), b=(1, 1)
    )
    metric = ge.Metric.named(name, **({"below": 0} if "tail" in name else {}))
    row = ge.compare(panel, loss=metric).table.iloc[0]
    assert [row["loss"], row["baseline_loss"]] == close(ge.score(panel, metrics=metric).table[name].tolist())
    assert row["ci_low"] < row["difference"] < row["ci_high"]


@pytest.mark.parametrize("name", ["wql", "nrmse", "rmsse", "smape"])
def test_intervals_of_ratios_and_roots_cover_the_long_run_difference(name, rng):
    """The level drifts, so a ratio's denominator is as uncertain as its numerator."""
    runs, windows = 400, 40
    level = rng.lognormal(0, 0.7, (runs, windows, 1))
    y, sharp = level * rng.gamma(4, 1, (runs, windows, 2)), 4 * level[:, :, None] * np.ones(2)
    history = rng.normal(size=(runs, 2000)) * 4
    panel = panel_of(y, {"a": sharp, "b": 2 * sharp}, history=history, season=1)
    truth = ge.compare(panel, loss=name).table["difference"][0]
    table = ge.compare(panel, loss=name, by="item").table
    assert 0.87 <= ((table["ci_low"] < truth) & (truth < table["ci_high"])).mean() <= 0.985


def test_a_users_metric_reaches_score_compare_and_the_report(rng, tmp_path):
    panel = gaussian_panel(rng, a=(0, 1), b=(1, 1))
    miss = ge.Metric("miss <b>", lambda f: abs(f.mean - f.observed) / f.scale)
    cells = np.abs(panel.samples("a").mean(axis=1) - panel.observed) / panel.cases["scale"].to_numpy()[:, None]
    assert ge.score(panel, metrics=[miss]).table["miss <b>"][0] == close(np.nanmean(cells))
    assert ge.compare(panel, loss=miss).table.loc[0, ["loss", "outcome"]].tolist() == [
        close(np.nanmean(cells)),
        "better",
    ]
    page = ge.report(panel, tmp_path, loss=miss, metrics=miss).read_text()
    assert ("miss &lt;b&gt;" in page, "miss <b>" in page) == (True, False)


def test_a_nan_from_a_users_metric_cannot_improve_a_score(rng):
    panel = gaussian_panel(rng, a=(0, 1), b=(1, 1))
    picky = ge.Metric("picky", lambda f: np.where(f.observed > 2, np.nan, 1.0))
    assert ge.score(panel, metrics=picky).table["picky"].isna().all()
    with pytest.raises(ge.InputError, match="is nan for"):
        ge.compare(panel, loss=picky)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda: "maze", "Choose from"),
        (lambda: ge.Metric.named("mase", below=1), "has no option below"),
        (lambda: ge.Metric("crps", lambda f: f.mean), "another name"),
        (lambda: ge.Metric("flat", lambda f: f.mean[:, 0]), "one loss a cell"),
        (lambda: "energy", "drawn together"),
    ],
)
def test_bad_metrics_are_refused(metric, message, rng):
    with pytest.raises(ge.InputError, match=message):
        ge.score(gaussian_panel(rng), metrics=metric())


def test_bias_is_the_mean_error_and_ranks_nothing(rng):
    observed, paths = rng.normal(size=(2, 30, 3)), rng.normal(size=(2, 30, 50, 3))
    panel = panel_of(observed, {"high": paths + 1, "low": paths - 2})
    scores, error = ge.score(panel, metrics="bias"), paths.mean() - observed.mean()
    assert scores.table["bias"].tolist() == close([error + 1, error - 2])
    assert "textbf" not in scores.to_latex("bias")
    with pytest.raises(ge.InputError, match="cannot rank"):
        ge.compare(panel, loss="bias")
