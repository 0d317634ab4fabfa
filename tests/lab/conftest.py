from contextlib import ExitStack
from threading import Thread

import numpy as np
import polars as pl
import pytest

import calibrant as cal
from calibrant.lab.server import Lab
from tests.views.reports.conftest import browser as browser


@pytest.fixture(scope="module")
def serve():
    def serve(own=None):
        lab = stack.enter_context(Lab(own=own))
        Thread(target=lab.serve_forever, args=[0.01]).start()
        stack.callback(lab.shutdown)
        return lab

    with ExitStack() as stack:
        yield serve


@pytest.fixture(scope="module")
def lab(serve):
    return serve()


@pytest.fixture
def markup():
    return "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def own_file(tmp_path, markup):
    """Predictions with markup for a name and for a group, and three missing outcomes."""
    model = cal.simulate(1_000, confidence=1.5)
    outcome = [None] * 3 + model.outcome[3:].tolist()
    table = {markup: model.forecast, "y": outcome, "shop": np.resize([markup, "b"], 1_000)}
    pl.DataFrame(table).write_csv(tmp_path / "own.csv")
    return str(tmp_path / "own.csv")
