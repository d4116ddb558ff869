import pandas as pd
import pytest

from gluonts_eval.live import outlook, window


@pytest.fixture
def set_clock(monkeypatch):
    return lambda time: monkeypatch.setattr(window, "clock", lambda: pd.Timestamp(time))


@pytest.fixture
def few_paths(monkeypatch):
    monkeypatch.setattr(outlook, "MOST_BATCHES", 1)
