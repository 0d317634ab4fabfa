"""Several models on the same rows."""

import numpy as np
import pytest
from scipy import stats

import calibrant as cal

MODEL = cal.simulate(20_000, confidence=1.6)
Y = MODEL.outcome


def test_a_lower_brier_score_does_not_pass_for_better_calibration():
    flat = np.full(len(Y), Y.mean())
    found = cal.compare(Y, {"flat": flat, "bold": MODEL.forecast})
    assert [(m.name, m.verdict) for m in found.models] == [
        ("bold", "miscalibrated"),
        ("flat", "calibrated"),
    ]
    (pair,) = found.differences
    assert pair.brier.high < 0 < pair.reliability
    assert pair.brier.value == pytest.approx(pair.reliability - pair.resolution)
    assert "loses" in found.findings[0]
    assert "not better calibration" in found.findings[-1]


def test_the_interval_is_the_paired_t_interval():
    (pair,) = cal.compare(Y, {"true": MODEL.truth, "bold": MODEL.forecast}).differences
    paired = stats.ttest_rel((MODEL.truth - Y) ** 2, (MODEL.forecast - Y) ** 2)
    assert (pair.brier.low, pair.brier.high) == pytest.approx(paired.confidence_interval(), 1e-4)
    assert pair.auc.value == pytest.approx(0)


def test_identical_models_tie():
    found = cal.compare(Y, {"a": MODEL.forecast, "b": MODEL.forecast})
    assert "same Brier score" in found.findings[0]
    assert found.headline == "a and b tie for the lowest Brier score."


def test_an_infinite_log_loss_has_no_difference():
    found = cal.compare([1, 0, 1], {"sure": [0, 0, 1], "mild": [0.6, 0.4, 0.6]}).to_dict()
    assert "sure is infinite" in found["differences"][0]["log_loss"]["value_reason"]


def test_rows_of_weight_zero_are_counted():
    models = {"a": [0.1, 0.5, 0.9], "b": [0.2, 0.5, 0.8]}
    found = cal.compare([0, 1, 1], models, sample_weight=[1, 0, 1])
    assert (found.n, found.left_out[0].rows) == (2, 1)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"a": [0.1, 0.9]}, "at least two"),
        ({"a": [0.1, 0.9], "b": [0.1]}, "differ in length"),
        ({"a": [0.1, 0.9], "b": [0.1, 90]}, "b must hold probabilities"),
    ],
)
def test_refusals(models, message):
    with pytest.raises(cal.InputError, match=message):
        cal.compare([0, 1], models)


def test_a_difference_of_areas_stays_within_what_is_possible():
    scores = np.array([1, 2, 4, 3, 5, 6])
    (lead,) = cal.ranking([0, 0, 0, 1, 1, 1], {"up": scores, "down": -scores}).leads
    assert (lead.auc.value, lead.auc.high) == (pytest.approx(7 / 9), 1)
