import pytest

from gluonts_eval.backtesting import workers as tasks


@pytest.fixture
def work(monkeypatch):
    """Counts the fits that are made, and the forecasts that are made to be kept."""
    counts, train, forecast_part = [0, 0], tasks.train_to_cutoff, tasks.forecast_part

    def counted_train(*arguments):
        counts[0] += 1
        return train(*arguments)

    def counted_part(*arguments):
        counts[1] += len(arguments[-1])
        return forecast_part(*arguments)

    monkeypatch.setattr(tasks, "train_to_cutoff", counted_train)
    monkeypatch.setattr(tasks, "forecast_part", counted_part)

    def since_last_asked():
        found, counts[:] = list(counts), [0, 0]
        return found

    return since_last_asked
