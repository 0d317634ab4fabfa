"""Corrections for a changed base rate."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import calibrant as cal

SOURCE = np.array([0.5, 0.3, 0.2])


def shifted(rates, source=SOURCE, n=30_000):
    """Draw classes at `rates`, and the forecasts that are right at the `source` rates."""
    rng = np.random.default_rng(0)
    y = rng.choice(len(rates), n, p=rates)
    features = rng.normal(1.5 * np.eye(len(rates))[y], 1)
    return y, softmax(1.5 * features + np.log(source), axis=1)


def test_known_rates_give_bayes_rule():
    fitted = cal.PriorShiftCalibrator(source_rate=0.5, target_rate=0.1).fit([0.5])
    assert fitted.transform([0.5, 0.9]) == pytest.approx([0.1, 0.5])


def test_it_undoes_class_weights():
    y, p = shifted([0.95, 0.05], [0.95, 0.05])
    X = np.log(p[:, 1:] / p[:, :1])
    weighted = LogisticRegression(class_weight={0: 1, 1: 10}).fit(X, y).predict_proba(X)
    assert cal.audit(y, weighted).verdict == "miscalibrated"
    mended = cal.PriorShiftCalibrator(event_weight=10).fit(weighted).transform(weighted)
    assert cal.audit(y, mended).verdict == "calibrated"


def test_one_rate_is_estimated_without_labels():
    y, p = shifted([0.9, 0.1], [0.6, 0.4])
    fitted = cal.PriorShiftCalibrator(source_rate=0.4).fit(p[:, 1])
    assert 0.09 < fitted.rate_.low < 0.1 < fitted.rate_.high < 0.11
    assert cal.audit(y, fitted.transform(p[:, 1])).verdict == "calibrated"


@pytest.mark.parametrize("labelled", [False, True])
def test_many_classes(labelled):
    target = [0.1, 0.2, 0.7]
    y, p = shifted(target)
    fitted = cal.PriorShiftCalibrator(source_rate=SOURCE).fit(p, y if labelled else None)
    assert np.abs(fitted.transform(p) - shifted(target, target)[1]).mean() < 0.004


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Without labels"),
        ({"target_rate": 0.1}, "source_rate too"),
        ({"source_rate": 30}, "between 0 and 1"),
        ({"event_weight": 0}, "above 0"),
        ({"event_weight": 2, "target_rate": 0.1}, "without rates"),
        ({"scale": "score", "event_weight": 2}, "probability, logit"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(cal.InputError, match=message):
        cal.PriorShiftCalibrator(**options).fit([0.2, 0.7])
