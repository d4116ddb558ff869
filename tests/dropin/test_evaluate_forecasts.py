"""`evaluate_forecasts` and `evaluate_model` against GluonTS's own."""

import inspect
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts import model as stock
from gluonts.dataset.split import OffsetSplitter, split
from gluonts.ev import metrics as ev
from gluonts.ev.aggregations import Mean
from gluonts.model.forecast import Forecast, QuantileForecast, SampleForecast
from gluonts.model.trivial.constant import ConstantValuePredictor
from gluonts.torch import DeepAREstimator
from gluonts.torch.distributions import AffineTransformed
from gluonts.torch.distributions.studentT import StudentT
from gluonts.torch.model.forecast import DistributionForecast
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import gluonts_eval as ge
from tests.helpers import START, entries

DECILES = [level / 10 for level in range(1, 10)]
GIFT_EVAL = [ev.MSE("mean"), ev.MSE(0.5), ev.MAE(), ev.MASE(), ev.MAPE(), ev.SMAPE(), ev.MSIS(), ev.RMSE()]
GIFT_EVAL += [ev.NRMSE(), ev.ND(), ev.MeanWeightedSumQuantileLoss(DECILES)]
OTHERS = [ev.SumError("median"), ev.MAECoverage([0.2, 0.9]), ev.AverageMeanScaledQuantileLoss([0.03, 0.6])]
OTHERS += [ev.SumNumMaskedTargetValues(), ge.ev.CRPS(), ge.ev.IntervalCoverage(0.5)]


def spread(axis):
    """A user's metric, which changes what it is given."""

    def cells(data):
        upper = data["p80"]
        upper -= data["0.1"]
        return upper + 0 * data["label"]

    return ev.DirectMetric("spread", cells, Mean(axis=axis))


class Logistic(Forecast):
    def __init__(self, centre, start_date, item_id):
        self.centre, self.start_date, self.item_id = centre, start_date, item_id

    mean = property(lambda self: self.centre)

    def quantile(self, level):
        level = stock.forecast.Quantile.parse(level).value
        return self.centre + np.log(level / (1 - level))


class Shifted(SampleForecast):
    def quantile(self, level):
        return super().quantile(level) + 1


def make_forecast(kind, rng, window):
    shape, start, item = window["target"].T.shape, window["start"], window.get("item_id")
    if kind == "mixed":
        kind = rng.choice(["samples", "quantiles", "normal", "other"])
    if kind in ("samples", "subclass"):
        samples = rng.normal(9, 2, (rng.choice([1, 4, 31]), *shape)).round(1)
        return (Shifted if kind == "subclass" else SampleForecast)(samples, start, item)
    if kind == "quantiles":
        return QuantileForecast(rng.normal(9, 2, (4, *shape)), start, ["0.5", "0.05", "mean", "0.8"], item)
    if kind == "other":
        return Logistic(rng.normal(9, 2, shape), start, item)
    centre = torch.tensor(rng.normal(9, 2, shape))
    laws = {
        "normal": lambda: torch.distributions.Normal(centre, 2.0),
        "t": lambda: AffineTransformed(StudentT(3 + 0 * centre, centre, 1 + 0 * centre), 1.0, 2.0),
        "gumbel": lambda: torch.distributions.Gumbel(centre, 2.0),
    }
    return DistributionForecast(laws[kind](), start, item)


def make_test_data(rng, freq, dimensions, gaps, named, **windows):
    dataset = []
    for number in range(3):
        target = rng.uniform(5, 13, (*dimensions, 9 + rng.choice([2, 3, 12, 24, 50]))).round(1)
        spoilt = rng.random(target.shape) < gaps
        target[spoilt] = rng.choice([np.nan, np.inf, 0], spoilt.sum())
        if number == 1 and gaps:
            target[..., :-6] = 7
        name = {"item_id": f"s{number}"} if named else {}
        dataset.append({"start": pd.Period("2020-01-06", freq) + number, "target": target, **name})
    return split(dataset, offset=-9)[1].generate_instances(3, **windows)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=60, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    seed=st.integers(0, 10**6),
    freq=st.sampled_from(["h", "2h", "D", "M"]),
    kind=st.sampled_from(["samples"] * 2 + ["quantiles"] * 2 + ["normal", "t", "gumbel", "other", "subclass", "mixed"]),
    layout=st.sampled_from(
        [((), axis) for axis in (None, 0, 1, (), (0, 1))]
        + [((size,), axis) for size in (1, 3) for axis in (None, 0, 1, 2, (), (0, 1), (0, 2), (1, 2))]
    ),
    gaps=st.sampled_from([0, 0.2, 0.9]),
    windows=st.fixed_dictionaries(
        {}, optional={"windows": st.just(3), "distance": st.just(2), "max_history": st.just(2)}
    ),
    options=st.fixed_dictionaries(
        {},
        optional={"batch_size": st.just(4), "mask_invalid_label": st.booleans(), "seasonality": st.integers(1, 5)},
    ),
)
def test_the_same_table(seed, freq, kind, layout, gaps, windows, options):
    rng, (dimensions, axis) = np.random.default_rng(seed), layout
    test_data = make_test_data(rng, freq, dimensions, gaps, seed % 2, **windows)
    forecasts = [make_forecast(kind, rng, window) for window in test_data.label]
    options = options | {
        "test_data": test_data,
        "axis": axis,
        "metrics": GIFT_EVAL + OTHERS + [spread] * (seed % 3 == 0),
    }
    ours, theirs = ge.evaluate_forecasts(iter(forecasts), **options), stock.evaluate_forecasts(forecasts, **options)
    # GluonTS rounds a distribution's levels to float32.
    tolerance = 1e-5 if kind in ("normal", "t", "mixed") else 1e-10
    pd.testing.assert_frame_equal(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", ["evaluate_model", "evaluate_forecasts"])
def test_the_same_arguments(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters.values() for module in (ge, stock))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@dataclass
class Doubling(OffsetSplitter):
    def test_pair(self, entry, prediction_length, offset=0):
        return super().test_pair(entry | {"target": 2 * entry["target"]}, prediction_length, offset)


@pytest.mark.parametrize("splitter", [OffsetSplitter, Doubling])
def test_evaluate_model(splitter):
    test_data = splitter(-8).split(entries())[1].generate_instances(4, windows=2)
    options = {"test_data": test_data, "metrics": GIFT_EVAL, "axis": 1, "seasonality": 3}
    model = ConstantValuePredictor(prediction_length=4, value=0.5)
    pd.testing.assert_frame_equal(ge.evaluate_model(model, **options), stock.evaluate_model(model, **options))


def test_the_same_seed_gives_gluonts_own_table_for_deepar():
    estimator = DeepAREstimator("h", 4, hidden_size=8)
    predictor = estimator.create_predictor(estimator.create_transformation(), estimator.create_lightning_module())
    test_data, tables = split(entries(), offset=-8)[1].generate_instances(4, windows=2), []
    for module in (ge, stock):
        torch.manual_seed(0)
        tables.append(module.evaluate_model(predictor, test_data=test_data, metrics=GIFT_EVAL, axis=0))
    pd.testing.assert_frame_equal(*tables, rtol=1e-3)


@pytest.fixture
def four():
    """Two windows of two series, and forecasts of zero."""
    test_data = split(entries(), offset=-8)[1].generate_instances(4, windows=2)
    return test_data, [SampleForecast(np.zeros((5, 4)), each["start"], each["item_id"]) for each in test_data.label]


def evaluate(test_data, forecasts, **options):
    return ge.evaluate_forecasts(forecasts, **{"test_data": test_data, "metrics": [ev.MASE()]} | options)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ([0, 1], "2 forecasts for 4"),
        ([0], "1 forecasts for 4"),
        ([0, 1, 2, 3, 3, 3], "6 forecasts for 4"),
        ([2, 3, 0, 1], "Forecast 0 is for b at .* window 0 is for a"),
        ([0, 1, 3, 2], "Forecast 2 .* in the order of the test data"),
    ],
)
def test_forecasts_out_of_step_are_refused(four, order, message):
    test_data, forecasts = four
    with pytest.raises(ge.InputError, match=message):
        evaluate(test_data, (forecasts[number] for number in order), batch_size=2)


def test_forecasts_of_another_split_are_refused(four):
    test_data, forecasts = four
    with pytest.raises(ge.InputError, match="set each start_date"):
        evaluate(test_data, [SampleForecast(forecast.samples, forecast.start_date - 2) for forecast in forecasts])


def test_loosely_dated_forecasts_pair_by_position_as_in_gluonts(four):
    test_data, forecasts = four
    with pytest.warns(UserWarning, match="paired by position"):
        loose = evaluate(test_data, [SampleForecast(forecast.samples, START) for forecast in forecasts])
    pd.testing.assert_frame_equal(loose, evaluate(test_data, forecasts))


@pytest.mark.parametrize("shape", [(3, 1), (3, 4, 4), (3, 5)])
@pytest.mark.parametrize("kind", ["samples", "quantiles", "other"])
def test_shapes_never_broadcast(four, rng, kind, shape):
    test_data, _ = four
    forecasts = [make_forecast(kind, rng, each | {"target": np.zeros(shape[1:])}) for each in test_data.label]
    with pytest.raises(ge.InputError, match="prediction_length"):
        evaluate(test_data, forecasts)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_an_unusable_forecast_is_refused_or_counted(four, bad):
    test_data, forecasts = four
    forecasts[2].samples[:, 1] = bad
    with pytest.raises(ge.InputError, match=r"for b at .*, step 2"):
        evaluate(test_data, forecasts)
    options = {"test_data": test_data, "metrics": [ev.MASE(), ev.MAE(), ev.ND()], "allow_nan_forecast": True}
    with pytest.warns(UserWarning, match="1 observed value"):
        ours = ge.evaluate_forecasts(forecasts, **options)
    pd.testing.assert_frame_equal(ours, stock.evaluate_forecasts(forecasts, **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"axis": 2}, "1 .the step."), ({"metrics": []}, "at least one"), ({"batch_size": 0}, "batch_size")],
)
def test_bad_options_are_refused(four, options, message):
    with pytest.raises(ge.InputError, match=message):
        evaluate(*four, **options)


def test_a_users_metric_gets_batches_of_the_size_asked_for(four):
    def size(axis):
        def cells(data):
            return np.full(data["label"].shape, len(data["label"]))

        return ev.DirectMetric("batch", cells, Mean(axis=axis))

    assert evaluate(*four, metrics=[ev.MAE(), size], batch_size=3, axis=1)["batch"].tolist() == [3, 3, 3, 1]


def test_a_metric_that_replaces_another_is_named(four):
    with pytest.warns(UserWarning, match='Two metrics are named "MSIS"'):
        evaluate(*four, metrics=[ev.MSIS(0.05), ev.MSIS(0.2)])


def test_forecasts_that_gluonts_cannot_read():
    test_data = split([{"start": START, "target": np.arange(4)}], offset=-1)[1].generate_instances(1)
    three = torch.tensor([3.0])
    for forecast in (
        DistributionForecast(torch.distributions.Poisson(three), START + 3),
        DistributionForecast(torch.distributions.StudentT(three, three), START + 3),
        QuantileForecast(np.array([[1.0], [3], [5]]), START + 3, ["0.10", "0.50", "0.90"]),
        SampleForecast(np.full((5, 1, 1), 3), START + 3),
    ):
        assert evaluate(test_data, [forecast]).iloc[0, 0] == pytest.approx(0)


def test_float32_is_widened_and_forecasts_are_left_alone():
    test_data = split([{"start": START, "target": np.float32([0, 1, 0])}], offset=-1)[1].generate_instances(1)
    forecast = SampleForecast(np.float32([[3 * 2.0**70], [2.0**70]]), START + 2)
    assert evaluate(test_data, [forecast], metrics=[ev.MSE()]).iloc[0, 0] == 2.0**142
    assert (forecast._sorted_samples_value, forecast.samples[1, 0]) == (None, 2.0**70)


@pytest.mark.parametrize("labels", [4, 6])
def test_a_lead_time_is_refused_by_name(labels):
    test = split(entries(), offset=-10)[1].generate_instances(labels)
    forecasts = [SampleForecast(np.zeros((9, 4)), label["start"] + 2) for label in test.label]
    with pytest.raises(ge.InputError, match="lead_time"):
        ge.evaluate_forecasts(forecasts, test_data=test, metrics=[ge.ev.CRPS()])
    with pytest.raises(ge.InputError, match="lead_time=2"):
        ge.evaluate_model(SimpleNamespace(lead_time=2), test_data=test, metrics=[ge.ev.CRPS()])
