"""Rules that use only the order of the forecasts: a capacity, and abstention."""

import numpy as np
import pytest
from scipy.special import logit

import calibrant as cal


@pytest.fixture(scope="module")
def stepped():
    model = cal.simulate(5_000)
    return model.outcome, (model.forecast * 4).round() / 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("capacity", [0.0002, 0.02, 0.07, 0.5, 1])
def test_a_capacity_is_exact_under_ties(stepped, capacity, dtype):
    y, p = stepped[0], (0.1 + 0.7 * stepped[1]).astype(dtype)
    ids = [f"case {row}" for row in range(len(p))]
    rule = cal.decide(y, p, capacity=capacity, ids=ids).rule
    for act in (rule.decide(p), rule.decide(p, ids=ids)):
        assert act.sum() == round(capacity * len(p))
        assert p[act].min() >= p[~act].max(initial=0)


def test_ties_split_alike_in_batches_and_by_id_in_any_order(stepped):
    y, p = stepped
    rule, ids = cal.decide(y, p, capacity=0.02).rule, np.arange(len(p))
    later = rule.decide(p[777:], tied_before=rule.tied(p[:777]).sum())
    assert (later == rule.decide(p)[777:]).all()
    assert (rule.decide(p[::-1], ids=ids[::-1] * 1.0)[::-1] == rule.decide(p, ids=ids)).all()


def test_a_capacity_by_brute_force():
    y, score, count = [1, 0, 1, 0, 1], [9, 5, 5, -2, -3], [1, 3, 1, 4, 1]
    check = cal.decide(y, score, capacity=0.3, count=count, scale="score").check
    assert (check.threshold, check.rule.share, check.tied) == (5, 0.5, 4)
    assert (check.precision.value, check.caught) == pytest.approx((1.5 / 3, 1.5 / 3))
    assert check.curve.share == pytest.approx([0.1, 0.5, 0.9, 1][-len(check.curve.share) :])


@pytest.mark.parametrize(("rows", "answered"), [(58, 0), (59, 1)])
def test_certifying_95_percent_takes_59_right_answers(rows, answered):
    decision = cal.decide([1] * rows, [1.0] * rows, min_accuracy=0.95)
    assert decision.rule.decide([1.0]) == answered
    assert ("at least 59 cases" in decision.summary) != answered


def test_abstention_needs_only_the_order():
    model = cal.simulate(4_000, base_rate=0.8)
    y, p = model.outcome, model.forecast
    plain = cal.decide(y, p, min_accuracy=0.9)
    answer = plain.rule.decide(p)
    assert plain.check.answered == answer.mean() > 0.3
    assert plain.check.accuracy == pytest.approx(y[answer].mean())
    for scale, stated in (("probability", 1 - (1 - p) / 1e7), ("logit", 100 * logit(p))):
        rule = cal.decide(y, stated, min_accuracy=0.9, scale=scale).rule
        assert (rule.decide(stated) == answer).all()
    curve = plain.check.curve
    assert curve.rate == pytest.approx([y[p >= cut].mean() for cut in curve.thresholds])


def test_copies_in_a_cluster_certify_no_more_than_one():
    model, rows = cal.simulate(600, base_rate=0.8), np.arange(600).repeat(10)
    once = cal.decide(model.outcome, model.forecast, min_accuracy=0.9)
    copies = cal.decide(model.outcome[rows], model.forecast[rows], min_accuracy=0.9, cluster=rows)
    assert copies.check.answered == pytest.approx(once.check.answered, abs=0.06)


@pytest.mark.parametrize("scale", ["probability", "logit"])
def test_abstention_on_the_top_label(scale):
    model = cal.simulate_classes(3_000, 4)
    stated = model.forecast if scale == "probability" else np.log(model.forecast)
    decision = cal.decide(model.outcome, stated, min_accuracy=0.8, scale=scale)
    answer = decision.rule.decide(stated)
    assert answer.mean() == decision.check.answered > 0
    assert (stated.argmax(axis=1) == model.outcome)[answer].mean() > 0.8


def test_a_target_out_of_reach_answers_nothing():
    y, p = np.arange(2_000) % 2, np.linspace(0, 1, 2_000)
    decision = cal.decide(y, p, min_accuracy=0.95)
    assert not decision.rule.decide(p).any()
    assert decision.headline.startswith("Answer nothing")
    assert decision.to_dict()["threshold"] is None
    assert cal.audit(y, p, min_accuracy=0.95).questions[8].status == "fail"


def test_a_threshold_cannot_be_infinite():
    with pytest.raises(cal.InputError, match="infinite forecast"):
        cal.decide([1, 0], [np.inf, 0], capacity=0.5, scale="logit")
