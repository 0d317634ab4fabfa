"""Rules from costs and odds, against brute force."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import calibrant as cal

COSTS = cal.Costs(fp=1, fn=3)


@pytest.fixture(params=range(4))
def small(request):
    rng = np.random.default_rng(request.param)
    p = rng.integers(0, 21, 40) / 20
    return rng.random(40) < 0.1 + 0.8 * p, p, rng


def test_costs_for_each_row_with_gains(small):
    y, p, rng = small
    fp, fn, tp, weight = rng.random(40), 3 * rng.random(40), -rng.random(40), rng.random(40)
    act = p * tp + (1 - p) * fp <= p * fn + (1 - p) * -0.1
    acting, passing = np.where(y, tp, fp), np.where(y, fn, -0.1)
    costs = cal.Costs(fp=fp, fn=fn, tp=tp, tn=-0.1)
    decision = cal.decide(y, p, costs=costs, sample_weight=weight)
    check = decision.check
    assert np.isnan(decision.threshold)
    assert (decision.rule.decide(p, fp=fp, fn=fn, tp=tp) == act).all()
    paid = np.where(act, acting, passing), acting, passing
    expected = np.average(paid, axis=1, weights=weight)
    assert [check.cost.value, check.cost_of_all, check.cost_of_none] == pytest.approx(expected)
    swept = [np.where(p >= t, acting, passing) for t in check.sweep.thresholds]
    assert check.sweep.cost == pytest.approx(np.average(swept, axis=1, weights=weight))
    tried = [np.where(p >= t, acting, passing) @ weight for t in [*p, np.inf]]
    assert np.where(p >= check.tuned.threshold, acting, passing) @ weight == min(tried)


def test_costs_in_proportion_share_a_threshold(small):
    y, p, rng = small
    loan = np.append(rng.random(39), 0)
    data = {"fee": loan / 4, "loan": loan}
    decision = cal.decide(y, p, data=data, costs=cal.Costs(fp="fee", fn="loan"))
    assert decision.threshold == pytest.approx(0.2)
    assert decision.rule.columns == {"fp": "fee", "fn": "loan"}


@pytest.mark.parametrize("review", [0.01, 0.31, 0.69, 5])
def test_review_where_the_truth_is_worth_its_price(small, review):
    y, p, _ = small
    table = np.array([[0, review, 1.1], [3, review - 0.2, -0.2]])
    best = (np.column_stack([1 - p, p]) @ table).argmin(axis=1)
    decision = cal.decide(y, p, costs=cal.Costs(fp=1.1, fn=3, tp=-0.2, review=review))
    assert list(decision.rule.decide(p)) == [("pass", "review", "act")[each] for each in best]
    assert decision.check.cost.value == pytest.approx(table[y * 1, best].mean())


def test_a_cost_matrix(small):
    rng = small[2]
    p, y, matrix = rng.dirichlet([1] * 3, 40), rng.integers(0, 3, 40), rng.random((3, 4))
    best = [min(range(4), key=lambda action: row @ matrix[:, action]) for row in p]
    costs = cal.ClassCosts(matrix, actions=list("abcd"))
    decision = cal.decide(y, p, costs=costs)
    assert list(decision.rule.decide(p)) == ["abcd"[each] for each in best]
    assert decision.check.cost.value == pytest.approx(matrix[y, best].mean())
    assert decision.check.best_rival.cost == pytest.approx(matrix[y].mean(axis=0).min())
    assert cal.audit(y, p, costs=costs).decision.cost == decision.check.cost


def test_a_matrix_for_one_event_is_its_four_costs(small):
    assert cal.decide(*small[:2], costs=[[0, 1], [3, 0]]).rule == COSTS.rule


@pytest.mark.parametrize("costs", [cal.Costs(fp=0, fn=1), cal.Costs(fp=1, fn=0), COSTS])
def test_a_model_that_adds_nothing_is_told_so(costs):
    model = cal.simulate(5_000)
    decision = cal.decide(model.outcome, 1 - model.forecast, costs=costs)
    assert decision.check.pays is False
    assert "does no better than acting on" in decision.headline


def test_what_miscalibration_costs():
    model = cal.simulate(40_000, shift=1.2)
    act, ideal = model.forecast >= 0.25, model.truth >= 0.25
    loss = np.mean(np.abs(4 * model.truth - 1) * (act != ideal))
    decision = cal.decide(model.outcome, model.forecast, costs=COSTS)
    found = decision.check.recalibration
    assert 0 < found.gain.low < loss < found.gain.high
    assert found.flipped == pytest.approx(np.mean(act != ideal), abs=0.02)
    assert decision.next_step.startswith("Recalibrate")


def test_a_tuned_threshold_is_scored_on_other_rows():
    checks = [
        cal.decide(model.outcome, model.forecast, costs=COSTS).check
        for model in (cal.simulate(100, rng=seed) for seed in range(30))
    ]
    assert np.mean([check.tuned.cost - check.cost.value for check in checks]) > 0


def test_order_does_not_matter_and_counts_are_rows(small):
    y, p, rng = small
    fn, count, order = rng.random(40), rng.integers(0, 4, 40), rng.permutation(40)

    def check(rows, **options):
        return cal.decide(y[rows], p[rows], costs=cal.Costs(fp=1, fn=fn[rows]), **options).check

    assert check(order).to_dict() == check(slice(None)).to_dict()
    counted, repeated = check(slice(None), count=count), check(np.arange(40).repeat(count))
    assert vars(counted.cost) == pytest.approx(vars(repeated.cost))


def test_kelly_maximises_the_expected_growth(small):
    y, p, rng = small
    p, odds = p.clip(0, 0.95), 1.1 + 3 * rng.random(40)

    def best(chance, paid):
        def shrinkage(stake):
            return -chance * np.log1p(stake * (paid - 1)) - (1 - chance) * np.log1p(-stake)

        return minimize_scalar(shrinkage, bounds=(0, 1)).x

    half = np.array(list(map(best, p, odds))) / 2
    decision = cal.decide(y, p, odds=odds, kelly=0.5)
    assert decision.rule.decide(p, odds=odds) == pytest.approx(half, abs=1e-4)
    bankroll = np.prod(1 - half + half * odds * y)
    assert decision.check.growth.value == pytest.approx(np.log(bankroll) / 40, abs=1e-4)


def test_overconfidence_loses_growth_and_certainty_the_bankroll():
    model = cal.simulate(10_000, confidence=2)
    check = cal.decide(model.outcome, model.forecast, odds=2).check
    assert check.recalibration.gain.low > 0
    assert check.growth.high < check.promised
    ruined = cal.decide([0, 1, 1], [1, 0.6, 0.7], odds=2)
    assert "whole bankroll" in ruined.summary
    json.dumps(ruined.to_dict(), allow_nan=False)


def test_net_benefit_and_murphy(small):
    y, p, _ = small
    found = cal.net_benefit(y, p)
    t = found.thresholds
    act = p[:, None] >= t
    assert found.value == pytest.approx((act[y].sum(0) - act[~y].sum(0) * t / (1 - t)) / 40)
    fine = cal.net_benefit(y, p, np.arange(0.0005, 1, 0.001))
    assert 2 * fine.murphy.mean() == pytest.approx(cal.brier_score(y, p))
    assert cal.net_benefit([1, 0, 1, 0], [0, 0.2, 0.8, 0.1], 0).value == 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say what the rule is for"),
        ({"costs": COSTS, "capacity": 0.1}, "one aim"),
        ({"costs": COSTS, "scale": "score"}, "needs probabilities"),
        ({"costs": cal.Costs(fp=1, fn=[1, -1])}, "below tp in row 1"),
        ({"costs": cal.Costs(fp=1, fn=[1, np.nan])}, "finite"),
        ({"costs": cal.Costs(fp=1, fn=[1, 2, 3])}, "3 rows"),
        ({"costs": cal.Costs(fp=1, fn="loan")}, "data="),
        ({"costs": np.eye(3)}, "For one event"),
        ({"capacity": 2}, "share from 0 to 1"),
        ({"min_accuracy": 1}, "100%"),
        ({"odds": 0.5}, "above 1"),
        ({"kelly": 0.5}, "needs odds"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(cal.InputError, match=message):
        cal.decide([0, 1], [0.2, 0.7], **options)


def test_an_audit_with_costs_needs_no_scikit_learn():
    code = (
        "import sys, calibrant as cal; m = cal.simulate(500);"
        "cal.audit(m.outcome, m.forecast, costs=cal.Costs(fp=1, fn=3));"
        "sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
