"""Other libraries' models, and the long tables that they are used with."""

import numpy as np
import pytest

import gluonts_eval as ge
from tests.helpers import assert_same_forecasts, entries, returns

WINDOWS = {"prediction_length": 4, "windows": 3, "progress": False}


def test_a_long_table_gives_the_backtest_of_a_wide_one():
    wide = returns()
    long = wide.rename_axis("ds").reset_index().melt("ds", var_name="unique_id", value_name="y")
    model = {"ewma": ge.models.Ewma(4)}
    shuffled = long.sample(frac=1, random_state=0).sort_values("unique_id")
    assert_same_forecasts(ge.backtest(model, shuffled, **WINDOWS), ge.backtest(model, wide, **WINDOWS))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["amazon/chronos-bolt-tiny", "amazon/chronos-2"])
def test_chronos_gives_its_pipelines_quantiles(name):
    import torch
    from chronos import BaseChronosPipeline

    pipeline, entry = BaseChronosPipeline.from_pretrained(name), entries()[0]
    forecast = next(ge.models.Chronos(4, name).predict([entry]))
    theirs, _ = pipeline.predict_quantiles([torch.tensor(entry["target"]).float()], 4, quantile_levels=[0.1, 0.9])
    ours = np.c_[forecast.quantile(0.1), forecast.quantile(0.9)]
    np.testing.assert_allclose(ours, theirs[0].numpy().reshape(4, 2), rtol=1e-5)
    assert forecast.start_date == entry["start"] + len(entry["target"])
    with pytest.raises(ge.InputError, match=r"ge\.models\.Chronos"):
        ge.backtest({"bare": pipeline}, returns(), **WINDOWS)


@pytest.mark.slow
def test_a_chronos_that_samples_gives_seeded_paths():
    from chronos import ChronosConfig, ChronosModel, ChronosPipeline
    from transformers import T5Config, T5ForConditionalGeneration

    tokens = {"n_tokens": 64, "n_special_tokens": 2, "pad_token_id": 0, "eos_token_id": 1, "use_eos_token": True}
    sampling = {"num_samples": 20, "temperature": 1.0, "top_k": 50, "top_p": 1.0}
    config = ChronosConfig(
        "MeanScaleUniformBins", {"low_limit": -5, "high_limit": 5}, 32, 4, model_type="seq2seq", **tokens, **sampling
    )
    sizes = {"vocab_size": 64, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    network = T5ForConditionalGeneration(T5Config(**sizes, decoder_start_token_id=0)).eval()
    model = ge.models.Chronos(4, ChronosPipeline(config.create_tokenizer(), ChronosModel(config, network)))
    first, again = (ge.backtest({"t5": model}, returns(), num_samples=7, **WINDOWS) for _ in range(2))
    assert (first.forms["t5"].width, first.forms["t5"].paths) == (7, True)
    assert_same_forecasts(first, again)


@pytest.mark.slow
def test_a_run_with_chronos_is_stored_and_forecast(tmp_path):
    ge.backtest({"chronos": ge.models.Chronos(4)}, returns()[:300], out=tmp_path, **WINDOWS)
    bands = ge.forecast(tmp_path, returns(), level=0.8).table
    assert (bands["low"] < bands["high"]).all()
    assert ge.load(tmp_path).windows > 3


@pytest.mark.slow
def test_a_bare_statsforecast_model_is_told_the_line_that_works():
    from gluonts.ext.statsforecast import AutoETSPredictor
    from statsforecast.models import AutoETS

    with pytest.raises(ge.InputError, match="AutoETSPredictor"):
        ge.backtest({"ets": AutoETS()}, returns(), **WINDOWS)
    panel = ge.backtest({"ets": AutoETSPredictor(4, quantile_levels=[0.1, 0.5, 0.9])}, returns(), **WINDOWS)
    assert panel.forms["ets"].levels == (0.1, 0.5, 0.9)
