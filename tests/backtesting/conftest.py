import pytest

from gluonts_eval.backtesting import workers


@pytest.fixture
def work(monkeypatch):
    """Counts the fits that are made, and the forecasts that are made to be kept."""
    counts, train, forecast_part = [0, 0], workers.train_to_cutoff, workers.forecast_part

    def counted_train(*arguments):
        counts[0] += 1
        return train(*arguments)

    def counted_part(*arguments):
        counts[1] += len(arguments[-1])
        return forecast_part(*arguments)

    monkeypatch.setattr(workers, "train_to_cutoff", counted_train)
    monkeypatch.setattr(workers, "forecast_part", counted_part)

    def since_last_asked():
        found, counts[:] = list(counts), [0, 0]
        return found

    return since_last_asked
