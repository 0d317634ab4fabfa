import numpy as np
import pytest

import calibrant as cal


@pytest.fixture(scope="session")
def model():
    return cal.simulate(3_000, confidence=1.8)


@pytest.fixture(scope="session")
def audit(model):
    row = np.arange(3_000)
    return cal.audit(
        model.outcome,
        model.forecast,
        by={"shop": row % 2},
        time=2020 + row // 1_000,
        split=np.where(row % 10, "test", "train"),
        costs=cal.Costs(fp=1, fn=3),
    )


@pytest.fixture(scope="session")
def class_audit():
    model = cal.simulate_classes(3_000, 4, bias=np.array([1, 0, 0, 0]))
    return cal.audit(model.outcome, model.forecast)


@pytest.fixture(scope="session")
def rivals(model):
    return {"bold": model.forecast, "true": model.truth, "certain": model.forecast.round()}


@pytest.fixture(scope="session")
def comparison(model, rivals):
    return cal.compare(model.outcome, rivals)
