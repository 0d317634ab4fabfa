"""An audit through a policy, and the sketch that recognises its fitting rows."""

from dataclasses import replace

import numpy as np
import pytest

import calibrant as cal
from calibrant.policy.sketch import Sketch

OLD, NEW = (cal.simulate(3_000, confidence=2, rng=seed) for seed in (0, 1))
CALIBRATOR = cal.PlattCalibrator().fit(OLD.forecast, OLD.outcome)


def held_out(y, p, policy=CALIBRATOR, **options):
    return cal.audit(y, p, policy=policy, **options).questions[0]


def test_the_calibrated_probabilities_are_audited():
    through = cal.audit(NEW.outcome, NEW.forecast, policy=CALIBRATOR)
    assert through.error == cal.audit(NEW.outcome, CALIBRATOR.transform(NEW.forecast)).error
    assert through.questions[0].status == "pass"
    assert "was not checked" in through.questions[0].answer


def test_the_fitting_rows_fail_and_lead_the_findings():
    audit = cal.audit(OLD.outcome, OLD.forecast, policy=cal.Policy(CALIBRATOR))
    assert (audit.questions[0].status, audit.findings[0].question) == ("fail", 1)


def test_only_the_rows_that_are_audited_are_checked():
    y, p = np.append(OLD.outcome, NEW.outcome), np.append(OLD.forecast, NEW.forecast)
    new = np.arange(6_000) >= 3_000
    assert held_out(y, p).status == "fail"
    assert held_out(y, p, sample_weight=1.0 * new).status == "pass"
    assert held_out(y, p, split=np.where(new, "test", "train")).status == "pass"
    assert held_out(y, p, split=np.where(new, "train", "test")).status == "fail"
    weighted = cal.PlattCalibrator().fit(p, y, 1.0 * new)
    assert held_out(OLD.outcome, OLD.forecast, weighted).status == "pass"


def test_what_cannot_be_told_is_unknown():
    tied = cal.PlattCalibrator().fit(OLD.forecast.round(1), OLD.outcome)
    assert held_out(NEW.outcome, NEW.forecast.round(1), tied).status == "unknown"
    assert held_out(OLD.outcome, OLD.forecast.round(1), tied).status == "fail"
    assert held_out(NEW.outcome, OLD.forecast).status == "unknown"
    bare = replace(CALIBRATOR.fitted_, sketch=None)
    assert held_out(NEW.outcome, NEW.forecast, bare).status == "unknown"


def test_equal_counts_of_a_constant_forecast_are_no_evidence():
    p, y = np.full(100, 0.5), np.arange(100) < 50
    assert Sketch.of(p, y).overlap(p, y) == "unknown"


@pytest.mark.parametrize("decimals", [2, 5, 15])
def test_a_sketch_is_small_and_free_of_row_order(decimals):
    model = cal.simulate(200_000)
    p, y = model.forecast.round(decimals), model.outcome
    assert Sketch.of(p, y) == Sketch.of(p[::-1], y[::-1])
    assert len(Sketch.of(p, y).marks) < 1_200


@pytest.mark.parametrize("p", [[0.0], [np.inf, -np.inf], [1e300, 1e-300], [-0.0, 1e-44]])
def test_any_logits_can_be_sketched(p):
    p, y = np.array(p), np.ones(len(p), bool)
    assert Sketch.of(p, y).overlap(p, y) == "unknown"


def test_forecasts_must_suit_the_policy():
    with pytest.raises(cal.InputError, match="probability scale"):
        held_out(NEW.outcome, NEW.forecast, scale="logit")
    many = cal.simulate_classes(300, 3)
    with pytest.raises(cal.InputError, match="fitted on 2 classes"):
        held_out(many.outcome, many.forecast)
    labels = np.array([*"cab"])[many.outcome]
    named = cal.TemperatureCalibrator().fit(many.forecast, labels, classes=[*"cab"])
    assert held_out(labels, many.forecast, named).status == "fail"
    assert held_out(labels, many.forecast[:, [1, 2, 0]], named, classes=[*"abc"]).status == "fail"
