"""What the docstrings' examples may use."""

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge


@pytest.fixture(autouse=True)
def _example_names(request, doctest_namespace):
    if not isinstance(request.node, pytest.DoctestItem):
        return
    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    doctest_namespace.update(ge=ge, np=np, pd=pd, panel=ge.datasets.example_panel())
